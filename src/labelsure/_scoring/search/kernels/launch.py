"""Calling the walk from Python."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from labelsure._scoring.search.planning import Plan
from labelsure._tables.shapes import Bools, Floats, Ints

# A batch stops early once the label-sets that it holds take this many bytes.
HELD_BYTES = 1 << 24
MOST_REGION_BYTES = 1 << 30  # With the copies made on the way, whatever the budget.
_FEW_ROWS, _BRIEF_STEPS = 4, 200_000
_MOST_TO_SCAN = 1 << 20
_scanned = 0


class Walked(NamedTuple):
    """The first `len(sizes)` rows of a plan. Costs and label-sets run on from row to row."""

    sizes: Ints
    complete: Bools
    costs: Floats
    labelsets: Ints

    def spans(self) -> list[slice]:
        ends = np.cumsum(self.sizes).tolist()
        return list(map(slice, [0, *ends], ends))


def is_worth_compiling(n_scores: int) -> bool:
    """False while scoring every label-set has cost this process less than starting numba would."""
    global _scanned
    _scanned += n_scores
    return _scanned > _MOST_TO_SCAN or "labelsure._runtime.compiling" in sys.modules


def run_walk(plan: Plan, bounds: Floats, keep: int, budget: int, stop: Bools) -> Walked:
    from labelsure._scoring.search.kernels.depth_first import walk  # It starts the compiler.

    n_labels = len(plan.order)
    enough = HELD_BYTES // (n_labels + 8)
    most = max(keep, MOST_REGION_BYTES // (3 * n_labels + 110))

    def within(budget: int) -> Walked:
        sizes, complete = np.zeros(len(bounds), dtype=np.int64), np.zeros(len(bounds), dtype=bool)
        done, costs, labelsets = walk(
            plan, bounds, keep, budget, stop, enough, most, sizes, complete
        )
        return Walked(sizes[:done], complete[:done], costs, labelsets.view(np.int8)[:, :n_labels])

    # Most walks of a few rows take less time than starting a thread.
    if len(bounds) <= _FEW_ROWS:
        brief = within(min(budget, _BRIEF_STEPS))
        if budget <= _BRIEF_STEPS or brief.complete.all():
            return brief
    if threading.current_thread() is not threading.main_thread():
        return within(budget)
    # Python sees Ctrl-C only between bytecodes, so the main thread waits while another works.
    with ThreadPoolExecutor(1) as worker:
        try:
            return worker.submit(within, budget).result()
        except BaseException:
            stop[0] = True
            raise
