"""Thresholds are asked for again and again at one level, a row at a time."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])


def remembering(method: F) -> F:
    """Keep the last result of a frozen object's method, whose arguments are numbers or arrays."""
    last: WeakKeyDictionary[Any, tuple[list[bytes], Any]] = WeakKeyDictionary()

    @wraps(method)
    def remembered(self: Any, *arguments: Any) -> Any:
        key = [np.asarray(argument, dtype=np.float64).tobytes() for argument in arguments]
        if (held := last.get(self)) is None or held[0] != key:
            held = last[self] = key, method(self, *arguments)
        return held[1]

    return cast(F, remembered)
