"""Prediction regions: for each row, the label-sets that conform."""

import operator
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd

from labelsure._calibration.scores import PValueFunction
from labelsure._inputs.ancestry import Ancestry
from labelsure._inputs.labels import read_partial_labels
from labelsure._inputs.numbers import read_count
from labelsure._inputs.pairing import require_same_order
from labelsure._search.completions import least_scores
from labelsure._search.results import Found, Page
from labelsure._search.searcher import Searcher
from labelsure._search.summary import RegionSummary, summarise
from labelsure._tables.shapes import Bools, Data, Floats, Ints

_LINES_PER_PAGE = 1 << 16
_ROWS_SHOWN = 5
_LABELSETS_SHOWN = 3
_READ_AHEAD_BYTES = 1 << 24
_MOST_FRAME_CELLS = 1 << 27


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
        return summarise(self._searcher, self._thresholds)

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
            names, start = self._searcher.space.codec.to_names(page.labelsets), 0
            for row, count, complete in zip(
                page.rows, page.counts.tolist(), page.complete.tolist(), strict=True
            ):
                own = zip(
                    names[start : start + count], page.p_values[start : start + count], strict=True
                )
                ranked: Any = [(row, rank, *line, complete) for rank, line in enumerate(own, 1)]
                lines += ranked or [(row, None, None, np.nan, complete)]
                start += count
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
    searcher, scorer = regions._searcher, regions._searcher.method.scorer
    least, inside = least_scores(
        scorer, searcher.space, searcher.batch, Y, unknown, regions._budget
    )
    return (least <= regions._thresholds) & inside


def within_budget(regions: Regions, budget: int) -> Regions:
    return attrs.evolve(regions, searcher=regions._searcher.within(budget))


def pages(regions: Regions, limit: int | None) -> Iterator[Page]:
    """In one pass, each row's best label-sets with their p-values, a few rows at a time."""
    held, n_held, first = [], 0, 0
    for row, listed in enumerate(regions._searcher.leading(regions._thresholds, limit), 1):
        held.append(listed)
        if (n_held := n_held + len(listed.scores) + 1) >= _LINES_PER_PAGE or row == len(regions):
            labelsets, scores, sizes, complete = zip(*held, strict=True)
            counts = np.array(list(map(len, scores)))
            rows = np.repeat(np.arange(first, row), counts)
            p_values = regions._p_value_function.p_values_at(rows, np.concatenate(scores))
            facts = counts, np.array(sizes), np.array(complete)
            yield Page(range(first, row), np.concatenate(labelsets), p_values, *facts)
            held, n_held, first = [], 0, row
