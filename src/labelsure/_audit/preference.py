"""From two policies' results and their paired tests to the verdict of a comparison."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import attrs

from labelsure._audit.audit_row import FAILS, OPEN, AuditRow
from labelsure._audit.differences import PAIRED_ALPHA, Differences
from labelsure._audit.hypotheses import LEAST_GROWTH
from labelsure._audit.policy_results import PolicyResults
from labelsure._stats.non_inferiority import events_needed, tolerated_error
from labelsure._stats.paired import growth_to_detect

BETTER = "better"
WORSE = "worse"
UNCLEAR = "no clear difference"


class Grounds(Enum):
    """What decides a comparison."""

    MENDS_A_PROMISE = auto()
    ONLY_OLD_FAILS = auto()  # But the new policy is not shown to mend that.
    LOSES = auto()
    GAINS = auto()
    UNDECIDED = auto()


_OUTCOMES = {
    Grounds.MENDS_A_PROMISE: BETTER,
    Grounds.ONLY_OLD_FAILS: UNCLEAR,
    Grounds.LOSES: WORSE,
    Grounds.GAINS: BETTER,
    Grounds.UNDECIDED: UNCLEAR,
}


class SoleFailure(NamedTuple):
    """A requirement that one policy fails and the other keeps."""

    failed: AuditRow
    kept: AuditRow


@attrs.frozen(eq=False)
class Preference:
    """Which of two policies to prefer, and why.

    `old` and `new` are judged by their own promises, as their audits would be.

    On one budget, each policy promises its own accuracy. To weigh them against each other, both
    are held to the higher one: that gives `old_levelled` and `new_levelled`.
    """

    old: PolicyResults
    new: PolicyResults
    differences: Differences

    @cached_property
    def grounds(self) -> Grounds:
        """What decides the comparison. The checks are in order of priority."""
        # A broken promise comes before any cost.
        if self._mends_a_promise:
            return Grounds.MENDS_A_PROMISE
        if self.old.broken and not self.new.broken:
            return Grounds.ONLY_OLD_FAILS
        if self.has_loss:
            return Grounds.LOSES
        if self.has_gain and not self.new_levelled.unshown:
            return Grounds.GAINS
        return Grounds.UNDECIDED

    @property
    def outcome(self) -> str:
        return _OUTCOMES[self.grounds]

    @property
    def has_loss(self) -> bool:
        differences = self.differences
        fails_alone = bool(self.failures_of_new)
        return fails_alone or differences.has_lost_label or differences.needs_more_review

    @property
    def has_gain(self) -> bool:
        old_fails = bool(self.old.broken or self.failures_of_old)
        return old_fails or self.differences.needs_less_review

    @cached_property
    def old_levelled(self) -> PolicyResults:
        return _held_to_higher_targets(self.old, self.new)

    @cached_property
    def new_levelled(self) -> PolicyResults:
        return _held_to_higher_targets(self.new, self.old)

    @cached_property
    def failures_of_old(self) -> list[SoleFailure]:
        return _sole_failures(self.old_levelled, self.new_levelled)

    @cached_property
    def failures_of_new(self) -> list[SoleFailure]:
        return _sole_failures(self.new_levelled, self.old_levelled)

    @property
    def _mends_a_promise(self) -> bool:
        """Whether the new policy passes its audit, and does better where the old one fails.

        Passing is not enough, since it could promise less: a lower accuracy on one budget, or
        nothing in a stratum.
        """
        if self.new.unshown:
            return False
        for old_line in self.old.broken:
            new_line = self.new.counterpart(old_line)
            if new_line is None:
                continue
            # A policy that applies no tag has no precision to observe, and breaks none.
            if new_line.rows == 0 or new_line.observed > old_line.observed:
                return True
        return False


def growth_to_settle(unshown: Sequence[AuditRow], review_z: float | None) -> float:
    """The factor by which the rows must grow to settle these lines, and any gap in review.

    It is infinite if `review_z` shows no gap at all.
    """
    growths = [LEAST_GROWTH]
    if review_z is not None:
        growths.append(growth_to_detect(review_z, PAIRED_ALPHA))
    for line in unshown:
        level = 1 - line.target
        n_needed = events_needed(level, tolerated_error(level))
        growths.append(n_needed / max(line.rows, 1))
    return max(growths)


def _held_to_higher_targets(results: PolicyResults, other: PolicyResults) -> PolicyResults:
    lines = []
    for line in results.lines:
        counterpart = other.counterpart(line)
        if counterpart is not None and counterpart.target > line.target:
            line = _held_to(line, counterpart.target)
        lines.append(line)
    return attrs.evolve(results, lines=lines)


def _held_to(line: AuditRow, target: float) -> AuditRow:
    """The line, judged against a higher target.

    It fails if its whole interval is below the target, and is open if only its figure is.
    """
    line = line._replace(target=target)
    if line.observed < target:
        return line._replace(status=FAILS if line.is_surely_short else OPEN)
    return line


def _sole_failures(results: PolicyResults, other: PolicyResults) -> list[SoleFailure]:
    failures = []
    for line in results.broken:
        counterpart = other.counterpart(line)
        if counterpart is not None and _seems_kept(counterpart):
            failures.append(SoleFailure(failed=line, kept=counterpart))
    return failures


def _seems_kept(line: AuditRow) -> bool:
    """Whether the line has not failed and, if it is open, its figure reaches the target."""
    if line.status == OPEN:
        return not line.is_short
    return line.status != FAILS
