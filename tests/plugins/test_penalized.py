import numpy as np
import pytest
from sklearn.covariance import ledoit_wolf

from labelsure import Evidence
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
