"""Reading `evidence.features`, which may be wide and in any units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labelsure import Evidence
from labelsure.typing import Floats

# Features are read so many rows at a time, which spares a copy of them all as doubles.
_ROWS_PER_BLOCK = 1024
# A column whose range is less than this share of its size varies only by rounding.
_LEAST_RELATIVE_RANGE = 1e-12


def count_features(evidence: Evidence) -> int:
    """The number of columns of features, which is 0 if there are none."""
    # A list has no width once it is empty, so this takes one row.
    features = evidence.take(slice(1)).features
    if features is None:
        return 0
    return int(features.shape[1])


def require_width(evidence: Evidence, n_features: int) -> None:
    """Refuse rows whose features cannot be those that a model learnt from."""
    n_given = count_features(evidence)
    if n_given != n_features:
        raise ValueError(
            f"The model learnt from {n_features} features, and these rows have {n_given}. "
            "Give Evidence(scores, features=...), with features of the same kind."
        )


def feature_blocks(evidence: Evidence) -> Iterator[tuple[slice, Floats]]:
    """The positions and the features of the rows, a block at a time."""
    for top in range(0, len(evidence), _ROWS_PER_BLOCK):
        rows = slice(top, top + _ROWS_PER_BLOCK)
        features = evidence.take(rows).features
        assert features is not None
        yield rows, features


class Scaling(NamedTuple):
    """Centres features, gives each column the same range, and makes a row's length about 1.

    So units do not matter, and one ridge suits any number of columns. Equal variances would do
    that too, but would give a word that one row has far more weight than a common one.
    """

    centre: Floats  # (k,)
    factors: Floats  # (k,): 0 for a column that never varies

    @classmethod
    def fit(cls, evidence: Evidence) -> "Scaling":
        n_features = count_features(evidence)
        lowest = np.full(n_features, np.inf)
        highest = np.full(n_features, -np.inf)
        totals = np.zeros(n_features)
        for _, features in feature_blocks(evidence):
            if not np.isfinite(features).all():
                raise ValueError("The training rows' features hold NaN or infinity.")
            lowest = np.minimum(lowest, features.min(axis=0))
            highest = np.maximum(highest, features.max(axis=0))
            totals += features.sum(axis=0)

        centre = totals / len(evidence)
        ranges = highest - lowest
        varies = ranges > _LEAST_RELATIVE_RANGE * np.abs(centre)
        factors = np.divide(1, ranges, out=np.zeros(n_features), where=varies)
        by_range = cls(centre, factors)
        if not varies.any():
            return by_range

        total_square = 0.0
        for _, features in feature_blocks(evidence):
            total_square += np.square(by_range.apply(features)).sum()
        typical_length = np.sqrt(total_square / len(evidence))
        return cls(centre, factors / typical_length)

    def apply(self, features: Floats) -> Floats:
        return (features - self.centre) * self.factors
