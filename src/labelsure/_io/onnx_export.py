"""A model at one level as a graph: its inputs, probabilities, thresholds and metadata."""

import json
import os
from collections.abc import Mapping
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from labelsure._calibration.result import Assignment, CalibrationResult
from labelsure._data.ancestry import Ancestry
from labelsure._data.probabilities import DECIMAL, DIGITS, ROUNDING
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.thresholds import ThresholdRule
from labelsure._plugins.components import describe, option_of
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.atomic import replacing, require_writable
from labelsure._runtime.graph import Graph
from labelsure._runtime.warning import listening
from labelsure._scoring.training import Source
from labelsure._tables.shapes import Floats, Ints, Levels

_ABOUT = (
    "The input probabilities is the classifier's own output, before any recalibrator, with the "
    "columns input_labels. The output labels has the columns label_names. If there is an input "
    "strata, it takes the names listed under strata, and any other gets the safe answer. Spot "
    "checks are not in the graph: flag the share spot_check of all rows at random yourself."
)
_UNKNOWN = "no answer is safe in an unknown stratum"
_HALF = np.finfo(np.float16)
_SMALL = 1e-3
_FLOAT32_NOISE = 2.0**-24  # The most that float32 changes a number by, as a share of it.
_UNDERFLOW = float(np.finfo(np.float32).smallest_subnormal)
_AMPLIFIED = 1e-5  # The same once a recalibrator has grown it.
_RARE = 1e-4  # The share of values that may lie within the noise on a threshold's lighter side.
_BY_CHANCE = 2  # So many more may, in a small sample.
_WIDE = 100  # So many times the noise shows a crowd that a small sample has too few rows of.
_LEAST_EDGE = 1e-4  # A probability near 1 moves an entropy by up to 6e-7.
_BLURRED = (
    "The graph takes float32, which cannot tell apart the scores on the two sides of {}, so it "
    "would not give this policy's answers. That happens when probabilities crowd near 0 and 1, as "
    "those of naive Bayes do. Fit on the scores that the graph will see, with "
    'estimator="precomputed" and scores.astype("float32"), and export that.'
)


def write_onnx(model: Calibrated, spot_check: float, path: str | os.PathLike[str]) -> None:
    require_writable(path)
    calibration, rule = model.result, cast(ThresholdRule, model.rule)
    if obstacle := rule.obstacle_to_export():
        raise ValueError(f"This {model.name} cannot be exported. {obstacle}.")
    if calibration.flaw:
        raise GuaranteeError(f"{calibration.flaw} Calibrate this policy on a fair sample first.")
    columns, bands = _input_labels(model.source), calibration.bands
    strata = [name for name in calibration.each_once().strata if name not in bands]
    rule.thresholds_by_stratum(
        calibration.each_once()
    )  # For the warnings about the strata that exist.
    with listening(quiet=True):
        limits, everyone = _with_unknown(rule, calibration, [*strata, *bands])
    limits = _for_float32(rule, limits, everyone, calibration.edges, model.source)

    graph = Graph()
    given = _checked(graph, graph.input("probabilities", np.float32, ["n", len(columns)]))
    lines = _strata_lines(graph, calibration, strata, len(strata) + len(bands))
    if calibration.is_stratified:
        lengths = (graph.op("Shape", own, end=1) for own in (given, lines[0]))
        differ = graph.op("Not", graph.op("Equal", *lengths))
        given = graph.unless(differ, given, "strata must have one entry for each row")
    if calibration.is_stratified and len(limits) == len(strata) + len(bands):
        is_unknown = graph.op("Equal", graph.op("Max", *lines), len(limits))
        zero = graph.unless(is_unknown, graph.op("Identity", 0.0), _UNKNOWN)
        # Checked before the look-up of the limits, which would fail with no word of the cause.
        lines = [graph.op("Add", own, graph.cast(zero, np.int64)) for own in lines]
    proba = _proba_after(graph, model.source, given)
    if calibration.edges is not None:
        lines.append(graph.op("Add", _bands(graph, proba, calibration.edges), len(strata)))
    safest = "Max" if rule.safest is np.maximum else "Min"
    own_limits = [
        graph.op(safest, *(graph.op("Gather", table, own) for own in lines))
        for table in limits.swapaxes(0, 1)
    ]
    withheld = calibration.gaps.unlike_rows_nodes(graph, given)
    labels = graph.cast(rule.nodes(graph, proba, own_limits, withheld), np.int64)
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
    rule: ThresholdRule, calibration: CalibrationResult, names: list[str | None]
) -> tuple[Floats, Assignment]:
    """A last line serves any stratum that was never seen, if some answer is safe there."""
    found = [calibration.calibrators.get(name, calibration.empty) for name in names]
    known = Assignment(names, np.arange(len(names)), found)
    everyone = Assignment([*names, ""], np.arange(len(names) + 1), [*found, calibration.empty])
    try:
        return rule.thresholds_by_stratum(everyone), everyone
    except GuaranteeError:
        return rule.thresholds_by_stratum(known), known


def _strata_lines(
    graph: Graph, calibration: CalibrationResult, names: list[str | None], unknown: int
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


def _input_labels(source: Source) -> tuple[str, ...]:
    return source.label_names[: len(source.columns or source.label_names)]


def _checked(graph: Graph, given: str) -> str:
    """As doubles. Runtimes differ in how they compare NaN, so it has a test of its own."""
    op, proba = graph.op, graph.cast(given, float)
    is_outside = op("Greater", op("Abs", op("Sub", proba, 0.5)), 0.5 + ROUNDING)
    faults = op("Or", op("IsNaN", given), is_outside)
    return graph.unless(faults, proba, "probabilities must be from 0 to 1")


def _proba_after(graph: Graph, source: Source, proba: str) -> str:
    """The steps of `Source.proba` that follow the classifier."""
    proba = graph.op("Clip", proba, 0.0, 1.0)
    if source.classifier is None:
        proba = _rounded(graph, proba, source.rounding)
    elif source.inverted:
        proba = graph.op("Sub", 1.0, proba)
    if ancestry := source.ancestry:
        if len(_input_labels(source)) < len(ancestry.names):
            proba = graph.op("Concat", proba, _added(graph, proba, ancestry), axis=1)
        proba = graph.spread(proba, ancestry.upward)
    if (second := source.recalibrator) is None:
        return proba
    if not (nodes := option_of(second.classifier, "onnx_proba", method="predict_proba")):
        raise ValueError(
            f"The recalibrator, {describe('classifier', second.classifier)}, cannot be exported: "
            "it has no method onnx_proba beside its predict_proba."
        )
    return _proba_after(graph, second, nodes(graph, proba))


def _rounded(graph: Graph, proba: str, precision: str | None) -> str:
    op = graph.op
    scale: ArrayLike = 10.0**DIGITS
    if precision == _HALF.dtype.name:  # A runtime may drop a cast to float16 and back.
        logarithm = op("Log", op("Max", proba, float(_HALF.smallest_normal)))
        exponent = op("Floor", op("Div", logarithm, np.log(2)))
        scale = op("Pow", 2.0, op("Sub", float(_HALF.nmant), exponent))
    elif precision != DECIMAL:
        return proba
    return op("Div", op("Round", op("Mul", proba, scale)), scale)


def _added(graph: Graph, proba: str, ancestry: Ancestry) -> str:
    """The chance of any child. A product is exact at ties such as 0.5, but not for tiny chances."""
    op, (children, parents) = graph.op, ancestry.sources.nonzero()
    below = op("Gather", proba, children, axis=1)
    shape = op("Concat", op("Shape", proba, end=1), [ancestry.sources.shape[1]], axis=0)
    none = graph.reduced("mul", op("Expand", 1.0, shape), parents, op("Sub", 1.0, below))
    logs = graph.reduced("add", op("Expand", 0.0, shape), parents, graph.log1p(op("Neg", below)))
    series: ArrayLike = 1.0
    for k in range(6, 1, -1):  # Taylor's series of expm1.
        series = op("Add", 1.0, op("Mul", op("Div", logs, float(k)), series))
    tiny = op("Neg", op("Mul", logs, series))
    return op("Where", op("Greater", logs, -_SMALL), tiny, op("Sub", 1.0, none))


def _for_float32(
    rule: ThresholdRule, limits: Floats, lines: Assignment, edges: Floats | None, source: Source
) -> Floats:
    """Thresholds that give on float32 scores the answers that the policy gives on the doubles.

    A threshold usually rests just beside a calibration value, which many rows may share. It is
    moved clear of that value by as much as float32 can move the value. If rows crowd it on both
    sides, no threshold would do.
    """
    if source.classifier is None and source.rounding:  # The graph gets these scores back exactly.
        return limits
    if edges is not None and (edges < _LEAST_EDGE).any():
        raise GuaranteeError(_BLURRED.format("an edge between bands of difficulty"))
    noise = rule.noise(limits, partial(_noise, source=source))
    runs = [run for own in lines.calibrators for run in rule.runs(own)]
    parts = (table.reshape(len(runs), -1) for table in (limits, noise))
    moved: Floats = np.array(list(map(_moved, *parts, map(np.sort, runs))))
    # A rare label has too few values to show a crowd, but the others show it.
    _require_clear(limits, noise, np.concatenate(runs), _WIDE)
    return np.reshape(moved, limits.shape)


def _noise(proba: Floats, source: Source) -> Floats:
    """How far float32 can move such a probability. A hierarchy adds nothing to that."""
    proba = proba.clip(0, 1)
    noise = _FLOAT32_NOISE * (1 - proba if source.inverted else proba) + _UNDERFLOW
    return np.asarray(noise + _AMPLIFIED * np.minimum(proba, 1 - proba) * bool(source.recalibrator))


def _require_clear(limits: Floats, noise: Floats, values: Floats, width: int) -> None:
    counted = np.unique(values) if width > 1 else values  # Ties beyond the noise do no harm.
    lighter = np.minimum(*_near(limits, 2 * width * noise, counted))
    if (lighter > _BY_CHANCE + _RARE * width * len(values)).any():
        raise GuaranteeError(_BLURRED.format("a threshold"))


def _moved(limits: Floats, noise: Floats, values: Floats) -> Floats:
    """Each limit moves away from the side that has more values near it."""
    for width in 1, _WIDE:
        _require_clear(limits, noise, values, width)
    places = values.searchsorted(limits, "right")
    padded = np.concatenate([[-np.inf], values, [np.inf]])
    raised = np.maximum(limits, padded[places] + noise)
    lowered = np.minimum(limits, padded[places + 1] - noise)
    return np.asarray(np.where(np.greater_equal(*_near(limits, noise, values)), raised, lowered))


def _near(limits: Floats, reach: Floats, values: Floats) -> tuple[Ints, Ints]:
    """How many of the sorted values lie within reach of each limit: up to it, and above it."""
    first, middle, end = values.searchsorted([limits - reach, limits, limits + reach], "right")
    return middle - first, end - middle
