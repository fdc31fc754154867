"""From the tests of an audit to its verdict."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property

import attrs
import numpy as np

from labelsure._audit.audit_row import FAILS, LABEL, OPEN, POOLED, SHOWN, AuditRow
from labelsure._audit.counts import AnswerCounts
from labelsure._audit.flaws import Flaws
from labelsure._audit.hypotheses import PromiseTest
from labelsure._audit.sample import AnsweredRows, AuditSample

PASSED = "passed"
INCONCLUSIVE = "inconclusive"
USELESS = "useless"  # Its public outcome is "inconclusive", under a headline of its own.
FAILED = "failed"
GRAVEST_FIRST = FAILED, USELESS, INCONCLUSIVE, PASSED

# A model that reviews, or applies, this share of everything is no better than having none.
_NEARLY_ALL = 0.95
# A few rows may all be hard by chance. So that share is judged only if the other 5% of the rows
# come to at least this many, which takes about 40 rows.
_FEWEST_ROWS_IN_REST = 2


class Uselessness(Enum):
    """The ways to keep any promise without saving any work."""

    REVIEWS_NEARLY_ALL = auto()
    APPLIES_NEARLY_ALL = auto()
    APPLIES_NOTHING = auto()
    RULES_OUT_NOTHING = auto()


@attrs.frozen(eq=False, kw_only=True)
class AuditResult:
    """All that an audit measured, and the verdict that follows."""

    sample: AuditSample
    n_given: int  # The rows that the user gave.
    margin: float | None
    tests: list[PromiseTest]
    untested: list[AuditRow]
    tested_counts: AnswerCounts
    every_row_counts: AnswerCounts
    flaws: Flaws
    uselessness: Uselessness | None

    @cached_property
    def grade(self) -> str:
        """The verdict. The first of these that applies decides it."""
        statuses = {test.line.status for test in self.tests}
        if FAILS in statuses:
            return FAILED
        if self.uselessness is not None:
            return USELESS
        if self.flaws.exist or OPEN in statuses or not self.tests:
            return INCONCLUSIVE
        if self.untried and self.needs_untried:
            return INCONCLUSIVE
        return PASSED

    @property
    def outcome(self) -> str:
        if self.grade == USELESS:
            return INCONCLUSIVE
        return self.grade

    @cached_property
    def lines(self) -> tuple[AuditRow, ...]:
        """The audit's table. With flawed rows, nothing in it counts as shown."""
        tested_lines = []
        for test in self.tests:
            line = test.line
            if self.flaws.exist and line.status in (SHOWN, POOLED):
                line = line._replace(status=OPEN)
            tested_lines.append(line)
        return (*tested_lines, *self.untested)

    @cached_property
    def untried(self) -> list[str]:
        """The strata and labels that have a promise of their own, and no test rows."""
        return _untried(self.sample.tested, self.tests)

    @property
    def needs_untried(self) -> bool:
        """Whether anything `untried` forbids a pass.

        It does if the user gave a margin, which asks for a test of each promise, or if the test
        rows have no true tag at all.
        """
        has_true_label = self.sample.tested.rows.Y.sum() > 0
        return bool(self.margin) or not has_true_label


def find_uselessness(counts: AnswerCounts, is_idle: bool) -> Uselessness | None:
    """The way in which the model saves no work, or None if it saves some.

    `is_idle` says that it gives every row the safe answer, whatever the row's scores.
    """
    tags = counts.tags
    if tags is None:
        return Uselessness.RULES_OUT_NOTHING if is_idle else None

    has_enough_rows = counts.n_rows * (1 - _NEARLY_ALL) >= _FEWEST_ROWS_IN_REST
    if not (is_idle or has_enough_rows):
        return None
    if tags.review_share >= _NEARLY_ALL:
        return Uselessness.REVIEWS_NEARLY_ALL
    if tags.n_false > 0 and tags.n_wrong >= _NEARLY_ALL * tags.n_false:
        return Uselessness.APPLIES_NEARLY_ALL
    if is_idle:
        return Uselessness.APPLIES_NOTHING
    return None


def _untried(tested: AnsweredRows, tests: Sequence[PromiseTest]) -> list[str]:
    model = tested.model
    absent_strata = model.result.calibrators.keys() - {None, *tested.assignment.strata}
    names = sorted(map(str, absent_strata))

    # A certified policy's label requirement stays open without rows, and so needs no mention.
    has_label_promises = any(test.line.by == LABEL and test.line.status for test in tests)
    if has_label_promises and not model.rule.has_fixed_level:
        absent_labels = np.flatnonzero(tested.rows.Y.sum(axis=0) == 0)
        names += [tested.rows.label_names[label] for label in absent_labels]
    return names
