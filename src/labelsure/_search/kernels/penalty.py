"""The walk's side of a `Penalty`: distances to the nearest label-set, turned into costs."""

import math

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._search.kernels.plan import Distances, PenaltyPlan

# numba reads a cache from an earlier release before it drops it, and that looks for the class here.
__all__ = ["PenaltyPlan", "add_label", "nearest", "shifted"]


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
