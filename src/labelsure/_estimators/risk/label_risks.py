"""A threshold for each label's own recall or precision. It is NaN where none can be shown."""

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.bounds import anchored_shares, binomial, fallback
from labelsure._calibration.remembering import remembering
from labelsure._calibration.scores import misses_allowed, tie_floor, with_float32_margin
from labelsure._estimators.risk.tested import GRID
from labelsure._inputs.ancestry import Ancestry
from labelsure._runtime.stored import stored
from labelsure._tables.cells import as_sparse, cut, row_blocks, values_at, without
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

_GRID = GRID[:-1]


@stored("label-recalls", "proba", "counts", "n_rows")
@attrs.frozen(eq=False)
class LabelRecalls:
    """`proba` has an ascending run for each label: the scores of its `counts` positives."""

    proba: Floats
    counts: Ints
    n_rows: int

    safe_threshold = -np.inf

    @classmethod
    def of(cls, proba: Cells, Y: Cells, float32: bool) -> "LabelRecalls":
        scores = values_at(proba, Y := as_sparse(Y)).astype(np.float64)
        scores = -with_float32_margin(-scores[np.lexsort((scores, Y.indices))], float32)
        return cls(scores, np.bincount(Y.indices, minlength=Y.shape[1]), Y.shape[0])

    def without_rows(self) -> "LabelRecalls":
        return LabelRecalls(np.empty(0), 0 * self.counts, 0)

    @remembering
    def thresholds(self, levels: Floats, confidence: float | None) -> Floats:
        """The r-th lowest score of a label's positives, which misses a share Beta(r, n + 1 - r)."""
        if confidence is None:
            ranks = misses_allowed(self.counts, levels)
        else:
            ranks = np.zeros_like(self.counts)
            for bit in reversed(range(int(self.counts.max()).bit_length())):
                trial = ranks + (1 << bit)
                passes = binomial(trial - 1, self.counts, levels) <= 1 - confidence
                ranks = np.where(passes, trial, ranks)
        positions = self.counts.cumsum() - self.counts + ranks - 1
        thresholds = np.full(len(ranks), np.nan)
        thresholds[ranks > 0] = tie_floor(self.proba[positions[ranks > 0]])
        return thresholds


@stored("label-precisions", "predicted", "wrong", "n_rows")
@attrs.frozen(eq=False)
class LabelPrecisions:
    """Sparse (d, thresholds): the cells that each threshold is the first to predict."""

    predicted: Cells
    wrong: Cells
    n_rows: int

    safe_threshold = np.inf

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

    @remembering
    def _passing(self, levels: Floats, confidence: float) -> tuple[Ints, Bools]:
        """The labels that might pass a test, and which thresholds of the grid each passed."""
        hopeful = np.flatnonzero((1 - levels) ** self.counts <= 1 - confidence)
        passed = np.zeros((len(hopeful), len(_GRID)), dtype=bool)
        for block in row_blocks(hopeful[:, None], len(_GRID)):
            labels = hopeful[block]
            wrong, predicted = (t[labels].toarray().cumsum(1) for t in (self.wrong, self.predicted))
            risks = levels[labels, None]
            shares = (1 - confidence) * anchored_shares(1 - _GRID, risks)
            passed[block] = fallback(binomial(wrong, predicted, risks), shares)
        return hopeful, passed

    @remembering
    def thresholds(self, levels: Floats, confidence: float, floors: Floats | float = 0.0) -> Floats:
        """The lowest that passed, of those that reach `floors`."""
        (labels, passed), grid = self._passing(levels, confidence), tie_floor(_GRID)
        is_usable = passed & (grid >= np.broadcast_to(floors, levels.shape)[labels, None])
        thresholds = np.full(len(levels), np.nan)
        thresholds[labels] = np.fmin.reduce(np.where(is_usable, grid, np.nan), axis=1)
        return thresholds

    def rising(self, levels: Floats, confidence: float, ancestry: Ancestry) -> Floats:
        """Thresholds of which none is below a parent's, so that no child is predicted alone.

        To withdraw a child afterwards would leave rows whose precision was never tested.
        """
        floors = np.zeros(len(levels))
        while True:
            thresholds = self.thresholds(levels, confidence, floors)
            own = np.nan_to_num(thresholds, nan=np.inf)
            if np.array_equal(floors := ancestry.lowered(own[None])[0], own):
                return thresholds
