"""Refusing what cannot be had, and saying what would likely do.

In `certify`, a lower target is advised from the training rows alone. So a request that is refused
before its test has cost no confidence, and neither has the advice.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import attrs
import numpy as np

from labelsure._calibration.result import CalibrationResult
from labelsure._certify.forecast import largest_stratum, likeliest_to_fail, mean_over_strata
from labelsure._certify.mean_loss import MeanLoss
from labelsure._certify.outlook import Outlook
from labelsure._certify.path import PathStatistics
from labelsure._certify.plan import Plan
from labelsure._certify.requirements import Requirement, Requirements
from labelsure._estimators.wording import percents
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import function, option
from labelsure._stats.binomial import rows_for_confidence

# A rule that sends more than this share to a person saves no work.
_NO_SAVING = 0.99
# The most review that advice may lead to.
_WORTH_ADVISING = 0.9
# A request with a smaller chance than this is refused without a test.
_WORTH_TESTING = 0.02
# Advice should work nine times in ten. Its chance is estimated for the best of many rules, which
# flatters it, so it must seem to be higher. Once a test has failed, the rows that certify are known
# to be harder than those that trained, and it must seem higher still.
_SURE_ENOUGH = 0.97
_SURE_ENOUGH_AFTER_FAILURE = 0.997
# More rows are still mentioned at these chances, as something that may help.
_WORTH_MENTIONING = (0.6, 0.3)
# With fewer rows, a bleak outlook is more likely their chance than the model's fault.
_ROWS_TO_JUDGE_A_MODEL = 300
_MULTIPLES_OF_ROWS = 1.25 ** np.arange(1, 28)
# Advice lowers a target in whole points, and not under a half, or under half of a low target.
_LOWEST_TARGET = 0.5
_MOST_LABELS_LISTED = 10
# A label's positives are worth a mention until they are so many times the least that can do.
_AMPLE_POSITIVES = 10


class Advisor(Protocol):
    @property
    def n_labelled(self) -> int:
        """The rows that the user gave."""

    def outlook(self, requirements: Requirements, multiple: float) -> Outlook:
        """What to expect of these requirements, with so many times the rows."""


class RenewalAdvisor(NamedTuple):
    """What the tested rows say of their own plan. A renewal has no other rows to ask."""

    plan: Plan
    statistics: Sequence[PathStatistics]
    n_labelled: int

    def outlook(self, requirements: Requirements, multiple: float) -> Outlook:
        return Outlook.of(self.plan, self.statistics, multiple)


def refuse_if_hopeless(
    outlook: Outlook, advisor: Advisor, n_certifying_per_training: float
) -> None:
    """Refuse before the test, if the training rows leave it next to no chance."""
    plan = outlook.plan
    if plan.requirements.is_budget:
        return
    if outlook.review_with_chance(_WORTH_TESTING) <= _allowed_review(plan.requirements):
        return
    binding = likeliest_to_fail(outlook)
    cause = _cause(plan, binding, outlook.review_with_chance(0.5), "about ")
    # A larger budget changes nothing in the rule, so the advice can afford to be generous.
    budget = outlook.review_with_chance(_SURE_ENOUGH_AFTER_FAILURE)
    if budget > _WORTH_ADVISING:  # With few rows, no useful budget is as sure as that.
        budget = outlook.review_with_chance(_SURE_ENOUGH)
    cures = _more_review(plan, budget)
    cures += _more_rows(plan, [advisor], binding)
    cures += _lower_targets(plan.requirements, advisor, binding, _SURE_ENOUGH)
    too_few = _too_few_items(outlook, binding, n_certifying_per_training)
    untested = (
        "Nothing was tested, so asking again with other targets does not weaken the guarantee."
    )
    raise GuaranteeError(" ".join([cause, *too_few, untested, *_advice(plan, advisor, cures)]))


def require_result(plan: Plan, result: CalibrationResult, advisor: Advisor | None) -> None:
    """Refuse a tested rule that saves no work, or that needs more review than is allowed."""
    requirements = plan.requirements
    review = mean_over_strata(result, lambda certificate: certificate.most_reviewed)
    if review <= _allowed_review(requirements):
        return
    certificate = largest_stratum(result)
    is_renewal = advisor is None
    tested_rows = RenewalAdvisor(plan, certificate.statistics, result.n_given or 0)
    advisor = advisor or tested_rows
    if requirements.is_budget:
        raise GuaranteeError(
            f"With {option('review', requirements.review)}, these {advisor.n_labelled:,} rows can "
            "support no promise of accuracy. Label more rows, allow more review, or raise "
            "tolerance."
        )

    outlook = Outlook.of(plan, certificate.statistics, scale=1)
    binding = likeliest_to_fail(outlook, certificate.selected)
    cures = _more_review(plan, review)
    # The training rows have just proved too hopeful, so the tested ones must agree.
    cures += _more_rows(plan, [advisor, tested_rows], binding)
    if not is_renewal:
        cures += _lower_targets(requirements, advisor, binding, _SURE_ENOUGH_AFTER_FAILURE)
    too_few = _too_few_items(outlook, binding, 1)
    cause = _cause(plan, binding, review, "")
    raise GuaranteeError(" ".join([cause, *too_few, *_advice(plan, advisor, cures)]))


def _allowed_review(requirements: Requirements) -> float:
    return _NO_SAVING if requirements.review is None else requirements.review


def _cause(plan: Plan, binding: Requirement, review: float, about: str) -> str:
    requirements = plan.requirements
    subject = f"The {binding.title} of {percents(binding.target)}"
    if review > _NO_SAVING:
        return f"{subject} cannot be shown on these rows."
    return (
        f"{subject} binds: the requirements need a review of {about}{review:.1%} of the "
        f"{requirements.review_unit}, and {option('review', requirements.review)} allows less."
    )


def _too_few_items(outlook: Outlook, binding: Requirement, scale: float) -> list[str]:
    """A sentence, if the rows that certify have too few of what the requirement counts."""
    n_items = 0
    for path, statistics in zip(outlook.plan.paths, outlook.statistics, strict=True):
        if binding in path.requirements:
            moments = statistics.each[path.requirements.index(binding)].moments
            n_items = round(scale * moments.totals[-1])
    n_needed = rows_for_confidence(binding.level, outlook.plan.alpha)
    n_ample = n_needed if binding.label is None else _AMPLE_POSITIVES * n_needed
    if n_items >= n_ample:
        return []
    about = "" if scale == 1 else "about "
    return [
        f"The rows that certify have {about}{n_items:,} {binding.counted}, and even with no error "
        f"it takes {n_needed:,}."
    ]


def _advice(plan: Plan, advisor: Advisor, cures: list[str]) -> list[str]:
    sentences = []
    if cures:
        sentences.append(f"What would likely do: {'; or '.join(cures)}.")
    if not any("labelled rows" in cure for cure in cures):
        sentences.append(_unsure_of_more_rows(plan, advisor))
    if not isinstance(advisor, RenewalAdvisor):
        sentences.append(f"To see which targets are within reach, use {function('explore')}.")
    return sentences


def _would_do(advisor: Advisor, requirements: Requirements, multiple: float, chance: float) -> bool:
    allowed = _WORTH_ADVISING if requirements.review is None else requirements.review
    return advisor.outlook(requirements, multiple).review_with_chance(chance) <= allowed


def _more_review(plan: Plan, review: float) -> list[str]:
    if review > _WORTH_ADVISING or not plan.requirements.review:
        # With no review at all, another family of rules was tried, whose figure says nothing.
        return []
    return [option("review", math.ceil(100 * review) / 100)]


def _rows_needed(plan: Plan, advisor: Advisor, chance: float) -> float | None:
    """So many times the rows would do with this chance, or None."""

    def would_do(multiple: float) -> bool:
        return _would_do(advisor, plan.requirements, multiple, chance)

    place = bisect_left(_MULTIPLES_OF_ROWS.tolist(), True, key=would_do)
    return float(_MULTIPLES_OF_ROWS[place]) if place < len(_MULTIPLES_OF_ROWS) else None


def _as_rows(multiple: float, advisor: Advisor) -> str:
    n_rounded = float(f"{multiple * advisor.n_labelled:.2g}")
    return f"about {n_rounded:,.0f} labelled rows in place of {advisor.n_labelled:,}"


def _more_rows(plan: Plan, advisors: Sequence[Advisor], binding: Requirement) -> list[str]:
    """Enough rows for every advisor. The first one knows how many the user gave."""
    multiple = 1.0
    for advisor in advisors:
        needed = _rows_needed(plan, advisor, _SURE_ENOUGH)
        if needed is None:
            return []
        multiple = max(multiple, needed)
    cure = _as_rows(multiple, advisors[0])
    if binding.label is not None:
        cure += f", or {multiple:.1f} times as many positives"
    if plan.largest_group is not None:
        cure += ", from new groups"
    return [cure]


def _unsure_of_more_rows(plan: Plan, advisor: Advisor) -> str:
    groups = "" if plan.largest_group is None else ", from new groups,"
    for chance in _WORTH_MENTIONING:
        multiple = _rows_needed(plan, advisor, chance)
        if multiple is not None:
            return f"It is unsure whether {_as_rows(multiple, advisor)}{groups} would do."
    if advisor.n_labelled < _ROWS_TO_JUDGE_A_MODEL:
        return (
            f"These {advisor.n_labelled:,} labelled rows are too few to tell how many would do, so "
            f"label more{groups or ','} and ask again."
        )
    return f"It is unsure whether more rows{groups} would help, and a better model may be needed."


def _lower_targets(
    requirements: Requirements, advisor: Advisor, binding: Requirement, chance: float
) -> list[str]:
    """Lower the binding requirement alone or, if that is not enough, all of them."""
    alone = [
        required
        for required in requirements.each
        if (required.name, required.label) == (binding.name, binding.label)
    ]
    for lowered in [alone, requirements.each] if len(requirements.each) > 1 else [alone]:
        lower = _least_lowering(requirements, lowered, advisor, chance)
        if lower:
            return [_as_options(requirements.each, lower)]
    return []


def _least_lowering(
    requirements: Requirements, lowered: Sequence[Requirement], advisor: Advisor, chance: float
) -> dict[Requirement, Requirement] | None:
    def lower_by(points: int) -> dict[Requirement, Requirement]:
        return {required: _lowered(required, points) for required in lowered}

    def would_do(points: int) -> bool:
        lower = lower_by(points)
        each = tuple(lower.get(required, required) for required in requirements.each)
        return _would_do(advisor, attrs.evolve(requirements, each=each), 1, chance)

    most_points = round(100 * (1 - _LOWEST_TARGET))
    points = bisect_left(range(most_points + 1), True, lo=1, key=would_do)
    return lower_by(points) if points <= most_points else None


def _lowered(required: Requirement, points: int) -> Requirement:
    lowest = _LOWEST_TARGET if required.target > _LOWEST_TARGET else required.target / 2
    return attrs.evolve(required, target=max(round(required.target - points / 100, 4), lowest))


def _as_options(each: Sequence[Requirement], lower: Mapping[Requirement, Requirement]) -> str:
    """The arguments that change, each with all that it must then hold."""
    values: dict[str, dict[str, float]] = {}
    changed = []
    for required in each:
        now = lower.get(required, required)
        argument = now.argument if now.label is None else f"label_{now.argument}"
        if isinstance(now, MeanLoss):
            values.setdefault(argument, {})[now.loss_name] = now.level
        else:
            values.setdefault(argument, {})[now.label or ""] = now.target
        if now != required and argument not in changed:
            changed.append(argument)

    options = []
    for argument in changed:
        by_name = values[argument]
        is_one_number = "" in by_name or len(by_name) > _MOST_LABELS_LISTED
        options.append(option(argument, min(by_name.values()) if is_one_number else by_name))
    return " with ".join(options)
