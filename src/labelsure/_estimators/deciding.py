"""Comparing every probability with the thresholds of its row and label."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from labelsure._contracts.exceptions import GuaranteeWarning
from labelsure._runtime.warning import warn
from labelsure._tables.cells import densified, may_be_dense, row_blocks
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
        dense = densified(proba, "An answer for labels that have no score")
        return sparse.csr_array(decide(rule, dense, strata, *thresholds))
    lines = np.repeat(strata, np.diff(proba.indptr)) if strata.any() else 0
    own = (
        t[lines if len(t) > 1 else 0, proba.indices if t.shape[1] > 1 else 0] for t in thresholds
    )
    values = np.asarray(rule(proba.data.astype(np.float64, copy=False), *own), dtype=np.int64)
    kept = np.flatnonzero(values)
    parts = values[kept], proba.indices[kept], np.searchsorted(kept, proba.indptr)
    return sparse.csr_array(parts, proba.shape)


def decide_stored(rule: Callable[..., Cells], proba: Cells, *thresholds: float) -> Cells:
    """As `decide` but, where that would need every cell of a huge table, for the stored ones."""
    strata, limits = np.zeros(proba.shape[0], dtype=int), np.reshape(thresholds, (-1, 1, 1))
    if (
        not sparse.issparse(proba)
        or may_be_dense(proba)
        or not np.any(rule(np.float64(0), *limits))
    ):
        return decide(rule, proba, strata, *limits)
    warn(
        "This level needs even the labels that have no score, and they are too many. The answer "
        "leaves them out, so the guarantee may not hold. Raise significance, or keep more scores "
        "per row.",
        GuaranteeWarning,
    )
    return decide(lambda p, *own: rule(p, *own) * (p > 0), proba, strata, *limits)
