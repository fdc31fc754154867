"""One rising curve from score to probability, which all labels share.

With u the score's position in its range, and v the same kept from 0 to 1, the log-odds are

    intercept + slope * u + low_bend * log(v) - high_bend * log(1 - v).

The first two terms are Platt scaling, which suits logits and cosines. The bends are those of beta
calibration (Kull, Silva Filho and Flach, 2017), which suit scores that pile up at the ends of a
range, as percentages do. The slope is positive and no bend is negative, so ranks are kept. Beyond
the range only the slope goes on.
"""

from typing import NamedTuple

import attrs
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from labelsure._runtime.graph import Graph
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Floats

_EDGE = 1e-6  # It keeps the logarithms finite at the ends of the range.
_LEAST_SLOPE = 0.5
# The standard deviations of a normal prior on the intercept, the slope and the two bends. They are
# wide, and matter only where the training rows hold hardly any mistake.
_PRIOR_WIDTHS = np.array([30.0, 20.0, 2.0, 2.0])
_DECIMALS = 2
# A score that lies more than a whole range outside counts in the fit as if it lay just so far.
_FURTHEST_POSITIONS = (-1.0, 2.0)
_MOST_POINTS = 20_000  # Of the true cells, and of the false ones.
# Libraries differ in the last bits of exp and log, which would move a tied score across a
# threshold. Veltkamp's splitting by this factor keeps the 36 bits on which they agree.
_SPLITTER = 2.0 ** (53 - 36) + 1


class _Points(NamedTuple):
    """Evenly spaced ranks of some scores, each of which stands for `weight` cells."""

    scores: Floats
    weight: float

    @classmethod
    def of(cls, scores: Floats) -> "_Points":
        step = 1 + len(scores) // _MOST_POINTS
        return cls(np.sort(scores)[step // 2 :: step], float(step))


@stored("score-curve", "low", "high", "intercept", "slope", "low_bend", "high_bend")
@attrs.frozen
class Curve:
    """The parameters are rounded, so they tell of no single row."""

    low: float
    high: float
    intercept: float
    slope: float
    low_bend: float
    high_bend: float

    @classmethod
    def fit(cls, true_scores: Floats, false_scores: Floats, low: float, high: float) -> "Curve":
        """By logistic regression on the scores of the true cells, and of the false ones."""
        true = _Points.of(true_scores)
        false = _Points.of(false_scores)
        counts = [len(true.scores), len(false.scores)]
        signs = np.repeat([1.0, -1.0], counts)
        weights = np.repeat([true.weight, false.weight], counts)
        positions = (np.concatenate([true.scores, false.scores]) - low) / (high - low)
        positions = positions.clip(*_FURTHEST_POSITIONS)
        terms = np.column_stack([np.ones(len(positions)), positions, *_bends(positions)])

        def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            margins = signs * (terms @ parameters)
            pull_of_prior = parameters / _PRIOR_WIDTHS**2
            loss = -weights @ log_expit(margins) + parameters @ pull_of_prior / 2
            gradient = -(weights * signs * expit(-margins)) @ terms + pull_of_prior
            return float(loss), gradient

        start = np.array([0.0, _LEAST_SLOPE, 0.0, 0.0])
        bounds = [(None, None), (_LEAST_SLOPE, None), (0, None), (0, None)]
        result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds)
        return cls(low, high, *result.x.round(_DECIMALS).tolist())

    def proba(self, scores: Floats) -> Floats:
        positions = (scores - self.low) / (self.high - self.low)
        near_low, near_high = _bends(positions)
        log_odds = self.intercept + self.slope * positions
        log_odds += self.low_bend * near_low
        log_odds += self.high_bend * near_high
        proba = expit(log_odds)
        spread = proba * _SPLITTER
        return np.asarray(spread - (spread - proba))

    def nodes(self, graph: Graph, scores: str) -> str:
        """`proba` as nodes of a graph."""
        op = graph.op
        positions = op("Div", op("Sub", scores, self.low), self.high - self.low)
        within = op("Clip", positions, 0.0, 1.0)
        near_low = op("Log", op("Add", within, _EDGE))
        near_high = op("Neg", op("Log", op("Add", op("Sub", 1.0, within), _EDGE)))
        log_odds = op("Add", self.intercept, op("Mul", self.slope, positions))
        log_odds = op("Add", log_odds, op("Mul", self.low_bend, near_low))
        log_odds = op("Add", log_odds, op("Mul", self.high_bend, near_high))
        # A runtime's own sigmoid may be only roughly right.
        proba = op("Div", 1.0, op("Add", 1.0, op("Exp", op("Neg", log_odds))))
        spread = op("Mul", proba, _SPLITTER)
        return op("Sub", spread, op("Sub", spread, proba))


def _bends(positions: Floats) -> tuple[Floats, Floats]:
    within = positions.clip(0, 1)
    return np.log(within + _EDGE), -np.log(1 - within + _EDGE)
