"""Verdicts on tmc2007-500, and risk control against MAPIE, with the standard protocol."""

import itertools

import numpy as np
from mapie.risk_control import MultiLabelClassificationController

from labelsure import RiskController, VerdictClassifier, audit
from labelsure.metrics import mean_loss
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


def against_mapie(name, risk, method, guarantee, seed):
    """For each side: labels per row, the recall or precision, and milliseconds."""
    data = load(name)
    P, Y = data["P"].astype(float), data["Y"]
    train, calibration, test = split(len(Y), seed)
    # MAPIE refuses rows with no label.
    calibration, test = (rows[Y[rows].any(axis=1)] for rows in (calibration, test))
    rows = P[calibration], Y[calibration]
    ours = RiskController("precomputed", risk, calibration_size=0, guarantee=guarantee)
    ours.fit(P[train], Y[train])

    def calibrate_ours():
        # The threshold is chosen at query time, so one query is part of the cost.
        ours.calibrate(*rows).predict_labels(P[:1], SIGNIFICANCE)

    options = {"confidence_level": 0.9} if guarantee == "pac" else {}
    options |= {"rcps_bound": "wsr"} if method == "rcps" else {}
    peer = MultiLabelClassificationController(np.asarray, risk, method, 1 - SIGNIFICANCE, **options)
    times = best_time(calibrate_ours, 3), best_time(lambda: peer.calibrate(*rows), 1)
    answers = ours.predict_labels(P[test], SIGNIFICANCE), peer.predict(P[test])[..., 0]
    return [
        (labels.sum(axis=1).mean(), 1 - mean_loss(1 * labels, Y[test], risk), 1e3 * time)
        for labels, time in zip(answers, times, strict=True)
    ]


def comparisons():
    cases = ("recall", "crc", "expected"), ("recall", "rcps", "pac"), ("precision", "ltt", "pac")
    for name, case in itertools.product(["coco", "reuters", "tmc2007-500"], cases):
        seeds = SEEDS[:1] if name == "tmc2007-500" else SEEDS
        ours, peer = np.mean([against_mapie(name, *case, seed) for seed in seeds], axis=0)
        sides = (f"{side[0]:.3f} ({side[1]:.3f})" for side in (ours, peer))
        yield name, f"{case[0]}, {case[2]}", *sides, f"{peer[2] / ours[2]:,.0f}"


if __name__ == "__main__":
    shared = {"estimator": "precomputed", "calibration_size": 0}
    models = {f"joint, tolerance {t}": VerdictClassifier(tolerance=t, **shared) for t in range(3)}
    models["per-label"] = VerdictClassifier(guarantee="per-label", **shared)
    models["precision"] = RiskController(risk="precision", **shared)
    print_table(["model", "observed", "per row"], ((k, *checked(m)) for k, m in models.items()))
    print_table(["Data", "Guarantee", "Ours", "MAPIE", "Times faster"], comparisons())
