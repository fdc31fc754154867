"""Errors and totals along a path: for each unit, and as sums over all units."""

from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._runtime.stored import stored
from labelsure._stats.betting import UnitCounts
from labelsure._tables.shapes import Floats, Ints


class Events(NamedTuple):
    """Event i adds `amounts[i]` to the unit `units[i]`, at step `steps[i]` and all later ones."""

    units: Ints
    steps: Ints
    amounts: Floats

    @classmethod
    def of_one_each(cls, units: Ints, steps: Ints) -> "Events":
        return cls(units, steps, np.ones(len(units)))

    def take(self, places: Ints | slice) -> "Events":
        return Events(self.units[places], self.steps[places], self.amounts[places])

    def per_unit(self, steps: range, n_units: int) -> Floats:
        """(steps, units): what each unit has at each of these steps."""
        has_begun = self.steps < steps.stop
        first_line = np.maximum(self.steps[has_begun] - steps.start, 0)
        cells = first_line * n_units + self.units[has_begun]
        added = np.bincount(cells, self.amounts[has_begun], len(steps) * n_units)
        table = added.reshape(len(steps), n_units).astype(np.float64, copy=False)
        # NumPy's own sum along a short first axis is many times slower.
        for line in range(1, len(steps)):
            table[line] += table[line - 1]
        return table


@attrs.define(eq=False)
class _RunningSums:
    """`Events.per_unit` for a walk along the path, in which each event is added only once."""

    events: Events  # In the order of their steps.
    sums: Floats  # Each unit's sum over the events of the steps before `next_step`.
    next_step: int = 0

    @classmethod
    def of(cls, events: Events, n_units: int) -> "_RunningSums":
        order = np.argsort(events.steps, kind="stable")
        return cls(events.take(order), np.zeros(n_units))

    def per_unit(self, steps: range) -> Floats:
        if steps.start < self.next_step:
            self.sums = np.zeros_like(self.sums)
            self.next_step = 0
        first, stop = np.searchsorted(self.events.steps, [self.next_step, steps.stop])
        new_events = self.events.take(slice(first, stop))
        table = new_events.per_unit(steps, len(self.sums))
        table += self.sums
        self.sums = table[-1]
        self.next_step = steps.stop
        return table


@stored("moments", "errors", "totals", "errors_squared", "errors_by_totals", "totals_squared")
@attrs.frozen(eq=False)
class Moments:
    """Sums over all units at each step. A gain's mean and variance follow, at any level."""

    errors: Floats
    totals: Floats
    errors_squared: Floats
    errors_by_totals: Floats
    totals_squared: Floats


@attrs.frozen(eq=False)
class ErrorCounts:
    """One requirement's errors and totals, for every unit and every step of a path."""

    errors: Events
    totals: Events
    n_units: int
    n_steps: int

    def walk(self) -> Callable[[range], UnitCounts]:
        """A function that gives (steps, units) counts. It is quickest if the steps keep rising."""
        errors = _RunningSums.of(self.errors, self.n_units)
        totals = _RunningSums.of(self.totals, self.n_units)
        return lambda steps: UnitCounts(errors.per_unit(steps), totals.per_unit(steps))

    def at(self, step: int) -> UnitCounts:
        steps = range(step, step + 1)
        errors = self.errors.per_unit(steps, self.n_units)
        totals = self.totals.per_unit(steps, self.n_units)
        return UnitCounts(errors[0], totals[0])

    def moments(self) -> Moments:
        """The sums at every step.

        A table of all units by all steps would be too large. So it works out how far each event
        moves each sum, and adds those moves up along the path.
        """
        units = np.append(self.errors.units, self.totals.units)
        steps = np.append(self.errors.steps, self.totals.steps)
        added_errors = np.append(self.errors.amounts, np.zeros_like(self.totals.amounts))
        added_totals = np.append(np.zeros_like(self.errors.amounts), self.totals.amounts)

        # Each unit's events in the order of the path, without those that lie beyond its end.
        order = np.flatnonzero(steps < self.n_steps)
        order = order[np.argsort(units[order] * self.n_steps + steps[order])]
        units, steps = units[order], steps[order]
        added_errors, added_totals = added_errors[order], added_totals[order]

        first_event_of_unit = np.searchsorted(units, units)
        errors_before = _sum_before(added_errors, first_event_of_unit)
        totals_before = _sum_before(added_totals, first_event_of_unit)

        def summed(moves: Floats) -> Floats:
            return np.cumsum(np.bincount(steps, moves, self.n_steps), dtype=np.float64)

        # (x + a)^2 - x^2 = a (2x + a). No event adds to both the errors and the total.
        return Moments(
            errors=summed(added_errors),
            totals=summed(added_totals),
            errors_squared=summed(added_errors * (2 * errors_before + added_errors)),
            errors_by_totals=summed(added_errors * totals_before + added_totals * errors_before),
            totals_squared=summed(added_totals * (2 * totals_before + added_totals)),
        )


def _sum_before(amounts: Floats, first_event_of_unit: Ints) -> Floats:
    """For each event, the sum of its unit's earlier amounts."""
    of_all_earlier = np.cumsum(amounts) - amounts
    return np.asarray(of_all_earlier - of_all_earlier[first_event_of_unit])
