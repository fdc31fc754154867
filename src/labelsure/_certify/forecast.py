"""Estimates from a certificate: the review that other numbers of rows would need, and what binds.

They take the scores to stay as good as they are, and carry no guarantee.
"""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from labelsure._calibration.result import CalibrationResult
from labelsure._certify.certificate import Certificate
from labelsure._certify.outlook import Outlook
from labelsure._certify.plan import Plan, SelectedSteps
from labelsure._certify.requirements import Requirement

_USUAL_MULTIPLES = (1, 2, 4, 10)


def n_labelled(plan: Plan, result: CalibrationResult) -> int:
    return plan.n_training + (result.n_given or 0)


def mean_over_strata(result: CalibrationResult, figure: Callable[[Certificate], float]) -> float:
    certificates = list(result.calibrators.values())
    sizes = [certificate.n_rows for certificate in certificates]
    return float(np.average(list(map(figure, certificates)), weights=sizes))


def largest_stratum(result: CalibrationResult) -> Certificate:
    certificates: list[Certificate] = list(result.calibrators.values())
    return max(certificates, key=lambda certificate: certificate.n_rows)


def expected_review(plan: Plan, result: CalibrationResult, scale: float) -> float:
    """The share to review with `scale` times the rows. It is as likely to be less as more."""

    def in_stratum(certificate: Certificate) -> float:
        if plan.requirements.is_budget:
            return certificate.reviewed
        outlook = Outlook.of(plan, certificate.statistics, scale)
        return min(outlook.review_with_chance(0.5), 1)

    return mean_over_strata(result, in_stratum)


def forecast(plan: Plan, result: CalibrationResult, rows: list[int]) -> pd.DataFrame:
    n_now = n_labelled(plan, result)
    rows = rows or [n_now * multiple for multiple in _USUAL_MULTIPLES]
    review = [expected_review(plan, result, n_rows / n_now) for n_rows in rows]
    table = pd.DataFrame({"rows": rows, "review": review})
    table.attrs["note"] = "This is an estimate, with no guarantee."
    return table


def binding_requirements(outlook: Outlook, selected: SelectedSteps) -> list[Requirement]:
    """For each path that stops short of its end, the requirement that stops it.

    Those of paths on which nothing passed come first.
    """
    plan = outlook.plan
    of_failed_paths, of_other_paths = [], []
    for path, statistics, step in zip(plan.paths, outlook.statistics, selected, strict=True):
        if step == path.boldest_step:
            continue
        log_chances = path.log_pass_chances(statistics, outlook.scale, plan.alpha)
        if step is not None:
            of_other_paths.append(path.requirements[log_chances[:, step + 1].argmin()])
            continue
        best_alone = log_chances.max(axis=1)
        if best_alone.min() < math.log(0.5):
            # It would pass at no step, even if it were the only requirement.
            binding = best_alone.argmin()
        else:
            nearest_step = log_chances.sum(axis=0).argmax()
            binding = log_chances[:, nearest_step].argmin()
        of_failed_paths.append(path.requirements[binding])
    return of_failed_paths + of_other_paths


def likeliest_to_fail(outlook: Outlook, selected: SelectedSteps | None = None) -> Requirement:
    """The first binding requirement, at these steps or else at those that are expected."""
    selected = selected or outlook.steps_with_chance(math.log(0.5))
    return (binding_requirements(outlook, selected) or outlook.plan.requirements.each)[0]
