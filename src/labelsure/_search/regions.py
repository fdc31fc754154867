"""Prediction regions: for each row, the label-sets that conform."""

import operator
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd

from labelsure._calibration.p_values import PValueFunction
from labelsure._contracts.arrays import Bools, Floats, Ints
from labelsure._inputs.labels import read_partial_labels
from labelsure._inputs.numbers import read_count
from labelsure._inputs.pairing import require_same_order
from labelsure._search.completions import least_scores
from labelsure._search.results import Found
from labelsure._search.searcher import Searcher
from labelsure._search.summary import RegionSummary, summarise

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
    """

    significance: float
    _searcher: Searcher
    _p_value_function: PValueFunction
    _thresholds: Floats
    _missing_labels: str
    _budget: int
    _index: Any = None
    _read_ahead: dict[int, Found] = attrs.field(factory=dict, init=False)

    @property
    def label_names(self) -> tuple[str, ...]:
        """The name of each column."""
        return self._searcher.space.codec.names

    def contains(self, Y: Any) -> Bools:
        """Whether each row's region holds its label-set in Y. Exact, even for a cut row.

        With `missing_labels="ignore"`, whether it holds one that agrees with the known labels.
        """
        return self._holds(*self._read_labels(Y))

    def _read_labels(self, Y: Any) -> tuple[Ints, Bools | None]:
        require_same_order(self._index, Y=Y)
        return read_partial_labels(Y, self.label_names, len(self), self._missing_labels)

    def _holds(self, Y: Ints, unknown: Bools | None) -> Bools:
        scorer, space, batch = (
            self._searcher.method.scorer,
            self._searcher.space,
            self._searcher.batch,
        )
        scores, inside = least_scores(scorer, space, batch, Y, unknown, self._budget)
        return (scores <= self._thresholds) & inside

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
        for row, (labelsets, p_values, _, complete) in enumerate(self._listed(limit)):
            names = self._searcher.space.codec.to_names(labelsets)
            for rank, (labels, p_value) in enumerate(zip(names, p_values, strict=True), 1):
                lines.append((row, rank, labels, p_value, complete))
            if not names:
                lines.append((row, None, None, np.nan, complete))
        frame = pd.DataFrame(lines, columns=["row", "rank", "labels", "p_value", "complete"])
        return frame.astype({"rank": "Int64"})

    def _listed(self, limit: int | None) -> Iterator[tuple[Ints, Floats, int, bool]]:
        """In one pass, per row: its best label-sets, their p-values, its size, and `complete`."""
        for row, found in enumerate(self._searcher.collect(self._thresholds, range(len(self)))):
            p_values = self._p_value_function.p_values_of_row(row, found.scores[:limit])
            yield found.labelsets[:limit], p_values, len(found.scores), found.complete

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
