"""How a class of the core says what a model file holds of it."""

from collections.abc import Callable
from typing import TypeVar

import attrs

C = TypeVar("C", bound=type)

CLASSES: dict[str, type] = {}
ATTRIBUTES: dict[type, dict[str, str]] = {}


def stored(name: str | None, /, *fields: str, **renamed: str) -> Callable[[C], C]:
    """Give an attrs class its name in the file, or None for a base, and list its fields there.

    A field is read from the attribute of the same name. When an attribute is renamed, keep the
    field, as `field="attribute"`. An estimator's parameters are public, and need no listing.
    """

    def declare(cls: C) -> C:
        inherited = next((ATTRIBUTES[base] for base in cls.__mro__ if base in ATTRIBUTES), {})
        attributes = inherited | {field: field for field in fields} | renamed
        held = {f.name for f in attrs.fields(cls) if f.init != hasattr(cls, "get_params")}
        if odd := held ^ set(attributes.values()):
            raise TypeError(f"{cls.__name__} and its stored fields differ in {sorted(odd)}.")
        ATTRIBUTES[cls] = attributes
        if name is not None:
            CLASSES[name] = cls
        return cls

    return declare
