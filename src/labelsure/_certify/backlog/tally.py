"""A backlog in counts, for its record: who tagged what, and what the random draws showed."""

from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.backlog import sentences
from labelsure._certify.backlog.answers import Answers
from labelsure._certify.backlog.pile import Pile
from labelsure._certify.backlog.stages import InService, Learning, Stage, Testing
from labelsure._tables.shapes import Ints


class DrawnErrors(NamedTuple):
    """The model's errors in the random rows that would otherwise have been left to it."""

    n_rows: int
    n_wrong_rows: int
    n_applied_tags: int
    n_wrong_tags: int
    n_true_tags: int
    n_missing_tags: int


class _PeoplesRows(NamedTuple):
    n_to_learn: int
    drawn: Ints
    drawn_and_sure: Ints  # The drawn rows that no doubt would have sent to a person.


@attrs.frozen(eq=False, kw_only=True)
class Tally:
    """Until the job is done, it is not settled which rows are left to the model."""

    status: str
    promise: str | None  # None until the job is done.
    aims: list[str]  # Each requirement in words.
    confidence: float | None  # None for a policy's queue, which has no requirements of its own.
    labels: tuple[str, ...]
    n_rows: int
    n_tagged: int
    n_to_learn: int
    n_drawn: int
    n_changed: int  # The rows that have had more than one answer.
    drawn_errors: DrawnErrors
    tags_by_people: Ints  # For each label.
    tags_by_model: Ints

    @classmethod
    def of(cls, pile: Pile, answers: Answers, stage: Stage, n_pending: int) -> "Tally":
        tagged_rows, n_answers = np.unique(answers.rows, return_counts=True)
        other_rows = np.setdiff1d(np.arange(pile.n_rows), tagged_rows)
        suggested = stage.suggestions.tags
        rows = _peoples_rows(answers, stage)
        sure_rows = rows.drawn_and_sure

        promise = None
        if n_pending == 0:
            promise = sentences.promise(stage, is_all_tagged=len(other_rows) == 0)
        aims, confidence = [], None
        if isinstance(stage, Learning | Testing):
            aims = [sentences.statement(required) for required in stage.requirements.each]
            confidence = stage.requirements.confidence
        return cls(
            status=sentences.status(stage, pile.n_rows, len(tagged_rows), n_pending),
            promise=promise,
            aims=aims,
            confidence=confidence,
            labels=pile.labels,
            n_rows=pile.n_rows,
            n_tagged=len(tagged_rows),
            n_to_learn=rows.n_to_learn,
            n_drawn=len(rows.drawn),
            n_changed=int(np.count_nonzero(n_answers > 1)),
            drawn_errors=_errors(suggested[sure_rows], answers.of(sure_rows)),
            tags_by_people=answers.of(tagged_rows).sum(axis=0, dtype=np.int64),
            tags_by_model=suggested[other_rows].sum(axis=0, dtype=np.int64),
        )

    @property
    def is_done(self) -> bool:
        return self.promise is not None

    @property
    def is_in_service(self) -> bool:
        return self.confidence is None

    @property
    def n_doubtful(self) -> int:
        return self.n_tagged - self.n_to_learn - self.n_drawn

    @property
    def n_untagged(self) -> int:
        """The rows that no person has tagged."""
        return self.n_rows - self.n_tagged


def _peoples_rows(answers: Answers, stage: Stage) -> _PeoplesRows:
    tagged_rows = answers.answered_rows
    if isinstance(stage, InService):
        drawn = tagged_rows[stage.spot_checks[tagged_rows]]
        return _PeoplesRows(0, drawn, drawn[~stage.reviews[drawn]])
    if not isinstance(stage, Testing):
        return _PeoplesRows(len(tagged_rows), tagged_rows[:0], tagged_rows[:0])

    test = stage.test
    n_to_learn = len(np.setdiff1d(tagged_rows, test.ranking))
    n_drawn = _n_answered_in_a_row(answers, test.drawn_rows)
    if stage.n_later != 0:  # People are still drawing, and may answer in any order.
        drawn = np.intersect1d(tagged_rows, test.ranking)
    else:
        drawn = test.drawn_rows[:n_drawn]
    n_reviewed = _n_answered_in_a_row(answers, test.ranking)
    return _PeoplesRows(n_to_learn, drawn, np.intersect1d(drawn, test.ranking[n_reviewed:]))


def _n_answered_in_a_row(answers: Answers, rows: Ints) -> int:
    return int(np.logical_and.accumulate(answers.has(rows)).sum())


def _errors(applied: sparse.csr_array, true: sparse.csr_array) -> DrawnErrors:
    is_wrong = applied > true
    is_missing = applied < true
    errors_by_row = is_wrong.sum(axis=1) + is_missing.sum(axis=1)
    return DrawnErrors(
        n_rows=applied.shape[0],
        n_wrong_rows=int(np.count_nonzero(errors_by_row)),
        n_applied_tags=int(applied.count_nonzero()),
        n_wrong_tags=int(is_wrong.sum()),
        n_true_tags=int(true.count_nonzero()),
        n_missing_tags=int(is_missing.sum()),
    )
