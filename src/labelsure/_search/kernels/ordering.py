"""A max-heap of costs, and sorting by cost. Each cost carries an item along with it."""

import numpy as np

from labelsure._contracts.arrays import Floats, Ints
from labelsure._search.kernels.compiling import kernel

_CROWDED_BUCKET = 48


@kernel
def sift_down(costs: Floats, items: Ints, node: int, size: int) -> None:
    cost, item = costs[node], items[node]
    while 2 * node + 1 < size:
        child = 2 * node + 1
        if child + 1 < size and costs[child + 1] > costs[child]:
            child += 1
        if costs[child] <= cost:
            break
        costs[node], items[node] = costs[child], items[child]
        node = child
    costs[node], items[node] = cost, item


@kernel
def heapify(costs: Floats, items: Ints, size: int) -> None:
    for node in range(size // 2 - 1, -1, -1):
        sift_down(costs, items, node, size)


@kernel
def sort_by_cost(costs: Floats, items: Ints) -> tuple[Floats, Ints]:
    """A bucket sort: linear for evenly spread costs, and n log n at worst."""
    size = len(costs)
    low, high = np.inf, -np.inf
    for cost in costs:
        low, high = min(low, cost), max(high, cost)
    n_buckets = 2 * size
    scale = n_buckets / max(high - low, 1e-290)
    ends = np.zeros(n_buckets + 2, dtype=np.int32)
    for cost in costs:
        ends[int((cost - low) * scale) + 1] += 1
    fullest = 0
    for bucket in range(n_buckets + 1):
        fullest = max(fullest, ends[bucket + 1])
        ends[bucket + 1] += ends[bucket]
    new_costs, new_items = np.empty_like(costs), np.empty_like(items)
    for i in range(size):
        bucket = int((costs[i] - low) * scale)
        new_costs[ends[bucket]], new_items[ends[bucket]] = costs[i], items[i]
        ends[bucket] += 1
    if fullest > _CROWDED_BUCKET:
        start = 0
        for end in ends[: n_buckets + 1]:
            if end - start > _CROWDED_BUCKET:
                _heap_sort(new_costs[start:end], new_items[start:end])
            start = end
    for i in range(1, size):
        cost, item = new_costs[i], new_items[i]
        place = i
        while place > 0 and new_costs[place - 1] > cost:
            new_costs[place], new_items[place] = new_costs[place - 1], new_items[place - 1]
            place -= 1
        new_costs[place], new_items[place] = cost, item
    return new_costs, new_items


@kernel
def _heap_sort(costs: Floats, items: Ints) -> None:
    heapify(costs, items, len(costs))
    for last in range(len(costs) - 1, 0, -1):
        costs[0], costs[last] = costs[last], costs[0]
        items[0], items[last] = items[last], items[0]
        sift_down(costs, items, 0, last)
