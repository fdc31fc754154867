"""Log losses from a table of polynomials: exact to rounding, and quicker than exp and log."""

import numpy as np

from labelsure._runtime.compiling import kernel

_PIECES_PER_UNIT = 8
_LAST_PIECE = 38 * _PIECES_PER_UNIT  # Beyond it, log(1 + exp(-t)) is below 1e-16.
_NODES = np.polynomial.chebyshev.chebpts1(8) / 2
_ARGUMENTS = (_NODES[:, None] + np.arange(_LAST_PIECE + 1) + 0.5) / _PIECES_PER_UNIT
_COEFFICIENTS = np.ascontiguousarray(
    np.polynomial.polynomial.polyfit(_NODES, np.log1p(np.exp(-_ARGUMENTS)), 7).T
)


@kernel
def log_losses(z: float) -> tuple[float, float]:
    """The log loss of a label being 0 and being 1 at the logit z."""
    position = min(abs(z) * _PIECES_PER_UNIT, float(_LAST_PIECE))
    piece = np.uint64(np.int64(position))
    x, c = position - np.int64(position) - 0.5, _COEFFICIENTS
    x2 = x * x
    low = c[piece, 0] + c[piece, 1] * x + (c[piece, 2] + c[piece, 3] * x) * x2
    high = c[piece, 4] + c[piece, 5] * x + (c[piece, 6] + c[piece, 7] * x) * x2
    likely = low + high * (x2 * x2)
    return likely + max(z, 0.0), likely + max(-z, 0.0)
