"""Pairing the rows of two tables by their index, and their columns by name."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import combinations
from os.path import commonprefix

import numpy as np
import pandas as pd

from labelsure._plugins.codec import LabelCodec
from labelsure._plugins.evidence import Evidence, as_given
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.shapes import Data

# These keep a message short.
_MOST_NAMES_SHOWN = 8
_MOST_FAULTS_SHOWN = 20
_LONGEST_NAME_SHOWN = 400
# These keep the search for similar names quick, at any number of labels.
_MOST_COMPARISONS = 50_000
_MOST_SEPARATORS = 8
_LEAST_SIMILARITY = 0.7  # By difflib's ratio. A slip of a letter or two stays above it.


def quoted_names(names: Sequence[str]) -> str:
    """The first few names, quoted for a message."""
    text = ", ".join(repr(str(name)[:_LONGEST_NAME_SHOWN]) for name in names[:_MOST_NAMES_SHOWN])
    n_more = len(names) - _MOST_NAMES_SHOWN
    if n_more > 0:
        text += f" and {n_more:,} more"
    return text


# Rows


def row_index(data: Data) -> pd.Index | None:
    """The index of a pandas object, also inside `Evidence`, and None for any other container."""
    if isinstance(data, Evidence):
        indexes = [index for index in map(row_index, as_given(data)) if index is not None]
        named = [index for index in indexes if not may_be_positions(index)]
        return next(iter(named or indexes), None)
    return data.index if hasattr(data, "iloc") else None


def may_be_positions(index: pd.Index) -> bool:
    """Whether it is what pandas makes when it is given no index: whole numbers with no name."""
    return index.name is None and index.dtype.kind in "iu"


def require_same_rows(index: pd.Index | None, **beside: Data) -> None:
    """Refuse arguments whose pandas indexes deny that their rows belong together by position.

    `index` is that of X. Every two arguments are compared, since X may have no identifiers where
    two others do. A different number of rows is for the caller to refuse.
    """
    indexes = [] if index is None else [("X", index)]
    for argument, data in beside.items():
        indexes += [(argument, each) for each in _indexes_in(data)]

    for (name, ours), (other_name, theirs) in combinations(indexes, 2):
        if len(ours) == len(theirs) and not ours.equals(theirs):
            _refuse_disagreement(name, ours, other_name, theirs)


def _indexes_in(data: Data) -> list[pd.Index]:
    """That of a pandas object, or those of a mapping or a list of columns."""
    if hasattr(data, "iloc"):
        return [data.index]
    if isinstance(data, Mapping):
        data = list(data.values())
    if isinstance(data, list | tuple) and data and isinstance(data[0], pd.Series):
        columns = [column for column in data if isinstance(column, pd.Series)]
        if len(columns) < len(data[0]):  # Otherwise they are rows.
            return [column.index for column in columns]
    return []


def only_counts_rows(index: pd.Index) -> bool:
    """Whether it is a default index, or several of them joined by `pd.concat`."""
    if not may_be_positions(index) or index.hasnans or index[0] != 0:
        return False
    numbers = index.to_numpy()
    return bool(((numbers[1:] == numbers[:-1] + 1) | (numbers[1:] == 0)).all())


def _may_pair_by_position(ours: pd.Index, theirs: pd.Index) -> bool:
    """For two indexes that differ: whether one was made by position, and so says nothing."""
    if not only_counts_rows(ours):
        ours, theirs = theirs, ours
    if not only_counts_rows(ours):
        return False
    if only_counts_rows(theirs):
        # If both were joined, and from parts of other sizes, the parts may have been swapped.
        return bool(ours.is_unique or theirs.is_unique)
    # The same numbers in another order mean that one side was shuffled or sorted.
    return theirs.nlevels > 1 or not theirs.isin(ours).all()


def _refuse_disagreement(name: str, ours: pd.Index, other_name: str, theirs: pd.Index) -> None:
    if _may_pair_by_position(ours, theirs):
        return
    # One reader may have taken as text what another took as numbers.
    our_texts = _as_texts(ours)
    their_texts = _as_texts(theirs)
    differs = our_texts != their_texts
    if not differs.any():
        return

    row = int(differs.argmax())
    our_value = ours[row : row + 1].tolist()[0]
    their_value = theirs[row : row + 1].tolist()[0]
    example = f"row {row} is {our_value!r} and {their_value!r}"
    by_position = f"{other_name}.to_numpy() to pair them by position"
    n_unmatched = np.count_nonzero(~our_texts.isin(their_texts))
    if n_unmatched:
        raise ValueError(
            f"{name} and {other_name} have different identifiers in their index: {example}, and "
            f"{other_name} lacks {n_unmatched:,} of those in {name}. Give both the same rows, or "
            f"pass {by_position}."
        )
    raise ValueError(
        f"{name} and {other_name} have their index in different orders: {example}. Pass "
        f"{other_name}.loc[{name}.index], or {by_position}."
    )


def _as_texts(index: pd.Index) -> pd.Index:
    return pd.Index(list(map(str, index.tolist())), dtype=object)


# Columns


def loosely(name: str) -> str:
    """A name without what differs when people retype it: case, spacing and Unicode form."""
    folded = unicodedata.normalize("NFKC", name).strip().casefold()
    return re.sub(r"[\s_.-]+", "_", folded)


class Header:
    """Looks a name up exactly or, failing that, loosely. A loose match must be the only one."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: column for column, name in enumerate(names)}

    @cached_property
    def _loose(self) -> dict[str, int | None]:
        columns: dict[str, int | None] = {}
        for column, name in enumerate(map(loosely, self.names)):
            is_ambiguous = name in columns
            columns[name] = None if is_ambiguous else column
        return columns

    def find(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        return self._loose.get(loosely(name))


def column_names(data: Data) -> tuple[str, ...] | None:
    """None for an array, and for a frame whose columns are only numbered in order."""
    columns = list(getattr(data, "columns", ()))
    if columns == list(range(len(columns))):
        return None
    return tuple(map(str, columns))


def match_columns(given: Sequence[str], expected: Sequence[str], argument: str) -> list[int]:
    """The position in `given` of each expected name. Both must have just the same names."""
    position = {name: column for column, name in enumerate(given)}
    known = set(expected)
    names_by_fault = {
        "unknown": [name for name in given if name not in known],
        "missing": [name for name in expected if name not in position],
        "repeated": [name for column, name in enumerate(given) if position[name] != column],
    }
    faults = [
        f"{fault} {names[:_MOST_FAULTS_SHOWN]}" for fault, names in names_by_fault.items() if names
    ]
    if faults:
        raise GuaranteeError(
            f"The columns of {argument} do not match the model's: {'; '.join(faults)}. "
            "If they are spelt otherwise, rename them. Both need the same names, in any order."
        )
    return [position[name] for name in expected]


def affixed_columns(given: Sequence[str], labels: Sequence[str]) -> list[list[str]]:
    """Each way to give every label a column: its name, with a shared prefix or suffix or none."""
    # Any affixes that all the labels share must stand around the first one.
    first_label = labels[0].casefold()
    candidates = [("", "")]
    for name in map(str.casefold, given):
        if first_label in name:
            prefix, _, suffix = name.partition(first_label)
            candidates.append((prefix, suffix))

    header = Header(given)
    matches = []
    for prefix, suffix in dict.fromkeys(candidates):
        columns = []
        for label in labels:
            column = header.find(prefix + label + suffix)
            if column is None:
                break
            columns.append(given[column])
        if len(set(columns)) == len(labels):
            matches.append(columns)
    return matches


def affixes(name: str) -> Iterator[tuple[str, str, str]]:
    """Each way to read a name as prefix, stem and suffix."""
    separators = list(re.finditer(r"[\s_.:/()\[\]-]+", name))[:_MOST_SEPARATORS]
    starts = [0, *(separator.end() for separator in separators)]
    ends = [len(name), *(separator.start() for separator in separators)]
    for start in starts:
        for end in ends:
            if start < end:
                yield name[:start], name[start:end], name[end:]


def stems(names: Sequence[str]) -> Iterator[list[str]]:
    """The names themselves, and then without each affix that all of them share."""
    for prefix, _, suffix in affixes(names[0]):
        if all(name.startswith(prefix) and name.endswith(suffix) for name in names):
            yield [name[len(prefix) : len(name) - len(suffix)] for name in names]


def _letters(name: str) -> str:
    """Only its letters and digits, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


def _cores(names: Sequence[str], spelling: Callable[[str], str]) -> list[str]:
    """In this spelling, and without the start and the end that all of them share."""
    names = list(map(spelling, names))
    if len(names) < 2:
        return names
    for _ in range(2):  # Each turn strips the start and reverses, so the second strips the end.
        n_shared = len(commonprefix(names))  # noqa: RUF071  These are no paths.
        names = [name[n_shared:][::-1] for name in names]
    return names


def order_by_name(given: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """The position in `given` of each wanted name, if the two are the same names retyped."""
    if len(given) != len(wanted):
        return None
    for spelling in str, loosely, _letters:
        position = {core: column for column, core in enumerate(_cores(given, spelling))}
        wanted_cores = _cores(wanted, spelling)
        if len(position) == len(wanted) and position.keys() == set(wanted_cores):
            return [position[core] for core in wanted_cores]
    return None


def probability_columns(given: Sequence[str] | None, labels: tuple[str, ...]) -> tuple[str, ...]:
    """One column per label: by name, or else by position where no name speaks against it."""
    if not given or len(given) != len(labels):
        return labels
    order = order_by_name(given, labels)
    if order:
        return LabelCodec([given[column] for column in order]).names
    if not set(given).isdisjoint(labels):
        match_columns(given, labels, "X")
    _refuse_similar_names_out_of_order(given, labels)
    return LabelCodec(given).names


def _refuse_similar_names_out_of_order(given: Sequence[str], labels: Sequence[str]) -> None:
    given_cores = _cores(given, _letters)
    label_cores = _cores(labels, _letters)
    step = 1 + len(given) ** 2 // _MOST_COMPARISONS

    lookalikes = []
    for column in range(0, len(given), step):
        core = given_cores[column]
        if core.isdigit():
            continue
        nearest = get_close_matches(core, label_cores, len(labels), _LEAST_SIMILARITY)
        if nearest and nearest[0] != label_cores[column]:
            label = labels[label_cores.index(nearest[0])]
            lookalikes.append(f"{given[column]!r} looks like {label!r}")
    if lookalikes:
        examples = "; ".join(lookalikes[:_MOST_NAMES_SHOWN])
        raise ValueError(
            f"The columns of X are not in the order of the labels: {examples}. Give both the same "
            "names."
        )
