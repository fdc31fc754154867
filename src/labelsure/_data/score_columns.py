"""Finding each label's scores among named columns, such as "p_cat" for the label "cat"."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

import pandas as pd

from labelsure._data.pairing import (
    Header,
    affixed_columns,
    affixes,
    loosely,
    order_by_name,
    quoted_names,
)
from labelsure._data.words import holds_only_0_and_1, holds_probabilities
from labelsure._plugins.exceptions import GuaranteeWarning, LabelsureWarning
from labelsure._runtime.warning import warn

# A column's name for each label that has one, by the label's position.
Matching: TypeAlias = dict[int, str]

LONG_FORM = (
    "write a line per row and label: the header id,label,score and then lines such as a1,cat,0.8"
)
_RECORDS = re.compile(r"""(\[\s*)*\{\s*["']|\[\s*[\[(]""")  # As JSON or Python writes them.
_FIRST_CELLS = 50
# In fewer rows, a confident model's scores may all be 0 or 1 by chance.
_FEWEST_ROWS_TO_DOUBT = 20


def fullest_matchings(columns: Sequence[str], labels: Sequence[str]) -> list[Matching]:
    """Each way to find as many labels as possible in columns that share a prefix and a suffix.

    The columns that are named just like the labels come first.
    """
    header = Header(labels)
    by_affixes: dict[tuple[str, str], Matching] = defaultdict(dict)
    by_affixes["", ""] = {}
    for column in columns:
        for prefix, stem, suffix in affixes(column):
            label = header.find(stem)
            if label is not None:
                by_affixes[loosely(prefix), loosely(suffix)].setdefault(label, column)

    # An affix may also touch the label's name, as in "catscore".
    matchings = list(by_affixes.values())
    matchings += [dict(enumerate(names)) for names in affixed_columns(columns, labels)]

    most_labels = max(map(len, matchings))
    fullest: list[Matching] = []
    for matching in matchings:
        if matching and len(matching) == most_labels and matching not in fullest:
            fullest.append(dict(sorted(matching.items())))
    return fullest


def named_alike(columns: Sequence[str], example: str, label: str) -> dict[str, str]:
    """The columns with the affixes that `example` has around `label`, and the label in each."""
    prefix, _, suffix = loosely(example).partition(loosely(label))
    label_of_column = {}
    for column in columns:
        loose_name = loosely(column)
        if loose_name.startswith(prefix) and loose_name.endswith(suffix):
            label_of_column[column] = column[len(prefix) : len(column) - len(suffix)]
    return label_of_column


def refuse_nested_scores(frame: pd.DataFrame, source: str) -> None:
    """For a table that has no column of scores: refuse a column of records, which may hold them."""
    for name, column in frame.head(_FIRST_CELLS).items():
        if any(isinstance(cell, str) and _RECORDS.match(cell) for cell in column):
            raise ValueError(
                f"{source}: the column {name!r} holds nested records, in which scores are not "
                f"looked for. Take the scores out, and {LONG_FORM}."
            )


def find_score_columns(
    frame: pd.DataFrame, fitted: Sequence[str], labels: Sequence[str], source: str
) -> list[str]:
    """One column of a later table for each label, and never the truth.

    The surest match is `fitted`, the columns that the model was fitted on, if they had names.
    `source` names the table in messages.
    """
    columns = list(frame.columns)
    wanted = fitted or labels
    places = map(Header(columns).find, wanted)
    chosen = [columns[place] for place in places if place is not None]
    if len(chosen) < len(wanted) or _are_binary(frame, chosen):
        chosen = _under_other_names(frame, chosen, fitted, labels, source)
    _warn_of_new_scores(frame, chosen, labels, source)
    return chosen


def _are_binary(frame: pd.DataFrame, columns: Sequence[str]) -> bool:
    return all(holds_only_0_and_1(frame[column]) for column in columns)


def _under_other_names(
    frame: pd.DataFrame,
    namesakes: list[str],
    fitted: Sequence[str],
    labels: Sequence[str],
    source: str,
) -> list[str]:
    """The scores, where the `namesakes` of the wanted columns are too few or hold only 0 and 1."""
    columns = list(frame.columns)
    wanted = fitted or labels
    header = Header(columns)
    missing = [name for name in wanted if header.find(name) is None]

    candidates = _whole_matchings(columns, wanted, labels)
    graded = [names for names in candidates if not _are_binary(frame, names)]
    is_ambiguous = bool(fitted and missing) and len(candidates) > 1
    if len(graded) == 1 and not is_ambiguous:
        chosen = graded[0]
        is_renamed = bool(fitted) and loosely(chosen[0]) != loosely(labels[0])
        if is_renamed or not missing:
            warn(
                f"{source}: the probabilities are read from {quoted_names(chosen)}, in place of "
                f"{quoted_names(wanted)}.",
                LabelsureWarning,
            )
        return chosen

    if missing:
        if not namesakes and not any(holds_probabilities(cells) for _, cells in frame.items()):
            refuse_nested_scores(frame, source)
        others = [name for name in columns if name not in namesakes]
        raise ValueError(
            f"{source} has no column {quoted_names(missing)}, in which the model finds its "
            f"probabilities. Its other columns are {quoted_names(others) or 'none'}. Give the "
            "scores under the names that the model knows."
        )
    if len(frame[namesakes].dropna()) >= _FEWEST_ROWS_TO_DOUBT:
        warn(
            f"{source}: the scores {quoted_names(namesakes)} hold only 0 and 1. If those are the "
            "true labels, give the model's probabilities instead.",
            GuaranteeWarning,
        )
    return namesakes


def _whole_matchings(
    columns: Sequence[str], wanted: Sequence[str], labels: Sequence[str]
) -> list[list[str]]:
    """Each way to give every label a column."""
    matchings = fullest_matchings(columns, labels)
    whole = [list(matching.values()) for matching in matchings if len(matching) == len(labels)]
    if whole:
        return whole
    order = order_by_name(columns, wanted) or order_by_name(columns, labels)
    if not order:
        return []
    retyped = [columns[position] for position in order]
    return [retyped]


def _warn_of_new_scores(
    frame: pd.DataFrame, chosen: list[str], labels: Sequence[str], source: str
) -> None:
    spare = sorted(set(frame.columns) - set(chosen))
    label_of_column = named_alike(spare, chosen[0], labels[0])
    new_scores = [column for column in label_of_column if holds_probabilities(frame[column])]
    if new_scores:
        new_labels = [label_of_column[column] for column in new_scores]
        warn(
            f"{source} has the scores {quoted_names(new_scores)}, but the model has no label "
            f"{quoted_names(new_labels)}. They are left out. To answer for them, fit the model "
            "again.",
            LabelsureWarning,
        )
