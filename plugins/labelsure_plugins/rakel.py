"""The aggregators `rakel-joint` and `rakel-average`."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.base import BaseEstimator

from labelsure import Members
from labelsure.stages import Stages, Table
from labelsure.typing import Floats, Ints
from labelsure_plugins._ridge import one_blas_thread

_PAIRS_PER_LABEL = 8
_LARGEST_DEVIATION = 1e6


@attrs.define(slots=False, eq=False, repr=False)
class RakelJoint(BaseEstimator):
    """One score per label-set, from the members' scores and the way labels go together.

    The score is a weight times the sum of the members' scores on a log-like scale, plus a cost
    for each label and for each of the most correlated pairs that the label-set holds. Weight and
    costs maximise the pseudo-likelihood of the training rows, given out-of-fold member scores.

    Examples
    --------
    >>> members, Y = Members([[0]], [np.array([[0.9, 0.1], [0.2, 0.8]])]), np.array([[1], [0]])
    >>> RakelJoint().fit(members, Y).score(members, np.array([[1], [1]])).round(1)
    array([-1. ,  1.1])
    """

    centre_: float = attrs.field(init=False)
    spread_: float = attrs.field(init=False)
    weight_: float = attrs.field(init=False)
    label_costs_: Floats = attrs.field(init=False)
    pairs_: Ints = attrs.field(init=False)
    pair_costs_: Floats = attrs.field(init=False)
    order_: Ints = attrs.field(init=False)

    def fit(self, members: Members, Y: Ints) -> Self:
        pooled = np.concatenate([table[np.isfinite(table)] for table in members.scores])
        low, middle, high = np.quantile(pooled, [0.25, 0.5, 0.75]).tolist()
        self.centre_, self.spread_ = middle, high - low or 1.0
        self.pairs_ = _most_correlated_pairs(Y)
        self.order_ = np.argsort(-Y.var(axis=0), kind="stable")

        # What each label costs when it is switched on and the others stay as they are.
        switching, rows = np.zeros(Y.shape), np.arange(len(Y))
        tables = zip(members.subsets, self._squashed(members), members.indices(Y), strict=True)
        for subset, table, index in tables:
            for bit, label in enumerate(subset):
                switching[:, label] += (
                    table[rows, index | 1 << bit] - table[rows, index & ~(1 << bit)]
                )
        self.weight_, self.label_costs_, self.pair_costs_ = _fit_costs(switching, Y, self.pairs_)
        return self

    def score(self, members: Members, Y: Ints) -> Floats:
        return self.stages(members).score(Y)

    def stages(self, members: Members) -> Stages:
        tables = [
            Table(subset, self.weight_ * table)
            for subset, table in zip(members.subsets, self._squashed(members), strict=True)
        ]
        for pair, cost in zip(self.pairs_.tolist(), self.pair_costs_, strict=True):
            tables.append(Table(pair, np.array([0, 0, 0, cost])))
        costs = np.broadcast_to(
            self.label_costs_[:, None] * [0, 1], (len(members), len(self.order_), 2)
        )
        return Stages(label_costs=costs, tables=tables, order=self.order_)

    def _squashed(self, members: Members) -> list[Floats]:
        """Like a logarithm in the tails, but defined for any measure's scores."""
        deviations = ((table - self.centre_) / self.spread_ for table in members.scores)
        return [np.arcsinh(np.clip(d, -_LARGEST_DEVIATION, _LARGEST_DEVIATION)) for d in deviations]


def _most_correlated_pairs(Y: Ints) -> Ints:
    standard = (Y - Y.mean(axis=0)) / np.maximum(Y.std(axis=0), 1e-12)
    pairs = np.column_stack(np.triu_indices(Y.shape[1], 1))
    strength = np.abs(standard.T @ standard)[pairs[:, 0], pairs[:, 1]]
    return pairs[np.argsort(-strength, kind="stable")[: _PAIRS_PER_LABEL * Y.shape[1]]]


def _fit_costs(switching: Floats, Y: Ints, pairs: Ints) -> tuple[float, Floats, Floats]:
    """A logistic regression of each label on all the others, with shared coefficients."""
    n_labels, (first, second) = Y.shape[1], pairs.T
    labels, unit = sparse.csr_array(Y.astype(np.float64)), float(switching.std()) or 1.0
    switching = switching / unit
    ridge = np.concatenate([np.full(1 + n_labels, 0.1), np.ones(len(pairs))])

    def loss_and_gradient(theta: Floats) -> tuple[float, Floats]:
        couplings = np.zeros((n_labels, n_labels))
        couplings[first, second] = couplings[second, first] = theta[1 + n_labels :]
        logits = -(theta[0] * switching + theta[1 : 1 + n_labels] + labels @ couplings)
        residuals = Y - expit(logits)
        by_pair = labels.T @ residuals
        gradient = np.concatenate(
            [
                [(residuals * switching).sum()],
                residuals.sum(axis=0),
                (by_pair + by_pair.T)[first, second],
            ]
        )
        loss = (np.logaddexp(0, logits) - Y * logits).sum() + ridge @ theta**2 / 2
        return loss, gradient + ridge * theta

    # However few the rows, a label-set that the members find stranger never scores lower.
    bounds = [(0.01, None)] + [(None, None)] * (len(ridge) - 1)
    with one_blas_thread():
        theta = optimize.minimize(
            loss_and_gradient, np.zeros(len(ridge)), jac=True, method="L-BFGS-B", bounds=bounds
        ).x
    return float(theta[0]) / unit, theta[1 : 1 + n_labels], theta[1 + n_labels :]


@attrs.define(slots=False, eq=False, repr=False)
class RakelAverage(BaseEstimator):
    """The averaged votes of Yang et al. (2017), as published. It guarantees nothing.

    Each member votes for the labels of its lowest-scoring label-set.

    References
    ----------
    Yang et al., 2017, "CP-RAkEL: improving random k-labelsets with conformal prediction for
    multi-label classification".

    Examples
    --------
    >>> scores = np.array([[0.9, 0.1, 0.8, 0.7]])  # Of no label, the first, the second and both.
    >>> RakelAverage().predict(Members([[0, 1]], [scores]))
    array([[1, 0]])
    """

    def fit(self, members: Members, Y: Ints) -> Self:
        return self

    def predict(self, members: Members) -> Ints:
        """Algorithm 3: the labels that more than half of their members vote for."""
        shares = _average_vote(members, [np.ones(len(members))] * len(members.subsets))
        return (shares > 0.5).astype(np.int64)

    def label_p_values(self, members: Members) -> Floats:
        """Algorithm 4: a vote weighs as much as the member's largest p-value."""
        if members.p_values is None:
            raise ValueError("label_p_values needs members that carry their p_values.")
        return _average_vote(members, [table.max(axis=1) for table in members.p_values])


def _average_vote(members: Members, weights: Sequence[Floats]) -> Floats:
    sums, voters = np.zeros((len(members), members.n_labels)), np.zeros(members.n_labels)
    for subset, scores, weight in zip(members.subsets, members.scores, weights, strict=True):
        best = scores.argmin(axis=1)
        for bit, label in enumerate(subset):
            sums[:, label] += weight * (best >> bit & 1)
            voters[label] += 1
    return sums / voters
