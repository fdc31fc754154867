"""The result of an audit, as text, a page, a data frame and JSON."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import attrs
import pandas as pd

from labelsure._audit.account import Account
from labelsure._audit.findings import (
    FAILED,
    INCONCLUSIVE,
    PASSED,
    USELESS,
    Figures,
    as_target,
    weakest,
    weakest_figures,
)
from labelsure._audit.lines import FAILS, LABEL, OPEN, OVERALL, POOLED, POOLS, SUBSETS, Line
from labelsure._audit.small_subsets import POOL_NAME, POOLING_NOTE
from labelsure._runtime.atomic import replacing, require_writable

if TYPE_CHECKING:
    import jinja2

_LINES_SHOWN, _LINES_ON_A_PAGE, _FINDINGS_SHOWN, _IN_BOX = 12, 16, 12, 5
USUAL_TITLE = "Audit of a multi-label model"
_HEADLINES = {
    PASSED: "Passed: these rows show that the promise holds, or nearly so.",
    FAILED: "Failed: the promise does not hold on these rows.",
    INCONCLUSIVE: "Inconclusive: these rows do not show whether the promise holds.",
    USELESS: "Not recommended: the model saves no work.",
}
_WARNED = "Passed, with a warning: the promise holds, or nearly so, but there is more to weigh."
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
    USELESS: [
        "Do not approve the model as it is.",
        "Ask whoever builds it for one that decides more by itself, and audit that.",
    ],
}


@attrs.frozen(repr=False, kw_only=True)
class Audit:
    """How a model did on test rows. Made by `audit`; it prints as a table.

    A notebook shows the page of `to_html`.

    Attributes
    ----------
    outcome : {"passed", "failed", "inconclusive"}
        It fails if the rows show that a promise is broken, and passes only if they show that each
        is kept, or nearly so. It is inconclusive if they are too few, are not new to the model or
        are in strata that it has never seen, and also if the model saves no work.
    passed : bool
        Whether `outcome` is "passed".
    promise : str
        What the model guarantees, in plain words.
    findings : tuple of str
        A sentence for each such fault, and for each shortfall that chance cannot explain. A model
        that keeps its promise shows a shortfall in at most 1% of audits.
    cautions : tuple of str
        The labels and subgroups that fare worse than the level, which promised them nothing, and
        other harm that no promise covers, such as applied tags that are mostly wrong.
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
    def _warnings_first(self) -> list[str]:
        """What the top box says, though it does not change the outcome."""
        own = self._account
        mild = [one.sentence for one in own.findings if one.grade == PASSED]
        return [*own.alerts, *mild[:2]]

    @property
    def _headline(self) -> str:
        is_warned = self.passed and self._warnings_first
        verdict = self._account.named(_WARNED if is_warned else _HEADLINES[self._account.grade])
        return f"{verdict} {self._account.scope}".rstrip()

    @property
    def _pooling_note(self) -> str:
        is_pooled = any(line.value.startswith(POOL_NAME) for line in self.lines)
        return self._account.named(POOLING_NOTE) if is_pooled else ""

    @property
    def _steps(self) -> list[str]:
        first, second = _STEPS[self._account.grade]
        if self.passed and self._warnings_first:
            first = "Approve the model only if you can accept what the warning says."
        elif self.passed and self.cautions:
            first = first.removesuffix(".") + ", if you accept that some of them fare worse."
        return [self._account.named(first), self._account.named(second)]

    @property
    def _requirements(self) -> tuple[list[Figures], int]:
        """The lines of the top box, and the number of other promised ones."""
        promised = [line for line in self.lines if line.status]
        lines = [line for line in promised if line.by == OVERALL]
        others = [n for n in weakest(promised) if n.by != OVERALL]
        others.sort(
            key=lambda line: (line.status != FAILS, not line.is_pool or line.status == POOLED)
        )
        others = [line for line in others if line.is_main or line.status in (FAILS, OPEN)]
        lines += others if len(others) <= _LINES_ON_A_PAGE else others[:_IN_BOX]
        return list(map(Figures.of, lines)), len(promised) - len(lines)

    def to_frame(self) -> "pd.DataFrame":
        """One line per subset of the rows.

        `by` and `value` name the subset, and `measure` its figure. `observed` is a share of the
        `rows` things that are `counted` or, if `is_mean`, a mean of each row's own share. `low`
        and `high` each bound it with 95% confidence. For the lines that are tested, `chance` is
        the probability of doing this badly by chance. `status` is "fails", "shown" if the figure
        is shown to reach its `pass_mark`, "pooled" if it is tested with other thin ones, or "open".
        Under risk control, a label's line has that label's own recall or precision. Under
        selection, it is about the accepted rows that have the label, and its `mean_size` is the
        share of all the rows with that label that are reviewed.
        """
        return pd.DataFrame(self.lines, columns=Line._fields).astype(
            dict.fromkeys(["chance", "pass_mark"], float)
        )

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Write the full report as one self-contained page, and return its text.

        Parameters
        ----------
        path : path-like, optional
            The file to write.
        """
        return written(self._page, path)

    def _repr_html_(self) -> str:
        return self._page(is_whole=False)

    def __repr__(self) -> str:
        account = self._account
        sentences = [
            f"{account.title}, {account.date}" if account.title != USUAL_TITLE else "",
            self._headline,
            *_first(self.findings),
            *map(self._sentence, self._requirements[0]),
            " ".join(account.results),
            f"Promise: {self.promise}",
            f"Cost: {account.cost}",
            *(f"Caution: {caution}" for caution in self.cautions),
            *(f"Warning: {own}" for own in self.warnings if own not in self.findings),
            f"Next: {' '.join(self._steps)}",
        ]
        return "\n".join([*filter(None, sentences), "", *self._table()])

    def _sentence(self, own: Figures) -> str:
        line, account = own.line, self._account
        seen = f"{own.rate} ({own.counts})" if line.rows else f"no {line.counted}"
        where = "" if line.by == OVERALL else f" for {account.name_of(line)!r}"
        required = f"Required: {own.measure} {own.target}{where}."
        return account.named(f"{required} Seen: {seen}. Result: {own.result}.")

    def _table(self) -> list[str]:
        account, names, cells, notes = self._account, [], [], []
        width = max((len(line.by) for line in self.lines), default=0)
        is_mixed = len({line.measure for line in self.lines if line.status}) > 1
        for by in *SUBSETS, *POOLS.values():
            lines = [line for line in self.lines if line.by == by]
            for figures in weakest_figures(lines, _LINES_SHOWN):
                name, line = account.name_of(figures.line), figures.line
                size = account.size_of(line.mean_size, line.cut_share)
                names.append(f"{by:{width}}  {name}" + f": {figures.measure}" * is_mixed)
                seen = (figures.rate, figures.range) if line.is_telling else ("too few to tell", "")
                target = "" if line.chance is None else figures.target.removeprefix("at least ")
                cells.append((f"{line.rows:,}", *seen, target, size))
            if len(lines) > _LINES_SHOWN:
                notes.append(f"By {by}, these are the {_LINES_SHOWN} weakest of {len(lines):,}.")
        own = {line.measure for line in self.lines if line.by == LABEL and not line.status}
        if own and not is_mixed:
            notes.append(account.named(f"Each label's figure is its {own.pop()}."))
        if any(line.chance is None for line in self.lines):
            notes.append("Nothing is promised for the lines without a target.")
        if self._pooling_note:
            notes.append(self._pooling_note)
        first = ("counted", "seen") if is_mixed else (account.row_name, self.measure)
        titles = *first, "likely range", "target", account.words.size_title
        table = pd.DataFrame(cells, names, pd.Index(titles, name="by"))
        text = table.to_string(col_space=[len(title) + 1 for title in titles], justify="right")
        return [text, *notes] if cells else []

    def _page(self, is_whole: bool) -> str:
        first = _first([own.sentence for own in self._account.findings])
        return template("page.html").render(is_whole=is_whole, audit=self, findings=first)


def _first(findings: Sequence[str]) -> list[str]:
    more = len(findings) - _FINDINGS_SHOWN
    return [*findings[:_FINDINGS_SHOWN], *[f"There are {more:,} more findings."] * (more > 0)]


def _distinct(thresholds: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that never change, and without the labels if all are alike."""
    table = thresholds.drop(columns=["applies_to", "then"], errors="ignore").reset_index()
    alike = table.assign(label="every label").drop_duplicates()
    return alike if len(alike) == len(table) // table["label"].nunique() else table


def _threshold(value: float) -> str:
    """With the digits that tell it from 0 and from 1."""
    if math.isinf(value):
        return "infinity" if value > 0 else "minus infinity"
    return f"1 - {1 - value:.2g}" if 0.9999 < value < 1 else f"{value:.4g}"


@cache
def template(name: str) -> "jinja2.Template":
    """A page of this folder. Each extends `base.html`, and every text in it is escaped."""
    import jinja2  # Only a page needs it.

    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters["css"] = lambda text: "".join(f"\\{ord(letter):06x}" for letter in text)
    environment.filters.update(distinct=_distinct, threshold=_threshold)
    environment.filters.update(as_target=as_target, weakest=weakest_figures)
    return environment.get_template(name)


def written(page: Callable[[bool], str], path: str | os.PathLike[str] | None) -> str:
    """`page` makes a whole document, or else the part that a notebook shows."""
    if path is None:
        return page(True)
    require_writable(path)
    text = page(True)
    with replacing(path, "w", encoding="utf-8", errors="replace") as file:
        file.write(text)
    return text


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
        "scope": account.scope,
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
