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
_BYTES_PER_COST = 8
# One region is cut at this many bytes, whatever the budget. With the copies made on the way, a
# label-set takes so many bytes for each label, and so many more.
MOST_REGION_BYTES = 1 << 30
_PEAK_BYTES_PER_LABEL = 3
_PEAK_BYTES_PER_LABELSET = 110
# A walk of so few rows and steps takes less time than starting a thread.
_FEW_ROWS = 4
_BRIEF_STEPS = 200_000
# Scanning so many label-sets takes about as long as starting numba.
_MOST_TO_SCAN = 1 << 20
_n_scanned = 0


class Walked(NamedTuple):
    """The first `len(sizes)` rows of a plan. Costs and label-sets run on from row to row."""

    sizes: Ints
    complete: Bools
    costs: Floats
    labelsets: Ints

    def spans(self) -> list[slice]:
        """Where each row is in `costs` and `labelsets`."""
        ends = np.cumsum(self.sizes).tolist()
        return list(map(slice, [0, *ends], ends))


def new_stop_flag() -> Bools:
    """Setting `stop[0]` ends a walk. It is an array so that a running kernel sees the change."""
    return np.zeros(1, dtype=bool)


def is_worth_compiling(n_scores: int) -> bool:
    """False while scanning, with these scores too, has cost this process less than numba would."""
    global _n_scanned
    _n_scanned += n_scores
    has_started_numba = "labelsure._runtime.compiling" in sys.modules
    return has_started_numba or _n_scanned > _MOST_TO_SCAN


def run_walk(plan: Plan, bounds: Floats, keep: int, budget: int, stop: Bools) -> Walked:
    """The label-sets that cost at most each row's bound, for at least the first row."""
    if len(bounds) <= _FEW_ROWS:
        brief = _call_kernel(plan, bounds, keep, min(budget, _BRIEF_STEPS), stop)
        if budget <= _BRIEF_STEPS or brief.complete.all():
            return brief
    if threading.current_thread() is not threading.main_thread():
        return _call_kernel(plan, bounds, keep, budget, stop)

    # Python sees Ctrl-C only between bytecodes, so the main thread waits while another works.
    with ThreadPoolExecutor(1) as worker:
        try:
            return worker.submit(_call_kernel, plan, bounds, keep, budget, stop).result()
        except BaseException:
            stop[0] = True
            raise


def _call_kernel(plan: Plan, bounds: Floats, keep: int, budget: int, stop: Bools) -> Walked:
    from labelsure._scoring.search.kernels.depth_first import walk  # It starts the compiler.

    n_labels = len(plan.order)
    most_held = HELD_BYTES // (n_labels + _BYTES_PER_COST)
    peak_bytes = _PEAK_BYTES_PER_LABEL * n_labels + _PEAK_BYTES_PER_LABELSET
    most_per_row = max(keep, MOST_REGION_BYTES // peak_bytes)

    sizes = np.zeros(len(bounds), dtype=np.int64)
    complete = np.zeros(len(bounds), dtype=bool)
    n_done, costs, padded_labelsets = walk(
        plan, bounds, keep, budget, stop, most_held, most_per_row, sizes, complete
    )
    labelsets = padded_labelsets.view(np.int8)[:, :n_labels]
    return Walked(sizes[:n_done], complete[:n_done], costs, labelsets)
