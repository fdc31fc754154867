"""Rows with several tags, and groups, where a test bets on one unit after another.

The least favourable units are wholly right or wholly wrong. The outcome depends on their order, so
each number of wrong units is tried in several orders, and weighted by its exact chance.
"""

import numpy as np
import pytest
from scipy.stats import binom

from chances import (
    ALPHA,
    HIGH,
    JUST_TOO_BAD,
    LOW,
    PLAIN,
    TARGET,
    Kind,
    assert_seldom,
    calibrated,
    error_shares,
    rows_of,
    trained,
)
from labelsure import RiskController, TriageClassifier

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")


def least_chance(passes, n_units, n_orders, share_wrong=JUST_TOO_BAD):
    """The estimated chance of a pass, less three standard errors.

    `passes` takes a flag for each unit, which says whether it is wrong.
    """
    rng = np.random.default_rng(0)
    chance = variance = 0
    fewest, most = binom.ppf([0.002, 0.7], n_units, share_wrong).astype(int)
    for n_wrong in range(fewest, most + 1):
        orders = [rng.permutation(n_units) < n_wrong for _ in range(n_orders)]
        outcomes = [passes(is_wrong) for is_wrong in orders]
        weight = binom.pmf(n_wrong, n_units, share_wrong)
        chance += weight * np.mean(outcomes)
        variance += weight**2 * np.var(outcomes, ddof=1) / n_orders
    return chance - 3 * np.sqrt(variance)


def right_and_wrong(measure, n_tags):
    """The scores and truth of a right row and a wrong one. Each has a label that is absent."""
    high, true = [HIGH] * n_tags + [LOW], [1] * n_tags + [0]
    if measure == "recall":
        return (high, true), ([LOW] * (n_tags + 1), true)
    return (high, true), (high, [0] * (n_tags + 1))


@pytest.mark.parametrize(
    ("measure", "n_tags", "group_size"),
    [
        ("precision", 8, 1),
        ("recall", 8, 1),
        ("precision", 2, 1),
        ("accuracy", 1, 10),
        ("label_recall", 1, 10),
        ("precision", 3, 4),
    ],
)
def test_units_that_are_wholly_right_or_wrong(measure, n_tags, group_size):
    right, wrong = right_and_wrong(measure.removeprefix("label_"), n_tags)
    population = [Kind(1 - JUST_TOO_BAD, *right), Kind(JUST_TOO_BAD, *wrong)]

    def groups(n_units, first=0):
        return first + np.arange(n_units).repeat(group_size) if group_size > 1 else None

    training = [Kind(38 * group_size, *right), Kind(2 * group_size, *wrong)]
    target = {"0": TARGET} if measure == "label_recall" else TARGET
    model = trained(training, groups(40, first=1000), **{measure: target})
    P, Y = rows_of([Kind(1, *right), Kind(1, *wrong)])

    def breaks(is_wrong):
        kinds = is_wrong.repeat(group_size).astype(int)
        tested = calibrated(model, P[kinds], Y[kinds], groups=groups(len(is_wrong)))
        return error_shares(tested, population)[measure] > 1 - TARGET

    assert least_chance(breaks, n_units=40, n_orders=30) <= ALPHA
    assert breaks(np.arange(400) < 4)


@pytest.mark.parametrize("risk", ["precision", "recall"])
def test_the_mean_loss_of_rows_with_several_tags(risk):
    sure = 0.99995  # Every threshold applies such a tag.
    P = np.array([[sure, sure, 0.001], [sure, sure, 0.001]])
    Y = np.array([[1, 1, 0], [0, 0, 0]])
    if risk == "recall":
        P[1], Y[1] = LOW, Y[0]
    model = RiskController("precomputed", risk, confidence=1 - ALPHA, calibration_size=0)
    model.fit(np.random.default_rng(0).random((2, 3)), Y)

    def breaks(is_wrong):
        kinds = is_wrong.astype(int)
        tested = calibrated(model, P[kinds], Y[kinds])
        if tested is None:
            return False
        labels = tested.predict_labels(P[1:], round(1 - TARGET, 9))[0]
        return labels[0] != Y[1, 0]

    assert least_chance(breaks, n_units=100, n_orders=40) <= ALPHA
    assert breaks(np.arange(400) < 4)


def test_many_large_groups_count_once_each():
    """A quarter of all samples have so few wrong groups, or fewer. Most of those must fail."""
    n_groups, group_size = 1000, 20
    right, wrong = right_and_wrong("accuracy", n_tags=1)
    training = [Kind(95 * group_size, *right), Kind(5 * group_size, *wrong)]
    model = trained(training, n_groups + np.arange(100).repeat(group_size), accuracy=TARGET)
    P, Y = rows_of([Kind(1, *right), Kind(1, *wrong)])
    groups = np.arange(n_groups).repeat(group_size)
    rng = np.random.default_rng(0)

    def passes(n_wrong):
        kinds = (rng.permutation(n_groups) < n_wrong)[groups].astype(int)
        return calibrated(model, P[kinds], Y[kinds], groups=groups) is not None

    n_wrong = binom.ppf(0.25, n_groups, JUST_TOO_BAD)
    share_passed = np.mean([passes(n_wrong) for _ in range(20)])
    assert share_passed * binom.cdf(n_wrong, n_groups, JUST_TOO_BAD) <= ALPHA
    assert passes(n_wrong / 2)


def test_a_bet_that_inherits_the_whole_budget():
    """Stricter thresholds make no error and hand on their shares, so little slack is left.

    A bet that saw its own row would shrink just before a loss, and overspend here.
    """
    n_unsure = 19
    scores = np.array([0.99995] + [0.3] * n_unsure + [0.001])
    right, wrong = [1] + [1] * n_unsure + [0], [1] + [0] * n_unsure + [0]
    Y = np.array([right, wrong])
    loss_of_a_wrong_row = n_unsure / (n_unsure + 1)
    model = RiskController("precomputed", "precision", confidence=1 - ALPHA, calibration_size=0)
    model.fit(np.random.default_rng(0).random(Y.shape), Y)

    def breaks(is_wrong):
        P = np.tile(scores, (len(is_wrong), 1))
        tested = calibrated(model, P, Y[is_wrong.astype(int)])
        return tested.predict_labels([scores], round(1 - TARGET, 9))[0, 1]

    share_wrong = JUST_TOO_BAD / loss_of_a_wrong_row
    assert least_chance(breaks, n_units=150, n_orders=40, share_wrong=share_wrong) <= ALPHA
    assert breaks(np.arange(400) < 4)


def test_bets_along_a_path_on_which_every_step_is_just_too_bad():
    """Each group is one row twice. Each step triples the rows, so its luck is mostly its own.

    The training rows draw the tests to the first step.
    """
    tiers = np.arange(6).repeat([30, 60, 180, 540, 1620, 4860])
    n_groups = len(tiers)
    groups = np.arange(n_groups).repeat(2)
    P = 0.99 - 0.05 * tiers[groups, None]
    rng = np.random.default_rng(0)

    model = TriageClassifier(accuracy=TARGET, calibration_size=0, **PLAIN)
    is_right = (tiers == 0) | (np.arange(n_groups) % 6 > 0)
    model.fit(P, is_right[groups, None], groups=n_groups + groups)
    n_samples, n_broken = 300, 0
    for _ in range(n_samples):
        is_right = rng.random(n_groups) > JUST_TOO_BAD
        n_broken += calibrated(model, P, is_right[groups, None], groups=groups) is not None
    assert_seldom(n_broken, n_samples)
    assert n_broken > 0
