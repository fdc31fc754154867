"""The functions of a logistic model, as nodes of an ONNX graph."""

from labelsure.typing import OnnxGraph


def onnx_clipped_logit(graph: OnnxGraph, proba: str, clip: float) -> str:
    clipped = graph.op("Clip", proba, clip, 1 - clip)
    complement = graph.op("Sub", 1.0, clipped)
    odds = graph.op("Div", clipped, complement)
    return graph.op("Log", odds)


def onnx_arcsinh(graph: OnnxGraph, x: str) -> str:
    """log(x + sqrt(x^2 + 1)). Runtimes have no Asinh for doubles."""
    square = graph.op("Mul", x, x)
    root = graph.op("Sqrt", graph.op("Add", square, 1.0))
    return graph.op("Log", graph.op("Add", x, root))


def onnx_expit(graph: OnnxGraph, logits: str) -> str:
    """1 / (1 + exp(-x)). A runtime's Sigmoid loses the digits of a tiny probability."""
    odds_against = graph.op("Exp", graph.op("Neg", logits))
    return graph.op("Div", 1.0, graph.op("Add", 1.0, odds_against))
