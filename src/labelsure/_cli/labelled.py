"""Labelled rows from files, with their columns as a fitted model knows them."""

from argparse import Namespace
from typing import Any, NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._cli.queries import as_calibrated, for_top_scores, model_input, wanted_columns
from labelsure._cli.reading import crossed, request, say
from labelsure._estimators.base import CalibratedEstimator
from labelsure._inputs.pairing import Header, shown, stems
from labelsure._inputs.tables import numbered
from labelsure._tables.shapes import Data
from labelsure._training.training import is_precomputed
from labelsure.datasets._arff import is_arff
from labelsure.datasets._formats import read_tables
from labelsure.datasets._scores import in_columns
from labelsure.datasets._table import Matrix


class Labelled(NamedTuple):
    model: CalibratedEstimator
    X: Data
    Y: Data
    keys: dict[str, Data]
    notes: list[str]


def labelled(arguments: Namespace, model: CalibratedEstimator, may_widen: bool = True) -> Labelled:
    """`keys` has the strata, groups and subgroups that were asked for."""
    is_scores = is_precomputed(model.estimator)
    arguments.missing_labels = getattr(model, "missing_labels", None)
    wanted = request(arguments, is_scores)
    if arguments.labels is None and not is_scores and not is_arff(arguments.data):
        first = next(read_tables(arguments.data, arguments.encoding, arguments.columns, "features"))
        if None not in map(first.header.find, model.label_names_):
            wanted = attrs.evolve(wanted, labels=model.label_names_)
    found = wanted.labelled()
    table, labels = found.table, found.labels
    if hasattr(model, "calibration_") and model.calibration_.is_sparse:
        labels = Matrix(sparse.csr_array(labels.values), labels.names)
    tags = labels.shown_names if sparse.issparse(labels.values) else ()
    model = for_top_scores(model, table, may_widen, tags)
    Y = _in_model_order(labels, model.label_names_, table.notes)
    X = model_input(model, table, wanted_columns(model, table, found.rest))
    say(table.notes)
    keys = crossed(arguments, found.texts)
    if "strata" in keys:
        keys["strata"] = as_calibrated(model, keys["strata"])
    return Labelled(model, X, Y, keys, table.notes)


def _in_model_order(labels: Matrix, names: tuple[str, ...], notes: list[str]) -> Any:
    own = labels.shown_names
    if sparse.issparse(labels.values):  # A tag that no row has is simply absent.
        Y, left = in_columns(labels, names)
        lacking = list(names) if left and not Y.nnz else []
    else:
        ways = (list(map(Header(stem).find, names)) for stem in stems(own))
        order = min(ways, key=lambda way: way.count(None))
        if (
            set(order) == {None}
            and len(own) == len(names)
            and numbered(len(own)) in (names, tuple(own))
        ):
            order = list(range(len(own)))
            notes.append("The labels are paired with the model's by the order of their columns.")
        lacking = [name for name, j in zip(names, order, strict=True) if j is None]
        left = [own[j] for j in sorted(set(range(len(own))).difference(order))]
        Y = labels.values[:, np.array([j or 0 for j in order])]
    if lacking:
        raise ValueError(f"The truth has no label {shown(lacking)}. It has {shown(own)}.")
    if left:
        notes.append(f"Left out: the labels {shown(left)}, which the model does not have.")
    return Y
