"""From format 3 to 4: the promises that older models made, under defaults that have changed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from labelsure._calibration.mix import Spread
from labelsure._policy.policy import Terms
from labelsure._registry.components import make_component
from labelsure._storage.older_tests import HoeffdingCurve

Decode = Callable[[Any], Any]

_UNFAIR = "The calibration rows are no fair sample, so this promise may not hold."


def keep_promises(node: dict[str, Any], decode: Decode) -> None:
    params, state = node["params"], node["state"]
    if "model" in params:
        keep_promises(params["model"], decode)
    if node["name"] == "policy":
        state["terms_"] = _terms(params, decode)
    if node["name"] == "risk":
        _keep_test(params, state, decode)
    if calibration := state.get("calibration_", {}).get("params"):
        for _, own in calibration["calibrators"]["items"] if node["name"] == "selective" else ():
            if not own["params"].pop("by_count", False):
                own["name"] = "grid-selection"
        calibration["flaw"] = _UNFAIR if calibration.pop("lacks", None) else ""
        mix = decode(calibration.get("mix"))
        figures = () if mix is None else zip(["all labels", "least sure"], mix.T, strict=True)
        calibration["mix"] = {"type": "dict", "items": [[k, Spread.of(v)] for k, v in figures]}


def _terms(params: dict[str, Any], decode: Decode) -> Terms:
    """A budget was any share, and its bound was for that share alone."""
    budget = None
    if (review := params["review"]) is not None:
        model = params["model"]
        each = decode(model["state"]["calibration_"]["params"]["calibrators"]).values()
        bounds = [own.within_budget(review, 1 - model["params"]["confidence"])[2] for own in each]
        budget = review, float(np.fmax.reduce(bounds))
    return Terms((decode(params["significance"]), review), budget, flags_groups=False)


def _keep_test(params: dict[str, Any], state: dict[str, Any], decode: Decode) -> None:
    """Unless "pac" was named, a monotone loss had no confidence, and any other a weaker test."""
    is_monotone = getattr(make_component("loss", decode(params["risk"])), "monotone", False)
    if is_monotone and params.get("guarantee") != "pac":
        params["confidence"] = None
    if not is_monotone and (calibration := state.get("calibration_", {}).get("params")):
        items = calibration["settings"]["items"]
        items[:] = [item for item in items if item[0] != "guarantee"]
        for item in calibration["calibrators"]["items"]:
            own = item[1]["params"]
            if "thresholds" in own and not (own.get("losses") or own.get("is_binary")):
                item[1] = HoeffdingCurve(**{name: decode(own[name]) for name in own})
