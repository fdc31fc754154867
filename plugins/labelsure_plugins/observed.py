"""The `observed` label space."""

from typing import Self

import attrs
from sklearn.base import BaseEstimator

from labelsure import LabelCodec
from labelsure.typing import Bools, Ints
from labelsure_plugins._labelsets import distinct, locate


@attrs.define(slots=False, eq=False, repr=False)
class Observed(BaseEstimator):
    """Only the label-sets of the training rows.

    It cannot reach a level below the share of new rows whose label-set training never showed.

    Examples
    --------
    >>> import numpy as np
    >>> Observed().fit(np.array([[1, 0]]), ("cat", "dog")).contains(np.array([[1, 0], [1, 1]]))
    array([ True, False])
    """

    codec_: LabelCodec = attrs.field(init=False)
    labelsets_: Ints = attrs.field(init=False)

    def fit(self, Y: Ints, label_names: tuple[str, ...]) -> Self:
        self.codec_ = LabelCodec(label_names)
        self.labelsets_, _ = distinct(Y)
        return self

    def contains(self, Y: Ints) -> Bools:
        return locate(self.labelsets_, Y) >= 0

    def labelsets(self) -> Ints:
        return self.labelsets_
