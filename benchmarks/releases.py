"""This code against an older checkout, and one row through a policy against scikit-learn.

Usage: python benchmarks/releases.py FOLDER. Each time is processor time on one thread, and the
best of several runs, in which the two sides take turns.
"""

import os
import subprocess
import sys
import time
import timeit
import warnings
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import labelsure
from protocol import load, print_table

KINDS = {
    "Recall": (labelsure.RiskController, "predict_labels"),
    "Verdicts": (labelsure.VerdictClassifier, "predict_verdicts"),
    "Selection": (labelsure.SelectiveClassifier, "select"),
}
CALLS_PER_RUN = {"calibrate": 1, "row": 40, "batch": 2}
RUNS = 15


def seconds(call, number):
    """After one call that warms the caches, which the other side's turn has emptied."""
    call()
    return timeit.timeit(call, timer=time.process_time, number=number) / number


def ratio(ours, theirs, runs=RUNS):
    best = np.min([(ours(), theirs()) for _ in range(runs)], axis=0)
    return f"{best[0] / best[1]:.2f}"


@cache
def halves(name, precision):
    data, rng = load(name), np.random.default_rng(0)
    order = rng.permutation(len(data["Y"]))
    P, Y = data["P"][order].astype(precision), data["Y"][order]
    if precision == "float64":  # The stored scores are float32, which labelsure would notice.
        P *= 1 - 1e-9 * rng.random(P.shape)
    return [(P[rows], Y[rows]) for rows in np.array_split(np.arange(len(Y)), 2)]


@cache
def tasks(name, precision, kind):
    first, (P, Y) = halves(name, precision)
    estimator, method = KINDS[kind]
    model = estimator("precomputed", random_state=0).fit(*first)
    return {
        "calibrate": partial(model.calibrate, P, Y),
        "row": partial(getattr(model, method), P[:1]),
        "batch": partial(getattr(model, method), P),
    }


def serve():
    """Time each task that the other process names."""
    for *case, task in map(str.split, sys.stdin):
        print(seconds(tasks(*case)[task], CALLS_PER_RUN[task]), flush=True)


def server(checkout):
    path = os.pathsep.join(str(checkout / folder) for folder in ("src", "plugins"))
    return subprocess.Popen(
        [sys.executable, __file__, "--serve"],
        env=os.environ | {"PYTHONPATH": path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(side, *words):
    print(*words, file=side.stdin, flush=True)
    return float(side.stdout.readline())


def against(older):
    with server(Path(__file__).parents[1]) as ours, server(older) as theirs:
        for case in product(["coco", "chestxray"], ["float64", "float32", "float16"], KINDS):
            ratios = [
                ratio(partial(ask, ours, *case, task), partial(ask, theirs, *case, task))
                for task in CALLS_PER_RUN
            ]
            yield *case, *ratios


def policies():
    P, Y = (load("reuters")[table] for table in "PY")
    peer = partial(LogisticRegression().fit(P, Y[:, Y.sum(axis=0).argmax()]).predict_proba, P[:1])
    for kind, terms in [*product(KINDS, [{"significance": 0.1}]), ("Selection", {"review": 0.2})]:
        policy = labelsure.Policy(KINDS[kind][0]("precomputed", random_state=0).fit(P, Y), **terms)
        sides = (partial(seconds, call, 40) for call in (partial(policy.predict, P[:1]), peer))
        yield kind, terms, ratio(*sides, runs=3 * RUNS)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    if sys.argv[1:] == ["--serve"]:
        serve()
    elif len(sys.argv) != 2 or not Path(sys.argv[1], "src", "labelsure").is_dir():
        sys.exit("Give the folder of an older checkout of labelsure.")
    else:
        print_table(["Policy", "Terms", "One row over predict_proba"], policies())
        header = ["Data", "Scores", "Answer", "calibrate", "One row", "Batch"]
        print_table(header, against(Path(sys.argv[1])))
