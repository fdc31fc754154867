"""The figure that a promise reaches in a subset of the rows, with its confidence interval."""

import math
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._audit.audit_row import LABEL, AuditRow
from labelsure._audit.sample import AnsweredRows
from labelsure._estimators.rule import Promise, Sizes, losses_by_label
from labelsure._stats.betting import UnitCounts
from labelsure._stats.intervals import clopper_pearson, effective_sample_size
from labelsure._tables.shapes import Cells, Floats, Ints


@attrs.frozen(eq=False, kw_only=True)
class Observations:
    """One promise's errors and totals in one subset, for each of the `rows` that count there."""

    answered: AnsweredRows
    promise: Promise
    subset_rows: Ints  # With those that do not count.
    rows: Ints
    errors: Floats
    totals: Floats

    @property
    def level(self) -> float:
        return self.promise.level

    @cached_property
    def by_unit(self) -> UnitCounts:
        """The errors and totals added up within each row or group, with those in a random order."""
        _, units = np.unique(self.answered.units[self.rows], return_inverse=True)
        errors = np.bincount(units, self.errors).astype(float)
        totals = np.bincount(units, self.totals).astype(float)
        return UnitCounts(errors, totals)

    @cached_property
    def effective_size(self) -> float:
        """How many independent events would give as much information as these.

        Only a ratio, such as a precision, has several events in one unit, which may be related.
        """
        if self.promise.ratio is None:
            return float(len(self.rows))
        return float(effective_sample_size(self.by_unit.errors, self.by_unit.totals))


def is_count(promise: Promise) -> bool:
    """Whether its figure is a plain count, and not a mean of each row's own share."""
    return promise.is_binary or promise.by_rank


def estimate(by: str, name: str, observations: Observations, measure: str) -> AuditRow:
    """The subset's line, as yet untested. `measure` names the figure, unless the promise does."""
    promise = observations.promise
    n_events = int(observations.totals.sum())
    n_errors = float(observations.errors.sum())
    observed = (n_events - n_errors) / n_events if n_events else math.nan
    interval = clopper_pearson(observed, observations.effective_size)

    if promise.sizes_of_all or n_events == 0:
        sized_rows = observations.subset_rows
    else:
        sized_rows = observations.rows
    sizes = observations.answered.sizes.counts[sized_rows]
    is_cut = ~observations.answered.sizes.complete[sized_rows]

    if promise.ratio:
        measure = promise.ratio.title
    return AuditRow(
        by=by,
        value=name,
        rows=n_events,
        observed=observed,
        low=float(interval.low),
        high=float(interval.high),
        target=1 - observations.level,
        mean_size=float(sizes.mean()),
        median_size=float(np.median(sizes)),
        cut_share=float(is_cut.mean()),
        measure=measure,
        counted=promise.counted,
        is_mean=not is_count(promise),
    )


class _LabelCells(NamedTuple):
    """Cell i is in the row `rows[i]` and the column `labels[columns[i]]`.

    Its loss is NaN if it counts only toward the sizes.
    """

    labels: Ints
    rows: Ints
    columns: Ints
    losses: Floats


class _SizesByLabel(NamedTuple):
    means: Floats
    medians: Floats
    cut_shares: Floats


def label_estimates(answered: AnsweredRows, promise: Promise, measure: str) -> list[AuditRow]:
    """An untested line for each label. There may be very many, so they are worked out together."""
    if promise.by_label:
        measure, table = promise.by_label()
    elif promise.about is None and not promise.ratio:
        measure = f"{measure} among the rows that have it"
        table = losses_by_label(answered.rows, promise.losses)
    else:
        return []
    cells = _label_cells(table, promise.sizes_of_all)

    # Two tables of units by labels, in which the cells of one unit add up.
    positions = answered.units[cells.rows], cells.columns
    shape = answered.rows.n_rows, len(cells.labels)
    errors = sparse.csr_array((np.nan_to_num(cells.losses), positions), shape)
    totals = sparse.csr_array((1.0 * ~np.isnan(cells.losses), positions), shape)

    n_events = totals.sum(axis=0).astype(int)
    shares = (n_events - errors.sum(axis=0)) / np.maximum(n_events, 1)
    interval = clopper_pearson(shares, effective_sample_size(errors, totals))
    observed = np.where(n_events > 0, shares, np.nan)
    sizes = _sizes_by_label(answered.sizes, cells)

    is_mean = not (promise.by_label or is_count(promise))
    # A label's own recall or precision has one event in a row.
    counted = "rows" if measure.startswith("own") else promise.counted
    return [
        AuditRow(
            by=LABEL,
            value=answered.rows.label_names[label],
            rows=n_events.item(column),
            observed=observed.item(column),
            low=interval.low.item(column),
            high=interval.high.item(column),
            target=float(1 - promise.level),
            mean_size=sizes.means.item(column),
            median_size=sizes.medians.item(column),
            cut_share=sizes.cut_shares.item(column),
            measure=measure,
            counted=counted,
            is_mean=is_mean,
        )
        for column, label in enumerate(cells.labels.tolist())
    ]


def _label_cells(table: Cells, keeps_uncounted: bool) -> _LabelCells:
    """The cells of a sparse table. It holds 1 + the loss, so that a loss of 0 is stored too."""
    stored = table.tocoo()
    is_kept = ~np.isnan(stored.data) | keeps_uncounted
    labels, columns = np.unique(stored.col[is_kept], return_inverse=True)
    return _LabelCells(labels, stored.row[is_kept], columns, stored.data[is_kept] - 1)


def _sizes_by_label(sizes: Sizes, cells: _LabelCells) -> _SizesByLabel:
    counts = sizes.counts[cells.rows]
    is_cut = ~sizes.complete[cells.rows]
    n_cells = np.bincount(cells.columns)

    # Sorted by label and then by size, each label's median is in the middle of its run.
    ranked = counts[np.lexsort((counts, cells.columns))]
    starts = n_cells.cumsum() - n_cells
    lower_middle = ranked[starts + (n_cells - 1) // 2]
    upper_middle = ranked[starts + n_cells // 2]
    return _SizesByLabel(
        means=np.bincount(cells.columns, counts) / n_cells,
        medians=(lower_middle + upper_middle) / 2,
        cut_shares=np.bincount(cells.columns, is_cut) / n_cells,
    )
