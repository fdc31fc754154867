"""What the kernels read. This module needs no compiler."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labelsure._tables.shapes import Floats, Ints

Words = NDArray[np.int64]  # Label j is bit j.
Distances = NDArray[np.int32]

NO_CHAIN, SQUARES, LOGITS = range(3)
# A label-set costs this plus a step per label, so the budget also bounds a region's bytes.
LEAF_STEPS = 16
# Values of `keep`. A positive one keeps that many of the cheapest label-sets.
COUNT, FIRST, LIST = -2, -1, 0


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


class Plan(NamedTuple):
    """A batch of rows as the kernels read it. Labels are indexed by level; no cost is negative."""

    order: Ints
    label_costs: Floats  # (n, d, 2)
    chain: int
    intercept: Floats  # (n, d)
    gain: Floats  # (n, d)
    effects: Floats  # (d, d): what setting level j adds to z at level k
    # The terms of level k are term_starts[k]:term_starts[k + 1]. Each reads some earlier levels,
    # as the bits above the lowest of an index. The lowest bit is level k itself.
    term_starts: Ints
    read_starts: Ints
    reads: Ints
    term_keys: Ints  # where a term's costs start in table_costs, or ~index of what it forbids
    table_costs: Floats  # (n, cells)
    min_labels: int
    max_labels: int
    skipped: Words  # label-sets to leave out, sorted
    penalty: PenaltyPlan
