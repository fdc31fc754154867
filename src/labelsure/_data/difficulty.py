"""How hard rows are: their bands, and their mix, which shows when only some were given labels."""

from collections.abc import Mapping
from typing import TypeAlias

import attrs
import numpy as np
from scipy.special import entr
from scipy.stats import betabinom

from labelsure._data.keys import Keys
from labelsure._runtime.options import option
from labelsure._runtime.stored import stored
from labelsure._tables.cells import in_blocks, padded_rows
from labelsure._tables.shapes import Cells, Floats, Ints

_MOST_ROWS = 1024  # So many show a mix well enough.
# They are closest near the end, since that is where rows go missing.
QUANTILE_SHARES = np.array([0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9])
_ENDS = "easy", "hard"
_PLAINLY_FEWER = 2.5  # Data may drift a little, so only so many times fewer rows count.
_FAIR_REFUSED = 0.01  # The chance of refusing a fair sample, which all the tests share.
_TIE = 1e-5  # Figures that differ by less than this share may differ only by rounding.
_LARGEST = 1e30  # It stands for infinity, in single precision.


@stored("spread", "edges", "counts", "n_rows")
@attrs.frozen(eq=False)
class Spread:
    """How hard `n_rows` rows were by one figure: `counts` of them were at most `edges`.

    Both are (2, quantiles), with a line for the easy end and one for the hard end. For the hard
    end the figure is negated.
    """

    edges: Floats
    counts: Ints
    n_rows: int

    @classmethod
    def of(cls, hardness: Floats) -> "Spread":
        ranks = (QUANTILE_SHARES * len(hardness)).astype(int)
        edges = []
        counts = []
        for ranked in _from_both_ends(hardness):
            quantiles = ranked[ranks]
            # Rows that tie stay on one side, and no row's exact figure is kept.
            raised = quantiles + _TIE * np.abs(quantiles)
            blurred = raised.astype(np.float32).astype(np.float64)
            edges.append(blurred)
            counts.append(ranked.searchsorted(blurred, "right"))
        return cls(np.array(edges), np.array(counts), len(hardness))

    def lacking(self, hardness: Floats, chance: float) -> str | None:
        """The end of which these rows have plainly fewer. Fair rows show one with that chance.

        The null is that both samples have one distribution. The count of the new rows below an
        order statistic of the old ones is then beta-binomial (the precedence test). The edges
        share the chance by Bonferroni's correction.
        """
        n_new = len(hardness)
        alpha = chance / self.edges.size
        ends = zip(_ENDS, _from_both_ends(hardness), self.edges, self.counts, strict=True)
        for end, ranked, edges, old_counts in ends:
            new_counts = ranked.searchsorted(edges, "right")
            is_few = _PLAINLY_FEWER * new_counts * self.n_rows < old_counts * n_new
            if not is_few.any():
                continue
            ranks = old_counts[is_few]
            p_values = betabinom.cdf(new_counts[is_few], n_new, ranks, self.n_rows + 1 - ranks)
            if p_values.min() < alpha:
                return end
        return None


def _from_both_ends(hardness: Floats) -> tuple[Floats, Floats]:
    """Sorted from the easiest, and negated and sorted from the hardest."""
    ranked = np.sort(hardness).clip(-_LARGEST, _LARGEST)
    return ranked, -ranked[::-1]


Mix: TypeAlias = Mapping[str, Spread]


def hardness_of(proba: Cells) -> dict[str, Floats]:
    """For evenly spaced rows, the figures by which people choose the rows to look at."""
    some_rows = proba[:: 1 + proba.shape[0] // _MOST_ROWS]
    all_labels, least_sure, likeliest = in_blocks(_hardness_of_block, some_rows).T
    return {"all labels": all_labels, "least sure": least_sure, "likeliest": likeliest}


def _hardness_of_block(block: Cells) -> Floats:
    by_label = np.ascontiguousarray(padded_rows(block).T)  # Maxima of short rows are slow.
    variances = by_label * (1 - by_label)
    return np.column_stack([variances.sum(axis=0), variances.max(axis=0), -by_label.max(axis=0)])


def selection_bias_test(usual: Mix, hardness: Mapping[str, Floats]) -> str | None:
    """Why the rows are no fair sample, in words. At most 1 fair sample in 100 is told so."""
    figures = [name for name in usual if name in hardness]
    for name in figures:
        end = usual[name].lacking(hardness[name], _FAIR_REFUSED / len(figures))
        if end:
            labelled = "reviewed" if end == "easy" else "accepted"
            return (
                f"are no fair sample: they have far fewer {end} rows than usual, as when only the "
                f"{labelled} rows get labels. Use rows that were drawn at random, as a policy's "
                "spot checks are. If these were, the data has changed: say so with "
                f"{option('fair_sample', True)}."
            )
    return None


def entropies(proba: Cells) -> Floats:
    """The sum over a row's labels, in nats."""
    return np.asarray(in_blocks(_entropies_of_block, proba))


def _entropies_of_block(block: Cells) -> Floats:
    p = padded_rows(block)
    return np.asarray((entr(p) + entr(1 - p)).sum(axis=1))


def band_edges(proba: Cells, n_bands: int) -> Floats:
    """The entropies that part the rows into bands of about one size.

    Edges lie in the gaps between rows, so rows that tie share a band, and bands may be fewer.
    """
    ranked = np.sort(entropies(proba))
    # Each gap is known by the rank of the row above it.
    gaps = np.flatnonzero(np.diff(ranked) > _TIE * ranked[1:]) + 1
    if len(gaps) == 0:
        return np.empty(0)
    ideal_ranks = np.arange(1, n_bands) * len(ranked) / n_bands
    midpoints = (gaps[:-1] + gaps[1:]) / 2
    nearest_gaps = np.unique(gaps[np.searchsorted(midpoints, ideal_ranks)])
    return np.asarray((ranked[nearest_gaps - 1] + ranked[nearest_gaps]) / 2)


def band_names(edges: Floats) -> list[str]:
    n_bands = len(edges) + 1
    return [f"difficulty {band + 1} of {n_bands}" for band in range(n_bands)]


def bands_of(proba: Cells, edges: Floats) -> Keys:
    """Ranges of entropy, from the easiest to the hardest."""
    band_of_row = np.searchsorted(edges, entropies(proba))
    every_band = Keys(tuple(band_names(edges)), band_of_row)
    return every_band.take(np.arange(len(band_of_row)))  # It drops the bands that have no row.
