"""What an audit's lines mean, in sentences."""

from collections.abc import Iterator, Sequence
from typing import Any

from labelsure._calibration.strata import Assignment, Strata, among
from labelsure._estimators.kind import AnswerKind
from labelsure._reports.lines import LABEL, OVERALL, STRATUM, SUBGROUP, Line
from labelsure._reports.sampling_error import ShortfallTest
from labelsure._reports.tables import weakest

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
    measure: str,
    lines: Sequence[tuple[Line, ShortfallTest | None]],
    stratified: bool,
    out_of_reach: bool,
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
    if out_of_reach:
        shifted = "No threshold could be shown to reach this level on the calibration rows."
    pooled = "The model was calibrated without strata, so it promises nothing within one."
    broken = failing([line for line, _ in main], _MAIN_RATE, shifted)
    within = failing(strata, _STRATA_RATE, shifted if stratified else pooled)
    if not main:
        return [], [], "No test row counts toward the promise, so nothing could be tested."
    ranked = sorted(main, key=lambda pair: pair[0].rows)
    power = [_power(measure, *ranked[i], len(main)) for i in dict.fromkeys([0, len(main) - 1])]
    text = " ".join([*power, "A smaller shortfall may go unseen."])
    return (broken + within, [], text) if stratified else (broken, within, text)


def _power(measure: str, line: Line, test: ShortfallTest, n_tests: int) -> str:
    start = f"With {line.rows:,} rows that count" + (f", as for {line.value!r}" * (n_tests > 1))
    if not (least := test.detectable(_MAIN_RATE / n_tests)):
        return f"{start}, no shortfall could have been found."
    return f"{start}, a true {measure} of {least:.3f} would be found in four audits of five."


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
        weak = weakest(weak, len(weak))
        if weak:
            named = ", ".join(f"{line.value!r} {line.observed:.2f}" for line in weak[:_NAMED])
            more = f", and {len(weak) - _NAMED:,} more" if weak[_NAMED:] else ""
            yield (
                f"The promise is not made for each {by}, and some fare worse. "
                f"{measure[0].upper()}{measure[1:]}: "
                f"{named}{more}. If these matter, {cures[by]}."
            )
