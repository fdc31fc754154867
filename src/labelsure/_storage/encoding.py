"""From a model to JSON, with arrays and scikit-learn parts as separate files."""

import io
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias, cast

import attrs
import joblib
import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from labelsure._registry.components import parameters_of, registered_name
from labelsure._registry.discovery import registry
from labelsure._registry.kinds import KIND_OF_PARAMETER, KINDS
from labelsure._runtime.extras import import_extra
from labelsure._runtime.stored import ATTRIBUTES, CLASSES
from labelsure._storage.inspection import parts_of
from labelsure._storage.schema import COLLECTIONS, ModelFileError
from labelsure._storage.trust import already_imported, is_known_part
from labelsure._tables.shapes import Cells

Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
Node: TypeAlias = dict[str, Json]


def _name_in(table: dict[str, type], value: object) -> str | None:
    return next((name for name, cls in table.items() if type(value) is cls), None)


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
        if type(value).__module__.startswith("sklearn."):
            return None
        for kind in KINDS:
            if name := registered_name(kind, value):
                origin = registry().lookup(kind, name).source.distribution
                header = {"type": "component", "kind": kind, "name": name, "distribution": origin}
                return header | self.contents(value, where)
        return None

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
