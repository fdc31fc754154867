"""The measures `frequency` and `penalized`, which charge a label-set for being rare in training."""

from numbers import Real
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from labelsure import Evidence, make_component
from labelsure.stages import Penalty, Stages
from labelsure.typing import Floats, Ints
from labelsure_plugins._labelsets import distinct, locate
from labelsure_plugins._shapes import Component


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


@attrs.define(slots=False, eq=False, repr=False)
class Penalized(BaseEstimator):
    """Another measure, plus the penalties of Katsios and Papadopoulos (2025).

    The wrapped score is first divided by that measure's `score_scale_`, if it has one.

    Parameters
    ----------
    measure : str, NonconformityMeasure or function, default="mahalanobis"
        The measure to wrap: a plugin name, an object or a function.
    weight_hamming : float, default=1.0
        The weight of the distance to the nearest training label-set, over d.
    weight_cardinality : float, default=0.0
        The weight of 1 minus the share of training rows with as many labels.

    Examples
    --------
    >>> evidence = Evidence([[0.5, 0.5]])
    >>> measure = Penalized("euclidean").fit(evidence, np.array([[1, 1]]))
    >>> measure.score(evidence, np.array([[1, 0]])).round(3)
    array([1.])
    """

    measure: Component = "mahalanobis"
    weight_hamming: float = 1.0
    weight_cardinality: float = 0.0

    measure_: Component = attrs.field(init=False)
    labelsets_: Ints = attrs.field(init=False)
    rarity_: Floats = attrs.field(init=False)

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        for name in "weight_hamming", "weight_cardinality":
            weight = getattr(self, name)
            if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
                raise ValueError(f"{name} must be a number of at least 0, got {weight!r}.")
        self.measure_ = make_component("measure", self.measure)
        self.measure_.fit(evidence, Y.copy())
        self.labelsets_, _ = distinct(Y)
        self.rarity_ = 1 - np.bincount(Y.sum(axis=1), minlength=Y.shape[1] + 1) / len(Y)
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        return self._penalty().cost(Y) + self._normalised(self.measure_.score(evidence, Y))

    def score_table(self, evidence: Evidence, labelsets: Ints) -> Floats:
        if hasattr(self.measure_, "score_table"):
            table = self.measure_.score_table(evidence, labelsets)
        else:
            repeated = (evidence.take(np.full(len(labelsets), row)) for row in range(len(evidence)))
            table = [self.measure_.score(rows, labelsets) for rows in repeated]
        return self._penalty().cost(labelsets) + self._normalised(table)

    def stages(self, evidence: Evidence) -> Stages | None:
        inner = self.measure_.stages(evidence) if hasattr(self.measure_, "stages") else None
        if not isinstance(inner, Stages):
            return inner
        return attrs.evolve(
            inner,
            offset=inner.offset / self._unit(),
            scale=inner.scale / self._unit(),
            penalty=self._penalty() if self.weight_hamming or self.weight_cardinality else None,
            exact=inner.exact and inner.penalty is None,
        )

    def _normalised(self, scores: ArrayLike) -> Floats:
        return np.asarray(scores, dtype=np.float64) / self._unit()

    def _unit(self) -> float:
        return float(getattr(self.measure_, "score_scale_", 1.0))

    def _penalty(self) -> Penalty:
        weight = self.weight_hamming / self.labelsets_.shape[1]
        return Penalty(self.labelsets_, weight, self.weight_cardinality * self.rarity_)
