import numpy as np
import pytest
from sklearn.covariance import ledoit_wolf

from labelsure import Evidence
from labelsure_plugins import Mahalanobis
from samples import problem


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("shrinkage", [0, "ledoit-wolf"])
def test_the_score_follows_the_formula(shrinkage, signed):
    _, Y, P = problem()
    errors = Y - P if signed else np.abs(Y - P)
    covariance = ledoit_wolf(errors)[0] if shrinkage else np.cov(errors.T, bias=True)
    expected = [np.sqrt(r @ np.linalg.inv(covariance) @ r) for r in errors]
    measure = Mahalanobis(shrinkage, signed).fit(Evidence(P), Y)
    assert measure.score(Evidence(P), Y) == pytest.approx(expected)


@pytest.mark.parametrize("shrinkage", [0, "ledoit-wolf"])
@pytest.mark.parametrize("n_rows", [1, 3, 50])
def test_a_perfect_fit_gives_finite_scores(shrinkage, n_rows):
    _, Y, _ = problem(n_rows, 6)
    measure = Mahalanobis(shrinkage).fit(Evidence(Y), Y)
    assert measure.score(Evidence(Y), 1 - Y) == pytest.approx(np.sqrt(6 / 1e-6))
