"""The classifiers `random-forest` and `powerset-forest`."""

from typing import Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier

from labelsure.typing import Floats, Ints
from labelsure_plugins._labelsets import distinct, locate
from labelsure_plugins._shapes import Data

# A larger forest is refused, before it can exhaust a common machine's memory.
_MOST_GIB = 4
_FLOATS_PER_GIB = 1 << 27


def random_forest() -> RandomForestClassifier:
    """scikit-learn's random forest: 100 trees, each of which predicts every label.

    Examples
    --------
    >>> random_forest().n_estimators
    100
    """
    return RandomForestClassifier()


@attrs.define(slots=False, eq=False, repr=False)
class PowersetForest(BaseEstimator):
    """A random forest whose classes are the label-sets seen in training.

    The arguments are those of scikit-learn's `RandomForestClassifier`.

    Examples
    --------
    >>> X, Y = [[0], [1]] * 9, np.array([[1, 0], [1, 1]] * 9)
    >>> PowersetForest(10, random_state=0).fit(X, Y).predict_proba([[0]])
    array([[1., 0.]])
    """

    n_estimators: int = 100
    max_features: str | float | None = "sqrt"
    min_samples_leaf: int = 1
    random_state: int | np.random.RandomState | None = None

    labelsets_: Ints = attrs.field(init=False)
    forest_: RandomForestClassifier = attrs.field(init=False)

    def fit(self, X: Data, Y: Ints, sample_weight: Floats | None = None) -> Self:
        self.labelsets_, _ = distinct(Y)
        self._check_memory(n_rows=len(Y))
        classes = locate(self.labelsets_, Y)
        self.forest_ = RandomForestClassifier(**self.get_params())
        self.forest_.fit(X, classes, sample_weight)
        return self

    def predict_proba(self, X: Data) -> Floats:
        """Each label's probability: that of the label-sets which hold it."""
        labelset_proba = self.forest_.predict_proba(X)
        return np.asarray(labelset_proba @ self.labelsets_)

    def apply(self, X: Data) -> Ints:
        """The (n, trees) leaf of each row in each tree."""
        return np.asarray(self.forest_.apply(X))

    def _check_memory(self, n_rows: int) -> None:
        # A tree has about as many nodes as rows, and each node stores a float per class.
        n_classes = len(self.labelsets_)
        n_floats = self.n_estimators * n_classes * n_rows / self.min_samples_leaf
        gib = n_floats / _FLOATS_PER_GIB
        if gib > _MOST_GIB:
            raise ValueError(
                f"A forest over {n_classes:,} label-sets and {n_rows:,} rows would take "
                f"about {gib:.0f} GiB, and the limit is {_MOST_GIB}. Raise min_samples_leaf, or "
                "use 'random-forest' or RakelClassifier."
            )
