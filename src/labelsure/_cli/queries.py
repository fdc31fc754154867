"""The rows of a file, with their columns as a fitted model knows them."""

import copy
import itertools
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._contracts.exceptions import GuaranteeError, LabelsureWarning
from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._estimators.schema import FEWEST_ROWS_TO_DOUBT
from labelsure._inputs.pairing import Header, loosely, shown
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Data
from labelsure._training.training import is_precomputed
from labelsure.datasets._arff import is_arff, read_arff
from labelsure.datasets._formats import read_tables
from labelsure.datasets._identifiers import identifier_of
from labelsure.datasets._labels import tag_columns
from labelsure.datasets._long import long_columns, widened
from labelsure.datasets._scores import is_graded
from labelsure.datasets._table import Matrix, Table


class Queries(NamedTuple):
    ids: list[str]
    X: Data
    strata: Data
    groups: list[str] | None
    model: CalibratedEstimator
    form: str


def batches(
    arguments: Namespace,
    model: CalibratedEstimator,
    at_once: bool = False,
    may_widen: bool = True,
    usual_groups: str | None = None,
) -> Iterator[Queries]:
    """`usual_groups` names the column of groups, if no flag does and the file has it."""
    blocks = _blocks(arguments, model, usual_groups)
    first = Table.joined(list(blocks)) if at_once else next(blocks)
    refuse_cut(model, first)
    model = for_top_scores(model, first, may_widen)
    strata = first.find(arguments.strata) if arguments.strata else []
    groups = _group_column(arguments, first, usual_groups)
    # In a short file, the words of a feature may happen to be distinct.
    schema = model.schema_
    known = {loosely(name.partition("=")[0]) for name in (*schema.columns, *schema.labels)}
    used = [j for j, name in enumerate(first.names) if loosely(name) in known]
    remembered = (
        schema.identifier if first.header.find(schema.identifier or "") is not None else None
    )
    identifier = identifier_of(first, arguments.id or remembered, used)
    rest = [
        j for j, name in enumerate(first.names) if name and j not in (identifier, *strata, *groups)
    ]
    names = schema.locate(first, rest)
    if identifier is None and arguments.command == "predict":
        taken = {*used, *tag_columns(first, rest), *map(first.header.find, names)}
        if spare := [first.names[j] for j in rest if j not in taken and not is_graded(first, j)]:
            message = (
                f"Rows are numbered from 1. If one of {shown(spare)} identifies them, pass --id."
            )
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
        X = schema.align(block, names)
        if block is first and arguments.command == "predict":
            refuse_hard_scores(model, X, block.path)
        yield Queries(
            ids,
            X,
            keys,
            block.texts(groups[0]) if groups else None,
            model,
            block.form,
        )


def _group_column(arguments: Namespace, table: Table, usual: str | None) -> list[int]:
    name = arguments.groups or (usual if usual and table.header.find(usual) is not None else None)
    return table.find([name]) if name else []


def _blocks(
    arguments: Namespace, model: CalibratedEstimator, groups: str | None
) -> Iterator[Table]:
    is_scores = is_precomputed(model.estimator)
    if is_arff(arguments.data):
        named = arguments.id or arguments.strata or arguments.groups or groups
        as_columns = bool(is_scores or model.schema_.types or named)
        return iter([read_arff(arguments.data, (), arguments.encoding, as_columns)[0]])
    role = "probabilities" if is_scores else "features"
    blocks = read_tables(arguments.data, arguments.encoding, arguments.columns, role)
    first = next(blocks)
    strata = first.find(arguments.strata) if arguments.strata else []
    apart = [*strata, *_group_column(arguments, first, groups)]
    may_be_long = is_scores and len(model.label_names_) > 1
    known = model.schema_.identifier
    key = arguments.id or (known if known in first.names else None)
    if may_be_long and (long := long_columns(first, key, apart)):
        return iter([widened(Table.joined([first, *blocks]), long, [], None)])
    return itertools.chain([first], blocks)


def refuse_cut(model: CalibratedEstimator, table: Table) -> None:
    """A file of top scores cannot be answered with thresholds that were found on all scores."""
    if not (model.schema_.is_scores and table.matrix and sparse.issparse(table.matrix.values)):
        return
    was_whole = hasattr(model, "calibration_") and not model.calibration_.is_sparse
    if was_whole and table.matrix.values.nnz < len(table) * len(model.schema_.labels):
        raise GuaranteeError(
            f"{table.path} leaves out some scores, and the model was calibrated on all of them. "
            "They would count as 0, which voids the promise. Give all the scores, or fit on a "
            "file that is cut in the same way."
        )


def refuse_hard_scores(model: CalibratedEstimator, X: Data, path: object) -> None:
    """Only 0 and 1, where the calibration rows were graded, is the truth or a rounded answer."""
    if not (model.schema_.is_scores and hasattr(model, "calibration_")):
        return
    gaps, spread = model.calibration_.gaps, model.calibration_.mix.get("least sure")
    was_graded = gaps.fewest == len(model.schema_.labels) and not gaps.has_blank
    if spread and not getattr(model, "recalibrator", None):  # That would grade hard scores too.
        was_graded |= bool(np.median(spread.edges[0]) > 0)
    cells = X.data if sparse.issparse(X) else np.asarray(X)
    if was_graded and X.shape[0] >= FEWEST_ROWS_TO_DOUBT and cells.any() and not (cells % 1).any():
        raise GuaranteeError(
            f"The scores in {path} hold only 0 and 1, and the model was calibrated on graded ones. "
            "They may be the true labels, or rounded. Give the probabilities instead."
        )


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
    find = Header(model.label_names_).find
    scored = [matrix.shown_names[j] for j in np.unique(matrix.values.indices).tolist()]
    new = {loosely(name): name for name in [*true_labels, *scored] if find(name) is None}
    is_foreign = scored and all(find(name) is None for name in scored)
    takes_new = calibrated(model).rule.table_form().takes_new_labels and not model.schema_.ancestry
    if may_widen and new and was_sparse and not is_foreign and takes_new:
        return with_more_labels(model, list(new.values()))
    return model


def with_more_labels(model: CalibratedEstimator, names: Sequence[str]) -> CalibratedEstimator:
    """A copy that also answers for these labels, which no row that it has seen had a score for."""
    wider = copy.copy(model)
    wider.label_names_ = (*model.label_names_, *names)
    columns = (*model.source_.columns, *names)
    wider.source_ = attrs.evolve(model.source_, label_names=wider.label_names_, columns=columns)
    own = (*model.schema_.columns, *names) if model.schema_.columns else ()
    wider.schema_ = attrs.evolve(model.schema_, labels=wider.label_names_, columns=own)
    wider.n_features_in_ = len(columns)
    if hasattr(model, "feature_names_in_"):
        wider.feature_names_in_ = np.array([*model.feature_names_in_, *names], dtype=object)
    return wider
