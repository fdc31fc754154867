"""The walk's side of a `Penalty`: distances to the nearest label-set, turned into costs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labelsure._contracts.arrays import Floats
from labelsure._search.kernels.compiling import kernel

Distances = NDArray[np.int32]


class PenaltyPlan(NamedTuple):
    """A `Penalty` by level, and the way between costs and scores. Without one, `used` is False.

    A prefix's distance to each centre is `held[level]` plus the `changes` of the labels it sets.
    """

    used: bool
    changes: Distances  # (d, m): -1 if the centre has that label, and 1 if not
    held: Distances  # (d + 1, m): how many labels the centre has before each level
    weight: float
    count_costs: Floats  # (d + 1,)
    least_count_costs: Floats  # (d + 1,): for that many labels or more
    base: Floats  # (n,)
    scale: float
    power: float
    steps: int  # what finding the nearest centre takes from the budget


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
