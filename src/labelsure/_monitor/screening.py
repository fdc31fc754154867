"""Keeping out what would ring a false alarm: repeated rows, and labels of an unfair sample."""

import hashlib

import attrs
import numpy as np
import pandas as pd
from scipy.ndimage import binary_propagation
from scipy.special import bdtrc

from labelsure._data.fingerprints import nearest_of
from labelsure._monitor.watch import Summaries
from labelsure._plugins.exceptions import GuaranteeError, GuaranteeWarning
from labelsure._runtime.stored import stored
from labelsure._stats.martingale import Ranks
from labelsure._tables.cells import in_blocks, packed
from labelsure._tables.shapes import Bools, Floats, Ints

_ROWS_REMEMBERED = 1 << 16
_FEWEST_ROWS_TO_RECOGNISE = 20
_WINDOW, _FEWEST_CHANGES = 48, 12
_FEW_TIES = 0.01
_FEWEST_MATCHES, _BY_CHANCE = 5, 1e-5
_ROWS_KEPT = 512
_SPANS = (8, 32, 128, _ROWS_KEPT)
# In standard errors. Less is enough to doubt the labels that are about to ring the alarm.
_PLAIN, _DOUBTFUL = 5.0, 3.5


class RepeatWarning(GuaranteeWarning):
    """A batch was given twice."""


@stored("given", "digests", "n_rows")
@attrs.frozen(eq=False)
class Given:
    """Digests of the latest of a stream's `n_rows` rows. The largest batch always fits."""

    digests: Ints
    n_rows: int

    def after(self, batch: Ints, is_old: Bools) -> "Given":
        new, size = batch[~is_old], max(_ROWS_REMEMBERED, len(self.digests), len(batch))
        return Given(np.concatenate([self.digests, new])[-size:], self.n_rows + len(new))

    def holds(self, batch: Ints, *, is_late: bool = False) -> Bools:
        """Which rows were given before. Different rows can have equal scores, so one match is no
        proof, unless the user says that the rows are late."""
        known = self.digests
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


@stored("fairness", "ranks", "recent")
@attrs.frozen(eq=False)
class Fairness:
    """`recent` ranks the output on the latest labelled rows among that on the reference's.

    The test for calibration rows is too lenient here: a bias that it passes rings a false alarm.
    """

    ranks: Ranks
    recent: Floats

    def after(self, output: Summaries, would_ring: bool) -> tuple["Fairness", bool]:
        """The next state, and whether the latest labelled rows are a fair sample."""
        values = with_doubt(output).values
        own = np.random.default_rng([output.numbers[-1], len(values)]).random(values.shape)
        for stratum, rows in output.by_stratum():
            own[rows] = self.ranks.among(stratum, values[rows], own[rows])
        own = np.vstack([self.recent, own])
        n_ranked = sum(counts[0].sum() for counts in self.ranks.counts.values())
        # Over several spans, since the way of choosing rows may just have changed.
        distance = max(_distance(own[-n_rows:], n_ranked) for n_rows in (*_SPANS, len(own)))
        is_fair = distance < (_DOUBTFUL if would_ring else _PLAIN)
        return Fairness(self.ranks, own[-_ROWS_KEPT:].copy()), is_fair


def with_doubt(output: Summaries) -> Summaries:
    """With one more summary, by which rows are mostly sent to review: their least sure label."""
    doubt = in_blocks(lambda block: ((p := packed(block)) * (1 - p)).max(axis=1), output.cells)
    return output._replace(values=np.column_stack([output.values, doubt]))


def _distance(ranks: Floats, n_ranked: int) -> float:
    """In standard errors, how far the ranks have shifted, or their lowest tenth has emptied."""
    shift = np.abs(ranks.mean(axis=0) - 0.5) * np.sqrt(12)
    emptied = (0.1 - (ranks < 0.1).mean(axis=0)) / np.sqrt(0.1 * 0.9)
    return float(np.maximum(shift, emptied).max() / np.sqrt(1 / len(ranks) + 1 / n_ranked))
