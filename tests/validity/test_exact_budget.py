"""The exact chance that `certify` passes a rule that misses its target, on tied scores."""

from functools import partial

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
    assert_within_budget,
    calibrated,
    chance_of_any,
    error_shares,
    exact_chance,
    most_errors_that_pass,
    rows_of,
    trained,
)
from labelsure import Policy

N = 2000  # With so many, one error more moves the chance by about a tenth of the budget.
FEW = 40  # Errors that pass with ease.
EXPECTED = N * JUST_TOO_BAD
UNITS = ["rows", "tags"]


def false_tags(n_errors):
    """N tags score high, and some of them are false."""
    return [Kind(N - n_errors, [HIGH], [1]), Kind(n_errors, [HIGH], [0]), Kind(N, [LOW], [0])]


def lost_tags(n_errors):
    """N tags are true, and some of them score low."""
    return [Kind(N - n_errors, [HIGH], [1]), Kind(n_errors, [LOW], [1]), Kind(N, [LOW], [0])]


def wrong_rows(n_errors):
    """N rows have the same scores, and some of them have a wrong label."""
    return [Kind(N - n_errors, [HIGH, LOW], [1, 0]), Kind(n_errors, [HIGH, LOW], [1, 1])]


def chance_of_breaking(model, kinds_with, measure):
    def breaks(n_errors):
        tested = calibrated(model, *rows_of(kinds_with(n_errors)))
        return error_shares(tested, kinds_with(EXPECTED))[measure] > 1 - TARGET

    return exact_chance(breaks, N)


ALONE = {
    "precision": false_tags,
    "recall": lost_tags,
    "label_recall": lost_tags,
    "accuracy": wrong_rows,
}


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("measure", ALONE)
def test_one_requirement(measure, unit):
    kinds_with = ALONE[measure]
    model = trained(kinds_with(FEW), unit=unit, **{measure: TARGET})
    assert_within_budget(chance_of_breaking(model, kinds_with, measure))


@pytest.mark.parametrize("confidence", [0.8, 0.99])
def test_the_budget_follows_the_confidence(confidence):
    model = trained(wrong_rows(FEW), accuracy=TARGET, confidence=confidence)
    chance = chance_of_breaking(model, wrong_rows, "accuracy")
    assert (1 - confidence) / 20 <= chance <= 1 - confidence


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    ("measure", "others"),
    [
        ("precision", ["recall"]),
        ("recall", ["precision"]),
        ("label_recall", ["precision"]),
        ("precision", ["recall", "label_recall", "accuracy"]),
        ("recall", ["precision", "accuracy"]),
        ("label_recall", ["precision", "accuracy"]),
        ("accuracy", ["precision", "recall", "label_recall"]),
    ],
    ids=str,
)
def test_each_requirement_is_tested_beside_others_that_are_met(measure, others, unit):
    def wrong_tags(n_errors):
        return [*false_tags(n_errors)[:2], Kind(N / 4, [0.45], [0]), Kind(N / 4, [0.45], [1])]

    kinds_with = wrong_tags if measure == "accuracy" else ALONE[measure]
    targets = dict.fromkeys(others, 0.8) | {measure: TARGET}
    model = trained(kinds_with(FEW), unit=unit, **targets)
    assert_within_budget(chance_of_breaking(model, kinds_with, measure))


def test_the_thresholds_for_precision_and_recall_share_the_budget():
    model = trained(false_tags(FEW) + lost_tags(FEW), precision=TARGET, recall=TARGET, unit="tags")
    of_precision = chance_of_breaking(model, false_tags, "precision")
    of_recall = chance_of_breaking(model, lost_tags, "recall")
    assert_within_budget(chance_of_any([of_precision, of_recall]))


@pytest.mark.parametrize("unit", UNITS)
def test_the_thresholds_of_several_labels_share_the_budget(unit):
    labels = np.arange(3)

    def lost_in(label, n_errors):
        lost = np.where(labels == label, LOW, HIGH)
        return [
            Kind(N - n_errors, [HIGH] * 3, [1] * 3),
            Kind(n_errors, lost, [1] * 3),
            Kind(N, [LOW] * 3, [0] * 3),
        ]

    training = [kind for label in labels for kind in lost_in(label, FEW)]
    model = trained(training, label_recall=TARGET, unit=unit)
    chances = [
        chance_of_breaking(model, partial(lost_in, label), "label_recall") for label in labels
    ]
    assert_within_budget(chance_of_any(chances))


@pytest.mark.parametrize(
    "measures", [["accuracy"], ["label_recall"], ["precision", "recall"]], ids=str
)
def test_strata_share_the_budget(measures):
    training = [kind for measure in measures for kind in ALONE[measure](FEW)]
    model = trained(training, unit="tags", **dict.fromkeys(measures, TARGET))

    def breaks(measure, stratum, other_stratum, n_errors):
        kinds_with = ALONE[measure]
        P, Y = rows_of(kinds_with(n_errors) + kinds_with(FEW))
        strata = np.repeat([stratum, other_stratum], len(P) // 2)
        tested = calibrated(model, P, Y, strata=strata)
        return error_shares(tested, kinds_with(EXPECTED), stratum)[measure] > 1 - TARGET

    chances = [
        exact_chance(partial(breaks, measure, *order), N)
        for measure in measures
        for order in ("ab", "ba")
    ]
    assert_within_budget(chance_of_any(chances))


@pytest.mark.parametrize("n_training_errors", [90, 110, 130, 170])
def test_two_steps_that_are_both_too_bad_share_the_budget(n_training_errors):
    """The training rows move the weight from the bolder step to the stricter one."""
    n_surest = 200

    def two_tiers(n_surest_errors, n_errors):
        return [
            Kind(n_surest - n_surest_errors, [0.99, 0.01], [1, 0]),
            Kind(n_surest_errors, [0.99, 0.01], [1, 1]),
            *wrong_rows(n_errors),
        ]

    model = trained(two_tiers(0, n_training_errors), accuracy=TARGET)
    population = two_tiers(n_surest * JUST_TOO_BAD, EXPECTED)

    def breaks(n_surest_errors, n_errors):
        tested = calibrated(model, *rows_of(two_tiers(n_surest_errors, n_errors)))
        return error_shares(tested, population)["accuracy"] > 1 - TARGET

    # The counts that are too rare to try are all taken to break the promise.
    fewest, most = binom.ppf([1e-4, 1 - 1e-4], n_surest, JUST_TOO_BAD).astype(int)
    tried = np.arange(fewest, most + 1)
    weights = binom.pmf(tried, n_surest, JUST_TOO_BAD)
    chance = 1 - weights.sum()
    limit = N
    for n_surest_errors, weight in zip(tried, weights, strict=True):
        if limit == N and not breaks(n_surest_errors, N):
            limit = most_errors_that_pass(partial(breaks, n_surest_errors), N)
        while 0 <= limit < N and not breaks(n_surest_errors, limit):
            limit -= 1
        chance += weight * binom.cdf(limit, N, JUST_TOO_BAD)
    assert_within_budget(chance)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("n_doubtful", [0, N // 4])
def test_the_accuracy_that_a_budget_signs(n_doubtful, unit):
    def kinds_with(n_errors):
        return [*wrong_rows(n_errors), Kind(n_doubtful, [0.45, 0.55], [1, 0])]

    model = trained(kinds_with(FEW), review=0.25, unit=unit)

    def signs_too_much(n_errors):
        tested = calibrated(model, *rows_of(kinds_with(n_errors)))
        if tested is None:
            return False
        return Policy(tested).significance_ < error_shares(tested, kinds_with(EXPECTED))["accuracy"]

    assert exact_chance(signs_too_much, N) <= ALPHA
    assert signs_too_much(round(EXPECTED / 2))
