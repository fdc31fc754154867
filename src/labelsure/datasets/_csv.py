"""CSV files of features or probabilities, and of labels."""

import os
from collections.abc import Sequence

import numpy as np

from labelsure._contracts.arrays import Ints
from labelsure._contracts.exceptions import LabelsureWarning, warn
from labelsure.datasets._cells import TRUTH_VALUES, is_words
from labelsure.datasets._features import feature_names, features
from labelsure.datasets._identifiers import identifier_of, joined_order, shared_key
from labelsure.datasets._names import Header, find_columns, probability_names, shown
from labelsure.datasets._record import Dataset
from labelsure.datasets._sheet import Record, Sheet, texts
from labelsure.datasets._text import PathLike


def load_csv(
    path: PathLike,
    labels: PathLike | Sequence[str],
    *,
    probabilities: bool = False,
    id_column: str | None = None,
    text_columns: Sequence[str] = (),
    encoding: str = "utf-8",
) -> Dataset:
    """Read features or probabilities, and labels, from CSV files as spreadsheets save them.

    Args:
        path: A file with a header. Columns of words become one-hot.
        labels: The names of its label columns, or the path of a file that holds them. Two files
            are joined by identifier if both have one, and line by line otherwise.
        probabilities: X is then one probability per label, matched to the labels by name.
        id_column: The identifier. By default a column of distinct values that both files hold,
            a column called "id", or a first column that looks like one.
        text_columns: Columns to keep apart as text, in `texts`: strata or groups, for instance.
        encoding: Of both files.
    """
    sheet = Sheet(path, encoding)
    rows = sheet.rows()
    identifier = identifier_of(sheet, rows, id_column)
    kept = {name: sheet.column(name) for name in text_columns}
    taken = {identifier, *kept.values()}
    if isinstance(labels, str | os.PathLike):
        truth = Sheet(labels, encoding)
        truth_rows, header = truth.rows(), Header(truth.names)
        named = id_column if id_column and header.find(id_column) is not None else None
        key = identifier_of(truth, truth_rows, named)
        skipped = {key, *map(header.find, text_columns)}
        if not named and (shared := shared_key(sheet, rows, truth, truth_rows, id_column)):
            identifier, key = shared
        Y, label_names = _label_file(truth, truth_rows, skipped | {key})
        if identifier is not None and key is not None:
            Y = Y[joined_order(texts(rows, identifier), texts(truth_rows, key))]
        if len(Y) != len(rows):
            raise ValueError(f"{labels} has {len(Y)} rows of labels, for {len(rows)} rows of data.")
        taken |= {identifier, *([] if probabilities else _copies(sheet, rows, Y, label_names))}
    else:
        columns = find_columns(sheet.names, list(labels), path)
        Y, label_names = _labels(sheet, rows, columns), list(labels)
        taken |= set(columns)
    rest = _filled_columns(sheet, rows, taken)
    if probabilities:
        others = [sheet.names[column] for column in rest]
        names = probability_names(others, label_names, path, sheet.binary_columns(rows))
        X = sheet.probabilities(rows, find_columns(sheet.names, names, path))
    else:
        names = [name for column in rest for name in feature_names(sheet, rows, column)]
        X = features(sheet, rows, names)
    ids = None if identifier is None else texts(rows, identifier)
    return Dataset(X, Y, label_names, names, ids, {k: texts(rows, j) for k, j in kept.items()})


def _filled_columns(sheet: Sheet, rows: list[Record], taken: set[int | None]) -> list[int]:
    return [
        j
        for j, name in enumerate(sheet.names)
        if j not in taken and (name or (j and any(texts(rows, j))))
    ]


def _labels(sheet: Sheet, rows: list[Record], columns: list[int]) -> Ints:
    values = sheet.numbers(rows, columns)
    sheet.require(rows, columns, (values == 0) | (values == 1), "is not a label, which is 0 or 1")
    return values.astype(np.int64)


def _label_file(
    sheet: Sheet, rows: list[Record], skipped: set[int | None]
) -> tuple[Ints, list[str]]:
    columns = _filled_columns(sheet, rows, skipped)
    notes = [j for j in columns if _is_note(texts(rows, j))]
    if notes and notes != columns:
        left = shown([sheet.names[j] for j in notes])
        warn(f"{sheet.path}: left out {left}, since a label holds 0 or 1.", LabelsureWarning)
        columns = [j for j in columns if j not in notes]
    if not columns or not all(sheet.names[j] for j in columns):
        raise ValueError(f"{sheet.path} needs a named column for each label.")
    return _labels(sheet, rows, columns), [sheet.names[column] for column in columns]


def _is_note(cells: list[str]) -> bool:
    return is_words(cells) and TRUTH_VALUES.keys().isdisjoint(map(str.lower, cells))


def _copies(sheet: Sheet, rows: list[Record], Y: Ints, names: list[str]) -> list[int]:
    """The columns that repeat a label. As features, they would give the answer away."""
    return [
        j
        for j, label in zip(map(Header(sheet.names).find, names), Y.T.tolist(), strict=True)
        if j is not None and [TRUTH_VALUES.get(cell.lower()) for cell in texts(rows, j)] == label
    ]
