"""Reading the stratum or group of each row."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Set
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
_SPELLINGS = [
    (r"\btrue\b", "1"),
    (r"\bfalse\b", "0"),
    (r"(?<=\d),(?=\d)", "."),
    (_MIDNIGHT.pattern, ""),
    (r"(\.\d*[1-9])0+\b|\.0+\b", r"\1"),
    (r"(?<=\d\d)t(?=\d\d:)", " "),
]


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
        parts = tuple(part.take(rows) for part in self.parts)
        return Keys(tuple(self.names[i] for i in used), index, parts)

    def meet(self, known: Set[str | None]) -> bool:
        """Whether some key is known, or some key of every part."""
        has_parts = bool(self.parts) and all(part.meet(known) for part in self.parts)
        return has_parts or not known.isdisjoint(self.names)

    def spelt_as(self, known: Collection[str | None]) -> "Keys":
        """With the known name for each that another program wrote in another way."""
        if all(name in known for name in self.names):
            return self
        spellings = defaultdict(list)
        for name in filter(None, known):
            spellings[_respelt(name)].append(name)
        own = ([n] if n in known else spellings[_respelt(n)] for n in self.names)
        matched = [
            ways[0] if len(ways) == 1 else n for ways, n in zip(own, self.names, strict=True)
        ]
        index, names = pd.factorize(np.array(matched, dtype=object))
        return Keys(tuple(names), index[self.index], tuple(p.spelt_as(known) for p in self.parts))


def _respelt(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).casefold().replace("'", "")
    for pattern, plain_form in _SPELLINGS:
        name = re.sub(pattern, plain_form, name)
    return name


def key_names(values: Data) -> tuple[str, ...]:
    """The names of the columns, if strata or groups were given with any."""
    if isinstance(values, Mapping):
        return tuple(map(str, values))
    name = None if hasattr(values, "columns") else getattr(values, "name", None)
    return (name,) if isinstance(name, str) and name else column_names(values) or ()


def read_keys(values: Data, n_rows: int, argument: str) -> Keys | None:
    """Keys are compared as text, so 7, 7.0, "7" and "7.0" are one. Columns are crossed."""
    if values is None or isinstance(values, Keys):
        return values
    if isinstance(values, Mapping):
        values = pd.DataFrame(dict(values))
    if argument == "by" and isinstance(values, list | tuple) and len(values) != n_rows:
        values = np.array(values, dtype=object).T  # A list of columns.
    names, table = column_names(values := plain(values)), np.asarray(values, dtype=object)
    if table.ndim not in (1, 2) or (table.size != len(table) and argument == "groups"):
        raise ValueError(f"{argument} must hold one value per row, got shape {table.shape}.")
    require_rows(n_rows, len(table), argument)
    columns = [_of_column(column, argument) for column in table.reshape(n_rows, -1).T]
    if names and len(names) > 1:  # By name, so that their order does not matter.
        named = sorted(zip(map(loosely, names), columns, strict=True), key=lambda pair: pair[0])
        columns = [_titled(name, own) for name, own in named]
    keys, *others = columns
    for other in others:
        index, pairs = pd.factorize(keys.index * len(other.names) + other.index)
        parts = (divmod(pair, len(other.names)) for pair in pairs.tolist())
        crossed = (
            f"{_quoted(keys.names[a], other is others[0])}, {_quoted(other.names[b])}"
            for a, b in parts
        )
        keys = Keys(tuple(crossed), index)
    if others and not names:
        columns = [_titled(f"column {j + 1}", own) for j, own in enumerate(columns)]
    return attrs.evolve(keys, parts=tuple(columns)) if others else keys


def _titled(title: str, keys: Keys) -> Keys:
    return Keys(tuple(f"{title} {name}" for name in keys.names), keys.index)


def known_keys(strata: Data, n_rows: int, known: Set[str | None]) -> Keys:
    """Named columns that a model got without names are crossed in its order."""
    keys = cast(Keys, read_keys(strata, n_rows, "strata")).spelt_as(known)
    if len(key_names(strata)) > 1 and None not in known and not keys.meet(known):
        table = pd.DataFrame(strata).to_numpy(dtype=object)
        for order in permutations(range(table.shape[1])) if known and table.shape[1] < 5 else ():
            if (own := known_keys(table[:, order], n_rows, known)).meet(known):
                return own
    return keys


def _quoted(name: str, is_single: bool = True) -> str:
    return repr(name) if is_single and "," in name else name


def _of_column(column: NDArray[np.object_], argument: str) -> Keys:
    if (missing := pd.isna(column)).any():
        row = int(missing.argmax())
        raise ValueError(
            f"{argument} has the value {column[row]!r} in row {row}. Give each row one."
        )
    codes, spellings = pd.factorize(np.array(list(map(str, column)), dtype=object))
    firsts = np.unique(codes, return_index=True)[1]
    index, names = pd.factorize(np.array(list(map(_text, column[firsts], spellings)), dtype=object))
    return Keys(tuple(names), index[codes])


def _text(value: object, text: str) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if text.isalnum() and text.isascii():
        return text.capitalize() if text.lower() in ("true", "false") else text
    text = _MIDNIGHT.sub("", unicodedata.normalize("NFC", text))
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text
