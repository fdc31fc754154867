"""Memory and time at hundreds of labels, with the default measure and budget."""

import multiprocessing

import numpy as np
from scipy.special import expit

from labelsure import ConformalClassifier
from protocol import SIGNIFICANCE, best_time, calibrated, load, peak_mebibytes, print_table, split


def synthetic():
    """1,000 labels in 200 topics. A row has about four labels of its topic, and few others."""
    rng = np.random.default_rng(0)
    topic = rng.integers(200, size=(7000, 1))
    logits = np.where(np.arange(1000) // 5 == topic, 1.5, -11) + rng.normal(size=(7000, 1000))
    P = expit(logits).astype(np.float32)
    return {"P": P, "Y": rng.random(P.shape, dtype=np.float32) < P}


def run(name):
    data = synthetic() if name == "synthetic" else load(name)
    P, Y = data["P"], data["Y"]
    del data
    train, calibration, test = split(len(Y), 0)
    models = []
    fit = best_time(lambda: models.append(calibrated(None, P, Y, train, calibration, n_jobs=-1)), 1)

    def listed(rows):
        return sum(len(region) for region in models[0].predict_regions(P[rows], SIGNIFICANCE))

    listed(test[:1])
    # The same rows ten times over, since rows differ greatly in cost.
    once, tenfold = (best_time(lambda n=n: listed(np.tile(test[:1000], n)), 1) for n in (1, 10))
    regions = models[0].predict_regions(P[test[:1000]], SIGNIFICANCE)
    return (
        f"{name}, {Y.shape[1]:,} labels",
        f"{fit:.0f} s",
        f"{once:.1f} s",
        f"{tenfold / once:.1f}",
        f"{regions.sizes.mean():,.0f}",
        f"{1 - regions.complete.mean():.1%}",
        f"{regions.contains(Y[test[:1000]]).mean():.3f}",
        f"{peak_mebibytes()} MiB",
    )


def fit_times(n_rows, n_labels):
    """Labels come in topics of five, and as many rows again calibrate."""
    rng = np.random.default_rng(0)
    topic = rng.integers(n_labels // 5, size=(2 * n_rows, 1))
    base = np.where(np.arange(n_labels) // 5 == topic, 0.5, -np.log(n_labels) - 1)
    P = expit(base + rng.normal(size=base.shape))
    Y, model = rng.random(P.shape) < P, ConformalClassifier("precomputed", calibration_size=0)
    fit = best_time(lambda: model.fit(P[:n_rows], Y[:n_rows]), 1)
    calibrate = best_time(lambda: model.calibrate(P[n_rows:], Y[n_rows:]), 1)
    return (
        f"{n_rows:,}",
        f"{n_labels:,}",
        f"{fit:.0f} s",
        f"{calibrate:.0f} s",
        f"{peak_mebibytes()} MiB",
    )


def give_up(measure):
    data = load("cal500")
    train, calibration, test = split(len(data["Y"]), 0)
    model = calibrated(measure, data["P"], data["Y"], train, calibration)
    regions = model.predict_regions(data["P"][test[:5]], SIGNIFICANCE)
    return measure, f"{best_time(lambda: regions.sizes, 1) / 5:.2f} s", f"{regions.sizes.min():,}"


if __name__ == "__main__":
    header = ["data", "fit", "list 1,000 rows", "tenfold", "size", "cut", "coverage", "peak memory"]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        print_table(header, fresh.imap(run, ["bibtex", "synthetic"]))
        sizes = fresh.starmap(fit_times, [(100_000, 100), (2000, 4096)], 1)
        print_table(["rows", "labels", "fit", "calibrate", "peak memory"], sizes)
    give_up("euclidean")  # Loads the kernels.
    measures = ["likelihood", "mahalanobis", "euclidean", "penalized"]
    print_table(["cal500", "per cut row", "fewest counted"], map(give_up, measures))
