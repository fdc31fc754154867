"""Whether a label-set is in a sorted list. Label j is bit j of its 64-bit words."""

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._search.kernels.plan import Words
from labelsure._tables.shapes import Bools

_HASH_BITS = 15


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
