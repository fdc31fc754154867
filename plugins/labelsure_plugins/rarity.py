"""The measures `frequency` and `penalized`, which charge a label-set for being rare in training."""

from numbers import Real
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from labelsure import Evidence, NonconformityMeasure, make_component
from labelsure.stages import Penalty, Stages
from labelsure.typing import (
    Floats,
    HasNeedsFeatures,
    HasScoreScale,
    HasScoreTable,
    HasStages,
    Ints,
    offers,
)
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
    # (d, 2): minus the log of how often each label is absent, and present.
    label_costs_: Floats = attrs.field(init=False)

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        self.labelsets_, self.counts_ = distinct(Y)
        frequencies = (Y.sum(axis=0) + 0.5) / (len(Y) + 1)
        absent_and_present = np.column_stack([1 - frequencies, frequencies])
        self.label_costs_ = -np.log(absent_and_present)
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        labels = np.arange(Y.shape[1])
        scores_if_unseen: Floats = self.label_costs_[labels, Y].sum(axis=1)
        frequency_products = np.exp(-scores_if_unseen)

        positions = locate(self.labelsets_, Y)
        scores_if_seen = -np.log(self.counts_[positions] + frequency_products)
        return np.where(positions >= 0, scores_if_seen, scores_if_unseen)

    def score_table(self, evidence: Evidence, labelsets: Ints) -> Floats:
        scores = self.score(evidence, labelsets)
        return np.tile(scores, (len(evidence), 1))

    def stages(self, evidence: Evidence) -> Stages:
        shape = (len(evidence), *self.label_costs_.shape)
        label_costs = np.broadcast_to(self.label_costs_, shape)
        return Stages(label_costs=label_costs, exceptions=self.labelsets_)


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

    measure_: NonconformityMeasure = attrs.field(init=False)
    labelsets_: Ints = attrs.field(init=False)
    # (d + 1,): for each number of labels, 1 minus the share of training rows with so many.
    rarity_: Floats = attrs.field(init=False)

    @property
    def needs_features(self) -> bool:
        wrapped = make_component("measure", self.measure)
        return offers(wrapped, HasNeedsFeatures) and wrapped.needs_features

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        _check_weight("weight_hamming", self.weight_hamming)
        _check_weight("weight_cardinality", self.weight_cardinality)
        self.measure_ = make_component("measure", self.measure)
        self.measure_.fit(evidence, Y.copy())

        n_rows, n_labels = Y.shape
        self.labelsets_, _ = distinct(Y)
        rows_by_size = np.bincount(Y.sum(axis=1), minlength=n_labels + 1)
        self.rarity_ = 1 - rows_by_size / n_rows
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        penalties = self._penalty().cost(Y)
        wrapped_scores = self.measure_.score(evidence, Y)
        return penalties + self._normalised(wrapped_scores)

    def score_table(self, evidence: Evidence, labelsets: Ints) -> Floats:
        wrapped_scores = _score_table(self.measure_, evidence, labelsets)
        penalties = self._penalty().cost(labelsets)
        return penalties + self._normalised(wrapped_scores)

    def stages(self, evidence: Evidence) -> Stages | None:
        if not offers(self.measure_, HasStages):
            return None
        wrapped = self.measure_.stages(evidence)
        if not isinstance(wrapped, Stages):
            # Either it is None, or the core will say what is wrong with it.
            return wrapped

        penalty = None
        if self.weight_hamming or self.weight_cardinality:
            penalty = self._penalty()
        scale = self._wrapped_scale()
        return attrs.evolve(
            wrapped,
            offset=wrapped.offset / scale,
            scale=wrapped.scale / scale,
            penalty=penalty,
            # Stages hold one penalty. Without the wrapped measure's, they are only a lower bound.
            exact=wrapped.exact and wrapped.penalty is None,
        )

    def _normalised(self, wrapped_scores: ArrayLike) -> Floats:
        return np.asarray(wrapped_scores, dtype=np.float64) / self._wrapped_scale()

    def _wrapped_scale(self) -> float:
        if offers(self.measure_, HasScoreScale):
            return float(self.measure_.score_scale_)
        return 1.0

    def _penalty(self) -> Penalty:
        n_labels = self.labelsets_.shape[1]
        cost_per_difference = self.weight_hamming / n_labels
        costs_by_size = self.weight_cardinality * self.rarity_
        return Penalty(self.labelsets_, cost_per_difference, costs_by_size)


def _check_weight(name: str, weight: object) -> None:
    if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
        raise ValueError(f"{name} must be a number of at least 0, got {weight!r}.")


def _score_table(measure: NonconformityMeasure, evidence: Evidence, labelsets: Ints) -> ArrayLike:
    """The (n, m) scores of any measure, whether or not it offers a table."""
    if offers(measure, HasScoreTable):
        return measure.score_table(evidence, labelsets)
    table = []
    for row in range(len(evidence)):
        repeated_row = evidence.take(np.full(len(labelsets), row))
        table.append(measure.score(repeated_row, labelsets))
    return table
