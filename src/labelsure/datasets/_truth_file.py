"""A file of labels, and joining its rows to those of the data."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from labelsure._data.left_out import LabelledContext, leave_out
from labelsure._data.pairing import quoted_names
from labelsure._tables.shapes import Bools, Ints
from labelsure.datasets._formats import read_table
from labelsure.datasets._identifiers import (
    JoinColumns,
    identifier_of,
    order_by_keys,
    refuse_disagreement,
)
from labelsure.datasets._label_columns import (
    filled_columns,
    has_column,
    is_label,
    label_file_columns,
    named_columns,
    tag_columns,
)
from labelsure.datasets._labels import refuse_rejected
from labelsure.datasets._long import FileLabels, long_labels
from labelsure.datasets._request import Request
from labelsure.datasets._scores import scored_labels
from labelsure.datasets._sheet import NoHeaderError
from labelsure.datasets._table import Matrix, Table
from labelsure.datasets._text import PathLike
from labelsure.datasets._unread import UnreadColumns, score_names
from labelsure.datasets._unscored import refuse_unlike_rows

_BETWEEN_TAGS = re.compile(" *[|;,] *")


def open_truth(request: Request, path: PathLike, data: Table) -> Table:
    """A file of just identifiers and tags needs no header."""
    try:
        truth = read_table(path, request.encoding, None, "labels", request.id_column)
    except NoHeaderError:
        if not request.columns:
            raise
        return read_table(path, request.encoding, request.columns, "labels")

    if not _lacks_header(truth, data, identifier_of(data, request.id_column) or 0):
        return truth
    if len(truth.names) != 2 or truth.is_binary(1):
        raise ValueError(
            f"{path} has no header: {truth.names[0]!r} is an identifier of {data.path}. Add a "
            "first line that names the columns."
        )
    data.notes.append(f"{path} has no header, so it is read as identifiers and their labels.")
    return read_table(path, request.encoding, ["id", "labels"], "labels")


def _lacks_header(truth: Table, data: Table, identifier: int) -> bool:
    """Whether its first line has an identifier of the data, or a tag that the others have too."""
    if len(truth.names) < 2 or not truth.names[0] or not data.names or truth.is_binary(0):
        return False
    if len(truth.names) == 2 and not truth.is_binary(1) and not tag_columns(truth, [1]):
        first_tags = _BETWEEN_TAGS.split(truth.names[1])
        later_tags = _BETWEEN_TAGS.split("|".join(truth.first_texts(1)))
        if set(first_tags) & set(later_tags):
            return True
    first_cell = truth.names[0]
    spellings = {first_cell, first_cell.lower(), first_cell.upper()}
    return not spellings.isdisjoint(data.texts(identifier))


class JoinedTruth(NamedTuple):
    """What a file of labels says of each row of the data."""

    labels: Matrix
    is_unlabelled: Bools
    texts: dict[str, list[str]]  # The text columns that only this file has.
    unchosen: list[str]  # Its columns of 0 and 1 that the user left out.
    unread: UnreadColumns
    tag_columns: list[str]  # The columns that were named, and do not each hold one label.


def join_truth(
    request: Request, data: Table, truth: Table, keys: JoinColumns, kept_apart: list[str]
) -> JoinedTruth:
    """The labels in the order of the data. The columns `kept_apart` are no labels."""
    available = filled_columns(truth, {keys.truth, *truth.present(kept_apart)})
    named = _named_label_columns(request, truth)
    columns = _label_columns(request, truth, named, available)
    text_columns = _text_columns_only_in(truth, data, request.text_columns)

    whole = None
    if keys.data is not None and keys.truth is not None:
        whole = long_labels(truth, keys.truth, columns, data.texts(keys.data), request.reader)
    is_long = whole is not None
    if whole is None:
        whole = _wide_labels(request, data, truth, keys, columns, bool(named))
        texts = {name: truth.cells(j)[whole.order].tolist() for name, j in text_columns.items()}
    else:
        texts = _long_texts(truth, whole, text_columns)

    if request.probabilities and not request.unscored:
        refuse_unlike_rows(data, truth.path, whole.labels, whole.order, whole.is_unlabelled)

    labels = _in_order(whole.labels, whole.order)
    if is_long:  # Only now, since a row with no data may well lack some labels.
        labels = request.reader.of_matrix(truth, labels)

    unread = sorted(set(available) - set(whole.label_columns))
    _hand_notes_to(data, truth, unread)
    return JoinedTruth(
        labels=labels,
        is_unlabelled=_unlabelled_rows(whole, len(data)),
        texts=texts,
        unchosen=truth.named(j for j in unread if j not in columns and is_label(truth, j)),
        unread=UnreadColumns(truth, unread, None if is_long else whole.order),
        tag_columns=named if is_long or labels.is_sparse else [],
    )


def _named_label_columns(request: Request, truth: Table) -> list[str]:
    """The names that the user gave and the file has, or else those of an earlier file's tags."""
    if request.label_columns:
        return [name for name in request.label_columns if has_column(truth, name)]
    if all(has_column(truth, name) for name in request.usual_tag_columns):
        return list(request.usual_tag_columns)
    return []


def _label_columns(
    request: Request, truth: Table, named: list[str], available: list[int]
) -> list[int]:
    """The columns in which to look for labels."""
    if named:
        return named_columns(truth, named)
    if request.label_columns:  # The names may be those of tags.
        return available
    unchosen_before = [j for j in truth.present(request.unchosen) if is_label(truth, j)]
    return [j for j in available if j not in unchosen_before] or available


def _text_columns_only_in(truth: Table, data: Table, names: Iterable[str]) -> dict[str, int]:
    columns = {}
    for name in names:
        column = truth.header.find(name)
        if column is not None and data.header.find(name) is None:
            columns[name] = column
    return columns


def _unlabelled_rows(whole: FileLabels, n_rows: int) -> Bools:
    if whole.is_unlabelled is None:
        return np.zeros(n_rows, dtype=bool)
    return whole.is_unlabelled[whole.order]


def _hand_notes_to(data: Table, truth: Table, unread: list[int]) -> None:
    """The user is shown the notes of the data alone."""
    if unread:
        names = quoted_names(truth.named(unread))
        data.notes.append(f"Left out: the columns {names} of {truth.path}.")
    data.notes += truth.notes


def _in_order(labels: Matrix, order: Ints) -> Matrix:
    if np.array_equal(order, np.arange(labels.values.shape[0])):
        return labels
    if labels.is_sparse:
        return Matrix(labels.values[order], labels.names)
    # Rows are gathered several times faster once the cells of each lie together.
    return Matrix(np.ascontiguousarray(labels.values).take(order, axis=0), labels.names)


def _long_texts(truth: Table, whole: FileLabels, columns: dict[str, int]) -> dict[str, list[str]]:
    texts = {}
    for name, column in columns.items():
        if column not in whole.descriptions:
            raise ValueError(f"{truth.path}: {name!r} must be the same in each line of a row.")
        texts[name] = whole.descriptions[column].tolist()
    return texts


def _wide_labels(
    request: Request,
    data: Table,
    truth: Table,
    keys: JoinColumns,
    columns: list[int],
    are_named: bool,
) -> FileLabels:
    """The labels of a file with a line per row: in `columns`, or in some unless they are named."""
    reader = request.reader
    matrix = truth.labels or truth.matrix
    if matrix:
        labels = reader.of_matrix(truth, matrix)
        order = _pair_rows(data, truth, keys, [])
        if not labels.is_sparse:
            refuse_rejected(truth, [], (labels.values == 1).any(axis=1), labels)
        return FileLabels(labels, order, None, [], {})

    if not are_named:
        columns = label_file_columns(truth, columns, data if request.probabilities else None)
        if request.probabilities:
            columns = _without_empty_unscored(data, truth, columns)
    order = _pair_rows(data, truth, keys, columns)
    if request.probabilities and not (are_named or reader.ignores_missing):
        _refuse_marks(data, truth, columns)
    labels = reader.read(truth, columns)

    is_unlabelled = None
    if labels.is_sparse:
        is_unlabelled = reader.unlabelled(truth, columns[0], np.arange(len(truth)), order)
    elif len(truth.names) > len(columns) + 1:
        refuse_rejected(truth, columns, (labels.values == 1).any(axis=1), labels)
    return FileLabels(labels, order, is_unlabelled, columns, {})


def _without_empty_unscored(data: Table, truth: Table, columns: list[int]) -> list[int]:
    """A column with no scores that nobody filled in, such as one for comments, is no label."""
    empty = [j for j in columns if not truth.is_plainly_binary(j) and not any(truth.distinct(j))]
    if not empty:
        return columns
    positions = scored_labels(data, truth.named(columns), score_names(data))
    scored = [columns[position] for position in positions]
    if not scored:
        return columns
    return [j for j in columns if j in scored or j not in empty]


def _refuse_marks(data: Table, truth: Table, columns: list[int]) -> None:
    """A column of ticks and blanks with no scores is judged as unread, and not as a bad label."""
    with_blanks = [j for j in columns if not truth.is_plainly_binary(j) and "" in truth.distinct(j)]
    if len(columns) == 1 or not with_blanks:
        return
    positions = scored_labels(data, truth.named(columns), score_names(data))
    scored = [columns[position] for position in positions]
    if scored:
        marks = UnreadColumns(truth, [j for j in with_blanks if j not in scored])
        leave_out(marks.frame(), LabelledContext(truth.named(scored)), truth.path)


def _pair_rows(data: Table, truth: Table, keys: JoinColumns, label_columns: list[int]) -> Ints:
    """For each row of the data, its row in the truth. It adds to the truth's notes."""
    if keys.data is None or keys.truth is None:
        _require_as_many_rows(data, truth)
        order: Ints = np.arange(len(data))
        refuse_disagreement(data, truth, order, label_columns)
        truth.notes.append("Rows are paired line by line.")
        return order

    ids = data.texts(keys.data)
    data_key = data.names[keys.data]
    truth_key = truth.names[keys.truth]
    # Two unnamed columns may be only what pandas writes to count the rows.
    are_unnamed = not data_key and not truth_key
    if are_unnamed and ids[0].isdigit():
        _require_as_many_rows(data, truth)
    order = order_by_keys(ids, truth.texts(keys.truth))
    if are_unnamed:
        refuse_disagreement(data, truth, order, label_columns)

    note = f"Rows are joined by {data_key!r} and {truth_key!r}"
    n_extra = len(truth) - len(data)
    if n_extra:
        note += f"; those that only {truth.path} has ({n_extra:,}) are left out"
    truth.notes.append(f"{note}.")
    return order


def _require_as_many_rows(data: Table, truth: Table) -> None:
    if len(truth) != len(data):
        raise ValueError(
            f"{truth.path} has {len(truth)} rows of labels, for {len(data)} rows of data."
        )
