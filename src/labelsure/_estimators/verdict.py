"""Present, absent or undecided for each label."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import attrs
import numpy as np

from labelsure._calibration.label_errors import LabelErrors
from labelsure._calibration.p_values import PValueFunction
from labelsure._calibration.scores import Calibration, rows_needed
from labelsure._calibration.strata import Assignment
from labelsure._contracts.arrays import Bools, Floats, Ints
from labelsure._contracts.evidence import Evidence
from labelsure._contracts.exceptions import GuaranteeWarning, warn
from labelsure._contracts.stored import stored
from labelsure._estimators.answers import AnswerKind, Promise
from labelsure._estimators.base import ask
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._inputs.numbers import read_count, read_level, read_levels
from labelsure._inputs.rows import Rows

_SHORTAGES_SHOWN = 5
_WORDS = {1: "present", 0: "absent", -1: "undecided"}
_CLASSES = ("negatives", "positives")


@stored("verdicts")
@attrs.define(slots=False, eq=False, repr=False)
class VerdictClassifier(LabelEstimator):
    """A verdict per label, calibrated directly, in time linear in the number of labels.

    Args:
        estimator: As in `ConformalClassifier`.
        guarantee: "joint": with probability 1 - significance, at most `tolerance` of a row's
            decided labels are wrong. "per-label": for each label, the expected share of its
            positives called absent, and of its negatives called present, is at most its level.
        tolerance: The wrong labels allowed per row, for "joint".
        calibration_size: The share of rows that `fit` holds out to calibrate on.
        random_state: Seeds the split and an unseeded classifier.

    Attributes:
        label_names_: The name of each label.
    """

    estimator: Any = None
    guarantee: str = "joint"
    tolerance: int = 0
    calibration_size: float = 0.25
    random_state: Any = None

    def predict_verdicts(
        self, X: Any, significance: Any = 0.1, *, strata: Any = None, as_frame: bool = False
    ) -> Any:
        """(n, d) of 1 for present, 0 for absent and -1 for undecided.

        For "per-label", `significance` may also hold one level per label, in order or by name.
        With `as_frame`, a pandas data frame whose columns are the labels.
        """
        return self._labelled(ask(self, X, significance, strata), X, as_frame)

    def _kind(self) -> "Verdicts":
        self._require_choice("guarantee", "joint", "per-label")
        tolerance, n_labels = read_count(self.tolerance, "tolerance", 0), len(self.label_names_)
        if tolerance and self.guarantee != "joint":
            raise ValueError(f"tolerance={tolerance} applies only to guarantee='joint'.")
        if tolerance >= n_labels:
            raise ValueError(f"tolerance must be below the {n_labels} labels, got {tolerance}.")
        kind = JointVerdicts if self.guarantee == "joint" else LabelVerdicts
        return kind(self.label_names_, self.guarantee, tolerance)


@attrs.frozen(eq=False)
class Verdicts(AnswerKind):
    guarantee: str
    tolerance: int

    unit = "undecided labels"

    @property
    def settings(self) -> dict[str, Any]:
        return {"guarantee": self.guarantee, "tolerance": self.tolerance}

    def sizes(self, answer: Ints) -> tuple[Ints, Bools]:
        return super().sizes(answer < 0)

    def lines(self, answer: Ints) -> Iterator[list[list[Any]]]:
        return ([list(map(_WORDS.get, row))] for row in answer.tolist())

    def records(self, answer: Ints) -> Iterator[dict[str, Any]]:
        for row in answer:
            yield {word: list(compress(self.label_names, row == v)) for v, word in _WORDS.items()}


class JointVerdicts(Verdicts):
    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> Calibration:
        if_absent, if_present = _joint_errors(evidence.proba)
        errors = np.where(rows.Y, if_present, if_absent)
        worst = -1 - self.tolerance  # The largest error that is not forgiven.
        return Calibration.of(np.partition(errors, worst, axis=1)[:, worst], float32)

    def answer(self, evidence: Evidence, assignment: Assignment[Any], significance: Any) -> Ints:
        function = PValueFunction(assignment, np.ones(len(evidence)))
        limits = function.thresholds(read_level(significance), "their labels are all undecided")
        return _verdicts(*(errors <= limits[:, None] for errors in _joint_errors(evidence.proba)))

    def promises(self, answer: Ints, rows: Rows, significance: float) -> list[Promise]:
        failed = (answer == 1 - rows.Y).sum(axis=1) > self.tolerance
        return [Promise(1.0 * failed, significance, by_rank=True)]


class LabelVerdicts(Verdicts):
    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> LabelErrors:
        return LabelErrors.of(evidence.proba, rows.Y, float32)

    def answer(self, evidence: Evidence, assignment: Assignment[Any], significance: Any) -> Ints:
        levels = read_levels(significance, self.label_names)
        limits = np.array([own.thresholds(np.c_[levels]) for own in assignment.calibrators])
        if len(short := np.argwhere(limits == np.inf)):
            shortages = [
                f"{self.label_names[label]!r} is never called {_WORDS[1 - value]}"
                + ("" if assignment.strata[i] is None else f" in stratum {assignment.strata[i]!r}")
                + f": it has {assignment.calibrators[i].counts[label, value]} calibration "
                f"{_CLASSES[value]} and needs {rows_needed(levels[label])}"
                for i, label, value in short[:_SHORTAGES_SHOWN].tolist()
            ]
            more = len(short) - _SHORTAGES_SHOWN
            ending = f"; and {more} more like these." if more > 0 else "."
            warn("; ".join(shortages) + ending, GuaranteeWarning)
        proba, index = evidence.proba, assignment.index
        return _verdicts(proba <= limits[index, :, 0], 1 - proba <= limits[index, :, 1])

    def promises(self, answer: Ints, rows: Rows, significance: Any) -> list[Promise]:
        def promise(label: int, value: int) -> Promise:
            losses = np.where(rows.Y[:, label] == value, answer[:, label] == 1 - value, np.nan)
            about = f"{self.label_names[label]}, {_CLASSES[value]}"
            return Promise(losses, levels[label], True, lambda own: own.counts[label, value], about)

        levels = read_levels(significance, self.label_names)
        return [promise(label, value) for label in range(len(levels)) for value in (1, 0)]


def _verdicts(may_be_absent: Bools, may_be_present: Bools) -> Ints:
    return np.where(may_be_absent == may_be_present, -1, may_be_present.astype(np.int64))


def _joint_errors(proba: Floats) -> tuple[Floats, Floats]:
    """The errors if a label is absent and if it is present.

    None counts as less than 0.5, so the likelier value always conforms, and a looser level or
    tolerance never leaves more undecided.
    """
    return np.maximum(proba, 0.5), np.maximum(1 - proba, 0.5)
