"""The threshold for any loss: learn then test (Angelopoulos et al., 2021)."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.bounds import (
    anchored_shares,
    betting,
    binomial,
    fallback,
)
from labelsure._calibration.remembering import remembering
from labelsure._calibration.scores import tie_floor
from labelsure._estimators.risk.losses import RowLoss
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Cells, Floats

# Fixed in advance, from strict to lenient: a grid drawn from the calibration rows would be a leak.
GRID = np.concatenate([[0.9999, 0.999, 0.995], np.arange(99, -1, -1) / 100])
_FEWEST_ROWS_TO_QUOTE = 20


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
        shuffled = np.random.default_rng(0).permutation(Y.shape[0])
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

    @remembering
    def threshold(self, significance: float, confidence: float) -> float | None:
        """The boldest that passes or, if no answer is safe, that of least loss."""
        passed = np.flatnonzero(self.passing(significance, 1 - confidence))
        if not len(passed):
            return None
        best = -1 if self.rises else np.argmin(self.lost[passed] / self.counted[passed])
        return float(tie_floor(self.thresholds[passed[best]]))

    def passing(self, risk: float, error_rate: float) -> Bools:
        doubts = 1 - self.thresholds if self.thresholds[0] else self.thresholds
        shares = error_rate * anchored_shares(doubts, risk)
        if self.is_binary:
            return fallback(binomial(self.lost, self.counted, risk), shares)
        p_values = np.ones(len(self.thresholds))
        for i in np.flatnonzero(self.lost < risk * self.counted):
            losses = self.losses[i].astype(np.float64)
            p_values[i] = betting(losses[losses == losses], risk, error_rate / 2)
        return fallback(p_values, shares)
