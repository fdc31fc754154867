"""The columns of a CSV file as features. "colour=red" is 1 where "colour" says "red"."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from labelsure._contracts.arrays import Floats
from labelsure._contracts.exceptions import LabelsureWarning, warn
from labelsure.datasets._cells import MISSING, is_words
from labelsure.datasets._names import Header, find_columns
from labelsure.datasets._sheet import Record, Sheet, texts

_MOST_CATEGORIES = 100
_MOST_WITHOUT_LETTERS = 20  # Bands such as 20-29 are categories; prices and dates are not.


def feature_names(sheet: Sheet, rows: list[Record], column: int) -> list[str]:
    name, cells = sheet.names[column], texts(rows, column)
    if not name:
        raise ValueError(f"{sheet.path}: column {column + 1} has values but no name.")
    if not is_words(cells):
        return [name]
    levels = sorted({cell.casefold() for cell in cells} - MISSING)
    most = _MOST_CATEGORIES if any(map(str.isalpha, "".join(levels))) else _MOST_WITHOUT_LETTERS
    if len(levels) > most:
        raise ValueError(
            f"{sheet.path}: the column {name!r} has {len(levels):,} different texts such as "
            f"{levels[0][:40]!r}, and may have {most}. Write it as plain numbers, remove it, or "
            "name it as the identifier."
        )
    is_constant = len(levels) == 1 and MISSING.isdisjoint(map(str.casefold, cells))
    return [] if is_constant else [f"{name}={level}" for level in levels]


def features(sheet: Sheet, rows: list[Record], names: Sequence[str]) -> Floats:
    header, X = Header(sheet.names), np.empty((len(rows), len(names)))
    plain, levels = [], defaultdict[int, dict[str, int]](dict)
    for j, name in enumerate(names):
        splits = ((header.find(name[:i]), name[i + 1 :]) for i, c in enumerate(name) if c == "=")
        source = next(((column, level) for column, level in splits if column is not None), None)
        if source is None or header.find(name) is not None:
            plain.append(j)
        else:
            levels[source[0]][source[1].casefold()] = j
    for column, known in levels.items():
        cells = [cell.casefold() for cell in texts(rows, column)]
        for level, j in known.items():
            X[:, j] = [np.nan if cell in MISSING else cell == level for cell in cells]
        if set(cells) - known.keys() - MISSING:
            warn(
                f"{sheet.path}: the column {sheet.names[column]!r} has values that the model was "
                f"not fitted on. It knows {list(known)[:8]}.",
                LabelsureWarning,
            )
    if plain or not names:
        columns = find_columns(sheet.names, [names[j] for j in plain], sheet.path)
        X[:, plain] = sheet.numbers(rows, columns)
    return X
