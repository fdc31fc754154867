"""From a model to JSON and back, with arrays and scikit-learn parts as separate files.

Plain values and lists stay as they are. Anything else becomes a *node*: a JSON object whose "type"
says how to rebuild it. Each `where` is the path of a value in the model, for messages.
"""

import io
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias, cast

import attrs
import joblib
import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from labelsure._io.file_format import COLLECTIONS, ModelFileError
from labelsure._io.sklearn_parts import already_imported, is_from_sklearn, is_known_part, parts_of
from labelsure._plugins.components import from_factory, parameters_of
from labelsure._plugins.discovery import ComponentKey, registry
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.kinds import KIND_OF_PARAMETER
from labelsure._runtime.extras import import_extra
from labelsure._runtime.stored import ATTRIBUTES, CLASSES
from labelsure._tables.shapes import Cells

Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
Node: TypeAlias = dict[str, Json]

# numpy's codes for booleans, integers, floats and text.
_PLAIN_KINDS = "biufU"
# A type from these, such as `function`, is shared by many components, and so names none of them.
_SHARED_PACKAGES = ("sklearn", "builtins", "functools")


@attrs.define
class Encoder:
    """`files` collects what the JSON refers to, and `foreign` the types that need trusting."""

    files: dict[str, bytes] = attrs.Factory(dict)
    foreign: set[str] = attrs.Factory(set)
    # By `id`, the file of each part that skops wrote. The parts are kept, lest an id be reused.
    _skops_files: dict[int, str] = attrs.Factory(dict)
    _skops_parts: list[object] = attrs.Factory(list)

    def encode(self, value: Any, where: str) -> Json:
        if isinstance(value, np.generic) and value.dtype.kind in _PLAIN_KINDS:
            value = value.item()

        # Exact types, since a subclass such as a Counter or a masked array would come back changed.
        cls = type(value)
        if value is None or cls in (bool, int, str):
            return cast(Json, value)
        if isinstance(value, float):
            if math.isfinite(value):
                return value
            return {"type": "float", "value": str(value)}
        if cls is list:
            return [self.encode(item, f"{where}[{i}]") for i, item in enumerate(value)]
        if cls in COLLECTIONS.values():
            return {"type": _name_in(COLLECTIONS, cls), "items": self.encode(list(value), where)}
        if cls is dict:
            return self._dict(value, where)
        if cls in (np.ndarray, np.memmap):
            return self._array(value, where)
        if sparse.issparse(value):
            return self._sparse(value, where)
        return self._object(value, where)

    def _object(self, value: object, where: str) -> Node:
        cls = type(value)
        if isinstance(value, np.random.Generator):
            return {"type": "generator", "state": self.encode(value.bit_generator.state, where)}
        if isinstance(value, np.random.RandomState):
            state = value.get_state(legacy=False)
            return {"type": "random-state", "state": self.encode(state, where)}
        if cls in CLASSES.values():
            return {"name": _name_in(CLASSES, cls)} | self._stored_class(value, where)

        # These two are opened up, so that a plugin inside them is stored by name too.
        if cls is Pipeline:
            return {"type": "pipeline", "params": self._fields(parameters_of(value), where)}
        if cls is FrozenEstimator:
            return {"type": "frozen", "params": self._fields(parameters_of(value), where)}

        key = _registered_key(cls)
        if key is not None:
            return self._component(value, key, where)
        return self._through_skops(value, where)

    def _dict(self, mapping: dict[object, object], where: str) -> Node:
        """As pairs, since JSON's keys can only be text."""
        items = []
        for key, value in mapping.items():
            items.append([self.encode(key, where), self.encode(value, f"{where}[{key!r}]")])
        return {"type": "dict", "items": items}

    def _array(self, array: Cells, where: str) -> Node:
        if array.dtype == object:
            items = self.encode(array.ravel().tolist(), where)
            return {"type": "objects", "items": items, "shape": list(array.shape)}
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        return {"type": "array", "file": self._add_file(buffer.getvalue(), "npy")}

    def _sparse(self, table: Cells, where: str) -> Node:
        csr = table.tocsr()
        return {
            "type": "sparse",
            "parts": self.encode([csr.data, csr.indices, csr.indptr], where),
            "shape": list(csr.shape),
            "matrix": sparse.isspmatrix(table),
        }

    def _stored_class(self, value: object, where: str) -> Node:
        """An instance of one of the core's classes, by the fields that `@stored` lists."""
        attribute_of_field = ATTRIBUTES[type(value)]
        fields = {}
        for field, attribute in attribute_of_field.items():
            if hasattr(value, attribute):
                fields[field] = getattr(value, attribute)
        if not hasattr(value, "get_params"):
            return {"type": "record", "params": self._fields(fields, where)}

        # Users may have added fitted attributes to an estimator.
        for attribute, content in vars(value).items():
            if attribute.endswith("_") and attribute not in attribute_of_field.values():
                fields[attribute] = content
        return {
            "type": "estimator",
            "params": self._fields(parameters_of(value), where),
            "state": self._fields(fields, where),
        }

    def _component(self, component: object, key: ComponentKey, where: str) -> Node:
        header: Node = {
            "type": "component",
            "kind": key.kind,
            "name": key.name,
            "distribution": registry().entries[key].source.distribution,
        }
        return header | self.contents(component, where)

    def contents(self, component: object, where: str) -> Node:
        """A component's parameters and fitted attributes, which must be all that it holds."""
        params = parameters_of(component)
        attributes = _attributes_of(component)
        state = {name: value for name, value in attributes.items() if name.endswith("_")}
        contents: Node = {
            "params": self._fields(params, where),
            "state": self._fields(state, where),
        }

        # Any other attribute must come back from the parameters alone.
        cls = type(component)
        rebuilt = cls(**params)
        for name in attributes.keys() - params.keys() - state.keys():
            if isinstance(getattr(cls, name, None), cached_property):
                continue  # It is worked out again when it is next read.
            if joblib.hash(getattr(rebuilt, name, None)) != joblib.hash(attributes[name]):
                raise ModelFileError(
                    f"Cannot save {where}: {cls.__name__}.{name} would be lost. "
                    "What a component learns must have a name that ends in an underscore."
                )
        return contents

    def _fields(self, fields: dict[str, object], where: str) -> Node:
        return {name: self.encode(value, f"{where}.{name}") for name, value in fields.items()}

    def _through_skops(self, value: object, where: str) -> Node:
        _require_sklearn_like(value, where)
        if id(value) not in self._skops_files:
            try:
                data = self._dump(value, where)
            except ModelFileError:
                # The innermost part that fails too gives the more exact message.
                for part, path in parts_of(value, where):
                    self._dump(part, path)
                raise
            self._skops_files[id(value)] = self._add_file(data, "skops")
            self._skops_parts.append(value)
        return {"type": "skops", "file": self._skops_files[id(value)]}

    def _dump(self, value: object, where: str) -> bytes:
        skops = import_extra("skops.io", "files")
        try:
            data: bytes = skops.dumps(value)
            for name in skops.get_untrusted_types(data=data):
                self._note_untrusted(name)
        except Exception as error:
            if hasattr(value, "tolist"):
                cure = "Pass it as a list."
            else:
                cure = "Use another step in its place, or pickle the model, for one version only."
            raise ModelFileError(
                f"Cannot save {where} ({type(value).__name__}): {error}. {cure}"
            ) from error
        return data

    def _note_untrusted(self, name: str) -> None:
        if is_known_part(name):
            return
        is_class = isinstance(already_imported(name), type)
        if not is_class and not name.startswith("sklearn."):
            raise ValueError(f"it holds {name}, a plain function or a local class")
        self.foreign.add(name)

    def _add_file(self, data: bytes, suffix: str) -> str:
        name = f"parts/{len(self.files)}.{suffix}"
        self.files[name] = data
        return name


def _name_in(table: dict[str, type], cls: type) -> str:
    return next(name for name, listed in table.items() if listed is cls)


def _attributes_of(component: object) -> dict[str, object]:
    """All that an instance holds, in its dictionary or in slots."""
    attributes = dict(getattr(component, "__dict__", {}))
    for cls in type(component).__mro__:
        for name in getattr(cls, "__slots__", ()):
            if not name.startswith("__") and hasattr(component, name):
                attributes[name] = getattr(component, name)
    return attributes


def _registered_key(cls: type) -> ComponentKey | None:
    package = cls.__module__.partition(".")[0]
    if package in _SHARED_PACKAGES:
        return None
    return registry().key_of(cls) or _first_to_make(cls)


def _first_to_make(cls: type) -> ComponentKey | None:
    """The first registered function that makes this class, among those never called so far."""
    for key, entry in list(registry().entries.items()):
        if entry.made or isinstance(entry.factory, type):
            continue
        # A broken factory is reported when it is asked for.
        with suppress(PluginError):
            if type(from_factory(key.kind, key.name)) is cls:
                return key
    return None


def _require_sklearn_like(value: object, where: str) -> None:
    """Only scikit-learn's objects, and classifiers with its interface, are left to skops."""
    parameter = where.rpartition(".")[2].rstrip("_")
    kind = KIND_OF_PARAMETER.get(parameter, "classifier")
    is_classifier = kind == "classifier" and hasattr(value, "get_params")
    if is_from_sklearn(value) or is_classifier:
        return
    name = getattr(value, "__name__", type(value).__name__)
    raise ModelFileError(
        f"Cannot save {where}: {name} is not a "
        "registered plugin, a scikit-learn estimator or plain data. Make a function a "
        "class, register a class under a name, and keep data in built-in types or arrays."
    )
