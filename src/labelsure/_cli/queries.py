"""The rows of a file, with their columns as a fitted model knows them."""

import itertools
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._contracts.exceptions import GuaranteeWarning, LabelsureWarning
from labelsure._estimators.access import kind_of, with_more_labels
from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.table_form import table_form_of
from labelsure._inputs.keys import read_keys
from labelsure._inputs.pairing import Header, in_label_order, loosely, shown
from labelsure._inputs.tables import numbered
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Data
from labelsure._training.training import is_precomputed
from labelsure.datasets._arff import is_arff, read_arff
from labelsure.datasets._cells import is_words
from labelsure.datasets._features import read_features
from labelsure.datasets._formats import read_tables
from labelsure.datasets._identifiers import identifier_of
from labelsure.datasets._labels import tag_columns
from labelsure.datasets._long import long_columns, widened
from labelsure.datasets._scores import (
    in_columns,
    matrix_probabilities,
    probability_names,
    read_probabilities,
)
from labelsure.datasets._table import Matrix, Table, find_columns


class Queries(NamedTuple):
    ids: list[str]
    X: Data
    strata: Data
    groups: list[str] | None
    model: CalibratedEstimator
    form: str


def batches(
    arguments: Namespace, model: CalibratedEstimator, at_once: bool = False, may_widen: bool = True
) -> Iterator[Queries]:
    blocks = _blocks(arguments, model)
    first = Table.joined(list(blocks)) if at_once else next(blocks)
    model = for_top_scores(model, first, may_widen)
    strata = first.find(arguments.strata) if arguments.strata else []
    groups = first.find([arguments.groups]) if getattr(arguments, "groups", None) else []
    # In a short file, the words of a feature may happen to be distinct.
    known = {loosely(name.partition("=")[0]) for name in getattr(model, "feature_names_in_", ())}
    known |= set(map(loosely, model.label_names_))
    used = [j for j, name in enumerate(first.names) if loosely(name) in known]
    identifier = identifier_of(first, arguments.id, used)
    rest = [
        j for j, name in enumerate(first.names) if name and j not in (identifier, *strata, *groups)
    ]
    names = wanted_columns(model, first, rest)
    used += tag_columns(first, rest)
    spare = [first.names[j] for j in rest if j not in used and first.names[j] not in names]
    if identifier is None and spare and arguments.command == "predict":
        message = f"Rows are numbered from 1. If one of {shown(spare)} identifies them, pass --id."
        warn(message, LabelsureWarning)
    done = 0
    for block in itertools.chain([first], blocks):
        keys = None
        if strata:
            keys = np.array([block.texts(j) for j in strata], dtype=object).T
            block.require(strata, keys != "", "is not a stratum")
            keys = pd.DataFrame(keys, columns=arguments.strata)
        if groups:
            block.require(groups, np.c_[block.texts(groups[0])] != "", "is not a group")
        numbers = map(str, range(done + 1, (done := done + len(block)) + 1))
        ids = list(numbers) if identifier is None else block.texts(identifier)
        yield Queries(
            ids,
            model_input(model, block, names),
            as_calibrated(model, keys),
            block.texts(groups[0]) if groups else None,
            model,
            block.form,
        )


def _blocks(arguments: Namespace, model: CalibratedEstimator) -> Iterator[Table]:
    is_scores = is_precomputed(model.estimator)
    if is_arff(arguments.data):
        has_types = hasattr(model, "feature_types_")
        as_columns = bool(is_scores or has_types or arguments.id or arguments.strata)
        return iter([read_arff(arguments.data, (), arguments.encoding, as_columns)[0]])
    role = "probabilities" if is_scores else "features"
    blocks = read_tables(arguments.data, arguments.encoding, arguments.columns, role)
    first = next(blocks)
    apart = [*arguments.strata, *filter(None, [getattr(arguments, "groups", None)])]
    strata = first.find(apart) if apart else []
    may_be_long = is_scores and len(model.label_names_) > 1
    if may_be_long and (long := long_columns(first, arguments.id, strata)):
        return iter([widened(Table.joined([first, *blocks]), long, [], None)])
    return itertools.chain([first], blocks)


def for_top_scores(
    model: CalibratedEstimator, table: Table, may_widen: bool, true_labels: Sequence[str] = ()
) -> Any:
    """The model for a file that has only each row's top scores, perhaps of labels new to it."""
    if not (matrix := table.matrix) or not is_precomputed(model.estimator):
        return model
    was_sparse = hasattr(model, "calibration_") and model.calibration_.is_sparse
    if was_sparse and table.form == "long":  # A short file may have every cell of its few labels.
        matrix = table.matrix = Matrix(sparse.csr_array(matrix.values), matrix.names)
    if not sparse.issparse(matrix.values):
        return model
    if not was_sparse and matrix.values.nnz < matrix.values.shape[0] * len(model.label_names_):
        warn(
            f"{table.path} leaves out some scores, which count as 0, and the model was calibrated "
            "on all of them. The guarantee may not hold: calibrate on a file cut in the same way.",
            GuaranteeWarning,
        )
    find = Header(model.label_names_).find
    scored = [matrix.shown_names[j] for j in np.unique(matrix.values.indices).tolist()]
    new = {loosely(name): name for name in [*true_labels, *scored] if find(name) is None}
    is_foreign = scored and all(find(name) is None for name in scored)
    takes_new = table_form_of(kind_of(model)).takes_new_labels
    if may_widen and new and was_sparse and not is_foreign and takes_new:
        return with_more_labels(model, list(new.values()))
    return model


def as_calibrated(model: CalibratedEstimator, strata: Data) -> Any:
    """Crossed strata by name or, if the model got them with no names, in its order."""
    if strata is None or not hasattr(model, "calibration_"):
        return strata

    def known(form: Any) -> int:
        keys = read_keys(form[:1000], len(form[:1000]), "strata")
        return len(model.calibration_.calibrators.keys() & (keys.names if keys else ()))

    orders = itertools.permutations(range(strata.shape[1]))
    return max([strata, *(strata.to_numpy()[:, order] for order in orders)], key=known)


def wanted_columns(model: CalibratedEstimator, table: Table, rest: list[int]) -> list[str]:
    known, labels = list(getattr(model, "feature_names_in_", ())), list(model.label_names_)
    matrix, is_scores = table.matrix, is_precomputed(model.estimator)
    available = matrix.shown_names if matrix else [table.names[j] for j in rest]
    if matrix and sparse.issparse(matrix.values) and (is_scores or (known and not matrix.names)):
        return labels if is_scores else known
    if is_scores and not (matrix and not matrix.names):
        find = Header(available).find
        # The columns of the fit are the surest match; the labels' own names serve too.
        if known and set(known).isdisjoint(labels) and None not in map(find, known):
            return known if hasattr(model, "fitted_on_array_") else [*in_label_order(known, labels)]
        is_numbered = tuple(labels) == numbered(len(labels))
        if known or not is_numbered or None not in map(find, labels):
            binary = {table.names[j] for j in rest if table.is_binary(j)}
            found = probability_names(available, labels, table.path, binary)
            if lacking := [name for j, name in enumerate(labels) if j not in found]:
                find_columns(available, lacking, table.path)
            return list(found.values())
    if known and not (matrix and not matrix.names and known != available):
        return known
    if not hasattr(model, "n_features_in_"):
        if len(texts := [j for j in rest if is_words(table.sample(j))]) == 1:
            return [table.names[texts[0]]]
        raise ValueError("The model was not fitted on a table, so it must be used from Python.")
    others = [name for name in available if matrix or name not in labels]
    lacks = f"{table.path} has no" if known else "The model was fitted without"
    if len(others) != model.n_features_in_:
        raise ValueError(
            f"{lacks} column names, so {table.path} must have just the model's "
            f"{model.n_features_in_} columns, in order. Beside any labels, it has {len(others)}."
        )
    taken = f"reads them as {shown(known)}" if known else f"takes these in order: {shown(others)}"
    warn(f"{lacks} column names, so {'the model' if known else 'it'} {taken}.", LabelsureWarning)
    return others


def model_input(model: CalibratedEstimator, table: Table, names: list[str]) -> Any:
    is_scores = is_precomputed(model.estimator)
    if table.matrix:
        X = _from_matrix(table, table.matrix, names, is_scores)
        return matrix_probabilities(table, X) if is_scores else X
    if is_scores:
        P = read_probabilities(table, table.find(names))
        if hasattr(model, "fitted_on_array_") or not hasattr(model, "feature_names_in_"):
            return P
        return pd.DataFrame(P, columns=model.source_.columns)
    if not hasattr(model, "n_features_in_"):
        return table.texts(table.find(names)[0])
    if hasattr(model, "fitted_on_array_") or not hasattr(model, "feature_names_in_"):
        return read_features(table, dict.fromkeys(names, "number"), False)
    # Fitted on a data frame, so its pipeline may pick columns by name, and encode words itself.
    types = getattr(model, "feature_types_", None) or [
        "words" if is_words(table.distinct(j)) else "number" for j in table.find(names)
    ]
    return read_features(table, dict(zip(names, types, strict=True)), True)


def _from_matrix(table: Table, matrix: Matrix, names: list[str], is_scores: bool) -> Any:
    if not sparse.issparse(matrix.values) or (matrix.names and not is_scores):
        return matrix.values[:, find_columns(matrix.shown_names, names, table.path)]
    X, unknown = in_columns(matrix, names)
    if unknown and not X.nnz:
        find_columns(matrix.shown_names, names, table.path)
    if unknown:
        warn(f"{table.path}: the model does not know {shown(unknown)}.", LabelsureWarning)
    return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
