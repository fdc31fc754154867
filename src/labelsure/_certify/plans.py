"""The best plan for one scorer, on training rows alone."""

from typing import NamedTuple

import numpy as np

from labelsure._certify.families import PathKind, RowsByDoubt, TagFamily, UpperThreshold, path_kinds
from labelsure._certify.layout import Planner, Trial
from labelsure._certify.requirements import Requirement
from labelsure._certify.row_plans import RowPlanSearch
from labelsure._certify.row_scorers import ScoredRows
from labelsure._certify.tag_limit import TagLimit
from labelsure._data.sample import Sample
from labelsure._stats.ties import PAST_TIES
from labelsure._tables.cells import as_sparse, stored_cells
from labelsure._tables.shapes import Cells, Ints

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

    def take(self, rows: Ints) -> "TrainingScores":
        """What it says of the rows at these positions."""
        likeliest = None
        if self.likeliest is not None:
            likeliest = ScoredRows(self.likeliest.cells[rows], self.likeliest.doubts[rows])
        proba = None if self.proba is None else self.proba[rows]
        return TrainingScores(likeliest, proba)


def best_plan(planner: Planner, scores: TrainingScores) -> Trial:
    kinds = path_kinds(planner.requirements)
    if isinstance(kinds[0].family, RowsByDoubt):
        assert scores.likeliest is not None
        return RowPlanSearch(planner, scores.likeliest, scores.proba).best()
    return _tag_plan(planner, kinds, scores.proba)


def _tag_plan(planner: Planner, kinds: list[PathKind], proba: Cells) -> Trial:
    training = planner.training
    tag_cut = 0.5
    first = kinds[0].requirements[0]
    if isinstance(kinds[0].family, UpperThreshold) and first.label is None:
        n_true = int(training.Y.sum())
        tag_cut = PAST_TIES * float(_score_of_rank(proba, int(n_true / first.target)))
    tag_limit = TagLimit.for_requirements(planner.requirements, proba, tag_cut)
    is_beyond = tag_limit.exceeded(proba) if tag_limit else None

    decisions_by_path = []
    for family, requirements in kinds:
        assert isinstance(family, TagFamily)
        floor = 0.0
        if isinstance(family, UpperThreshold):
            floor = _lowest_upper_threshold(requirements[0], proba, training)
        decisions_by_path.append(family.decisions(proba, floor).withholding(is_beyond))
    return planner.fit(kinds, decisions_by_path, tag_limit)


def _lowest_upper_threshold(precision: Requirement, proba: Cells, training: Sample) -> float:
    """Below it, so many tags would be applied that the precision could not be met."""
    labels = precision.labels_in(training)
    n_true = as_sparse(training.Y).sum(axis=0)[labels].sum()
    n_tried = int(_FLOOR_MARGIN * n_true / precision.target) + _FLOOR_EXTRA_TAGS
    scores = proba if labels.all() else proba[:, labels]
    return float(np.nextafter(_score_of_rank(scores, n_tried), 0))


def _score_of_rank(proba: Cells, n_higher: int) -> np.floating:
    """The score that so many others exceed, in its own precision, or 0 if there are too few."""
    cells = stored_cells(proba).ravel()
    rank = len(cells) - 1 - n_higher
    if rank <= 0:
        return np.float64(0)
    score: np.floating = np.partition(cells, rank)[rank]
    return score
