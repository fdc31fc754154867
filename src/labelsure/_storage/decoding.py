"""From the JSON of a model file back to the model."""

import io
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from labelsure._registry.components import from_factory
from labelsure._registry.discovery import registry
from labelsure._runtime.extras import import_extra
from labelsure._runtime.stored import ATTRIBUTES
from labelsure._storage.schema import BIT_GENERATORS, COLLECTIONS, ModelFileError, stored_classes
from labelsure._storage.trust import already_imported, is_known_part


@attrs.define
class Decoder:
    read: Callable[[str], bytes]
    trusted: set[str]
    sklearn_parts: dict[str, object] = attrs.Factory(dict)

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return list(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        match node["type"]:
            case "float":
                return float(node["value"])
            case "dict":
                return dict(self.decode(node["items"]))
            case "array":
                return np.load(io.BytesIO(self.read(node["file"])), allow_pickle=False)
            case "objects":
                return np.fromiter(self.decode(node["items"]), dtype=object).reshape(node["shape"])
            case "sparse":
                container = sparse.csr_matrix if node["matrix"] else sparse.csr_array
                return container(tuple(self.decode(node["parts"])), shape=tuple(node["shape"]))
            case "generator":
                return np.random.Generator(_bit_generator(self.decode(node["state"])))
            case "random-state":
                state = self.decode(node["state"])
                generator = np.random.RandomState(_bit_generator(state))
                generator.set_state(state)
                return generator
            case "record" | "estimator":
                return self.build(stored_classes()[node["name"]], node)
            case "pipeline":
                return self.build(Pipeline, node)
            case "frozen":
                return self.build(FrozenEstimator, node)
            case "component":
                return self.build(_plugin_class(node), node)
            case "skops":
                return self._through_skops(node["file"])
        return COLLECTIONS[node["type"]](self.decode(node["items"]))

    def build(self, cls: type, node: dict[str, Any]) -> Any:
        names = ATTRIBUTES.get(cls, {})
        params = {names.get(k, k): self.decode(v) for k, v in node["params"].items()}
        if node["type"] == "estimator":  # What a release accepted must not be refused now.
            built: Any = object.__new__(cls)
            fields = (field for field in attrs.fields(cls) if field.init)
            vars(built).update({own.name: params.pop(own.name, own.default) for own in fields})
            if params:
                raise ValueError(f"{cls.__name__} has no parameters {sorted(params)}")
        else:
            built = cls(**params)
        for name, value in node.get("state", {}).items():
            if not name.endswith("_") or name.startswith("__"):
                raise ValueError(f"{name!r} is not the name of a fitted attribute")
            object.__setattr__(built, names.get(name, name), self.decode(value))
        return built

    def _through_skops(self, file: str) -> object:
        if file not in self.sklearn_parts:
            skops, data = import_extra("skops.io", "files"), self.read(file)
            names = skops.get_untrusted_types(data=data)
            foreign = [name for name in names if not is_known_part(name)]
            if refused := [n for n in foreign if n not in self.trusted or not already_imported(n)]:
                if compiled := [name for name in refused if name.startswith("_loss.")]:
                    raise ValueError(f"this scikit-learn has no {compiled[0]}")
                raise ModelFileError(
                    f"The file holds untrusted types: {refused}. If you trust it, import them and "
                    "pass them to load as trusted=[...]."
                )
            self.sklearn_parts[file] = skops.loads(data, trusted=names)
        return self.sklearn_parts[file]


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    name = BIT_GENERATORS[BIT_GENERATORS.index(state["bit_generator"])]
    generator: np.random.BitGenerator = getattr(np.random, name)(0)
    generator.state = state
    return generator


def _plugin_class(node: dict[str, Any]) -> type:
    try:
        registry().lookup(node["kind"], node["name"])
    except ValueError as error:
        cure = f"Install {node['distribution']}" if node["distribution"] else "Register it"
        raise ModelFileError(
            f"The file needs the {node['kind']} plugin {node['name']!r}, which is missing. "
            f"{cure} first. {error}"
        ) from error
    return type(from_factory(node["kind"], node["name"]))
