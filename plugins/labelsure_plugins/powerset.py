"""The `powerset` label space."""

from typing import Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator

from labelsure import LabelCodec
from labelsure.stages import Constraints
from labelsure.typing import Bools, Ints


@attrs.define(slots=False, eq=False, repr=False)
class Powerset(BaseEstimator):
    """Every label-set, the empty one included, at any number of labels.

    Examples
    --------
    >>> Powerset().fit(np.array([[1, 0]]), ("cat", "dog")).contains(np.array([[0, 0], [1, 1]]))
    array([ True,  True])
    """

    codec_: LabelCodec = attrs.field(init=False)

    needs_rows = False

    def fit(self, Y: Ints, label_names: tuple[str, ...]) -> Self:
        self.codec_ = LabelCodec(label_names)
        return self

    def contains(self, Y: Ints) -> Bools:
        return np.ones(len(Y), dtype=bool)

    def constraints(self) -> Constraints:
        return Constraints()
