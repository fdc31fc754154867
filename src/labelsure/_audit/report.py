"""The result of an audit, as text, a page, a data frame and JSON."""

import math
import os
from collections.abc import Sequence

import attrs
import pandas as pd

from labelsure._audit.audit_row import AuditRow
from labelsure._audit.verdict import PASSED, AuditResult
from labelsure._audit.wording.account import Account
from labelsure._audit.wording.page import audit_page
from labelsure._audit.wording.rendering import write_page
from labelsure._audit.wording.text import audit_text

# JSON has no infinity, and a probability is never beyond these.
_FINITE_THRESHOLDS = {-math.inf: -1, math.inf: 2}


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
    lines: tuple[AuditRow, ...]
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

    def to_frame(self) -> pd.DataFrame:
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
        frame = pd.DataFrame(self.lines, columns=AuditRow._fields)
        return frame.astype({"chance": float, "pass_mark": float})

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Write the full report as one self-contained page, and return its text.

        Parameters
        ----------
        path : path-like, optional
            The file to write.
        """
        return write_page(lambda: audit_page(self._account, is_whole=True), path)

    def _repr_html_(self) -> str:
        return audit_page(self._account, is_whole=False)

    def __repr__(self) -> str:
        return audit_text(self._account)


def make_report(result: AuditResult, account: Account) -> Audit:
    counts = result.tested_counts
    return Audit(
        measure=account.words.measure,
        unit=account.words.unit,
        lines=result.lines,
        findings=tuple(map(str, account.findings)),
        n_rows=counts.n_rows,
        mean_size=counts.mean_size,
        median_size=counts.median_size,
        empty_share=counts.empty_share,
        cut_share=counts.cut_share,
        outcome=result.outcome,
        promise=account.promise,
        cautions=account.all_cautions,
        warnings=account.warnings,
        account=account,
    )


def with_files(report: Audit, names: str, files: dict[str, str], notes: Sequence[Warning]) -> Audit:
    """The audit with the files that it came from, and every warning since they were opened.

    `names` is a sentence that names the files, and `files` has their entries in the record.
    """
    account = report._account
    warnings = account.row_name.put_in_warnings(notes)
    checked = [*account.checked, names]
    account = attrs.evolve(account, files=files, checked=checked, warnings=warnings)
    return attrs.evolve(report, warnings=warnings, account=account)


def as_json(report: Audit) -> dict[str, object]:
    """The public attributes and the report's other contents, as values that JSON can hold."""
    account = report._account
    names = [field.name for field in attrs.fields(Audit) if not field.name.startswith("_")]
    attributes = {name: getattr(report, name) for name in names}
    return attributes | {
        "passed": report.passed,
        "lines": [_line_as_json(line) for line in report.lines],
        "title": account.title,
        "results": [*map(str, account.counts), *account.results],
        "scope": account.scope,
        "cost": account.cost,
        "steps": [account.advice, account.next_step],
        "assumptions": account.assumptions,
        "power": account.power,
        "costs": [cost._asdict() for cost in account.details.costs],
        "thresholds": _thresholds_as_json(account.details.thresholds),
        "record": account.record,
    }


def _line_as_json(line: AuditRow) -> dict[str, object]:
    fields = line._asdict()
    if line.rows == 0:
        fields["observed"] = None  # JSON has no NaN.
    return fields


def _thresholds_as_json(thresholds: pd.DataFrame | None) -> list[dict[str, object]] | None:
    if thresholds is None:
        return None
    table = thresholds.reset_index().replace(_FINITE_THRESHOLDS)
    return list(table.to_dict("records"))
