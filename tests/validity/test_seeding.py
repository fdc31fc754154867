"""No test draws fresh entropy, so none can fail by luck. conftest.py sees to it."""

import random

import numpy as np
import pytest
from sklearn.utils import check_random_state

from labelsure import RiskController


def seed_of_an_estimator(random_state):
    P = np.linspace(0.1, 0.9, 20).reshape(10, 2)
    model = RiskController("precomputed", calibration_size=0, random_state=random_state)
    return model.fit(P, P > 0.3).seed_


def unseeded_draws():
    return [
        np.random.default_rng().random(),
        np.random.RandomState().random(),
        check_random_state(None).random(),
        random.random(),
        seed_of_an_estimator(None),
    ]


@pytest.mark.parametrize("attempt", range(2))
def test_every_test_starts_from_the_same_draws(attempt):
    first_entropy = random.Random(0).getrandbits(128)
    assert np.random.default_rng().random() == np.random.default_rng(first_entropy).random()
    assert check_random_state(None).random() == np.random.RandomState(0).random()
    assert random.random() == random.Random(0).random()


@pytest.mark.parametrize("attempt", range(2))
def test_an_estimator_without_a_seed_gets_the_same_one_in_every_test(attempt):
    first_generator = np.random.default_rng(random.Random(0).getrandbits(128))
    assert seed_of_an_estimator(None) == seed_of_an_estimator(first_generator)


def test_two_draws_in_one_test_differ():
    assert all(np.not_equal(unseeded_draws(), unseeded_draws()))
