"""What a wrong tag and a lost tag should cost, so that all requirements bind together.

The tags and the ranking that need the least review are those of the least expected damage, in which
each requirement has a weight, its Lagrange multiplier. A requirement that is pressed harder than
the others gets more weight, round after round.
"""

from collections.abc import Callable, Sequence

import numpy as np

from labelsure._certify.backlog.forecast import Forecast
from labelsure._certify.requirements import Precision, Recall, Requirement
from labelsure._certify.row_scorers import TagCosts
from labelsure._data.sample import Sample
from labelsure._tables.shapes import Floats

_N_ROUNDS = 8
# In the first round, a tenth more pressure brings about three tenths more weight.
_FIRST_RATE = 3.0
_MOST_CHANGE = 2.0
_WEIGHT_OF_ONE_LABEL = 0.3
# A later round wins only if it saves this share of all rows. Otherwise a recall alone
# would flood the table with tags, just to spare a few draws.
_LEAST_SAVING = 0.003
_EXTREME_CUT = 0.02


def cheapest_costs(
    each: Sequence[Requirement], rows: Sample, forecast: Callable[[TagCosts], Forecast], n_rows: int
) -> TagCosts:
    """For precisions and recalls. `rows` only names the labels."""
    weights = np.array([_WEIGHT_OF_ONE_LABEL if required.label else 1 for required in each], float)
    free_cost = 1.0
    best_costs = costs = _costs(each, weights, free_cost, rows)
    least_work = np.inf
    for round_number in range(_N_ROUNDS):
        expected = forecast(costs)
        if expected.n_rows < least_work - _LEAST_SAVING * n_rows:
            best_costs, least_work = costs, expected.n_rows
        rate = _FIRST_RATE / np.sqrt(1 + round_number)
        weights *= np.clip(expected.pressures**rate, 1 / _MOST_CHANGE, _MOST_CHANGE)
        # An error that no requirement limits is under no pressure at all.
        free_cost /= _MOST_CHANGE
        costs = _costs(each, weights, free_cost, rows)
    return best_costs


def _costs(
    each: Sequence[Requirement], weights: Floats, free_cost: float, rows: Sample
) -> TagCosts:
    """The weighted damages of `gains.py`. An error that nothing limits has the `free_cost`."""
    n_labels = len(rows.label_names)
    limited = {type(required) for required in each if required.label is None}
    cost_if_wrong = np.full(n_labels, 0.0 if Precision in limited else free_cost)
    cost_if_lost = np.full(n_labels, 0.0 if Recall in limited else free_cost)
    for required, weight in zip(each, weights, strict=True):
        labels = required.labels_in(rows)
        if isinstance(required, Precision):
            cost_if_wrong[labels] += weight * required.target
            cost_if_lost[labels] += weight * required.level
        else:
            cost_if_lost[labels] += weight
    cuts = cost_if_wrong / (cost_if_wrong + cost_if_lost)
    cuts = np.clip(cuts, _EXTREME_CUT, 1 - _EXTREME_CUT)
    return TagCosts(cuts, prices=np.ones(n_labels), weights=cost_if_wrong)
