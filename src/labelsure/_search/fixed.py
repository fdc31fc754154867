"""Work on the parts of stages that are the same for every row is done once."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])


def once_per_array(function: F) -> F:
    """Keep the result while the first argument lives, if that is an array that cannot change.

    The other arguments are compared by identity too, and the result must not refer to the first.
    """
    results: dict[int, tuple[tuple[Any, ...], Any]] = {}

    @wraps(function)
    def remembered(array: Any, *others: Any) -> Any:
        if not isinstance(array, np.ndarray) or array.flags.writeable or array.base is not None:
            return function(array, *others)
        if (held := results.get(id(array))) is None:
            weakref.finalize(array, results.pop, id(array), None)
        if held is None or any(a is not b for a, b in zip(held[0], others, strict=True)):
            held = results[id(array)] = others, function(array, *others)
        return held[1]

    return cast(F, remembered)
