"""A path: the steps of one family, with the requirements that are tested along them."""

import math

import attrs
import numpy as np
from scipy.special import log_ndtr

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.families import Family
from labelsure._certify.requirements import Requirement
from labelsure._data.sample import Sample
from labelsure._runtime.stored import stored
from labelsure._stats.ceilings import group_ceiling
from labelsure._stats.counts import ErrorCounts, Moments
from labelsure._stats.outline import outline_of_moments
from labelsure._stats.power import pass_scores
from labelsure._tables.shapes import Floats, Ints

# A late start keeps a tenth of alpha, so most steps are tested at this share of it.
_USUAL_SHARE_OF_ALPHA = 0.9


@stored("requirement-statistics", "moments", "is_binary", "ceiling")
@attrs.frozen(eq=False)
class RequirementStatistics:
    """What some rows say of one requirement along a path, and which test suits them.

    If each unit `is_binary`, the test is binomial. Otherwise it bets, with this `ceiling`.
    """

    moments: Moments
    is_binary: bool
    ceiling: float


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


@stored("starts", "n_units", "steps", "weights")
@attrs.frozen(eq=False)
class Starts:
    """For a test on about `n_units` units: the steps at which runs start, and their weights."""

    n_units: float
    steps: Ints
    weights: Floats

    @classmethod
    def of(cls, n_units: float, weight_by_step: Floats) -> "Starts":
        steps = np.flatnonzero(weight_by_step)
        return cls(n_units, steps, weight_by_step[steps])


@stored("path", "family", "requirements", "steps", "ceilings", "n_vacuous", "starts")
@attrs.frozen(eq=False)
class Path:
    """All of it is fixed on training rows. `steps` are the rising thresholds.

    For each requirement, `ceilings` has the lowest ceiling that its bets may use. `n_vacuous` has
    the number of first steps at which the rule, by its very form, applies no tag that it counts.
    """

    family: Family
    requirements: tuple[Requirement, ...]
    steps: Floats
    ceilings: Floats
    n_vacuous: Ints
    starts: tuple[Starts, ...] = ()

    @property
    def label(self) -> str | None:
        """The label whose own threshold it moves, on a path of a single requirement."""
        return self.requirements[0].label

    @property
    def boldest_step(self) -> int:
        return len(self.steps) - 1

    def start_weights(self, n_units: int) -> Floats:
        """Each step's share of alpha. It depends on the number of units, never on errors."""
        nearest = min(self.starts, key=lambda starts: abs(math.log(starts.n_units / n_units)))
        return np.bincount(nearest.steps, nearest.weights, len(self.steps)).astype(np.float64)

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
        largest_group: int | None,
    ) -> PathStatistics:
        """Of the training rows, or of the rows that certify.

        The ceilings are the path's own. With groups, they are raised to follow the largest group
        of this very sample, which makes the bets more cautious.
        """
        each = []
        for required, its_counts, ceiling in zip(
            self.requirements, counts, self.ceilings.tolist(), strict=True
        ):
            is_binary = required.is_binary_in_a_row(sample) and sample.groups is None
            if largest_group is not None:
                totals = its_counts.at(self.boldest_step).totals
                ceiling = max(ceiling, group_ceiling(totals, sample.n_rows, largest_group))
            each.append(RequirementStatistics(its_counts.moments(), is_binary, ceiling))
        work = self.family.work(decisions, sample, self.requirements[0], self.steps)
        return PathStatistics(tuple(each), work)

    def log_pass_chances(self, statistics: PathStatistics, scale: float, alpha: float) -> Floats:
        """(requirements, steps): the log chance of each test, on `scale` times these rows."""
        usual_alpha = _USUAL_SHARE_OF_ALPHA * alpha
        log_chances = np.zeros((len(self.requirements), len(self.steps)))
        for line, (required, seen) in enumerate(
            zip(self.requirements, statistics.each, strict=True)
        ):
            ceiling = 1 if seen.is_binary else seen.ceiling
            scores = pass_scores(seen.moments, required.level, ceiling, scale, usual_alpha)
            first_tested = self.n_vacuous[line]
            log_chances[line, first_tested:] = log_ndtr(scores[first_tested:])
        return log_chances

    def log_reach(self, statistics: PathStatistics, scale: float, alpha: float) -> Floats:
        """For each step, the log chance that it or a bolder one is selected. It never rises."""
        log_chances = self.log_pass_chances(statistics, scale, alpha).sum(axis=0)
        return np.asarray(np.maximum.accumulate(log_chances[::-1])[::-1])
