"""Building an ONNX graph, in which a value is known by its name."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from labelsure._runtime.extras import import_extra
from labelsure._tables.shapes import Ints

Shape: TypeAlias = list[int | str]  # A name stands for a length that varies between runs.

_ML_DOMAIN = "ai.onnx.ml"
_OPSET_OF_DOMAIN = {"": 18, _ML_DOMAIN: 2}
_IR_VERSION = 8  # The oldest that has these operators, so that older runtimes read the file.


class Graph:
    """A graph under construction. A method that adds nodes returns the name of their result.

    Plugins get one too, and may use `op` and `log1p`, which `OnnxGraph` declares.
    """

    def __init__(self) -> None:
        self._onnx = import_extra("onnx", "onnx")
        self._graph = self._onnx.GraphProto(name="labelsure")

    def op(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Add a node. An input is a value's name or a constant, and floats become doubles."""
        input_names = [self._name_of(value) for value in inputs]
        result = f"{operator}_{len(self._graph.node)}"
        node = self._onnx.helper.make_node(operator, input_names, [result], **attributes)
        self._graph.node.append(node)
        return result

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=self._tensor_type(dtype))

    def flags(self, comparison: str, left: str, right: str | float) -> str:
        """1.0 where a comparison, such as "Greater", holds, and 0.0 elsewhere."""
        holds = self.op(comparison, left, right)
        return self.cast(holds, float)

    def row_sums(self, table: str) -> str:
        return self.op("ReduceSum", table, [1], keepdims=0)

    def scatter_reduce(self, reduction: str, table: str, columns: Ints, values: str) -> str:
        """`table`, with column k of `values` joined into `columns[k]` by "add", "max" and so on."""
        shape = self.op("Shape", values)
        places = self.op("Expand", columns, shape)
        return self.op("ScatterElements", table, places, values, axis=1, reduction=reduction)

    def spread(self, table: str, steps: Iterable[tuple[Ints, Ints, Ints]]) -> str:
        """Each cell raised to the largest that reaches it by these steps of an `Ancestry`.

        In a step, column `targets[k]` is reached from the columns of `sources` that lie between
        `starts[k]` and the next start.
        """
        for sources, starts, targets in steps:
            n_sources = np.diff(starts, append=len(sources))
            target_of_source = np.repeat(targets, n_sources)
            source_values = self.op("Gather", table, sources, axis=1)
            table = self.scatter_reduce("max", table, target_of_source, source_values)
        return table

    def log1p(self, x: str) -> str:
        """log(1 + x), which ONNX lacks, accurate for small x.

        With u the rounded value of 1 + x, it is log(u) * x / (u - 1): the quotient cancels the
        rounding (Goldberg, 1991, theorem 4).
        """
        rounded_sum = self.op("Add", x, 1.0)
        rounded_x = self.op("Sub", rounded_sum, 1.0)
        logarithm = self.op("Log", rounded_sum)
        correction = self.op("Div", x, rounded_x)
        corrected = self.op("Mul", logarithm, correction)
        is_negligible = self.op("Equal", rounded_x, 0.0)
        return self.op("Where", is_negligible, x, corrected)

    def fail_if(self, faults: str, value: str, message: str) -> str:
        """`value`, in a run that fails with `message` if any of `faults` is true.

        ONNX cannot raise, and a runtime may forgive an index out of range. But none can reshape
        one number into several, and the error gives the name of the node.
        """
        fault_counts = self.cast(faults, np.int64)
        n_faults = self.op("ReduceSum", fault_counts, keepdims=0)
        shape = self.op("Add", n_faults, [1])
        zero = self.op("Reshape", [0.0], shape, name=message)
        # The value depends on the check, so that no runtime can leave the check out.
        return self.op("Add", value, zero)

    def positions(self, texts: str, names: list[str], otherwise: int) -> str:
        """The position of each text in `names`, or `otherwise` if it is not there."""
        return self.op(
            "LabelEncoder",
            texts,
            domain=_ML_DOMAIN,
            default_int64=otherwise,
            keys_strings=names,
            values_int64s=list(range(len(names))),
        )

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        """Declare an input of the graph."""
        self._graph.input.append(self._declaration(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Shape) -> None:
        """Declare `value` an output of the graph. From here on it is known only as `name`."""
        for node in self._graph.node:
            for value_names in (node.input, node.output):
                for position, value_name in enumerate(value_names):
                    if value_name == value:
                        value_names[position] = name
        self._graph.output.append(self._declaration(name, dtype, shape))

    def serialised(self, metadata: dict[str, str]) -> bytes:
        """The contents of the ONNX file, once ONNX's own checker has passed them."""
        helper = self._onnx.helper
        domains = sorted({node.domain for node in self._graph.node})
        opsets = [helper.make_opsetid(domain, _OPSET_OF_DOMAIN[domain]) for domain in domains]
        model = helper.make_model(
            self._graph,
            opset_imports=opsets,
            ir_version=_IR_VERSION,
            producer_name="labelsure",
        )
        helper.set_model_props(model, metadata)
        self._onnx.checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())

    def _name_of(self, value: ArrayLike) -> str:
        """A name as it is, or the name of a new constant that holds the value."""
        if isinstance(value, str):
            return value

        # ONNX never converts between the types of an operator's inputs, so each kind has one type.
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float64)
        elif array.dtype.kind == "i":
            array = array.astype(np.int64)
        name = f"constant_{len(self._graph.initializer)}"
        tensor = self._onnx.numpy_helper.from_array(array, name)
        self._graph.initializer.append(tensor)
        return name

    def _tensor_type(self, dtype: DTypeLike) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _declaration(self, name: str, dtype: DTypeLike, shape: Shape) -> object:
        return self._onnx.helper.make_tensor_value_info(name, self._tensor_type(dtype), shape)
