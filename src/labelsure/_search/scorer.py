"""A fitted measure or joint aggregator, behind the checks that the core relies on."""

from typing import Protocol, Self

import attrs
import numpy as np

from labelsure._contracts.exceptions import GuaranteeError, PluginError
from labelsure._contracts.stages import Stages
from labelsure._registry.components import describe, option_of
from labelsure._registry.guards import checked_numbers, plugin_copy
from labelsure._registry.kinds import Kind
from labelsure._search.stage_checks import fault_in_stages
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
        if stages is not None and (fault := fault_in_stages(stages, len(batch), n_labels)):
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
