"""Correcting a chain's probabilities for the label-sets in a catalogue.

It is a multinomial logistic regression. Its classes are the m listed label-sets, and one more for
all others together, which keeps the chain's probability as its weight. A listed label-set y has

    log weight = -(1 + s) cost(y) + traits(y) @ t + sum over the labels k in y of (u + v_k) lift_k.

The parameters are theta = (s, u, t, v), and theta = 0 gives the chain itself.
"""

from typing import Any, NamedTuple

import numpy as np

from labelsure.typing import Floats, Ints
from labelsure_plugins._catalogue import N_TRAITS, NEGLIGIBLE_LOG, Catalogue
from labelsure_plugins._chain import Chain
from labelsure_plugins._cost_table import CostTable
from labelsure_plugins._ridge import minimise

# Where s, u, t and v are in theta.
_COST = 0
_SHARED_LIFT = 1
_N_SHARED = 2 + N_TRAITS
_TRAITS = slice(2, _N_SHARED)
_LABEL_LIFTS = slice(_N_SHARED, None)

# Every row informs the shared parameters, but few inform that of one label.
_SHARED_RIDGE = 2.0
_LABEL_RIDGE = 30.0
_ITERATIONS = 30
# The probability outside the catalogue is found by subtraction, so less than this is rounding.
_SMALLEST_UNLISTED = 1e-9


class Normalised(NamedTuple):
    proba: Floats  # (n, m): of the listed label-sets
    log_total: Floats  # (n,): the log of the weight of all label-sets, listed or not


class CorrectionFeatures(NamedTuple):
    """What the correction reads about n rows. While it is learnt, they are in single precision."""

    present: Floats  # (d, m): the listed label-sets
    traits: Floats  # (m, N_TRAITS)
    costs: Floats  # (n, m): the chain's
    lift: Floats  # (n, d)
    log_unlisted: Floats  # (n,): the log of the chain's probability outside the catalogue

    def in_single_precision(self) -> "CorrectionFeatures":
        tables: list[Any] = [table.astype(np.float32) for table in self]
        return CorrectionFeatures(*tables)

    def log_weights(self, theta: Floats) -> Floats:
        """(n, m): the log weights of the listed label-sets."""
        lift_coefficients = theta[_SHARED_LIFT] + theta[_LABEL_LIFTS]
        log_weights: Floats = (self.lift * lift_coefficients) @ self.present
        log_weights += self.traits @ theta[_TRAITS]
        log_weights -= (1 + theta[_COST]) * self.costs
        return log_weights

    def normalise(self, log_weights: Floats) -> Normalised:
        # Weights are taken relative to the row's largest, so that none overflows.
        largest = np.maximum(log_weights.max(axis=1), self.log_unlisted)
        log_ratios = log_weights - largest[:, None]
        np.maximum(log_ratios, NEGLIGIBLE_LOG, out=log_ratios)
        weights = np.exp(log_ratios, out=log_ratios)

        totals = weights.sum(axis=1) + np.exp(self.log_unlisted - largest)
        weights /= totals[:, None]
        return Normalised(proba=weights, log_total=largest + np.log(totals))

    def gradient(self, residuals: Floats) -> Floats:
        """The gradient in theta, from the (n, m) derivatives in the log weights."""
        by_cost = -np.vdot(residuals, self.costs)
        return self._sums_by_parameter(residuals, float(by_cost), self.lift, self.traits)

    def curvature(self) -> Floats:
        """Roughly the second derivatives of the loss, at theta = 0."""
        proba = self.normalise(-self.costs).proba
        variances = proba * (1 - proba)
        by_cost = np.vdot(variances, self.costs**2)
        return self._sums_by_parameter(variances, float(by_cost), self.lift**2, self.traits**2)

    def _sums_by_parameter(
        self, weights: Floats, by_cost: float, lift: Floats, traits: Floats
    ) -> Floats:
        """Sums of features over rows and label-sets, with (n, m) weights, laid out as theta is."""
        label_weights = weights @ self.present.T
        by_label = (label_weights * lift).sum(axis=0)
        by_trait = weights.sum(axis=0) @ traits
        return np.concatenate([[by_cost, by_label.sum()], by_trait, by_label], dtype=np.float64)


class CatalogueScorer:
    """A catalogue and a chain, prepared to give the correction's features for any rows."""

    def __init__(self, catalogue: Catalogue, chain: Chain) -> None:
        self.traits = catalogue.traits
        self.cost_table = CostTable(chain.parents, catalogue.labelsets)
        self.present = 1 - self.cost_table.absent

    def features(self, intercepts: Floats, lift: Floats) -> CorrectionFeatures:
        costs = self.cost_table.of(intercepts)
        listed_proba = np.exp(-costs).sum(axis=1)
        unlisted_proba = np.maximum(1 - listed_proba, _SMALLEST_UNLISTED)
        return CorrectionFeatures(self.present, self.traits, costs, lift, np.log(unlisted_proba))


class HeldOutRows(NamedTuple):
    """Rows that neither a fold's chain nor its catalogue has seen."""

    features: CorrectionFeatures
    true_positions: Ints  # (n,): the place of each true label-set in the catalogue, or -1

    def loss(self, theta: Floats) -> tuple[float, Floats]:
        """Minus the log likelihood, but for a constant, and its gradient."""
        log_weights = self.features.log_weights(theta.astype(np.float32))
        normalised = self.features.normalise(log_weights)

        # The weight of an unlisted label-set does not depend on theta.
        listed_rows = np.flatnonzero(self.true_positions >= 0)
        true_cells = (listed_rows, self.true_positions[listed_rows])
        value = normalised.log_total.sum() - log_weights[true_cells].sum()

        residuals = normalised.proba
        residuals[true_cells] -= 1
        return float(value), self.features.gradient(residuals)


def fit_correction(folds: list[HeldOutRows], n_labels: int) -> Floats:
    """The theta under which held-out rows are likeliest. With no folds, it is 0."""
    n_parameters = _N_SHARED + n_labels
    ridge = np.full(n_parameters, _SHARED_RIDGE)
    ridge[_LABEL_LIFTS] = _LABEL_RIDGE

    curvature = np.zeros(n_parameters)
    for fold in folds:
        curvature += fold.features.curvature()

    def total_loss(theta: Floats) -> tuple[float, Floats]:
        value = 0.0
        gradient = np.zeros(n_parameters)
        for fold in folds:
            fold_value, fold_gradient = fold.loss(theta)
            value += fold_value
            gradient += fold_gradient
        return value, gradient

    return minimise(total_loss, ridge, curvature, np.zeros(n_parameters), _ITERATIONS)
