"""Verdicts, risk control, strata and groups."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelsure import ConformalClassifier, RakelClassifier, RiskController, VerdictClassifier
from samples import awkward_rows, every_labelset, levels

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")


def leave_one_out(model, P, Y, answer, strata=None):
    """Each row's answer when all the others calibrate."""
    model.set_params(estimator="precomputed", calibration_size=0, random_state=0).fit(1 - P, Y)
    answers = []
    for row in range(len(Y)):
        others = np.arange(len(Y)) != row
        own, rest = (None, None) if strata is None else (strata[[row]], strata[others])
        answers.append(
            answer(
                copy.copy(model).calibrate(P[others], Y[others], strata=rest),
                P[[row]],
                Y[[row]],
                own,
            )[0]
        )
    return np.array(answers)


def verdicts(level):
    return lambda model, P, Y, strata: model.predict_verdicts(P, level, strata=strata)


def labels(level):
    return lambda model, P, Y, strata: model.predict_labels(P, level, strata=strata)


@given(awkward_rows(20), levels, st.integers(0, 2))
def test_joint_verdicts_rarely_have_more_wrong_than_the_tolerance(rows, level, tolerance):
    P, Y = rows
    tolerance = min(tolerance, Y.shape[1] - 1)
    answers = leave_one_out(VerdictClassifier(tolerance=tolerance), P, Y, verdicts(level))
    assert ((answers == 1 - Y).sum(axis=1) > tolerance).mean() <= level


@given(awkward_rows(30), st.lists(levels, min_size=5, max_size=5))
def test_per_label_verdicts_keep_each_labels_level(rows, label_levels):
    P, Y = rows
    label_levels = label_levels[: Y.shape[1]]
    answers = leave_one_out(VerdictClassifier(guarantee="per-label"), P, Y, verdicts(label_levels))
    for value in 0, 1:
        wrong = ((value == Y) & (answers == 1 - value)).sum(axis=0)
        assert (wrong / np.maximum((value == Y).sum(axis=0), 1) <= label_levels).all()


@given(awkward_rows(25), levels)
def test_recall_is_kept_on_average(rows, level):
    P, Y = rows
    answers, has_label = leave_one_out(RiskController(), P, Y, labels(level)), Y.any(axis=1)
    lost = 1 - (answers * Y).sum(axis=1)[has_label] / Y.sum(axis=1)[has_label]
    assert lost.sum() <= level * has_label.sum() + 1e-9


@pytest.mark.parametrize(("level", "confidence"), [(0.3, 0.5), (0.4, 0.8), (0.6, 0.95)])
def test_precision_below_the_target_is_rarely_accepted(level, confidence):
    """One label, wrong with a chance just over the level: every sequence of 7 rows is tried."""
    P, outcomes = np.full((7, 1), 0.9), every_labelset(7)
    model = RiskController("precomputed", "precision", confidence)
    accepted = [model.fit(P, 1 - wrong).predict_labels(P[:1], level).any() for wrong in outcomes]
    chances = np.where(outcomes, level + 1e-9, 1 - level - 1e-9).prod(axis=1)
    assert 0 < chances @ accepted <= 1 - confidence


def missed_by_region(level):
    return lambda model, P, Y, strata: ~model.predict_regions(P, level, strata=strata).contains(Y)


def missed_by_verdicts(level):
    return lambda model, P, Y, strata: (verdicts(level)(model, P, Y, strata) == 1 - Y).any(axis=1)


def lost_recall(level):
    return lambda model, P, Y, strata: (
        (Y * (1 - labels(level)(model, P, Y, strata))).sum(axis=1) / max(1, Y.sum())
    )


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (ConformalClassifier(measure="mahalanobis"), missed_by_region),
        (RakelClassifier(measure="euclidean"), missed_by_region),
        (VerdictClassifier(), missed_by_verdicts),
        (RiskController(), lost_recall),
    ],
)
@given(awkward_rows(16, 3), levels)
def test_the_guarantee_holds_within_each_stratum(model, loss, rows, level):
    P, Y = rows
    strata = np.repeat(["easy", "hard", "alone"], [10, 5, 1])
    P[10:] = 1 - P[10:]
    losses = leave_one_out(model, P, Y, loss(level), strata)
    assert all(losses[strata == name].mean() <= level + 1e-9 for name in set(strata))


@given(awkward_rows(12), levels, st.lists(st.integers(1, 30), min_size=12, max_size=12))
def test_large_groups_cannot_outvote_small_ones(rows, level, sizes):
    P, Y = rows
    model = ConformalClassifier("precomputed", "euclidean", calibration_size=0).fit(1 - P, Y)
    groups, missed = np.repeat(np.arange(12), sizes), 0
    for group in range(12):
        rest = groups[groups != group]
        missed += model.calibrate(P[rest], Y[rest], groups=rest).p_value(P, Y)[group] <= level
    assert missed / 12 <= level
