"""Keeping tied scores tied when they change precision, as in a CSV file.

There, the float32 number 0.30000001 is written as 0.3. So new scores are rounded to the precision
that the calibration scores had, which changes none of those.
"""

from collections.abc import Callable
from operator import methodcaller

import numpy as np
from scipy import sparse

from labelsure._tables.cells import row_blocks
from labelsure._tables.shapes import Cells, Floats

DECIMAL, DIGITS = "decimal", 7


def precision_of(proba: Cells) -> str | None:
    """None for doubles, and for numbers such as 0.25 that every precision holds exactly."""
    cells = proba.data[:, None] if sparse.issparse(proba) else proba

    def holds(rounding: Callable[[Cells], Cells]) -> bool:
        blocks = (cells[rows] for rows in (slice(8), *row_blocks(cells)))
        return all(np.array_equal(block, rounding(block)) for block in blocks)

    if holds(lambda block: np.round(256 * block) / 256):
        return None
    for name in "float16", "float32":
        if cells.dtype == name or holds(methodcaller("astype", name)):
            return name
    # pandas may read a decimal one bit off.
    is_decimal = holds(lambda b: np.where(abs(b - b.round(DIGITS)) < 1e-15, b, np.nan))
    return DECIMAL if is_decimal else None


def in_precision(proba: Cells, precision: str | None) -> Cells:
    if precision in (None, proba.dtype.name) or (precision == DECIMAL and proba.dtype == float):
        return proba
    if sparse.issparse(proba):
        parts = in_precision(proba.data, precision), proba.indices, proba.indptr
        return sparse.csr_array(parts, proba.shape)
    if precision == DECIMAL:
        return proba.astype(np.float64).round(DIGITS)
    return proba.astype(precision).astype(np.float32, copy=False)


def before_rounding(thresholds: Floats, precision: str | None, is_floor: bool) -> Floats:
    """Thresholds that give the same answers on scores that were not rounded first."""
    if precision in (None, DECIMAL):
        return thresholds
    sign = 1 if is_floor else -1
    inside = np.clip(sign * thresholds, -2, 2).astype(precision)
    inside = np.where(inside < sign * thresholds, np.nextafter(inside, np.inf), inside)
    middle = (inside.astype(np.float64) + np.nextafter(inside, -np.inf)) / 2
    return np.where(np.isfinite(thresholds), sign * middle, thresholds)
