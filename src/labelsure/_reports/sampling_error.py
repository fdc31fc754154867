"""How far coverage on test rows strays from its level by chance alone."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from scipy import signal, stats

from labelsure._calibration.scores import misses_allowed
from labelsure._contracts.arrays import Floats


def covered_distribution(
    parts: Iterable[tuple[int, int]], significance: float, smoothed: bool = False
) -> Floats:
    """The probability that 0, 1, 2, ... test rows are covered, if all rows are exchangeable.

    Each part is the number of calibration rows and of test rows in one stratum. With a threshold
    of rank r among n scores, coverage follows Beta(n + 1 - r, r). Ties can only raise it.
    """
    distributions = [np.ones(1)]
    for n_calibration, n_test in parts:
        total, counts = n_calibration + 1, np.arange(n_test + 1)
        # Smoothing falls between two ranks, and the one that covers less is the safe guess.
        rank = int(misses_allowed(np.array(n_calibration), significance)) + smoothed
        if rank in (0, total):
            distributions.append(1.0 * (counts == (0 if rank else n_test)))
        else:
            distributions.append(stats.betabinom.pmf(counts, n_test, total - rank, rank))
    return np.maximum(reduce(signal.convolve, distributions), 0)


def mean_shortfall_p_value(parts: Iterable[tuple[int, int]], shortfall: float) -> float:
    """Hoeffding's bound on a mean of shares falling so far short, for want of an exact law."""
    sizes = np.array(list(parts), dtype=np.float64).reshape(-1, 2)
    weights = sizes[:, 1] / sizes[:, 1].sum()
    spread = (weights**2 / (sizes[:, 0] + 1)).sum() + 1 / sizes[:, 1].sum()
    return float(np.exp(-2 * max(shortfall, 0) ** 2 / spread))


def interval(successes: float, rows: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval."""
    failures = rows - successes
    low = stats.beta.ppf(0.025, successes, failures + 1) if successes > 0 else 0
    high = stats.beta.ppf(0.975, successes + 1, failures) if failures > 0 else 1
    return float(low), float(high)
