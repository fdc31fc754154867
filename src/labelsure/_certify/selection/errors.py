"""Selection's certificate: an accuracy, tested along rows by doubt, with no training rows.

Step k accepts the k surest calibration rows. So the steps are not fixed in advance, as those of
`certify` are, but the tests are still exact. Call a threshold bad if the rows below it are wrong
more often than the level.

- If a run starts at a bad threshold: given that threshold, the rows below it are independent draws
  from the rows below it, so the binomial p-value is valid.
- Otherwise the run can go wrong only by passing the first bad threshold after its start. Which that
  is depends on the population alone, and the rows up to it are wrong at least at the level's rate.
"""

import math
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._calibration.shortage import Shortage
from labelsure._data.splits import shuffled_groups
from labelsure._runtime.options import option
from labelsure._runtime.stored import stored
from labelsure._stats.binomial import BinomialTests, rows_for_confidence
from labelsure._stats.fallback import fallback_test
from labelsure._stats.start_weights import geometric_starts
from labelsure._stats.ties import tie_ceiling, tie_floor
from labelsure._tables.shapes import Bools, Floats, Ints

_FEWEST_ROWS_TO_QUOTE = 30
_ANY_FINITE_DOUBT = float(np.finfo(float).max)


class BudgetResult(NamedTuple):
    """The largest doubt that is accepted, the share that is reviewed, and the error of the rest."""

    threshold: float
    reviewed: float
    error_bound: float


@stored("selection-errors", "doubts", "wrong")
@attrs.frozen(eq=False)
class SelectionErrors:
    """The calibration rows, surest first. `wrong[k]` of the first k are wrong."""

    doubts: Floats
    wrong: Ints

    @classmethod
    def of(cls, doubts: Floats, is_wrong: Bools) -> "SelectionErrors":
        order = np.argsort(doubts)
        ranked = doubts[order]
        if (ranked[1:] == ranked[:-1]).any():
            # Ties come in random order, since the user's order may follow the labels.
            shuffled = shuffled_groups(np.arange(len(doubts)), doubts)
            order = shuffled[np.argsort(doubts[shuffled], kind="stable")]
        return cls(ranked, np.concatenate([[0], is_wrong[order].cumsum()]))

    @property
    def n_rows(self) -> int:
        return len(self.doubts)

    @property
    def n_acceptable(self) -> int:
        """The rows whose doubt is finite. No threshold accepts the others."""
        return int(np.searchsorted(self.doubts, np.inf))

    @property
    def runs(self) -> list[Floats]:
        return [self.doubts]

    def without_rows(self) -> "SelectionErrors":
        return SelectionErrors(self.doubts[:0], self.wrong[:1])

    def threshold(self, level: float, alpha: float) -> float | None:
        """The largest doubt that passes the fallback test, or None."""
        n_rows = self.n_acceptable
        if n_rows == 0:
            return None
        starts = geometric_starts(n_rows, level)

        # A right row only lowers the p-value, so a run can fail only at its start or at a wrong
        # row. It is enough to test those.
        after_wrong_rows = 1 + np.flatnonzero(np.diff(self.wrong[: n_rows + 1]))
        n_accepted = np.union1d(starts, after_wrong_rows)
        weights = np.bincount(n_accepted.searchsorted(starts), minlength=len(n_accepted))
        tests = BinomialTests(self.wrong[n_accepted], n_accepted, level)
        passed = fallback_test([tests], weights / len(starts), alpha)

        # Every other step fares as the last tested one before it.
        last_tested = n_accepted.searchsorted(np.arange(1, n_rows + 1), side="right")
        step_passed = np.append(False, passed)[last_tested]

        # A threshold lies just below the next doubt, and so never parts rows that tie.
        thresholds = np.append(tie_floor(self.doubts[1:n_rows]), _ANY_FINITE_DOUBT)
        parts_no_tie = thresholds > self.doubts[:n_rows]
        usable = thresholds[step_passed & parts_no_tie]
        return float(usable[-1]) if len(usable) else None

    def within_budget(self, review: float, alpha: float) -> BudgetResult:
        """The conformal quantile of the doubts that leaves this share to review.

        That threshold uses no label, so one binomial test of the rows below it is exact.
        """
        rank = math.ceil(round((1 - review) * (self.n_rows + 1), 9))
        edge = self.doubts[rank - 1] if rank <= self.n_rows else np.inf
        threshold = min(float(tie_floor(np.array(edge))), _ANY_FINITE_DOUBT)
        n_accepted = int(np.searchsorted(self.doubts, threshold, side="right"))
        if n_accepted == 0:
            return BudgetResult(-np.inf, 1.0, np.nan)
        tests = BinomialTests(self.wrong[[n_accepted]], np.array([n_accepted]), level=1.0)
        return BudgetResult(threshold, 1 - n_accepted / self.n_rows, tests.error_bound(0, alpha))

    def select_from_batch(self, doubts: Floats, level: float) -> Bools:
        """Conformal p-values, and the Benjamini-Hochberg procedure (Jin and Candès, 2023).

        The null hypothesis for a row is that it is wrong. The false discovery rate, which is the
        expected share of wrong rows among a batch's selected ones, is at most the level.
        """
        n_as_sure = np.searchsorted(self.doubts, tie_ceiling(doubts), side="right")
        p_values = np.where(doubts < np.inf, (1 + self.wrong[n_as_sure]) / (self.n_rows + 1), 1)
        ranked = np.sort(p_values)
        critical_values = level * np.arange(1, len(ranked) + 1) / len(ranked)
        largest_rejected = ranked[ranked <= critical_values].max(initial=0)
        return np.asarray(p_values <= largest_rejected)

    def shortage(self, level: float, confidence: float | None) -> Shortage | None:
        """Why nothing is selected. For a batch, None if the calibration rows are not the cause."""
        n_rows = self.n_acceptable
        # The numbers of rows that some threshold accepts.
        sizes = 1 + np.flatnonzero(np.diff(self.doubts[:n_rows], append=np.inf) > 0)
        if confidence is None and ((1 + self.wrong[sizes]) / sizes <= level).any():
            return None

        n_needed = rows_for_confidence(level, 1 - confidence) if confidence else int(1 / level)
        outcome = f"no row can be selected at {option('significance', level)}"
        if n_rows < n_needed:
            return Shortage(outcome, n_rows, n_needed)

        sizes = sizes[sizes >= min(n_rows, max(n_needed, _FEWEST_ROWS_TO_QUOTE))]
        best_size = sizes[np.argmin((self.wrong[sizes] + 1) / sizes)]
        n_wrong = self.wrong[best_size]
        cure = "calibrate on more rows" if n_wrong < level * best_size else "raise tolerance"
        cause = (
            f"even among the surest {best_size} of {self.n_rows} calibration rows, {n_wrong} are "
            f"wrong. Raise significance, {cure}, or use a recalibrator or a better model"
        )
        return Shortage(outcome, n_rows, n_needed, otherwise=cause)
