"""The step from format 1 to format 2.

In format 1, two estimators had other names, and a calibration was a plain dict by stratum with
its settings beside it.
"""

import numpy as np

from labelsure._io.nodes import Decode, Node, dict_node, record_node
from labelsure._plugins.kinds import PRECOMPUTED

_NEW_NAMES = {"conformal": "regions", "verdict": "verdicts"}


def from_version_1(model: Node, decode: Decode) -> None:
    old_name = model["name"]
    state = model["state"]
    model["name"] = _NEW_NAMES.get(old_name, old_name)
    is_rakel = old_name == "rakel"
    if is_rakel:
        state["source_"] = state.pop("ensemble_")

    # These two always learnt from the training rows, and the others only through a classifier.
    always_learns = old_name in ("conformal", "rakel")
    state["seen_"]["params"]["learnt"] = always_learns or not _is_pretrained(model)
    if "calibration_" not in state:
        return

    settings = state.pop("calibrated_for_")
    for item in state["calibration_"]["items"]:
        stratum, calibrator = item
        is_list = isinstance(calibrator, list)
        if is_rakel and is_list:
            item[:] = stratum, record_node("member-calibrations", members=calibrator)
        elif is_rakel:
            settings = dict_node({})
        elif is_list:
            item[:] = stratum, _label_errors(calibrator, decode)
    calibrators = state["calibration_"]
    state["calibration_"] = record_node("strata", calibrators=calibrators, settings=settings)


def _is_pretrained(model: Node) -> bool:
    estimator = model["params"]["estimator"]
    if isinstance(estimator, dict):
        return bool(estimator["type"] == "frozen")
    return bool(estimator == PRECOMPUTED)


def _label_errors(calibrators_by_label: list[list[Node]], decode: Decode) -> Node:
    """Each label had two calibrators, one for each truth. Their scores become one array."""
    runs = []
    for pair in calibrators_by_label:
        for calibrator in pair:
            runs.append(decode(calibrator["params"]["scores"]))
    counts = np.reshape([len(run) for run in runs], (-1, 2))
    return record_node("label-errors", errors=np.concatenate(runs), counts=counts)
