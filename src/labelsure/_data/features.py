"""A model's features, from the columns of a data frame.

A feature is a column of its name, or one level of a category: "colour=red" is 1 where the column
"colour" says "red". Its type is "number", "integer", "boolean", "date", "words" or "text", perhaps
followed by " category".
"""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelsure._data.pairing import Header, quoted_names
from labelsure._data.words import MISSING, NO_NUMBER, TRUTH_VALUES, as_texts, folded
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Floats

_TYPE_OF_KIND = {"f": "number", "i": "integer", "u": "integer", "b": "boolean", "M": "date"}
_NUMERIC_TYPES = ("number", "integer", "boolean")


class Sources(NamedTuple):
    """The columns from which the features come, by their positions."""

    plain: dict[str, int]  # Each feature that is a column as it stands.
    levels: dict[int, dict[str, str]]  # For a category's column, the feature of each level.


def find_sources(columns: Sequence[str], features: Sequence[str], source: str) -> Sources:
    """Each feature's column. `source` names the table in the refusal, if one is missing."""
    header = Header(columns)
    plain: dict[str, int] = {}
    levels: dict[int, dict[str, str]] = defaultdict(dict)
    missing = []
    for feature in features:
        column = header.find(feature)
        if column is not None:
            plain[feature] = column
            continue
        for split in [place for place, letter in enumerate(feature) if letter == "="]:
            column = header.find(feature[:split])
            if column is not None:
                levels[column][level_of(feature[split + 1 :])] = feature
                break
        else:
            missing.append(feature)

    if missing:
        raise ValueError(
            f"{source} has no column {quoted_names(missing)}. Its columns are "
            f"{quoted_names(columns)}. Add or rename one. If the file has no header, name its "
            f"columns with {option('columns')}."
        )
    if len(set(plain.values())) < len(plain):
        raise ValueError(
            f"{source}: each column must be asked for once, got {quoted_names(features)}."
        )
    return Sources(plain, levels)


def is_numeric_type(feature_type: str) -> bool:
    return feature_type.split()[0] in _NUMERIC_TYPES


def type_of(column: pd.Series | pd.Index) -> str:
    """The type that a later column must be given, for a model that was fitted on this one."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return f"{type_of(column.dtype.categories)} category"
    return _TYPE_OF_KIND.get(column.infer_objects().dtype.kind, "words")


def feature_array(frame: pd.DataFrame, features: Sequence[str], source: str) -> Floats:
    """(rows, features), where all of them are numbers."""
    columns = _feature_columns(frame, dict.fromkeys(features, "number"), source)
    X = np.empty((len(frame), len(features)))
    for position, feature in enumerate(features):
        X[:, position] = columns[feature]
    return X


def feature_frame(frame: pd.DataFrame, types: Mapping[str, str], source: str) -> pd.DataFrame:
    """A column for each feature in `types`, of that type."""
    columns = _feature_columns(frame, types, source)
    typed = {feature: _typed(columns[feature], types[feature]) for feature in types}
    return pd.DataFrame(typed).set_axis(frame.index)


def _feature_columns(
    frame: pd.DataFrame, types: Mapping[str, str], source: str
) -> dict[str, Floats | list[str]]:
    sources = find_sources(list(frame.columns), list(types), source)
    columns: dict[str, Floats | list[str]] = {}
    for position, feature_of_level in sources.levels.items():
        indicators = _one_hot(frame.iloc[:, position], list(feature_of_level), source)
        columns.update(zip(feature_of_level.values(), indicators.T, strict=True))
    for feature, position in sources.plain.items():
        column = frame[frame.columns[position]]
        if is_numeric_type(types[feature]):
            columns[feature] = _as_numbers(column, source)
        else:
            columns[feature] = as_texts(column)
    return columns


def _as_numbers(column: pd.Series, source: str) -> Floats:
    """Yes and no are 1 and 0, and a missing cell is NaN."""
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))

    codes, spellings = pd.factorize(np.array(as_texts(column), dtype=object))
    numbers = np.full(len(spellings), np.nan)
    for code, cell in enumerate(spellings):
        word = folded(cell)
        if word in TRUTH_VALUES:
            numbers[code] = TRUTH_VALUES[word]
        elif word not in NO_NUMBER:
            try:
                numbers[code] = float(cell)
            except ValueError:
                row = np.argmax(codes == code)
                raise ValueError(
                    f"{source}, row {row}, column {column.name!r}: {cell[:80]!r} is not a number. "
                    "Correct the column."
                ) from None
    return np.asarray(numbers[codes])


def level_of(cell: str) -> str:
    """Some programs write a date with its midnight, and so did older models' features."""
    return folded(cell).removesuffix(" 00:00:00")


def plainer(level: str) -> str:
    """Without a last full stop, and with ligatures and the like as plain letters."""
    return unicodedata.normalize("NFKC", level).casefold().removesuffix(".") or level


def _one_hot(column: pd.Series, levels: Sequence[str], source: str) -> Floats:
    """(rows, levels) of 0 and 1, with a row of NaN where the cell is missing."""
    codes, spellings = pd.factorize(np.array(as_texts(column), dtype=object))
    indicators = np.zeros((len(spellings), len(levels)))
    has_new_level = False
    for code, spelling in enumerate(spellings):
        word = level_of(spelling)
        if word not in levels and word not in MISSING:
            word = plainer(word)
        # A model that has no level "none" was fitted with it as a missing value, or without it.
        if word in MISSING or (word == "none" and word not in levels):
            indicators[code] = np.nan
        elif word in levels:
            indicators[code, levels.index(word)] = 1
        else:
            has_new_level = True

    if has_new_level:
        warn(
            f"{source}: the column {column.name!r} has values that the model was not fitted on. "
            f"It knows {levels[:8]}.",
            LabelsureWarning,
        )
    return np.asarray(indicators[codes])


def _typed(cells: Floats | list[str], feature_type: str) -> pd.Series:
    """A column with the type that it had in the data frame given to `fit`."""
    base, _, category = feature_type.partition(" ")
    column = pd.Series(cells)
    if base in ("integer", "boolean") and (column % 1 == 0).all():
        column = column.astype(np.int64 if base == "integer" else bool)
    elif base == "date":
        column = pd.to_datetime(column, format="ISO8601")
    elif base == "words":
        column = pd.Series([cell or np.nan for cell in cells], dtype=object)
    if category:
        return pd.Series(pd.Categorical(column))
    return column
