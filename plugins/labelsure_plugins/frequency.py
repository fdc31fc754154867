"""The `frequency` measure."""

from typing import Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator

from labelsure import Evidence
from labelsure.stages import Stages
from labelsure.typing import Floats, Ints
from labelsure_plugins._labelsets import distinct, locate


@attrs.define(slots=False, eq=False, repr=False)
class Frequency(BaseEstimator):
    """How rare the label-set is in training: the baseline that ignores the features.

    The score is -log(count + q). Here q, the product of the labels' own frequencies, is below 1,
    so it only orders label-sets with equal counts, such as all those never seen.

    Examples
    --------
    >>> evidence, Y = Evidence([[0.5, 0.5]] * 3), np.array([[1, 0], [1, 0], [0, 1]])
    >>> Frequency().fit(evidence, Y).score(evidence, Y).round(2)
    array([-0.87, -0.87, -0.13])
    """

    labelsets_: Ints = attrs.field(init=False)
    counts_: Ints = attrs.field(init=False)
    label_costs_: Floats = attrs.field(init=False)

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        self.labelsets_, self.counts_ = distinct(Y)
        shares = (Y.sum(axis=0) + 0.5) / (len(Y) + 1)
        self.label_costs_ = -np.log(np.column_stack([1 - shares, shares]))
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        position = locate(self.labelsets_, Y)
        costs: Floats = self.label_costs_[np.arange(Y.shape[1]), Y].sum(axis=1)
        return np.where(position >= 0, -np.log(self.counts_[position] + np.exp(-costs)), costs)

    def score_table(self, evidence: Evidence, labelsets: Ints) -> Floats:
        return np.tile(self.score(evidence, labelsets), (len(evidence), 1))

    def stages(self, evidence: Evidence) -> Stages:
        costs = np.broadcast_to(self.label_costs_, (len(evidence), *self.label_costs_.shape))
        return Stages(label_costs=costs, exceptions=self.labelsets_)
