"""The four families of rules. A family has one threshold, and raising it leaves less to a person.

Each family turns probabilities into `DecisionScores`, and lays out the thresholds, or *steps*, that
are to be tested. It does that on training rows, so the steps are fixed before the test.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse
from scipy.special import expit

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.requirements import (
    Precision,
    Recall,
    Requirement,
    Requirements,
)
from labelsure._data.sample import Sample
from labelsure._runtime.stored import stored
from labelsure._stats.outline import outline_of_values
from labelsure._tables.cells import as_sparse, stored_cells
from labelsure._tables.shapes import Cells, Floats

# With so many steps, stopping one short costs about a quarter of a point of review.
_N_STEPS = 400
# Further steps, for where the training rows have no score. The offset avoids round numbers.
_PROBABILITY_GRID = expit(np.linspace(-16, 16, 65) + 0.013)
# A step lies between two scores, but not halfway, which may be a round score that comes later.
_PLACE_IN_GAP = 0.4937
# The last step for rows, which accepts any row whose doubt is finite.
_ANY_DOUBT = 1e29
# Cells nearer than this to 0 or 1 are so many, and so seldom wrong, that they get no steps.
_NEARLY_SURE = 0.01
# A threshold that loses so many times the allowed share of true tags has no chance to pass.
_HOPELESS_MULTIPLE = 3
_FEWEST_TRUE_TAGS_IN_REACH = 20


class Family(ABC):
    @abstractmethod
    def steps(self, decisions: DecisionScores, sample: Sample, first: Requirement) -> Floats:
        """The rising thresholds to test. `first` is the first requirement on this path."""

    def work(
        self, decisions: DecisionScores, sample: Sample, first: Requirement, steps: Floats
    ) -> Floats:
        """At each step, the rows or cells per row that this path leaves to a person."""
        return _n_above(stored_cells(decisions.scores).ravel(), steps) / sample.n_rows


class TagThresholds(NamedTuple):
    """A tag is applied above `upper`, and dropped up to `lower`. None leaves that side open."""

    upper: float | None = None
    lower: float | None = None


class TagFamily(Family):
    """A family that decides each cell by its own probability."""

    @abstractmethod
    def decisions(self, proba: Cells, floor: float) -> DecisionScores:
        """Only an upper threshold uses `floor`: none of its steps applies a tag at or below it."""

    @abstractmethod
    def thresholds(self, step: float) -> TagThresholds:
        """The thresholds on probabilities that this step stands for."""


@stored("rows-by-doubt")
@attrs.frozen
class RowsByDoubt(Family):
    """Each row has fixed tags and a doubt. It skips review if its doubt is at most the step."""

    def steps(self, decisions: DecisionScores, sample: Sample, first: Requirement) -> Floats:
        return np.union1d(_evenly_among(decisions.scores), [_ANY_DOUBT])


@stored("band")
@attrs.frozen
class Band(TagFamily):
    """A cell gets its likelier value if its probability is within the step of 0 or 1."""

    def decisions(self, proba: Cells, floor: float) -> DecisionScores:
        tags = proba > 0.5
        return DecisionScores(as_sparse(tags), abs(proba - tags))

    def thresholds(self, step: float) -> TagThresholds:
        return TagThresholds(upper=1 - step, lower=step)

    def steps(self, decisions: DecisionScores, sample: Sample, first: Requirement) -> Floats:
        unsure_cells = as_sparse(decisions.scores > _NEARLY_SURE)
        scores = np.append(decisions.of_rows(), decisions.of_cells(unsure_cells))
        grid = _PROBABILITY_GRID[_PROBABILITY_GRID < 0.5]
        closed_band = 0.5 - 1e-9
        return np.union1d(_evenly_among(scores), [*grid, closed_band])


@stored("upper-threshold")
@attrs.frozen
class UpperThreshold(TagFamily):
    """A tag is applied if its probability is above a threshold. It serves a precision.

    Steps must rise as the rule gets bolder, so scores and steps are both negated: the step -0.9
    applies the tags above 0.9. Steps lie between the scores, so none ties with them.
    """

    def decisions(self, proba: Cells, floor: float) -> DecisionScores:
        return DecisionScores(as_sparse(proba > floor), -proba)

    def thresholds(self, step: float) -> TagThresholds:
        return TagThresholds(upper=-step)

    def steps(self, decisions: DecisionScores, sample: Sample, first: Requirement) -> Floats:
        scores = decisions.of_cells(first.among(decisions.tags, sample))
        lowest_probability = -scores[np.isfinite(scores)].max(initial=-1)
        grid = _PROBABILITY_GRID[lowest_probability < _PROBABILITY_GRID]
        if len(grid) == 0:
            grid = np.array([0.5])
        return np.union1d(_evenly_among(scores), -grid)

    def work(
        self, decisions: DecisionScores, sample: Sample, first: Requirement, steps: Floats
    ) -> Floats:
        """Minus the tags per row that it applies, and so takes from what a lower threshold left."""
        scores = _scores_concerning(first, decisions, sample)
        within_path = np.sort(scores[scores <= steps[-1]])
        n_applied = np.searchsorted(within_path, steps, side="right")
        # Tags beyond the tag limit go to a person at every step, and count against no budget.
        n_withheld = np.count_nonzero(scores == np.inf)
        return -(n_applied + n_withheld) / sample.n_rows


@stored("lower-threshold")
@attrs.frozen
class LowerThreshold(TagFamily):
    """A tag is dropped if its probability is at most the step. It serves a recall."""

    def decisions(self, proba: Cells, floor: float) -> DecisionScores:
        no_tags = sparse.csr_array(proba.shape, dtype=bool)
        return DecisionScores(no_tags, proba)

    def thresholds(self, step: float) -> TagThresholds:
        return TagThresholds(lower=step)

    def steps(self, decisions: DecisionScores, sample: Sample, first: Requirement) -> Floats:
        """They crowd where the true tags do, but only roughly, so that no step gives one away."""
        # A sparse table leaves out its zeros.
        ranked = _ranked(np.append(0, _scores_concerning(first, decisions, sample)))

        true_scores = np.sort(decisions.of_cells(first.among(sample.true_cells, sample)))
        n_hopeless = int(_HOPELESS_MULTIPLE * first.level * len(true_scores))
        in_reach = true_scores[: _FEWEST_TRUE_TAGS_IN_REACH + n_hopeless]

        ranks_below = np.searchsorted(ranked, in_reach).astype(np.float64) - 1
        ranks = outline_of_values(ranks_below, 0, len(ranked), _N_STEPS)
        return np.union1d(_in_gaps(ranked, ranks), _PROBABILITY_GRID)

    def work(
        self, decisions: DecisionScores, sample: Sample, first: Requirement, steps: Floats
    ) -> Floats:
        return _n_above(_scores_concerning(first, decisions, sample), steps) / sample.n_rows


class PathKind(NamedTuple):
    """A family, and the requirements that are tested together along it."""

    family: Family
    requirements: tuple[Requirement, ...]


def path_kinds(requirements: Requirements) -> list[PathKind]:
    """The paths that meet these requirements. That of the overall precision comes first."""
    by_rows = requirements.review_unit == "rows"
    if any(required.decides_whole_rows for required in requirements.each):
        return [PathKind(RowsByDoubt() if by_rows else Band(), requirements.each)]

    # One threshold meets a precision, or a recall, with no review. Both together need review.
    needs_review = requirements.has(Precision) and requirements.has(Recall)
    if by_rows and needs_review and requirements.review != 0:
        return [PathKind(RowsByDoubt(), requirements.each)]

    uppers = [PathKind(UpperThreshold(), (required,)) for required in _apart(requirements)]
    recalls = [required for required in requirements.each if isinstance(required, Recall)]
    return uppers + [PathKind(LowerThreshold(), (required,)) for required in recalls]


def _apart(requirements: Requirements) -> list[Precision]:
    """Precisions that share no label, and that together imply those which are required.

    A threshold of its own takes a label out of the overall test. But if that label and the rest
    each reach the overall target, so do all together.
    """
    precisions = [required for required in requirements.each if isinstance(required, Precision)]
    of_labels = [required for required in precisions if required.label is not None]
    overall = requirements.target(Precision)
    if overall is None:
        return of_labels
    raised = [Precision(max(single.target, overall), single.label) for single in of_labels]
    rest = Precision(overall, other_than=tuple(str(single.label) for single in of_labels))
    return [rest, *raised]


def _scores_concerning(required: Requirement, decisions: DecisionScores, sample: Sample) -> Floats:
    """The stored scores of the labels that the requirement is about."""
    labels = required.labels_in(sample)
    scores = decisions.scores if labels.all() else decisions.scores[:, labels]
    return stored_cells(scores).ravel()


def _n_above(scores: Floats, steps: Floats) -> Floats:
    # Most scores lie below every step, and need no sorting.
    above_first = np.sort(scores[scores > steps[0]])
    return np.asarray(len(above_first) - np.searchsorted(above_first, steps, side="right"), float)


def _ranked(scores: Floats) -> Floats:
    return np.sort(scores[np.isfinite(scores)]).astype(np.float64)


def _evenly_among(scores: Floats) -> Floats:
    ranked = _ranked(scores)
    return _in_gaps(ranked, np.linspace(0, len(ranked), _N_STEPS))


def _in_gaps(ranked: Floats, ranks: Floats) -> Floats:
    """A threshold in the first gap from each rank, so that scores which tie are never parted."""
    is_gap = np.diff(ranked) > 1e-9 * np.abs(ranked[1:]) + 1e-12
    gaps = np.flatnonzero(is_gap)
    if len(gaps) == 0:
        return np.empty(0)
    chosen = gaps[np.searchsorted(gaps, ranks).clip(max=len(gaps) - 1)]
    below, above = ranked[chosen], ranked[chosen + 1]
    return np.asarray(below + _PLACE_IN_GAP * (above - below))
