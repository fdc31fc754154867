"""Each step rewrites the tree of one format version as the next. It may put arrays in the tree."""

import hashlib
import re
from typing import Any

import numpy as np

from labelsure._estimators.schema import ARRAY, FRAME, OTHER
from labelsure._inputs.probabilities import probability_columns
from labelsure._registry.components import parameters_of
from labelsure._registry.kinds import PRECOMPUTED
from labelsure._storage.forgetting import Decode, forget_digests
from labelsure._storage.older_promises import keep_promises


def _record(name: str, **params: Any) -> dict[str, Any]:
    return {"type": "record", "name": name, "params": params}


def _from_version_1(model: dict[str, Any], decode: Decode) -> None:
    name, state, estimator = model["name"], model["state"], model["params"]["estimator"]
    model["name"] = {"conformal": "regions", "verdict": "verdicts"}.get(name, name)
    if name == "rakel":
        state["source_"] = state.pop("ensemble_")
    pretrained = (
        estimator["type"] == "frozen" if type(estimator) is dict else estimator == PRECOMPUTED
    )
    state["seen_"]["params"]["learnt"] = name in ("conformal", "rakel") or not pretrained
    if "calibration_" not in state:
        return
    settings = state.pop("calibrated_for_")
    for item in state["calibration_"]["items"]:
        if name == "rakel" and isinstance(item[1], list):
            item[1] = _record("member-calibrations", members=item[1])
        elif name == "rakel":
            settings = {"type": "dict", "items": []}
        elif isinstance(item[1], list):
            runs = [decode(run["params"]["scores"]) for label in item[1] for run in label]
            counts = np.reshape(list(map(len, runs)), (-1, 2))
            item[1] = _record("label-errors", errors=np.concatenate(runs), counts=counts)
    state["calibration_"] = _record("strata", calibrators=state["calibration_"], settings=settings)


def _from_version_2(model: dict[str, Any], decode: Decode) -> None:
    model = model["params"].get("model", model)
    model["state"]["schema_"] = _schema(model, decode)
    # A calibration held a description of its loss, and now holds the loss.
    if isinstance(risk := model["params"].get("risk"), str) or "calibration_" not in model["state"]:
        return
    for item in model["state"]["calibration_"]["params"]["settings"]["items"]:
        if item == ["risk", _described(decode(risk))]:
            item[1] = risk


def _schema(model: dict[str, Any], decode: Decode) -> dict[str, Any]:
    """As much of one as the model knew."""
    state, is_scores = model["state"], model["params"]["estimator"] == PRECOMPUTED
    labels, width = decode(state["label_names_"]), state.get("n_features_in_")
    columns = tuple(decode(state.get("feature_names_in_", [])))
    form = OTHER if width is None else ARRAY
    if not state.pop("fitted_on_array_", False) and columns:
        form, columns = FRAME, probability_columns(columns, labels) if is_scores else columns
    named = {"labels": labels, "columns": columns, "types": tuple(state.pop("feature_types_", ()))}
    return _record("schema", is_scores=is_scores, form=form, width=width, **named)


def _described(thing: Any) -> str:
    if hasattr(thing, "loss") or callable(thing):
        parts = (f"{name}={_described(value)}" for name, value in parameters_of(thing).items())
        return f"{type(thing).__name__}({', '.join(parts)})"
    if hasattr(thing, "items"):
        thing = {str(key): np.asarray(value).tolist() for key, value in thing.items()}
    elif isinstance(thing, np.ndarray | list | tuple):
        thing = list(map(str, thing.ravel() if isinstance(thing, np.ndarray) else thing))
    text = re.sub(r" at 0x\w+", "", str(thing))
    return text if len(text) < 80 else hashlib.sha256(text.encode()).hexdigest()[:12]


def _from_version_3(model: dict[str, Any], decode: Decode) -> None:
    keep_promises(model, decode)
    forget_digests(model, decode)


MIGRATIONS = [_from_version_1, _from_version_2, _from_version_3]
