"""The calibrators of risk control. A label is predicted if p >= threshold.

A monotone loss has conformal risk control (Angelopoulos et al., 2024), or risk-controlling
prediction sets (Bates et al., 2021). Any other is tested on a grid (Angelopoulos et al., 2021).
"""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._data.ancestry import Ancestry
from labelsure._data.splits import shuffled_groups
from labelsure._runtime.stored import stored
from labelsure._scoring.losses import RowLoss
from labelsure._stats.curves import Curve, anchored_shares, binomial, passing
from labelsure._stats.ranks import misses_allowed
from labelsure._stats.ties import tie_floor, with_float32_margin
from labelsure._tables.cells import as_sparse, cut, row_blocks, row_of_cells, values_at, without
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

# Fixed in advance, from strict to lenient: a grid drawn from the calibration rows would be a leak.
GRID = np.concatenate([[0.9999, 0.999, 0.995], np.arange(99, -1, -1) / 100])
_GRID = GRID[:-1]
_FEWEST_ROWS_TO_QUOTE = 20


@stored("recall-curve", "lost", "n_rows", "rises", "floors", "rows", "is_binary", proba="steps")
@attrs.frozen(eq=False)
class MonotoneCurve:
    """The exact sum of the losses, from the safe answer to the boldest one.

    At the safe answer, the rows that count lose `floors`. Once the threshold is past `steps[i]`,
    they have lost `lost[i]` more in all, the last of it in `rows[i]`. If the loss `rises` as
    labels are added, `steps` are minus the probabilities.
    """

    steps: Floats
    lost: Floats
    n_rows: int
    rises: bool = False
    floors: Floats = attrs.Factory(lambda: np.zeros(0))
    rows: Ints | None = None
    is_binary: bool = False

    @classmethod
    def of(
        cls, loss: RowLoss, proba: Cells, Y: Cells, unknown: Cells, float32: bool, by_row: bool
    ) -> "MonotoneCurve":
        if hasattr(loss.component, "miss_costs"):
            costs, rows = loss.miss_costs(Y := as_sparse(Y)), row_of_cells(Y)
            steps = values_at(proba, Y).astype(np.float64)
            floors = np.where(np.bincount(rows, costs, Y.shape[0]) > 0, 0, np.nan)
            steps, costs, rows = steps[costs > 0], costs[costs > 0], rows[costs > 0]
        else:
            steps, costs, rows, floors = _steps(loss, proba, Y, unknown)
        order = np.argsort(steps := -with_float32_margin(-steps, float32))
        counts = ~np.isnan(floors)
        if by_row:  # The rows are kept in the order of the bets.
            places = shuffled_groups(np.arange(len(floors)), proba)
            by_place = np.argsort(places)
            rows, floors, counts = places[rows], floors[by_place], counts[by_place]
        return cls(
            steps[order],
            np.cumsum(costs[order]),
            int(counts.sum()),
            loss.rises,
            floors[counts] if by_row else floors[floors > 0],
            (np.cumsum(counts) - 1)[rows[order]] if by_row else None,
            loss.is_binary,
        )

    def without_rows(self) -> "MonotoneCurve":
        return MonotoneCurve(np.empty(0), np.empty(0), 0, self.rises)

    @property
    def safe_threshold(self) -> float:
        return np.inf if self.rises else -np.inf

    @property
    def runs(self) -> list[Floats]:
        return [self.steps if self.rises else -self.steps]

    @property
    def least_loss(self) -> float:
        """The mean loss at the safest threshold above 0."""
        unscored = 0 if self.rises else self.lost[self.steps <= 0].max(initial=0)
        return float((self.floors.sum() + unscored) / max(self.n_rows, 1))

    def threshold(self, significance: float, confidence: float | None) -> float | None:
        """The boldest that keeps the level, or None. With no `confidence`, in expectation."""
        if confidence is None:  # There must be room for a new row to lose everything.
            floor = self.floors.sum() + 1
            if floor / (self.n_rows + 1) > significance:
                return None
            n_steps = int(np.count_nonzero((self.lost + floor) / (self.n_rows + 1) <= significance))
        elif (n_steps := self._steps_with_confidence(significance, 1 - confidence)) < 0:
            return None
        edge = tie_floor(self.steps[n_steps]) if n_steps < len(self.steps) else np.inf
        # A score of 0 is no score at all in a sparse table, so a rising loss stops short of it.
        return float(max(np.nextafter(-edge, np.inf), np.finfo(float).tiny) if self.rises else edge)

    def loss_at(self, thresholds: Floats) -> tuple[float, float]:
        """The sum of the losses at the one threshold, and the rows that count."""
        if self.rises:
            n_steps = np.searchsorted(self.steps, -thresholds.item(), "right")
        else:
            n_steps = np.searchsorted(self.steps, thresholds.item(), "left")
        return self.floors.sum() + np.append(0, self.lost)[n_steps], self.n_rows

    def _steps_with_confidence(self, risk: float, error_rate: float) -> int:
        rows, costs = self.rows, np.diff(self.lost, prepend=0)
        if rows is None:
            return -1
        shuffled, ones = np.random.default_rng(0).permutation(self.n_rows), np.ones(self.n_rows)

        def units(step: int) -> tuple[Floats, Floats]:
            losses = self.floors + np.bincount(rows[:step], costs[:step], self.n_rows)
            return losses[shuffled], ones

        errors = np.rint(self.floors.sum() + np.append(0, self.lost))
        curve = Curve(errors, self.n_rows, None if self.is_binary else units, is_monotone=True)
        shares = error_rate * (np.arange(len(errors)) == 0)
        return int(passing([(curve, risk)], shares, error_rate).sum()) - 1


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

    @property
    def runs(self) -> list[Floats]:
        return np.split(-self.proba, self.counts.cumsum()[:-1])

    def loss_at(self, thresholds: Floats) -> tuple[float, float]:
        """The positives that these thresholds miss, and all the positives."""
        is_missed = self.proba < np.repeat(thresholds, self.counts)
        return is_missed.sum(), len(self.proba)

    def thresholds(self, levels: Floats, confidence: float | None, _: object = None) -> Floats:
        """The r-th lowest score of a label's positives, which misses a share Beta(r, n + 1 - r).

        It is NaN where none can be shown.
        """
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


def _steps(loss: RowLoss, proba: Cells, Y: Cells, unknown: Cells) -> list[Any]:
    """Where each row's loss changes, by how much, and in which row; and each row's least loss."""
    parts, top, sign = [], 0, 1 if loss.rises else -1
    for ranked in loss.ranked(proba, Y, unknown):
        loss.require_monotone(ranked.losses)
        changes = sign * np.diff(ranked.losses)
        rows, ranks = np.nonzero(changes > 0)
        floors = ranked.losses[:, 0 if loss.rises else -1]
        parts.append((-sign * ranked.proba[rows, ranks], changes[rows, ranks], top + rows, floors))
        top += len(floors)
    return list(map(np.concatenate, zip(*parts, strict=True)))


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
        shuffled = shuffled_groups(np.arange(Y.shape[0]), proba)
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

    def loss_at(self, thresholds: Floats) -> tuple[float, float]:
        """The sum of the losses at the one threshold, and the rows that count."""
        if np.isinf(thresholds.item()):  # The safe answer is not on the grid.
            return 0, 0
        step = np.argmin(np.abs(self.thresholds - thresholds.item()))
        return self.lost[step], self.counted[step]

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

    def loss_at(self, thresholds: Floats) -> tuple[float, float]:
        """The false cells that these thresholds predict, and all that they predict."""

        def count(cells: Cells) -> float:
            is_predicted = _GRID[cells.indices] >= thresholds[row_of_cells(cells)]
            return float(cells.data[is_predicted].sum())

        return count(self.wrong), count(self.predicted)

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
