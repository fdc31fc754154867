"""The best few label-sets of each row."""

from typing import NamedTuple

import attrs
import numpy as np

from labelsure._plugins.codec import LabelCodec
from labelsure._scoring.search.searcher import Searcher, warn_of_cuts
from labelsure._tables.shapes import Bools, Floats, Ints

_MOST_BYTES = 1 << 30
_BYTES_PER_SCORE = 8
# Predictions and their confidence need so many label-sets per row, which are never refused.
_ALWAYS_ALLOWED = 2


@attrs.frozen(eq=False, repr=False)
class Ranking:
    """Each row's best label-sets, best first. Made by `predict_best`.

    Attributes
    ----------
    label_names : sequence of str
        The name of each label.
    labelsets : int array
        (n, k, d) multi-hot. k is at most the size of the label space.
    p_values : float array
        (n, k).
    proved : bool array
        (n,): False where the budget cut the search, so that better label-sets may exist. The
        p-values are exact either way.

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> model.predict_best([[0.9, 0.4]], k=2).names(0)
    [('0',), ('0', '1')]
    """

    label_names: tuple[str, ...]
    labelsets: Ints
    p_values: Floats
    proved: Bools

    def names(self, row: int) -> list[tuple[str, ...]]:
        """One row's label-sets by name."""
        return LabelCodec(self.label_names).to_names(self.labelsets[row])

    def __repr__(self) -> str:
        n_rows, k, n_labels = self.labelsets.shape
        return f"Ranking(rows={n_rows}, k={k}, labels={n_labels}, proved={self.proved.sum()})"


class Best(NamedTuple):
    """Each row's k lowest-scoring label-sets, best first."""

    labelsets: Ints  # (rows, k, labels)
    scores: Floats  # (rows, k)
    proved: Bools  # (rows,): False where the budget cut the search.


def search_best(searcher: Searcher, k: int) -> Best:
    """The best k label-sets of each row, or fewer if some row has no more."""
    n_rows = len(searcher.batch)
    n_labels = searcher.space.n_labels
    k = min(k, 1 << n_labels)
    if k > _ALWAYS_ALLOWED and n_rows * k * (n_labels + _BYTES_PER_SCORE) > _MOST_BYTES:
        raise ValueError(
            f"{k:,} label-sets for each of {n_rows:,} rows would take over 1 GiB. Lower k, pass "
            "fewer rows, or iterate over predict_regions(X)."
        )

    labelsets = np.empty((n_rows, k, n_labels), dtype=np.int8)
    scores = np.empty((n_rows, k))
    proved = np.empty(n_rows, dtype=bool)
    fewest = k
    for row, listing in enumerate(searcher.best(k)):
        size = len(listing.scores)
        labelsets[row, :size] = listing.labelsets
        scores[row, :size] = listing.scores
        proved[row] = listing.complete
        fewest = min(fewest, size)
    if fewest == 0:
        raise ValueError(
            f"The search found no candidate. {searcher.space} is empty, or search_budget is too "
            "small to reach one."
        )
    return Best(labelsets[:, :fewest], scores[:, :fewest], proved)


def best_labelsets(searcher: Searcher, k: int) -> Best:
    """As `search_best`, with a warning of the rows that are not proved."""
    best = search_best(searcher, k)
    if not best.proved.all():
        n_cut = (~best.proved).sum()
        outcome = "label-sets are the best found, not proved best"
        warn_of_cuts(f"{n_cut} of {len(best.proved)}", outcome)
    return best
