"""From files to a `Dataset`: the same steps, whatever the format."""

import os
import re
from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._inputs.pairing import shown
from labelsure._tables.shapes import Bools, Data
from labelsure.datasets._arff import is_arff, read_arff
from labelsure.datasets._features import feature_types, read_features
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
    refuse_one_tag,
    refuse_rejected,
    repeats_a_label,
    tag_columns,
    with_ancestors,
)
from labelsure.datasets._long import Truth, long_columns, long_labels, widened
from labelsure.datasets._scores import is_graded, paired_scores, scored_labels, truth_beside
from labelsure.datasets._sheet import NoHeaderError
from labelsure.datasets._table import Matrix, Table, find_columns, id_names
from labelsure.datasets._text import PathLike, uncompressed_name

_MOST_LABEL_CELLS = 1 << 27


@attrs.frozen(eq=False, repr=False)
class Dataset:
    """Features and labels, with their names.

    Attributes
    ----------
    X : n rows
        (n, features): a float array; a sparse matrix if the file is sparse; or a data frame if a
        feature is free text.
    Y : array-like of shape (n, d)
        (n, d) of 0 and 1, and NaN where unknown. It is sparse beside sparse probabilities.
    label_names : sequence of str
        One per column of Y.
    feature_names : list of str
        One per column of X.
    ids : list or None
        Each row's identifier, if the data has one: a string, or a tuple for several columns.
    texts : dict[str, list of str]
        The columns that were asked for as `text_columns`.
    notes : list of str
        What was taken for what, how rows were paired, and what was left out.
    parents : dict[str, list of str] or None
        Each label's parents, if the file has a hierarchy: that of Clus, or nested Mulan XML.
    """

    X: Data
    Y: Data
    label_names: list[str]
    feature_names: list[str]
    ids: list[Any] | None = None
    texts: dict[str, list[str]] = attrs.Factory(dict)
    notes: list[str] = attrs.Factory(list)
    parents: dict[str, list[str]] | None = None

    def __repr__(self) -> str:
        n_rows, n_labels = self.Y.shape
        sizes = f"Dataset(rows={n_rows}, features={len(self.feature_names)}, labels={n_labels})"
        return "\n  ".join([sizes, *self.notes])


def is_file(labels: object) -> bool:
    if not isinstance(labels, str):
        return isinstance(labels, os.PathLike)
    exists = os.path.exists(labels) and not os.path.isdir(labels)
    return exists or uncompressed_name(labels or ".").suffix.lower() in SUFFIXES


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
    unlabelled: Bools | None  # The rows whose tags are null. In `labels` they have none.

    def with_unknown(self, Y: Data) -> Data:
        if self.unlabelled is None or not self.unlabelled.any():
            return Y
        return _dense_labels(self.table, Y, self.unlabelled)


@attrs.frozen
class Request:
    """The arguments of `load_file`."""

    data: PathLike
    labels: Any
    probabilities: bool
    features: Sequence[str] | None
    columns: Sequence[str] | None
    label_columns: Sequence[str] | None
    id_column: str | None
    text_columns: Sequence[str]
    reader: LabelReader
    encoding: str
    is_arff: bool = False
    optional_columns: Sequence[str] = ()  # Those of `text_columns` that the files may lack.
    unscored: str | None = None
    is_cut: bool = False  # Whether earlier files showed that scores are left out.
    hierarchy: ParentsOf | None = None

    def dataset(self, found: Labelled | None = None) -> Dataset:
        found = found or self.labelled()
        table, rest = found.table, found.rest
        if self.features is not None and table.matrix is None:
            rest = named_columns(table, self.features)
            taken = [
                table.names[j] for j in set(rest) - {found.identifier, *found.id_parts, *found.rest}
            ]
            if unkept := [name for name in taken if name not in found.texts]:
                raise ValueError(f"{shown(unkept)} cannot be both a feature and a label.")
            found.identifier = None if found.identifier in rest else found.identifier
        if self.probabilities:
            all_wanted = not found.is_joined and not sparse.issparse(found.labels.values)
            is_chosen = bool(self.features or self.label_columns or not found.is_joined)
            X, labels = paired_scores(
                table, rest, found.labels, all_wanted, is_chosen, self.hierarchy
            )
            used = set(X.shown_names)
            left = [table.names[j] for j in found.rest if table.names[j] not in used]
        else:
            refuse_one_tag(table, found.labels)
            labels = with_ancestors(found.labels, self.hierarchy)
            X, left = self._features(found, rest)
        table.notes += [f"Left out: the columns {shown(left)}."] if left else []
        is_sparse = self.probabilities and sparse.issparse(X.values)
        Y = found.with_unknown(labels.values if is_sparse else _dense_labels(table, labels.values))
        key = None if found.identifier is None else table.names[found.identifier]
        ids: Any = None if found.identifier is None else table.texts(found.identifier)
        if found.id_parts:
            ids = list(zip(*map(table.texts, found.id_parts), strict=True))
        kind = "Probabilities" if self.probabilities else "Features"
        tags, names = labels.shown_names, X.shown_names
        notes = [
            f"Labels ({Y.shape[1]:,}): {shown(tags)}.",
            f"{kind} ({len(names):,}): {shown(names)}.",
            f"Identifier: {'none' if key is None else repr(key) if key else 'the first column'}.",
            *table.notes,
        ]
        return Dataset(X.values, Y, tags, names, ids, found.texts, notes, table.parents)

    def _features(self, found: Labelled, rest: list[int]) -> tuple[Matrix, list[str]]:
        table = found.table
        if matrix := table.matrix:
            if self.features is not None:
                chosen = find_columns(matrix.shown_names, self.features, table.path)
                matrix = Matrix(matrix.values[:, chosen], list(self.features))
            return matrix, [table.names[j] for j in rest]
        if leaks := [j for j in rest if repeats_a_label(table, j, found.labels)]:
            names = shown([table.names[j] for j in leaks])
            if self.features is not None:
                raise ValueError(
                    f"{table.path}: {names} repeats the labels, so it would give them away. Take "
                    "it out of features= (--features)."
                )
            table.notes.append(f"Left out: {names}, which would give the labels away.")
        by_column = {
            j: feature_types(table, j, bool(self.features)) for j in rest if j not in leaks
        }
        if not (types := {name: kind for own in by_column.values() for name, kind in own.items()}):
            raise ValueError(
                f"{table.path} has no column left for features. Name them with features= "
                "(--features)."
            )
        if texts := [name for name, kind in types.items() if kind == "text"]:
            table.notes.append(f"Free text: {shown(texts)}.")
        left = [table.names[j] for j in found.rest if not by_column.get(j) and j not in leaks]
        return Matrix(read_features(table, types, bool(texts)), list(types)), left

    def labelled(self) -> Labelled:
        labels, role = self.labels, "probabilities" if self.probabilities else "features"
        if self.is_arff or is_arff(self.data):
            as_columns = any([self.probabilities, self.features, self.id_column, self.text_columns])
            suffix = uncompressed_name(labels).suffix.lower() if is_file(labels) else ""
            if suffix in SUFFIXES and suffix != ".xml" and not self.is_arff:
                table = read_arff(self.data, (), self.encoding, True)[0]
            else:
                table, labels = read_arff(self.data, labels, self.encoding, as_columns)
        elif isinstance(labels, Integral):
            raise ValueError("A count of labels is for ARFF files. Name the columns instead.")
        else:
            table = read_table(self.data, self.encoding, self.columns, role, self.id_column)
        parts = id_names(table.names, self.id_column)
        table, parts = with_key(table, self.id_column), parts if len(parts) > 1 else []
        is_column = isinstance(labels, str) and table.header.find(labels) is not None
        is_joined = is_file(labels) and not is_column
        listed = [labels] if isinstance(labels, str) else labels
        wanted = None if labels is None or is_joined else list(map(str, listed))
        matrix = table.matrix if table.form != "long" else None
        if wanted and matrix and matrix.names and not table.labels:
            names = table.names + matrix.names
            cells = table.columns + [[column] for column in matrix.values.astype(np.float64).T]
            table = attrs.evolve(table, names=names, columns=cells, matrix=None)
        apart = [*self.text_columns, *parts]
        kept, own = _present(table, apart), _present(table, wanted or ())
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
        taken = set(_present(table, apart))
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
            found, order, unlabelled = self._with_nulls(
                table, columns, found, np.arange(len(table))
            )
            taken |= set(columns)
            identifier = identifier_of(table, self.id_column, columns)
        for name in set(self.text_columns) - texts.keys() - set(self.optional_columns):
            table.find([name])
        rest = _filled(table, {identifier, *taken})
        names = [table.names[j] for j in columns]
        own, unlabelled = _present(table, parts), None if unlabelled is None else unlabelled[order]
        return Labelled(table, found, identifier, rest, texts, names, is_joined, own, unlabelled)

    def _with_nulls(self, table: Table, columns: list[int], labels: Matrix, order: Any) -> Truth:
        if not (columns and sparse.issparse(labels.values)):
            return Truth(labels, order)
        rows = np.arange(len(table))
        return Truth(labels, order, self.reader.unlabelled(table, columns[0], rows, order))

    def _from_table(
        self, table: Table, wanted: list[str] | None, taken: set[int]
    ) -> tuple[Matrix, list[int]]:
        if table.labels and not wanted:
            return self.reader.of_matrix(table, table.labels), []
        rest = _filled(table, taken)
        is_absent = not _present(table, wanted or ())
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
        if wanted and len(wanted) == len(columns) and not sparse.issparse(found.values):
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
        rest = _filled(truth, {key, *map(truth.header.find, kept)})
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
                columns = label_file_columns(truth, rest, scores, _graded(truth, rest, scores))
            if left := [truth.names[j] for j in sorted(set(rest) - set(columns))]:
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
        if not sparse.issparse(found.values) and (matrix or len(columns) + 1 < len(truth.names)):
            refuse_rejected(truth, columns, (found.values == 1).any(axis=1), found)
        return self._with_nulls(truth, columns, found, order)


def _graded(truth: Table, rest: list[int], scores: Table | None) -> list[int]:
    """The columns of the truth that have scores, or else that hold shares if none holds labels."""
    if all(binary := list(map(truth.is_binary, rest))) or tag_columns(truth, rest):
        return []
    if not scores:
        return [] if any(binary) else [j for j in rest if is_graded(truth, j)]
    graded = [name for j, name in enumerate(scores.names) if is_graded(scores, j)]
    own = [truth.names[j] for j in rest]
    return [rest[j] for j in scored_labels(scores, own, graded)]


def _dense_labels(table: Table, Y: Data, unlabelled: Bools | None = None) -> Data:
    if np.prod(Y.shape) > _MOST_LABEL_CELLS:
        raise ValueError(
            f"{table.path} gives {Y.shape[1]:,} labels for {Y.shape[0]:,} rows, and the limit is "
            f"{_MOST_LABEL_CELLS:,} cells. Is that the column of labels?"
        )
    Y = Y.toarray() if sparse.issparse(Y) else Y
    Y = Y if unlabelled is None else np.where(unlabelled[:, None], np.nan, Y)
    if Y.dtype.kind == "f" and (unknown := int(np.isnan(Y).sum())):
        table.notes.append(f"{unknown:,} label cells are unknown.")
        return Y
    return Y.astype(np.int64)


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


def _present(table: Table, names: Sequence[str]) -> list[int]:
    return [j for j in map(table.header.find, names) if j is not None]


def _filled(table: Table, taken: Collection[int | None]) -> list[int]:
    filled = (j for j, name in enumerate(table.names) if name or (j and table.distinct(j) != {""}))
    return [j for j in filled if j not in taken]
