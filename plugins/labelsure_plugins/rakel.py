"""The aggregators `rakel-joint` and `rakel-average`.

Each member of RAkEL scores every label-set over its subset of the labels. In its table of scores,
the bits of a column's index say which of those labels are present.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.base import BaseEstimator

from labelsure import Members
from labelsure.stages import Stages, Table
from labelsure.typing import Floats, Ints
from labelsure_plugins._ridge import one_blas_thread

# Each pair with a cost is a table for the search to read, so only the strongest get one.
_PAIRS_PER_LABEL = 8
# Standardised scores are kept within this, since a member may give infinite ones.
_LARGEST_DEVIATION = 1e6
# Keeps a constant label from being divided by 0.
_SMALLEST_STD = 1e-12
# Fewer rows inform the cost of a pair than the members' weight or the cost of a label.
_WEAK_RIDGE = 0.1
_PAIR_RIDGE = 1.0
# However few the rows, a label-set that the members find stranger never scores lower.
_LEAST_WEIGHT = 0.01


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

    # The median and the interquartile range of the members' scores in training.
    centre_: float = attrs.field(init=False)
    spread_: float = attrs.field(init=False)
    weight_: float = attrs.field(init=False)
    label_costs_: Floats = attrs.field(init=False)
    pairs_: Ints = attrs.field(init=False)
    pair_costs_: Floats = attrs.field(init=False)
    # The order in which the pruned search decides the labels.
    order_: Ints = attrs.field(init=False)

    def fit(self, members: Members, Y: Ints) -> Self:
        finite_scores = np.concatenate([table[np.isfinite(table)] for table in members.scores])
        lower, median, upper = np.quantile(finite_scores, [0.25, 0.5, 0.75]).tolist()
        self.centre_ = median
        self.spread_ = (upper - lower) or 1.0
        self.pairs_ = _most_correlated_pairs(Y)
        self.order_ = np.argsort(-Y.var(axis=0), kind="stable")

        costs = _fit_costs(self._switching_costs(members, Y), Y, self.pairs_)
        self.weight_ = costs.weight
        self.label_costs_ = costs.of_labels
        self.pair_costs_ = costs.of_pairs
        return self

    def score(self, members: Members, Y: Ints) -> Floats:
        return self.stages(members).score(Y)

    def stages(self, members: Members) -> Stages:
        tables = []
        for subset, scores in zip(members.subsets, members.scores, strict=True):
            tables.append(Table(subset, self.weight_ * self._compressed(scores)))
        for pair, cost in zip(self.pairs_.tolist(), self.pair_costs_, strict=True):
            # Of a pair's four label-sets, only the last has both labels.
            tables.append(Table(pair, np.array([0, 0, 0, cost])))

        absent_and_present = self.label_costs_[:, None] * [0, 1]
        shape = (len(members), *absent_and_present.shape)
        label_costs = np.broadcast_to(absent_and_present, shape)
        return Stages(label_costs=label_costs, tables=tables, order=self.order_)

    def _compressed(self, scores: Floats) -> Floats:
        """Scores on a scale that is like a logarithm in the tails, but takes either sign."""
        deviations = (scores - self.centre_) / self.spread_
        deviations = np.clip(deviations, -_LARGEST_DEVIATION, _LARGEST_DEVIATION)
        return np.asarray(np.arcsinh(deviations))

    def _switching_costs(self, members: Members, Y: Ints) -> Floats:
        """(n, d): how much more the members score with a label than without, the rest as in Y."""
        switching_costs = np.zeros(Y.shape)
        rows = np.arange(len(Y))
        each_member = zip(members.subsets, members.scores, members.indices(Y), strict=True)
        for subset, scores, true_columns in each_member:
            compressed = self._compressed(scores)
            for bit, label in enumerate(subset):
                mask = 1 << bit
                with_label = compressed[rows, true_columns | mask]
                without_label = compressed[rows, true_columns & ~mask]
                switching_costs[:, label] += with_label - without_label
        return switching_costs


def _most_correlated_pairs(Y: Ints) -> Ints:
    """(pairs, 2): columns of Y, from the pair with the strongest correlation of either sign."""
    n_labels = Y.shape[1]
    scales = np.maximum(Y.std(axis=0), _SMALLEST_STD)
    standardised = (Y - Y.mean(axis=0)) / scales
    upper_triangle = np.triu_indices(n_labels, 1)
    strengths = np.abs(standardised.T @ standardised)[upper_triangle]

    strongest = np.argsort(-strengths, kind="stable")[: _PAIRS_PER_LABEL * n_labels]
    return np.column_stack(upper_triangle)[strongest]


class _Costs(NamedTuple):
    weight: float  # of the members' scores
    of_labels: Floats
    of_pairs: Floats

    @classmethod
    def from_theta(cls, theta: Floats, n_labels: int) -> "_Costs":
        pairs_start = 1 + n_labels
        return cls(float(theta[0]), theta[1:pairs_start], theta[pairs_start:])


def _fit_costs(switching_costs: Floats, Y: Ints, pairs: Ints) -> _Costs:
    """The costs with the greatest penalised pseudo-likelihood (Besag, 1975).

    If a label-set's probability is proportional to exp(-score), then a label's logit given the
    others is minus what it adds to the score. So this is a logistic regression of each label on
    the others, with shared coefficients.
    """
    n_labels = Y.shape[1]
    sparse_Y = sparse.csr_array(Y.astype(np.float64))
    # In this unit, the weight's penalty and bound mean the same for any measure.
    unit = float(switching_costs.std()) or 1.0
    scaled_costs = switching_costs / unit

    ridge = np.full(1 + n_labels + len(pairs), _PAIR_RIDGE)
    ridge[: 1 + n_labels] = _WEAK_RIDGE

    def objective(theta: Floats) -> tuple[float, Floats]:
        costs = _Costs.from_theta(theta, n_labels)
        loss, gradient = _pseudo_log_loss(costs, scaled_costs, Y, sparse_Y, pairs)
        penalty = float(ridge @ theta**2) / 2
        return loss + penalty, gradient + ridge * theta

    start = np.zeros(len(ridge))
    lower_bounds = np.full(len(ridge), -np.inf)
    lower_bounds[0] = _LEAST_WEIGHT
    bounds = optimize.Bounds(lower_bounds, np.inf)
    with one_blas_thread():
        result = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds)

    best = _Costs.from_theta(result.x, n_labels)
    return best._replace(weight=best.weight / unit)


def _pseudo_log_loss(
    costs: _Costs, switching_costs: Floats, Y: Ints, sparse_Y: sparse.csr_array, pairs: Ints
) -> tuple[float, Floats]:
    """The log loss of each label given the others, and its gradient in the costs."""
    n_labels = Y.shape[1]
    left, right = pairs.T
    couplings = np.zeros((n_labels, n_labels))
    couplings[left, right] = costs.of_pairs
    couplings[right, left] = costs.of_pairs
    logits = -(costs.weight * switching_costs + costs.of_labels + sparse_Y @ couplings)
    loss = (np.logaddexp(0, logits) - Y * logits).sum()

    residuals = Y - expit(logits)
    by_weight = (residuals * switching_costs).sum()
    by_label = residuals.sum(axis=0)
    by_coupling = sparse_Y.T @ residuals
    by_pair = by_coupling[left, right] + by_coupling[right, left]
    return loss, np.concatenate([[by_weight], by_label, by_pair])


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
        equal_weights = [np.ones(len(members)) for _ in members.subsets]
        vote_shares = _average_vote(members, equal_weights)
        return (vote_shares > 0.5).astype(np.int64)

    def label_p_values(self, members: Members) -> Floats:
        """Algorithm 4: a vote weighs as much as the member's largest p-value."""
        if members.p_values is None:
            raise ValueError("label_p_values needs members that carry their p_values.")
        largest_p_values = [table.max(axis=1) for table in members.p_values]
        return _average_vote(members, largest_p_values)


def _average_vote(members: Members, weights: Sequence[Floats]) -> Floats:
    """(n, d): the mean vote of the members that cover each label, given each one's (n,) weights."""
    totals = np.zeros((len(members), members.n_labels))
    n_voters = np.zeros(members.n_labels)
    for subset, scores, weight in zip(members.subsets, members.scores, weights, strict=True):
        best_columns = scores.argmin(axis=1)
        for bit, label in enumerate(subset):
            votes = (best_columns >> bit) & 1
            totals[:, label] += weight * votes
            n_voters[label] += 1
    return totals / n_voters
