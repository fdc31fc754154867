"""Learning from the rows that people have tagged: the tags to suggest, and whom to ask next."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.backlog.answers import Answers
from labelsure._certify.backlog.forecast import Forecast, Forecaster, imagined_truth
from labelsure._certify.backlog.gains import as_truth, counts_of, credits_of, gains_of
from labelsure._certify.backlog.pile import Examples, Pile
from labelsure._certify.backlog.tag_costs import cheapest_costs
from labelsure._certify.candidates import ScorerWishes
from labelsure._certify.requirements import Accuracy, Recall, Requirements, has_wrong_labels
from labelsure._certify.row_scorers import CheapestTags, LikeliestTags, ScoredRows, TagCosts
from labelsure._certify.scorers import Scorer, train_scorers
from labelsure._certify.unsure import unsure_cells
from labelsure._plugins.evidence import proba_of
from labelsure._runtime.stored import stored
from labelsure._scoring.doubts import BestLabelsets, independent_doubts
from labelsure._scoring.training import Training
from labelsure._stats.ceilings import NEARLY_ALL
from labelsure._tables.cells import as_sparse, stored_cells, values_at
from labelsure._tables.shapes import Cells, Floats, Ints

# The forecast imagines so many rows. With fewer open rows, each is imagined several times.
_IMAGINED_ROWS = 16_000
# No row is held back for having so few tags, and a recall always counts so many lost ones.
_FEW_TAGS = 4
# So few errors, seen and implied alike, keep a ratio of small counts near 1.
_PRIOR_ERRORS = 3
# The most doubtful open rows will go to people too, so only this share is like those left.
_SHARE_LEFT = 0.9
# A later scorer wins only if its loss is lower by this share.
_LEAST_GAIN = 0.01
_SMALLEST_PROBABILITY = 1e-4


@stored("backlog-settings", "requirements", "wishes", "examples", "seed")
@attrs.frozen(eq=False)
class Settings:
    requirements: Requirements
    wishes: ScorerWishes
    examples: Examples | None
    seed: int


@stored("backlog-suggestions", "tags", "unsure")
@attrs.frozen(eq=False)
class Suggestions:
    """For every row of the pile, the model's tags and those that are in doubt."""

    tags: sparse.csr_array
    unsure: sparse.csr_array

    @classmethod
    def of(cls, cells: Cells, proba: Cells) -> "Suggestions":
        return cls(_tags_of(cells), unsure_cells(proba))


class Lesson(NamedTuple):
    """`ranking` holds the rows that nobody has tagged, most doubtful first."""

    suggestions: Suggestions
    ranking: Ints
    forecast: Forecast
    most_lost_tags: int
    scorer: str
    # Whether there was anything to learn, so that more tagged rows could change the scorer.
    can_improve: bool


class _Judged(NamedTuple):
    """What a scorer says of some rows. With `likeliest`, their tags are not cut from `proba`."""

    proba: Cells
    likeliest: ScoredRows | None

    @property
    def usual_tags(self) -> sparse.csr_array:
        return _tags_of(self.proba if self.likeliest is None else self.likeliest.cells)

    def take(self, rows: Ints) -> "_Judged":
        if self.likeliest is None:
            return _Judged(self.proba[rows], None)
        cells, doubts = self.likeliest
        return _Judged(self.proba[rows], ScoredRows(cells[rows], doubts[rows]))


def learn_lesson(settings: Settings, pile: Pile, answers: Answers, random_rows: Ints) -> Lesson:
    """Some rows must have no answer yet. `random_rows` are the first, which have one."""
    requirements = settings.requirements
    rng = np.random.default_rng([settings.seed, len(answers.rows)])
    training_rows = np.setdiff1d(answers.rows, pile.failed_rows)
    training = pile.training(training_rows, answers, settings.examples, settings.seed)
    candidates = settings.wishes.candidates(requirements, training)
    scorers = train_scorers(requirements, settings.wishes.parts, candidates, training)
    scorer = _best_scorer(scorers, requirements, training)
    judged = _judge_pile(scorer, settings, training, pile)

    held_out = _held_out(scorer, uses_likeliest=judged.likeliest is not None)
    is_random = np.isin(training_rows, random_rows)
    open_share = 1 - (len(answers.answered_rows) - len(random_rows)) / pile.n_rows
    like_open_rows = _least_doubtful(held_out, np.flatnonzero(is_random), _SHARE_LEFT * open_share)
    held_out, held_out_truth = held_out.take(like_open_rows), training.take(like_open_rows)
    most_lost_tags = _most_lost_tags(held_out.usual_tags, held_out_truth)
    ratios = _damage_ratios(requirements, held_out, held_out_truth, rng)

    open_rows = np.setdiff1d(np.arange(pile.n_rows), answers.rows)
    sample = judged.take(np.resize(rng.permutation(open_rows), _IMAGINED_ROWS))
    answered = as_truth(answers.of(answers.answered_rows), pile.labels)
    forecaster = Forecaster(
        requirements,
        imagined_truth(sample.proba, pile.labels, rng),
        n_open=len(open_rows),
        earlier_credits=credits_of(requirements.each, answered).sum(axis=1),
        damage_ratios=ratios,
        most_lost_tags=most_lost_tags,
    )

    def scored(rows: _Judged, costs: TagCosts | None) -> ScoredRows:
        if rows.likeliest is not None:
            return rows.likeliest
        assert costs is not None
        return CheapestTags(costs, pile.ancestry).of_probabilities(rows.proba)

    def forecast(costs: TagCosts | None) -> Forecast:
        cells, doubts = scored(sample, costs)
        tags = _tags_of(cells)
        return forecaster.forecast(tags, _ranking(tags, doubts, requirements, rng))

    costs = None
    if judged.likeliest is None:
        costs = cheapest_costs(requirements.each, training, forecast, pile.n_rows)
    cells, doubts = scored(judged, costs)
    suggestions = Suggestions.of(cells, judged.proba)
    ranks = _ranking(suggestions.tags[open_rows], doubts[open_rows], requirements, rng)
    return Lesson(
        suggestions,
        open_rows[ranks],
        forecast(costs),
        most_lost_tags,
        str(scorer.candidate),
        can_improve=any(any(candidate.names.values()) for candidate in candidates),
    )


def _held_out(scorer: Scorer, uses_likeliest: bool) -> _Judged:
    """What the scorer said of each training row before it had seen that row."""
    likeliest, proba = scorer.scores
    if proba is None:
        assert scorer.learnt.evidence is not None
        proba = proba_of(scorer.learnt.evidence())
    return _Judged(proba, likeliest if uses_likeliest else None)


def _least_doubtful(judged: _Judged, rows: Ints, share: float) -> Ints:
    """This share of the rows."""
    some = judged.take(rows)
    doubts = independent_doubts(some.proba, 0) if some.likeliest is None else some.likeliest.doubts
    return rows[np.argsort(doubts, kind="stable")[: math.ceil(share * len(rows))]]


def _damage_ratios(
    requirements: Requirements,
    held_out: _Judged,
    training: Training,
    rng: np.random.Generator,
) -> Floats:
    """In these training rows, the real damage over that which their probabilities imply."""
    seen = gains_of(requirements.each, held_out.usual_tags, training)
    again = held_out.take(np.arange(_IMAGINED_ROWS) % training.n_rows)
    truth = imagined_truth(again.proba, training.label_names, rng)
    imagined = gains_of(requirements.each, again.usual_tags, truth)
    implied_damage = imagined.damages.mean(axis=1) * training.n_rows
    return np.asarray((seen.damages.sum(axis=1) + _PRIOR_ERRORS) / (implied_damage + _PRIOR_ERRORS))


def _best_scorer(
    scorers: Sequence[Scorer], requirements: Requirements, training: Training
) -> Scorer:
    """The simplest, unless a later one is clearly better on rows that it has not seen.

    Most training rows were chosen for their doubt, so they cannot tell the review that a scorer
    would need, as those of `certify` do. But they still tell which of two scorers errs less.
    """
    by_probability = not requirements.has(Accuracy) and all(
        scorer.scores.proba is not None for scorer in scorers
    )
    best, lowest_loss = scorers[0], np.inf
    for scorer in scorers:
        if by_probability:
            loss = _log_loss(scorer.scores.proba, training)
        else:
            assert scorer.scores.likeliest is not None
            loss = _errors_left(scorer.scores.likeliest, training, requirements.tolerance)
        if loss < (1 - _LEAST_GAIN) * lowest_loss:
            best, lowest_loss = scorer, loss
    return best


def _log_loss(proba: Cells, training: Training) -> float:
    def surprise(chances: Floats) -> float:
        return float(-np.log(np.maximum(chances, _SMALLEST_PROBABILITY)).sum())

    of_true_tags = values_at(proba, training.true_cells)
    if_none_were_true = surprise(1 - stored_cells(proba))
    return if_none_were_true - surprise(1 - of_true_tags) + surprise(of_true_tags)


def _errors_left(rows: ScoredRows, training: Training, tolerance: int) -> float:
    """The wrong rows that a review in the order of doubt leaves, on average over its length."""
    is_wrong = has_wrong_labels(rows.cells, training, tolerance)
    return float(np.cumsum(is_wrong[np.argsort(rows.doubts, kind="stable")]).mean())


def _judge_pile(scorer: Scorer, settings: Settings, training: Training, pile: Pile) -> _Judged:
    requirements = settings.requirements
    learnt = scorer.fit_to_all(settings.wishes.parts, training)
    evidence = learnt.probability_source.evidence(pile.inputs)
    proba = proba_of(evidence)
    # An accuracy is about whole rows, which the likeliest tags serve best.
    needs_likeliest = requirements.has(Accuracy) or scorer.scores.proba is None
    if learnt.measure is None:
        likeliest = LikeliestTags(requirements.tolerance)
        return _Judged(proba, likeliest.score(evidence) if needs_likeliest else None)

    best = BestLabelsets.of(learnt.measure, learnt.label_space)
    labelsets, doubts, by_measure = best.predict(
        evidence, requirements.tolerance, with_proba=scorer.scores.proba is not None
    )
    if by_measure is not None:
        proba = by_measure
    return _Judged(proba, ScoredRows(labelsets, doubts) if needs_likeliest else None)


def _ranking(
    tags: sparse.csr_array, doubts: Floats, requirements: Requirements, rng: np.random.Generator
) -> Ints:
    """Most doubtful first, and ties in a random order.

    The few rows with most tags come before all others, since the bets on a precision must allow
    for the largest row that is left to the model.
    """
    if any(not required.is_at_most_one_in_a_row for required in requirements.each):
        n_tags = np.diff(tags.indptr)
        most_tags = max(np.quantile(n_tags, NEARLY_ALL), _FEW_TAGS)
        doubts = np.where(n_tags > most_tags, np.inf, doubts)
    shuffled = rng.permutation(len(doubts))
    return shuffled[np.argsort(-doubts[shuffled], kind="stable")]


def _most_lost_tags(tags: sparse.csr_array, training: Training) -> int:
    """The scope of a recall: it lies above any loss in these rows, which are like the open ones."""
    lost, _ = counts_of(Recall(0), tags, training)
    most_lost = max(lost.max() + 1, _FEW_TAGS)
    return int(min(most_lost, len(training.label_names)))


def _tags_of(cells: Cells) -> sparse.csr_array:
    return as_sparse(cells > 0.5).astype(np.int8)
