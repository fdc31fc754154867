"""Tables in the long form, with one line per row and label."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from labelsure._data.left_out import LabelledContext, leave_out, refuse_answers
from labelsure._data.pairing import loosely, quoted_names
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Bools, Ints
from labelsure.datasets._cells import is_words
from labelsure.datasets._identifiers import comparable, cure_of_several_columns, identifier_of
from labelsure.datasets._label_columns import is_label, tag_columns
from labelsure.datasets._labels import LabelReader, refuse_rejected
from labelsure.datasets._scores import is_graded, may_be_scores, read_probabilities
from labelsure.datasets._table import Matrix, Table, frame_of
from labelsure.datasets._tags import TAG_COLUMN, indicator, refuse_errors
from labelsure.datasets._unread import UnreadColumns

_SCORE_COLUMN = re.compile(
    r"(.*_)?(p|prob|proba|probability|score|confidence|pred|prediction|value)"
)
_FIRST_OF_A_SERIES = re.compile(r"\D+0?1\D*")  # Such as label_1, or top01_score.


class LongColumns(NamedTuple):
    identifier: int
    label: int
    score: int


class FileLabels(NamedTuple):
    """The labels of a whole file, and how they belong to the rows of the data."""

    labels: Matrix
    order: Ints  # For each row of the data, its row in `labels`.
    is_unlabelled: Bools | None  # For each row of `labels`, whether its tags are null.
    label_columns: list[int]
    descriptions: dict[int, NDArray[np.object_]]  # Other columns' cells, for each row of the data.


class _Coded(NamedTuple):
    """Line i says `names[codes[i]]`."""

    codes: Ints
    names: list[str]


def long_columns(table: Table, id_name: str | None, taken: Collection[int]) -> LongColumns | None:
    """None unless the table, without the columns `taken`, holds scores in the long form."""
    rest = [j for j, name in enumerate(table.names) if name and j not in taken]
    _refuse_ranks(table, rest)
    scores = [j for j in rest if _SCORE_COLUMN.fullmatch(loosely(table.names[j]))]
    scores = [j for j in scores if not table.is_binary(j)] or scores
    others = [j for j in rest if j not in scores]
    if len(scores) != 1 or len(others) < 2 or table.matrix:
        return None
    [score] = scores

    labels = tag_columns(table, others) or _unnamed_label_columns(table, id_name, score, others)
    if len(labels) != 1:
        return None
    [label] = labels

    # A column of 0 and 1 may hold the numbers of two labels, or the truth of a wide table.
    if table.is_binary(label) and len(others) > 2:
        return None
    unnamed = [j for j, name in enumerate(table.names) if not name]
    identifier = identifier_of(table, id_name, [label, *unnamed])
    if identifier is None:
        identifier = next(j for j in others if j != label)
    if table.is_binary(label) and _are_distinct(table, identifier):
        return None
    return LongColumns(identifier, label, score)


def _unnamed_label_columns(
    table: Table, id_name: str | None, score: int, others: list[int]
) -> list[int]:
    """The column of labels, if there is one, where its name does not give it away."""
    identifier = table.header.find(id_name or "id")
    if identifier not in others:
        identifier = others[0]
    rest = [j for j in others if j != identifier]
    if len(rest) == 1:
        return rest
    if "_" in loosely(table.names[score]) or any(is_graded(table, j) for j in rest):
        return []  # The score's own name may be a label.

    worded = [j for j in rest if all(table.first_texts(j)) and is_words(table.first_texts(j))]
    if len(worded) > 1 and not _are_distinct(table, others[0]):
        raise ValueError(
            f"{table.path} has a line per row and label, but the label could be in any of "
            f"{quoted_names(table.named(worded))}. Call its column 'label'."
        )
    return worded


def _refuse_ranks(table: Table, rest: list[int]) -> None:
    """Refuse columns such as label_1 and score_1, which hold another label in each row."""
    firsts = [j for j in rest if _FIRST_OF_A_SERIES.fullmatch(table.names[j])]
    stems = {j: re.sub(r"_?\d+", "", loosely(table.names[j])) for j in firsts}
    scores = [j for j in firsts if _SCORE_COLUMN.fullmatch(stems[j]) and may_be_scores(table, j)]
    if len(scores) != 1:
        return
    [score] = scores

    for column in firsts:
        is_tag = TAG_COLUMN.fullmatch(stems[column]) and not is_label(table, column)
        if is_tag or is_words(table.first_texts(column)):
            example = ",".join(table.first_texts(j)[0] for j in (rest[0], column, score))
            raise ValueError(
                f"{table.path} ranks its labels in columns such as {table.names[column]!r} and "
                f"{table.names[score]!r}. Write it in the long form, with a line per row and "
                f"label: the header id,label,score and then lines such as {example}."
            )


def _are_distinct(table: Table, column: int) -> bool:
    return len(table.distinct(column)) == len(table)


def _coded(table: Table, column: int) -> _Coded:
    coded = _Coded(*table.factorize(column))
    if "" in coded.names:
        raise table.cell_error(table.texts(column).index(""), column, "is empty")
    return coded


def _coded_labels(table: Table, column: int, rows: _Coded, cure: str) -> _Coded:
    """Each line's label. A label that a row has twice is refused, with this cure."""
    spellings = _coded(table, column)
    labels = indicator([[spelling] for spelling in spellings.names])
    codes = labels.values.indices[spellings.codes]

    is_repeat = pd.Index(rows.codes * len(spellings.names) + codes).duplicated()
    if is_repeat.any():
        line = int(is_repeat.argmax())
        row_name = rows.names[rows.codes[line]]
        fault = f"is given twice for {row_name!r}. {cure}. {cure_of_several_columns()}"
        raise table.cell_error(line, column, fault)
    return _Coded(codes, labels.column_names)


def _first_lines(rows: _Coded) -> Ints:
    return np.unique(rows.codes, return_index=True)[1]


def _descriptions(
    table: Table, columns: Collection[int], rows: _Coded
) -> dict[int, NDArray[np.object_]]:
    """Each row's cell, in those columns that say the same in all the lines of a row."""
    first_lines = _first_lines(rows)
    descriptions = {}
    for column in columns:
        cells = table.cells(column)
        of_rows = cells[first_lines]
        if (cells == of_rows[rows.codes]).all():
            descriptions[column] = of_rows
    return descriptions


def _pivoted(values: NDArray[Any], rows: _Coded, labels: _Coded, n_rows: int) -> Matrix:
    # A file that says 0 for some labels says nothing about those that it leaves out.
    unlisted = np.nan if (values == 0).any() else 0
    Y = np.full((n_rows, len(labels.names)), unlisted)
    Y[rows.codes, labels.codes] = values
    return Matrix(Y, labels.names)


def widened(
    table: Table,
    columns: LongColumns,
    taken: Collection[int],
    truth: Sequence[int] = (),
    reader: LabelReader | None = None,
    *,
    is_labelled: bool = True,
    only_teach: bool = False,
) -> Table:
    """With one row per identifier. The scores are sparse unless every row has every label.

    `truth` has the column that says whether each line's label is true, if there is one. The
    user has said what the columns `taken` are. `is_labelled` is False for rows to be answered.
    """
    rows = _coded(table, columns.identifier)
    labels = _coded_labels(table, columns.label, rows, "Keep the highest score of each such pair")
    shape = len(rows.names), len(labels.names)
    values = read_probabilities(table, [columns.score])[:, 0]
    scores: Any = sparse.csr_array((values, (rows.codes, labels.codes)), shape)
    is_complete = len(table) == shape[0] * shape[1]
    if is_complete:
        scores = scores.toarray()

    true_labels = table.labels
    if truth and reader:
        if not is_complete:
            raise ValueError(
                f"{table.path} lists only some labels of each row, so it cannot hold the whole "
                "truth. Give the labels in a file of their own."
            )
        is_true = reader.read(table, truth).values[:, 0]
        true_labels = _pivoted(is_true, rows, labels, len(rows.names))

    pivoted = {columns.label, columns.score, *truth}
    others = [j for j in range(len(table.names)) if j not in pivoted]
    descriptions = _descriptions(table, others, rows)

    # The columns that describe whole rows stay in the table, and are judged with it.
    unread = [j for j in others if j != columns.identifier and j not in taken]
    for column in unread:
        answers = UnreadColumns(table, [column]).frame()
        refuse_answers(answers, {table.names[column]: values}, table.path)
    if is_labelled:
        dropped = UnreadColumns(table, [j for j in unread if j not in descriptions])
        context = LabelledContext(labels.names, are_tags=True, only_teach=only_teach)
        leave_out(dropped.frame(), context, table.path)
    return attrs.evolve(
        table,
        frame=frame_of(table.named(descriptions), descriptions.values()),
        lines=table.lines[_first_lines(rows)],
        identifier=list(descriptions).index(columns.identifier),
        form="long",
        matrix=Matrix(scores, labels.names),
        labels=true_labels,
    )


def long_labels(
    truth: Table, key: int, rest: list[int], ids: list[str], reader: LabelReader
) -> FileLabels | None:
    """The labels of the rows `ids`, if a file of labels is long. It adds to the file's notes."""
    marks = [j for j in rest if truth.is_binary(j)]
    worded = sorted(set(rest) - set(marks))
    worded = tag_columns(truth, worded) or worded
    if len(worded) != 1 or len(marks) > 1 or truth.texts(key) == ids or _are_distinct(truth, key):
        return None
    [tag_column] = worded
    refuse_errors(truth, tag_column)

    rows = _coded(truth, key)
    keys = rows.names
    if not set(ids) <= set(keys) and len(set(comparable(keys))) == len(keys):
        keys = comparable(keys)
        ids = comparable(ids)
    order = pd.Index(keys).get_indexer(ids)
    n_absent = int((order < 0).sum())
    if len(set(ids)) < len(ids) or len(ids) - n_absent < min(len(ids), len(keys)) / 2:
        return None

    # A last row, at the position -1, stands for those that the file lacks.
    n_rows = len(keys) + 1 if n_absent else len(keys)
    if marks:
        is_unlabelled = None
        tags = _coded_labels(truth, tag_column, rows, "Keep one line of each such pair")
        labels = _pivoted(reader.read(truth, marks).values[:, 0], rows, tags, n_rows)
    else:
        is_unlabelled = reader.unlabelled(truth, tag_column, rows.codes, order)
        labels = _joined_tags(truth, tag_column, rows, n_rows, reader)

    label_columns = [tag_column, *marks]
    others = set(range(len(truth.names))) - set(label_columns)
    descriptions = _descriptions(truth, others, rows)
    differing = [j for j in rest if j in others and j not in descriptions]
    _warn_of_differing(truth, differing, label_columns, reader)

    truth.notes.append(_long_note(truth, n_absent, n_unused=len(set(keys) - set(ids))))
    descriptions = {j: np.append(cells, "")[order] for j, cells in descriptions.items()}
    return FileLabels(labels, order, is_unlabelled, label_columns, descriptions)


def _joined_tags(
    truth: Table, column: int, rows: _Coded, n_rows: int, reader: LabelReader
) -> Matrix:
    """For each row, the tags in all of its lines."""
    cells = reader.with_nulls_emptied(truth, column).cells(column)
    cells[cells == "[]"] = ""
    separator = reader.separator or reader.usual_separator or "|"
    tags_of_rows: list[list[str]] = [[] for _ in range(n_rows)]
    for row, cell in zip(rows.codes.tolist(), cells.tolist(), strict=True):
        tags_of_rows[row] += filter(None, map(str.strip, cell.split(separator)))
    labels = indicator(tags_of_rows)
    refuse_rejected(truth, [column], cells != "", labels)
    return labels


def _warn_of_differing(
    truth: Table, differing: list[int], label_columns: list[int], reader: LabelReader
) -> None:
    if not differing:
        return
    for column in differing:
        if len(label_columns) == 1 and is_graded(truth, column):
            reader.read(truth, [column])  # It refuses shares of raters, with the cure.
    warn(
        f"{truth.path}: the lines of one identifier differ in "
        f"{quoted_names(truth.named(differing))}, and their labels are joined. If they come from "
        "different labellers, keep one opinion for each row. If joining is right, pass "
        f"{option('label_columns')} with {quoted_names(truth.named(label_columns))}.",
        LabelsureWarning,
    )


def _long_note(truth: Table, n_absent: int, n_unused: int) -> str:
    note = f"{truth.path} has a line per row and label"
    if n_absent:
        note += f"; {n_absent:,} rows are not in it, and so have no label"
    if n_unused:
        note += f"; the rows that only it has ({n_unused:,}) are left out"
    return f"{note}."
