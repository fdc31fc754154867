"""A comparison as a page: the values that `templates/comparison.html` prints."""

from typing import NamedTuple

import pandas as pd

from labelsure._audit.audit_row import OVERALL, AuditRow
from labelsure._audit.preference import BETTER, UNCLEAR, WORSE
from labelsure._audit.wording.comparison import ComparisonAccount, RequirementLines
from labelsure._audit.wording.figures import figures_of
from labelsure._audit.wording.rendering import BAD, GOOD, UNSURE, template

_TONES = {BETTER: GOOD, WORSE: BAD, UNCLEAR: UNSURE}
# A policy with thousands of labels would otherwise fill a hundred pages.
_MOST_REQUIREMENTS = 200
_MOST_LABELS = 12


class Outcome(NamedTuple):
    """What became of one requirement under one policy."""

    css_class: str
    result: str
    rate: str
    counts: str
    range: str


class RequirementRow(NamedTuple):
    required: str
    subset: str
    old: Outcome
    new: Outcome


class Recall(NamedTuple):
    n_found: str
    share: str


class LabelRow(NamedTuple):
    name: str
    positives: str
    old: Recall
    new: Recall


def comparison_page(account: ComparisonAccount, is_whole: bool) -> str:
    """A whole document, or else the part that a notebook shows."""
    moved_labels = {
        how_often: _label_rows(labels) for how_often, labels in account.moved_labels.items()
    }
    lines = account.lines[:_MOST_REQUIREMENTS]
    return template("comparison.html").render(
        is_whole=is_whole,
        title=account.title,
        date=account.date,
        headline=account.headline,
        tone=_TONES[account.outcome],
        account=account,
        row_name=account.row_name.plural,
        requirements=[_requirement_row(account, pair) for pair in lines],
        moved_labels=moved_labels,
    )


def _requirement_row(account: ComparisonAccount, pair: RequirementLines) -> RequirementRow:
    line = pair.either
    figures = figures_of(line)
    subset = "" if line.by == OVERALL else line.value
    required = f"{figures.measure} {figures.required}"
    return RequirementRow(
        required, subset, _outcome(account, pair.old), _outcome(account, pair.new)
    )


def _outcome(account: ComparisonAccount, line: AuditRow | None) -> Outcome:
    if line is None:
        return Outcome("plain", "not promised", "", "", "")
    figures = figures_of(line)
    counts = account.row_name.put_in(figures.counts)
    if line.rows == 0:
        return Outcome(str(line.status), figures.result, "", counts, "")
    likely = f"likely {figures.range}"
    return Outcome(str(line.status), figures.result, figures.rate, counts, likely)


def _label_rows(labels: pd.DataFrame) -> list[LabelRow]:
    rows = []
    for label in labels[:_MOST_LABELS].itertuples():
        old = _recall(label.old, label.positives)
        new = _recall(label.new, label.positives)
        rows.append(LabelRow(label.Index, f"{label.positives:,}", old, new))
    return rows


def _recall(share: float, positives: int) -> Recall:
    return Recall(n_found=f"{share * positives:,.0f}", share=f"{share:.0%}")
