"""The p-value of every label-set for a sum of squares, at O(1) per label-set."""

import numpy as np

from labelsure._calibration.p_values import Steps
from labelsure._runtime.compiling import kernel
from labelsure._scoring.search.planning import SQUARES, Plan
from labelsure._tables.shapes import Floats, Ints

# With so many buckets for each edge, most buckets hold no edge at all.
_BUCKETS_PER_EDGE = 8
# A bucket's number must fit in 16 bits.
_MOST_BUCKETS = 1 << 15
# Keeps the scale finite when no edge is above 0.
_NARROWEST_RANGE = 1e-290
# In place of a bucket's p-value: the bucket holds an edge, so its costs have several.
_MIXED = -1.0


@kernel
def _fill_costs(plan: Plan, row: int, base: float, costs: Floats, z: Floats) -> None:
    """Write the cost of every label-set into `costs`. Level k is bit k of the index.

    Each level doubles the prefixes: the costs with it set come from those without. `z` is
    working space.
    """
    costs[0] = base
    for level in range(len(plan.order)):
        n_prefixes = 1 << level
        costs_off = costs[:n_prefixes]
        costs_on = costs[n_prefixes : 2 * n_prefixes]
        label_off = plan.label_costs[row, level, 0]
        label_on = plan.label_costs[row, level, 1]
        if plan.chain != SQUARES:
            for i in range(n_prefixes):
                costs_on[i] = costs_off[i] + label_on
                costs_off[i] += label_off
            continue

        # This level's z for every prefix, by doubling too.
        z[0] = plan.intercept[row, level]
        for earlier in range(level):
            effect = plan.gain[row, earlier] * plan.effects[earlier, level]
            z_with_earlier = z[1 << earlier : 2 << earlier]
            for i in range(1 << earlier):
                z_with_earlier[i] = z[i] + effect

        self_effect = plan.gain[row, level] * plan.effects[level, level]
        for i in range(n_prefixes):
            costs_on[i] = costs_off[i] + label_on + (z[i] + self_effect) ** 2
            costs_off[i] += label_off + z[i] ** 2


@kernel
def fill_table(
    plan: Plan, base: Floats, steps: Steps, draws: Floats, rows: Ints, out: Floats
) -> None:
    """Write the p-values into those `rows` of `out`, by code. The edges of `steps` are costs."""
    edges = steps.edges
    greater = steps.greater
    tied = steps.tied
    total = steps.total

    # Costs fall into buckets of equal width, which replace a binary search among the edges.
    n_buckets = min(_BUCKETS_PER_EDGE * len(edges), _MOST_BUCKETS)
    last_finite_edge = 0.0
    for edge in edges:
        if edge < np.inf:
            last_finite_edge = edge
    scale = (n_buckets - 2) / max(last_finite_edge, _NARROWEST_RANGE)
    first_step = np.empty(n_buckets + 1, dtype=np.uint32)
    step = 0
    for bucket in range(n_buckets + 1):
        while edges[step] * scale < bucket:
            step += 1
        first_step[bucket] = step

    n_labelsets = out.shape[1]
    costs = np.empty(n_labelsets)
    z = np.empty(n_labelsets)
    buckets = np.empty(n_labelsets, dtype=np.uint16)
    bucket_p_values = np.empty(n_buckets + 1)
    draw = -1.0  # No row has it.
    for row in range(len(rows)):
        # Without smoothing all rows have the same draw, and this is done once.
        if draws[row] != draw:
            draw = draws[row]
            for bucket in range(n_buckets + 1):
                step = first_step[bucket]
                if step == first_step[min(bucket + 1, n_buckets)]:
                    bucket_p_values[bucket] = (greater[step] + draw * tied[step]) / total
                else:
                    bucket_p_values[bucket] = _MIXED

        _fill_costs(plan, row, base[row], costs, z)
        for code in range(n_labelsets):  # Apart from the next loop, so that it is vectorised.
            buckets[code] = np.int32(min(costs[code] * scale, float(n_buckets)))

        p_values = out[rows[row]]
        for code in range(n_labelsets):
            p_value = bucket_p_values[buckets[code]]
            if p_value < 0:  # It is `_MIXED`.
                step = first_step[buckets[code]]
                while edges[step] < costs[code]:
                    step += 1
                p_value = (greater[step] + draw * tied[step]) / total
            p_values[code] = p_value
