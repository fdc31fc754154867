"""A logistic chain: each label from the classifier's probabilities and the labels before it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._ridge import minimise

_MOST_CONTEXT = 64
_MOST_PARENTS = 200
_LARGEST_INTERCEPT = 30
_CACHE_CELLS = 1 << 15
# A label tells later ones something both by being there and by being a surprise.
_SURPRISE = 0.75


class Ridges(NamedTuple):
    context: float = 100.0  # on the other labels' probabilities
    parents: float = 1.0  # on the earlier labels
    own: float = 10.0  # on how far a label departs from the calibration that all share


class Inputs(NamedTuple):
    """How probabilities become features."""

    clip: float
    prior: Floats  # (d,): the logit of each label's frequency
    mean_logit: Floats
    mean_root: Floats
    projection: Floats  # (d, c): from square roots of probabilities to the context

    @classmethod
    def fit(cls, proba: Floats, Y: Ints) -> "Inputs":
        # A forest's 0 means "under one vote", so it is put just below the smallest value seen.
        margins = np.minimum(proba, 1 - proba)
        clip = max(float(margins.min(initial=0.02, where=margins > 0)) / 2, 1e-5)
        roots = np.sqrt(proba)
        projection = np.diag(1 / np.maximum(roots.std(axis=0), 1e-3))
        if proba.shape[1] > _MOST_CONTEXT:
            standard = (roots - roots.mean(axis=0)) @ projection
            projection = projection @ np.linalg.eigh(standard.T @ standard)[1][:, -_MOST_CONTEXT:]
        prior = logit((Y.sum(axis=0) + 0.5) / (len(Y) + 1))
        mean_logit = logit(np.clip(proba, clip, 1 - clip)).mean(axis=0)
        return cls(clip, prior, mean_logit, roots.mean(axis=0), projection)

    def lift(self, proba: Floats) -> Floats:
        """Half of how far each logit is above its usual value."""
        return np.asarray((logit(np.clip(proba, self.clip, 1 - self.clip)) - self.mean_logit) / 2)

    def own(self, proba: Floats) -> list[Floats]:
        """Features of each label alone, whose coefficients the labels largely share."""
        lift, bias = self.lift(proba), self.mean_logit - self.prior
        total = np.log(proba.sum(axis=1, keepdims=True) + 0.1)
        features = [np.ones(1), lift, np.arcsinh(2 * lift + bias), proba, total, bias]
        return [np.broadcast_to(feature, proba.shape) for feature in features]

    def context(self, proba: Floats) -> Floats:
        return product(np.sqrt(proba) - self.mean_root, self.projection)


class Chain(NamedTuple):
    """Label k has the logit `intercepts(...)[:, k] + y @ parents[:, k]`."""

    own: Floats  # (features, d)
    context: Floats  # (c, d)
    parents: Floats  # (d, d), strictly upper triangular

    def intercepts(self, inputs: Inputs, proba: Floats) -> Floats:
        z = inputs.prior + inputs.lift(proba) + product(inputs.context(proba), self.context)
        z -= _SURPRISE * product(proba, self.parents)
        for feature, coefficients in zip(inputs.own(proba), self.own, strict=True):
            z += feature * coefficients
        return np.clip(z, -_LARGEST_INTERCEPT, _LARGEST_INTERCEPT)

    def cost(self, intercepts: Floats, Y: Ints) -> Floats:
        """Minus the log probability of one label-set per row."""
        z = intercepts + sparse.csr_array(Y) @ self.parents
        return np.asarray(softplus(np.where(Y, -z, z)).sum(axis=1))

    def cost_table(self, intercepts: Floats, labelsets: Ints) -> Floats:
        """The same for every label-set and row, with one logarithm per group of labels.

        For a row's a and a label-set's b, log(1 + exp(a + b)) = a + log(exp(-a) + exp(b)).
        """
        listed = sparse.csr_array(labelsets)
        shifts = np.clip(listed @ self.parents, -600, 600)
        table = intercepts.sum(axis=1)[:, None] - (listed @ intercepts.T).T
        table -= (labelsets * shifts).sum(axis=1)
        row_terms, set_terms = np.exp(-intercepts), np.exp(np.ascontiguousarray(shifts.T))
        group = int(700 / (1 + shifts.max(initial=_LARGEST_INTERCEPT)))  # Before it overflows.
        height, n_labels = max(1, _CACHE_CELLS // len(labelsets)), len(set_terms)
        for top in range(0, len(table), height):
            block = row_terms[top : top + height]
            factor = np.empty((len(block), len(labelsets)))
            for first in range(0, n_labels, group):
                running = np.ones_like(factor)
                for k in range(first, min(first + group, n_labels)):
                    running *= np.add(block[:, k, None], set_terms[k], out=factor)
                table[top : top + height] += np.log(running)
        return np.asarray(table)


class ChainProblem:
    """The rows that a chain learns from. It starts each fit from the last one's result."""

    def __init__(self, inputs: Inputs, proba: Floats, Y: Ints) -> None:
        surprises = Y - _SURPRISE * proba
        earlier = np.cumsum(surprises, axis=1) - surprises
        self._own = np.array([*inputs.own(proba), earlier])
        context = inputs.context(proba)
        self._features = np.hstack([context, surprises])
        self._free = np.vstack(
            [np.ones(context.shape[1:] + Y.shape[1:], bool), _parents(Y - proba)]
        )
        self._base, self._Y = inputs.prior + inputs.lift(proba), Y
        typical = (proba + expit(inputs.prior)) / 2
        weights = typical * (1 - typical)
        self._curvature = self._flatten(
            np.einsum("fnd,fnd,nd->fd", self._own, self._own, weights),
            (self._features**2).T @ weights,
        )
        self._theta = np.zeros(len(self._curvature))

    def solve(self, ridges: Ridges, iterations: int) -> Chain:
        n_own, _, d = self._own.shape
        by_feature = np.repeat([ridges.context, ridges.parents], [len(self._free) - d, d])
        own = np.repeat([1.0] + [ridges.own] * (n_own - 1), d)
        matrix = np.broadcast_to(by_feature[:, None], self._free.shape)[self._free]
        ridge = np.concatenate([np.full(n_own, 0.5), own, matrix])
        self._theta = minimise(self._loss, ridge, self._curvature, self._theta, iterations)
        own, matrix = self._unflatten(self._theta)
        return Chain(own[:-1], matrix[:-d], np.triu(matrix[-d:] + own[-1], 1))

    def _loss(self, theta: Floats) -> tuple[float, Floats]:
        own, matrix = self._unflatten(theta)
        z = self._base + np.einsum("fnd,fd->nd", self._own, own) + self._features @ matrix
        residuals = expit(z) - self._Y
        gradients = np.einsum("fnd,nd->fd", self._own, residuals), self._features.T @ residuals
        return float((softplus(z) - self._Y * z).sum()), self._flatten(*gradients)

    def _flatten(self, own: Floats, matrix: Floats) -> Floats:
        """The shared coefficients, each label's departures from them, and the rest."""
        return np.concatenate([own.sum(axis=1), own.ravel(), matrix[self._free]])

    def _unflatten(self, theta: Floats) -> tuple[Floats, Floats]:
        n_own, _, d = self._own.shape
        shared, departures, rest = np.split(theta, [n_own, n_own * (1 + d)])
        matrix = np.zeros(self._free.shape)
        matrix[self._free] = rest
        return shared[:, None] + departures.reshape(n_own, d), matrix


def _parents(errors: Floats) -> Bools:
    """Each label depends on the earlier ones whose errors go most with its own."""
    d = errors.shape[1]
    earlier = np.triu(np.ones((d, d), dtype=bool), 1)
    if d <= _MOST_PARENTS:
        return earlier
    strength = np.abs(errors.T @ errors) * earlier
    return np.asarray(earlier & (strength >= np.sort(strength, axis=0)[-_MOST_PARENTS]))


def product(rows: Floats, matrix: Floats) -> Floats:
    # Unlike BLAS, einsum rounds alike in any batch, so tied label-sets keep their order.
    return np.asarray(np.einsum("nj,jk->nk", np.ascontiguousarray(rows), matrix))


def softplus(z: Floats) -> Floats:
    return np.asarray(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))))
