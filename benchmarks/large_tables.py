"""Sparse scores of 500,000 labels, and dense ones of 10,000, each case in a process of its own."""

import multiprocessing
import tracemalloc
import warnings

import numpy as np
from scipy import sparse

from labelsure import ConformalClassifier, RiskController, SelectiveClassifier, VerdictClassifier
from labelsure.metrics import mean_loss
from protocol import best_time, peak_mebibytes, print_table

SPARSE = {
    "recall": (RiskController("precomputed"), "predict_labels"),
    "precision": (RiskController("precomputed", "precision"), "predict_labels"),
    "joint verdicts": (VerdictClassifier("precomputed"), "predict_verdicts"),
    "selection": (SelectiveClassifier("precomputed", 1), "select"),
}
DENSE = {
    "joint verdicts": (VerdictClassifier("precomputed"), "predict_verdicts"),
    "per-label verdicts": (VerdictClassifier("precomputed", "per-label"), "predict_verdicts"),
    "recall": (RiskController("precomputed"), "predict_labels"),
    "`euclidean`": (ConformalClassifier("precomputed", "euclidean"), "predict_regions"),
}


def top_scores(n_rows):
    rng = np.random.default_rng(0)
    scores = rng.beta(0.02, 0.3, 50 * n_rows)
    columns = (rng.integers(10_000, size=(n_rows, 50)) + 10_000 * np.arange(50)).astype(np.int32)
    parts, shape = (columns.ravel(), np.arange(0, len(scores) + 1, 50, np.int32)), (n_rows, 500_000)
    Y = sparse.csr_array((rng.random(len(scores)) < scores, *parts), shape, copy=True)
    Y.eliminate_zeros()
    return sparse.csr_array((scores, *parts), shape), Y


def on_sparse(name, n_rows):
    (model, method), (P, Y) = SPARSE[name], top_scores(n_rows)
    sorting = best_time(lambda: np.sort(P.data), 3)
    seconds = best_time(
        lambda: getattr(model.set_params(calibration_size=0.5).fit(P, Y), method)(P), 2
    )
    kept = f"{1 - mean_loss(model.predict_labels(P), Y, name):.3f}" if "labels" in method else ""
    return name, f"{n_rows:,}", kept, f"{seconds:.2f}", f"{seconds / sorting:.0f}", peak_mebibytes()


def on_dense(name):
    warnings.simplefilter("ignore")
    (model, method), rng = DENSE[name], np.random.default_rng(0)
    P = rng.random((10_000, 10_000)) ** 30
    Y = rng.random(P.shape) < P
    tracemalloc.start()
    seconds = best_time(lambda: model.fit(P, Y), 1)
    calibrating = tracemalloc.get_traced_memory()[1]
    tracemalloc.reset_peak()
    _answer = getattr(model, method)(P)
    answering = tracemalloc.get_traced_memory()[1] - P.nbytes  # The answer is as large as P.
    return name, f"{seconds:.0f}", f"{calibrating / P.nbytes:.2f}", f"{answering / P.nbytes:.2f}"


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        cases = [(name, 100_000) for name in SPARSE] + [("recall", 1_000_000)]
        header = ["Answer", "Rows", "Observed", "Seconds", "Over sorting", "Peak MiB"]
        print_table(header, fresh.starmap(on_sparse, cases, 1))
        header = ["Answer", "Fit and calibrate, s", "Extra memory over P", "When answering"]
        print_table(header, fresh.imap(on_dense, DENSE))
