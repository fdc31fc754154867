"""Compiling the search ahead of its first use."""

import numpy as np

from labelsure._calibration.p_values import Calibration
from labelsure._plugins.stages import Constraints, Stages
from labelsure._scoring.search.kernels.depth_first import walk
from labelsure._scoring.search.kernels.launch import run_walk
from labelsure._scoring.search.kernels.p_values import fill_table
from labelsure._scoring.search.planning import LIST, make_plan

_N_LABELS = 2
_AMPLE_BUDGET = 10**6


def compile_search() -> str:
    """Run each kernel on one tiny row, so that numba caches it. It returns the cache's folder."""
    folder: str | None = walk.stats.cache_path  # type: ignore[attr-defined]
    if folder is None:
        raise OSError(
            "No folder can hold the compiled code. Set NUMBA_CACHE_DIR to a writable one."
        )

    planned = make_plan(Stages(), Constraints(), 1, _N_LABELS)
    ones = np.ones(1)
    run_walk(planned.plan, ones, LIST, _AMPLE_BUDGET, np.zeros(1, dtype=bool))

    steps = Calibration(ones).steps
    p_values = np.empty((1, 2**_N_LABELS))
    fill_table(planned.plan, planned.base, steps, ones, np.arange(1), p_values)
    return folder
