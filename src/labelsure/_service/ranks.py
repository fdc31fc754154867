"""Each new value's smoothed rank among the reference values and all values since."""

import attrs
import numpy as np

from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Floats, Ints

_CHUNK = 64
_EARLIER = np.tri(_CHUNK, k=-1, dtype=bool)[..., None]
_TIE = 1e-5  # The noise of single precision.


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

    def _tally(self, bins: Ints) -> Ints:
        n_summaries, n_bins = len(self.edges), self.edges.shape[1] + 1
        cells = (bins + n_bins * np.arange(n_summaries)).ravel()
        return np.bincount(cells, minlength=n_summaries * n_bins).reshape(n_summaries, n_bins)

    def add(self, stratum: str | None, values: Floats) -> None:
        self.counts[stratum] = self.counts.get(stratum, 0) + self._tally(self._binned(values))

    def among(self, stratum: str | None, values: Floats, draws: Floats) -> Floats:
        """The smoothed rank of each value among the counted ones. Nothing is added."""
        bins, summaries = self._binned(values), np.arange(len(self.edges))
        counts = self.counts.get(stratum, self._tally(bins[:0]))
        below, tied = (counts.cumsum(axis=1) - counts)[summaries, bins], counts[summaries, bins]
        return np.asarray((below + draws * (tied + 1)) / (counts[0].sum() + 1))

    def p_values(self, stratum: str | None, values: Floats, draws: Floats) -> Floats:
        """Add the values in turn. If all are exchangeable, these are independent and uniform."""
        bins, p_values = self._binned(values), np.empty(values.shape)
        counts, summaries = (
            self.counts.get(stratum, self._tally(bins[:0])),
            np.arange(bins.shape[1]),
        )
        for top in range(0, len(bins), _CHUNK):
            own = bins[rows := slice(top, top + _CHUNK)]
            earlier, totals = _EARLIER[: len(own), : len(own)], counts.cumsum(axis=1)
            tied = 1 + counts[summaries, own] + ((own == own[:, None]) & earlier).sum(1, np.int8)
            below = (totals - counts)[summaries, own] + ((own < own[:, None]) & earlier).sum(
                1, np.int8
            )
            p_values[rows] = (below + draws[rows] * tied) / (totals[0, -1] + 1 + np.c_[: len(own)])
            counts = counts + self._tally(own)
        self.counts[stratum] = counts
        return p_values
