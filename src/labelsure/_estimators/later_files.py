"""The table of a later file, as the X and Y that a user would give a fitted model in Python.

The model's schema says which columns matter. They are parsed here, where a bad cell can still be
refused by its line.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.left_out import all_but, cure_for_unscored
from labelsure._data.pairing import Header, quoted_names
from labelsure._data.schema import UNCHOSEN, Schema, source_columns
from labelsure._data.tables import numbered
from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.new_labels import take_in_new_labels
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn
from labelsure._scoring.score_scale import Probabilities
from labelsure._tables.shapes import Cells, Data
from labelsure.datasets._features import source_frame
from labelsure.datasets._label_columns import places_of
from labelsure.datasets._labels import ParentsOf, ancestors, uncovered, with_ancestors
from labelsure.datasets._load import Labelled
from labelsure.datasets._scores import (
    in_columns,
    is_graded,
    matrix_probabilities,
    read_probabilities,
    refuse_never_scored,
    refuse_ranked,
)
from labelsure.datasets._table import (
    ANY_SCALE,
    PROBABILITIES,
    Matrix,
    Table,
    find_columns,
    frame_of,
)

# Columns of our own answers. Whether such a table is the truth is for `own_answers.py` to say.
_ANSWER_COLUMNS = ("selected", "spot_check", "doubt")


def has_top_scores(model: CalibratedEstimator) -> bool:
    """Whether it was calibrated on scores that list only some labels of each row."""
    return hasattr(model, "calibration_") and model.calibration_.is_sparse


def scale_in_files(model: CalibratedEstimator) -> str:
    """What the scores in its later files may be."""
    scale = getattr(model.source_, "scale", Probabilities())
    return PROBABILITIES if scale == Probabilities() else ANY_SCALE


def suit_to_scores(
    model: CalibratedEstimator,
    table: Table,
    may_widen: bool,
    true_labels: Sequence[str] = (),
    is_renewal: bool = False,
) -> Table:
    """The table, with its scores sparse for a model of top scores, which may gain their labels.

    Thresholds that were found on all scores cannot answer top scores, but may be renewed on them.
    """
    matrix = table.matrix
    if not (model.schema_.is_scores and matrix and hasattr(model, "calibration_")):
        return table
    if not has_top_scores(model):
        n_cells = len(table) * len(model.schema_.labels)
        if matrix.is_sparse and matrix.values.nnz < n_cells and not is_renewal:
            raise GuaranteeError(
                f"{table.path} leaves out some scores, and the model was calibrated on all of "
                "them. They would count as 0, which voids the promise. Give all the scores, or fit "
                "on a file that is cut in the same way."
            )
        return table

    if table.form == "long":  # A short file may have every cell of its few labels.
        matrix = Matrix(sparse.csr_array(matrix.values), matrix.names)
    if may_widen and matrix.is_sparse:
        unchosen = Header(model.schema_.reading.get(UNCHOSEN, ()))
        listed = [matrix.column_names[j] for j in np.unique(matrix.values.indices).tolist()]
        scored = [name for name in listed if unchosen.find(name) is None]
        take_in_new_labels(model, scored, true_labels)
    return attrs.evolve(table, matrix=matrix)


def locate_input(schema: Schema, table: Table, columns: Sequence[int]) -> list[str]:
    """The names under which the table has the model's input, in its matrix or these `columns`."""
    source = str(table.path)
    matrix = table.matrix
    if not matrix:
        if schema.columns and not schema.is_scores:  # A feature may also be a stratum or a group.
            columns = [j for j, name in enumerate(table.names) if name]
        return schema.locate(_typed_frame(table, columns), source)
    if not matrix.is_sparse:
        frame = pd.DataFrame(matrix.values, columns=matrix.column_names, copy=False)
        return schema.locate(frame, source, has_names=bool(matrix.names))

    # A sparse file leaves out the columns that hold nothing.
    if schema.is_scores:
        return list(schema.labels)
    if schema.columns:
        return list(schema.columns)
    no_rows = pd.DataFrame(np.empty((0, len(matrix.column_names))), columns=matrix.column_names)
    return schema.locate(no_rows, source, has_names=bool(matrix.names))


def refuse_answers(schema: Schema, table: Table, columns: Sequence[int], names: list[str]) -> None:
    """For rows to be answered: the one refusal of unread `columns` that needs no true labels."""
    if schema.is_scores and not table.matrix and len(columns) > len(names):
        schema.refuse_answers(_typed_frame(table, columns), names, str(table.path))


def _typed_frame(table: Table, columns: Sequence[int]) -> pd.DataFrame:
    """These columns, with scores and labels as numbers, in whatever notation the file has them."""
    arrays = []
    for column in columns:
        cells = table.arrays[column]
        if not table.is_numeric(column) and (table.is_binary(column) or is_graded(table, column)):
            try:
                cells = table.numbers([column], True)[:, 0]
            except ValueError:
                cells = table.cells(column)  # It is refused only if the model needs it.
        arrays.append(cells)
    return frame_of(table.named(columns), arrays)


def read_input(schema: Schema, table: Table, names: list[str], index: pd.Index) -> Data:
    """X, from the columns that `locate_input` named. Where it is a data frame, it has `index`."""
    if table.matrix:
        X = _from_matrix(schema, table, table.matrix, names)
    elif schema.is_scores:
        X = read_probabilities(table, table.find(names))
    else:
        types = schema.types_of(_typed_frame(table, table.present(names)), names)
        frame = source_frame(table, types).set_axis(index)
        return schema.arrange(frame, names, str(table.path))

    if schema.is_scores and not sparse.issparse(X):
        return pd.DataFrame(X, index, schema.columns or schema.labels, copy=False)
    return X


def _from_matrix(schema: Schema, table: Table, matrix: Matrix, names: list[str]) -> Cells:
    if not matrix.is_sparse or (matrix.names and not schema.is_scores):
        X = matrix.values[:, find_columns(matrix.column_names, names, table.path)]
    else:
        cells, unknown = in_columns(matrix, names)
        if unknown and not cells.nnz:
            find_columns(matrix.column_names, names, table.path)  # It refuses the names.
        unchosen = Header(schema.reading.get(UNCHOSEN, ()))
        unknown = [name for name in unknown if unchosen.find(name) is None]
        if unknown:
            warn(
                f"{table.path}: the model does not know {quoted_names(unknown)}.", LabelsureWarning
            )
        # This gives 32-bit indices, which liblinear needs.
        X = sparse.csr_matrix((cells.data, cells.indices, cells.indptr), cells.shape)
    return matrix_probabilities(table, X) if schema.is_scores else X


class LaterRows(NamedTuple):
    X: Data
    Y: pd.DataFrame | sparse.csr_array


def read_later_rows(
    model: CalibratedEstimator,
    rows: Labelled,
    hierarchy: ParentsOf | None,
    *,
    may_widen: bool,
    is_renewal: bool,
    is_monitored: bool,
) -> LaterRows:
    """X and Y for a fitted model. With `may_widen`, one of top scores takes in new labels."""
    n_known_labels = len(model.schema_.labels)
    labels = with_ancestors(rows.labels, hierarchy)
    if has_top_scores(model):
        labels = Matrix(sparse.csr_array(labels.values), labels.names)
    tags = labels.column_names if labels.is_sparse else []
    table = suit_to_scores(model, rows.table, may_widen, tags, is_renewal)

    schema = model.schema_
    index = rows.index
    truth = _in_order_of_model(schema, labels, table)
    _refuse_unchosen(model.label_names_, rows.unchosen, hierarchy)
    names = locate_input(schema, table, _columns_to_search(schema, rows))
    X = read_input(schema, table, names, index)

    if schema.is_scores and not sparse.issparse(X):
        refuse_ranked(table, names, X.to_numpy(), truth.Y)
    if len(schema.labels) > n_known_labels:
        is_new = np.arange(X.shape[1]) >= n_known_labels
        is_listed = np.bincount(X.indices, minlength=X.shape[1]) > 0
        refuse_never_scored(X, truth.Y, model.label_names_, is_new & ~is_listed)

    # The ancestors that `with_ancestors` added follow the labels that the file itself has.
    in_the_file = set(labels.column_names[: len(rows.labels.column_names)])
    spare = [name for name in truth.spare if name in in_the_file]
    spare = all_but(spare, _answer_columns(rows))
    new_labels = uncovered(spare, model.label_names_, hierarchy)
    if new_labels:
        _refuse_new_labels(new_labels, truth, rows.has_label_columns, is_monitored)
    _leave_out_unread(schema, rows, names, X)
    if truth.spare:
        table.notes.append(
            f"Left out: the labels {quoted_names(truth.spare)}, which the model does not have."
        )

    Y = truth.Y
    if rows.is_unlabelled.any() or (sparse.issparse(Y) and not sparse.issparse(X)):
        Y = rows.dense(Y)
    if not sparse.issparse(Y):
        Y = pd.DataFrame(Y, index, truth.names, copy=False)
    return LaterRows(X, Y)


def _answer_columns(rows: Labelled) -> Sequence[str]:
    """Those that `predict` wrote, if the truth was made from its answers."""
    truth = rows.table if rows.unread_truth is None else rows.unread_truth.table
    if truth.present(["doubt", "spot_check"]):  # Alone, "selected" could mean anything.
        return _ANSWER_COLUMNS
    return ()


def _leave_out_unread(schema: Schema, rows: Labelled, names: list[str], X: Data) -> None:
    table = rows.table
    used = [] if table.matrix else source_columns(table.names, names, str(table.path))
    scores = None
    if schema.is_scores:
        scores = X if sparse.issparse(X) else X.to_numpy()
    explained = [*schema.truth_columns, *schema.key_columns, *_answer_columns(rows)]
    rows.leave_out_all_but(used, schema.labels, scores, explained)


def _columns_to_search(schema: Schema, rows: Labelled) -> list[int]:
    """Scores are matched beside the truth, as when the same file is only to be answered."""
    if not (schema.is_scores and schema.columns):
        return rows.rest
    fitted = Header(schema.columns)
    truth_columns = [name for name in rows.truth_columns if fitted.find(name) is None]
    return rows.rest + rows.table.present(truth_columns)


class _Truth(NamedTuple):
    Y: Cells
    names: Sequence[str]
    spare: list[str]  # The file's labels that the model lacks.


def _in_order_of_model(schema: Schema, labels: Matrix, table: Table) -> _Truth:
    names = schema.ancestry.names if schema.ancestry else schema.labels
    if labels.is_sparse:  # A tag that no row has is simply absent.
        Y, spare = in_columns(labels, names)
        if spare and not Y.nnz:
            raise _lacking_labels(names, spare)
        return _Truth(Y, names, spare)

    given = labels.column_names
    places = places_of(names, labels)
    one_side_is_numbered = numbered(len(given)) in (schema.labels, tuple(given))
    if set(places) == {None} and len(given) == len(schema.labels) and one_side_is_numbered:
        table.notes.append("The labels are paired with the model's by the order of their columns.")
        return _Truth(labels.values, schema.labels, [])

    spare = [given[j] for j in sorted(set(range(len(given))).difference(places))]
    lacking = [name for name, place in zip(names, places, strict=True) if place is None]
    if lacking:
        raise _lacking_labels(lacking, spare)
    return _Truth(labels.values[:, np.array(places)], names, spare)


def _lacking_labels(lacking: Sequence[str], spare: Sequence[str]) -> GuaranteeError:
    return GuaranteeError(
        f"The truth has no label {quoted_names(lacking)}. Its labels that the model lacks are "
        f"{quoted_names(spare) or 'none'}. Give a renamed label its old name, or fit a new model."
    )


def _refuse_unchosen(
    model_labels: Sequence[str], unchosen: Sequence[str], hierarchy: ParentsOf | None
) -> None:
    """A tag of the model that was left out of the truth would count as absent in every row."""
    if not unchosen:
        return
    leaves = Header(sorted(set(model_labels) - ancestors(model_labels, hierarchy)))
    needed = [name for name in unchosen if leaves.find(name) is not None]
    if needed:
        raise GuaranteeError(
            f"The model has the labels {quoted_names(needed)}, so {option('label_columns')} must "
            "name them too."
        )


def _refuse_new_labels(
    new_labels: list[str], truth: _Truth, are_columns: bool, is_monitored: bool
) -> None:
    """A monitor certifies nothing and must keep running, so it only warns."""
    never_true = list(compress(truth.names, truth.Y.sum(axis=0) == 0))
    hint = f", and never the model's {quoted_names(never_true)}" if never_true else ""
    message = (
        f"The truth has the labels {quoted_names(new_labels)}, which the model lacks{hint}. "
        "Leaving them out would hide their misses. If one was renamed, give it its old name. If it "
        f"is new, fit a new model. {cure_for_unscored(new_labels, are_tags=not are_columns)}"
    )
    if not is_monitored:
        raise GuaranteeError(message)
    warn(message, LabelsureWarning)
