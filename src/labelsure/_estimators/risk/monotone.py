"""The threshold for a monotone loss: conformal risk control (Angelopoulos et al., 2024), or
risk-controlling prediction sets (Bates et al., 2021). A label is predicted if p >= threshold.
"""

from typing import Any

import attrs
import numpy as np

from labelsure._calibration.curves import Curve, binomial, passing
from labelsure._calibration.scores import misses_allowed, tie_floor, with_float32_margin
from labelsure._estimators.risk.losses import RowLoss
from labelsure._runtime.stored import stored
from labelsure._tables.cells import as_sparse, row_of_cells, values_at
from labelsure._tables.shapes import Cells, Floats, Ints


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
