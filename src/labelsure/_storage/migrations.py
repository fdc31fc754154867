"""Each step rewrites the tree of one format version as the next. It may put arrays in the tree."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from labelsure._registry.components import parameters_of
from labelsure._registry.kinds import PRECOMPUTED

Decode = Callable[[Any], Any]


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
    """A calibration held a description of its loss, and now holds the loss."""
    model = model["params"].get("model", model)
    if isinstance(risk := model["params"].get("risk"), str) or "calibration_" not in model["state"]:
        return
    for item in model["state"]["calibration_"]["params"]["settings"]["items"]:
        if item == ["risk", _described(decode(risk))]:
            item[1] = risk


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


MIGRATIONS = [_from_version_1, _from_version_2]
