"""Conformal p-values for a stream: the smoothed rank of each value among all earlier ones.

If `n` values came before, of which `below` are smaller and `tied` are equal, then

    p = (below + u * (tied + 1)) / (n + 1),    with u uniform on (0, 1).

Under the null hypothesis that the values are exchangeable, the p-values of successive rows are
independent and uniform (Vovk, Nouretdinov and Gammerman, 2003). `martingale.py` bets against that.
"""

import attrs
import numpy as np

from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Floats, Ints

# Values that differ by less than this share are tied: it is the noise of single precision.
_TIE_MARGIN = 1e-5
# These keep the edges finite, and give the value 0 a bin too.
_LARGEST_VALUE = 1e300
_LEAST_MARGIN = 1e-300


@stored("ranks", "edges", "counts")
@attrs.frozen(eq=False)
class Ranks:
    """The values of some summaries so far, counted in bins so that the state never grows.

    The edges come from rows that are not ranked. So binned values stay exchangeable, and the
    smoothing makes the ties within a bin harmless.

    Attributes
    ----------
    edges : (summaries, bins - 1), each row sorted
    counts : dict
        For each stratum, a (summaries, bins) array. It is replaced, and never changed in place.
    """

    edges: Floats
    counts: dict[str | None, Ints] = attrs.Factory(dict)

    @classmethod
    def spanning(cls, values: Floats) -> "Ranks":
        """Empty bins: one around each of these (rows, summaries) values, and one in each gap."""
        values = np.clip(values, -_LARGEST_VALUE, _LARGEST_VALUE)
        margins = _TIE_MARGIN * np.abs(values) + _LEAST_MARGIN
        edges = np.vstack([values - margins, values + margins])
        return cls(np.sort(edges.T))

    @property
    def n_rows(self) -> int:
        """The number of rows counted, in all strata."""
        return sum(int(counts[0].sum()) for counts in self.counts.values())

    def copy(self) -> "Ranks":
        return Ranks(self.edges, dict(self.counts))

    def add(self, stratum: str | None, values: Floats) -> None:
        """Count these (rows, summaries) values."""
        counts = self._copy_of_counts(stratum)
        n_bins = counts.shape[1]
        for summary, bins in enumerate(self._bins_of(values).T):
            counts[summary] += np.bincount(bins, minlength=n_bins)
        self.counts[stratum] = counts

    def among(self, stratum: str | None, values: Floats, draws: Floats) -> Floats:
        """The smoothed rank of each value among the counted ones. Nothing is added.

        `values`, the uniform `draws` and the result are all (rows, summaries).
        """
        counts = self._copy_of_counts(stratum)
        counts_below = counts.cumsum(axis=1) - counts
        summaries = np.arange(len(counts))
        bins = self._bins_of(values)
        below = counts_below[summaries, bins]
        tied = counts[summaries, bins]
        n_counted = counts[0].sum()
        return np.asarray((below + draws * (tied + 1)) / (n_counted + 1))

    def p_values(self, stratum: str | None, values: Floats, draws: Floats) -> Floats:
        """Rank each row and then count it, so that it is among the earlier rows of the next.

        `values`, the uniform `draws` and the result are all (rows, summaries).
        """
        from labelsure._stats.stream_kernels import rank_in_turn  # It starts the compiler.

        counts = self._copy_of_counts(stratum)
        draws = np.ascontiguousarray(draws, dtype=np.float64)
        p_values = rank_in_turn(self._bins_of(values), draws, counts)
        self.counts[stratum] = counts
        return p_values

    def _copy_of_counts(self, stratum: str | None) -> Ints:
        if stratum in self.counts:
            return np.array(self.counts[stratum], dtype=np.int64, order="C")
        n_summaries, n_edges = self.edges.shape
        return np.zeros((n_summaries, n_edges + 1), dtype=np.int64)

    def _bins_of(self, values: Floats) -> Ints:
        from labelsure._stats.stream_kernels import n_edges_below  # It starts the compiler.

        edges = np.ascontiguousarray(self.edges, dtype=np.float64)
        return n_edges_below(edges, np.ascontiguousarray(values, dtype=np.float64))
