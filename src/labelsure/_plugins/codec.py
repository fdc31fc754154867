"""The bijection between label names, multi-hot rows and integer codes."""

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from labelsure._tables.shapes import Ints

# An int64 has this many bits beside its sign.
_INT64_LABELS = 63


def combination_index(Y: Ints, columns: Sequence[int]) -> Ints:
    """The (n,) code of each row of Y on a few of its labels, in which bit b is `columns[b]`."""
    place_values = 1 << np.arange(len(columns))
    return Y[:, list(columns)] @ place_values


def _distinct_names(names: Iterable[str]) -> tuple[str, ...]:
    names = tuple(map(str, names))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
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
        n_labels = len(self.names)
        if n_labels <= _INT64_LABELS:
            place_values = 1 << np.arange(n_labels, dtype=np.int64)
            return rows @ place_values

        packed_rows = np.packbits(rows, axis=1, bitorder="little")
        codes = [int.from_bytes(row.tobytes(), "little") for row in packed_rows]
        return np.array(codes, dtype=object)

    def decode(self, codes: Iterable[int]) -> Ints:
        """The (n, d) multi-hot rows of codes."""
        n_labels = len(self.names)
        n_labelsets = 1 << n_labels
        integers = [operator.index(code) for code in codes]
        for code in integers:
            if not 0 <= code < n_labelsets:
                raise ValueError(f"codes must be from 0 to 2**{n_labels} - 1, got {code}.")

        # Through bytes, since a code may be too large for any NumPy integer.
        bytes_per_code = (n_labels + 7) // 8
        buffer = b"".join(code.to_bytes(bytes_per_code, "little") for code in integers)
        packed_rows = np.frombuffer(buffer, dtype=np.uint8).reshape(-1, bytes_per_code)
        rows = np.unpackbits(packed_rows, axis=1, count=n_labels, bitorder="little")
        return rows.astype(np.int64)

    def to_names(self, Y: ArrayLike) -> list[tuple[str, ...]]:
        """The names of the labels in each multi-hot row."""
        labelsets = []
        for row in self._multi_hot(Y):
            columns = np.flatnonzero(row)
            labelsets.append(tuple(self.names[column] for column in columns))
        return labelsets

    def from_names(self, labelsets: Iterable[Iterable[str]]) -> Ints:
        """The multi-hot row of each collection of names."""
        column_of = {name: column for column, name in enumerate(self.names)}
        labelsets = list(labelsets)
        Y = np.zeros((len(labelsets), len(self.names)), dtype=np.int64)
        for row, labelset in enumerate(labelsets):
            if isinstance(labelset, str):
                raise ValueError(f"A label-set is a collection of names: write [{labelset!r}].")
            for name in map(str, labelset):
                if name not in column_of:
                    raise ValueError(f"Unknown label {name!r}. The labels are {self.names}.")
                Y[row, column_of[name]] = 1
        return Y

    def _multi_hot(self, Y: ArrayLike) -> Ints:
        """Y as int64, once it is known to be (n, d) of 0 and 1."""
        rows = np.asarray(Y)
        n_labels = len(self.names)
        if rows.ndim != 2 or rows.shape[1] != n_labels:
            raise ValueError(f"Y must have shape (n, {n_labels}), got {rows.shape}.")
        non_binary = rows[(rows != 0) & (rows != 1)]
        if non_binary.size:
            raise ValueError(f"Y must hold only 0 and 1, got {non_binary[0]}.")
        return rows.astype(np.int64, copy=False)
