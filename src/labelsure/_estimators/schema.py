"""The one way from a later table to the input that a model takes."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.ancestry import Ancestry
from labelsure._data.keys import key_names
from labelsure._data.pairing import (
    Header,
    column_names,
    loosely,
    order_by_name,
    probability_columns,
    row_index,
    shown,
    stems,
)
from labelsure._data.tables import numbered
from labelsure._plugins.exceptions import GuaranteeError, GuaranteeWarning, LabelsureWarning
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Cells, Data
from labelsure.datasets._cells import is_words
from labelsure.datasets._columns import from_columns
from labelsure.datasets._features import read_features
from labelsure.datasets._scores import (
    LONG_FORM,
    in_columns,
    is_graded,
    matrix_probabilities,
    read_probabilities,
    score_ways,
    scores_alike,
)
from labelsure.datasets._table import Matrix, Table, find_columns

# What the model got: the user's data frame, one made from a file, an array, or anything else.
FRAME, FILE, ARRAY, OTHER = "frame", "file", "array", "other"
FEWEST_ROWS_TO_DOUBT = 20
_TYPE_OF_KIND = {"f": "number", "i": "integer", "u": "integer", "b": "boolean", "M": "date"}


@stored(
    "schema", "labels", "is_scores", "form", "width", "columns", "types", "identifier", "strata",
    "groups", "reading", "ancestry",
)  # fmt: skip
@attrs.frozen(eq=False)
class Schema:
    """`columns` are empty if they had no names. Those of scores are in the order of the labels."""

    labels: tuple[str, ...]
    is_scores: bool
    form: str
    width: int | None
    columns: tuple[str, ...] = ()
    types: tuple[str, ...] = ()  # Of features. Files of format version 1 lack them.
    identifier: str | None = None  # With commas between its columns, if it has several.
    strata: tuple[str, ...] = ()
    groups: str | None = None
    reading: dict[str, Any] = attrs.Factory(dict)  # How the first file's truth was read.
    ancestry: Ancestry | None = None  # It adds parents to `labels`.

    @classmethod
    def of(cls, X: Data, labels: tuple[str, ...], is_scores: bool) -> "Schema":
        if not (names := column_names(X)):
            width = X.shape[1] if len(getattr(X, "shape", ())) == 2 else None
            return cls(labels, is_scores, OTHER if width is None else ARRAY, width)
        columns = probability_columns(names, labels) if is_scores else names
        types = () if is_scores else tuple(_frame_types(X))
        parts = getattr(row_index(X), "names", [None])
        key = None if None in parts else ",".join(map(str, parts))
        return cls(labels, is_scores, FRAME, len(names), columns, types, key)

    def with_keys(self, strata: Data, groups: Data) -> "Schema":
        """With the names of the columns that held them, if they had any."""
        group = next(iter(key_names(groups)), None)
        return attrs.evolve(self, strata=key_names(strata), groups=group)

    def read(self, X: Data) -> Data:
        """Rows from Python. A data frame that differs from the first is taken as a file is."""
        if not (given := column_names(X)) or not (self.is_scores or self.columns):
            return X
        wanted, names = self.columns or self.labels, set(given)
        is_whole = len(names) == len(given) and names.issuperset(wanted)
        if self.is_scores:
            is_numbered = wanted == numbered(len(wanted)) and len(given) == len(wanted)
            if (is_whole and len(given) == len(wanted)) or (is_numbered and not self.columns):
                return X
        elif self.form == FRAME and (is_whole or names < set(wanted)):
            # A pipeline may do without some columns, and says so itself if it cannot.
            if given == wanted or not is_whole:
                return X
            return X[list(map(dict(zip(given, X.columns, strict=True)).get, wanted))]
        table = of_frame(X)
        return self.align(table, self.locate(table, range(len(table.names))))

    def strata_in(self, X: Data) -> Data:
        """The columns of a data frame that hold its strata, or None."""
        names = column_names(X) if self.strata else None
        found = list(map(Header(names or ()).find, self.strata))
        if not found or None in found:
            return None
        columns = (np.asarray(X[X.columns[j]], dtype=object) for j in found)
        return dict(zip(self.strata, columns, strict=True))

    def locate(self, table: Table, rest: Sequence[int]) -> list[str]:
        """The names under which the table has the model's input, among the columns `rest`."""
        matrix = table.matrix
        names = matrix.shown_names if matrix else [table.names[j] for j in rest]
        is_unnamed = bool(matrix and not matrix.names)
        if matrix and sparse.issparse(matrix.values) and self.is_scores:
            return list(self.labels)
        is_named = self.columns or self.labels != numbered(len(self.labels))
        if self.is_scores and not is_unnamed and (is_named or set(self.labels) <= set(names)):
            return score_columns(table, names, self.columns, self.labels)
        is_sparse = bool(matrix and sparse.issparse(matrix.values))
        if self.columns and (not is_unnamed or is_sparse or list(self.columns) == names):
            return list(self.columns)
        if self.width is None:
            if len(texts := [j for j in rest if is_words(table.sample(j))]) == 1:
                return [table.names[texts[0]]]
            raise ValueError("The model was not fitted on a table, so it must be used from Python.")
        others = [name for name in names if matrix or name not in self.labels]
        lacks = f"{table.path} has no" if self.columns else "The model was fitted without"
        if len(others) != self.width:
            raise ValueError(
                f"{lacks} column names, so {table.path} must have just the model's {self.width} "
                f"columns, in order. Beside any labels, it has {len(others)}."
            )
        taken = f"it takes these in order: {shown(others)}"
        if self.columns:
            taken = f"the model reads them as {shown(self.columns)}"
        warn(f"{lacks} column names, so {taken}.", LabelsureWarning)
        return others

    def align(self, table: Table, names: list[str]) -> Data:
        """The model's input, from the columns that `locate` named."""
        is_frame = self.form in (FRAME, FILE)
        if table.matrix:
            X = _from_matrix(table, table.matrix, names, self.is_scores)
            X = matrix_probabilities(table, X) if self.is_scores else X
        elif self.is_scores:
            X = read_probabilities(table, table.find(names))
        elif self.form == OTHER:
            return table.texts(table.find(names)[0])
        elif is_frame:  # Its pipeline may pick columns by name, and encode words itself.
            types = self.types or [
                "words" if is_words(table.distinct(j)) else "number" for j in table.find(names)
            ]
            return read_features(table, dict(zip(names, types, strict=True)), True)
        else:
            return read_features(table, dict.fromkeys(names, "number"), False)
        is_named = is_frame and self.is_scores and not sparse.issparse(X)
        return pd.DataFrame(X, columns=self.columns) if is_named else X

    def truth(self, labels: Matrix, notes: list[str]) -> Cells:
        """A file's labels, with their ancestors if they have any, in the order of the model's."""
        own, names = labels.shown_names, self.ancestry.names if self.ancestry else self.labels
        if sparse.issparse(labels.values):  # A tag that no row has is simply absent.
            Y, left = in_columns(labels, names)
            lacking = list(names) if left and not Y.nnz else []
        else:
            ways = (list(map(Header(stem).find, names)) for stem in stems(own))
            order = min(ways, key=lambda way: way.count(None))
            is_numbered = numbered(len(own)) in (self.labels, tuple(own))
            if set(order) == {None} and len(own) == len(self.labels) and is_numbered:
                names, order = self.labels, list(range(len(own)))
                notes.append(
                    "The labels are paired with the model's by the order of their columns."
                )
            lacking = [name for name, j in zip(names, order, strict=True) if j is None]
            left = [own[j] for j in sorted(set(range(len(own))).difference(order))]
            Y = labels.values[:, np.array([j or 0 for j in order])]
        if lacking:
            raise GuaranteeError(
                f"The truth has no label {shown(lacking)}. Its labels that the model lacks are "
                f"{shown(left) or 'none'}. Give a renamed label its old name, or fit a new model."
            )
        if left:
            notes.append(f"Left out: the labels {shown(left)}, which the model does not have.")
        return Y


def _from_matrix(table: Table, matrix: Matrix, names: list[str], is_scores: bool) -> Any:
    if not sparse.issparse(matrix.values) or (matrix.names and not is_scores):
        return matrix.values[:, find_columns(matrix.shown_names, names, table.path)]
    X, unknown = in_columns(matrix, names)
    if unknown and not X.nnz:
        find_columns(matrix.shown_names, names, table.path)
    if unknown:
        warn(f"{table.path}: the model does not know {shown(unknown)}.", LabelsureWarning)
    return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)


def of_frame(frame: Data) -> Table:
    if not hasattr(frame, "iloc"):
        frame = {name: frame[name].to_numpy() for name in frame.columns}
    elif repeated := frame.columns[frame.columns.duplicated()].tolist():
        raise ValueError(f"X has the repeated columns {repeated}. Keep one of each.")
    return from_columns("X", frame, "row")


def score_columns(
    table: Table, names: list[str], fitted: Sequence[str], labels: Sequence[str]
) -> list[str]:
    """Of `names`, one per label, and never the truth. Those of the fit are the surest match."""

    def are_binary(columns: Sequence[str]) -> bool:
        return not table.matrix and all(map(table.is_binary, table.find(columns)))

    wanted, find = fitted or labels, Header(names).find
    chosen = [names[j] for j in map(find, wanted) if j is not None]
    if len(chosen) < len(wanted) or are_binary(chosen):
        found = score_ways(names if table.matrix else table.names, labels)
        ways = [list(way.values()) for way in found if len(way) == len(labels)]
        if not ways and (order := order_by_name(names, wanted) or order_by_name(names, labels)):
            ways = [[names[j] for j in order]]
        graded = [way for way in ways if not are_binary(way)]
        missing = [name for name in wanted if find(name) is None]
        if len(graded) == 1 and not (fitted and missing and len(ways) > 1):
            chosen = graded[0]
            if not missing or (fitted and loosely(chosen[0]) != loosely(labels[0])):
                warn(
                    f"{table.path}: the probabilities are read from {shown(chosen)}, in place of "
                    f"{shown(wanted)}.",
                    LabelsureWarning,
                )
        elif missing:
            others = [name for name in names if name not in chosen]
            raise ValueError(
                f"{table.path} has no column {shown(missing)}, in which the model finds its "
                f"probabilities. Its other columns are {shown(others) or 'none'}. Rename the "
                f"scores that are missing, or fit the model again. If they are nested, {LONG_FORM}."
            )
        elif len(table) >= FEWEST_ROWS_TO_DOUBT:
            warn(
                f"{table.path}: the scores {shown(chosen)} hold only 0 and 1. If those are the "
                "true labels, give the model's probabilities instead.",
                GuaranteeWarning,
            )
    _warn_of_new_scores(table, names, chosen, labels)
    return chosen


def _warn_of_new_scores(
    table: Table, names: list[str], chosen: list[str], labels: Sequence[str]
) -> None:
    spare = sorted(set(names) - set(chosen))
    new = scores_alike(spare, chosen[0], labels[0])
    if graded := {n: new[n] for n in new if table.matrix or is_graded(table, *table.find([n]))}:
        warn(
            f"{table.path} has the scores {shown(list(graded))}, but the model has no label "
            f"{shown(list(graded.values()))}. They are left out. To answer for them, fit the "
            "model again.",
            LabelsureWarning,
        )


def _frame_types(frame: Data) -> list[str]:
    """For each column, how the command line must read it for a model fitted on this frame."""

    def type_of(values: pd.Series | pd.Index) -> str:
        if isinstance(values.dtype, pd.CategoricalDtype):
            return f"{type_of(values.dtype.categories)} category"
        return _TYPE_OF_KIND.get(values.infer_objects().dtype.kind, "words")

    if not hasattr(frame, "iloc"):
        return [_TYPE_OF_KIND.get(np.asarray(frame[n]).dtype.kind, "words") for n in frame.columns]
    return [type_of(column) for _, column in frame.items()]
