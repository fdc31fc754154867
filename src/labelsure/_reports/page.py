"""An audit as a page that someone can sign. All text passes through `_tag`, which escapes it."""

import datetime
import html
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources

from labelsure._reports.chart import cost_curve, figure
from labelsure._reports.findings import FAILED
from labelsure._reports.lines import BAND, COUNT, LABEL, OVERALL, STRATUM, SUBGROUP, Line
from labelsure._reports.result import Result
from labelsure._reports.tables import cells, weakest

_WEAKEST_SHOWN = 15
_THRESHOLDS_SHOWN = 200
_LONGEST_TEXT = 4000


def document(audit: Result) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Audit of a multi-label model</title></head>\n<body>{body(audit)}</body></html>\n"
    )


def body(audit: Result) -> str:
    sections = {
        "What is promised": _promise,
        "Whether the test rows agree": _agreement,
        "What it costs": _costs,
        "The weakest labels and subgroups": _weakest,
        "Thresholds": _thresholds,
        "Record": _record,
    }
    parts = [_tag("h1", "Audit of a multi-label model"), *_summary(audit)]
    for number, (title, section) in enumerate(sections.items(), 1):
        parts += [_tag("h2", f"{number}. {title}"), *section(audit)]
    style = resources.files(__package__).joinpath("page.css").read_text()
    # Without the last two classes, a notebook would typeset a name that holds dollar signs.
    opening = f'<div class="labelsure tex2jax_ignore mathjax_ignore"><style>{style}</style>'
    return "\n".join([opening, *parts, "</div>"])


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(text[:_LONGEST_TEXT])}</{name}>"


def _box(style: str, title: str, texts: Iterable[str]) -> str:
    paragraphs = "".join(_tag("p", text) for text in texts)
    return f'<div class="box {style}"><p>{_tag("strong", title)}</p>{paragraphs}</div>'


def _row(texts: Iterable[str], marked: bool = False, picture: str = "") -> str:
    opening = '<tr class="marked">' if marked else "<tr>"
    return f"{opening}{''.join(_tag('td', text) for text in texts)}{picture}</tr>"


def _table(header: Sequence[str], rows: Iterable[str]) -> str:
    head = f"<thead><tr>{''.join(_tag('th', text) for text in header)}</tr></thead>"
    return f"<table>{head}<tbody>{''.join(rows)}</tbody></table>"


def _lines(audit: Result, title: str, lines: Sequence[Line], measure: str = "") -> Iterator[str]:
    def picture(line: Line) -> str:
        low, high, dot, target = (
            f"{5 + 100 * share:.1f}" for share in (line.low, line.high, line.observed, line.target)
        )
        colour = "#b3261e" if line.high < line.target else "#1f5fa8"
        return (
            f'<td><svg viewBox="0 0 110 12"><path d="M5 6H105" stroke="#ccc"/>'
            f'<path d="M{low} 6H{high}" stroke="{colour}" stroke-width="3"/>'
            f'<circle cx="{dot}" cy="6" r="3.5" fill="{colour}"/>'
            f'<path d="M{target} 0V12" stroke="#000"/></svg></td>'
        )

    if not lines:
        return
    shown = weakest(lines, _WEAKEST_SHOWN)
    cut = f": the {len(shown)} weakest of {len(lines):,}" if len(shown) < len(lines) else ""
    yield _tag("h3", title + cut) if title else ""
    header = [
        "",
        "rows",
        measure or audit.measure,
        "95% interval",
        "promised",
        audit.unit,
        "0 to 1",
    ]
    rows = [cells(line, audit._survey.places) for line in shown]
    if not any(row[4] for row in rows):
        for row in header, *rows:
            del row[4]
    yield _table(header, map(_row, rows, [False] * len(shown), map(picture, shown)))


def _summary(audit: Result) -> Iterator[str]:
    if audit.passed:
        style, title = "passed", "Passed: the test rows agree with the promise."
    elif audit.outcome == FAILED:
        style, title = "failed", "Failed: do not rely on the promise."
    else:
        style, title = "caution", "Inconclusive: these rows cannot show that the promise holds."
    seen = [
        f"The tested {audit.measure} is {line.observed:.3f}, for a target of {line.target:g}."
        for line in audit.lines
        if line.by == OVERALL
    ]
    outcome = [" ".join([*seen, *audit._verdict()])] if audit.passed else audit._verdict()
    yield _box(style, title, [audit.promise, *outcome, f"{audit._cost}."])
    if audit.cautions:
        yield _box("caution", "Not everything is protected.", audit.cautions)
    if audit.warnings:
        yield _box("caution", "The model warned.", audit.warnings)


def _promise(audit: Result) -> Iterator[str]:
    yield _tag("p", f"{audit.promise} {audit._survey.meaning}")
    yield _tag("p", "It rests on these assumptions:")
    yield f"<ul>{''.join(_tag('li', text) for text in audit._survey.assumptions)}</ul>"


def _agreement(audit: Result) -> Iterator[str]:
    yield _tag("p", f"The test has {audit._survey.counts}. {' '.join(audit._verdict())}")
    tested = [line for line in audit.lines if line.chance is not None]
    for by, title in (OVERALL, ""), (LABEL, "Labels"), (STRATUM, "Strata"), (BAND, "Bands"):
        yield from _lines(audit, title, [line for line in tested if line.by == by])
    yield _tag("p", audit._power)
    yield _tag(
        "p",
        "The calibration rows are a sample too, so an interval may end just short of the level "
        "by chance.",
    )


def _costs(audit: Result) -> Iterator[str]:
    costs, chosen = audit._survey.costs, audit._survey.significance
    yield _tag("p", f"{audit._cost}.")
    if not costs:
        return
    yield cost_curve(costs, chosen, audit.unit)
    rows = [
        _row(
            [
                f"{cost.significance:g}" + " *" * cost.warned,
                f"{1 - cost.significance:g}",
                "" if cost.observed is None else f"{cost.observed:.3f}",
                "≥ " * (cost.cut_share > 0) + figure(cost.mean_size),
                f"{cost.empty_share:.1%}",
            ],
            isinstance(chosen, float) and cost.significance == chosen,
        )
        for cost in costs
    ]
    observed = audit.measure if any(cost.observed is not None for cost in costs) else ""
    yield _table(
        ["significance", "promised", observed, f"{audit.unit} per row", "rows with none"], rows
    )
    if any(cost.warned for cost in costs):
        yield _tag(
            "p",
            "* (an open dot) The calibration rows cannot support this level in full, so some "
            "or all answers are the safe one.",
        )
    if (n_sized := audit._survey.n_sized) < audit.n_rows:
        yield _tag("p", f"Sizes on the curve are from {n_sized} random rows, and a short search.")


def _weakest(audit: Result) -> Iterator[str]:
    untested = [line for line in audit.lines if line.chance is None]
    labels, subgroups = ([line for line in untested if line.by == by] for by in (LABEL, SUBGROUP))
    if labels or subgroups:
        yield _tag("p", "Nothing is promised for these. The tick marks the level, for comparison.")
    if labels:
        yield _tag("p", f"A label's line has its {audit._label_measure}.")
    else:
        yield _tag("p", "Labels that have a promise of their own are in section 2.")
    own = " ".join(audit._label_measure.split()[: 1 + audit._label_measure.startswith("own")])
    yield from _lines(audit, "Labels", labels, own)
    yield from _lines(audit, "Subgroups", subgroups)
    yield from _lines(audit, "Rows by difficulty", [line for line in untested if line.by == BAND])
    counts = [line for line in untested if line.by == COUNT]
    yield from _lines(audit, "Rows by their number of true labels", counts)
    if not subgroups:
        yield _tag("p", "No subgroups were examined.")


def _thresholds(audit: Result) -> Iterator[str]:
    if isinstance(table := audit._survey.thresholds, str):
        yield _tag("p", table)
        return
    yield _tag("p", "Comparing the model's probabilities with these gives its answers exactly.")
    if audit._survey.is_recalibrated:
        yield _tag(
            "p", "They apply after the recalibrator: to predict_proba, and not to the raw scores."
        )
    table = table.reset_index()
    if (
        len(alike := table.assign(label="every label").drop_duplicates())
        == len(table) // table["label"].nunique()
    ):
        table = alike
    words = {float("inf"): "above 1", float("-inf"): "below 0"}
    rows = (
        [words.get(cell) or str(cell) for cell in row]
        for row in table[:_THRESHOLDS_SHOWN].to_numpy().tolist()
    )
    yield _table([name.replace("_", " ") for name in table.columns], map(_row, rows))
    if len(table) > _THRESHOLDS_SHOWN:
        yield _tag(
            "p",
            f"These are {_THRESHOLDS_SHOWN} of {len(table):,}. The model's thresholds() has all, "
            "as does audit --json.",
        )


def _record(audit: Result) -> Iterator[str]:
    facts = {"Date": datetime.date.today().isoformat(), **audit._survey.record}
    yield f'<table class="words">{"".join(map(_row, facts.items()))}</table>'
    blanks = "".join(_tag("span", blank) for blank in ("Approved by", "Signature", "Date"))
    yield f'<div class="signature">{blanks}</div>'
