"""What each row adds to a requirement about the finished table.

A table meets a requirement if its errors are at most `level` times its total, which is to say that
its rows' *gains*, `level * total - errors`, add up to at least 0.

A row that a person tags has no error, and its gain is its *credit*. Left to the model, it gains
less by its *damage*, which is never negative:

    requirement   credit              damage
    precision     level * true tags   (1 - level) * wrong tags + level * lost tags
    recall        level * true tags   lost tags
    accuracy      level               1 if the row is wrong

So a review can only help. If one set of reviewed rows meets a requirement, every larger set does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelsure._certify.answer_forms import counts_in_answer
from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.requirements import Requirement
from labelsure._data.sample import Sample
from labelsure._stats.betting import UnitCounts
from labelsure._tables.shapes import Floats


class Gains(NamedTuple):
    """Each is (requirements, rows)."""

    credits: Floats
    damages: Floats


def gains_of(each: Sequence[Requirement], tags: sparse.csr_array, truth: Sample) -> Gains:
    """For rows with this truth, to which the model would give these tags."""
    credits = credits_of(each, truth)
    by_model = np.array([_gains(required, tags, truth) for required in each])
    return Gains(credits, np.maximum(credits - by_model, 0))


def credits_of(each: Sequence[Requirement], truth: Sample) -> Floats:
    return np.array([_gains(required, truth.true_cells, truth) for required in each])


def counts_of(required: Requirement, tags: sparse.csr_array, truth: Sample) -> UnitCounts:
    """Each row's errors and total, if it ends up with these tags."""
    none_reviewed = DecisionScores(tags, np.zeros(truth.n_rows))
    return counts_in_answer(required, none_reviewed, truth)


def _gains(required: Requirement, tags: sparse.csr_array, truth: Sample) -> Floats:
    errors, totals = counts_of(required, tags, truth)
    return np.asarray(required.level * totals - errors)


def as_truth(tags: sparse.csr_array, label_names: tuple[str, ...]) -> Sample:
    """Rows of which only the true tags matter."""
    return Sample(None, tags, label_names)
