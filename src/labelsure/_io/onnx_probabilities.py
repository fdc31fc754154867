"""The steps of `ProbabilitySource.proba` that follow the classifier, as nodes of an ONNX graph."""

import numpy as np
from numpy.typing import ArrayLike

from labelsure._data.ancestry import Ancestry
from labelsure._data.probabilities import DECIMAL, DIGITS
from labelsure._plugins.components import describe
from labelsure._plugins.optional import HasOnnxProba, offers
from labelsure._runtime.graph import Graph
from labelsure._scoring.score_scale import LearntScale
from labelsure._scoring.source import ProbabilitySource

_FLOAT16 = np.finfo(np.float16)
# Below this chance, 1 minus a product loses too many digits. There, so many terms of a series
# reach double precision.
_TINY_CHANCE = 1e-3
_SERIES_TERMS = 6


def input_labels(source: ProbabilitySource) -> tuple[str, ...]:
    """The labels that the classifier scores, without the ancestors that a hierarchy adds."""
    if source.columns:
        return source.label_names[: len(source.columns)]
    return source.label_names


def scaled_nodes(graph: Graph, source: ProbabilitySource, scores: str, is_failed: str) -> str:
    """From the user's scores to probabilities. Those of a row that failed are 0."""
    if not isinstance(source.scale, LearntScale):
        return scores
    scores = _rounded(graph, scores, source.rounding)
    proba = source.scale.proba_nodes(graph, scores)
    return graph.op("Where", graph.op("Unsqueeze", is_failed, [1]), 0.0, proba)


def proba_nodes(
    graph: Graph, source: ProbabilitySource, proba: str, features: str | None = None
) -> str:
    """From the classifier's output to the probabilities that meet the thresholds."""
    proba = graph.op("Clip", proba, 0.0, 1.0)
    if source.classifier is None and not isinstance(source.scale, LearntScale):
        proba = _rounded(graph, proba, source.rounding)
    elif source.inverted:
        proba = graph.op("Sub", 1.0, proba)

    ancestry = source.ancestry
    if ancestry:
        if len(input_labels(source)) < len(ancestry.names):
            ancestors = _chance_of_any_child(graph, proba, ancestry)
            proba = graph.op("Concat", proba, ancestors, axis=1)
        proba = graph.spread(proba, ancestry.upward)

    if source.recalibrator is None:
        return proba
    recalibrator = source.recalibrator.classifier
    if not offers(recalibrator, HasOnnxProba):
        raise ValueError(
            f"The recalibrator, {describe('classifier', recalibrator)}, cannot be exported: "
            "it has no method onnx_proba beside its predict_proba."
        )
    if features is None:
        recalibrated = recalibrator.onnx_proba(graph, proba)
    else:
        recalibrated = recalibrator.onnx_proba(graph, proba, features)
    return proba_nodes(graph, source.recalibrator, recalibrated)


def _rounded(graph: Graph, proba: str, precision: str | None) -> str:
    """Rounded as the calibration scores were."""
    op = graph.op
    scale: ArrayLike
    if precision == DECIMAL:
        scale = 10.0**DIGITS
    elif precision == _FLOAT16.dtype.name:
        # By arithmetic, since a runtime may drop a cast to float16 and back.
        logarithm = op("Log", op("Max", op("Abs", proba), float(_FLOAT16.smallest_normal)))
        exponent = op("Floor", op("Div", logarithm, np.log(2)))
        scale = op("Pow", 2.0, op("Sub", float(_FLOAT16.nmant), exponent))
    else:
        return proba
    steps = op("Round", op("Mul", proba, scale))
    return op("Div", steps, scale)


def _chance_of_any_child(graph: Graph, proba: str, ancestry: Ancestry) -> str:
    """For each added ancestor, 1 - product(1 - p) over its children.

    The product is exact at ties such as 0.5. Tiny chances need -expm1(sum(log1p(-p))).
    """
    op = graph.op
    children, parents = ancestry.sources.nonzero()
    child_proba = op("Gather", proba, children, axis=1)
    n_ancestors = ancestry.sources.shape[1]
    shape = op("Concat", op("Shape", proba, end=1), [n_ancestors], axis=0)

    ones = op("Expand", 1.0, shape)
    chance_of_none = graph.scatter_reduce("mul", ones, parents, op("Sub", 1.0, child_proba))
    zeros = op("Expand", 0.0, shape)
    log_of_none = graph.scatter_reduce("add", zeros, parents, graph.log1p(op("Neg", child_proba)))

    # ONNX lacks expm1, so this is its Taylor series, by Horner's rule.
    series: ArrayLike = 1.0
    for k in range(_SERIES_TERMS, 1, -1):
        ratio = op("Div", log_of_none, float(k))
        series = op("Add", 1.0, op("Mul", ratio, series))
    by_series = op("Neg", op("Mul", log_of_none, series))

    is_tiny = op("Greater", log_of_none, -_TINY_CHANCE)
    return op("Where", is_tiny, by_series, op("Sub", 1.0, chance_of_none))
