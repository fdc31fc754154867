"""From the files named on the command line to labelled rows."""

import re
import sys
from argparse import Namespace
from typing import Any

import pandas as pd

from labelsure._cli.arguments import BUILT_IN_DATA, names
from labelsure._estimators.base import CalibratedEstimator
from labelsure._plugins.components import make_component
from labelsure._plugins.kinds import HIERARCHY, KINDS, PRECOMPUTED, TEXT_CLASSIFIER
from labelsure._tables.shapes import Component, Data
from labelsure.datasets import Dataset, load_digit_segments, load_hierarchy
from labelsure.datasets._arff import is_arff
from labelsure.datasets._files import as_dataset
from labelsure.datasets._labels import ParentsOf
from labelsure.datasets._load import Request, is_file

_REMEMBERED = ("label_separator", "unknown_value", "unscored")


def say(notes: list[str]) -> None:
    for note in notes:
        print(f"labelsure: {note}", file=sys.stderr)


def read_hierarchy(arguments: Namespace) -> None:
    """Turn the two flags for a hierarchy into the label space."""
    path, separator = arguments.hierarchy, arguments.hierarchy_separator
    if path is None and separator is None:
        return
    if None not in (path, separator) or arguments.label_space not in (None, HIERARCHY):
        raise ValueError("Give only one of --hierarchy, --hierarchy-separator and --label-space.")
    parents = None if path is None else load_hierarchy(path, encoding=arguments.encoding)
    space = make_component("label_space", HIERARCHY)
    arguments.label_space = space.set_params(parents=parents, separator=separator)


def hierarchy_of(space: Component) -> ParentsOf | None:
    return getattr(make_component("label_space", space), "hierarchy", None) if space else None


def request(arguments: Namespace, probabilities: bool, **more: Any) -> Request:
    labels: Any = arguments.labels
    if labels is not None and not is_file(labels):
        is_count = is_arff(arguments.data) and re.fullmatch(r"-?\d+", labels)
        labels = int(labels) if is_count else names(labels)
    return Request(
        data=arguments.data,
        labels=labels,
        probabilities=probabilities,
        features=getattr(arguments, "features", None),
        columns=arguments.columns,
        label_separator=arguments.label_separator,
        label_columns=arguments.label_columns,
        id_column=arguments.id,
        text_columns=[name for own in _key_columns(arguments).values() for name in own],
        missing_labels=arguments.missing_labels or "refuse",
        unknown_values=arguments.unknown_value or [],
        unscored=arguments.unscored,
        encoding=arguments.encoding,
        **more,
    )


def _key_columns(arguments: Namespace) -> dict[str, list[str]]:
    groups = [arguments.groups] if arguments.groups else []
    return {"strata": arguments.strata, "groups": groups, "by": getattr(arguments, "by", [])}


def crossed(arguments: Namespace, texts: dict[str, list[str]]) -> dict[str, Any]:
    """The `strata`, `groups` and `by` that were asked for, each with a column per name."""

    def cells(key: str, name: str) -> list[str | None]:
        if key != "by":
            return [text or None for text in texts[name]]
        start = f"{name} " if len(set(arguments.by)) == 1 else ""
        return [start + (text or "not given") for text in texts[name]]

    return {
        key: pd.DataFrame({name: cells(key, name) for name in columns}, dtype=object)
        for key, columns in _key_columns(arguments).items()
        if columns
    }


def training_data(
    arguments: Namespace, *models: CalibratedEstimator
) -> tuple[Dataset, dict[str, Data], dict[str, Any]]:
    """The data, its `strata` and `groups`, and what a schema keeps. It suits the models to it."""
    if arguments.probabilities and arguments.classifier:
        raise ValueError("--probabilities come from your own model, so leave --classifier out.")
    if arguments.data != BUILT_IN_DATA:
        hierarchy = hierarchy_of(arguments.label_space)
        wanted = request(arguments, arguments.probabilities, hierarchy=hierarchy)
        data = as_dataset(wanted, found := wanted.labelled())
        if data.parents and not hierarchy:
            source = arguments.labels if is_file(arguments.labels) else arguments.data
            data.notes.append(
                f"The hierarchy in {source} is not used, so answers may contradict it. To keep to "
                f"it, add --hierarchy {source}."
            )
        reading = {flag: getattr(arguments, flag) for flag in _REMEMBERED} | {"labels": found.truth}
        reading["left_out"] = sorted(set(found.labels.shown_names) - set(data.label_names))
        key = None if found.identifier is None else found.table.names[found.identifier]
        facts = {"identifier": key or None, "reading": reading}
    else:
        for option in "labels", "probabilities", "strata", "groups", "id", "features", "columns":
            if getattr(arguments, option):
                raise ValueError(f"{BUILT_IN_DATA} is built in, so leave --{option} out.")
        data, facts = load_digit_segments(), {}
    say(data.notes)
    estimator = PRECOMPUTED if arguments.probabilities else arguments.classifier
    for model in models:
        model.estimator = estimator
        # The defaults of RAkEL's members need a forest, which takes neither scores nor text.
        suits_forest = not hasattr(data.X, "columns") and estimator != PRECOMPUTED
        if hasattr(model, "aggregator") and not suits_forest:
            model.estimator = estimator or TEXT_CLASSIFIER
            if not arguments.measure:
                model.measure = KINDS["measure"].default
    return data, crossed(arguments, data.texts), facts
