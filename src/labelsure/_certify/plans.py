"""The plans to try with one scorer, on training rows alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.families import PathKind, RowsByDoubt, TagFamily, UpperThreshold, path_kinds
from labelsure._certify.layout import Planner, Trial
from labelsure._certify.requirements import Precision, Requirements
from labelsure._certify.row_scorers import CheapestTags, ScoredRows
from labelsure._certify.tag_limit import TagLimit
from labelsure._data.sample import Sample
from labelsure._stats.outline import two_digits_up
from labelsure._tables.cells import as_sparse, stored_cells, values_at
from labelsure._tables.shapes import Cells, Floats

_CUTS = (0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.8, 0.9)
# A cut stays just below a round number, which may be a score that many rows share.
_BELOW_ROUND = 1e-4
# For the same reason, a cut that follows a score lies just above it. Float32 moves such scores.
_PAST_TIES = 1 + 1e-6
# With no review, a label's cut would lose so many times the share that its recall allows.
_LABEL_SLACKS = np.array([3, 1.5, 0.7])
_LOWEST_LABEL_CUT = 1e-3
# An upper threshold is tried until it applies this much more than a precision could allow.
_FLOOR_MARGIN = 1.3
_FLOOR_EXTRA_TAGS = 20


class TrainingScores(NamedTuple):
    """What one scorer says of the training rows, each judged by parts that never saw it.

    `likeliest` is None unless whole rows are ranked. `proba` is None if the scorer tells no
    probabilities, or if cuts on them would leave the label space.
    """

    likeliest: ScoredRows | None
    proba: Cells | None


def best_plan(planner: Planner, scores: TrainingScores) -> Trial:
    kinds = path_kinds(planner.requirements)
    if isinstance(kinds[0].family, RowsByDoubt):
        return min(_row_plans(planner, kinds, scores), key=lambda trial: trial.costs.mean())
    return _tag_plan(planner, kinds, scores.proba)


def _tag_plan(planner: Planner, kinds: list[PathKind], proba: Cells) -> Trial:
    precision = planner.requirements.target(Precision)
    floor, tag_cut = 0.0, 0.5
    if isinstance(kinds[0].family, UpperThreshold) and precision is not None:
        # A threshold that applies more tags than this cannot be precise enough.
        most_applied = int(planner.training.Y.sum()) / precision
        n_tried = int(_FLOOR_MARGIN * most_applied) + _FLOOR_EXTRA_TAGS
        floor = float(np.nextafter(_score_of_rank(proba, n_tried), 0))
        tag_cut = _PAST_TIES * float(_score_of_rank(proba, int(most_applied)))

    tag_limit = _tag_limit(planner.requirements, proba, tag_cut)
    is_beyond = tag_limit.exceeded(proba) if tag_limit else None
    decisions_by_path = []
    for kind in kinds:
        assert isinstance(kind.family, TagFamily)
        decisions_by_path.append(kind.family.decisions(proba, floor).withholding(is_beyond))
    return planner.fit(kinds, decisions_by_path, None, tag_limit)


def _row_plans(planner: Planner, kinds: list[PathKind], scores: TrainingScores) -> Iterator[Trial]:
    """With the likeliest tags, and then with the tags above each of several cuts."""
    requirements, training = planner.requirements, planner.training

    def trial(rows: ScoredRows, cuts: Floats | None) -> Trial:
        decisions = DecisionScores(as_sparse(rows.cells > 0.5), rows.doubts)
        tag_limit = _tag_limit(requirements, decisions.tags, 0.5)
        if tag_limit:
            decisions = decisions.withholding(tag_limit.exceeded(decisions.tags))
        return planner.fit(kinds, [decisions], cuts, tag_limit)

    assert scores.likeliest is not None
    yield trial(scores.likeliest, None)
    if scores.proba is None or requirements.is_accuracy_alone:
        return

    precision = precision_in_costs(requirements)
    for highest_cuts in _highest_cuts(requirements, scores.proba, training):
        for cut in _CUTS:
            if cut >= precision:
                break
            cuts = np.minimum(highest_cuts, cut - _BELOW_ROUND)
            scorer = CheapestTags(cuts, precision, training.ancestry)
            yield trial(scorer.of_probabilities(scores.proba), cuts)


def precision_in_costs(requirements: Requirements) -> float:
    """The precision that `CheapestTags` works with. With none required, a tag earns no error."""
    return requirements.target(Precision) or 1.0


def _highest_cuts(requirements: Requirements, proba: Cells, training: Sample) -> Floats:
    """(choices, d) limits on the cuts, so that a label with its own recall can have a lower one."""
    n_labels = len(training.label_names)
    true = as_sparse(training.Y)
    true_scores = values_at(proba, true)

    highest = np.ones((len(_LABEL_SLACKS), n_labels))
    for required in requirements.each:
        if required.label is None:
            continue
        positives = true_scores[required.concerns(true, training)]
        if len(positives):
            shares_lost = np.minimum(_LABEL_SLACKS * required.level, 1)
            label = training.label_names.index(required.label)
            highest[:, label] = np.quantile(positives, shares_lost)

    # Rounded, since an exact quantile would tell of the rows that it lies between.
    highest = two_digits_up(highest.clip(min=_LOWEST_LABEL_CUT))
    return _PAST_TIES * np.unique(np.vstack([highest, np.ones(n_labels)]), axis=0)


def _tag_limit(requirements: Requirements, scores: Cells, cut: float) -> TagLimit | None:
    """Only a precision counts each wrong tag, so only it needs a limit."""
    if requirements.target(Precision) is None:
        return None
    return TagLimit.of(scores, cut, may_review=requirements.review != 0)


def _score_of_rank(proba: Cells, n_higher: int) -> np.floating:
    """The score that so many others exceed, in its own precision, or 0 if there are too few."""
    cells = stored_cells(proba).ravel()
    rank = len(cells) - 1 - n_higher
    if rank <= 0:
        return np.float64(0)
    score: np.floating = np.partition(cells, rank)[rank]
    return score
