"""Cells that have a type, from Python, Parquet, JSON or Excel, as a frame of numbers and texts."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from labelsure.datasets._table import Matrix, Table, as_written, frame_of
from labelsure.datasets._tags import indicator
from labelsure.datasets._text import PathLike

# An array of numbers or booleans, or else a list of any objects.
Column: TypeAlias = NDArray[Any] | list[Any]

_SCORES = re.compile(r"(.*_)?(score|prob|proba|probabilitie|confidence)s", re.IGNORECASE)
_LARGEST_EXACT = 2**53  # Beyond it, a float would change the digits of an identifier.
_MOST_BYTES = 256  # More than a name or a key takes.
# Every image gets this same text, so that its column is left out of the features.
_BINARY_DATA = "(binary data)"


def from_columns(
    path: PathLike,
    columns: pd.DataFrame | Mapping[str, Any],
    unit: str,
    lines: ArrayLike | None = None,
    are_scores: bool = False,
) -> Table:
    """A table in which no cell is nested. Without `lines`, its rows are numbered from 1.

    A list of tags becomes its JSON. A vector or a mapping becomes columns called name.key. With
    `are_scores`, the one column of records with a label and a score is read as a long file is.
    """
    nested = {str(name): _plain_column(column) for name, column in columns.items()}
    if are_scores:
        nested = {name: _with_errors_as_null(cells) for name, cells in nested.items()}
    _name_listed_scores(nested, are_scores)
    if lines is None:
        n_rows = max(map(len, nested.values()), default=0)
        lines = np.arange(1, n_rows + 1)
    lines = np.asarray(lines)
    if not len(lines):
        raise ValueError(f"{path} has no rows.")

    matrix = None
    form = "table"
    if are_scores:
        with_records = [name for name, cells in nested.items() if _hold_scored_labels(cells)]
        if len(with_records) == 1:
            matrix = _matrix_of_scores(path, nested.pop(with_records[0]))
            form = "long"

    flat = {}
    nulls = {}
    for name, cells in nested.items():
        if isinstance(cells, np.ndarray):
            flat[name] = cells
            continue
        vectors = _as_vectors(cells)
        if vectors is None:
            flat[name] = as_column(cells)
            nulls[name] = pd.isna(np.fromiter(cells, dtype=object))
        else:
            for key, part in vectors.items():
                flat[f"{name}.{key}"] = part.to_numpy()

    frame = frame_of(list(flat), flat.values())
    table = Table(path, frame, lines, unit, matrix=matrix, form=form, nulls=nulls)
    table.arrays = list(flat.values())  # That saves taking them out of the frame again.
    return table


def as_column(cells: list[Any]) -> NDArray[Any]:
    """An array of numbers if all cells are numbers or null, and otherwise one of objects.

    There too numbers stay numbers, so that the decimal mark of a text cannot change them.
    """
    values = pd.Series(cells)
    if values.dtype.kind in "if" and values.abs().max() < _LARGEST_EXACT:
        return np.asarray(values)
    if values.dtype.kind == "M":
        dates = values.astype(str).where(values.notna(), "")  # As in a CSV file.
        cells = dates.tolist()
    return np.fromiter(map(_number_or_text, cells), dtype=object)


def _plain_column(column: Any) -> Column:
    if isinstance(column, list):
        column = pd.Series(column, dtype=object)
    elif not isinstance(column, pd.Series):
        column = pd.Series(column)
    array: NDArray[Any] = column.to_numpy()
    if array.dtype.kind in "biuf":
        return array
    return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in column.tolist()]


def _number_or_text(cell: Any) -> Any:
    if type(cell) in (int, float) and abs(cell) < _LARGEST_EXACT:
        return cell
    try:
        if isinstance(cell, list | dict):
            return json.dumps(cell, default=_serializable)
        return _serializable(cell)
    except (TypeError, UnicodeError):
        return _BINARY_DATA


def _serializable(value: object) -> object:
    if isinstance(value, bytes) and len(value) > _MOST_BYTES:
        raise TypeError("These bytes are no text.")
    if isinstance(value, np.ndarray):
        return value.tolist()
    return as_written(value)


def _with_errors_as_null(cells: Column) -> Column:
    """In a column of nested scores, a text is the error of a model that failed on that row."""
    if isinstance(cells, np.ndarray) or not any(isinstance(cell, str) for cell in cells):
        return cells
    with_nulls = [None if isinstance(cell, str) else cell for cell in cells]
    if _hold_scored_labels(with_nulls) or _as_vectors(with_nulls) is not None:
        return with_nulls
    return cells


def _name_listed_scores(columns: dict[str, Column], are_scores: bool) -> None:
    """Give names to lists of scores, from a column that lists as many labels in every row."""
    lists = {name: cells for name, cells in columns.items() if _are_lists(cells)}
    for scores_name in filter(_SCORES.fullmatch, lists):
        scored_rows = [row for row, cell in enumerate(lists[scores_name]) if cell is not None]
        score_lists = [lists[scores_name][row] for row in scored_rows]
        n_scores = list(map(len, score_lists))
        for labels_name, label_cells in lists.items():
            label_lists = [label_cells[row] or [] for row in scored_rows]
            if not any(label_lists) or list(map(_count_names, label_lists)) != n_scores:
                continue
            are_all_listed = len(set(map(frozenset, label_lists))) == 1
            # Among records a label that is left out scores 0. In a mapping, its score is missing.
            form = _as_records if are_scores and not are_all_listed else _as_mapping
            named = dict(zip(scored_rows, map(form, label_lists, score_lists), strict=True))
            columns[scores_name] = [named.get(row) for row in range(len(label_cells))]
            # A model's labels, or the same ones in every row, are only names, and no truth.
            if are_scores or are_all_listed:
                del columns[labels_name]
            return


def _as_mapping(labels: list[str], scores: list[Any]) -> dict[str, Any]:
    return dict(zip(labels, scores, strict=True))


def _as_records(labels: list[str], scores: list[Any]) -> list[dict[str, Any]]:
    return [{"label": label, "score": score} for label, score in zip(labels, scores, strict=True)]


def _are_lists(cells: Column) -> bool:
    """Whether each cell is a list or null."""
    return all(cell is None or isinstance(cell, list) for cell in cells)


def _count_names(items: Sequence[object]) -> int:
    return len({item for item in items if isinstance(item, str)})


def _as_vectors(cells: list[Any]) -> pd.DataFrame | None:
    """A column per element, if the cells are vectors or mappings of numbers. Null gives NaN."""
    rows = [row for row, cell in enumerate(cells) if cell is not None]
    filled = [cells[row] for row in rows]
    if _hold_scored_labels(filled):
        filled = list(map(_scores_by_label, filled))
    are_mappings = all(isinstance(cell, dict) for cell in filled)
    are_equally_long = _are_lists(filled) and len(set(map(len, filled))) == 1
    if not (are_mappings or are_equally_long):
        return None

    frame = pd.DataFrame(filled, rows)
    if frame.empty or any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        return None
    if not are_mappings and _are_numbers_of_labels(frame, filled):
        return None
    return frame.astype(float).reindex(range(len(cells)))


def _are_numbers_of_labels(frame: pd.DataFrame, lists: list[list[Any]]) -> bool:
    """Whether each list holds distinct whole numbers, as the tags [3, 17] do."""
    if frame.dtypes.iloc[0].kind != "i":
        return False
    has_fractions = (frame.to_numpy(dtype=np.float64) % 1 > 0).any()
    return not has_fractions and all(len(set(cell)) == len(cell) for cell in lists)


def _hold_scored_labels(cells: Column) -> bool:
    """Whether each cell is null or a list of records such as {"label": "cat", "score": 0.8}."""
    if not _are_lists(cells):
        return False
    return any(cells) and all(map(_is_scored_label, chain.from_iterable(filter(None, cells))))


def are_scores_of_one_row(items: list[Any]) -> bool:
    """Whether they are records of a label and a score, with no label twice."""
    return all(map(_is_scored_label, items)) and len(_scores_by_label(items)) == len(items)


def _is_scored_label(item: object) -> bool:
    return (
        isinstance(item, dict)
        and isinstance(item.get("label"), str | int)
        and isinstance(item.get("score", ""), int | float | None)
    )


def _scores_by_label(records: list[dict[str, Any]]) -> dict[str | int, float]:
    return {record["label"]: record["score"] for record in records}


def _matrix_of_scores(path: PathLike, rows: Column) -> Matrix:
    """From each row's scored labels. It is sparse unless every row has every label.

    A null row has NaN for every label.
    """
    names = dict.fromkeys(record["label"] for row in rows for record in row or ())
    no_scores = [{"label": name, "score": None} for name in names]
    rows = [no_scores if row is None else row for row in rows]
    records = list(chain.from_iterable(rows))
    labels = indicator([[str(record["label"])] for record in records])
    values = np.array([record["score"] for record in records], dtype=np.float64)
    row_starts = np.cumsum([0, *map(len, rows)])
    scores = sparse.csr_array((values, labels.values.indices, row_starts))

    scores.sum_duplicates()
    if scores.nnz < len(values):
        raise ValueError(f"{path}: a row has several scores for one label. Keep the highest.")
    if scores.nnz == np.prod(scores.shape):
        scores = scores.toarray()
    return Matrix(scores, labels.names)
