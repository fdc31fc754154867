"""The score of a partly known row: the least over its completions (Cauchois et al., 2024)."""

import numpy as np

from labelsure._runtime.progress import report
from labelsure._scoring.search.scan import Scan
from labelsure._scoring.search.scorer import Batch, Scorer
from labelsure._scoring.search.searcher import Searcher, warn_of_cuts
from labelsure._scoring.search.space import Space, powerset
from labelsure._scoring.search.walk import Walk, agreement
from labelsure._tables.cells import row_blocks
from labelsure._tables.shapes import Bools, Floats, Ints

MOST_UNKNOWN_TO_ENUMERATE = 14


def least_scores(
    scorer: Scorer, space: Space, batch: Batch, Y: Ints, unknown: Bools | None, budget: int
) -> tuple[Floats, Bools]:
    """Each row's score, and whether any completion of it is a candidate."""
    if unknown is None:
        return scorer.score(batch, Y), space.contains(Y)
    scores, inside = np.empty(len(Y)), np.empty(len(Y), dtype=bool)
    is_partial = unknown.any(axis=1)
    if len(whole := np.flatnonzero(~is_partial)):
        scores[whole] = scorer.score(batch.take(whole), Y[whole])
        inside[whole] = space.contains(Y[whole])
    rows = np.flatnonzero(is_partial)
    batch, Y, unknown = batch.take(rows), Y[rows], unknown[rows]
    if not len(rows):
        return scores, inside
    if space.lists_itself or scorer.stages(batch.take(slice(1)), space.n_labels) is not None:
        method = Searcher.choose(scorer, space, batch, budget, None).method
        search = _walked if isinstance(method, Walk) else _scanned
        least = search(method, batch, Y, unknown)  # type: ignore[arg-type]
    else:
        least = _enumerated(scorer, space, batch, Y, unknown)
    scores[rows], inside[rows] = np.where(np.isnan(least), np.inf, least), ~np.isnan(least)
    return scores, inside


def _walked(walk: Walk, batch: Batch, Y: Ints, unknown: Bools) -> Floats:
    least, done, n_cut = np.full(len(Y), np.nan), 0, 0
    while done < len(Y):
        rows = slice(done, done + walk.most_rows)
        report(f"completing partly known row {done + 1:,} of {len(Y):,}")
        prepared = walk.prepare(batch.take(rows)).agreeing(Y[rows], unknown[rows])
        for found in walk.best_of(prepared, 1, np.zeros(1, dtype=bool)):
            least[done] = found.scores[0] if len(found.scores) else np.nan
            done, n_cut = done + 1, n_cut + (not found.complete)
    if n_cut:
        outcome = "scores use the best guess found for the unknown labels, and may be too high"
        warn_of_cuts(f"{n_cut} partly known", outcome)
    return least


def _scanned(scan: Scan, batch: Batch, Y: Ints, unknown: Bools) -> Floats:
    least = np.empty(len(Y))
    for rows in row_blocks(Y, len(scan.candidates)):
        table = scan.scorer.table(batch.take(rows), scan.candidates)
        table[~agreement(Y[rows], unknown[rows], scan.candidates)] = np.nan
        least[rows] = np.fmin.reduce(table, axis=1, initial=np.nan)
    return least


def _enumerated(scorer: Scorer, space: Space, batch: Batch, Y: Ints, unknown: Bools) -> Floats:
    counts, least = unknown.sum(axis=1), np.empty(len(Y))
    if counts.max() > MOST_UNKNOWN_TO_ENUMERATE:
        raise ValueError(
            f"{scorer} offers no stages (the fast way to search), so every way to fill in a row's "
            f"unknown labels must be scored. The limit is {MOST_UNKNOWN_TO_ENUMERATE} unknown "
            f"labels per row, and one has {counts.max()}. Use a measure that offers stages, such "
            "as the default."
        )
    for count in np.unique(counts).tolist():
        values, alike = powerset(count), np.flatnonzero(counts == count)
        for block in row_blocks(alike[:, None], len(values) * Y.shape[1]):
            rows = np.repeat(alike[block], len(values))
            completed = Y[rows]
            completed[unknown[rows]] = np.tile(values.ravel(), len(alike[block]))
            scores = scorer.score(batch.take(rows), completed)
            scores = np.where(space.contains(completed), scores, np.nan)
            least[alike[block]] = np.fmin.reduce(scores.reshape(-1, len(values)), axis=1)
    return least
