"""Reading the stratum or group of each row."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from itertools import permutations
from typing import cast

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure._data.pairing import column_names, loosely
from labelsure._data.tables import plain, require_rows
from labelsure._tables.shapes import Data, Ints

_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[ Tt]00:00:00(\.0+)?(?![\d.+-])")
# Programs write one value in several ways. Each pattern is replaced by the plain form beside it.
_SPELLINGS = [
    (r"\btrue\b", "1"),
    (r"\bfalse\b", "0"),
    (r"(?<=\d),(?=\d)", "."),  # A decimal comma.
    (_MIDNIGHT.pattern, ""),
    (r"(\.\d*[1-9])0+\b|\.0+\b", r"\1"),  # Trailing zeros.
    (r"(?<=\d\d)t(?=\d\d:)", " "),  # The T between a date and a time.
]
_MOST_COLUMNS_TO_REORDER = 4  # They have 24 orders, and each needs a pass over the rows.


@attrs.frozen(eq=False)
class Keys:
    """Row i has the key `names[index[i]]`. Every name is in use.

    Where several columns were crossed, `parts` has each by itself.
    """

    names: tuple[str, ...]
    index: Ints
    parts: tuple["Keys", ...] = ()

    def take(self, rows: Ints) -> "Keys":
        used, index = np.unique(self.index[rows], return_inverse=True)
        names = tuple(self.names[position] for position in used)
        parts = tuple(part.take(rows) for part in self.parts)
        return Keys(names, index, parts)

    def any_known(self, known: Set[str | None]) -> bool:
        """Whether some key is known, or some key of every part."""
        if self.parts and all(part.any_known(known) for part in self.parts):
            return True
        return not known.isdisjoint(self.names)

    def spelt_as(self, known: Collection[str | None]) -> "Keys":
        """With the known name for each that another program wrote in another way."""
        if all(name in known for name in self.names):
            return self
        known_by_spelling = defaultdict(list)
        for name in filter(None, known):
            known_by_spelling[_plain_spelling(name)].append(name)

        respelt = []
        for name in self.names:
            matches = [name] if name in known else known_by_spelling[_plain_spelling(name)]
            respelt.append(matches[0] if len(matches) == 1 else name)
        new_positions, names = pd.factorize(np.array(respelt, dtype=object))
        parts = tuple(part.spelt_as(known) for part in self.parts)
        return Keys(tuple(names), new_positions[self.index], parts)

    def titled(self, title: str) -> "Keys":
        """With the title of their column before each name, such as "site a"."""
        return Keys(tuple(f"{title} {name}" for name in self.names), self.index)


def _plain_spelling(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).casefold().replace("'", "")
    for pattern, plain_form in _SPELLINGS:
        name = re.sub(pattern, plain_form, name)
    return name


def key_names(values: Data) -> tuple[str, ...]:
    """The names of the columns, if strata or groups were given with any."""
    if isinstance(values, Mapping):
        return tuple(map(str, values))
    if hasattr(values, "columns"):
        return column_names(values) or ()
    name = getattr(values, "name", None)
    if isinstance(name, str) and name:
        return (name,)
    return ()


def read_keys(values: Data, n_rows: int, argument: str) -> Keys | None:
    """Keys are compared as text, so 7, 7.0, "7" and "7.0" are one. Columns are crossed."""
    if values is None or isinstance(values, Keys):
        return values
    if isinstance(values, Mapping):
        values = pd.DataFrame(dict(values))
    if argument == "by" and isinstance(values, list | tuple) and len(values) != n_rows:
        values = np.array(values, dtype=object).T  # A list of columns.
    values = plain(values)

    table = np.asarray(values, dtype=object)
    if table.ndim not in (1, 2) or (argument == "groups" and table.size != len(table)):
        raise ValueError(f"{argument} must hold one value per row, got shape {table.shape}.")
    require_rows(n_rows, len(table), argument)
    columns = [_read_column(column, argument) for column in table.reshape(n_rows, -1).T]
    if len(columns) == 1:
        return columns[0]

    titles = column_names(values)
    if not titles:
        parts = [keys.titled(f"column {number}") for number, keys in enumerate(columns, 1)]
        return attrs.evolve(_crossed(columns), parts=tuple(parts))
    # Named columns are sorted, so that their order does not matter.
    named = sorted(zip(map(loosely, titles), columns, strict=True), key=lambda pair: pair[0])
    parts = [keys.titled(title) for title, keys in named]
    return attrs.evolve(_crossed(parts), parts=tuple(parts))


def _crossed(columns: Sequence[Keys]) -> Keys:
    """A key for each combination that occurs, named by its parts with commas between."""
    first, *others = columns
    names = [_quoted(name) for name in first.names]
    index = first.index
    for column in others:
        n_keys = len(column.names)
        index, pairs = pd.factorize(index * n_keys + column.index)
        positions = (divmod(pair, n_keys) for pair in pairs.tolist())
        names = [f"{names[left]}, {_quoted(column.names[right])}" for left, right in positions]
    return Keys(tuple(names), index)


def _quoted(name: str) -> str:
    """A comma inside a name must not look like the one between two names."""
    return repr(name) if "," in name else name


def known_keys(strata: Data, n_rows: int, known: Set[str | None]) -> Keys:
    """Later strata, under the names that a model knows."""
    keys = cast(Keys, read_keys(strata, n_rows, "strata")).spelt_as(known)
    n_columns = len(key_names(strata))
    if not 1 < n_columns <= _MOST_COLUMNS_TO_REORDER:
        return keys
    if not known or None in known or keys.any_known(known):
        return keys

    # The model may have got these columns without their names, and in any order.
    table = pd.DataFrame(strata).to_numpy(dtype=object)
    for order in permutations(range(n_columns)):
        unnamed = known_keys(table[:, order], n_rows, known)
        if unnamed.any_known(known):
            return unnamed
    return keys


def _read_column(column: NDArray[np.object_], argument: str) -> Keys:
    is_missing = pd.isna(column)
    if is_missing.any():
        row = int(is_missing.argmax())
        raise ValueError(
            f"{argument} has the value {column[row]!r} in row {row}. Give each row one."
        )
    # Naming a value is slow, so it is done once for each that prints in its own way.
    text_of_row, texts = pd.factorize(np.array(list(map(str, column)), dtype=object))
    _, first_rows = np.unique(text_of_row, return_index=True)
    name_of_text = list(map(_name_of, column[first_rows], texts))
    key_of_text, names = pd.factorize(np.array(name_of_text, dtype=object))
    return Keys(tuple(names), key_of_text[text_of_row])


def _name_of(value: object, text: str) -> str:
    """The same for a value and for what a CSV file makes of it. `text` is `str(value)`."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if text.isalnum() and text.isascii():
        is_boolean = text.lower() in ("true", "false")
        return text.capitalize() if is_boolean else text

    text = _MIDNIGHT.sub("", unicodedata.normalize("NFC", text))
    whole_part = text.removesuffix(".0")
    if whole_part.lstrip("-").isdigit():
        return whole_part
    return text
