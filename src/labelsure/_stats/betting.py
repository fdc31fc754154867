"""The test by betting, for units that can each hold several errors, or a fraction of one.

Unit i has `errors[i]` among its `totals[i]`, such as wrong tags among applied tags. The null
hypothesis is that the ratio of their means is above the level:

    H0: E[level * total - error] <= 0

A gambler starts with a wealth of 1, and bets on the *gain* `level * total - error` of one unit
after another:

    wealth[i] = wealth[i - 1] * (1 + bet[i] * gain[i])

If each bet depends only on earlier units, and none can take the wealth below 0, then under H0 the
wealth is a nonnegative supermartingale. By Ville's inequality, it ever reaches 1 / alpha with a
chance of at most alpha. So 1 / max(wealth) is a p-value (Waudby-Smith and Ramdas, 2024).

To keep the wealth above 0, the bets need a *ceiling* on one unit's errors. The p-value is exact if
no unit of the population exceeds it. `ceilings.py` says how it is chosen, and `covering_ceiling`
what happens if a unit of the sample exceeds it.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._tables.shapes import Floats, Ints

# The share of its wealth that a bet may lose on one unit. At 1, one bad unit would end the game.
MOST_AT_STAKE = 0.9
# Where a unit can hold several errors, the first guess at the variance weighs as much as the units
# that would bring so many errors. Otherwise a lucky start would lead to ruinous bets.
_ERRORS_TO_OUTWEIGH_GUESS = 10
# An error bound is stated in tenths of a percent.
_LEVELS_TRIED = 1000


class UnitCounts(NamedTuple):
    """Each unit's errors and total, as two (units,) arrays in a random order."""

    errors: Floats
    totals: Floats


def largest_bet(level: float, ceiling: float) -> float:
    """The bet that loses `MOST_AT_STAKE` of the wealth on the worst unit.

    Errors are at most the total, so the worst unit has `ceiling` of each, and a gain of
    -(1 - level) * ceiling.
    """
    return MOST_AT_STAKE / (ceiling * (1 - level))


def covering_ceiling(ceiling: float, errors: Floats) -> Floats:
    """The ceiling, raised to the most errors of any unit. The units lie along the last axis.

    If the ceiling is true of the population, this changes nothing. If it is too low, the sample may
    show that, and the bets must then be able to bear the worst unit seen.
    """
    return np.asarray(errors.max(axis=-1, initial=ceiling))


def betting_p_value(
    errors: Floats,
    totals: Floats,
    level: float,
    alpha: float,
    ceiling: float = 1,
    adapts: bool = True,
) -> float:
    """The p-value of the null hypothesis E[error] >= level * E[total].

    Parameters
    ----------
    errors, totals : (units,), in a random order
    level : float
    alpha : float
        The p-value for which the bets are sized. It affects the power, and not the validity.
    ceiling : float
        The most errors in one unit.
    adapts : bool
        Whether the bets learn the variance from earlier units. If they do not, the p-value never
        falls when an error is added.
    """
    # A unit with nothing to count has a gain of 0, and would only shrink the bets.
    is_counted = totals > 0
    errors = errors[is_counted]
    totals = totals[is_counted]
    n_units = len(totals)
    if n_units == 0:
        return 1.0

    ceiling = float(covering_ceiling(ceiling, errors))
    gains = level * totals - errors
    bets = _bets(gains, level, alpha, ceiling, adapts)
    log_wealth = np.cumsum(np.log1p(bets * gains))
    p_value = math.exp(-log_wealth.max(initial=0))

    # This safeguard can only raise the p-value. It is for a ceiling that is too low.
    if ceiling > 1:
        # A share `level` of the units could be wholly wrong, and none of them be in the sample.
        p_value = max(p_value, (1 - level) ** n_units)
    return p_value


def _bets(gains: Floats, level: float, alpha: float, ceiling: float, adapts: bool) -> Floats:
    """The predictable plug-in bets, sqrt(2 log(1 / alpha) / (n * variance)), up to the largest."""
    n_units = len(gains)
    if adapts:
        variances = _variances_so_far(gains, level, ceiling)
    else:
        # That of units which are right or wrong, at half the allowed error.
        variances = np.full(n_units, level * (1 - level) / 2)
    bets = np.sqrt(-2 * math.log(alpha) / (n_units * variances))
    return np.asarray(np.minimum(bets, largest_bet(level, ceiling)))


def _variances_so_far(gains: Floats, level: float, ceiling: float) -> Floats:
    """For each unit, an estimate of the variance of a gain from the units before it alone."""
    n_before = np.arange(len(gains))
    # Unit i's deviation is from the mean of units 0 to i, and of one made-up gain of 0.
    running_means = np.cumsum(gains) / (n_before + 2)
    squared_deviations = np.square(gains - running_means)
    # Bet i takes only the deviations of units 0 to i - 1, or it would look at its own outcome.
    deviations_before = np.cumsum(squared_deviations) - squared_deviations

    guess = level * (1 - level)
    if ceiling == 1:
        weight_of_guess = 1.0
    else:
        weight_of_guess = _ERRORS_TO_OUTWEIGH_GUESS / level
    return np.asarray((weight_of_guess * guess + deviations_before) / (weight_of_guess + n_before))


@attrs.frozen(eq=False)
class BettingTests:
    """Betting tests along one path. `units_at(step)` gives each unit's counts at that step.

    The bets are sized for a p-value of `tuned_for`. A path `is_monotone` if no unit's errors ever
    fall along it, and its total stays the same.
    """

    units_at: Callable[[int], UnitCounts]
    level: float
    tuned_for: float
    ceiling: float = 1
    is_monotone: bool = False

    def p_value(self, step: int) -> float:
        errors, totals = self.units_at(step)
        # The wealth may peak early by luck, but a step whose sample misses the level never passes.
        if not self.is_monotone and np.nansum(errors) >= self.level * totals.sum():
            return 1.0
        adapts = not self.is_monotone
        return betting_p_value(errors, totals, self.level, self.tuned_for, self.ceiling, adapts)

    def n_rejected(self, start: int, stop: int, alpha: Floats) -> Ints:
        def fails(step: int) -> bool:
            return bool(self.p_value(step) > alpha)

        steps = range(start, stop)
        if self.is_monotone:
            # With fixed bets the p-value rises along such a path, so bisection finds the failure.
            return np.array(bisect_left(steps, True, key=fails))
        first_failure = next(filter(fails, steps), stop)
        return np.array(first_failure - start)

    def error_bound(self, step: int, alpha: float) -> float:
        """The lowest level, in tenths of a percent, at which this step would pass."""

        def passes(thousandths: int) -> bool:
            tests = attrs.evolve(self, level=thousandths / _LEVELS_TRIED, tuned_for=alpha)
            return tests.p_value(step) <= alpha

        return bisect_left(range(_LEVELS_TRIED), True, lo=1, key=passes) / _LEVELS_TRIED
