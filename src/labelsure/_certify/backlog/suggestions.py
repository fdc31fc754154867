"""Learning from the rows that people have tagged: the tags to suggest, and whom to ask next."""

import math
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.backlog.answers import Answers
from labelsure._certify.backlog.forecast import Forecast, Forecaster, imagined_truth
from labelsure._certify.backlog.gains import as_truth, counts_of, credits_of, gains_of
from labelsure._certify.backlog.pile import Examples, Pile
from labelsure._certify.backlog.scoring import Judged, candidates_for, choose, tags_of
from labelsure._certify.backlog.tag_costs import cheapest_costs
from labelsure._certify.candidates import ScorerWishes
from labelsure._certify.requirements import Precision, Recall, Requirements
from labelsure._certify.row_scorers import CheapestTags, ScoredRows, TagCosts
from labelsure._certify.unsure import unsure_cells
from labelsure._runtime.stored import stored
from labelsure._scoring.training import Training
from labelsure._tables.cells import stored_cells
from labelsure._tables.shapes import Cells, Floats, Ints

# The forecast imagines so many rows. With fewer open rows, each is imagined several times.
_IMAGINED_ROWS = 16_000
_IMAGINED_CELLS = 1 << 21
# No row is held back for having so few tags, and a recall always counts so many lost ones.
_FEW_TAGS = 4
# Rows beyond this quantile of the number of tags are reviewed first.
_NOT_HELD_BACK = 0.985
# So few errors, seen and implied alike, keep a ratio of small counts near 1.
_PRIOR_ERRORS = 3
# The most doubtful open rows will go to people too, so only this share is like those left.
_SHARE_LEFT = 0.9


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
        return cls(tags_of(cells), unsure_cells(proba))


class Lesson(NamedTuple):
    """`ranking` holds the rows that nobody has tagged, most doubtful first."""

    suggestions: Suggestions
    ranking: Ints
    forecast: Forecast
    most_lost_tags: int
    scorer: str
    # Whether there was anything to learn, so that more tagged rows could change the scorer.
    can_improve: bool


def learn_lesson(settings: Settings, pile: Pile, answers: Answers, random_rows: Ints) -> Lesson:
    """Some rows must have no answer yet. `random_rows` are the first, which all have one."""
    requirements, wishes = settings.requirements, settings.wishes
    rng = np.random.default_rng([settings.seed, len(answers.rows)])

    training_rows = np.setdiff1d(answers.rows, pile.failed_rows)
    training = pile.training(training_rows, answers, settings.examples, settings.seed)
    candidates = candidates_for(wishes, requirements, training)
    choice = choose(requirements, wishes.parts, candidates, training)
    judged = choice.judge(wishes.parts, training, pile.inputs)

    # Doubtful rows teach a scorer to overrate the errors of easy ones. Only the random rows can
    # tell by how much, and of those only the ones that are as easy as the rows still open.
    open_rows = np.setdiff1d(np.arange(pile.n_rows), answers.rows)
    unseen = choice.held_out
    random_places = np.flatnonzero(np.isin(training_rows, random_rows))
    by_doubt = random_places[unseen.take(random_places).least_doubtful_first]
    open_share = len(open_rows) / (pile.n_rows - len(random_rows))
    easy = by_doubt[: math.ceil(_SHARE_LEFT * open_share * len(by_doubt))]
    easy_judged, easy_truth = unseen.take(easy), training.take(easy)
    most_lost_tags = _most_lost_tags(easy_judged, easy_truth)

    sample = judged.take(np.resize(rng.permutation(open_rows), _imagined_rows(judged)))
    answered = as_truth(answers.of(answers.answered_rows), pile.labels)
    forecaster = Forecaster(
        requirements,
        imagined_truth(sample.proba, pile.labels, rng),
        n_open=len(open_rows),
        earlier_credits=credits_of(requirements.each, answered).sum(axis=1),
        damage_ratios=_damage_ratios(requirements, easy_judged, easy_truth, rng),
        most_lost_tags=most_lost_tags,
    )

    def forecast(costs: TagCosts | None) -> Forecast:
        cells, doubts = _scored(sample, costs, pile)
        tags = tags_of(cells)
        return forecaster.forecast(tags, _ranking(tags, doubts, requirements, rng))

    costs = None
    if judged.likeliest is None:
        costs = cheapest_costs(requirements.each, training, forecast, pile.n_rows)
    cells, doubts = _scored(judged, costs, pile)
    suggestions = Suggestions.of(cells, judged.proba)
    ranks = _ranking(suggestions.tags[open_rows], doubts[open_rows], requirements, rng)
    can_improve = any(any(candidate.names.values()) for candidate in candidates)
    name = str(choice.scorer.candidate)
    return Lesson(suggestions, open_rows[ranks], forecast(costs), most_lost_tags, name, can_improve)


def _scored(rows: Judged, costs: TagCosts | None, pile: Pile) -> ScoredRows:
    if costs is None:
        assert rows.likeliest is not None
        return rows.likeliest
    return CheapestTags(costs, pile.ancestry).of_probabilities(rows.proba)


def _imagined_rows(judged: Judged) -> int:
    """Fewer if the rows are wide, which then hold many tags each."""
    cells_per_row = stored_cells(judged.proba).size / judged.proba.shape[0]
    return math.ceil(min(_IMAGINED_ROWS, _IMAGINED_CELLS / max(cells_per_row, 1)))


def _damage_ratios(
    requirements: Requirements, judged: Judged, truth: Training, rng: np.random.Generator
) -> Floats:
    """In these rows, the real damage over that which their probabilities imply."""
    seen = gains_of(requirements.each, judged.usual_tags, truth)
    again = judged.take(np.arange(_imagined_rows(judged)) % truth.n_rows)
    imagined = imagined_truth(again.proba, truth.label_names, rng)
    mean_damage = gains_of(requirements.each, again.usual_tags, imagined).damages.mean(axis=1)
    implied_damage = mean_damage * truth.n_rows
    return np.asarray((seen.damages.sum(axis=1) + _PRIOR_ERRORS) / (implied_damage + _PRIOR_ERRORS))


def _ranking(
    tags: sparse.csr_array, doubts: Floats, requirements: Requirements, rng: np.random.Generator
) -> Ints:
    """Most doubtful first, and ties in a random order.

    The few rows with most tags come before all others, since the bets on a precision must allow
    for the largest row that is left to the model.
    """
    if requirements.target(Precision) is not None:
        n_tags = np.diff(tags.indptr)
        most_tags = max(np.quantile(n_tags, _NOT_HELD_BACK), _FEW_TAGS)
        doubts = np.where(n_tags > most_tags, np.inf, doubts)
    shuffled = rng.permutation(len(doubts))
    return shuffled[np.argsort(-doubts[shuffled], kind="stable")]


def _most_lost_tags(judged: Judged, truth: Training) -> int:
    """The scope of a recall. It lies above any loss in these rows, which are like the open ones."""
    lost, _ = counts_of(Recall(0), judged.usual_tags, truth)
    most_lost = max(lost.max() + 1, _FEW_TAGS)
    return int(min(most_lost, len(truth.label_names)))
