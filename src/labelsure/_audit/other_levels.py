"""What other levels would give, and cost, on the same test rows. Nothing here is tested."""

from typing import NamedTuple, cast

import numpy as np

from labelsure._audit.sample import AnsweredRows
from labelsure._calibration.settings import is_same
from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._estimators.rule import AnyRule, Promise
from labelsure._runtime.warning import listening

_COMMON_LEVELS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3)
# Where sizes take a search, this many rows give a fair mean without holding up the report.
_MOST_ROWS_TO_SEARCH = 300


class CostAtLevel(NamedTuple):
    """Its fields are public in JSON. `observed` is None if there is no one figure for all rows."""

    significance: float
    observed: float | None
    mean_size: float
    empty_share: float
    cut_share: float
    warned: bool


def costs_at_other_levels(answered: AnsweredRows) -> list[CostAtLevel]:
    """At the audit's own level and at each common one, as far as the model can answer there."""
    rule = answered.model.rule
    if rule.has_fixed_level:
        return []
    levels = set(_COMMON_LEVELS)
    if isinstance(rule.level, float):
        levels.add(rule.level)
    costs = [_cost_at(answered, level) for level in sorted(levels)]
    return [cost for cost in costs if cost is not None]


def n_rows_to_size(answered: AnsweredRows) -> int:
    if answered.model.rule.is_searched:
        return min(_MOST_ROWS_TO_SEARCH, answered.rows.n_rows)
    return answered.rows.n_rows


def _cost_at(answered: AnsweredRows, level: float) -> CostAtLevel | None:
    rule = _rule_at(answered, level)
    n_rows = answered.rows.n_rows
    n_sized = n_rows_to_size(answered)
    with listening(quiet=True) as warnings:
        try:
            answer = rule.answer(answered.evidence, answered.assignment)
        except ValueError:
            return None
        warned = bool(warnings)
        first_promise = next(iter(rule.promises(answer, answered.rows)), None)

        if n_sized < n_rows:
            chosen = np.random.default_rng(0).permutation(n_rows)[:n_sized]
            answer = rule.answer(answered.evidence.take(chosen), answered.assignment.take(chosen))
        sizes = rule.sizes(answer, is_brief=True).summary()

    return CostAtLevel(
        significance=level,
        observed=_overall_figure(first_promise),
        mean_size=sizes["mean_size"],
        empty_share=sizes["empty_share"],
        cut_share=sizes["cut_share"],
        warned=warned,
    )


def _rule_at(answered: AnsweredRows, level: float) -> AnyRule:
    model = answered.model
    if is_same(level, model.rule.level):
        return model.rule
    # The estimator itself has neither a policy's level nor its budget.
    return calibrated(cast(CalibratedEstimator, model.estimator)).at(level).rule


def _overall_figure(promise: Promise | None) -> float | None:
    if promise is None or promise.about or np.isnan(promise.losses).all():
        return None
    return 1 - float(np.nanmean(promise.losses))
