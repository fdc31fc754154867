"""Labelled rows from files, with their columns as a fitted model knows them."""

import os
from argparse import Namespace
from typing import NamedTuple

import attrs
from scipy import sparse

from labelsure._cli.new_tags import check_new_tags, refuse_renamed
from labelsure._cli.queries import for_top_scores, refuse_cut, refuse_hard_scores
from labelsure._cli.reading import crossed, hierarchy_of, request, say
from labelsure._contracts.exceptions import GuaranteeError
from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.schema import Schema
from labelsure._inputs.pairing import shown
from labelsure._tables.shapes import Data
from labelsure.datasets._arff import is_arff
from labelsure.datasets._formats import read_tables
from labelsure.datasets._labels import with_ancestors
from labelsure.datasets._load import Request
from labelsure.datasets._table import Matrix


class Labelled(NamedTuple):
    model: CalibratedEstimator
    X: Data
    Y: Data
    keys: dict[str, Data]
    notes: list[str]


def labelled(arguments: Namespace, model: CalibratedEstimator, may_widen: bool = True) -> Labelled:
    """`keys` has the strata, groups and subgroups that were asked for."""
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
        refuse_cut(model, table)
    model = for_top_scores(model, table, may_widen, tags)
    Y = model.schema_.truth(labels, table.notes)
    X = model.schema_.align(table, model.schema_.locate(table, found.rest))
    if arguments.command == "audit":
        refuse_hard_scores(model, X, table.path)
    if len(model.schema_.labels) > len(schema.labels):
        refuse_renamed(X, Y, model.label_names_, len(schema.labels))
    if tags:
        check_new_tags(arguments.command, model, labels, Y)
    say(table.notes)
    arguments.groups = arguments.groups if arguments.groups in found.texts else None
    keys = crossed(arguments, found.texts)
    return Labelled(model, X, Y, keys, table.notes)


def _as_at_first(wanted: Request, schema: Schema) -> Request:
    """With the first file's identifier and columns of labels, if this one has them too."""
    role = "probabilities" if schema.is_scores else "features"
    find = next(read_tables(wanted.data, wanted.encoding, wanted.columns, role)).header.find
    if schema.identifier and not wanted.id_column and find(schema.identifier) is not None:
        wanted = attrs.evolve(wanted, id_column=schema.identifier)
    truth = schema.reading.get("labels") or ([] if schema.is_scores else schema.labels)
    if wanted.labels is None and truth and None not in map(find, truth):
        return attrs.evolve(wanted, labels=truth)
    return wanted
