"""What all the label-sets of a region agree on."""

import attrs
import numpy as np

from labelsure._contracts.exceptions import SearchWarning
from labelsure._runtime.warning import warn
from labelsure._search.searcher import Searcher
from labelsure._tables.shapes import Bools, Floats


@attrs.frozen(eq=False, repr=False)
class RegionSummary:
    """The labels on which a region is unanimous. Made by `Regions.summary`.

    Whenever a region holds the truth, all of these statements about its row are right. An empty
    region makes none.

    Attributes
    ----------
    label_names : sequence of str
        The name of each label.
    always : bool array
        (n, d): the label is in every label-set of the region.
    never : bool array
        (n, d): the label is in none.
    complete : bool array
        (n,): False where the budget ran out, so that more labels may be unanimous.

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> model.predict_regions([[0.99, 0.5]]).summary().always
    array([[ True, False]])
    """

    label_names: tuple[str, ...]
    always: Bools
    never: Bools
    complete: Bools

    def __repr__(self) -> str:
        n_rows, n_labels = self.always.shape
        return (
            f"RegionSummary(rows={n_rows}, labels={n_labels}, per row: "
            f"{self.always.sum() / n_rows:.1f} always, {self.never.sum() / n_rows:.1f} never)"
        )


def summarise(searcher: Searcher, thresholds: Floats) -> RegionSummary:
    spans = list(searcher.summarise(thresholds))
    off, on = np.array([span.values for span in spans]).transpose(2, 0, 1)
    complete = np.array([span.complete for span in spans])
    if not complete.all():
        warn(
            f"The search budget ran out for {(~complete).sum()} of {len(spans)} rows, so their "
            "summaries leave open the labels that were not proved present or absent. Raise "
            "search_budget to search further.",
            SearchWarning,
        )
    return RegionSummary(searcher.space.codec.names, on & ~off, off & ~on, complete)
