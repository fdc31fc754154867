"""The recall or the precision of each label, with a threshold for each.

The promise is about each label taken alone, so each label's path has the whole of alpha.
"""

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.risk.grid import GRID
from labelsure._data.ancestry import Ancestry
from labelsure._runtime.stored import stored
from labelsure._stats.binomial import BinomialTests, OneMoreErrorTests
from labelsure._stats.fallback import fallback_test, fixed_sequence_test
from labelsure._stats.start_weights import weights_near_level
from labelsure._stats.ties import tie_floor, with_float32_margin
from labelsure._tables.cells import (
    as_sparse,
    row_blocks,
    row_of_cells,
    take_from_each,
    values_at,
    zero_unknown,
)
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

# Without the threshold of 0, which would predict the cells that a sparse table leaves out.
_POSITIVE_GRID = GRID[:-1]


@stored("label-recalls", "proba", "counts", "n_rows")
@attrs.frozen(eq=False)
class LabelRecalls:
    """The scores of each label's positives.

    `proba` has an ascending run for each label, one after another, and `counts` their lengths.
    """

    proba: Floats
    counts: Ints
    n_rows: int

    safe_threshold = -np.inf

    @classmethod
    def of(cls, proba: Cells, Y: Cells, float32: bool) -> "LabelRecalls":
        n_rows, n_labels = Y.shape
        true_cells = as_sparse(Y)
        labels = true_cells.indices
        scores = values_at(proba, true_cells).astype(np.float64)
        scores = scores[np.lexsort((scores, labels))]
        lowered_scores = -with_float32_margin(-scores, float32)
        return cls(lowered_scores, np.bincount(labels, minlength=n_labels), n_rows)

    def without_rows(self) -> "LabelRecalls":
        return LabelRecalls(np.empty(0), np.zeros_like(self.counts), 0)

    @property
    def runs(self) -> list[Floats]:
        return np.split(-self.proba, self.counts.cumsum()[:-1])

    def loss_at(self, thresholds: Floats) -> tuple[float, float]:
        """The positives that these thresholds miss, and all the positives."""
        is_missed = self.proba < np.repeat(thresholds, self.counts)
        return is_missed.sum(), len(self.proba)

    def thresholds_at_ranks(self, ranks: Ints) -> Floats:
        """(d,): the r-th lowest score of each label's positives, or NaN where r is 0."""
        run_starts = self.counts.cumsum() - self.counts
        positions = run_starts + ranks - 1
        has_rank = ranks > 0
        thresholds = np.full(len(ranks), np.nan)
        thresholds[has_rank] = tie_floor(self.proba[positions[has_rank]])
        return thresholds

    def thresholds_with_confidence(self, levels: Floats, alpha: float) -> Floats:
        """(d,): each label's highest threshold that passes, or NaN if none does.

        H0 is that the threshold misses more than the level's share of the label's positives. Step
        k is the threshold that misses k calibration positives: the (k + 1)-th lowest score.
        """
        tests = OneMoreErrorTests(self.counts, levels)
        n_steps = int(self.counts.max())
        n_passed = fixed_sequence_test([tests], 0, n_steps, np.full(len(levels), alpha))
        return self.thresholds_at_ranks(n_passed)


@stored("label-precisions", "predicted", "wrong", "n_rows")
@attrs.frozen(eq=False)
class LabelPrecisions:
    """Each label's cells along the grid, as two sparse (d, thresholds) tables.

    `predicted` counts the cells that each threshold is the first to predict, and `wrong` those of
    them that are false.
    """

    predicted: sparse.csr_array
    wrong: sparse.csr_array
    n_rows: int

    safe_threshold = np.inf
    runs = (-GRID,)  # It keeps no scores, and coarse ones tie at the grid.

    @classmethod
    def of(cls, proba: Cells, Y: Cells, unknown: Cells) -> "LabelPrecisions":
        n_rows, n_labels = Y.shape
        grid = tie_floor(_POSITIVE_GRID)
        shape = (n_labels, len(grid))
        predicted = sparse.csr_array(shape, dtype=np.int64)
        wrong = sparse.csr_array(shape, dtype=np.int64)
        for rows in row_blocks(proba):
            block_proba, block_truth, block_unknown = take_from_each(rows, proba, Y, unknown)
            scores = as_sparse(zero_unknown(block_proba, block_unknown))
            reaches_grid = scores.data >= grid[-1]
            labels = scores.indices[reaches_grid]
            steps = np.searchsorted(-grid, -scores.data[reaches_grid])
            is_false = 1 - values_at(block_truth, scores)[reaches_grid].astype(np.int64)

            # Entries in the same place add up.
            predicted += sparse.csr_array((np.ones_like(is_false), (labels, steps)), shape)
            wrong += sparse.csr_array((is_false, (labels, steps)), shape)
        return cls(predicted, wrong, n_rows)

    def without_rows(self) -> "LabelPrecisions":
        return LabelPrecisions(0 * self.predicted, 0 * self.wrong, 0)

    @property
    def counts(self) -> Ints:
        """(d,): each label's positives that reach the grid."""
        return np.asarray((self.predicted - self.wrong).sum(axis=1))

    def loss_at(self, thresholds: Floats) -> tuple[float, float]:
        """The false cells that these thresholds predict, and all that they predict."""

        def count(cells: sparse.csr_array) -> float:
            is_predicted = _POSITIVE_GRID[cells.indices] >= thresholds[row_of_cells(cells)]
            return float(cells.data[is_predicted].sum())

        return count(self.wrong), count(self.predicted)

    def thresholds_with_confidence(
        self, levels: Floats, alpha: float, ancestry: Ancestry | None
    ) -> Floats:
        """(d,): each label's lowest threshold that passes, or NaN if none does.

        H0 is that more than the level's share of the label's predicted cells are false. In a
        hierarchy, no threshold is below a parent's, so that no child is predicted alone. To
        withdraw a child afterwards would leave rows whose precision was never tested.
        """
        # The other labels have too few positives to pass even without an error.
        hopeful_labels = np.flatnonzero((1 - levels) ** self.counts <= alpha)
        passed = self._passing(hopeful_labels, levels, alpha)

        grid = tie_floor(_POSITIVE_GRID)
        thresholds = np.full(len(levels), np.nan)
        floors = np.zeros(len(levels))
        # A raised threshold may raise those of its children, so this repeats until none moves.
        while True:
            is_usable = passed & (grid >= floors[hopeful_labels, np.newaxis])
            usable_thresholds = np.where(is_usable, grid, np.nan)
            thresholds[hopeful_labels] = np.fmin.reduce(usable_thresholds, axis=1)
            if not ancestry:
                return thresholds
            in_effect = np.nan_to_num(thresholds, nan=np.inf)
            floors = ancestry.lowered(in_effect[np.newaxis])[0]
            if np.array_equal(floors, in_effect):
                return thresholds

    def _passing(self, labels: Ints, levels: Floats, alpha: float) -> Bools:
        """(labels, thresholds): which pass. It works in blocks, since labels may be very many."""
        passed = np.zeros((len(labels), len(_POSITIVE_GRID)), dtype=bool)
        for block in row_blocks(passed):
            block_labels = labels[block]
            block_levels = levels[block_labels, np.newaxis]
            n_wrong = self.wrong[block_labels].toarray().cumsum(axis=1)
            n_predicted = self.predicted[block_labels].toarray().cumsum(axis=1)
            tests = BinomialTests(n_wrong, n_predicted, block_levels)
            weights = weights_near_level(1 - _POSITIVE_GRID, block_levels)
            passed[block] = fallback_test([tests], weights, alpha)
        return passed
