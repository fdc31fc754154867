"""A model at one level, as a file: its inputs, each row's calibrators, and its metadata."""

import json
import os
from collections.abc import Mapping
from typing import cast

import numpy as np

from labelsure._calibration.strata import Assignment, Strata
from labelsure._contracts.exceptions import GuaranteeError
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.thresholds import ThresholdRule
from labelsure._export.probabilities import checked, input_labels, proba_after
from labelsure._export.ties import for_float32
from labelsure._runtime.atomic import replacing, require_writable
from labelsure._runtime.graph import Graph
from labelsure._runtime.warning import listening
from labelsure._tables.shapes import Floats, Levels

_ABOUT = (
    "The input probabilities is the classifier's own output, before any recalibrator, with the "
    "columns input_labels. The output labels has the columns label_names. If there is an input "
    "strata, it takes the names listed under strata, and any other gets the safe answer. Spot "
    "checks are not in the graph: flag the share spot_check of all rows at random yourself."
)


def write_onnx(model: Calibrated, spot_check: float, path: str | os.PathLike[str]) -> None:
    require_writable(path)
    calibration, rule = model.strata, cast(ThresholdRule, model.rule)
    if obstacle := rule.obstacle_to_export():
        raise ValueError(f"This {model.name} cannot be exported. {obstacle}.")
    if calibration.flaw:
        raise GuaranteeError(f"{calibration.flaw} Calibrate this policy on a fair sample first.")
    columns, bands = input_labels(model.source), calibration.bands
    strata = [name for name in calibration.each_once().strata if name not in bands]
    rule.limits(calibration.each_once())  # For the warnings about the strata that exist.
    with listening(quiet=True):
        limits, everyone = _with_unknown(rule, calibration, [*strata, *bands])
    limits = for_float32(rule, limits, everyone, calibration.edges, model.source)

    graph = Graph()
    given = checked(graph, graph.input("probabilities", np.float32, ["n", len(columns)]))
    lines = _strata_lines(graph, calibration, strata, len(strata) + len(bands))
    if calibration.is_stratified:
        lengths = (graph.op("Shape", own, end=1) for own in (given, lines[0]))
        differ = graph.op("Not", graph.op("Equal", *lengths))
        given = graph.unless(differ, given, "strata must have one entry for each row")
    if calibration.is_stratified and len(limits) == len(strata) + len(bands):
        is_unknown = graph.op("Equal", graph.op("Max", *lines), len(limits))
        given = graph.unless(is_unknown, given, "no answer is safe in an unknown stratum")
    proba = proba_after(graph, model.source, given)
    if calibration.edges is not None:
        lines.append(graph.op("Add", _bands(graph, proba, calibration.edges), len(strata)))
    safest, blank = "Max" if rule.safest is np.maximum else "Min", None
    own_limits = [
        graph.op(safest, *(graph.op("Gather", table, own) for own in lines))
        for table in limits.swapaxes(0, 1)
    ]
    if not calibration.gaps.has_blank:
        blank = graph.op("LessOrEqual", graph.op("ReduceMax", given, [1], keepdims=0), 0.0)
    labels = graph.cast(rule.nodes(graph, proba, own_limits, blank), np.int64)
    graph.output("labels", labels, np.int64, ["n", len(model.label_names)])
    facts = {
        "input_labels": columns,
        "label_names": model.label_names,
        "significance": rule.level,
        "spot_check": spot_check,
        "strata": strata if calibration.is_stratified else [],
    }
    metadata = {
        name: json.dumps(own, default=_plain, allow_nan=False) for name, own in facts.items()
    }
    metadata |= {"promise": model.promise, "about": _ABOUT}
    with replacing(path, "wb") as file:
        file.write(graph.serialised(metadata))


def _plain(levels: Levels) -> object:
    return (
        {str(name): own for name, own in cast(Mapping[str, Levels], levels).items()}
        if hasattr(levels, "keys")
        else np.asarray(levels, dtype=float).tolist()
    )


def _with_unknown(
    rule: ThresholdRule, calibration: Strata, names: list[str | None]
) -> tuple[Floats, Assignment]:
    """A last line serves any stratum that was never seen, if some answer is safe there."""
    found = [calibration.calibrators.get(name, calibration.empty) for name in names]
    known = Assignment(names, np.arange(len(names)), found)
    everyone = Assignment([*names, ""], np.arange(len(names) + 1), [*found, calibration.empty])
    try:
        return rule.limits(everyone), everyone
    except GuaranteeError:
        return rule.limits(known), known


def _strata_lines(
    graph: Graph, calibration: Strata, names: list[str | None], unknown: int
) -> list[str]:
    if not calibration.is_stratified:
        return [graph.op("Identity", [0])]
    width = calibration.n_columns
    texts = graph.input("strata", object, ["n", width] if width else ["n"])
    lines = graph.positions(texts, list(map(str, names)), unknown)
    return [graph.op("Gather", lines, j, axis=1) for j in range(width)] or [lines]


def _bands(graph: Graph, proba: str, edges: Floats) -> str:
    op = graph.op
    sides = proba, op("Sub", 1.0, proba)
    terms = (op("Mul", p, op("Log", op("Max", p, np.finfo(float).tiny))) for p in sides)
    entropies = op("Neg", op("ReduceSum", op("Add", *terms), [1]))
    is_above = graph.cast(op("Greater", entropies, np.append(edges, np.inf)), float)
    return graph.cast(graph.row_sums(is_above), np.int64)
