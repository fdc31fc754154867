"""The rows of a later file, with their columns as a fitted model knows them."""

import itertools
import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._cli.reading import crossed, hierarchy_of, request, say
from labelsure._contracts.exceptions import GuaranteeError, LabelsureWarning
from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._estimators.schema import FEWEST_ROWS_TO_DOUBT, Schema
from labelsure._inputs.pairing import Header, loosely, shown
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Cells, Data
from labelsure.datasets._arff import is_arff, read_arff
from labelsure.datasets._formats import read_tables
from labelsure.datasets._identifiers import identifier_of, with_key
from labelsure.datasets._labels import ancestors, tag_columns, with_ancestors
from labelsure.datasets._load import Request
from labelsure.datasets._long import long_columns, widened
from labelsure.datasets._scores import in_columns, is_graded, refuse_never_scored, refuse_ranked
from labelsure.datasets._table import Matrix, Table, id_names

_CURE = (
    "If a tag was renamed, its rows would count as not having it, so give it its old name. If it "
    "is new, take it out of the file, or fit a new model."
)


class Queries(NamedTuple):
    ids: list[str]
    X: Data
    strata: Data
    groups: list[str] | None
    form: str
    id_parts: dict[str, list[str]]  # The columns of an identifier that has several.


class Known(NamedTuple):
    X: Data
    Y: Data
    keys: dict[str, Data]  # The strata, groups and `by` that were asked for.
    notes: list[str]
    ids: list[str]


def labelled(arguments: Namespace, model: CalibratedEstimator, may_widen: bool = True) -> Known:
    schema, remembered = model.schema_, model.schema_.reading
    arguments.missing_labels = model.missing_labels
    arguments.unknown_value = arguments.unknown_value or remembered.get("unknown_value")
    if arguments.unscored:  # A model that is calibrated again remembers the new choice.
        reading = remembered | {"unscored": arguments.unscored}
        model.schema_ = attrs.evolve(schema, reading=reading)
    arguments.unscored = arguments.unscored or remembered.get("unscored")
    is_cut = _was_cut(model)
    # The first file's groups are used wherever a later one has them too.
    optional = [] if arguments.groups or not schema.groups else [schema.groups]
    arguments.groups = arguments.groups or schema.groups
    optional += [name for name in schema.strata if name in arguments.strata]
    wanted = request(arguments, schema.is_scores)
    wanted = attrs.evolve(wanted, optional_columns=optional, is_cut=is_cut)
    if not wanted.reader.separator and (separator := remembered.get("label_separator")):
        wanted = attrs.evolve(wanted, reader=attrs.evolve(wanted.reader, usual_separator=separator))
    if not is_arff(arguments.data) and os.path.isfile(arguments.data):
        wanted = _as_at_first(wanted, schema)
    found = wanted.labelled()
    if lacking := [name for name in arguments.strata if name not in found.texts]:
        raise GuaranteeError(
            "The model keeps its promise within each stratum, and these files have no column "
            f"{shown(lacking)}. Add it, or name the column of the strata with --strata."
        )
    hierarchy = hierarchy_of(getattr(model, "label_space", None))
    table, labels = found.table, with_ancestors(found.labels, hierarchy)
    arguments.labels = arguments.labels if found.is_joined else None
    if is_cut:
        labels = Matrix(sparse.csr_array(labels.values), labels.names)
    tags = labels.shown_names if sparse.issparse(labels.values) else ()
    if arguments.command != "calibrate":  # There the cut scores take the place of the whole ones.
        _refuse_cut(model, table)
    _take_top_scores(model, table, may_widen, tags)
    Y = model.schema_.truth(labels, table.notes)
    X = model.schema_.align(table, columns := model.schema_.locate(table, found.rest))
    if schema.is_scores:
        refuse_ranked(table, columns, X, Y)
    if arguments.command in ("audit", "compare"):
        _refuse_hard_scores(model, X, table.path)
    if len(model.schema_.labels) > len(schema.labels):
        is_new = np.arange(X.shape[1]) >= len(schema.labels)
        is_listed = np.bincount(X.indices, minlength=X.shape[1]) > 0
        refuse_never_scored(X, Y, model.label_names_, is_new & ~is_listed)
    if tags:
        _check_new_tags(arguments.command, model, labels, Y)
    Y = found.with_unknown(Y)
    say(table.notes)
    arguments.groups = arguments.groups if arguments.groups in found.texts else None
    numbers = map(str, range(1, len(table) + 1))
    ids = list(numbers) if found.identifier is None else table.texts(found.identifier)
    return Known(X, Y, crossed(arguments, found.texts), table.notes, ids)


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
    _refuse_cut(model, first)
    _take_top_scores(model, first, may_widen)
    strata, groups = _key_columns(arguments, first, usual_groups)
    # In a short file, the words of a feature may happen to be distinct.
    schema = model.schema_
    known = {loosely(name.partition("=")[0]) for name in (*schema.columns, *schema.labels)}
    used = [j for j, name in enumerate(first.names) if loosely(name) in known]
    key = arguments.id or _present(first, schema.identifier)
    parts = first.find(own) if len(own := id_names(first.names, key)) > 1 else []
    identifier = parts[0] if parts else identifier_of(first, key, used)
    apart = (identifier, *parts, *strata, *groups)
    rest = [j for j, name in enumerate(first.names) if name and j not in apart]
    names = schema.locate(first, rest)
    if identifier is None and arguments.command == "predict":
        taken = {*used, *tag_columns(first, rest), *map(first.header.find, names)}
        if spare := [first.names[j] for j in rest if j not in taken and not is_graded(first, j)]:
            cure = f"If one of {shown(spare)} identifies them, pass --id."
            warn(f"Rows are numbered from 1. {cure}", LabelsureWarning)
    done = 0
    for block in itertools.chain([first], blocks):
        keys = None
        if strata:
            keys = np.array([block.texts(j) for j in strata], dtype=object).T
            block.require(strata, keys != "", "is not a stratum")
            keys = pd.DataFrame(keys, columns=arguments.strata)
        if group_names := block.texts(groups[0]) if groups else None:
            block.require(groups, np.c_[group_names] != "", "is not a group")
        numbers = map(str, range(done + 1, (done := done + len(block)) + 1))
        ids = list(numbers) if identifier is None else block.texts(identifier)
        X = schema.align(block, names)
        if block is first and arguments.command == "predict":
            _refuse_hard_scores(model, X, block.path)
        id_parts = {block.names[j]: block.texts(j) for j in parts}
        yield Queries(ids, X, keys, group_names, block.form, id_parts)


def _blocks(
    arguments: Namespace, model: CalibratedEstimator, groups: str | None
) -> Iterator[Table]:
    is_scores = model.schema_.is_scores
    if is_arff(arguments.data):
        named = arguments.id or arguments.strata or arguments.groups or groups
        as_columns = bool(is_scores or model.schema_.types or named)
        return iter([read_arff(arguments.data, (), arguments.encoding, as_columns)[0]])
    role = "probabilities" if is_scores else "features"
    known = arguments.id or model.schema_.identifier
    blocks = read_tables(arguments.data, arguments.encoding, arguments.columns, role, known)
    first = next(blocks)
    key = arguments.id or _present(first, known)
    apart = list(itertools.chain(*_key_columns(arguments, first, groups)))
    apart += (parts := first.find(own) if len(own := id_names(first.names, key)) > 1 else [])
    may_be_long = is_scores and len(model.label_names_) > 1
    if may_be_long and (long := long_columns(with_key(first, key), key, apart)):
        table = widened(with_key(Table.joined([first, *blocks]), key), long, [], None)
        if parts:  # The answers carry the parts, and not the column that joins them.
            table = attrs.evolve(table, names=table.names[:-1], columns=table.columns[:-1])
        return iter([table])
    return itertools.chain([first], blocks)


def _key_columns(arguments: Namespace, table: Table, usual_groups: str | None) -> list[list[int]]:
    """The columns of the strata, and that of the groups."""
    if lacking := [name for name in arguments.strata or () if not _present(table, name)]:
        raise ValueError(
            f"{table.path} has no column {shown(lacking)}. Add each row's stratum, since the "
            f"answer depends on it. Its columns are {shown(table.names)}."
        )
    groups = arguments.groups or _present(table, usual_groups)
    return [table.find(own) if own else [] for own in (arguments.strata, groups and [groups])]


def _present(table: Table, name: str | None) -> str | None:
    """A column that the first file had is used wherever a later one has it too."""
    return (
        name if name and None not in map(table.header.find, id_names(table.names, name)) else None
    )


def _as_at_first(wanted: Request, schema: Schema) -> Request:
    """With the first file's identifier and columns of labels, if this one has them too."""
    role = "probabilities" if schema.is_scores else "features"
    key = wanted.id_column or schema.identifier
    first = next(read_tables(wanted.data, wanted.encoding, wanted.columns, role, key))
    wanted = attrs.evolve(wanted, id_column=wanted.id_column or _present(first, schema.identifier))
    truth = schema.reading.get("labels") or ([] if schema.is_scores else schema.labels)
    if wanted.labels is None and truth and None not in map(first.header.find, truth):
        return attrs.evolve(wanted, labels=truth)
    return wanted


def _was_cut(model: CalibratedEstimator) -> bool:
    return hasattr(model, "calibration_") and model.calibration_.is_sparse


def _take_top_scores(
    model: CalibratedEstimator, table: Table, may_widen: bool, true_labels: Sequence[str] = ()
) -> None:
    """A model of top scores gains the labels that are new to it, if it treats labels alike."""
    if not (model.schema_.is_scores and (matrix := table.matrix) and _was_cut(model)):
        return
    if table.form == "long":  # A short file may have every cell of its few labels.
        matrix = table.matrix = Matrix(sparse.csr_array(matrix.values), matrix.names)
    if not (may_widen and sparse.issparse(matrix.values)):
        return
    find = Header(model.label_names_).find
    scored = [matrix.shown_names[j] for j in np.unique(matrix.values.indices).tolist()]
    new = {loosely(name): name for name in [*true_labels, *scored] if find(name) is None}.values()
    is_foreign = scored and all(find(name) is None for name in scored)
    takes_new = calibrated(model).rule.table_form().takes_new_labels and not model.schema_.ancestry
    if new and takes_new and not is_foreign:
        labels, columns = (*model.label_names_, *new), (*model.source_.columns, *new)
        own = (*model.schema_.columns, *new) if model.schema_.columns else ()
        model.source_ = attrs.evolve(model.source_, label_names=labels, columns=columns)
        model.schema_ = attrs.evolve(model.schema_, labels=labels, columns=own)
        model.label_names_, model.n_features_in_ = labels, len(columns)
        if hasattr(model, "feature_names_in_"):
            model.feature_names_in_ = np.array([*model.feature_names_in_, *new], dtype=object)


def _refuse_cut(model: CalibratedEstimator, table: Table) -> None:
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


def _refuse_hard_scores(model: CalibratedEstimator, X: Data, path: object) -> None:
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


def _check_new_tags(command: str, model: CalibratedEstimator, tags: Matrix, Y: Cells) -> None:
    """`calibrate` takes none. An audit takes one only if no label has vanished in its place.

    Those that `fit` left out are not new, nor those that count for their ancestors.
    """
    names, ancestry = model.label_names_, model.schema_.ancestry
    hierarchy = hierarchy_of(getattr(model, "label_space", None))
    known = [*names, *model.schema_.reading.get("left_out", ())]
    known += hierarchy(names) if hierarchy else ()
    lacking = in_columns(tags, list(dict.fromkeys(known)))[1]
    leaves = set(compress(names, ~ancestry.is_parent) if ancestry else names)
    if not (new := [tag for tag in lacking if leaves.isdisjoint(ancestors([tag], hierarchy))]):
        return
    unused = list(compress(model.label_names_, Y.sum(axis=0) == 0))
    never = f", and never the model's {shown(unused)}" if unused else ""
    message = f"The truth has the tags {shown(new)}, which the model lacks{never}. {_CURE}"
    if command == "calibrate" or (command == "audit" and unused):
        raise GuaranteeError(message)
    warn(message, LabelsureWarning)
