"""A certified policy in words: its promise, and what a printed policy says after that."""

from collections.abc import Sequence

import attrs

from labelsure._calibration.result import CalibrationResult
from labelsure._certify.certificate import Certificate, TagCounts
from labelsure._certify.families import LowerThreshold
from labelsure._certify.forecast import (
    binding_requirements,
    expected_review,
    largest_stratum,
    mean_over_strata,
    n_labelled,
)
from labelsure._certify.outlook import Outlook
from labelsure._certify.plan import Plan
from labelsure._certify.requirements import Precision, Requirement
from labelsure._data.pairing import quoted_names
from labelsure._estimators.verdict_thresholds import VERDICT_WORDS
from labelsure._estimators.wording import Wording, confidence_phrase, percents
from labelsure._runtime.options import function

_MOST_REQUIREMENTS_STATED = 8
_MOST_BINDING_NAMED = 3
_FORECAST_MULTIPLE = 4

SELECTION_WORDS = Wording(
    "",
    measure="accuracy",
    meaning="Accuracy is the share of the accepted rows that are right in that sense.",
    task="It accepts the tags of some rows as they are, and sends the rest to a person.",
    unit="reviews",
    size_title="sent to review",
    size_format="{:.0%}",
    tally="",
    cost="{n_filled:,} of the {n_rows:,} rows ({filled_share:.1%}) need a review.",
)


def wording(plan: Plan, promised: Sequence[Requirement]) -> Wording:
    meanings = {required.name: required.meaning for required in promised}
    return attrs.evolve(
        SELECTION_WORDS if plan.requirements.review_unit == "rows" else VERDICT_WORDS,
        statement=_promise(plan, promised),
        measure=" and ".join(meanings),
        meaning=" ".join(meanings.values()),
        budget=plan.requirements.review,
        label_cure="certify(label_recall=...) keeps the recall of single labels",
        tally="",
    )


def _promise(plan: Plan, promised: Sequence[Requirement]) -> str:
    requirements = plan.requirements
    conditions = [confidence_phrase(requirements.confidence)]
    if plan.n_strata > 1:
        conditions.append(f"in each of the {plan.n_strata:,} strata")
    if plan.largest_group is not None:
        conditions.append(f"for groups of at most {plan.largest_group:,} rows")

    statements = [required.statement for required in promised[:_MOST_REQUIREMENTS_STATED]]
    n_more = len(promised) - len(statements)
    if n_more:
        statements.append(f"{n_more:,} more requirements on single labels hold")
    promise = f"{', '.join(conditions)}, {_listed(statements)}."

    if requirements.review == 0:
        promise += f" {_without_review(plan)}"
    elif requirements.review is not None:
        share = percents(requirements.review)
        promise += f" On average, at most {share} of all {requirements.review_unit} go to a person."
    return promise


def _without_review(plan: Plan) -> str:
    """Even a budget of nothing leaves the rows for which no labelled row can speak."""
    examples = "those that the model failed on"
    if plan.tag_limit:
        examples += f" and those with more than {plan.tag_limit.most_tags:,} tags"
    return f"Only rows that the policy cannot judge go to a person, such as {examples}."


def summary(plan: Plan, result: CalibrationResult) -> list[str]:
    """The lines that follow a policy's promise."""
    review = mean_over_strata(result, lambda certificate: certificate.reviewed)
    counts = sum((stratum.tag_counts for stratum in result.calibrators.values()), TagCounts())
    lines = [
        f"Expect to review {_as_work(plan, review) if review else 'nothing'}.",
        f"On the {result.n_used:,} rows that certified it, {counts.n_wrong:,} of the "
        f"{counts.n_applied:,} tags that it applied were wrong, and {counts.n_lost:,} of the "
        f"{counts.n_true:,} true tags were missing.",
        _what_binds(plan, largest_stratum(result), review),
        *_unapplied_tags(plan, largest_stratum(result)),
    ]
    applies_doubtful_tags = isinstance(plan.paths[0].family, LowerThreshold)
    if applies_doubtful_tags and plan.requirements.target(Precision) is None:
        lines.append(
            "To have doubtful tags shown to a person, and not applied, require a precision."
        )
    lines += _about_strata(plan, result)
    if review and plan.shows_cells and not plan.requirements.is_budget:
        lines.append(_with_more_rows(plan, result, review))
    lines += _scope(plan, result)
    lines.append(
        f"It used {plan.n_training:,} other rows to choose how to adjust the scores, and picked "
        f"{plan.picked}."
    )
    if plan.n_taught:
        lines.append(
            f"Another {plan.n_taught:,} rows showed it how the model errs, and took no part in "
            "the test."
        )
    return lines


def _as_work(plan: Plan, share: float) -> str:
    if plan.requirements.review_unit == "rows":
        return f"{share:.1%} of the rows" if share >= 0.001 else "under 0.1% of the rows"
    n_tags = share * plan.n_labels
    return f"{n_tags:.2f} tags per row" if n_tags >= 0.01 else "under 0.01 tags per row"


def _what_binds(plan: Plan, certificate: Certificate, review: float) -> str:
    if plan.requirements.is_budget:
        return "The review budget binds: a larger one would allow a higher accuracy."
    binding = binding_requirements(
        Outlook.of(plan, certificate.statistics, 1), certificate.selected
    )
    if not binding:
        return "No requirement binds: every row can skip review."
    titles = [f"the {required.title}" for required in binding[:_MOST_BINDING_NAMED]]
    if len(binding) > _MOST_BINDING_NAMED:
        titles.append("more")
    gain = "save review" if review and plan.shows_cells else "move a threshold"
    return f"What binds is {_listed(titles)}: a lower target there would {gain}."


def _unapplied_tags(plan: Plan, certificate: Certificate) -> list[str]:
    unapplied = plan.unapplied(certificate.selected)
    if not unapplied:
        return []
    if any(required.label is None for required in unapplied):
        return [
            "It applies no tag without a person, since these rows cannot show the precision. A "
            f"lower precision may save much review, and {function('explore')} shows how much."
        ]
    labels = quoted_names([str(required.label) for required in unapplied])
    return [
        f"It leaves the tags {labels} to a person, since these rows cannot show their precision."
    ]


def _about_strata(plan: Plan, result: CalibrationResult) -> list[str]:
    certificates: dict[str | None, Certificate] = result.calibrators
    lines = []
    idle = [str(name) for name in certificates if plan.is_idle(certificates[name].selected)]
    if idle:
        lines.append(f"Everything goes to a person in the strata {quoted_names(idle)}.")
    if plan.requirements.is_budget and result.is_stratified:
        weakest = max(certificates, key=lambda name: certificates[name].error_bound)
        n_rows = certificates[weakest].n_rows
        lines.append(
            f"It promises the accuracy of its weakest stratum, {weakest!r}, of {n_rows:,} rows."
        )
    return lines


def _with_more_rows(plan: Plan, result: CalibrationResult, review: float) -> str:
    n_rows = _FORECAST_MULTIPLE * n_labelled(plan, result)
    later = min(review, expected_review(plan, result, _FORECAST_MULTIPLE))
    return (
        f"As an estimate, {n_rows:,} labelled rows would need a review of {_as_work(plan, later)}."
    )


def _scope(plan: Plan, result: CalibrationResult) -> list[str]:
    """What goes to a person because no labelled row can speak for it, and what none can show."""
    lines = []
    if plan.tag_limit:
        most_tags = plan.tag_limit.most_tags
        lines.append(f"A row that scores high on more than {most_tags:,} tags goes to a person.")
    if plan.largest_group is not None:
        lines.append(
            f"A group of more than {plan.largest_group:,} rows goes to a person, if predict is "
            "given the groups."
        )
    has_groups = bool(result.seen and result.seen.has_groups)
    ceilings = [
        seen.ceiling
        for path, statistics in zip(plan.paths, largest_stratum(result).statistics, strict=True)
        for required, seen in zip(path.requirements, statistics.each, strict=True)
        # A loss of at most 1 in a row has a sure ceiling, unless rows come in groups.
        if not seen.is_binary and (has_groups or not required.is_at_most_one_in_a_row)
    ]
    if ceilings:
        unit = "group" if has_groups else "row"
        lines.append(
            f"The test allows for up to {max(ceilings):,.0f} errors per {unit}. A {unit} with more "
            "could go unseen, if that is too rare to happen in the labelled rows."
        )
    return lines


def _listed(parts: Sequence[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    return f"{', '.join(parts[:-1])}, and {parts[-1]}"
