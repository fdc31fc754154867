"""Estimates from a certificate: the review that other numbers of rows would need, and what binds.

They take the scores to stay as good as they are, and carry no guarantee.
"""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from labelsure._calibration.result import CalibrationResult
from labelsure._certify.certificate import Certificate
from labelsure._certify.plan import Plan
from labelsure._certify.requirements import Requirement

# It stands for an endless number of rows.
_LARGEST_SCALE = 1e9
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


def expected_review(
    plan: Plan, result: CalibrationResult, scale: float, unseen_errors: int = 0
) -> float:
    """The share to review with `scale` times the rows, had these shown so many more errors."""

    def in_stratum(certificate: Certificate) -> float:
        if plan.requirements.is_budget:
            return certificate.reviewed
        statistics = [seen.with_more_errors(unseen_errors) for seen in certificate.statistics]
        work = plan.expected_work(statistics, min(scale, _LARGEST_SCALE))[0]
        if work < np.inf and plan.only_drops_tags:
            # That work is the tags that it applies, which nobody reviews.
            return 0.0
        return float(min(work / plan.most_work, 1))

    return mean_over_strata(result, in_stratum)


def forecast(plan: Plan, result: CalibrationResult, rows: list[int]) -> pd.DataFrame:
    n_now = n_labelled(plan, result)
    rows = rows or [n_now * multiple for multiple in _USUAL_MULTIPLES]
    review = [expected_review(plan, result, n_rows / n_now) for n_rows in rows]
    floor = expected_review(plan, result, np.inf)
    table = pd.DataFrame({"rows": rows, "review": review, "floor": floor})
    table.attrs["note"] = "This is an estimate, with no guarantee."
    return table


def binding_requirements(plan: Plan, certificate: Certificate) -> list[Requirement]:
    """For each path that stops short of its end, the requirement that stops it.

    Those of paths on which nothing passed come first.
    """
    of_failed_paths, of_other_paths = [], []
    for path, statistics, step in zip(
        plan.paths, certificate.statistics, certificate.selected, strict=True
    ):
        if step == path.boldest_step:
            continue
        log_p = path.expected_log_p(statistics, scale=1)[:, 0]
        best_alone = log_p.min(axis=1)
        if (best_alone > math.log(plan.alpha)).any():
            # It would pass at no step, even if it were the only requirement.
            binding = best_alone.argmax()
        elif step is None:
            nearest_step = log_p.max(axis=0).argmin()
            binding = log_p[:, nearest_step].argmax()
        else:
            binding = log_p[:, step + 1].argmax()

        if step is None:
            of_failed_paths.append(path.requirements[binding])
        else:
            of_other_paths.append(path.requirements[binding])
    return of_failed_paths + of_other_paths
