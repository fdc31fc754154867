"""The bijection between label names, multi-hot rows and integer codes."""

import operator
from collections import Counter
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from labelsure._tables.shapes import Ints

_INT64_LABELS = 63


def _distinct_names(names: Iterable[str]) -> tuple[str, ...]:
    names = tuple(map(str, names))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Label names must differ, but {repeated} repeat. Rename those columns.")
    return names


@attrs.frozen
class LabelCodec:
    """Converts between three forms of a label-set: names, a multi-hot row and a code.

    Label j is bit j of the code. Codes are int64 up to 63 labels and Python integers beyond.

    Parameters
    ----------
    names : sequence of str
        The d labels, in order.

    Examples
    --------
    >>> codec = LabelCodec(["cat", "dog"])
    >>> codec.encode(codec.from_names([["dog"], ["cat", "dog"]]))
    array([2, 3])
    """

    names: tuple[str, ...] = attrs.field(converter=_distinct_names)

    def encode(self, Y: ArrayLike) -> NDArray[Any]:
        """The (n,) codes of (n, d) multi-hot rows."""
        rows = self._multi_hot(Y)
        if len(self.names) <= _INT64_LABELS:
            return rows @ (1 << np.arange(len(self.names), dtype=np.int64))
        packed = np.packbits(rows, axis=1, bitorder="little")
        return np.array([int.from_bytes(row.tobytes(), "little") for row in packed], dtype=object)

    def decode(self, codes: Iterable[int]) -> Ints:
        """The (n, d) multi-hot rows of codes."""
        n_labels = len(self.names)
        integers = [operator.index(code) for code in codes]
        for code in integers:
            if not 0 <= code < 1 << n_labels:
                raise ValueError(f"codes must be from 0 to 2**{n_labels} - 1, got {code}.")
        width = (n_labels + 7) // 8
        data = b"".join(code.to_bytes(width, "little") for code in integers)
        packed = np.frombuffer(data, dtype=np.uint8).reshape(-1, width)
        return np.unpackbits(packed, axis=1, count=n_labels, bitorder="little").astype(np.int64)

    def to_names(self, Y: ArrayLike) -> list[tuple[str, ...]]:
        """The names of the labels in each multi-hot row."""
        return [tuple(self.names[j] for j in np.flatnonzero(row)) for row in self._multi_hot(Y)]

    def from_names(self, labelsets: Iterable[Iterable[str]]) -> Ints:
        """The multi-hot row of each collection of names."""
        columns = {name: j for j, name in enumerate(self.names)}
        labelsets = list(labelsets)
        Y = np.zeros((len(labelsets), len(columns)), dtype=np.int64)
        for row, labelset in zip(Y, labelsets, strict=True):
            if isinstance(labelset, str):
                raise ValueError(f"A label-set is a collection of names: write [{labelset!r}].")
            for name in map(str, labelset):
                if name not in columns:
                    raise ValueError(f"Unknown label {name!r}. The labels are {self.names}.")
                row[columns[name]] = 1
        return Y

    def _multi_hot(self, Y: ArrayLike) -> Ints:
        rows = np.asarray(Y)
        if rows.ndim != 2 or rows.shape[1] != len(self.names):
            raise ValueError(f"Y must have shape (n, {len(self.names)}), got {rows.shape}.")
        if (other := rows[(rows != 0) & (rows != 1)]).size:
            raise ValueError(f"Y must hold only 0 and 1, got {other[0]}.")
        return rows.astype(np.int64, copy=False)
