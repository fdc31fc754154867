"""Pairing columns by name and rows by identifier, for Python and for files alike."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any


def loosely(name: str) -> str:
    """A name without what differs when people retype it: case, spacing and Unicode form."""
    return re.sub(r"[\s_.-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


class Header:
    """Looks a name up exactly or, failing that, loosely. A loose match must be the only one."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: column for column, name in enumerate(names)}
        self._loose = defaultdict(list)
        for column, name in enumerate(names):
            self._loose[loosely(name)].append(column)

    def find(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        loose = self._loose.get(loosely(name), [])
        return loose[0] if len(loose) == 1 else None


def shown(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(repr(name[:400]) for name in names[:8]) + more


def joined_order(ids: list[str], keys: list[str]) -> list[int]:
    """The position in `keys`, which may hold more, of each of `ids`."""
    if ids == keys:
        return list(range(len(ids)))
    position = {key: row for row, key in enumerate(keys)}
    if len(position) < len(keys) or len(set(ids)) < len(ids):
        repeated = next(k for side in (keys, ids) for k, n in Counter(side).items() if n > 1)
        raise ValueError(f"The files cannot be joined: the identifier {repeated!r} repeats.")
    if not position.keys() >= set(ids):
        unmatched = shown(sorted(set(keys) ^ set(ids)))
        raise ValueError(f"These identifiers are in only one of the two files: {unmatched}.")
    return [position[key] for key in ids]


def column_names(data: Any) -> tuple[str, ...] | None:
    """None for an array, and for a frame whose columns are only numbered in order."""
    columns = list(getattr(data, "columns", ()))
    if columns == list(range(len(columns))):
        return None
    return tuple(map(str, columns))


def match_columns(given: Sequence[str], expected: Sequence[str], argument: str) -> list[int]:
    """The position in `given` of each expected name."""
    position = {name: j for j, name in enumerate(given)}
    known = set(expected)
    faults = {
        "unknown": [name for name in given if name not in known],
        "missing": [name for name in expected if name not in position],
        "repeated": [name for j, name in enumerate(given) if position[name] != j],
    }
    if found := [f"{fault} {names[:10]}" for fault, names in faults.items() if names]:
        raise ValueError(
            f"The columns of {argument} do not match the model's: {'; '.join(found)}. "
            "Give it the same columns as in fit, in any order."
        )
    return [position[name] for name in expected]


def in_order(X: Any, names: Sequence[str]) -> Any:
    """A frame with just these columns, put in this order. Anything else is left as it is."""
    given = column_names(X)
    if not given or given == tuple(names) or sorted(given) != sorted(set(names)):
        return X
    return X[[X.columns[j] for j in match_columns(given, names, "X")]]


def affixed_columns(given: Sequence[str], labels: Sequence[str]) -> list[list[str]]:
    """Each way to give every label a column: its name, with a shared prefix or suffix or none."""
    loose = {name.casefold(): name for name in given}
    exact, first = set(given), labels[0].casefold()
    affixes = [("", "")] + [name.partition(first)[::2] for name in loose if first in name]
    ways = []
    for before, after in dict.fromkeys(affixes):
        wanted = [before + label + after for label in labels]
        way = [name if name in exact else loose.get(name.casefold(), "") for name in wanted]
        if all(way) and len(set(way)) == len(way):
            ways.append(way)
    return ways


def in_label_order(given: Sequence[str], labels: Sequence[str]) -> Sequence[str]:
    """One column per label, in the labels' order if their names show it, and else as given."""
    return next(iter(affixed_columns(given, labels)), given)
