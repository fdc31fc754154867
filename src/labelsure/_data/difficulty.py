"""How hard rows are: their bands, and their mix, which shows when only some were given labels."""

from collections.abc import Mapping
from typing import TypeAlias

import attrs
import numpy as np
from scipy.special import entr
from scipy.stats import betabinom

from labelsure._data.keys import Keys
from labelsure._runtime.stored import stored
from labelsure._tables.cells import in_blocks, packed
from labelsure._tables.shapes import Cells, Floats, Ints

_MOST_ROWS = 1024
QUANTILE_SHARES = np.array([0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9])
_ENDS = "easy", "hard"
_PLAINLY_FEWER = 2.5
_FAIR_REFUSED = 0.01
_TIE = 1e-5


@stored("spread", "edges", "counts", "n_rows")
@attrs.frozen(eq=False)
class Spread:
    """How hard `n_rows` rows were by one figure: `counts` of them were at most `edges`.

    Both have a line for each end, and for the hard end the figure is negated.
    """

    edges: Floats
    counts: Ints
    n_rows: int

    @classmethod
    def of(cls, hardness: Floats) -> "Spread":
        ends = _from_both_ends(hardness)
        edges = np.array([own[(QUANTILE_SHARES * len(own)).astype(int)] for own in ends])
        # Rows that tie stay on one side, and no row's exact figure is kept.
        edges = (edges + 1e-5 * np.abs(edges)).astype(np.float32).astype(np.float64)
        counts = [own.searchsorted(at, "right") for own, at in zip(ends, edges, strict=True)]
        return cls(edges, np.array(counts), len(hardness))

    def lacking(self, hardness: Floats, chance: float) -> str | None:
        """The end of which these rows have plainly fewer. Fair rows show one with that chance."""
        n_rows, ends = len(hardness), _from_both_ends(hardness)
        for end, ranked, edges, usual in zip(_ENDS, ends, self.edges, self.counts, strict=True):
            counts = ranked.searchsorted(edges, "right")
            if (is_few := _PLAINLY_FEWER * counts * self.n_rows < usual * n_rows).any():
                # The exact law of a fair sample's count, below an order statistic of another.
                law = n_rows, usual[is_few], self.n_rows + 1 - usual[is_few]
                if betabinom.cdf(counts[is_few], *law).min() < chance / self.edges.size:
                    return end
        return None


def _from_both_ends(hardness: Floats) -> tuple[Floats, Floats]:
    return (ranked := np.sort(hardness).clip(-1e30, 1e30)), -ranked[::-1]


Mix: TypeAlias = Mapping[str, Spread]


def hardness_of(proba: Cells) -> dict[str, Floats]:
    """For evenly spaced rows, the figures by which people choose the rows to look at."""

    def of_block(block: Cells) -> Floats:
        p = np.ascontiguousarray(packed(block).T)  # Maxima of short rows are slow.
        variances = p * (1 - p)
        return np.column_stack([variances.sum(axis=0), variances.max(axis=0), -p.max(axis=0)])

    figures = in_blocks(of_block, proba[:: 1 + proba.shape[0] // _MOST_ROWS])
    return dict(zip(["all labels", "least sure", "likeliest"], figures.T, strict=True))


def selection_bias_test(usual: Mix, hardness: Mapping[str, Floats]) -> str | None:
    """Why the rows are no fair sample, in words. At most 1 fair sample in 100 is told so."""
    shared = [name for name in usual if name in hardness]
    for name in shared:
        if end := usual[name].lacking(hardness[name], _FAIR_REFUSED / len(shared)):
            return (
                f"are no fair sample: they have far fewer {end} rows than usual, as when only the "
                f"{'reviewed' if end == 'easy' else 'accepted'} rows get labels. Use rows that "
                "were drawn at random, as a policy's spot checks are. If these were, the data has "
                "changed: say so with fair_sample=True (--fair-sample)."
            )
    return None


def entropies(proba: Cells) -> Floats:
    """The sum over a row's labels, in nats."""
    return np.asarray(
        in_blocks(lambda block: (entr(p := packed(block)) + entr(1 - p)).sum(1), proba)
    )


def band_edges(proba: Cells, n_bands: int) -> Floats:
    """Edges lie in the gaps between rows, so rows that tie share a band, and bands may be fewer."""
    ranked = np.sort(entropies(proba))
    gaps = np.flatnonzero(np.diff(ranked) > _TIE * ranked[1:]) + 1
    if not len(gaps):
        return np.empty(0)
    wanted = np.arange(1, n_bands) * len(ranked) / n_bands
    nearest = np.unique(gaps[np.searchsorted((gaps[:-1] + gaps[1:]) / 2, wanted)])
    return np.asarray((ranked[nearest - 1] + ranked[nearest]) / 2)


def band_names(edges: Floats) -> list[str]:
    n_bands = len(edges) + 1
    return [f"difficulty {band + 1} of {n_bands}" for band in range(n_bands)]


def bands_of(proba: Cells, edges: Floats) -> Keys:
    """Ranges of entropy, from the easiest to the hardest."""
    index = np.searchsorted(edges, entropies(proba))
    return Keys(tuple(band_names(edges)), index).take(np.arange(len(index)))
