"""An audit's lines: what became of each promise in each subset of the rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._audit.small_subsets import with_small_ones_pooled
from labelsure._calibration.result import Assignment, partings, rows_by_index
from labelsure._data.keys import Keys
from labelsure._data.sample import Sample
from labelsure._data.splits import shuffled_groups
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.rule import Promise, Ratio, Sizes, losses_by_label
from labelsure._stats.curves import MOST_AT_STAKE, ratio_p_value
from labelsure._stats.sampling_error import (
    DOUBT,
    ShortfallTest,
    effective_sample_size,
    events_needed,
    interval,
    pass_mark,
)
from labelsure._tables.shapes import Floats, Ints

SUBSETS = OVERALL, STRATUM, BAND, SUBGROUP, COUNT, LABEL = (
    "overall", "stratum", "band", "subgroup", "number of labels", "label"
)  # fmt: skip
POOLS = {LABEL: "thin labels", STRATUM: "thin strata", BAND: "thin bands"}
FAILS, OPEN, SHOWN, POOLED = "fails", "open", "shown", "pooled"
UNREVIEWED = "share without review"
FEWEST_TO_TELL = 10

# Of 1% false alarms, the promise itself always gets the same share, whatever strata are added.
_MAIN_RATE, _STRATA_RATE = 0.008, 0.002
_POWER_ALONE = 0.99  # A line that would be shown less often is thin.
_THIN, _THINNEST = "thin", "thinnest"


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
    measure: str
    counted: str
    is_mean: bool
    chance: float | None = None
    pass_mark: float | None = None
    status: str | None = None

    @property
    def is_telling(self) -> bool:
        """Whether its rows are enough for a figure to mean something."""
        return self.rows >= FEWEST_TO_TELL

    @property
    def kept(self) -> int:
        return round(self.observed * self.rows) if self.rows else 0

    @property
    def is_short(self) -> bool:
        return round(self.observed, 3) < round(self.target, 9)

    @property
    def is_main(self) -> bool:
        return self.by in (OVERALL, LABEL, POOLS[LABEL])

    @property
    def is_pool(self) -> bool:
        return self.by in POOLS.values()


class Tested(NamedTuple):
    """A line that is tested. It fails if its `chance` is below the `bar`."""

    line: Line
    test: ShortfallTest | None = None  # None if nothing counts.
    chance_if_within: float = 1  # Of doing this badly at the pass mark.
    growth: float = 0  # So many times the rows would settle it.
    bar: float = 0


class Events(NamedTuple):
    """The errors and totals of the `rows` that count, of all in a `subset`."""

    rows: Ints
    errors: Floats
    totals: Floats
    level: float
    subset: Ints


@attrs.define
class Pool:
    """Lines that are counted together, and their `places` among the tested."""

    promise: Promise  # The first one's.
    sums: Floats  # Each row's errors, total, allowed errors, and total times luck.
    places: list[int] = attrs.Factory(list)

    def add(self, events: Events, luck: float = 0) -> None:
        totals = events.totals
        self.sums[:, events.rows] += events.errors, totals, events.level * totals, luck * totals

    def merged(self, measure: str) -> tuple[Promise, Events]:
        first, rows = self.promise, np.flatnonzero(self.sums[1])
        errors, totals, allowed, _ = self.sums[:, rows]
        ratio = first.ratio or Ratio(measure, totals)
        promise = attrs.evolve(first, by_rank=False, is_binary=is_count(first), ratio=ratio)
        return promise, Events(rows, errors, totals, round(allowed.sum() / totals.sum(), 9), rows)


def judged(tested: Sequence[Tested], is_stratified: bool, has_margin: bool = False) -> list[Tested]:
    """All must be shown, so their 95% needs no sharing. Any may fail, so false alarms do."""
    n_main, found = sum(own.line.is_main for own in tested), []
    for own in tested:
        line, status = own.line, own.line.status
        bar = _MAIN_RATE / n_main if line.is_main else _STRATA_RATE / (len(tested) - n_main)
        if (line.chance or 0) < bar or (has_margin and own.chance_if_within < bar):
            status = FAILS
        if line.by == STRATUM and not is_stratified:
            status = None
        found.append(own._replace(line=line._replace(status=status), bar=bar))
    return found


@attrs.frozen(eq=False)
class Auditor:
    model: Calibrated
    rows: Sample
    assignment: Assignment
    sizes: Sizes
    subgroups: Keys | None = None
    bands: Keys | None = None
    margin: float | None = None

    @cached_property
    def _units(self) -> Ints:
        """The group of each row, numbered in a random order, as bets need."""
        return shuffled_groups(self.rows.group_numbers, self.rows.X)

    @cached_property
    def _partitions(self) -> list[tuple[str, list[tuple[str, Ints]], Ints | None]]:
        """Each way to part the rows: its named subsets, and the index of its calibrators if any."""
        indices, calibration = (self.assignment.index, *self.assignment.others), self.model.result
        strata = filter(None, partings(self.rows.strata, not calibration.n_columns, None))
        ways: list[tuple[str, Keys | None, Ints | None]]
        ways = [(STRATUM, keys, own) for keys, own in zip(strata, indices, strict=False)]
        ways.append((BAND, self.bands, None if calibration.edges is None else indices[-1]))
        return [
            (by, list(zip(keys.names, rows_by_index(keys.index), strict=True)), index)
            for by, keys, index in [*ways, (SUBGROUP, self.subgroups, None)]
            if keys
        ]

    @cached_property
    def _measure(self) -> str:
        return self.model.rule.wording().measure

    def measure(self, promises: Iterable[Promise]) -> tuple[list[Line], list[Tested]]:
        """The lines that are not tested, and those that are, which have yet to be `judged`."""
        lines, tested, pools = list[Line](), list[Tested](), dict[tuple[str, str, object], Pool]()
        is_stratified = self.model.result.is_stratified

        def pool_for(by: str, name: str, promise: Promise) -> Pool:
            if (key := (by, name, (promise.counted, bool(promise.about)))) not in pools:
                pools[key] = Pool(promise, np.zeros((4, self.rows.n_rows)))
            return pools[key]

        for promise in promises:
            (errors, totals), level, about = promise.events, promise.significance, promise.about
            enough = events_needed(level, pass_mark(level, None), _POWER_ALONE)
            for by, value, subset, index in self._parts(promise):
                rows = subset[totals[subset] > 0]
                events = Events(rows, errors[rows], totals[rows], level, subset)
                if not len(rows) and by not in (OVERALL, LABEL):
                    continue
                if about and by == BAND and index is None:
                    pool_for(by, value, promise).add(events)
                    continue
                value = f"{value}: {about}" if about and by != LABEL else value
                line = self._line(by, value, promise, events)
                if index is None:
                    lines.append(line)
                    continue
                used, counts = np.unique(index[rows] if len(rows) else index, return_counts=True)
                behind = [promise.calibration_rows(self.assignment.calibrators[i]) for i in used]
                parts = list(zip(behind, counts.tolist(), strict=True))
                is_promised = by in (LABEL, BAND) or (by == STRATUM and is_stratified)
                # The thinnest have a pool of their own too, where the others cannot hide them.
                for name in (_THIN, _THINNEST)[: 2 - line.is_telling]:
                    if is_promised and 0 < len(rows) < enough:
                        (pool := pool_for(by, name, promise)).add(events, _luck(parts))
                        pool.places.append(len(tested))
                tested.append(self._test(line, promise, events, parts))
            lines += self._label_lines(promise)
        for (by, name, kind), pool in pools.items():
            if not pool.places:
                # Beside the same band's line for all labels, it needs another name.
                has_twin = any(own.line.by == OVERALL for own in tested)
                value = name + ": required labels" * has_twin
                lines.append(self._line(by, value, *pool.merged(self._measure)))
            elif pool.places[1:] and (
                name == _THIN or pool.places != pools[by, _THIN, kind].places
            ):
                self._test_together(by, name, pool, tested)
        return lines, tested

    def _parts(self, promise: Promise) -> Iterator[tuple[str, str, Ints, Ints | None]]:
        about, everything = promise.about, np.arange(self.rows.n_rows)
        yield LABEL if about else OVERALL, about or "all", everything, self.assignment.index
        is_counted = promise.events[1] > 0
        wholes = [rows for _, subsets, _ in self._partitions for _, rows in subsets] + [everything]
        for by, subsets, index in self._partitions:
            shown = subsets
            # A stratum with a promise of its own must be judged by itself, however small.
            if by == SUBGROUP or (by == STRATUM and not self.model.result.is_stratified):
                shown = with_small_ones_pooled(subsets, wholes, is_counted, self._units)
            yield from ((by, name, rows, index) for name, rows in shown)
        if about is None:
            counts = rows_by_index(self.rows.Y.sum(axis=1))
            yield from ((COUNT, str(count), own, None) for count, own in enumerate(counts))

    def _by_unit(self, events: Events) -> tuple[Floats, Floats]:
        units = np.unique(self._units[events.rows], return_inverse=True)[1]
        errors, totals = (np.bincount(units, own) for own in (events.errors, events.totals))
        return errors.astype(float), totals.astype(float)

    def _line(self, by: str, value: str, promise: Promise, events: Events) -> Line:
        total, lost = int(events.totals.sum()), float(events.errors.sum())
        observed = (total - lost) / total if total else math.nan
        low, high = interval(
            observed, effective_sample_size(*self._by_unit(events)) if promise.ratio else total
        )
        sized = events.subset if promise.sizes_of_all or not total else events.rows
        sizes, complete = (own[sized] for own in self.sizes)
        return Line(
            by, value, total, observed, float(low), float(high), 1 - events.level,
            float(sizes.mean()), float(np.median(sizes)), float((~complete).mean()),
            promise.ratio.title if promise.ratio else self._measure, promise.counted,
            not is_count(promise),
        )  # fmt: skip

    def _test(
        self, line: Line, promise: Promise, events: Events, parts: list[tuple[float, int]]
    ) -> Tested:
        """`parts` are the numbers of calibration rows and of test rows in each stratum."""
        level, mark = events.level, pass_mark(events.level, self.margin)
        line, is_sure = line._replace(pass_mark=max(1 - mark, 0)), bool(promise.confidence)
        if not line.rows:
            status = POOLED if promise.about and not promise.ratio else OPEN
            if promise.ratio and not any(n_rows for n_rows, _ in parts):
                status = SHOWN  # A rule that never applies a tag applies no wrong one.
            return Tested(line._replace(chance=1.0, status=status))
        n, kept = line.rows, float(line.rows - events.errors.sum())
        is_shown = line.is_telling and line.low >= 1 - mark
        growth_for_bets = 0.0
        if promise.ratio:
            errors, totals = self._by_unit(events)
            n = max(1, round(float(effective_sample_size(errors, totals))))
            kept, parts = line.observed * n, [(n / _luck(parts) - 1, n)]
            # The range is only approximate for units of several events, and bets are not.
            if is_shown and totals.max() > 1 and (far := 2 * mark - level) < 1:
                # The largest unit could be wholly wrong. Under any lower ceiling, a few large
                # units that are right by luck would pass for all those of their size.
                ceiling = float(totals.max())
                is_shown = ratio_p_value(errors, totals, far, DOUBT, ceiling) <= DOUBT
                growth_for_bets = _growth_for_bets(errors, totals, far, ceiling)
        kept = math.ceil(round(kept, 6)) if is_count(promise) else kept
        facts = promise.by_rank, promise.is_smoothed, is_sure, is_count(promise)
        test = ShortfallTest(parts, level, *facts)
        beyond = ShortfallTest([(0, n)], min(mark, 1), False, False, True, is_count(promise))
        # A few rows say little about the true error, so it is first taken to be at its level.
        if (needed := events_needed(level, mark)) < n:
            gap = max(abs(mark - 1 + line.observed), (mark - level) / 4)
            needed = events_needed(max(mark - gap, 0), mark)
        line = line._replace(chance=test.p_value(kept), status=SHOWN if is_shown else OPEN)
        growth = max(needed / n, FEWEST_TO_TELL / line.rows, growth_for_bets, 1.5)
        # The copy of the test lacks its table, which is large.
        return Tested(line, attrs.evolve(test), beyond.p_value(kept), growth)

    def _test_together(self, by: str, name: str, pool: Pool, tested: list[Tested]) -> None:
        """Add the pool's line. It stands in for its members, unless each must be shown."""
        promise, events = pool.merged(self._measure)
        value = f"{len(pool.places):,} {POOLS[by].replace(_THIN, name)}"
        line = self._line(POOLS[by], value, promise, events)
        n_rows, (_, total, _, luck) = len(events.rows), pool.sums.sum(axis=1)
        tested.append(self._test(line, promise, events, [(n_rows * total / luck - 1, n_rows)]))
        is_each_needed = self.margin or (pool.promise.ratio and by == LABEL)
        for place in [-1] if name == _THINNEST or is_each_needed else pool.places:
            own = tested[place]  # The others cannot stand in for one that surely misses the mark.
            if own.line.status == OPEN and own.chance_if_within >= DOUBT / len(pool.places):
                tested[place] = own._replace(line=own.line._replace(status=POOLED))

    def _label_lines(self, promise: Promise) -> list[Line]:
        """From a sparse table of 1 + the loss in each cell, for all labels at once."""
        if promise.by_label:
            measure, cells = promise.by_label()
        elif promise.about is None and not promise.ratio:
            measure = f"{self._measure} among the rows that have it"
            cells = losses_by_label(self.rows, promise.losses)
        else:
            return []
        cells = cells.tocoo()
        kept = ~np.isnan(cells.data) | promise.sizes_of_all
        rows, losses = cells.row[kept], cells.data[kept] - 1
        labels, own, n = np.unique(cells.col[kept], return_inverse=True, return_counts=True)
        places, shape = (self._units[rows], own), (self.rows.n_rows, len(n))
        errors, totals = (
            sparse.csr_array((values, places), shape)
            for values in (np.nan_to_num(losses), 1.0 * ~np.isnan(losses))
        )
        counts = totals.sum(axis=0).astype(int)
        observed = (counts - errors.sum(axis=0)) / np.maximum(counts, 1)
        sizes, complete = (column[rows] for column in self.sizes)
        ranked, starts = sizes[np.lexsort((sizes, own))], n.cumsum() - n
        columns = (
            counts, observed, *interval(observed, effective_sample_size(errors, totals)),
            np.full(len(n), 1 - promise.significance), np.bincount(own, sizes, len(n)) / n,
            (ranked[starts + (n - 1) // 2] + ranked[starts + n // 2]) / 2,
            np.bincount(own, ~complete, len(n)) / n,
        )  # fmt: skip
        names = self.rows.label_names
        is_mean = not (promise.by_label or is_count(promise))
        counted = "rows" if measure.startswith("own") else promise.counted
        figures = zip(labels.tolist(), *(own.tolist() for own in columns), strict=True)
        lines = (
            Line._make((LABEL, names[j], *own, measure, counted, is_mean, None, None, None))
            for j, *own in figures
        )
        return [line if line.rows else line._replace(observed=math.nan) for line in lines]


def is_count(promise: Promise) -> bool:
    """Whether its figure is a plain count, and not a mean of each row's own share."""
    return promise.is_binary or promise.by_rank


def _growth_for_bets(errors: Floats, totals: Floats, level: float, ceiling: float) -> float:
    """So many times these units would win the bet, at the largest stake that the ceiling allows."""
    largest_stake = MOST_AT_STAKE / (ceiling * (1 - level))
    gain = level * totals.sum() - errors.sum()
    return float(-math.log(DOUBT) / (largest_stake * gain))


def _luck(parts: list[tuple[float, int]]) -> float:
    """The variance that the calibration rows add, as a share of that of the test rows."""
    return sum(m * m / (n + 1) for n, m in parts) / sum(m for _, m in parts)
