"""Plain arrays through which components offer their structure to the pruned search."""

from collections.abc import Sequence

import attrs
import numpy as np

from labelsure._plugins.codec import combination_index
from labelsure._tables.shapes import Bools, Floats, Ints, read_only

# Distances between rows and known label-sets are found so many at a time, to bound the memory.
_PAIRS_AT_ONCE = 1 << 20


@attrs.frozen(eq=False)
class Squares:
    """The cost sum(z**2), where `z = intercept + (gain * y) @ weights.T`.

    Parameters
    ----------
    intercept : float array
        (n, d).
    weights : float array
        (d, d). `weights[k, j]` must be 0 if label j comes after label k in the order.
    gain : float array or float, default=1.0
        (n, d), or 1.

    Examples
    --------
    >>> Squares(np.array([[-1.0, 0]]), 2 * np.eye(2)).cost(np.array([[1, 1]]))
    array([5.])
    """

    intercept: Floats
    weights: Floats
    gain: Floats | float = 1.0

    def cost(self, Y: Ints) -> Floats:
        """The (n,) cost of one label-set per row."""
        z = self.intercept + (self.gain * Y) @ self.weights.T
        return np.asarray(np.square(z).sum(axis=1))


@attrs.frozen(eq=False)
class Logits:
    """The log loss of y at the logits `z = intercept + y @ weights.T`: a logistic chain.

    Parameters
    ----------
    intercept : float array
        (n, d).
    weights : float array
        (d, d). `weights[k, j]` must be 0 unless label j comes before label k.

    Examples
    --------
    >>> Logits(np.zeros((1, 2)), np.zeros((2, 2))).cost(np.array([[1, 0]])).round(3)
    array([1.386])
    """

    intercept: Floats
    weights: Floats

    def cost(self, Y: Ints) -> Floats:
        """The (n,) cost of one label-set per row."""
        logits = self.intercept + Y @ self.weights.T
        # The log loss is log(1 + exp(-z)) for a label that is present, and log(1 + exp(z)) if not.
        logits_against = np.where(Y, -logits, logits)
        log_losses = np.logaddexp(0, logits_against)
        return np.asarray(log_losses.sum(axis=1))


@attrs.frozen(eq=False)
class Table:
    """A cost for each combination of a few labels.

    Parameters
    ----------
    labels : sequence of int
        The k columns that it covers.
    costs : float array
        (n, 2**k), or (2**k,) for every row alike. Bit b of the index is `labels[b]`.

    Examples
    --------
    >>> Table([0, 1], [0, 1, 2, 9]).cost(np.array([[1, 0], [1, 1]]))
    array([1., 9.])
    """

    labels: Sequence[int]
    costs: Floats = attrs.field(converter=read_only)

    def cost(self, Y: Ints) -> Floats:
        """The (n,) cost of one label-set per row."""
        combinations = combination_index(Y, self.labels)
        if self.costs.ndim == 1:
            return np.asarray(self.costs[combinations])
        rows = np.arange(len(Y))
        return np.asarray(self.costs[rows, combinations])


@attrs.frozen(eq=False)
class Penalty:
    """An addition to the score that depends on the label-set alone. It is never negative.

    Parameters
    ----------
    labelsets : int array
        (m, d).
    weight : float
        The cost of each label that differs from the nearest of `labelsets`.
    count_costs : float array or float, default=0.0
        (d + 1,): the cost of having each number of labels.

    Examples
    --------
    >>> Penalty(np.array([[1, 1]]), weight=0.5).cost(np.array([[0, 0], [1, 0]]))
    array([1. , 0.5])
    """

    labelsets: Ints
    weight: float
    count_costs: Floats | float = 0.0

    def cost(self, Y: Ints) -> Floats:
        """The (n,) penalty of each label-set."""
        sizes = Y.sum(axis=1)
        cost_of_size = np.zeros(Y.shape[1] + 1) + self.count_costs
        costs = cost_of_size[sizes]
        if not self.weight:
            return np.asarray(costs)

        # The Hamming distance is |y| + |s| - 2 y.s, in small integers that float32 holds exactly.
        known = self.labelsets.T.astype(np.float32)
        known_sizes = known.sum(axis=0)
        rows_at_once = max(1, _PAIRS_AT_ONCE // len(self.labelsets))
        for start in range(0, len(Y), rows_at_once):
            rows = slice(start, start + rows_at_once)
            distances_less_size = -2 * Y[rows].astype(np.float32) @ known
            distances_less_size += known_sizes
            nearest_distances = sizes[rows] + distances_less_size.min(axis=1)
            costs[rows] += self.weight * nearest_distances
        return np.asarray(costs)


@attrs.frozen(eq=False, kw_only=True)
class Stages:
    """A score written as `offset + scale * cost**power + penalty`; cost is the sum of the terms.

    Parameters
    ----------
    label_costs : float array, optional
        (n, d, 2): the cost of each label being 0 and being 1.
    chain : Squares or Logits, optional
        A term in which each label's cost depends on the labels before it.
    tables : sequence of Table
        Terms over a few labels each.
    order : int array, optional
        The order in which the search decides the labels; 0 to d - 1 by default.
    offset : float array or float, default=0.0
        A number, or one per row.
    scale : float, default=1.0
        A positive number.
    power : float, default=1.0
        A positive number. Unless it is 1, the cost must never be negative.
    penalty : Penalty, optional
        For straying from known label-sets, or for the number of labels.
    exact : bool, default=True
        False if the formula is only a lower bound, so that `score` must filter.
    exceptions : int array, optional
        (m, d) distinct label-sets to which the formula does not apply. They are always scored.

    Examples
    --------
    >>> Stages(label_costs=np.array([[[0, 2.0], [1, 0]]]), offset=1).score(np.array([[1, 1]]))
    array([3.])
    """

    label_costs: Floats | None = None
    chain: Squares | Logits | None = None
    tables: Sequence[Table] = ()
    order: Ints | None = None
    offset: Floats | float = 0.0
    scale: float = attrs.field(default=1.0, validator=attrs.validators.gt(0))
    power: float = attrs.field(default=1.0, validator=attrs.validators.gt(0))
    penalty: Penalty | None = None
    exact: bool = True
    exceptions: Ints | None = None
    # Not an argument, so that `attrs.evolve` drops them: they would be wrong for rescaled stages.
    exception_scores: Floats | None = attrs.field(default=None, init=False)

    def with_exception_scores(self, scores: Floats) -> "Stages":
        """A copy that holds the (n, m) scores of the exceptions, which saves scoring them again."""
        stages = attrs.evolve(self)
        object.__setattr__(stages, "exception_scores", scores)
        return stages

    def score(self, Y: Ints) -> Floats:
        """The formula's (n,) value for one label-set per row."""
        cost = np.zeros(len(Y))
        if self.label_costs is not None:
            if_absent = self.label_costs[..., 0]
            if_present = self.label_costs[..., 1]
            cost += np.where(Y, if_present, if_absent).sum(axis=1)
        if self.chain is not None:
            cost += self.chain.cost(Y)
        for table in self.tables:
            cost += table.cost(Y)

        scores = self.offset + self.scale * cost**self.power
        if self.penalty is None:
            return scores
        return scores + self.penalty.cost(Y)


@attrs.frozen(eq=False, kw_only=True)
class Constraints:
    """Rules that describe a label space exactly. With no arguments, every label-set is allowed.

    Parameters
    ----------
    min_labels : int, default=0
        The fewest labels that a label-set may have.
    max_labels : int, optional
        The most, or None.
    forbidden : sequence of dict
        Combinations that no label-set may show, each as {column: 0 or 1}.

    Examples
    --------
    >>> Constraints(forbidden=[{0: 1, 1: 0}]).allows(np.array([[1, 0], [1, 1]]))
    array([False,  True])
    """

    min_labels: int = 0
    max_labels: int | None = None
    forbidden: Sequence[dict[int, int]] = ()

    def allows(self, Y: Ints) -> Bools:
        """Whether each row keeps every rule."""
        sizes = Y.sum(axis=1)
        allowed: Bools = sizes >= self.min_labels
        if self.max_labels is not None:
            allowed &= sizes <= self.max_labels
        for combination in self.forbidden:
            columns = list(combination)
            forbidden_values = list(combination.values())
            differs = Y[:, columns] != forbidden_values
            allowed &= differs.any(axis=1)
        return allowed
