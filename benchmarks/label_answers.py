"""Verdicts, and recall control against MAPIE, on tmc2007-500 with the standard protocol."""

import numpy as np
from mapie.risk_control import MultiLabelClassificationController

from labelsure import RiskController, VerdictClassifier, audit
from protocol import SEEDS, SIGNIFICANCE, best_time, load, print_table, split

DATA = load("tmc2007-500")
P, Y = DATA["P"], DATA["Y"]


def checked(model):
    """The guaranteed quantity, and the size of an answer."""
    results = []
    for seed in SEEDS:
        train, calibration, test = split(len(Y), seed)
        model.fit(P[train], Y[train]).calibrate(P[calibration], Y[calibration])
        report = audit(model, P[test], Y[test], SIGNIFICANCE)
        promised = [line.observed for line in report.lines if line.chance is not None]
        results.append((np.mean(promised), report.mean_size))
    observed, size = np.mean(results, axis=0)
    return f"{report.measure} {observed:.3f}", f"{size:.2f} {report.unit}"


def against_mapie(seed):
    train, calibration, test = split(len(Y), seed)
    rows = P[calibration], Y[calibration]
    ours = RiskController("precomputed", calibration_size=0).fit(P[train], Y[train])

    def calibrate_ours():
        # The threshold is chosen at query time, so one query is part of the cost.
        ours.calibrate(*rows).predict_labels(P[:1], SIGNIFICANCE)

    peer = MultiLabelClassificationController(np.asarray, "recall", "crc", 1 - SIGNIFICANCE)
    times = best_time(calibrate_ours, 1), best_time(lambda: peer.calibrate(*rows), 1)
    answers = ours.predict_labels(P[test], SIGNIFICANCE), peer.predict(P[test])[..., 0]
    return [
        (labels.sum(axis=1).mean(), ((labels * Y[test]).sum(1) / Y[test].sum(1)).mean(), 1e3 * time)
        for labels, time in zip(answers, times, strict=True)
    ]


if __name__ == "__main__":
    shared = {"estimator": "precomputed", "calibration_size": 0}
    models = {f"joint, tolerance {t}": VerdictClassifier(tolerance=t, **shared) for t in range(3)}
    models["per-label"] = VerdictClassifier(guarantee="per-label", **shared)
    models["precision"] = RiskController(risk="precision", **shared)
    print_table(["model", "observed", "per row"], ((k, *checked(m)) for k, m in models.items()))
    results = np.array([against_mapie(seed) for seed in SEEDS])
    means = results.mean(axis=0)
    print_table(
        ["recall control", "labels per row", "recall", "calibration (ms)"],
        ((who, *np.round(row, 3)) for who, row in zip(["ours", "MAPIE"], means, strict=True)),
    )
    print(f"{means[1, 2] / means[0, 2]:.0f} times faster")
    print(f"no more labels on {(results[:, 0, 0] <= results[:, 1, 0]).sum()} of {len(SEEDS)} seeds")
