"""Answers at one level as plain numbers, for export. Each array has a line per stratum.

`with_slack` moves each limit away from the tie that it rests on, by that relative amount.
"""

from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from labelsure._calibration.strata import Assignment
from labelsure._inputs.ancestry import Ancestry
from labelsure._tables.shapes import Floats, Levels


class LabelRule(NamedTuple):
    thresholds: Floats
    is_higher_safer: bool
    ancestry: Ancestry | None  # If the ancestors of each predicted label are added.
    is_above_ties: bool  # Whether a threshold lies just above a tied probability, or just below.

    def with_slack(self, slack: float) -> "LabelRule":
        factor = 1 + slack if self.is_above_ties else 1 - slack
        return self._replace(thresholds=self.thresholds * factor)


class VerdictRule(NamedTuple):
    absent_limits: Floats
    present_limits: Floats
    ancestry: Ancestry | None  # If verdicts that clash in it are withdrawn.

    def with_slack(self, slack: float) -> "VerdictRule":
        absent, present = self.absent_limits * (1 + slack), self.present_limits * (1 + slack)
        return VerdictRule(absent, present + slack / 100, self.ancestry)  # 1 - p has fewer digits.


class SelectionRule(NamedTuple):
    largest_doubts: Floats
    tolerance: int
    empty_only: bool

    def with_slack(self, slack: float) -> "SelectionRule":
        lowered = self.largest_doubts * (1 - slack) - slack / 10
        return self._replace(largest_doubts=np.maximum(lowered, self.largest_doubts / 2))


Rule: TypeAlias = LabelRule | VerdictRule | SelectionRule


@runtime_checkable
class Exportable(Protocol):
    def rule(self, assignment: Assignment, significance: Levels) -> Rule:
        """What gives the same answers as `answer`, or a ValueError that names the obstacle."""
