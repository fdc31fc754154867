"""The test of one stream: the model's output, or its errors once labels come.

Each summary has a martingale M[j] (`_stats/martingale.py`) and a share w[j] of the false alarms.
The evidence of a change is the largest w[j] * M[j], and the alarm rings when that reaches
1 / alpha. By Ville's inequality, summary j does so with a chance of at most w[j] * alpha. The
shares of all streams add up to 1, so by Bonferroni's inequality any does with at most alpha.

The martingales are not averaged. One summary's ranks say something about another's past, so their
mean need not be a martingale.
"""

import copy
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._monitor.summaries import Summaries
from labelsure._runtime.stored import stored
from labelsure._stats.martingale import IS_RISE, Martingales
from labelsure._stats.stream_ranks import Ranks
from labelsure._tables.shapes import Cells, Floats, Ints

# A quarter of the reference rows place the bins, up to so many. The others are ranked.
_MOST_BINNING_ROWS = 64
# It bounds the memory that the bets' payoffs take.
_ROWS_AT_ONCE = 4096
# These bound the size of the state: the history to plot, and the rows that explain an alarm.
_MOST_HISTORY_POINTS = 2000
_MOST_RECENT_ROWS = 500
_MOST_RECENT_CELLS = 1 << 20
# An alarm names so many labels, but none that moved less than a third as far as the first.
_MOST_LABELS_NAMED = 3


@stored("alarm", "row", "start", "summary", "rose", "changes")
@attrs.frozen
class Alarm:
    """The alarm rang at `row`, because `summary` rose or fell from about the row `start` on.

    `changes` has, for each label that moved most, its column, its usual mean and its recent mean.
    """

    row: int
    start: int
    summary: str
    rose: bool
    changes: list[tuple[int, float, float]]


class _RecentRows(NamedTuple):
    cells: Cells
    numbers: Ints


@stored(
    "watch", "names", "shares", "ranks", "martingales", "rng", "usual", "recent_numbers", "stride",
    "latest", "alarm", recent="recent_cells", points="history",
)  # fmt: skip
@attrs.define(eq=False)
class Watch:
    """The state of the test of one stream.

    Attributes
    ----------
    names, shares : (summaries,)
        Each summary's name, and its share of the monitor's false alarms.
    rng : Generator
        It draws the numbers that break ties between ranks.
    usual : (labels,)
        The mean of each label's cells in the reference rows.
    recent_cells, recent_numbers : (rows, labels) and (rows,)
        The latest rows, from which an alarm is explained.
    history : (points, 2)
        The row number and the evidence at every `stride`-th row.
    latest : tuple
        The same at the last row.
    """

    names: list[str]
    shares: Floats
    ranks: Ranks
    martingales: Martingales
    rng: np.random.Generator
    usual: Floats
    recent_cells: Cells
    recent_numbers: Ints
    history: Floats
    stride: int = 1
    latest: tuple[int, float] = (0, 0.0)
    alarm: Alarm | None = None

    @classmethod
    def of(cls, reference: Summaries, names: list[str], shares: Floats, seed: list[int]) -> "Watch":
        """A watch that has counted the reference rows, and seen no new ones."""
        rng = np.random.default_rng(seed)
        n_binning = min(_MOST_BINNING_ROWS, reference.n_rows // 4)
        binning_rows = rng.permutation(reference.n_rows)[:n_binning]
        ranks = Ranks.spanning(reference.values[binning_rows])

        # A row that placed a bin is not exchangeable with new rows once it is binned.
        is_binning = np.zeros(reference.n_rows, dtype=bool)
        is_binning[binning_rows] = True
        counted = reference.without(is_binning)
        for stratum, rows in counted.by_stratum():
            ranks.add(stratum, counted.values[rows])

        return cls(
            names,
            shares,
            ranks,
            Martingales.fresh(len(names)),
            rng,
            usual=np.asarray(reference.cells.mean(axis=0), dtype=np.float64),
            recent_cells=reference.cells[:0].astype(np.float32),
            recent_numbers=reference.numbers[:0],
            history=np.empty((0, 2)),
        )

    @property
    def evidence(self) -> float:
        """The evidence of a change at the last row."""
        _, evidence = self.latest
        return evidence

    def evidence_by_row(self) -> dict[int, float]:
        """The history, with the last row. It is empty before the first new row."""
        if not self.martingales.n_rows:
            return {}
        points = [*self.history.tolist(), self.latest]
        return {int(row): evidence for row, evidence in points}

    def after(self, rows: Summaries, threshold: float) -> "Watch":
        """A copy that has seen these rows too. It rings when the evidence reaches `threshold`."""
        watch = attrs.evolve(self, ranks=self.ranks.copy(), rng=copy.deepcopy(self.rng))
        for start in range(0, rows.n_rows, _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, rows.n_rows)
            watch._test(rows.take(np.arange(start, stop)), threshold)
        return watch

    def _test(self, rows: Summaries, threshold: float) -> None:
        # A row is ranked within its stratum, so that a new mix of strata is no change.
        draws = self.rng.random(rows.values.shape)
        p_values = np.empty_like(draws)
        for stratum, members in rows.by_stratum():
            p_values[members] = self.ranks.p_values(stratum, rows.values[members], draws[members])

        before = self.martingales
        self.martingales, martingale_values = before.after(p_values, rows.numbers)
        evidence = (martingale_values * self.shares).max(axis=1)

        if self.alarm is None and evidence.max() >= threshold:
            # The rows after the alarm have no part in its explanation.
            n_until_alarm = int(np.argmax(evidence >= threshold)) + 1
            until_alarm = rows.take(np.arange(n_until_alarm))
            at_alarm, _ = before.after(p_values[:n_until_alarm], until_alarm.numbers)
            self.alarm = self._explain(at_alarm, self._recent_rows_with(until_alarm))

        recent = self._recent_rows_with(rows)
        self.recent_cells = recent.cells
        self.recent_numbers = recent.numbers
        self._extend_history(before.n_rows, rows.numbers, evidence)

    def _extend_history(self, n_rows_before: int, numbers: Ints, evidence: Floats) -> None:
        positions = n_rows_before + np.arange(len(numbers))
        is_due = positions % self.stride == 0
        points = np.column_stack([numbers, evidence])
        self.history = np.vstack([self.history, points[is_due]])
        while len(self.history) > _MOST_HISTORY_POINTS:
            self.history = self.history[::2]
            self.stride *= 2
        self.latest = (int(numbers[-1]), float(evidence[-1]))

    def _recent_rows_with(self, rows: Summaries) -> _RecentRows:
        n_kept = _MOST_RECENT_ROWS
        new_cells = rows.cells[-n_kept:].astype(np.float32)
        if sparse.issparse(self.recent_cells) or sparse.issparse(new_cells):
            blocks = [sparse.csr_array(self.recent_cells), sparse.csr_array(new_cells)]
            cells = sparse.vstack(blocks, format="csr")
        else:
            cells = np.vstack([self.recent_cells, new_cells])
            n_labels = new_cells.shape[1]
            n_kept = min(n_kept, 1 + _MOST_RECENT_CELLS // n_labels)
        numbers = np.concatenate([self.recent_numbers, rows.numbers])
        return _RecentRows(cells[-n_kept:], numbers[-n_kept:])

    def _explain(self, martingales: Martingales, recent: _RecentRows) -> Alarm:
        """The alarm at the last recent row, as the bet that has won most describes it."""
        summary = int(np.argmax(martingales.capital.sum(axis=1) * self.shares))
        bet = martingales.capital[summary].argmax()
        start = int(martingales.best_starts[summary, bet])
        last_row = int(recent.numbers[-1])

        since_start = np.flatnonzero(recent.numbers >= min(start, last_row))
        changed_cells = recent.cells[since_start].astype(np.float64)
        changes = _largest_changes(self.usual, np.asarray(changed_cells.mean(axis=0)))
        return Alarm(last_row, start, self.names[summary], bool(IS_RISE[bet]), changes)


def _largest_changes(usual: Floats, recent: Floats) -> list[tuple[int, float, float]]:
    """The labels whose means moved most, in the form of `Alarm.changes`."""
    # The arcsine makes the variances equal, which gives a rare label its due weight.
    distances = np.abs(np.arcsin(np.sqrt(recent)) - np.arcsin(np.sqrt(usual)))
    farthest = np.argsort(-distances, kind="stable")[:_MOST_LABELS_NAMED]
    changes = []
    for label in farthest.tolist():
        if distances[label] > distances.max() / 3:
            changes.append((label, float(usual[label]), float(recent[label])))
    return changes
