"""The range that scores had, and the later rows that are on another scale.

As in `gaps.py` there are two guards. A batch that is plainly on another scale is refused. A few
rows cannot show that, so a row with a sign that no calibration row had goes to a person. The signs
are scores far above the range or far below it, mostly negative scores, only tiny ones, and only
scores from 0 to 1. A row that is exchangeable with n calibration rows is the only one with a sign
with a chance of at most 1 / (n + 1).
"""

import math
from functools import reduce
from typing import NamedTuple

import attrs
import numpy as np
from scipy.special import bdtrc

from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.graph import Graph
from labelsure._runtime.stored import stored
from labelsure._tables.cells import in_blocks, padded_rows
from labelsure._tables.shapes import Bools, Cells, Floats

# The ends of the range are those of the third most extreme row, so that one wild score moves
# nothing, and is not kept. With fewer rows than this for each, they are those of an earlier one.
_RANK_OF_END = 3
_ROWS_PER_RANK = 50
_MARGIN = 0.25  # A score is far outside from this share of the range on.
_TINY = 0.25  # A row is tiny below this share of the smallest usual row.
_LIKELY = 0.5

# A batch is refused from this size, if chance gives its signs as rarely as this.
_FEWEST_ROWS = 5
_BY_CHANCE = 1e-6
# Data may drift, so this share of rows may lie far outside, and only the larger one is plain.
_USUAL_SHARE_OUTSIDE = 0.02
_PLAIN_SHARE_OUTSIDE = 0.1
# A quiet stretch has many tiny rows by nature, so only a long batch of nearly nothing else counts.
_FEWEST_ROWS_OF_A_STRETCH = 20
_NEARLY_ALL = 0.9


class _Rows(NamedTuple):
    """Of each row that has scores. A sparse row counts as having a 0 too."""

    bottom: Floats
    top: Floats
    is_negative: Bools  # Most of its scores are.

    @classmethod
    def of(cls, scores: Cells) -> "_Rows":
        bottom, top, balance = in_blocks(_summary_of_block, scores).T
        return cls(bottom, top, balance < 0)

    @property
    def size(self) -> Floats:
        """It is 0 for a blank row, and NaN for one with a missing score. Neither shows a sign."""
        return np.maximum(-self.bottom, self.top)

    @property
    def is_within_unit(self) -> Bools:
        return (self.bottom >= 0) & (self.top <= 1) & (self.top > 0)

    def scored(self) -> "_Rows":
        has_scores = self.size > 0
        return _Rows(self.bottom[has_scores], self.top[has_scores], self.is_negative[has_scores])


def _summary_of_block(block: Cells) -> Floats:
    cells = padded_rows(block)
    summary = cells.min(axis=1), cells.max(axis=1), np.sign(cells).sum(axis=1)
    summary_table = np.column_stack(summary)
    if cells is not block:
        # Only some rows were padded, and no row's figures may depend on its neighbours.
        is_short = np.diff(block.indptr) < block.shape[1]
        summary_table[is_short, 0] = np.minimum(summary_table[is_short, 0], 0)
        summary_table[is_short, 1] = np.maximum(summary_table[is_short, 1], 0)
    return summary_table


@stored("score-limits", "floor", "ceiling", "least_size", "has_negative", "has_within_unit")
@attrs.frozen
class Limits:
    """What some rows kept to."""

    floor: float
    ceiling: float
    least_size: float
    has_negative: bool  # Whether some row had mostly negative scores.
    has_within_unit: bool  # Whether some row had only scores from 0 to 1.

    def are_outside(self, rows: _Rows) -> Bools:
        is_outside = (rows.bottom < self.floor) | (rows.top > self.ceiling)
        if not self.has_negative:
            is_outside |= rows.is_negative
        return is_outside

    def are_tiny(self, rows: _Rows) -> Bools:
        return (rows.size > 0) & (rows.size < self.least_size)


@stored("score-range", "low", "high", "least_size", "unit_share", "limits")
@attrs.frozen
class ScoreRange:
    """All its figures are rounded outward, so they tell of no single row.

    Attributes
    ----------
    low, high : float
        The range of the training rows.
    least_size : float
        A training row had a score at least so far from 0.
    unit_share : float
        Of the training rows that did not look like small probabilities, at most this share looked
        like probabilities.
    limits : Limits, or None until there are calibration rows
        All of those kept to them.
    """

    low: float
    high: float
    least_size: float
    unit_share: float
    limits: Limits | None = None

    @classmethod
    def of(cls, scores: Cells) -> "ScoreRange":
        """From training rows, of which some have a score other than 0."""
        rows = _Rows.of(scores).scored()
        rank = min(_RANK_OF_END - 1, len(rows.top) // _ROWS_PER_RANK)
        low = float(np.sort(rows.bottom)[rank])
        high = float(np.sort(rows.top)[-1 - rank])
        if high <= low:
            low = min(float(rows.bottom.min()), 0)
            high = max(float(rows.top.max()), 0)

        # The range is rounded to two digits of its width.
        decimals = 1 - math.floor(math.log10(high - low))
        low = _rounded_down(low, decimals)
        high = -_rounded_down(-high, decimals)
        least_size = 2.0 ** math.floor(math.log2(np.sort(rows.size)[rank]))

        n_like_probabilities, n_telling = _count_like_probabilities(rows)
        unit_share = (n_like_probabilities + 1) / (n_telling + 1)
        return cls(low, high, least_size, math.ceil(100 * unit_share) / 100)

    def covering(self, scores: Cells) -> "ScoreRange":
        """With limits that all these calibration rows keep to. They move in coarse steps."""
        rows = _Rows.of(scores).scored()
        usual = self._usual_limits
        margin = usual.ceiling - self.high
        room_below = _doubled_to(margin, self.low - rows.bottom.min(initial=self.low))
        room_above = _doubled_to(margin, rows.top.max(initial=self.high) - self.high)
        least_size = usual.least_size
        while (rows.size < least_size).any():
            least_size *= _TINY
        limits = Limits(
            floor=self.low - room_below,
            ceiling=self.high + room_above,
            least_size=least_size,
            has_negative=usual.has_negative or bool(rows.is_negative.any()),
            has_within_unit=self._is_unit_usual or bool(rows.is_within_unit.any()),
        )
        return attrs.evolve(self, limits=limits)

    @property
    def _is_unit_usual(self) -> bool:
        """Cosines may well be all positive in a row."""
        return self.low >= -1 and self.high <= 1

    @property
    def _usual_limits(self) -> Limits:
        """From the training rows alone."""
        margin = _MARGIN * (self.high - self.low)
        least_size = _TINY * self.least_size
        return Limits(self.low - margin, self.high + margin, least_size, self.low < 0, True)

    def refuse_other_scale(self, scores: Cells) -> None:
        """Refuse a batch that is plainly on another scale."""
        if scores.shape[0] < _FEWEST_ROWS:
            return
        rows = _Rows.of(scores).scored()
        if self._has_many_outside(rows) or self._is_all_unusual(rows):
            sign = f"They run from {rows.bottom.min():.3g} to {rows.top.max():.3g}"
        elif self._looks_like_probabilities(rows):
            sign = "They all lie from 0 to 1, as probabilities do"
        else:
            return
        raise GuaranteeError(
            f"These scores are on another scale. {sign}, and those of the labelled rows ran from "
            f"about {self.low:g} to {self.high:g}. Give the scores on the scale of the labelled "
            "rows, or certify again on the new one."
        )

    def _has_many_outside(self, rows: _Rows) -> bool:
        n_rows = len(rows.top)
        n_outside = int((self.limits or self._usual_limits).are_outside(rows).sum())
        if n_outside <= _PLAIN_SHARE_OUTSIDE * n_rows:
            return False
        # The one-sided binomial test of the null that the usual share lies outside.
        return bool(bdtrc(n_outside - 1, n_rows, _USUAL_SHARE_OUTSIDE) < _BY_CHANCE)

    def _is_all_unusual(self, rows: _Rows) -> bool:
        """By the training rows, since one wild calibration row can make the limits very wide."""
        if len(rows.top) < _FEWEST_ROWS_OF_A_STRETCH:
            return False
        usual = self._usual_limits
        is_unusual = usual.are_outside(rows) | usual.are_tiny(rows)
        return bool(is_unusual.mean() > _NEARLY_ALL)

    def _looks_like_probabilities(self, rows: _Rows) -> bool:
        """Percentages have rows under 1 too, but seldom reach a half without ever passing 1."""
        if len(rows.top) < _FEWEST_ROWS or not rows.is_within_unit.all():
            return False
        if self.limits and not self.limits.has_within_unit:
            return len(rows.top) >= _FEWEST_ROWS_OF_A_STRETCH or self._is_no_chance(rows)
        return self._is_no_chance(rows)

    def _is_no_chance(self, rows: _Rows) -> bool:
        n_like_probabilities, _ = _count_like_probabilities(rows)
        return bool(self.unit_share**n_like_probabilities < _BY_CHANCE)

    def unlike_rows(self, scores: Cells) -> Bools | None:
        """The rows with a sign that no calibration row had, or None for no row."""
        if self.limits is None:
            return None
        rows = _Rows.of(scores)
        is_unlike = self.limits.are_outside(rows) | self.limits.are_tiny(rows)
        if not self.limits.has_within_unit:
            is_unlike |= rows.is_within_unit
        is_unlike &= rows.size > 0
        return is_unlike if is_unlike.any() else None

    def unlike_rows_nodes(self, graph: Graph, scores: str) -> str:
        """`unlike_rows` as nodes of a graph."""
        assert self.limits is not None
        op = graph.op
        bottom = op("ReduceMin", scores, [1], keepdims=0)
        top = op("ReduceMax", scores, [1], keepdims=0)
        size = op("Max", op("Neg", bottom), top)
        signs = [
            op("Less", bottom, self.limits.floor),
            op("Greater", top, self.limits.ceiling),
            op("Less", size, self.limits.least_size),
        ]
        if not self.limits.has_negative:
            signs.append(op("Less", graph.row_sums(op("Sign", scores)), 0.0))
        if not self.limits.has_within_unit:
            signs.append(op("And", op("GreaterOrEqual", bottom, 0.0), op("LessOrEqual", top, 1.0)))
        has_sign = reduce(lambda first, other: op("Or", first, other), signs)
        return op("And", has_sign, op("Greater", size, 0.0))


def _count_like_probabilities(rows: _Rows) -> tuple[int, int]:
    """The rows from 0 to 1 with a likely label, and the same plus all rows outside 0 to 1."""
    n_like_probabilities = int(np.sum(rows.is_within_unit & (rows.top > _LIKELY)))
    return n_like_probabilities, n_like_probabilities + int(np.sum(~rows.is_within_unit))


def _rounded_down(value: float, decimals: int) -> float:
    # Single precision may hold a round number as a little less, which must not cost a step.
    steps = math.floor(round(value * 10.0**decimals, 4))
    return round(steps / 10.0**decimals, max(decimals, 0))


def _doubled_to(margin: float, needed: float) -> float:
    while margin < needed:
        margin *= 2
    return margin
