"""From the JSON that `encoding.py` writes back to a model."""

import io
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from labelsure._io.file_format import BIT_GENERATORS, COLLECTIONS, ModelFileError, stored_classes
from labelsure._io.sklearn_parts import already_imported, is_known_part
from labelsure._plugins.components import from_factory
from labelsure._plugins.discovery import registry
from labelsure._runtime.extras import import_extra
from labelsure._runtime.stored import ATTRIBUTES


@attrs.define
class Decoder:
    """`read` gives a member of the archive, and `trusted` names the types that the user trusts."""

    read: Callable[[str], bytes]
    trusted: set[str]
    sklearn_parts: dict[str, object] = attrs.Factory(dict)

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        # Besides plain values, these are the objects that a migration has put into the tree.
        if not isinstance(node, dict):
            return node

        match node["type"]:
            case "float":
                return float(node["value"])
            case "dict":
                return dict(self.decode(node["items"]))
            case "array":
                buffer = io.BytesIO(self.read(node["file"]))
                return np.load(buffer, allow_pickle=False)
            case "objects":
                items = np.fromiter(self.decode(node["items"]), dtype=object)
                return items.reshape(node["shape"])
            case "sparse":
                container = sparse.csr_matrix if node["matrix"] else sparse.csr_array
                parts = tuple(self.decode(node["parts"]))
                return container(parts, shape=tuple(node["shape"]))
            case "generator":
                state = self.decode(node["state"])
                return np.random.Generator(_bit_generator(state))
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
            case collection:
                return COLLECTIONS[collection](self.decode(node["items"]))

    def build(self, cls: type, node: dict[str, Any]) -> Any:
        """An instance with the node's parameters, and its fitted state if it has one."""
        attribute_of_field = ATTRIBUTES.get(cls, {})
        params = {}
        for field, value in node["params"].items():
            params[attribute_of_field.get(field, field)] = self.decode(value)

        if node["type"] == "estimator":
            instance = _unvalidated(cls, params)
        else:
            instance = cls(**params)

        for field, value in node.get("state", {}).items():
            if not field.endswith("_") or field.startswith("__"):
                raise ValueError(f"{field!r} is not the name of a fitted attribute")
            attribute = attribute_of_field.get(field, field)
            object.__setattr__(instance, attribute, self.decode(value))
        return instance

    def _through_skops(self, file: str) -> object:
        if file not in self.sklearn_parts:
            skops = import_extra("skops.io", "files")
            data = self.read(file)
            names = skops.get_untrusted_types(data=data)
            self._require_trusted(names)
            self.sklearn_parts[file] = skops.loads(data, trusted=names)
        return self.sklearn_parts[file]

    def _require_trusted(self, names: list[str]) -> None:
        refused = []
        for name in names:
            if is_known_part(name):
                continue
            if name not in self.trusted or not already_imported(name):
                refused.append(name)

        # Some versions of scikit-learn name their compiled losses so. Trust would not help.
        for name in refused:
            if name.startswith("_loss."):
                raise ValueError(f"this scikit-learn has no {name}")
        if refused:
            raise ModelFileError(
                f"The file holds untrusted types: {refused}. If you trust it, import them and "
                "pass them to load as trusted=[...]."
            )


def _unvalidated(cls: type, params: dict[str, object]) -> object:
    """An estimator made without its constructor, which may refuse what a release accepted."""
    defaults = {field.name: field.default for field in attrs.fields(cls) if field.init}
    unknown = params.keys() - defaults.keys()
    if unknown:
        raise ValueError(f"{cls.__name__} has no parameters {sorted(unknown)}")
    estimator: object = object.__new__(cls)
    vars(estimator).update(defaults | params)
    return estimator


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    name = state["bit_generator"]
    if name not in BIT_GENERATORS:
        raise ValueError(f"{name!r} is not a bit generator")
    generator: np.random.BitGenerator = getattr(np.random, name)(0)
    generator.state = state
    return generator


def _plugin_class(node: dict[str, Any]) -> type:
    kind = node["kind"]
    name = node["name"]
    try:
        registry().lookup(kind, name)
    except ValueError as error:
        cure = f"Install {node['distribution']}" if node["distribution"] else "Register it"
        raise ModelFileError(
            f"The file needs the {kind} plugin {name!r}, which is missing. {cure} first. {error}"
        ) from error
    return type(from_factory(kind, name))
