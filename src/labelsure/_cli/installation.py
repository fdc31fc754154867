"""The commands about the installation itself."""

import json
from argparse import Namespace

import attrs
import numpy as np

from labelsure._calibration.p_values import Calibration
from labelsure._plugins.discovery import list_plugins
from labelsure._plugins.stages import Constraints, Stages
from labelsure._runtime.progress import showing
from labelsure._scoring.search.kernels.depth_first import walk
from labelsure._scoring.search.kernels.launch import run_walk
from labelsure._scoring.search.kernels.p_values import fill_table
from labelsure._scoring.search.planning import LIST, make_plan


def compile(arguments: Namespace) -> None:
    if (folder := walk.stats.cache_path) is None:  # type: ignore[attr-defined]
        raise OSError(
            "No folder can hold the compiled code. Set NUMBA_CACHE_DIR to a writable one."
        )
    with showing("compiling"):
        planned, one = make_plan(Stages(), Constraints(), 1, 2), np.ones(1)
        run_walk(planned.plan, one, LIST, 10**6, np.zeros(1, dtype=bool))
        steps = Calibration(one).steps
        fill_table(planned.plan, planned.base, steps, one, np.arange(1), np.empty((1, 4)))
    print(json.dumps({"folder": folder}) if arguments.json else f"Compiled into {folder}.")


def plugins(arguments: Namespace) -> None:
    installed = list_plugins()
    print(json.dumps(attrs.asdict(installed)) if arguments.json else installed)
