"""Test martingales that bet on a shift of uniform p-values, starting at any row."""

import attrs
import numpy as np
from scipy.special import ndtri

from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Floats, Ints

# Most bets are that the p-values' normal scores have moved by so many standard deviations.
_SHIFTS = np.array([-1.5, -0.6, -0.25, -0.1, 0.1, 0.25, 0.6, 1.5])
# The others are that the lowest or highest tenth has emptied or filled: a rare label moves only it.
_TENTH = np.array([0.25, 2.0])
_OTHER_TENTHS = (10 - _TENTH) / 9
IS_RISE = np.concatenate([_SHIFTS > 0, _TENTH < 1, _TENTH > 1])
_FLAT_ROWS = 300
_MOST_CAPITAL = 1e200


def payoffs(p_values: Floats) -> Floats:
    """What each bet multiplies its stake by, along a new last axis: 1 on average."""
    p = np.clip(p_values, 1e-15, 1 - 1e-15)[..., None]
    tails = [np.where(is_in, _TENTH, _OTHER_TENTHS) for is_in in (p < 0.1, p > 0.9)]
    return np.concatenate([np.exp(ndtri(p) * _SHIFTS - _SHIFTS**2 / 2), *tails], axis=-1)


def unspent(n_rows: Ints | int) -> Floats:
    """The share of the capital kept for later starts. It falls so slowly that none is too late."""
    return np.asarray(np.log(_FLAT_ROWS) / np.log(_FLAT_ROWS + n_rows))


@stored("martingales", "capital", "runs", "starts", "n_rows")
@attrs.frozen(eq=False)
class Martingales:
    """One per summary, mixed over bets and starting rows. The arrays are (summaries, bets).

    `capital` is that of the bets begun so far. The best single run of each began at `starts`, and
    has multiplied its stake by `runs`.
    """

    capital: Floats
    runs: Floats
    starts: Ints
    n_rows: int

    @classmethod
    def fresh(cls, n_summaries: int) -> "Martingales":
        shape = (n_summaries, len(IS_RISE))
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(shape, dtype=np.int64), 0)

    def after(self, p_values: Floats, numbers: Ints) -> tuple["Martingales", Floats]:
        """The next state, and the (n, summaries) values on the way. `numbers` name the rows.

        Row by row, so that no split into batches can change a bit.
        """
        factors = payoffs(p_values)
        left = unspent(self.n_rows + np.arange(len(factors) + 1))
        capital, runs, starts = self.capital, self.runs, self.starts.copy()
        for factor, stake, number in zip(factors, -np.diff(left), numbers.tolist(), strict=True):
            starts[runs <= 1] = number
            runs = np.minimum(np.maximum(runs, 1), _MOST_CAPITAL) * factor
            factor *= np.minimum(capital + stake, _MOST_CAPITAL)
            capital = factor
        state = Martingales(capital.copy(), runs, starts, self.n_rows + len(factors))
        return state, factors.mean(axis=2) + left[1:, None]
