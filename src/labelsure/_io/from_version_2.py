"""The step from format 2 to format 3.

In format 2, a model had no schema of its input, and a calibration held a description of its loss
in place of the loss.
"""

import hashlib
import re
from typing import Any

import numpy as np

from labelsure._data.pairing import probability_columns
from labelsure._data.schema import ARRAY, FRAME, OTHER
from labelsure._io.nodes import Decode, Node, record_node
from labelsure._plugins.components import parameters_of
from labelsure._plugins.kinds import PRECOMPUTED

# Format 2 replaced a description of this length or more by the start of its hash.
_LONG_DESCRIPTION = 80
_HASH_DIGITS = 12


def from_version_2(node: Node, decode: Decode) -> None:
    # A policy, monitor or controller holds the estimator.
    model = node["params"].get("model", node)
    state = model["state"]
    state["schema_"] = _schema(model, decode)

    risk = model["params"].get("risk")
    if isinstance(risk, str) or "calibration_" not in state:
        return
    for item in state["calibration_"]["params"]["settings"]["items"]:
        # Any other description stays, since the loss was changed after calibrating.
        if item == ["risk", _description(decode(risk))]:
            item[:] = "risk", risk


def _schema(model: Node, decode: Decode) -> Node:
    """As much of a schema as the model knew."""
    state = model["state"]
    is_scores = model["params"]["estimator"] == PRECOMPUTED
    labels = decode(state["label_names_"])
    width = state.get("n_features_in_")
    columns = tuple(decode(state.get("feature_names_in_", [])))
    types = tuple(state.pop("feature_types_", ()))
    was_array = state.pop("fitted_on_array_", False)

    if columns and not was_array:
        form = FRAME
        if is_scores:
            columns = probability_columns(columns, labels)
    elif width is None:
        form = OTHER
    else:
        form = ARRAY
    return record_node(
        "schema",
        is_scores=is_scores,
        form=form,
        width=width,
        labels=labels,
        columns=columns,
        types=types,
    )


def _description(value: Any) -> str:
    """A loss or one of its parameters, exactly as format 2 described it."""
    if hasattr(value, "loss") or callable(value):
        parameters = parameters_of(value).items()
        arguments = [f"{name}={_description(argument)}" for name, argument in parameters]
        return f"{type(value).__name__}({', '.join(arguments)})"

    if hasattr(value, "items"):
        value = {str(key): np.asarray(item).tolist() for key, item in value.items()}
    elif isinstance(value, np.ndarray):
        value = [str(item) for item in value.ravel()]
    elif isinstance(value, list | tuple):
        value = [str(item) for item in value]

    text = re.sub(r" at 0x\w+", "", str(value))
    if len(text) < _LONG_DESCRIPTION:
        return text
    return hashlib.sha256(text.encode()).hexdigest()[:_HASH_DIGITS]
