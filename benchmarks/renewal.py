"""How often `calibrate` refuses fair rows, and how often rows that would void the promise."""

import copy
import warnings

import numpy as np
from sklearn.naive_bayes import GaussianNB

from labelsure import GuaranteeError, Policy, RiskController, SelectiveClassifier
from protocol import load, print_table

DRAWS = 100
SIZES = 30, 100, 300


def refusal(model, X, Y):
    """The message, or an empty one if the rows are taken."""
    try:
        copy.copy(model).calibrate(X, Y)
    except GuaranteeError as error:
        return str(error)
    return ""


def on_scores(P, Y, rng):
    """Fair rows for selection and for risk control, and the accepted and the reviewed rows."""
    old, new = np.split(rng.permutation(len(Y))[:4000], [1500])
    selective = SelectiveClassifier("precomputed", random_state=0).fit(P[old], Y[old])
    risk = RiskController("precomputed", random_state=0).fit(P[old], Y[old])
    accepted = Policy(selective, review=0.2).predict(P[new])["selected"].to_numpy()
    cases = (selective, new), (risk, new), (selective, new[accepted]), (selective, new[~accepted])
    return [
        [bool(refusal(model, P[rows[:n]], Y[rows[:n]])) for n in SIZES] for model, rows in cases
    ]


def on_features(X, Y, rng):
    """Fair rows refused at all and as "trained on", and reused rows refused as that."""
    old, new = np.split(rng.permutation(len(Y)), [min(len(Y) - max(SIZES), 1000)])
    model = RiskController(GaussianNB(), random_state=0).fit(X[old], Y[old])
    mixed = np.column_stack([old[: max(SIZES) // 2], new[: max(SIZES) // 2]]).ravel()
    cases = [[refusal(model, X[own[:n]], Y[own[:n]]) for n in SIZES] for own in (new, old, mixed)]
    return [list(map(bool, cases[0])), *(["trained on" in m for m in own] for own in cases)]


def counts(trial, table, names):
    for name in names:
        data = load(name)
        draws = (trial(data[table], data["Y"], np.random.default_rng(s)) for s in range(DRAWS))
        yield name, *("; ".join(map(str, own)) for own in np.sum(list(draws), axis=0))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"Refusals in {DRAWS} draws, of {SIZES} rows")
    print_table(
        ["Data", "Fair, selection", "Fair, risk control", "Only accepted", "Only reviewed"],
        counts(on_scores, "P", ["reuters", "coco", "chestxray", "ptbxl", "imclef"]),
    )
    print_table(
        ["Data", "Fair", 'Fair, as "trained on"', "All from `fit`", "Half from `fit`"],
        counts(on_features, "X", ["emotions", "scene", "yeast"]),
    )
