"""Laying out a plan on training rows: its steps, its ceilings, and where its tests start."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.families import PathKind
from labelsure._certify.path import Path, PathStatistics
from labelsure._certify.plan import Plan
from labelsure._certify.requirements import Requirements
from labelsure._certify.tag_limit import TagLimit
from labelsure._data.sample import Sample
from labelsure._stats.ceilings import LOWEST_CEILING, usual_ceiling
from labelsure._stats.start_weights import weights_from_training
from labelsure._tables.shapes import Floats


class Trial(NamedTuple):
    """A plan, and its cost in each draw of the training rows. Lower is better."""

    plan: Plan
    costs: Floats


@attrs.frozen(eq=False)
class Planner:
    """The test will have `scale` times the training rows in each of `n_strata` strata.

    `weights` is (draws, units): resamplings of the training rows, which show how far the result
    is down to luck.
    """

    requirements: Requirements
    training: Sample
    weights: Floats
    scale: float
    n_strata: int

    def fit(
        self,
        kinds: Sequence[PathKind],
        decisions_by_path: Sequence[DecisionScores],
        cuts: Floats | None,
        tag_limit: TagLimit | None,
    ) -> Trial:
        alpha = self.requirements.alpha_per_path(len(kinds), self.n_strata)
        paths, statistics = [], []
        for kind, decisions in zip(kinds, decisions_by_path, strict=True):
            path, path_statistics = self._fit_path(kind, decisions, alpha)
            paths.append(path)
            statistics.append(path_statistics)
        plan = Plan(
            self.requirements,
            tuple(paths),
            n_labels=len(self.training.label_names),
            n_strata=self.n_strata,
            cuts=cuts,
            tag_limit=tag_limit,
            largest_group=self.training.largest_group,
        )
        return Trial(plan, self._expected_costs(plan, statistics))

    def _fit_path(
        self, kind: PathKind, decisions: DecisionScores, alpha: float
    ) -> tuple[Path, PathStatistics]:
        training = self.training
        steps = kind.family.steps(decisions, training, kind.requirements[0])
        lowest_ceilings = np.full(len(kind.requirements), LOWEST_CEILING)
        path = Path(kind.family, kind.requirements, steps, lowest_ceilings, np.zeros(len(steps)))
        counts = path.error_counts(decisions, training, training.group_numbers)
        statistics = path.statistics(
            counts, decisions, training, self.weights, training.largest_group
        )

        # The ceilings need to cover only the steps that have a chance to pass.
        step = self._last_step_within_levels(path, statistics)
        each = []
        for required, its_counts, seen in zip(
            path.requirements, counts, statistics.each, strict=True
        ):
            ceiling = max(seen.ceiling, usual_ceiling(its_counts.at(step), required.level))
            each.append(attrs.evolve(seen, ceiling=ceiling))
        statistics = PathStatistics(tuple(each), statistics.work)
        path = attrs.evolve(path, ceilings=np.array([seen.ceiling for seen in each]))

        worst_log_p = path.expected_log_p(statistics, self.scale).max(axis=0)
        expected_end = path.expected_steps(statistics, self.scale, alpha)[0]
        start_weights = weights_from_training(worst_log_p, expected_end or 0)
        return attrs.evolve(path, start_weights=start_weights), statistics

    def _last_step_within_levels(self, path: Path, statistics: PathStatistics) -> int:
        if self.requirements.is_budget:
            return path.boldest_step
        is_within = np.ones(len(path.steps), dtype=bool)
        for required, seen in zip(path.requirements, statistics.each, strict=True):
            is_within &= seen.moments.errors[0] <= required.level * seen.moments.totals[0]
        return int(np.flatnonzero(is_within).max(initial=0))

    def _expected_costs(self, plan: Plan, statistics: list[PathStatistics]) -> Floats:
        """For each draw, the share to review. For a budget, it is the error that is left."""
        if self.requirements.is_budget:
            [path], [seen] = plan.paths, statistics
            is_over_budget = seen.work / plan.most_work > (self.requirements.review or 0)
            step = min(int(is_over_budget.sum()), path.boldest_step)
            moments = seen.each[0].moments
            # One more error, so that a step which accepts nothing does not look perfect.
            return np.asarray((moments.errors[:, step] + 1) / (moments.totals[:, step] + 1))

        review = plan.expected_work(statistics, self.scale) / plan.most_work
        # Where nothing passes, the cost is above 1, and lowest for the plan that comes nearest.
        best_log_p_by_path = [
            path.expected_log_p(seen, self.scale).max(axis=0).min(axis=1)
            for path, seen in zip(plan.paths, statistics, strict=True)
        ]
        nearest_p_value = np.exp(np.max(best_log_p_by_path, axis=0))
        return np.asarray(np.minimum(review, 1 + nearest_p_value))
