"""Heaps and sorting by cost, in which each cost carries an item, and finding a label-set."""

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._scoring.search.planning import Words
from labelsure._tables.shapes import Bools, Floats, Ints

_CROWDED_BUCKET = 48
_HASH_BITS = 15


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
    low, high, total = np.inf, -np.inf, 0.0
    for cost in costs:
        low, high, total = min(low, cost), max(high, cost), total + cost
    n_buckets, scale = 4 * size, 1 / max(high - low, 1e-290)
    # In a large region most costs are near the bound, and a power spreads them out.
    is_crowded = (total / size - low) * scale > 0.6
    buckets, ends = np.empty(size, dtype=np.uint32), np.zeros(n_buckets + 2, dtype=np.uint32)
    for i in range(size):
        share = (costs[i] - low) * scale
        buckets[i] = np.int32(n_buckets * (share * share * share if is_crowded else share))
    for bucket in buckets:
        ends[bucket + np.uint32(1)] += np.uint32(1)
    fullest, running = np.uint32(0), np.uint32(0)
    for i in range(n_buckets + 2):
        fullest, running = max(fullest, ends[i]), np.uint32(running + ends[i])
        ends[i] = running
    new_costs, new_items = np.empty_like(costs), np.empty_like(items)
    for i in range(size):
        end = ends[buckets[i]]
        new_costs[end], new_items[end], ends[buckets[i]] = costs[i], items[i], end + np.uint32(1)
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


@kernel
def hash_of(labelset: Words) -> int:
    mixed = 0
    for word in range(len(labelset)):
        mixed = (mixed + labelset[word]) * 0x1E3779B97F4A7C15
    return (mixed >> (64 - _HASH_BITS)) & ((1 << _HASH_BITS) - 1)


@kernel
def hashes_in_use(labelsets: Words) -> Bools:
    """A filter that spares most label-sets the binary search."""
    used = np.zeros(1 << _HASH_BITS, dtype=np.bool_)
    for i in range(len(labelsets)):
        used[hash_of(labelsets[i])] = True
    return used


@kernel
def is_listed(sorted_sets: Words, labelset: Words) -> bool:
    low, high = 0, len(sorted_sets)
    while low < high:
        middle = (low + high) >> 1
        word = len(labelset) - 1
        while word > 0 and sorted_sets[middle, word] == labelset[word]:
            word -= 1
        if sorted_sets[middle, word] == labelset[word]:
            return True
        if sorted_sets[middle, word] < labelset[word]:
            low = middle + 1
        else:
            high = middle
    return False
