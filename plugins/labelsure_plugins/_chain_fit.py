"""Learning a logistic chain, in single precision and with the labels along the first axis."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._chain import SURPRISE, Chain, Inputs
from labelsure_plugins._ridge import log_loss, minimise
from labelsure_plugins._shapes import Reals

_MOST_PARENTS = 200


class Ridges(NamedTuple):
    context: float = 100.0  # on the other labels' probabilities
    parents: float = 1.0  # on the earlier labels
    own: float = 10.0  # on how far a label departs from the calibration that all share


class ChainProblem(NamedTuple):
    """The rows that a chain learns from. An unknown label has no loss, and surprises nobody."""

    own: Reals  # (d, features, n)
    features: Reals  # (c + d, n)
    base: Reals  # (d, n)
    Y: Reals  # (d, n)
    known: Reals | None  # (d, n)
    free: Bools  # (d, c + d): which features each label may use
    curvature: Floats  # per row

    @classmethod
    def of(
        cls, inputs: Inputs, proba: Floats, lift: Floats, Y: Ints, known: Bools
    ) -> "ChainProblem":
        guesses, context = np.where(known, Y, proba), inputs.context(proba)
        surprises = guesses - SURPRISE * proba
        parts = np.broadcast_arrays(
            *inputs.own(proba, lift), np.cumsum(surprises, axis=1) - surprises
        )
        own = np.stack([_single(table) for table in parts], axis=1)
        features = _single(np.hstack([context, surprises]))
        free = np.hstack(
            [np.ones((Y.shape[1], context.shape[1]), bool), _parents(guesses - proba).T]
        )
        typical = (proba + expit(inputs.prior)) / 2
        weights = _single(typical * (1 - typical) * known / len(Y))
        curvature = _flattened((own**2 @ weights[..., None])[..., 0], weights @ features.T**2, free)
        mask = None if known.all() else _single(known)
        return cls(own, features, _single(inputs.prior + lift), _single(Y), mask, free, curvature)

    def take(self, rows: Ints) -> "ChainProblem":
        tables: Any = (table if table is None else table.take(rows, axis=-1) for table in self[:5])
        return self._replace(**dict(zip(self._fields, tables, strict=False)))

    def solve(self, ridges: Ridges, start: Floats | None, iterations: int) -> Floats:
        d, n_own, n_rows = self.own.shape
        by_feature = np.repeat([ridges.context, ridges.parents], [len(self.features) - d, d])
        own = np.tile([1.0] + [ridges.own] * (n_own - 1), d)
        matrix = np.broadcast_to(by_feature, self.free.shape)[self.free]
        ridge = np.concatenate([np.full(n_own, 0.5), own, matrix])
        start = np.zeros(len(ridge)) if start is None else start
        return minimise(self.loss, ridge, n_rows * self.curvature, start, iterations)

    def chain(self, theta: Floats) -> Chain:
        own, matrix = (
            np.ascontiguousarray(part.T, np.float64) for part in self._unflattened(theta)
        )
        d = len(self.free)
        return Chain(own[:-1], matrix[:-d], np.triu(matrix[-d:] + own[-1], 1))

    def loss(self, theta: Floats) -> tuple[float, Floats]:
        own, matrix = self._unflattened(theta.astype(self.base.dtype))
        z = matrix @ self.features
        z += (own[:, None] @ self.own)[:, 0]
        z += self.base
        value, residuals = log_loss(z, self.Y, self.known)
        gradients = (self.own @ residuals[..., None])[..., 0], residuals @ self.features.T
        return value, _flattened(*gradients, self.free)

    def _unflattened(self, theta: Reals) -> tuple[Reals, Reals]:
        d, n_own, _ = self.own.shape
        shared, departures, rest = np.split(theta, [n_own, n_own * (1 + d)])
        matrix = np.zeros(self.free.shape, dtype=theta.dtype)
        matrix[self.free] = rest
        return shared + departures.reshape(d, n_own), matrix


def _single(table: Reals | Ints | Bools) -> Reals:
    return np.ascontiguousarray(table.T, dtype=np.float32)


def _flattened(own: Reals, matrix: Reals, free: Bools) -> Floats:
    """The shared coefficients, each label's departures from them, and the rest."""
    return np.concatenate([own.sum(axis=0), own.ravel(), matrix[free]], dtype=np.float64)


def _parents(errors: Floats) -> Bools:
    """Each label depends on the earlier ones whose errors go most with its own."""
    d = errors.shape[1]
    earlier = np.triu(np.ones((d, d), dtype=bool), 1)
    if d <= _MOST_PARENTS:
        return earlier
    strength = np.abs(errors.T @ errors) * earlier
    return np.asarray(earlier & (strength >= np.sort(strength, axis=0)[-_MOST_PARENTS]))
