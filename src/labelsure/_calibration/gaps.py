"""Scores that are missing: those cut off by keeping the top few, and whole rows of zeros."""

import attrs
import numpy as np
from scipy import sparse

from labelsure._contracts.exceptions import GuaranteeError
from labelsure._runtime.stored import stored
from labelsure._tables.cells import in_blocks
from labelsure._tables.containers import count_rows
from labelsure._tables.shapes import Bools, Cells, Data, Ints

_FEWEST_ROWS_TO_SHOW_A_CUT = 10


@stored("gaps", "fewest", "has_blank")
@attrs.frozen
class Gaps:
    """Of the calibration rows: the `fewest` scores above 0 in any, but for those with none."""

    fewest: int = 0
    has_blank: bool = True

    @classmethod
    def of(cls, scores: Data) -> "Gaps":
        counts = _counts(scores)
        return cls(int(counts[counts > 0].min(initial=counts.max())), not counts.all())

    def require_as_many(self, scores: Data, was_sparse: bool) -> None:
        """A dense table may hold true zeros, so there only a cut at one rank is told."""
        is_newly_sparse = sparse.issparse(scores) and not was_sparse
        is_short = count_rows(scores) < _FEWEST_ROWS_TO_SHOW_A_CUT
        if not is_newly_sparse and (is_short or _counts(scores[:1])[0] >= self.fewest):
            return
        counts = (counts := _counts(scores))[counts > 0]
        if not len(counts) or (usual := int(np.median(counts))) >= self.fewest:
            return
        if is_newly_sparse or (len(counts) >= _FEWEST_ROWS_TO_SHOW_A_CUT and not np.ptp(counts)):
            raise GuaranteeError(
                f"These scores are cut: a row has about {usual:,} above 0, and each calibration "
                f"row had at least {self.fewest:,}. The others would count as 0, which voids the "
                "promise. Give all the scores, or fit on scores that are cut in the same way."
            )

    def blank_rows(self, scores: Data) -> Bools | None:
        """The rows of zeros, as an outage gives, if there are any and calibration had none."""
        if self.has_blank or (not sparse.issparse(scores) and _table(scores)[:, 0].all()):
            return None
        is_blank = _counts(scores) == 0
        return is_blank if is_blank.any() else None


def _table(scores: Data) -> Cells:
    return scores if sparse.issparse(scores) else np.asarray(scores).reshape(len(scores), -1)


def _counts(scores: Data) -> Ints:
    if not sparse.issparse(table := _table(scores)) and table.min() > 0:
        return np.full(len(table), table.shape[1])
    return np.asarray(in_blocks(lambda block: (block > 0).sum(axis=1), table))
