"""Heaps and sorting by cost, in which each cost carries an item, and finding a label-set."""

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._scoring.search.planning import Words
from labelsure._tables.shapes import Bools, Floats, Ints

# With so many buckets for each cost, few buckets hold two.
_BUCKETS_PER_COST = 4
# In a fuller bucket, insertion is slower than a heap sort.
_CROWDED_BUCKET = 48
# If the mean cost is so far from the lowest to the highest, the costs are crowded at the top.
_TOP_HEAVY_MEAN = 0.6
# Keeps the scale finite when all costs are equal.
_NARROWEST_RANGE = 1e-290

_HASH_BITS = 15
# Odd, with well-mixed bits, and below 2**63.
_HASH_MULTIPLIER = 0x1E3779B97F4A7C15


@kernel
def sift_down(costs: Floats, items: Ints, node: int, size: int) -> None:
    """Move a node down to its place in a heap that has the highest cost at its root."""
    cost = costs[node]
    item = items[node]
    while 2 * node + 1 < size:
        child = 2 * node + 1
        if child + 1 < size and costs[child + 1] > costs[child]:
            child += 1
        if costs[child] <= cost:
            break
        costs[node] = costs[child]
        items[node] = items[child]
        node = child
    costs[node] = cost
    items[node] = item


@kernel
def heapify(costs: Floats, items: Ints, size: int) -> None:
    for node in range(size // 2 - 1, -1, -1):
        sift_down(costs, items, node, size)


@kernel
def _heap_sort(costs: Floats, items: Ints) -> None:
    heapify(costs, items, len(costs))
    for last in range(len(costs) - 1, 0, -1):
        costs[0], costs[last] = costs[last], costs[0]
        items[0], items[last] = items[last], items[0]
        sift_down(costs, items, 0, last)


@kernel
def sort_by_cost(costs: Floats, items: Ints) -> tuple[Floats, Ints]:
    """Sorted copies, by a bucket sort: linear for evenly spread costs, and n log n at worst."""
    size = len(costs)
    lowest = np.inf
    highest = -np.inf
    total = 0.0
    for cost in costs:
        lowest = min(lowest, cost)
        highest = max(highest, cost)
        total += cost

    # Give each cost a bucket. In a large region most are near the bound, and a cube spreads them.
    n_buckets = _BUCKETS_PER_COST * size
    scale = 1 / max(highest - lowest, _NARROWEST_RANGE)
    is_top_heavy = (total / size - lowest) * scale > _TOP_HEAVY_MEAN
    buckets = np.empty(size, dtype=np.uint32)
    for i in range(size):
        share = (costs[i] - lowest) * scale
        if is_top_heavy:
            share = share * share * share
        buckets[i] = np.int32(n_buckets * share)

    # Count the buckets, and so find where each one starts.
    next_place = np.zeros(n_buckets + 2, dtype=np.uint32)
    for bucket in buckets:
        next_place[bucket + np.uint32(1)] += np.uint32(1)
    fullest = np.uint32(0)
    running_count = np.uint32(0)
    for i in range(n_buckets + 2):
        fullest = max(fullest, next_place[i])
        running_count = np.uint32(running_count + next_place[i])
        next_place[i] = running_count

    # Deal the costs out. Afterwards, `next_place` holds where each bucket ends.
    sorted_costs = np.empty_like(costs)
    sorted_items = np.empty_like(items)
    for i in range(size):
        bucket = buckets[i]
        target = next_place[bucket]
        sorted_costs[target] = costs[i]
        sorted_items[target] = items[i]
        next_place[bucket] = target + np.uint32(1)

    if fullest > _CROWDED_BUCKET:
        start = 0
        for end in next_place[: n_buckets + 1]:
            if end - start > _CROWDED_BUCKET:
                _heap_sort(sorted_costs[start:end], sorted_items[start:end])
            start = end

    # No cost is far from its place, so an insertion sort finishes the work.
    for i in range(1, size):
        cost = sorted_costs[i]
        item = sorted_items[i]
        place = i
        while place > 0 and sorted_costs[place - 1] > cost:
            sorted_costs[place] = sorted_costs[place - 1]
            sorted_items[place] = sorted_items[place - 1]
            place -= 1
        sorted_costs[place] = cost
        sorted_items[place] = item
    return sorted_costs, sorted_items


@kernel
def hash_of(labelset: Words) -> int:
    """A multiplicative hash, which keeps the highest bits of the product."""
    mixed = 0
    for word in range(len(labelset)):
        mixed = (mixed + labelset[word]) * _HASH_MULTIPLIER
    return (mixed >> (64 - _HASH_BITS)) & ((1 << _HASH_BITS) - 1)


@kernel
def hashes_in_use(labelsets: Words) -> Bools:
    """Which hashes these label-sets have. It spares most others the search by `is_listed`."""
    in_use = np.zeros(1 << _HASH_BITS, dtype=np.bool_)
    for i in range(len(labelsets)):
        in_use[hash_of(labelsets[i])] = True
    return in_use


@kernel
def is_listed(sorted_sets: Words, labelset: Words) -> bool:
    """A binary search among label-sets that are sorted by their last word first."""
    low = 0
    high = len(sorted_sets)
    while low < high:
        middle = (low + high) >> 1
        # Find the last word in which they differ, or else the first.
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
