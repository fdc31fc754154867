"""An audit in sentences, for someone who must approve a model and knows no statistics.

The page, the printed audit and the JSON are all made from one `Account`.
"""

import datetime
import re
from collections.abc import Iterable, Sequence

import attrs

from labelsure._audit.audit_row import (
    BAND,
    FAILS,
    LABEL,
    LABEL_COUNT,
    OPEN,
    OVERALL,
    POOLED,
    STRATUM,
    SUBGROUP,
    AuditRow,
)
from labelsure._audit.small_subsets import FEWEST_TO_NAME, POOL_NAME
from labelsure._audit.verdict import FAILED, INCONCLUSIVE, PASSED, USELESS, AuditResult
from labelsure._audit.wording import results, setting
from labelsure._audit.wording.cautions import alerts_of, cautions_of, worst_of
from labelsure._audit.wording.details import Details
from labelsure._audit.wording.figures import (
    band_name,
    figures_of,
    plain_measure,
    rows_with_tags,
    weakest_first,
)
from labelsure._audit.wording.findings import Finding, findings_of
from labelsure._audit.wording.tallies import Tally
from labelsure._calibration.shortage import ShortageWarning
from labelsure._certify.policy import Policy
from labelsure._estimators.wording import Wording
from labelsure._tables.shapes import Levels

USUAL_TITLE = "Audit of a multi-label model"

# The top box must fit on the first page. If it cannot have every requirement, it has only a few.
_MOST_IN_FULL_BOX = 16
_MOST_IN_SHORT_BOX = 5
_MOST_MILD_FINDINGS_IN_BOX = 2
_MOST_FINDINGS = 12

_QUOTED_OR_ROWS = re.compile(r"(?<!\w)'[^']*'(?!\w)|\b(?P<rows>rows)\b")
_POOLING_NOTE = (
    f'"{POOL_NAME}" merges those in which fewer than {FEWEST_TO_NAME} rows or groups count, and at '
    "times the next smallest too, so that the result for a single one cannot be worked out."
)
_HEADLINES = {
    PASSED: "Passed: the promise held on these rows.",
    FAILED: "Failed: the promise does not hold on these rows.",
    INCONCLUSIVE: "Inconclusive: these rows do not show whether the promise holds.",
    USELESS: "Not recommended: the model saves no work.",
}
_NEARLY = "Passed: the promise held on these rows, or nearly so."
_ADVICE = {
    PASSED: "You can approve the model for rows like these.",
    FAILED: "Do not approve the model as it is.",
    INCONCLUSIVE: "Do not approve the model yet. It has not been shown to be good or bad.",
    USELESS: "Do not approve the model as it is.",
}
_NEXT_STEPS = {
    PASSED: (
        "In service, watch for a change in the data, have people tag a random share of all rows, "
        "and audit again on those."
    ),
    FAILED: (
        "Look for a fault in the test data first. If there is none, calibrate the model on new "
        "rows like these, and audit it again on others."
    ),
    INCONCLUSIVE: "Remove the cause given above, such as too few test rows, and audit again.",
    USELESS: "Ask whoever builds it for one that decides more by itself, and audit that.",
}


@attrs.frozen
class RowName:
    """What the reader calls the rows, in the plural."""

    plural: str

    def put_in(self, sentence: str) -> str:
        """The sentence with this name for the word "rows". Names in quotes stay as they are."""

        def replacement(match: re.Match[str]) -> str:
            return self.plural if match["rows"] else match[0]

        return _QUOTED_OR_ROWS.sub(replacement, sentence)

    def put_in_each(self, sentences: Iterable[str]) -> list[str]:
        return [self.put_in(sentence) for sentence in sentences]

    def put_in_tallies(self, tallies: Iterable[Tally]) -> list[Tally]:
        return [tally._replace(among=self.put_in(tally.among)) for tally in tallies]

    def put_in_findings(self, findings: Iterable[Finding]) -> list[Finding]:
        return [
            Finding(self.put_in(finding.sentence), finding.grade, self.put_in(finding.cure))
            for finding in findings
        ]

    def put_in_warnings(self, warnings: Iterable[Warning]) -> tuple[str, ...]:
        """The warnings as sentences with this name in them, without repeats."""
        return tuple(dict.fromkeys(self.put_in_each(map(str, warnings))))


@attrs.frozen(eq=False, kw_only=True)
class Account:
    """Everything that an audit's report says.

    The `row_name` has been put into all its sentences, except those in `words` and `assumptions`.
    """

    title: str
    date: str
    row_name: RowName
    by_name: str  # What the subgroups are called.
    words: Wording
    significance: Levels
    grade: str
    lines: tuple[AuditRow, ...]
    listed_lines: list[AuditRow]  # Those that the tables may show.
    n_rows: int
    is_fair: bool  # Whether the test rows have no flaw.

    promise: str
    meaning_of_confidence: str
    findings: list[Finding]  # The gravest first.
    alerts: list[str]
    cautions: list[Finding]
    warnings: tuple[str, ...]
    worst: dict[str, str]  # For each `by`, a sentence on the subset that fares worst, or none.
    counts: list[Tally]
    results: list[str]
    scope: str  # The groups that a pass covers, if their size matters.
    cost: str
    workload: str  # The cost over all rows alone.
    power: str
    test_rows: str
    checked: list[str]
    table_uses: str = ""  # What the rows of a finished table served for. It is in `checked` too.
    assumptions: list[str]
    details: Details
    files: dict[str, str] = attrs.Factory(dict)

    @property
    def passed(self) -> bool:
        return self.grade == PASSED

    @property
    def box_warnings(self) -> list[str]:
        """What the top box warns of, though it does not change the outcome."""
        mild = [finding.sentence for finding in self.findings if finding.grade == PASSED]
        return [*self.alerts, *mild[:_MOST_MILD_FINDINGS_IN_BOX]]

    @property
    def box_lines(self) -> list[AuditRow]:
        """The overall promises, then the other main ones and any that forbid a pass."""
        promised = [line for line in self.lines if line.status]
        overall = [line for line in promised if line.by == OVERALL]
        others = [line for line in weakest_first(promised) if _also_belongs_in_box(line)]
        others.sort(key=_failures_then_pools)
        if len(others) > _MOST_IN_FULL_BOX:
            others = others[:_MOST_IN_SHORT_BOX]
        return overall + others

    @property
    def is_narrow_pass(self) -> bool:
        """Whether it passed with a promised figure that does not reach its target."""
        return self.passed and any(line.status and line.is_short for line in self.lines)

    @property
    def headline(self) -> str:
        headline = _NEARLY if self.is_narrow_pass else _HEADLINES[self.grade]
        if self.passed and self.box_warnings:
            headline = headline.replace("Passed:", "Passed, with a warning:")
        return f"{self.row_name.put_in(headline)} {self.scope}".rstrip()

    @property
    def advice(self) -> str:
        """Whether to approve the model."""
        advice = _ADVICE[self.grade]
        if self.passed and self.box_warnings:
            advice = "Approve the model only if you can accept each warning here."
            if self.cautions:
                advice = advice.removesuffix(".") + ", and that some rows fare worse."
        elif self.passed and self.cautions:
            advice = advice.removesuffix(".") + ", if you accept that some of them fare worse."
        return self.row_name.put_in(advice)

    @property
    def next_step(self) -> str:
        return self.row_name.put_in(_NEXT_STEPS[self.grade])

    @property
    def all_cautions(self) -> tuple[str, ...]:
        return (*self.alerts, *map(str, self.cautions))

    @property
    def other_warnings(self) -> list[str]:
        """The warnings that are not findings too."""
        findings = {str(finding) for finding in self.findings}
        return [warning for warning in self.warnings if warning not in findings]

    @property
    def pooling_note(self) -> str:
        if any(line.value.startswith(POOL_NAME) for line in self.lines):
            return self.row_name.put_in(_POOLING_NOTE)
        return ""

    @property
    def record(self) -> dict[str, str]:
        return {"Date": self.date, **self.details.record, **self.files}

    def name_of(self, line: AuditRow) -> str:
        if line.by == LABEL_COUNT:
            return self.row_name.put_in(rows_with_tags(line.value))
        if line.by == LABEL:
            return self.details.label_paths.get(line.value, line.value)
        if line.by == BAND:
            return band_name(line.value)
        return line.value

    def result_of(self, line: AuditRow) -> str:
        """The line's result in words, such as "met".

        If the test rows have a flaw, more of them would not help, so it is never "too few to tell".
        """
        if line.status == OPEN and not self.is_fair:
            return "no fair test"
        return figures_of(line).result

    def size_of(self, mean_size: float, cut_share: float) -> str:
        size = self.words.size_format.format(mean_size)
        if cut_share > 0:
            return f"{size} or more"
        return size


def write_account(
    result: AuditResult,
    policy: Policy | None,
    warnings: Sequence[Warning],
    title: str | None,
    row_name: str | None,
    by_name: str,
) -> Account:
    """`warnings` are those that the model gave as it answered."""
    tested = result.sample.tested
    model = tested.model
    words = model.rule.wording()
    name = RowName(row_name or "rows")

    lacked_rows = any(isinstance(warning, ShortageWarning) for warning in warnings)
    test_rows = setting.describe_test_rows(tested, result.n_given)
    scope = setting.scope_of_pass(tested) if result.grade == PASSED else ""
    listed_lines = _without_repeated_labels(result.lines)
    return Account(
        title=title or USUAL_TITLE,
        date=datetime.date.today().isoformat(),
        row_name=name,
        by_name=by_name,
        words=words,
        significance=model.rule.level,
        grade=result.grade,
        lines=result.lines,
        listed_lines=listed_lines,
        n_rows=tested.rows.n_rows,
        is_fair=not result.flaws.exist,
        promise=name.put_in(model.promise),
        meaning_of_confidence=name.put_in(setting.meaning_of_confidence(result.tests)),
        findings=name.put_in_findings(findings_of(result, lacked_rows)),
        alerts=name.put_in_each(alerts_of(result)),
        cautions=name.put_in_findings(cautions_of(model.rule, listed_lines)),
        warnings=name.put_in_warnings(warnings),
        worst={by: name.put_in(worst_of(listed_lines, by)) for by in (SUBGROUP, STRATUM, LABEL)},
        counts=name.put_in_tallies(results.counts_of(result)),
        results=name.put_in_each(results.results_of(result, words)),
        scope=name.put_in(scope),
        cost=name.put_in(results.cost_of(result, words)),
        workload=name.put_in(results.workload_of(result.every_row_counts, words)),
        power=name.put_in(" ".join(results.power_of(result.tests))),
        test_rows=name.put_in(test_rows),
        checked=name.put_in_each(setting.what_was_checked(model, policy, test_rows)),
        assumptions=list(setting.assumptions_of(tested)),
        details=Details.of(tested, test_rows),
    )


def first_findings(sentences: Sequence[str]) -> list[str]:
    """The first few findings, followed by a sentence that counts the others."""
    first = list(sentences[:_MOST_FINDINGS])
    n_more = len(sentences) - len(first)
    if n_more:
        first.append(f"There are {n_more:,} more findings.")
    return first


def _without_repeated_labels(lines: Sequence[AuditRow]) -> list[AuditRow]:
    """The lines, without the unpromised ones that repeat a label's promised figure.

    So a label with a recall target of its own is not also compared with the overall recall target.
    """
    promised = {_label_figure(line) for line in lines if line.by == LABEL and line.status}
    return [
        line
        for line in lines
        if line.status or line.by != LABEL or _label_figure(line) not in promised
    ]


def _label_figure(line: AuditRow) -> tuple[str, str]:
    return line.value, plain_measure(line)


def _also_belongs_in_box(line: AuditRow) -> bool:
    return line.by != OVERALL and (line.is_main or line.status in (FAILS, OPEN))


def _failures_then_pools(line: AuditRow) -> tuple[bool, bool]:
    stands_for_others = line.is_pool and line.status != POOLED
    return line.status != FAILS, not stands_for_others
