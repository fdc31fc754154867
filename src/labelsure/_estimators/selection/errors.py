"""Which rows are sure enough to accept, with the share of errors among them bounded."""

import math
from itertools import pairwise

import attrs
import numpy as np
from scipy.special import betaincinv, expit

from labelsure._calibration.bounds import anchored_shares, binomial, fallback, rows_for_confidence
from labelsure._calibration.remembering import remembering
from labelsure._calibration.scores import tie_ceiling, tie_floor
from labelsure._calibration.splits import OUT_OF_FOLD_CURE
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Floats, Ints

# For files of format version 2: log-odds of being wrong, closely spaced where they are moderate.
_LOG_ODDS = np.sinh(np.linspace(-3.5, 6.5, 801))
_GRID = np.logaddexp(0, _LOG_ODDS)
_FEWEST_ROWS_TO_QUOTE = 30
_FIRST_START, _START_FACTOR = 5, 1.6  # The first has rows enough to expect so many errors.


@stored("selection-errors", "doubts", "wrong", "by_count")
@attrs.frozen(eq=False)
class SelectionErrors:
    """The calibration rows, surest first. `wrong[k]` of the first k are wrong."""

    doubts: Floats
    wrong: Ints
    by_count: bool = False

    @classmethod
    def of(cls, doubts: Floats, is_wrong: Bools) -> "SelectionErrors":
        # Ties come in random order, since the user's order may follow the labels.
        shuffled = np.random.default_rng(0).permutation(len(doubts))
        order = shuffled[np.argsort(doubts[shuffled], kind="stable")]
        return cls(doubts[order], np.concatenate([[0], is_wrong[order].cumsum()]), True)

    @property
    def n_rows(self) -> int:
        return len(self.doubts)

    def without_rows(self) -> "SelectionErrors":
        return SelectionErrors(self.doubts[:0], self.wrong[:1], True)

    @remembering
    def threshold(self, significance: float, confidence: float) -> float | None:
        """The largest doubt that learn then test accepts, or None."""
        if self.by_count:
            return self._threshold_by_count(significance, 1 - confidence)
        selected = np.searchsorted(self.doubts, _GRID, "right")
        shares = (1 - confidence) * anchored_shares(expit(_LOG_ODDS), significance)
        passed = fallback(binomial(self.wrong[selected], selected, significance), shares)
        return float(_GRID[passed][-1]) if passed.any() else None

    def _threshold_by_count(self, risk: float, error_rate: float) -> float | None:
        """Test the k surest rows for every k in turn, from each of a few starts until one fails.

        Each start brings its share of the error rate, and a run that reaches the next keeps its
        own. docs/guarantees.md has the proof.
        """
        if not (n_rows := int(np.searchsorted(self.doubts, np.inf))):
            return None
        first = min(_FIRST_START / risk, n_rows)
        n_starts = 1 + round(math.log(n_rows / first, _START_FACTOR))
        starts = np.rint(first * (n_rows / first) ** np.linspace(0, 1, n_starts)).astype(int)
        # A right row only lowers the p-value, so a run can fail only at its start or a wrong row.
        counts = np.union1d(starts, 1 + np.flatnonzero(np.diff(self.wrong[: n_rows + 1])))
        p_values, edges = binomial(self.wrong[counts], counts, risk), counts.searchsorted(starts)
        counts, held = np.append(counts, n_rows + 1), 0.0
        passed = np.zeros(n_rows + 1, dtype=bool)
        for start, end in pairwise([*edges.tolist(), len(p_values)]):
            held += error_rate / n_starts
            if (failing := p_values[start:end] > held).any():
                end, held = start + int(failing.argmax()), 0.0
            passed[counts[start] : counts[end]] = True
        # The threshold lies just below the next doubt, and so never parts rows that tie.
        cuts = np.append(tie_floor(self.doubts[1:n_rows]), np.finfo(float).max)
        usable = cuts[passed[1:] & (cuts > self.doubts[:n_rows])]
        return float(usable[-1]) if len(usable) else None

    @remembering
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
        bound = (
            betaincinv(n_wrong + 1, n_below - n_wrong, 1 - error_rate) if n_wrong < n_below else 1
        )
        return threshold, 1 - n_below / self.n_rows, float(bound)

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
            return (
                f"{n_rows} calibration rows could be selected, and at least {needed} are needed. "
                + OUT_OF_FOLD_CURE.removesuffix(".")
            )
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
