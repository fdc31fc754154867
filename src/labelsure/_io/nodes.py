"""The nodes of a file's tree, as the migrations read and write them. See `encoding.py`."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Node: TypeAlias = dict[str, Any]
Decode: TypeAlias = Callable[[Any], Any]


def record_node(name: str, **fields: object) -> Node:
    """The node of the class that is stored under this name."""
    return {"type": "record", "name": name, "params": fields}


def dict_node(mapping: Mapping[str, object]) -> Node:
    return {"type": "dict", "items": [[key, value] for key, value in mapping.items()]}
