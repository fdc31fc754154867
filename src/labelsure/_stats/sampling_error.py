"""How far coverage, or a mean loss, on test rows strays from its level by chance alone."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

import attrs
import numpy as np
from scipy import signal
from scipy.special import betaincinv, ndtri
from scipy.stats import betabinom

from labelsure._stats.curves import binomial
from labelsure._stats.ranks import misses_allowed
from labelsure._tables.shapes import Floats

DOUBT = 0.05
_POWER_80 = 0.84  # Standard errors.


def _summed(distributions: list[Floats]) -> Floats:
    return np.maximum(reduce(signal.convolve, distributions), 0)


def covered_distribution(
    parts: Iterable[tuple[float, int]], significance: float, smoothed: bool = False
) -> Floats:
    """The probability that 0, 1, 2, ... test rows are covered, if all rows are exchangeable.

    Each part is the number of calibration rows and of test rows in one stratum. With a threshold
    of rank r among n scores, coverage follows Beta(n + 1 - r, r). Ties can only raise it.
    """
    distributions = []
    for n_calibration, n_test in parts:
        total = n_calibration + 1
        # Smoothing falls between two ranks, and the one that covers less is the safe guess.
        rank = int(misses_allowed(np.array(n_calibration), significance)) + smoothed
        if rank in (0, total) or not n_calibration:
            covered = 0 if rank and n_calibration else n_test
            distributions.append(1.0 * (np.arange(n_test + 1) == covered))
        else:
            distributions.append(betabinom.pmf(np.arange(n_test + 1), n_test, total - rank, rank))
    return _summed(distributions)


@attrs.frozen(eq=False)
class ShortfallTest:
    """Whether the sum of 1 - loss over some test rows is too low. `parts` are as above.

    The luck of the calibration rows is allowed for, unless the promise is about `this_model`.
    """

    parts: Sequence[tuple[float, int]]
    significance: float
    by_rank: bool
    smoothed: bool
    this_model: bool = False
    is_binary: bool = False

    @cached_property
    def _cumulative(self) -> Floats:
        if self.this_model:
            n_rows = sum(n_test for _, n_test in self.parts)
            return binomial(np.arange(n_rows + 1), n_rows, 1 - self.significance)
        if self.by_rank:
            return covered_distribution(self.parts, self.significance, self.smoothed).cumsum()
        shares = np.array([1 - self.significance, self.significance])
        laws = [betabinom.pmf(np.arange(m + 1), m, *((n + 1) * shares)) for n, m in self.parts]
        return _summed(laws).cumsum()

    def p_value(self, successes: float) -> float:
        if self.by_rank or (self.this_model and self.is_binary):
            return min(1.0, float(self._cumulative[int(successes)]))
        # Losses of 0 and 1 vary most. Bentkus' bound, the least E(h - X)+ / (h - x), carries
        # their law over to any losses between.
        heights = np.arange(1, len(self._cumulative) + 1) - successes
        return float((self._cumulative.cumsum()[heights > 0] / heights[heights > 0]).min(initial=1))

    def detectable(self, bar: float) -> float:
        """The true mean at which four audits in five give a p-value below `bar`."""
        n_rows = len(self._cumulative) - 1
        passing = bisect_left(range(n_rows + 1), bar, key=self.p_value) / n_rows
        return max(0.0, passing - _POWER_80 * float(np.sqrt(passing * (1 - passing) / n_rows)))


def effective_sample_size(errors: Any, totals: Any) -> Floats:
    """How many independent events those of some units are worth (Korn and Graubard, 1998).

    The units, rows or groups, lie along the first axis. Few errors say little of how they cluster,
    so one more unit is taken to be wholly wrong. Units of one event are worth their number.
    """
    total = totals.sum(axis=0)
    rate, whole = (own.sum(axis=0) / np.maximum(total, 1) for own in (errors, totals * totals))
    scatter = (errors * errors).sum(axis=0) - 2 * rate * (errors * totals).sum(axis=0)
    scatter = scatter + rate**2 * whole * total + whole**2
    effect = scatter / np.maximum(rate * (1 - rate) * total + whole, 1)
    return np.asarray(total / np.maximum(effect.round(9), 1))


def interval(share: Any, events: Any) -> tuple[Floats, Floats]:
    """Clopper and Pearson's. Each end holds with 95% confidence."""
    successes, failures = share * events, (1 - share) * events
    low = np.where(successes > 0, betaincinv(successes, failures + 1, DOUBT), 0)
    return low, np.where(failures > 0, betaincinv(successes + 1, failures, 1 - DOUBT), 1)


def pass_mark(level: float, margin: float | None) -> float:
    """The error that the rows must rule out."""
    return level + (min(level, 1 - level) / 2 if margin is None else margin)


def events_needed(error: float, mark: float, power: float = 0.9) -> float:
    """For so many audits to tell this true error from the mark."""
    spreads = np.sqrt([own * (1 - own) for own in (min(mark, 1), error)])
    gap = abs(mark - error)
    return float((spreads @ ndtri([1 - DOUBT, power]) / gap) ** 2 + 1 / gap)
