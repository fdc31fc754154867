"""Tables of rows by labels, dense or sparse, worked on in blocks so that memory stays bounded.

A sparse table is a CSR array, in which a cell that is not stored is 0.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.exceptions import GuaranteeWarning, warn

_BLOCK_CELLS = 1 << 20
WORKS_SPARSE = (
    "Sparse scores of any size work in RiskController, SelectiveClassifier and joint verdicts, "
    'with estimator="precomputed" and no recalibrator.'
)


class BeyondStoredError(ValueError):
    """An answer would need the labels that have no score, and they are too many."""


def row_blocks(table: Any, least_width: int = 1) -> Iterator[slice]:
    """Halves of the rows, and of those, until they are small even when padded to their longest."""
    lengths = np.diff(table.indptr) if sparse.issparse(table) else None
    waiting = [(0, table.shape[0])]
    while waiting:
        start, stop = waiting.pop()
        width = table.shape[1] if lengths is None else int(lengths[start:stop].max(initial=0))
        if stop - start <= 1 or (stop - start) * max(width, least_width) <= _BLOCK_CELLS:
            yield slice(start, stop)
        else:
            waiting += [(middle := (start + stop) // 2, stop), (start, middle)]


def in_blocks(function: Callable[..., Any], *tables: Any) -> Any:
    """`function(*tables)`, which gives a result per row. A table may be None."""
    return np.concatenate([function(*cut(rows, *tables)) for rows in row_blocks(tables[0])])


def cut(rows: Any, *tables: Any) -> list[Any]:
    """Some rows of each table, with probabilities in double precision."""
    parts = [None if table is None else table[rows] for table in tables]
    return [
        part.astype(np.float64, copy=False) if part is not None and part.dtype.kind == "f" else part
        for part in parts
    ]


def packed(table: Any, values: Any = None) -> Any:
    """A sparse table's stored cells, or one value for each, moved left and padded with 0."""
    if not sparse.issparse(table):
        return table if values is None else values
    values, lengths = table.data if values is None else values, np.diff(table.indptr)
    rows = np.zeros((len(lengths), lengths.max(initial=1)), dtype=values.dtype)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = values
    return rows


def row_of_cells(table: Any) -> Ints:
    return np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))


def values_at(table: Any, cells: Any) -> Any:
    """What `table` holds at each stored cell of the sparse `cells`."""
    if not cells.nnz:
        return np.empty(0, dtype=table.dtype)
    return np.asarray(table[row_of_cells(cells), cells.indices]).ravel()


def as_sparse(table: Any) -> Any:
    """As `csr_array`, which is several times slower."""
    if sparse.issparse(table):
        return table
    rows, columns = np.divmod(np.flatnonzero(table != 0), table.shape[1])
    starts = np.searchsorted(rows, np.arange(len(table) + 1))
    return sparse.csr_array((table[rows, columns], columns, starts), table.shape)


def without(table: Any, unknown: Any) -> Any:
    """With 0 in the unknown cells."""
    if unknown is None:
        return table
    if not sparse.issparse(table):
        return table * ~unknown
    table = table.copy()
    table.data[values_at(unknown, table)] = 0
    table.eliminate_zeros()
    return table


def may_be_dense(table: Any) -> bool:
    n_rows, n_labels = table.shape
    return bool(n_rows * n_labels <= (1 << 27 if n_labels <= 4096 else 1 << 24))


def densified(table: Any, needed_by: str, cure: str = WORKS_SPARSE) -> Any:
    if not sparse.issparse(table):
        return table
    if not may_be_dense(table):
        raise ValueError(
            f"{needed_by} needs every cell, and {table.shape[0]:,} rows of {table.shape[1]:,} "
            f"labels are too many to make dense. {cure}"
        )
    return table.toarray()


def decide(rule: Callable[..., Any], proba: Any, strata: Ints, *thresholds: Floats) -> Any:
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


def decide_stored(rule: Callable[..., Any], proba: Any, *thresholds: float) -> Any:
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
        "leaves them out, so the loss may pass its bound.",
        GuaranteeWarning,
    )
    return decide(lambda p, *own: rule(p, *own) * (p > 0), proba, strata, *limits)
