"""How far coverage, or a mean loss, strays from its level on test rows by chance alone.

A promise on average holds over the draw of the calibration rows. So two things vary: the true rate
of the one model that was calibrated, and the test rows' own rate around that. The distributions
here allow for both. Each is an array whose entry k is the probability of k successes.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import signal
from scipy.stats import betabinom

from labelsure._stats.ranks import misses_allowed
from labelsure._tables.shapes import Floats


class StratumSize(NamedTuple):
    """How many rows calibrated one stratum, and how many test it."""

    n_calibration: float
    n_test: int


def covered_distribution(
    strata: Iterable[tuple[float, int]], significance: float, smoothed: bool = False
) -> Floats:
    """The probability that 0, 1, 2, ... test rows are covered, if all rows are exchangeable.

    `strata` has the numbers of a `StratumSize` for each stratum. With a threshold at the r-th
    largest of n calibration scores, the true coverage follows Beta(n + 1 - r, r) (Vovk, 2012). So
    the number covered is beta-binomial. Ties can only raise it.
    """
    by_stratum = []
    for n_calibration, n_test in strata:
        rank = int(misses_allowed(np.array(n_calibration), significance))
        if smoothed:
            # Smoothing falls between two ranks, and the one that covers less is the safe guess.
            rank += 1

        outcomes = np.arange(n_test + 1)
        if rank == 0 or n_calibration == 0:  # There is no threshold, so every row is covered.
            by_stratum.append(1.0 * (outcomes == n_test))
        elif rank == n_calibration + 1:  # The threshold is below every score.
            by_stratum.append(1.0 * (outcomes == 0))
        else:
            by_stratum.append(betabinom.pmf(outcomes, n_test, n_calibration + 1 - rank, rank))
    return _distribution_of_sum(by_stratum)


def success_distribution(strata: Iterable[StratumSize], level: float) -> Floats:
    """The probability that 0, 1, 2, ... test rows have no loss, where the mean loss is `level`.

    It is for losses of 0 and 1, and a threshold that is not set by a rank. As in
    `covered_distribution`, the true rate of success is taken to follow a beta distribution whose
    parameters add up to n + 1. Its mean is 1 - level.
    """
    by_stratum = []
    for stratum in strata:
        weight = stratum.n_calibration + 1
        outcomes = np.arange(stratum.n_test + 1)
        chances = betabinom.pmf(outcomes, stratum.n_test, weight * (1 - level), weight * level)
        by_stratum.append(chances)
    return _distribution_of_sum(by_stratum)


def calibration_variance_ratio(strata: Sequence[StratumSize]) -> float:
    """The variance that the calibration rows add to a count, over that of the test rows alone.

    In one stratum with n calibration rows and m test rows, it is about m / (n + 1). The strata are
    weighted by their test rows.
    """
    added = sum(stratum.n_test**2 / (stratum.n_calibration + 1) for stratum in strata)
    return added / sum(stratum.n_test for stratum in strata)


def equivalent_stratum(n_test: int, variance_ratio: float) -> StratumSize:
    """The single stratum of `n_test` test rows that has this `calibration_variance_ratio`."""
    return StratumSize(n_calibration=n_test / variance_ratio - 1, n_test=n_test)


def _distribution_of_sum(distributions: list[Floats]) -> Floats:
    """Of independent counts. A convolution by FFT can leave tiny negative values."""
    return np.maximum(reduce(signal.convolve, distributions), 0)
