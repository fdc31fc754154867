"""Counting distinct label-sets, and finding rows among them."""

import numpy as np
from numpy.typing import NDArray

from labelsure.typing import Ints


def _keys(Y: Ints) -> NDArray[np.void]:
    packed = np.ascontiguousarray(np.packbits(Y != 0, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel()


def distinct(Y: Ints) -> tuple[Ints, Ints]:
    """The distinct rows, sorted as `locate` needs them, and how often each occurs."""
    _, first, counts = np.unique(_keys(Y), return_index=True, return_counts=True)
    return Y[first].astype(np.int8), counts


def locate(labelsets: Ints, Y: Ints) -> Ints:
    """The position of each row of Y in the sorted `labelsets`, or -1."""
    known, wanted = _keys(labelsets), _keys(Y)
    position = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[position] == wanted, position, -1)
