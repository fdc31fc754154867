"""The costs that the walk has to work out: log losses, and those of a `Penalty`."""

import math

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._scoring.search.planning import Distances
from labelsure._tables.shapes import Floats

# Log losses come from a table of polynomials: exact to rounding, and quicker than exp and log.
_PIECES_PER_UNIT = 8
_LAST_PIECE = 38 * _PIECES_PER_UNIT  # Beyond it, log(1 + exp(-t)) is below 1e-16.
_DEGREE = 7

# Farther than any centre can be.
_FAR = 1 << 30
# A larger cost stands for infinity, and its power could overflow.
_LARGEST_REAL_COST = 1e100


def _fit_pieces() -> Floats:
    """(pieces, degree + 1) coefficients of log(1 + exp(-t)), for x from -1/2 to 1/2 in a piece."""
    nodes = np.polynomial.chebyshev.chebpts1(_DEGREE + 1) / 2
    t = (nodes[:, np.newaxis] + np.arange(_LAST_PIECE + 1) + 0.5) / _PIECES_PER_UNIT
    coefficients = np.polynomial.polynomial.polyfit(nodes, np.log1p(np.exp(-t)), _DEGREE)
    return np.ascontiguousarray(coefficients.T)


_COEFFICIENTS = _fit_pieces()


@kernel
def log_losses(z: float) -> tuple[float, float]:
    """The log loss of a label being 0, and of its being 1, at the logit z."""
    position = min(abs(z) * _PIECES_PER_UNIT, float(_LAST_PIECE))
    piece = np.uint64(np.int64(position))
    x = position - np.int64(position) - 0.5

    # Estrin's scheme, whose halves the processor works out side by side.
    c = _COEFFICIENTS
    x2 = x * x
    low = c[piece, 0] + c[piece, 1] * x + (c[piece, 2] + c[piece, 3] * x) * x2
    high = c[piece, 4] + c[piece, 5] * x + (c[piece, 6] + c[piece, 7] * x) * x2
    loss_of_likelier = low + high * (x2 * x2)
    return loss_of_likelier + max(z, 0.0), loss_of_likelier + max(-z, 0.0)


@kernel
def add_label(before: Distances, changes: Distances, after: Distances) -> None:
    """Write into `after` a prefix's summed changes for each centre, once it sets one more label."""
    for centre in range(len(before)):
        after[centre] = before[centre] + changes[centre]


@kernel
def nearest(summed_changes: Distances, centre_sizes: Distances) -> int:
    """A prefix's Hamming distance to the nearest centre, or 0 if there is none."""
    least = np.int32(_FAR if len(centre_sizes) else 0)
    for centre in range(len(centre_sizes)):
        distance = np.int32(summed_changes[centre] + centre_sizes[centre])
        least = min(least, distance)
    return int(least)


@kernel
def shifted(cost: float, change: float, base: float, scale: float, power: float) -> float:
    """The cost whose score is that of `cost` plus `change`."""
    total = cost + base
    if not abs(total) < _LARGEST_REAL_COST:
        return cost
    unscaled_score = math.copysign(abs(total) ** power, total) + change / scale
    return math.copysign(abs(unscaled_score) ** (1 / power), unscaled_score) - base
