"""An audit as it prints."""

from collections.abc import Iterator

import pandas as pd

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
from labelsure._audit.wording.account import USUAL_TITLE, Account, first_findings
from labelsure._audit.wording.figures import (
    Figures,
    extent_of,
    figures_of,
    plain_measure,
    weakest_figures,
)

_ORDER = (OVERALL, STRATUM, BAND, SUBGROUP, LABEL_COUNT, LABEL, *POOL_OF.values())
# Of each kind of subset, so that the table fits on a screen or two.
_MOST_LINES = 12
_TITLES = {LABEL_COUNT: "number of tags"}


def audit_text(account: Account) -> str:
    sentences = [sentence for sentence in _sentences(account) if sentence]
    if not account.lines:
        return "\n".join([*sentences, ""])
    return "\n".join([*sentences, "", _table(account), *_table_notes(account)])


def _sentences(account: Account) -> Iterator[str]:
    if account.title != USUAL_TITLE:
        yield f"{account.title}, {account.date}"
    yield account.headline
    yield from first_findings([str(finding) for finding in account.findings])
    for line in account.box_lines:
        yield _requirement(account, line)
    yield from map(str, account.counts)
    yield " ".join(account.results)
    yield account.table_uses
    yield f"Promise: {account.promise}"
    yield f"Cost: {account.cost}"
    yield account.worst[SUBGROUP]
    for alert in account.alerts:
        yield f"Warning: {alert}"
    for caution in account.cautions:
        yield f"Caution: {caution}"
    for warning in account.other_warnings:
        yield f"Warning: {warning}"
    yield f"Next: {account.advice} {account.next_step}"


def _requirement(account: Account, line: AuditRow) -> str:
    figures = figures_of(line)
    required = f"{figures.measure} {figures.required}"
    if line.by != OVERALL:
        required += f" for {account.name_of(line)!r}"

    if line.rows:
        seen = f"{figures.rate} ({figures.counts}), likely {figures.range}"
    else:
        seen = f"no {line.counted}"
    result = account.result_of(line)
    return account.row_name.put_in(f"Required: {required}. Seen: {seen}. Result: {result}.")


def _table(account: Account) -> str:
    has_several_measures = _has_several_measures(account)
    width = max(len(_TITLES.get(line.by, line.by)) for line in account.lines)
    names = []
    cells = []
    for by in _ORDER:
        lines = [line for line in account.listed_lines if line.by == by]
        for figures in weakest_figures(lines, _MOST_LINES):
            name = f"{_TITLES.get(by, by):{width}}  {account.name_of(figures.line)}"
            if has_several_measures:
                name += f": {figures.measure}"
            names.append(name)
            cells.append(_cells(account, figures))

    if has_several_measures:
        titles = ["counted", "seen"]
    else:
        titles = [account.row_name.plural, account.words.measure]
    titles += ["likely range", "target", account.words.size_title]

    table = pd.DataFrame(cells, index=names, columns=pd.Index(titles, name="by"))
    widths = [len(title) + 1 for title in titles]
    return str(table.to_string(col_space=widths, justify="right"))


def _cells(account: Account, figures: Figures) -> list[str]:
    line = figures.line
    if line.is_telling:
        seen = [figures.rate, figures.range]
    else:
        seen = ["too few to tell", _thin_counts(line)]

    if line.chance is None:
        target = ""
    elif line.is_budget:
        target = figures.required  # It alone is an upper limit, and so says so.
    else:
        target = figures.target
    return [f"{line.rows:,}", *seen, target, account.size_of(line.mean_size, line.cut_share)]


def _thin_counts(line: AuditRow) -> str:
    """A rare label has no figure, so its counts must say why it is among the weakest."""
    if line.by == LABEL and line.rows and not line.is_mean:
        return f"{line.kept} of {line.rows}"
    return ""


def _table_notes(account: Account) -> Iterator[str]:
    for by in _ORDER:
        lines = [line for line in account.listed_lines if line.by == by]
        extent = extent_of(len(weakest_figures(lines, _MOST_LINES)), len(lines), _MOST_LINES)
        if extent:
            yield f"By {_TITLES.get(by, by)}: {extent}."

    label_lines = [line for line in account.lines if line.by == LABEL and not line.status]
    if label_lines and not _has_several_measures(account):
        measure = plain_measure(label_lines[0])
        yield account.row_name.put_in(f"Each label's figure is its {measure}.")
    if any(line.chance is None for line in account.lines):
        yield "Nothing is promised for the lines without a target."
    if account.pooling_note:
        yield account.pooling_note


def _has_several_measures(account: Account) -> bool:
    promised_measures = {line.measure for line in account.lines if line.status}
    return len(promised_measures) > 1
