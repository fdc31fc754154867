"""What p-value to expect of a test on another sample. Nothing here bears on a guarantee.

These estimates choose where tests start and which scorer to use, and give forecasts and advice.
"""

import numpy as np
from scipy.special import betainc

from labelsure._stats.betting import largest_bet
from labelsure._stats.counts import Moments
from labelsure._tables.shapes import Floats

# The p-value follows the wealth's peak, which is on average somewhat above its last value.
_PEAK_OVER_FINAL = 1.15
# A level of 1 would leave no loss for the largest bet to be measured by.
_HIGHEST_LEVEL = 1 - 1e-9


def expected_binomial_log_p(moments: Moments, level: float, scale: float) -> Floats:
    """(draws, steps): the log of the binomial p-value, with `scale` times these counts."""
    n_errors = scale * moments.errors
    n_right = np.maximum(scale * moments.totals - n_errors, 1e-9)
    # The binomial distribution function, in a form that takes counts which are not whole.
    p_values = betainc(n_right, n_errors + 1, 1 - level)
    return np.asarray(np.log(np.maximum(p_values, 1e-300)))


def expected_betting_log_p(moments: Moments, level: float, ceiling: float, scale: float) -> Floats:
    """(draws, steps): the log of the betting p-value, with `scale` times these units.

    To second order, a constant bet b gives a log wealth of b * sum(gain) - b^2 * sum(gain^2) / 2.
    It takes the b that makes this largest, within the limit that the ceiling sets.
    """
    gains = level * moments.totals - moments.errors
    squared_gains = (
        level**2 * moments.totals_squared
        - 2 * level * moments.errors_by_totals
        + moments.errors_squared
    )
    best_bet = gains / np.maximum(squared_gains, 1e-12)
    bet = np.clip(best_bet, 0, largest_bet(min(level, _HIGHEST_LEVEL), ceiling))
    log_wealth = scale * (bet * gains - bet**2 * squared_gains / 2)
    return np.asarray(-_PEAK_OVER_FINAL * log_wealth)


def bootstrap_weights(n_draws: int, n_units: int, scale: float, seed: int) -> Floats:
    """(draws, units) weights under which a sample strays as far as another may from it.

    The other sample has `scale` times the units. The weights of the first draw are all 1.
    """
    # A variance of 1 is the bootstrap's, for this sample's own luck. The rest is the other's.
    variance = 1 + 0.5 / max(scale, 0.5)
    rng = np.random.default_rng(seed)
    weights = rng.gamma(1 / variance, variance, (n_draws, n_units))
    weights[0] = 1
    return weights
