"""Conformal ranks: a new score is as likely to take any rank among n others."""

import math
from fractions import Fraction

import numpy as np

from labelsure._tables.shapes import Floats, Ints


def rows_needed(significance: float) -> int:
    """The fewest calibration rows with which a p-value can be as low as `significance`."""
    rows = math.ceil(1 / Fraction(significance)) - 1
    # The float division may round down to the level where the exact one stays above it.
    return rows - 1 if 1 / rows <= significance else rows


def misses_allowed(n_rows: Ints, significance: Floats | float) -> Ints:
    """How many of the ranks 1 to n + 1 have a p-value, rank / (n + 1), of at most the level."""
    ranks = np.rint(significance * (n_rows + 1)).astype(np.int64)
    return np.asarray(ranks - (ranks / (n_rows + 1) > significance))
