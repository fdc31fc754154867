"""A model at one level as an ONNX graph: its inputs, thresholds and metadata.

The graph holds a table of thresholds, with a *line* for each stratum, then each band of
difficulty, and last one for unknown strata. A row that falls under several takes the safest.
"""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from labelsure._calibration.result import Assignment, CalibrationResult
from labelsure._data.gaps import is_beyond_chance_nodes
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.thresholds import ThresholdRule
from labelsure._io.onnx_float32 import thresholds_for_float32
from labelsure._io.onnx_probabilities import input_labels, proba_nodes, scaled_nodes
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.atomic import replacing, require_writable
from labelsure._runtime.graph import Graph
from labelsure._runtime.warning import listening
from labelsure._scoring.score_scale import LearntScale
from labelsure._tables.shapes import Floats, Levels

_ABOUT = (
    "The input probabilities is the classifier's own output, before any scale or recalibrator, "
    "with the columns input_labels. The output labels has the columns label_names. If there is an "
    "input strata, it takes the names listed under strata, and any other gets the safe answer. "
    "Spot checks are not in the graph: flag the share spot_check of all rows at random yourself."
)


class _ThresholdTable(NamedTuple):
    """The first axis of `thresholds` has the lines."""

    strata: list[str | None]
    n_known_lines: int
    thresholds: Floats

    @property
    def serves_unknown_strata(self) -> bool:
        return len(self.thresholds) > self.n_known_lines


def write_onnx(model: Calibrated, spot_check: float, path: str | os.PathLike[str]) -> None:
    require_writable(path)
    calibration = model.result
    rule = cast(ThresholdRule[Any], model.rule)
    obstacle = rule.obstacle_to_export()
    if obstacle:
        raise ValueError(f"This {model.name} cannot be exported. {obstacle}.")
    if calibration.flaw:
        raise GuaranteeError(f"{calibration.flaw} Calibrate this policy on a fair sample first.")

    table = _threshold_table(model, rule)
    graph = _build_graph(model, rule, table)
    metadata = _metadata(model, table, spot_check)
    with replacing(path, "wb") as file:
        file.write(graph.serialised(metadata))


def _threshold_table(model: Calibrated, rule: ThresholdRule[Any]) -> _ThresholdTable:
    calibration = model.result
    existing = calibration.each_once()
    strata = [name for name in existing.strata if name not in calibration.bands]
    names = [*strata, *calibration.bands]
    calibrators = [calibration.calibrators.get(name, calibration.empty) for name in names]

    # This call gives the warnings about the strata that exist, and the later ones stay quiet.
    rule.thresholds_by_stratum(existing)
    with listening(quiet=True):
        try:
            # A stratum that was never seen is one with no calibration rows.
            positions = np.arange(len(names) + 1)
            lines = Assignment([*names, ""], positions, [*calibrators, calibration.empty])
            thresholds = rule.thresholds_by_stratum(lines)
        except GuaranteeError:
            # No answer is safe there, so the graph will refuse such rows.
            lines = Assignment(names, np.arange(len(names)), calibrators)
            thresholds = rule.thresholds_by_stratum(lines)

    thresholds = thresholds_for_float32(
        rule, thresholds, lines, calibration.edges, model.probability_source
    )
    return _ThresholdTable(strata, len(names), thresholds)


def _build_graph(model: Calibrated, rule: ThresholdRule[Any], table: _ThresholdTable) -> Graph:
    calibration = model.result
    graph = Graph()
    given, lacks_scores = _probabilities_input(graph, model)

    # Each item of `lines` names a node that gives one line of the table for each row.
    if calibration.is_stratified:
        lines = _lines_of_strata(graph, calibration, table)
        given = _with_same_length(graph, given, lines[0], "strata")
        if not table.serves_unknown_strata:
            lines = _without_unknown_strata(graph, lines, table.n_known_lines)
    else:
        lines = [graph.op("Identity", [0])]

    features = None
    is_failed = lacks_scores
    if model.n_features is not None:
        features, lacks_features = _features_input(graph, model.n_features)
        given = _with_same_length(graph, given, features, "features")
        is_failed = graph.op("Or", lacks_scores, lacks_features)

    scaled = scaled_nodes(graph, model.probability_source, given, lacks_scores)
    proba = proba_nodes(graph, model.probability_source, scaled, features)
    if calibration.edges is not None:
        bands = _bands_of_difficulty(graph, proba, calibration.edges)
        lines.append(graph.op("Add", bands, len(table.strata)))

    safest = "Max" if rule.safest is np.maximum else "Min"
    row_thresholds = []
    for column in table.thresholds.swapaxes(0, 1):
        candidates = [graph.op("Gather", column, line) for line in lines]
        row_thresholds.append(graph.op(safest, *candidates))

    is_unlike = _withheld_rows(graph, model, given)
    withheld = is_failed if is_unlike is None else graph.op("Or", is_failed, is_unlike)
    labels = graph.cast(rule.nodes(graph, proba, row_thresholds, withheld), np.int64)
    graph.output("labels", labels, np.int64, ["n", len(model.label_names)])
    return graph


def _withheld_rows(graph: Graph, model: Calibrated, scores: str) -> str | None:
    """The rows that `Calibrated.assign` withholds for their scores."""
    gaps = model.result.gaps
    shares = model.scale.shares_nodes(graph, scores)
    is_unlike = gaps.unlike_rows_nodes(graph, shares)
    if isinstance(model.scale, LearntScale):
        is_off_scale = model.scale.range.unlike_rows_nodes(graph, scores)
        is_unlike = is_off_scale if is_unlike is None else graph.op("Or", is_unlike, is_off_scale)
    if is_unlike is None or model.rule.has_safe_answer:
        return is_unlike

    are_too_many = is_beyond_chance_nodes(graph, is_unlike, model.result.n_used or 0)
    withheld = graph.op("And", is_unlike, are_too_many)
    is_blank = gaps.of_blank_rows_alone().unlike_rows_nodes(graph, shares)
    if is_blank is None:
        return withheld
    return graph.op("Or", withheld, is_blank)


def _probabilities_input(graph: Graph, model: Calibrated) -> tuple[str, str]:
    """The input, checked and as doubles, and which rows have NaN. Those rows become 0."""
    n_columns = len(input_labels(model.probability_source))
    given = graph.input("probabilities", np.float32, ["n", n_columns])
    # Runtimes differ in how they compare NaN, so none may reach a comparison.
    is_missing = graph.op("IsNaN", given)
    proba = graph.op("Where", is_missing, 0.0, graph.cast(given, float))
    proba = model.scale.checked_nodes(graph, proba)

    is_failed = graph.op("Greater", graph.row_sums(graph.cast(is_missing, float)), 0.0)
    return graph.op("Where", graph.op("Unsqueeze", is_failed, [1]), 0.0, proba), is_failed


def _lines_of_strata(
    graph: Graph, calibration: CalibrationResult, table: _ThresholdTable
) -> list[str]:
    """The input of strata, as one node of lines for each of its columns."""
    n_columns = calibration.n_columns
    texts = graph.input("strata", object, ["n", n_columns] if n_columns else ["n"])
    names = [str(name) for name in table.strata]
    lines = graph.positions(texts, names, table.n_known_lines)
    if not n_columns:
        return [lines]
    return [graph.op("Gather", lines, column, axis=1) for column in range(n_columns)]


def _features_input(graph: Graph, n_features: int) -> tuple[str, str]:
    """The input as doubles, and which rows have NaN or an infinity. Those cells become 0."""
    given = graph.input("features", np.float32, ["n", n_features])
    is_missing = graph.op("Or", graph.op("IsNaN", given), graph.op("IsInf", given))
    features = graph.op("Where", is_missing, 0.0, graph.cast(given, float))
    return features, graph.op("Greater", graph.row_sums(graph.cast(is_missing, float)), 0.0)


def _with_same_length(graph: Graph, given: str, other: str, name: str) -> str:
    n_rows = graph.op("Shape", given, end=1)
    n_others = graph.op("Shape", other, end=1)
    differ = graph.op("Not", graph.op("Equal", n_rows, n_others))
    return graph.fail_if(differ, given, f"{name} must have one entry for each row")


def _without_unknown_strata(graph: Graph, lines: list[str], unknown_line: int) -> list[str]:
    is_unknown = graph.op("Equal", graph.op("Max", *lines), unknown_line)
    zero = graph.op("Identity", 0.0)
    checked_zero = graph.fail_if(is_unknown, zero, "no answer is safe in an unknown stratum")
    # Adding it puts the check before the look-up, which would fail with no word of the cause.
    return [graph.op("Add", line, graph.cast(checked_zero, np.int64)) for line in lines]


def _bands_of_difficulty(graph: Graph, proba: str, edges: Floats) -> str:
    """For each row, the number of edges below the sum of its labels' entropies."""
    terms = []
    for p in (proba, graph.op("Sub", 1.0, proba)):
        log_p = graph.op("Log", graph.op("Max", p, np.finfo(float).tiny))
        terms.append(graph.op("Mul", p, log_p))
    entropies = graph.op("Neg", graph.op("ReduceSum", graph.op("Add", *terms), [1]))
    is_above = graph.op("Greater", entropies, np.append(edges, np.inf))
    n_edges_below = graph.row_sums(graph.cast(is_above, float))
    return graph.cast(n_edges_below, np.int64)


def _metadata(model: Calibrated, table: _ThresholdTable, spot_check: float) -> dict[str, str]:
    facts = {
        "input_labels": input_labels(model.probability_source),
        "label_names": model.label_names,
        "significance": model.rule.level,
        "spot_check": spot_check,
        "strata": table.strata if model.result.is_stratified else [],
    }
    if model.n_features is not None:
        facts["feature_columns"] = model.schema.feature_columns
    metadata = {}
    for name, value in facts.items():
        metadata[name] = json.dumps(value, default=_plain_levels, allow_nan=False)
    metadata["promise"] = model.promise
    metadata["about"] = _ABOUT
    return metadata


def _plain_levels(levels: Levels) -> object:
    """Levels in an array or a pandas Series, as JSON can hold them."""
    if hasattr(levels, "keys"):
        by_label = cast(Mapping[str, Levels], levels)
        return {str(name): level for name, level in by_label.items()}
    return np.asarray(levels, dtype=float).tolist()
