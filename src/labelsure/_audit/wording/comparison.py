"""A comparison in sentences."""

import math
from collections.abc import Iterator, Sequence

import attrs
import pandas as pd

from labelsure._audit.audit_row import FAILS, AuditRow
from labelsure._audit.differences import Differences
from labelsure._audit.policy_results import requirement_of
from labelsure._audit.preference import (
    BETTER,
    UNCLEAR,
    WORSE,
    Grounds,
    Preference,
    SoleFailure,
    growth_to_settle,
)
from labelsure._audit.wording.figures import as_target, roughly
from labelsure._estimators.rule import PRECISION

_HEADLINES = {
    BETTER: "Better: the new policy can take the old one's place.",
    WORSE: "Worse: keep the old policy.",
    UNCLEAR: "No clear difference: these rows give no reason to switch.",
}
# A policy that breaks its promise is never one to keep.
_HEADLINES_IF_OLD_FAILS = {
    BETTER: _HEADLINES[BETTER],
    WORSE: "Worse, but the old policy fails its audit too: certify again on rows like these.",
    UNCLEAR: "No clear difference, but the old policy fails its audit: do not rely on it.",
}
_MENDING_COMES_FIRST = "The new policy has a cost, but mending a broken promise outranks it."
# So that a printed comparison fits on a screen.
_MOST_EXAMPLES = 3
_MOST_REQUIREMENTS = 12


@attrs.frozen(eq=False, kw_only=True)
class ComparisonAccount:
    """The page and the printed comparison are both made from it."""

    outcome: str
    headline: str
    reasons: tuple[str, ...]
    requirements: pd.DataFrame
    totals: list[str]
    # The recalls of the labels that "lost" and "gained", the surest first, if any did.
    moved_labels: dict[str, pd.DataFrame]
    changes: str


def write_comparison(preference: Preference, n_changed: int) -> ComparisonAccount:
    differences = preference.differences
    headlines = _HEADLINES_IF_OLD_FAILS if preference.old.broken else _HEADLINES
    reasons = tuple(_reasons(preference))
    return ComparisonAccount(
        outcome=preference.outcome,
        headline=headlines[preference.outcome],
        reasons=reasons,
        requirements=_side_by_side(preference),
        totals=list(_totals(preference, reasons)),
        moved_labels=_moved_labels(differences.recalls),
        changes=f"The answer changed for {n_changed:,} of the {differences.rows.n_rows:,} rows.",
    )


def comparison_text(account: ComparisonAccount) -> str:
    sentences = [account.headline, *account.reasons, *account.totals]
    for verb, labels in account.moved_labels.items():
        examples = "; ".join(_label_changes(labels[:_MOST_EXAMPLES]))
        sentences.append(f"Recall {verb} most: {examples}.")
    table = account.requirements[:_MOST_REQUIREMENTS].to_string(index=False)
    return "\n".join([*sentences, account.changes, "", table])


def _reasons(preference: Preference) -> list[str]:
    differences = preference.differences
    gains = _gains(preference)
    losses = list(_losses(preference))

    if preference.grounds is Grounds.MENDS_A_PROMISE:
        if losses:
            return [*gains, _MENDING_COMES_FIRST, *losses]
        return gains
    if preference.grounds is Grounds.ONLY_OLD_FAILS:
        reasons = gains + losses
        if preference.new.unshown:
            reasons += _open_questions(preference.new.unshown, differences, is_review_open=False)
        return reasons
    if preference.grounds is Grounds.LOSES:
        return [*losses, *_breaches(preference)]
    if preference.grounds is Grounds.GAINS:
        return gains
    unshown = preference.new_levelled.unshown
    return [*gains, *_open_questions(unshown, differences, is_review_open=not preference.has_gain)]


def _gains(preference: Preference) -> list[str]:
    if preference.old.broken:
        gains = list(_breaches(preference))
    else:
        gains = [_sole_failure(failure, "old", "new") for failure in preference.failures_of_old]
    if preference.differences.needs_less_review:
        gains.append(f"It needs less review: {_review(preference.differences)}.")
    return gains


def _losses(preference: Preference) -> Iterator[str]:
    differences = preference.differences
    for failure in preference.failures_of_new:
        yield _sole_failure(failure, "new", "old")
    for change in _label_changes(differences.less_found):
        yield f"It has lost much of {change} found."
    for change in _label_changes(differences.less_applied):
        yield f"It has lost much of {change} applied without a person."
    if differences.needs_more_review:
        yield f"It needs more review: {_review(differences)}."


def _breaches(preference: Preference) -> Iterator[str]:
    """Each promise that the old policy breaks, beside what the new one reaches."""
    for old_line in preference.old.broken[:_MOST_REQUIREMENTS]:
        failure = _failure(old_line, "old")
        new_line = preference.new.counterpart(old_line)
        if new_line is None:
            yield f"{failure}, and the new one does not promise it."
        elif new_line.rows:
            yield f"{failure}, and the new one reaches {_reached(new_line)}."
        else:
            yield f"{failure}, and the new one has no {old_line.counted}."


def _sole_failure(failure: SoleFailure, role: str, other_role: str) -> str:
    return (
        f"{_failure(failure.failed, role)}, and the {other_role} one keeps it with "
        f"{_reached(failure.kept)}."
    )


def _failure(line: AuditRow, role: str) -> str:
    return (
        f"The {role} policy fails the {requirement_of(line)} of {as_target(line.target)} with "
        f"{_reached(line)}"
    )


def _open_questions(
    unshown: Sequence[AuditRow], differences: Differences, is_review_open: bool
) -> Iterator[str]:
    """What keeps the new policy from being better, and how many rows would settle it."""
    review_z = None
    if is_review_open:
        review_z = differences.review_z
        yield f"The review is about the same: {_review(differences)}."

    examples = unshown[:_MOST_EXAMPLES]
    for line in examples:
        state = "fails" if line.status == FAILS else "is not shown to hold"
        yield f"The new policy's {requirement_of(line)} {state}: it is {_reached(line)}."

    n_needed = growth_to_settle(examples, review_z) * differences.rows.n_rows
    if any(line.status == FAILS for line in unshown):
        yield "More rows would not mend that, so certify again on rows like these."
    elif math.isfinite(n_needed):
        yield f"About {roughly(n_needed)} rows would settle it."
    else:
        yield "There is no gap in review, so no number of rows would settle it."


def _totals(preference: Preference, reasons: Sequence[str]) -> Iterator[str]:
    differences = preference.differences
    review = _review(differences)
    if not any(review in reason for reason in reasons):
        yield f"Review: {review}."

    if PRECISION not in preference.new.by_requirement:  # Then nothing else shows wrong tags.
        n_old = int(differences.old.added(differences.rows).sum())
        n_new = int(differences.new.added(differences.rows).sum())
        yield f"The new policy applies {n_new:,} wrong tags, and the old one {n_old:,}."


def _review(differences: Differences) -> str:
    if differences.reviews_tags:
        n_old = differences.old.shown.nnz
        sent = f"{differences.new.shown.nnz:,} tags in"
    else:
        n_old = int(differences.old.reviewed.sum())
        sent = f"{int(differences.new.reviewed.sum()):,} of"
    return (
        f"the new policy sends {sent} the {differences.rows.n_rows:,} rows to a person, and the "
        f"old one {n_old:,}"
    )


def _moved_labels(recalls: pd.DataFrame) -> dict[str, pd.DataFrame]:
    lost = recalls[recalls["new"] < recalls["old"]]
    gained = recalls[recalls["new"] > recalls["old"]]
    moved = {"lost": lost, "gained": gained[::-1]}
    return {verb: labels for verb, labels in moved.items() if len(labels)}


def _label_changes(labels: pd.DataFrame) -> Iterator[str]:
    for label in labels.itertuples():
        n_old = round(label.positives * label.old)
        n_new = round(label.positives * label.new)
        yield f"{label.Index!r}, from {n_old:,} to {n_new:,} of {label.positives:,}"


def _side_by_side(preference: Preference) -> pd.DataFrame:
    old_lines = preference.old_levelled.by_requirement
    new_lines = preference.new_levelled.by_requirement
    rows = []
    for requirement, line in (old_lines | new_lines).items():
        old_figure = _reached(old_lines.get(requirement))
        new_figure = _reached(new_lines.get(requirement))
        rows.append([requirement, as_target(line.target), old_figure, new_figure])
    return pd.DataFrame(rows, columns=["requirement", "target", "old", "new"])


def _reached(line: AuditRow | None) -> str:
    if line is None or line.rows == 0:
        return "nothing counts"
    if line.is_mean:
        return f"{line.observed:.1%} (mean of {line.rows:,})"
    return f"{line.observed:.1%} ({line.kept:,} of {line.rows:,})"
