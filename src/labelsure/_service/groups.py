"""Watching a stream whose rows come in groups."""

import attrs
import numpy as np
from pandas.util import hash_array

from labelsure._contracts.exceptions import GuaranteeWarning
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._service.watch import Summaries, Watch
from labelsure._tables.shapes import Bools, Ints

_FEW_CUTS, _SHARE_CUT = 20, 0.1


@stored("grouping", "seed", "all_rows", "n_cut", "needs_both")
@attrs.frozen(eq=False)
class Grouping:
    """How a stream's groups are sampled, and a second watch on all its rows.

    Where groups are interleaved or come back, the large ones show first, which rings their watch.
    Then both must ring, so the rate holds if either the groups or the rows are exchangeable.
    States of format 2 have neither seed nor second watch: their reference has first rows.
    """

    seed: int | None = None
    all_rows: Watch | None = None
    n_cut: int = 0  # Groups that the end of a batch cut in two.
    needs_both: bool = False

    def sample(self, rows: Summaries, met: set[int]) -> Summaries:
        """A random row of each new group. Interleaved groups are put in random order."""
        order, seed = np.arange(len(rows.groups)), self.seed or 0
        if self.seed is not None:  # Draws by row number do not depend on the split into batches.
            turn = order - rows.numbers.searchsorted(rows.numbers)  # Late rows share a number.
            order = hash_array(rows.numbers + (turn << 32) + seed).argsort()
        groups, firsts = np.unique(rows.groups[order], return_index=True)
        chosen = order[firsts[_are_new(groups, met)]]
        if np.count_nonzero(np.diff(rows.groups)) < len(groups):
            return rows.take(np.sort(chosen))
        rows = rows._replace(numbers=np.full_like(rows.numbers, rows.numbers[-1]))
        return rows.take(chosen[hash_array(rows.groups[chosen] ^ seed).argsort()])

    def after(self, rows: Summaries, met: set[int], watch: Watch, bar: float) -> "Grouping":
        is_new = _are_new(rows.groups[np.r_[True, np.diff(rows.groups) != 0]], met)
        n_cut = self.n_cut + int(not is_new[0])
        are_often_cut = n_cut > max(_FEW_CUTS, _SHARE_CUT * watch.martingales.n_rows)
        if returns := not is_new[1:].all() or (are_often_cut and not is_new[0]):
            warn(
                "Some of these groups had rows in the reference or in an earlier batch, so no "
                "exact rate of false alarms can be promised. For that, give each group in one "
                "batch.",
                GuaranteeWarning,
            )
        all_rows = self.all_rows and self.all_rows.after(rows, bar)
        is_mixed = returns or len(is_new) > len(np.unique(rows.groups))
        needs_both = self.needs_both or (is_mixed and watch.alarm is None)
        return Grouping(self.seed, all_rows, n_cut, needs_both)

    def deciding(self, watch: Watch) -> Watch:
        """The watch on groups or, if both must ring, the one that rings last."""
        if not self.needs_both or self.all_rows is None:
            return watch
        return max(
            watch, self.all_rows, key=lambda w: (w.alarm.row if w.alarm else np.inf, -w.latest[1])
        )


def _are_new(groups: Ints, met: set[int]) -> Bools:
    return np.array([group not in met for group in groups.tolist()], dtype=bool)
