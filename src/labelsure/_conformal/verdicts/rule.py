"""Verdicts. A value v conforms if its error |v - p| is within its limit: absent's, or present's."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.p_values import Calibration
from labelsure._calibration.result import Assignment
from labelsure._calibration.shortage import SHORTAGES_SHOWN, Shortage
from labelsure._data.ancestry import Ancestry
from labelsure._data.labels import read_answers
from labelsure._data.numbers import read_level, read_level_pairs
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Answer, Promise, Sizes, kth_errors
from labelsure._estimators.table_form import WORDS, TableForm, VerdictTable
from labelsure._estimators.thresholds import (
    StratumThresholds,
    ThresholdRule,
    beyond_stored,
)
from labelsure._estimators.verdict_thresholds import VERDICT_WORDS, VerdictThresholds
from labelsure._estimators.wording import Wording, share_kept
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._plugins.kinds import RECALIBRATOR
from labelsure._runtime.graph import Graph
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._stats.ranks import misses_allowed, rows_needed
from labelsure._stats.ties import tie_ceiling, with_float32_margin
from labelsure._tables.cells import cut, row_blocks, without
from labelsure._tables.shapes import Bools, Cells, Data, Floats, Ints

_FEWEST_LABELS_TO_ADVISE = 8  # With fewer, a fair model often leaves most undecided too.
_FEWEST_ROWS_TO_ADVISE = 20  # A few hard rows say nothing about the model.
_CLASSES = ("negatives", "positives")
_MOST_DOUBLES = 1 << 23  # Past it, errors are rounded up to single precision.


@stored("label-errors", "errors", "counts")
@attrs.frozen(eq=False)
class LabelErrors:
    """`errors` has an ascending run for each cell of `counts`: (d, 2), by label and true value."""

    errors: Any
    counts: Ints

    @classmethod
    def of(cls, proba: Cells, Y: Ints, unknown: Bools | None, float32: bool) -> "LabelErrors":
        known = len(Y) - (0 if unknown is None else unknown.sum(axis=0))
        counts = np.column_stack([known - Y.sum(axis=0), Y.sum(axis=0)])
        errors = np.empty(counts.sum(), np.float32 if Y.size > _MOST_DOUBLES else np.float64)
        start = 0
        for labels in row_blocks(Y.T):
            p, y, hidden = cut(labels, proba.T, Y.T, None if unknown is None else unknown.T)
            own = with_float32_margin(np.abs(y - p), float32)
            own = own if hidden is None else np.where(hidden, np.inf, own)
            runs = np.hstack([np.sort(np.where(y == value, own, np.inf)) for value in (0, 1)])
            runs = runs[runs < np.inf]
            kept = runs.astype(errors.dtype)
            kept[kept < runs] = np.nextafter(kept[kept < runs], np.inf)
            errors[start : (start := start + len(kept))] = kept
        return cls(errors, counts)

    @property
    def n_rows(self) -> int:
        return int(self.counts[0].sum())

    @property
    def runs(self) -> list[Floats]:
        runs = np.split(self.errors.astype(float), self.counts.cumsum()[:-1])
        return runs[::2] + runs[1::2]

    def without_rows(self) -> "LabelErrors":
        return LabelErrors(np.empty(0), 0 * self.counts)

    def thresholds(self, levels: Floats) -> Floats:
        """(d, 2): the largest error that conforms. It is infinite where the rows are too few."""
        ranks = misses_allowed(self.counts, levels)
        positions = self.counts.cumsum().reshape(-1, 2) - ranks
        thresholds = np.full(ranks.shape, np.inf)
        thresholds[ranks > 0] = tie_ceiling(self.errors[positions[ranks > 0]].astype(np.float64))
        return thresholds


@attrs.frozen(eq=False)
class Verdicts(ThresholdRule):
    ancestry: Ancestry | None = None  # If verdicts that clash in it are withdrawn.
    split_undecided: bool = False

    is_nested = True

    @property
    def _verdicts(self) -> VerdictThresholds:
        return VerdictThresholds(self.ancestry, self.split_undecided)

    def decide(self, evidence: Evidence, index: Ints, limits: Floats, blank: Bools | None) -> Cells:
        return self._verdicts.decide(proba_of(evidence), index, limits, blank)

    def nodes(self, graph: Graph, proba: str, limits: list[str], blank: str | None) -> str:
        return self._verdicts.nodes(graph, proba, limits, blank)

    def noise(self, limits: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        return self._verdicts.noise(limits, of_proba)

    def table(self, assignment: Assignment) -> dict[str, Cells]:
        return self._verdicts.table(self.thresholds_by_stratum(assignment))

    def is_idle(self, assignment: Assignment) -> bool:
        return bool(self.thresholds_by_stratum(assignment).min() >= 1)

    def sizes(self, answer: Cells, is_brief: bool = False) -> Sizes:
        return super().sizes(answer < 0)

    def table_form(self) -> TableForm:
        return VerdictTable(self.label_names, split_undecided=self.split_undecided)


@attrs.frozen(eq=False)
class JointVerdicts(Verdicts):
    """No error counts as less than 0.5, so the likelier value always conforms, and a looser level
    or tolerance never leaves more undecided.
    """

    tolerance: int = attrs.field(kw_only=True)
    is_recalibrated: bool = attrs.field(kw_only=True)

    @property
    def settings(self) -> dict[str, object]:
        return {"guarantee": "joint", "tolerance": self.tolerance}

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> Calibration:
        return Calibration.of(np.maximum(self.scores(evidence, rows), 0.5), float32)

    def scores(self, evidence: Evidence, rows: Sample) -> Floats:
        return kth_errors(proba_of(evidence), rows.Y, rows.unknown, self.tolerance)

    def thresholds_for(self, calibrator: Calibration) -> StratumThresholds:
        level, safe = read_level(self.level), np.full((2, 1), np.inf)
        if self.extreme:
            return StratumThresholds(safe if self.extreme == "safe" else np.full((2, 1), 0.5))
        if calibrator.lowest_level <= level:
            return StratumThresholds(np.full((2, 1), calibrator.threshold(level)))
        outcome = f"at significance={level}, the labels are all undecided"
        return StratumThresholds(safe, [Shortage(outcome, calibrator.n_rows, rows_needed(level))])

    def errors_at(self, calibrator: Calibration, limits: Floats) -> tuple[float, float]:
        return int(np.count_nonzero(calibrator.scores > limits.max())), calibrator.n_rows

    def answer(self, evidence: Evidence, assignment: Assignment) -> Cells:
        proba, lines = proba_of(evidence), self.thresholds_by_stratum(assignment)
        if sparse.issparse(proba) and lines.max() >= 1 and not self.extreme:
            least = assignment.calibrators[int(lines[:, 0].argmax())].p_values(np.ones(1))[0]
            beyond_stored(
                proba,
                f"At significance={self.level}, even labels with no score are undecided: these "
                f"calibration rows and their stored scores allow no level below {least:.3g}. Raise "
                "significance or tolerance, or keep more scores per row.",
            )
        verdicts = self.decide(
            evidence, *assignment.safest(self.safest, lines), assignment.withheld
        )
        n_rows, n_labels = proba.shape
        is_telling = n_labels >= _FEWEST_LABELS_TO_ADVISE and n_rows >= _FEWEST_ROWS_TO_ADVISE
        may_help = is_telling and not self.is_recalibrated and not sparse.issparse(verdicts)
        if may_help and lines.max() < np.inf and 2 * np.count_nonzero(verdicts < 0) > verdicts.size:
            warn(
                "Most labels are undecided. If 0.5 is not this model's boundary between absent "
                f"and present, recalibrator={RECALIBRATOR!r} (--recalibrator {RECALIBRATOR}) "
                "may decide far more.",
                LabelsureWarning,
            )
        return verdicts

    def obstacle_to_control(self) -> None:
        return None

    def read_answer(self, answer: Data) -> Cells:
        return read_answers(answer, self.label_names, tuple(WORDS))

    def table_form(self) -> TableForm:
        return attrs.evolve(super().table_form(), takes_new_labels=True)

    def promises(self, answer: Answer, rows: Sample) -> list[Promise]:
        def n_true(cells: Cells) -> Answer:
            return (cells * rows.Y).sum(axis=1)

        present = without(answer > 0, rows.unknown)
        wrong = present.sum(axis=1) - 2 * n_true(present) + rows.Y.sum(axis=1) - n_true(answer < 0)
        return [Promise(1.0 * (wrong > self.tolerance), read_level(self.level), by_rank=True)]

    def wording(self) -> Wording:
        wrong = f"at most {self.tolerance} wrong" if self.tolerance else "no wrong label"
        failure = f"more wrong verdicts than {self.tolerance}"
        return attrs.evolve(
            VERDICT_WORDS,
            statement=f"On average, at least {share_kept(self.level)} of rows have {wrong} among "
            "the labels that are called present or absent. Undecided labels go to a person.",
            tally="Of {n_rows:,} rows, {n_lost:,.0f} had "
            f"{failure if self.tolerance else 'a wrong verdict'}."
            + " Counting any wrong verdict, {n_flawed:,} had one."
            * (self.tolerance > 0),
        )


class LabelVerdicts(Verdicts):
    @property
    def settings(self) -> dict[str, object]:
        return {"guarantee": "per-label", "tolerance": 0}

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> LabelErrors:
        return LabelErrors.of(proba_of(evidence), rows.Y, rows.unknown, float32)

    def thresholds_for(self, calibrator: LabelErrors) -> StratumThresholds:
        limits = calibrator.thresholds(levels := read_level_pairs(self.level, self.label_names))
        short = np.argwhere(limits == np.inf)
        shortages = [
            Shortage(
                f"{self.label_names[label]!r} is never called {WORDS[1 - value]}",
                calibrator.counts[label, value],
                rows_needed(levels.item(label, value)),
                _CLASSES[value],
            )
            for label, value in short[:SHORTAGES_SHOWN].tolist()
        ]
        return StratumThresholds(limits.T.copy(), shortages, len(short))

    def errors_at(self, calibrator: LabelErrors, limits: Floats) -> tuple[float, float]:
        """A verdict is wrong if the true value does not conform, and the other one does."""
        errors, counts = calibrator.errors, calibrator.counts.ravel()
        true_limits = np.repeat(limits.T.ravel(), counts)
        other_limits = np.repeat(limits[::-1].T.ravel(), counts)
        is_wrong = (errors > true_limits) & (1 - errors <= other_limits)
        return int(np.count_nonzero(is_wrong)), len(errors)

    def promises(self, answer: Ints, rows: Sample) -> Iterator[Promise]:
        def promise(label: int, value: int) -> Promise:
            counts = rows.Y[:, label] == value
            counts = counts if rows.unknown is None else counts & ~rows.unknown[:, label]
            losses = np.where(counts, answer[:, label] == 1 - value, np.nan)
            counted, level = _CLASSES[value], levels.item(label, value)
            about = f"{self.label_names[label]}, {counted}"
            return Promise(
                losses, level, True, lambda own: own.counts[label, value], about, counted=counted
            )

        levels = read_level_pairs(self.level, self.label_names)
        return (promise(label, value) for label in range(len(levels)) for value in (1, 0))

    def wording(self) -> Wording:
        negatives, positives = map(share_kept, read_level_pairs(self.level, self.label_names).T)
        return attrs.evolve(
            VERDICT_WORDS,
            statement=f"For each label, on average at least {positives} of the rows that have it "
            f"are not called absent, and at least {negatives} of those that lack it are not called "
            "present.",
            meaning="Those are its positives and its negatives, and coverage is the share of them "
            "that do not get the wrong verdict.",
            tally="In {n_rows:,} rows, {n_true:,} labels were truly present, and {n_missed:,} of "
            "those were called absent. Of the {n_false:,} that were truly absent, {n_added:,} were "
            "called present.",
        )
