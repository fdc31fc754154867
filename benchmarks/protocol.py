"""The data sets, the standard protocol, and printing results as Markdown."""

import os
import sys
import time
from pathlib import Path

import numpy as np

from labelsure import ConformalClassifier

SEEDS = range(5)
SIGNIFICANCE = 0.1


def load(name):
    """X, Y, P and label_names of one data set."""
    if "LABELSURE_DATA" not in os.environ:
        sys.exit("Set LABELSURE_DATA to the data folder that docs/benchmarks.md describes.")
    return dict(np.load(Path(os.environ["LABELSURE_DATA"]) / "arrays" / f"{name}.npz"))


def split(n_rows, seed):
    """The training, calibration and test rows of the standard protocol."""
    order = np.random.default_rng(seed).permutation(n_rows)
    return np.split(order, [int(0.55 * n_rows), int(0.85 * n_rows)])


def calibrated(measure, P, Y, train, calibration, **options):
    model = ConformalClassifier("precomputed", measure, calibration_size=0, **options)
    return model.fit(P[train], Y[train]).calibrate(P[calibration], Y[calibration])


def best_time(call, repeats):
    """The shortest of several runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def print_table(header, rows):
    """Rows may be a generator: each is printed as soon as it is ready."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def peak_mebibytes():
    """This process's peak resident memory, on Linux. Unlike ru_maxrss, it is not inherited."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024
