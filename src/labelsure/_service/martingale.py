"""Test martingales that bet on a shift of uniform p-values, starting at any row."""

import attrs
import numpy as np
from scipy.special import ndtri

from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.stored import stored

# Each bet is that the p-values' normal scores have moved by so many standard deviations.
SHIFTS = np.array([-1.5, -0.6, -0.25, -0.1, 0.1, 0.25, 0.6, 1.5])
_FLAT_ROWS = 300
_MOST_CAPITAL = 1e200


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
        shape = (n_summaries, len(SHIFTS))
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(shape, dtype=np.int64), 0)

    def after(self, p_values: Floats, numbers: Ints) -> tuple["Martingales", Floats]:
        """The next state, and the (n, summaries) values on the way. `numbers` name the rows.

        Row by row, so that no split into batches can change a bit.
        """
        scores = ndtri(np.clip(p_values, 1e-15, 1 - 1e-15))
        factors = np.exp(scores[..., None] * SHIFTS - SHIFTS**2 / 2)
        left = unspent(self.n_rows + np.arange(len(scores) + 1))
        capital, runs, starts = self.capital, self.runs, self.starts.copy()
        for factor, stake, number in zip(factors, -np.diff(left), numbers.tolist(), strict=True):
            starts[runs <= 1] = number
            runs = np.minimum(np.maximum(runs, 1), _MOST_CAPITAL) * factor
            factor *= np.minimum(capital + stake, _MOST_CAPITAL)
            capital = factor
        state = Martingales(capital.copy(), runs, starts, self.n_rows + len(scores))
        return state, factors.mean(axis=2) + left[1:, None]
