"""Watching a stream whose rows come in groups, such as the visits of one patient.

The rows of a group are alike, so only the groups are exchangeable. The stream's main watch sees
one random row of each group in a batch. Two things could still ring a false alarm:

- Groups come back in later batches, and count twice. Then a watch on the groups that are surely
  new decides in place of the main one.
- Groups are interleaved or come back, so that the large ones show first. Then a watch on all rows
  must ring too, and the rate of false alarms holds if either groups or rows are exchangeable.
"""

import hashlib

import attrs
import numpy as np
from pandas.util import hash_array

from labelsure._data.fingerprints import Bits
from labelsure._monitor.summaries import Summaries
from labelsure._monitor.watch import Watch
from labelsure._monitor.wording import warn_of_returning_groups
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Floats, Ints

# The table of groups takes 128 kB, however many there are.
_TABLE_BITS = 1 << 20
# The alternatives to "every group is new": that such a share of them have been met before.
_RETURNING_SHARES = np.array([0.05, 0.15, 0.4, 0.95])
# The log likelihood ratio that shows it. Less is enough to doubt groups that ring the alarm.
_CRITICAL_LOG_ODDS = np.log(1e6)
_CRITICAL_LOG_ODDS_AT_ALARM = np.log([300, 300, 300, 20])


@stored(
    "grouping", "seed", "met", "surely_new", "all_rows", "needs_both", "come_back", odds="log_odds"
)
@attrs.frozen(eq=False)
class Grouping:
    """What a stream with groups keeps beside its main watch.

    Attributes
    ----------
    met : Bits
        The groups so far. It has many false matches, so it cannot tell who is in the data.
    surely_new, all_rows : Watch
        The watch on the groups that have no match in `met`, and that on every row.
    log_odds : (shares,)
        The evidence for each of `_RETURNING_SHARES`.
    come_back : bool
        Whether groups were seen to return, so that `surely_new` decides.
    needs_both : bool
        Whether `all_rows` must ring too.
    """

    seed: int
    met: Bits
    surely_new: Watch
    all_rows: Watch
    log_odds: Floats = attrs.Factory(lambda: np.zeros(len(_RETURNING_SHARES)))
    come_back: bool = False
    needs_both: bool = False

    def sample(self, rows: Summaries) -> Summaries:
        """The row that stands for each group."""
        return random_row_of_each(rows, self.seed)

    def after(self, rows: Summaries, before: Watch, after: Watch, threshold: float) -> "Grouping":
        """The next state. `before` and `after` are the main watch, without and with these rows."""
        sample = self.sample(rows)
        has_match = self.met.may_hold(sample.groups)
        log_odds = self._log_odds_of_returning(has_match)

        come_back = bool(log_odds.max() > _CRITICAL_LOG_ODDS)
        if come_back and not self.come_back:
            warn_of_returning_groups()
        if after.alarm and not before.alarm:
            until_alarm = log_odds[sample.numbers <= after.alarm.row]
            come_back |= any(until_alarm[-1] > _CRITICAL_LOG_ODDS_AT_ALARM)
        needs_both = come_back or _are_interleaved(rows.groups)

        # An alarm that has rung stays, and so does the choice of the watch that rang it.
        if self.deciding(before).alarm is not None:
            come_back = False
            needs_both = False

        return attrs.evolve(
            self,
            met=self.met.including(sample.groups),
            surely_new=self.surely_new.after(sample.without(has_match), threshold),
            all_rows=self.all_rows.after(rows, threshold),
            log_odds=log_odds[-1],
            come_back=self.come_back or come_back,
            needs_both=self.needs_both or needs_both,
        )

    def _log_odds_of_returning(self, has_match: Bools) -> Floats:
        """Page's CUSUM statistic after each group, as (groups, shares).

        A new group matches with a chance q, the share of the bits that are set. If a share s of
        the groups return, a match is 1 + s (1 / q - 1) times as likely, and a miss 1 - s times.
        """
        gains = np.where(has_match, 1 / self.met.share_set - 1, -1)
        log_ratios = np.log1p(np.outer(gains, _RETURNING_SHARES))
        sums = self.log_odds + log_ratios.cumsum(axis=0)
        lowest_so_far = np.minimum.accumulate(np.minimum(sums, 0))
        return np.asarray(sums - lowest_so_far)

    def deciding(self, main_watch: Watch) -> Watch:
        """The watch on groups or, if both must ring, the one that rings last."""
        on_groups = self.surely_new if self.come_back else main_watch
        if not self.needs_both:
            return on_groups
        return max(on_groups, self.all_rows, key=_lateness)


def _lateness(watch: Watch) -> tuple[float, float]:
    """Of two watches that have not rung, the one with less evidence is the later."""
    if watch.alarm is None:
        return np.inf, -watch.evidence
    return watch.alarm.row, -watch.evidence


def table_of_groups(groups: Ints, secret: Floats) -> Bits:
    """A table of these groups, padded with random bits.

    The padding is drawn from numbers that the state does not keep, so nobody can take it off.
    """
    seed = hashlib.sha256(secret.tobytes() + np.sort(groups).tobytes()).digest()
    padding = Bits.padded(_TABLE_BITS, int.from_bytes(seed))
    return padding.including(groups)


def random_row_of_each(rows: Summaries, seed: int) -> Summaries:
    """One random row of each group."""
    # The draws hash the row numbers, so they do not depend on the split into batches.
    # Late rows share a number, and are told apart by their turn within it.
    first_with_number = rows.numbers.searchsorted(rows.numbers)
    turns = np.arange(rows.n_rows) - first_with_number
    draws = hash_array(rows.numbers + (turns << 32) + seed)
    return first_row_of_each(rows, draws.argsort(), seed)


def first_row_of_each(rows: Summaries, order: Ints, seed: int) -> Summaries:
    """Each group's first row in that order."""
    _, first_places = np.unique(rows.groups[order], return_index=True)
    chosen = order[first_places]
    if not _are_interleaved(rows.groups):
        return rows.take(np.sort(chosen))

    # Interleaved groups have no order of arrival. They are shuffled, and dated at the last row.
    shuffle = hash_array(rows.groups[chosen] ^ seed).argsort()
    last_numbers = np.full_like(rows.numbers, rows.numbers[-1])
    return rows.numbered(last_numbers).take(chosen[shuffle])


def _are_interleaved(groups: Ints) -> bool:
    n_runs = 1 + np.count_nonzero(np.diff(groups))
    return bool(n_runs > len(np.unique(groups)))
