"""Showing on test rows that an error rate is not much above its level, and the rows that it takes.

A model may use all the error that it is allowed, and then no sample can show that its error is
below the level. So, as in a non-inferiority trial, the rows must rule out a somewhat higher rate:

    H0: the error rate is at least the *tolerated error*, which is the level plus a margin

H0 is rejected if the one-sided bound of `intervals.py` excludes it.
"""

import math

from scipy.special import ndtri

from labelsure._stats.betting import UnitCounts, betting_p_value, largest_bet
from labelsure._stats.intervals import ONE_SIDED_ALPHA

# A number of rows that is said to settle a question does so nine times in ten.
_USUAL_POWER = 0.9


def tolerated_error(level: float, margin: float | None = None) -> float:
    """The error rate that the rows must rule out.

    The default margin is half the level. Above a level of 1/2, it is half of the way to 1.
    """
    if margin is None:
        margin = min(level, 1 - level) / 2
    return level + margin


def events_needed(true_error: float, tolerated: float, power: float = _USUAL_POWER) -> float:
    """How many independent events tell `true_error` from `tolerated` with this power.

    It is the normal approximation for a one-sided test of one proportion, with a continuity
    correction (Fleiss, Levin and Paik, 2003, chapter 2).
    """
    gap = abs(tolerated - true_error)
    null_spread = _standard_deviation(min(tolerated, 1))
    true_spread = _standard_deviation(true_error)
    distance = null_spread * ndtri(1 - ONE_SIDED_ALPHA) + true_spread * ndtri(power)
    return float((distance / gap) ** 2 + 1 / gap)


def bets_rule_out(units: UnitCounts, error_rate: float) -> bool:
    """Whether the test by betting rejects that the units err at this rate or more."""
    ceiling = _ceiling(units)
    p_value = betting_p_value(units.errors, units.totals, error_rate, ONE_SIDED_ALPHA, ceiling)
    return p_value <= ONE_SIDED_ALPHA


def growth_for_bets(units: UnitCounts, error_rate: float) -> float:
    """About so many times these units would satisfy `bets_rule_out`, at the largest bet.

    The logarithm of the wealth grows by about bet * gain, and must reach log(1 / alpha).
    """
    bet = largest_bet(error_rate, _ceiling(units))
    gain = error_rate * units.totals.sum() - units.errors.sum()
    return float(-math.log(ONE_SIDED_ALPHA) / (bet * gain))


def _ceiling(units: UnitCounts) -> float:
    """The largest unit could be wholly wrong.

    Under any lower ceiling, a few large units that are right by luck would pass for all those of
    their size.
    """
    return float(units.totals.max())


def _standard_deviation(chance: float) -> float:
    """Of one event that happens with this chance."""
    return math.sqrt(chance * (1 - chance))
