"""CSV files of features or probabilities, and of labels."""

import itertools
import os
from collections import Counter
from collections.abc import Sequence

import numpy as np

from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.problems import LabelsureWarning, warn
from labelsure.datasets._cells import MISSING, TRUTH_VALUES, is_number
from labelsure.datasets._names import Header, find_columns, probability_names, shown
from labelsure.datasets._record import Dataset
from labelsure.datasets._sheet import Record, Sheet, texts
from labelsure.datasets._text import PathLike

_MOST_CATEGORIES = 100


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
        id_column: The identifier. By default a column called "id", or else a first column that
            has no name or holds distinct words.
        text_columns: Columns to keep apart as text, in `texts`: strata or groups, for instance.
        encoding: Of both files.
    """
    sheet = Sheet(path, encoding)
    rows = list(itertools.chain.from_iterable(sheet.blocks()))
    identifier = identifier_of(sheet, rows, id_column)
    ids = None if identifier is None else texts(rows, identifier)
    kept = {name: sheet.column(name) for name in text_columns}
    taken = {identifier, *kept.values()}
    if isinstance(labels, str | os.PathLike):
        Y, label_names = _label_file(
            Sheet(labels, encoding), id_column, text_columns, ids, len(rows)
        )
    else:
        columns = find_columns(sheet.names, list(labels), path)
        Y, label_names = _labels(sheet, rows, columns), list(labels)
        taken |= set(columns)
    rest = [column for column in range(len(sheet.names)) if column not in taken]
    rest = [
        column for column in rest if sheet.names[column] or (column and any(texts(rows, column)))
    ]
    if probabilities:
        names = probability_names([sheet.names[column] for column in rest], label_names, path)
        X = sheet.probabilities(rows, find_columns(sheet.names, names, path))
    else:
        names = [name for column in rest for name in _feature_names(sheet, rows, column)]
        X = features(sheet, rows, names)
    return Dataset(X, Y, label_names, names, ids, {k: texts(rows, j) for k, j in kept.items()})


def identifier_of(sheet: Sheet, rows: list[Record], name: str | None) -> int | None:
    if (column := sheet.id_column(name)) is not None:
        return column
    first = texts(rows, 0)
    if not sheet.names[0]:
        return 0 if any(first) else None
    return 0 if len(set(first)) == len(first) and _is_words(first) else None


def _is_words(cells: list[str]) -> bool:
    words = {cell.lower() for cell in cells} - MISSING
    return not any(map(is_number, words)) and not words <= TRUTH_VALUES.keys()


def _is_note(cells: list[str]) -> bool:
    return _is_words(cells) and TRUTH_VALUES.keys().isdisjoint(map(str.lower, cells))


def _feature_names(sheet: Sheet, rows: list[Record], column: int) -> list[str]:
    name, cells = sheet.names[column], texts(rows, column)
    if not name:
        raise ValueError(f"{sheet.path}: column {column + 1} has values but no name.")
    if not _is_words(cells):
        return [name]
    levels = sorted({cell.casefold() for cell in cells} - MISSING)
    if len(levels) > _MOST_CATEGORIES:
        raise ValueError(
            f"{sheet.path}: the column {name!r} has {len(levels):,} different texts, and a feature "
            f"may have {_MOST_CATEGORIES}. Remove it, or name it as the identifier."
        )
    is_constant = len(levels) == 1 and MISSING.isdisjoint(map(str.casefold, cells))
    return [] if is_constant else [f"{name}={level}" for level in levels]


def features(sheet: Sheet, rows: list[Record], names: Sequence[str]) -> Floats:
    """The named features. "colour=red" is 1 where the column "colour" says "red"."""
    header, X = Header(sheet.names), np.empty((len(rows), len(names)))
    plain = []
    for j, name in enumerate(names):
        splits = ((header.find(name[:i]), name[i + 1 :]) for i, c in enumerate(name) if c == "=")
        source = next(((column, level) for column, level in splits if column is not None), None)
        if source is None or header.find(name) is not None:
            plain.append(j)
            continue
        cells, level = [cell.casefold() for cell in texts(rows, source[0])], source[1].casefold()
        X[:, j] = [np.nan if cell in MISSING else cell == level for cell in cells]
    if plain or not names:
        X[:, plain] = sheet.numbers(
            rows, find_columns(sheet.names, [names[j] for j in plain], sheet.path)
        )
    return X


def _labels(sheet: Sheet, rows: list[Record], columns: list[int]) -> Ints:
    values = sheet.numbers(rows, columns)
    sheet.require(rows, columns, (values == 0) | (values == 1), "is not a label, which is 0 or 1")
    return values.astype(np.int64)


def _label_file(
    sheet: Sheet,
    id_column: str | None,
    text_columns: Sequence[str],
    ids: list[str] | None,
    n_rows: int,
) -> tuple[Ints, list[str]]:
    rows, header = list(itertools.chain.from_iterable(sheet.blocks())), Header(sheet.names)
    named = id_column if id_column and header.find(id_column) is not None else None
    identifier = identifier_of(sheet, rows, named)
    skipped = {identifier, *map(header.find, text_columns)}
    columns = [
        j
        for j, name in enumerate(sheet.names)
        if j not in skipped and (name or (j and any(texts(rows, j))))
    ]
    notes = [j for j in columns if _is_note(texts(rows, j))]
    if notes and notes != columns:
        left = shown([sheet.names[j] for j in notes])
        warn(f"{sheet.path}: left out {left}, since a label holds 0 or 1.", LabelsureWarning)
        columns = [j for j in columns if j not in notes]
    if not columns or not all(sheet.names[j] for j in columns):
        raise ValueError(f"{sheet.path} needs a named column for each label.")
    Y, names = _labels(sheet, rows, columns), [sheet.names[column] for column in columns]
    if ids is not None and identifier is not None and (own := texts(rows, identifier)) != ids:
        for side in own, ids:
            if repeated := [key for key, count in Counter(side).items() if count > 1]:
                raise ValueError(
                    f"The files cannot be joined: the identifier {repeated[0]!r} repeats."
                )
        if unmatched := sorted(set(own) ^ set(ids)):
            raise ValueError(
                f"These identifiers are in only one of the two files: {shown(unmatched)}."
            )
        position = {key: row for row, key in enumerate(own)}
        Y = Y[[position[key] for key in ids]]
    if len(Y) != n_rows:
        raise ValueError(f"{sheet.path} has {len(Y)} rows of labels, for {n_rows} rows of data.")
    return Y, names
