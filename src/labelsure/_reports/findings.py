"""What an audit found."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelsure._estimators.wording import Wording, percents
from labelsure._reports.lines import BAND, COUNT, LABEL, OVERALL, STRATUM, SUBGROUP, Line, Tested

OUTCOMES = PASSED, INCONCLUSIVE, FAILED = "passed", "inconclusive", "failed"

# Of 1% false alarms, the promise itself always gets the same share, whatever strata are added.
_MAIN_RATE, _STRATA_RATE = 0.008, 0.002
BANDS_SHOWN = 5
_NAMED = 6
_NOTABLE_GAP = 0.03
_SHIFTED = "Most likely these rows differ from the calibration rows, or the model trained on those."
_UNLUCKY = "It may also be one of the few models whose calibration rows flattered it."
_UNREACHED = "No threshold could be shown to reach this level on the calibration rows."
_POOLED = "The model was calibrated without strata, so it promises nothing within one."


class Finding(NamedTuple):
    """An audit's outcome is the worst of its findings'."""

    sentence: str
    outcome: str = INCONCLUSIVE


def as_target(share: float) -> str:
    """Rounded down, as a review budget's promise is, so that it never claims more."""
    return percents(share if share > 0.99 else math.floor(round(1000 * share, 6)) / 1000)


def weakest(lines: Sequence[Line]) -> list[Line]:
    """Furthest and most surely below their target first, and those with too few rows last."""

    def standing(line: Line) -> tuple[bool, float]:
        shortfall = line.high + line.observed - 2 * line.target
        return (False, shortfall) if line.is_telling else (True, -line.rows)

    return sorted(lines, key=standing)


def _observed(measure: str, line: Line) -> str:
    where = "" if line.by == OVERALL else f" for {line.by} {line.value!r}"
    return (
        f"{measure[0].upper()}{measure[1:]}{where} is {line.observed:.1%} against a target of "
        f"{as_target(line.target)}"
    )


def shortfalls(
    measure: str, tested: Sequence[Tested], is_stratified: bool, is_unreached: bool
) -> Iterator[Finding]:
    """The broken promises, and the failing strata that had none."""
    for is_stratum, rate in (False, _MAIN_RATE), (True, _STRATA_RATE):
        own = [each for each in tested if each.is_main != is_stratum]
        if not is_stratum and not any(each.least_chance < rate / len(own) for each in own):
            n_rows = max((each.line.rows for each in own), default=0)
            yield Finding(
                f"Too few test rows count toward the {measure}: at most {n_rows:,}. The audit "
                "could not have failed even if all were wrong, so test on more rows."
                if n_rows
                else f"No rows count toward the {measure}, so nothing could be tested."
            )
        for line, test, *_ in own:
            if line.chance is None or line.chance >= rate / len(own):
                continue
            gap = f"{_observed(measure, line)}. That gap is too large to be bad luck."
            if line.by == STRATUM and not is_stratified:
                yield Finding(f"{gap} {_POOLED}", PASSED)
            else:
                shifted = f"{_SHIFTED} {_UNLUCKY}" if test.this_model else _SHIFTED
                yield Finding(f"{gap} {_UNREACHED if is_unreached else shifted}", FAILED)


def margins(
    measure: str, promised: Sequence[Tested], margin: float, n_rows: int
) -> Iterator[Finding]:
    """Every promise must be shown, so their 95% needs no sharing."""
    unshown = [(line, own) for line, _, _, own in promised if own and not own.is_within]
    for line, own in sorted(unshown, key=lambda pair: -pair[1].rows_needed / pair[0].rows):
        if own.chance_if_within < _MAIN_RATE / len(promised):
            yield Finding(
                f"{_observed(measure, line)}, which is surely short by more than the margin of "
                f"{margin:g}. Calibrate on more rows, and on rows like these.",
                FAILED,
            )
        else:
            needed = float(f"{own.rows_needed * n_rows // line.rows:.2g}")
            yield Finding(
                f"{_observed(measure, line)}. These rows are too few to show that it is within "
                f"the margin of {margin:g}. About {needed:,.0f} test rows would settle it."
            )


def power(measure: str, tested: Sequence[Tested]) -> Iterator[str]:
    """How sharp the test was, for the promises with the fewest and the most rows."""
    main = sorted((own for own in tested if own.is_main), key=lambda own: own.line.rows)
    for line, test, *_ in main[:1] + main[1:][-1:]:
        start = f"With {line.rows:,} rows that count" + f", as for {line.value!r}" * (len(main) > 1)
        if not (least := test.detectable(_MAIN_RATE / len(main))):
            yield f"{start}, the audit could not have caught a bad model."
        elif least < line.target:  # Or else these rows get the safe answer, which is never wrong.
            yield (
                f"{start}, four audits of five would catch a model whose true {measure} is "
                f"{least:.1%}, but a smaller shortfall may go unseen."
            )


def cautions(
    words: Wording, lines: Sequence[Line], label_measure: str, is_nested: bool
) -> Iterator[str]:
    """The rows that surely fare worse than the level, which promised them nothing."""
    bands = f"difficulty_bands={BANDS_SHOWN}" + ("" if is_nested else ", on verdicts or recall,")
    groups = {
        LABEL: ("label", label_measure.removeprefix("own "), words.label_cure),
        SUBGROUP: ("subgroup", words.measure, "calibrating with them as strata protects each"),
        BAND: ("band of difficulty", words.measure, f"{bands} keeps the level within each band"),
        COUNT: (
            "number of true labels",
            words.measure,
            "only a stricter target helps, since nobody knows that number in advance",
        ),
    }
    for by, (noun, measure, cure) in groups.items():
        weak = [
            line
            for line in lines
            if line.by == by and line.chance is None and line.is_telling
            if line.high < line.target and line.observed < line.target - _NOTABLE_GAP
        ]
        named = [
            f"{line.observed:.0%} for {name_of(line) if by == COUNT else repr(line.value)}"
            for line in weakest(weak)[:_NAMED]
        ]
        if weak:
            more = f", and too low for {len(weak) - _NAMED:,} more" if weak[_NAMED:] else ""
            yield (
                f"The promise is not made for each {noun}, and some fare worse. The {measure} is "
                f"{', '.join(named)}{more}. If these matter, tell whoever builds the model that "
                f"{cure}."
            )


def name_of(line: Line) -> str:
    if line.by != COUNT:
        return line.value
    return f"rows with {line.value} true label" + "s" * (line.value != "1")
