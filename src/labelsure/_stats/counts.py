"""Errors and totals along a path: for each unit, and as sums over all units."""

from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._runtime.stored import stored
from labelsure._stats.betting import UnitCounts
from labelsure._tables.shapes import Bools, Floats, Ints


class Events(NamedTuple):
    """Event i belongs to the unit `units[i]`, and counts at step `steps[i]` and all later ones."""

    units: Ints
    steps: Ints

    def per_unit(self, step: int, n_units: int) -> Floats:
        """How many of each unit's events count at this step."""
        return np.bincount(self.units, self.steps <= step, n_units).astype(np.float64)


@stored("moments", "errors", "totals", "errors_squared", "errors_by_totals", "totals_squared")
@attrs.frozen(eq=False)
class Moments:
    """Sums over all units, from which the mean and the variance of a gain follow at any level.

    Each is (draws, steps). A *draw* is one weighting of the units, as in a bootstrap. In the first
    draw all weights are 1, so that it is the sample as it stands.
    """

    errors: Floats
    totals: Floats
    errors_squared: Floats
    errors_by_totals: Floats
    totals_squared: Floats

    def with_more_errors(self, n_errors: int) -> "Moments":
        """With so many more units, each of one error in a total of one."""
        return Moments(*(sums + n_errors for sums in attrs.astuple(self, recurse=False)))


@attrs.frozen(eq=False)
class ErrorCounts:
    """One requirement's errors and totals, for every unit and every step of a path."""

    errors: Events
    totals: Events
    n_units: int
    n_steps: int

    def at(self, step: int) -> UnitCounts:
        errors = self.errors.per_unit(step, self.n_units)
        totals = self.totals.per_unit(step, self.n_units)
        return UnitCounts(errors, totals)

    def moments(self, weights: Floats) -> Moments:
        """The sums at every step, for (draws, units) weights.

        A table of all units by all steps would be too large. So it works out how far each event
        moves each sum, and adds those moves up along the path.
        """
        units = np.append(self.errors.units, self.totals.units)
        steps = np.append(self.errors.steps, self.totals.steps)
        is_error = np.arange(len(units)) < len(self.errors.units)

        # Each unit's events in the order of the path, without those that lie beyond its end.
        order = np.flatnonzero(steps < self.n_steps)
        order = order[np.argsort(units[order] * self.n_steps + steps[order])]
        units, steps, is_error = units[order], steps[order], is_error[order]
        is_total = ~is_error

        first_event_of_unit = np.searchsorted(units, units)
        errors_before = _count_before(is_error, first_event_of_unit)
        totals_before = _count_before(is_total, first_event_of_unit)

        def summed(moves: Ints | Bools) -> Floats:
            by_unit = sparse.coo_array((1.0 * moves, (steps, units)), (self.n_steps, self.n_units))
            return np.asarray(np.cumsum(by_unit @ weights.T, axis=0).T)

        # (x + 1)^2 - x^2 = 2x + 1, and one more error moves errors * totals by the totals.
        return Moments(
            errors=summed(is_error),
            totals=summed(is_total),
            errors_squared=summed(is_error * (2 * errors_before + 1)),
            errors_by_totals=summed(np.where(is_error, totals_before, errors_before)),
            totals_squared=summed(is_total * (2 * totals_before + 1)),
        )


def _count_before(is_of_kind: Bools, first_event_of_unit: Ints) -> Ints:
    """For each event, how many earlier events of its unit are of this kind."""
    n_earlier: Ints = np.cumsum(is_of_kind) - is_of_kind
    return np.asarray(n_earlier - n_earlier[first_event_of_unit])
