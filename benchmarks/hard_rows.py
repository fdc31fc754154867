"""Bands of difficulty, strata that are not crossed, and calibration out of fold."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from labelsure import ConformalClassifier, LabelsureWarning, RiskController, VerdictClassifier
from protocol import SEEDS, load, print_table, split

CASES = [
    ("Recall, `stacked`", "reuters", RiskController(recalibrator="stacked")),
    ("Recall, `stacked`", "chestxray", RiskController(recalibrator="stacked")),
    ("Joint verdicts, `stacked`", "reuters", VerdictClassifier(recalibrator="stacked")),
    ("Regions", "reuters", ConformalClassifier()),
]


def recalls(predicted, Y):
    return (predicted * Y).sum(axis=1) / np.where(Y.any(axis=1), Y.sum(axis=1), np.nan)


def worst_fifth(model, data, seed):
    """What the worst fifth of the test rows by entropy gets, and the mean size."""
    train, held, test = split(len(data["Y"]), seed)
    model.set_params(estimator="precomputed", calibration_size=0, random_state=0)
    model.fit(data["P"][train], data["Y"][train]).calibrate(data["P"][held], data["Y"][held])
    P, Y = data["P"][test], data["Y"][test]
    if isinstance(model, ConformalClassifier):
        kept, sizes = (regions := model.predict_regions(P)).contains(Y), regions.sizes
    elif isinstance(model, VerdictClassifier):
        kept, sizes = ((own := model.predict_verdicts(P)) != 1 - Y).all(axis=1), (own < 0).sum(1)
    else:
        kept, sizes = recalls(own := model.predict_labels(P), Y), own.sum(axis=1)
    proba = model.predict_proba(P) if hasattr(model, "predict_proba") else P
    fifths = np.array_split(np.argsort((entr(proba) + entr(1 - proba)).sum(axis=1)), 5)
    return min(np.nanmean(kept[rows]) for rows in fifths), sizes.mean()


def bands():
    for title, name, model in CASES:
        means = (
            np.mean(
                [worst_fifth(model.set_params(difficulty_bands=k), load(name), s) for s in SEEDS],
                axis=0,
            )
            for k in (None, 5)
        )
        yield title, name, *("{:.3f}; {:.2f}".format(*own) for own in means)


def subgroups(cross_strata):
    """On 1,200 calibration rows: the least mean recall of a subgroup, and the labels per row."""
    data, results = load("chestxray"), []
    columns = {"view": data["view"], "sex": data["sex"], "decade": np.minimum(data["age"] // 10, 7)}
    P, Y, strata = data["P"], data["Y"], pd.DataFrame(columns)
    model = RiskController("precomputed", cross_strata=cross_strata)
    for seed in range(20):
        held, test = np.split(np.random.default_rng(seed).permutation(len(Y)), [1200])
        model.fit(P[held], Y[held], strata=strata.iloc[held])
        labels = model.predict_labels(P[test], strata=strata.iloc[test])
        own = pd.Series(recalls(labels, Y[test]), test)
        results.append(
            [labels.sum(1).mean(), *np.hstack([own.groupby(strata[c]).mean() for c in strata])]
        )
    size, *kept = np.mean(results, axis=0)
    return f"{min(kept):.3f}", f"{size:.2f}"


def few_rows(name, calibration_size):
    """With 150 rows in all: undecided labels, misses and false alarms."""
    data, results = load(name), []
    for seed in range(20):
        own, test = np.split(np.random.default_rng(seed).permutation(len(data["Y"])), [150])
        classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
        model = VerdictClassifier(classifier, "per-label", 0, calibration_size, seed)
        verdicts = model.fit(data["X"][own], data["Y"][own]).predict_verdicts(data["X"][test])
        Y = data["Y"][test]
        errors = (
            (((verdicts == 1 - v) & (v == Y)).sum(0) / (v == Y).sum(0)).mean() for v in (1, 0)
        )
        results.append([(verdicts < 0).sum(axis=1).mean(), *errors])
    return "{:.2f}; {:.3f}; {:.3f}".format(*np.mean(results, axis=0))


if __name__ == "__main__":
    warnings.simplefilter("ignore", LabelsureWarning)
    print_table(["Answer", "Data", "Without bands", "With five"], bands())
    print_table(["Crossed", "Least recall", "Labels"], ((c, *subgroups(c)) for c in (True, False)))
    sets = (
        (name, few_rows(name, 0.25), few_rows(name, "out-of-fold"))
        for name in ("scene", "emotions")
    )
    print_table(["Data", "A quarter held out", "Out of fold"], sets)
