"""Guessing a row's labels from the training rows near it, without keeping any of those.

A prototype is the mean of a few training rows that are alike. No row is in two prototypes, so the
rows cannot be solved for. There are two guesses. One is a vote of the nearest prototypes. The
other is a kernel ridge regression whose basis is the prototypes, which Rasmussen and Williams
(2006, section 8.3.1) call the subset of regressors.

There are n rows, d labels, k scaled features and m prototypes.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import softmax

from labelsure.typing import Floats
from labelsure_plugins._numerics import rowwise_product

_ROWS_PER_PROTOTYPE = 4
# Every new row is compared with all the prototypes, so their number is bounded.
_MOST_PROTOTYPES = 500
# Features are rounded to multiples of this. Sums of their products are then exact, so BLAS gives
# a row the same distances in any batch.
_GRID = 2.0**-20
# Keeps the regression solvable where prototypes nearly coincide.
_JITTER = 1e-6


class Kernel(NamedTuple):
    """Two rows are as similar as exp(-sharpness * their squared distance)."""

    sharpness: float
    ridge: float


# Scaled rows are about 2 apart in squared distance, so these run from nearly linear to local.
_SHARPNESSES = (0.25, 1.0, 2.0, 4.0)
_RIDGES = (0.3, 1.0, 3.0)
# The regression is smooth, so the vote adds most if only the nearest few prototypes have a say.
_VOTE_SHARPNESS = 16.0


class Prototypes(NamedTuple):
    features: Floats  # (m, k)
    labels: Floats  # (m, d): the share of its rows that have each label


def squared_distances(rows: Floats, others: Floats) -> Floats:
    """(n, m): from each of n rows to each of m others."""
    rows = np.rint(rows / _GRID) * _GRID
    others = np.rint(others / _GRID) * _GRID
    row_squares = np.square(rows).sum(axis=1, keepdims=True)
    other_squares = np.square(others).sum(axis=1)
    return np.asarray(np.maximum(row_squares + other_squares - 2 * rows @ others.T, 0))


def find_prototypes(features: Floats, labels: Floats) -> Prototypes:
    """The means of small sets of rows that are near in both features and labels.

    The rows are in a random order. With too few distinct ones, there is no prototype.
    """
    # Copies of one row would have that row as their mean.
    sample = features[: _MOST_PROTOTYPES * _ROWS_PER_PROTOTYPE]
    _, first_copies = np.unique(sample, axis=0, return_index=True)
    rows = np.sort(first_copies)
    features = features[rows]
    labels = labels[rows]

    # Rows with other labels would blur a prototype. Labels count half as much as the features.
    distances = squared_distances(features, features)
    label_distances = squared_distances(labels, labels)
    if label_distances.any():
        distances += label_distances / label_distances.mean()

    n_prototypes = len(rows) // _ROWS_PER_PROTOTYPE
    members = np.empty((n_prototypes, _ROWS_PER_PROTOTYPE), dtype=np.int64)
    is_free = np.ones(len(rows), dtype=bool)
    for prototype in range(n_prototypes):
        free_rows = np.flatnonzero(is_free)
        nearest_first = np.argsort(distances[free_rows[0], free_rows], kind="stable")
        members[prototype] = free_rows[nearest_first[:_ROWS_PER_PROTOTYPE]]
        is_free[members[prototype]] = False
    return Prototypes(features[members].mean(axis=1), labels[members].mean(axis=1))


def fit_weights(prototypes: Floats, features: Floats, targets: Floats) -> dict[Kernel, Floats]:
    """For each kernel that is worth trying, the (m, d) weights that best give the targets."""
    from_rows = squared_distances(features, prototypes)
    from_prototypes = squared_distances(prototypes, prototypes)
    jitter = _JITTER * np.eye(len(prototypes))

    weights = {}
    for sharpness in _SHARPNESSES:
        similarities = np.exp(-sharpness * from_rows)
        gram = similarities.T @ similarities
        moments = similarities.T @ targets
        penalty = np.exp(-sharpness * from_prototypes) + jitter
        for ridge in _RIDGES:
            factor = linalg.cho_factor(gram + ridge * penalty)
            weights[Kernel(sharpness, ridge)] = linalg.cho_solve(factor, moments)
    return weights


def vote(distances: Floats, prototype_labels: Floats) -> Floats:
    """(n, d): the labels of the prototypes, weighted by how near they are."""
    shares = softmax(-_VOTE_SHARPNESS * distances, axis=1)
    return rowwise_product(shares, prototype_labels)


def regress(distances: Floats, sharpness: float, weights: Floats) -> Floats:
    """(n, d): the regression's result, for rows at these squared distances from the prototypes."""
    return rowwise_product(np.exp(-sharpness * distances), weights)
