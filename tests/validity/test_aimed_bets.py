"""Bets that aim at the finish, on every sequence of a few units, each with its exact chance."""

import itertools

import numpy as np
import pytest

from labelsure._stats.aimed_betting import AimedBettingTests, reaches_goal
from labelsure._stats.betting import UnitCounts


def chance_of_winning(gains, chances, n_units, level, ceiling, alpha):
    sequences = np.array(list(itertools.product(range(len(gains)), repeat=n_units)))
    has_won = reaches_goal(np.array(gains)[sequences], level, ceiling, alpha)
    return np.array(chances)[sequences].prod(axis=1) @ has_won


@pytest.mark.parametrize("alpha", [0.02, 0.1, 0.3])
@pytest.mark.parametrize("level", [0.3, 0.5])
@pytest.mark.parametrize("ceiling", [1, 3])
def test_units_that_are_wholly_right_or_wrong(alpha, level, ceiling):
    gains = [level * ceiling, (level - 1) * ceiling]
    chance = chance_of_winning(gains, [1 - level, level], 16, level, ceiling, alpha)
    # So few units cannot spend all of alpha. The lower bound catches bets that never win.
    assert alpha / 4 <= chance <= alpha


@pytest.mark.parametrize("alpha", [0.3, 0.5])
def test_a_rare_unit_with_many_errors(alpha):
    level, ceiling = 0.4, 4
    gains = np.array([level, 2 * level - 1, (level - 1) * ceiling])
    # These chances make the mean gain 0, which is the least favourable.
    chances = np.array([7.5, 3, 1]) / 11.5
    assert gains @ chances == pytest.approx(0)
    assert 0 < chance_of_winning(gains, chances, 10, level, ceiling, alpha) <= alpha


def test_bets_that_stay_the_same_for_a_block_of_units():
    """Blocks have several units only in long games, which are too many to list."""
    level, alpha, n_games = 0.1, 0.1, 20_000
    is_wrong = np.random.default_rng(0).random((n_games, 300)) < level
    share_won = reaches_goal(level - is_wrong, level, 1, alpha).mean()
    assert alpha / 2 <= share_won <= alpha + 3 * np.sqrt(alpha * (1 - alpha) / n_games)


@pytest.mark.parametrize("alpha", [0.02, 0.1])
def test_rare_units_with_more_errors_than_the_ceiling(alpha):
    """A sample has about six such units. One that has few of them looks both good and steady."""
    n_games, n_units = 6000, 600
    kinds = np.array([[0, 1], [1, 1], [8, 8]], dtype=float)  # Errors and totals.
    chances = np.array([0.93, 0.06, 0.01])
    level = chances @ kinds[:, 0] / (chances @ kinds[:, 1])
    drawn = np.random.default_rng(0).choice(3, (n_games, n_units), p=chances)

    tests = AimedBettingTests(None, n_units, level, ceiling=2, possible_alphas=None)
    share_rejected = tests.rejects(UnitCounts(kinds[drawn, 0], kinds[drawn, 1]), alpha).mean()
    assert alpha / 4 <= share_rejected <= alpha + 3 * np.sqrt(alpha * (1 - alpha) / n_games)
