"""A loss that is not monotone, along a grid: Learn then Test (Angelopoulos et al., 2021)."""

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from labelsure._data.splits import shuffled_groups
from labelsure._runtime.stored import stored
from labelsure._scoring.losses import RowLoss
from labelsure._stats.betting import BettingTests, UnitCounts
from labelsure._stats.binomial import BinomialTests
from labelsure._stats.fallback import StepTests, fallback_test
from labelsure._stats.start_weights import weights_near_level
from labelsure._stats.ties import tie_floor
from labelsure._tables.shapes import Bools, Cells, Floats

# The thresholds, from high to low. They are fixed in advance, since a grid that was drawn from the
# calibration rows would void the test.
GRID = np.concatenate([[0.9999, 0.999, 0.995], np.arange(99, -1, -1) / 100])

# The mean loss of fewer rows is too noisy to quote in a message.
_FEWEST_ROWS_TO_QUOTE = 20
# Alpha is spread over several starts, so a run seldom holds more than this share of it.
_USUAL_SHARE_OF_ALPHA = 0.5


@stored(
    "precision-curve", "thresholds", "counted", "lost", "n_rows", "rises", "losses", "is_binary"
)
@attrs.frozen(eq=False)
class GridCurve:
    """The calibration rows' losses at each threshold of the grid, in the order of the test.

    Attributes
    ----------
    thresholds : (steps,)
        From high to low or, if predicting every label is the safe answer, from low to high.
    counted, lost : (steps,)
        How many rows count, and the sum of their losses.
    rises : bool
        Whether the path starts from a safe answer, so that a later step is a bolder one.
    losses : (steps, n_rows) or None
        Each row's, in a random order, and NaN where it does not count. Binary losses need none.
    """

    thresholds: Floats
    counted: Floats
    lost: Floats
    n_rows: int
    rises: bool = True
    losses: NDArray[np.float32] | None = None
    is_binary: bool = False

    runs = (-GRID,)  # It keeps no scores, and coarse ones tie at the grid.

    @classmethod
    def of(cls, loss: RowLoss, proba: Cells, Y: Cells, unknown: Cells) -> "GridCurve":
        n_rows = Y.shape[0]
        counted = np.zeros(len(GRID))
        lost = np.zeros(len(GRID))
        blocks = []
        for ranked in loss.ranked(proba, Y, unknown, tie_floor(GRID)):
            block = np.ascontiguousarray(ranked.losses.T)
            if sparse.issparse(proba):  # The last threshold, 0, would predict every label.
                block[-1] = np.nan
            counted += (~np.isnan(block)).sum(axis=1)
            lost += np.nansum(block, axis=1)
            if not loss.is_binary:
                blocks.append(block.astype(np.float32))

        path = slice(None, None, -1 if loss.falls else 1)
        losses = None
        if blocks:
            bet_order = shuffled_groups(np.arange(n_rows), proba)
            losses = np.hstack(blocks).take(bet_order, axis=1)[path]
        return cls(
            thresholds=GRID[path],
            counted=counted[path],
            lost=lost[path],
            n_rows=n_rows,
            rises=loss.rises or loss.falls,
            losses=losses,
            is_binary=loss.is_binary,
        )

    def without_rows(self) -> "GridCurve":
        zeros = np.zeros(len(self.thresholds))
        return GridCurve(self.thresholds, counted=zeros, lost=zeros, n_rows=0, rises=self.rises)

    @property
    def _starts_with_every_label(self) -> bool:
        return bool(self.thresholds[0] == 0)

    @property
    def safe_threshold(self) -> float:
        return -np.inf if self._starts_with_every_label else np.inf

    @property
    def least_loss(self) -> float:
        """The lowest mean loss at any threshold."""
        has_enough = self.counted >= _FEWEST_ROWS_TO_QUOTE
        mean_losses = self.lost[has_enough] / self.counted[has_enough]
        return float(mean_losses.min(initial=1))

    def loss_at(self, thresholds: Floats) -> tuple[float, float]:
        """The sum of the losses at the one threshold, and the rows that count."""
        threshold = thresholds.item()
        if np.isinf(threshold):  # The safe answer is not on the grid.
            return 0, 0
        step = np.argmin(np.abs(self.thresholds - threshold))
        return self.lost[step], self.counted[step]

    def threshold_with_confidence(self, level: float, alpha: float) -> float | None:
        """The boldest threshold that passes or, if no answer is safe, that of least loss.

        It is None if none passes.
        """
        passing_steps = np.flatnonzero(self.passing(level, alpha))
        if len(passing_steps) == 0:
            return None
        if self.rises:
            step = passing_steps[-1]
        else:
            mean_losses = self.lost[passing_steps] / self.counted[passing_steps]
            step = passing_steps[np.argmin(mean_losses)]
        return float(tie_floor(self.thresholds[step]))

    def passing(self, level: float, alpha: float) -> Bools:
        """(steps,): where H0, that the mean loss is above `level`, is rejected."""
        # The model's own chance of being wrong about a cell at the threshold.
        if self._starts_with_every_label:
            error_chances = self.thresholds
        else:
            error_chances = 1 - self.thresholds
        weights = weights_near_level(error_chances, level)
        return fallback_test([self._tests(level, alpha)], weights, alpha)

    def _tests(self, level: float, alpha: float) -> StepTests:
        losses = self.losses
        if losses is None:
            return BinomialTests(self.lost, self.counted, level)

        def units_at(step: int) -> UnitCounts:
            # Where the sample itself misses the level, the test fails, so no row need be read.
            if self.lost[step] >= level * self.counted[step]:
                return UnitCounts(np.empty(0), np.empty(0))
            is_counted = ~np.isnan(losses[step])
            counted_losses = losses[step][is_counted].astype(np.float64)
            return UnitCounts(counted_losses, np.ones(len(counted_losses)))

        return BettingTests(units_at, level, tuned_for=_USUAL_SHARE_OF_ALPHA * alpha)
