"""Watching a stream whose rows come in groups."""

import hashlib

import attrs
import numpy as np
from pandas.util import hash_array

from labelsure._data.fingerprints import Bits
from labelsure._monitor.watch import Summaries, Watch
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Floats, Ints

_BITS = 1 << 20
_SHARES_BACK = np.array([0.05, 0.15, 0.4, 0.95])
# Odds that groups come back. Less is enough to doubt the groups that are about to ring the alarm.
_PLAIN, _DOUBTFUL = np.log(1e6), np.log([300, 300, 300, 20])


def table_of(groups: Ints, secret: Floats) -> Bits:
    """The padding is drawn from numbers that the state does not keep, so nobody can take it off."""
    seed = hashlib.sha256(secret.tobytes() + np.sort(groups).tobytes()).digest()
    return Bits.padded(_BITS, int.from_bytes(seed)).including(groups)


def one_of_each(rows: Summaries, seed: int) -> Summaries:
    """A random row of each group."""
    # Draws by row number do not depend on the split into batches. Late rows share a number.
    turn = np.arange(len(rows.groups)) - rows.numbers.searchsorted(rows.numbers)
    return first_of_each(rows, hash_array(rows.numbers + (turn << 32) + seed).argsort(), seed)


def first_of_each(rows: Summaries, order: Ints, seed: int) -> Summaries:
    """Each group's first row in that order. Interleaved groups are shuffled."""
    chosen = order[np.unique(rows.groups[order], return_index=True)[1]]
    if not _are_interleaved(rows.groups):
        return rows.take(np.sort(chosen))
    rows = rows._replace(numbers=np.full_like(rows.numbers, rows.numbers[-1]))
    return rows.take(chosen[hash_array(rows.groups[chosen] ^ seed).argsort()])


def _are_interleaved(groups: Ints) -> bool:
    return bool(np.count_nonzero(np.diff(groups)) >= len(np.unique(groups)))


@stored("grouping", "seed", "met", "surely_new", "all_rows", "odds", "come_back", "needs_both")
@attrs.frozen(eq=False)
class Grouping:
    """Two more watches beside a stream's own, which takes the groups of each batch as new.

    `met` cannot tell which groups were met before, only that many were: `odds` has the log odds of
    that, for each share of them. Once groups `come_back`, the watch on those that are `surely_new`
    decides, which has counted no group twice.

    Where groups are interleaved or come back, the large ones show first, which rings their watch.
    Then that on `all_rows` must ring too, so the rate holds if groups or rows are exchangeable.
    """

    seed: int
    met: Bits
    surely_new: Watch
    all_rows: Watch
    odds: Floats = attrs.Factory(lambda: np.zeros(len(_SHARES_BACK)))
    come_back: bool = False
    needs_both: bool = False

    def sample(self, rows: Summaries) -> Summaries:
        return one_of_each(rows, self.seed)

    def after(self, rows: Summaries, before: Watch, after: Watch, bar: float) -> "Grouping":
        """`before` and `after` are the stream's own watch, without and with these rows."""
        sample = self.sample(rows)
        hits = self.met.may_hold(sample.groups)
        gains = np.where(hits, 1 / self.met.share_set - 1, -1)
        sums = self.odds + np.log1p(np.outer(gains, _SHARES_BACK)).cumsum(axis=0)
        odds = sums - np.minimum.accumulate(np.minimum(sums, 0))  # Page's cumulative sums.
        come_back = bool(odds.max() > _PLAIN)
        if come_back and not self.come_back:
            warn(
                "Many of these groups had rows in the reference or in an earlier batch, so only "
                "groups that are surely new count, and no exact rate of false alarms can be "
                "promised. For that, give each group in one batch.",
                GuaranteeWarning,
            )
        if after.alarm and not before.alarm:
            come_back |= any(odds[sample.numbers <= after.alarm.row][-1] > _DOUBTFUL)
        is_open = self.deciding(before).alarm is None  # An alarm that has rung stays.
        is_mixed = come_back or _are_interleaved(rows.groups)
        return attrs.evolve(
            self,
            met=self.met.including(sample.groups),
            surely_new=self.surely_new.after(sample.take(np.flatnonzero(~hits)), bar),
            all_rows=self.all_rows.after(rows, bar),
            odds=odds[-1],
            come_back=self.come_back or (come_back and is_open),
            needs_both=self.needs_both or (is_mixed and is_open),
        )

    def deciding(self, watch: Watch) -> Watch:
        """The watch on groups or, if both must ring, the one that rings last."""
        watch = self.surely_new if self.come_back else watch
        if not self.needs_both:
            return watch
        return max(
            watch, self.all_rows, key=lambda w: (w.alarm.row if w.alarm else np.inf, -w.latest[1])
        )
