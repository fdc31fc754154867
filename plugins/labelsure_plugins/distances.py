"""The measures `euclidean` and `mahalanobis`: two lengths of the error vector.

In the formulas, y is a label-set and o holds the classifier's probabilities.
"""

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
        n_labels = Y.shape[1]
        self.score_scale_ = float(np.sqrt(n_labels))
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        errors = Y - evidence.proba
        return np.asarray(np.linalg.norm(errors, axis=1))

    def stages(self, evidence: Evidence) -> Stages:
        # (n, d, 2): the error if the label is absent, and if it is present.
        errors = evidence.proba[..., None] - [0, 1]
        return Stages(label_costs=errors**2, power=0.5)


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

    # The matrix W for which W'W is the inverse of S. It is triangular in the order `order_`.
    whitener_: Floats = attrs.field(init=False)
    # The order in which the pruned search decides the labels.
    order_: Ints = attrs.field(init=False)
    score_scale_: float = attrs.field(init=False)

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        return self._fit_errors(self._errors(evidence, Y))

    def fit_known(self, evidence: Evidence, Y: Ints, known: Bools) -> Self:
        """As `fit`, with each unknown error replaced by its label's mean.

        The known errors are spread out to make up for it, so that each label keeps its variance.
        """
        n_rows = len(Y)
        errors = self._errors(evidence, Y)
        n_known = np.maximum(known.sum(axis=0), 1)
        means = (errors * known).sum(axis=0) / n_known
        deviations = (errors - means) * known * np.sqrt(n_rows / n_known)

        # A label that is never known gets the others' errors, in an order unrelated to theirs.
        for label in np.flatnonzero(~known.any(axis=0)):
            rng = np.random.default_rng(label)
            deviations[:, label] = rng.choice(deviations.ravel(), n_rows)
        return self._fit_errors(deviations)

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        whitened = self._errors(evidence, Y) @ self.whitener_.T
        return np.asarray(np.linalg.norm(whitened, axis=1))

    def stages(self, evidence: Evidence) -> Stages:
        # The search needs errors of the form a + b y. For y of 0 or 1, |y - o| = o + (1 - 2 o) y.
        slopes: Floats | float
        if self.signed:
            errors_if_absent = -evidence.proba
            slopes = 1.0
        else:
            errors_if_absent = evidence.proba
            slopes = 1 - 2 * evidence.proba

        # Unlike BLAS, einsum rounds alike in any batch, so tied label-sets keep their order.
        errors_if_absent = np.ascontiguousarray(errors_if_absent)
        intercepts = np.einsum("nj,kj->nk", errors_if_absent, self.whitener_)
        squares = Squares(intercepts, self.whitener_, slopes)
        return Stages(chain=squares, order=self.order_, power=0.5)

    def _errors(self, evidence: Evidence, Y: Ints) -> Floats:
        errors = Y - evidence.proba
        if self.signed:
            return errors
        return np.abs(errors)

    def _fit_errors(self, errors: Floats) -> Self:
        covariance = _raise_small_eigenvalues(_covariance(errors, self.shrinkage))
        self.order_ = _search_order(covariance)

        # With a triangular whitener, each whitened error needs only the labels decided so far.
        in_order = np.ix_(self.order_, self.order_)
        factor = np.linalg.cholesky(covariance[in_order])
        identity = np.eye(len(factor))
        self.whitener_ = np.empty_like(factor)
        self.whitener_[in_order] = solve_triangular(factor, identity, lower=True)

        precision = self.whitener_.T @ self.whitener_
        self.score_scale_ = float(np.sqrt(np.abs(precision).sum()))
        return self


def _covariance(errors: Floats, shrinkage: object) -> Floats:
    is_weight = isinstance(shrinkage, Real) and 0 <= float(shrinkage) <= 1
    if not is_weight and shrinkage != "ledoit-wolf":
        raise ValueError(f"shrinkage must be 'ledoit-wolf' or from 0 to 1, got {shrinkage!r}.")

    n_rows, n_labels = errors.shape
    if n_rows == 1:
        return np.zeros((n_labels, n_labels))
    if is_weight:
        covariance = shrunk_covariance(empirical_covariance(errors), shrinkage)
    else:
        covariance, _ = ledoit_wolf(errors)
    return np.asarray(covariance)


def _raise_small_eigenvalues(covariance: Floats) -> Floats:
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    shortfalls = np.maximum(_LEAST_VARIANCE - eigenvalues, 0)
    addition = (eigenvectors * shortfalls) @ eigenvectors.T
    return np.asarray(covariance + addition)


def _search_order(covariance: Floats) -> Ints:
    """An order of the labels that keeps the pruned search narrow.

    It is built from the end. Last comes the label with the largest variance given all the others,
    which is the one with the smallest diagonal entry in the precision matrix.
    """
    precision = np.linalg.inv(covariance)
    from_last: list[int] = []
    for _ in range(len(precision)):
        diagonal = np.diag(precision).copy()
        diagonal[from_last] = np.inf
        label = int(diagonal.argmin())
        from_last.append(label)

        # The Schur complement is the precision matrix of the labels that are left.
        pivot_row = precision[label]
        precision -= np.outer(pivot_row, pivot_row / pivot_row[label])
    return np.array(from_last[::-1])
