"""A path: the steps of one family, with the requirements that are tested along them."""

import math

import attrs
import numpy as np

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.families import Family
from labelsure._certify.requirements import Requirement
from labelsure._data.sample import Sample
from labelsure._runtime.stored import stored
from labelsure._stats.ceilings import group_ceiling
from labelsure._stats.counts import ErrorCounts, Moments
from labelsure._stats.outline import outline_of_moments
from labelsure._stats.power import expected_betting_log_p, expected_binomial_log_p
from labelsure._tables.shapes import Floats, Ints


@stored("requirement-statistics", "moments", "is_binary", "ceiling")
@attrs.frozen(eq=False)
class RequirementStatistics:
    """What some rows say of one requirement along a path, and which test suits them.

    If each unit `is_binary`, the test is binomial. Otherwise it bets, with this `ceiling`.
    """

    moments: Moments
    is_binary: bool
    ceiling: float

    def expected_log_p(self, level: float, scale: float) -> Floats:
        """(draws, steps): what to expect of the test, on `scale` times these rows."""
        if self.is_binary:
            return expected_binomial_log_p(self.moments, level, scale)
        return expected_betting_log_p(self.moments, level, self.ceiling, scale)


@stored("path-statistics", "each", "work")
@attrs.frozen(eq=False)
class PathStatistics:
    """What some rows say of a path: of `each` requirement, and of the `work` at each step."""

    each: tuple[RequirementStatistics, ...]
    work: Floats

    def in_outline(self, n_rows: int) -> "PathStatistics":
        """As a policy keeps it: enough for a forecast, and too little to tell a row's label."""
        n_undecided = np.rint(self.work * n_rows)
        outlines = [
            attrs.evolve(exact, moments=outline_of_moments(exact.moments, n_undecided))
            for exact in self.each
        ]
        return PathStatistics(tuple(outlines), self.work)

    def with_more_errors(self, n_errors: int) -> "PathStatistics":
        worse = [
            attrs.evolve(seen, moments=seen.moments.with_more_errors(n_errors))
            for seen in self.each
        ]
        return PathStatistics(tuple(worse), self.work)


@stored("path", "family", "requirements", "steps", "ceilings", "start_weights")
@attrs.frozen(eq=False)
class Path:
    """All of it is fixed on training rows.

    `steps` are the rising thresholds. `start_weights` has each step's share of alpha. `ceilings`
    has, for each requirement, the lowest ceiling that its bets may use.
    """

    family: Family
    requirements: tuple[Requirement, ...]
    steps: Floats
    ceilings: Floats
    start_weights: Floats

    @property
    def label(self) -> str | None:
        """The label whose own threshold it moves, on a path of a single requirement."""
        return self.requirements[0].label

    @property
    def boldest_step(self) -> int:
        return len(self.steps) - 1

    def error_counts(
        self, decisions: DecisionScores, sample: Sample, unit_of_row: Ints
    ) -> list[ErrorCounts]:
        """One for each requirement."""
        return [
            required.error_counts(decisions, sample, self.steps, unit_of_row)
            for required in self.requirements
        ]

    def statistics(
        self,
        counts: list[ErrorCounts],
        decisions: DecisionScores,
        sample: Sample,
        weights: Floats,
        largest_group: int | None,
    ) -> PathStatistics:
        """For (draws, units) weights. With groups, the ceilings follow the largest."""
        has_one_label = len(sample.label_names) == 1
        each = []
        for required, its_counts, ceiling in zip(
            self.requirements, counts, self.ceilings.tolist(), strict=True
        ):
            has_one_item = required.has_one_item_per_row or has_one_label
            is_binary = has_one_item and sample.groups is None
            if largest_group is not None:
                totals = its_counts.at(self.boldest_step).totals
                ceiling = max(ceiling, group_ceiling(totals, sample.n_rows, largest_group))
            each.append(RequirementStatistics(its_counts.moments(weights), is_binary, ceiling))
        work = self.family.work(decisions, sample, self.requirements[0], self.steps)
        return PathStatistics(tuple(each), work)

    def expected_log_p(self, statistics: PathStatistics, scale: float) -> Floats:
        """(requirements, draws, steps): what to expect of each test, on `scale` times the rows."""
        pairs = zip(self.requirements, statistics.each, strict=True)
        return np.array([seen.expected_log_p(required.level, scale) for required, seen in pairs])

    def expected_steps(
        self, statistics: PathStatistics, scale: float, alpha: float
    ) -> list[int | None]:
        """For each draw, the boldest step that is expected to pass, or None."""
        worst_log_p = self.expected_log_p(statistics, scale).max(axis=0)
        passes = worst_log_p <= math.log(alpha)
        boldest = np.where(passes, np.arange(len(self.steps)), -1).max(axis=1)
        return [step if step >= 0 else None for step in boldest.tolist()]
