"""What a certified rule will cost, and what would do where none can be had."""

import math
from itertools import product

import attrs
import numpy as np
import pandas as pd

from labelsure._calibration.result import CalibrationResult
from labelsure._certify.triage.path import LOWER
from labelsure._certify.triage.plan import Certificate, Plan
from labelsure._certify.triage.requirements import PRECISION, Requirement
from labelsure._data.pairing import shown
from labelsure._estimators.wording import percents
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._stats.curves import rows_for_confidence

_NO_SAVING = 0.99
_WORTH_ADVISING = 0.9  # The most review that advice may lead to.
_CAUTION = 0.5  # Advice is for so many of the rows, so that it seldom falls short by chance.
_LABELS_LISTED = 10
_SCALES = 1.25 ** np.arange(1, 28)


def n_labelled(plan: Plan, calibration: CalibrationResult) -> int:
    return plan.n_training + (calibration.n_given or 0)


def foreseen(
    plan: Plan, calibration: CalibrationResult, scale: float, unseen_errors: int = 0
) -> float:
    """The share to review with `scale` times the rows, if the scores stay as good as they are."""

    def of(own: Certificate) -> float:
        if plan.brief.is_budget:
            return own.reviewed
        outlooks = [attrs.evolve(o, moments=o.moments + unseen_errors) for o in own.outlooks]
        work = plan.foreseen(outlooks, min(scale, 1e9))[0]
        if work < np.inf and {path.way for path in plan.paths} == {LOWER}:
            return 0  # Its tags are applied, and not reviewed.
        return float(min(work / plan.width, 1))

    return _mean(calibration, list(map(of, calibration.calibrators.values())))


def forecast(plan: Plan, calibration: CalibrationResult, rows: list[int]) -> pd.DataFrame:
    now = n_labelled(plan, calibration)
    rows = rows or [now * factor for factor in (1, 2, 4, 10)]
    *review, floor = (foreseen(plan, calibration, n / now) for n in [*rows, np.inf])
    table = pd.DataFrame({"rows": rows, "review": review, "floor": floor})
    table.attrs["note"] = "This is an estimate, with no guarantee."
    return table


def _mean(calibration: CalibrationResult, values: list[float]) -> float:
    weights = [own.n_rows for own in calibration.calibrators.values()]
    return float(np.average(values, weights=weights))


def _binding(plan: Plan, own: Certificate) -> list[Requirement]:
    """For each path that stops short of its end, the requirement that stops it. Idle ones first."""
    found = []
    each = zip(plan.paths, own.outlooks, own.ends, strict=True)
    for path, outlook, end in sorted(each, key=lambda t: t[2] >= 0):
        if end + 1 < len(path.steps):
            logs = path.log_p_values(outlook, 1)[0]
            step = end + 1 if end >= 0 else logs.max(axis=0).argmin()
            is_hopeless = logs.min(axis=1) > math.log(plan.brief.error_rate)  # Even by itself.
            worst = (logs.min(axis=1) if is_hopeless.any() else logs[:, step]).argmax()
            found.append(path.requirements[worst])
    return found


def _largest(calibration: CalibrationResult) -> Certificate:
    largest: Certificate = max(calibration.calibrators.values(), key=lambda own: own.n_rows)
    return largest


def summary(plan: Plan, calibration: CalibrationResult) -> list[str]:
    """The lines that follow a policy's promise."""
    each, brief = calibration.calibrators.values(), plan.brief
    share = _mean(calibration, [own.reviewed for own in each])

    def cost(share: float) -> str:
        if brief.unit == "rows":
            return f"{share:.1%} of the rows"
        return f"{share * plan.n_labels:.2f} tags per row"

    counts = np.sum([own.expected for own in each], axis=0, dtype=int)
    (n_wrong, n_applied), (n_lost, n_true) = counts.tolist()
    lines = [
        f"Expect to review {cost(share) if share else 'nothing'}.",
        f"On the {calibration.n_used:,} rows that certified it, {n_wrong:,} of the {n_applied:,} "
        f"tags that it applied were wrong, and {n_lost:,} of the {n_true:,} true tags were lost.",
    ]
    if brief.is_budget:
        lines.append("The review budget binds: a larger one would sign a higher accuracy.")
    elif binding := [own.title for own in _binding(plan, _largest(calibration))]:
        named = [f"the {title}" for title in binding[:3]] + ["more"] * (len(binding) > 3)
        titles = ", ".join(named[:-1]) + ", and " * (len(named) > 1) + named[-1]
        gain = "save review" if share else "move a threshold"
        lines.append(f"What binds is {titles}: a lower target there would {gain}.")
    else:
        lines.append("No requirement binds: every row can skip review.")
    if brief.target(PRECISION) is None and plan.paths[0].way == LOWER:
        lines.append(
            "To have doubtful tags shown to a person, and not applied, require a precision."
        )
    named_each = calibration.calibrators.items()
    if idle := [str(name) for name, own in named_each if plan.is_idle(own.ends)]:
        lines.append(f"Everything goes to a person in the strata {shown(idle)}.")
    if brief.is_budget and calibration.is_stratified:
        name, own = max(named_each, key=lambda pair: pair[1].signed)
        lines.append(
            f"It signs the accuracy of its weakest stratum, {name!r}, of {own.n_rows:,} rows."
        )
    if share and not brief.is_budget:
        n_rows = 4 * n_labelled(plan, calibration)
        later, floor = (min(share, foreseen(plan, calibration, own)) for own in (4, np.inf))
        lines.append(
            f"As an estimate, {n_rows:,} labelled rows would need a review of {cost(later)}, and "
            f"no number of rows less than {cost(floor)}."
        )
    lines += _scope(plan, calibration)
    return [*lines, f"On {plan.n_training:,} other rows it picked {plan.picked}."]


def _scope(plan: Plan, calibration: CalibrationResult) -> list[str]:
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
    outlooks = _largest(calibration).outlooks
    ceilings = np.concatenate([outlook.ceilings[~outlook.is_binary] for outlook in outlooks])
    if len(ceilings):
        unit = "group" if calibration.seen and calibration.seen.has_groups else "row"
        lines.append(
            f"The test allows for up to {ceilings.max():,.0f} errors in a {unit}. Worse ones that "
            "are too rare to be among these could go unseen."
        )
    return lines


def require_result(plan: Plan, calibration: CalibrationResult) -> None:
    """A rule that saves no work, or needs more review than is allowed, is refused."""
    each, brief, own = calibration.calibrators.values(), plan.brief, _largest(calibration)
    share = _mean(calibration, [own.most_reviewed for own in each])
    ceiling = _NO_SAVING if brief.review is None else brief.review
    if share <= ceiling:
        return
    if brief.is_budget:
        raise GuaranteeError(
            f"With review={brief.review:g}, these {n_labelled(plan, calibration):,} rows can sign "
            "no accuracy. Label more rows, allow more review, or raise tolerance."
        )
    binding = _binding(plan, own) or list(brief.requirements)
    start = f"The {binding[0].title} of {percents(binding[0].target)} "
    cures = []
    if share > _NO_SAVING:
        start += "cannot be shown on these rows, unless a person checks everything."
    else:
        start += (
            f"binds: the requirements need a review of {share:.1%} of the {brief.unit}, and "
            f"review={ceiling:g} allows less."
        )
        cures.append(f"review={math.ceil(100 * share) / 100:g}" if ceiling else "some review")
    cures += _more_rows(plan, calibration, binding[0])
    cures += _lower_targets(plan, calibration, binding)
    ending = f"What would likely do: {'; or '.join(cures)}."
    ending = ending if cures else "Label many more rows, or use a better model."
    raise GuaranteeError(f"{start} {_positives(plan, own, binding[0])}{ending}")


def _would_do(
    plan: Plan, calibration: CalibrationResult, scale: float, unseen_errors: int = 1
) -> bool:
    """A run without errors may be luck, so more are supposed."""
    most = _WORTH_ADVISING if plan.brief.review is None else plan.brief.review
    return foreseen(plan, calibration, _CAUTION * scale, unseen_errors) <= most


def _positives(plan: Plan, own: Certificate, binding: Requirement) -> str:
    number = next(i for i, path in enumerate(plan.paths) if binding in path.requirements)
    line = plan.paths[number].requirements.index(binding)
    n_events = int(own.outlooks[number].moments[0, line, 1, -1])
    needed = rows_for_confidence(binding.level, plan.brief.error_rate)
    if n_events >= needed * (1 if binding.label is None else 10):
        return ""
    return (
        f"The rows that certify have {n_events:,} {binding.counted}, and even with no error it "
        f"takes {needed:,}. "
    )


def _more_rows(plan: Plan, calibration: CalibrationResult, binding: Requirement) -> list[str]:
    for (unseen_errors, about), scale in product([(1, "about"), (0, "over")], _SCALES):
        if not _would_do(plan, calibration, scale, unseen_errors):
            continue
        now = n_labelled(plan, calibration)
        more = "" if binding.label is None else f", or {scale:.1f} times as many positives"
        more += ", from new groups" * bool(calibration.seen and calibration.seen.has_groups)
        return [
            f"{about} {float(f'{scale * now:.2g}'):,.0f} labelled rows in place of {now:,}{more}"
        ]
    return []


def _lower_targets(
    plan: Plan, calibration: CalibrationResult, binding: list[Requirement]
) -> list[str]:
    """The first requirement alone, or else all of them."""
    for chosen in binding[:1], plan.brief.requirements:
        for drop in (np.arange(1, 90) / 100).tolist():
            lower = {
                own: attrs.evolve(own, target=max(round(own.target - drop, 4), 0.01))
                for own in chosen
            }
            paths = [
                attrs.evolve(p, requirements=tuple(lower.get(r, r) for r in p.requirements))
                for p in plan.paths
            ]
            if _would_do(attrs.evolve(plan, paths=tuple(paths)), calibration, 1):
                return [_arguments(plan, lower)]
    return []


def _arguments(plan: Plan, lower: dict[Requirement, Requirement]) -> str:
    named = [f"{own.name}={own.target:g}" for own in lower.values() if own.label is None]
    if any(own.label for own in lower):
        labels = {r.label: lower.get(r, r).target for r in plan.brief.requirements if r.label}
        is_one = len(labels) > _LABELS_LISTED
        named.append(f"label_recall={min(labels.values()) if is_one else labels}")
    return " with ".join(named)
