"""The requirement that the mean of a `Loss` plugin is at most a level."""

from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.settings import is_same
from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.requirements import Requirement
from labelsure._data.sample import Sample
from labelsure._estimators.wording import percents
from labelsure._plugins.components import make_component
from labelsure._plugins.optional import HasMeaning, HasMeasure, claims_binary, offers
from labelsure._runtime.stored import stored
from labelsure._scoring.losses import RowLoss
from labelsure._stats.counts import ErrorCounts, Events
from labelsure._tables.cells import as_sparse, row_of_cells, zero_unknown
from labelsure._tables.shapes import Component, Floats, Ints


@stored("mean-loss-requirement", "loss")
@attrs.frozen
class MeanLoss(Requirement):
    """The loss is that of the finished row, in which whatever a person decides is right.

    A row's error is its loss, from 0 to 1, and its total is 1. If the loss is NaN, both are 0.
    """

    loss: Component = attrs.field(kw_only=True, eq=attrs.cmp_using(eq=is_same), hash=False)

    argument = "max_loss"
    decides_whole_rows = True

    @property
    def name(self) -> str:  # type: ignore[override]
        """What 1 minus the loss is called. The word "mean" tells it from a ratio of tags."""
        component = make_component("loss", self.loss)
        if offers(component, HasMeasure):
            return f"mean {component.measure}"
        return f"mean score (1 - {self.loss_name})"

    @property
    def loss_name(self) -> str:
        if isinstance(self.loss, str):
            return self.loss
        return str(getattr(self.loss, "__name__", type(self.loss).__name__))

    @property
    def meaning(self) -> str:  # type: ignore[override]
        component = make_component("loss", self.loss)
        reviewed = f"In the {self.name}, whatever a person decides counts as right."
        return f"{component.meaning} {reviewed}" if offers(component, HasMeaning) else reviewed

    @property
    def is_at_most_one_in_a_row(self) -> bool:
        return True

    @property
    def is_plain_count(self) -> bool:
        return claims_binary(make_component("loss", self.loss))

    def is_binary_in_a_row(self, sample: Sample) -> bool:
        return self.is_plain_count

    @property
    def counted(self) -> str:
        return "rows"

    @property
    def statement(self) -> str:
        return f"the {self.name} of the rows, after review, is at least {percents(self.target)}"

    def error_counts(
        self, decisions: DecisionScores, sample: Sample, steps: Floats, unit_of_row: Ints
    ) -> ErrorCounts:
        """A row starts with its true tags, and changes only where a step decides a wrong cell."""
        loss = RowLoss.make(self.loss, sample.label_names)
        true = as_sparse(sample.Y) > 0
        wrong = zero_unknown(decisions.tags, sample.unknown) != true
        wrong_from = np.searchsorted(steps, decisions.of_cells(wrong), side="left")

        rows = np.flatnonzero(sample.has_label)
        at_steps = np.zeros(len(rows), dtype=np.int64)
        changes = [_Changes.between(rows, at_steps, np.nan, loss.of(true[rows], true[rows]))]
        losses = np.full(sample.n_rows, np.nan)
        losses[rows] = changes[0].losses

        # Each round takes every row to the next step at which it gets more wrong cells.
        row_of_wrong = row_of_cells(wrong)
        is_pending = wrong_from < len(steps)
        while is_pending.any():
            next_step = np.full(sample.n_rows, len(steps))
            np.minimum.at(next_step, row_of_wrong[is_pending], wrong_from[is_pending])
            is_pending &= wrong_from > next_step[row_of_wrong]
            is_decided = wrong_from <= next_step[row_of_wrong]
            decided = sparse.csr_array((is_decided, wrong.indices, wrong.indptr), wrong.shape)

            rows = np.flatnonzero(next_step < len(steps))
            new_losses = loss.of(true[rows] != decided[rows], true[rows])
            changes.append(_Changes.between(rows, next_step[rows], losses[rows], new_losses))
            losses[rows] = new_losses

        rows, at_steps, _, added_errors, added_totals = map(
            np.concatenate, zip(*changes, strict=True)
        )
        units = unit_of_row[rows]
        errors, totals = (
            Events(units, at_steps, added_errors),
            Events(units, at_steps, added_totals),
        )
        return ErrorCounts(errors, totals, n_units=int(unit_of_row.max()) + 1, n_steps=len(steps))


class _Changes(NamedTuple):
    """At `steps`, these rows get new `losses`, which adds so much to their errors and totals."""

    rows: Ints
    steps: Ints
    losses: Floats
    added_errors: Floats
    added_totals: Floats

    @classmethod
    def between(cls, rows: Ints, steps: Ints, old: Floats | float, new: Floats) -> "_Changes":
        added_errors = np.nan_to_num(new) - np.nan_to_num(old)
        added_totals = 1.0 * np.isnan(old) - np.isnan(new)
        return cls(rows, steps, new, added_errors, added_totals)
