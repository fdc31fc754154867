"""What a user can require. Each requirement says that a ratio of plain counts is at most a level:

    E[a unit's errors] / E[a unit's total] <= level = 1 - target

A unit is a row, or a group of rows. Cells whose label is unknown count for nothing.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.decision_scores import DecisionScores
from labelsure._data.sample import Sample
from labelsure._estimators.wording import percents
from labelsure._plugins.kinds import LABEL_MEASURES
from labelsure._runtime.stored import stored
from labelsure._stats.counts import ErrorCounts, Events
from labelsure._tables.cells import as_sparse, in_blocks, row_of_cells, values_at, zero_unknown
from labelsure._tables.shapes import Bools, Cells, Floats, Ints


class Items(NamedTuple):
    """The things that a requirement counts, which are tags or rows.

    Item i lies in the row `rows[i]`, and is decided without a person once a threshold reaches
    `scores[i]`. From then on it is an error if `is_wrong[i]`.
    """

    rows: Ints
    scores: Floats
    is_wrong: Bools


@stored(None, "target", "label")
@attrs.frozen
class Requirement(ABC):
    """With a `label`, it is about that label alone."""

    target: float
    label: str | None = None

    name: ClassVar[str]
    meaning: ClassVar[str]
    # The argument of `certify` that states it. That for single labels has "label_" in front.
    argument: ClassVar[str]
    # Whether it judges all the tags of a row together, so that no single threshold meets it.
    decides_whole_rows: ClassVar[bool] = False

    @property
    def level(self) -> float:
        """The share of errors that is allowed."""
        return round(1 - self.target, 12)

    @property
    def title(self) -> str:
        if self.label is None:
            return self.name
        return f"{self.name} of {self.label!r}"

    @property
    def is_plain_count(self) -> bool:
        """Whether each thing that it counts is simply right or wrong."""
        return True

    @property
    def is_at_most_one_in_a_row(self) -> bool:
        """Whether a row's total is at most 1, which is then a sure ceiling on its errors."""
        return self.label is not None

    def is_binary_in_a_row(self, sample: Sample) -> bool:
        """Whether a row's error and total are each 0 or 1, so that the binomial law holds."""
        return self.is_at_most_one_in_a_row or len(sample.label_names) == 1

    @property
    @abstractmethod
    def counted(self) -> str:
        """What its total counts, in words."""

    @property
    @abstractmethod
    def statement(self) -> str:
        """The requirement, as part of a sentence."""

    @abstractmethod
    def error_counts(
        self, decisions: DecisionScores, sample: Sample, steps: Floats, unit_of_row: Ints
    ) -> ErrorCounts:
        """Each unit's errors and total at each of these rising thresholds."""

    def labels_in(self, sample: Sample) -> Bools:
        """Which of the labels it is about."""
        if self.label is None:
            return np.ones(len(sample.label_names), dtype=bool)
        return np.array([name == self.label for name in sample.label_names], dtype=bool)

    def among(self, cells: sparse.csr_array, sample: Sample) -> sparse.csr_array:
        """Those of the stored cells that it is about."""
        is_concerned = self.labels_in(sample)
        if is_concerned.all():
            return cells
        kept = np.flatnonzero(is_concerned[cells.indices])
        parts = cells.data[kept], cells.indices[kept], np.searchsorted(kept, cells.indptr)
        return sparse.csr_array(parts, cells.shape)


class CountedRequirement(Requirement):
    """A requirement on items, each of which is right or wrong."""

    # Whether an item is in the total even while a person decides it.
    counts_reviewed_items: ClassVar[bool] = False

    @abstractmethod
    def items(self, decisions: DecisionScores, sample: Sample) -> Items: ...

    def error_counts(
        self, decisions: DecisionScores, sample: Sample, steps: Floats, unit_of_row: Ints
    ) -> ErrorCounts:
        items = self.items(decisions, sample)
        units = unit_of_row[items.rows]
        # The first step whose threshold is at least the score, or one past the end.
        decided_from = np.searchsorted(steps, items.scores, side="left")

        errors = Events.of_one_each(units[items.is_wrong], decided_from[items.is_wrong])
        if self.counts_reviewed_items:
            totals = Events.of_one_each(units, np.zeros_like(decided_from))
        else:
            totals = Events.of_one_each(units, decided_from)
        return ErrorCounts(errors, totals, n_units=int(unit_of_row.max()) + 1, n_steps=len(steps))


@stored("precision-requirement", "other_than")
@attrs.frozen
class Precision(CountedRequirement):
    """The items are the tags that are applied. One is wrong if it is not true."""

    # The labels that it leaves out, because they have a precision of their own.
    other_than: tuple[str, ...] = ()

    name = argument = LABEL_MEASURES[1]
    meaning = "Precision is the share of the tags applied without a person that are true."

    @property
    def counted(self) -> str:
        if self.label is None:
            return "tags applied without a person"
        return f"{self.label!r} tags applied without a person"

    @property
    def statement(self) -> str:
        return f"at least {percents(self.target)} of the {self.counted} are true"

    def labels_in(self, sample: Sample) -> Bools:
        is_concerned = super().labels_in(sample)
        is_concerned[[sample.label_names.index(label) for label in self.other_than]] = False
        return is_concerned

    def items(self, decisions: DecisionScores, sample: Sample) -> Items:
        tags = zero_unknown(self.among(decisions.tags, sample), sample.unknown)
        is_false = values_at(sample.Y, tags) == 0
        return Items(row_of_cells(tags), decisions.of_cells(tags), is_false)


@stored("recall-requirement")
@attrs.frozen
class Recall(CountedRequirement):
    """The items are the true tags. One is lost if it is dropped without a person seeing it."""

    name = argument = LABEL_MEASURES[0]
    meaning = "Recall is the share of the true tags that are applied or shown to a person."
    counts_reviewed_items = True

    @property
    def counted(self) -> str:
        if self.label is None:
            return "true tags"
        return f"true {self.label!r} tags"

    @property
    def statement(self) -> str:
        share = percents(self.target)
        return f"at least {share} of the {self.counted} are applied or shown to a person"

    def items(self, decisions: DecisionScores, sample: Sample) -> Items:
        true = self.among(sample.true_cells, sample)
        is_dropped = values_at(decisions.tags, true) == 0
        return Items(row_of_cells(true), decisions.of_cells(true), is_dropped)


@stored("accuracy-requirement", "tolerance")
@attrs.frozen
class Accuracy(CountedRequirement):
    """The items are the rows that skip review. One is wrong with over `tolerance` wrong labels."""

    tolerance: int = 0

    name = argument = "accuracy"
    decides_whole_rows = True
    meaning = "Accuracy is the share of the rows that skip review that are right in that sense."

    @property
    def is_at_most_one_in_a_row(self) -> bool:
        return True

    @property
    def counted(self) -> str:
        return "rows that skip review"

    @property
    def statement(self) -> str:
        few_errors = few_enough("wrong or missing tag", self.tolerance)
        return f"at least {percents(self.target)} of the {self.counted} have {few_errors}"

    def items(self, decisions: DecisionScores, sample: Sample) -> Items:
        is_wrong = has_wrong_labels(decisions.tags, sample, self.tolerance)
        rows = np.flatnonzero(sample.has_label)
        return Items(rows, decisions.of_rows()[rows], is_wrong[rows])


def has_wrong_labels(cells: Cells, sample: Sample, tolerance: int) -> Bools:
    """Whether each row has over `tolerance` wrong labels, if it gets the cells above 0.5."""

    def of_block(block: Cells, truth: Cells, unknown: Cells) -> Bools:
        tags = zero_unknown(block > 0.5, unknown)
        if sparse.issparse(tags):
            truth = as_sparse(truth)
        n_wrong_labels = (tags != truth).sum(axis=1)
        return np.asarray(n_wrong_labels > tolerance)

    return np.asarray(in_blocks(of_block, cells, sample.Y, sample.unknown))


def few_enough(error: str, tolerance: int) -> str:
    """Such as "no wrong or missing tag", or "at most 2 wrong or missing tags"."""
    if tolerance == 0:
        return f"no {error}"
    if tolerance == 1:
        return f"at most 1 {error}"
    return f"at most {tolerance} {error}s"


@stored("requirements", "each", "review", "review_unit", "confidence")
@attrs.frozen
class Requirements:
    """All that the user requires. With the `confidence`, `each` of them holds at once.

    `review` is the most that may go to a person, as a share of the rows or tags that `review_unit`
    names. A budget by itself has one requirement, an accuracy of 0, whose bound is then stated.
    """

    each: tuple[Requirement, ...]
    review: float | None
    review_unit: str
    confidence: float

    @property
    def is_budget(self) -> bool:
        return self.each[0].target == 0

    @property
    def tolerance(self) -> int:
        accuracies = [required for required in self.each if isinstance(required, Accuracy)]
        return accuracies[0].tolerance if accuracies else 0

    @property
    def is_accuracy_alone(self) -> bool:
        return all(isinstance(required, Accuracy) for required in self.each)

    def has(self, kind: type[Requirement]) -> bool:
        return any(isinstance(required, kind) for required in self.each)

    def target(self, kind: type[Requirement]) -> float | None:
        """The target of this kind for all labels together, if there is one."""
        for required in self.each:
            if isinstance(required, kind) and required.label is None:
                return required.target
        return None

    def alpha_per_path(self, n_paths: int, n_strata: int) -> float:
        """Bonferroni's correction: all paths of all strata share the chance of a broken promise."""
        alpha = 1 - self.confidence
        return alpha / (n_paths * n_strata)
