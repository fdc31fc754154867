"""Scores that are missing: those cut off by keeping the top few, and whole rows of zeros."""

import attrs
import numpy as np
from scipy import sparse

from labelsure._plugins.exceptions import GuaranteeError, GuaranteeWarning
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._tables.cells import in_blocks, stored_cells
from labelsure._tables.shapes import Bools, Cells, Data, Ints

_MANY = 20
_COARSEST_ROUNDING = 0.015


@stored("gaps", "fewest", "usual", "has_blank")
@attrs.frozen
class Gaps:
    """The `fewest` and the `usual` number of scores above 0, in calibration rows that had any."""

    fewest: int = 0
    usual: int = 0
    has_blank: bool = True

    @classmethod
    def of(cls, scores: Data) -> "Gaps":
        counts = _counts(_table(scores))
        scored = counts[counts > 0] if counts.any() else counts
        return cls(int(scored.min()), int(np.median(scored)), not counts.all())

    def require_as_many(self, scores: Data, was_sparse: bool) -> None:
        """Zeros that rounding explains are let through, and so are a few in a dense table."""
        table, is_newly_sparse = _table(scores), not was_sparse and sparse.issparse(scores)
        if not is_newly_sparse and np.count_nonzero(stored_cells(table[:1]) > 0) >= self.usual:
            return
        if not len(counts := (counts := _counts(table))[counts > 0]):
            return
        usual = int(np.median(counts))
        is_short = is_newly_sparse and usual < self.fewest
        if is_short or (2 * usual <= self.usual and self._looks_cut(table, counts)):
            raise GuaranteeError(
                f"These scores are cut: a row has about {usual:,} above 0, and a calibration row "
                f"had about {self.usual:,}. The others would count as 0, which voids the promise. "
                "Give all the scores, or fit on scores that are cut in the same way."
            )

    def _looks_cut(self, table: Cells, counts: Ints) -> bool:
        """At one rank, or at a score that no rounding would take to 0."""
        cells = stored_cells(table)
        kept = np.unique(cells[cells > 0]).astype(np.float64)
        is_graded = len(kept) > _MANY and len(counts) >= _MANY / 2
        if is_graded and not np.ptp(counts) and (counts[0] > 1 or self.fewest > 1):
            return True
        is_rounded = abs(kept - kept.round(4)).max() < 1e-7
        is_unexplained = not is_rounded or (is_graded and kept[0] > _COARSEST_ROUNDING)
        return bool(is_unexplained and (self.fewest - counts).sum() >= _MANY)

    def blank_rows(self, scores: Data) -> Bools | None:
        """The rows of zeros, as an outage gives, if there are any and calibration had none."""
        if self.has_blank:
            return None
        table = _table(scores)
        if isinstance(table, np.ndarray) and np.count_nonzero(table[:, 0]) == len(table):
            return None
        is_blank = _counts(table) == 0
        return is_blank if is_blank.any() else None


def warn_of_blank_rows(is_blank: Bools) -> None:
    """For answers that send nothing to a person. A model may truly have found nothing."""
    warn(
        f"{is_blank.sum():,} of these rows have a score of 0 for every label, and no calibration "
        "row had. If the model gave no output for them, have a person label them.",
        GuaranteeWarning,
    )


def _table(scores: Data) -> Cells:
    if (type(scores) is np.ndarray and scores.ndim == 2) or sparse.issparse(scores):
        return scores
    return np.asarray(scores).reshape(len(scores), -1)


def _counts(table: Cells) -> Ints:
    if sparse.issparse(table):
        return np.asarray(in_blocks(lambda block: (block > 0).sum(axis=1), table))
    # NumPy compares half precision slowly, and the same bits as an integer have the same sign.
    is_scored = (table.view(np.int16) if table.dtype == np.float16 else table) > 0
    return np.full(len(table), table.shape[1]) if is_scored.all() else is_scored.sum(axis=1)
