"""The betting test of `betting.py`, with bets that aim at the finish.

Its null hypothesis, its wealth and its proof are the same: any bet is valid that depends only on
earlier units and cannot take the wealth below 0. But the number of units is known here, and all
that matters is to reach the goal 1 / alpha by the last one. So the gambler stakes more when behind
or short of time, and less when nearly there. With Phi(z) for the wealth over its goal, the bet is

    phi(z) / (Phi(z) * sd * sqrt(units left))

For normal gains this reproduces the one-sided z-test, which is the most powerful (compare Voráček
and Orabona, 2025). Plug-in bets need a margin about half as large again.
"""

from collections.abc import Callable

import attrs
import numpy as np
from scipy.special import ndtri

from labelsure._stats.betting import UnitCounts, covering_ceiling
from labelsure._tables.shapes import Bools, Floats, Ints

# The share of its wealth that a bet may lose on one unit. Ending short of the goal is no better
# than ruin, so it can be nearly all.
_MOST_AT_STAKE = 0.99
# A bet stays the same for a block of units, which is this share of those that are left.
_SHARE_PER_BLOCK = 0.04
# It aims a little beyond the goal, since bets that aim right at it shrink before they get there.
_OVERSHOOT = 1.05
# The first guess at the variance weighs as much as the units that would bring so many errors.
_ERRORS_TO_OUTWEIGH_GUESS = 5
# So many counts, of several steps, are worked on at once.
_COUNTS_AT_ONCE = 1 << 17


def reaches_goal(gains: Floats, level: float, ceiling: float | Floats, alpha: float) -> Bools:
    """Whether the wealth reaches 1 / alpha, in each of several separate games.

    `gains` is (games, units), in a random order of the units. None is below -(1 - level) * ceiling,
    and each game may have its own ceiling.

    If the mean gain of a game is at most 0, the answer is True with a chance of at most alpha.
    """
    n_games, n_units = gains.shape
    largest_bet = _MOST_AT_STAKE / (ceiling * (1 - level))
    wealth = np.ones(n_games)
    has_won = np.zeros(n_games, dtype=bool)

    weight_of_guess = _ERRORS_TO_OUTWEIGH_GUESS / level
    squares_so_far = np.full(n_games, weight_of_guess * level * (1 - level))
    start = 0
    while start < n_units and not has_won.all():
        # The bets see only the units before `start`.
        n_left = n_units - start
        sd = np.sqrt(squares_so_far / (weight_of_guess + start))
        progress = np.clip(wealth * alpha / _OVERSHOOT, 1e-12, 1 / _OVERSHOOT)
        density = np.exp(-(ndtri(progress) ** 2) / 2) / np.sqrt(2 * np.pi)
        bets = np.minimum(density / (progress * sd * np.sqrt(n_left)), largest_bet)

        block = gains[:, start : start + 1 + int(_SHARE_PER_BLOCK * n_left)]
        wealth_in_block = wealth[:, np.newaxis] * np.cumprod(
            1 + bets[:, np.newaxis] * block, axis=1
        )
        has_won |= wealth_in_block.max(axis=1) >= 1 / alpha

        wealth = np.minimum(wealth_in_block[:, -1], 1 / alpha)
        squares_so_far += np.square(block).sum(axis=1)
        start += block.shape[1]
    return has_won


@attrs.frozen(eq=False)
class AimedBettingTests:
    """Such tests along one path. `units_at(steps)` gives (steps, units) counts.

    They have no p-value, since the bets depend on alpha. The fallback procedure needs a rejection
    at one alpha to imply a rejection at any larger one that the step might have had. So a step must
    also win its bets at each of the `possible_alphas(step)` that is larger.
    """

    units_at: Callable[[range], UnitCounts]
    n_units: int
    level: float
    ceiling: float
    possible_alphas: Callable[[int], Floats]

    def n_rejected(self, start: int, stop: int, alpha: Floats) -> Ints:
        possible = self.possible_alphas(start)
        alphas = [float(alpha), *possible[possible > alpha * (1 + 1e-9)]]

        steps_at_once = max(1, _COUNTS_AT_ONCE // self.n_units)
        for first in range(start, stop, steps_at_once):
            steps = range(first, min(first + steps_at_once, stop))
            counts = self.units_at(steps)
            is_rejected = np.all([self.rejects(counts, each) for each in alphas], axis=0)
            if not is_rejected.all():
                return np.array(first + int(is_rejected.argmin()) - start)
        return np.array(stop - start)

    def rejects(self, counts: UnitCounts, alpha: float) -> Bools:
        """For each line of these (steps, units) counts, whether its null is rejected."""
        errors, totals = counts
        gains = self.level * totals - errors
        ceilings = covering_ceiling(self.ceiling, errors)
        is_rejected = reaches_goal(gains, self.level, ceilings, alpha)

        # Each safeguard below can only withhold a rejection.
        # The wealth may peak early by luck, but a step whose sample misses the level never passes.
        is_rejected &= gains.sum(axis=1) > 0
        if self.ceiling > 1:
            # A share `level` of the units could be wholly wrong, and none of them be in the sample.
            n_counted = np.count_nonzero(totals, axis=1)
            is_rejected &= (1 - self.level) ** n_counted <= alpha
        return is_rejected
