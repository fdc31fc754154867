"""The paired test of two rules that answered the same rows.

    H0: the mean difference in a unit is 0

The statistic is sum(d) / sqrt(sum(d^2)) over the units' differences d, and is about standard normal
under H0. If every d is -1, 0 or 1, it is that of McNemar (1947). The differences of a group's
rows are added up before they are squared, so that related rows are no further evidence.
"""

import math

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from labelsure._stats.shortfall import Z_FOR_80_PERCENT_POWER
from labelsure._tables.shapes import Cells, Floats, Ints

# Keeps 0 / 0 at 0 in a column with no difference.
_LEAST_VARIANCE = 1e-300


def paired_z_scores(differences: Cells, units: Ints) -> Floats:
    """The statistic for each column of (rows, k) differences, dense or sparse.

    `units` numbers the unit of each row from 0.
    """
    n_rows = len(units)
    membership = sparse.csr_array((np.ones(n_rows), (units, np.arange(n_rows))))
    by_unit = membership @ differences
    variances = np.maximum((by_unit * by_unit).sum(axis=0), _LEAST_VARIANCE)
    return np.asarray(by_unit.sum(axis=0) / np.sqrt(variances))


def critical_z(alpha: float, n_tests: int = 1) -> float:
    """The one-sided critical value, with Bonferroni's correction for `n_tests`."""
    return float(-ndtri(alpha / n_tests))


def growth_to_detect(z_score: float, alpha: float) -> float:
    """So many times the units would find a difference of the observed size four times in five.

    The statistic grows with the square root of the number of units.
    """
    if z_score == 0:
        return math.inf
    return ((critical_z(alpha) + Z_FOR_80_PERCENT_POWER) / z_score) ** 2
