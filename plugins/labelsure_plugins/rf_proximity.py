"""The `rf-proximity` measure.

A class is one of the label-sets seen in training, and one more class, with no rows, stands for all
the others. The proximity of two rows is the number of trees that put them in the same leaf. Most
proximities are 0, so they are kept sparse.
"""

from collections.abc import Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from labelsure import Evidence
from labelsure.stages import Stages
from labelsure.typing import Floats, Ints
from labelsure_plugins._labelsets import distinct, locate
from labelsure_plugins._shapes import Component, Data

# Rows are taken in blocks that have about so many proximities and scores, to bound memory.
_PAIRS_PER_BLOCK = 1 << 20
_NEIGHBORS_FOR_TWO_LABELS = 9
_NEIGHBORS_PER_CLASS = 2
# What `locate` gives for a label-set never seen. As an index, it picks the last class.
_UNSEEN = -1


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
    # For each training row, the position of its label-set, and its leaf in each tree.
    row_classes_: Ints = attrs.field(init=False)
    leaves_: Ints = attrs.field(init=False)

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        given = self.n_neighbors
        if given is not None and (not isinstance(given, Integral) or given < 1):
            raise ValueError(f"n_neighbors must be None or a positive integer, got {given!r}.")

        self.labelsets_, _ = distinct(Y)
        self.row_classes_ = locate(self.labelsets_, Y)
        self.leaves_ = _leaves(evidence.classifier, evidence.X)

        if self.n_neighbors is not None:
            self.n_neighbors_ = self.n_neighbors
        elif Y.shape[1] == 2:
            self.n_neighbors_ = _NEIGHBORS_FOR_TWO_LABELS
        else:
            self.n_neighbors_ = _NEIGHBORS_PER_CLASS * len(self.labelsets_)
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        classes = locate(self.labelsets_, Y)
        return self._score_classes(evidence, classes[:, None])[:, 0]

    def score_table(self, evidence: Evidence, labelsets: Ints) -> Floats:
        classes = locate(self.labelsets_, labelsets)
        return self._score_classes(evidence, classes[None])

    def stages(self, evidence: Evidence) -> Stages:
        """Every label-set that training never showed has the same score."""
        unseen_scores = self._score_classes(evidence, np.array([[_UNSEEN]]))
        return Stages(offset=unseen_scores[:, 0], exceptions=self.labelsets_)

    def training_scores(self) -> Floats:
        """The scores of the training rows, none of which counts as its own neighbour."""
        scores = np.empty(len(self.leaves_))
        for rows, proximities in self._proximities_by_block(self.leaves_):
            proximities.setdiag(0, k=rows.start)
            proximities.eliminate_zeros()
            table = self._score_every_class(proximities)
            scores[rows] = table[np.arange(len(table)), self.row_classes_[rows]]
        return scores

    def _score_classes(self, evidence: Evidence, classes: Ints) -> Floats:
        """The (n, m) scores of (n, m) classes, or of the same (1, m) classes for every row."""
        leaves = _leaves(evidence.classifier, evidence.X)
        classes = np.broadcast_to(classes, (len(leaves), classes.shape[1]))
        scores = np.empty(classes.shape)
        for rows, proximities in self._proximities_by_block(leaves):
            table = self._score_every_class(proximities)
            scores[rows] = np.take_along_axis(table, classes[rows], axis=1)
        return scores

    def _proximities_by_block(self, leaves: Ints) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Blocks of the rows with these leaves, each with its proximities to the training rows."""
        n_nodes = 1 + max(int(leaves.max()), int(self.leaves_.max()))
        leaves_by_row = _one_hot(leaves, n_nodes)
        training_rows_by_leaf = _one_hot(self.leaves_, n_nodes).T.tocsr()

        leaf_sizes = np.diff(training_rows_by_leaf.indptr).astype(np.int64)
        most_neighbours = np.minimum(leaves_by_row @ leaf_sizes, len(self.leaves_))
        entries_per_row = most_neighbours + len(self.labelsets_)
        block_of_row = np.cumsum(entries_per_row) // _PAIRS_PER_BLOCK
        starts = np.flatnonzero(np.diff(block_of_row, prepend=-1)).tolist()

        for start, stop in pairwise([*starts, len(leaves)]):
            rows = slice(start, stop)
            yield rows, leaves_by_row[rows] @ training_rows_by_leaf

    def _score_every_class(self, proximities: sparse.csr_array) -> Floats:
        """The (rows, classes) scores of a block."""
        k = self.n_neighbors_
        n_trees = self.leaves_.shape[1]
        n_classes = len(self.labelsets_) + 1
        neighbours = _nearest_in_each_class(proximities, self.row_classes_, n_classes, n_trees, k)

        # Distances are counted in trees. One that is not listed is the largest, n_trees.
        distances_within = k * n_trees - neighbours.proximity_within_class()
        distances_outside = k * n_trees - neighbours.proximity_outside_class(k)
        half_tree = np.where(distances_outside == 0, 0.5, 0.0)
        return np.asarray((distances_within + half_tree) / (distances_outside + half_tree))


class _Neighbours(NamedTuple):
    """Pairs of a row and a training row near it, sorted by the row and then from the nearest."""

    n_rows: int
    n_classes: int
    cells: Ints  # row * n_classes + the class of the training row
    ranks_in_class: Ints  # 0 for the row's nearest in that class
    proximities: Ints

    def proximity_within_class(self) -> Floats:
        """(rows, classes): the sum of the proximities in each class."""
        return self._sum_by_cell(self.cells, self.proximities)

    def proximity_outside_class(self, k: int) -> Floats:
        """(rows, classes): the sum of the k largest proximities outside each class.

        Those are the row's nearest overall, up to the k-th outsider, less the members of the class
        that come before that one.
        """
        rows = self.cells // self.n_classes
        row_bounds = np.searchsorted(rows, np.arange(self.n_rows + 1))
        overall_ranks = np.arange(len(rows)) - row_bounds[rows]
        n_nearer_outsiders = overall_ranks - self.ranks_in_class
        is_early = n_nearer_outsiders < k

        early_cells = self.cells[is_early]
        n_early_members = self._sum_by_cell(early_cells, None)
        early_proximity = self._sum_by_cell(early_cells, self.proximities[is_early])

        starts = row_bounds[:-1, None]
        stops = np.minimum(starts + k + n_early_members, row_bounds[1:, None])
        cumulative = np.concatenate([[0], np.cumsum(self.proximities)])
        return np.asarray(cumulative[stops] - cumulative[starts] - early_proximity)

    def _sum_by_cell(self, cells: Ints, values: Ints | None) -> NDArray[Any]:
        """(rows, classes): the sums of the values. With no values, the counts."""
        sums = np.bincount(cells, values, minlength=self.n_rows * self.n_classes)
        return sums.reshape(self.n_rows, self.n_classes)


def _nearest_in_each_class(
    proximities: sparse.csr_array, training_classes: Ints, n_classes: int, n_trees: int, k: int
) -> _Neighbours:
    """Each row's k nearest in each class. No others count, for that class or against another."""
    n_rows = proximities.shape[0]
    cells = np.repeat(np.arange(n_rows) * n_classes, np.diff(proximities.indptr))
    cells += training_classes[proximities.indices]

    # A listed distance is below n_trees, so one integer can sort by cell and then by distance.
    keys = np.sort(cells * n_trees + (n_trees - proximities.data))
    first_key_of_cell = np.arange(n_rows * n_classes) * n_trees
    ranks = _ranks_within_groups(keys, first_key_of_cell)
    is_kept = ranks < k
    cells, distances = np.divmod(keys[is_kept], n_trees)

    rows = cells // n_classes
    nearest_first = np.argsort(rows * n_trees + distances, kind="stable")
    return _Neighbours(
        n_rows=n_rows,
        n_classes=n_classes,
        cells=cells[nearest_first],
        ranks_in_class=ranks[is_kept][nearest_first],
        proximities=n_trees - distances[nearest_first],
    )


def _ranks_within_groups(sorted_keys: Ints, first_key_of_group: Ints) -> Ints:
    """The position of each key within its group, from 0."""
    n_keys = len(sorted_keys)
    starts = np.searchsorted(sorted_keys, first_key_of_group)
    group_sizes = np.diff(starts, append=n_keys)
    return np.arange(n_keys) - np.repeat(starts, group_sizes)


def _one_hot(leaves: Ints, n_nodes: int) -> sparse.csr_array:
    """(rows, trees * n_nodes): 1 for the leaf that each row reaches in each tree."""
    n_rows, n_trees = leaves.shape
    ones = np.ones(leaves.size, dtype=np.int32)
    columns = leaves + np.arange(n_trees) * n_nodes
    row_starts = np.arange(n_rows + 1) * n_trees
    shape = (n_rows, n_trees * n_nodes)
    return sparse.csr_array((ones, columns.ravel(), row_starts), shape=shape)


def _leaves(classifier: Component, X: Data) -> Ints:
    """(n, trees): the leaves that the rows reach in a forest, which may be wrapped."""
    while isinstance(classifier, FrozenEstimator | Pipeline):
        if isinstance(classifier, FrozenEstimator):
            classifier = classifier.estimator
            continue
        if len(classifier) > 1:
            X = classifier[:-1].transform(X)
        classifier = classifier[-1]

    if not hasattr(classifier, "apply"):
        raise ValueError(
            "rf-proximity reads the leaves of a forest, so estimator must take all labels at once "
            "and have an apply method, like 'powerset-forest' and 'random-forest'. With any "
            "other estimator, or with precomputed probabilities, choose another measure."
        )
    leaves = np.asarray(classifier.apply(X), dtype=np.int32)
    return leaves.reshape(len(leaves), -1)
