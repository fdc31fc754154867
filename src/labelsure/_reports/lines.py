"""An audit's lines: what became of each promise in each subset of the rows."""

from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._calibration.strata import Assignment, rows_by_index
from labelsure._estimators.kind import Promise
from labelsure._inputs.keys import Keys
from labelsure._inputs.rows import Rows
from labelsure._reports.sampling_error import Margin, ShortfallTest, interval
from labelsure._tables.shapes import Bools, Cells, Ints

SUBSETS = OVERALL, STRATUM, SUBGROUP, COUNT, LABEL = (
    "overall", "stratum", "subgroup", "number of labels", "label"
)  # fmt: skip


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


class Tested(NamedTuple):
    """A line that has a promise. `least_chance` is its `chance` had every row been lost."""

    line: Line
    test: ShortfallTest
    least_chance: float
    margin: Margin | None


@attrs.frozen(eq=False)
class Auditor:
    rows: Rows
    subgroups: Keys | None
    sizes: Ints
    complete: Bools
    assignment: Assignment
    margin: float | None

    def lines(self, promise: Promise) -> Iterator[tuple[Line, Tested | None]]:
        about = promise.about
        everything: Ints = np.arange(self.rows.n_rows)
        subsets = [(LABEL if about else OVERALL, about or "all", everything)]
        for by, keys in (STRATUM, self.rows.strata), (SUBGROUP, self.subgroups):
            named = zip(keys.names, rows_by_index(keys.index), strict=True) if keys else ()
            subsets += [(by, f"{name}: {about}" if about else name, own) for name, own in named]
        if about is None:
            counts = rows_by_index(self.rows.Y.sum(axis=1))
            subsets += [(COUNT, str(count), own) for count, own in enumerate(counts)]
        for by, value, subset in subsets:
            if len(rows := subset[~np.isnan(promise.losses[subset])]):
                test = None if by in (SUBGROUP, COUNT) else self._test(promise, rows)
                successes = float((1 - promise.losses[rows]).sum())
                sizes = self.sizes[subset if promise.sizes_of_all else rows]
                low, high = map(float, interval(successes, len(rows)))
                line = Line(
                    by, value, len(rows), successes / len(rows), low, high,
                    1 - promise.significance, float(sizes.mean()), float(np.median(sizes)),
                    float((~self.complete[rows]).mean()), test.p_value(successes) if test else None,
                )  # fmt: skip
                yield line, self._tested(line, test, promise, rows) if test else None

    def _tested(self, line: Line, test: ShortfallTest, promise: Promise, rows: Ints) -> Tested:
        is_binary, margin = promise.is_binary or promise.by_rank, None
        if self.margin is not None:
            margin = Margin.of(promise.losses[rows], promise.significance, self.margin, is_binary)
        # The copy of the test lacks its table, which is large.
        return Tested(line, attrs.evolve(test), test.p_value(0), margin)

    def _test(self, promise: Promise, rows: Ints) -> ShortfallTest:
        counts = np.bincount(self.assignment.index[rows])
        parts = [
            (promise.calibration_rows(self.assignment.calibrators[i]), int(counts[i]))
            for i in np.flatnonzero(counts).tolist()
        ]
        facts = promise.by_rank, promise.is_smoothed, bool(promise.confidence), promise.is_binary
        return ShortfallTest(parts, promise.significance, *facts)

    def label_lines(self, cells: Cells, target: float) -> list[Line]:
        """From a sparse table of 1 + the loss in each cell that counts, for all labels at once."""
        cells = cells.tocoo()
        counts = ~np.isnan(cells.data)
        rows, losses = cells.row[counts], cells.data[counts] - 1
        labels, own, n = np.unique(cells.col[counts], return_inverse=True, return_counts=True)
        successes, sizes = np.bincount(own, 1 - losses, len(n)), self.sizes[rows]
        ranked, starts = sizes[np.lexsort((sizes, own))], n.cumsum() - n
        columns = (
            n, successes / n, *interval(successes, n), np.full(len(n), target),
            np.bincount(own, sizes, len(n)) / n,
            (ranked[starts + (n - 1) // 2] + ranked[starts + n // 2]) / 2,
            np.bincount(own, ~self.complete[rows], len(n)) / n,
        )  # fmt: skip
        figures = zip(labels.tolist(), *(column.tolist() for column in columns), strict=True)
        names = self.rows.label_names
        return [Line._make((LABEL, names[label], *own, None)) for label, *own in figures]
