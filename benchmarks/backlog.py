"""The share of a backlog that people tag, with no option but the requirements, and our own time.

    backlog.py work [N_SEEDS [DATA ...]]    beside BARGAIN, with the runs that missed a target
    backlog.py waits [DATA ...]             the slowest `record`, over one `certify`
    backlog.py million                      time and memory for a million rows of ten labels

Times are of the processor, so other programs disturb them little.
"""

import sys
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from BARGAIN import BARGAIN_A, Oracle, Proxy

from labelsure import Backlog, Evidence, GuaranteeError, certify
from protocol import SEEDS, load, peak_mebibytes, print_table

CASES = [
    ("reuters", {"accuracy": 0.9}),
    ("reuters", {"accuracy": 0.95}),
    ("coco", {"accuracy": 0.9}),
    ("coco", {"accuracy": 0.95}),
    ("coco", {"precision": 0.95, "recall": 0.9}),
    ("reuters", {"precision": 0.95, "recall": 0.95}),
    ("news", {"precision": 0.9, "recall": 0.9}),
    ("imclef", {"precision": 0.95, "recall": 0.95}),
    ("yeast", {"precision": 0.9, "recall": 0.9}),
]
ALPHA = 0.1
N_LARGE = 1_000_000


class Run(NamedTuple):
    """A finished table, the share of its rows that people tagged, and each `record`'s time."""

    tags: np.ndarray
    work: float
    record_seconds: tuple[float, ...] = ()


def scores_and_truth(name):
    data = load(name)
    truth = pd.DataFrame(data["Y"], columns=data["label_names"])
    if name == "news":
        return Evidence(data["P"], features=data["X"]), truth
    return data["P"], truth


def run_backlog(scores, truth, required, seed):
    job = Backlog(scores, label_names=list(truth.columns), random_state=seed, **required)
    record_seconds = []
    while len(rows := job.next(len(truth))):
        answers = truth.loc[rows.index]
        start = time.process_time()
        job.record(answers)
        record_seconds.append(time.process_time() - start)
    table = job.result()
    work = (table["source"] == "person").mean()
    return Run(table[truth.columns].to_numpy(), work, tuple(record_seconds))


class ArrayProxy(Proxy):
    """A record is a row's position, and an answer is the text of its tags."""

    def __init__(self, scores):
        super().__init__(verbose=False, max_workers=1)
        self.answers = as_texts(scores > 0.5)
        self.confidences = np.maximum(scores, 1 - scores).prod(axis=1, dtype=float)

    def proxy_func(self, row):
        return self.answers[row], self.confidences[row]


class ArrayOracle(Oracle):
    def __init__(self, truth):
        super().__init__(verbose=False, max_workers=1)
        self.answers = as_texts(truth)
        self.asked_rows = set()

    def oracle_func(self, row, proxy_answer):
        self.asked_rows.add(row)
        return proxy_answer == self.answers[row], self.answers[row]


def as_texts(tags):
    return ["".join(row) for row in np.where(tags, "1", "0")]


def run_bargain(scores, truth, accuracy, seed):
    oracle = ArrayOracle(truth.to_numpy())
    peer = BARGAIN_A(ArrayProxy(scores), oracle, accuracy, ALPHA, verbose=False, seed=seed)
    answers = peer.process(np.arange(len(truth)))
    tags = np.array([list(answer) for answer in answers]).astype(int)
    return Run(tags, len(oracle.asked_rows) / len(truth))


def misses_a_target(tags, truth, required):
    n_right_tags = np.logical_and(tags, truth).sum()
    reached = {
        "precision": n_right_tags / tags.sum(),
        "recall": n_right_tags / truth.sum(),
        "accuracy": (tags == truth).all(axis=1).mean(),
    }
    return any(reached[name] < target for name, target in required.items())


def work_and_misses(runs, truth, required):
    n_missed = sum(misses_a_target(run.tags, truth.to_numpy(), required) for run in runs)
    return f"{np.mean([run.work for run in runs]):.3f}", f"{n_missed} of {len(runs)}"


def in_words(required):
    return ", ".join(f"{name} {target}" for name, target in required.items())


def work_line(name, required, seeds):
    scores, truth = scores_and_truth(name)
    runs = [run_backlog(scores, truth, required, seed) for seed in seeds]
    ours = work_and_misses(runs, truth, required)

    peers = "", ""
    if "accuracy" in required:
        runs = [run_bargain(scores, truth, required["accuracy"], seed) for seed in seeds]
        peers = work_and_misses(runs, truth, required)
    return name, in_words(required), *ours, *peers


def certify_seconds(scores, truth, required):
    start = time.process_time()
    with suppress(GuaranteeError):
        certify(scores, truth.to_numpy(), label_names=list(truth.columns), **required)
    return time.process_time() - start


def wait_line(name, required):
    scores, truth = scores_and_truth(name)
    baseline = certify_seconds(scores, truth, required)
    slowest = max(run_backlog(scores, truth, required, seed=0).record_seconds)
    ratio = slowest / baseline
    return name, in_words(required), f"{slowest:.1f} s", f"{baseline:.1f} s", f"{ratio:.2f}"


def warm_up():
    """The first search loads compiled code, which is no part of any case."""
    rng = np.random.default_rng(0)
    scores = rng.beta(0.03, 0.3, (300, 30))
    truth = rng.random(scores.shape) < scores
    with suppress(GuaranteeError):
        certify(scores, truth, precision=0.8, recall=0.8, measure="likelihood")


def million_line():
    rng = np.random.default_rng(0)
    scores = rng.beta(0.05, 0.3, (N_LARGE, 10))
    truth = pd.DataFrame(rng.random(scores.shape) < scores, columns=list("abcdefghij"))
    required = {"precision": 0.95, "recall": 0.95}
    peak_before = peak_mebibytes()

    start = time.process_time()
    run = run_backlog(scores, truth, required, seed=0)
    seconds = time.process_time() - start
    times = f"{seconds:.1f} s", f"{max(run.record_seconds):.1f} s"
    peaks = f"{peak_before} MiB", f"{peak_mebibytes()} MiB"
    return *work_and_misses([run], truth, required), *times, *peaks


def cases_of(names):
    return [(name, required) for name, required in CASES if not names or name in names]


if __name__ == "__main__":
    part, *arguments = sys.argv[1:] or ["work"]
    if part == "work":
        seeds = range(int(arguments[0])) if arguments else SEEDS
        header = ["Data", "The finished table", "Rows tagged", "Missed", "BARGAIN", "Missed"]
        print_table(header, (work_line(*case, seeds) for case in cases_of(arguments[1:])))
    elif part == "waits":
        warm_up()
        header = ["Data", "The finished table", "Slowest record", "certify", "Ratio"]
        print_table(header, (wait_line(*case) for case in cases_of(arguments)))
    elif part == "million":
        header = ["Rows tagged", "Missed", "In all", "Slowest record", "Peak before", "Peak"]
        print_table(header, [million_line()])
    else:
        sys.exit(__doc__)
