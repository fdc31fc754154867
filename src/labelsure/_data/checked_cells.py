"""Recognising a truth in which only the labels with a high score were checked.

The misses are then among the unknown labels, and the known ones are no fair sample of all.
"""

from collections.abc import Callable

import attrs
import numpy as np
from scipy.special import entr

from labelsure._data.sample import Sample
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.cells import densified
from labelsure._tables.shapes import Bools, Cells, Data, Floats, Ints

# The signs are weighed on a dense table of at most this size.
_MOST_ROWS = 1000
_MOST_LABELS = 200
# A plain seed could be the one with which a user hid cells at random.
_TIE_SEED = [0, 4]
_TIE_NOISE = 1e-12

_N_CUTS = 20  # From each end of the ranking.
_FEWEST_BESIDE_A_CUT = 5
_RARELY = 0.25  # Below a cut, cells must be known less often than this, relative to above it.
_LEAST_EVIDENCE = 20  # The log of a likelihood ratio. Chance gives it once in billions of cuts.

_MOST_ROWS_KNOWN_ON_TOP = 0.8
_STANDARD_ERRORS = 5


def beyond_detections(
    scores_of: Callable[[Data], Cells], rows: Sample, counts_misses: bool, is_scores: bool
) -> Sample:
    """The rows to judge a promise on. If only high scores were checked, only precision can be."""
    if not _checks_only_detections(scores_of, rows.scored(is_scores)):
        return rows
    if counts_misses:
        raise GuaranteeError(
            "It seems that only the detections were checked: labels with a high score are known, "
            "and those with a low score seldom are. The misses are among the unknown ones, so "
            "nothing can be promised about them. Check every label of a random sample of rows, or "
            "ask for precision alone."
        )
    # Left out, they would let the threshold sink to scores that nobody has checked.
    warn("Only the detections were checked, so unknown labels count as wrong.", LabelsureWarning)
    return attrs.evolve(rows, unknown=None)


def _checks_only_detections(scores_of: Callable[[Data], Cells], rows: Sample) -> bool:
    """For some label, for all together, for whole rows, or as the top few of each row."""
    rows = rows.take(np.arange(0, rows.n_rows, 1 + rows.n_rows // _MOST_ROWS))
    labels = _partly_known_labels(rows)
    if rows.unknown is None or len(labels) == 0:
        return False
    proba = densified(scores_of(rows.X)[:, labels], "")
    unknown = densified(rows.unknown[:, labels], "")
    # Ties have no order, and that of the file must not stand in for one.
    proba = proba + _TIE_NOISE * np.random.default_rng(_TIE_SEED).random(proba.shape)

    # Whether each cell, or each row, is known, from the highest score down.
    has_label = rows.has_label
    ranking = np.argsort(-proba[has_label], axis=0)
    known_by_label = np.take_along_axis(~unknown[has_label], ranking, axis=0)
    known_together = known_by_label.sum(axis=1, keepdims=True)
    known_by_row = has_label[np.argsort(-proba.max(axis=1)), np.newaxis]
    return (
        _falls(known_by_label, width=1)
        or _falls(known_together, width=len(labels))
        or _falls(known_by_row, width=1)
        or _are_top_of_each_row(proba, unknown)
    )


def _partly_known_labels(rows: Sample) -> Ints:
    """The commonest of those that have unknown cells."""
    is_open = rows.n_unknown(axis=0) > 0
    if rows.ancestry:
        # A parent is known whenever a child is true, so it says nothing about what was checked.
        is_open &= ~rows.ancestry.is_parent
    commonest = np.argsort(-rows.Y.sum(axis=0)[is_open])[:_MOST_LABELS]
    return np.asarray(np.flatnonzero(is_open)[commonest])


def _falls(known: Cells, width: int) -> bool:
    """Whether, below some cut, a column's cells are known far more rarely, and beyond chance.

    `known` is (ranks, columns), and counts the known ones among `width` cells. Each cut has the
    likelihood-ratio test of the null that cells are known with one chance on both its sides.
    """
    n_ranks = len(known)
    if n_ranks < 2 * _FEWEST_BESIDE_A_CUT:
        return False
    from_top = np.geomspace(_FEWEST_BESIDE_A_CUT, n_ranks // 2, _N_CUTS).round().astype(int)
    cuts = np.unique([from_top, n_ranks - from_top])

    running = known.cumsum(axis=0)
    n_known = running[-1]
    known_above = running[cuts - 1]
    known_below = n_known - known_above
    n_cells = width * n_ranks
    cells_above = width * cuts[:, np.newaxis]
    cells_below = n_cells - cells_above

    is_rarer = known_below / cells_below < _RARELY * known_above / cells_above
    if not is_rarer.any():
        return False
    apart = _log_loss(known_above, cells_above) + _log_loss(known_below, cells_below)
    evidence = _log_loss(n_known, n_cells) - apart
    return bool((is_rarer & (evidence > _LEAST_EVIDENCE)).any())


def _log_loss(n_known: Ints, n_cells: Ints | int) -> Floats:
    """Minus the log of the likelihood of these cells, at the chance that fits them best."""
    share = n_known / n_cells
    return np.asarray(n_cells * (entr(share) + entr(1 - share)))


def _are_top_of_each_row(proba: Floats, unknown: Bools) -> bool:
    """Whether in most rows every known cell scores above every unknown one, and beyond chance."""
    is_mixed = unknown.any(axis=1) & ~unknown.all(axis=1)
    proba = proba[is_mixed]
    unknown = unknown[is_mixed]
    is_on_top = _known_are_on_top(proba, unknown)

    # The cells checked in another row show how often the labels alone put the known ones on top.
    # The two are compared by McNemar's test.
    of_another_row = np.roll(unknown, len(unknown) // 2, axis=0)
    is_on_top_by_chance = _known_are_on_top(proba, of_another_row)
    standard_error = np.sqrt((is_on_top != is_on_top_by_chance).sum())
    by_chance = is_on_top_by_chance.sum() + _STANDARD_ERRORS * standard_error
    return bool(is_on_top.sum() > max(_MOST_ROWS_KNOWN_ON_TOP * len(proba), by_chance))


def _known_are_on_top(proba: Floats, unknown: Bools) -> Bools:
    lowest_known = np.where(unknown, np.inf, proba).min(axis=1)
    highest_unknown = np.where(unknown, proba, -np.inf).max(axis=1)
    return np.asarray(lowest_known > highest_unknown)
