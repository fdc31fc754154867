"""What is wrong with the `Stages` that a plugin offers, if anything.

The kernels check no array bounds, so everything that they will read is checked here first.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from labelsure._plugins.stages import Logits, Penalty, Squares, Stages
from labelsure._scoring.search.planning import once_per_array, sorted_words
from labelsure._tables.shapes import Floats, Ints


class _Numbers(NamedTuple):
    """One array of the stages, and what it may be."""

    name: str
    values: ArrayLike
    shapes: list[tuple[int, ...]]  # A message names the last.
    may_be_infinite: bool = False


def fault_in_stages(stages: object, n_rows: int, n_labels: int) -> str | None:
    """The first fault in words, or None."""
    if not isinstance(stages, Stages):
        return f"a {type(stages).__name__} instead of Stages"
    # Each check relies on those before it.
    return (
        _fault_in_tables(stages, n_labels)
        or _fault_in_chain(stages.chain, n_labels)
        or _fault_in_penalty(stages.penalty, n_labels)
        or _fault_in_numbers(stages, n_rows, n_labels)
        or _fault_in_order(stages, n_labels)
        or _fault_in_exceptions(stages.exceptions, n_labels)
    )


def _fault_in_tables(stages: Stages, n_labels: int) -> str | None:
    for table in stages.tables:
        labels = set(table.labels)
        are_distinct = 0 < len(labels) == len(table.labels)
        if not are_distinct or min(labels) < 0 or max(labels) >= n_labels:
            return f"a table's labels must be distinct columns, got {list(table.labels)}"
    return None


def _fault_in_chain(chain: object, n_labels: int) -> str | None:
    if chain is None:
        return None
    if not isinstance(chain, Squares | Logits):
        return f"chain is a {type(chain).__name__} instead of Squares or Logits"
    if np.shape(chain.weights) != (n_labels, n_labels):
        return f"weights has shape {np.shape(chain.weights)} instead of {(n_labels, n_labels)}"
    return None


def _fault_in_penalty(penalty: Penalty | None, n_labels: int) -> str | None:
    if penalty is None:
        return None
    if np.shape(penalty.labelsets)[1:] != (n_labels,) or not len(penalty.labelsets):
        return f"a penalty's labelsets must have shape (m, {n_labels}), with m above 0"
    if not np.isin(penalty.labelsets, [0, 1]).all():
        return "a penalty's labelsets must hold only 0 and 1"
    if np.less(penalty.weight, 0).any() or np.less(penalty.count_costs, 0).any():
        return "a penalty must not be negative"
    return None


def _fault_in_numbers(stages: Stages, n_rows: int, n_labels: int) -> str | None:
    for name, values, shapes, may_be_infinite in _numbers_in(stages, n_rows, n_labels):
        if np.shape(values) not in shapes:
            return f"{name} has shape {np.shape(values)} instead of {shapes[-1]}"
        if not np.greater(values, -np.inf).all():
            return f"{name} holds NaN or minus infinity"
        if not may_be_infinite and not np.less(values, np.inf).all():
            return f"{name} holds infinity"
    return None


def _numbers_in(stages: Stages, n_rows: int, n_labels: int) -> Iterator[_Numbers]:
    """Costs may be infinite. The coefficients from which costs are worked out may not."""
    yield _Numbers("offset", stages.offset, [(), (n_rows,)], may_be_infinite=True)
    if stages.label_costs is not None:
        per_value = (n_rows, n_labels, 2)
        yield _Numbers("label_costs", stages.label_costs, [per_value], may_be_infinite=True)
    if stages.exceptions is not None and stages.exception_scores is not None:
        shape = (n_rows, len(stages.exceptions))
        yield _Numbers("exception_scores", stages.exception_scores, [shape], may_be_infinite=True)
    for table in stages.tables:
        n_cells = 1 << len(table.labels)
        yield _Numbers(
            "a table", table.costs, [(n_cells,), (n_rows, n_cells)], may_be_infinite=True
        )

    if stages.chain is not None:
        yield _Numbers("intercept", stages.chain.intercept, [(n_rows, n_labels)])
    if isinstance(stages.chain, Squares):
        yield _Numbers("gain", stages.chain.gain, [(), (n_rows, n_labels)])
    if stages.penalty is not None:
        yield _Numbers("a penalty's weight", stages.penalty.weight, [()])
        yield _Numbers("count_costs", stages.penalty.count_costs, [(), (n_labels + 1,)])


def _fault_in_order(stages: Stages, n_labels: int) -> str | None:
    if stages.order is not None:
        order = np.asarray(stages.order)
        if not np.array_equal(np.sort(order), np.arange(n_labels)):
            return f"order must hold each column once, got {order.tolist()}"
    if stages.chain is None:
        return None
    return _fault_in_weights(stages.chain.weights, stages.order, type(stages.chain))


@once_per_array
def _fault_in_weights(
    weights: Floats, order: Sequence[int] | Ints | None, chain_type: type
) -> str | None:
    """`weights[i, j]` is the effect of label j on the cost of label i."""
    if not np.isfinite(weights).all():
        return "weights holds NaN or infinity"
    level_of = np.arange(len(weights)) if order is None else np.argsort(order)
    is_barred = level_of[:, np.newaxis] < level_of
    if issubclass(chain_type, Logits):
        # A logit predicts its label, so unlike a square it may not read that label either.
        np.fill_diagonal(is_barred, True)
    if weights[is_barred].any():
        return "weights let a label's cost depend on a label that does not come before it"
    return None


def _fault_in_exceptions(exceptions: Ints | None, n_labels: int) -> str | None:
    if exceptions is None:
        return None
    if np.shape(exceptions)[1:] != (n_labels,):
        return f"exceptions has shape {np.shape(exceptions)} instead of (m, {n_labels})"
    if _has_repeats(exceptions):
        return "exceptions holds a label-set twice"
    return None


@once_per_array
def _has_repeats(labelsets: Ints) -> bool:
    words = sorted_words(labelsets)
    equals_previous = (words[1:] == words[:-1]).all(axis=1)
    return bool(equals_previous.any())
