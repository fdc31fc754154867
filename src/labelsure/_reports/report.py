"""The result of an audit, as text, a page, a data frame and JSON."""

import os
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import attrs
import pandas as pd

from labelsure._reports.account import Account
from labelsure._reports.findings import FAILED, INCONCLUSIVE, PASSED, as_target, name_of, weakest
from labelsure._reports.lines import BAND, COUNT, LABEL, OVERALL, STRATUM, SUBGROUP, SUBSETS, Line
from labelsure._runtime.atomic import replacing, require_writable

if TYPE_CHECKING:
    import jinja2

_LINES_SHOWN, _LINES_ON_A_PAGE, _FINDINGS_SHOWN, _THRESHOLDS_SHOWN = 12, 16, 12, 200
USUAL_TITLE = "Audit of a multi-label model"
_HEADLINES = {
    PASSED: "Passed: the results agree with the promise.",
    FAILED: "Failed: the promise does not hold on these rows.",
    INCONCLUSIVE: "Inconclusive: these rows cannot show whether the promise holds.",
}
_STEPS = {
    PASSED: [
        "You can approve the model for rows like these.",
        "In service, watch for a change in the data, have people label a random share of all rows, "
        "and audit again on those.",
    ],
    FAILED: [
        "Do not approve the model as it is.",
        "Look for a fault in the test data first. If there is none, calibrate the model on new "
        "rows like these, and audit it again on others.",
    ],
    INCONCLUSIVE: [
        "Do not approve the model yet. It has not been shown to be good or bad.",
        "Mend what stood in the way, as said above, and audit it again.",
    ],
}


class Row(NamedTuple):
    name: str
    rows: str
    figure: str
    range: str
    target: str
    size: str
    line: Line


@attrs.frozen(repr=False, kw_only=True)
class Audit:
    """How a model did on test rows. Made by `audit`; it prints as a table.

    A notebook shows the page of `to_html`.

    Attributes
    ----------
    outcome : {"passed", "failed", "inconclusive"}
        It fails if the rows show that a promise is broken. It is inconclusive if they cannot tell:
        they are too few, are not new to the model, or are in strata that it has never seen.
    passed : bool
        Whether `outcome` is "passed".
    promise : str
        What the model guarantees, in plain words.
    findings : tuple of str
        A sentence for each such fault, and for each shortfall that chance cannot explain. A model
        that keeps its promise shows a shortfall in at most 1% of audits.
    cautions : tuple of str
        The labels and subgroups that fare worse than the level, which promised them nothing.
    warnings : tuple of str
        What the model warned of while it answered.
    measure : str
        What the guarantee is about, such as "coverage" or "recall".
    unit : str
        What a size counts: label-sets, undecided labels, predicted labels or reviews.
    lines : tuple
        One record per subset of the rows, with the columns of `to_frame`.
    n_rows : int
        The number of rows checked.
    mean_size, median_size : float
        Of an answer. They are lower bounds if `cut_share` is not 0.
    empty_share : float
        The share of answers of size 0.
    cut_share : float
        The share of rows that the search budget cut.
    """

    measure: str
    unit: str
    lines: tuple[Line, ...]
    findings: tuple[str, ...]
    n_rows: int
    mean_size: float
    median_size: float
    empty_share: float
    cut_share: float
    outcome: str
    promise: str
    cautions: tuple[str, ...]
    warnings: tuple[str, ...]
    _account: Account = attrs.field(eq=False)

    @property
    def passed(self) -> bool:
        return self.outcome == PASSED

    @property
    def _first_findings(self) -> list[str]:
        more = len(self.findings) - _FINDINGS_SHOWN
        return [
            *self.findings[:_FINDINGS_SHOWN],
            *[f"There are {more:,} more findings."] * (more > 0),
        ]

    @property
    def _steps(self) -> list[str]:
        first, second = _STEPS[self.outcome]
        if self.passed and self.cautions:
            first = first.removesuffix(".") + ", if you accept that some of them fare worse."
        return [self._account.named(first), self._account.named(second)]

    def to_frame(self) -> "pd.DataFrame":
        """One line per subset of the rows.

        `by` and `value` name the subset. `low` and `high` are a 95% interval around `observed`.
        `chance`, for the lines that are tested, is the probability of doing this badly by chance.
        Under risk control, a label's line has that label's own recall or precision. Under
        selection, it is about the accepted rows that have the label, and its `mean_size` is the
        share of all the rows with that label that are reviewed.
        """
        return pd.DataFrame(self.lines, columns=Line._fields).astype({"chance": float})

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Write the full report as one self-contained page, and return its text.

        Parameters
        ----------
        path : path-like, optional
            The file to write.
        """
        if path is not None:
            require_writable(path)
        text = self._page(is_whole=True)
        if path is not None:
            with replacing(path, "w", encoding="utf-8", errors="replace") as file:
                file.write(text)
        return text

    def _repr_html_(self) -> str:
        return self._page(is_whole=False)

    def __repr__(self) -> str:
        account = self._account
        sentences = [
            f"{account.title}, {account.date}" if account.title != USUAL_TITLE else "",
            account.named(_HEADLINES[self.outcome]),
            " ".join(account.results),
            *self._first_findings,
            f"Promise: {self.promise}",
            f"Cost: {account.cost}",
            *(f"Caution: {caution}" for caution in self.cautions),
            *(f"Warning: {own}" for own in self.warnings if own not in self.findings),
            f"Next: {' '.join(self._steps)}",
        ]
        return "\n".join([*filter(None, sentences), "", *self._table()])

    def _table(self) -> list[str]:
        account, names, cells, notes = self._account, [], [], []
        width = max((len(line.by) for line in self.lines), default=0)
        for by in SUBSETS:
            lines = [line for line in self.lines if line.by == by]
            for row in rows_for(account, lines, _LINES_SHOWN):
                names.append(f"{by:{width}}  {row.name}")
                cells.append(row[1:-1])
            if len(lines) > _LINES_SHOWN:
                notes.append(f"By {by}, these are the {_LINES_SHOWN} weakest of {len(lines):,}.")
        if account.label_measure != self.measure and any(line.by == LABEL for line in self.lines):
            notes.append(f"Each label's figure is its {account.label_measure}.")
        if any(line.chance is None for line in self.lines):
            notes.append("Nothing is promised for the lines without a target.")
        titles = account.row_name, self.measure, "likely range", "target", account.words.size_title
        table = pd.DataFrame(cells, names, pd.Index(titles, name="by"))
        text = table.to_string(col_space=[len(title) + 1 for title in titles], justify="right")
        return [text, *notes] if cells else []

    def _page(self, is_whole: bool) -> str:
        """A whole document, or else the part that a notebook shows. Every text is escaped."""
        tables: dict[bool, dict[str, tuple[list[Row], int]]] = {True: {}, False: {}}
        for by in OVERALL, STRATUM, LABEL, SUBGROUP, BAND, COUNT:
            lines = [line for line in self.lines if line.by == by]
            for has_promise, table in tables.items():
                if own := [line for line in lines if (line.chance is not None) == has_promise]:
                    table[by] = rows_for(self._account, own, _LINES_ON_A_PAGE), len(own)
        return _template().render(
            is_whole=is_whole,
            audit=self,
            account=self._account,
            headline=_HEADLINES[self.outcome],
            findings=self._first_findings,
            steps=self._steps,
            promised=tables[True],
            unpromised=tables[False],
            as_target=as_target,
            threshold_rows=threshold_rows,
        )


def rows_for(account: Account, lines: Sequence[Line], most: int) -> list[Row]:
    """Those that fare worst."""
    chosen, rows = weakest(lines)[:most], []
    if lines and lines[0].by in (BAND, COUNT):  # These say most in their own order.
        chosen = sorted(chosen, key=lines.index)
    for line in chosen:
        name = account.places.get(line.value, line.value) if line.by == LABEL else line.value
        figures = f"{line.observed:.1%}", f"{line.low:.1%} to {line.high:.1%}"
        size = account.words.size_format.format(line.mean_size) + " or more" * (line.cut_share > 0)
        rows.append(
            Row(
                account.named(name_of(line)) if line.by == COUNT else name,
                f"{line.rows:,}",
                *(figures if line.is_telling else ("too few to tell", "")),
                "" if line.chance is None else as_target(line.target),
                size,
                line,
            )
        )
    return rows


def threshold_rows(table: "pd.DataFrame") -> tuple[list[str], list[list[str]], list[str]]:
    """The header, the first rows, and notes, which include the columns that never change."""
    notes = []
    if "applies_to" in table:
        notes.append(f"These thresholds apply to {table['applies_to'].iloc[0]}.")
    if "then" in table:
        notes.append(f"After the comparison, {table['then'].iloc[0]}.")
    table = table.drop(columns=["applies_to", "then"], errors="ignore").reset_index()
    alike = table.assign(label="every label").drop_duplicates()
    table = alike if len(alike) == len(table) // table["label"].nunique() else table
    if len(table) > _THRESHOLDS_SHOWN:
        notes.append(
            f"These are {_THRESHOLDS_SHOWN} of {len(table):,}. The model's thresholds() has all, "
            "as does audit --json."
        )
    words = {float("inf"): "infinity", float("-inf"): "minus infinity"}
    cells = table[:_THRESHOLDS_SHOWN].to_numpy().tolist()
    header = [name.replace("_", " ") for name in table.columns]
    return header, [[words.get(cell) or str(cell) for cell in row] for row in cells], notes


@cache
def _template() -> "jinja2.Template":
    import jinja2  # Only a page needs it.

    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.trim_blocks = environment.lstrip_blocks = True
    return environment.get_template("page.html")


def of_files(report: Audit, names: str, files: dict[str, str], notes: Sequence[Warning]) -> Audit:
    """The audit with the files that it came from, and every warning since they were opened."""
    account = attrs.evolve(report._account, files=files, checked=[*report._account.checked, names])
    warnings = tuple(dict.fromkeys(account.named(str(note)) for note in notes))
    return attrs.evolve(report, warnings=warnings, account=account)


def as_json(report: Audit) -> dict[str, object]:
    account, thresholds = report._account, report._account.thresholds
    fields = (field.name for field in attrs.fields(Audit) if field.name[0] != "_")
    table = None if isinstance(thresholds, str) else thresholds.reset_index()
    return {name: getattr(report, name) for name in (*fields, "passed")} | {
        "lines": [
            line._asdict() | ({} if line.rows else {"observed": None}) for line in report.lines
        ],
        "title": account.title,
        "results": account.results,
        "cost": account.cost,
        "steps": report._steps,
        "assumptions": account.assumptions,
        "power": account.power,
        "costs": account.costs,
        # JSON has no infinity, and a probability is never beyond these.
        "thresholds": None
        if table is None
        else table.replace({-float("inf"): -1, float("inf"): 2}).to_dict("records"),
        "record": account.record,
    }
