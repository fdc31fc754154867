"""Comparing every probability with the thresholds of its row and label."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from labelsure._tables.cells import densified, row_blocks
from labelsure._tables.shapes import Cells, Floats, Ints


def decide(rule: Callable[..., Cells], proba: Cells, strata: Ints, *thresholds: Floats) -> Cells:
    """`rule(probability, *thresholds)` for each cell, as integers in a table like `proba`.

    Each threshold is (strata, d) or (strata, 1), and `strata` gives each row's line of it.
    """
    if not sparse.issparse(proba):
        answer = np.empty(proba.shape, dtype=np.int64)
        for rows in row_blocks(proba):
            own = (t[0] if len(t) == 1 else t[strata[rows]] for t in thresholds)
            answer[rows] = rule(proba[rows].astype(np.float64, copy=False), *own)
        return answer
    if np.any(rule(np.float64(0), *thresholds)):
        cure = "Raise significance, or keep more scores per row."
        dense = densified(proba, "An answer for labels that have no score", cure)
        return sparse.csr_array(decide(rule, dense, strata, *thresholds))
    lines = np.repeat(strata, np.diff(proba.indptr)) if strata.any() else 0
    own = (
        t[lines if len(t) > 1 else 0, proba.indices if t.shape[1] > 1 else 0] for t in thresholds
    )
    values = np.asarray(rule(proba.data.astype(np.float64, copy=False), *own), dtype=np.int64)
    kept = np.flatnonzero(values)
    parts = values[kept], proba.indices[kept], np.searchsorted(kept, proba.indptr)
    return sparse.csr_array(parts, proba.shape)


def decide_alike(rule: Callable[..., Cells], proba: Cells, *thresholds: float) -> Cells:
    """As `decide`, with the same thresholds for every cell."""
    strata, limits = np.zeros(proba.shape[0], dtype=int), np.reshape(thresholds, (-1, 1, 1))
    return decide(rule, proba, strata, *limits)
