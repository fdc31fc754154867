"""The exact test, for units that are each simply right or wrong."""

import math

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, betaincinv

from labelsure._tables.shapes import Floats, Ints


def binomial_p_value(n_errors: ArrayLike, n_counted: ArrayLike, level: ArrayLike) -> Floats:
    """The p-value of the null hypothesis that a counted unit errs with a chance above `level`.

    It is P(Binomial(n_counted, level) <= n_errors). The arguments broadcast. Which units count may
    be random, since given their number they are independent draws from those that would count.
    """
    n_trials = np.asarray(n_counted, dtype=np.int64)
    return np.asarray(bdtr(np.minimum(n_errors, n_trials), n_trials, level))


def rows_for_confidence(level: float, alpha: float) -> int:
    """The fewest units with which any test can pass: the n at which (1 - level)^n <= alpha."""
    return math.ceil(math.log(alpha) / math.log1p(-level))


def binomial_error_bound(n_errors: int, n_counted: int, alpha: float) -> float:
    """The lowest level at which `binomial_p_value` is at most alpha (Clopper and Pearson, 1934)."""
    n_right = n_counted - n_errors
    if n_right == 0:
        return 1.0
    return float(betaincinv(n_errors + 1, n_right, 1 - alpha))


@attrs.frozen(eq=False)
class BinomialTests:
    """At step k of a path, `errors[..., k]` of the `totals[..., k]` units that count are wrong."""

    errors: Floats | Ints
    totals: Floats | Ints
    level: float | Floats

    def n_rejected(self, start: int, stop: int, alpha: Floats) -> Ints:
        errors = self.errors[..., start:stop]
        totals = self.totals[..., start:stop]
        is_rejected = binomial_p_value(errors, totals, self.level) <= alpha[..., np.newaxis]
        is_in_run = np.logical_and.accumulate(is_rejected, axis=-1)
        return np.asarray(is_in_run.sum(axis=-1))

    def error_bound(self, step: int, alpha: float) -> float:
        """The lowest level at which this step would pass."""
        return binomial_error_bound(int(self.errors[step]), int(self.totals[step]), alpha)


@attrs.frozen(eq=False)
class OneMoreErrorTests:
    """Binomial tests along paths on which step k makes k errors among a fixed number of units.

    `totals` and `levels` have one entry for each path. The p-value rises with k, so bisection finds
    where a run ends, and no table of all steps is needed.
    """

    totals: Ints
    levels: Floats

    def n_rejected(self, start: int, stop: int, alpha: Floats) -> Ints:
        n_rejected = np.zeros_like(self.totals)
        for bit in reversed(range((stop - start).bit_length())):
            longer_run = np.minimum(n_rejected + (1 << bit), stop - start)
            last_step = start + longer_run - 1
            is_rejected = binomial_p_value(last_step, self.totals, self.levels) <= alpha
            n_rejected = np.where(is_rejected, longer_run, n_rejected)
        return n_rejected
