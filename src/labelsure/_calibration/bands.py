"""Bands of difficulty: ranges of the entropy of a row's probabilities."""

import numpy as np
from scipy.special import entr

from labelsure._inputs.keys import Keys
from labelsure._tables.cells import in_blocks, packed
from labelsure._tables.shapes import Cells, Floats

_TIE = 1e-5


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
    """From the easiest to the hardest."""
    index = np.searchsorted(edges, entropies(proba))
    return Keys(tuple(band_names(edges)), index).take(np.arange(len(index)))
