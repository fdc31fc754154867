"""Conformal ranks (Vovk, Gammerman and Shafer, 2005).

If a new score is exchangeable with n calibration scores, it is as likely to take any of the ranks 1
to n + 1 among them. Its p-value is rank / (n + 1), where rank 1 is the strangest.
"""

import math
from fractions import Fraction

import numpy as np

from labelsure._tables.shapes import Floats, Ints


def rows_needed(significance: float) -> int:
    """The fewest calibration rows n with which 1 / (n + 1) <= significance."""
    n_rows = math.ceil(1 / Fraction(significance)) - 1
    # P-values are floats. With one row fewer, that division may round down to the level.
    if 1 / n_rows <= significance:
        return n_rows - 1
    return n_rows


def misses_allowed(n_rows: Ints, significance: Floats | float) -> Ints:
    """How many of the ranks 1 to n + 1 have a p-value of at most the level. Arguments broadcast.

    It is floor(significance * (n + 1)), but by the same division as the p-values, so that the two
    cannot round differently.
    """
    n_ranks = n_rows + 1
    nearest_rank = np.rint(significance * n_ranks).astype(np.int64)
    is_above_level = nearest_rank / n_ranks > significance
    return np.asarray(nearest_rank - is_above_level)
