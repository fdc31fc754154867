"""A comparison as a page: the values that `templates/comparison.html` prints."""

import datetime
from typing import NamedTuple

import pandas as pd

from labelsure._audit.preference import BETTER, UNCLEAR, WORSE
from labelsure._audit.wording.comparison import ComparisonAccount
from labelsure._audit.wording.rendering import BAD, GOOD, UNSURE, template

_TONES = {BETTER: GOOD, WORSE: BAD, UNCLEAR: UNSURE}
# A policy with thousands of labels would otherwise fill a hundred pages.
_MOST_REQUIREMENTS = 200
_MOST_LABELS = 12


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
    moved_labels = {verb: _label_rows(labels) for verb, labels in account.moved_labels.items()}
    return template("comparison.html").render(
        is_whole=is_whole,
        title="Comparison of two policies",
        date=datetime.date.today().isoformat(),
        headline=account.headline,
        tone=_TONES[account.outcome],
        reasons=account.reasons,
        requirements=account.requirements[:_MOST_REQUIREMENTS].to_dict("records"),
        facts=[*account.totals, account.changes],
        moved_labels=moved_labels,
    )


def _label_rows(labels: pd.DataFrame) -> list[LabelRow]:
    rows = []
    for label in labels[:_MOST_LABELS].itertuples():
        old = _recall(label.old, label.positives)
        new = _recall(label.new, label.positives)
        rows.append(LabelRow(label.Index, f"{label.positives:,}", old, new))
    return rows


def _recall(share: float, positives: int) -> Recall:
    return Recall(n_found=f"{share * positives:,.0f}", share=f"{share:.0%}")
