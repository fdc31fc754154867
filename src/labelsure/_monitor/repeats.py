"""Recognising rows that were given before. To count them again could ring a false alarm.

A row is known only by a digest of its scores, and different rows can have equal scores. So one
match proves nothing. A long stretch in the same order does, and so do more matches than chance
explains.
"""

import hashlib

import attrs
import numpy as np
import pandas as pd
from scipy.ndimage import binary_propagation
from scipy.special import bdtrc

from labelsure._data.fingerprints import nearest_of
from labelsure._plugins.exceptions import GuaranteeError, GuaranteeWarning
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Ints

# Half a megabyte of digests.
_ROWS_REMEMBERED = 1 << 16
# Where a larger share of rows equal an earlier one, a match does not tell which row is meant.
_FEW_TIES = 0.01
# Matches out of order count only if there are so many, and their p-value is so small.
_FEWEST_MATCHES = 5
_MATCH_ALPHA = 1e-5
# A stretch of so many rows, whose digest changes so often, does not recur by chance.
_STRETCH = 48
_FEWEST_CHANGES_IN_STRETCH = 12
# Nor does a whole batch with so many distinct rows near its top, or so many changes in all.
_FEWEST_DISTINCT_ROWS = 20
_TOP_ROWS = 1000
_FEWEST_CHANGES_IN_BATCH = 40
# So many bytes of a hash fit a signed 64-bit integer.
_DIGEST_BYTES = 7


class RepeatWarning(GuaranteeWarning):
    """A batch was given twice."""


@stored("given", "digests", "n_rows")
@attrs.frozen(eq=False)
class GivenRows:
    """Digests of the latest of a stream's `n_rows` rows. The largest batch always fits."""

    digests: Ints
    n_rows: int

    @property
    def has_forgotten(self) -> bool:
        return len(self.digests) < self.n_rows

    def after(self, batch: Ints, is_repeat: Bools) -> "GivenRows":
        """With the new rows of a batch of digests."""
        new = batch[~is_repeat]
        n_kept = max(_ROWS_REMEMBERED, len(self.digests), len(batch))
        digests = np.concatenate([self.digests, new])
        return GivenRows(digests[-n_kept:], self.n_rows + len(new))

    def repeats_in(self, batch: Ints, *, is_late: bool = False) -> Bools:
        """Which rows of a batch of digests were given before.

        If the user says that the batch `is_late`, a single match is believed.
        """
        if len(batch) < _FEWEST_MATCHES and not is_late:
            return np.zeros(len(batch), dtype=bool)

        known = pd.Index(self.digests)
        matched_digests = self.digests[known.isin(batch)]
        has_match = np.isin(batch, matched_digests)
        if len(matched_digests) == 0:
            return has_match
        has_ties = known.duplicated().mean() > _FEW_TIES
        if is_late and (has_match.all() or not has_ties):
            return has_match

        is_repeat = _repeats_in_order(self.digests, batch)
        others = ~is_repeat
        is_out_of_order = _repeats_in_any_order(self.digests, batch[others]) & has_match[others]
        if has_ties and is_out_of_order.any():
            raise GuaranteeError(
                "Some of these rows were given before, in another order. Many rows have equal "
                "scores, so the monitor cannot tell which, and counting them twice could ring a "
                "false alarm. Give only new rows, or keep their order."
            )
        is_repeat[others] = is_out_of_order
        return is_repeat


def _repeats_in_any_order(known: Ints, batch: Ints) -> Bools:
    """Which rows of the batch are among the known ones: none, if chance explains the matches.

    H0 is that all rows are new. Take the digests that occur exactly twice among a known rows and
    b rows of the batch. Under H0, such a pair has one row on each side with a chance of
    2ab / (a + b)^2. The test is the binomial one, of the number of pairs that are so split.
    """
    all_rows = np.concatenate([batch, known])
    _, digest_index = np.unique(all_rows, return_inverse=True)
    digest_of_row = digest_index[: len(batch)]
    n_in_all = np.bincount(digest_index)
    n_in_batch = np.bincount(digest_of_row, minlength=len(n_in_all))

    is_pair = n_in_all == 2
    n_split = np.sum(is_pair & (n_in_batch == 1))
    split_chance = 2 * len(batch) * len(known) / len(all_rows) ** 2
    if n_split < _FEWEST_MATCHES or bdtrc(n_split - 1, is_pair.sum(), split_chance) > _MATCH_ALPHA:
        return np.zeros(len(batch), dtype=bool)

    # A row with a common digest could be old or new, and goes with the nearest row that tells.
    is_distinctive = (n_in_batch == 1) & (n_in_all <= 2)
    distinctive_rows = np.flatnonzero(is_distinctive[digest_of_row])
    nearest_rows = nearest_of(distinctive_rows, len(batch))
    return np.asarray(is_pair[digest_of_row[nearest_rows]])


def _repeats_in_order(known: Ints, batch: Ints) -> Bools:
    """The rows in stretches that `known` has too, and that vary too much to recur by chance."""
    if min(len(known), len(batch)) < _STRETCH:
        return np.zeros(len(batch), dtype=bool)

    # These arrays have an entry for each row at which a stretch can start.
    is_known = pd.Index(_stretch_digests(batch)).isin(_stretch_digests(known))
    is_change = np.diff(batch) != 0
    n_changes = np.convolve(is_change, np.ones(_STRETCH - 1), "valid")
    is_proven = is_known & (n_changes >= _FEWEST_CHANGES_IN_STRETCH)
    # A monotonous stretch counts if known stretches join it to a varied one.
    is_repeated = binary_propagation(is_proven, mask=is_known)

    n_covering_stretches = np.convolve(is_repeated, np.ones(_STRETCH))
    return n_covering_stretches > 0


def _stretch_digests(digests: Ints) -> Ints:
    """A rolling hash of each `_STRETCH` rows in a row."""
    odd_factors = np.random.PCG64(0).random_raw(_STRETCH) | np.uint64(1)
    return np.convolve(pd.util.hash_array(digests), odd_factors, "valid")


def batch_digest(digests: Ints) -> int:
    """One number for a whole batch, or 0 for a batch that could recur by chance."""
    if len(np.unique(digests[:_TOP_ROWS])) >= _FEWEST_DISTINCT_ROWS:
        return int(digests.sum())

    # Where rows are often alike, only their order tells one batch from another.
    if np.count_nonzero(np.diff(digests)) < _FEWEST_CHANGES_IN_BATCH:
        return 0
    ordered_hash = hashlib.sha256(digests.tobytes()).digest()
    return int.from_bytes(ordered_hash[:_DIGEST_BYTES])
