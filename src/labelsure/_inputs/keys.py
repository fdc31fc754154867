"""Reading the stratum or group of each row."""

from typing import Any

import attrs
import numpy as np

from labelsure._contracts.arrays import Ints
from labelsure._inputs.tables import require_rows


@attrs.frozen(eq=False)
class Keys:
    """Row i has the key `names[index[i]]`. Every name is in use."""

    names: tuple[str, ...]
    index: Ints

    def take(self, rows: Ints) -> "Keys":
        used, index = np.unique(self.index[rows], return_inverse=True)
        return Keys(tuple(self.names[i] for i in used), index)


def read_keys(values: Any, n_rows: int, argument: str) -> Keys | None:
    """Keys are compared as text, so 7, 7.0, "7" and "7.0" are one."""
    if values is None or isinstance(values, Keys):
        return values
    column = np.asarray(values, dtype=object)
    if column.ndim == 0 or column.size != len(column):
        raise ValueError(f"{argument} must hold one value per row, got shape {column.shape}.")
    require_rows(n_rows, len(column), argument)
    numbers: dict[str, int] = {}
    index = np.empty(n_rows, dtype=np.int64)
    for row, value in enumerate(column.ravel()):
        if _is_missing(value):
            raise ValueError(f"{argument} has the value {value!r} in row {row}. Give each row one.")
        whole = isinstance(value, float | np.floating) and float(value).is_integer()
        text = str(int(value) if whole else value)
        if text.endswith(".0") and text[:-2].lstrip("-").isdigit():
            text = text[:-2]
        index[row] = numbers.setdefault(text, len(numbers))
    return Keys(tuple(numbers), index)


def _is_missing(value: Any) -> bool:
    # NaN, NaT and pandas.NA have this in common: none is equal to itself.
    same = value == value
    return value is None or not (same is True or same is np.True_)
