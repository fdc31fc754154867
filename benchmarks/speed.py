"""Speed and p-values against mulaconf 0.3.0, both on every core, in one run."""

import os
import subprocess
import sys
import tempfile

os.environ["TQDM_DISABLE"] = "1"

import numpy as np
from mulaconf.icp_predictor import InductiveConformalPredictor

from labelsure_plugins import Penalized
from protocol import SIGNIFICANCE, best_time, calibrated, load, print_table, split

FIRST_CALL = """
import time, numpy as np
from labelsure import ConformalClassifier
P = np.random.default_rng(0).random((200, 15))
model = ConformalClassifier("precomputed", "mahalanobis").fit(P, P > P[::-1])
for call in lambda: model.predict_regions(P)[0], lambda: model.p_value_table(P):
    start = time.perf_counter()
    call()
    print(f"{time.perf_counter() - start:.1f}")
"""


def both(name, n_labels, weights=()):
    data = load(name)
    P, Y = data["P"][:, :n_labels], data["Y"][:, :n_labels]
    train, calibration, test = split(len(Y), 0)
    measure = Penalized("mahalanobis", *weights) if weights else "mahalanobis"
    ours = calibrated(measure, P, Y, train, calibration, n_jobs=-1)
    peer = InductiveConformalPredictor(P[train], Y[train], "mahalanobis", *weights)
    peer.calibrate(P[calibration], Y[calibration])
    return ours, peer, P, test, len(calibration)


def agreement(ours, peer, P, n_calibration):
    result = peer.predict(P)
    codes = ours.label_space_.codec_.encode(result.combinations.numpy())
    gap = np.abs(ours.p_value_table(P)[:, codes] - result.p_values.numpy())
    ranks = np.rint(gap * (n_calibration + 1))
    return f"{(ranks > 0).mean():.5%} of {ranks.size:,}", int(ranks.max())


def compare(title, ours, peer, P, peer_rows, listing):
    """The peer holds a table of all label-sets, so it gets fewer rows where that is large."""
    if listing:
        labelsets = ours.predict_regions(P, SIGNIFICANCE).sizes.mean()
        our_time = best_time(lambda: list(ours.predict_regions(P, SIGNIFICANCE)), 15) / len(P)
        peer_time = best_time(lambda: peer.predict(P[:peer_rows])(SIGNIFICANCE), 3) / peer_rows
    else:
        labelsets = 2 ** P.shape[1]
        our_time = best_time(lambda: ours.p_value_table(P), 15) / len(P)
        peer_time = best_time(lambda: peer.predict(P[:peer_rows]), 3) / peer_rows
    return (
        title,
        f"{len(P):,}",
        f"{1e3 * peer_time:,.2f} ms",
        f"{1e6 * our_time:.1f} µs",
        f"{peer_time / our_time:,.0f}",
        f"{1e9 * our_time / labelsets:.1f} ns",
    )


def workloads():
    ours, peer, P, test, n_calibration = both("yeast", 14, weights=(1, 0.5))
    agreements.append(("yeast, penalized", *agreement(ours, peer, P[test], n_calibration)))
    ours, peer, P, test, n_calibration = both("yeast", 14)
    agreements.append(("yeast", *agreement(ours, peer, P[test], n_calibration)))
    for rows in P[test], P:
        yield compare("yeast, listing regions", ours, peer, rows, len(test), listing=True)
        yield compare("yeast, p-value table", ours, peer, rows, len(test), listing=False)
    ours, peer, P, test, n_calibration = both("tmc2007-500", 20)
    agreements.append(("tmc2007-500", *agreement(ours, peer, P[test[:10]], n_calibration)))
    yield compare("tmc2007-500, 20 labels, listing", ours, peer, P[test], 30, listing=True)


def first_calls():
    with tempfile.TemporaryDirectory() as cache:
        for title in "compiling", "from the cache":
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            output = subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
            yield title, *output.decode().split()


if __name__ == "__main__":
    agreements = []
    header = ["workload", "rows", "mulaconf per row", "ours per row", "ratio", "per label-set"]
    print_table(header, workloads())
    print_table(["data", "p-values that differ", "by at most (ranks)"], agreements)
    print_table(["first call (s)", "walk", "table"], first_calls())
