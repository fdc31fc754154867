"""Rows and columns are paired by name, and by position only where nothing speaks against it."""

import numpy as np
import pandas as pd
import pytest

from labelsure import ConformalClassifier, GuaranteeWarning, RiskController, audit
from samples import problem

_, Y, P = problem(400, 3)
NAMES = ["air trap", "lung nodule", "pleural effusion"]
SCORES, TRUTH = pd.DataFrame(P, columns=NAMES), pd.DataFrame(Y, columns=NAMES)


def fitted(X, Y, **options):
    return ConformalClassifier("precomputed", "euclidean", random_state=0).fit(X, Y, **options)


@pytest.mark.parametrize(
    "names",
    [
        ["air_trap", "lung_nodule", "pleural_effusion"],
        ["AirTrap", "LungNodule", "PleuralEffusion"],
        ["prob(Air-trap)", "prob(Lung-nodule)", "prob(Pleural-effusion)"],
        ["air trap", "lung_nodule ", "pleural effusion"],
    ],
)
def test_retyped_names_are_matched(names):
    scores = pd.DataFrame(P, columns=names).iloc[:, [2, 0, 1]]
    assert np.array_equal(fitted(scores, TRUTH).predict(scores), P > 0.5)
    assert np.array_equal(fitted(P, TRUTH).predict(scores), P > 0.5)


def test_names_that_nearly_match_in_another_order_are_refused_with_the_pairs():
    scores = pd.DataFrame(P, columns=["air traps", "lung nodul", "plueral effusion"])
    assert np.array_equal(fitted(scores, TRUTH).predict(scores), P > 0.5)
    with pytest.raises(ValueError, match="'plueral effusion' looks like 'pleural effusion'"):
        fitted(scores.iloc[:, ::-1], TRUTH)


def test_columns_that_count_from_one_are_taken_in_order():
    scores = pd.DataFrame(P, columns=["p1", "p2", "p3"])
    assert np.array_equal(fitted(scores, Y).predict(scores), P > 0.5)


@pytest.mark.parametrize(
    "call",
    [
        lambda model, truth: model.fit(SCORES, truth),
        lambda model, truth: model.fit(SCORES, TRUTH, groups=truth["air trap"]),
        lambda model, truth: model.calibrate(SCORES, truth),
        lambda model, truth: model.score(SCORES, truth),
        lambda model, truth: model.p_value(SCORES, truth),
        lambda model, truth: model.predict_regions(SCORES).contains(truth),
        lambda model, truth: model.predict_regions(SCORES, strata=truth["air trap"]),
        lambda model, truth: audit(model, SCORES, truth),
    ],
)
def test_the_same_index_in_another_order_is_refused(call):
    with pytest.raises(ValueError, match=r"row 0 is 0 and 399. Pass \w+.loc\[X.index\]"):
        call(fitted(SCORES, TRUTH), TRUTH[::-1])


def test_an_index_that_was_reset_on_one_side_is_paired_by_position():
    model = fitted(SCORES[::2], TRUTH[::2].reset_index(drop=True))
    assert np.array_equal(model.p_value(P, Y), fitted(P[::2], Y[::2]).p_value(P, Y))


@pytest.mark.parametrize(
    ("scores", "sign"),
    [
        (1 - P, "inverted for '.'"),
        (np.c_[P[:, :2], 1 - P[:, 2]], "inverted for '2'"),
        (P[::-1], "squared error"),
    ],
)
def test_probabilities_far_worse_than_chance_warn(scores, sign):
    with pytest.warns(GuaranteeWarning, match=f"far worse than chance.*({sign})"):
        RiskController("precomputed").fit(scores, Y)


def test_two_swapped_columns_among_many_are_named():
    rng = np.random.default_rng(0)
    P = rng.beta(0.2, 0.4, (1000, 12))
    with pytest.warns(GuaranteeWarning, match="column of '(10' predicts '11|11' predicts '10)'"):
        fitted(P[:, [*range(10), 11, 10]], rng.random(P.shape) < P)


def test_several_columns_of_strata_are_crossed():
    strata = pd.DataFrame({"view": ["AP", "PA"] * 200, "site": np.repeat(["a, b", "c"], 200)})
    names = fitted(P, Y, strata=strata).calibration_.calibrators
    sites = "'site a, b'", "site c"
    assert set(names) == {f"{site}, view {view}" for site in sites for view in ("AP", "PA")}
