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
    """1 minus the label-set's share of the training rows: the baseline that ignores the features.

    All unseen label-sets tie, so a region holds either none of them or the whole space.
    """

    labelsets_: Ints = attrs.field(init=False)
    shares_: Floats = attrs.field(init=False)

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        self.labelsets_, counts = distinct(Y)
        self.shares_ = counts / len(Y)
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        position = locate(self.labelsets_, Y)
        return 1 - np.where(position >= 0, self.shares_[position], 0)

    def score_table(self, evidence: Evidence, labelsets: Ints) -> Floats:
        return np.tile(self.score(evidence, labelsets), (len(evidence), 1))

    def stages(self, evidence: Evidence) -> Stages:
        return Stages(offset=1.0, exceptions=self.labelsets_)
