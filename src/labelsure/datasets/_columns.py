"""Cells that have a type, from Python, Parquet, JSON or Excel, as the columns of a `Table`."""

import json
import re
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure.datasets._table import Table, as_written
from labelsure.datasets._text import PathLike

_SCORES = re.compile(r"(.*_)?(score|prob|proba|probabilitie|confidence)s", re.IGNORECASE)
_EXACT = 2**53  # Beyond it, a float would change the digits of an identifier.
_MOST_BYTES = 256  # More than a name or a key takes.


def from_columns(path: PathLike, columns: Any, unit: str, lines: Any = None) -> Table:
    """A list of tags becomes its JSON. A vector or a mapping becomes columns called name.key."""
    flat: dict[str, list[NDArray[Any]]] = {}
    for name, cells in _paired({str(n): _cells(column) for n, column in columns.items()}).items():
        if isinstance(cells, np.ndarray):
            flat[name] = [cells]
        elif (spread := _spread(cells)) is not None:
            flat |= {f"{name}.{key}": [part.to_numpy()] for key, part in spread.items()}
        else:
            flat[name] = column_parts(cells)
    if lines is None:
        lines = 1 + np.arange(sum(map(len, next(iter(flat.values()), ()))))
    if not len(lines):
        raise ValueError(f"{path} has no rows.")
    return Table(path, list(flat), list(flat.values()), np.asarray(lines), unit)


def _cells(column: Any) -> Any:
    """An array of numbers or booleans, or else a list."""
    values = pd.Series(column, dtype=object if isinstance(column, list) else None)
    if (array := values.to_numpy()).dtype.kind in "biuf":
        return array
    return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in values.tolist()]


def column_parts(cells: list[Any]) -> list[NDArray[Any]]:
    """Numbers stay numbers, so that the decimal mark of a text beside them cannot change them."""
    values = pd.Series(cells)
    if values.dtype.kind in "if" and values.abs().max() < _EXACT:
        return [values.to_numpy()]
    if values.dtype.kind == "M":
        cells = values.astype(str).where(values.notna(), "").tolist()  # As in a CSV file.
    runs = groupby(cells, lambda cell: type(cell) in (int, float) and abs(cell) < _EXACT)
    parts = [
        np.array(list(run)) if are_numbers else np.fromiter(map(_text, run), dtype=object)
        for are_numbers, run in runs
    ]
    # The first part says whether a column holds only numbers.
    return parts if len(parts) == 1 else [np.empty(0, dtype=object), *parts]


def _text(cell: Any) -> str:
    """Every image gets the same text, so that its column is left out of the features."""
    try:
        return json.dumps(cell, default=_plain) if isinstance(cell, list | dict) else _plain(cell)
    except (TypeError, UnicodeError):
        return "(binary data)"


def _plain(value: Any) -> Any:
    if isinstance(value, bytes) and len(value) > _MOST_BYTES:
        raise TypeError
    return value.tolist() if isinstance(value, np.ndarray) else as_written(value)


def _paired(columns: dict[str, Any]) -> dict[str, Any]:
    """A list of scores takes its names from a list of labels that is as long in every row."""
    lists = {n: c for n, c in columns.items() if all(isinstance(cell, list) for cell in c)}
    for scores in filter(_SCORES.fullmatch, lists):
        for name, rows in lists.items():
            lengths = (len({tag for tag in row if isinstance(tag, str)}) for row in rows)
            if any(rows) and list(lengths) == list(map(len, lists[scores])):
                columns[scores] = list(map(dict, map(zip, rows, lists[scores])))
                if len(set(map(frozenset, rows))) == 1:  # Every label in every row is no truth.
                    del columns[name]
                return columns
    return columns


def _spread(cells: list[Any]) -> Any:
    if all(isinstance(cell, list) and cell and all(map(_is_scored, cell)) for cell in cells):
        cells = [{pair["label"]: pair["score"] for pair in cell} for cell in cells]
    is_named = all(isinstance(cell, dict) for cell in cells)
    if not (is_named or all(isinstance(c, list) and len(c) == len(cells[0]) for c in cells)):
        return None
    frame = pd.DataFrame(cells)
    if frame.empty or any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        return None
    values = frame.to_numpy(dtype=np.float64)
    # Distinct whole numbers are the numbers of labels, and no vector.
    is_vector = (values % 1 > 0).any() or any(len(set(cell)) < len(cell) for cell in cells)
    is_vector |= frame.dtypes.iloc[0].kind != "i"
    return frame.astype(float) if is_named or is_vector else None


def _is_scored(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("label"), str | int) and "score" in item
