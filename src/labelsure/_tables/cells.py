"""Taking rows from any container, and working on tables in blocks so that memory stays bounded.

A sparse table is a CSR array, in which a cell that is not stored is 0.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from labelsure._tables.shapes import Bools, Cells, Data, Ints, Positions

# A block of doubles is then 8 MB, so its temporary copies cost little.
_BLOCK_CELLS = 1 << 20
# A sparse table is made dense only up to 1 GB of doubles.
_MOST_DENSE_CELLS = 1 << 27
# A very wide one has a lower limit, 128 MB, since it is the kind that must stay sparse.
_WIDE_TABLE_LABELS = 4096
_MOST_DENSE_CELLS_IF_WIDE = 1 << 24

WORKS_SPARSE = (
    "Sparse scores of any size work in RiskController, SelectiveClassifier and joint verdicts, "
    'with estimator="precomputed" and no recalibrator.'
)


def count_rows(data: Data) -> int:
    """The number of rows in any container. A sparse table has a shape, but no `len`."""
    if hasattr(data, "shape"):
        return int(data.shape[0])
    return len(data)


def take_rows(data: Data, rows: Positions) -> Data:
    """Select by position, whatever the container's own index says."""
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if hasattr(data, "take") and not hasattr(data, "shape"):  # Such as `Evidence`.
        return data.take(rows)
    if hasattr(data, "shape") or isinstance(rows, slice):
        return data[rows]
    return [data[row] for row in np.asarray(rows).tolist()]


class BeyondStoredError(ValueError):
    """An answer would need the labels that have no score, and they are too many."""


def row_blocks(table: Cells, least_width: int = 1) -> Iterator[slice]:
    """Slices that cover the rows in order, each of few enough cells to work on at once.

    Rows are halved until a block is small even with each row padded to the block's longest, as
    `padded_rows` does. A row counts as at least `least_width` cells.
    """
    row_lengths = None
    if sparse.issparse(table):
        row_lengths = np.diff(table.indptr)

    waiting = [slice(0, table.shape[0])]
    while waiting:
        rows = waiting.pop()
        n_rows = rows.stop - rows.start
        if row_lengths is None:
            width = table.shape[1]
        else:
            width = int(row_lengths[rows].max(initial=0))

        n_cells = n_rows * max(width, least_width)
        if n_rows <= 1 or n_cells <= _BLOCK_CELLS:
            yield rows
        else:
            # The first half goes on top, so that it comes out first.
            middle = (rows.start + rows.stop) // 2
            waiting.append(slice(middle, rows.stop))
            waiting.append(slice(rows.start, middle))


def in_blocks(function: Callable[..., Cells], *tables: Cells) -> Cells:
    """`function(*tables)`, which gives a result per row, computed a block of rows at a time.

    Any table but the first may be None.
    """
    results = []
    for rows in row_blocks(tables[0]):
        blocks = take_from_each(rows, *tables)
        results.append(function(*blocks))
    return np.concatenate(results)


def take_from_each(rows: Positions | Bools, *tables: Cells) -> list[Cells]:
    """Some rows of each table, with probabilities in double precision. None stays None."""
    parts: list[Cells] = []
    for table in tables:
        if table is None:
            parts.append(None)
            continue
        part = table[rows]
        if part.dtype.kind == "f":
            part = part.astype(np.float64, copy=False)
        parts.append(part)
    return parts


def stored_cells(table: Cells) -> NDArray[Any]:
    """The flat values that a sparse table stores, or a dense table as it is."""
    if sparse.issparse(table):
        return np.asarray(table.data)
    return np.asarray(table)


def with_cells(table: Cells, values: Cells) -> Cells:
    """The table with other values in its stored cells. A sparse result shares its indices."""
    if not sparse.issparse(table):
        return values
    return sparse.csr_array((values, table.indices, table.indptr), table.shape)


def padded_rows(table: Cells, values: Cells = None) -> Cells:
    """A sparse table's stored cells as a dense array: moved left, and padded with 0.

    `values`, with one for each stored cell, are laid out in their place. A dense table stores
    every cell, so nothing moves.
    """
    if values is None:
        values = table.data if sparse.issparse(table) else table
    if not sparse.issparse(table):
        return values

    row_lengths = np.diff(table.indptr)
    width = row_lengths.max(initial=1)
    is_stored = np.arange(width) < row_lengths[:, None]
    padded = np.zeros(is_stored.shape, dtype=values.dtype)
    padded[is_stored] = values
    return padded


def row_of_cells(table: sparse.csr_array) -> Ints:
    """The row of each stored cell, as `table.indices` is its column."""
    row_lengths = np.diff(table.indptr)
    return np.repeat(np.arange(table.shape[0]), row_lengths)


def values_at(table: Cells, cells: sparse.csr_array) -> NDArray[Any]:
    """What `table` holds at each stored cell of the sparse `cells`."""
    if not cells.nnz:
        return np.empty(0, dtype=table.dtype)
    # A copy, since SciPy sets flags on an index, which fails on one that came out of a pickle.
    values = table[row_of_cells(cells), cells.indices.copy()]
    return np.asarray(values).ravel()


def as_sparse(table: Cells) -> sparse.csr_array:
    """The table as a CSR array. SciPy's own conversion is several times slower."""
    if sparse.issparse(table):
        return table
    n_rows, n_columns = table.shape
    rows, columns = np.divmod(np.flatnonzero(table != 0), n_columns)
    row_starts = np.searchsorted(rows, np.arange(n_rows + 1))
    values = table[rows, columns]
    return sparse.csr_array((values, columns, row_starts), table.shape)


def flagged_cells(table: Cells, flags: Cells) -> sparse.csr_array:
    """The `flags`, of which the table's stored cells have one each, with only the set ones kept."""
    # A copy, since dropping cells would change the indices that it shares with the table.
    flagged = as_sparse(with_cells(table, flags)).copy()
    flagged.eliminate_zeros()
    return flagged


def zero_unknown(table: Cells, unknown: Cells) -> Cells:
    """The table with 0 in the cells that `unknown` marks. None marks no cell."""
    if unknown is None:
        return table
    if not sparse.issparse(table):
        return table * ~unknown
    cleared = table.copy()
    is_unknown = values_at(unknown, cleared)
    cleared.data[is_unknown] = 0
    cleared.eliminate_zeros()
    return cleared


def either(first: Bools | None, other: Bools | None) -> Bools | None:
    """The rows that either marks. None marks no row."""
    if first is None:
        return other
    if other is None:
        return first
    return first | other


def may_be_dense(table: Cells) -> bool:
    """Whether the table is small enough to hold with every cell stored."""
    n_rows, n_labels = table.shape
    if n_labels > _WIDE_TABLE_LABELS:
        most_cells = _MOST_DENSE_CELLS_IF_WIDE
    else:
        most_cells = _MOST_DENSE_CELLS
    return bool(n_rows * n_labels <= most_cells)


def densified(table: Cells, needed_by: str, cure: str = WORKS_SPARSE) -> Cells:
    """The table as an array. If it is too large, the error names `needed_by` and the `cure`."""
    if not sparse.issparse(table):
        return table
    if not may_be_dense(table):
        n_rows, n_labels = table.shape
        raise ValueError(
            f"{needed_by} needs every cell, and {n_rows:,} rows of {n_labels:,} "
            f"labels are too many to make dense. {cure}"
        )
    return table.toarray()
