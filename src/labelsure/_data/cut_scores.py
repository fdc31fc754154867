"""Refusing a truth that is only the scores, cut at a threshold."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from labelsure._data.sample import Sample
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._tables.cells import (
    as_sparse,
    row_blocks,
    take_from_each,
    take_rows,
    values_at,
    zero_unknown,
)
from labelsure._tables.shapes import Bools, Cells, Data, Floats

_FIRST_ROWS = 200  # Real labels nearly always cross within these, which saves reading the rest.
# The evidence is weighed on a dense table of this size.
_MOST_ROWS = 5000
_MOST_LABELS = 200
_LEAST_EVIDENCE = 14  # Minus the log of a chance: about one in a million.


def refuse_cut_scores(scores_of: Callable[[Data], Cells], rows: Sample) -> None:
    """Refuse labels of which no false one scores above a true one, if chance cannot explain it."""
    # A parent is true whenever a child is, whatever its own score.
    is_judged = np.ones(len(rows.label_names), dtype=bool)
    if rows.ancestry:
        is_judged = ~rows.ancestry.is_parent
    if not _is_separated(scores_of, rows, is_judged):
        return

    sample = rows.take(np.arange(0, rows.n_rows, 1 + rows.n_rows // _MOST_ROWS))
    commonest = np.argsort(-sample.Y.sum(axis=0)[is_judged], kind="stable")
    labels = np.flatnonzero(is_judged)[commonest[:_MOST_LABELS]]
    scores = as_sparse(scores_of(sample.X))[:, labels].toarray().astype(np.float64)
    is_true = as_sparse(sample.Y)[:, labels].toarray() > 0
    is_false = ~is_true
    if sample.unknown is not None:
        is_false &= as_sparse(sample.unknown)[:, labels].toarray() == 0

    for_one_cut = _evidence(scores[is_true], scores[is_false])
    for_a_cut_each = sum(
        _evidence(column[true], column[false])
        for column, true, false in zip(scores.T, is_true.T, is_false.T, strict=True)
    )
    if max(for_one_cut, for_a_cut_each) > _LEAST_EVIDENCE:
        raise GuaranteeError(
            "The labels seem to be the scores cut at a threshold: in all "
            f"{rows.n_rows:,} calibration rows, no label scores higher where it is false than "
            "where it is true. Such labels show none of the model's mistakes. Give labels that "
            "people chose. If a person did check all of these, say so with "
            f"{option('verified', True)}."
        )


def _is_separated(scores_of: Callable[[Data], Cells], rows: Sample, is_judged: Bools) -> bool:
    """Whether each label has a threshold with no true cell below it, and no false one above."""
    lowest_true = np.full(len(is_judged), np.inf)
    highest_false = np.zeros(len(is_judged))
    for block in slice(_FIRST_ROWS), *row_blocks(rows.Y):
        scores = scores_of(take_rows(rows.X, block))
        Y, unknown = take_from_each(block, rows.Y, rows.unknown)
        true_cells = as_sparse(Y)
        np.minimum.at(lowest_true, true_cells.indices, values_at(scores, true_cells))
        highest = zero_unknown(zero_unknown(scores, Y > 0), unknown).max(axis=0)
        if sparse.issparse(highest):
            highest = highest.toarray().ravel()
        highest_false = np.maximum(highest_false, highest)
        if (highest_false > lowest_true)[is_judged].any():
            return False
    return True


def _evidence(true_scores: Floats, false_scores: Floats) -> float:
    """Minus the log of the chance that honest labels would fall so neatly about a threshold.

    Cells are paired across the threshold, from the nearest outward. Given that one of a pair is
    true, the scores tell the chance that it is the higher one. So a wide gap between the classes,
    as a very good model leaves, is hardly any evidence, and nor are a few rows.
    """
    if not len(true_scores) or not len(false_scores):
        return 0.0
    lowest_true = true_scores.min()
    highest_false = false_scores.max()
    if highest_false > lowest_true:
        return 0.0
    # Scores that were rounded after the cut may tie at it, and those say nothing.
    above = np.sort(true_scores[true_scores > highest_false])
    below = np.sort(false_scores[false_scores < lowest_true])[::-1]
    n_pairs = min(len(above), len(below))
    above = above[:n_pairs]
    below = below[:n_pairs]
    as_observed = above * (1 - below)
    swapped = below * (1 - above)
    # Against a cell with no score, all that could have happened is that the other one is false.
    chances = np.where(below > 0, as_observed / (as_observed + swapped), above)
    return float(-np.log(chances).sum())
