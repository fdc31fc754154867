"""A comparison in sentences."""

import datetime
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import pandas as pd

from labelsure._audit.audit_row import FAILS, AuditRow
from labelsure._audit.counts import TagCounts, count_tags
from labelsure._audit.differences import Differences
from labelsure._audit.policy_results import PolicyResults
from labelsure._audit.preference import (
    BETTER,
    UNCLEAR,
    WORSE,
    Grounds,
    Preference,
    SoleFailure,
    growth_to_settle,
)
from labelsure._audit.wording.account import RowName
from labelsure._audit.wording.figures import (
    as_target,
    figures_of,
    observation_of,
    roughly,
)
from labelsure._audit.wording.tallies import Tally, tallies_of
from labelsure._estimators.calibrated import Calibrated

USUAL_TITLE = "Comparison of two policies"

_HEADLINES = {
    BETTER: "Better: the new policy can take the old one's place.",
    WORSE: "Worse: keep the old policy.",
    UNCLEAR: "No clear difference: these rows do not show that the new policy is better.",
}
# A policy that breaks its promise is never one to keep.
_HEADLINES_IF_OLD_FAILS = {
    BETTER: _HEADLINES[BETTER],
    WORSE: "Worse, but the old policy fails its audit too: certify again on rows like these.",
    UNCLEAR: "No clear difference, but the old policy fails its audit: do not rely on it.",
}
_HEADLINES_IF_BOTH_FAIL = {
    WORSE: "Worse, but both policies fail their audits: certify again on rows like these.",
    UNCLEAR: "No clear difference, but both policies fail their audits: rely on neither.",
}
_MENDING_COMES_FIRST = "The new policy has a cost, but mending a broken promise outranks it."
_FEWER_ERRORS_DO_NOT_WIN = (
    "The new policy makes fewer errors in all, but that does not make up for more review. If fewer "
    "errors are worth the review to you, raise the targets or the budget, and certify both again."
)
# So that a printed comparison fits on a screen.
_MOST_EXAMPLES = 3
_MOST_REQUIREMENTS = 12


class Contender(NamedTuple):
    """One of the two policies. Its `name` is the user's, and may be empty."""

    name: str
    model: Calibrated


class Description(NamedTuple):
    role: str
    name: str
    settings: str
    calibration_rows: str
    promise: str


class LabelChange(NamedTuple):
    """How many of a label's true tags each policy finds, or applies."""

    name: str
    n_true: int
    n_old: int
    n_new: int


class RequirementLines(NamedTuple):
    """Both policies' lines for one requirement. A line is None if that policy does not have it."""

    name: str
    old: AuditRow | None
    new: AuditRow | None

    @property
    def either(self) -> AuditRow:
        line = self.new or self.old
        assert line is not None
        return line


@attrs.frozen(eq=False, kw_only=True)
class ComparisonAccount:
    """Everything that a comparison says. The page and the printed text are both made from it."""

    title: str
    date: str
    row_name: RowName
    policies: list[Description]
    test_rows: str
    outcome: str
    headline: str
    reasons: tuple[str, ...]
    do_both_keep: str
    who_keeps: str  # Whether each policy keeps its promise.
    lines: list[RequirementLines]
    requirements: pd.DataFrame
    totals: list[str]
    counts: list[tuple[Tally, Tally]]  # The old policy's, and the new one's.
    # The recalls of the labels found "less often" and "more often", the clearest change first.
    moved_labels: dict[str, pd.DataFrame]
    changes: str
    files: dict[str, str] = attrs.Factory(dict)


def write_comparison(
    preference: Preference,
    old: Contender,
    new: Contender,
    n_changed: int,
    title: str | None,
    row_name: str | None,
) -> ComparisonAccount:
    differences = preference.differences
    name = RowName(row_name or "rows")
    n_rows = differences.rows.n_rows
    reasons = _reasons(preference)
    lines = _paired_lines(preference)

    old_tags = count_tags(differences.old, differences.rows)
    new_tags = count_tags(differences.new, differences.rows)
    old_counts = name.put_in_tallies(tallies_of(old_tags, differences.reviews_tags))
    new_counts = name.put_in_tallies(tallies_of(new_tags, differences.reviews_tags))
    return ComparisonAccount(
        title=title or USUAL_TITLE,
        date=datetime.date.today().isoformat(),
        row_name=name,
        policies=[_describe("old", old, name), _describe("new", new, name)],
        test_rows=f"{n_rows:,} {name.plural}",
        outcome=preference.outcome,
        headline=name.put_in(_headline(preference)),
        reasons=tuple(name.put_in_each(reasons)),
        do_both_keep=_do_both_keep(preference),
        who_keeps=name.put_in(_who_keeps(preference)),
        lines=lines,
        requirements=_side_by_side(lines),
        totals=name.put_in_each(_totals(preference, old_tags, new_tags, reasons)),
        counts=list(zip(old_counts, new_counts, strict=True)),
        moved_labels=_moved_labels(differences.recalls),
        changes=f"The answer changed for {n_changed:,} of the {n_rows:,} {name.plural}.",
    )


def comparison_text(account: ComparisonAccount) -> str:
    sentences = [account.headline, *account.reasons, *account.totals, account.who_keeps]
    if account.title != USUAL_TITLE:
        sentences.insert(0, f"{account.title}, {account.date}")
    for how_often, labels in account.moved_labels.items():
        examples = "; ".join(
            f"{change.name!r}, from {change.n_old:,} to {change.n_new:,} of {change.n_true:,}"
            for change in _label_changes(labels[:_MOST_EXAMPLES])
        )
        sentences.append(f"Found {how_often}, the clearest first: {examples}.")
    sentences.append(account.changes)
    for policy in account.policies:
        if policy.name:
            sentences.append(f"The {policy.role} policy is {policy.name}.")
    table = account.requirements[:_MOST_REQUIREMENTS].to_string(index=False)
    return "\n".join([*sentences, "", table])


def _headline(preference: Preference) -> str:
    if preference.old.broken and preference.new.broken:
        return _HEADLINES_IF_BOTH_FAIL[preference.outcome]
    if preference.old.broken:
        return _HEADLINES_IF_OLD_FAILS[preference.outcome]
    return _HEADLINES[preference.outcome]


def _describe(role: str, contender: Contender, row_name: RowName) -> Description:
    model = contender.model
    return Description(
        role=role,
        name=contender.name,
        settings=" ".join(repr(model.estimator).split()),
        calibration_rows=row_name.put_in(model.result.describe_rows()),
        promise=row_name.put_in(model.promise),
    )


def _who_keeps(preference: Preference) -> str:
    old = _standing(preference.old)
    new = _standing(preference.new)
    if old == new:
        answer = f"Each policy {old}."
    else:
        answer = f"The old policy {old}, and the new one {new}."

    pairs = [(line, preference.new.counterpart(line)) for line in preference.old.lines]
    if any(new_line and new_line.target != old_line.target for old_line, new_line in pairs):
        answer += " They promise different figures, so the comparison holds both to the higher one."
    return answer


def _do_both_keep(preference: Preference) -> str:
    """The answer that heads the table of requirements, so it has that table's targets."""
    old = preference.old_levelled
    new = preference.new_levelled
    if old.broken or new.broken:
        return "No."
    if old.unshown or new.unshown:
        return "We cannot tell yet."
    return "Yes."


def _standing(results: PolicyResults) -> str:
    if results.broken:
        return "breaks its promise"
    if results.unshown:
        return "may or may not keep its promise, as far as these rows can tell"
    if any(line.is_short for line in results.lines):
        return "comes near enough to keeping its promise"
    return "keeps its promise"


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
        gains.append(f"The new policy needs less review: it {_review(preference.differences)}.")
    return gains


def _losses(preference: Preference) -> Iterator[str]:
    differences = preference.differences
    for failure in preference.failures_of_new:
        yield _sole_failure(failure, "new", "old")
    for change in _label_changes(differences.less_found):
        yield _lost_label(change, "finds")
    for change in _label_changes(differences.less_applied):
        yield _lost_label(change, "applies without a person")
    if differences.needs_more_review:
        yield f"The new policy needs more review: it {_review(differences)}."


def _lost_label(change: LabelChange, verb: str) -> str:
    return (
        f"The new policy has lost much of {change.name!r}: of that label's {change.n_true:,} true "
        f"tags, it {verb} {change.n_new:,}, and the old one {change.n_old:,}."
    )


def _breaches(preference: Preference) -> Iterator[str]:
    """Each promise that the old policy breaks, beside what the new one reaches."""
    for old_line in preference.old.broken[:_MOST_REQUIREMENTS]:
        failure = _failure(old_line, "old")
        new_line = preference.new.counterpart(old_line)
        if new_line is None:
            yield f"{failure} The new one does not promise it."
        elif new_line.rows:
            yield f"{failure} The new one has {_stated(new_line)}."
        else:
            yield f"{failure} The new one has no {old_line.counted}."


def _sole_failure(failure: SoleFailure, role: str, other_role: str) -> str:
    return f"{_failure(failure.failed, role)} The {other_role} one has {_stated(failure.kept)}."


def _failure(line: AuditRow, role: str) -> str:
    return f"The {role} policy fails a requirement. {observation_of(line)}"


def _doubt(line: AuditRow) -> str:
    doubt = f"We cannot tell yet whether the new policy keeps a requirement. {observation_of(line)}"
    if line.rows == 0:
        return doubt
    return f"{doubt} Its likely range is {figures_of(line).range}."


def _stated(line: AuditRow) -> str:
    """The line's figure and counts. For a budget, that is the share sent to review."""
    if line.rows == 0:
        return f"no {line.counted}"
    figures = figures_of(line)
    return f"{figures.rate} ({figures.counts})"


def _open_questions(
    unshown: Sequence[AuditRow], differences: Differences, is_review_open: bool
) -> Iterator[str]:
    """What keeps the new policy from being better, and how many rows would settle it."""
    review_z = None
    if is_review_open and differences.review_z is None:
        yield "Both policies use up the same review budget, and neither is clearly more accurate."
        if not unshown:
            return
    elif is_review_open:
        review_z = differences.review_z
        yield f"The review is about the same: the new policy {_review(differences)}."

    examples = unshown[:_MOST_EXAMPLES]
    for line in examples:
        if line.status == FAILS:
            yield _failure(line, "new")
        else:
            yield _doubt(line)

    n_needed = growth_to_settle(examples, review_z) * differences.rows.n_rows
    if any(line.status == FAILS for line in unshown):
        yield "More rows would not mend that, so certify again on rows like these."
    elif math.isfinite(n_needed):
        yield f"About {roughly(n_needed)} rows would settle it."
    else:
        yield "There is no gap in review, so no number of rows would settle it."


def _totals(
    preference: Preference, old: TagCounts, new: TagCounts, reasons: Sequence[str]
) -> Iterator[str]:
    """The work and the errors of both, whichever of them decided the outcome."""
    differences = preference.differences
    review = _review(differences)
    if not any(review in reason for reason in reasons):
        yield f"Review: the new policy {review}."
    yield _errors("wrong tags", old.n_wrong, new.n_wrong)
    yield _errors("missing tags", old.n_missed, new.n_missed)

    extra_errors = new.n_wrong + new.n_missed - old.n_wrong - old.n_missed
    loses_on_review = preference.outcome == WORSE and differences.needs_more_review
    if loses_on_review and extra_errors < 0 and not preference.new.broken:
        yield _FEWER_ERRORS_DO_NOT_WIN


def _errors(name: str, n_old: int, n_new: int) -> str:
    if n_new == n_old:
        return f"Both policies have the same number of {name}: {n_new:,}."
    direction = "fewer" if n_new < n_old else "more"
    return f"The new policy has {direction} {name}: {n_new:,}, against {n_old:,} for the old one."


def _review(differences: Differences) -> str:
    """The review of both policies, as the rest of a sentence whose subject is the new one."""
    n_rows = differences.rows.n_rows
    if differences.reviews_tags:
        n_old = differences.old.shown.nnz
        n_new = differences.new.shown.nnz
        return (
            f"sends {n_new:,} tags in the {n_rows:,} rows to a person "
            f"({n_new / n_rows:.2f} each), and the old one {n_old:,} ({n_old / n_rows:.2f} each)"
        )
    n_old = int(differences.old.reviewed.sum())
    n_new = int(differences.new.reviewed.sum())
    return (
        f"sends {n_new:,} of the {n_rows:,} rows ({n_new / n_rows:.1%}) to a "
        f"person, and the old one {n_old:,} ({n_old / n_rows:.1%})"
    )


def _moved_labels(recalls: pd.DataFrame) -> dict[str, pd.DataFrame]:
    lost = recalls[recalls["new"] < recalls["old"]]
    gained = recalls[recalls["new"] > recalls["old"]]
    moved = {"less often": lost, "more often": gained[::-1]}
    return {how_often: labels for how_often, labels in moved.items() if len(labels)}


def _label_changes(labels: pd.DataFrame) -> Iterator[LabelChange]:
    for label in labels.itertuples():
        n_old = round(label.positives * label.old)
        n_new = round(label.positives * label.new)
        yield LabelChange(label.Index, label.positives, n_old, n_new)


def _paired_lines(preference: Preference) -> list[RequirementLines]:
    old_lines = preference.old_levelled.by_requirement
    new_lines = preference.new_levelled.by_requirement
    return [
        RequirementLines(name, old_lines.get(name), new_lines.get(name))
        for name in old_lines | new_lines
    ]


def _side_by_side(lines: Sequence[RequirementLines]) -> pd.DataFrame:
    rows = []
    for pair in lines:
        target = as_target(pair.either.target)
        rows.append([pair.name, target, _reached(pair.old), _reached(pair.new)])
    return pd.DataFrame(rows, columns=["requirement", "target", "old", "new"])


def _reached(line: AuditRow | None) -> str:
    if line is None or line.rows == 0:
        return "nothing counts"
    if line.is_mean:
        return f"{line.observed:.1%} (mean of {line.rows:,})"
    return f"{line.observed:.1%} ({line.kept:,} of {line.rows:,})"
