"""What the answers did, what they cost, and how much the tests say, in sentences."""

from collections.abc import Iterator, Sequence

import attrs

from labelsure._audit.audit_row import LABEL, SHOWN, AuditRow
from labelsure._audit.counts import AnswerCounts
from labelsure._audit.hypotheses import PromiseTest
from labelsure._audit.verdict import PASSED, AuditResult
from labelsure._audit.wording.figures import figures_of, subject_of
from labelsure._audit.wording.tallies import Tally, tallies_of
from labelsure._estimators.wording import Wording


def counts_of(result: AuditResult) -> list[Tally]:
    """The plain counts of work and errors, over all rows and not only one from each group.

    There are none for regions, which apply no tags.
    """
    tags = result.every_row_counts.tags
    if tags is None:
        return []
    return tallies_of(tags, has_single_tags=tags.n_shown > 0)


def results_of(result: AuditResult, words: Wording) -> Iterator[str]:
    """What the tables of requirements and of counts leave unsaid."""
    tests_every_row = result.sample.tests_every_row
    if result.every_row_counts.tags is not None and not tests_every_row:
        yield (
            f"The counts are of all {result.every_row_counts.n_rows:,} rows. The promise is tested "
            f"on {result.tested_counts.n_rows:,} of them, one from each group."
        )
    if words.tally:
        yield _filled(words.tally, result.tested_counts)
        if not tests_every_row:
            yield _over_all_rows(_filled(words.tally, result.every_row_counts))
    means = dict.fromkeys(test.line.measure for test in result.tests if test.line.is_mean)
    if means:
        measure = " or ".join(means)
        yield (
            f"In the promised {measure}, all rows weigh alike, so it may differ from the plain "
            "counts."
        )
    if result.grade == PASSED:
        yield from _reservations(result.lines)


def cost_of(result: AuditResult, words: Wording) -> str:
    """The workload on the tested rows and, if those are only one from each group, on all rows."""
    cost = workload_of(result.tested_counts, words)
    if result.sample.tests_every_row:
        return cost
    return f"{cost} {_over_all_rows(workload_of(result.every_row_counts, words))}"


def workload_of(counts: AnswerCounts, words: Wording) -> str:
    workload = _filled(words.cost, counts)
    if counts.n_cut:
        workload += (
            f" The search stopped early in {counts.n_cut:,} rows, so the true sizes are larger."
        )
    return workload


def power_of(tests: Sequence[PromiseTest]) -> Iterator[str]:
    """How far below its target a figure must truly be for the audit to be likely to fail it.

    It is told for two of the main promises: those with the fewest and with the most events.
    """
    main_tests = [test for test in tests if test.line.is_main and not test.line.is_pool]
    main_tests = [test for test in main_tests if not test.line.is_budget]
    main_tests.sort(key=lambda test: test.line.rows)
    del main_tests[1:-1]

    for test in main_tests:
        if test.shortfall_test is None:
            continue
        line = test.line
        detectable = test.shortfall_test.detectable_rate(test.alpha)
        if not 0 < detectable < line.target:
            continue  # These rows get the safe answer, which is never wrong.
        events = f"{line.rows:,} {line.counted}"
        if line.by == LABEL:
            events += f", as for {line.value!r}"
        yield (
            f"With {events}, four audits of five would fail a model whose true {line.measure} is "
            f"{detectable:.1%}."
        )


def _reservations(lines: Sequence[AuditRow]) -> Iterator[str]:
    """The fine print of a pass: figures with nothing to count, and those just off their target."""
    shown_lines = [line for line in lines if line.status == SHOWN]
    for line in shown_lines:
        if line.rows == 0:
            of_label = f" for {line.value!r}" if line.by == LABEL else ""
            yield f"There are no {line.counted}{of_label}, so none of them can be wrong."

    short_lines = [line for line in shown_lines if line.is_short]
    if not short_lines:
        return
    worst = min(short_lines, key=lambda line: line.high - line.target)
    figures = figures_of(worst)
    extent = "clearly but not far" if worst.is_surely_short else "by what may be chance"
    reservation = (
        f"{subject_of(worst)} is {figures.wrong_side} its target, {extent}. That is near enough to "
        f"pass, since its whole likely range, {figures.range}, is near the target or better."
    )
    if len(short_lines) > 1:
        reservation += f" The same goes for {len(short_lines) - 1:,} more."
    yield reservation


def _filled(template: str, counts: AnswerCounts) -> str:
    """A template of a `Wording`, with the counts that it names filled in."""
    values = attrs.asdict(counts, recurse=False)
    if counts.tags is not None:
        values |= attrs.asdict(counts.tags)
    return template.format(**values)


def _over_all_rows(sentence: str) -> str:
    return (
        "That counts one from each group. Counting all rows, for which nothing is promised: "
        f"{sentence[0].lower()}{sentence[1:]}"
    )
