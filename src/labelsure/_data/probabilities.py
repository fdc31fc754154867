"""Checking a table of probabilities, and keeping to the precision that it came in.

A CSV file has the float32 number 0.30000001 as 0.3. To keep tied scores tied, new scores are
rounded to the precision that the calibration scores had, which changes none of those.
"""

from collections.abc import Callable, Sequence
from operator import methodcaller

import numpy as np
from scipy import sparse

from labelsure._data.failed_rows import with_failed_rows_zeroed
from labelsure._data.pairing import column_names, quoted_names
from labelsure._data.score_shapes import SHAPE
from labelsure._data.tables import aligned, as_table, refuse_cells
from labelsure._tables.cells import row_blocks, stored_cells, with_cells
from labelsure._tables.shapes import Cells, Data, Floats

ROUNDING = 1e-4  # A score may lie so far outside 0 to 1.
# The precision of scores that were written with at most so many decimals.
DECIMAL = "decimal"
DIGITS = 7
_FIRST_ROWS = 8  # They nearly always rule a precision out, which saves reading the rest.
_COARSEST_STEP = 1 / 256  # Even bfloat16 holds its multiples exactly.
_PARSING_ERROR = 1e-15  # pandas may read a decimal one bit off.
# The bits of 1.0. As unsigned integers, only the numbers from 0 to 1 are at most that.
_BITS_OF_ONE = {
    np.dtype(f"f{size}"): np.ones(1, f"f{size}").view(f"u{size}")[0] for size in (2, 4, 8)
}


def read_probabilities(X: Data, names: tuple[str, ...], precision: str | None = None) -> Cells:
    """With their columns in the order of `names`. They may be sparse, float32, and X itself.

    A row with a missing score has 0 for all of them. `failed_rows` says which rows those are.
    """
    table = as_table(X, "X", SHAPE)
    columns = column_names(X)
    if precision == table.dtype.type.__name__:
        precision = None  # There is nothing to round.
    if table.dtype not in _BITS_OF_ONE:
        table = table.astype(np.float64)

    # One pass over the bits finds any score that is negative, above 1 or NaN.
    cells = stored_cells(table)
    one = _BITS_OF_ONE[table.dtype]
    if cells.view(one.dtype).max(initial=0) > one:
        is_outside = (cells < -ROUNDING) | (cells > 1 + ROUNDING)
        refuse_cells(table, is_outside, columns, "X", _range_cure(cells[is_outside]))
        table = with_failed_rows_zeroed(with_cells(table, np.clip(cells, 0, 1)))

    if table.dtype == np.float16:
        table = table.astype(np.float64)
    return aligned(_in_precision(table, precision), columns, names, "X")


def _range_cure(outside: Floats) -> str:
    rule = "Probabilities must be from 0 to 1, or NaN where the model failed."
    outside = outside[np.isfinite(outside)]
    if (outside[outside != -1] < 0).any():  # -1 alone is more often a mark for a missing score.
        return (
            f"{rule} If these are logits, pass them through a sigmoid first: "
            "scipy.special.expit(X), or X.sigmoid() for a tensor."
        )
    highest = outside.max(initial=0)
    if highest <= 1:
        return rule
    if highest <= 100 + ROUNDING:
        return f"{rule} If these are confidences from 0 to 100, divide them by 100."
    return f"{rule} Divide them by the top of their scale."


def refuse_unnamed(
    fitted_on: Sequence[str], columns: tuple[str, ...], labels: Sequence[str]
) -> None:
    """An array has no names, and after a fit that reordered columns it could be in either order."""
    if tuple(fitted_on) != columns:
        raise ValueError(
            f"X has no column names, and could be in the order of the columns given to fit "
            f"({quoted_names(fitted_on)}) or of the labels ({quoted_names(labels)}). Pass a data "
            "frame."
        )


def precision_of(X: Data) -> str | None:
    """The coarsest of "float16", "float32" and DECIMAL that holds every score exactly.

    It is None for doubles, and for numbers such as 0.25 that every precision holds.
    """
    table = as_table(X, "X", SHAPE)
    if sparse.issparse(table):
        table = table.data[:, np.newaxis]

    if _is_unchanged(table, _to_coarsest_step):
        return None
    for precision in "float16", "float32":
        if table.dtype == precision or _is_unchanged(table, methodcaller("astype", precision)):
            return precision
    if _is_unchanged(table, _nan_unless_decimal):
        return DECIMAL
    return None


def _is_unchanged(table: Cells, rounding: Callable[[Floats], Cells]) -> bool:
    for rows in slice(_FIRST_ROWS), *row_blocks(table):
        block = table[rows].astype(np.float64, copy=False).clip(0, 1)
        if not np.array_equal(block, rounding(block)):
            return False
    return True


def _to_coarsest_step(scores: Floats) -> Floats:
    return np.round(scores / _COARSEST_STEP) * _COARSEST_STEP


def _nan_unless_decimal(scores: Floats) -> Floats:
    is_decimal = np.abs(scores - scores.round(DIGITS)) < _PARSING_ERROR
    return np.where(is_decimal, scores, np.nan)


def _in_precision(proba: Cells, precision: str | None) -> Cells:
    if precision is None or (precision == DECIMAL and proba.dtype == float):
        return proba
    cells = stored_cells(proba)
    if precision == DECIMAL:
        rounded = cells.astype(np.float64).round(DIGITS)
    else:
        rounded = cells.astype(precision).astype(np.float32, copy=False)
    return with_cells(proba, rounded)


def before_rounding(thresholds: Floats, precision: str | None, is_floor: bool) -> Floats:
    """Thresholds that give the same answers on scores that were not rounded first.

    A score passes a floor if it rounds to the least value of the precision that does, which is so
    from halfway to the value below that. A ceiling is a floor with the signs turned.
    """
    if precision in (None, DECIMAL):
        return thresholds
    sign = 1 if is_floor else -1
    floors = sign * thresholds

    nearest = np.clip(floors, -2, 2).astype(precision)  # Beyond any score, and cannot overflow.
    least_passing = np.where(nearest < floors, np.nextafter(nearest, np.inf), nearest)
    greatest_failing = np.nextafter(least_passing, -np.inf)
    halfway = (least_passing.astype(np.float64) + greatest_failing) / 2
    return np.where(np.isfinite(thresholds), sign * halfway, thresholds)
