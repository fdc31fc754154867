"""Thresholds from a grid, for any loss: learn then test (Angelopoulos et al., 2021)."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.curves import Curve, anchored_shares, passing
from labelsure._calibration.scores import tie_floor
from labelsure._estimators.risk.losses import RowLoss
from labelsure._inputs.ancestry import Ancestry
from labelsure._runtime.stored import stored
from labelsure._tables.cells import as_sparse, cut, row_blocks, values_at, without
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

# Fixed in advance, from strict to lenient: a grid drawn from the calibration rows would be a leak.
GRID = np.concatenate([[0.9999, 0.999, 0.995], np.arange(99, -1, -1) / 100])
_GRID = GRID[:-1]
_FEWEST_ROWS_TO_QUOTE = 20


@stored(
    "precision-curve", "thresholds", "counted", "lost", "n_rows", "rises", "losses", "is_binary"
)
@attrs.frozen(eq=False)
class TestedCurve:
    """At `thresholds[i]`, `counted[i]` rows count, and they lose `lost[i]` in all.

    `losses[i]` has each row's, unless they are binary. With `rises`, the first answer is safe:
    no label or, if the thresholds go up, every label.
    """

    thresholds: Floats
    counted: Floats
    lost: Floats
    n_rows: int
    rises: bool = True
    losses: Any = None
    is_binary: bool = False

    runs = (-GRID,)  # It keeps no scores, and coarse ones tie at the grid.

    @classmethod
    def of(cls, loss: RowLoss, proba: Cells, Y: Cells, unknown: Cells) -> "TestedCurve":
        counted, lost = np.zeros((2, len(GRID)))
        kept = []
        for ranked in loss.ranked(proba, Y, unknown, tie_floor(GRID)):
            losses = np.ascontiguousarray(ranked.losses.T)
            if sparse.issparse(proba):  # Its last threshold, 0, would predict every label.
                losses[-1] = np.nan
            counted += (losses == losses).sum(axis=1)
            lost += np.nansum(losses, axis=1)
            if not loss.is_binary:
                kept.append(losses.astype(np.float32))
        shuffled = np.random.default_rng(0).permutation(Y.shape[0])
        by_rows = np.hstack(kept).take(shuffled, axis=1) if kept else None
        way = slice(None, None, -1 if loss.falls else 1)
        curve = GRID[way], counted[way], lost[way], Y.shape[0], loss.rises or loss.falls
        return cls(*curve, by_rows if by_rows is None else by_rows[way], loss.is_binary)

    @property
    def safe_threshold(self) -> float:
        return np.inf if self.thresholds[0] else -np.inf

    def without_rows(self) -> "TestedCurve":
        return TestedCurve(self.thresholds, 0 * self.counted, 0 * self.lost, 0, self.rises)

    @property
    def least_loss(self) -> float:
        enough = self.counted >= _FEWEST_ROWS_TO_QUOTE
        return float((self.lost[enough] / self.counted[enough]).min(initial=1))

    def threshold(self, significance: float, confidence: float) -> float | None:
        """The boldest that passes or, if no answer is safe, that of least loss."""
        passed = np.flatnonzero(self.passing(significance, 1 - confidence))
        if not len(passed):
            return None
        best = -1 if self.rises else np.argmin(self.lost[passed] / self.counted[passed])
        return float(tie_floor(self.thresholds[passed[best]]))

    def passing(self, risk: float, error_rate: float) -> Bools:
        def units(step: int) -> tuple[Floats, Floats]:
            losses = self.losses[step].astype(np.float64)
            return losses, 1.0 * (losses == losses)

        curve = Curve(self.lost, self.counted, None if self.losses is None else units)
        doubts = 1 - self.thresholds if self.thresholds[0] else self.thresholds
        return passing([(curve, risk)], error_rate * anchored_shares(doubts, risk), error_rate / 2)


@stored("label-precisions", "predicted", "wrong", "n_rows")
@attrs.frozen(eq=False)
class LabelPrecisions:
    """Sparse (d, thresholds): the cells that each threshold is the first to predict."""

    predicted: Cells
    wrong: Cells
    n_rows: int

    safe_threshold = np.inf
    runs = (-GRID,)

    @classmethod
    def of(cls, proba: Cells, Y: Cells, unknown: Cells) -> "LabelPrecisions":
        grid, shape = tie_floor(_GRID), (Y.shape[1], len(_GRID))
        predicted = wrong = sparse.csr_array(shape, dtype=np.int64)
        for rows in row_blocks(proba):
            p, y, hidden = cut(rows, proba, Y, unknown)
            p = as_sparse(without(p, hidden))
            kept = p.data >= grid[-1]
            cells = p.indices[kept], np.searchsorted(-grid, -p.data[kept])
            absent = 1 - values_at(y, p)[kept].astype(np.int64)
            predicted = predicted + sparse.csr_array((np.ones_like(absent), cells), shape)
            wrong = wrong + sparse.csr_array((absent, cells), shape)
        return cls(predicted, wrong, Y.shape[0])

    def without_rows(self) -> "LabelPrecisions":
        return LabelPrecisions(0 * self.predicted, 0 * self.wrong, 0)

    @property
    def counts(self) -> Ints:
        return np.asarray((self.predicted - self.wrong).sum(axis=1))

    def thresholds(self, levels: Floats, confidence: float, ancestry: Ancestry | None) -> Floats:
        """The lowest that passed, or NaN. None is below a parent's, so no child is predicted alone.

        To withdraw a child afterwards would leave rows whose precision was never tested.
        """
        hopeful = np.flatnonzero((1 - levels) ** self.counts <= 1 - confidence)
        passed, grid = np.zeros((len(hopeful), len(_GRID)), dtype=bool), tie_floor(_GRID)
        for block in row_blocks(hopeful[:, None], len(_GRID)):
            labels = hopeful[block]
            curve = Curve(*(t[labels].toarray().cumsum(1) for t in (self.wrong, self.predicted)))
            shares = (1 - confidence) * anchored_shares(1 - _GRID, risks := levels[labels, None])
            passed[block] = passing([(curve, risks)], shares, 1 - confidence)
        floors, thresholds = np.zeros(len(levels)), np.full(len(levels), np.nan)
        while True:
            is_usable = passed & (grid >= floors[hopeful, None])
            thresholds[hopeful] = np.fmin.reduce(np.where(is_usable, grid, np.nan), axis=1)
            own = np.nan_to_num(thresholds, nan=np.inf)
            if not ancestry or np.array_equal(floors := ancestry.lowered(own[None])[0], own):
                return thresholds
