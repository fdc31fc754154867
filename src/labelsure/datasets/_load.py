"""Finding the labels of each row of a file, in that file or in another."""

import os
import re
from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._data.pairing import shown
from labelsure._tables.shapes import Bools, Data
from labelsure.datasets._arff import is_arff, read_arff
from labelsure.datasets._formats import SUFFIXES, read_table
from labelsure.datasets._identifiers import (
    identifier_of,
    order_by_keys,
    refuse_disagreement,
    refuse_unlike_rows,
    shared_keys,
    with_index,
    with_key,
    with_unscored,
)
from labelsure.datasets._labels import (
    LabelReader,
    ParentsOf,
    label_file_columns,
    named_columns,
    refuse_rejected,
    tag_columns,
)
from labelsure.datasets._long import Truth, long_columns, long_labels, widened
from labelsure.datasets._scores import graded_labels, truth_beside
from labelsure.datasets._sheet import NoHeaderError
from labelsure.datasets._table import Matrix, Table
from labelsure.datasets._text import PathLike, suffix_of

_MOST_LABEL_CELLS = 1 << 27


def is_file(labels: object) -> bool:
    if not isinstance(labels, str):
        return isinstance(labels, os.PathLike)
    exists = os.path.exists(labels) and not os.path.isdir(labels)
    return exists or suffix_of(labels or ".") in SUFFIXES


def _listed(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


def _as_key(columns: str | Sequence[str] | None) -> str | None:
    return columns if isinstance(columns, str | None) else ",".join(columns) or None


@attrs.define(eq=False)
class Labelled:
    """A table with its labels found. `rest` has the columns that may be features or scores."""

    table: Table
    labels: Matrix
    identifier: int | None
    rest: list[int]
    texts: dict[str, list[str]]
    truth: list[str]  # The table's own columns that hold the labels.
    is_joined: bool  # Whether the labels came from a file of their own.
    id_parts: list[int]  # The columns of an identifier that has several.
    unlabelled: Bools  # The rows whose tags are null. In `labels` they have none.

    def dense(self, Y: Data) -> Data:
        """The labels as whole numbers, or with NaN where they are unknown."""
        if np.prod(Y.shape) > _MOST_LABEL_CELLS:
            raise ValueError(
                f"{self.table.path} gives {Y.shape[1]:,} labels for {Y.shape[0]:,} rows, and the "
                f"limit is {_MOST_LABEL_CELLS:,} cells. Is that the column of labels?"
            )
        Y = Y.toarray() if sparse.issparse(Y) else Y
        Y = np.where(self.unlabelled[:, None], np.nan, Y) if self.unlabelled.any() else Y
        if Y.dtype.kind == "f" and (unknown := int(np.isnan(Y).sum())):
            self.table.notes.append(f"{unknown:,} label cells are unknown.")
            return Y
        return Y.astype(np.int64)


@attrs.define(slots=False)
class Request:
    """The arguments of `load_file`, and what the command line adds to them."""

    data: PathLike
    labels: Any
    probabilities: bool = False
    features: Sequence[str] | None = attrs.field(default=None, converter=_listed)
    columns: Sequence[str] | None = attrs.field(default=None, converter=_listed)
    label_separator: str | None = None
    label_columns: Sequence[str] | None = attrs.field(default=None, converter=_listed)
    id_column: str | None = attrs.field(default=None, converter=_as_key)
    text_columns: Sequence[str] = attrs.field(default=(), converter=_listed)
    missing_labels: str = "refuse"
    unknown_values: Any = ()
    unscored: str | None = None
    encoding: str = "utf-8"
    is_arff: bool = False
    optional_columns: Sequence[str] = ()  # Those of `text_columns` that the files may lack.
    usual_separator: str | None = None
    is_cut: bool = False  # Whether earlier files showed that scores are left out.
    hierarchy: ParentsOf | None = None

    def __attrs_post_init__(self) -> None:
        if (missing := self.missing_labels) not in ("refuse", "ignore"):
            raise ValueError(f"missing_labels must be 'refuse' or 'ignore', got {missing!r}.")
        if self.unscored not in (None, "zero", "drop"):
            raise ValueError(f"unscored must be 'zero' or 'drop', got {self.unscored!r}.")
        if self.unscored == "zero" and not self.probabilities:
            raise ValueError(
                'unscored="zero" (--unscored zero) is for probabilities, not features.'
            )
        given, ignores = self.unknown_values, missing == "ignore"
        markers = list(map(str, given if isinstance(given, list | tuple) else [given]))
        if markers and not ignores:
            raise ValueError(
                'unknown_values needs missing_labels="ignore" (--missing-labels ignore).'
            )
        self.reader = LabelReader(self.label_separator, ignores, markers, self.usual_separator)

    def _opened(self) -> tuple[Table, Any]:
        """The table, and what is still to be read as its labels."""
        labels, role = self.labels, "probabilities" if self.probabilities else "features"
        if self.is_arff or is_arff(self.data):
            suffix = suffix_of(labels) if is_file(labels) else ""
            if suffix in SUFFIXES and suffix != ".xml" and not self.is_arff:
                return read_arff(self.data, (), self.encoding, True)[0], labels
            as_columns = any([self.probabilities, self.features, self.id_column, self.text_columns])
            return read_arff(self.data, labels, self.encoding, as_columns)
        if isinstance(labels, Integral):
            raise ValueError("A count of labels is for ARFF files. Name the columns instead.")
        return read_table(self.data, self.encoding, self.columns, role, self.id_column), labels

    def labelled(self) -> Labelled:
        table, labels = self._opened()
        parts = table.named(table.key_parts(self.id_column))
        table = with_key(table, self.id_column)
        is_column = isinstance(labels, str) and table.header.find(labels) is not None
        is_joined = is_file(labels) and not is_column
        wanted = None if labels is None or is_joined else list(map(str, _listed(labels)))
        matrix = table.matrix if table.form != "long" else None
        if wanted and matrix and matrix.names and not table.labels:
            names = table.names + matrix.names
            cells = table.columns + [[column] for column in matrix.values.astype(np.float64).T]
            table = attrs.evolve(table, names=names, columns=cells, matrix=None)
        apart = [*self.text_columns, *parts]
        kept, own = table.present(apart), table.present(wanted or ())
        truth = with_key(self._truth(table, labels), self.id_column) if is_joined else None
        if self.probabilities and (long := long_columns(table, self.id_column, kept + own)):
            # Nothing else may tell a column of identifiers from one of labels.
            key = identifier_of(truth, None) if truth and not self.id_column else None
            if truth and key is not None and table.header.find(truth.names[key]) == long[1]:
                long = long_columns(table, truth.names[key], kept + own) or long
            table, wanted = widened(table, long, own, self.reader), None
        if truth:
            table, truth = with_index(table, truth), with_index(truth, table)
            identifier, key = shared_keys(table, truth, self.id_column)
            may_lack = self.probabilities and self.unscored != "drop"
            if may_lack and identifier is not None and key is not None:
                as_zeros = self.unscored == "zero"
                table = with_unscored(table, identifier, truth, key, as_zeros, self.is_cut, apart)
        asked = {name: table.header.find(name) for name in self.text_columns}
        texts = {name: table.texts(j) for name, j in asked.items() if j is not None}
        taken = set(table.present(apart))
        columns: list[int] = []
        if truth:
            found, order, unlabelled = self._from_file(table, truth, identifier, key, texts, apart)
            if self.probabilities and not self.unscored:
                refuse_unlike_rows(table, truth.path, found, order, unlabelled)
            if not np.array_equal(order, np.arange(found.values.shape[0])):
                found = Matrix(found.values[order], found.names)
            found = self.reader.of_matrix(truth, found) if truth.form == "long" else found
        else:
            found, columns = self._from_table(table, wanted, taken)
            _, order, unlabelled = self._with_nulls(table, columns, found, np.arange(len(table)))
            taken |= set(columns)
            identifier = identifier_of(table, self.id_column, columns)
        for name in set(self.text_columns) - texts.keys() - set(self.optional_columns):
            table.find([name])
        rest = _filled(table, {identifier, *taken})
        names = table.named(columns)
        own = table.present(parts)
        unlabelled = np.zeros(len(table), dtype=bool) if unlabelled is None else unlabelled[order]
        return Labelled(table, found, identifier, rest, texts, names, is_joined, own, unlabelled)

    def _with_nulls(self, table: Table, columns: list[int], labels: Matrix, order: Any) -> Truth:
        if not (columns and labels.is_sparse):
            return Truth(labels, order)
        rows = np.arange(len(table))
        return Truth(labels, order, self.reader.unlabelled(table, columns[0], rows, order))

    def _from_table(
        self, table: Table, wanted: list[str] | None, taken: set[int]
    ) -> tuple[Matrix, list[int]]:
        if table.labels and not wanted:
            return self.reader.of_matrix(table, table.labels), []
        rest = _filled(table, taken)
        is_absent = not table.present(wanted or ())
        if self.probabilities and is_absent and (beside := truth_beside(table, rest, wanted)):
            values = self.reader.read(table, list(beside)).values
            return Matrix(values, list(beside.values())), list(beside)
        columns = named_columns(table, wanted) if wanted else tag_columns(table, rest)
        if not wanted and [table.names[j].lower() for j in columns] not in (["labels"], ["tags"]):
            raise ValueError(
                f"{table.path} needs --labels (labels= in Python): a file of labels, their columns "
                f"as a,b,c, or one column of tags. Its columns are {shown(table.names)}."
            )
        found = self.reader.read(table, columns)
        if wanted and len(wanted) == len(columns) and not found.is_sparse:
            found = Matrix(found.values, wanted)
        return found, columns

    def _truth(self, table: Table, path: PathLike) -> Table:
        try:
            truth = read_table(path, self.encoding, None, "labels", self.id_column)
        except NoHeaderError:
            if not self.columns:
                raise
            return read_table(path, self.encoding, self.columns, "labels")
        if not _lacks_header(truth, table, identifier_of(table, self.id_column) or 0):
            return truth
        if len(truth.names) != 2 or truth.is_binary(1):
            raise ValueError(
                f"{path} has no header: {truth.names[0]!r} is an identifier of {table.path}. Add a "
                "first line that names the columns."
            )
        table.notes.append(f"{path} has no header, so it is read as identifiers and their labels.")
        return read_table(path, self.encoding, ["id", "labels"], "labels")

    def _from_file(
        self,
        table: Table,
        truth: Table,
        own: int | None,
        key: int | None,
        texts: dict[str, Any],
        kept: list[str],
    ) -> Truth:
        """`kept` names columns that are no labels. `texts` gets those that only the truth has."""
        path = truth.path
        table.notes += truth.notes
        rest = _filled(truth, {key, *truth.present(kept)})
        rest = named_columns(truth, self.label_columns) if self.label_columns else rest
        ids = None if own is None or key is None else table.texts(own)
        asked = {name: truth.header.find(name) for name in self.text_columns if name not in texts}
        apart = {name: j for name, j in asked.items() if j is not None}
        if ids and key is not None and (long := long_labels(truth, key, rest, ids, self.reader)):
            labels, same, note = long
            if varying := [name for name, j in apart.items() if j not in same]:
                raise ValueError(f"{path}: {varying[0]!r} must be the same in each line of a row.")
            texts |= {name: same[j].tolist() for name, j in apart.items()}
            table.notes.append(note)
            truth.form = "long"
            return labels
        columns = []
        if matrix := truth.labels or truth.matrix:
            found = self.reader.of_matrix(truth, matrix)
        else:
            scores = table if self.probabilities else None
            columns = rest
            if not self.label_columns:
                columns = label_file_columns(
                    truth, rest, scores, graded_labels(truth, rest, scores)
                )
            if left := truth.named(sorted(set(rest) - set(columns))):
                table.notes.append(f"Left out: the columns {shown(left)} of {path}.")
        keys = [] if own is None or key is None else [table.names[own], truth.names[key]]
        if len(truth) != len(table) and not (ids and (any(keys) or not ids[0].isdigit())):
            raise ValueError(
                f"{path} has {len(truth)} rows of labels, for {len(table)} rows of data."
            )
        if ids and key is not None:
            order = order_by_keys(ids, truth.texts(key))
            note = f"Rows are joined by {keys[0]!r} and {keys[1]!r}"
        else:
            order, note = np.arange(len(table)), "Rows are paired line by line"
        if not any(keys):
            refuse_disagreement(table, truth, order, columns)
        if extra := len(truth) - len(table):
            note += f"; {extra:,} rows of {path} have no data, and are left out"
        table.notes.append(f"{note}.")
        texts |= {name: truth.cells(j)[order].tolist() for name, j in apart.items()}
        found = found if matrix else self.reader.read(truth, columns)
        if not found.is_sparse and (matrix or len(columns) + 1 < len(truth.names)):
            refuse_rejected(truth, columns, (found.values == 1).any(axis=1), found)
        return self._with_nulls(truth, columns, found, order)


def _lacks_header(truth: Table, table: Table, own: int) -> bool:
    """Whether its first line has an identifier of the data, or a tag that the others have too."""
    if len(truth.names) < 2 or not (truth.names[0] and table.names) or truth.is_binary(0):
        return False
    if len(truth.names) == 2 and not truth.is_binary(1) and not tag_columns(truth, [1]):
        first, later = (
            re.split(" *[|;,] *", "|".join(c)) for c in (truth.names[1:], truth.sample(1))
        )
        if set(first) & set(later):
            return True
    name = truth.names[0]
    return not {name, name.lower(), name.upper()}.isdisjoint(table.texts(own))


def _filled(table: Table, taken: Collection[int | None]) -> list[int]:
    filled = (j for j, name in enumerate(table.names) if name or (j and table.distinct(j) != {""}))
    return [j for j in filled if j not in taken]
