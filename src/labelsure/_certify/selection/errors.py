"""Which rows are sure enough to accept, with the share of errors among them bounded."""

import math

import attrs
import numpy as np
from scipy.special import betaincinv

from labelsure._calibration.shortage import Shortage
from labelsure._data.splits import shuffled_groups
from labelsure._runtime.stored import stored
from labelsure._stats.curves import Curve, passing, rows_for_confidence
from labelsure._stats.ties import tie_ceiling, tie_floor
from labelsure._tables.shapes import Bools, Floats, Ints

_FEWEST_ROWS_TO_QUOTE = 30
_FIRST_START, _START_FACTOR = 5, 1.6  # The first has rows enough to expect so many errors.


@stored("selection-errors", "doubts", "wrong")
@attrs.frozen(eq=False)
class SelectionErrors:
    """The calibration rows, surest first. `wrong[k]` of the first k are wrong."""

    doubts: Floats
    wrong: Ints

    @classmethod
    def of(cls, doubts: Floats, is_wrong: Bools) -> "SelectionErrors":
        order = np.argsort(doubts)
        if (doubts[order[1:]] == doubts[order[:-1]]).any():
            # Ties come in random order, since the user's order may follow the labels.
            shuffled = shuffled_groups(np.arange(len(doubts)), doubts)
            order = shuffled[np.argsort(doubts[shuffled], kind="stable")]
        return cls(doubts[order], np.concatenate([[0], is_wrong[order].cumsum()]))

    @property
    def n_rows(self) -> int:
        return len(self.doubts)

    def without_rows(self) -> "SelectionErrors":
        return SelectionErrors(self.doubts[:0], self.wrong[:1])

    @property
    def runs(self) -> list[Floats]:
        return [self.doubts]

    def threshold(self, risk: float, error_rate: float) -> float | None:
        """The largest doubt that is accepted, or None.

        It tests the k surest rows for every k in turn, from each of a few starts until one fails.
        docs/guarantees.md has the proof.
        """
        if not (n_rows := int(np.searchsorted(self.doubts, np.inf))):
            return None
        first = min(_FIRST_START / risk, n_rows)
        n_starts = 1 + round(math.log(n_rows / first, _START_FACTOR))
        starts = np.rint(first * (n_rows / first) ** np.linspace(0, 1, n_starts)).astype(int)
        # A right row only lowers the p-value, so a run can fail only at its start or a wrong row.
        counts = np.union1d(starts, 1 + np.flatnonzero(np.diff(self.wrong[: n_rows + 1])))
        shares = np.zeros(len(counts))
        np.add.at(shares, counts.searchsorted(starts), error_rate / n_starts)
        tested = passing([(Curve(self.wrong[counts], counts), risk)], shares, error_rate)
        passed = np.append(False, tested)[counts.searchsorted(np.arange(1, n_rows + 1), "right")]
        # The threshold lies just below the next doubt, and so never parts rows that tie.
        cuts = np.append(tie_floor(self.doubts[1:n_rows]), np.finfo(float).max)
        usable = cuts[passed & (cuts > self.doubts[:n_rows])]
        return float(usable[-1]) if len(usable) else None

    def within_budget(self, review: float, error_rate: float) -> tuple[float, float, float]:
        """The threshold that leaves this share to review, the share that it does, and its error.

        The threshold uses no label, so one Clopper-Pearson bound on the rows below it is exact.
        """
        rank = math.ceil(round((1 - review) * (self.n_rows + 1), 9))
        edge = self.doubts[rank - 1] if rank <= self.n_rows else np.inf
        threshold = min(float(tie_floor(np.array(edge))), np.finfo(float).max)
        n_wrong = self.wrong[n_below := int(np.searchsorted(self.doubts, threshold, "right"))]
        if not n_below:
            return -np.inf, 1.0, np.nan
        n_right = n_below - n_wrong
        bound = betaincinv(n_wrong + 1, n_right, 1 - error_rate) if n_right else 1
        return threshold, 1 - n_below / self.n_rows, float(bound)

    def select_from_batch(self, doubts: Floats, significance: float) -> Bools:
        """Conformal p-values and Benjamini-Hochberg (Jin and Candès, 2023)."""
        as_sure = self.wrong[np.searchsorted(self.doubts, tie_ceiling(doubts), "right")]
        p_values = np.where(doubts < np.inf, (1 + as_sure) / (self.n_rows + 1), 1)
        ranked = np.sort(p_values)
        passing = ranked[ranked <= significance * np.arange(1, len(ranked) + 1) / len(ranked)]
        return np.asarray(p_values <= passing.max(initial=0))

    def shortage(self, significance: float, confidence: float | None) -> Shortage | None:
        """Why nothing is selected. For a batch, None if the calibration rows are not the cause."""
        n_rows = int((self.doubts < np.inf).sum())
        ends = np.flatnonzero(np.diff(self.doubts[:n_rows], append=np.inf) > 0) + 1
        if confidence is None and ((1 + self.wrong[ends]) / ends <= significance).any():
            return None
        needed = int(1 / significance)
        if confidence:
            needed = rows_for_confidence(significance, 1 - confidence)
        outcome = f"no row can be selected at significance={significance}"
        shortage = Shortage(outcome, n_rows, needed)
        if n_rows < needed:
            return shortage
        ends = ends[ends >= min(n_rows, max(needed, _FEWEST_ROWS_TO_QUOTE))]
        best = ends[np.argmin((self.wrong[ends] + 1) / ends)]
        is_near = self.wrong[best] < significance * best
        cure = "calibrate on more rows" if is_near else "raise tolerance"
        return shortage._replace(
            otherwise=f"even among the surest {best} of {self.n_rows} calibration rows, "
            f"{self.wrong[best]} are wrong. Raise significance, {cure}, or use a recalibrator or a "
            "better model"
        )
