"""A line of an audit in words, and the order in which lines are shown."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from labelsure._audit.audit_row import (
    BAND,
    FAILS,
    LABEL_COUNT,
    OF_PROMISED_LABELS,
    OPEN,
    OVERALL,
    POOLED,
    SHOWN,
    AuditRow,
)
from labelsure._estimators.wording import percents

# A sentence that names more labels or subgroups than this is hard to read.
MOST_NAMED = 6
_RESULTS = {
    SHOWN: "met",
    FAILS: "missed",
    OPEN: "too few to tell",
    POOLED: "tested with others",
    None: "",
}


class Figures(NamedTuple):
    """A line's numbers as text. The `target` follows the word `bound`."""

    line: AuditRow
    measure: str
    counts: str
    rate: str
    range: str
    bound: str
    target: str
    pass_mark: str
    result: str

    @property
    def required(self) -> str:
        """Such as "at least 90%"."""
        return f"{self.bound} {self.target}"

    @property
    def wrong_side(self) -> str:
        """Where a figure lies, as seen from a target that it does not meet."""
        return "above" if self.line.is_budget else "below"


def figures_of(line: AuditRow) -> Figures:
    """The line's numbers as text.

    A budget's line holds the share that skips review. It is turned into the share that goes to a
    person, since that is how the user stated it.
    """
    if line.is_budget:
        shown = _as_share_reviewed(line)
        bound = "at most"
    else:
        shown = line
        bound = "at least"

    if line.is_mean:
        counts = f"a mean over {line.rows:,} {line.counted}"
    else:
        counts = f"{shown.kept:,} of {line.rows:,} {line.counted}"

    return Figures(
        line=line,
        measure=plain_measure(shown),
        counts=counts,
        rate=f"{shown.observed:.1%}",
        range=f"{shown.low:.1%} to {shown.high:.1%}",
        bound=bound,
        target=as_target(shown.target),
        pass_mark=as_target(shown.pass_mark or 0),
        result=_result_of(line),
    )


def _result_of(line: AuditRow) -> str:
    if line.status == SHOWN and line.is_short:
        return "near enough"
    if line.status == OPEN and line.is_likely_missed:
        return "probably missed"
    return _RESULTS[line.status]


def _as_share_reviewed(line: AuditRow) -> AuditRow:
    return line._replace(
        measure="share sent to review",
        observed=1 - line.observed,
        low=1 - line.high,
        high=1 - line.low,
        target=1 - line.target,
        pass_mark=1 - (line.pass_mark or 0),
    )


def as_target(share: float) -> str:
    """Rounded down to a tenth of a percent, so that it never claims more.

    A target above 99% keeps all its digits, since they are what tells it from 100%.
    """
    if share > 0.99:
        return percents(share)
    thousandths = math.floor(round(1000 * share, 6))
    return percents(thousandths / 1000)


def roughly(number: float) -> str:
    """To two significant digits, such as "1,200"."""
    rounded = float(f"{number:.2g}")
    return f"{rounded:,.0f}"


def plain_measure(line: AuditRow) -> str:
    """A label's "own recall" is just its recall, once the label is named."""
    return line.measure.removeprefix("own ")


def subject_of(line: AuditRow) -> str:
    """Such as "The recall for label 'cat'"."""
    subject = f"The {figures_of(line).measure}"
    if line.by == OVERALL:
        return subject
    if line.is_pool:
        return f"{subject} for the {line.value} together"
    return f"{subject} for {line.by} {line.value!r}"


def observation_of(line: AuditRow) -> str:
    """A sentence with the figure and its target, or on why there is no figure."""
    if line.rows == 0:
        return f"{subject_of(line)} could not be tested: there were no {line.counted}."
    figures = figures_of(line)
    return (
        f"{subject_of(line)} is {figures.rate} ({figures.counts}), and the target is "
        f"{figures.required}."
    )


def band_name(value: str) -> str:
    return value.replace(OF_PROMISED_LABELS, ", labels with a target of their own")


def rows_with_tags(count: str) -> str:
    if count == "1":
        return "rows with 1 true tag"
    return f"rows with {count} true tags"


def weakest_first(lines: Sequence[AuditRow]) -> list[AuditRow]:
    """Those that fail, then the open ones, then those below their target, and then the rest.

    Within each, those with too few rows to tell come last.
    """
    return sorted(lines, key=_standing)


def _standing(line: AuditRow) -> tuple[bool, bool, bool, bool, float]:
    surplus = math.inf
    if line.rows:
        # The upper bound counts as much as the figure, so that a sure shortfall comes first.
        surplus = line.high + line.observed - 2 * line.target
    return (
        line.status != FAILS,
        line.status != OPEN,
        not line.is_short,
        not line.is_telling,
        surplus,
    )


def weakest_figures(lines: Sequence[AuditRow], most: int) -> list[Figures]:
    """The figures of the weakest lines, at most `most` of them. All lines have the same `by`.

    If there are too many lines to show, those without an error are left out first.
    """
    chosen = weakest_first(lines)
    if len(chosen) > most:
        chosen = [line for line in chosen if line.has_errors or line.status in (FAILS, OPEN)]
    chosen = chosen[:most]
    if lines and lines[0].by in (OVERALL, BAND, LABEL_COUNT):  # These say most in their own order.
        chosen.sort(key=lines.index)
    return [figures_of(line) for line in chosen]


def extent_of(n_chosen: int, n_lines: int, most: int) -> str:
    """Which lines `weakest_figures` chose. It is empty if it chose all."""
    if n_chosen == n_lines:
        return ""
    if n_chosen == most:
        return f"the {most} weakest of {n_lines:,}"
    if n_chosen == 0:
        return f"none of the {n_lines:,} had an error"
    return f"the {n_chosen} weakest of {n_lines:,}, since the others had no error"
