"""Calling the walk from Python."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from labelsure._contracts.arrays import Bools, Floats, Ints
from labelsure._search.kernels.walking import Plan, walk

T = TypeVar("T")

# A batch stops early once the label-sets that it holds take this many bytes.
HELD_BYTES = 1 << 24


class Walked(NamedTuple):
    """The first `len(sizes)` rows of a plan. Costs and label-sets run on from row to row."""

    sizes: Ints
    complete: Bools
    costs: Floats
    labelsets: Ints

    def spans(self) -> list[slice]:
        ends = np.cumsum(self.sizes).tolist()
        return list(map(slice, [0, *ends], ends))


def run_walk(plan: Plan, bounds: Floats, keep: int, budget: int, stop: Bools) -> Walked:
    sizes, complete = np.zeros(len(bounds), dtype=np.int64), np.zeros(len(bounds), dtype=bool)
    enough = HELD_BYTES // (len(plan.order) + 8)
    done, costs, labelsets = _interruptibly(
        lambda: walk(plan, bounds, keep, budget, stop, enough, sizes, complete), stop
    )
    return Walked(sizes[:done], complete[:done], costs, labelsets)


def _interruptibly(call: Callable[[], T], stop: Bools) -> T:
    """Python sees Ctrl-C only between bytecodes, so the main thread waits while another works."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    with ThreadPoolExecutor(1) as worker:
        try:
            return worker.submit(call).result()
        except BaseException:
            stop[0] = True
            raise
