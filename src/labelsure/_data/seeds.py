"""Seeds that follow from the content of the rows.

A fixed seed gives one fixed pattern of positions. In a file that is sorted, say with its wrong rows
first, that pattern favours the same side in every sample, and the split is no longer random. A seed
drawn from the rows' content is new for each sample, and still the same for the same rows. Labels
never take part in it.
"""

import hashlib

import numpy as np
from scipy import sparse

from labelsure._data.embeddings import parted
from labelsure._tables.cells import count_rows, stored_cells, take_rows
from labelsure._tables.shapes import Data

# So many evenly spaced rows tell two samples apart, and take no time at any size.
_MOST_ROWS = 4096
_MOST_CELLS = 1 << 18
# Of a wide table fewer rows are read, or sorting them would take more memory than the table.
_MOST_CELLS_TO_SORT = 1 << 20
_FEWEST_WIDE_ROWS = 256


def content_seed(X: Data) -> int:
    """A seed for these rows of scores, features or text.

    It depends on neither the container nor the order of the columns. Numbers count in single
    precision, so the last digits that a CSV file loses change nothing.
    """
    X = parted(X).scores
    n_rows = count_rows(X)
    some_rows = take_rows(X, slice(None, None, 1 + n_rows // _MOST_ROWS))
    table = some_rows if sparse.issparse(some_rows) else _as_array(some_rows)
    if table.ndim == 2:
        rows_to_sort = max(_MOST_CELLS_TO_SORT // max(table.shape[1], 1), _FEWEST_WIDE_ROWS)
        table = take_rows(table, slice(None, None, 1 + table.shape[0] // rows_to_sort))
    if table.dtype.kind in "biuf":
        content = _numbers_as_bytes(table)
    else:
        content = _words_as_bytes(table)
    digest = hashlib.sha256(content).digest()
    return int.from_bytes(digest[:8], "little")


def _as_array(rows: Data) -> Data:
    """As objects if they form no table, since a row may be anything that a classifier takes."""
    if hasattr(rows, "shape"):
        return np.asarray(rows)
    objects = np.fromiter(rows, dtype=object)
    are_sequences = all(isinstance(row, list | tuple | np.ndarray) for row in objects)
    if are_sequences and len({np.size(row) for row in objects}) == 1:
        return np.array(objects.tolist())
    return objects


def _numbers_as_bytes(table: Data) -> bytes:
    """The cells other than 0, sorted, so that a sparse table gives what the dense one does."""
    cells = stored_cells(table).ravel()
    with np.errstate(over="ignore"):
        cells = cells[cells != 0].astype("<f4")
    ranked = np.sort(cells)
    return ranked[:: 1 + len(ranked) // _MOST_CELLS].tobytes()


def _words_as_bytes(table: Data) -> bytes:
    """Only texts and numbers count: another object may print as its address in memory."""
    cells = table.ravel().tolist()
    texts = sorted(cell for cell in cells if isinstance(cell, str))
    numbers = np.array([cell for cell in cells if isinstance(cell, int | float)], dtype=float)
    return "\0".join(texts).encode(errors="replace") + _numbers_as_bytes(numbers)
