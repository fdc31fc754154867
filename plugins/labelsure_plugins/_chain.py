"""A logistic chain: each label from the classifier's probabilities and the labels before it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._cost_table import LARGEST_INTERCEPT, CostTable
from labelsure_plugins._shapes import Reals

_MOST_CONTEXT = 64
# A label tells later ones something both by being there and by being a surprise.
SURPRISE = 0.75


class Inputs(NamedTuple):
    """How probabilities become features."""

    clip: float
    prior: Floats  # (d,): the logit of each label's frequency
    mean_logit: Floats
    mean_root: Floats
    projection: Floats  # (d, c): from square roots of probabilities to the context

    @classmethod
    def fit(cls, proba: Floats, Y: Ints, known: Bools) -> "Inputs":
        clip = clip_for(proba, floor=1e-5)
        roots = np.sqrt(proba)
        projection = np.diag(1 / np.maximum(roots.std(axis=0), 1e-3))
        if proba.shape[1] > _MOST_CONTEXT:
            standard = (roots - roots.mean(axis=0)) @ projection
            projection = projection @ np.linalg.eigh(standard.T @ standard)[1][:, -_MOST_CONTEXT:]
        prior = logit((Y.sum(axis=0) + 0.5) / (known.sum(axis=0) + 1))
        mean_logit = clipped_logit(proba, clip).mean(axis=0)
        return cls(clip, prior, mean_logit, roots.mean(axis=0), projection)

    def lift(self, proba: Floats) -> Floats:
        """Half of how far each logit is above its usual value."""
        return (clipped_logit(proba, self.clip) - self.mean_logit) / 2

    def own(self, proba: Floats, lift: Floats) -> list[Floats]:
        """Features of each label alone, whose coefficients the labels largely share."""
        bias, total = self.mean_logit - self.prior, np.log(proba.sum(axis=1, keepdims=True) + 0.1)
        return [np.ones(1), lift, np.arcsinh(2 * lift + bias), proba, total, bias]

    def context(self, proba: Floats) -> Floats:
        return product(np.sqrt(proba) - self.mean_root, self.projection)


class Chain(NamedTuple):
    """Label k has the logit `intercepts(...)[:, k] + y @ parents[:, k]`."""

    own: Floats  # (features, d)
    context: Floats  # (c, d)
    parents: Floats  # (d, d), strictly upper triangular

    def intercepts(self, inputs: Inputs, proba: Floats, lift: Floats) -> Floats:
        z = inputs.prior + lift + product(inputs.context(proba), self.context)
        z -= SURPRISE * product(proba, self.parents)
        for feature, coefficients in zip(inputs.own(proba, lift), self.own, strict=True):
            z += feature * coefficients
        return np.clip(z, -LARGEST_INTERCEPT, LARGEST_INTERCEPT)

    def cost(self, intercepts: Floats, Y: Ints) -> Floats:
        """Minus the log probability of one label-set per row."""
        z = intercepts + sparse.csr_array(Y) @ self.parents
        return np.asarray(softplus(np.where(Y, -z, z)).sum(axis=1))

    def cost_table(self, intercepts: Floats, labelsets: Ints) -> Floats:
        return CostTable(self.parents, labelsets).of(intercepts)


def clip_for(proba: Floats, floor: float) -> float:
    """A forest's 0 means "under one vote", so it is put just below the smallest value seen."""
    margins = np.minimum(proba, 1 - proba)
    return max(float(margins.min(initial=0.02, where=margins > 0)) / 2, floor)


def clipped_logit(proba: Floats, clip: float) -> Floats:
    return np.asarray(logit(np.clip(proba, clip, 1 - clip)))


def product(rows: Floats, matrix: Floats) -> Floats:
    # Unlike BLAS, einsum rounds alike in any batch, so tied label-sets keep their order.
    return np.asarray(np.einsum("nj,jk->nk", np.ascontiguousarray(rows), matrix))


def softplus(z: Reals) -> Reals:
    return np.asarray(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))))
