"""Reading the stratum or group of each row."""

from collections.abc import Mapping

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure._inputs.pairing import column_names, loosely
from labelsure._inputs.tables import plain, require_rows
from labelsure._tables.shapes import Data, Ints


@attrs.frozen(eq=False)
class Keys:
    """Row i has the key `names[index[i]]`. Every name is in use."""

    names: tuple[str, ...]
    index: Ints

    def take(self, rows: Ints) -> "Keys":
        used, index = np.unique(self.index[rows], return_inverse=True)
        return Keys(tuple(self.names[i] for i in used), index)


def read_keys(values: Data, n_rows: int, argument: str) -> Keys | None:
    """Keys are compared as text, so 7, 7.0, "7" and "7.0" are one. Columns are crossed."""
    if values is None or isinstance(values, Keys):
        return values
    if isinstance(values, Mapping):
        values = pd.DataFrame(dict(values))
    if argument == "by" and isinstance(values, list | tuple) and len(values) != n_rows:
        values = np.array(values, dtype=object).T  # A list of columns.
    names, table = column_names(values := plain(values)), np.asarray(values, dtype=object)
    if table.ndim not in (1, 2) or (table.size != len(table) and argument == "groups"):
        raise ValueError(f"{argument} must hold one value per row, got shape {table.shape}.")
    require_rows(n_rows, len(table), argument)
    columns = [_of_column(column, argument) for column in table.reshape(n_rows, -1).T]
    if names and len(names) > 1:  # By name, so that their order does not matter.
        named = sorted(zip(map(loosely, names), columns, strict=True), key=lambda pair: pair[0])
        columns = [Keys(tuple(f"{name} {v}" for v in own.names), own.index) for name, own in named]
    keys, *others = columns
    for other in others:
        index, pairs = pd.factorize(keys.index * len(other.names) + other.index)
        parts = (divmod(pair, len(other.names)) for pair in pairs.tolist())
        crossed = (
            f"{_quoted(keys.names[a], other is others[0])}, {_quoted(other.names[b])}"
            for a, b in parts
        )
        keys = Keys(tuple(crossed), index)
    return keys


def _quoted(name: str, is_single: bool = True) -> str:
    return repr(name) if is_single and "," in name else name


def _of_column(column: NDArray[np.object_], argument: str) -> Keys:
    if (missing := pd.isna(column)).any():
        row = int(missing.argmax())
        raise ValueError(
            f"{argument} has the value {column[row]!r} in row {row}. Give each row one."
        )
    codes, spellings = pd.factorize(np.array(list(map(str, column)), dtype=object))
    firsts = np.unique(codes, return_index=True)[1]
    index, names = pd.factorize(np.array(list(map(_text, column[firsts], spellings)), dtype=object))
    return Keys(tuple(names), index[codes])


def _text(value: object, text: str) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text
