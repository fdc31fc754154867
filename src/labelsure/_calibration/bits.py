"""Remembering a set without telling who is in it.

A digest of a patient's number is undone by trying all numbers. In a table of bits, a member finds
its bit set, and so do two in five of everyone else. Only a count over many can show members.
"""

import attrs
import numpy as np
from numpy.typing import NDArray

from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Ints

SHARE_SET = 0.4  # At a half, a tenth of 1,200 would be missed twice as often.


def _places(digests: Ints, size: int) -> Ints:
    """By the last step of SplitMix64. Files depend on it, so it is no library's to change."""
    mixed = digests.astype(np.uint64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed % np.uint64(size)).astype(np.int64)


@stored("bits", "packed")
@attrs.frozen(eq=False)
class Bits:
    packed: NDArray[np.uint8]

    @classmethod
    def of(cls, members: Ints) -> "Bits":
        """Sizes are powers of two, and the padding is taken from the table of half the size. So
        of two tables with the same members, the coarser tells nothing that the finer does not."""
        bits: Bools = np.zeros(8 << len(members).bit_length(), dtype=bool)
        bits[_places(members, len(bits))] = True
        while len(members) and (half := np.logical_or(*np.split(bits, 2))).mean() < SHARE_SET:
            bits = half
        spare = np.flatnonzero((np.roll(bits, len(bits) // 2) & ~bits).reshape(2, -1).T)
        spare = spare[: int(np.ceil(SHARE_SET * len(bits))) - np.count_nonzero(bits)]
        bits[spare // 2 + spare % 2 * (len(bits) // 2)] = True
        return cls(np.packbits(np.resize(bits, max(len(bits), 8))))

    @classmethod
    def padded(cls, size: int, secret: int) -> "Bits":
        """A table with room for members to come. Who knows the `secret` can undo the padding."""
        return cls(np.packbits(np.random.default_rng(secret).random(size) < SHARE_SET))

    def including(self, members: Ints) -> "Bits":
        bits = np.unpackbits(self.packed)
        bits[_places(members, len(bits))] = 1
        return Bits(np.packbits(bits))

    def may_hold(self, digests: Ints) -> Bools:
        bits = np.unpackbits(self.packed).view(bool)
        return bits[_places(digests, len(bits))]

    @property
    def share_set(self) -> float:
        return np.count_nonzero(np.unpackbits(self.packed)) / (8 * len(self.packed))
