"""Confidence intervals for a share of events, which may cluster in units."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from labelsure._tables.shapes import Cells, Floats

# Each end of an interval is wrong with at most this chance.
ONE_SIDED_ALPHA = 0.05
# A design effect of 1 must not come out a rounding error above it.
_DIGITS_OF_DESIGN_EFFECT = 9


class Interval(NamedTuple):
    low: Floats
    high: Floats


def clopper_pearson(share: float | Floats, n_events: float | Floats) -> Interval:
    """Two one-sided bounds on a true share, each with 95% confidence (Clopper and Pearson, 1934).

    The arguments broadcast. `n_events` need not be whole, so it may be an `effective_sample_size`.
    """
    successes = share * n_events
    failures = (1 - share) * n_events
    low = betaincinv(successes, failures + 1, ONE_SIDED_ALPHA)
    high = betaincinv(successes + 1, failures, 1 - ONE_SIDED_ALPHA)
    return Interval(np.where(successes > 0, low, 0), np.where(failures > 0, high, 1))


def effective_sample_size(errors: Cells, totals: Cells) -> Floats:
    """How many independent events would say as much as these (Korn and Graubard, 1998).

    It is the number of events over the *design effect*: the variance of the units' errors, over
    what it would be if all events were independent. It is never more than the number of events,
    and equals that if each unit has one.

    Parameters
    ----------
    errors, totals : (units,) or (units, k), dense or sparse

    Returns
    -------
    float array of shape () or (k,)
    """
    n_events = totals.sum(axis=0)
    error_rate = errors.sum(axis=0) / np.maximum(n_events, 1)
    # The size of the unit to which a random event belongs.
    typical_size = (totals * totals).sum(axis=0) / np.maximum(n_events, 1)

    # The sum of (errors - error_rate * totals)^2, multiplied out so that tables stay sparse.
    clustered_variance = (
        (errors * errors).sum(axis=0)
        - 2 * error_rate * (errors * totals).sum(axis=0)
        + error_rate**2 * typical_size * n_events
    )
    independent_variance = error_rate * (1 - error_rate) * n_events

    # Few errors say little of how they cluster. So one more unit of the typical size is taken to
    # be wholly wrong, which adds to both.
    clustered_variance = clustered_variance + typical_size**2
    independent_variance = independent_variance + typical_size

    design_effect = clustered_variance / np.maximum(independent_variance, 1)
    design_effect = np.maximum(design_effect.round(_DIGITS_OF_DESIGN_EFFECT), 1)
    return np.asarray(n_events / design_effect)
