"""Verdicts, as a kind of answer. A value v conforms if its error |v - p| is within a limit."""

from abc import abstractmethod
from collections.abc import Iterator

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.p_values import PValueFunction
from labelsure._calibration.scores import Calibration, rows_needed
from labelsure._calibration.splits import OUT_OF_FOLD_CURE
from labelsure._calibration.strata import Assignment
from labelsure._contracts.evidence import Evidence, proba_of
from labelsure._contracts.exceptions import GuaranteeWarning, LabelsureWarning
from labelsure._estimators.deciding import decide, decide_alike
from labelsure._estimators.kind import Answer, AnswerKind, Promise, Sizes
from labelsure._estimators.rules import VerdictRule
from labelsure._estimators.table_form import TableForm
from labelsure._estimators.verdicts.label_errors import LabelErrors, kth_errors
from labelsure._estimators.verdicts.table_form import WORDS, VerdictTable
from labelsure._estimators.wording import Wording, label_counts, percents, share_kept
from labelsure._inputs.ancestry import Ancestry
from labelsure._inputs.labels import read_answers
from labelsure._inputs.numbers import read_level, read_level_pairs
from labelsure._inputs.rows import Rows
from labelsure._registry.kinds import RECALIBRATOR
from labelsure._runtime.warning import warn
from labelsure._tables.cells import BeyondStoredError, as_sparse, densified, may_be_dense, without
from labelsure._tables.shapes import Cells, Data, Floats, Ints, Levels

_SHORTAGES_SHOWN = 5
_FEWEST_LABELS_TO_ADVISE = 8  # With fewer, a fair model often leaves most undecided too.
_FEWEST_ROWS_TO_ADVISE = 20  # A few hard rows say nothing about the model.
_WORDS = Wording(
    "",
    task="It calls each label present or absent, or leaves it undecided for a person.",
    unit="undecided labels",
    size_title="labels undecided",
    cost="{n_filled:,} of the {n_rows:,} rows ({filled_share:.1%}) have an undecided label, which "
    "a person must settle. That is {total_size:,} labels in all, or {mean_size:,.2f} each on "
    "average.",
)
_CLASSES = ("negatives", "positives")


@attrs.frozen(eq=False)
class Verdicts(AnswerKind):
    guarantee: str
    tolerance: int
    is_recalibrated: bool
    split_undecided: bool
    ancestry: Ancestry | None

    @property
    def settings(self) -> dict[str, object]:
        return {"guarantee": self.guarantee, "tolerance": self.tolerance}

    @abstractmethod
    def limits(self, assignment: Assignment, significance: Levels) -> tuple[Floats, Floats]:
        """For each stratum, the largest errors at which absent and present conform."""

    def answer(self, evidence: Evidence, assignment: Assignment, significance: Levels) -> Answer:
        index, limits = assignment.safest(np.maximum, *self.limits(assignment, significance))
        return _without_blank(decide(self._rule, proba_of(evidence), index, *limits), assignment)

    def is_idle(self, assignment: Assignment, significance: Levels) -> bool:
        return bool(np.min(self.limits(assignment, significance)) >= 1)

    def rule(self, assignment: Assignment, significance: Levels) -> VerdictRule:
        mended = None if self.guarantee == "joint" else self.ancestry
        return VerdictRule(*self.limits(assignment, significance), mended)

    def is_nested(self) -> bool:
        return True

    def _rule(self, proba: Floats, absent_limit: Floats, present_limit: Floats) -> Answer:
        conforming = (proba <= absent_limit) + 2 * (1 - proba <= present_limit).astype(np.int8)
        return np.array([-2 if self.split_undecided else -1, 0, 1, -1])[conforming]

    def table(self, assignment: Assignment, significance: Levels) -> dict[str, Cells]:
        absent_to, present_limit = self.limits(assignment, significance)
        present_from = _least_with_error(present_limit)
        return {
            "absent_at_most": np.minimum(absent_to, np.nextafter(present_from, -np.inf)),
            "present_at_least": np.maximum(present_from, np.nextafter(absent_to, np.inf)),
            "between": np.where(present_from <= absent_to, "both", "neither"),
        }

    def sizes(self, answer: Cells) -> Sizes:
        return super().sizes(answer < 0)

    def table_form(self) -> TableForm:
        is_joint = self.guarantee == "joint"
        return VerdictTable(self.label_names, is_joint, split_undecided=self.split_undecided)


class JointVerdicts(Verdicts):
    """No error counts as less than 0.5, so the likelier value always conforms, and a looser level
    or tolerance never leaves more undecided.
    """

    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> Calibration:
        return Calibration.of(np.maximum(self.scores(evidence, rows), 0.5), float32)

    def scores(self, evidence: Evidence, rows: Rows) -> Floats:
        return kth_errors(proba_of(evidence), rows.Y, rows.unknown, self.tolerance)

    def limits(self, assignment: Assignment, significance: Levels) -> tuple[Floats, Floats]:
        each = attrs.evolve(assignment, index=np.arange(len(assignment.strata)), others=())
        function = PValueFunction(each, np.ones(len(each.index)))
        limits = function.thresholds(read_level(significance), "their labels are all undecided")
        return limits[:, None], limits[:, None]

    def answer(self, evidence: Evidence, assignment: Assignment, significance: Levels) -> Answer:
        proba, (limits, _) = proba_of(evidence), self.limits(assignment, significance)
        if sparse.issparse(proba) and limits.max() >= 1:
            least = assignment.calibrators[int(limits.argmax())].p_values(np.ones(1))[0]
            message = (
                f"At significance={significance}, even labels with no score are undecided: these "
                f"calibration rows and their stored scores allow no level below {least:.3g}. Raise "
                "significance or tolerance, or keep more scores per row."
            )
            if not may_be_dense(proba):
                raise BeyondStoredError(message)
            warn(message, GuaranteeWarning)
        index, [limits] = assignment.safest(np.maximum, limits)
        verdicts = _without_blank(decide(self._rule, proba, index, limits, limits), assignment)
        is_telling = proba.shape[1] >= _FEWEST_LABELS_TO_ADVISE and limits.max() < np.inf
        is_telling = is_telling and proba.shape[0] >= _FEWEST_ROWS_TO_ADVISE
        may_help = is_telling and not self.is_recalibrated and not sparse.issparse(verdicts)
        if may_help and 2 * np.count_nonzero(verdicts < 0) > verdicts.size:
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

    def extreme(self, evidence: Evidence, assignment: Assignment, is_safe: bool) -> Answer:
        limit = np.inf if is_safe else 0.5
        return decide_alike(self._rule, proba_of(evidence), limit, limit)

    def promises(self, answer: Answer, rows: Rows, significance: Levels) -> list[Promise]:
        def n_true(cells: Cells) -> Answer:
            return (cells * rows.Y).sum(axis=1)

        present = without(answer > 0, rows.unknown)
        wrong = present.sum(axis=1) - 2 * n_true(present) + rows.Y.sum(axis=1) - n_true(answer < 0)
        return [Promise(1.0 * (wrong > self.tolerance), read_level(significance), by_rank=True)]

    def wording(self, significance: Levels) -> Wording:
        wrong = f"at most {self.tolerance} wrong" if self.tolerance else "no wrong label"
        failure = f"more wrong verdicts than {self.tolerance}"
        return attrs.evolve(
            _WORDS,
            statement=f"On average, at least {share_kept(significance)} of rows have {wrong} among "
            "the labels that are called present or absent. Undecided labels go to a person.",
            tally="Of {n_rows:,} rows, {n_lost:,.0f} had "
            f"{failure if self.tolerance else 'a wrong verdict'}.",
        )


class LabelVerdicts(Verdicts):
    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> LabelErrors:
        return LabelErrors.of(proba_of(evidence), rows.Y, rows.unknown, float32)

    def limits(self, assignment: Assignment, significance: Levels) -> tuple[Floats, Floats]:
        levels = read_level_pairs(significance, self.label_names)
        limits = np.array([own.thresholds(levels) for own in assignment.calibrators])
        if len(short := np.flatnonzero(limits == np.inf)):
            firsts = (divmod(cell, levels.size) for cell in short[:_SHORTAGES_SHOWN].tolist())
            shortages = [
                f"{self.label_names[label]!r} is never called {WORDS[1 - value]}"
                + ("" if assignment.strata[i] is None else f" in stratum {assignment.strata[i]!r}")
                + f": it has {assignment.calibrators[i].counts[label, value]} calibration "
                f"{_CLASSES[value]} and needs {rows_needed(levels.item(label, value))}"
                for i, label, value in ((i, *divmod(cell, 2)) for i, cell in firsts)
            ]
            more = len(short) - _SHORTAGES_SHOWN
            ending = f"; and {more} more like these." if more > 0 else "."
            warn("; ".join(shortages) + f"{ending} {OUT_OF_FOLD_CURE}", GuaranteeWarning)
        return limits[..., 0], limits[..., 1]

    def answer(self, evidence: Evidence, assignment: Assignment, significance: Levels) -> Answer:
        verdicts = super().answer(evidence, assignment, significance)
        if self.ancestry:  # To withdraw a verdict adds neither a miss nor a false alarm.
            present, absent = verdicts == 1, verdicts == 0
            clashes = (present & self.ancestry.lowered(absent)) | (
                absent & self.ancestry.lifted(present)
            )
            verdicts[clashes] = -1
        return verdicts

    def table(self, assignment: Assignment, significance: Levels) -> dict[str, Cells]:
        step = np.array("a present label and its absent ancestors become undecided")
        return super().table(assignment, significance) | ({"then": step} if self.ancestry else {})

    def promises(self, answer: Ints, rows: Rows, significance: Levels) -> Iterator[Promise]:
        def promise(label: int, value: int) -> Promise:
            counts = rows.Y[:, label] == value
            counts = counts if rows.unknown is None else counts & ~rows.unknown[:, label]
            losses = np.where(counts, answer[:, label] == 1 - value, np.nan)
            about, level = (
                f"{self.label_names[label]}, {_CLASSES[value]}",
                levels.item(label, value),
            )
            return Promise(losses, level, True, lambda own: own.counts[label, value], about)

        levels = read_level_pairs(significance, self.label_names)
        return (promise(label, value) for label in range(len(levels)) for value in (1, 0))

    def wording(self, significance: Levels) -> Wording:
        alarms, misses = map(percents, read_level_pairs(significance, self.label_names).T)
        return attrs.evolve(
            _WORDS,
            statement=f"For each label, on average at most {misses} of the rows that have it are "
            f"called absent, and at most {alarms} of those that lack it are called present.",
            meaning="Those are its positives and its negatives, and coverage is the share of them "
            "that do not get the wrong verdict.",
            tally="In {n_rows:,} rows, {n_true:,} labels were truly present, and {n_missed:,} of "
            "those were called absent. Of the {n_false:,} that were truly absent, {n_added:,} were "
            "called present.",
        )

    def counts(self, answer: Cells, rows: Rows) -> dict[str, int]:
        return label_counts(answer == 1, answer == 0, rows)


def _without_blank(verdicts: Cells, assignment: Assignment) -> Cells:
    """A row with no score at all goes to a person."""
    if (blank := assignment.blank) is None:
        return verdicts
    if not sparse.issparse(verdicts):
        return np.where(blank[:, None], -1, verdicts)
    cure = "Leave those rows out, and have a person label them."
    whole = densified(verdicts[blank], "An answer for rows that have no score", cure)
    return verdicts - sparse.eye_array(len(blank), dtype=int).tocsc()[:, blank] @ as_sparse(
        whole + 1
    )


def _least_with_error(limits: Floats) -> Floats:
    """The least p with `1 - p <= limit` as floats compute it, by bisection on p's bits."""
    failing = np.zeros(limits.shape, dtype=np.int64)
    for bit in reversed(range(62)):
        trial = failing + (1 << bit)
        failing = np.where(1 - trial.view(np.float64) <= limits, failing, trial)
    return np.where(limits >= 1, -np.inf, (failing + 1).view(np.float64))
