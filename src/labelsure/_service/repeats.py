"""Recognising the rows of a batch that were given before, so that each counts once."""

import hashlib

import attrs
import numpy as np
import pandas as pd
from scipy.ndimage import binary_propagation
from scipy.special import bdtrc

from labelsure._calibration.leaks import nearest_of
from labelsure._contracts.exceptions import GuaranteeError, GuaranteeWarning
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Ints

_ROWS_REMEMBERED = 1 << 16
_FEWEST_ROWS_TO_RECOGNISE = 20
_WINDOW, _FEWEST_CHANGES = 48, 12
_FEW_TIES = 0.01
_FEWEST_MATCHES, _BY_CHANCE = 5, 1e-5


class RepeatWarning(GuaranteeWarning):
    """A batch was given twice."""


@stored("given", "digests", "n_rows")
@attrs.frozen(eq=False)
class Given:
    """Digests of the latest of a stream's `n_rows` rows. The largest batch always fits."""

    digests: Ints = attrs.Factory(lambda: np.zeros(_ROWS_REMEMBERED, dtype=np.int64))
    n_rows: int = 0

    def after(self, batch: Ints, is_old: Bools) -> "Given":
        new, size = batch[~is_old], max(len(self.digests), len(batch))
        return Given(np.concatenate([self.digests, new])[-size:], self.n_rows + len(new))

    @property
    def known(self) -> Ints:
        return self.digests[max(len(self.digests) - self.n_rows, 0) :]

    def holds(self, batch: Ints, *, is_late: bool = False) -> Bools:
        """Which rows were given before. Different rows can have equal scores, so one match is no
        proof, unless the user says that the rows are late."""
        known = self.known
        if len(batch) < _FEWEST_MATCHES and not is_late:
            return np.zeros(len(batch), dtype=bool)
        matches = np.isin(batch, hits := known[pd.Index(known).isin(batch)])
        if not len(hits):
            return matches
        has_ties = pd.Index(known).duplicated().mean() > _FEW_TIES
        if is_late and (matches.all() or not has_ties):
            return matches
        is_old = _in_same_order(known, batch)
        out_of_order = _shared_rows(known, batch[~is_old]) & matches[~is_old]
        if has_ties and out_of_order.any():
            raise GuaranteeError(
                "Some of these rows were given before, in another order. Many rows have equal "
                "scores, so the monitor cannot tell which, and counting them twice could ring a "
                "false alarm. Give only new rows, or keep their order."
            )
        is_old[~is_old] = out_of_order
        return is_old


def _shared_rows(known: Ints, batch: Ints) -> Bools:
    """Which rows of the batch are among the known ones: none, if chance explains the matches.

    Where different rows happen to be equal, such a pair falls on two sides only so often. A row
    whose digest is common could be either, and goes with its nearest distinctive neighbour.
    """
    index = np.unique(np.concatenate([batch, known]), return_inverse=True)[1]
    own = index[: len(batch)]
    in_all = np.bincount(index)
    in_batch = np.bincount(own, minlength=len(in_all))
    n_split, n_pairs = np.sum((in_all == 2) & (in_batch == 1)), np.sum(in_all == 2)
    chance = 2 * len(batch) * len(known) / len(index) ** 2
    if n_split < _FEWEST_MATCHES or bdtrc(n_split - 1, n_pairs, chance) > _BY_CHANCE:
        return np.zeros(len(batch), dtype=bool)
    distinctive = np.flatnonzero((in_batch[own] == 1) & (in_all[own] <= 2))
    return np.asarray(in_all[own[nearest_of(distinctive, len(batch))]] == 2)


def _in_same_order(known: Ints, batch: Ints) -> Bools:
    """The rows in stretches that `known` has too, and that vary too much to recur by chance."""
    if min(len(known), len(batch)) < _WINDOW:
        return np.zeros(len(batch), dtype=bool)
    factors = np.random.PCG64(0).random_raw(_WINDOW) | np.uint64(1)
    old, new = (np.convolve(pd.util.hash_array(rows), factors, "valid") for rows in (known, batch))
    matches = pd.Index(new).isin(old)
    is_varied = np.convolve(np.diff(batch) != 0, np.ones(_WINDOW - 1), "valid") >= _FEWEST_CHANGES
    return np.convolve(binary_propagation(matches & is_varied, mask=matches), np.ones(_WINDOW)) > 0


def batch_digest(rows: Ints) -> int:
    """0 for a batch that could recur by chance. If rows are often alike, their order counts."""
    if len(np.unique(rows[:1000])) >= _FEWEST_ROWS_TO_RECOGNISE:
        return int(rows.sum())
    is_varied = np.count_nonzero(np.diff(rows)) >= 2 * _FEWEST_ROWS_TO_RECOGNISE
    return int(is_varied) * int.from_bytes(hashlib.sha256(rows.tobytes()).digest()[:7])
