"""Columns as features. "colour=red" is 1 where "colour" says "red"."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from labelsure._data.pairing import loosely, shown
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure.datasets._cells import MISSING, folded, is_free_text, is_words
from labelsure.datasets._labels import repeats_a_label
from labelsure.datasets._table import Matrix, Table, find_columns

_MOST_CATEGORIES = 100
_MOST_WITHOUT_LETTERS = 20  # Bands such as 20-29 are categories; prices and dates are not.
_LEAVE_OUT = "leave it out with features= (--features)"


def features_of(
    table: Table, rest: list[int], wanted: Sequence[str] | None, labels: Matrix
) -> tuple[Matrix, set[int]]:
    """With the columns that gave them, and those whose leaving out has been noted."""
    if matrix := table.matrix:
        if wanted is not None:
            chosen = find_columns(matrix.shown_names, wanted, table.path)
            matrix = Matrix(matrix.values[:, chosen], list(wanted))
        return matrix, set()
    if leaks := [j for j in rest if repeats_a_label(table, j, labels)]:
        names = shown(table.named(leaks))
        if wanted is not None:
            raise ValueError(
                f"{table.path}: {names} repeats the labels, so it would give them away. Take it "
                "out of features= (--features)."
            )
        table.notes.append(f"Left out: {names}, which would give the labels away.")
    by_column = {j: _feature_types(table, j, bool(wanted)) for j in rest if j not in leaks}
    if not (types := {name: kind for own in by_column.values() for name, kind in own.items()}):
        raise ValueError(
            f"{table.path} has no column left for features. Name them with features= (--features)."
        )
    if texts := [name for name, kind in types.items() if kind == "text"]:
        table.notes.append(f"Free text: {shown(texts)}.")
    X = Matrix(read_features(table, types, bool(texts)), list(types))
    return X, {*leaks, *filter(by_column.get, by_column)}


def _feature_types(table: Table, column: int, is_asked_for: bool) -> dict[str, str]:
    """The features that a column gives, each a "number" or "text"."""
    name = table.names[column]
    if not name:
        raise ValueError(f"{table.path}: column {column + 1} has values but no name.")
    if table.is_numeric(column):
        return {name: "number"}
    sample = table.sample(column)
    if is_free_text(sample) or (loosely(name) == "text" and is_words(sample)):
        return {name: "text"}
    if not is_words(sample[:20]) and any(sample[:20]) and not table.is_binary(column):
        is_category = is_words(sample) and is_words(table.distinct(column))
    else:
        is_category = is_words(table.distinct(column))
    if not is_category:
        return {name: "number"}
    spellings = set(map(_level, table.distinct(column)))
    spellings = {_plainer(word) if _plainer(word) in spellings else word for word in spellings}
    levels = sorted(spellings - MISSING)
    has_letters = any(map(str.isalpha, "".join(levels)))
    if len(levels) > (most := _MOST_CATEGORIES if has_letters else _MOST_WITHOUT_LETTERS):
        if is_asked_for and has_letters:
            return {name: "text"}
        raise ValueError(
            f"{table.path}: the column {name!r} has {len(levels):,} different texts such as "
            f"{levels[0][:40]!r}, and the limit is {most}. Write it as plain numbers, name it as "
            f"the identifier, or {_LEAVE_OUT}. If features= names a column of words, it is read "
            "as free text."
        )
    return {f"{name}={level}": "number" for level in levels} if len(spellings) > 1 else {}


def _level(cell: str) -> str:
    """Some programs write a date with its midnight, and so did older models' features."""
    return folded(cell).removesuffix(" 00:00:00")


def _plainer(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().removesuffix(".") or word


def read_features(table: Table, types: Mapping[str, str], as_frame: bool) -> Any:
    names = list(types)
    X = np.empty((len(table), len(names)))
    plain, levels = [], defaultdict[int, dict[str, int]](dict)
    for j, name in enumerate(names):
        splits = (
            (table.header.find(name[:i]), name[i + 1 :]) for i, c in enumerate(name) if c == "="
        )
        source = next(((column, level) for column, level in splits if column is not None), None)
        if source is None or table.header.find(name) is not None:
            plain.append(j)
        else:
            levels[source[0]][_level(source[1])] = j
    for column, known in levels.items():
        X[:, list(known.values())] = _one_hot(table, column, list(known))
    columns = table.find([names[j] for j in plain]) if plain or not names else []
    source_of = dict(zip(plain, columns, strict=True))
    numeric = [j for j in plain if types[names[j]].split()[0] in ("number", "integer", "boolean")]
    for words in False, True:
        if chosen := [j for j in numeric if table.is_binary(source_of[j]) == words]:
            try:
                X[:, chosen] = table.numbers([source_of[j] for j in chosen], words)
            except ValueError as error:
                raise ValueError(f"{error} Correct the column, or {_LEAVE_OUT}.") from None
    if not as_frame:
        return X
    cells = {j: table.texts(source_of[j]) for j in set(plain) - set(numeric)}
    return pd.DataFrame({n: _typed(cells.get(j, X[:, j]), types[n]) for j, n in enumerate(names)})


def _one_hot(table: Table, column: int, levels: Sequence[str]) -> Any:
    codes, spellings = table.coded(column)
    words = [w if w in levels or w in MISSING else _plainer(w) for w in map(_level, spellings)]
    if set(words) - set(levels) - MISSING - {"none"}:
        warn(
            f"{table.path}: the column {table.names[column]!r} has values that the model was not "
            f"fitted on. It knows {levels[:8]}.",
            LabelsureWarning,
        )
    # A model that has no level "none" was fitted with it as a missing value, or without it.
    missing = MISSING | ({"none"} - set(levels))
    rows = [[np.nan if word in missing else word == level for level in levels] for word in words]
    return np.array(rows, dtype=np.float64)[codes]


def _typed(values: Any, kind: str) -> Any:
    """A column with the type that it had in a data frame given to `fit`."""
    base, _, category = kind.partition(" ")
    if base in ("integer", "boolean") and not (values % 1 != 0).any():
        values = values.astype(np.int64 if base == "integer" else bool)
    elif base == "date":
        values = pd.to_datetime(values, format="ISO8601")
    elif base == "words":
        values = pd.Series([cell or np.nan for cell in values], dtype=object)
    return pd.Categorical(values) if category else values
