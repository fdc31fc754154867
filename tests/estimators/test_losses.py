"""Risk control with any loss: exact where it can be, and else by seeded simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from labelsure import (
    GuaranteeError,
    GuaranteeWarning,
    PluginError,
    RiskController,
    load,
    make_component,
    save,
)
from labelsure._stats.betting import betting_p_value
from labelsure._stats.binomial import BinomialTests
from labelsure._stats.fallback import fallback_test
from labelsure._stats.start_weights import weights_near_level
from labelsure.metrics import mean_loss
from labelsure_plugins import F1, FalsePositives, WeightedRecall
from samples import awkward_rows, calibrated, fair_scores, levels

quiet = pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
P, Y = fair_scores(1500)
MONOTONE = ["recall", "detection", "weighted-recall", FalsePositives(1), FalsePositives(0)]


class Plain:
    """Hides the fast paths."""

    def __init__(self, inner):
        self.inner = make_component("loss", inner)
        self.monotone = getattr(self.inner, "monotone", False)
        self.binary = getattr(self.inner, "binary", False)

    def loss(self, predicted, Y):
        return self.inner.loss(predicted, Y)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("recall", [0.5, np.nan, 1, np.nan]),
        (WeightedRecall([1, 3, 0]), [0.75, np.nan, 1, np.nan]),
        ("precision", [0.5, 1, np.nan, np.nan]),
        ("f1", [0.5, 1, 1, 0]),
        ("detection", [0, np.nan, 1, np.nan]),
        (FalsePositives(1), [0, 1, 0, 0]),
    ],
)
def test_each_loss_by_hand(loss, expected):
    predicted = np.array([[1, 0, 1], [1, 1, 0], [0, 0, 0], [0, 0, 0]])
    truth = np.array([[1, 1, 0], [0, 0, 0], [1, 0, 0], [0, 0, 0]])
    np.testing.assert_array_equal(make_component("loss", loss).loss(predicted, truth), expected)
    assert mean_loss(predicted, truth, loss) == np.nanmean(expected)


@quiet
@pytest.mark.parametrize("loss", MONOTONE, ids=str)
@given(awkward_rows(12), levels)
def test_a_monotone_loss_is_kept_when_each_row_is_left_out(loss, rows, level):
    proba, truth = rows
    model, rest = calibrated(RiskController(risk=loss), proba, truth), ~np.eye(12, dtype=bool)
    answers = [
        model.calibrate(proba[o], truth[o], fair_sample=True).predict_labels(proba[~o], level)
        for o in rest
    ]
    assert not mean_loss(np.vstack(answers), truth, loss) > level + 1e-9


@pytest.mark.parametrize("loss", MONOTONE, ids=str)
def test_the_threshold_is_the_boldest_that_the_bound_allows(loss):
    proba, truth, function = P[:100].round(2), Y[:100], make_component("loss", loss).loss

    def passes(predicted):
        losses = function(1 * predicted, truth)
        return (np.nansum(losses) + 1) / ((losses == losses).sum() + 1) <= 0.1003

    sizes = [(t <= proba).sum() for t in np.unique(proba)[1:] if passes(t <= proba)]
    answer = calibrated(RiskController(risk=loss), proba, truth).predict_labels(proba, 0.1003)
    assert answer.sum() == (max if isinstance(loss, FalsePositives) else min)(sizes)


@quiet
@pytest.mark.parametrize("guarantee", [None, "pac"])
@pytest.mark.parametrize("loss", [*MONOTONE, "precision", "f1"], ids=str)
@pytest.mark.parametrize("n_labels", [4, 120])
def test_fast_paths_give_the_plain_answers(loss, guarantee, n_labels):
    proba, truth = fair_scores(150, n_labels)
    fast, plain = (
        calibrated(RiskController(risk=risk, guarantee=guarantee), proba.round(2), truth)
        for risk in (loss, Plain(loss))
    )
    for level in (0.3003, 0.4003) if loss == "f1" else (0.1003, 0.3003):
        assert np.array_equal(fast.predict_labels(proba, level), plain.predict_labels(proba, level))


@quiet
@pytest.mark.parametrize("loss", ["recall", "detection", FalsePositives(0), "precision"], ids=str)
def test_pac_seldom_breaks_its_level_where_the_plain_estimate_often_does(loss):
    world, level = fair_scores(20_000, seed=1), 0.08
    model, broken = calibrated(RiskController(risk=loss, guarantee="pac"), P, Y), []
    for seed in range(60):
        proba, truth = fair_scores(400, seed=2 + seed)
        answer = model.calibrate(proba, truth).predict_labels(world[0], level)
        grid = np.linspace(0.02, 0.98, 49)[:: -1 if loss in ("recall", "detection") else 1]
        estimate = next(t for t in grid if mean_loss(proba >= t, truth, loss) <= level)
        broken.append(
            [mean_loss(a, world[1], loss) > level for a in (answer, world[0] >= estimate)]
        )
    ours, uncorrected = np.mean(broken, axis=0)
    assert ours <= 0.15 < 0.25 <= uncorrected


@pytest.mark.parametrize("adapts", [True, False])
@pytest.mark.parametrize("values", [(0, 1), (0.1, 0.6)])
def test_the_betting_p_value_is_valid_over_every_sequence(adapts, values):
    highs = (np.arange(1 << 11)[:, None] >> np.arange(11)) & 1
    share = (0.4 - values[0]) / (values[1] - values[0])
    chances = np.where(highs, share, 1 - share).prod(axis=1)
    p_values = np.array(
        [
            betting_p_value(np.take(values, row), np.ones(len(row)), 0.4, 0.1, 1, adapts)
            for row in highs
        ]
    )
    assert chances[p_values <= 0.5].sum() > 0
    assert all(chances[p_values <= bar].sum() <= bar for bar in (0.02, 0.1, 0.3, 0.5))


def test_the_fallback_procedure_hands_on_only_what_passes():
    # No error in n has a p-value of 2**-n.
    halvings = BinomialTests(np.zeros(5), np.array([7, 5, 2, 5, 6]), 0.5)
    passed = fallback_test([halvings], np.full(5, 0.2), 0.1)
    assert passed.tolist() == [True, True, False, False, True]
    shares = weights_near_level(np.linspace(0, 1, 50), np.array([[0.001], [0.1], [0.99]]))
    assert shares.sum(axis=1) == pytest.approx(1)


def test_f1_takes_the_best_threshold_that_passes_and_has_no_expected_guarantee():
    model = calibrated(RiskController(risk="f1"), P, Y)
    assert 0.3 < model.thresholds(0.6)["threshold"].iloc[0] < 0.7
    with pytest.raises(GuaranteeError, match=r"F1 of 0.99 .* rows reach 0.8"):
        model.predict_labels(P, 0.01)
    with pytest.raises(ValueError, match="is not monotone, so guarantee="):
        RiskController("precomputed", "f1", guarantee="expected").fit(P, Y)


def test_a_false_claim_is_refused_even_if_only_the_real_rows_show_it():
    def hamming(predicted, truth):
        return (predicted != truth).mean(axis=1)

    def rare(predicted, truth):
        missed = (truth > predicted).mean(axis=1)
        return np.where((truth[:, :20].sum(axis=1) == 20) & (predicted.sum(axis=1) == 7), 1, missed)

    proba, truth = fair_scores(60, 200)
    truth[30, :20] = 1
    for loss in hamming, rare:
        loss.monotone = True
        with pytest.raises(PluginError, match=f"{loss.__name__} claims to be monotone, but"):
            calibrated(RiskController(risk=loss), proba, truth)


def test_costs_by_name_survive_cloning_and_saving_and_a_change_is_noticed(tmp_path):
    model = RiskController("precomputed", "weighted-recall", random_state=0)
    model = clone(model.set_params(risk__costs={"b": 9})).fit(P, Y, label_names=list("abcd"))
    in_order = clone(model).set_params(risk__costs=[1, 9, 1, 1]).fit(P, Y)
    save(model, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_labels(P), in_order.predict_labels(P))
    with pytest.raises(NotFittedError, match="was calibrated for"):
        model.set_params(risk__costs={"b": 8}).predict_labels(P)
    with pytest.raises(ValueError, match=r"unknown labels: \['b'\]"):
        model.fit(P, Y)


@quiet
@given(awkward_rows(20), st.lists(levels, min_size=5, max_size=5))
def test_each_labels_recall_is_kept_when_each_row_is_left_out(rows, label_levels):
    (proba, truth), rest = rows, ~np.eye(20, dtype=bool)
    own, model = label_levels[: truth.shape[1]], calibrated(RiskController(per_label=True), *rows)
    answers = [
        model.calibrate(proba[o], truth[o], fair_sample=True).predict_labels(proba[~o], own)
        for o in rest
    ]
    assert ((truth > np.vstack(answers)).sum(axis=0) <= own * truth.sum(axis=0) + 1e-9).all()


@quiet
@pytest.mark.parametrize("risk", ["recall", "precision"])
@given(st.integers(5, 50), st.floats(0.1, 0.6), st.floats(0.5, 0.95))
def test_a_label_just_below_its_target_is_rarely_accepted(risk, n_rows, level, confidence):
    """Each of its rows is wrong with a chance just over the level: every outcome is enumerated."""
    model = RiskController(risk=risk, confidence=confidence, guarantee="pac", per_label=True)
    accepted, model = [], calibrated(model, P[:, :1], Y[:, :1])
    for wrong in np.arange(n_rows + 1)[:, None] > np.arange(n_rows):
        if risk == "recall":
            model.calibrate(np.where(wrong, 0.1, 0.9)[:, None], np.ones(n_rows), fair_sample=True)
            accepted.append(not model.predict_labels([[0.1]], level).any())
        else:
            model.calibrate(np.full((n_rows, 1), 0.9), ~wrong, fair_sample=True)
            accepted.append(model.predict_labels([[0.9]], level).any())
    assert binom.pmf(range(n_rows + 1), n_rows, level + 1e-9) @ accepted <= 1 - confidence


@pytest.mark.parametrize(("risk", "safe"), [("recall", 1), ("precision", 0)])
def test_a_label_with_too_few_rows_gets_the_safe_answer_and_is_listed(risk, safe):
    rare = np.column_stack([Y[:, :3], np.arange(1500) < 3])
    proba = np.column_stack([P[:, :3], 0.001 + 0.9 * rare[:, 3]])
    with pytest.warns(GuaranteeWarning, match=r"^'3' is .* predicted: .* there are 3\. If"):
        answer = calibrated(RiskController(risk=risk, per_label=True), proba, rare).predict_labels(
            P
        )
    assert set(answer[:, 3]) == {safe}
    assert 0.85 < (answer * Y)[:, :3].sum() / (Y if safe else answer)[:, :3].sum() < 0.97
    with pytest.raises(ValueError, match="neither on a single label"):
        RiskController("precomputed", F1(), per_label=True).fit(P, Y)


def test_another_closure_or_callable_needs_a_new_calibration():
    def closure(most):
        return lambda predicted, truth: 1.0 * ((predicted > truth).sum(axis=1) > most)

    class Budget:
        def __init__(self, most):
            self.most = most

        def __call__(self, predicted, truth):
            return closure(self.most)(predicted, truth)

    for make in closure, Budget:
        model = calibrated(RiskController(risk=make(2)), P, Y)
        assert model.set_params(risk=make(2)).predict_labels(P).any()
        with pytest.raises(NotFittedError, match="was calibrated for"):
            model.set_params(risk=make(0)).predict_labels(P)


@pytest.mark.parametrize("guarantee", [None, "pac"])
def test_a_falling_loss_that_does_not_say_so_still_gets_small_answers(guarantee):
    recall = make_component("loss", "recall")
    model = calibrated(RiskController(risk=lambda *a: recall.loss(*a), guarantee=guarantee), P, Y)
    assert 0.04 < mean_loss(model.predict_labels(P), Y) < 0.1
    with pytest.warns(GuaranteeWarning, match="every label is predicted"):
        assert model.predict_labels(P, 1e-4).all()
