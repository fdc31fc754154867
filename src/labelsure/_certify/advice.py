"""Refusing a rule that saves no work or needs too much, and saying what would likely do."""

import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from labelsure._calibration.result import CalibrationResult
from labelsure._certify.certificate import Certificate
from labelsure._certify.forecast import (
    binding_requirements,
    expected_review,
    largest_stratum,
    mean_over_strata,
    n_labelled,
)
from labelsure._certify.plan import Plan
from labelsure._certify.requirements import Requirement
from labelsure._estimators.wording import percents
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._stats.binomial import rows_for_confidence

# A rule that sends more than this share to a person saves no work.
_NO_SAVING = 0.99
# The most review that advice may lead to.
_WORTH_ADVISING = 0.9
# Advice must work with this share of its rows, so that it seldom falls short by chance.
_CAUTION = 0.5
_MULTIPLES_OF_ROWS = 1.25 ** np.arange(1, 28)
_TARGET_DROPS = np.arange(1, 90) / 100
_LOWEST_TARGET = 0.01
_MOST_LABELS_LISTED = 10
# A label's positives are worth a mention until they are so many times the least that can do.
_AMPLE_POSITIVES = 10


def require_result(plan: Plan, result: CalibrationResult) -> None:
    """Refuse a rule that saves no work, or that needs more review than is allowed."""
    requirements = plan.requirements
    review = mean_over_strata(result, lambda certificate: certificate.most_reviewed)
    allowed = _NO_SAVING if requirements.review is None else requirements.review
    if review <= allowed:
        return
    if requirements.is_budget:
        raise GuaranteeError(
            f"With {option('review', requirements.review)}, these {n_labelled(plan, result):,} "
            "rows can sign no accuracy. Label more rows, allow more review, or raise tolerance."
        )

    certificate = largest_stratum(result)
    binding = (binding_requirements(plan, certificate) or requirements.each)[0]
    subject = f"The {binding.title} of {percents(binding.target)}"
    cures = []
    if review > _NO_SAVING:
        cause = f"{subject} cannot be shown on these rows, unless a person checks everything."
    else:
        cause = (
            f"{subject} binds: the requirements need a review of {review:.1%} of the "
            f"{requirements.unit}, and {option('review', allowed)} allows less."
        )
        enough_review = math.ceil(100 * review) / 100
        cures.append(option("review", enough_review) if allowed else "some review")
    cures += _more_rows(plan, result, binding)
    cures += _lower_targets(plan, result, binding)

    if cures:
        advice = f"What would likely do: {'; or '.join(cures)}."
    else:
        advice = "Label many more rows, or use a better model."
    raise GuaranteeError(" ".join([cause, *_too_few_items(plan, certificate, binding), advice]))


def _would_do(plan: Plan, result: CalibrationResult, scale: float, unseen_errors: int = 1) -> bool:
    """A run without errors may be luck, so by default one more is supposed."""
    budget = plan.requirements.review
    allowed = _WORTH_ADVISING if budget is None else budget
    return expected_review(plan, result, _CAUTION * scale, unseen_errors) <= allowed


def _too_few_items(plan: Plan, certificate: Certificate, binding: Requirement) -> list[str]:
    """A sentence, if the rows have too few of what the requirement counts."""
    n_items = 0
    for path, statistics in zip(plan.paths, certificate.statistics, strict=True):
        if binding in path.requirements:
            moments = statistics.each[path.requirements.index(binding)].moments
            n_items = int(moments.totals[0, -1])
    n_needed = rows_for_confidence(binding.level, plan.alpha)
    n_ample = n_needed if binding.label is None else _AMPLE_POSITIVES * n_needed
    if n_items >= n_ample:
        return []
    return [
        f"The rows that certify have {n_items:,} {binding.counted}, and even with no error it "
        f"takes {n_needed:,}."
    ]


def _more_rows(plan: Plan, result: CalibrationResult, binding: Requirement) -> list[str]:
    n_now = n_labelled(plan, result)
    for unseen_errors, about in (1, "about"), (0, "over"):
        for scale in _MULTIPLES_OF_ROWS:
            if not _would_do(plan, result, scale, unseen_errors):
                continue
            n_rounded = float(f"{scale * n_now:.2g}")
            cure = f"{about} {n_rounded:,.0f} labelled rows in place of {n_now:,}"
            if binding.label is not None:
                cure += f", or {scale:.1f} times as many positives"
            if result.seen and result.seen.has_groups:
                cure += ", from new groups"
            return [cure]
    return []


def _lower_targets(plan: Plan, result: CalibrationResult, binding: Requirement) -> list[str]:
    """Lower the binding requirement alone or, if that is not enough, all of them."""
    for lowered in [binding], plan.requirements.each:
        for drop in _TARGET_DROPS.tolist():
            lower = {required: _lowered(required, drop) for required in lowered}
            if _would_do(_with_targets(plan, lower), result, scale=1):
                return [_as_options(plan.requirements.each, lower)]
    return []


def _lowered(required: Requirement, drop: float) -> Requirement:
    return attrs.evolve(required, target=max(round(required.target - drop, 4), _LOWEST_TARGET))


def _with_targets(plan: Plan, lower: Mapping[Requirement, Requirement]) -> Plan:
    paths = []
    for path in plan.paths:
        requirements = tuple(lower.get(required, required) for required in path.requirements)
        paths.append(attrs.evolve(path, requirements=requirements))
    return attrs.evolve(plan, paths=tuple(paths))


def _as_options(each: Sequence[Requirement], lower: Mapping[Requirement, Requirement]) -> str:
    options = [option(new.name, new.target) for new in lower.values() if new.label is None]
    if any(required.label for required in lower):
        now = [lower.get(required, required) for required in each]
        by_label = {required.label: required.target for required in now if required.label}
        if len(by_label) > _MOST_LABELS_LISTED:
            options.append(option("label_recall", min(by_label.values())))
        else:
            options.append(option("label_recall", by_label))
    return " with ".join(options)
