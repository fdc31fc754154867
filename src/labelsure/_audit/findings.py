"""What an audit found, in sentences."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelsure._audit.lines import (
    BAND,
    COUNT,
    FAILS,
    LABEL,
    OPEN,
    OVERALL,
    POOLED,
    SHOWN,
    SUBGROUP,
    UNREVIEWED,
    Line,
    Tested,
)
from labelsure._estimators.rule import Rule
from labelsure._estimators.wording import percents
from labelsure._plugins.kinds import LABEL_MEASURES

# From the mildest. A model that is useless is inconclusive, under a headline of its own.
GRADES = PASSED, INCONCLUSIVE, USELESS, FAILED = "passed", "inconclusive", "useless", "failed"

BANDS_SHOWN = 5
NAMED = 6
_NOTABLE_GAP = 0.03
_RESULTS = {SHOWN: "shown", FAILS: "fails", OPEN: "not shown", POOLED: "too thin alone", None: ""}
_SHIFTED = "Most likely these rows differ from the calibration rows, or the model trained on those."
_UNLUCKY = "It may also be one of the few models whose calibration rows flattered it."
_UNREACHED = "No threshold could be shown to reach this level on the calibration rows."
_UNPROMISED = "The model was calibrated without strata, so it promises nothing within one."


class Finding(NamedTuple):
    """An audit's outcome is the worst of its findings'. The `cure` is for the engineer."""

    sentence: str
    grade: str = INCONCLUSIVE
    cure: str = ""

    def __str__(self) -> str:
        return f"{self.sentence} {self.cure}".rstrip()


class Figures(NamedTuple):
    """A line in words. One for a budget counts what goes to a person, as the budget does."""

    line: Line
    measure: str
    counts: str
    rate: str
    range: str
    target: str
    mark: str
    result: str

    @classmethod
    def of(cls, line: Line) -> "Figures":
        measure, kept, side = line.measure, line.kept, "at least"
        shares = line.observed, line.low, line.high, line.target, line.pass_mark or 0
        if measure == UNREVIEWED:
            measure, kept, side = "share sent to review", line.rows - kept, "at most"
            shares = 1 - shares[0], 1 - shares[2], 1 - shares[1], 1 - shares[3], 1 - shares[4]
        counts = "a mean over" if line.is_mean else f"{kept:,} of"
        rate, low, high = (f"{share:.1%}" for share in shares[:3])
        target, mark = (f"{side} {as_target(share)}" for share in shares[3:])
        counts = f"{counts} {line.rows:,} {line.counted}"
        result = "near enough" if line.status == SHOWN and line.is_short else _RESULTS[line.status]
        return cls(line, measure, counts, rate, f"{low} to {high}", target, mark, result)


def as_target(share: float) -> str:
    """Rounded down, as a review budget's promise is, so that it never claims more."""
    return percents(share if share > 0.99 else math.floor(round(1000 * share, 6)) / 1000)


def weakest(lines: Sequence[Line]) -> list[Line]:
    """Those that fail first, then by how surely they fall short, and the thinnest last."""

    def standing(line: Line) -> tuple[bool, bool, bool, float]:
        shortfall = line.high + line.observed - 2 * line.target if line.is_telling else -line.rows
        return line.status != FAILS, line.status != OPEN, not line.is_telling, shortfall

    return sorted(lines, key=standing)


def weakest_figures(lines: Sequence[Line], most: int) -> list[Figures]:
    chosen = weakest(lines)[:most]
    if lines and lines[0].by in (OVERALL, BAND, COUNT):  # These say most in their own order.
        chosen = sorted(chosen, key=lines.index)
    return list(map(Figures.of, chosen))


def _subject(line: Line) -> str:
    where = f" for the {line.value} together" if line.is_pool else f" for {line.by} {line.value!r}"
    return f"The {Figures.of(line).measure}" + where * (line.by != OVERALL)


def _observed(line: Line) -> str:
    own = Figures.of(line)
    return f"{_subject(line)} is {own.rate} ({own.counts}), and the target is {own.target}."


def shortfalls(tested: Sequence[Tested], is_unreached: bool) -> Iterator[Finding]:
    """The broken promises, the surest first, and the failing strata that had none."""
    ranked = sorted(tested, key=lambda own: own.line.chance or 0)
    for own in sorted(ranked, key=lambda own: (not own.line.is_main, not own.line.is_pool)):
        line, seen, is_short = own.line, _observed(own.line), (own.line.chance or 0) < own.bar
        gap = f"{seen} That gap is too large to be bad luck."
        if line.status == FAILS and not is_short:
            yield Finding(
                f"{seen} It surely misses the pass mark too, which is {Figures.of(line).mark}. "
                "Calibrate on more rows, and on rows like these.",
                FAILED,
            )
        elif line.status == FAILS:
            shifted = f"{_SHIFTED} {_UNLUCKY}" if own.test and own.test.this_model else _SHIFTED
            yield Finding(gap, FAILED, _UNREACHED if is_unreached else shifted)
        elif is_short:
            yield Finding(f"{gap} {_UNPROMISED}", PASSED)
        elif line.measure == UNREVIEWED and line.high < line.target:
            yield Finding(f"{seen} The real workload is above the budget.", PASSED)


def doubts(tested: Sequence[Tested], n_rows: int) -> Iterator[Finding]:
    """The promises that are not shown, with the one that needs the most rows first."""
    if not tested:
        yield Finding("No rows count toward the promise, so nothing could be tested.")
    for own in sorted(tested, key=lambda own: -own.growth):
        line, mark = own.line, Figures.of(own.line).mark
        if line.status != OPEN:
            continue
        if not line.rows:
            yield Finding(f"{_subject(line)} could not be tested: there were no {line.counted}.")
        elif line.is_telling and line.high < (line.pass_mark or 0):
            yield Finding(
                f"{_observed(line)} It most likely misses the pass mark, which is {mark}, though "
                "the luck of the calibration rows or of these could explain that. Calibrate on "
                "more rows."
            )
        else:
            yield Finding(
                f"{_observed(line)} These rows are too few to show that it is {mark}, which is the "
                f"pass mark. About {float(f'{own.growth * n_rows:.2g}'):,.0f} test rows would "
                "settle it."
            )


def reservations(lines: Sequence[Line]) -> Iterator[str]:
    """What a pass does not mean."""
    shown = [line for line in lines if line.status == SHOWN]
    for line in shown:
        if not line.rows:
            yield f"There are no {line.counted}, so none of them can be wrong."
    if below := [line for line in shown if line.is_short]:
        line = min(below, key=lambda line: line.high - line.target)
        why = "clearly but not far" if line.high < line.target else "by what may be chance"
        yield (
            f"{_subject(line)} misses its target, {why}. It passes because it is shown to be "
            f"{Figures.of(line).mark}, which is the pass mark."
        ) + f" The same goes for {len(below) - 1:,} more." * (len(below) > 1)


def thinness(lines: Sequence[Line]) -> Iterator[str]:
    if thin := [line for line in lines if line.status == POOLED and line.rows and not line.is_pool]:
        worst = min(thin, key=lambda line: line.high)
        yield (
            f"{len(thin):,} of the promised figures cannot be shown one by one with these rows. "
            "They are shown only together, so any one of them may still fall short."
        ) + f" {_observed(worst)}" * worst.is_short


def power(tested: Sequence[Tested]) -> Iterator[str]:
    """How sharp the test was, for the promises with the fewest and the most rows."""
    main = [own for own in tested if own.line.is_main and own.line.measure != UNREVIEWED]
    main = sorted((own for own in main if not own.line.is_pool), key=lambda own: own.line.rows)
    for own in main[:1] + main[1:][-1:]:
        line, least = own.line, own.test.detectable(own.bar) if own.test else 0
        if 0 < least < line.target:  # Or else these rows get the safe answer, which is never wrong.
            yield (
                f"With {line.rows:,} {line.counted}"
                + f", as for {line.value!r}" * (line.by == LABEL)
                + f", four audits of five would fail a model whose true {line.measure} is "
                f"{least:.1%}."
            )


def cautions(rule: Rule, lines: Sequence[Line]) -> Iterator[Finding]:
    """The rows that surely fare worse than the level, which promised them nothing."""
    bands = f"difficulty_bands={BANDS_SHOWN}" + (
        "" if rule.is_nested else ", on verdicts or recall,"
    )
    groups = {
        LABEL: ("label", f"{rule.wording().label_cure}."),
        SUBGROUP: ("subgroup", "Calibrating with the subgroups as strata protects each."),
        BAND: ("band of difficulty", "" if rule.has_own_level else f"{bands} protects each band."),
        COUNT: (
            "number of true labels",
            "Only a stricter target helps rows with many labels, since nobody knows their number "
            "in advance.",
        ),
    }
    promised = {line.value for line in lines if line.by == LABEL and line.status}
    weak = defaultdict(list)
    for line in lines:
        is_weak = line.high < line.target and line.observed < line.target - _NOTABLE_GAP
        is_free = line.chance is None and not (line.by == LABEL and line.value in promised)
        is_foregone = (line.by, line.value, line.measure) == (COUNT, "0", LABEL_MEASURES[1])
        if is_weak and is_free and line.is_telling and not is_foregone:
            weak[line.by, line.measure.removeprefix("own ")].append(line)
    for (by, measure), own in sorted(weak.items(), key=lambda pair: [*groups].index(pair[0][0])):
        named = [
            f"{line.observed:.0%} for {name_of(line) if by == COUNT else repr(line.value)}"
            for line in weakest(own)[:NAMED]
        ]
        more = f", and too low for {len(own) - NAMED:,} more" if own[NAMED:] else ""
        yield Finding(
            f"The promise is not made for each {groups[by][0]}, and some fare worse. The {measure} "
            f"is {', '.join(named)}{more}.",
            PASSED,
            groups[by][1],
        )


def name_of(line: Line) -> str:
    if line.by != COUNT:
        return line.value
    return f"rows with {line.value} true label" + "s" * (line.value != "1")
