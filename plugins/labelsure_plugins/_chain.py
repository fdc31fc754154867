"""A logistic chain: each label from the classifier's probabilities and the labels before it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._shapes import Reals

_MOST_CONTEXT = 64
# A label tells later ones something both by being there and by being a surprise.
SURPRISE = 0.75
_LARGEST_INTERCEPT = 30
_CACHE_CELLS = 1 << 15
_LABELS_PER_PRODUCT = 4
_FEWEST_ROWS_TO_EXPAND = 24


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
        return np.clip(z, -_LARGEST_INTERCEPT, _LARGEST_INTERCEPT)

    def cost(self, intercepts: Floats, Y: Ints) -> Floats:
        """Minus the log probability of one label-set per row."""
        z = intercepts + sparse.csr_array(Y) @ self.parents
        return np.asarray(softplus(np.where(Y, -z, z)).sum(axis=1))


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


class CostTable:
    """For a row's a and a label-set's b, log(1 + exp(a + b)) = a + log(exp(-a) + exp(b)).

    So the labels' factors are multiplied up, with one logarithm for as many as cannot overflow.
    """

    def __init__(self, parents: Floats, labelsets: Ints) -> None:
        self.absent = np.ascontiguousarray(1.0 - labelsets.T)
        shifts = np.clip(sparse.csr_array(labelsets) @ parents, -600, 600)
        self.offsets = (labelsets * shifts).sum(axis=1)
        self.set_terms = np.exp(np.ascontiguousarray(shifts.T))
        self.per_logarithm = int(700 / (1 + shifts.max(initial=_LARGEST_INTERCEPT)))
        self.per_product = min(_LABELS_PER_PRODUCT, self.per_logarithm)

    def of(self, intercepts: Floats) -> Floats:
        table: Floats = intercepts @ self.absent
        table -= self.offsets
        row_terms = np.exp(-intercepts)
        if len(table) >= _FEWEST_ROWS_TO_EXPAND:
            self._add_expanded(table, row_terms)
            return table
        for line, terms in zip(table, row_terms, strict=True):
            for first in range(0, len(terms), self.per_logarithm):
                labels = slice(first, first + self.per_logarithm)
                line += np.log((self.set_terms[labels] + terms[labels, None]).prod(axis=0))
        return table

    def _add_expanded(self, table: Floats, row_terms: Floats) -> None:
        """A product of a few (u + v), multiplied out, is a product of matrices."""
        left = _expanded(row_terms.T, self.per_product, 1)[:, ::-1].transpose(0, 2, 1).copy()
        height, run = max(8, _CACHE_CELLS // table.shape[1]), self.per_logarithm // self.per_product
        for top in range(0, len(table), height):
            block, right = left[:, top : top + height], self._expanded_sets
            factor = np.empty((block.shape[1], table.shape[1]))
            for first in range(0, len(right), run):
                running = block[first] @ right[first]
                for group in range(first + 1, min(first + run, len(right))):
                    running *= np.matmul(block[group], right[group], out=factor)
                table[top : top + height] += np.log(running, out=running)

    @cached_property
    def _expanded_sets(self) -> Floats:
        return _expanded(self.set_terms, self.per_product, 0)


def _expanded(terms: Floats, size: int, padding: int) -> Floats:
    """From (d, n) terms, (groups, 2**size, n): the product of each subset of each group."""
    terms = np.pad(terms, ((0, -len(terms) % size), (0, 0)), constant_values=padding)
    terms = terms.reshape(-1, size, terms.shape[1])
    products = np.ones((len(terms), 1 << size, terms.shape[2]))
    for bit in range(size):
        np.multiply(
            products[:, : 1 << bit], terms[:, bit, None], out=products[:, 1 << bit : 2 << bit]
        )
    return products
