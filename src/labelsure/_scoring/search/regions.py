"""Prediction regions: for each row, the label-sets that conform."""

import operator
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

from labelsure._calibration.p_values import PValueFunction
from labelsure._data.ancestry import Ancestry
from labelsure._data.labels import read_partial_labels
from labelsure._data.numbers import read_count
from labelsure._data.pairing import require_same_order
from labelsure._scoring.search.completions import least_scores
from labelsure._scoring.search.scan import Found
from labelsure._scoring.search.searcher import Searcher, warn_of_cuts
from labelsure._scoring.search.walk import Walk
from labelsure._tables.shapes import Bools, Data, Floats, Ints

_LINES_PER_PAGE = 1 << 16
_ROWS_SHOWN = 5
_LABELSETS_SHOWN = 3
_READ_AHEAD_BYTES = 1 << 24
_MOST_FRAME_CELLS = 1 << 27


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
    _read_ahead: dict[int, Found] = attrs.field(factory=dict, init=False)

    @property
    def label_names(self) -> tuple[str, ...]:
        """The name of each column."""
        return self._searcher.space.codec.names

    def contains(self, Y: Data) -> Bools:
        """Whether each row's region holds its label-set in Y. Exact, even for a cut row.

        With `missing_labels="ignore"`, whether it holds one that agrees with the known labels.
        """
        return holds(self, *read_truth(self, Y))

    @cached_property
    def _counts(self) -> Ints:
        counts = self._searcher.count(self._thresholds)
        return np.fromiter(counts, dtype=(np.int64, 2), count=len(self))

    @property
    def sizes(self) -> Ints:
        """The (n,) number of label-sets; a lower bound where `complete` is False."""
        return self._counts[:, 0].copy()

    @property
    def complete(self) -> Bools:
        """(n,): False where the search budget cut the row."""
        return self._counts[:, 1].astype(bool)

    def names(self, row: int) -> list[tuple[str, ...]]:
        """One row's label-sets by name, best first."""
        return self._searcher.space.codec.to_names(self[row])

    def p_values(self, row: int) -> Floats:
        """The p-value of each label-set in `regions[row]`."""
        return self._p_value_function.p_values_of_row(row, self._found(row).scores)

    def summary(self) -> RegionSummary:
        """The labels in every label-set of a region, and in none, found without listing it."""
        spans = self._searcher.summarise(self._thresholds)
        values, complete = map(np.array, zip(*spans, strict=True))
        if not complete.all():
            outcome = "summaries leave open the labels that were not proved present or absent"
            warn_of_cuts(f"{(~complete).sum()} of {len(self)}", outcome)
        off, on = values.transpose(2, 0, 1)
        return RegionSummary(self.label_names, on & ~off, off & ~on, complete)

    def to_frame(self, limit: int | None = None) -> "pd.DataFrame":
        """One line per label-set, with the columns row, rank, labels, p_value and complete.

        A row whose region is empty has one line, with no rank, labels or p-value. `limit` keeps
        only that many of each row's best label-sets.
        """
        limit = None if limit is None else read_count(limit, "limit")
        n_lines = int(np.clip(self.sizes, 1, limit).sum())
        if n_lines * (len(self.label_names) + 16) > _MOST_FRAME_CELLS:
            raise ValueError(f"A frame of {n_lines:,} lines is too large. Pass a smaller limit=.")
        lines: list[tuple[Any, ...]] = []
        for page in pages(self, limit):
            names = self._searcher.space.codec.to_names(page.labelsets)
            listed = zip(names, page.p_values, strict=True)
            for row, count, whole in zip(page.rows, page.counts, page.complete, strict=True):
                own = enumerate(islice(listed, count), 1)
                ranked: Any = [(row, rank, *line, whole) for rank, line in own]
                lines += ranked or [(row, None, None, np.nan, whole)]
        frame = pd.DataFrame(lines, columns=["row", "rank", "labels", "p_value", "complete"])
        return frame.astype({"rank": "Int64"})

    def __len__(self) -> int:
        return len(self._thresholds)

    def __iter__(self) -> Iterator[Ints]:
        return self._searcher.members(self._thresholds)

    def __getitem__(self, row: int) -> Ints:
        return self._found(row).labelsets.copy()

    def _found(self, row: int) -> Found:
        if not -len(self) <= operator.index(row) < len(self):
            raise IndexError(f"Row {row} is out of range for {len(self)} regions.")
        row = operator.index(row) % len(self)
        ahead = self._read_ahead
        if (found := ahead.get(row)) is not None:
            return found
        # A loop over indices gets ever larger batches, and so the speed of iteration.
        wanted = 2 * len(ahead) if row - 1 in ahead else 1
        rows = range(row, min(row + wanted, len(self)))
        fetched, held = {}, 0
        for index, found in zip(rows, self._searcher.collect(self._thresholds, rows), strict=True):
            fetched[index] = found
            if (held := held + found.labelsets.nbytes + 256) > _READ_AHEAD_BYTES:
                break
        ahead.clear()
        ahead.update(fetched)
        return fetched[row]

    def __repr__(self) -> str:
        lines = [
            f"Regions(rows={len(self)}, labels={len(self.label_names)}, "
            f"significance={self.significance})"
        ]
        shown = range(min(len(self), _ROWS_SHOWN))
        for row, found in enumerate(self._searcher.collect(self._thresholds, shown)):
            size = len(found.labelsets)
            names = self._searcher.space.codec.to_names(found.labelsets[:_LABELSETS_SHOWN])
            sets = " ".join("{" + ", ".join(labelset) + "}" for labelset in names)
            count = f"{size:,} label-set" + "s" * (size != 1)
            if not found.complete:
                count = f"at least {count} (search cut)"
            described = f"{count}: {sets}" + " ..." * (size > len(names)) if size else count
            lines.append(f"  row {row}: {described}")
        if len(self) > len(shown):
            lines.append(f"  ... and {len(self) - len(shown):,} more")
        return "\n".join(lines)


def index_of(regions: Regions) -> "pd.Index | None":
    return regions._index


def read_truth(regions: Regions, Y: Data) -> tuple[Ints, Bools | None]:
    require_same_order(regions._index, Y=Y)
    if regions._ancestry:
        return regions._ancestry.truth(Y, len(regions), regions._missing_labels, False)
    return read_partial_labels(Y, regions.label_names, len(regions), regions._missing_labels)


def holds(regions: Regions, Y: Ints, unknown: Bools | None) -> Bools:
    searcher, budget = regions._searcher, regions._budget
    scorer, space = searcher.method.scorer, searcher.space
    least, inside = least_scores(scorer, space, searcher.batch, Y, unknown, budget)
    return (least <= regions._thresholds) & inside


def within_budget(regions: Regions, budget: int) -> Regions:
    if isinstance(method := regions._searcher.method, Walk):
        method = attrs.evolve(method, budget=min(budget, method.budget))
    return attrs.evolve(regions, searcher=attrs.evolve(regions._searcher, method=method))


class Page(NamedTuple):
    """Some rows' label-sets and p-values, which run on from row to row, `counts` in each."""

    rows: range
    labelsets: Ints
    p_values: Floats
    counts: Ints
    sizes: Ints
    complete: Bools


def pages(regions: Regions, limit: int | None) -> Iterator[Page]:
    """In one pass, each row's best label-sets with their p-values, a few rows at a time."""
    held, n_held, first = [], 0, 0
    for row, (found, size) in enumerate(regions._searcher.leading(regions._thresholds, limit), 1):
        held.append((*found, size))
        if (n_held := n_held + len(found.scores) + 1) >= _LINES_PER_PAGE or row == len(regions):
            labelsets, scores, complete, sizes = zip(*held, strict=True)
            counts = np.array(list(map(len, scores)))
            rows = np.repeat(np.arange(first, row), counts)
            p_values = regions._p_value_function.p_values_at(rows, np.concatenate(scores))
            facts = counts, np.array(sizes), np.array(complete)
            yield Page(range(first, row), np.concatenate(labelsets), p_values, *facts)
            held, n_held, first = [], 0, row
