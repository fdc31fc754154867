"""The reasons for an audit's verdict, in sentences."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelsure._audit.audit_row import FAILS, OPEN
from labelsure._audit.counts import TagCounts
from labelsure._audit.flaws import Flaws, Reuse
from labelsure._audit.hypotheses import PromiseTest
from labelsure._audit.verdict import (
    FAILED,
    GRAVEST_FIRST,
    INCONCLUSIVE,
    PASSED,
    USELESS,
    AuditResult,
    Uselessness,
)
from labelsure._audit.wording.figures import figures_of, observation_of, roughly
from labelsure._calibration.result import counts_by_stratum
from labelsure._data.pairing import quoted_names

_SHIFTED = "Most likely these rows differ from the calibration rows, or the model trained on those."
_UNLUCKY = "It may also be one of the few models whose calibration rows flattered it."
_UNREACHED = "No threshold could be shown to reach this level on the calibration rows."
_UNPROMISED = "The model was calibrated without strata, so it promises nothing within one."


class Finding(NamedTuple):
    """A `sentence` that is a reason for the verdict `grade`, and a `cure` for the engineer."""

    sentence: str
    grade: str
    cure: str = ""

    def __str__(self) -> str:
        return f"{self.sentence} {self.cure}".rstrip()


def findings_of(result: AuditResult, lacked_rows: bool) -> list[Finding]:
    """All the reasons for the verdict, with the gravest first.

    `lacked_rows` says whether the model warned that it had too few calibration rows.
    """
    findings = list(_shortfalls(result.tests, lacked_rows))
    if result.uselessness is not None:
        findings.append(_uselessness(result.uselessness, result.every_row_counts.tags))
    findings += _flaws(result.flaws)

    # More test rows would not save a model that fails or is useless.
    if result.grade not in (FAILED, USELESS):
        findings += _doubts(result.tests, result.n_given)
        if result.untried:
            findings.append(_untried(result.untried, result.needs_untried))
    return sorted(findings, key=lambda finding: GRAVEST_FIRST.index(finding.grade))


def _shortfalls(tests: Sequence[PromiseTest], lacked_rows: bool) -> Iterator[Finding]:
    """The broken promises, and the shortfalls where nothing was promised."""

    def main_and_surest_first(test: PromiseTest) -> tuple[bool, bool, float]:
        return not test.line.is_main, not test.line.is_pool, test.p_value

    for test in sorted(tests, key=main_and_surest_first):
        line = test.line
        observation = observation_of(line)
        if test.refutes_target:
            gap = f"{observation} That gap is too large to be bad luck."
            if line.status == FAILS:
                yield Finding(gap, FAILED, _likely_cause(test, lacked_rows))
            else:
                yield Finding(f"{gap} {_UNPROMISED}", PASSED)
        elif line.status == FAILS:
            figures = figures_of(line)
            yield Finding(
                f"{observation} It is surely {figures.wrong_side} {figures.pass_mark}, which is "
                "as far as the audit's margin goes. Calibrate on more rows, and on rows like "
                "these.",
                FAILED,
            )
        elif line.is_budget and line.is_surely_short:
            yield Finding(f"{observation} The real workload is above the budget.", PASSED)


def _likely_cause(test: PromiseTest, lacked_rows: bool) -> str:
    if lacked_rows:
        return _UNREACHED
    if test.shortfall_test and test.shortfall_test.is_about_this_model:
        return f"{_SHIFTED} {_UNLUCKY}"
    return _SHIFTED


def _uselessness(uselessness: Uselessness, tags: TagCounts | None) -> Finding:
    if tags is None:
        behaviour = "rules out no answer"
    elif uselessness is Uselessness.REVIEWS_NEARLY_ALL:
        behaviour = f"leaves {tags.review_share:.0%} of all decisions to a person"
    elif uselessness is Uselessness.APPLIES_NEARLY_ALL:
        behaviour = (
            f"gives nearly every tag, with {tags.n_wrong:,} of the {tags.n_false:,} that are false"
        )
    else:
        behaviour = "gives no tag at all"
    return Finding(
        f"The model {behaviour}. A promise that is kept in this way saves no work.",
        USELESS,
        "Ask for a lower target, calibrate on more rows, or use a better model.",
    )


def flaw_warnings(flaws: Flaws) -> list[str]:
    """The flaws that the audit also raises as Python warnings.

    Unseen strata are left out, since the model warns of those itself.
    """
    if flaws.reuse:
        return [_reuse(flaws.reuse), *_unfair_samples(flaws)]
    return list(_unfair_samples(flaws))


def _flaws(flaws: Flaws) -> Iterator[Finding]:
    if flaws.reuse:
        yield Finding(_reuse(flaws.reuse), INCONCLUSIVE)
    if flaws.unseen_strata:
        yield Finding(
            "The model has never seen the stratum of some test rows: "
            f"{counts_by_stratum(flaws.unseen_strata)}. They get the safe answer, which flatters "
            "the figures. Calibrate on rows from those strata.",
            INCONCLUSIVE,
        )
    for message in _unfair_samples(flaws):
        # Its advice names options, and so is kept apart for the engineer.
        fault, start_of_advice, rest_of_advice = message.partition("Use rows")
        yield Finding(fault.rstrip(), INCONCLUSIVE, start_of_advice + rest_of_advice)


def _reuse(reuse: Reuse) -> str:
    use = "calibrated the model" if reuse.in_calibration else "built the model"
    if "groups" in reuse.extent:
        fault = (
            f"The test rows are not all new to the model: {reuse.extent} that they come from, such "
            f"as patients or authors, also gave rows that {use}."
        )
    else:
        fault = f"The test rows are {reuse.extent} that {use}, so they flatter it."
    return f"{fault} Use rows that are new to it."


def _unfair_samples(flaws: Flaws) -> Iterator[str]:
    if flaws.calibration_flaw:
        yield flaws.calibration_flaw
    if flaws.selection_bias:
        yield f"The test rows {flaws.selection_bias}"


def _doubts(tests: Sequence[PromiseTest], n_rows: int) -> Iterator[Finding]:
    """The promises that are not shown, with the one that needs the most rows first."""
    if not tests:
        yield Finding("No rows count toward the promise, so nothing could be tested.", INCONCLUSIVE)
    open_tests = [test for test in tests if test.line.status == OPEN]
    for test in sorted(open_tests, key=lambda test: -test.growth):
        yield Finding(_why_open(test, n_rows), INCONCLUSIVE)


def _why_open(test: PromiseTest, n_rows: int) -> str:
    """Why the rows show neither that this promise is kept nor that it is broken."""
    line = test.line
    if line.rows == 0:
        return observation_of(line)

    figures = figures_of(line)
    seen = f"{observation_of(line)} Its likely range is {figures.range}"
    if line.is_likely_missed:
        return (
            f"{seen}, which is too far from the target to pass. The luck of the calibration rows "
            "or of these could explain that. Calibrate on more rows."
        )

    if not line.is_telling:
        doubt = f"{observation_of(line)} That is too few to tell."
    elif line.low >= (line.pass_mark or 0):
        # The range is good enough, and only the bets of `run_tests` were lost.
        doubt = (
            f"{seen}, but errors can come many at a time, in one row or group. These rows are too "
            "few to rule that out."
        )
    else:
        doubt = (
            f"{seen}, so these rows are too few to rule out that it is {figures.wrong_side} "
            f"{figures.pass_mark}, which would be too far from the target."
        )
    return f"{doubt} About {roughly(test.growth * n_rows)} test rows would settle it."


def _untried(names: Sequence[str], is_needed: bool) -> Finding:
    return Finding(
        f"No test rows have {quoted_names(names)}, so the promise for those is untested. Test on "
        "rows that have them.",
        INCONCLUSIVE if is_needed else PASSED,
    )
