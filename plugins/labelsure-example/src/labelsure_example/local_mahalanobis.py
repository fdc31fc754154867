"""A measure that reads `evidence.features`."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from labelsure import Evidence
from labelsure.stages import Squares, Stages
from labelsure.typing import Floats, Ints

# Every row is compared with every neighbourhood, so only so many training rows make them.
_MOST_ROWS = 5000
# How quickly a neighbourhood's say fades with its mean squared distance, in standard deviations.
_SHARPNESS = 16.0
# Added to each scale, since a few neighbours that show no error do not rule one out.
_LEAST_SCALE = 0.3
# Added to each variance, so that twin labels leave the covariance invertible.
_EXTRA_VARIANCE = 0.01


@dataclass
class LocalMahalanobis:
    """The Mahalanobis distance of the errors, each divided by the usual error near the row.

    Where a row's neighbours in the features show that the classifier is seldom wrong about a
    label, going against it is stranger. A neighbourhood is `n_neighbours` training rows that lie
    together. Only their means are kept, and not the rows.
    """

    n_neighbours: int = 10

    needs_features = True  # labelsure refuses rows that have none.

    def fit(self, evidence: Evidence, Y: Ints) -> "LocalMahalanobis":
        if self.n_neighbours < 2:
            raise ValueError(f"n_neighbours must be at least 2, got {self.n_neighbours}.")
        rows = np.random.default_rng(0).permutation(len(Y))[:_MOST_ROWS]
        evidence = evidence.take(rows)
        errors = Y[rows] - evidence.proba

        features = _features_of(evidence)
        self.units_ = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1.0)
        positions = features / self.units_
        neighbourhoods = _neighbourhoods(positions, self.n_neighbours)
        self.centres_ = np.array([positions[members].mean(axis=0) for members in neighbourhoods])
        squares = errors**2
        self.mean_squares_ = np.array([squares[members].mean(axis=0) for members in neighbourhoods])

        scaled_errors = errors / self._scales(evidence)
        covariance = np.atleast_2d(np.cov(scaled_errors, rowvar=False, bias=True))
        covariance += _EXTRA_VARIANCE * np.eye(len(covariance))
        # It is lower triangular, as `Squares` requires.
        self.whitener_ = np.tril(np.linalg.inv(np.linalg.cholesky(covariance)))
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        scaled_errors = (Y - evidence.proba) / self._scales(evidence)
        return np.asarray(np.linalg.norm(scaled_errors @ self.whitener_.T, axis=1))

    def stages(self, evidence: Evidence) -> Stages:
        """Optional: with it, the search reads a row's features once, and not per label-set."""
        scales = self._scales(evidence)
        intercepts = (-evidence.proba / scales) @ self.whitener_.T
        gains = 1 / scales
        return Stages(chain=Squares(intercepts, self.whitener_, gains), power=0.5)

    def _scales(self, evidence: Evidence) -> Floats:
        """(n, d): the root mean square error of each label near each row."""
        positions = _features_of(evidence) / self.units_
        distances = cdist(positions, self.centres_, "sqeuclidean") / len(self.units_)
        shares = softmax(-_SHARPNESS * distances, axis=1)
        return np.asarray(np.sqrt(shares @ self.mean_squares_) + _LEAST_SCALE)


def _features_of(evidence: Evidence) -> Floats:
    assert evidence.features is not None  # `needs_features` sees to that.
    return evidence.features


def _neighbourhoods(positions: Floats, size: int) -> list[Ints]:
    """Sets of rows that lie together. No row is in two, and a few may be left over."""
    neighbourhoods: list[Ints] = []
    free_rows = np.arange(len(positions))
    for _ in range(max(len(positions) // size, 1)):
        distances = cdist(positions[free_rows[:1]], positions[free_rows])[0]
        nearest = np.argsort(distances, kind="stable")[:size]
        neighbourhoods.append(free_rows[nearest])
        free_rows = np.delete(free_rows, nearest)
    return neighbourhoods
