"""Prediction regions: for each row, the label-sets that conform."""

import operator
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure._calibration.p_values import PValueFunction
from labelsure._data.ancestry import Ancestry
from labelsure._data.labels import read_truth
from labelsure._data.numbers import read_count
from labelsure._data.pairing import require_same_rows
from labelsure._scoring.search.completions import least_scores
from labelsure._scoring.search.results import Leading, Listing
from labelsure._scoring.search.searcher import Searcher, warn_of_cuts
from labelsure._scoring.search.walk import Walk
from labelsure._tables.shapes import Bools, Data, Floats, Ints

# A page ends with the row that takes it to so many lines.
_LINES_PER_PAGE = 1 << 16
_ROWS_SHOWN = 5
_LABELSETS_SHOWN = 3
# Reading ahead stops at so many bytes. Even an empty region takes some, for its Python objects.
_READ_AHEAD_BYTES = 1 << 24
_BYTES_PER_LISTING = 256
# A frame's line counts as a cell per label, and so many more for its other columns.
_MOST_FRAME_CELLS = 1 << 27
_OTHER_CELLS_PER_LINE = 16


@attrs.frozen(eq=False, repr=False)
class RegionSummary:
    """The labels on which all of a region's label-sets agree. Made by `Regions.summary`.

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


@attrs.frozen(eq=False, repr=False)
class Regions:
    """For each row, the label-sets whose p-value exceeds `significance`.

    Made by `predict_regions`. Nothing is searched until it is asked for, and listed label-sets
    are not kept. `regions[i]` is a (size, d) multi-hot int8 array, best first; iterating gives
    one such array per row.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> from labelsure import ConformalClassifier
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, Y)
    >>> regions = model.predict_regions([[0.99, 0.55, 0.01]])
    >>> regions[0].tolist(), regions.contains([[1, 0, 0]]).tolist()
    ([[1, 1, 0], [1, 0, 0]], [True])
    """

    significance: float
    _searcher: Searcher
    _p_value_function: PValueFunction
    _thresholds: Floats
    _missing_labels: str
    _ancestry: Ancestry | None
    _budget: int
    _index: "pd.Index | None" = None
    _read_ahead: dict[int, Listing] = attrs.field(factory=dict, init=False)

    @property
    def label_names(self) -> tuple[str, ...]:
        """The name of each column."""
        return self._searcher.space.codec.names

    def contains(self, Y: Data) -> Bools:
        """Whether each row's region holds its label-set in Y. Exact, even for a cut row.

        With `missing_labels="ignore"`, whether it holds one that agrees with the known labels.
        """
        labels, unknown = truth_for_regions(self, Y)
        return contains_labels(self, labels, unknown)

    @cached_property
    def _counts(self) -> NDArray[np.void]:
        counts = self._searcher.count(self._thresholds)
        return np.fromiter(counts, [("size", np.int64), ("complete", bool)], len(self))

    @property
    def sizes(self) -> Ints:
        """The (n,) number of label-sets; a lower bound where `complete` is False."""
        return self._counts["size"].copy()

    @property
    def complete(self) -> Bools:
        """(n,): False where the search budget cut the row."""
        return self._counts["complete"].copy()

    def names(self, row: int) -> list[tuple[str, ...]]:
        """One row's label-sets by name, best first."""
        return self._searcher.space.codec.to_names(self[row])

    def p_values(self, row: int) -> Floats:
        """The p-value of each label-set in `regions[row]`."""
        return self._p_value_function.p_values_of_row(row, self._listing(row).scores)

    def summary(self) -> RegionSummary:
        """The labels in every label-set of a region, and in none, found without listing it."""
        rows = list(self._searcher.summarise(self._thresholds))
        complete = np.array([row.complete for row in rows])
        if not complete.all():
            outcome = "summaries leave open the labels that were not proved present or absent"
            warn_of_cuts(f"{(~complete).sum()} of {len(self)}", outcome)

        occurs = np.array([row.occurs for row in rows])
        may_be_absent = occurs[..., 0]
        may_be_present = occurs[..., 1]
        always = may_be_present & ~may_be_absent
        never = may_be_absent & ~may_be_present
        return RegionSummary(self.label_names, always, never, complete)

    def to_frame(self, limit: int | None = None) -> "pd.DataFrame":
        """One line per label-set, with the columns row, rank, labels, p_value and complete.

        A row whose region is empty has one line, with no rank, labels or p-value. `limit` keeps
        only that many of each row's best label-sets.
        """
        if limit is not None:
            limit = read_count(limit, "limit")
        n_lines = int(np.clip(self.sizes, 1, limit).sum())
        if n_lines * (len(self.label_names) + _OTHER_CELLS_PER_LINE) > _MOST_FRAME_CELLS:
            raise ValueError(f"A frame of {n_lines:,} lines is too large. Pass a smaller limit=.")

        lines: list[tuple[object, ...]] = []
        for page in pages(self, limit):
            names = self._searcher.space.codec.to_names(page.labelsets)
            entries = zip(names, page.p_values, strict=True)
            for row, count, complete in zip(page.rows, page.counts, page.complete, strict=True):
                if count == 0:
                    lines.append((row, None, None, np.nan, complete))
                for rank, (labels, p_value) in enumerate(islice(entries, count), 1):
                    lines.append((row, rank, labels, p_value, complete))
        frame = pd.DataFrame(lines, columns=["row", "rank", "labels", "p_value", "complete"])
        return frame.astype({"rank": "Int64"})

    def __len__(self) -> int:
        return len(self._thresholds)

    def __iter__(self) -> Iterator[Ints]:
        return self._searcher.members(self._thresholds)

    def __getitem__(self, row: int) -> Ints:
        return self._listing(row).labelsets.copy()

    def _listing(self, row: int) -> Listing:
        if not -len(self) <= operator.index(row) < len(self):
            raise IndexError(f"Row {row} is out of range for {len(self)} regions.")
        row = operator.index(row) % len(self)
        listing = self._read_ahead.get(row)
        if listing is not None:
            return listing

        # A loop over indices gets ever larger batches, and so the speed of iteration.
        n_wanted = 1
        if row - 1 in self._read_ahead:
            n_wanted = 2 * len(self._read_ahead)
        rows = range(row, min(row + n_wanted, len(self)))
        listings = self._searcher.collect(self._thresholds, rows)
        fetched = {}
        n_bytes = 0
        for index, listing in zip(rows, listings, strict=True):
            fetched[index] = listing
            n_bytes += listing.labelsets.nbytes + _BYTES_PER_LISTING
            if n_bytes > _READ_AHEAD_BYTES:
                break
        self._read_ahead.clear()
        self._read_ahead.update(fetched)
        return fetched[row]

    def __repr__(self) -> str:
        lines = [
            f"Regions(rows={len(self)}, labels={len(self.label_names)}, "
            f"significance={self.significance})"
        ]
        shown = range(min(len(self), _ROWS_SHOWN))
        for row, listing in enumerate(self._searcher.collect(self._thresholds, shown)):
            lines.append(f"  row {row}: {self._describe(listing)}")
        if len(self) > len(shown):
            lines.append(f"  ... and {len(self) - len(shown):,} more")
        return "\n".join(lines)

    def _describe(self, listing: Listing) -> str:
        size = len(listing.labelsets)
        count = "1 label-set" if size == 1 else f"{size:,} label-sets"
        if not listing.complete:
            count = f"at least {count} (search cut)"
        if size == 0:
            return count
        best = self._searcher.space.codec.to_names(listing.labelsets[:_LABELSETS_SHOWN])
        shown = ["{" + ", ".join(names) + "}" for names in best]
        if size > len(best):
            shown.append("...")
        return f"{count}: {' '.join(shown)}"


# The rest of labelsure uses what follows. They are functions so that they stay out of the public
# class.


def index_of(regions: Regions) -> "pd.Index | None":
    """The index of the frame that the regions were predicted for, if it was one."""
    return regions._index


def truth_for_regions(regions: Regions, Y: Data) -> tuple[Ints, Bools | None]:
    """A user's true labels for these rows, and which of them are unknown, if any are."""
    require_same_rows(regions._index, Y=Y)
    if regions._ancestry:
        return regions._ancestry.truth(Y, len(regions), regions._missing_labels, False)
    return read_truth(Y, regions.label_names, len(regions), regions._missing_labels)


def contains_labels(regions: Regions, Y: Ints, unknown: Bools | None) -> Bools:
    """`Regions.contains`, for labels that are already read."""
    searcher = regions._searcher
    scorer = searcher.method.scorer
    least = least_scores(scorer, searcher.space, searcher.batch, Y, unknown, regions._budget)
    return (least.scores <= regions._thresholds) & least.in_space


def within_budget(regions: Regions, budget: int) -> Regions:
    """The same regions, searched for at most so many steps per row."""
    method = regions._searcher.method
    if isinstance(method, Walk):
        method = attrs.evolve(method, budget=min(budget, method.budget))
    searcher = attrs.evolve(regions._searcher, method=method)
    return attrs.evolve(regions, searcher=searcher)


class Page(NamedTuple):
    """Some rows' label-sets and p-values, which run on from row to row."""

    rows: range
    labelsets: Ints
    p_values: Floats
    counts: Ints  # How many label-sets of each row the page holds.
    sizes: Ints  # How many its whole region has.
    complete: Bools


def pages(regions: Regions, limit: int | None) -> Iterator[Page]:
    """In one pass, each row's best label-sets with their p-values, a few rows at a time."""
    pending: list[Leading] = []
    n_lines = 0
    for n_done, leading in enumerate(regions._searcher.leading(regions._thresholds, limit), 1):
        pending.append(leading)
        n_lines += len(leading.listing.scores) + 1  # Empty regions fill a page too.
        if n_lines >= _LINES_PER_PAGE or n_done == len(regions):
            yield _page_of(regions, range(n_done - len(pending), n_done), pending)
            pending = []
            n_lines = 0


def _page_of(regions: Regions, rows: range, results: list[Leading]) -> Page:
    listings = [result.listing for result in results]
    counts = np.array([len(listing.scores) for listing in listings])
    scores = np.concatenate([listing.scores for listing in listings])
    row_of_score = np.repeat(np.arange(rows.start, rows.stop), counts)
    return Page(
        rows=rows,
        labelsets=np.concatenate([listing.labelsets for listing in listings]),
        p_values=regions._p_value_function.p_values_at(row_of_score, scores),
        counts=counts,
        sizes=np.array([result.size for result in results]),
        complete=np.array([listing.complete for listing in listings]),
    )
