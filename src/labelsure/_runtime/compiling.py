"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function with numba on its first call, and keep the result on disk if possible."""
    # nogil, not parallel: numba's own thread pool kills forked children and aborts under threads.
    options = {"nogil": True, "error_model": "numpy"}
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No cache folder is writable.
        compiled = numba.njit(**options)(function)
    return cast(Function, compiled)
