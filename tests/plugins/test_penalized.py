import numpy as np
import pytest
from sklearn.covariance import ledoit_wolf

from labelsure import ConformalClassifier, Evidence, PluginError, SearchWarning
from labelsure.stages import Penalty
from labelsure_plugins import Frequency, Penalized
from samples import ScanOnly, as_set, every_labelset, precomputed, problem


@pytest.mark.parametrize("base", ["mahalanobis", "euclidean"])
def test_the_score_follows_the_2025_formula(base):
    _, Y, P = problem(40, 6)
    A = np.linalg.inv(ledoit_wolf(np.abs(Y - P))[0]) if base == "mahalanobis" else np.eye(6)
    expected = [
        np.sqrt(np.abs(y - P[0]) @ A @ np.abs(y - P[0]) / np.abs(A).sum())
        + 0.7 * (y != Y).sum(axis=1).min() / 6
        + 0.2 * (1 - np.mean(Y.sum(axis=1) == y.sum()))
        for y in every_labelset(6)
    ]
    measure = Penalized(base, 0.7, 0.2).fit(Evidence(P), Y)
    assert measure.score(Evidence(P[[0] * 64]), every_labelset(6)) == pytest.approx(expected)


@pytest.mark.parametrize("base", ["likelihood", "frequency", Penalized(), ScanOnly("euclidean")])
def test_wrapping_any_measure_gives_the_regions_of_the_scan(base):
    measure = Penalized(base, 0.5, 0.5)
    (walk, P, _), (scan, _, _) = (precomputed(m, 60, 8) for m in (measure, ScanOnly(measure)))
    assert list(map(as_set, walk.predict_regions(P))) == list(map(as_set, scan.predict_regions(P)))
    assert np.array_equal(walk.predict_best(P).p_values, scan.predict_best(P).p_values)


def test_a_negative_weight_is_refused():
    with pytest.raises(ValueError, match="weight_hamming must be a number of at least 0"):
        precomputed(Penalized(weight_hamming=-1))


def test_frequency_ignores_the_probabilities():
    Y = np.array([[0, 1], [0, 1], [0, 1], [1, 1]])
    measure = Frequency().fit(Evidence(Y), Y)
    expected = -np.log([0.7 * 0.1, 0.3 * 0.1, 3 + 0.7 * 0.9, 1 + 0.3 * 0.9])
    assert measure.score(Evidence(1 - Y), every_labelset(2)) == pytest.approx(expected)


def test_past_64_labels_the_penalty_prunes_and_leaves_no_conforming_neighbour_out():
    # The probabilities say nothing, so only the penalty can keep the search small.
    rng = np.random.default_rng(0)
    P = rng.uniform(0.4, 0.6, (65, 70))
    Y = (rng.random((3, 70)) < 0.1)[np.arange(65) % 3] ^ np.eye(65, 70, dtype=bool)
    Y[::4] ^= np.eye(65, 70, dtype=bool)[::4]  # So every row is within one label of a seen one.
    model = ConformalClassifier("precomputed", Penalized("euclidean", 20), random_state=0)
    regions = model.set_params(search_budget=10**7).fit(P[5:], Y[5:]).predict_regions(P[:5], 0.3)
    assert regions.complete.all()
    assert regions.sizes.min() > 0
    for row, region in enumerate(regions):
        near = (region[:20, None] ^ np.eye(70, dtype=np.int8)).reshape(-1, 70)
        conforming = model.p_value(P[[row] * len(near)], near) > 0.3
        assert as_set(near) & as_set(region) == as_set(near[conforming])


def test_the_smallest_budget_still_returns_k_labelsets():
    model, P, _ = precomputed("penalized", 4000, 16, search_budget=1)
    with pytest.warns(SearchWarning):
        assert model.predict_best(P, 5).labelsets.shape == (30, 5, 16)


def test_a_penalty_around_anything_but_labelsets_is_refused():
    class Centred(Penalized):
        def _penalty(self):
            return Penalty(self.labelsets_.mean(axis=0, keepdims=True), 1.0)

    with pytest.raises(PluginError, match="must hold only 0 and 1"):
        precomputed(Centred())
