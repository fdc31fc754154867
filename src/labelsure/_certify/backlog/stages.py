"""The stages of a job. Each asks for some `rows`, and gives way to the next once all are tagged.

    Learning: random rows, then rounds of doubtful ones -> Testing: random draws, then the review

A job is done when its stage asks for no row. A stage never changes, so a failure loses nothing.
"""

import hashlib
from abc import ABC, abstractmethod

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.backlog.answers import Answers
from labelsure._certify.backlog.forecast import rows_to_tag
from labelsure._certify.backlog.pile import Pile
from labelsure._certify.backlog.recording import read_answers
from labelsure._certify.backlog.sampling import FrozenTest
from labelsure._certify.backlog.suggestions import Lesson, Settings, Suggestions, learn_lesson
from labelsure._certify.requirements import Requirements
from labelsure._certify.scorers import MOST_TO_TRAIN_A_SCORER
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Data, Ints

# The first rows are random: this share of all, between these two numbers.
_FIRST_SHARE = 0.2
_FEWEST_FIRST_ROWS = 20
_MOST_FIRST_ROWS = 200
# A scorer that doubtful rows taught overrates the errors of easy ones, so a round takes only this
# share of the review that is still expected, and there are only a few.
_ROUND_SHARE = 1 / 3
_MOST_ROUNDS = 4
# Fewer rows than this are not worth a trip to the people.
_FEWEST_ROWS_TO_ASK = 50
# Only this share of the draws that seem needed is asked for at once, since fewer may do.
_SHARE_OF_DRAWS = 0.6
# These keep the random first rows apart from the test's order.
_FIRST_STREAM, _ORDER_STREAM = 0, 1
_NO_ROWS = np.zeros(0, dtype=np.int64)


@stored(None, "rows", "suggestions", "n_later")
@attrs.frozen(eq=False)
class Stage(ABC):
    """`n_later` estimates the rows that later stages will ask for, or is None before it can."""

    rows: Ints
    suggestions: Suggestions
    n_later: int | None

    def asked_rows(self, answers: Answers) -> Ints:
        """The rows that this stage or an earlier one has asked for."""
        return np.union1d(answers.rows, self.rows)

    def waiting_rows(self, answers: Answers) -> Ints:
        """Those of its rows that have no answer yet."""
        return self.rows[~answers.has(self.rows)]

    def read(self, Y: Data, pile: Pile, answers: Answers) -> tuple[Ints, sparse.csr_array]:
        """The rows that Y answers, and their tags. A row that was not asked for is refused."""
        return read_answers(Y, pile, self.asked_rows(answers))

    @abstractmethod
    def following(self, pile: Pile, answers: Answers) -> "Stage":
        """The next stage, once all of this one's rows have an answer."""


@stored("backlog-learning", "settings", "random_rows", "n_rounds")
@attrs.frozen(eq=False)
class Learning(Stage):
    settings: Settings
    random_rows: Ints
    n_rounds: int = 0

    @classmethod
    def first(cls, settings: Settings, pile: Pile) -> "Learning":
        rng = np.random.default_rng([settings.seed, _FIRST_STREAM])
        n_random = np.clip(int(_FIRST_SHARE * pile.n_rows), _FEWEST_FIRST_ROWS, _MOST_FIRST_ROWS)
        scored_rows = np.setdiff1d(np.arange(pile.n_rows), pile.failed_rows)
        random_rows = rng.permutation(scored_rows)[:n_random]
        # The model has nothing to say of the rows that it failed on, so people must tag them all.
        rows = np.append(random_rows, pile.failed_rows)
        proba = pile.first_probabilities()
        return cls(rows, Suggestions.of(proba, proba), None, settings, random_rows)

    @property
    def requirements(self) -> Requirements:
        return self.settings.requirements

    def following(self, pile: Pile, answers: Answers) -> Stage:
        n_answered = len(answers.answered_rows)
        if n_answered == pile.n_rows:
            return attrs.evolve(self, rows=_NO_ROWS, n_later=0)

        lesson = learn_lesson(self.settings, pile, answers, self.random_rows)
        n_doubtful = lesson.forecast.n_doubtful
        if self.n_later is not None:
            # Learning should lower the review, so a forecast that leaps up is more likely noise.
            n_doubtful = min(n_doubtful, self.n_later)
        n_round = int(_ROUND_SHARE * n_doubtful)
        n_round = min(n_round, MOST_TO_TRAIN_A_SCORER - n_answered)
        if not lesson.can_improve or self.n_rounds == _MOST_ROUNDS or n_round < _FEWEST_ROWS_TO_ASK:
            return Testing.frozen_from(lesson, self.settings, pile.labels)
        return attrs.evolve(
            self,
            rows=lesson.ranking[:n_round],
            suggestions=lesson.suggestions,
            n_later=round(lesson.forecast.n_rows) - n_round,
            n_rounds=self.n_rounds + 1,
        )


@stored("backlog-testing", "test", "scorer")
@attrs.frozen(eq=False)
class Testing(Stage):
    """Its suggestions are frozen: they are the tags of the rows that people will not see."""

    test: FrozenTest
    scorer: str

    @classmethod
    def frozen_from(cls, lesson: Lesson, settings: Settings, labels: tuple[str, ...]) -> "Testing":
        forecast = lesson.forecast
        rng = np.random.default_rng([settings.seed, _ORDER_STREAM, _digest_of(lesson)])
        test = FrozenTest(
            settings.requirements,
            labels,
            lesson.ranking,
            order=rng.permutation(len(lesson.ranking)),
            stakes=forecast.stakes,
            n_planned=forecast.n_draws,
            most_lost_tags=lesson.most_lost_tags,
        )
        rows = test.drawn_rows[: _draws_to_ask(forecast.n_draws)]
        n_later = max(round(forecast.n_rows) - len(rows), 0)
        return cls(rows, lesson.suggestions, n_later, test, lesson.scorer)

    @property
    def requirements(self) -> Requirements:
        return self.test.requirements

    def following(self, pile: Pile, answers: Answers) -> Stage:
        test = self.test
        is_open = ~answers.has(test.ranking)
        if not is_open.any():
            return attrs.evolve(self, rows=_NO_ROWS, n_later=0)
        n_drawn, safe_step, draws_needed = test.progress(self.suggestions.tags, answers)

        # To stop now, people tag the open rows up to the safe step. Drawing on may cost less.
        review = test.ranking[:safe_step][is_open[:safe_step]]
        n_open_before = np.append(0, np.cumsum(is_open))[test.steps]
        costs = rows_to_tag(n_open_before, draws_needed, int(is_open.sum()))
        cheapest = int(np.argmin(costs))
        if len(review) - costs[cheapest] < _FEWEST_ROWS_TO_ASK / 2:
            return attrs.evolve(self, rows=review, n_later=0)

        n_drawn += _draws_to_ask(draws_needed[cheapest])
        draws = test.drawn_rows[:n_drawn]
        rows = draws[~answers.has(draws)]
        n_later = max(round(costs[cheapest]) - len(rows), 0)
        return attrs.evolve(self, rows=rows, n_later=n_later)


@stored("backlog-service", "spot_checks", "reviews", "promise")
@attrs.frozen(eq=False)
class InService(Stage):
    """A policy's queue. `spot_checks` and `reviews` flag rows of the pile."""

    spot_checks: Bools
    reviews: Bools
    promise: str

    def following(self, pile: Pile, answers: Answers) -> Stage:
        return attrs.evolve(self, rows=_NO_ROWS)


def _digest_of(lesson: Lesson) -> int:
    """A number that changes with any frozen tag or rank.

    It seeds the draws. Otherwise a new job, on scores in which someone has mended the errors that
    an earlier job found, could draw just those rows again, and see no error at all.
    """
    tags = lesson.suggestions.tags.sorted_indices()
    frozen = np.concatenate([lesson.ranking, tags.indptr, tags.indices]).astype("<i8")
    return int.from_bytes(hashlib.sha256(frozen.tobytes()).digest()[:8], "little")


def _draws_to_ask(n_needed: float) -> int:
    return max(round(_SHARE_OF_DRAWS * n_needed), _FEWEST_ROWS_TO_ASK)
