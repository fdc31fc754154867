"""The built-in losses. Each is for one row, and NaN where the row does not count."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from labelsure.typing import Floats, Ints


def _share(part: Ints | Floats, whole: Ints | Floats) -> Floats:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


class _Counted(BaseEstimator, ABC):
    """A loss that depends only on how many labels are right, wrongly added and missed."""

    def loss(self, predicted: Ints, Y: Ints) -> Floats:
        hits = (predicted * Y).sum(axis=1)
        return self.from_counts(hits, predicted.sum(axis=1) - hits, Y.sum(axis=1) - hits)

    @abstractmethod
    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats: ...


class Recall(_Counted):
    """The share of a row's true labels that are missed. Rows with no label do not count.

    Examples
    --------
    >>> Recall().loss(np.array([[1, 1, 0]]), np.array([[1, 0, 1]]))
    array([0.5])
    """

    monotone = True
    measure = "recall"
    meaning = "Recall is the share of the true labels that are found, averaged over rows with any."

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats:
        return _share(misses, hits + misses)

    def miss_costs(self, Y: sparse.csr_array) -> Floats:
        counts = np.diff(Y.indptr)
        return np.asarray(1 / np.repeat(counts, counts))


class Precision(_Counted):
    """The share of a row's predicted labels that are wrong. Rows with none do not count.

    Examples
    --------
    >>> Precision().loss(np.array([[1, 1, 0]]), np.array([[1, 0, 1]]))
    array([0.5])
    """

    measure = "precision"
    meaning = (
        "Precision is the share of the predicted labels that are true, averaged over rows with any."
    )

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats:
        return _share(false_positives, hits + false_positives)


class F1(_Counted):
    """1 minus a row's F1. A row with no label, true or predicted, has the loss 0.

    Examples
    --------
    >>> F1().loss(np.array([[1, 1, 0]]), np.array([[1, 0, 1]]))
    array([0.5])
    """

    measure = "F1"
    meaning = (
        "F1 is high only if few labels are missed and few are wrong. It is averaged over rows."
    )

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats:
        wrong = false_positives + misses
        return np.asarray(wrong / np.maximum(2 * hits + wrong, 1))


class Detection(_Counted):
    """1 if a row that has labels gets none. Rows with no label do not count.

    Examples
    --------
    >>> Detection().loss(np.array([[1, 1, 0]]), np.array([[1, 0, 1]]))
    array([0.])
    """

    monotone = binary = True
    measure = "detection rate"
    meaning = "That is the share of the rows with labels that get any label, right or wrong."

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats:
        return np.where(hits + misses > 0, hits + false_positives == 0, np.nan)


@attrs.define(slots=False, eq=False, repr=False)
class FalsePositives(_Counted):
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

    monotone = binary = True
    measure = "share within budget"

    @property
    def meaning(self) -> str:
        return f"That is the share of rows for which at most {self.budget} of them are wrong."

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints) -> Floats:
        if not isinstance(self.budget, Integral) or int(self.budget) < 0:
            raise ValueError(f"budget must be an integer of at least 0, got {self.budget!r}.")
        return np.asarray(1.0 * (false_positives > self.budget))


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
    meaning = "That is the share of the true labels that are found, each weighed by its cost."

    def set_labels(self, label_names: tuple[str, ...]) -> None:
        if hasattr(self.costs, "items"):
            named = {str(name): cost for name, cost in self.costs.items()}
            if unknown := sorted(named.keys() - set(label_names)):
                raise ValueError(f"costs names unknown labels: {unknown[:10]}.")
            self.costs = [named.get(name, 1) for name in label_names]

    def loss(self, predicted: Ints, Y: Ints) -> Floats:
        costs = self._costs(Y.shape[1])
        return _share((predicted < Y) @ costs, Y @ costs)

    def miss_costs(self, Y: sparse.csr_array) -> Floats:
        costs = self._costs(Y.shape[1])
        totals = np.repeat(Y @ costs, np.diff(Y.indptr))
        return np.nan_to_num(_share(costs[Y.indices], totals))

    def _costs(self, n_labels: int) -> Floats:
        if hasattr(self.costs, "items"):
            raise ValueError("costs are by name, so call set_labels(label_names) first.")
        costs = np.ones(n_labels) if self.costs is None else np.asarray(self.costs, dtype=float)
        if (
            costs.shape != (n_labels,)
            or not ((costs >= 0) & (costs < np.inf)).all()
            or not costs.any()
        ):
            raise ValueError(
                f"costs must hold a number of at least 0 for each of {n_labels} labels, not all 0."
            )
        return costs
