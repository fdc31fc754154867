"""The columns of a file as features: numbers, free text, or a feature for each category."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import NDArray

from labelsure._data.features import (
    feature_array,
    feature_frame,
    find_sources,
    is_numeric_type,
    level_of,
    plainer,
)
from labelsure._data.pairing import loosely, quoted_names
from labelsure._data.words import MISSING
from labelsure._runtime.options import option
from labelsure.datasets._cells import is_free_text, is_words
from labelsure.datasets._label_columns import repeats_a_label
from labelsure.datasets._table import Matrix, Table, find_columns, frame_of

_MOST_CATEGORIES = 100
_MOST_WITHOUT_LETTERS = 20  # Bands such as 20-29 are categories; prices and dates are not.
_FIRST_CELLS = 20


class Features(NamedTuple):
    X: Matrix
    accounted_for: list[int]  # The columns that gave them, and those left out with a note.


def features_of(
    table: Table, columns: list[int], wanted: Sequence[str] | None, labels: Matrix
) -> Features:
    """The features in these columns, or in the table's matrix. `wanted` is the user's choice."""
    matrix = table.matrix
    if matrix:
        if wanted is not None:
            chosen = find_columns(matrix.column_names, wanted, table.path)
            matrix = Matrix(matrix.values[:, chosen], list(wanted))
        return Features(matrix, [])

    leaks = [j for j in columns if repeats_a_label(table, j, labels)]
    if leaks and wanted is not None:
        raise ValueError(
            f"{table.path}: {quoted_names(table.named(leaks))} repeats the labels, so it would "
            f"give them away. Take it out of {option('features')}."
        )
    if leaks:
        names = quoted_names(table.named(leaks))
        table.notes.append(f"Left out: {names}, which would give the labels away.")

    types: dict[str, str] = {}
    used = []
    for column in columns:
        if column not in leaks:
            column_types = _feature_types(table, column, is_asked_for=bool(wanted))
            types |= column_types
            if column_types:
                used.append(column)
    if not types:
        raise ValueError(
            f"{table.path} has no column left for features. Name them with {option('features')}."
        )

    frame = source_frame(table, types)
    texts = [name for name, feature_type in types.items() if feature_type == "text"]
    X: Any
    if texts:
        table.notes.append(f"Free text: {quoted_names(texts)}.")
        X = feature_frame(frame, types, str(table.path))
    else:
        X = feature_array(frame, list(types), str(table.path))
    return Features(Matrix(X, list(types)), leaks + used)


def _feature_types(table: Table, column: int, is_asked_for: bool) -> dict[str, str]:
    """The features that a column gives, each a "number" or "text". A constant gives none."""
    name = table.names[column]
    if not name:
        raise ValueError(f"{table.path}: column {column + 1} has values but no name.")
    if table.is_numeric(column):
        return {name: "number"}
    sample = table.first_texts(column)
    if is_free_text(sample) or (loosely(name) == "text" and is_words(sample)):
        return {name: "text"}
    if not _is_category(table, column):
        return {name: "number"}

    spellings = set(map(level_of, table.distinct(column)))
    spellings = {plainer(word) if plainer(word) in spellings else word for word in spellings}
    levels = sorted(spellings - MISSING)
    has_letters = any(map(str.isalpha, "".join(levels)))
    most_levels = _MOST_CATEGORIES if has_letters else _MOST_WITHOUT_LETTERS
    if len(levels) > most_levels:
        if is_asked_for and has_letters:
            return {name: "text"}
        cure = f"Write it as plain numbers, or leave it out with {option('features')}"
        if has_letters:
            cure = (
                f"Name the columns to use with {option('features')}. If this is among them, it is "
                "read as free text"
            )
        raise ValueError(
            f"{table.path}: the column {name!r} has {len(levels):,} different texts such as "
            f"{levels[0][:40]!r}, and the limit is {most_levels}. {cure}."
        )
    if len(spellings) == 1:
        return {}
    return {f"{name}={level}": "number" for level in levels}


def _is_category(table: Table, column: int) -> bool:
    """Whether it holds words. The first cells settle a column of numbers, which may be long."""
    sample = table.first_texts(column)
    first_cells = sample[:_FIRST_CELLS]
    starts_otherwise = any(first_cells) and not is_words(first_cells)
    if starts_otherwise and not table.is_binary(column) and not is_words(sample):
        return False
    return is_words(table.distinct(column))


def source_frame(table: Table, types: Mapping[str, str]) -> pd.DataFrame:
    """The columns behind these features, as numbers or as texts. A bad cell is refused by line."""
    sources = find_sources(table.names, list(types), str(table.path))
    numeric = [j for name, j in sources.plain.items() if is_numeric_type(types[name])]
    yes_or_no = [j for j in numeric if table.is_binary(j)]
    other_numbers = [j for j in numeric if not table.is_binary(j)]

    arrays: dict[int, NDArray[Any]] = {}
    try:
        arrays.update(zip(other_numbers, table.numbers(other_numbers).T, strict=True))
        arrays.update(zip(yes_or_no, table.numbers(yes_or_no, True).T, strict=True))
    except ValueError as error:
        raise ValueError(
            f"{error} Correct the column, or leave it out with {option('features')}."
        ) from None
    for column in (*sources.plain.values(), *sources.levels):
        if column not in arrays:
            arrays[column] = table.cells(column)
    return frame_of(table.named(arrays), arrays.values())
