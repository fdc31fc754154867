"""A monotone loss along every threshold: risk-controlling prediction sets (Bates et al., 2021).

The path leads from the safe answer to the boldest one. At each *step*, the threshold passes one
more cell that adds to its row's loss. No row's loss ever falls along the path, so the thresholds
that break the level all lie beyond those that keep it, and one fixed sequence tests them all. That
is also why the steps may lie at the calibration rows' own scores.
"""

from typing import NamedTuple

import attrs
import numpy as np

from labelsure._data.splits import shuffled_groups
from labelsure._plugins.optional import HasMissCosts, offers
from labelsure._runtime.stored import stored
from labelsure._scoring.losses import RowLoss
from labelsure._stats.betting import BettingTests, UnitCounts
from labelsure._stats.binomial import BinomialTests
from labelsure._stats.fallback import StepTests, fixed_sequence_test
from labelsure._stats.ties import tie_floor, with_float32_margin
from labelsure._tables.cells import as_sparse, row_of_cells, values_at
from labelsure._tables.shapes import Cells, Floats, Ints


class _LossChanges(NamedTuple):
    """Once the threshold is past `steps[i]`, the loss of row `rows[i]` grows by `costs[i]`.

    `safe_losses` has each row's loss at the safe answer, and NaN if the row does not count.
    """

    steps: Floats
    costs: Floats
    rows: Ints
    safe_losses: Floats


@stored(
    "recall-curve", "n_rows", "rises", "rows", "is_binary",
    proba="steps", lost="added_loss", floors="safe_losses",
)  # fmt: skip
@attrs.frozen(eq=False)
class MonotoneCurve:
    """The exact sum of the calibration rows' losses, from the safe answer to the boldest one.

    Attributes
    ----------
    steps : (steps,), ascending
        The probabilities at which the sum grows. If the loss `rises` as labels are added, the path
        leads to lower thresholds, and these are minus the probabilities.
    added_loss : (steps,)
        What the rows lose in all, beyond `safe_losses`, once the threshold is past each step.
    n_rows : int
        The rows that count.
    safe_losses : (n_rows,)
        Each row's loss at the safe answer. Without `rows`, zeros are left out.
    rows : (steps,) or None
        The row whose loss grows at each step. Only a test with a confidence needs them.
    """

    steps: Floats
    added_loss: Floats
    n_rows: int
    rises: bool = False
    safe_losses: Floats = attrs.Factory(lambda: np.zeros(0))
    rows: Ints | None = None
    is_binary: bool = False

    @classmethod
    def of(
        cls, loss: RowLoss, proba: Cells, Y: Cells, unknown: Cells, float32: bool, by_row: bool
    ) -> "MonotoneCurve":
        """With `by_row`, it keeps what `threshold_with_confidence` needs."""
        if offers(loss.component, HasMissCosts):
            changes = _changes_from_miss_costs(loss, proba, Y)
        else:
            changes = _changes_from_ranking(loss, proba, Y, unknown)

        # Rounding noise can only bring a step nearer to the safe answer.
        steps = -with_float32_margin(-changes.steps, float32)
        order = np.argsort(steps)
        added_loss = np.cumsum(changes.costs[order])
        n_rows = int(np.count_nonzero(~np.isnan(changes.safe_losses)))

        if by_row:
            changes = _with_rows_shuffled(changes, proba)
            safe_losses = changes.safe_losses
            rows = changes.rows[order]
        else:
            safe_losses = changes.safe_losses[changes.safe_losses > 0]
            rows = None
        return cls(steps[order], added_loss, n_rows, loss.rises, safe_losses, rows, loss.is_binary)

    def without_rows(self) -> "MonotoneCurve":
        return MonotoneCurve(np.empty(0), np.empty(0), 0, self.rises)

    @property
    def safe_threshold(self) -> float:
        return np.inf if self.rises else -np.inf

    @property
    def runs(self) -> list[Floats]:
        """Minus the probabilities of the steps."""
        if self.rises:
            return [self.steps]
        return [-self.steps]

    @property
    def least_loss(self) -> float:
        """The mean loss at the safest threshold above 0."""
        total_loss = self.safe_losses.sum()
        if not self.rises:
            # No such threshold reaches the cells that have no score.
            total_loss += self.added_loss[self.steps <= 0].max(initial=0)
        return float(total_loss / max(self.n_rows, 1))

    def total_losses(self) -> Floats:
        """(steps + 1,): the sum of the losses after each number of steps, from none to all."""
        return np.asarray(self.safe_losses.sum() + np.append(0, self.added_loss))

    def loss_at(self, thresholds: Floats) -> tuple[float, float]:
        """The sum of the losses at the one threshold, and the rows that count."""
        if self.rises:
            n_steps = np.searchsorted(self.steps, -thresholds.item(), "right")
        else:
            n_steps = np.searchsorted(self.steps, thresholds.item(), "left")
        return self.total_losses()[n_steps], self.n_rows

    def threshold_after(self, n_steps: int) -> float:
        """The boldest threshold that is past no more than so many steps."""
        edge = np.inf
        if n_steps < len(self.steps):
            edge = float(tie_floor(self.steps[n_steps]))
        if not self.rises:
            return edge
        just_above = np.nextafter(-edge, np.inf)
        # A score of 0 is no score at all in a sparse table, so a rising loss stops short of it.
        return float(max(just_above, np.finfo(float).tiny))

    def threshold_with_confidence(self, level: float, alpha: float) -> float | None:
        """The boldest threshold at which H0, that the mean loss is above `level`, is rejected.

        It is None if even the safe answer fails.
        """
        if self.rows is None:
            return None
        tests = self._tests(self.rows, level, alpha)
        # The safe answer comes first, and then each step.
        n_passed = fixed_sequence_test([tests], 0, len(self.steps) + 1, np.array(alpha))
        if n_passed == 0:
            return None
        return self.threshold_after(int(n_passed) - 1)

    def _tests(self, rows: Ints, level: float, alpha: float) -> StepTests:
        if self.is_binary:
            n_errors = np.rint(self.total_losses())
            return BinomialTests(n_errors, np.full(len(n_errors), self.n_rows), level)

        costs = np.diff(self.added_loss, prepend=0)
        totals = np.ones(self.n_rows)
        # An older file has its rows in the user's order, which may follow their losses.
        bet_order = np.random.default_rng(0).permutation(self.n_rows)

        def units_at(n_steps: int) -> UnitCounts:
            added_losses = np.bincount(rows[:n_steps], costs[:n_steps], self.n_rows)
            losses = self.safe_losses + added_losses
            return UnitCounts(losses[bet_order], totals)

        return BettingTests(units_at, level, tuned_for=alpha, is_monotone=True)


def _changes_from_miss_costs(loss: RowLoss, proba: Cells, Y: Cells) -> _LossChanges:
    """For a loss that is a sum over the true labels that are missed. It reads only those cells."""
    true_cells = as_sparse(Y)
    costs = loss.miss_costs(true_cells)
    rows = row_of_cells(true_cells)
    steps = values_at(proba, true_cells).astype(np.float64)

    is_counted = np.bincount(rows, costs, true_cells.shape[0]) > 0
    safe_losses = np.where(is_counted, 0, np.nan)
    is_costly = costs > 0
    return _LossChanges(steps[is_costly], costs[is_costly], rows[is_costly], safe_losses)


def _changes_from_ranking(loss: RowLoss, proba: Cells, Y: Cells, unknown: Cells) -> _LossChanges:
    """For any monotone loss, from its value as a row's labels are added, likeliest first."""
    direction = 1 if loss.rises else -1
    safe_column = 0 if loss.rises else -1  # No label, or every label.

    blocks = []
    first_row = 0
    for ranked in loss.ranked(proba, Y, unknown):
        loss.require_monotone(ranked.losses)
        costs = direction * np.diff(ranked.losses)
        rows, ranks = np.nonzero(costs > 0)
        block = _LossChanges(
            steps=-direction * ranked.proba[rows, ranks],
            costs=costs[rows, ranks],
            rows=first_row + rows,
            safe_losses=ranked.losses[:, safe_column],
        )
        blocks.append(block)
        first_row += len(ranked.losses)
    return _LossChanges(*map(np.concatenate, zip(*blocks, strict=True)))


def _with_rows_shuffled(changes: _LossChanges, proba: Cells) -> _LossChanges:
    """With only the rows that count, numbered anew in a random order for the bets."""
    places = shuffled_groups(np.arange(len(changes.safe_losses)), proba)
    safe_losses = changes.safe_losses[np.argsort(places)]
    is_counted = ~np.isnan(safe_losses)
    number_among_counted = np.cumsum(is_counted) - 1
    rows = number_among_counted[places[changes.rows]]
    return changes._replace(rows=rows, safe_losses=safe_losses[is_counted])
