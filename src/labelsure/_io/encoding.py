"""From a model to JSON and back, with arrays and scikit-learn parts as separate files."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias, cast

import attrs
import joblib
import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from labelsure._io.file_format import BIT_GENERATORS, COLLECTIONS, ModelFileError, stored_classes
from labelsure._io.sklearn_parts import already_imported, is_known_part, parts_of
from labelsure._plugins.components import from_factory, parameters_of
from labelsure._plugins.discovery import registry
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.kinds import KIND_OF_PARAMETER, Kind
from labelsure._runtime.extras import import_extra
from labelsure._runtime.stored import ATTRIBUTES, CLASSES
from labelsure._tables.shapes import Cells

Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
Node: TypeAlias = dict[str, Json]


def _name_in(table: dict[str, type], value: object) -> str | None:
    return next((name for name, cls in table.items() if type(value) is cls), None)


def _first_to_make(cls: type) -> tuple[Kind, str] | None:
    """Only a call shows what a function makes, so those never called are tried."""
    for key, entry in list(registry().entries.items()):
        if not entry.made and not isinstance(entry.factory, type):
            with suppress(PluginError):  # A broken factory is reported when it is asked for.
                if type(from_factory(*key)) is cls:
                    return key
    return None


@attrs.define
class Encoder:
    """`files` collects what the JSON refers to, and `foreign` the types that need trusting."""

    files: dict[str, bytes] = attrs.Factory(dict)
    foreign: set[str] = attrs.Factory(set)
    _stored: dict[int, tuple[object, str]] = attrs.Factory(dict)

    def encode(self, value: Any, where: str) -> Json:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        # Exact types, since a subclass such as a Counter or a masked array would come back changed.
        if value is None or type(value) in (bool, int, str):
            return cast(Json, value)
        if isinstance(value, float):
            return value if math.isfinite(value) else {"type": "float", "value": str(value)}
        if type(value) is list:
            return [self.encode(item, f"{where}[{i}]") for i, item in enumerate(value)]
        if name := _name_in(COLLECTIONS, value):
            return {"type": name, "items": self.encode(list(value), where)}
        if type(value) is dict:
            items = [
                [self.encode(k, where), self.encode(v, f"{where}[{k!r}]")] for k, v in value.items()
            ]
            return {"type": "dict", "items": items}
        if type(value) in (np.ndarray, np.memmap) or sparse.issparse(value):
            return self._array(value, where)
        if isinstance(value, np.random.Generator):
            return {"type": "generator", "state": self.encode(value.bit_generator.state, where)}
        if isinstance(value, np.random.RandomState):
            return {"type": "random-state", "state": self.encode(value.get_state(False), where)}
        if name := _name_in(CLASSES, value):
            return {"name": name} | self._declared(value, where)
        # These two are opened up, so that a plugin inside them is stored by name too.
        if type(value) is FrozenEstimator or type(value) is Pipeline:
            name = "pipeline" if type(value) is Pipeline else "frozen"
            return {"type": name, "params": self._fields(parameters_of(value), where)}
        return self._component(value, where) or self._through_skops(value, where)

    def _declared(self, value: object, where: str) -> Node:
        names = ATTRIBUTES[type(value)]
        held = {key: getattr(value, name) for key, name in names.items() if hasattr(value, name)}
        if not hasattr(value, "get_params"):
            return {"type": "record", "params": self._fields(held, where)}
        # Users may have added attributes of their own.
        held |= {k: v for k, v in vars(value).items() if k[-1] == "_" and k not in names.values()}
        params = self._fields(parameters_of(value), where)
        return {"type": "estimator", "params": params, "state": self._fields(held, where)}

    def contents(self, component: object, where: str) -> Node:
        """Its parameters and its trailing-underscore attributes, which must be all there is."""
        params = parameters_of(component)
        held = dict(getattr(component, "__dict__", {}))
        for cls in type(component).__mro__:
            slots = (name for name in getattr(cls, "__slots__", ()) if not name.startswith("__"))
            held |= {name: getattr(component, name) for name in slots if hasattr(component, name)}
        state = {name: value for name, value in held.items() if name.endswith("_")}
        contents: Node = {
            "params": self._fields(params, where),
            "state": self._fields(state, where),
        }
        rebuilt = type(component)(**params)
        for name in held.keys() - params.keys() - state.keys():
            if isinstance(getattr(type(component), name, None), cached_property):
                continue  # It is worked out again when it is next read.
            if joblib.hash(getattr(rebuilt, name, None)) != joblib.hash(held[name]):
                raise ModelFileError(
                    f"Cannot save {where}: {type(component).__name__}.{name} would be lost. "
                    "What a component learns must have a name that ends in an underscore."
                )
        return contents

    def _fields(self, fields: dict[str, object], where: str) -> Node:
        return {name: self.encode(value, f"{where}.{name}") for name, value in fields.items()}

    def _array(self, array: Cells, where: str) -> Node:
        if sparse.issparse(array):
            csr, is_matrix = array.tocsr(), sparse.isspmatrix(array)
            parts = self.encode([csr.data, csr.indices, csr.indptr], where)
            return {"type": "sparse", "parts": parts, "shape": list(csr.shape), "matrix": is_matrix}
        if array.dtype == object:
            items = self.encode(array.ravel().tolist(), where)
            return {"type": "objects", "items": items, "shape": list(array.shape)}
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        return {"type": "array", "file": self._add(buffer.getvalue(), "npy")}

    def _component(self, value: object, where: str) -> Node | None:
        # A type such as `function` is shared by many components, so it names none of them.
        if type(value).__module__.partition(".")[0] in ("sklearn", "builtins", "functools"):
            return None
        if not (key := registry().key_of(type(value)) or _first_to_make(type(value))):
            return None
        origin = registry().entries[key].source.distribution
        header = {"type": "component", "kind": key[0], "name": key[1], "distribution": origin}
        return header | self.contents(value, where)

    def _through_skops(self, value: object, where: str) -> Node:
        role = KIND_OF_PARAMETER.get(where.rpartition(".")[2].rstrip("_"), "classifier")
        is_library_part = type(value).__module__.startswith("sklearn.")
        if not is_library_part and (role != "classifier" or not hasattr(value, "get_params")):
            raise ModelFileError(
                f"Cannot save {where}: {getattr(value, '__name__', type(value).__name__)} is not a "
                "registered plugin, a scikit-learn estimator or plain data. Make a function a "
                "class, register a class under a name, and keep data in built-in types or arrays."
            )
        if id(value) not in self._stored:
            try:
                data = self._dump(value, where)
            except ModelFileError:
                for part, path in parts_of(value, where):  # To name the attribute at fault.
                    self._dump(part, path)
                raise
            self._stored[id(value)] = value, self._add(data, "skops")
        return {"type": "skops", "file": self._stored[id(value)][1]}

    def _dump(self, value: object, where: str) -> bytes:
        skops = import_extra("skops.io", "files")
        try:
            data: bytes = skops.dumps(value)
            for name in skops.get_untrusted_types(data=data):
                if is_known_part(name):
                    continue
                if not isinstance(already_imported(name), type) and not name.startswith("sklearn."):
                    raise ValueError(f"it holds {name}, a plain function or a local class")
                self.foreign.add(name)
        except Exception as error:
            cure = "Use another step in its place, or pickle the model, for one version only."
            raise ModelFileError(
                f"Cannot save {where} ({type(value).__name__}): {error}. "
                + ("Pass it as a list." if hasattr(value, "tolist") else cure)
            ) from error
        return data

    def _add(self, data: bytes, suffix: str) -> str:
        name = f"parts/{len(self.files)}.{suffix}"
        self.files[name] = data
        return name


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
