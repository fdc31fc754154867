"""The chance that a test will pass on another sample. Nothing here bears on a guarantee.

These estimates choose where tests start and which scorer to use, and give forecasts and advice.
"""

import math

import numpy as np
from scipy.special import ndtri

from labelsure._stats.counts import Moments
from labelsure._tables.shapes import Floats

# Real tests need this much more margin than the z-test, whose counts are endless and normal.
_MARGIN_OVER_Z_TEST = 1.1
# Even a sample with no error leaves room for some. Jeffreys' prior adds a half.
_UNSEEN_ERRORS = 0.5
# A z at which a pass is too rare to count on, even for deciding to try.
_HOPELESS = -3.0


def pass_scores(
    moments: Moments, level: float, ceiling: float, scale: float, alpha: float
) -> Floats:
    """For each step, the z with Phi(z) = the chance to pass on `scale` times as many other units.

    The test passes if the sum of the gains, `level * total - error`, is large enough. That sum is
    taken to be normal. Its variance has two parts: the luck of the other units, and that of these,
    from which its mean is estimated. The binomial test has a `ceiling` of 1.
    """
    gains = level * moments.totals - moments.errors - _UNSEEN_ERRORS
    squared_gains = (
        level**2 * moments.totals_squared
        - 2 * level * moments.errors_by_totals
        + moments.errors_squared
    )
    variance = np.maximum(squared_gains, 0) + _UNSEEN_ERRORS

    needed_against_luck = _MARGIN_OVER_Z_TEST * -ndtri(alpha) * np.sqrt(scale * variance)
    # With no error at all, the largest bets still need this gain to reach 1 / alpha.
    needed_with_no_error = ceiling * (1 - level) * math.log(1 / alpha)
    needed = np.hypot(needed_against_luck, needed_with_no_error)

    scores = (scale * gains - needed) / np.sqrt(variance * (scale + scale**2))
    # No luck helps a step that counts too little to pass even with no error.
    most_gain = scale * level * (moments.totals + np.sqrt(moments.totals_squared) + 1)
    counts_too_little = most_gain < needed_with_no_error
    return np.asarray(np.where(counts_too_little, np.minimum(scores, _HOPELESS), scores))
