"""What each step of a path does with each row, before any label is looked at."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelsure._tables.cells import in_blocks, padded_rows, row_of_cells, values_at
from labelsure._tables.shapes import Bools, Cells, Floats


class DecisionScores(NamedTuple):
    """A cell is decided without a person once a step's threshold reaches its score.

    A *cell* is one label of one row. When decided, it gets the tag if `tags` has it, and otherwise
    it is dropped. Until then a person decides it. So each step decides all that earlier steps do.

    `tags` is (n, d). `scores` is (n,) if all cells of a row are decided together. Otherwise it is
    (n, d), and may be sparse.
    """

    tags: sparse.csr_array
    scores: Cells

    @property
    def is_by_row(self) -> bool:
        return bool(self.scores.ndim == 1)

    def of_cells(self, cells: sparse.csr_array) -> Floats:
        """The score of each stored cell of an (n, d) table."""
        if self.is_by_row:
            return np.asarray(self.scores[row_of_cells(cells)])
        return values_at(self.scores, cells)

    def of_rows(self) -> Floats:
        """For each row, the threshold from which none of its cells needs a person."""
        if self.is_by_row:
            return np.asarray(self.scores)
        return np.asarray(in_blocks(lambda block: padded_rows(block).max(axis=1), self.scores))

    def withholding(self, is_withheld: Bools | None) -> "DecisionScores":
        """No step decides these rows or, where cells are decided one by one, their tags."""
        if is_withheld is None:
            return self
        scores = self.scores.copy()
        if self.is_by_row:
            scores[is_withheld] = np.inf
        else:
            rows, labels = self.tags.nonzero()
            in_withheld_row = is_withheld[rows]
            scores[rows[in_withheld_row], labels[in_withheld_row]] = np.inf
        return DecisionScores(self.tags, scores)
