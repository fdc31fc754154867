"""The one test of promises with a confidence: that errors are at most a share of their totals.

A path leads from a strict rule to ever bolder ones. Its steps are tested in a fixed order, and a
step passes if every requirement does, so that they need not share the confidence.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import attrs
import numpy as np
from scipy.special import bdtr, ndtr

from labelsure._tables.shapes import Bools, Floats

MOST_AT_STAKE = 0.9  # The share of its wealth that a bet may lose on one unit.
_ANCHORS = {1 / 3: 0.2, 1: 0.4, 3: 0.2, 9: 0.1}  # Multiples of the odds of the level.


@attrs.frozen(eq=False)
class Curve:
    """The `errors` and `totals` of all units, rows or groups, at each step along the last axis.

    `units(step)` gives both for each unit, in random order. Without it, both are 0 or 1 in a unit.
    """

    errors: Any
    totals: Any
    units: Callable[[int], tuple[Floats, Floats]] | None = None
    ceiling: float = 1  # A unit counts for at most so many errors.
    is_monotone: bool = False  # Whether no unit's errors ever fall, and its total stays.

    def least_p_values(self, level: Any) -> Floats:
        """Exact without `units`. With them, it rules out the steps that need no bet."""
        if self.units is None:
            return binomial(self.errors, self.totals, level)
        return np.asarray(1.0 * ((self.errors >= level * self.totals) & (not self.is_monotone)))

    def p_value(self, step: int, level: float, aim: float) -> float:
        errors, totals = self.units(step) if self.units else (np.empty(0), np.empty(0))
        return ratio_p_value(errors, totals, level, aim, self.ceiling, not self.is_monotone)


def passing(requirements: Sequence[tuple[Curve, Any]], shares: Floats, aim: float) -> Bools:
    """The steps at which every curve keeps its level. Any is wrong with a chance of `shares.sum()`.

    A run starts wherever there is a share, and ends at its first failure. If it has none, it hands
    what it holds to the next run (Wiens, 2003). Bets suit a p-value of `aim`.
    """
    least = (curve.least_p_values(level) for curve, level in requirements)
    p_values = reduce(np.maximum, least, np.array(math.ulp(0)))  # None passes without a share.
    bets = [(curve, level) for curve, level in requirements if curve.units]
    passed, held = np.zeros(p_values.shape, dtype=bool), np.zeros((*p_values.shape[:-1], 1))

    def fails(step: int) -> bool:
        return any(curve.p_value(step, level, aim) > held[0] for curve, level in bets)

    starts = np.flatnonzero(shares.reshape(-1, shares.shape[-1]).any(axis=0)).tolist()
    for start, end in pairwise([*starts, shares.shape[-1]]):
        held = held + shares[..., start, None]
        run = np.logical_and.accumulate(p_values[..., start:end] <= held, axis=-1)
        steps = range(start, start + np.count_nonzero(run))
        if bets and all(curve.is_monotone for curve, _ in bets):
            run[bisect_left(steps, True, key=fails) :] = False
        elif bets:
            run[next(filter(fails, steps), end) - start :] = False
        passed[..., start:end], held = run, held * run[..., -1:]
    return passed


def binomial(wrong: Any, counted: Any, level: Any) -> Floats:
    """The exact p-value, for errors of 0 and 1."""
    return np.asarray(bdtr(np.minimum(wrong, counted), np.asarray(counted, dtype=np.int64), level))


def ratio_p_value(
    errors: Floats,
    totals: Floats,
    level: float,
    aim: float,
    ceiling: float = 1,
    adapts: bool = True,
) -> float:
    """By betting on `level * total - error` (Waudby-Smith and Ramdas, 2024), unit by unit.

    Bets that do not adapt to the units give a p-value that never falls when an error rises.
    """
    errors, totals = errors[totals > 0], totals[totals > 0]
    if not (n_units := len(totals)):
        return 1.0
    gains = level * totals - np.minimum(errors, ceiling)
    variance: Any = level * (1 - level) / 2
    if adapts:
        seen = np.arange(1, n_units + 1)
        squares = np.square(gains - np.cumsum(gains) / (seen + 1))
        # A unit with several errors costs dearly, so there the first few do not sway the bets.
        prior = 1 if ceiling == 1 else 10 / level
        variance = (2 * prior * variance + np.cumsum(squares) - squares) / (seen + prior - 1)
    largest = MOST_AT_STAKE / (ceiling * (1 - level))
    bets = np.minimum(np.sqrt(-2 * math.log(aim) / (n_units * variance)), largest)
    p_value = math.exp(-np.log1p(bets * gains).cumsum().max(initial=0))
    if ceiling > 1:  # Whatever the ceiling, so few units may lack one that is wholly wrong.
        p_value = max(p_value, (1 - level) ** n_units)
    if errors.max() <= ceiling:
        return p_value
    plain = level * totals - errors  # The normal law sees what the ceiling hides.
    return max(p_value, float(ndtr(-plain.sum() / max(math.sqrt(n_units * plain.var()), 1e-12))))


def rows_for_confidence(level: float, error_rate: float) -> int:
    """The fewest rows with which any test can pass: all of them free of errors."""
    return math.ceil(math.log(error_rate) / math.log1p(-level))


def anchored_shares(doubts: Floats, risk: Any) -> Floats:
    """Shares of the error rate for a rising grid of the model's own chance of being wrong.

    Most goes to a few points about the level: there, a fair model has rows enough and errors few
    enough to pass, and to hand its share on. The rest is spread, for models that are far off.
    """
    shares = np.zeros(np.broadcast_shapes(doubts.shape, np.shape(risk)))
    for factor, share in _ANCHORS.items():
        odds = factor * risk / (1 - risk)
        point = np.minimum(np.searchsorted(doubts, odds / (1 + odds)), len(doubts) - 1)
        shares += share * (np.arange(len(doubts)) == point)
    return shares + (1 - sum(_ANCHORS.values())) / len(doubts)
