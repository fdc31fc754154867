"""One side of a comparison: what a policy did with the rows, and which promises it kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import attrs

from labelsure._audit.audit_row import FAILS, LABEL, OPEN, OVERALL, AuditRow
from labelsure._audit.auditor import budget_tests, measure_promises
from labelsure._audit.flaws import find_reuse
from labelsure._audit.hypotheses import share_false_alarms
from labelsure._audit.sample import AuditSample, draw_sample, read_test_rows
from labelsure._audit.subsets import partitions_of
from labelsure._certify.policy import Policy, model_in_service
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Handling
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.shapes import Data


@attrs.frozen(eq=False)
class PolicyResults:
    """What the policy did with all the `rows`, and the `lines` of its audit that are promised."""

    rows: Sample
    handling: Handling
    lines: list[AuditRow]

    @cached_property
    def by_requirement(self) -> dict[str, AuditRow]:
        return {requirement_of(line): line for line in self.lines}

    @property
    def broken(self) -> list[AuditRow]:
        return [line for line in self.lines if line.status == FAILS]

    @property
    def unshown(self) -> list[AuditRow]:
        """The promises that keep it from passing its audit."""
        return [line for line in self.lines if line.status in (OPEN, FAILS)]

    def counterpart(self, line: AuditRow) -> AuditRow | None:
        """This policy's line for the requirement of the other policy's `line`, if it has one."""
        return self.by_requirement.get(requirement_of(line))


def requirement_of(line: AuditRow) -> str:
    """The name by which the lines of two policies are paired, such as "recall in stratum a"."""
    if line.by == OVERALL:
        return line.measure
    if line.by == LABEL:
        return f"{line.measure} of {line.value}"
    if line.is_pool:
        return f"{line.measure} in {line.value} ({line.counted})"
    return f"{line.measure} in {line.by} {line.value}"


def results_of(
    role: str, policy: Policy, X: Data, Y: Data, strata: Data, groups: Data, verified: bool
) -> PolicyResults:
    """Test the policy as an audit would. A refusal names its `role`, which is "old" or "new"."""
    model = model_in_service(policy)
    with _naming_the_policy(role):
        given = read_test_rows(model, X, Y, strata, groups, purpose="comparison")
        sample = draw_sample(model, given)

    # An audit only reports reused rows. Here they would favour one side, and so are refused.
    reuse = find_reuse(sample.every_row)
    if reuse:
        raise GuaranteeError(
            f"These rows are {reuse.extent} that the {role} policy was fitted on, so they flatter "
            "it. Compare on rows that are new to both."
        )
    handling = sample.every_row.handling
    if handling is None:
        raise ValueError("Regions apply no tags and ask for no review, so audit each by itself.")
    if not verified:
        with _naming_the_policy(role):
            sample.tested.refuse_own_answers()
    return PolicyResults(sample.every_row.rows, handling, _promised_lines(sample))


def _promised_lines(sample: AuditSample) -> list[AuditRow]:
    """The lines that the policy promises, with those about all rows before those about parts."""
    tested = sample.tested
    calibration = tested.model.result
    partitions = partitions_of(tested, calibration.edges)
    tests = measure_promises(tested, tested.promises(), partitions).tests
    tests += budget_tests(sample.every_row)
    tests = share_false_alarms(tests, calibration.is_stratified)

    lines = [test.line for test in tests if test.line.status]
    return sorted(lines, key=lambda line: not line.is_main)


@contextmanager
def _naming_the_policy(role: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise type(error)(f"For the {role} policy: {error}") from error
