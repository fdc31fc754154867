import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from labelsure import GuaranteeWarning, SelectiveClassifier
from labelsure._certify.selection.errors import SelectionErrors
from labelsure._scoring.doubts import independent_doubts as doubts
from samples import awkward_rows, calibrated, every_labelset, fair_scores, levels

quiet = pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
P, Y = fair_scores(2000)


def wrong(model, proba, truth):
    return (model.predict(proba) != truth).sum(axis=1) > model.tolerance


@given(awkward_rows(5), st.integers(0, 3))
def test_doubt_is_the_chance_of_too_many_errors(rows, tolerance):
    proba, labelsets = rows[0][:, None], every_labelset(rows[0].shape[1])
    chances = np.where(labelsets, proba, 1 - proba).prod(axis=2)
    within = (labelsets != (proba > 0.5)).sum(axis=2) <= tolerance
    assert np.exp(-doubts(rows[0], tolerance)) == pytest.approx((chances * within).sum(axis=1))


@quiet
@given(awkward_rows(8, 2), levels)
def test_the_false_discovery_rate_is_kept_over_every_choice_of_batch(rows, level):
    proba, truth, shares = 0.999 * rows[0], rows[1], []  # Five hard scores may all be right.
    model = calibrated(SelectiveClassifier(confidence=None), proba, truth)
    for batch in map(list, itertools.combinations(range(8), 3)):
        model.calibrate(np.delete(proba, batch, 0), np.delete(truth, batch, 0))
        chosen = model.select(proba[batch], level)
        shares.append(wrong(model, proba, truth)[batch][chosen].sum() / max(chosen.sum(), 1))
    assert np.mean(shares) <= level + 1e-9


@pytest.mark.parametrize("ties", [1, 3, 10])
@pytest.mark.parametrize(("level", "confidence"), [(0.3, 0.9), (0.5, 0.7), (0.6, 0.95), (0.9, 0.5)])
def test_rows_just_too_often_wrong_are_rarely_selected(ties, level, confidence):
    """Every outcome of 10 rows, each of which is wrong with a chance just above the level."""
    outcomes = every_labelset(10)
    chances = np.where(outcomes, level + 1e-9, 1 - level - 1e-9).prod(axis=1)
    own = 1.0 + np.arange(10) // ties
    accepted = [
        SelectionErrors.of(own, outcome).threshold(level, 1 - confidence) is not None
        for outcome in outcomes
    ]
    assert 0 < chances @ accepted <= 1 - confidence


@given(st.integers(0, 999), st.integers(1, 400), st.sampled_from([1, 2, 9]), levels)
def test_the_threshold_is_that_of_testing_every_count_in_turn(seed, n_rows, digits, level):
    rng = np.random.default_rng(seed)
    own = rng.random(n_rows).round(digits)
    errors = SelectionErrors.of(own, rng.random(n_rows) < 3 * level * own**2)
    first = min(5 / level, n_rows)
    n_starts = 1 + round(np.log(n_rows / first) / np.log(1.6))
    starts = np.rint(first * (n_rows / first) ** np.linspace(0, 1, n_starts))
    held, expected = 0, 0
    for k in range(1, n_rows + 1):
        held += 0.1 / n_starts * (starts == k).sum()
        if not held or binom.cdf(errors.wrong[k], k, level) > held:
            held = 0
        elif k == n_rows or errors.doubts[k] > errors.doubts[k - 1]:
            expected = k
    threshold = errors.threshold(level, 0.1)
    assert (0 if threshold is None else (own <= threshold).sum()) == expected


@quiet
def test_a_badly_scaled_model_selects_as_much_as_a_fair_one():
    proba, truth = fair_scores(700, 1, seed=3)
    squeezed = 0.5 + (proba - 0.5) / 100
    fair, other = (
        calibrated(SelectiveClassifier(), p, truth).select(p, 0.04) for p in (proba, squeezed)
    )
    assert np.array_equal(fair, other)
    assert 0.5 < fair.mean() < 1


def test_the_level_is_seldom_broken_where_the_plain_estimate_often_is():
    world, model = fair_scores(30_000, seed=1), calibrated(SelectiveClassifier(), P, Y)
    is_wrong, doubt, results = wrong(model, *world), doubts(world[0], 0), []
    for seed in range(60):
        proba, truth = fair_scores(800, seed=2 + seed)
        chosen, order = model.calibrate(proba, truth).select(world[0]), doubts(proba, 0).argsort()
        passing = order[wrong(model, proba, truth)[order].cumsum() <= 0.1 * np.arange(1, 801)]
        plain = doubt <= doubts(proba, 0)[passing[-1]]
        results.append([is_wrong[chosen].mean() > 0.1, is_wrong[plain].mean() > 0.1, chosen.mean()])
    ours, uncorrected, share = np.mean(results, axis=0)
    assert ours <= 0.1 < 0.3 < uncorrected
    assert share > 0.4


@pytest.mark.parametrize("confidence", [0.9, None])
def test_empty_only_clears_just_rows_with_no_predicted_label(confidence):
    model = calibrated(SelectiveClassifier(confidence=confidence, empty_only=True), P, Y)
    chosen = model.select(P)
    assert chosen.mean() > 0.15
    assert not model.predict(P)[chosen].any()
    assert Y[chosen].any(axis=1).mean() <= 0.1


def test_with_a_confidence_a_row_is_judged_alone():
    model = calibrated(SelectiveClassifier(tolerance=1), P, Y)
    assert model.select(P, 0.02)[:40].tolist() == [model.select(p[None], 0.02)[0] for p in P[:40]]


@quiet
@pytest.mark.parametrize("confidence", [0.9, None])
def test_it_says_why_nothing_can_be_selected(confidence):
    model = calibrated(SelectiveClassifier(confidence=confidence), P, Y[::-1])
    with pytest.warns(GuaranteeWarning, match="even among the surest .* are wrong. Raise"):
        assert not model.select(P).any()
    model.calibrate(P, Y, strata=["small"] * 5 + ["large"] * 1995)
    with pytest.warns(GuaranteeWarning, match="in stratum 'small'.*needs at least.*there are 5"):
        chosen = model.select(P, strata=["small", "large"] * 1000)
    assert chosen[1::2].any()
    assert not chosen[::2].any()
