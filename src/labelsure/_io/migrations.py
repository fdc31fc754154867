"""Everything that only files of older formats need.

Each step rewrites the tree of one format version as the next, and may put arrays and records in it.
The steps come in order, each with its helpers. Then come the classes that only such files hold.
"""

import hashlib
import re
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from labelsure._certify.policy import Terms
from labelsure._data.difficulty import Spread
from labelsure._data.fingerprints import Bits, RowFingerprints
from labelsure._data.pairing import probability_columns
from labelsure._estimators.schema import ARRAY, FRAME, OTHER
from labelsure._io.from_version_4 import from_version_4
from labelsure._io.older_tests import HoeffdingCurve
from labelsure._monitor.groups import Grouping, first_of_each, table_of
from labelsure._monitor.screening import Fairness, Given
from labelsure._monitor.watch import Summaries
from labelsure._plugins.components import make_component, parameters_of
from labelsure._plugins.kinds import PRECOMPUTED
from labelsure._runtime.stored import stored
from labelsure._stats.martingale import Ranks

Decode = Callable[[Any], Any]

_UNFAIR = "The calibration rows are no fair sample, so this promise may not hold."
_FEW_REPEATS = 0.1  # Up to this share of repeats, a sample of the rows' digests was kept.


def _record(name: str, **params: Any) -> dict[str, Any]:
    return {"type": "record", "name": name, "params": params}


def _dict(values: dict[str, Any]) -> dict[str, Any]:
    return {"type": "dict", "items": list(map(list, values.items()))}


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
            settings = _dict({})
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


def _from_version_3(node: dict[str, Any], decode: Decode) -> None:
    """Promises stay under defaults that have changed, and digests turn into tables of bits."""
    name, params, state = node["name"], node["params"], node["state"]
    if "model" in params:
        _from_version_3(params["model"], decode)
    else:
        state["seen_"] = _training(state["seen_"]["params"], state["schema_"]["params"], decode)
    calibration = state.get("calibration_", {}).get("params")
    if name == "policy":
        state["terms_"] = _terms(params, decode)
    elif name == "monitor":
        _upgrade_monitor(state, decode)
    elif name == "risk":
        _keep_test(params, calibration, decode)
    if not calibration:
        return
    for _, own in calibration["calibrators"]["items"] if name == "selective" else ():
        if not own["params"].pop("by_count", False):
            own["name"] = "grid-selection"
    calibration["flaw"] = _UNFAIR if calibration.pop("lacks", None) else ""
    mix = decode(calibration.get("mix"))
    figures = () if mix is None else zip(["all labels", "least sure"], mix.T, strict=True)
    calibration["mix"] = _dict({figure: Spread.of(values) for figure, values in figures})
    if old := calibration.get("seen"):
        calibration["seen"] = _sampled(old["params"], decode)


def _terms(params: dict[str, Any], decode: Decode) -> Terms:
    """A budget was any share, and its bound was for that share alone."""
    budget = None
    if (review := params["review"]) is not None:
        model = params["model"]
        each = decode(model["state"]["calibration_"]["params"]["calibrators"]).values()
        bounds = [own.within_budget(review, 1 - model["params"]["confidence"])[2] for own in each]
        budget = review, float(np.fmax.reduce(bounds))
    return Terms((decode(params["significance"]), review), budget, flags_groups=False)


def _keep_test(params: dict[str, Any], calibration: dict[str, Any] | None, decode: Decode) -> None:
    """Unless "pac" was named, a monotone loss had no confidence, and any other a weaker test."""
    is_monotone = getattr(make_component("loss", decode(params["risk"])), "monotone", False)
    if is_monotone and params.get("guarantee") != "pac":
        params["confidence"] = None
    if not is_monotone and calibration:
        items = calibration["settings"]["items"]
        items[:] = [item for item in items if item[0] != "guarantee"]
        for item in calibration["calibrators"]["items"]:
            own = item[1]["params"]
            if "thresholds" in own and not (own.get("losses") or own.get("is_binary")):
                item[1] = HoeffdingCurve(**{name: decode(own[name]) for name in own})


def _training(old: dict[str, Any], schema: dict[str, Any], decode: Decode) -> RowFingerprints:
    seen = attrs.evolve(_sampled(old, decode), key="labelled")
    if not seen.learnt:
        empty = Bits.of(np.arange(0))
        return attrs.evolve(seen, rows=empty, groups=seen.groups and empty)
    if old.get("trained"):
        whole = attrs.evolve(
            RowFingerprints.of(decode(old["trained"]), None, True), groups=seen.groups
        )
        if schema["is_scores"]:
            return attrs.evolve(whole, key="scores", labels=decode(schema["labels"]))
        return attrs.evolve(whole, key="bytes")
    if old.get("unlabelled"):
        inputs = _sampled(old["unlabelled"]["params"], decode)
        return attrs.evolve(inputs, groups=seen.groups, key="bytes")
    return seen


def _sampled(old: dict[str, Any], decode: Decode) -> RowFingerprints:
    """From the lowest digests of the rows, and those of all groups."""
    sample, groups = decode(old["sample"]), decode(old["groups"])
    known = Bits.of(groups) if len(groups) else None
    seen = RowFingerprints(Bits.of(sample), 2 * _FEW_REPEATS, known, old["learnt"])
    if 0 < old["sampled"] < 1:  # Rounded up, since the highest is a digest too.
        step = (1 << (int(sample.max()) + 2**63).bit_length()) // 16
        return attrs.evolve(seen, highest=min(int(sample.max()) | (step - 1), seen.highest - 1))
    return seen


def _upgrade_monitor(state: dict[str, Any], decode: Decode) -> None:
    """Format 2 knew no rows, had one watch for each stream, and took each group's first row."""
    watches, met = decode(state["watches_"]), decode(state.pop("groups_")) or {}
    state["file_"] = decode(state.pop("files_")).get("model")
    given = decode(state.get("given_", _dict({})))
    for stream in watches:  # The digests were padded in front.
        digests, n_rows = attrs.astuple(given.get(stream, Given(np.arange(0), 0)))
        given[stream] = Given(
            digests[max(len(digests) - n_rows, 0) :], max(n_rows, state["n_seen_"])
        )
    state["given_"] = _dict(given)
    if "labels" in watches:
        state["fairness_"] = _fairness(decode(state.get("fairness_")), watches["output"].ranks)
    old, groupings = dict(state.get("groupings_", _dict({}))["items"]), {}
    for stream, groups in met.items():
        own, watch = old.get(stream, {}).get("params", {}), watches[stream]
        groupings[stream] = (FirstRows if own.get("seed") is None else Grouping)(
            own.get("seed") or 0,
            table_of(np.fromiter(groups, np.int64), secret=watch.martingales.capital),
            surely_new=watch,
            all_rows=decode(own.get("all_rows")) or watch,
            needs_both=own.get("needs_both", False),
        )
    state["groupings_"] = _dict(groupings)


def _fairness(old: Fairness | None, output: Ranks) -> Fairness:
    """Format 2 ranked no doubts. So all of them tie, in the first bin, and show nothing."""
    if old and len(old.ranks.edges) > len(output.edges):
        return old
    ranks = old.ranks if old else output
    edges = np.vstack([ranks.edges, np.full_like(ranks.edges[0], np.inf)])
    counts = {
        stratum: np.vstack([own, np.pad([own[0].sum()], (0, edges.shape[1]))])
        for stratum, own in ranks.counts.items()
    }
    return Fairness(Ranks(edges, counts), np.empty((0, len(edges))))


MIGRATIONS = [_from_version_1, _from_version_2, _from_version_3, from_version_4]


@stored("first-rows")
@attrs.frozen(eq=False)
class FirstRows(Grouping):
    """Up to format 2, a monitor's reference had the first row of each group, not a random one."""

    def sample(self, rows: Summaries) -> Summaries:
        return first_of_each(rows, np.arange(len(rows.groups)), self.seed)
