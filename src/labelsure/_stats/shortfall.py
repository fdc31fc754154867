"""The test by which test rows refute a promise.

    H0: the mean loss is at most the level

The statistic is the number of *successes*: the sum of 1 - loss over the test rows. Too few of them
reject H0. The burden of proof is the reverse of that in `fallback.py` and `non_inferiority.py`.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from labelsure._stats.binomial import binomial_p_value
from labelsure._stats.null_distributions import (
    StratumSize,
    covered_distribution,
    success_distribution,
)
from labelsure._tables.shapes import Floats

# The 80% quantile of the normal distribution. An effect that lies so many standard errors beyond a
# test's critical value is found four times in five.
Z_FOR_80_PERCENT_POWER = 0.84


@attrs.frozen(eq=False, kw_only=True)
class ShortfallTest:
    """The one-sided test of H0, for one promise on one set of test rows.

    Attributes
    ----------
    strata : the calibration rows and the test rows of each stratum
    level : the mean loss that is allowed
    is_about_this_model : bool
        Whether the promise is about the one model, as a promise with a confidence is. Otherwise it
        is on average over calibration rows, and the test allows for their luck too.
    by_rank : bool
        Whether a row's loss is 1 if its score passes a quantile of the calibration scores.
    is_smoothed : bool
        Whether ties in that rank are broken at random.
    is_binary : bool
        Whether every loss is 0 or 1.
    """

    strata: Sequence[StratumSize]
    level: float
    is_about_this_model: bool = False
    by_rank: bool = False
    is_smoothed: bool = False
    is_binary: bool = False

    @property
    def n_test(self) -> int:
        return sum(stratum.n_test for stratum in self.strata)

    @cached_property
    def _null_cdf(self) -> Floats:
        """P(successes <= k) for k = 0, ..., n_test, if losses are 0 or 1 with a mean of `level`."""
        if self.is_about_this_model:
            return binomial_p_value(np.arange(self.n_test + 1), self.n_test, 1 - self.level)
        if self.by_rank:
            return covered_distribution(self.strata, self.level, self.is_smoothed).cumsum()
        return success_distribution(self.strata, self.level).cumsum()

    def p_value(self, successes: float) -> float:
        """The probability under H0 of so few successes, or else an upper bound on it."""
        is_exact = self.by_rank or (self.is_about_this_model and self.is_binary)
        if is_exact:
            return min(1.0, float(self._null_cdf[int(successes)]))
        return _bentkus_bound(self._null_cdf, successes)

    def detectable_rate(self, alpha: float) -> float:
        """The true rate of success at which four tests in five have a p-value below `alpha`."""
        n_test = self.n_test
        fewest_not_rejected = bisect_left(range(n_test + 1), alpha, key=self.p_value)
        critical_rate = fewest_not_rejected / n_test
        standard_error = math.sqrt(critical_rate * (1 - critical_rate) / n_test)
        return max(0.0, critical_rate - Z_FOR_80_PERCENT_POWER * standard_error)


def _bentkus_bound(binary_cdf: Floats, successes: float) -> float:
    """An upper bound on P(S <= successes), for losses anywhere from 0 to 1 (Bentkus, 2004).

    Among losses with one mean, those of 0 and 1 vary most. So if X is the number of successes with
    such losses, then for every h above x, P(S <= x) <= E(h - X)+ / (h - x). This is the least of
    those bounds over whole h.
    """
    hinges = np.arange(1, len(binary_cdf) + 1)
    expected_deficits = binary_cdf.cumsum()  # E(h - X)+ is the sum of P(X <= k) over k < h.
    is_above = hinges > successes
    bounds = expected_deficits[is_above] / (hinges[is_above] - successes)
    return float(bounds.min(initial=1))
