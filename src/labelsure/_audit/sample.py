"""Which rows are tested, and the model's answers to them. Audits and comparisons share this."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._calibration.result import Assignment
from labelsure._data.sample import Sample, with_known_labels
from labelsure._data.splits import one_per_group, shuffled_groups
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.own_answers import refuse_own_answers
from labelsure._estimators.rule import Answer, Handling, Promise, Sizes
from labelsure._plugins.evidence import AnyEvidence
from labelsure._runtime.warning import listening
from labelsure._tables.shapes import Cells, Data, Ints


@attrs.frozen(eq=False)
class AnsweredRows:
    """Labelled rows, with the answers that the model would give them in service."""

    model: Calibrated
    rows: Sample
    evidence: AnyEvidence
    assignment: Assignment
    answer: Answer

    @cached_property
    def proba(self) -> Cells:
        return self.model.proba(self.rows.X, self.evidence)

    @cached_property
    def sizes(self) -> Sizes:
        return self.model.rule.sizes(self.answer)

    @cached_property
    def handling(self) -> Handling | None:
        return self.model.rule.handling(self.answer)

    @cached_property
    def units(self) -> Ints:
        """The number of each row's unit, which is its group or else the row itself.

        The units are numbered in a random order, which the tests by betting need.
        """
        return shuffled_groups(self.rows.group_numbers, self.rows.X)

    def promises(self) -> Iterable[Promise]:
        return self.model.rule.promises(self.answer, self.rows)

    def refuse_own_answers(self) -> None:
        """Refuse a truth that seems to have been copied from these answers."""
        refuse_own_answers(self.model, self.rows, self.assignment, self.answer)


class AuditSample(NamedTuple):
    """The test rows in their three roles. Without groups, all three are the same rows.

    Attributes
    ----------
    every_row
        All rows with a known label. The workload is counted on these, since large groups may have
        the harder rows, and people must deal with every one of those.
    independent
        One random row of each group.
    tested
        The rows that the promises are about: every row if the rule adds up a group's rows, and
        otherwise the independent ones.
    """

    every_row: AnsweredRows
    independent: Sample
    tested: AnsweredRows

    @property
    def tests_every_row(self) -> bool:
        return self.tested is self.every_row


def read_test_rows(
    model: Calibrated, X: Data, Y: Data, strata: Data, groups: Data, purpose: str
) -> Sample:
    """Read the test rows, or refuse them with a message that names the `purpose`."""
    rows = model.read_sample(X, Y, strata, groups)
    model.require_keys(rows, purpose)
    return model.screened(rows)


def draw_sample(model: Calibrated, given: Sample) -> AuditSample:
    """Choose the rows to test, and answer them."""
    known = with_known_labels(given, "test")
    # The seed is fixed, so that repeating an audit cannot change its outcome.
    independent = one_per_group(known, np.random.default_rng(0))
    if model.rule.adds_up_groups or independent.n_rows == known.n_rows:
        every_row = answer_rows(model, known)
        return AuditSample(every_row, independent, tested=every_row)

    tested = answer_rows(model, independent)
    with listening(quiet=True):  # The model would only repeat its warnings.
        every_row = answer_rows(model, known)
    return AuditSample(every_row, independent, tested)


def answer_rows(model: Calibrated, rows: Sample) -> AnsweredRows:
    evidence = model.evidence(rows.inputs)
    # Test rows may have strata although the model has none. Those do not affect the answers.
    strata = rows.strata if model.result.is_stratified else None
    assignment = model.assign_sample(rows, strata, evidence)
    answer = model.rule.answer(evidence, assignment)
    return AnsweredRows(model, rows, evidence, assignment, answer)
