"""Recalibration, selection and per-label precision, with the standard protocol."""

import warnings

import numpy as np

from labelsure import LabelsureWarning, RiskController, SelectiveClassifier, VerdictClassifier
from protocol import SEEDS, SIGNIFICANCE, load, print_table, split

SETS = "coco reuters chestxray ptbxl tox21 emotions scene flags yeast birds tmc2007-500 medical"
SETS = [*SETS.split(), "enron", "bibtex", "cal500"]
SELECTIONS = [
    ("coco", {"tolerance": 1}, 0.1),
    ("coco", {"confidence": None}, 0.1),
    ("reuters", {}, 0.1),
    ("chestxray", {"empty_only": True}, 0.2),
    ("ptbxl", {}, 0.1),
]


def tested(name, model, figures):
    """The mean of `figures(model, P, Y)` on the test rows."""
    data, results = load(name), []
    P, Y = data["P"], data["Y"]
    model.set_params(estimator="precomputed", calibration_size=0, missing_labels="ignore")
    for seed in SEEDS:
        train, calibration, test = split(len(Y), seed)
        model.fit(P[train], Y[train]).calibrate(P[calibration], Y[calibration])
        results.append(figures(model, P[test], Y[test]))
    return np.nanmean(results, axis=0)


def verdicts(model, P, Y):
    answer = model.predict_verdicts(P, SIGNIFICANCE)
    return (answer < 0).sum(axis=1).mean(), 1 - (answer == 1 - Y).any(axis=1).mean()


def undecided():
    for name in SETS:
        (before, _), (after, coverage) = (
            tested(name, VerdictClassifier(recalibrator=r), verdicts) for r in (None, "stacked")
        )
        yield name, f"{before:.2f}", f"{after:.2f}", f"{after / before:.2f}", f"{coverage:.3f}"


def selected():
    for name, options, level in SELECTIONS:

        def figures(model, P, Y, level=level):
            chosen = model.select(P, level)
            wrong = (model.predict(P) != Y).sum(axis=1) > model.tolerance
            return chosen.mean(), wrong[chosen].mean() if chosen.any() else np.nan

        cells = []
        for recalibrator in None, "stacked":
            model = SelectiveClassifier(recalibrator=recalibrator, **options)
            cells.append("{:.1%} ({:.3f})".format(*tested(name, model, figures)))
        yield name, options or "", level, *cells


def tagged():
    def figures(model, P, Y):
        labels = model.predict_labels(P, SIGNIFICANCE)
        precision = (labels * Y).sum() / labels.sum() if labels.any() else np.nan
        return labels.sum(axis=1).mean(), precision

    for name, options in [
        ("coco", {"per_label": True}),
        ("reuters", {"per_label": True}),
        ("ptbxl", {"per_label": True}),
        ("tmc2007-500", {}),
    ]:
        models = (
            RiskController(None, "precision", recalibrator=r, **options) for r in (None, "stacked")
        )
        yield (
            name,
            options or "",
            *("{:.2f} ({:.3f})".format(*tested(name, m, figures)) for m in models),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", LabelsureWarning)
    warnings.simplefilter("ignore", RuntimeWarning)
    print_table(["Data", "Undecided", "Recalibrated", "Ratio", "Coverage"], undecided())
    print_table(["Data", "Options", "Level", "Selected (error)", "Recalibrated"], selected())
    print_table(["Data", "Options", "Labels per row (precision)", "Recalibrated"], tagged())
