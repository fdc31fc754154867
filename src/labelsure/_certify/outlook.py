"""What to expect of a plan's test, as judged from other rows. It carries no guarantee."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from labelsure._certify.path import PathStatistics
from labelsure._certify.plan import Plan, SelectedSteps
from labelsure._tables.shapes import Floats

# The mean over all outcomes of a test is taken at these quantiles of its luck.
_QUANTILES_OF_LUCK = (0.1, 0.3, 0.5, 0.7, 0.9)
# Among plans that will all fail, this much cost for each unit of log chance favours the nearest.
_TIE_BREAK = 1e-6


@attrs.frozen(eq=False)
class Outlook:
    """`log_reaches` has, for each path and step, the log chance of getting at least that far."""

    plan: Plan
    statistics: Sequence[PathStatistics]
    scale: float
    log_reaches: Sequence[Floats]

    @classmethod
    def of(cls, plan: Plan, statistics: Sequence[PathStatistics], scale: float) -> "Outlook":
        """For a test on `scale` times the rows of these statistics."""
        pairs = zip(plan.paths, statistics, strict=True)
        log_reaches = [path.log_reach(seen, scale, plan.alpha) for path, seen in pairs]
        return cls(plan, statistics, scale, log_reaches)

    @property
    def log_pass_chance(self) -> float:
        """That of a result: of some step passing on every path that the rule cannot do without."""
        pairs = zip(self.plan.paths, self.log_reaches, strict=True)
        return float(sum(reach[0] for path, reach in pairs if not self.plan.may_fail(path)))

    def work_with_chance(self, chance: float) -> float:
        """The share of work that is not exceeded with this chance. It is infinite if none is."""
        if self.log_pass_chance < math.log(chance):
            return np.inf
        return self._work_at(math.log(chance))

    def review_with_chance(self, chance: float) -> float:
        """As `work_with_chance`, but tags applied for want of a precision are no review."""
        work = self.work_with_chance(chance)
        if work < np.inf and not self.plan.shows_cells:
            return 0.0
        return work

    @property
    def expected_cost(self) -> float:
        """The mean share of work, where a refusal counts as all of it."""
        log_chance = self.log_pass_chance
        works = [self._work_at(log_chance + math.log(luck)) for luck in _QUANTILES_OF_LUCK]
        work_if_passed = float(np.minimum(works, 1).mean())
        chance = math.exp(log_chance)
        return chance * work_if_passed + (1 - chance) - _TIE_BREAK * log_chance

    def steps_with_chance(self, log_chance: float) -> SelectedSteps:
        """On each path, the boldest step that is reached with this chance, or None."""
        n_reached = [int(np.count_nonzero(reach >= log_chance)) for reach in self.log_reaches]
        return [n_steps - 1 if n_steps else None for n_steps in n_reached]

    def _work_at(self, log_chance: float) -> float:
        selected = self.steps_with_chance(log_chance)
        return self.plan.work(self.statistics, selected) / self.plan.most_work
