"""When two computed scores count as equal.

A conformal p-value counts the calibration scores that are at least as large as a new one. If
rounding parted two scores that are equal in theory, that count could be too low.
"""

import numpy as np

from labelsure._tables.shapes import Floats

# Far above the rounding that separates two computations of one score, and far below real gaps.
_RELATIVE_TIE = 1e-10
_ABSOLUTE_TIE = 1e-11
# About a hundred times the precision of float32, since a classifier rounds at many steps.
_RELATIVE_FLOAT32_MARGIN = 1e-5
_ABSOLUTE_FLOAT32_MARGIN = _RELATIVE_FLOAT32_MARGIN / 10
# A cut that follows a score is this many times that score. Many rows may share the score, and
# float32 moves it, so the cut must lie just above.
PAST_TIES = 1 + 1e-6


def tie_ceiling(scores: Floats) -> Floats:
    """The largest value that ties with each score."""
    return _raised(scores, _RELATIVE_TIE, _ABSOLUTE_TIE)


def tie_floor(scores: Floats) -> Floats:
    """The smallest value that ties with each score."""
    return -tie_ceiling(-scores)


def with_float32_margin(scores: Floats, float32: bool) -> Floats:
    """Calibration scores, raised past the noise of float32, which rounds anew in every batch."""
    if not float32:
        return scores
    return _raised(scores, _RELATIVE_FLOAT32_MARGIN, _ABSOLUTE_FLOAT32_MARGIN)


def _raised(scores: Floats, relative: float, absolute: float) -> Floats:
    """Infinite scores stay as they are."""
    margins = np.where(np.isfinite(scores), relative * np.abs(scores) + absolute, 0)
    return scores + margins
