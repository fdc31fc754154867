"""A quantile of the errors |y - p| for each label's negatives, and for its positives."""

import attrs
import numpy as np

from labelsure._calibration.scores import misses_allowed, tie_ceiling, with_float32_margin
from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.stored import stored


@stored("label-errors", "errors", "counts")
@attrs.frozen(eq=False)
class LabelErrors:
    """`errors` has an ascending run for each cell of `counts`: (d, 2), by label and true value."""

    errors: Floats
    counts: Ints

    @classmethod
    def of(cls, proba: Floats, Y: Ints, float32: bool) -> "LabelErrors":
        columns = zip(with_float32_margin(np.abs(Y - proba), float32).T, Y.T, strict=True)
        runs = [np.sort(errors[y == value]) for errors, y in columns for value in (0, 1)]
        return cls(np.concatenate(runs), np.reshape(list(map(len, runs)), (-1, 2)))

    @property
    def n_rows(self) -> int:
        return int(self.counts[0].sum())

    def without_rows(self) -> "LabelErrors":
        return LabelErrors(np.empty(0), 0 * self.counts)

    def thresholds(self, levels: Floats) -> Floats:
        """(d, 2): the largest error that conforms. It is infinite where the rows are too few."""
        ranks = misses_allowed(self.counts, levels)
        positions = self.counts.cumsum().reshape(-1, 2) - ranks
        thresholds = np.full(ranks.shape, np.inf)
        thresholds[ranks > 0] = tie_ceiling(self.errors[positions[ranks > 0]])
        return thresholds
