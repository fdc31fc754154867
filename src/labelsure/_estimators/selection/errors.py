"""Which rows are sure enough to accept, with the share of errors among them bounded."""

import attrs
import numpy as np
from scipy.special import expit

from labelsure._calibration.bounds import anchored_shares, binomial, fallback, rows_for_confidence
from labelsure._calibration.remembering import remembering
from labelsure._calibration.scores import tie_ceiling
from labelsure._runtime.stored import stored
from labelsure._tables.cells import packed
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

# Fixed in advance: log-odds of being wrong, closely spaced where they are moderate.
_LOG_ODDS = np.sinh(np.linspace(-3.5, 6.5, 801))
_GRID = np.logaddexp(0, _LOG_ODDS)
_FEWEST_ROWS_TO_QUOTE = 30


def doubts(proba: Cells, tolerance: int) -> Floats:
    """Minus the log probability of at most `tolerance` wrong labels, were they independent."""
    proba = packed(proba)
    wrong = np.minimum(proba, 1 - proba)
    odds, ways, total = wrong / (1 - wrong), np.ones_like(wrong), np.zeros(len(proba))
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(tolerance):  # ways[:, j] sums the odds of so many errors before label j.
            sums = np.cumsum(odds * ways, axis=1)
            total += sums[:, -1]
            ways = np.pad(sums[:, :-1], ((0, 0), (1, 0)))
    # Running sums, so that the zeros which a sparse row leaves out change no bit.
    return np.asarray(np.fmax(np.log1p(odds).cumsum(axis=1)[:, -1] - np.log1p(total), 0))


@stored("selection-errors", "doubts", "wrong")
@attrs.frozen(eq=False)
class SelectionErrors:
    """The calibration rows, surest first. `wrong[k]` of the first k are wrong."""

    doubts: Floats
    wrong: Ints

    @classmethod
    def of(cls, doubts: Floats, is_wrong: Bools) -> "SelectionErrors":
        order = np.argsort(doubts)
        return cls(doubts[order], np.concatenate([[0], is_wrong[order].cumsum()]))

    @property
    def n_rows(self) -> int:
        return len(self.doubts)

    def without_rows(self) -> "SelectionErrors":
        return SelectionErrors(self.doubts[:0], self.wrong[:1])

    @remembering
    def threshold(self, significance: float, confidence: float) -> float | None:
        """The largest doubt that learn then test accepts, or None."""
        selected = np.searchsorted(self.doubts, _GRID, "right")
        shares = (1 - confidence) * anchored_shares(expit(_LOG_ODDS), significance)
        passed = fallback(binomial(self.wrong[selected], selected, significance), shares)
        return float(_GRID[passed][-1]) if passed.any() else None

    def select_from_batch(self, doubts: Floats, significance: float) -> Bools:
        """Conformal p-values and Benjamini-Hochberg (Jin and Candès, 2023)."""
        as_sure = self.wrong[np.searchsorted(self.doubts, tie_ceiling(doubts), "right")]
        p_values = np.where(doubts < np.inf, (1 + as_sure) / (self.n_rows + 1), 1)
        ranked = np.sort(p_values)
        passing = ranked[ranked <= significance * np.arange(1, len(ranked) + 1) / len(ranked)]
        return np.asarray(p_values <= passing.max(initial=0))

    def obstacle(self, significance: float, confidence: float | None) -> str | None:
        """Why nothing is selected. For a batch, None if the calibration rows are not the cause."""
        n_rows = int((self.doubts < np.inf).sum())
        ends = np.flatnonzero(np.diff(self.doubts[:n_rows], append=np.inf) > 0) + 1
        if confidence is None and ((1 + self.wrong[ends]) / ends <= significance).any():
            return None
        needed = (
            rows_for_confidence(significance, 1 - confidence)
            if confidence
            else int(1 / significance)
        )
        if n_rows < needed:
            return f"{n_rows} calibration rows could be selected, and at least {needed} are needed"
        ends = ends[ends >= min(n_rows, max(needed, _FEWEST_ROWS_TO_QUOTE))]
        best = ends[np.argmin((self.wrong[ends] + 1) / ends)]
        cure = (
            "calibrate on more rows"
            if self.wrong[best] < significance * best
            else "raise tolerance"
        )
        return (
            f"even among the surest {best} of {self.n_rows} calibration rows, {self.wrong[best]} "
            f"are wrong. Raise significance, {cure}, or use a recalibrator or a better model"
        )
