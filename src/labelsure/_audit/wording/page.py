"""An audit as a page: the values that `templates/page.html` prints."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from labelsure._audit.audit_row import OVERALL, SUBGROUP, AuditRow
from labelsure._audit.other_levels import CostAtLevel
from labelsure._audit.verdict import FAILED, INCONCLUSIVE, PASSED, USELESS
from labelsure._audit.wording.account import Account, first_findings
from labelsure._audit.wording.cautions import NOTABLE_GAP
from labelsure._audit.wording.figures import Figures, as_target, figures_of
from labelsure._audit.wording.line_tables import Seen, line_tables, seen_in
from labelsure._audit.wording.rendering import BAD, GOOD, UNSURE, template

# A model with thousands of labels would otherwise fill a hundred pages.
_MOST_THRESHOLDS = 200
_MOST_LIMITS = 20
# Above this, four digits would round a threshold to 1.
_NEARLY_ONE = 0.9999
_DID_IT_HOLD = {
    PASSED: "Yes.",
    FAILED: "No.",
    INCONCLUSIVE: "We cannot tell yet.",
    USELESS: "That is beside the point.",
}


class BoxRow(NamedTuple):
    subset: str
    seen: Seen
    figures: Figures
    result: str


class CostRow(NamedTuple):
    target: str
    is_chosen: bool
    observed: str
    size: str
    bar_percent: float


class CostTable(NamedTuple):
    rows: list[CostRow]
    has_figure: bool
    size_note: str
    largest_size: str
    has_warned: bool
    n_sized: str  # Empty if the sizes are from all rows.


class ThresholdTable(NamedTuple):
    """The model's thresholds as text. The template leaves out any text that is empty."""

    titles: list[str]
    rows: list[list[str]]
    applies_to: str
    then: str
    extent: str  # Such as "200 of 1,000".


def audit_page(account: Account, is_whole: bool) -> str:
    """A whole document, or else the part that a notebook shows."""
    row_name = account.row_name
    promised = [line for line in account.lines if line.status]
    unpromised = [line for line in account.listed_lines if not line.status]
    box_rows = _box_rows(account)
    cures = [finding.cure for finding in account.findings + account.cautions if finding.cure]
    return template("page.html").render(
        is_whole=is_whole,
        title=account.title,
        date=account.date,
        headline=account.headline,
        tone=_tone(account),
        account=account,
        row_name=row_name.plural,
        is_useless=account.grade == USELESS,
        findings=first_findings([finding.sentence for finding in account.findings]),
        box_rows=box_rows,
        n_beyond_box=_count_or_nothing(len(promised) - len(box_rows)),
        points_to_cautions=account.passed and account.cautions,
        worst_subgroup=account.worst[SUBGROUP],
        worst=[sentence for sentence in account.worst.values() if sentence],
        statement=row_name.put_in(account.words.statement),
        meaning=row_name.put_in(account.words.meaning),
        assumptions=row_name.put_in_each(account.assumptions),
        did_it_hold=_did_it_hold(account),
        promised_tables=line_tables(account, promised),
        results={account.result_of(line) for line in promised},
        limits=_limits(promised),
        power="" if account.grade == FAILED else account.power,
        notable_points=round(100 * NOTABLE_GAP),
        costs=_cost_table(account),
        unpromised_tables=line_tables(account, unpromised),
        cures=list(dict.fromkeys(cures)),
        thresholds=_threshold_table(account.details.thresholds),
    )


def _tone(account: Account) -> str:
    if account.passed and not account.box_warnings:
        return GOOD
    if account.grade in (FAILED, USELESS):
        return BAD
    return UNSURE


def _count_or_nothing(count: int) -> str:
    return f"{count:,}" if count else ""


def _box_rows(account: Account) -> list[BoxRow]:
    rows = []
    for line in account.box_lines:
        figures = figures_of(line)
        subset = "" if line.by == OVERALL else account.name_of(line)
        rows.append(BoxRow(subset, seen_in(account, figures), figures, account.result_of(line)))
    return rows


def _did_it_hold(account: Account) -> str:
    if account.is_narrow_pass:
        return "Nearly: close enough to pass."
    return _DID_IT_HOLD[account.grade]


def _limits(promised: Sequence[AuditRow]) -> list[str]:
    """What the audit had to rule out, for each different requirement."""
    limits = []
    for figures in map(figures_of, promised):
        limits.append(
            f"{figures.measure} {figures.wrong_side} {figures.pass_mark}, for a target of "
            f"{figures.target}"
        )
    return list(dict.fromkeys(limits))[:_MOST_LIMITS]


def _cost_table(account: Account) -> CostTable | None:
    costs = account.details.costs
    if not costs:
        return None
    size_format = account.words.size_format
    largest_size = max(cost.mean_size for cost in costs) or 1
    n_sized = account.details.n_sized
    return CostTable(
        rows=[_cost_row(account, cost, largest_size) for cost in costs],
        has_figure=any(cost.observed is not None for cost in costs),
        size_note="share of all" if "%" in size_format else "average over the",
        largest_size=size_format.format(largest_size),
        has_warned=any(cost.warned for cost in costs),
        n_sized=f"{n_sized:,}" if n_sized < account.n_rows else "",
    )


def _cost_row(account: Account, cost: CostAtLevel, largest_size: float) -> CostRow:
    level = account.significance
    is_chosen = isinstance(level, float) and cost.significance == level
    target = as_target(1 - cost.significance)
    if cost.warned:
        target += " *"
    if is_chosen:
        target += " (this audit)"
    return CostRow(
        target=target,
        is_chosen=is_chosen,
        observed="none" if cost.observed is None else f"{cost.observed:.1%}",
        size=account.size_of(cost.mean_size, cost.cut_share),
        bar_percent=round(100 * cost.mean_size / largest_size, 1),
    )


def _threshold_table(thresholds: pd.DataFrame | None) -> ThresholdTable | None:
    if thresholds is None:
        return None
    # These two columns never change, so each becomes a sentence.
    table = thresholds.drop(columns=["applies_to", "then"], errors="ignore").reset_index()

    for_every_label = table.assign(label="every label").drop_duplicates()
    n_strata = len(table) // table["label"].nunique()
    if len(for_every_label) == n_strata:
        table = for_every_label

    extent = ""
    if len(table) > _MOST_THRESHOLDS:
        extent = f"{_MOST_THRESHOLDS} of {len(table):,}"
    shown_rows = table[:_MOST_THRESHOLDS].to_numpy().tolist()
    return ThresholdTable(
        titles=[name.replace("_", " ") for name in table.columns],
        rows=[list(map(_threshold_cell, row)) for row in shown_rows],
        applies_to=_constant_of(thresholds, "applies_to"),
        then=_constant_of(thresholds, "then"),
        extent=extent,
    )


def _constant_of(table: pd.DataFrame, column: str) -> str:
    if column not in table:
        return ""
    return str(table[column].iloc[0])


def _threshold_cell(value: object) -> str:
    """The value as text. A number keeps enough digits to be told from 0 and from 1."""
    if not isinstance(value, float):
        return str(value)
    if math.isinf(value):
        return "infinity" if value > 0 else "minus infinity"
    if _NEARLY_ONE < value < 1:
        return f"1 - {1 - value:.2g}"
    return f"{value:.4g}"
