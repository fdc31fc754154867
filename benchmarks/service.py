"""What users wait for: the fit, one row, a new process and the command line, beside baselines."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from labelsure import GuaranteeWarning, RakelClassifier, VerdictClassifier, save
from protocol import best_time, calibrated, load, print_table, split

SMALL_JOB = """
import numpy as np
from labelsure import ConformalClassifier
rng = np.random.default_rng(0)
P = rng.beta(0.4, 0.8, (800, 10))
model = ConformalClassifier("precomputed").fit(P[:750], rng.random((750, 10)) < P[:750])
list(model.predict_regions(P[750:]))
"""


def on_coco():
    data = load("coco")
    P, Y = data["P"].astype(float), data["Y"]
    train, calibration, test = split(len(Y), 0)
    Z = logit(P.clip(1e-6, 1 - 1e-6))
    Z = (Z - Z[train].mean(axis=0)) / Z[train].std(axis=0)
    peer = best_time(
        lambda: [LogisticRegression(max_iter=1000).fit(Z[train], y) for y in Y[train].T], 3
    )
    yield (
        "fit and calibrate, coco",
        peer,
        best_time(lambda: calibrated(None, P, Y, train, calibration), 3),
    )

    def per_row(call, X=P, rows=test[:200]):
        return best_time(lambda: [call(X[row : row + 1]) for row in rows], 5) / len(rows)

    peer = per_row(LogisticRegression(max_iter=1000).fit(Z, Y[:, 0]).predict_proba, Z)
    verdicts = VerdictClassifier("precomputed", "per-label", calibration_size=0)
    rakel = RakelClassifier("precomputed", "euclidean", calibration_size=0, random_state=0)
    for model in verdicts, rakel:
        model.fit(P[train], Y[train]).calibrate(P[calibration], Y[calibration])
    regions = calibrated(None, P, Y, train, calibration)
    yield "one row's per-label verdicts", peer, per_row(verdicts.predict_verdicts)
    yield "one row's region, listed", peer, per_row(lambda row: regions.predict_regions(row)[0])
    summary = per_row(lambda row: rakel.predict_regions(row).summary(), rows=test[:5])
    yield "one RAkEL region's summary", peer, summary


def python(*arguments, **variables):
    subprocess.run([sys.executable, *map(str, arguments)], env=os.environ | variables, check=True)


def new_process(folder):
    peer = best_time(lambda: python("-c", "import sklearn.linear_model"), 3)
    ours = best_time(
        lambda: python("-c", SMALL_JOB, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)), 3
    )
    return "a new process with no compiled cache", peer, ours


def command_line(folder):
    data = load("chestxray")
    P, Y = pd.DataFrame(data["P"], columns=data["label_names"]), data["Y"]
    train, calibration, _ = split(len(Y), 0)
    model = calibrated(None, P.to_numpy(), Y, train, calibration)
    save(
        model.fit(P.iloc[train], pd.DataFrame(Y[train], columns=P.columns)).calibrate(
            P.iloc[calibration], Y[calibration]
        ),
        folder / "model",
    )
    pd.concat([P] * 5, ignore_index=True).to_csv(folder / "rows.csv", index_label="id")
    command = [
        "-m",
        "labelsure",
        "predict",
        folder / "model",
        folder / "rows.csv",
        "-o",
        folder / "out.csv",
    ]
    ours = best_time(lambda: python(*command), 3)
    output = pd.read_csv(folder / "out.csv")
    peer = best_time(
        lambda: (pd.read_csv(folder / "rows.csv"), output.to_csv(folder / "peer.csv", index=False)),
        3,
    )
    return "labelsure predict, 112,000 chestxray rows", peer, ours


def shown(title, peer, ours):
    return title, f"{1e3 * peer:,.3f}", f"{1e3 * ours:,.3f}", f"{ours / peer:.1f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", GuaranteeWarning)
    with tempfile.TemporaryDirectory() as name:
        rows = [*on_coco(), new_process(Path(name)), command_line(Path(name))]
    print_table(["What", "Baseline, ms", "Ours, ms", "Ratio"], (shown(*row) for row in rows))
