"""The chance of a wrong pass in selection, and in risk control with a confidence."""

import numpy as np
import pytest
from scipy.stats import binom

from chances import (
    ALPHA,
    HIGH,
    JUST_TOO_BAD,
    LOW,
    TARGET,
    Kind,
    assert_seldom,
    assert_within_budget,
    calibrated,
    exact_chance,
    rows_of,
)
from labelsure import Policy, RiskController, SelectiveClassifier

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")

LEVEL = round(1 - TARGET, 9)


def untested(estimator, n_labels=1, **parameters):
    model = estimator("precomputed", confidence=1 - ALPHA, calibration_size=0, **parameters)
    P = np.random.default_rng(0).random((50, n_labels))
    return model.fit(P, P > 0.4)


@pytest.mark.parametrize("n_rows", [30, 45, 2000])
def test_selection_among_tied_rows(n_rows):
    model = untested(SelectiveClassifier, n_labels=2)

    def selects(n_errors):
        right = Kind(n_rows - n_errors, [HIGH, LOW], [1, 0])
        tested = calibrated(model, *rows_of([right, Kind(n_errors, [HIGH, LOW], [1, 1])]))
        return tested is not None and tested.select([[HIGH, LOW]], LEVEL)[0]

    assert exact_chance(selects, n_rows) <= ALPHA
    assert selects(n_rows // 50)


def test_selection_where_every_threshold_is_just_too_bad():
    model = untested(SelectiveClassifier)
    rng = np.random.default_rng(0)
    surest = 1 - 1e-7  # A row of just 1 would be withheld, since no calibration row is hard.
    n_samples, n_broken = 600, 0
    for _ in range(n_samples):
        P = rng.uniform(0.6, 1, (1000, 1))
        Y = rng.random(P.shape) > JUST_TOO_BAD
        n_broken += calibrated(model, P, Y).select([[surest]], LEVEL)[0]
    assert_seldom(n_broken, n_samples)
    assert n_broken > 0


def test_the_review_budgets_of_selection_share_the_error_budget():
    """The wrong rows are the surest, so that every budget sees all of them."""
    model = untested(SelectiveClassifier)
    n_rows = 600
    P = np.linspace(0.99, 0.6, n_rows)[:, None]
    budgets = np.arange(1, 90) / 100

    def tested(n_errors):
        return calibrated(model, P, np.arange(n_rows)[:, None] >= n_errors)

    with_one_error = tested(1)
    policies = [Policy(with_one_error, review=budget) for budget in budgets]
    n_selected = np.array([policy.predict(P)["selected"].sum() for policy in policies])
    signed = [policy.significance_ for policy in policies]
    assert signed == with_one_error.tradeoff(budgets)["error_at_most"].tolist()

    chance = 0
    for n_errors in range(round(n_rows * LEVEL)):
        bounds = tested(n_errors).tradeoff(budgets)["error_at_most"].to_numpy()
        chance += binom.pmf(n_errors, n_selected, JUST_TOO_BAD)[bounds < JUST_TOO_BAD].sum()
    assert_within_budget(chance)


def test_the_recall_of_a_label_with_a_confidence():
    model = untested(RiskController, risk="recall", per_label=True)
    n_true = 2000

    def drops_low_scores(n_errors):
        true = [Kind(n_true - n_errors, [HIGH], [1]), Kind(n_errors, [LOW], [1])]
        tested = calibrated(model, *rows_of([*true, Kind(n_true, [LOW], [0])]))
        return tested is not None and not tested.predict_labels([[LOW]], LEVEL).any()

    assert_within_budget(exact_chance(drops_low_scores, n_true))


def test_the_precision_of_a_label_with_a_confidence():
    model = untested(RiskController, risk="precision", per_label=True)
    n_tags = 2000

    def applies_tags(n_errors):
        """They score so high that every threshold applies them."""
        tags = [Kind(n_tags - n_errors, [0.99995], [1]), Kind(n_errors, [0.99995], [0])]
        tested = calibrated(model, *rows_of([*tags, Kind(n_tags, [0.001], [0])]))
        return tested is not None and tested.predict_labels([[0.99995]], LEVEL).any()

    assert_within_budget(exact_chance(applies_tags, n_tags))
