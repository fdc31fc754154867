"""Taking rows from any container, and working on tables in blocks so that memory stays bounded.

A sparse table is a CSR array, in which a cell that is not stored is 0.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from labelsure._tables.shapes import Bools, Cells, Data, Ints, Positions

_BLOCK_CELLS = 1 << 20
WORKS_SPARSE = (
    "Sparse scores of any size work in RiskController, SelectiveClassifier and joint verdicts, "
    'with estimator="precomputed" and no recalibrator.'
)


def count_rows(data: Data) -> int:
    return int(data.shape[0]) if hasattr(data, "shape") else len(data)


def take_rows(data: Data, rows: Positions) -> Data:
    """Select by position, whatever the container's own index says."""
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if hasattr(data, "shape") or isinstance(rows, slice):
        return data[rows]
    return [data[row] for row in np.asarray(rows).tolist()]


class BeyondStoredError(ValueError):
    """An answer would need the labels that have no score, and they are too many."""


def row_blocks(table: Cells, least_width: int = 1) -> Iterator[slice]:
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


def in_blocks(function: Callable[..., Cells], *tables: Cells) -> Cells:
    """`function(*tables)`, which gives a result per row. A table may be None."""
    return np.concatenate([function(*cut(rows, *tables)) for rows in row_blocks(tables[0])])


def cut(rows: Positions | Bools, *tables: Cells) -> list[Cells]:
    """Some rows of each table, with probabilities in double precision."""
    parts = [None if table is None else table[rows] for table in tables]
    return [
        part.astype(np.float64, copy=False) if part is not None and part.dtype.kind == "f" else part
        for part in parts
    ]


def stored_cells(table: Cells) -> NDArray[Any]:
    return np.asarray(table.data if sparse.issparse(table) else table)


def with_cells(table: Cells, values: Cells) -> Cells:
    """Other values for its stored cells. A sparse table shares its indices."""
    if not sparse.issparse(table):
        return values
    return sparse.csr_array((values, table.indices, table.indptr), table.shape)


def packed(table: Cells, values: Cells = None) -> Cells:
    """A sparse table's stored cells, or one value for each, moved left and padded with 0."""
    if not sparse.issparse(table):
        return table if values is None else values
    values, lengths = table.data if values is None else values, np.diff(table.indptr)
    rows = np.zeros((len(lengths), lengths.max(initial=1)), dtype=values.dtype)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = values
    return rows


def row_of_cells(table: sparse.csr_array) -> Ints:
    return np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))


def values_at(table: Cells, cells: sparse.csr_array) -> NDArray[Any]:
    """What `table` holds at each stored cell of the sparse `cells`."""
    if not cells.nnz:
        return np.empty(0, dtype=table.dtype)
    return np.asarray(table[row_of_cells(cells), cells.indices]).ravel()


def as_sparse(table: Cells) -> sparse.csr_array:
    """As `csr_array`, which is several times slower."""
    if sparse.issparse(table):
        return table
    rows, columns = np.divmod(np.flatnonzero(table != 0), table.shape[1])
    starts = np.searchsorted(rows, np.arange(len(table) + 1))
    return sparse.csr_array((table[rows, columns], columns, starts), table.shape)


def without(table: Cells, unknown: Cells) -> Cells:
    """With 0 in the unknown cells."""
    if unknown is None:
        return table
    if not sparse.issparse(table):
        return table * ~unknown
    table = table.copy()
    table.data[values_at(unknown, table)] = 0
    table.eliminate_zeros()
    return table


def either(first: Bools | None, second: Bools | None) -> Bools | None:
    """The rows that either marks. None marks no row."""
    if first is None:
        return second
    return first if second is None else first | second


def may_be_dense(table: Cells) -> bool:
    n_rows, n_labels = table.shape
    return bool(n_rows * n_labels <= (1 << 27 if n_labels <= 4096 else 1 << 24))


def densified(table: Cells, needed_by: str, cure: str = WORKS_SPARSE) -> Cells:
    if not sparse.issparse(table):
        return table
    if not may_be_dense(table):
        raise ValueError(
            f"{needed_by} needs every cell, and {table.shape[0]:,} rows of {table.shape[1]:,} "
            f"labels are too many to make dense. {cure}"
        )
    return table.toarray()
