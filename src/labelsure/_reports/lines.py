"""An audit's lines: what became of each promise in each subset of the rows."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._calibration.strata import Assignment, partings, rows_by_index
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.rule import Answer, Promise, Sizes, losses_by_label
from labelsure._inputs.keys import Keys
from labelsure._inputs.rows import Rows
from labelsure._reports.sampling_error import Margin, ShortfallTest, interval
from labelsure._tables.shapes import Cells, Floats, Ints

SUBSETS = OVERALL, STRATUM, BAND, SUBGROUP, COUNT, LABEL = (
    "overall", "stratum", "band", "subgroup", "number of labels", "label"
)  # fmt: skip

_FEWEST_TO_TELL = 10
_CUT = " The search stopped early in {n_cut:,} rows, so the true sizes are larger."


class Line(NamedTuple):
    by: str
    value: str
    rows: int
    observed: float
    low: float
    high: float
    target: float
    mean_size: float
    median_size: float
    cut_share: float
    chance: float | None

    @property
    def is_telling(self) -> bool:
        """Whether its rows are enough for a figure to mean something."""
        return self.rows >= _FEWEST_TO_TELL


class Tested(NamedTuple):
    """A line that has a promise. `least_chance` is its `chance` had every row been lost."""

    line: Line
    test: ShortfallTest
    least_chance: float
    margin: Margin | None

    @property
    def is_main(self) -> bool:
        return self.line.by not in (STRATUM, BAND)


class Count(NamedTuple):
    """What became of some answers, before anything is tested."""

    sizes: Sizes
    totals: Floats  # (3, n): each row's losses that count, their successes, and their targets.
    tally: str
    cost: str

    @classmethod
    def of(cls, model: Calibrated, rows: Rows, answer: Answer) -> "Count":
        rule, totals = model.rule, np.zeros((3, rows.n_rows))
        for promise in rule.promises(answer, rows):
            counts = ~np.isnan(promise.losses)
            totals += counts, np.nan_to_num(1 - promise.losses), counts * (1 - promise.significance)
        sizes, (n_counted, n_kept, _) = rule.sizes(answer), totals.sum(axis=1).tolist()
        numbers = sizes.summary() | {  # What the templates of any wording may use.
            "n_rows": rows.n_rows,
            "n_counted": int(n_counted),
            "n_kept": n_kept,
            "n_lost": n_counted - n_kept,
            "total_size": int(sizes.counts.sum()),
            "n_empty": int(((sizes.counts == 0) & sizes.complete).sum()),
            "n_filled": int(np.count_nonzero(sizes.counts)),
            "filled_share": float((sizes.counts != 0).mean()),
            "n_cut": int((~sizes.complete).sum()),
            **rule.counts(answer, rows),
        }
        words = rule.wording()
        cost = words.cost + _CUT * bool(numbers["n_cut"])
        return cls(sizes, totals, words.tally.format(**numbers), cost.format(**numbers))


@attrs.frozen(eq=False)
class Auditor:
    model: Calibrated
    rows: Rows
    count: Count
    assignment: Assignment
    subgroups: Keys | None
    bands: Keys
    margin: float | None

    @cached_property
    def _subsets(self) -> list[tuple[str, str, Ints, Ints | None]]:
        """Each with the index of the calibrators that promise it something, if any do."""
        indices = self.assignment.index, *self.assignment.others
        strata = filter(None, partings(self.rows.strata, not self.model.strata.n_columns, None))
        ways = [(STRATUM, keys, own) for keys, own in zip(strata, indices, strict=False)]
        ways += [(BAND, self.bands, indices[-1])] * (self.model.strata.edges is not None)
        return [
            (by, name, rows, index)
            for by, keys, index in [*ways, (SUBGROUP, self.subgroups, None)]
            if keys
            for name, rows in zip(keys.names, rows_by_index(keys.index), strict=True)
        ]

    def measure(self, answer: Answer, name: str) -> tuple[tuple[Line, ...], list[Tested], str]:
        """All lines, the tested ones, and what a label's shows. `name` is that of 1 - mean loss."""
        found, by_label, label_measure = list[Line | Tested](), [], name
        for promise in self.model.rule.promises(answer, self.rows):
            found += self._lines(promise)
            if promise.by_label:
                label_measure, cells = promise.by_label()
                by_label += self._label_lines(cells, promise)
            elif promise.about is None:
                label_measure = f"{name} among the rows that have it"
                by_label += self._label_lines(losses_by_label(self.rows, promise.losses), promise)
        by_band = self._band_lines() if self.model.strata.edges is None else []
        lines = (
            *(own.line if isinstance(own, Tested) else own for own in found),
            *by_band,
            *by_label,
        )
        return lines, [own for own in found if isinstance(own, Tested)], label_measure

    def _lines(self, promise: Promise) -> Iterator[Line | Tested]:
        about, everything = promise.about, np.arange(self.rows.n_rows)
        subsets: list[tuple[str, str, Ints, Ints | None]]
        subsets = [(LABEL if about else OVERALL, about or "all", everything, self.assignment.index)]
        for by, name, subset, index in self._subsets:
            subsets.append((by, f"{name}: {about}" if about else name, subset, index))
        if about is None:
            counts = rows_by_index(self.rows.Y.sum(axis=1))
            subsets += [(COUNT, str(count), own, None) for count, own in enumerate(counts)]
        for by, value, subset, index in subsets:
            if len(rows := subset[~np.isnan(promise.losses[subset])]):
                successes = float((1 - promise.losses[rows]).sum())
                sized = subset if promise.sizes_of_all else rows
                line = self._line(by, value, successes, len(rows), 1 - promise.significance, sized)
                yield line if index is None else self._test(line, promise, rows, index, successes)

    def _band_lines(self) -> Iterator[Line]:
        """Where bands have no promise."""
        for name, rows in zip(self.bands.names, rows_by_index(self.bands.index), strict=True):
            count, successes, targets = self.count.totals[:, rows].sum(axis=1).tolist()
            if count:
                yield self._line(BAND, name, successes, int(count), round(targets / count, 9), rows)

    def _line(
        self, by: str, value: str, successes: float, count: int, target: float, sized: Ints
    ) -> Line:
        low, high = map(float, interval(successes, count))
        sizes, complete = (own[sized] for own in self.count.sizes)
        facts = float(sizes.mean()), float(np.median(sizes)), float((~complete).mean())
        return Line(by, value, count, successes / count, low, high, target, *facts, None)

    def _test(self, line: Line, promise: Promise, rows: Ints, index: Ints, kept: float) -> Tested:
        counts = np.bincount(index[rows])
        parts = [
            (promise.calibration_rows(self.assignment.calibrators[i]), int(counts[i]))
            for i in np.flatnonzero(counts).tolist()
        ]
        facts = promise.by_rank, promise.is_smoothed, bool(promise.confidence), promise.is_binary
        test = ShortfallTest(parts, promise.significance, *facts)
        is_binary, margin = promise.is_binary or promise.by_rank, None
        if self.margin is not None:
            margin = Margin.of(promise.losses[rows], promise.significance, self.margin, is_binary)
        line = line._replace(chance=test.p_value(kept))
        # The copy of the test lacks its table, which is large.
        return Tested(line, attrs.evolve(test), test.p_value(0), margin)

    def _label_lines(self, cells: Cells, promise: Promise) -> list[Line]:
        """From a sparse table of 1 + the loss in each cell, for all labels at once."""
        cells = cells.tocoo()
        kept = ~np.isnan(cells.data) | promise.sizes_of_all
        rows, losses = cells.row[kept], cells.data[kept] - 1
        labels, own, n = np.unique(cells.col[kept], return_inverse=True, return_counts=True)
        counts = np.bincount(own[~np.isnan(losses)], minlength=len(n))
        successes = np.bincount(own, np.nan_to_num(1 - losses), len(n))
        sizes, complete = (column[rows] for column in self.count.sizes)
        ranked, starts = sizes[np.lexsort((sizes, own))], n.cumsum() - n
        columns = (
            counts, successes / np.maximum(counts, 1), *interval(successes, counts),
            np.full(len(n), 1 - promise.significance), np.bincount(own, sizes, len(n)) / n,
            (ranked[starts + (n - 1) // 2] + ranked[starts + n // 2]) / 2,
            np.bincount(own, ~complete, len(n)) / n,
        )  # fmt: skip
        figures = zip(labels.tolist(), *(column.tolist() for column in columns), strict=True)
        lines = (Line._make((LABEL, self.rows.label_names[j], *own, None)) for j, *own in figures)
        return [line if line.rows else line._replace(observed=math.nan) for line in lines]
