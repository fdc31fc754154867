"""The measures `euclidean` and `mahalanobis`: two lengths of the error vector."""

from numbers import Real
from typing import Self

import attrs
import numpy as np
from scipy.linalg import solve_triangular
from sklearn.base import BaseEstimator
from sklearn.covariance import empirical_covariance, ledoit_wolf, shrunk_covariance

from labelsure import Evidence
from labelsure.stages import Squares, Stages
from labelsure.typing import Bools, Floats, Ints

# Keeps the covariance invertible for a perfect fit, constant or twin labels, and d > n.
_LEAST_VARIANCE = 1e-6


@attrs.define(slots=False, eq=False, repr=False)
class Euclidean(BaseEstimator):
    """The length of the error vector |y - o|, as in Maltoudoglou et al. (2022).

    Attributes
    ----------
    score_scale_ : float
        An upper bound on the score, sqrt(d).

    Examples
    --------
    >>> Euclidean().score(Evidence([[0.7, 0.4]]), np.array([[1, 0]]))
    array([0.5])
    """

    score_scale_: float = attrs.field(init=False)

    needs_rows = False

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        self.score_scale_ = float(np.sqrt(Y.shape[1]))
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        return np.asarray(np.linalg.norm(Y - evidence.proba, axis=1))

    def stages(self, evidence: Evidence) -> Stages:
        return Stages(label_costs=(evidence.proba[..., None] - [0, 1]) ** 2, power=0.5)


@attrs.define(slots=False, eq=False, repr=False)
class Mahalanobis(BaseEstimator):
    """The Mahalanobis length of the error vector, as in Katsios and Papadopoulos (2024).

    The score is sqrt(r' S^-1 r), where r = |y - o| is not centred and S is the covariance of the
    training errors, with its eigenvalues raised to at least 1e-6.

    Parameters
    ----------
    shrinkage : str or float, default="ledoit-wolf"
        "ledoit-wolf", or the weight from 0 to 1 of a scaled identity in S. 0 is the plain estimate
        of the paper.
    signed : bool, default=False
        Use r = y - o, which keeps the direction in which errors go together.

    Attributes
    ----------
    score_scale_ : float
        An upper bound on the score, sqrt(sum |S^-1|).

    References
    ----------
    Katsios and Papadopoulos, 2024, "Multi-label conformal prediction with a Mahalanobis distance
    nonconformity measure".

    Examples
    --------
    >>> P, Y = np.array([[0.9, 0.2], [0.3, 0.6], [0.1, 0.3]]), np.array([[1, 0], [0, 0], [0, 1]])
    >>> Mahalanobis().fit(Evidence(P), Y).score(Evidence(P), Y).shape
    (3,)
    """

    shrinkage: str | float = "ledoit-wolf"
    signed: bool = False

    whitener_: Floats = attrs.field(init=False)
    order_: Ints = attrs.field(init=False)
    score_scale_: float = attrs.field(init=False)

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        return self._fit_errors(self._errors(evidence, Y))

    def fit_known(self, evidence: Evidence, Y: Ints, known: Bools) -> Self:
        """An unknown error is its label's mean, and the known ones stretch to keep the variance."""
        errors, counts = self._errors(evidence, Y), np.maximum(known.sum(axis=0), 1)
        means = (errors * known).sum(axis=0) / counts
        errors = (errors - means) * known * np.sqrt(len(Y) / counts)
        # A label that is never known gets the others' errors, in an order unrelated to theirs.
        for label in np.flatnonzero(~known.any(axis=0)):
            errors[:, label] = np.random.default_rng(label).choice(errors.ravel(), len(Y))
        return self._fit_errors(errors)

    def _fit_errors(self, errors: Floats) -> Self:
        covariance = _floored(_covariance(errors, self.shrinkage))
        self.order_ = _surest_first(covariance)
        ordered = np.ix_(self.order_, self.order_)
        factor = np.linalg.cholesky(covariance[ordered])
        self.whitener_ = np.empty_like(factor)
        self.whitener_[ordered] = solve_triangular(factor, np.eye(len(factor)), lower=True)
        self.score_scale_ = float(np.sqrt(np.abs(self.whitener_.T @ self.whitener_).sum()))
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        return np.asarray(np.linalg.norm(self._errors(evidence, Y) @ self.whitener_.T, axis=1))

    def stages(self, evidence: Evidence) -> Stages:
        # For y of 0 or 1, |y - o| = o + (1 - 2 o) y: affine in y, as y - o is.
        proba = evidence.proba
        start, gain = (-proba, 1.0) if self.signed else (proba, 1 - 2 * proba)
        # Unlike BLAS, einsum rounds alike in any batch, so tied label-sets keep their order.
        intercept = np.einsum("nj,kj->nk", np.ascontiguousarray(start), self.whitener_)
        return Stages(chain=Squares(intercept, self.whitener_, gain), order=self.order_, power=0.5)

    def _errors(self, evidence: Evidence, Y: Ints) -> Floats:
        errors = Y - evidence.proba
        return errors if self.signed else np.abs(errors)


def _covariance(errors: Floats, shrinkage: object) -> Floats:
    is_share = isinstance(shrinkage, Real) and 0 <= float(shrinkage) <= 1
    if not is_share and shrinkage != "ledoit-wolf":
        raise ValueError(f"shrinkage must be 'ledoit-wolf' or from 0 to 1, got {shrinkage!r}.")
    if len(errors) == 1:
        return np.zeros((errors.shape[1],) * 2)
    if is_share:
        return np.asarray(shrunk_covariance(empirical_covariance(errors), shrinkage))
    return np.asarray(ledoit_wolf(errors)[0])


def _floored(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(covariance + (vectors * np.maximum(_LEAST_VARIANCE - values, 0)) @ vectors.T)


def _surest_first(covariance: Floats) -> Ints:
    """An order that keeps the walk narrow: last comes the label that the others pin down least."""
    precision, order = np.linalg.inv(covariance), list[int]()
    for _ in range(len(precision)):
        left = np.diag(precision).copy()
        left[order] = np.inf
        order.append(last := int(left.argmin()))
        precision -= np.outer(precision[last], precision[last] / precision[last, last])
    return np.array(order[::-1])
