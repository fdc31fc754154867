"""The `euclidean` measure."""

from typing import Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator

from labelsure import Evidence
from labelsure.stages import Stages
from labelsure.typing import Floats, Ints


@attrs.define(slots=False, eq=False, repr=False)
class Euclidean(BaseEstimator):
    """The length of the error vector |y - o|, as in Maltoudoglou et al. (2022).

    Attributes
    ----------
    score_scale_ : float
        An upper bound on the score, sqrt(d).

    Examples
    --------
    >>> Euclidean().score(Evidence([[0.7, 0.4]]), np.array([[1, 0]]))
    array([0.5])
    """

    score_scale_: float = attrs.field(init=False)

    needs_rows = False

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        self.score_scale_ = float(np.sqrt(Y.shape[1]))
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        return np.asarray(np.linalg.norm(Y - evidence.proba, axis=1))

    def stages(self, evidence: Evidence) -> Stages:
        return Stages(label_costs=(evidence.proba[..., None] - [0, 1]) ** 2, power=0.5)
