"""The page's tables of lines, each with a small chart, as values that a template only prints."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from labelsure._audit.audit_row import (
    BAND,
    LABEL,
    LABEL_COUNT,
    OVERALL,
    POOL_OF,
    STRATUM,
    SUBGROUP,
    AuditRow,
)
from labelsure._audit.wording.account import Account
from labelsure._audit.wording.figures import Figures, extent_of, plain_measure, weakest_figures

_ORDER = (OVERALL, *POOL_OF.values(), STRATUM, LABEL, SUBGROUP, BAND, LABEL_COUNT)
# Of each kind of subset, so that a table fits on a printed page.
_MOST_LINES = 16
# A chart's axis ends at 100%, and starts here or lower.
_HIGHEST_AXIS_START = 0.9
_COLUMN_TITLES = {
    OVERALL: "promise",
    STRATUM: "stratum",
    SUBGROUP: "subgroup",
    LABEL: "label",
    BAND: "difficulty",
    LABEL_COUNT: "true tags",
}
_LONG_TITLES = {
    BAND: "difficulty, from where the model is surest to where it is least sure",
    LABEL_COUNT: "the number of true tags",
}


class Seen(NamedTuple):
    rate: str
    counts: str


class Chart(NamedTuple):
    """Positions along the axis, from 0 to 100."""

    low: float
    observed: float
    high: float
    target: float


class TableRow(NamedTuple):
    css_class: str
    name: str
    note: str
    seen: Seen
    range: str
    result: str
    size: str
    chart: Chart | None


class LineTable(NamedTuple):
    """The lines of one kind of subset. The template leaves out any text that is empty."""

    heading: str
    name_title: str
    figure_title: str
    is_promised: bool
    target: str  # The target that all the lines share, if nothing is promised for them.
    axis_start: str
    rows: list[TableRow]
    footnote: str


def line_tables(account: Account, lines: Sequence[AuditRow]) -> list[LineTable]:
    """The tables for these lines, of which either all are promised or none is."""
    tables = []
    for by in _ORDER:
        lines_of_kind = [line for line in lines if line.by == by]
        for lines_of_table in _split_by_measure(lines_of_kind):
            tables.append(_table(account, by, lines_of_table))
    return tables


def _split_by_measure(lines: Sequence[AuditRow]) -> list[list[AuditRow]]:
    """Unpromised lines get a table for each measure, so that no subset is in one table twice.

    Promised lines stay together, since each names its own requirement.
    """
    lines_by_measure = defaultdict(list)
    for line in lines:
        measure = None if line.status else plain_measure(line)
        lines_by_measure[measure].append(line)
    return list(lines_by_measure.values())


def seen_in(account: Account, figures: Figures) -> Seen:
    line = figures.line
    if line.rows == 0:
        return Seen("none", account.row_name.put_in(f"no {line.counted}"))
    counts = account.row_name.put_in(figures.counts)
    if line.is_telling or line.status:
        return Seen(figures.rate, counts)
    return Seen("too few to tell", counts)


def _table(account: Account, by: str, lines: Sequence[AuditRow]) -> LineTable:
    shown = weakest_figures(lines, _MOST_LINES)
    has_one_measure = len({figures.measure for figures in shown}) == 1
    targets = {figures.target for figures in shown}
    is_promised = lines[0].status is not None
    has_one_target = len(targets) == 1 and not is_promised
    axis_start = _axis_start([figures.line for figures in shown])

    name_title = _COLUMN_TITLES.get(by, "together")
    if by == SUBGROUP and account.by_name:
        name_title = account.by_name

    # A label's measure may go on "among the rows that have it", which is too long for a title.
    measure = account.row_name.put_in(shown[0].measure) if shown else ""
    short_measure, condition, _ = measure.partition(" among")
    figure_title = short_measure if has_one_measure and by != OVERALL else "seen"

    return LineTable(
        heading=_heading(by, name_title, extent_of(len(shown), len(lines), _MOST_LINES)),
        name_title=name_title,
        figure_title=figure_title,
        is_promised=is_promised,
        target=targets.pop() if has_one_target else "",
        axis_start="" if axis_start is None else f"{axis_start:.0%}",
        rows=[
            _row(account, figures, has_one_measure, has_one_target, axis_start) for figures in shown
        ],
        footnote=measure if condition else "",
    )


def _heading(by: str, name_title: str, extent: str) -> str:
    if by == OVERALL:
        return ""
    if by in POOL_OF.values():
        members = by.removeprefix("thin ")
        return f"The {members} with too little data to be judged alone, tested together"
    heading = f"By {_LONG_TITLES.get(by, name_title)}"
    if extent:
        heading += f": {extent}"
    return heading


def _row(
    account: Account,
    figures: Figures,
    has_one_measure: bool,
    has_one_target: bool,
    axis_start: float | None,
) -> TableRow:
    line = figures.line
    name = figures.measure if line.by == OVERALL else account.name_of(line)

    note = ""
    if line.by != OVERALL and not has_one_measure:
        note = figures.measure
    if line.status:
        note += f" {figures.required}"
    elif not has_one_target:
        note += f" compared with {figures.target}"

    chart = None
    if axis_start is not None and _is_charted(line):
        chart = _chart(line, axis_start)
    return TableRow(
        css_class=_css_class(line),
        name=name,
        note=note,
        seen=seen_in(account, figures),
        range=figures.range if line.is_telling else "",
        result=account.result_of(line),
        size=account.size_of(line.mean_size, line.cut_share),
        chart=chart,
    )


def _css_class(line: AuditRow) -> str:
    if line.status:
        return line.status
    if line.is_telling and line.is_surely_short:
        return "weak"
    return "plain"


def _is_charted(line: AuditRow) -> bool:
    """A budget has no chart: less review is better, and on the axis more is better."""
    return line.is_telling and not line.is_budget


def _axis_start(lines: Sequence[AuditRow]) -> float | None:
    """The highest multiple of 10% below all that is drawn, or None if nothing is drawn."""
    drawn = []
    for line in filter(_is_charted, lines):
        drawn += [line.low, line.target]
    if not drawn:
        return None
    return math.floor(10 * min(*drawn, _HIGHEST_AXIS_START)) / 10


def _chart(line: AuditRow, axis_start: float) -> Chart:
    def position(share: float) -> float:
        return round(100 * (share - axis_start) / (1 - axis_start), 1)

    return Chart(
        low=position(line.low),
        observed=position(line.observed),
        high=position(line.high),
        target=position(line.target),
    )
