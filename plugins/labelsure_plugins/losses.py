"""The built-in losses. Each is for one row, and NaN where the row does not count."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from labelsure.typing import Floats, Ints

# A message lists at most so many names.
_MOST_NAMES_SHOWN = 10


def _share(part: Ints | Floats, whole: Ints | Floats) -> Floats:
    """part / whole, and NaN where the whole is 0."""
    divisor = np.where(whole > 0, whole, np.nan)
    return np.asarray(part / divisor)


class _CountedLoss(BaseEstimator, ABC):
    """A loss that depends only on how many labels are right, wrongly added and missed."""

    def loss(self, predicted: Ints, Y: Ints) -> Floats:
        hits = (predicted * Y).sum(axis=1)
        false_positives = predicted.sum(axis=1) - hits
        misses = Y.sum(axis=1) - hits
        return self.from_counts(hits, false_positives, misses)

    @abstractmethod
    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats: ...


class Recall(_CountedLoss):
    """The share of a row's true labels that are missed. Rows with no label do not count.

    Examples
    --------
    >>> Recall().loss(np.array([[1, 1, 0]]), np.array([[1, 0, 1]]))
    array([0.5])
    """

    monotone = True
    measure = "recall"
    meaning = "Recall is the share of the true tags that are found, averaged over rows with any."

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats:
        return _share(misses, hits + misses)

    def miss_costs(self, Y: sparse.csr_array) -> Floats:
        labels_per_row = np.diff(Y.indptr)
        return np.asarray(1 / np.repeat(labels_per_row, labels_per_row))


class Precision(_CountedLoss):
    """The share of a row's predicted labels that are wrong. Rows with none do not count.

    Examples
    --------
    >>> Precision().loss(np.array([[1, 1, 0]]), np.array([[1, 0, 1]]))
    array([0.5])
    """

    measure = "precision"
    meaning = (
        "Precision is the share of the predicted tags that are true, averaged over rows with any."
    )

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats:
        return _share(false_positives, hits + false_positives)


class F1(_CountedLoss):
    """1 minus a row's F1. A row with no label, true or predicted, has the loss 0.

    Examples
    --------
    >>> F1().loss(np.array([[1, 1, 0]]), np.array([[1, 0, 1]]))
    array([0.5])
    """

    measure = "F1"
    meaning = "F1 is high only if few tags are missed and few are wrong. It is averaged over rows."

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats:
        errors = false_positives + misses
        divisor = np.maximum(2 * hits + errors, 1)
        return np.asarray(errors / divisor)


class Detection(_CountedLoss):
    """1 if a row that has labels gets none. Rows with no label do not count.

    Examples
    --------
    >>> Detection().loss(np.array([[1, 1, 0]]), np.array([[1, 0, 1]]))
    array([0.])
    """

    monotone = True
    binary = True
    measure = "detection rate"
    meaning = "That is the share of the rows with tags that get any tag, right or wrong."

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats:
        has_labels = hits + misses > 0
        gets_none = hits + false_positives == 0
        return np.where(has_labels, gets_none, np.nan)


@attrs.define(slots=False, eq=False, repr=False)
class FalsePositives(_CountedLoss):
    """1 if a row gets more wrong labels than its budget.

    Parameters
    ----------
    budget : int, default=0
        The wrong labels that a row may get.

    Examples
    --------
    >>> FalsePositives(1).loss(np.array([[1, 1], [1, 0]]), np.zeros((2, 2)))
    array([1., 0.])
    """

    budget: int = 0

    monotone = True
    binary = True
    measure = "share within budget"

    @property
    def meaning(self) -> str:
        return f"That is the share of rows for which at most {self.budget} of them are wrong."

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats:
        if not isinstance(self.budget, Integral) or int(self.budget) < 0:
            raise ValueError(f"budget must be an integer of at least 0, got {self.budget!r}.")
        return np.asarray(false_positives > self.budget, dtype=np.float64)


@attrs.define(slots=False, eq=False, repr=False)
class WeightedRecall(BaseEstimator):
    """The share of a row's true labels that are missed, each weighed by its cost.

    Parameters
    ----------
    costs : mapping, array-like of shape (d,) or None, default=None
        The cost of missing each label, in order or by name. A label that is not named costs 1.

    Examples
    --------
    >>> WeightedRecall([1, 3]).loss(np.array([[1, 0]]), np.array([[1, 1]]))
    array([0.75])
    """

    costs: Any = None

    monotone = True
    measure = "weighted recall"
    meaning = "That is the share of the true tags that are found, each weighed by its cost."

    def set_labels(self, label_names: tuple[str, ...]) -> None:
        if not self._costs_are_by_name():
            return
        cost_by_name = {str(name): cost for name, cost in self.costs.items()}
        unknown = sorted(cost_by_name.keys() - set(label_names))
        if unknown:
            raise ValueError(f"costs names unknown labels: {unknown[:_MOST_NAMES_SHOWN]}.")
        self.costs = [cost_by_name.get(name, 1) for name in label_names]

    def loss(self, predicted: Ints, Y: Ints) -> Floats:
        costs = self._checked_costs(n_labels=Y.shape[1])
        is_missed = predicted < Y
        return _share(is_missed @ costs, Y @ costs)

    def miss_costs(self, Y: sparse.csr_array) -> Floats:
        costs = self._checked_costs(n_labels=Y.shape[1])
        labels_per_row = np.diff(Y.indptr)
        row_totals = np.repeat(Y @ costs, labels_per_row)
        return np.nan_to_num(_share(costs[Y.indices], row_totals))

    def _costs_are_by_name(self) -> bool:
        return hasattr(self.costs, "items")

    def _checked_costs(self, n_labels: int) -> Floats:
        if self._costs_are_by_name():
            raise ValueError("costs are by name, so call set_labels(label_names) first.")
        if self.costs is None:
            costs = np.ones(n_labels)
        else:
            costs = np.asarray(self.costs, dtype=float)

        is_valid = np.isfinite(costs) & (costs >= 0)
        if costs.shape != (n_labels,) or not is_valid.all() or not costs.any():
            raise ValueError(
                f"costs must hold a number of at least 0 for each of {n_labels} labels, not all 0."
            )
        return costs
