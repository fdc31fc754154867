"""A review budget for `SelectiveClassifier`, with the error that can be promised for it.

A user may look at all budgets before choosing one. So by Bonferroni's correction, every budget in
whole percents, in every stratum, has an equal share of alpha.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from labelsure._certify.selection.errors import SelectionErrors
from labelsure._certify.selection.rule import Selections
from labelsure._data.numbers import read_level
from labelsure._estimators.calibrated import Calibrated
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option

_N_BUDGETS = 100
# How far the share that is reviewed may overrun the budget.
_SLACK = 0.02


class Budget(NamedTuple):
    """The `share` in whole percents, the share that ties make of it, and the largest error."""

    share: float
    reviewed: float
    error_bound: float

    @classmethod
    def of(cls, model: Calibrated, review: float) -> "Budget":
        confidence = cast(Selections, model.rule).confidence
        if not confidence:
            raise ValueError(
                "A review budget needs a confidence, and this model's is None. Set one, such as "
                f"{option('confidence', 0.9)}."
            )
        share = math.floor(round(read_level(review, "review") * _N_BUDGETS, 6)) / _N_BUDGETS
        strata: list[SelectionErrors] = list(model.result.calibrators.values())
        alpha = (1 - confidence) / (_N_BUDGETS * len(strata))

        results = [errors.within_budget(share, alpha) for errors in strata]
        sizes = [errors.n_rows for errors in strata]
        reviewed = np.average([result.reviewed for result in results], weights=sizes)
        # A stratum that selects nothing has no bound, and is passed over.
        error_bound = np.fmax.reduce([result.error_bound for result in results])
        return cls(share, float(reviewed), float(error_bound))


def require_kept(model: Calibrated, budget: Budget, review: float) -> None:
    """Refuse a budget that would be overrun, or for which nothing can be promised."""
    if model.has_groups:
        raise GuaranteeError(
            "This model counts each group once, so a review budget would too. If large groups have "
            "harder rows, a far larger share of all rows would go to review. "
            f"Give {option('significance')}."
        )
    n_given = model.result.n_given or 0
    n_unlabelled = n_given - (model.result.n_used or n_given)
    if n_unlabelled * (1 - review) > _SLACK * n_given:
        raise GuaranteeError(
            f"{n_unlabelled:,} of the calibration rows have no known label, and a budget would "
            f"overlook them. Give {option('significance')}, or use certify, which counts them."
        )
    if math.isnan(budget.error_bound) or budget.error_bound >= 1:
        raise GuaranteeError(
            f"With {option('review', review)}, no calibration row is both selected and right, so "
            "nothing can be promised. Calibrate on more rows, or choose another share from "
            "tradeoff()."
        )
    if budget.reviewed > review + _SLACK:
        raise GuaranteeError(
            f"{option('review', review)} cannot be met: about {budget.reviewed:.0%} of rows would "
            "need a review, since many tie at the threshold, or are never selected. Give "
            f"{option('review', round(budget.reviewed, 2))}."
        )
