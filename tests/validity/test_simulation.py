"""`certify` from end to end: it splits the rows, lays out its tests, and runs them."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from chances import ALPHA, JUST_TOO_BAD, PLAIN, TARGET, assert_seldom
from labelsure import GuaranteeError, certify

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")


def test_a_population_in_which_almost_every_step_is_just_too_bad():
    """The surest rows are right, and the next ones are wrong so often that they make up for it.

    From there on, the error among the rows that skip review is just too high at every threshold.
    """
    n_samples, n_rows = 600, 1500
    share_right, share_that_passes = 0.1, 0.15
    making_up = JUST_TOO_BAD * share_that_passes / (share_that_passes - share_right)

    def scores_at(ranks):
        return 0.99 - 0.3 * ranks[:, None]

    rng = np.random.default_rng(0)
    n_broken = n_certified = 0
    for _ in range(n_samples):
        ranks = rng.random(n_rows)
        tiers = [ranks < share_right, ranks < share_that_passes]
        Y = rng.random(n_rows) >= np.select(tiers, [0, making_up], JUST_TOO_BAD)
        try:
            policy = certify(scores_at(ranks), Y[:, None], accuracy=TARGET, **PLAIN)
        except GuaranteeError:
            continue
        n_certified += 1
        n_broken += policy.predict(scores_at(np.array([share_that_passes])))["selected"].item()
    assert_seldom(n_broken, n_samples)
    assert n_broken >= n_samples * ALPHA / 20
    assert n_certified >= n_samples / 2


def test_the_rows_that_certify_do_not_choose_where_the_tests_start():
    """Every step is just too bad, so rows that chose the start would pick their own luck."""
    rng = np.random.default_rng(0)
    n_samples, n_broken = 200, 0
    for _ in range(n_samples):
        P = rng.uniform(0.6, 1, (2000, 1))
        Y = rng.random(P.shape) > JUST_TOO_BAD
        try:
            certify(P, Y, accuracy=TARGET, calibration_size=0.9, **PLAIN)
        except GuaranteeError:
            continue
        n_broken += 1
    assert_seldom(n_broken, n_samples)
    assert n_broken > 0


def test_a_classifier_that_learns_its_rows_by_heart_is_tested_on_others():
    """The labels are coin flips, so every policy breaks its promise."""
    rng = np.random.default_rng(0)
    n_samples, n_broken = 10, 0
    for _ in range(n_samples):
        X, Y = rng.normal(size=(400, 3)), rng.integers(2, size=(400, 2))
        learner = KNeighborsClassifier(5, weights=lambda distances: 1 / (distances + 0.01))
        try:
            certify(X, Y, estimator=learner, accuracy=TARGET, **PLAIN)
        except GuaranteeError:
            continue
        n_broken += 1
    assert_seldom(n_broken, n_samples)
