"""A quantile of the errors |y - p| for each label's negatives, and for its positives."""

from typing import Any

import attrs
import numpy as np

from labelsure._calibration.scores import misses_allowed, tie_ceiling, with_float32_margin
from labelsure._runtime.stored import stored
from labelsure._tables.cells import cut, row_blocks
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

_MOST_DOUBLES = 1 << 23  # Past it, errors are rounded up to single precision.


@stored("label-errors", "errors", "counts")
@attrs.frozen(eq=False)
class LabelErrors:
    """`errors` has an ascending run for each cell of `counts`: (d, 2), by label and true value."""

    errors: Any
    counts: Ints

    @classmethod
    def of(cls, proba: Cells, Y: Ints, unknown: Bools | None, float32: bool) -> "LabelErrors":
        known = len(Y) - (0 if unknown is None else unknown.sum(axis=0))
        counts = np.column_stack([known - Y.sum(axis=0), Y.sum(axis=0)])
        errors = np.empty(counts.sum(), np.float32 if Y.size > _MOST_DOUBLES else np.float64)
        start = 0
        for labels in row_blocks(Y.T):
            p, y, hidden = cut(labels, proba.T, Y.T, None if unknown is None else unknown.T)
            own = with_float32_margin(np.abs(y - p), float32)
            own = own if hidden is None else np.where(hidden, np.inf, own)
            runs = np.hstack([np.sort(np.where(y == value, own, np.inf)) for value in (0, 1)])
            runs = runs[runs < np.inf]
            kept = runs.astype(errors.dtype)
            kept[kept < runs] = np.nextafter(kept[kept < runs], np.inf)
            errors[start : (start := start + len(kept))] = kept
        return cls(errors, counts)

    @property
    def n_rows(self) -> int:
        return int(self.counts[0].sum())

    @property
    def runs(self) -> list[Floats]:
        runs = np.split(self.errors.astype(float), self.counts.cumsum()[:-1])
        return runs[::2] + runs[1::2]

    def without_rows(self) -> "LabelErrors":
        return LabelErrors(np.empty(0), 0 * self.counts)

    def thresholds(self, levels: Floats) -> Floats:
        """(d, 2): the largest error that conforms. It is infinite where the rows are too few."""
        ranks = misses_allowed(self.counts, levels)
        positions = self.counts.cumsum().reshape(-1, 2) - ranks
        thresholds = np.full(ranks.shape, np.inf)
        thresholds[ranks > 0] = tie_ceiling(self.errors[positions[ranks > 0]].astype(np.float64))
        return thresholds
