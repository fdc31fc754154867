"""How a class of the core says what a model file holds of it."""

from collections.abc import Callable
from typing import TypeVar

import attrs

Class = TypeVar("Class", bound=type)

# Each stored class, by its name in the file.
CLASSES: dict[str, type] = {}
# For each stored class, the attribute that each field of the file is read from.
ATTRIBUTES: dict[type, dict[str, str]] = {}


def stored(name: str | None, /, *fields: str, **renamed: str) -> Callable[[Class], Class]:
    """Give an attrs class its name in the file, or None for a base, and list its fields there.

    A field is read from the attribute of the same name. When an attribute is renamed, keep the
    field, as `field="attribute"`. An estimator's parameters are public, and need no listing.
    """

    def declare(cls: Class) -> Class:
        attribute_of = _inherited_fields(cls)
        attribute_of.update({field: field for field in fields})
        attribute_of.update(renamed)

        # An attribute that was added or renamed unnoticed would change what files hold.
        mismatched = _attributes_to_store(cls) ^ set(attribute_of.values())
        if mismatched:
            raise TypeError(f"{cls.__name__} and its stored fields differ in {sorted(mismatched)}.")

        ATTRIBUTES[cls] = attribute_of
        if name is not None:
            CLASSES[name] = cls
        return cls

    return declare


def _inherited_fields(cls: type) -> dict[str, str]:
    """A copy of what its nearest stored base class declares."""
    for base in cls.__mro__:
        if base in ATTRIBUTES:
            return dict(ATTRIBUTES[base])
    return {}


def _attributes_to_store(cls: type) -> set[str]:
    """What an estimator learns, or what any other class is constructed from."""
    if hasattr(cls, "get_params"):
        return {field.name for field in attrs.fields(cls) if not field.init}
    return {field.name for field in attrs.fields(cls) if field.init}
