"""The test by betting, for a total over a fixed set of rows that are drawn without replacement.

Each of M rows has a fixed *gain*, which is seen when the row is drawn. The rows are drawn in a
uniformly random order, and that order is the only chance that there is. The null hypothesis is

    H0: the gains of all M rows add up to less than `needed`.

After t draws, H0 says that the mean gain of the rows still unseen is below

    break_even[t] = (needed - the first t gains) / (M - t),

and that mean is the expectation of the next draw. So if each bet depends only on earlier draws,

    wealth[t + 1] = wealth[t] * (1 + bet[t] * (gain[t] - break_even[t]))

is a nonnegative supermartingale under H0. By Ville's inequality it ever reaches 1 / alpha with a
chance of at most alpha, so the draws may stop at any time (Waudby-Smith and Ramdas, 2020).

Tables here are (steps, draws): each step of a path has its own gains, and its own hypothesis.
"""

import math
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._stats.betting import MOST_AT_STAKE
from labelsure._tables.shapes import Bools, Floats


class Standing(NamedTuple):
    """Where each step's test stands. Each field is (steps,)."""

    is_rejected: Bools
    log_wealth: Floats
    # The rest are estimates, which only plan the work: of the next draw's gain over the break-even,
    # of its variance, and the highest bet that would be placed on it.
    margins: Floats
    variances: Floats
    bets: Floats


@attrs.frozen
class FinitePopulationTest:
    """`stake` is the bet that suits `n_planned` draws. Both are fixed before the first draw."""

    n_rows: int
    needed: float
    alpha: float
    stake: float
    n_planned: int

    def standing(self, gains: Floats, worst_losses: Floats) -> Standing:
        """After these draws, of which there is at least one, and not every row.

        `worst_losses` is (steps,). A gain below minus that counts as just so low.
        """
        worst_losses = worst_losses[:, np.newaxis]
        gains = np.maximum(gains, -worst_losses)

        # Column t of these holds what is known before draw t. The last is for the next draw.
        n_drawn = np.arange(gains.shape[1] + 1)
        gains_so_far = np.pad(np.cumsum(gains, axis=1), ((0, 0), (1, 0)))
        break_even = (self.needed - gains_so_far) / (self.n_rows - n_drawn)
        bets = np.minimum(self._wanted_bets(n_drawn), largest_bets(worst_losses + break_even))

        log_factors = np.log1p(bets[:, :-1] * (gains - break_even[:, :-1]))
        log_wealth = np.cumsum(log_factors, axis=1)
        has_won = log_wealth.max(axis=1) >= -math.log(self.alpha)
        # Even if every unseen row were as bad as can be, the total would be reached.
        is_certain = break_even[:, -1] <= -worst_losses[:, 0]
        return Standing(
            is_rejected=has_won | is_certain,
            log_wealth=log_wealth[:, -1],
            margins=gains.mean(axis=1) - break_even[:, -1],
            variances=gains.var(axis=1),
            bets=bets[:, -1],
        )

    def _wanted_bets(self, n_drawn: Floats) -> Floats:
        # A surplus is spread over ever fewer unseen rows, so the edge in each draw grows.
        growing_edge = self.n_rows / (self.n_rows - n_drawn)
        # If the test outlasts its plan, the edge must be smaller than was thought.
        caution = np.sqrt(self.n_planned / np.maximum(n_drawn, self.n_planned))
        return np.asarray(self.stake * growing_edge * caution)


def largest_bets(worst_shortfalls: Floats) -> Floats:
    """The bets that lose `MOST_AT_STAKE` of the wealth on the worst draw. They may be infinite."""
    with np.errstate(divide="ignore"):
        return np.asarray(MOST_AT_STAKE / np.maximum(worst_shortfalls, 0))


def stake_for(n_draws: float, n_rows: int, variance: float, alpha: float) -> float:
    """The bet that needs the least edge to win within so many draws."""
    n_as_if_replaced = n_draws * n_rows / max(n_rows - n_draws, 1)
    return math.sqrt(-2 * math.log(alpha) / (n_as_if_replaced * variance))


def draws_to_reject(standing: Standing, n_unseen: int, alpha: float) -> Floats:
    """An estimate of the further draws after which each step's null hypothesis is rejected."""
    margins = np.maximum(standing.margins, 0)
    mean_squares = standing.variances + margins**2 + np.finfo(float).tiny
    bets = np.minimum(standing.bets, margins / mean_squares)
    # The log of the wealth grows by about this much in each draw.
    growth = bets * margins - bets**2 * mean_squares / 2
    still_to_win = np.maximum(-math.log(alpha) - standing.log_wealth, np.finfo(float).eps)

    # With replacement it would take n = still_to_win / growth, and without it n / (1 + n / unseen).
    n_draws = still_to_win / (growth + still_to_win / n_unseen)
    return np.where(standing.is_rejected, 0, n_draws)
