"""The step from format 4 to format 5.

In format 4, the table of calibration rows digested their labels too. A certified policy named its
requirements and families by strings, and kept details that told the labels of single rows.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import attrs
import numpy as np
from scipy.special import expit, logit

from labelsure._certify.certificate import Certificate, TagCounts
from labelsure._certify.families import Band, Family, LowerThreshold, RowsByDoubt, UpperThreshold
from labelsure._certify.path import Path, PathStatistics, RequirementStatistics, Starts
from labelsure._certify.plan import Plan
from labelsure._certify.requirements import Accuracy, Precision, Recall, Requirement, Requirements
from labelsure._certify.row_scorers import TagCosts
from labelsure._data.fingerprints import Bits
from labelsure._stats.counts import Moments
from labelsure._stats.outline import outline_of_values
from labelsure._tables.shapes import Floats

Node: TypeAlias = dict[str, Any]
Decode: TypeAlias = Callable[[Any], Any]

_FAMILIES: dict[str, Family] = {
    "rows": RowsByDoubt(),
    "band": Band(),
    "upper": UpperThreshold(),
    "lower": LowerThreshold(),
}


def from_version_4(node: Node, decode: Decode) -> None:
    # A monitor or a controller may hold a policy, which holds the estimator.
    model = node
    while "model" in model["params"]:
        model = model["params"]["model"]
    state = model["state"]
    is_certified = model["name"] == "triage"
    if is_certified:
        state["plan_"] = _plan(state["plan_"]["params"], decode)
    if "calibration_" not in state:
        return

    calibration = state["calibration_"]["params"]
    if is_certified:
        # They repeated what the plan says.
        calibration["settings"] = {"type": "dict", "items": []}
        for item in calibration["calibrators"]["items"]:
            item[1] = _certificate(item[1]["params"], state["plan_"], decode)

    fingerprints = decode(calibration.get("seen"))
    if fingerprints and is_certified:
        # With the scores, its bits would rule out a row's other labels.
        calibration["seen"] = attrs.evolve(fingerprints, rows=Bits.of(np.arange(0)))
    elif fingerprints:
        calibration["seen"] = attrs.evolve(fingerprints, key="labelled")


def _plan(old: Node, decode: Decode) -> Plan:
    brief = old["brief"]["params"]
    each = _requirements(brief["requirements"])
    requirements = Requirements(each, brief["review"], brief["unit"], brief["confidence"])
    return Plan(
        requirements,
        tuple(_path(path["params"], decode) for path in old["paths"]["items"]),
        n_labels=old["n_labels"],
        n_strata=brief["n_strata"],
        costs=_costs(decode(old["cuts"]), requirements),
        n_training=old["n_training"],
        picked=old["picked"],
        obstacle=old["obstacle"],
    )


def _costs(cuts: Floats | None, requirements: Requirements) -> TagCosts | None:
    if cuts is None:
        return None
    prices = np.full(len(cuts), requirements.target(Precision) or 1.0)
    return TagCosts(cuts, prices, weights=np.ones(len(cuts)))


def _requirements(old: Node) -> tuple[Requirement, ...]:
    requirements: list[Requirement] = []
    for item in old["items"]:
        fields = item["params"]
        if fields["name"] == Accuracy.name:
            requirements.append(Accuracy(fields["target"], tolerance=fields["tolerance"]))
        elif fields["name"] == Precision.name:
            requirements.append(Precision(fields["target"]))
        else:
            requirements.append(Recall(fields["target"], fields["label"]))
    return tuple(requirements)


def _path(old: Node, decode: Decode) -> Path:
    family = _FAMILIES[old["way"]]
    steps = decode(old["steps"])
    if isinstance(family, LowerThreshold):
        # They lay at the true tags. The certificate has the thresholds, so no answer moves.
        logits = logit(steps)
        steps = expit(outline_of_values(logits[1:-1], logits[0], logits[-1], len(logits)))
    requirements = _requirements(old["requirements"])
    n_vacuous = np.zeros(len(requirements), dtype=np.int64)
    # One set of starts served any number of rows.
    starts = Starts.of(1, decode(old["shares"]))
    return Path(family, requirements, steps, decode(old["ceilings"]), n_vacuous, (starts,))


def _certificate(old: Node, plan: Plan, decode: Decode) -> Certificate:
    outlooks = zip(old["outlooks"]["items"], plan.paths, strict=True)
    exact = Certificate(
        thresholds=decode(old["limits"]),
        selected=tuple(step if step >= 0 else None for step in decode(old["ends"])),
        statistics=tuple(_statistics(node["params"], path, decode) for node, path in outlooks),
        n_rows=old["n_rows"],
        reviewed=old["reviewed"],
        most_reviewed=old["most_reviewed"],
        tag_counts=TagCounts(*decode(old["expected"]).astype(int).ravel().tolist()),
        error_bound=old["signed"],
        doubts=decode(old["doubts"]),
    )
    return exact.in_outline()


def _statistics(old: Node, path: Path, decode: Decode) -> PathStatistics:
    """The old sums were one array of (draws, requirements, 5, steps), in the order of `Moments`."""
    sums_by_requirement = decode(old["moments"])[0]
    are_binary = decode(old["is_binary"]).tolist()
    each = [
        RequirementStatistics(Moments(*sums), is_binary, ceiling)
        for sums, is_binary, ceiling in zip(
            sums_by_requirement, are_binary, path.ceilings.tolist(), strict=True
        )
    ]
    return PathStatistics(tuple(each), decode(old["work"]))
