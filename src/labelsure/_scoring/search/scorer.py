"""A fitted measure or joint aggregator, behind the checks that the core relies on."""

from typing import Any, Protocol, Self

import attrs
import numpy as np

from labelsure._plugins.components import describe, option_of
from labelsure._plugins.exceptions import GuaranteeError, PluginError
from labelsure._plugins.guards import checked_numbers, plugin_copy
from labelsure._plugins.kinds import Kind
from labelsure._plugins.stages import Logits, Squares, Stages
from labelsure._scoring.search.planning import once_per_array, sorted_words
from labelsure._tables.cells import row_blocks
from labelsure._tables.shapes import Component, Floats, Ints, Positions

BLOCK_CELLS = 1 << 20
_ROWS_TO_VERIFY = 64


class Batch(Protocol):
    """What a scorer reads about some rows: `Evidence`, or `Members` for an aggregator."""

    def take(self, rows: Positions) -> Self: ...

    def __len__(self) -> int: ...


@attrs.frozen(eq=False)
class Scorer:
    component: Component
    kind: Kind = "measure"

    def __str__(self) -> str:
        return describe(self.kind, self.component)

    @property
    def is_log_probability(self) -> bool:
        return bool(option_of(self.component, "log_probability", method="score"))

    def score(self, batch: Batch, Y: Ints) -> Floats:
        """The score of one label-set per row."""
        if Y.size > 4 * BLOCK_CELLS and len(blocks := list(row_blocks(Y))) > 1:
            return np.concatenate([self.score(batch.take(rows), Y[rows]) for rows in blocks])
        scores = self.component.score(batch, plugin_copy(Y))
        return checked_numbers(scores, (len(Y),), self.kind, self.component, "score")

    def table(self, batch: Batch, labelsets: Ints) -> Floats:
        """The (n, m) scores of every label-set for every row, computed in blocks."""
        n_sets, n_labels = labelsets.shape
        table = np.empty((len(batch), n_sets))
        width = max(1, min(n_sets, BLOCK_CELLS // n_labels))
        cells_per_row = width if hasattr(self.component, "score_table") else width * n_labels
        height = max(1, BLOCK_CELLS // cells_per_row)
        for top in range(0, len(batch), height):
            rows = batch.take(slice(top, top + height))
            for left in range(0, n_sets, width):
                block = labelsets[left : left + width]
                table[top : top + height, left : left + width] = self._block(rows, block)
        return table

    def _block(self, batch: Batch, labelsets: Ints) -> Floats:
        shape = (len(batch), len(labelsets))
        if hasattr(self.component, "score_table"):
            table = self.component.score_table(batch, plugin_copy(labelsets))
            return checked_numbers(table, shape, self.kind, self.component, "score_table")
        repeated = batch.take(np.repeat(np.arange(len(batch)), len(labelsets)))
        return self.score(repeated, np.tile(labelsets, (len(batch), 1))).reshape(shape)

    def stages(self, batch: Batch, n_labels: int) -> Stages | None:
        stages = self.component.stages(batch) if hasattr(self.component, "stages") else None
        # The kernels check no bounds, so a wrong shape must never reach them.
        if stages is not None and (fault := _fault_in_stages(stages, len(batch), n_labels)):
            raise PluginError(f"{self} returned unusable stages: {fault}.")
        return stages

    def verify(self, batch: Batch, Y: Ints) -> None:
        """A quick look, on a few rows, for faults that would pass silently."""
        batch, Y = batch.take(slice(_ROWS_TO_VERIFY)), Y[:_ROWS_TO_VERIFY]
        scores = self.score(batch, Y)
        alone = self.score(batch.take(slice(1)), Y[:1])[0]
        if not np.isclose(alone, scores[0], rtol=1e-4, atol=1e-7):
            raise GuaranteeError(
                f"{self} scored one row {scores[0]} in a batch and {alone} alone, so no guarantee "
                "would hold. Make each score depend on its own row only."
            )
        self.verify_shortcuts(batch, Y)

    def verify_shortcuts(self, batch: Batch, Y: Ints) -> None:
        """Refuse a fast path that disagrees with `score`: it would list the wrong label-sets."""
        if not hasattr(self.component, "stages") and not hasattr(self.component, "score_table"):
            return
        neighbours = Y ^ (np.arange(len(Y))[:, None] % Y.shape[1] == np.arange(Y.shape[1]))
        stages = self.stages(batch, Y.shape[1])
        if stages and stages.exceptions is not None and stages.exception_scores is not None:
            scores = self.table(batch.take(slice(2)), stages.exceptions[:_ROWS_TO_VERIFY])
            if not np.allclose(stages.exception_scores[:2, :_ROWS_TO_VERIFY], scores, 1e-9, 1e-10):
                raise PluginError(f"{self} returned exception_scores at odds with score.")
        for labelsets in plugin_copy(Y), plugin_copy(neighbours):
            scores = self.score(batch, labelsets)
            shortcuts = {}
            if hasattr(self.component, "score_table"):
                shortcuts["score_table"] = np.diag(self.table(batch, labelsets))
            if stages is not None:
                shortcuts["stages"] = _promised(stages, labelsets, scores)
            for method, offered in shortcuts.items():
                for row in np.flatnonzero(~np.isclose(offered, scores, rtol=1e-9, atol=1e-10)):
                    raise PluginError(
                        f"{self} returned {method} at odds with score: {offered[row]} against "
                        f"{scores[row]} for the label-set {labelsets[row].tolist()}."
                    )


def _promised(stages: Stages, Y: Ints, scores: Floats) -> Floats:
    """What the scores would be if the stages kept their word."""
    formula = stages.score(Y)
    if not stages.exact:
        formula = np.maximum(formula, scores)
    if stages.exceptions is None:
        return formula
    exceptions = {row.tobytes() for row in plugin_copy(stages.exceptions)}
    return np.where([row.tobytes() in exceptions for row in Y], scores, formula)


def _fault_in_stages(stages: object, n_rows: int, n_labels: int) -> str | None:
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
