"""Pairing columns by name, for Python and for files alike, and rows by their index."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import takewhile
from os.path import commonprefix

import numpy as np
import pandas as pd

from labelsure._plugins.codec import LabelCodec
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.shapes import Data

_MOST_COMPARISONS = 50_000


def loosely(name: str) -> str:
    """A name without what differs when people retype it: case, spacing and Unicode form."""
    return re.sub(r"[\s_.-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


class Header:
    """Looks a name up exactly or, failing that, loosely. A loose match must be the only one."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: column for column, name in enumerate(names)}

    @cached_property
    def _loose(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for column, name in enumerate(map(loosely, self.names)):
            found[name] = None if name in found else column
        return found

    def find(self, name: str) -> int | None:
        return self._exact[name] if name in self._exact else self._loose.get(loosely(name))


def shown(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(repr(str(name)[:400]) for name in names[:8]) + more


def row_index(data: Data) -> pd.Index | None:
    return data.index if hasattr(data, "iloc") else None


def require_same_order(index: pd.Index | None, **beside: Data) -> None:
    """Rows are paired by position, unless the pandas indexes of X and an argument deny it."""
    if index is None:
        return
    for argument, data in beside.items():
        if hasattr(data, "iloc") and len(index) == len(data) and not index.equals(data.index):
            _refuse_other_order(index, data.index, argument)


def _refuse_other_order(index: pd.Index, other: pd.Index, argument: str) -> None:
    # A side that only counts its rows may have been made by position, unless it counts the same.
    is_count = any(np.array_equal(side, np.arange(len(side))) for side in (index, other))
    shared = index.isin(other) if index.nlevels == other.nlevels else np.zeros(len(index), bool)
    if shared.all() or (shared.any() and not is_count):
        pairs = enumerate(zip(index, other, strict=True))
        for row, ours, theirs in ((r, a, b) for r, (a, b) in pairs if shared[r] and a != b):
            raise ValueError(
                f"X and {argument} have their index in different orders: row {row} is {ours!r} and "
                f"{theirs!r}. Pass {argument}.loc[X.index], or {argument}.to_numpy() to pair them "
                "by position."
            )


def column_names(data: Data) -> tuple[str, ...] | None:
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
    if found := [f"{fault} {names[:20]}" for fault, names in faults.items() if names]:
        raise GuaranteeError(
            f"The columns of {argument} do not match the model's: {'; '.join(found)}. "
            "If they are spelt otherwise, rename them. Both need the same names, in any order."
        )
    return [position[name] for name in expected]


def affixed_columns(given: Sequence[str], labels: Sequence[str]) -> list[list[str]]:
    """Each way to give every label a column: its name, with a shared prefix or suffix or none."""
    find, first = Header(given).find, labels[0].casefold()
    shared = [name.partition(first)[::2] for name in map(str.casefold, given) if first in name]
    ways = []
    for before, after in dict.fromkeys([("", ""), *shared]):
        found = takewhile(lambda j: j is not None, (find(before + own + after) for own in labels))
        ways.append([given[j or 0] for j in found])
    return [way for way in ways if len(set(way)) == len(labels)]


def affixes(name: str) -> Iterator[tuple[str, str, str]]:
    """Each way to read a name as prefix, stem and suffix."""
    gaps = list(re.finditer(r"[\s_.:/()\[\]-]+", name))[:8]
    for start in [0, *(gap.end() for gap in gaps)]:
        for end in [len(name), *(gap.start() for gap in gaps)]:
            if start < end:
                yield name[:start], name[start:end], name[end:]


def stems(names: Sequence[str]) -> Iterator[list[str]]:
    """The names themselves, and then without each affix that all of them share."""
    for before, _, after in affixes(names[0]):
        if all(name.startswith(before) and name.endswith(after) for name in names):
            yield [name[len(before) : len(name) - len(after)] for name in names]


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


def _cores(names: Sequence[str], spelling: Callable[[str], str]) -> list[str]:
    """Without the start and the end that all of them share."""
    names = list(map(spelling, names))
    for _ in range(2 if len(names) > 1 else 0):  # Once from each end.
        n_shared = len(commonprefix(names))  # noqa: RUF071  These are no paths.
        names = [name[n_shared:][::-1] for name in names]
    return names


def order_by_name(given: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """The position in `given` of each wanted name, if the two are the same names retyped."""
    for spelling in (str, loosely, _letters) if len(given) == len(wanted) else ():
        position = {core: j for j, core in enumerate(_cores(given, spelling))}
        cores = _cores(wanted, spelling)
        if len(position) == len(wanted) and position.keys() == set(cores):
            return [position[core] for core in cores]
    return None


def probability_columns(given: Sequence[str] | None, labels: tuple[str, ...]) -> tuple[str, ...]:
    """One column per label: by name, or else by position where no name speaks against it."""
    if not given or len(given) != len(labels):
        return labels
    if order := order_by_name(given, labels):
        return LabelCodec([given[j] for j in order]).names
    if not set(given).isdisjoint(labels):
        match_columns(given, labels, "X")
    ours, theirs = _cores(given, _letters), _cores(labels, _letters)
    pairs = []
    for j in range(0, len(given), 1 + len(given) ** 2 // _MOST_COMPARISONS):
        near = [] if ours[j].isdigit() else get_close_matches(ours[j], theirs, len(theirs), 0.7)
        if near and near[0] != theirs[j]:
            pairs.append(f"{given[j]!r} looks like {labels[theirs.index(near[0])]!r}")
    if pairs:
        raise ValueError(
            f"The columns of X are not in the order of the labels: {'; '.join(pairs[:8])}. Give "
            "both the same names."
        )
    return LabelCodec(given).names
