"""The step from format 3 to format 4.

Format 3 had other defaults and tests, under which its promises must stay. It also kept digests of
rows and groups, which turn into tables of bits.
"""

import attrs
import numpy as np

from labelsure._certify.policy import Terms
from labelsure._data.difficulty import Spread
from labelsure._data.fingerprints import Bits, RowFingerprints
from labelsure._io.nodes import Decode, Node, dict_node
from labelsure._io.older_monitors import upgrade_monitor
from labelsure._io.older_tests import HoeffdingCurve
from labelsure._plugins.components import make_component
from labelsure._plugins.optional import claims_monotone

_UNFAIR = "The calibration rows are no fair sample, so this promise may not hold."
# The columns of the array that described the calibration rows' difficulty.
_DIFFICULTIES = ("all labels", "least sure")
# Up to this share of repeats, a sample of the rows' digests was kept.
_FEW_REPEATS = 0.1


def from_version_3(node: Node, decode: Decode) -> None:
    name = node["name"]
    params = node["params"]
    state = node["state"]
    if "model" in params:
        from_version_3(params["model"], decode)
    else:
        schema = state["schema_"]["params"]
        state["seen_"] = _training_fingerprints(state["seen_"]["params"], schema, decode)

    calibration = state.get("calibration_", {}).get("params")
    if name == "policy":
        state["terms_"] = _terms(params, decode)
    elif name == "monitor":
        upgrade_monitor(state, decode)
    elif name == "risk":
        _keep_risk_test(params, calibration, decode)
    elif name == "selective" and calibration:
        _keep_selection_test(calibration)

    if calibration:
        _upgrade_calibration(calibration, decode)


def _upgrade_calibration(calibration: Node, decode: Decode) -> None:
    was_unfair = calibration.pop("lacks", None)
    calibration["flaw"] = _UNFAIR if was_unfair else ""

    difficulties = decode(calibration.get("mix"))
    spreads = {}
    if difficulties is not None:
        for name, values in zip(_DIFFICULTIES, difficulties.T, strict=True):
            spreads[name] = Spread.of(values)
    calibration["mix"] = dict_node(spreads)

    if calibration.get("seen"):
        calibration["seen"] = _sampled_fingerprints(calibration["seen"]["params"], decode)


def _terms(params: Node, decode: Decode) -> Terms:
    """A budget of review was any share, and its bound was for that share alone."""
    review = params["review"]
    budget = None
    if review is not None:
        model = params["model"]
        alpha = 1 - model["params"]["confidence"]
        calibrators = decode(model["state"]["calibration_"]["params"]["calibrators"])
        bounds = []
        for calibrator in calibrators.values():
            _, _, bound = calibrator.within_budget(review, alpha)
            bounds.append(bound)
        budget = (review, float(np.fmax.reduce(bounds)))
    significance = decode(params["significance"])
    return Terms((significance, review), budget, flags_groups=False)


def _keep_risk_test(params: Node, calibration: Node | None, decode: Decode) -> None:
    """Unless "pac" was named, a monotone loss had no confidence. Any other had a weaker test."""
    loss = make_component("loss", decode(params["risk"]))
    if claims_monotone(loss):
        if params.get("guarantee") != "pac":
            params["confidence"] = None
        return
    if not calibration:
        return

    settings = calibration["settings"]
    settings["items"] = [[name, value] for name, value in settings["items"] if name != "guarantee"]
    for item in calibration["calibrators"]["items"]:
        stratum, calibrator = item
        fields = calibrator["params"]
        has_only_sums = not fields.get("losses") and not fields.get("is_binary")
        if "thresholds" in fields and has_only_sums:
            decoded = {name: decode(value) for name, value in fields.items()}
            item[:] = stratum, HoeffdingCurve(**decoded)


def _keep_selection_test(calibration: Node) -> None:
    for _, calibrator in calibration["calibrators"]["items"]:
        was_by_count = calibrator["params"].pop("by_count", False)
        if not was_by_count:
            calibrator["name"] = "grid-selection"


def _training_fingerprints(old: Node, schema: Node, decode: Decode) -> RowFingerprints:
    """From the fullest record of the training rows that the file has."""
    labelled = attrs.evolve(_sampled_fingerprints(old, decode), key="labelled")
    if not labelled.learnt:
        empty = Bits.of(np.arange(0))
        groups = empty if labelled.groups else None
        return attrs.evolve(labelled, rows=empty, groups=groups)

    if old.get("trained"):
        every_row = RowFingerprints.of(decode(old["trained"]), None, True)
        every_row = attrs.evolve(every_row, groups=labelled.groups)
        if schema["is_scores"]:
            return attrs.evolve(every_row, key="scores", labels=decode(schema["labels"]))
        return attrs.evolve(every_row, key="bytes")

    if old.get("unlabelled"):
        inputs = _sampled_fingerprints(old["unlabelled"]["params"], decode)
        return attrs.evolve(inputs, groups=labelled.groups, key="bytes")
    return labelled


def _sampled_fingerprints(old: Node, decode: Decode) -> RowFingerprints:
    """From the lowest digests of the rows, and those of all groups."""
    row_digests = decode(old["sample"])
    group_digests = decode(old["groups"])
    groups = None
    if len(group_digests):
        groups = Bits.of(group_digests)
    fingerprints = RowFingerprints(Bits.of(row_digests), 2 * _FEW_REPEATS, groups, old["learnt"])
    if not 0 < old["sampled"] < 1:
        return fingerprints

    # The highest of the sample is a row's digest too, so all but its first four bits are hidden.
    highest = int(row_digests.max())
    n_bits = (highest + 2**63).bit_length()
    hidden_bits = (1 << n_bits) // 16 - 1
    rounded_up = min(highest | hidden_bits, fingerprints.highest - 1)
    return attrs.evolve(fingerprints, highest=rounded_up)
