"""Laying out a plan on training rows: its steps, its ceilings, and where its tests start."""

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.families import PathKind
from labelsure._certify.outlook import Outlook
from labelsure._certify.path import Path, PathStatistics, Starts
from labelsure._certify.plan import Plan
from labelsure._certify.requirements import Precision, Requirements
from labelsure._certify.row_scorers import TagCosts
from labelsure._certify.tag_limit import TagFloors, TagLimit
from labelsure._data.sample import Sample
from labelsure._stats.ceilings import usual_ceiling
from labelsure._stats.counts import Moments
from labelsure._stats.start_weights import is_sure_to_pass, weights_from_training
from labelsure._tables.shapes import Floats, Ints

# Strata and renewals bring other numbers of rows, so starts are laid out for these multiples too.
_MULTIPLES_OF_ROWS = 3.0 ** np.arange(-4, 3)
# To fall back on clearing rows is worth a share of alpha only if it leaves less than this to do.
_MOST_WORK_OF_FALLBACK = 0.95
# A test takes time for each step and each unit. So where units are many, a path keeps only one in
# so many of the steps that are sure to pass: one more for each so many units, up to a limit.
_UNITS_PER_SKIPPED_STEP = 20_000
_MOST_SKIPPED_STEPS = 24


@attrs.frozen(eq=False, slots=False)
class Trial:
    """A plan, and what the training rows say of it. The test has `scale` times as many."""

    plan: Plan
    statistics: tuple[PathStatistics, ...]
    scale: float

    @cached_property
    def outlook(self) -> Outlook:
        return Outlook.of(self.plan, self.statistics, self.scale)

    @cached_property
    def cost(self) -> float:
        """The work to expect, as a share. For a budget, it is the error that is left."""
        if not self.plan.requirements.is_budget:
            return self.outlook.expected_cost
        [path], [seen] = self.plan.paths, self.statistics
        is_over_budget = seen.work / self.plan.most_work > (self.plan.requirements.review or 0)
        step = min(int(is_over_budget.sum()), path.boldest_step)
        moments = seen.each[0].moments
        # One more error, so that a step which accepts nothing does not look perfect.
        return float((moments.errors[step] + 1) / (moments.totals[step] + 1))


@attrs.frozen(eq=False)
class Planner:
    """The test will have `scale` times the training rows in each of `n_strata` strata."""

    requirements: Requirements
    training: Sample
    scale: float
    n_strata: int

    def fit(
        self,
        kinds: Sequence[PathKind],
        decisions_by_path: Sequence[DecisionScores],
        tag_limit: TagLimit | None,
        costs: TagCosts | None = None,
        tag_floors: TagFloors | None = None,
    ) -> Trial:
        """A plan with no starts yet, since only the winner needs them."""
        paths, statistics = [], []
        for kind, decisions in zip(kinds, decisions_by_path, strict=True):
            path, path_statistics = self._fit_path(kind, decisions, tag_floors)
            paths.append(path)
            statistics.append(path_statistics)
        plan = Plan(
            self.requirements,
            tuple(paths),
            n_labels=len(self.training.label_names),
            n_strata=self.n_strata,
            costs=costs,
            tag_limit=tag_limit,
            tag_floors=tag_floors,
            largest_group=self.training.largest_group,
        )
        return Trial(plan, tuple(statistics), self.scale)

    def with_starts(self, trial: Trial) -> Plan:
        n_training_units = int(self.training.group_numbers.max()) + 1
        paths = []
        for whole_path, seen in zip(trial.plan.paths, trial.statistics, strict=True):
            kept = self._steps_to_test(trial.plan, whole_path, seen, n_training_units)
            path, statistics = _at_steps(whole_path, seen, kept)
            starts = []
            for scale in self.scale * _MULTIPLES_OF_ROWS:
                weights = _start_weights(trial.plan, path, statistics, scale)
                starts.append(Starts.of(float(scale * n_training_units), weights))
            paths.append(attrs.evolve(path, starts=tuple(starts)))
        return attrs.evolve(trial.plan, paths=tuple(paths))

    def _steps_to_test(
        self, plan: Plan, path: Path, statistics: PathStatistics, n_training_units: int
    ) -> Ints:
        """All of them, but for some that a very large test would pass on its way."""
        steps = np.arange(len(path.steps))
        if self.requirements.is_budget:
            return steps
        n_units = self.scale * n_training_units
        n_skipped = min(int(n_units / _UNITS_PER_SKIPPED_STEP), _MOST_SKIPPED_STEPS)
        log_chances = path.log_pass_chances(statistics, self.scale, plan.alpha).sum(axis=0)
        last_sure_step = steps[is_sure_to_pass(log_chances)].max(initial=0)
        steps_before_it = last_sure_step - steps
        is_kept = (steps_before_it <= 0) | (steps_before_it % (n_skipped + 1) == 0)
        return np.flatnonzero(is_kept)

    def _fit_path(
        self, kind: PathKind, decisions: DecisionScores, tag_floors: TagFloors | None
    ) -> tuple[Path, PathStatistics]:
        training = self.training
        steps = kind.family.steps(decisions, training, kind.requirements[0])
        n_vacuous = np.zeros(len(kind.requirements), dtype=np.int64)
        if tag_floors:
            decisions = tag_floors.applied_to(decisions)
            for line, required in enumerate(kind.requirements):
                if isinstance(required, Precision):
                    floor = tag_floors.lowest(required.labels_in(training))
                    n_vacuous[line] = np.searchsorted(steps, floor, side="left")

        path = Path(kind.family, kind.requirements, steps, np.ones(len(n_vacuous)), n_vacuous)
        counts = path.error_counts(decisions, training, training.group_numbers)
        statistics = path.statistics(counts, decisions, training, training.largest_group)

        # The ceilings need to cover only the steps that have a chance to pass.
        step = self._last_step_within_levels(path, statistics)
        each = []
        for required, its_counts, seen in zip(
            path.requirements, counts, statistics.each, strict=True
        ):
            is_bounded_by_one = required.is_at_most_one_in_a_row and training.groups is None
            if seen.is_binary or is_bounded_by_one:
                each.append(seen)
                continue
            ceiling = max(seen.ceiling, usual_ceiling(its_counts.at(step), required.level))
            each.append(attrs.evolve(seen, ceiling=ceiling))
        ceilings = np.array([seen.ceiling for seen in each])
        return attrs.evolve(path, ceilings=ceilings), PathStatistics(tuple(each), statistics.work)

    def _last_step_within_levels(self, path: Path, statistics: PathStatistics) -> int:
        if self.requirements.is_budget:
            return path.boldest_step
        is_within = np.ones(len(path.steps), dtype=bool)
        for required, seen in zip(path.requirements, statistics.each, strict=True):
            is_within &= seen.moments.errors <= required.level * seen.moments.totals
        return int(np.flatnonzero(is_within).max(initial=0))


def _at_steps(path: Path, statistics: PathStatistics, kept: Ints) -> tuple[Path, PathStatistics]:
    """The path and its statistics, with only these steps."""
    n_vacuous = np.searchsorted(kept, path.n_vacuous)
    shorter_path = attrs.evolve(path, steps=path.steps[kept], n_vacuous=n_vacuous)
    each = []
    for seen in statistics.each:
        moments = Moments(*(sums[kept] for sums in attrs.astuple(seen.moments)))
        each.append(attrs.evolve(seen, moments=moments))
    return shorter_path, PathStatistics(tuple(each), statistics.work[kept])


def _start_weights(plan: Plan, path: Path, statistics: PathStatistics, scale: float) -> Floats:
    if plan.requirements.is_budget:
        # Its test has no runs.
        return np.zeros(len(path.steps))
    log_chances = path.log_pass_chances(statistics, scale, plan.alpha).sum(axis=0)
    # The steps that only clear rows come first, if later ones apply tags.
    n_clearing = int(path.n_vacuous[path.n_vacuous < len(path.steps)].max(initial=0))
    is_worth_falling_back = statistics.work[max(n_clearing - 1, 0)] < _MOST_WORK_OF_FALLBACK
    return weights_from_training(log_chances, n_clearing, is_worth_falling_back)
