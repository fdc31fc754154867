"""Counting distinct label-sets, and finding rows among them."""

import numpy as np
from numpy.typing import NDArray

from labelsure.typing import Ints


def distinct(Y: Ints) -> tuple[Ints, Ints]:
    """The distinct rows, sorted as `locate` needs them, and how often each occurs."""
    _, first_rows, counts = np.unique(_keys(Y), return_index=True, return_counts=True)
    return Y[first_rows].astype(np.int8), counts


def locate(labelsets: Ints, Y: Ints) -> Ints:
    """The position of each row of Y in the sorted `labelsets`, or -1."""
    listed_keys = _keys(labelsets)
    wanted_keys = _keys(Y)
    positions = np.searchsorted(listed_keys, wanted_keys)
    positions = np.minimum(positions, len(listed_keys) - 1)
    is_listed = listed_keys[positions] == wanted_keys
    return np.where(is_listed, positions, -1)


def _keys(Y: Ints) -> NDArray[np.void]:
    """Each row as one string of bytes, which NumPy can sort and search."""
    packed = np.ascontiguousarray(np.packbits(Y != 0, axis=1))
    n_bytes = packed.shape[1]
    return packed.view(f"V{n_bytes}").ravel()
