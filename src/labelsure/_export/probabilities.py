"""The steps of `Source.proba` that follow the classifier, as nodes."""

import numpy as np
from numpy.typing import ArrayLike

from labelsure._inputs.ancestry import Ancestry
from labelsure._inputs.probabilities import DECIMAL, DIGITS, ROUNDING
from labelsure._registry.components import describe, option_of
from labelsure._runtime.graph import Graph
from labelsure._training.training import Source

_HALF = np.finfo(np.float16)
_SMALL = 1e-3


def input_labels(source: Source) -> tuple[str, ...]:
    return source.label_names[: len(source.columns or source.label_names)]


def checked(graph: Graph, given: str) -> str:
    """As doubles. Runtimes differ in how they compare NaN, so it has a test of its own."""
    op, proba = graph.op, graph.cast(given, float)
    is_outside = op("Greater", op("Abs", op("Sub", proba, 0.5)), 0.5 + ROUNDING)
    faults = op("Or", op("IsNaN", given), is_outside)
    return graph.unless(faults, proba, "probabilities must be from 0 to 1")


def proba_after(graph: Graph, source: Source, proba: str) -> str:
    proba = graph.op("Clip", proba, 0.0, 1.0)
    if source.classifier is None:
        proba = _rounded(graph, proba, source.rounding)
    elif source.inverted:
        proba = graph.op("Sub", 1.0, proba)
    if ancestry := source.ancestry:
        if len(input_labels(source)) < len(ancestry.names):
            proba = graph.op("Concat", proba, _added(graph, proba, ancestry), axis=1)
        proba = graph.spread(proba, ancestry.upward)
    if (second := source.recalibrator) is None:
        return proba
    if not (nodes := option_of(second.classifier, "onnx_proba", method="predict_proba")):
        raise ValueError(
            f"The recalibrator, {describe('classifier', second.classifier)}, cannot be exported: "
            "it has no method onnx_proba beside its predict_proba."
        )
    return proba_after(graph, second, nodes(graph, proba))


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
