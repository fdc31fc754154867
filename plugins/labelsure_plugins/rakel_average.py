"""The `rakel-average` aggregator."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator

from labelsure import Members
from labelsure.typing import Floats, Ints


@attrs.define(slots=False, eq=False, repr=False)
class RakelAverage(BaseEstimator):
    """The averaged votes of Yang et al. (2017), as published. It guarantees nothing.

    Each member votes for the labels of its lowest-scoring label-set.

    References
    ----------
    Yang et al., 2017, "CP-RAkEL: improving random k-labelsets with conformal prediction for
    multi-label classification".

    Examples
    --------
    >>> scores = np.array([[0.9, 0.1, 0.8, 0.7]])  # Of no label, the first, the second and both.
    >>> RakelAverage().predict(Members([[0, 1]], [scores]))
    array([[1, 0]])
    """

    def fit(self, members: Members, Y: Ints) -> Self:
        return self

    def predict(self, members: Members) -> Ints:
        """Algorithm 3: the labels that more than half of their members vote for."""
        shares = _average_vote(members, [np.ones(len(members))] * len(members.subsets))
        return (shares > 0.5).astype(np.int64)

    def label_p_values(self, members: Members) -> Floats:
        """Algorithm 4: a vote weighs as much as the member's largest p-value."""
        if members.p_values is None:
            raise ValueError("label_p_values needs members that carry their p_values.")
        return _average_vote(members, [table.max(axis=1) for table in members.p_values])


def _average_vote(members: Members, weights: Sequence[Floats]) -> Floats:
    sums, voters = np.zeros((len(members), members.n_labels)), np.zeros(members.n_labels)
    for subset, scores, weight in zip(members.subsets, members.scores, weights, strict=True):
        best = scores.argmin(axis=1)
        for bit, label in enumerate(subset):
            sums[:, label] += weight * (best >> bit & 1)
            voters[label] += 1
    return sums / voters
