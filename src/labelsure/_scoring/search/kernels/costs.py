"""The costs that the walk has to work out: log losses, and those of a `Penalty`."""

import math

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._scoring.search.planning import Distances

# Log losses come from a table of polynomials: exact to rounding, and quicker than exp and log.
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


@kernel
def add_label(before: Distances, changes: Distances, after: Distances) -> None:
    for centre in range(len(before)):
        after[centre] = before[centre] + changes[centre]


@kernel
def nearest(changed: Distances, held: Distances) -> int:
    least = np.int32(1 << 30 if len(held) else 0)
    for centre in range(len(held)):
        least = min(least, np.int32(changed[centre] + held[centre]))
    return int(least)


@kernel
def shifted(cost: float, change: float, base: float, scale: float, power: float) -> float:
    """The cost whose score is that of `cost` plus `change`."""
    if not abs(cost + base) < 1e100:  # It stands for infinity.
        return cost
    score = math.copysign(abs(cost + base) ** power, cost + base) + change / scale
    return math.copysign(abs(score) ** (1 / power), score) - base
