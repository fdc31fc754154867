"""Finding the labels of each row of a file, in that file or in another."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from labelsure._data.finished_table import Roles
from labelsure._data.left_out import LabelledContext, all_but, ignored_in_truth, leave_out
from labelsure._data.pairing import quoted_names
from labelsure._runtime.options import option
from labelsure._tables.shapes import Bools, Cells
from labelsure.datasets._arff import is_arff, read_arff
from labelsure.datasets._finished import TruthFile
from labelsure.datasets._formats import SUFFIXES, read_table
from labelsure.datasets._identifiers import (
    identifier_of,
    join_columns,
    row_identifiers,
    with_index,
    with_key,
)
from labelsure.datasets._label_columns import (
    drop_labels,
    filled_columns,
    has_column,
    is_label,
    keep_labels,
    named_columns,
    tag_columns,
    truth_beside,
)
from labelsure.datasets._long import long_columns, widened
from labelsure.datasets._request import Request, as_list, is_file
from labelsure.datasets._table import Matrix, Table, frame_of
from labelsure.datasets._text import suffix_of
from labelsure.datasets._truth_file import join_truth, open_truth
from labelsure.datasets._unread import (
    UnreadColumns,
    labels_with_scores,
    score_names,
    without_ignored,
)
from labelsure.datasets._unscored import UnscoredRows

_MOST_LABEL_CELLS = 1 << 27  # A gigabyte of 64-bit numbers.


@attrs.frozen(eq=False, kw_only=True, slots=False)
class Labelled:
    """A table, with the labels of each of its rows."""

    table: Table
    labels: Matrix
    is_unlabelled: Bools  # The rows whose tags are null. In `labels` they have none.
    is_joined: bool  # Whether the labels came from a file of their own.
    truth_columns: list[str]  # If not, the table's columns that hold them.
    identifier: int | None
    id_parts: list[int]  # The columns of an identifier that has several.
    rest: list[int]  # The columns that may be features or scores.
    texts: dict[str, list[str]]  # The cells of the request's `text_columns`.
    are_labels_chosen: bool = False  # Whether the user named the labels one by one.
    unchosen: list[str] = attrs.Factory(list)  # The labels that the user left out.
    unread_truth: UnreadColumns | None = None  # Of a file of labels.
    tag_columns: list[str] = attrs.Factory(list)  # Those that were named in such a file.
    roles: Roles | None = None  # If the labels are a backlog's finished table.

    @cached_property
    def index(self) -> pd.Index:
        return row_identifiers(self.table, self.identifier, self.id_parts)

    @property
    def has_label_columns(self) -> bool:
        """Whether each label is a column of a table, and no tag or part of an array."""
        table = self.table if self.unread_truth is None else self.unread_truth.table
        names = self.truth_columns or self.labels.column_names
        return not self.labels.is_sparse and len(table.present(names)) == len(names)

    def dense(self, Y: Cells) -> NDArray[np.number]:
        """The labels Y of these rows as whole numbers, or with NaN where they are unknown."""
        n_rows, n_labels = Y.shape
        if n_rows * n_labels > _MOST_LABEL_CELLS:
            raise ValueError(
                f"{self.table.path} gives {n_labels:,} labels for {n_rows:,} rows, and the "
                f"limit is {_MOST_LABEL_CELLS:,} cells. Is that the column of labels?"
            )
        cells = np.asarray(Y.toarray() if sparse.issparse(Y) else Y)
        if self.is_unlabelled.any():
            cells = np.where(self.is_unlabelled[:, None], np.nan, cells)
        if cells.dtype.kind == "f" and np.isnan(cells).any():
            self.table.notes.append(f"{np.isnan(cells).sum():,} label cells are unknown.")
            return cells
        return cells.astype(np.int64)

    def leave_out_all_but(
        self,
        used: Sequence[str],
        labels: Sequence[str],
        scores: Cells | None = None,
        explained: Sequence[str] = (),
        only_teach: bool = False,
    ) -> list[str]:
        """The table's columns that are not `used`. In both files, any that may matter is refused.

        `scores` are those of the `labels`. The columns `explained` are known to be harmless.
        """
        used_columns = set(self.table.present(used))
        unused = UnreadColumns(self.table, [j for j in self.rest if j not in used_columns])
        if scores is not None:
            labels = labels[: scores.shape[1]]  # Ancestors follow, and have none.
        context = LabelledContext(labels, not self.has_label_columns, scores, only_teach)

        for unread in filter(None, [self.unread_truth, unused]):
            said = list(explained)
            if scores is not None:
                said += self._unchosen_labels_among(unread, labels)
            leave_out(unread.frame(said), context, unread.table.path)
        return self.table.named(unused.columns)

    def _unchosen_labels_among(self, unread: UnreadColumns, labels: Sequence[str]) -> list[str]:
        """A column of 0 and 1 that has scores of its own is just one more label."""
        binary = unread.table.named(j for j in unread.columns if is_label(unread.table, j))
        example = (self.truth_columns or self.labels.column_names)[0]
        return labels_with_scores(self.table, all_but(binary, labels), example)


def read_labelled(request: Request) -> Labelled:
    """The request's file, with the labels that it asks for."""
    opened = _open_data(request)
    opened.table.scale = request.scale
    id_parts = opened.table.named(opened.table.key_parts(request.id_column))
    table = with_key(without_ignored(opened.table, request.ignored), request.id_column)

    # A column wins over a file of its name.
    labels = opened.labels
    is_column = isinstance(labels, str) and table.header.find(labels) is not None
    if is_file(labels) and not is_column:
        ignored = request.ignored
        if ignored and request.probabilities:
            ignored = ignored_in_truth(ignored, score_names(table))
        truth_file = TruthFile.of(open_truth(request, labels, table), table)
        truth = with_key(without_ignored(truth_file.table, ignored), request.id_column)
        rows = _with_labels_of_file(request, table, truth, id_parts)
        assert rows.unread_truth is not None
        lines = rows.unread_truth.order
        chosen = [name for name in request.label_columns or () if not has_column(truth, name)]
    else:
        wanted = [] if labels is None else list(map(str, as_list(labels)))
        truth_file = TruthFile.of(opened.table, table)
        if truth_file.roles is not None:
            table = with_key(without_ignored(truth_file.table, request.ignored), request.id_column)
        rows = _with_own_labels(request, table, wanted, id_parts)
        lines = None if rows.table.form == "long" else np.arange(len(table))
        label_columns = request.label_columns or ()
        chosen = [name for name in label_columns if [name] != rows.truth_columns]

    for name in request.text_columns:
        if name not in rows.texts and name not in request.optional_columns:
            rows.table.find([name])  # It refuses the name.
    rows = attrs.evolve(rows, roles=truth_file.roles_of(lines))
    return _with_choice(request, rows, chosen)


class _Opened(NamedTuple):
    table: Table
    labels: Any  # What is still to be read as its labels.


def _open_data(request: Request) -> _Opened:
    labels = request.labels
    if request.is_arff or is_arff(request.data):
        return _open_arff(request)
    if isinstance(labels, Integral):
        raise ValueError("A count of labels is for ARFF files. Name the columns instead.")
    role = "probabilities" if request.probabilities else "features"
    table = read_table(request.data, request.encoding, request.columns, role, request.id_column)
    return _Opened(table, labels)


def _open_arff(request: Request) -> _Opened:
    suffix = suffix_of(request.labels) if is_file(request.labels) else ""
    has_file_of_labels = suffix in SUFFIXES and suffix != ".xml" and not request.is_arff
    if has_file_of_labels:
        table = read_arff(request.data, (), request.encoding, True).table
        return _Opened(table, request.labels)
    as_columns = any(
        [request.probabilities, request.features, request.id_column, request.text_columns]
    )
    return _Opened(*read_arff(request.data, request.labels, request.encoding, as_columns))


def _texts(request: Request, table: Table) -> dict[str, list[str]]:
    """Those of the request's text columns that the table has."""
    columns = {name: table.header.find(name) for name in request.text_columns}
    return {name: table.texts(column) for name, column in columns.items() if column is not None}


def _with_labels_of_file(
    request: Request, table: Table, truth: Table, id_parts: list[str]
) -> Labelled:
    kept_apart = [*request.text_columns, *id_parts]
    if request.probabilities:
        table = _widened_beside(request, table, truth, table.present(kept_apart))
    table, truth = with_index(table, truth), with_index(truth, table)
    keys = join_columns(table, truth, request.id_column)

    if request.probabilities and keys.data is not None and keys.truth is not None:
        unscored = UnscoredRows(table, keys.data, truth, keys.truth)
        if request.unscored == "zero":
            table = unscored.as_zeros(kept_apart)
        elif request.unscored is None:
            unscored.refuse_if_cut(request.is_cut)

    joined = join_truth(request, table, truth, keys, kept_apart)
    # Where the labels are columns of 0 and 1, naming columns is choosing labels.
    named_labels = set(map(truth.header.find, joined.labels.column_names)) - {None}
    are_chosen = not named_labels.isdisjoint(truth.present(request.label_columns or ()))
    return Labelled(
        table=table,
        labels=joined.labels,
        is_unlabelled=joined.is_unlabelled,
        is_joined=True,
        truth_columns=[],
        identifier=keys.data,
        id_parts=table.present(id_parts),
        rest=filled_columns(table, {keys.data, *table.present(kept_apart)}),
        texts=_texts(request, table) | joined.texts,
        are_labels_chosen=are_chosen,
        unchosen=joined.unchosen,
        unread_truth=joined.unread,
        tag_columns=joined.tag_columns,
    )


def _widened_beside(request: Request, scores: Table, truth: Table, taken: list[int]) -> Table:
    """With a row per identifier, if the scores are in the long form."""
    columns = long_columns(scores, request.id_column, taken)
    if columns is None:
        return scores
    # Nothing but the truth may tell a column of identifiers from one of labels.
    key = None if request.id_column else identifier_of(truth, None)
    if key is not None and scores.header.find(truth.names[key]) == columns.label:
        columns = long_columns(scores, truth.names[key], taken) or columns
    return widened(scores, columns, taken, only_teach=request.only_teach)


def _with_own_labels(
    request: Request, table: Table, wanted: list[str], id_parts: list[str]
) -> Labelled:
    """With the labels in the columns `wanted`, or where the table itself shows them to be."""
    if wanted and not table.labels:
        table = _with_matrix_as_columns(table)
    kept_apart = [*request.text_columns, *id_parts]
    if request.probabilities:
        long = long_columns(table, request.id_column, table.present([*kept_apart, *wanted]))
        if long:
            table = widened(
                table, long, table.present(kept_apart), table.present(wanted), request.reader
            )
            wanted = []

    apart = set(table.present(kept_apart))
    labels, columns = _find_own_labels(request, table, wanted, filled_columns(table, apart))
    is_unlabelled = np.zeros(len(table), dtype=bool)
    if columns and labels.is_sparse:
        every_row = np.arange(len(table))
        is_unlabelled = request.reader.unlabelled(table, columns[0], every_row, every_row)[:-1]

    identifier = identifier_of(table, request.id_column, columns)
    return Labelled(
        table=table,
        labels=labels,
        is_unlabelled=is_unlabelled,
        is_joined=False,
        truth_columns=table.named(columns),
        identifier=identifier,
        id_parts=table.present(id_parts),
        rest=filled_columns(table, {identifier, *apart, *columns}),
        texts=_texts(request, table),
    )


def _with_matrix_as_columns(table: Table) -> Table:
    """So that some of the named columns of an array can be the labels."""
    matrix = table.matrix
    if not matrix or not matrix.names or table.form == "long":
        return table
    arrays = [*table.arrays, *matrix.values.astype(np.float64).T]
    return attrs.evolve(table, frame=frame_of(table.names + matrix.names, arrays), matrix=None)


class _OwnLabels(NamedTuple):
    labels: Matrix
    columns: list[int]


def _find_own_labels(
    request: Request, table: Table, wanted: list[str], rest: list[int]
) -> _OwnLabels:
    reader = request.reader
    if table.labels and not wanted:
        return _OwnLabels(reader.of_matrix(table, table.labels), [])

    if request.probabilities and not table.present(wanted):
        label_of_column = truth_beside(table, rest, wanted)
        if label_of_column:
            columns = list(label_of_column)
            values = reader.read(table, columns).values
            return _OwnLabels(Matrix(values, list(label_of_column.values())), columns)

    if wanted:
        columns = named_columns(table, wanted)
    else:
        columns = tag_columns(table, rest)
        if [name.lower() for name in table.named(columns)] not in (["labels"], ["tags"]):
            _refuse_empty_tags(table, rest)
            raise ValueError(
                f"{table.path} needs --labels (labels= in Python): a file of labels, their "
                "columns as a,b,c, or one column of tags. Its columns are "
                f"{quoted_names(table.names)}."
            )
    labels = reader.read(table, columns)
    if len(wanted) == len(columns) and not labels.is_sparse:
        labels = Matrix(labels.values, wanted)  # As the user spelt them.
    return _OwnLabels(labels, columns)


def _refuse_empty_tags(table: Table, rest: list[int]) -> None:
    for column in table.present(["tags", "labels"]):
        if column in rest and table.distinct(column) == {""}:
            raise ValueError(
                f"{table.path}: the column {table.names[column]!r} is empty in every row. Fill in "
                f"each row's true tags, or say where they are with {option('labels')}."
            )


def _with_choice(request: Request, rows: Labelled, chosen: list[str]) -> Labelled:
    """With only the `chosen` labels, or else without those that were left out of earlier files."""
    if chosen:
        if rows.are_labels_chosen:  # Some names were columns, so the others should be too.
            chosen = list(request.label_columns or ())
        choice = keep_labels(rows.labels, chosen, rows.table)
        rows = attrs.evolve(rows, are_labels_chosen=True)
    elif request.unchosen and not rows.are_labels_chosen:
        choice = drop_labels(rows.labels, request.unchosen)
    else:
        return rows

    if choice.unchosen:
        rows.table.notes.append(f"Left out, as chosen: the labels {quoted_names(choice.unchosen)}.")
    unread = rows.unread_truth
    if unread is not None:  # A column was taken for a label only because it holds 0 and 1.
        columns = sorted({*unread.columns, *unread.table.present(choice.unchosen)})
        unread = unread._replace(columns=columns)
    unchosen = rows.unchosen + choice.unchosen
    return attrs.evolve(rows, labels=choice.kept, unchosen=unchosen, unread_truth=unread)
