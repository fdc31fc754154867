"""The time that `certify` and `monitor` take, each over a baseline of the same run.

Times are of the processor, so other programs disturb them little. Arguments choose cases by name.
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from labelsure import GuaranteeError, certify
from protocol import load, print_table

N_LARGE = 1_000_000


def seconds(call, *arguments, **options):
    start = time.process_time()
    with suppress(GuaranteeError):
        call(*arguments, **options)
    return time.process_time() - start


def command_seconds(*arguments):
    """With the time that the program takes to start."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(["labelsure", *arguments], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def with_truth(scores, rng):
    return scores, rng.random(scores.shape) < scores


def coco():
    """The defaults on 3,466 rows of coco, over a logistic regression per label on its logits"""
    data = load("coco")
    P, Y = data["P"][:3466], data["Y"][:3466]
    logits = logit(P.clip(1e-6, 1 - 1e-6))
    baseline = sum(seconds(LogisticRegression().fit, logits, truth) for truth in Y.T)
    return seconds(certify, P, Y, precision=0.95, recall=0.9), baseline


def weak():
    """The defaults on weak, dense scores (2,000 by 100), over choosing nothing"""
    rng = np.random.default_rng(0)
    P, Y = with_truth(expit(rng.normal(-1, 1, (2000, 100))), rng)
    required = {"precision": 0.6, "recall": 0.6}
    baseline = seconds(certify, P, Y, measure=None, recalibrator=None, **required)
    return seconds(certify, P, Y, **required), baseline


def recalls():
    """`label_recall` for each of 40 labels with a precision, over plain recall"""
    rng = np.random.default_rng(0)
    P, Y = with_truth(rng.beta(0.03, 0.3, (10_000, 40)), rng)
    baseline = seconds(certify, P, Y, recall=0.9)
    return seconds(certify, P, Y, precision=0.9, label_recall=0.9), baseline


def write_files(folder, n_rows):
    """The paths of the scores and of the truth."""
    rng = np.random.default_rng(n_rows)
    P, Y = with_truth(rng.beta(0.05, 0.3, (n_rows, 10)), rng)
    paths = [Path(folder, f"{name}-{n_rows}.csv") for name in ("scores", "truth")]
    for path, cells in zip(paths, (P.round(6), Y.astype(int)), strict=True):
        table = pd.DataFrame(cells, columns=list("abcdefghij"))
        table.set_axis([f"row-{row}" for row in range(n_rows)]).to_csv(path, index_label="id")
    return paths


def certify_files(scores, truth, policy):
    required = ["--precision", "0.95", "--recall", "0.95"]
    return command_seconds("certify", scores, "--labels", truth, *required, "-o", policy)


def million():
    """`labelsure certify` on a million rows of ten labels, over pandas reading the two files"""
    with tempfile.TemporaryDirectory() as folder:
        paths = write_files(folder, N_LARGE)
        baseline = sum(seconds(pd.read_csv, path) for path in paths)
        return certify_files(*paths, Path(folder, "policy")), baseline


def monitor():
    """`labelsure monitor` on a million rows, over pandas reading them"""
    with tempfile.TemporaryDirectory() as folder:
        policy, state = Path(folder, "policy"), Path(folder, "state")
        certify_files(*write_files(folder, 5000), policy)
        reference, _ = write_files(folder, 2000)
        command_seconds("monitor", policy, state, reference, "--start")
        # The first run ever compiles code, which later ones load.
        command_seconds("monitor", policy, state, write_files(folder, 3000)[0])
        scores, _ = write_files(folder, N_LARGE)
        return command_seconds("monitor", policy, state, scores), seconds(pd.read_csv, scores)


def line(case):
    ours, baseline = case()
    return case.__doc__, f"{ours:.2f} s", f"{baseline:.2f} s", f"{ours / baseline:.1f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    # The first search loads compiled code, which is no part of any case.
    generator = np.random.default_rng(0)
    warm_up = with_truth(generator.beta(0.03, 0.3, (300, 30)), generator)
    seconds(certify, *warm_up, precision=0.8, recall=0.8, measure="likelihood")

    cases = {case.__name__: case for case in (coco, weak, recalls, million, monitor)}
    chosen = [cases[name] for name in sys.argv[1:] or cases]
    print_table(["What", "Ours", "Baseline", "Ratio"], map(line, chosen))
