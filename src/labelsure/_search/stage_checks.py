"""Whether offered stages are well formed."""

from typing import Any

import numpy as np

from labelsure._contracts.stages import Logits, Squares, Stages
from labelsure._search.fixed import once_per_array
from labelsure._search.planning import sorted_words


def fault_in_stages(stages: object, n_rows: int, n_labels: int) -> str | None:
    if not isinstance(stages, Stages):
        return f"a {type(stages).__name__} instead of Stages"
    per_label = (n_rows, n_labels)
    finite: list[tuple[str, Any, list[tuple[int, ...]]]] = []
    costs: list[tuple[str, Any, list[tuple[int, ...]]]] = [
        ("offset", stages.offset, [(), (n_rows,)])
    ]
    if stages.label_costs is not None:
        costs.append(("label_costs", stages.label_costs, [(*per_label, 2)]))
    if stages.exceptions is not None and stages.exception_scores is not None:
        costs.append(
            ("exception_scores", stages.exception_scores, [(n_rows, len(stages.exceptions))])
        )
    for table in stages.tables:
        labels = set(table.labels)
        if not 0 < len(labels) == len(table.labels) or min(labels) < 0 or max(labels) >= n_labels:
            return f"a table's labels must be distinct columns, got {list(table.labels)}"
        costs.append(("a table", table.costs, [(1 << len(labels),), (n_rows, 1 << len(labels))]))
    if (chain := stages.chain) is not None:
        if not isinstance(chain, Squares | Logits):
            return f"chain is a {type(chain).__name__} instead of Squares or Logits"
        finite.append(("intercept", chain.intercept, [per_label]))
        if np.shape(chain.weights) != (n_labels, n_labels):
            return f"weights has shape {np.shape(chain.weights)} instead of {(n_labels, n_labels)}"
        if isinstance(chain, Squares):
            finite.append(("gain", chain.gain, [(), per_label]))
    if (penalty := stages.penalty) is not None:
        if np.shape(penalty.labelsets)[1:] != (n_labels,) or not len(penalty.labelsets):
            return f"a penalty's labelsets must have shape (m, {n_labels}), with m above 0"
        if not np.isin(penalty.labelsets, [0, 1]).all():
            return "a penalty's labelsets must hold only 0 and 1"
        if np.any(np.r_[penalty.weight, np.ravel(penalty.count_costs)] < 0):
            return "a penalty must not be negative"
        finite.append(("a penalty's weight", penalty.weight, [()]))
        finite.append(("count_costs", penalty.count_costs, [(), (n_labels + 1,)]))
    for name, array, shapes in costs + finite:
        if np.shape(array) not in shapes:
            return f"{name} has shape {np.shape(array)} instead of {shapes[-1]}"
        if not np.greater(array, -np.inf).all():
            return f"{name} holds NaN or minus infinity"
    for name, array, _ in finite:
        if not np.less(array, np.inf).all():
            return f"{name} holds infinity"

    if stages.exceptions is not None and np.shape(stages.exceptions)[1:] != (n_labels,):
        return f"exceptions has shape {np.shape(stages.exceptions)} instead of (m, {n_labels})"
    order = np.arange(n_labels) if stages.order is None else np.asarray(stages.order)
    if not np.array_equal(np.sort(order), np.arange(n_labels)):
        return f"order must hold each column once, got {order.tolist()}"
    if chain is not None and (fault := _fault_in_weights(chain.weights, stages.order, type(chain))):
        return fault
    if stages.exceptions is not None and _repeats(stages.exceptions):
        return "exceptions holds a label-set twice"
    return None


@once_per_array
def _fault_in_weights(weights: Any, order: Any, kind: type) -> str | None:
    if not np.isfinite(weights).all():
        return "weights holds NaN or infinity"
    level = np.arange(len(weights)) if order is None else np.argsort(order)
    if weights[level[:, None] < level + issubclass(kind, Logits)].any():
        return "weights let a label's cost depend on a label that does not come before it"
    return None


@once_per_array
def _repeats(labelsets: Any) -> bool:
    words = sorted_words(labelsets)
    return bool((words[1:] == words[:-1]).all(axis=1).any())
