"""Answers at one level as plain numbers, for export. Each array has a line per stratum."""

from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

from labelsure._calibration.strata import Assignment
from labelsure._inputs.ancestry import Ancestry
from labelsure._tables.shapes import Floats, Levels


class LabelRule(NamedTuple):
    thresholds: Floats
    is_higher_safer: bool
    ancestry: Ancestry | None  # If the ancestors of each predicted label are added.
    is_above_ties: bool  # Whether a threshold lies just above a tied probability, or just below.


class VerdictRule(NamedTuple):
    absent_limits: Floats
    present_limits: Floats
    ancestry: Ancestry | None  # If verdicts that clash in it are withdrawn.


class SelectionRule(NamedTuple):
    largest_doubts: Floats
    tolerance: int
    empty_only: bool


Rule: TypeAlias = LabelRule | VerdictRule | SelectionRule


@runtime_checkable
class Exportable(Protocol):
    def rule(self, assignment: Assignment, significance: Levels) -> Rule:
        """What gives the same answers as `answer`, or a ValueError that names the obstacle."""
