"""What an audit found, as values that word themselves."""

import math
from collections.abc import Iterator, Sequence

import attrs

from labelsure._calibration.strata import among
from labelsure._estimators.wording import Wording, percents
from labelsure._inputs.pairing import shown
from labelsure._reports.lines import (
    BAND,
    COUNT,
    LABEL,
    OVERALL,
    STRATUM,
    SUBGROUP,
    Line,
    Measured,
    Tested,
    weakest,
)
from labelsure._reports.sampling_error import ShortfallTest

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


class Finding:
    """An audit's outcome is the worst of its findings'."""

    outcome = INCONCLUSIVE


@attrs.frozen
class ReusedRows(Finding):
    how_much: str
    use: str

    def __str__(self) -> str:
        return (
            f"The test rows are {self.how_much} that {self.use}, so this audit shows nothing. Use "
            "rows that are new to it."
        )


@attrs.frozen
class Unfair(Finding):
    sentence: str

    def __str__(self) -> str:
        return self.sentence


@attrs.frozen
class UnseenStrata(Finding):
    counts: dict[str | None, int]

    def __str__(self) -> str:
        return (
            f"The model has never seen the stratum of some test rows: {among(self.counts)}. They "
            "get the safe answer, which says nothing and flatters the figures. Calibrate on rows "
            "from those strata."
        )


@attrs.frozen
class TooFewRows(Finding):
    measure: str
    n_rows: int

    def __str__(self) -> str:
        if not self.n_rows:
            return f"No rows count toward the {self.measure}, so nothing could be tested."
        return (
            f"Too few test rows count toward the {self.measure}: at most {self.n_rows:,}. The "
            "audit could not have failed even if all were wrong, so test on more rows."
        )


@attrs.frozen
class UntestedLabels(Finding):
    names: list[str]

    def __str__(self) -> str:
        return (
            f"No test rows have {shown(self.names)}, so the promise for those labels is not shown. "
            "Test on rows that have them."
        )


@attrs.frozen
class Shortfall(Finding):
    measure: str
    line: Line
    cause: str
    outcome: str = FAILED

    def __str__(self) -> str:
        observed = _observed(self.measure, self.line)
        return f"{observed}. That gap is too large to be bad luck. {self.cause}"


@attrs.frozen
class BeyondMargin(Finding):
    measure: str
    line: Line
    margin: float

    outcome = FAILED

    def __str__(self) -> str:
        return (
            f"{_observed(self.measure, self.line)}, which is surely short by more than the margin "
            f"of {self.margin:g}. Calibrate on more rows, and on rows like these."
        )


@attrs.frozen
class OpenMargin(Finding):
    measure: str
    line: Line
    margin: float
    rows_needed: int

    def __str__(self) -> str:
        return (
            f"{_observed(self.measure, self.line)}. These rows are too few to show that it is "
            f"within the margin of {self.margin:g}. About {float(f'{self.rows_needed:.2g}'):,.0f} "
            "test rows would settle it."
        )


def as_target(share: float) -> str:
    """Rounded down, as a review budget's promise is, so that it never claims more."""
    return percents(share if share > 0.99 else math.floor(round(1000 * share, 6)) / 1000)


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
            yield TooFewRows(measure, max((each.line.rows for each in own), default=0))
        for line, test, *_ in own:
            if line.chance is None or line.chance >= rate / len(own):
                continue
            if line.by == STRATUM and not is_stratified:
                yield Shortfall(measure, line, _POOLED, PASSED)
            else:
                shifted = f"{_SHIFTED} {_UNLUCKY}" if test.this_model else _SHIFTED
                yield Shortfall(measure, line, _UNREACHED if is_unreached else shifted)


def margins(
    measure: str, promised: Sequence[Tested], margin: float, n_rows: int
) -> Iterator[Finding]:
    """Every promise must be shown, so their 95% needs no sharing."""
    unshown = [(line, own) for line, _, _, own in promised if own and not own.is_within]
    for line, own in sorted(unshown, key=lambda pair: -pair[1].rows_needed / pair[0].rows):
        if own.chance_if_within < _MAIN_RATE / len(promised):
            yield BeyondMargin(measure, line, margin)
        else:
            yield OpenMargin(measure, line, margin, own.rows_needed * n_rows // line.rows)


def power(measure: str, tested: Sequence[Tested]) -> str:
    """How sharp the test was, for the promises with the fewest and the most rows."""
    main = sorted((own for own in tested if own.is_main), key=lambda own: own.line.rows)
    if not main:
        return ""
    ends = (main[i] for i in dict.fromkeys([0, len(main) - 1]))
    sentences = (_power(measure, own.line, own.test, len(main)) for own in ends)
    return " ".join(filter(None, sentences))


def _power(measure: str, line: Line, test: ShortfallTest, n_tests: int) -> str:
    start = f"With {line.rows:,} rows that count" + (f", as for {line.value!r}" * (n_tests > 1))
    if not (least := test.detectable(_MAIN_RATE / n_tests)):
        return f"{start}, the audit could not have caught a bad model."
    if least >= line.target:  # These rows get the safe answer, which is never wrong.
        return ""
    return (
        f"{start}, four audits of five would catch a model whose true {measure} is {least:.1%}, "
        "but a smaller shortfall may go unseen."
    )


def cautions(words: Wording, measured: Measured, is_nested: bool) -> Iterator[str]:
    """The rows that surely fare worse than the level, which promised them nothing."""
    bands = f"difficulty_bands={BANDS_SHOWN}" + ("" if is_nested else ", on verdicts or recall,")
    groups = {
        LABEL: ("label", measured.label_measure.removeprefix("own "), words.label_cure),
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
            for line in measured.lines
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
