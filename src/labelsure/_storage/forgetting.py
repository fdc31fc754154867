"""The digests of rows and groups in files before format 4 turn into tables of bits."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from labelsure._calibration.leaks import Bits, Seen
from labelsure._service.fairness import Fairness
from labelsure._service.groups import Grouping, table_of
from labelsure._service.repeats import Given

Decode = Callable[[Any], Any]

_FEW_REPEATS = 0.1  # Up to this share of repeats, a sample of the rows' digests was kept.


def forget_digests(tree: dict[str, Any], decode: Decode) -> None:
    """In an estimator, or in whatever wraps one."""
    if tree["name"] == "monitor":
        _upgrade_monitor(tree["state"], decode)
    if "model" in tree["params"]:
        forget_digests(tree["params"]["model"], decode)
        return
    state, calibration = tree["state"], tree["state"].get("calibration_", {}).get("params", {})
    state["seen_"] = _training(state["seen_"]["params"], state["schema_"]["params"], decode)
    if old := calibration.get("seen"):
        calibration["seen"] = _sampled(old["params"], decode)


def _training(old: dict[str, Any], schema: dict[str, Any], decode: Decode) -> Seen:
    seen = attrs.evolve(_sampled(old, decode), key="labelled")
    if not seen.learnt:
        empty = Bits.of(np.arange(0))
        return attrs.evolve(seen, rows=empty, groups=seen.groups and empty)
    if old.get("trained"):
        whole = attrs.evolve(Seen.of(decode(old["trained"]), None, True), groups=seen.groups)
        if schema["is_scores"]:
            return attrs.evolve(whole, key="scores", labels=decode(schema["labels"]))
        return attrs.evolve(whole, key="bytes")
    if old.get("unlabelled"):
        inputs = _sampled(old["unlabelled"]["params"], decode)
        return attrs.evolve(inputs, groups=seen.groups, key="bytes")
    return seen


def _sampled(old: dict[str, Any], decode: Decode) -> Seen:
    """From the lowest digests of the rows, and those of all groups."""
    sample, groups = decode(old["sample"]), decode(old["groups"])
    known = Bits.of(groups) if len(groups) else None
    seen = Seen(Bits.of(sample), 2 * _FEW_REPEATS, known, old["learnt"])
    if 0 < old["sampled"] < 1:  # Rounded up, since the highest is a digest too.
        step = (1 << (int(sample.max()) + 2**63).bit_length()) // 16
        return attrs.evolve(seen, highest=min(int(sample.max()) | (step - 1), seen.highest - 1))
    return seen


def _upgrade_monitor(state: dict[str, Any], decode: Decode) -> None:
    """Format 2 knew no rows, had one watch for each stream, and took each group's first row."""
    watches, met = decode(state["watches_"]), decode(state.pop("groups_")) or {}
    given = {stream: Given() for stream in watches} | decode(state.get("given_", _tree({})))
    state["given_"] = _tree(given)
    if "labels" in watches:
        state.setdefault("fairness_", Fairness.of(watches["output"].ranks))
    old, groupings = dict(state.get("groupings_", _tree({}))["items"]), {}
    for stream, groups in met.items():
        own, watch = old.get(stream, {}).get("params", {}), watches[stream]
        groupings[stream] = Grouping(
            own.get("seed") or 0,
            table_of(np.fromiter(groups, np.int64), secret=watch.martingales.capital),
            surely_new=watch,
            all_rows=decode(own.get("all_rows")) or watch,
            needs_both=own.get("needs_both", False),
            takes_first=own.get("seed") is None,
        )
    state["groupings_"] = _tree(groupings)


def _tree(values: dict[str, Any]) -> dict[str, Any]:
    return {"type": "dict", "items": list(map(list, values.items()))}
