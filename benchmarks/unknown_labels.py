"""tox21 with its untested cells ignored, beside dropping their rows and filling in zeros."""

import warnings

import numpy as np

from labelsure import ConformalClassifier, LabelsureWarning, VerdictClassifier
from protocol import SEEDS, SIGNIFICANCE, load, print_table, split

DATA = load("tox21")


def figures(way, P, Y, seed):
    """Each way is tested alike: on the known cells of every test row that has some."""
    train, calibration, test = split(len(Y), seed)
    test, given = test[~np.isnan(Y[test]).all(axis=1)], Y
    if way == "rows dropped":
        train, calibration = (rows[~np.isnan(Y[rows]).any(axis=1)] for rows in (train, calibration))
        if min(len(train), len(calibration)) == 0:
            return [np.nan] * 5
    elif way == "zeros filled in":
        given = np.nan_to_num(Y)

    def calibrated(model):
        model.set_params(estimator="precomputed", calibration_size=0, missing_labels="ignore")
        return model.fit(P[train], given[train]).calibrate(P[calibration], given[calibration])

    P_test, truth = P[test], Y[test]
    each = calibrated(VerdictClassifier(guarantee="per-label")).predict_verdicts(
        P_test, SIGNIFICANCE
    )
    rates = [np.mean(((each == 1 - v) & (truth == v)).sum(0) / (truth == v).sum(0)) for v in (1, 0)]
    joint = calibrated(VerdictClassifier()).predict_verdicts(P_test, SIGNIFICANCE)
    regions = calibrated(ConformalClassifier()).predict_regions(P_test, SIGNIFICANCE)
    coverages = 1 - (joint == 1 - truth).any(axis=1).mean(), regions.contains(truth).mean()
    return *rates, *coverages, regions.sizes.mean()


def rows():
    for share in 0, 0.64:
        Y = np.where(np.random.default_rng(0).random(DATA["Y"].shape) < share, np.nan, DATA["Y"])
        for way in "ignored", "rows dropped", "zeros filled in":
            *shares, size = np.mean([figures(way, DATA["P"], Y, seed) for seed in SEEDS], axis=0)
            if size == size:
                yield f"{np.isnan(Y).mean():.0%}", way, *(f"{s:.3f}" for s in shares), f"{size:.1f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", LabelsureWarning)
    print_table(
        ["Unknown", "Way", "Misses", "False alarms", "Joint verdicts", "Regions", "Size"], rows()
    )
