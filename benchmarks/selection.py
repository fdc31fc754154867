"""Selection with and without a measure: how much it selects, and what a row costs."""

import warnings

import numpy as np

from labelsure import GuaranteeWarning, SelectiveClassifier
from protocol import SEEDS, SIGNIFICANCE, best_time, load, print_table, split

WAYS = {"stacked": {"recalibrator": "stacked"}, "likelihood": {"measure": "likelihood"}}


def outcome(data, seed, n_calibration=None, **options):
    """The share selected, the error among those, the share exactly right, and a row's time."""
    P, Y = data["P"], data["Y"]
    train, held, test = split(len(Y), seed)
    model = SelectiveClassifier("precomputed", calibration_size=0, random_state=0, **options)
    held = held[:n_calibration]
    model.fit(P[train], Y[train]).calibrate(P[held], Y[held])
    selected, wrong = (
        model.select(P[test], SIGNIFICANCE),
        (model.predict(P[test]) != Y[test]).sum(1),
    )
    error = (wrong > model.tolerance)[selected].mean() if selected.any() else np.nan
    seconds = best_time(lambda: model.select(P[test], SIGNIFICANCE), 5)
    return selected.mean(), error, (wrong == 0).mean(), 1000 * seconds / len(test)


def ways():
    for name in "reuters", "imclef", "coco", "chestxray", "ptbxl":
        for way, options in WAYS.items():
            means = np.nanmean([outcome(load(name), seed, **options) for seed in SEEDS], axis=0)
            yield name, way, *(f"{mean:.3f}" for mean in means)


def many_strata():
    """Milliseconds for a call at a new level, with 1,000 strata of 200 calibration rows."""
    rng, strata = np.random.default_rng(0), np.arange(200_000) % 1000
    P = rng.beta(0.02, 0.1, (200_000, 4))
    Y = rng.random(P.shape) < P
    model = SelectiveClassifier("precomputed").fit(P, Y, strata=strata)
    levels = iter([0.1, 0.11, 0.12])
    return 1000 * best_time(lambda: model.select(P[:1000], next(levels), strata=strata[:1000]), 3)


if __name__ == "__main__":
    warnings.simplefilter("ignore", GuaranteeWarning)
    print(f"1,000 strata: {many_strata():.0f} ms")
    shares = np.array([outcome(load("coco"), seed, 667, tolerance=1)[0] for seed in range(30)])
    print(f"667 rows of coco: none in {np.mean(shares == 0):.0%}, mean {shares.mean():.3f}")
    print_table(["Data", "Way", "Selected", "Error", "Exactly right", "ms per row"], ways())
