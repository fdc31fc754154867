"""Cells that have a type, from Python, Parquet, JSON or Excel, as the columns of a `Table`."""

import json
import re
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from labelsure.datasets._table import Matrix, Table, as_written
from labelsure.datasets._tags import indicator
from labelsure.datasets._text import PathLike

_SCORES = re.compile(r"(.*_)?(score|prob|proba|probabilitie|confidence)s", re.IGNORECASE)
_EXACT = 2**53  # Beyond it, a float would change the digits of an identifier.
_MOST_BYTES = 256  # More than a name or a key takes.


def from_columns(
    path: PathLike, columns: Any, unit: str, lines: Any = None, are_scores: bool = False
) -> Table:
    """A list of tags becomes its JSON. A vector or a mapping becomes columns called name.key.

    With `are_scores`, the one column of records with a label and a score is read as a long file is.
    """
    columns = _paired({str(name): _cells(column) for name, column in columns.items()})
    if lines is None:
        lines = 1 + np.arange(len(next(iter(columns.values()), ())))
    if not len(lines):
        raise ValueError(f"{path} has no rows.")
    table = Table(path, [], [], np.asarray(lines), unit)
    listed = [name for name, cells in columns.items() if are_scores and _are_records(cells)]
    if len(listed) == 1:
        table.matrix, table.form = _listed_scores(path, columns.pop(listed[0])), "long"
    flat: dict[str, list[NDArray[Any]]] = {}
    for name, cells in columns.items():
        if isinstance(cells, np.ndarray):
            flat[name] = [cells]
        elif (spread := _spread(cells)) is not None:
            flat |= {f"{name}.{key}": [part.to_numpy()] for key, part in spread.items()}
        else:
            flat[name] = column_parts(cells)
            table.nulls[name] = pd.isna(np.fromiter(cells, dtype=object))
    table.names, table.columns = list(flat), list(flat.values())
    return table


def _listed_scores(path: PathLike, rows: list[Any]) -> Matrix:
    tags = indicator([[str(pair["label"])] for row in rows for pair in row])
    values = np.array([pair["score"] for row in rows for pair in row], dtype=np.float64)
    scores = sparse.csr_array((values, tags.values.indices, np.cumsum([0, *map(len, rows)])))
    scores.sum_duplicates()
    if scores.nnz < len(values):
        raise ValueError(f"{path}: a row has several scores for one label. Keep the highest.")
    return Matrix(scores.toarray() if scores.nnz == np.prod(scores.shape) else scores, tags.names)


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
    """A null row gets NaN in every column."""
    n_rows, rows = len(cells), [row for row, cell in enumerate(cells) if cell is not None]
    if _are_records(cells := [cells[row] for row in rows]):
        cells = [{pair["label"]: pair["score"] for pair in cell} for cell in cells]
    is_named = all(isinstance(cell, dict) for cell in cells)
    if not (is_named or all(isinstance(c, list) and len(c) == len(cells[0]) for c in cells)):
        return None
    frame = pd.DataFrame(cells, rows)
    if frame.empty or any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        return None
    values = frame.to_numpy(dtype=np.float64)
    # Distinct whole numbers are the numbers of labels, and no vector.
    is_vector = (values % 1 > 0).any() or any(len(set(cell)) < len(cell) for cell in cells)
    is_vector |= frame.dtypes.iloc[0].kind != "i"
    return frame.astype(float).reindex(range(n_rows)) if is_named or is_vector else None


def _are_records(cells: Any) -> bool:
    are_lists = all(isinstance(cell, list) and all(map(_is_scored, cell)) for cell in cells)
    return are_lists and any(cells)


def _is_scored(item: Any) -> bool:
    has_label = isinstance(item, dict) and isinstance(item.get("label"), str | int)
    return has_label and isinstance(item.get("score"), int | float)
