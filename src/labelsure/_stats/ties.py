"""When two computed scores count as equal."""

import numpy as np

from labelsure._tables.shapes import Floats

# Far above the rounding that separates two computations of one score, far below real gaps.
_RELATIVE_TIE = 1e-10
_ABSOLUTE_TIE = 1e-11
_SINGLE_PRECISION_TIE = 1e-5


def tie_ceiling(scores: Floats) -> Floats:
    """The largest value that ties with each score."""
    return _raised(scores, _RELATIVE_TIE, _ABSOLUTE_TIE)


def tie_floor(scores: Floats) -> Floats:
    return -tie_ceiling(-scores)


def with_float32_margin(scores: Floats, float32: bool) -> Floats:
    """Calibration scores, raised past the noise of float32, which rounds anew in every batch."""
    return _raised(scores, _SINGLE_PRECISION_TIE, _SINGLE_PRECISION_TIE / 10) if float32 else scores


def _raised(scores: Floats, relative: float, absolute: float) -> Floats:
    return scores + np.where(np.isfinite(scores), relative * np.abs(scores) + absolute, 0)
