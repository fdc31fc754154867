"""From the files named on the command line to data."""

import itertools
import re
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from labelsure._cli.arguments import BUILT_IN_DATA
from labelsure._contracts.extras import import_extra
from labelsure._estimators.training import is_precomputed
from labelsure._registry.kinds import PRECOMPUTED
from labelsure.datasets import Dataset, load_arff, load_csv, load_digit_segments
from labelsure.datasets._arff import features_of
from labelsure.datasets._arff_syntax import read_contents
from labelsure.datasets._csv import features, identifier_of
from labelsure.datasets._names import Header, find_columns, probability_names
from labelsure.datasets._sheet import Sheet, texts
from labelsure.datasets._text import uncompressed_name

_ROWS_PER_BATCH = 4096


def _is_arff(path: str) -> bool:
    return uncompressed_name(path).suffix.lower() == ".arff"


def _refuse_csv_options(arguments: Namespace) -> None:
    for option in "probabilities", "strata", "groups", "id":
        if getattr(arguments, option, None):
            raise ValueError(f"--{option} needs a CSV file, and {arguments.data} is not one.")


def training_data(arguments: Namespace) -> tuple[Dataset, Any, dict[str, Any]]:
    """The data, the `estimator` to use on it, and its `strata` and `groups`."""
    labels: Any = arguments.labels
    if arguments.probabilities and arguments.classifier:
        raise ValueError("--probabilities come from your own model, so leave --classifier out.")
    if (
        labels is not None
        and not Path(labels).exists()
        and not re.search(r"\.(csv|tsv|xml)$", labels)
    ):
        is_count = _is_arff(arguments.data) and re.fullmatch(r"-?\d+", labels)
        labels = int(labels) if is_count else [name.strip() for name in labels.split(",")]
    columns = {key: name for key in ("strata", "groups") if (name := getattr(arguments, key))}
    if arguments.data == BUILT_IN_DATA:
        _refuse_csv_options(arguments)
        if labels is not None:
            raise ValueError(f"{BUILT_IN_DATA} has its own labels, so leave --labels out.")
        data = load_digit_segments()
    elif _is_arff(arguments.data):
        _refuse_csv_options(arguments)
        data = load_arff(arguments.data, labels, encoding=arguments.encoding)
    elif labels is None:
        Path(arguments.data).stat()  # A missing file is the first thing to say.
        raise ValueError("A CSV file needs --labels: a file of labels, or their columns as a,b,c.")
    else:
        data = load_csv(
            arguments.data,
            labels,
            probabilities=arguments.probabilities,
            id_column=arguments.id,
            text_columns=list(columns.values()),
            encoding=arguments.encoding,
        )
    keys = {key: [text or None for text in data.texts[name]] for key, name in columns.items()}
    return data, PRECOMPUTED if arguments.probabilities else arguments.classifier, keys


class Batch(NamedTuple):
    ids: list[str]
    X: Any
    strata: list[str | None] | None


def batches(arguments: Namespace, model: Any) -> Iterator[Batch]:
    """The rows to predict, with their columns as the model knows them."""
    if not _is_arff(arguments.data):
        yield from _csv_batches(arguments, model)
        return
    _refuse_csv_options(arguments)
    X, names, ids = features_of(
        arguments.data, read_contents(arguments.data, arguments.encoding), set()
    )
    X = X[:, find_columns(names, _wanted(model, names, arguments.data), arguments.data)]
    ids = ids or [str(row + 1) for row in range(X.shape[0])]
    for top in range(0, len(ids), _ROWS_PER_BATCH):
        rows = slice(top, top + _ROWS_PER_BATCH)
        yield Batch(ids[rows], X[rows], None)


def _wanted(model: Any, available: list[str], path: str) -> list[str]:
    known = list(getattr(model, "feature_names_in_", ()))
    if is_precomputed(model.estimator):
        # The columns of the fit are the surest match; the labels' own names serve too.
        if (
            known
            and set(known).isdisjoint(model.label_names_)
            and None not in map(Header(available).find, known)
        ):
            return known
        return probability_names(available, model.label_names_, path)
    if known:
        return known
    others = [name for name in available if name not in model.label_names_]
    if not hasattr(model, "n_features_in_"):
        raise ValueError("The model was not fitted on a table, so it must be used from Python.")
    if len(others) != model.n_features_in_:
        raise ValueError(
            f"The model was fitted without column names, so {path} must have just its "
            f"{model.n_features_in_} features, in order. It has {len(others)}."
        )
    return others


def _csv_batches(arguments: Namespace, model: Any) -> Iterator[Batch]:
    sheet = Sheet(arguments.data, arguments.encoding)
    blocks = sheet.blocks()
    first = next(blocks)
    identifier = identifier_of(sheet, first, arguments.id)
    stratum = sheet.column(arguments.strata) if arguments.strata else None
    available = [
        name for j, name in enumerate(sheet.names) if name and j not in (identifier, stratum)
    ]
    names = _wanted(model, available, arguments.data)
    if identifier == 0 and sheet.id_column(arguments.id) is None:
        # In a short file, the words of a feature may happen to be distinct.
        is_feature = any(name.startswith(f"{sheet.names[0]}=") for name in names)
        identifier = None if is_feature else 0
    done = 0
    for block in itertools.chain([first], blocks):
        if is_precomputed(model.estimator):
            X = sheet.probabilities(block, find_columns(sheet.names, names, arguments.data))
        else:
            X = features(sheet, block, names)
            if hasattr(getattr(model, "classifier_", None), "feature_names_in_"):
                X = import_extra("pandas", "frames").DataFrame(X, columns=names)
        numbers = [str(done + row + 1) for row in range(len(block))]
        done += len(block)
        yield Batch(
            numbers if identifier is None else texts(block, identifier),
            X,
            None if stratum is None else [text or None for text in texts(block, stratum)],
        )
