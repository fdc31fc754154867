"""The rows to predict, in batches, with their columns as the model knows them."""

import itertools
from argparse import Namespace
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from labelsure._cli.reading import is_arff, refuse_csv_options
from labelsure._contracts.exceptions import LabelsureWarning, warn
from labelsure._contracts.extras import import_extra
from labelsure._estimators.training import is_precomputed
from labelsure._inputs.pairing import in_label_order
from labelsure.datasets._arff import features_of
from labelsure.datasets._arff_syntax import read_contents
from labelsure.datasets._cells import is_words
from labelsure.datasets._features import features
from labelsure.datasets._identifiers import identifier_of
from labelsure.datasets._names import Header, find_columns, probability_names, shown
from labelsure.datasets._sheet import Record, Sheet, texts

_ROWS_PER_BATCH = 4096


class Queries(NamedTuple):
    ids: list[str]
    X: Any
    strata: list[str] | None


def batches(arguments: Namespace, model: Any) -> Iterator[Queries]:
    if not is_arff(arguments.data):
        yield from _csv_batches(arguments, model)
        return
    refuse_csv_options(arguments)
    contents = read_contents(arguments.data, arguments.encoding)
    X, names, ids = features_of(arguments.data, contents, set())
    X = X[:, find_columns(names, _wanted(model, names, arguments.data), arguments.data)]
    ids = ids or [str(row + 1) for row in range(X.shape[0])]
    for top in range(0, len(ids), _ROWS_PER_BATCH):
        rows = slice(top, top + _ROWS_PER_BATCH)
        yield Queries(ids[rows], X[rows], None)


def _wanted(model: Any, available: list[str], path: str, binary: Collection[str] = ()) -> list[str]:
    known, labels = list(getattr(model, "feature_names_in_", ())), model.label_names_
    if is_precomputed(model.estimator):
        find = Header(available).find
        # The columns of the fit are the surest match; the labels' own names serve too.
        if known and set(known).isdisjoint(labels) and None not in map(find, known):
            return list(in_label_order(known, labels))
        is_numbered = labels == tuple(map(str, range(len(labels))))
        if known or not is_numbered or None not in map(find, labels):
            return probability_names(available, labels, path, binary)
    if known:
        return known
    if not hasattr(model, "n_features_in_"):
        raise ValueError("The model was not fitted on a table, so it must be used from Python.")
    others = [name for name in available if name not in labels]
    if len(others) != model.n_features_in_:
        raise ValueError(
            f"The model was fitted without column names, so {path} must have just its "
            f"{model.n_features_in_} columns, in order. Beside any labels, it has {len(others)}."
        )
    warn(
        f"The model was fitted without column names, so it takes these in order: {shown(others)}.",
        LabelsureWarning,
    )
    return others


def _csv_batches(arguments: Namespace, model: Any) -> Iterator[Queries]:
    sheet = Sheet(arguments.data, arguments.encoding)
    blocks = sheet.blocks()
    first = next(blocks)
    identifier = identifier_of(sheet, first, arguments.id)
    stratum = sheet.column(arguments.strata) if arguments.strata else None
    # In a short file, the words of a feature may happen to be distinct.
    known = {name.partition("=")[0].casefold() for name in getattr(model, "feature_names_in_", ())}
    if identifier == 0 and not arguments.id and sheet.names[0].casefold() in known:
        identifier = None
    available = [
        name for j, name in enumerate(sheet.names) if name and j not in (identifier, stratum)
    ]
    names = _wanted(model, available, arguments.data, sheet.binary_columns(first))
    used = known | {name.casefold() for name in [*names, *model.label_names_]}
    if identifier is None and (spare := [n for n in available if n.casefold() not in used]):
        warn(
            f"Rows are numbered from 1. If one of {shown(spare)} identifies them, pass --id.",
            LabelsureWarning,
        )
    numbers = itertools.count(1)
    for block in itertools.chain([first], blocks):
        strata = None
        if stratum is not None:
            strata = texts(block, stratum)
            sheet.require(block, [stratum], np.c_[strata] != "", "is not a stratum")
        ids = (
            [str(next(numbers)) for _ in block] if identifier is None else texts(block, identifier)
        )
        yield Queries(ids, _model_input(model, sheet, block, names), strata)


def _model_input(model: Any, sheet: Sheet, block: list[Record], names: list[str]) -> Any:
    if is_precomputed(model.estimator):
        return sheet.probabilities(block, find_columns(sheet.names, names, sheet.path))
    if hasattr(model, "fitted_on_array_") or not hasattr(model, "feature_names_in_"):
        return features(sheet, block, names)
    # Fitted on a data frame, so its pipeline may pick columns by name, and encode words itself.
    cells: dict[str, Any] = {}
    for name, j in zip(names, find_columns(sheet.names, names, sheet.path), strict=True):
        if is_words(words := texts(block, j)):
            cells[name] = [word or np.nan for word in words]
        else:
            cells[name] = sheet.numbers(block, [j])[:, 0]
    return import_extra("pandas", "frames").DataFrame(cells)
