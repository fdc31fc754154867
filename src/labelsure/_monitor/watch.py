"""One stream under watch: the model's output, or its errors once labels come."""

import copy
from collections.abc import Iterable
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.result import rows_by_index
from labelsure._data.keys import Keys
from labelsure._runtime.stored import stored
from labelsure._stats.martingale import IS_RISE, Martingales, Ranks
from labelsure._tables.shapes import Cells, Floats, Ints, Positions

_MOST_BIN_ROWS = 64
_ROWS_AT_ONCE = 4096
_MOST_POINTS = 2000
_MOST_RECENT_ROWS = 500
_MOST_RECENT_CELLS = 1 << 20
_LABELS_NAMED = 3


class Summaries(NamedTuple):
    """Some rows' summaries, their probabilities or labels, their strata, row numbers and groups."""

    values: Floats
    cells: Cells
    strata: Keys | None
    numbers: Ints
    groups: Ints  # Without groups, each row is its own.

    def take(self, rows: Ints) -> "Summaries":
        strata = self.strata and self.strata.take(rows)
        places = self.numbers[rows], self.groups[rows]
        return Summaries(self.values[rows], self.cells[rows], strata, *places)

    def by_stratum(self) -> Iterable[tuple[str | None, Positions]]:
        if self.strata is None:
            return [(None, slice(None))]
        return zip(self.strata.names, rows_by_index(self.strata.index), strict=True)


@stored("alarm", "row", "start", "summary", "rose", "changes")
@attrs.frozen
class Alarm:
    """`changes` has, for the labels that moved most, their column and their mean before and now."""

    row: int
    start: int
    summary: str
    rose: bool
    changes: list[tuple[int, float, float]]


@stored(
    "watch", "names", "shares", "ranks", "martingales", "rng", "usual", "recent", "recent_numbers",
    "points", "stride", "latest", "alarm",
)  # fmt: skip
@attrs.define(eq=False)
class Watch:
    """Evidence is the largest of the martingales, each times its share of the false alarms.

    They are not averaged: one summary's ranks say something about another's past, so their mean
    need not be a martingale.
    """

    names: list[str]
    shares: Floats
    ranks: Ranks
    martingales: Martingales
    rng: np.random.Generator
    usual: Floats  # The mean of each label's cells in the reference rows.
    recent: Cells
    recent_numbers: Ints
    points: Floats  # (row number, evidence) at every `stride`-th row.
    stride: int = 1
    latest: tuple[int, float] = (0, 0.0)
    alarm: Alarm | None = None

    @classmethod
    def of(cls, reference: Summaries, names: list[str], shares: Floats, seed: list[int]) -> "Watch":
        rng, n_rows = np.random.default_rng(seed), len(reference.values)
        binning, ranked = np.split(rng.permutation(n_rows), [min(_MOST_BIN_ROWS, n_rows // 4)])
        ranks, counted = Ranks.spanning(reference.values[binning]), reference.take(ranked)
        for stratum, rows in counted.by_stratum():
            ranks.add(stratum, counted.values[rows])
        usual = np.asarray(reference.cells.mean(axis=0), dtype=np.float64)
        recent = reference.cells[:0].astype(np.float32), reference.numbers[:0]
        martingales, points = Martingales.fresh(len(names)), np.empty((0, 2))
        return cls(names, shares, ranks, martingales, rng, usual, *recent, points)

    def after(self, observed: Summaries, bar: float) -> "Watch":
        """A copy that has seen these rows too. It rings when the evidence reaches `bar`."""
        ranks = Ranks(self.ranks.edges, dict(self.ranks.counts))
        watch = attrs.evolve(self, ranks=ranks, rng=copy.deepcopy(self.rng))
        for top in range(0, n_rows := len(observed.values), _ROWS_AT_ONCE):
            watch._see(observed.take(np.arange(top, min(top + _ROWS_AT_ONCE, n_rows))), bar)
        return watch

    def _see(self, observed: Summaries, bar: float) -> None:
        p_values = self.rng.random(observed.values.shape)
        for stratum, rows in observed.by_stratum():
            p_values[rows] = self.ranks.p_values(stratum, observed.values[rows], p_values[rows])
        before, numbers = self.martingales, observed.numbers
        self.martingales, values = before.after(p_values, numbers)
        evidence = (values * self.shares).max(axis=1)
        if self.alarm is None and evidence.max() >= bar:
            end = int(np.argmax(evidence >= bar)) + 1
            then = before.after(p_values[:end], numbers[:end])[0]
            self.alarm = self._explained(then, observed.take(np.arange(end)))
        self.recent, self.recent_numbers = self._with_recent(observed)
        is_due = (before.n_rows + np.arange(len(numbers))) % self.stride == 0
        self.points = np.vstack([self.points, np.column_stack([numbers, evidence])[is_due]])
        while len(self.points) > _MOST_POINTS:
            self.points, self.stride = self.points[::2], 2 * self.stride
        self.latest = int(numbers[-1]), float(evidence[-1])

    def _with_recent(self, observed: Summaries) -> tuple[Cells, Ints]:
        most, new = _MOST_RECENT_ROWS, observed.cells[-_MOST_RECENT_ROWS:].astype(np.float32)
        if sparse.issparse(self.recent) or sparse.issparse(new):
            cells = sparse.vstack(list(map(sparse.csr_array, [self.recent, new])), format="csr")
        else:
            cells = np.vstack([self.recent, new])
            most = min(most, 1 + _MOST_RECENT_CELLS // new.shape[1])
        return cells[-most:], np.concatenate([self.recent_numbers, observed.numbers])[-most:]

    def _explained(self, then: Martingales, observed: Summaries) -> Alarm:
        summary = int(np.argmax(then.capital.sum(axis=1) * self.shares))
        bet = then.capital[summary].argmax()
        start, (cells, numbers) = int(then.starts[summary, bet]), self._with_recent(observed)
        since = cells[np.flatnonzero(numbers >= min(start, numbers[-1]))].astype(np.float64)
        now = np.asarray(since.mean(axis=0))
        # The arcsine gives a change of a rare label its due weight.
        moved = np.abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(self.usual)))
        labels = np.argsort(-moved, kind="stable")[:_LABELS_NAMED].tolist()
        changes = [
            (j, float(self.usual[j]), float(now[j])) for j in labels if moved[j] > moved.max() / 3
        ]
        return Alarm(int(numbers[-1]), start, self.names[summary], bool(IS_RISE[bet]), changes)
