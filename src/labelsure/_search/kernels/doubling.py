"""The p-value of every label-set for a sum of squares, at O(1) per label-set."""

import numpy as np

from labelsure._calibration.scores import Steps
from labelsure._contracts.arrays import Floats, Ints
from labelsure._search.kernels.compiling import kernel
from labelsure._search.kernels.walking import SQUARES, Plan


@kernel
def _fill_costs(plan: Plan, row: int, costs: Floats, z: Floats) -> None:
    """The costs with level k set come from those without. Level k is bit k of the index."""
    costs[0] = 0.0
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
    size = out.shape[1]
    index_of_code = np.zeros(size, dtype=np.uint32)
    for level in range(len(plan.order)):
        index_of_code[1 << plan.order[level]] = 1 << level
    for code in range(1, size):
        index_of_code[code] = index_of_code[code & (code - 1)] | index_of_code[code & -code]

    # A bucket index replaces the binary search: most buckets hold no edge at all.
    n_buckets = min(16 * len(edges), 1 << 16)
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

    costs, z = np.empty(size), np.empty(size)
    for row in range(len(rows)):
        _fill_costs(plan, row, costs, z)
        draw, shift, p_values = draws[row], base[row], out[rows[row]]
        beyond = (greater[first_edge[-1]] + draw * tied[first_edge[-1]]) / total
        for code in range(size):
            cost = costs[index_of_code[code]] + shift
            if cost > top:
                p_values[code] = beyond
                continue
            at = np.uint64(first_edge[np.uint64(max(cost, 0.0) * scale)])
            while edges[at] < cost:
                at += np.uint64(1)
            p_values[code] = (greater[at] + draw * tied[at]) / total
