"""Learning a logistic chain, in single precision and with the labels along the first axis.

The parameters are one vector, theta. It holds the coefficients of the label features that all
labels share, then each label's departures from those, then the coefficients of the row features.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._chain import SURPRISE, Chain, Inputs
from labelsure_plugins._ridge import log_loss, minimise
from labelsure_plugins._shapes import Reals

# A label depends on at most so many earlier ones, which bounds the length of theta.
_MOST_PARENTS = 200
# These two parts of theta are well informed, so their penalties are weak and are not tuned.
_SHARED_RIDGE = 0.5
_INTERCEPT_RIDGE = 1.0


class Ridges(NamedTuple):
    """The ridge penalties that are tuned, with the values that tuning starts from."""

    context: float = 100.0  # on the other labels' probabilities
    parents: float = 1.0  # on the earlier labels
    departures: float = 10.0  # on how far a label departs from the calibration that all share


class _Coefficients(NamedTuple):
    of_label_features: Reals  # (d, features)
    of_row_features: Reals  # (d, c + d)


class ChainProblem(NamedTuple):
    """The rows that a chain learns from. An unknown label has no loss, and counts as expected."""

    # (d, features, n): `Inputs.label_features`, then the sum of the earlier labels' surprises.
    label_features: Reals
    row_features: Reals  # (c + d, n): the context, then each label's surprise
    base_logits: Reals  # (d, n): the logits at theta = 0
    Y: Reals  # (d, n)
    known: Reals | None  # (d, n), or None if every label is known
    may_use: Bools  # (d, c + d): which row features each label may use
    curvature_per_row: Floats  # roughly the loss's second derivatives in theta, divided by n

    @classmethod
    def of(
        cls, inputs: Inputs, proba: Floats, lift: Floats, Y: Ints, known: Bools
    ) -> "ChainProblem":
        """The problem for (n, d) arrays whose columns are in the chain's order."""
        n_rows, n_labels = Y.shape
        imputed = np.where(known, Y, proba)
        surprises = imputed - SURPRISE * proba
        earlier_surprises = np.cumsum(surprises, axis=1) - surprises
        tables = np.broadcast_arrays(*inputs.label_features(proba, lift), earlier_surprises)
        label_features = np.stack([_labels_first(table) for table in tables], axis=1)

        context = inputs.context(proba)
        row_features = _labels_first(np.hstack([context, surprises]))
        may_use_context = np.ones((n_labels, context.shape[1]), dtype=bool)
        is_parent = _choose_parents(residuals=imputed - proba)
        may_use = np.hstack([may_use_context, is_parent.T])

        # The fitted probabilities are guessed to lie halfway from the given ones to the prior.
        guessed_proba = (proba + expit(inputs.prior)) / 2
        variances = _labels_first(guessed_proba * (1 - guessed_proba) * known / n_rows)
        curvature = _weighted_sums(label_features**2, row_features**2, variances, may_use)

        return cls(
            label_features=label_features,
            row_features=row_features,
            base_logits=_labels_first(inputs.prior + lift),
            Y=_labels_first(Y),
            known=None if known.all() else _labels_first(known),
            may_use=may_use,
            curvature_per_row=curvature,
        )

    def take(self, rows: Ints) -> "ChainProblem":
        known = self.known
        if known is not None:
            known = known.take(rows, axis=-1)
        return self._replace(
            label_features=self.label_features.take(rows, axis=-1),
            row_features=self.row_features.take(rows, axis=-1),
            base_logits=self.base_logits.take(rows, axis=-1),
            Y=self.Y.take(rows, axis=-1),
            known=known,
        )

    def solve(self, ridges: Ridges, start: Floats | None, iterations: int) -> Floats:
        """The theta with the least penalised log loss. The search starts at `start`, or at 0."""
        ridge = self._ridge(ridges)
        if start is None:
            start = np.zeros(len(ridge))
        n_rows = self.Y.shape[1]
        curvature = n_rows * self.curvature_per_row
        return minimise(self.loss, ridge, curvature, start, iterations)

    def chain(self, theta: Floats) -> Chain:
        """The chain that theta stands for."""
        coefficients = self._coefficients(theta)
        of_label_features = np.ascontiguousarray(coefficients.of_label_features.T, np.float64)
        of_row_features = np.ascontiguousarray(coefficients.of_row_features.T, np.float64)

        # The last label feature sums all earlier labels, so its coefficient goes to each of them.
        n_labels = len(self.Y)
        parents = of_row_features[-n_labels:] + of_label_features[-1]
        return Chain(
            per_label=of_label_features[:-1],
            context=of_row_features[:-n_labels],
            parents=np.triu(parents, 1),
        )

    def loss(self, theta: Floats) -> tuple[float, Floats]:
        """The log loss of the known labels, and its gradient."""
        coefficients = self._coefficients(theta.astype(self.base_logits.dtype))
        label_terms = coefficients.of_label_features[:, None] @ self.label_features
        logits = coefficients.of_row_features @ self.row_features
        logits += label_terms[:, 0]
        logits += self.base_logits

        value, residuals = log_loss(logits, self.Y, self.known)
        gradient = _weighted_sums(self.label_features, self.row_features, residuals, self.may_use)
        return value, gradient

    def _coefficients(self, theta: Reals) -> _Coefficients:
        n_labels, n_features, _ = self.label_features.shape
        departures_end = n_features * (1 + n_labels)
        shared = theta[:n_features]
        departures = theta[n_features:departures_end].reshape(n_labels, n_features)

        of_row_features = np.zeros(self.may_use.shape, dtype=theta.dtype)
        of_row_features[self.may_use] = theta[departures_end:]
        return _Coefficients(shared + departures, of_row_features)

    def _ridge(self, ridges: Ridges) -> Floats:
        """The penalty on each part of theta."""
        n_labels, n_features, _ = self.label_features.shape
        on_shared = np.full(n_features, _SHARED_RIDGE)

        on_departures = np.full((n_labels, n_features), ridges.departures)
        on_departures[:, 0] = _INTERCEPT_RIDGE

        on_row_features = np.full(self.may_use.shape, ridges.context)
        on_row_features[:, -n_labels:] = ridges.parents
        return np.concatenate([on_shared, on_departures.ravel(), on_row_features[self.may_use]])


def _labels_first(table: Reals | Ints | Bools) -> Reals:
    """The transpose of a table, in single precision."""
    return np.ascontiguousarray(table.T, dtype=np.float32)


def _weighted_sums(
    label_features: Reals, row_features: Reals, weights: Reals, may_use: Bools
) -> Floats:
    """For each part of theta, the sum of its feature over the cells, with (d, n) weights."""
    by_departure = (label_features @ weights[..., None])[..., 0]
    by_shared = by_departure.sum(axis=0)
    by_row_feature = weights @ row_features.T
    parts = [by_shared, by_departure.ravel(), by_row_feature[may_use]]
    return np.concatenate(parts, dtype=np.float64)


def _choose_parents(residuals: Floats) -> Bools:
    """(d, d): whether label j is a parent of label k, at [j, k].

    A label's parents are the earlier ones whose (n, d) residuals vary most with its residuals.
    """
    n_labels = residuals.shape[1]
    is_earlier = np.triu(np.ones((n_labels, n_labels), dtype=bool), 1)
    if n_labels <= _MOST_PARENTS:
        return is_earlier
    strengths = np.abs(residuals.T @ residuals) * is_earlier
    weakest_kept = np.sort(strengths, axis=0)[-_MOST_PARENTS]
    return np.asarray(is_earlier & (strengths >= weakest_kept))
