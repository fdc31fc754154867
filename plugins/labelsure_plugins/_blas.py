"""Keeping BLAS to one thread while an optimiser runs."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """NumPy and SciPy each bring a pool. When calls alternate, the two spin against each other,
    and a fit on a busy machine takes tens of times longer.
    """
    return _controller().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]
