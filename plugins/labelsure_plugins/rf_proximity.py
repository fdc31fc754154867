"""The `rf-proximity` measure."""

from collections.abc import Iterator
from numbers import Integral
from typing import Self

import attrs
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from labelsure import Evidence
from labelsure.stages import Stages
from labelsure.typing import Floats, Ints
from labelsure_plugins._labelsets import distinct, locate
from labelsure_plugins._shapes import Component, Data

_PAIRS_PER_BLOCK = 1 << 20


@attrs.define(slots=False, eq=False, repr=False)
class RfProximity(BaseEstimator):
    """Nearest neighbours under a forest's proximity, as in Yang et al. (2017).

    The distance between two rows is the share of trees that put them in different leaves. The
    score is the sum of the K nearest distances to training rows with the same label-set, over
    that sum for the other label-sets. A neighbour that does not exist is at distance 1. If the
    denominator is 0, both sums are raised by half of the smallest positive distance.

    Parameters
    ----------
    n_neighbors : int, optional
        K. By default 9 for two labels, and otherwise twice the number of label-sets in training.

    References
    ----------
    Yang et al., 2017, "CP-RAkEL: improving random k-labelsets with conformal prediction for
    multi-label classification".

    Examples
    --------
    >>> from labelsure import ConformalClassifier
    >>> from labelsure_plugins import PowersetForest
    >>> model = ConformalClassifier(PowersetForest(10), RfProximity(), random_state=0)
    >>> model.fit([[0], [1]] * 30, [[1, 0], [0, 1]] * 30).predict([[0]])
    array([[1, 0]])
    """

    n_neighbors: int | None = None

    n_neighbors_: int = attrs.field(init=False)
    labelsets_: Ints = attrs.field(init=False)
    row_classes_: Ints = attrs.field(init=False)
    leaves_: Ints = attrs.field(init=False)

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        wanted = self.n_neighbors
        if wanted is not None and (not isinstance(wanted, Integral) or wanted < 1):
            raise ValueError(f"n_neighbors must be None or a positive integer, got {wanted!r}.")
        self.labelsets_, _ = distinct(Y)
        self.row_classes_ = locate(self.labelsets_, Y)
        self.leaves_ = _leaves(evidence.classifier, evidence.X)
        self.n_neighbors_ = wanted or (9 if Y.shape[1] == 2 else 2 * len(self.labelsets_))
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        return self._select(evidence, locate(self.labelsets_, Y)[:, None])[:, 0]

    def score_table(self, evidence: Evidence, labelsets: Ints) -> Floats:
        return self._select(evidence, locate(self.labelsets_, labelsets)[None])

    def stages(self, evidence: Evidence) -> Stages:
        """Every label-set that training never showed has the same score."""
        unseen = self._select(evidence, np.array([[-1]]))[:, 0]
        return Stages(offset=unseen, exceptions=self.labelsets_)

    def training_scores(self) -> Floats:
        """The scores of the training rows, none of which counts as its own neighbour."""
        scores = np.empty(len(self.leaves_))
        for rows, shared_leaves in self._proximities(self.leaves_):
            shared_leaves.setdiag(0, k=rows.start)
            shared_leaves.eliminate_zeros()
            ratios = self._ratios(shared_leaves)
            scores[rows] = ratios[np.arange(len(ratios)), self.row_classes_[rows]]
        return scores

    def _select(self, evidence: Evidence, classes: Ints) -> Floats:
        """The scores of some classes per row, where -1 is a label-set never seen."""
        leaves = _leaves(evidence.classifier, evidence.X)
        classes = np.broadcast_to(classes, (len(leaves), classes.shape[1]))
        scores = np.empty(classes.shape)
        for rows, shared_leaves in self._proximities(leaves):
            scores[rows] = np.take_along_axis(self._ratios(shared_leaves), classes[rows], axis=1)
        return scores

    def _proximities(self, leaves: Ints) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Block by block, in how many trees each row shares a leaf with each training row."""
        n_nodes = 1 + max(int(leaves.max()), int(self.leaves_.max()))
        queries, in_leaf = _one_hot(leaves, n_nodes), _one_hot(self.leaves_, n_nodes).T.tocsr()
        pairs = np.minimum(queries @ np.diff(in_leaf.indptr).astype(np.int64), len(self.leaves_))
        block = np.cumsum(pairs + len(self.labelsets_)) // _PAIRS_PER_BLOCK
        starts = np.flatnonzero(np.diff(block, prepend=-1)).tolist()
        for rows in map(slice, starts, [*starts[1:], len(leaves)]):
            yield rows, queries[rows] @ in_leaf

    def _ratios(self, shared_leaves: sparse.csr_array) -> Floats:
        """(rows, classes + 1) scores; the last column is for a class with no rows."""
        k, n_trees = self.n_neighbors_, self.leaves_.shape[1]
        n_rows, width = shared_leaves.shape[0], len(self.labelsets_) + 1
        cell = np.repeat(np.arange(n_rows) * width, np.diff(shared_leaves.indptr))
        cell += self.row_classes_[shared_leaves.indices]

        # Only the k nearest of each class can count, for that class or against another.
        keys = np.sort(cell * n_trees + (n_trees - shared_leaves.data))
        rank = _ranks(keys, np.arange(n_rows * width) * n_trees)
        cell, distance = np.divmod(keys[rank < k], n_trees)
        nearest_first = np.argsort(cell // width * n_trees + distance, kind="stable")
        cell, rank = cell[nearest_first], rank[rank < k][nearest_first]
        closeness = n_trees - distance[nearest_first]
        same = np.bincount(cell, closeness, n_rows * width)

        # The k nearest outside a class: the nearest overall, less those of the class among them.
        row = cell // width
        bounds = np.searchsorted(row, np.arange(n_rows + 1))
        intrudes = np.arange(len(row)) - bounds[row] - rank < k
        intruders = np.bincount(cell[intrudes], minlength=n_rows * width).reshape(n_rows, width)
        running = np.concatenate([[0], np.cumsum(closeness)])
        ends = np.minimum(bounds[:-1, None] + k + intruders, bounds[1:, None])
        other = (running[ends] - running[bounds[:-1, None]]).ravel()
        other = other - np.bincount(cell[intrudes], closeness[intrudes], n_rows * width)

        numerator, denominator = k * n_trees - same, k * n_trees - other
        nudge = 0.5 * (denominator == 0)
        return np.asarray((numerator + nudge) / (denominator + nudge)).reshape(n_rows, width)


def _ranks(sorted_keys: Ints, group_floors: Ints) -> Ints:
    """The position of each key within its group."""
    starts = np.searchsorted(sorted_keys, group_floors)
    return np.arange(len(sorted_keys)) - np.repeat(starts, np.diff(starts, append=len(sorted_keys)))


def _one_hot(leaves: Ints, n_nodes: int) -> sparse.csr_array:
    n_rows, n_trees = leaves.shape
    columns = (leaves + np.arange(n_trees) * n_nodes).ravel()
    parts = np.ones(leaves.size, dtype=np.int32), columns, np.arange(n_rows + 1) * n_trees
    return sparse.csr_array(parts, shape=(n_rows, n_trees * n_nodes))


def _leaves(classifier: Component, X: Data) -> Ints:
    while isinstance(classifier, FrozenEstimator | Pipeline):
        if isinstance(classifier, FrozenEstimator):
            classifier = classifier.estimator
        else:
            X = classifier[:-1].transform(X) if len(classifier) > 1 else X
            classifier = classifier[-1]
    if not hasattr(classifier, "apply"):
        raise ValueError(
            "rf-proximity reads the leaves of a forest, so estimator must take all labels at once "
            "and have an apply method, like 'powerset-forest' and 'random-forest'. With any "
            "other estimator, or with precomputed probabilities, choose another measure."
        )
    leaves = np.asarray(classifier.apply(X), dtype=np.int32)
    return leaves.reshape(len(leaves), -1)
