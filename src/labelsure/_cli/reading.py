"""From the files named on the command line to training data."""

import os
import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from labelsure._cli.arguments import BUILT_IN_DATA
from labelsure._registry.kinds import PRECOMPUTED
from labelsure.datasets import Dataset, load_arff, load_csv, load_digit_segments
from labelsure.datasets._text import uncompressed_name


def is_arff(path: str) -> bool:
    return uncompressed_name(path).suffix.lower() == ".arff"


def refuse_csv_options(arguments: Namespace) -> None:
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
        and not os.path.exists(labels)
        and not re.search(r"\.(csv|tsv|xml)$", labels)
    ):
        is_count = is_arff(arguments.data) and re.fullmatch(r"-?\d+", labels)
        labels = int(labels) if is_count else [name.strip() for name in labels.split(",")]
    columns = {key: name for key in ("strata", "groups") if (name := getattr(arguments, key))}
    if arguments.data == BUILT_IN_DATA:
        refuse_csv_options(arguments)
        if labels is not None:
            raise ValueError(f"{BUILT_IN_DATA} has its own labels, so leave --labels out.")
        data = load_digit_segments()
    elif is_arff(arguments.data):
        refuse_csv_options(arguments)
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
