"""The rows of a later file, with their columns as a fitted model knows them."""

import itertools
import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._cli.agreement import check_new_tags, refuse_hard_scores, take_top_scores
from labelsure._cli.reading import crossed, hierarchy_of, request, say
from labelsure._data.keys import read_keys
from labelsure._data.pairing import loosely, shown
from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.schema import Schema
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Data
from labelsure.datasets._arff import is_arff, read_arff
from labelsure.datasets._formats import read_tables
from labelsure.datasets._identifiers import identifier_of, with_key
from labelsure.datasets._labels import tag_columns, with_ancestors
from labelsure.datasets._long import long_columns, widened
from labelsure.datasets._scores import is_graded, refuse_never_scored, refuse_ranked
from labelsure.datasets._table import Matrix, Table, id_names


class Queries(NamedTuple):
    ids: list[str]
    X: Data
    strata: Data
    groups: list[str] | None
    form: str
    id_parts: dict[str, list[str]]  # The columns of an identifier that has several.
    identifiers: pd.Index | None  # As pandas would index the rows. None if we numbered them.


class Known(NamedTuple):
    X: Data
    Y: Data
    keys: dict[str, Data]  # The strata, groups and `by` that were asked for.
    notes: list[str]
    ids: list[str]  # Only for `compare`, which pairs two files by them.


def labelled(arguments: Namespace, model: CalibratedEstimator, may_widen: bool = True) -> Known:
    schema, remembered = model.schema_, model.schema_.reading
    arguments.missing_labels = model.missing_labels
    arguments.unknown_value = arguments.unknown_value or remembered.get("unknown_value")
    if arguments.unscored:  # A model that is calibrated again remembers the new choice.
        reading = remembered | {"unscored": arguments.unscored}
        model.schema_ = attrs.evolve(schema, reading=reading)
    arguments.unscored = arguments.unscored or remembered.get("unscored")
    is_cut = hasattr(model, "calibration_") and model.calibration_.is_sparse
    # The first file's groups are used wherever a later one has them too.
    optional = [] if arguments.groups or not schema.groups else [schema.groups]
    arguments.groups = arguments.groups or schema.groups
    optional += [name for name in schema.strata if name in arguments.strata]
    more = {"optional_columns": optional, "usual_separator": remembered.get("label_separator")}
    wanted = request(arguments, schema.is_scores, is_cut=is_cut, **more)
    if not is_arff(arguments.data) and os.path.isfile(arguments.data):
        first = next(_tables(arguments, schema))
        wanted.id_column = arguments.id or _present(first, schema.identifier)
        truth = remembered.get("labels") or ([] if schema.is_scores else schema.labels)
        if wanted.labels is None and truth and None not in map(first.header.find, truth):
            wanted.labels = truth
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
    tags = labels.shown_names if labels.is_sparse else ()
    take_top_scores(model, table, may_widen, tags, arguments.command == "calibrate")
    Y = model.schema_.truth(labels, table.notes)
    X = model.schema_.align(table, columns := model.schema_.locate(table, found.rest))
    if schema.is_scores:
        refuse_ranked(table, columns, X, Y)
    if arguments.command in ("audit", "compare"):
        refuse_hard_scores(model, X, table.path)
    if len(model.schema_.labels) > len(schema.labels):
        is_new = np.arange(X.shape[1]) >= len(schema.labels)
        is_listed = np.bincount(X.indices, minlength=X.shape[1]) > 0
        refuse_never_scored(X, Y, model.label_names_, is_new & ~is_listed)
    if tags:
        check_new_tags(arguments.command, model, labels, Y)
    Y = found.dense(Y) if found.unlabelled.any() else Y
    say(table.notes)
    arguments.groups = arguments.groups if arguments.groups in found.texts else None
    ids = _ids(table, found.identifier) if arguments.command == "compare" else []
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
    take_top_scores(model, first, may_widen)
    strata, groups = _key_columns(arguments, first, usual_groups)
    # In a short file, the words of a feature may happen to be distinct.
    schema = model.schema_
    known = {loosely(name.partition("=")[0]) for name in (*schema.columns, *schema.labels)}
    used = [j for j, name in enumerate(first.names) if loosely(name) in known]
    key = arguments.id or _present(first, schema.identifier)
    parts = first.key_parts(key)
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
        ids = _ids(block, identifier, done)
        done += len(block)
        X = schema.align(block, names)
        if block is first and arguments.command == "predict":
            refuse_hard_scores(model, X, block.path)
        id_parts = {block.names[j]: block.texts(j) for j in parts}
        identifiers = None
        if id_parts:
            identifiers = pd.MultiIndex.from_frame(pd.DataFrame(id_parts))
        elif identifier is not None:
            identifiers = pd.Index(ids, dtype=object, name=block.names[identifier] or None)
        yield Queries(ids, X, keys, group_names, block.form, id_parts, identifiers)


def group_sizes(
    arguments: Namespace, model: CalibratedEstimator, usual_groups: str | None
) -> Counter[str]:
    """The number of rows of each group in the whole file. It is empty if the file has no groups."""
    sizes: Counter[str] = Counter()
    for block in _blocks(arguments, model, usual_groups):
        columns = _key_columns(arguments, block, usual_groups)[1]
        if not columns:
            break
        groups = read_keys(block.texts(columns[0]), len(block), "groups")
        assert groups is not None
        sizes.update(dict(zip(groups.names, np.bincount(groups.index).tolist(), strict=True)))
    return sizes


def _tables(arguments: Namespace, schema: Schema) -> Iterator[Table]:
    role = "probabilities" if schema.is_scores else "features"
    key = arguments.id or schema.identifier
    return read_tables(arguments.data, arguments.encoding, arguments.columns, role, key)


def _ids(table: Table, identifier: int | None, n_before: int = 0) -> list[str]:
    """Rows with no identifier are numbered from 1."""
    if identifier is None:
        return list(map(str, range(n_before + 1, n_before + len(table) + 1)))
    return table.texts(identifier)


def _blocks(
    arguments: Namespace, model: CalibratedEstimator, groups: str | None
) -> Iterator[Table]:
    schema = model.schema_
    if is_arff(arguments.data):
        named = arguments.id or arguments.strata or arguments.groups or groups
        as_columns = bool(schema.is_scores or schema.types or named)
        return iter([read_arff(arguments.data, (), arguments.encoding, as_columns)[0]])
    first = next(blocks := _tables(arguments, schema))
    key = arguments.id or _present(first, schema.identifier)
    apart = [*itertools.chain(*_key_columns(arguments, first, groups)), *first.key_parts(key)]
    may_be_long = schema.is_scores and len(model.label_names_) > 1
    if may_be_long and (long := long_columns(with_key(first, key), key, apart)):
        table = widened(with_key(Table.joined([first, *blocks]), key), long, [], None)
        if first.key_parts(key):  # The answers carry the parts, and not the column that joins them.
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
    is_there = name and None not in map(table.header.find, id_names(table.names, name))
    return name if is_there else None
