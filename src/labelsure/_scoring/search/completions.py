"""The score of a partly known row: the least over its completions (Cauchois et al., 2024).

A *completion* fills in the row's unknown labels. The true label-set is one of them, so a threshold
calibrated on these scores gives regions that hold some label-set which agrees with what is known.
"""

from typing import NamedTuple

import numpy as np

from labelsure._runtime.progress import report_step
from labelsure._scoring.search.kernels.launch import new_stop_flag
from labelsure._scoring.search.scan import Scan
from labelsure._scoring.search.scorer import Batch, Scorer
from labelsure._scoring.search.searcher import Searcher, warn_of_cuts
from labelsure._scoring.search.space import Space, powerset
from labelsure._scoring.search.walk import Walk, agreement
from labelsure._tables.cells import row_blocks
from labelsure._tables.shapes import Bools, Floats, Ints

# Without stages every completion is scored, and so many unknown labels have 16,384.
MOST_UNKNOWN_TO_ENUMERATE = 14


class LeastScores(NamedTuple):
    """Each row's score, and whether any completion of it is a candidate."""

    scores: Floats
    in_space: Bools


def least_scores(
    scorer: Scorer, space: Space, batch: Batch, Y: Ints, unknown: Bools | None, budget: int
) -> LeastScores:
    """Score each row's labels. A partly known row that no candidate completes scores infinity."""
    if unknown is None:
        return LeastScores(scorer.score(batch, Y), space.contains(Y))
    scores = np.empty(len(Y))
    in_space = np.empty(len(Y), dtype=bool)
    is_partial = unknown.any(axis=1)

    rows = np.flatnonzero(~is_partial)
    if len(rows):
        scores[rows] = scorer.score(batch.take(rows), Y[rows])
        in_space[rows] = space.contains(Y[rows])

    rows = np.flatnonzero(is_partial)
    if len(rows):
        least = _least_completions(scorer, space, batch.take(rows), Y[rows], unknown[rows], budget)
        in_space[rows] = ~np.isnan(least)
        scores[rows] = np.where(in_space[rows], least, np.inf)
    return LeastScores(scores, in_space)


def _least_completions(
    scorer: Scorer, space: Space, batch: Batch, Y: Ints, unknown: Bools, budget: int
) -> Floats:
    """The least score of each row's completions, or NaN if none of them is a candidate."""
    if not space.lists_itself and scorer.stages(batch.take(slice(1)), space.n_labels) is None:
        return _by_enumeration(scorer, space, batch, Y, unknown)
    method = Searcher.choose(scorer, space, batch, budget, n_jobs=None).method
    if isinstance(method, Walk):
        return _by_walk(method, batch, Y, unknown)
    return _by_scan(method, batch, Y, unknown)


def _by_walk(walk: Walk, batch: Batch, Y: Ints, unknown: Bools) -> Floats:
    least = np.full(len(Y), np.nan)
    n_done = 0
    n_cut = 0
    while n_done < len(Y):
        report_step(f"completing partly known row {n_done + 1:,} of {len(Y):,}")
        rows = slice(n_done, n_done + walk.most_rows)
        prepared = walk.prepare(batch.take(rows)).agreeing(Y[rows], unknown[rows])
        for best in walk.best_of(prepared, 1, new_stop_flag()):
            if len(best.scores):
                least[n_done] = best.scores[0]
            if not best.complete:
                n_cut += 1
            n_done += 1
    if n_cut:
        outcome = "scores use the best guess found for the unknown labels, and may be too high"
        warn_of_cuts(f"{n_cut} partly known", outcome)
    return least


def _by_scan(scan: Scan, batch: Batch, Y: Ints, unknown: Bools) -> Floats:
    least = np.empty(len(Y))
    for rows in row_blocks(Y, len(scan.candidates)):
        table = scan.scorer.table(batch.take(rows), scan.candidates)
        is_completion = agreement(Y[rows], unknown[rows], scan.candidates)
        table[~is_completion] = np.nan
        least[rows] = np.fmin.reduce(table, axis=1, initial=np.nan)
    return least


def _by_enumeration(scorer: Scorer, space: Space, batch: Batch, Y: Ints, unknown: Bools) -> Floats:
    n_unknown = unknown.sum(axis=1)
    if n_unknown.max() > MOST_UNKNOWN_TO_ENUMERATE:
        raise ValueError(
            f"{scorer} offers no stages (the fast way to search), so every way to fill in a row's "
            f"unknown labels must be scored. The limit is {MOST_UNKNOWN_TO_ENUMERATE} unknown "
            f"labels per row, and one has {n_unknown.max()}. Use a measure that offers stages, "
            "such as the default."
        )

    # Rows with equally many unknown labels have the same fillings, and are scored together.
    least = np.empty(len(Y))
    for count in np.unique(n_unknown).tolist():
        fillings = powerset(count)
        alike_rows = np.flatnonzero(n_unknown == count)
        cells_per_row = len(fillings) * Y.shape[1]
        for block in row_blocks(alike_rows[:, np.newaxis], cells_per_row):
            rows = alike_rows[block]
            repeated = np.repeat(rows, len(fillings))
            completions = Y[repeated]
            completions[unknown[repeated]] = np.tile(fillings.ravel(), len(rows))

            scores = scorer.score(batch.take(repeated), completions)
            scores = np.where(space.contains(completions), scores, np.nan)
            least[rows] = np.fmin.reduce(scores.reshape(-1, len(fillings)), axis=1)
    return least
