import numpy as np
import pytest
from labelsure_example import LocalMahalanobis

from labelsure import ConformalClassifier, Evidence
from labelsure.testing import check_measure

# The scores look alike in every row. The features tell which three labels they get wrong.
rng = np.random.default_rng(0)
TOPIC = rng.integers(2, size=3000)
FEATURES = 3 * TOPIC[:, None] + rng.normal(size=(3000, 8))
P = rng.choice([0.1, 0.9], size=(3000, 6)) + rng.uniform(-0.05, 0.05, size=(3000, 6))
IS_HARD = np.arange(6) % 2 == TOPIC[:, None]
Y = (P > 0.5) ^ (rng.random(P.shape) < np.where(IS_HARD, 0.35, 0.005))


def test_it_conforms():
    check_measure("local-mahalanobis")


def test_it_conforms_on_rows_of_our_own():
    check_measure(LocalMahalanobis(), evidence=Evidence(P, features=FEATURES), Y=Y)


def regions_of(measure):
    model = ConformalClassifier("precomputed", measure, random_state=0)
    model.fit(Evidence(P[:2000], features=FEATURES[:2000]), Y[:2000])
    return model.predict_regions(Evidence(P[2000:], features=FEATURES[2000:]), significance=0.1)


def test_its_regions_are_valid_and_smaller_than_without_the_neighbours():
    regions = regions_of("local-mahalanobis")
    assert regions.contains(Y[2000:]).mean() == pytest.approx(0.9, abs=0.04)
    assert regions.sizes.mean() < 0.7 * regions_of("mahalanobis").sizes.mean()


def test_it_is_refused_without_features():
    with pytest.raises(ValueError, match="needs features"):
        ConformalClassifier("precomputed", "local-mahalanobis").fit(P, Y)
