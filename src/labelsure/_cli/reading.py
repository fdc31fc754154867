"""From the files named on the command line to labelled rows."""

import re
import sys
from argparse import Namespace
from typing import Any

import attrs
import pandas as pd

from labelsure._cli.arguments import BUILT_IN_DATA, names
from labelsure._registry.components import make_component
from labelsure._registry.kinds import HIERARCHY, PRECOMPUTED
from labelsure._tables.shapes import Component, Data
from labelsure.datasets import Dataset, load_digit_segments, load_hierarchy
from labelsure.datasets._arff import is_arff
from labelsure.datasets._files import request_for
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


def request(arguments: Namespace, probabilities: bool) -> Request:
    labels: Any = arguments.labels
    if labels is not None and not is_file(labels):
        is_count = is_arff(arguments.data) and re.fullmatch(r"-?\d+", labels)
        labels = int(labels) if is_count else names(labels)
    return request_for(
        data=arguments.data,
        labels=labels,
        probabilities=probabilities,
        features=getattr(arguments, "features", None),
        columns=arguments.columns,
        label_separator=arguments.label_separator,
        label_columns=arguments.label_columns,
        id_column=arguments.id,
        text_columns=[
            *arguments.strata,
            *filter(None, [arguments.groups]),
            *getattr(arguments, "by", ()),
        ],
        missing_labels=arguments.missing_labels or "refuse",
        unknown_values=arguments.unknown_value or [],
        unscored=arguments.unscored,
        encoding=arguments.encoding,
    )


def crossed(arguments: Namespace, texts: dict[str, list[str]]) -> dict[str, Any]:
    """The `strata`, `groups` and `by` that were asked for, each with a column per name."""
    named = {"strata": arguments.strata, "groups": list(filter(None, [arguments.groups]))}
    keys = {
        key: {name: [text or None for text in texts[name]] for name in named[key]} for key in named
    }
    by = {
        name: [text or "not given" for text in texts[name]] for name in getattr(arguments, "by", ())
    }
    keys["by"] = {
        name: [f"{name} {text}" for text in own] if len(by) == 1 else [*own]
        for name, own in by.items()
    }
    return {key: pd.DataFrame(columns, dtype=object) for key, columns in keys.items() if columns}


def training_data(
    arguments: Namespace,
) -> tuple[Dataset, Component, dict[str, Data], dict[str, Any]]:
    """The data, the `estimator` for it, its `strata` and `groups`, and what a schema keeps."""
    if arguments.probabilities and arguments.classifier:
        raise ValueError("--probabilities come from your own model, so leave --classifier out.")
    if arguments.data != BUILT_IN_DATA:
        wanted = request(arguments, arguments.probabilities)
        wanted = attrs.evolve(wanted, hierarchy=hierarchy_of(arguments.label_space))
        data = wanted.dataset(found := wanted.labelled())
        if data.parents and not wanted.hierarchy:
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
    return data, estimator, crossed(arguments, data.texts), facts
