"""Building an ONNX graph, in which a value is known by its name."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from labelsure._runtime.extras import import_extra
from labelsure._tables.shapes import Ints

Shape: TypeAlias = list[int | str]

_ML = "ai.onnx.ml"
_OPSETS = {"": 18, _ML: 2}
_IR_VERSION = 8  # The oldest that has these operators, so that older runtimes read the file.


class Graph:
    """Plugins get one too, and may use `op` and `log1p`."""

    def __init__(self) -> None:
        self._onnx = import_extra("onnx", "onnx")
        self._graph = self._onnx.GraphProto(name="labelsure")

    def op(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Add a node. An input is a value's name or a constant, and floats become doubles."""
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        result = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(
            self._onnx.helper.make_node(operator, names, [result], **attributes)
        )
        return result

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=self._type(dtype))

    def flags(self, comparison: str, left: str, right: str | float) -> str:
        return self.cast(self.op(comparison, left, right), float)

    def row_sums(self, table: str) -> str:
        return self.op("ReduceSum", table, [1], keepdims=0)

    def reduced(self, reduction: str, table: str, columns: Ints, values: str) -> str:
        places = self.op("Expand", columns, self.op("Shape", values))
        return self.op("ScatterElements", table, places, values, axis=1, reduction=reduction)

    def spread(self, table: str, steps: list[tuple[Ints, Ints, Ints]]) -> str:
        """Each cell raised to the largest that reaches it by these steps of an `Ancestry`."""
        for sources, starts, targets in steps:
            each = np.repeat(targets, np.diff(starts, append=len(sources)))
            table = self.reduced("max", table, each, self.op("Gather", table, sources, axis=1))
        return table

    def log1p(self, x: str) -> str:
        """ONNX has none. The quotient cancels the rounding of 1 + x."""
        op = self.op
        kept = op("Sub", rounded := op("Add", x, 1.0), 1.0)
        corrected = op("Mul", op("Log", rounded), op("Div", x, kept))
        return op("Where", op("Equal", kept, 0.0), x, corrected)

    def unless(self, faults: str, value: str, message: str) -> str:
        """`value`, in a run that fails if any of `faults` is true.

        ONNX cannot raise, and a runtime may forgive an index out of range. But none can reshape
        one number into several, and the error gives the name of the node.
        """
        count = self.op("ReduceSum", self.cast(faults, np.int64), keepdims=0)
        return self.op(
            "Add", value, self.op("Reshape", [0.0], self.op("Add", count, [1]), name=message)
        )

    def positions(self, texts: str, names: list[str], otherwise: int) -> str:
        table = {"keys_strings": names, "values_int64s": list(range(len(names)))}
        return self.op("LabelEncoder", texts, domain=_ML, default_int64=otherwise, **table)

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        self._graph.input.append(self._declared(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Shape) -> None:
        for node in self._graph.node:
            for names in node.input, node.output:
                names[:] = [name if own == value else own for own in names]
        self._graph.output.append(self._declared(name, dtype, shape))

    def serialised(self, metadata: dict[str, str]) -> bytes:
        helper, domains = self._onnx.helper, sorted({node.domain for node in self._graph.node})
        opsets = [helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains]
        model = helper.make_model(
            self._graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="labelsure"
        )
        helper.set_model_props(model, metadata)
        self._onnx.checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())

    def _constant(self, value: ArrayLike) -> str:
        array, name = np.asarray(value), f"constant_{len(self._graph.initializer)}"
        array = array.astype({"f": np.float64, "i": np.int64}.get(array.dtype.kind, array.dtype))
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _type(self, dtype: DTypeLike) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _declared(self, name: str, dtype: DTypeLike, shape: Shape) -> object:
        return self._onnx.helper.make_tensor_value_info(name, self._type(dtype), shape)
