"""Reading scores that need not be probabilities, and telling them from spoilt probabilities."""

import numpy as np
from scipy import sparse

from labelsure._data.failed_rows import with_failed_rows_zeroed
from labelsure._data.pairing import column_names
from labelsure._data.probabilities import ROUNDING, read_probabilities
from labelsure._data.score_shapes import SHAPE
from labelsure._data.tables import aligned, as_table, refuse_cells
from labelsure._tables.cells import stored_cells, with_cells
from labelsure._tables.shapes import Bools, Cells, Data, Floats

# Scores count in single precision, as an exported graph takes them.
LARGEST_SCORE = float(np.finfo(np.float32).max)
NOT_FINITE = "A score must be a finite number. Clip any that is infinite to the ends of the scale"
# Cosines that are nearly all positive seldom go lower, and logits nearly always do.
LOWEST_STRAY_COSINE = -0.25

# Probabilities come near 1, and pile up near 0. Cosines fail to do at least one of these.
_NEAR_ONE = 0.9
_NEAR_ZERO = 0.01
_LEAST_SHARE_NEAR_ZERO = 0.005
_MOST_SLIPS = 3  # On a scale that goes past 0 or 1, more scores than these lie outside.
_FEWEST_GRADES = 20  # Scores with fewer values may be grades, such as -1, 0 and 1.
_CELLS_TO_LOOK_AT = 100_000


def read_scores(X: Data, names: tuple[str, ...] | None = None) -> Cells:
    """As `read_probabilities`, on any scale. Nothing is clipped, and a missing score stays NaN."""
    table = as_table(X, "X", SHAPE)
    if table.dtype.kind != "f":
        table = table.astype(np.float64)
    columns = column_names(X)
    is_too_large = np.abs(stored_cells(table)) > np.float32(LARGEST_SCORE)
    refuse_cells(table, is_too_large, columns, "X", f"{NOT_FINITE}.")
    if names is None:
        return table
    return aligned(table, columns, names, "X")


def read_as_given(X: Data, names: tuple[str, ...]) -> Cells:
    """As probabilities if they are, or seem meant to be, and otherwise as scores of any scale."""
    cells = stored_cells(as_table(X, "X", SHAPE))
    if is_other_scale(cells):
        return read_scores(X, names)
    return read_probabilities(X, names)


def read_for_digests(X: Data, names: tuple[str, ...]) -> Cells:
    """Any scores. A row of probabilities is just as `read_probabilities` gives it."""
    table = read_scores(X, names)
    cells = stored_cells(table)
    if outside_unit(cells).any():
        cells = np.where(outside_unit(cells), cells, cells.clip(0, 1))
        return with_failed_rows_zeroed(with_cells(table, cells))
    return read_probabilities(table, names)


def outside_unit(cells: Floats) -> Bools:
    """The scores that cannot be probabilities. A missing one is not among them."""
    return (cells < -ROUNDING) | (cells > 1 + ROUNDING)


def is_other_scale(cells: Floats) -> bool:
    """Whether some scores lie outside 0 to 1, and are no mere bad cells among probabilities.

    Bad cells are a few slips, or any number of one mark for a missing score, such as -1.
    """
    is_outside = outside_unit(cells)
    if not is_outside.any():
        return False
    outside = cells[is_outside]
    inside = cells[~is_outside & ~np.isnan(cells)]
    inside = inside[:: 1 + len(inside) // _CELLS_TO_LOOK_AT]
    if len(np.unique(inside)) < _FEWEST_GRADES:
        return True

    are_stray_cosines = outside.min() >= LOWEST_STRAY_COSINE and outside.max() < 0
    if are_stray_cosines and may_be_cosines(inside):
        return True
    is_one_mark = outside.min() == outside.max()
    are_few = len(outside) <= _MOST_SLIPS
    return not (is_one_mark or are_few)


def may_be_cosines(cells: Floats) -> bool:
    """For scores from 0 to 1: whether they lack the look of probabilities."""
    share_near_zero = np.mean(cells < _NEAR_ZERO)
    return bool(cells.max() < _NEAR_ONE or share_near_zero < _LEAST_SHARE_NEAR_ZERO)


def as_singles(table: Cells) -> Cells:
    """The numbers that single precision would hold, as doubles. A CSV file then changes none."""
    if sparse.issparse(table):
        return table.astype(np.float32).astype(np.float64)
    return np.asarray(table, dtype=np.float32).astype(np.float64)
