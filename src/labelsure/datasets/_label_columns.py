"""Finding the columns of a table that hold its labels, and keeping the labels that were chosen."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelsure._data.pairing import Header, loosely, quoted_names, stems
from labelsure._data.score_columns import fullest_matchings, named_alike
from labelsure._data.words import MISSING, TRUTH_VALUES, plainly
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Bools
from labelsure.datasets._cells import is_number, is_words
from labelsure.datasets._labels import TICKS, refuse_words
from labelsure.datasets._scores import is_graded, may_be_scores, scored_labels
from labelsure.datasets._table import Matrix, Table
from labelsure.datasets._tags import TAG_COLUMN, read_tags

_MARK_OF_UNKNOWN = re.compile(r"-1(00)?([.,]0+)?(e\+0[02])?")  # -1 or -100, in any notation.
_TRUTH_AFFIX = re.compile(r"true|truth|label|target|actual|gold|gt|^y?_?$")
_LONGEST_CELL_OF_TAGS = 200  # Letters, on average. Longer cells are prose.
_SPARE_TAGS = 5  # A column of tags may have a few that were not made labels.


def filled_columns(table: Table, taken: Collection[int | None]) -> list[int]:
    """The columns other than `taken`, without an unnamed first one and without empty ones."""
    columns = []
    for column, name in enumerate(table.names):
        is_filled = bool(name) or (column > 0 and table.distinct(column) != {""})
        if is_filled and column not in taken:
            columns.append(column)
    return columns


def named_columns(table: Table, wanted: Sequence[str]) -> list[int]:
    """The columns of these names. One name may also stand for all the columns of a vector."""
    if len(wanted) == 1 and table.header.find(wanted[0]) is None:
        return _vector_columns(table, wanted[0]) or table.find(wanted)
    return table.find(wanted)


def has_column(table: Table, name: str) -> bool:
    return table.header.find(name) is not None or bool(_vector_columns(table, name))


def _vector_columns(table: Table, name: str) -> list[int]:
    return [column for column, title in enumerate(table.names) if title.startswith(f"{name}.")]


def is_label(table: Table, column: int) -> bool:
    """Whether at least half of its cells suit a label. The others are refused later, by line."""
    if table.is_binary(column):
        return True
    cells = [cell for cell in map(plainly, table.first_texts(column)) if cell not in MISSING]
    if set(cells) <= TICKS:
        return True
    # A single letter could be anything.
    n_yes_or_no = sum(cell in TRUTH_VALUES and cell not in "ynft" for cell in cells)
    n_unknown = sum(bool(_MARK_OF_UNKNOWN.fullmatch(cell)) for cell in cells)
    return n_yes_or_no + n_unknown >= len(cells) / 2


def tag_columns(table: Table, columns: Collection[int]) -> list[int]:
    """Those that are called something like "tags", and are no column of 0 and 1."""
    named = [j for j in columns if TAG_COLUMN.fullmatch(loosely(table.names[j]))]
    plural = [j for j in named if table.names[j].lower().endswith("s")]
    if len(plural) == 1:
        named = plural
    return [j for j in named if not table.is_binary(j)]


def label_file_columns(truth: Table, columns: list[int], scores: Table | None) -> list[int]:
    """Which of these columns of a file of labels hold them. The rest describe the rows."""
    surely_labels = _surely_labels(truth, columns, scores)
    if scores:  # The names of the probabilities show which columns matter.
        score_names = scores.matrix.column_names if scores.matrix else scores.names
        tags = _tags_of_scores(truth, columns, score_names)
        scored = set(columns).intersection(truth.present(score_names))
        if len(tags) == 1 and not any(map(truth.is_binary, scored)):
            return tags
        columns = [j for j in columns if j not in tags] or columns

    tags = tag_columns(truth, columns)
    binary = [j for j in columns if j in surely_labels or is_label(truth, j)]
    if tags and binary:
        _refuse_two_truths(truth, tags[0], binary)

    chosen = binary or tags or columns
    if not chosen or not all(truth.named(chosen)):
        raise ValueError(f"{truth.path} needs a named column for each label.")
    # A lone column of words would be read as tags, although it is named after a score.
    is_one_label = len(chosen) == 1 and chosen[0] in surely_labels
    are_all_labels = not binary and len(chosen) > 1
    if (is_one_label or are_all_labels) and _hold_two_words(truth, chosen):
        refuse_words(truth, chosen[0])
    if not binary and len(chosen) > 1:
        raise ValueError(
            f"{truth.path} has no column of 0 and 1. If one of {quoted_names(truth.named(chosen))} "
            f"holds tags, name it with {option('label_columns')}."
        )
    if binary and not scores and len(binary) < len(columns):
        others = quoted_names(truth.named(sorted(set(columns) - set(binary))))
        warn(f"{truth.path}: left out {others}, since a label holds 0 or 1.", LabelsureWarning)
    return chosen


def _hold_two_words(truth: Table, columns: list[int]) -> bool:
    """Whether all these columns together say only two things, and in words of their own."""
    cells = {cell.lower() for column in columns for cell in truth.distinct(column)} - MISSING
    return len(cells) == 2 and is_words(cells)


def _surely_labels(truth: Table, columns: list[int], scores: Table | None) -> set[int]:
    """The columns that are labels whatever their cells say, so that bad cells are refused.

    They are those that have scores, or else those that hold shares where none holds 0 and 1.
    """
    are_binary = list(map(truth.is_binary, columns))
    if all(are_binary) or tag_columns(truth, columns):
        return set()
    if scores:
        graded = [name for j, name in enumerate(scores.names) if may_be_scores(scores, j)]
        return {columns[j] for j in scored_labels(scores, truth.named(columns), graded)}
    if any(are_binary):
        return set()
    return {j for j in columns if is_graded(truth, j)}


def _tags_of_scores(truth: Table, columns: list[int], score_names: Sequence[str]) -> list[int]:
    """The columns that are named like tags, or else those that hold the names of scores."""
    tags = tag_columns(truth, columns)
    if tags or any(map(truth.is_binary, columns)):
        return tags
    return [j for j in columns if not set(score_names).isdisjoint(truth.first_texts(j))]


def _refuse_two_truths(truth: Table, tag_column: int, binary: list[int]) -> None:
    labels = Matrix(truth.numbers(binary, True) == 1, truth.named(binary))
    if not repeats_a_label(truth, tag_column, labels):
        raise ValueError(
            f"{truth.path}: the labels could be the tags in {truth.names[tag_column]!r}, or the "
            f"columns {quoted_names(truth.named(binary))}. Choose with {option('label_columns')}."
        )


def truth_beside(table: Table, rest: list[int], labels: Sequence[str] | None) -> dict[int, str]:
    """The columns of 0 and 1 that are named like the probabilities, and the label in each."""
    binary = [table.names[j] for j in rest if table.is_binary(j)]
    graded = [table.names[j] for j in rest if is_graded(table, j)]
    graded = graded or [table.names[j] for j in rest if may_be_scores(table, j)]
    if labels:
        spellings = [list(labels)]
    elif graded:
        spellings = list(stems(graded))
    else:
        return {}

    for names in spellings:
        matchings = [each for each in fullest_matchings(binary, names) if len(each) == len(names)]
        if not matchings:
            continue
        true_ones = [each for each in matchings if _is_named_as_truth(each[0], names[0])]
        if len(true_ones) != 1:
            raise ValueError(
                f"{table.path}: {quoted_names([each[0] for each in matchings])} may be the truth "
                f"or a prediction. Name the true columns with {option('labels')}."
            )

        [truth] = true_ones
        label_of_column = {}
        if not labels:
            # Every column that is named as the truth is, is a label: one that has no scores, or
            # whose scores have a bad cell, must be refused and not lost.
            predictions = [each.values() for each in matchings if each is not truth]
            candidates = [name for name in binary if all(name not in p for p in predictions)]
            label_of_column = named_alike(candidates, truth[0], names[0])
        label_of_column |= {truth[j]: name for j, name in enumerate(names)}
        return dict(zip(table.find(list(label_of_column)), label_of_column.values(), strict=True))
    return {}


def _is_named_as_truth(column: str, label: str) -> bool:
    return bool(_TRUTH_AFFIX.search(loosely(column).replace(loosely(label), "")))


def repeats_a_label(table: Table, column: int, labels: Matrix) -> bool:
    """Whether this column is a copy of a label, or holds the tags from which one was made."""
    names = list(map(_as_whole_words, labels.column_names))
    if table.is_binary(column):
        title = _as_whole_words(table.names[column])
        is_one = table.numbers([column], True)[:, 0] == 1
        namesakes = [label for label, name in enumerate(names) if name in title]
        return any(np.array_equal(_rows_with(labels, label), is_one) for label in namesakes)

    for separator in _possible_separators(table, column, len(names)):
        try:
            tags = read_tags(table, column, separator)
        except ValueError:
            continue
        if _share_a_label(tags, labels, names):
            return True
    return False


def _possible_separators(table: Table, column: int, n_labels: int) -> list[str]:
    """None if the column cannot hold tags."""
    if table.is_numeric(column):
        return []
    cells = table.first_texts(column)
    is_prose = sum(map(len, cells)) > _LONGEST_CELL_OF_TAGS * len(cells)
    if is_prose or all(is_number(cell) and "," not in cell for cell in cells if cell):
        return []

    all_text = "".join(cells)
    separators = ["|", *(mark for mark in ";," if mark in all_text)]
    # In a sentence, the name of a label is fair evidence. Tags have a small vocabulary.
    vocabulary = set(" ".join(cells).split())
    if " " in all_text and len(vocabulary) <= 2 * n_labels + _SPARE_TAGS:
        separators.append(" ")
    return separators


def _share_a_label(tags: Matrix, labels: Matrix, names: list[str]) -> bool:
    position_of_tag = {_as_whole_words(tag): j for j, tag in enumerate(tags.column_names)}
    for label, name in enumerate(names):
        without_prefix = name[name.index("_", 1) :]  # As in has_cat.
        for spelling in position_of_tag.keys() & {name, without_prefix}:
            tagged_rows = _rows_with(tags, position_of_tag[spelling])
            if np.array_equal(_rows_with(labels, label), tagged_rows):
                return True
    return False


def _as_whole_words(name: str) -> str:
    """In this form, "cat" is part of "has cat", and not of "category"."""
    return f"_{loosely(name)}_"


def _rows_with(labels: Matrix, label: int) -> Bools:
    column = labels.values[:, [label]]
    if labels.is_sparse:
        column = column.toarray()
    return np.asarray(column[:, 0] == 1)


class Choice(NamedTuple):
    kept: Matrix
    unchosen: list[str]


def places_of(names: Sequence[str], labels: Matrix) -> list[int | None]:
    """The column of each name among the labels, which may share an affix such as "true_"."""
    candidates = [list(map(Header(stem).find, names)) for stem in stems(labels.column_names)]
    return min(candidates, key=lambda places: places.count(None))


def keep_labels(labels: Matrix, chosen: Sequence[str], table: Table) -> Choice:
    """Only the `chosen` labels. A chosen tag that no row has gets a column of zeros."""
    places = places_of(chosen, labels)
    absent = [name for name, place in zip(chosen, places, strict=True) if place is None]
    if len(absent) == len(chosen) or (absent and not labels.is_sparse):
        raise ValueError(
            f"{table.path} has no column {quoted_names(absent)}, nor such a label. Its labels are "
            f"{quoted_names(labels.column_names)}. Correct {option('label_columns')}."
        )

    choice = _take_labels(labels, [place for place in places if place is not None])
    if not absent:
        return choice
    zeros = sparse.csr_array((labels.values.shape[0], len(absent)), dtype=np.int8)
    Y = sparse.hstack([choice.kept.values, zeros], "csr")
    return Choice(Matrix(Y, choice.kept.column_names + absent), choice.unchosen)


def drop_labels(labels: Matrix, unchosen: Sequence[str]) -> Choice:
    """Without those of the `unchosen` labels that it has, unless it has no other."""
    dropped = set(places_of(unchosen, labels))
    kept = [j for j in range(len(labels.column_names)) if j not in dropped]
    if not kept:
        return Choice(labels, [])
    return _take_labels(labels, kept)


def _take_labels(labels: Matrix, columns: list[int]) -> Choice:
    names = labels.column_names
    columns = list(dict.fromkeys(columns))
    kept = Matrix(labels.values[:, columns], [names[j] for j in columns])
    others = sorted(set(range(len(names))) - set(columns))
    return Choice(kept, [names[j] for j in others])
