"""A fitted measure or joint aggregator, behind the checks that the core relies on."""

from typing import Protocol, Self

import attrs
import numpy as np

from labelsure._plugins.components import describe
from labelsure._plugins.exceptions import GuaranteeError, PluginError
from labelsure._plugins.guards import checked_numbers, labels_for_plugin
from labelsure._plugins.kinds import Kind
from labelsure._plugins.optional import HasScoreTable, HasStages, claims_log_probability, offers
from labelsure._plugins.stages import Stages
from labelsure._scoring.search.stage_checks import fault_in_stages
from labelsure._tables.cells import row_blocks
from labelsure._tables.shapes import Component, Floats, Ints, Positions

# A plugin is given about so many cells at a time, which bounds the memory that it needs.
BLOCK_CELLS = 1 << 20
# Taking rows has a cost, so `score` is called whole on up to so many blocks.
_MOST_BLOCKS_AT_ONCE = 4
_ROWS_TO_VERIFY = 64
# A batch may change how a model in single precision rounds, and nothing more.
_BATCH_RTOL = 1e-4
_BATCH_ATOL = 1e-7
# A fast path may differ from `score` only by rounding in double precision.
_SHORTCUT_RTOL = 1e-9
_SHORTCUT_ATOL = 1e-10


class Batch(Protocol):
    """What a scorer reads about some rows: `Evidence`, or `Members` for an aggregator."""

    def take(self, rows: Positions) -> Self: ...

    def __len__(self) -> int: ...


@attrs.frozen(eq=False)
class Scorer:
    """Gives nonconformity scores: the lower one is, the better the label-set fits its row."""

    component: Component
    kind: Kind = "measure"

    def __str__(self) -> str:
        return describe(self.kind, self.component)

    @property
    def is_log_probability(self) -> bool:
        """Whether a score is minus the log of the label-set's probability."""
        return claims_log_probability(self.component)

    def score(self, batch: Batch, Y: Ints) -> Floats:
        """The (rows,) scores of one label-set per row."""
        if Y.size > _MOST_BLOCKS_AT_ONCE * BLOCK_CELLS:
            blocks = list(row_blocks(Y))
            if len(blocks) > 1:
                return np.concatenate([self.score(batch.take(rows), Y[rows]) for rows in blocks])
        scores = self.component.score(batch, labels_for_plugin(Y))
        return checked_numbers(scores, (len(Y),), self.kind, self.component, "score")

    def table(self, batch: Batch, labelsets: Ints) -> Floats:
        """The (rows, label-sets) scores of every label-set for every row, computed in blocks."""
        n_labelsets, n_labels = labelsets.shape
        width = max(1, min(n_labelsets, BLOCK_CELLS // n_labels))
        cells_per_row = width
        if not offers(self.component, HasScoreTable):
            cells_per_row *= n_labels  # Each row is repeated for each label-set.
        height = max(1, BLOCK_CELLS // cells_per_row)

        table = np.empty((len(batch), n_labelsets))
        for top in range(0, len(batch), height):
            rows = slice(top, top + height)
            block = batch.take(rows)
            for left in range(0, n_labelsets, width):
                columns = slice(left, left + width)
                table[rows, columns] = self._table_at_once(block, labelsets[columns])
        return table

    def _table_at_once(self, batch: Batch, labelsets: Ints) -> Floats:
        n_rows = len(batch)
        shape = (n_rows, len(labelsets))
        if offers(self.component, HasScoreTable):
            table = self.component.score_table(batch, labels_for_plugin(labelsets))
            return checked_numbers(table, shape, self.kind, self.component, "score_table")
        repeated_rows = batch.take(np.repeat(np.arange(n_rows), len(labelsets)))
        repeated_labelsets = np.tile(labelsets, (n_rows, 1))
        return self.score(repeated_rows, repeated_labelsets).reshape(shape)

    def stages(self, batch: Batch, n_labels: int) -> Stages | None:
        """The checked formula for these rows' scores, or None if the component offers none."""
        if not offers(self.component, HasStages):
            return None
        stages = self.component.stages(batch)
        if stages is None:
            return None
        # The kernels check no bounds, so a wrong shape must never reach them.
        fault = fault_in_stages(stages, len(batch), n_labels)
        if fault:
            raise PluginError(f"{self} returned unusable stages: {fault}.")
        return stages

    def verify(self, batch: Batch, Y: Ints) -> None:
        """A quick look, on a few rows, for faults that would pass silently."""
        batch = batch.take(slice(_ROWS_TO_VERIFY))
        Y = Y[:_ROWS_TO_VERIFY]
        in_batch = self.score(batch, Y)[0]
        alone = self.score(batch.take(slice(1)), Y[:1])[0]
        if not np.isclose(alone, in_batch, _BATCH_RTOL, _BATCH_ATOL):
            raise GuaranteeError(
                f"{self} scored one row {in_batch} in a batch and {alone} alone, so no guarantee "
                "would hold. Make each score depend on its own row only."
            )
        self.verify_shortcuts(batch, Y)

    def verify_shortcuts(self, batch: Batch, Y: Ints) -> None:
        """Refuse a fast path that disagrees with `score`: it would list the wrong label-sets."""
        has_table = offers(self.component, HasScoreTable)
        if not has_table and not offers(self.component, HasStages):
            return
        n_rows, n_labels = Y.shape
        stages = self.stages(batch, n_labels)
        if stages is not None:
            self._verify_exception_scores(batch, stages)

        # True label-sets may all be exceptions, so each is also tried with one label flipped.
        is_flipped = np.arange(n_rows)[:, np.newaxis] % n_labels == np.arange(n_labels)
        for labelsets in labels_for_plugin(Y), labels_for_plugin(Y ^ is_flipped):
            scores = self.score(batch, labelsets)
            if has_table:
                from_table = np.diag(self.table(batch, labelsets))
                self._require_agreement("score_table", from_table, scores, labelsets)
            if stages is not None:
                from_stages = _promised_scores(stages, labelsets, scores)
                self._require_agreement("stages", from_stages, scores, labelsets)

    def _verify_exception_scores(self, batch: Batch, stages: Stages) -> None:
        if stages.exceptions is None or stages.exception_scores is None:
            return
        rows = slice(2)
        columns = slice(_ROWS_TO_VERIFY)
        scores = self.table(batch.take(rows), stages.exceptions[columns])
        offered = stages.exception_scores[rows, columns]
        if not np.allclose(offered, scores, _SHORTCUT_RTOL, _SHORTCUT_ATOL):
            raise PluginError(f"{self} returned exception_scores at odds with score.")

    def _require_agreement(
        self, method: str, offered: Floats, scores: Floats, labelsets: Ints
    ) -> None:
        agrees = np.isclose(offered, scores, _SHORTCUT_RTOL, _SHORTCUT_ATOL)
        if not agrees.all():
            row = agrees.argmin()
            raise PluginError(
                f"{self} returned {method} at odds with score: {offered[row]} against "
                f"{scores[row]} for the label-set {labelsets[row].tolist()}."
            )


def _promised_scores(stages: Stages, Y: Ints, scores: Floats) -> Floats:
    """The scores by the stages. They equal `scores` wherever the stages keep their word."""
    promised = stages.score(Y)
    if not stages.exact:
        promised = np.maximum(promised, scores)  # The formula is only a lower bound.
    if stages.exceptions is None:
        return promised
    exceptions = {labelset.tobytes() for labelset in labels_for_plugin(stages.exceptions)}
    is_exception = [labelset.tobytes() in exceptions for labelset in Y]
    return np.where(is_exception, scores, promised)
