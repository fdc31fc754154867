"""Tests of the hypothesis that a mean loss is above `risk`, and running many of them in a row."""

import math
from typing import Any

import numpy as np
from scipy.special import bdtr

from labelsure._tables.shapes import Bools, Floats

_ANCHORS = {1 / 3: 0.2, 1: 0.4, 3: 0.2, 9: 0.1}  # Multiples of the odds of the level.


def binomial(wrong: Any, counted: Any, risk: Any) -> Floats:
    """The exact p-value, for losses of 0 and 1."""
    return np.asarray(bdtr(np.minimum(wrong, counted), np.asarray(counted, dtype=np.int64), risk))


def betting(losses: Floats, risk: float, aim: float, adapts: bool = True) -> float:
    """Waudby-Smith and Ramdas (2024), for losses in random order. Bets suit a p-value of `aim`.

    Bets that do not adapt to the losses give a p-value that never falls when a loss rises.
    """
    if not (n_rows := len(losses)):
        return 1.0
    variance: Any = risk * (1 - risk) / 2
    if adapts:
        seen = np.arange(1, n_rows + 1)
        squares = np.square(losses - (risk + np.cumsum(losses)) / (seen + 1))
        variance = (2 * variance + np.cumsum(squares) - squares) / seen
    bets = np.minimum(np.sqrt(-2 * math.log(aim) / (n_rows * variance)), 0.9 / (1 - risk))
    return math.exp(-np.log1p(bets * (risk - losses)).cumsum().max(initial=0))


def rows_for_confidence(risk: float, error_rate: float) -> int:
    """The fewest rows with which any test can pass: all of them free of loss."""
    return math.ceil(math.log(error_rate) / math.log1p(-risk))


def fallback(p_values: Floats, shares: Floats) -> Bools:
    """Which tests pass along the last axis, with a family-wise error of at most `shares.sum()`.

    A test that passes hands what it holds to the next (Wiens, 2003).
    """
    passed, carried = np.zeros(p_values.shape, dtype=bool), np.zeros(p_values.shape[:-1])
    for i in range(p_values.shape[-1]):
        carried = carried + shares[..., i]
        passed[..., i] = (p_values[..., i] <= carried) & (carried > 0)
        carried = carried * passed[..., i]
    return passed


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
