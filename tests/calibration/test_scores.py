import numpy as np
import pytest

from labelsure import ConformalClassifier, GuaranteeWarning
from labelsure._calibration.p_values import Calibration
from samples import Lookup, precomputed, problem


@pytest.mark.parametrize(("n_rows", "level", "rank"), [(99, 0.29, 29), (399, 0.0025, 1)])
def test_the_level_is_used_as_given(n_rows, level, rank):
    threshold = Calibration(np.arange(n_rows) + 1.0).thresholds(level, np.ones(1))[0]
    assert threshold == pytest.approx(n_rows + 1 - rank)


def test_near_ties_count_as_ties():
    calibration = Calibration(np.array([0.0, 0.3, 1.0]))
    assert calibration.p_values(np.array([1e-16, 0.1 + 0.2, 0.3000001])).tolist() == [1, 0.75, 0.5]


def test_five_calibration_rows_give_the_whole_space_and_say_how_many_are_needed():
    model, P, _ = precomputed(n_rows=20)
    with pytest.warns(GuaranteeWarning, match="at least 9 calibration rows, and there are 5") as w:
        regions = model.predict_regions(P, significance=0.1)
    assert w[0].filename == __file__
    assert set(regions.sizes) == {16}


def test_smoothing_draws_afresh_for_each_row_and_call_and_a_seed_repeats_the_sequence():
    (model, P, Y), (twin, _, _) = precomputed(smoothing=True), precomputed(smoothing=True)
    P, Y = P[[0] * 5], Y[[0] * 5]
    first, second = model.p_value(P, Y), model.p_value(P, Y)
    assert len({*first, *second}) == 10
    assert twin.p_value(P, Y).tolist() == first.tolist()


def test_smoothed_regions_keep_their_draws():
    model, P, Y = precomputed(n_rows=40, smoothing=True)
    regions = model.predict_regions(P, significance=0.3)
    listed = [(region == y).all(axis=1).any() for region, y in zip(regions, Y, strict=True)]
    model.p_value(P, Y)
    assert regions.contains(Y).tolist() == listed


def test_a_float32_classifier_ties_with_itself_in_any_batch():
    class Noisy(Lookup):
        def predict_proba(self, X):
            proba = X.astype(np.float32)
            return proba if len(X) > 1 else np.nextafter(proba, np.float32(1))

    _, Y, P = problem(80)
    model = ConformalClassifier(Noisy(), "mahalanobis", calibration_size=0).fit(P[40:], Y[40:])
    together = model.calibrate(P[:40], Y[:40]).p_value(P[:40], Y[:40])
    assert [model.p_value(P[[row]], Y[[row]])[0] for row in range(40)] == together.tolist()


def test_smoothed_p_values_are_uniform_on_tied_float32_scores():
    scores = np.float32([0.1, 0.1, 0.1, 0.7, 0.7, 0.9]).astype(float)
    draws = (np.arange(1200) + 0.5) / 1200
    p_values = [
        Calibration.of(np.delete(scores, row), float32=True).p_values(np.full(1200, score), draws)
        for row, score in enumerate(scores)
    ]
    for level in 0.1, 0.4, 0.6, 0.75:
        assert np.mean(np.array(p_values) <= level) == pytest.approx(level)
