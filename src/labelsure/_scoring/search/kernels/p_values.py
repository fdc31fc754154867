"""The p-value of every label-set for a sum of squares, at O(1) per label-set."""

import numpy as np

from labelsure._calibration.p_values import Steps
from labelsure._runtime.compiling import kernel
from labelsure._scoring.search.planning import SQUARES, Plan
from labelsure._tables.shapes import Floats, Ints


@kernel
def _fill_costs(plan: Plan, row: int, base: float, costs: Floats, z: Floats) -> None:
    """The costs with level k set come from those without. Level k is bit k of the index."""
    costs[0] = base
    for k in range(len(plan.order)):
        half = 1 << k
        without, with_k = costs[:half], costs[half : 2 * half]
        off, on = plan.label_costs[row, k, 0], plan.label_costs[row, k, 1]
        if plan.chain != SQUARES:
            for i in range(half):
                with_k[i] = without[i] + on
                without[i] += off
            continue
        z[0] = plan.intercept[row, k]
        for j in range(k):
            effect = plan.gain[row, j] * plan.effects[j, k]
            upper = z[1 << j : 2 << j]
            for i in range(1 << j):
                upper[i] = z[i] + effect
        own = plan.gain[row, k] * plan.effects[k, k]
        for i in range(half):
            with_k[i] = without[i] + on + (z[i] + own) ** 2
            without[i] += off + z[i] ** 2


@kernel
def fill_table(
    plan: Plan, base: Floats, steps: Steps, draws: Floats, rows: Ints, out: Floats
) -> None:
    """Write the p-values into those `rows` of `out`, by code. The edges of `steps` are costs."""
    edges, greater, tied, total = steps
    # A bucket index replaces the binary search: most buckets hold no edge at all.
    n_buckets = min(8 * len(edges), 1 << 15)
    top = 0.0
    for edge in edges:
        top = edge if edge < np.inf else top
    scale = (n_buckets - 2) / max(top, 1e-290)
    first_edge = np.empty(n_buckets + 1, dtype=np.uint32)
    step = 0
    for bucket in range(n_buckets + 1):
        while edges[step] * scale < bucket:
            step += 1
        first_edge[bucket] = step

    size = out.shape[1]
    costs, z, buckets = np.empty(size), np.empty(size), np.empty(size, dtype=np.uint16)
    bucket_values, draw = np.empty(n_buckets + 1), -1.0
    for row in range(len(rows)):
        if draws[row] != draw:
            draw = draws[row]
            for bucket in range(n_buckets + 1):
                step = first_edge[bucket]
                plain = step == first_edge[min(bucket + 1, n_buckets)]
                bucket_values[bucket] = (greater[step] + draw * tied[step]) / total if plain else -1
        _fill_costs(plan, row, base[row], costs, z)
        for code in range(size):
            buckets[code] = np.int32(min(costs[code] * scale, float(n_buckets)))
        p_values = out[rows[row]]
        for code in range(size):
            p_value = bucket_values[buckets[code]]
            if p_value < 0:
                step = first_edge[buckets[code]]
                while edges[step] < costs[code]:
                    step += 1
                p_value = (greater[step] + draw * tied[step]) / total
            p_values[code] = p_value
