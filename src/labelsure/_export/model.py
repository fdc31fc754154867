"""A model at one level, as a file: its inputs, each row's calibrators, and its metadata."""

import json
import os
from collections.abc import Mapping
from typing import cast

import numpy as np

from labelsure._calibration.bands import band_names
from labelsure._calibration.strata import Assignment, Strata
from labelsure._estimators.access import kind_of, require_calibrated
from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.full_promise import full_promise
from labelsure._estimators.rules import Exportable
from labelsure._export.answers import Answers, row_sums
from labelsure._export.graph import Graph
from labelsure._export.probabilities import checked, input_labels, proba_after
from labelsure._export.ties import for_float32
from labelsure._runtime.atomic import replacing, require_writable
from labelsure._runtime.warning import listening
from labelsure._tables.shapes import Floats, Levels

_ABOUT = (
    "The input probabilities is the classifier's own output, before any recalibrator, with the "
    "columns input_labels. The output labels has the columns label_names. If there is an input "
    "strata, it takes the names listed under strata, and any other gets the safe answer. Spot "
    "checks are not in the graph: flag the share spot_check of all rows at random yourself."
)


def write_onnx(
    model: CalibratedEstimator, level: Levels, spot_check: float, path: str | os.PathLike[str]
) -> None:
    require_writable(path)
    require_calibrated(model)
    if not isinstance(kind := kind_of(model), Exportable):
        raise ValueError(
            f"A {type(model).__name__} cannot be exported. Selection, verdicts and risk control "
            "can, but not regions or other kinds of answer."
        )
    calibration, columns = model.calibration_, input_labels(model.source_)
    bands = [] if calibration.edges is None else band_names(calibration.edges)
    strata = [name for name in calibration.each_once().strata if name not in bands]
    kind.rule(calibration.each_once(), level)  # For the warnings about the strata that exist.
    everyone = _with_unknown(calibration, [*strata, *bands])
    with listening(quiet=True):
        rule = for_float32(kind.rule(everyone, level), everyone, calibration.edges, model.source_)

    graph = Graph()
    given = checked(graph, graph.input("probabilities", np.float32, ["n", len(columns)]))
    lines = _strata_lines(graph, calibration, strata, len(strata) + len(bands))
    if calibration.is_stratified:
        lengths = (graph.op("Shape", own, end=1) for own in (given, lines[0]))
        differ = graph.op("Not", graph.op("Equal", *lengths))
        given = graph.unless(differ, given, "strata must have one entry for each row")
    proba = proba_after(graph, model.source_, given)
    if calibration.edges is not None:
        lines.append(graph.op("Add", _bands(graph, proba, calibration.edges), len(strata)))
    labels = graph.cast(Answers(graph, proba, lines).labels(rule), np.int64)
    graph.output("labels", labels, np.int64, ["n", len(model.label_names_)])
    facts = {
        "input_labels": columns,
        "label_names": model.label_names_,
        "significance": level,
        "spot_check": spot_check,
        "strata": strata if calibration.is_stratified else [],
    }
    metadata = {
        name: json.dumps(own, default=_plain, allow_nan=False) for name, own in facts.items()
    }
    metadata |= {"promise": full_promise(model, level), "about": _ABOUT}
    with replacing(path, "wb") as file:
        file.write(graph.serialised(metadata))


def _plain(levels: Levels) -> object:
    return (
        {str(name): own for name, own in cast(Mapping[str, Levels], levels).items()}
        if hasattr(levels, "keys")
        else np.asarray(levels, dtype=float).tolist()
    )


def _with_unknown(calibration: Strata, names: list[str | None]) -> Assignment:
    """The last line serves any stratum that was never seen."""
    empty = next(iter(calibration.calibrators.values())).without_rows()
    found = [calibration.calibrators.get(name, empty) for name in names]
    return Assignment([*names, "unknown"], np.arange(len(names) + 1), [*found, empty])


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
    return graph.cast(row_sums(graph, is_above), np.int64)
