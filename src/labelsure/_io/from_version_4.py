"""The step from format 4 to format 5."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from scipy.special import expit, logit

from labelsure._certify.triage.path import LOWER
from labelsure._certify.triage.privacy import outline_of_values
from labelsure._data.fingerprints import Bits

Decode = Callable[[Any], Any]


def from_version_4(node: dict[str, Any], decode: Decode) -> None:
    """The table of calibration rows digested their labels, and a certificate told of them."""
    model = node["params"].get("model", node)
    calibration = model["state"].get("calibration_", {}).get("params")
    is_certified = model["name"] == "triage"
    if is_certified:
        _outline_certified(model["state"], decode)
    seen = decode(calibration.get("seen")) if calibration else None
    if seen and is_certified:  # With the scores, its bits would rule out a row's other labels.
        calibration["seen"] = attrs.evolve(seen, rows=Bits.of(np.arange(0)))
    elif seen:
        calibration["seen"] = attrs.evolve(seen, key="labelled")


def _outline_certified(state: dict[str, Any], decode: Decode) -> None:
    """Sums were exact at each step, and the steps of a lower threshold lay at the true tags."""
    paths = [path["params"] for path in state["plan_"]["params"]["paths"]["items"]]
    for path in paths:
        if path["way"] == LOWER:
            logits = logit(decode(path["steps"]))
            outline = outline_of_values(logits[1:-1], logits[0], logits[-1], len(logits))
            path["steps"] = expit(outline)
    if "calibration_" not in state:
        return
    for item in state["calibration_"]["params"]["calibrators"]["items"]:
        outlooks = item[1]["params"]["outlooks"]["items"]
        for outlook, path in zip(outlooks, paths, strict=True):
            outlook["params"]["ceilings"] = path["ceilings"]
        item[1] = decode(item[1]).in_outline()
