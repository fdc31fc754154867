"""What an audit's lines mean, in sentences."""

from collections.abc import Iterator, Sequence
from typing import Any

from labelsure._calibration.strata import Assignment, Strata, among
from labelsure._estimators.answers import AnswerKind
from labelsure._reports.lines import LABEL, OVERALL, STRATUM, SUBGROUP, Line
from labelsure._reports.sampling_error import ShortfallTest

# Of 1% false alarms, the promise itself always gets the same share, whatever strata are added.
_MAIN_RATE, _STRATA_RATE = 0.008, 0.002
_NAMED = 12
_NOTABLE_GAP = 0.03


def unseen_strata(calibration: Strata[Any], assignment: Assignment[Any]) -> list[str]:
    unseen = {
        name: len(rows) for name, rows, _ in assignment if name not in calibration.calibrators
    }
    sentence = (
        "The model has never seen the stratum of some test rows: {}. They get the safe answer, "
        "which says nothing and flatters the figures. Calibrate on rows from those strata."
    )
    return [sentence.format(among(unseen))] if unseen else []


def shortfalls(
    measure: str, lines: Sequence[tuple[Line, ShortfallTest | None]], stratified: bool
) -> tuple[list[str], list[str], str]:
    """The broken promises, the failing strata that had none, and how sharp the test was."""
    main = [(line, test) for line, test in lines if test and line.by != STRATUM]
    strata = [line for line, _ in lines if line.by == STRATUM]

    def failing(tested: list[Line], rate: float, cause: str) -> list[str]:
        return [
            f"{measure[0].upper()}{measure[1:]}"
            + ("" if line.by == OVERALL else f" for {line.by} {line.value!r}")
            + f" is {line.observed:.3f} against a target of {line.target:g}: lower than the sizes "
            f"of the calibration and test sets can explain. {cause}"
            for line in tested
            if line.chance is not None and line.chance < rate / len(tested)
        ]

    shifted = "These rows differ from the calibration rows, or the model was trained on those."
    pooled = "The model was calibrated without strata, so it promises nothing within one."
    broken = failing([line for line, _ in main], _MAIN_RATE, shifted)
    within = failing(strata, _STRATA_RATE, shifted if stratified else pooled)
    if not main:
        return [], [], "No test row counts toward the promise, so nothing could be tested."
    line, test = sorted(main, key=lambda pair: pair[0].rows)[len(main) // 2]
    least = test.detectable(_MAIN_RATE / len(main))
    power = f"With {line.rows:,} rows that count" + (", as a typical label has" if main[1:] else "")
    power += (
        f", a true {measure} of {least:.3f} or less would be found in four audits of five. A "
        "smaller shortfall may go unseen."
        if least
        else ", no shortfall could have been found."
    )
    return (broken + within, [], power) if stratified else (broken, within, power)


def cautions(kind: AnswerKind, lines: Sequence[Line], label_measure: str) -> Iterator[str]:
    """Labels and subgroups that surely fare worse than the level, which promised them nothing."""
    cures = {LABEL: kind.label_cure, SUBGROUP: "calibrating with them as strata protects each"}
    for by, measure in (LABEL, label_measure), (SUBGROUP, kind.measure):
        weak = [
            line
            for line in lines
            if line.by == by and line.chance is None
            if line.high < line.target and line.observed < line.target - _NOTABLE_GAP
        ]
        weak.sort(key=lambda line: line.high - line.target + line.observed - line.target)
        if weak:
            named = ", ".join(f"{line.value!r} {line.observed:.2f}" for line in weak[:_NAMED])
            more = f", and {len(weak) - _NAMED:,} more" if weak[_NAMED:] else ""
            yield (
                f"The promise is not made for each {by}, and some fare worse. A {by}'s {measure}: "
                f"{named}{more}. If these matter, {cures[by]}."
            )
