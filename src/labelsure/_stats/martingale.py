"""The test of exchangeability: martingales that bet on a shift of conformal p-values.

    H0: the reference rows and the new rows are exchangeable.

Under H0, the p-values p[1], p[2], ... (`stream_ranks.py`) are independent and uniform. A *bet*
is a function f >= 0 whose mean on (0, 1) is 1. A stake on it from row s on grows by the factor
f(p[s]) * ... * f(p[n]), which is a martingale with mean 1. Neither the kind of change nor its
first row is known, so a capital of 1 is spread over twelve bets and over all starting rows:

    M[n] = unspent(n) + mean over f of: sum over s <= n of: stake[s] * f(p[s]) * ... * f(p[n])
    stake[s] = unspent(s - 1) - unspent(s)

M is a nonnegative martingale that starts at 1. By Ville's inequality, it ever reaches 1 / alpha
with a chance of at most alpha, however long the stream is.

Source: Vovk, Nouretdinov and Gammerman, 2003, "Testing exchangeability on-line".
"""

import attrs
import numpy as np
from scipy.special import ndtri

from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Floats, Ints

# Eight bets are that the p-values' normal scores have moved by so many standard deviations.
_SHIFTS = np.array([-1.5, -0.6, -0.25, -0.1, 0.1, 0.25, 0.6, 1.5])
# Four are that the lowest or the highest tenth has emptied or filled, to this density. A change
# in a rare label moves nothing else.
_DENSITIES_IN_TAIL = np.array([0.25, 2.0])
# The other nine tenths make up for it, so that the mean is 1.
_DENSITIES_ELSEWHERE = (10 - _DENSITIES_IN_TAIL) / 9
# Whether each bet wins when values rise: the shifts, the lowest tenth, and the highest tenth.
IS_RISE = np.concatenate([_SHIFTS > 0, _DENSITIES_IN_TAIL < 1, _DENSITIES_IN_TAIL > 1])
_N_BETS = len(IS_RISE)

# It keeps the normal scores finite.
_LEAST_P_VALUE = 1e-15
# About so many first rows get nearly equal stakes. Later ones get less and less.
_ROWS_OF_EQUAL_STAKE = 300


def payoffs(p_values: Floats) -> Floats:
    """f(p) for each bet f, along a new last axis. Each has a mean of 1 if p is uniform.

    The bet on a shift d is the likelihood ratio exp(d * z - d^2 / 2) of the normal score z of p.
    The bet on a tail is a density with one step, at 0.1 or at 0.9.
    """
    p_values = np.clip(p_values, _LEAST_P_VALUE, 1 - _LEAST_P_VALUE)
    normal_scores = ndtri(p_values)

    # The bets are the first axis in memory, since numpy is slow along a short last one.
    factors = np.empty((_N_BETS, *p_values.shape))
    for bet, shift in enumerate(_SHIFTS):
        np.exp(normal_scores * shift - shift**2 / 2, out=factors[bet])

    bet = len(_SHIFTS)
    for is_in_tail in (p_values < 0.1, p_values > 0.9):
        for in_tail, elsewhere in zip(_DENSITIES_IN_TAIL, _DENSITIES_ELSEWHERE, strict=True):
            factors[bet] = np.where(is_in_tail, in_tail, elsewhere)
            bet += 1
    return np.moveaxis(factors, 0, -1)


def unspent(n_rows: Ints | int) -> Floats:
    """The share of the capital that is kept for starts after so many rows.

    It falls from 1 as 1 / log(n), so slowly that even a very late change finds a useful stake.
    """
    return np.asarray(np.log(_ROWS_OF_EQUAL_STAKE) / np.log(_ROWS_OF_EQUAL_STAKE + n_rows))


@stored("martingales", "capital", "n_rows", runs="best_growth", starts="best_starts")
@attrs.frozen(eq=False)
class Martingales:
    """The state of one martingale for each summary, after `n_rows` rows.

    Attributes
    ----------
    capital : (summaries, bets)
        What the stakes placed so far are worth: the sum over s in the module's formula.
    best_growth, best_starts : (summaries, bets)
        The largest factor by which a single stake has grown, and the number of the row at which
        it was placed. They estimate when a change began, and are no part of the test.
    """

    capital: Floats
    best_growth: Floats
    best_starts: Ints
    n_rows: int

    @classmethod
    def fresh(cls, n_summaries: int) -> "Martingales":
        shape = (n_summaries, _N_BETS)
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(shape, dtype=np.int64), n_rows=0)

    def after(self, p_values: Floats, row_numbers: Ints) -> tuple["Martingales", Floats]:
        """The state after more rows, and M after each of them.

        `p_values` and M are (rows, summaries), and `row_numbers` is (rows,).
        """
        from labelsure._stats.stream_kernels import bet_in_turn  # It starts the compiler.

        n_rows = self.n_rows + len(p_values)
        kept = unspent(np.arange(self.n_rows, n_rows + 1))
        stakes = -np.diff(kept)

        state = Martingales(
            self.capital.copy(), self.best_growth.copy(), self.best_starts.copy(), n_rows
        )
        mean_capital = bet_in_turn(
            np.ascontiguousarray(payoffs(p_values)),
            stakes,
            np.ascontiguousarray(row_numbers, dtype=np.int64),
            state.capital,
            state.best_growth,
            state.best_starts,
        )
        return state, mean_capital + kept[1:, None]
