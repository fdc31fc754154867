"""From the files named on the command line to the rows that train a model."""

import re
import sys
from argparse import Namespace
from copy import copy
from typing import Any, NamedTuple

import attrs
import pandas as pd
from scipy import sparse

from labelsure._cli.argument_types import names
from labelsure._cli.embeddings import with_embeddings
from labelsure._cli.shared_options import BUILT_IN_DATA
from labelsure._data.embeddings import parted, with_features
from labelsure._data.finished_table import FinishedTable, refuse_finished
from labelsure._data.left_out import read_ignored
from labelsure._data.pairing import match_columns
from labelsure._data.schema import UNCHOSEN
from labelsure._estimators.base import CalibratedEstimator
from labelsure._plugins.components import make_component
from labelsure._plugins.kinds import HIERARCHY, KINDS, PRECOMPUTED, TEXT_CLASSIFIER
from labelsure._tables.shapes import Data
from labelsure.datasets import Dataset, load_digit_segments, load_hierarchy
from labelsure.datasets._arff import is_arff
from labelsure.datasets._files import load
from labelsure.datasets._labels import ParentsOf
from labelsure.datasets._request import Request, is_file
from labelsure.datasets._table import NEW_SCALE, PROBABILITIES

_REMEMBERED_FLAGS = ("label_separator", "unknown_value", "unscored")
_FLAGS_FOR_FILES = (
    "labels",
    "probabilities",
    "strata",
    "groups",
    "id",
    "features",
    "columns",
    "ignore",
    "embeddings",
)


class TrainingData(NamedTuple):
    data: Dataset
    keys: dict[str, Data]  # The strata, the groups and `train_on`, if they were asked for.
    file_facts: dict[str, Any]  # The fields of the model's schema that only the files can tell.


def say(notes: list[str]) -> None:
    for note in notes:
        print(f"labelsure: {note}", file=sys.stderr)


def read_hierarchy(arguments: Namespace) -> None:
    """Turn the two flags for a hierarchy into the label space."""
    path = arguments.hierarchy
    separator = arguments.hierarchy_separator
    if path is None and separator is None:
        return
    if None not in (path, separator) or arguments.label_space not in (None, HIERARCHY):
        raise ValueError("Give only one of --hierarchy, --hierarchy-separator and --label-space.")
    parents = None if path is None else load_hierarchy(path, encoding=arguments.encoding)
    space = make_component("label_space", HIERARCHY)
    arguments.label_space = space.set_params(parents=parents, separator=separator)


def hierarchy_of(label_space: object) -> ParentsOf | None:
    if not label_space:
        return None
    return getattr(make_component("label_space", label_space), "hierarchy", None)


def request_of(arguments: Namespace, probabilities: bool) -> Request:
    labels = arguments.labels
    if labels is not None and not is_file(labels):
        is_count = is_arff(arguments.data) and re.fullmatch(r"-?\d+", labels)
        labels = int(labels) if is_count else names(labels)

    text_columns = []
    for columns in _key_columns(arguments).values():
        text_columns += columns
    return Request(
        data=arguments.data,
        labels=labels,
        probabilities=probabilities,
        features=getattr(arguments, "features", None),
        columns=arguments.columns,
        label_separator=arguments.label_separator,
        label_columns=arguments.label_columns,
        id_column=arguments.id,
        text_columns=text_columns,
        ignore_columns=arguments.ignore,
        missing_labels=arguments.missing_labels or "refuse",
        unknown_values=arguments.unknown_value or [],
        unscored=arguments.unscored,
        encoding=arguments.encoding,
    )


def _key_columns(arguments: Namespace) -> dict[str, list[str]]:
    groups = [arguments.groups] if arguments.groups else []
    return {"strata": arguments.strata, "groups": groups, "by": getattr(arguments, "by", [])}


def key_frames(
    arguments: Namespace, texts: dict[str, list[str]], index: pd.Index
) -> dict[str, pd.DataFrame]:
    """The `strata`, `groups` and `by` that were asked for, each as named columns."""
    frames = {}
    for key, column_names in _key_columns(arguments).items():
        columns: dict[str, list[str | None]] = {}
        for name in column_names:
            if key == "by":
                # Several columns get their names in a report when they are crossed.
                title = f"{name} " if len(set(column_names)) == 1 else ""
                columns[name] = [title + (text or "not given") for text in texts[name]]
            else:
                columns[name] = [text or None for text in texts[name]]
        if columns:
            frames[key] = pd.DataFrame(columns, index, dtype=object)
    return frames


def training_data(arguments: Namespace, *models: CalibratedEstimator) -> TrainingData:
    """The rows as a user would give them in Python. It gives the models a classifier that suits."""
    if arguments.probabilities and arguments.classifier:
        raise ValueError("--probabilities come from your own model, so leave --classifier out.")
    if arguments.data == BUILT_IN_DATA:
        training = _built_in_data(arguments)
    else:
        # With no model, the rows are for `certify`, which takes scores on any scale.
        training = _from_files(arguments, PROBABILITIES if models else NEW_SCALE)
    if models:
        refuse_finished(training.data.Y)
    say(training.data.notes)
    taught = taught_rows(arguments, training.data.label_names)
    if taught is not None:
        training.keys["train_on"] = taught

    has_text = isinstance(training.data.X, pd.DataFrame) and not arguments.probabilities
    for model in models:
        _set_classifier(arguments, model, has_text)
    return training


def taught_rows(arguments: Namespace, label_names: list[str]) -> tuple[Data, ...] | None:
    """Those of --train-on, which are read with the same flags as the fair rows."""
    if not getattr(arguments, "train_on", None):
        if getattr(arguments, "train_embeddings", None):
            raise ValueError("--train-embeddings are for the rows of --train-on, so give that too.")
        return None
    if bool(arguments.embeddings) != bool(arguments.train_embeddings):
        raise ValueError(
            "With --train-on, give both --embeddings and --train-embeddings, or neither."
        )

    arguments = copy(arguments)
    arguments.data, arguments.labels = arguments.train_on
    arguments.embeddings = arguments.train_embeddings
    arguments.strata = []
    data, keys, _ = _from_files(arguments, NEW_SCALE, only_teach=True)
    say(data.notes)

    X, Y = data.X, data.Y
    finished = Y if isinstance(Y, FinishedTable) else None
    if finished:
        Y = finished.tags
    if sparse.issparse(Y) and data.label_names != label_names:
        # Sparse tables have no names, by which their columns could be matched later.
        order = match_columns(data.label_names, label_names, "--train-on")
        scores, features = parted(X)
        X = with_features(scores[:, order], features)
        Y = Y[:, order]
    if finished:
        Y = FinishedTable(Y, finished.roles)
    if "groups" in keys:
        return X, Y, keys["groups"]
    return X, Y


def _built_in_data(arguments: Namespace) -> TrainingData:
    for flag in _FLAGS_FOR_FILES:
        if getattr(arguments, flag):
            raise ValueError(f"{BUILT_IN_DATA} is built in, so leave --{flag} out.")
    return TrainingData(load_digit_segments(), {}, {})


def _from_files(arguments: Namespace, scale: str, only_teach: bool = False) -> TrainingData:
    hierarchy = hierarchy_of(arguments.label_space)
    request = request_of(arguments, arguments.probabilities)
    loaded = load(attrs.evolve(request, hierarchy=hierarchy, scale=scale, only_teach=only_teach))
    data = loaded.dataset
    rows = loaded.rows
    if data.parents and not hierarchy:
        source = arguments.labels if is_file(arguments.labels) else arguments.data
        data.notes.append(
            f"The hierarchy in {source} is not used, so answers may contradict it. To keep to "
            f"it, add --hierarchy {source}."
        )

    reading = {flag: getattr(arguments, flag) for flag in _REMEMBERED_FLAGS}
    reading["labels"] = rows.truth_columns
    reading["tag_columns"] = rows.tag_columns
    reading[UNCHOSEN] = sorted(loaded.unchosen)
    id_name = "" if rows.identifier is None else rows.table.names[rows.identifier]
    file_facts = {
        "identifier": id_name or None,
        "reading": reading,
        "ignored": read_ignored(arguments.ignore),
    }

    index = rows.index
    data = _as_frames(data, index, arguments.probabilities)
    X = with_embeddings(arguments, data.X, rows.table, index, arguments.id, arguments.probabilities)
    Y = data.Y if rows.roles is None else FinishedTable(data.Y, rows.roles)
    data = attrs.evolve(data, X=X, Y=Y)
    return TrainingData(data, key_frames(arguments, data.texts, index), file_facts)


def _as_frames(data: Dataset, index: pd.Index, are_scores: bool) -> Dataset:
    """With X and Y indexed by the rows' identifiers, unless they are sparse.

    Features that are all numbers stay an array, so that the classifier also takes arrays later.
    """
    X = data.X
    if isinstance(X, pd.DataFrame):
        X = X.set_axis(index)
    elif are_scores and not sparse.issparse(X):
        X = pd.DataFrame(X, index, data.label_names[: X.shape[1]], copy=False)
    Y = data.Y
    if not sparse.issparse(Y):
        Y = pd.DataFrame(Y, index, data.label_names, copy=False)
    return attrs.evolve(data, X=X, Y=Y)


def _set_classifier(arguments: Namespace, model: CalibratedEstimator, has_text: bool) -> None:
    model.estimator = PRECOMPUTED if arguments.probabilities else arguments.classifier
    # The defaults of RAkEL's members need a forest, which takes neither scores nor text.
    if hasattr(model, "aggregator") and (has_text or model.estimator == PRECOMPUTED):
        model.estimator = model.estimator or TEXT_CLASSIFIER
        if not arguments.measure:
            model.measure = KINDS["measure"].default
