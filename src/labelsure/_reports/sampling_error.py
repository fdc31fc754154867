"""How far coverage, or a mean loss, on test rows strays from its level by chance alone."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import attrs
import numpy as np
from scipy import signal
from scipy.special import betaincinv
from scipy.stats import betabinom

from labelsure._calibration.curves import binomial, ratio_p_value
from labelsure._calibration.scores import misses_allowed
from labelsure._tables.shapes import Floats

_POWER_80, _ONE_SIDED_95, _BETTING_95 = 0.84, 1.645, 2.448  # Standard errors.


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


class Margin(NamedTuple):
    """How a mean loss compares with the level plus a margin."""

    is_within: bool  # Shown at 95%.
    chance_if_within: float  # Of losing this much.
    rows_needed: int  # To settle it, four times in five.

    @classmethod
    def of(cls, losses: Floats, level: float, margin: float, is_binary: bool) -> "Margin":
        n_rows, limit, mean = len(losses), level + margin, float(losses.mean())
        if limit >= 1:
            return cls(True, 1.0, 0)
        shuffled = np.random.default_rng(0).permutation(losses)
        p_value = (
            binomial(losses.sum(), n_rows, limit)
            if is_binary
            else ratio_p_value(shuffled, np.ones(n_rows), limit, 0.05)
        )
        beyond = ShortfallTest([(0, n_rows)], limit, False, False, True, is_binary)
        variance = level * (1 - level) if is_binary or n_rows < 200 else float(losses.var())
        spread = ((_ONE_SIDED_95 if is_binary else _BETTING_95) + _POWER_80) ** 2 * variance
        # A few rows say little about the true loss, so it is first taken to be at its level.
        gap = margin if n_rows < spread / margin**2 else max(abs(limit - mean), margin / 10)
        needed = max(round(spread / gap**2), 2 * n_rows)
        return cls(bool(p_value <= 0.05), beyond.p_value(n_rows - float(losses.sum())), needed)


def interval(successes: Any, rows: Any) -> tuple[Floats, Floats]:
    """Clopper and Pearson's 95% interval."""
    failures = rows - successes
    low = np.where(successes > 0, betaincinv(successes, failures + 1, 0.025), 0)
    return low, np.where(failures > 0, betaincinv(successes + 1, failures, 0.975), 1)
