"""The test of exchangeability: ranks as p-values, and martingales that bet on a shift of them.

Each summary of a new row is ranked among all earlier rows, with ties broken at random. On unchanged
data every rank is equally likely, so a bet on a shift is fair. By Ville's inequality, it then ever
multiplies its stake by k with a chance of at most 1 / k. The stake is spread over twelve kinds of
shift, and over every row at which one could have begun.
"""

import attrs
import numpy as np
from scipy.special import ndtri

from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Floats, Ints

_CHUNK = 64
_EARLIER = np.tri(_CHUNK, k=-1, dtype=bool)[..., None]
_TIE = 1e-5  # The noise of single precision.
# Most bets are that the p-values' normal scores have moved by so many standard deviations.
_SHIFTS = np.array([-1.5, -0.6, -0.25, -0.1, 0.1, 0.25, 0.6, 1.5])
# The others are that the lowest or highest tenth has emptied or filled: a rare label moves only it.
_TENTH = np.array([0.25, 2.0])
_OTHER_TENTHS = (10 - _TENTH) / 9
IS_RISE = np.concatenate([_SHIFTS > 0, _TENTH < 1, _TENTH > 1])
_FLAT_ROWS = 300
_MOST_CAPITAL = 1e200


@stored("ranks", "edges", "counts")
@attrs.frozen(eq=False)
class Ranks:
    """Values of s summaries, counted in bins for each stratum. So its size never grows.

    The (s, e) `edges` come from rows that are not ranked, so binned values stay exchangeable, and
    smoothing makes their ties harmless.
    """

    edges: Floats
    counts: dict[str | None, Ints] = attrs.Factory(dict)

    @classmethod
    def spanning(cls, values: Floats) -> "Ranks":
        """A bin for each of these (n, s) values, and one for each gap."""
        values = np.clip(values, -1e300, 1e300)
        margin = _TIE * np.abs(values) + 1e-300
        return cls(np.sort(np.vstack([values - margin, values + margin]).T))

    def _binned(self, values: Floats) -> Ints:
        columns = zip(self.edges, values.T, strict=True)
        return np.column_stack([e.searchsorted(column) for e, column in columns]).astype(np.int16)

    def _count(self, stratum: str | None, bins: Ints) -> None:
        n_summaries, n_bins = len(self.edges), self.edges.shape[1] + 1
        cells = (bins + n_bins * np.arange(n_summaries)).ravel()
        tally = np.bincount(cells, minlength=n_summaries * n_bins).reshape(n_summaries, n_bins)
        self.counts[stratum] = self.counts.get(stratum, 0) + tally

    def _placed(self, stratum: str | None, bins: Ints) -> tuple[Ints, Ints, int]:
        """How many counted values lie below each bin, how many in it, and how many there are."""
        if (counts := self.counts.get(stratum)) is None:
            counts = np.zeros((len(self.edges), self.edges.shape[1] + 1), dtype=np.int64)
        cells = np.arange(len(counts)), bins
        return (counts.cumsum(axis=1) - counts)[cells], counts[cells], counts[0].sum()

    def add(self, stratum: str | None, values: Floats) -> None:
        self._count(stratum, self._binned(values))

    def among(self, stratum: str | None, values: Floats, draws: Floats) -> Floats:
        """The smoothed rank of each value among the counted ones. Nothing is added."""
        below, tied, n_counted = self._placed(stratum, self._binned(values))
        return np.asarray((below + draws * (tied + 1)) / (n_counted + 1))

    def p_values(self, stratum: str | None, values: Floats, draws: Floats) -> Floats:
        """Add the values in turn. If all are exchangeable, these are independent and uniform."""
        bins, p_values = self._binned(values), np.empty(values.shape)
        for top in range(0, len(bins), _CHUNK):
            own = bins[rows := slice(top, top + _CHUNK)]
            below, tied, n_counted = self._placed(stratum, own)
            earlier = _EARLIER[: len(own), : len(own)]
            below += ((own < own[:, None]) & earlier).sum(1, np.int8)
            tied += ((own == own[:, None]) & earlier).sum(1, np.int8)
            p_values[rows] = (below + draws[rows] * (tied + 1)) / (
                n_counted + 1 + np.c_[: len(own)]
            )
            self._count(stratum, own)
        return p_values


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
