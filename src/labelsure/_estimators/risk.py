"""One label-set per row, with its recall or its precision under control."""

from typing import Any

import attrs
import numpy as np

from labelsure._calibration.risks import PrecisionCurve, RecallCurve, predicted
from labelsure._calibration.scores import rows_needed, with_float32_margin
from labelsure._calibration.strata import Assignment, among
from labelsure._contracts.arrays import Ints
from labelsure._contracts.evidence import Evidence
from labelsure._contracts.exceptions import GuaranteeWarning, warn
from labelsure._contracts.stored import stored
from labelsure._estimators.answers import AnswerKind, Promise
from labelsure._estimators.base import ask
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._inputs.numbers import read_level
from labelsure._inputs.rows import Rows


@stored("risk")
@attrs.define(slots=False, eq=False, repr=False)
class RiskController(LabelEstimator):
    """The labels whose probability passes a threshold, calibrated for recall or for precision.

    Args:
        estimator: As in `ConformalClassifier`.
        risk: "recall": the expected recall, over rows that have a label, is at least
            1 - significance. "precision": with probability `confidence` over the calibration
            rows, the mean precision, over rows with a predicted label, is at least that.
        confidence: For "precision".
        calibration_size: The share of rows that `fit` holds out to calibrate on.
        random_state: Seeds the split and an unseeded classifier.

    Attributes:
        label_names_: The name of each label.
    """

    estimator: Any = None
    risk: str = "recall"
    confidence: float = 0.9
    calibration_size: float = 0.25
    random_state: Any = None

    def predict_labels(
        self, X: Any, significance: float = 0.1, *, strata: Any = None, as_frame: bool = False
    ) -> Any:
        """(n, d) of 0 and 1.

        If no threshold reaches the target, a warning says so, and the answer is the safe one:
        every label for recall, and none for precision.
        """
        return self._labelled(ask(self, X, significance, strata), X, as_frame)

    def _kind(self) -> "ControlledLabels":
        self._require_choice("risk", "recall", "precision")
        confidence = read_level(self.confidence, "confidence")
        return ControlledLabels(self.label_names_, self.risk, confidence)


@attrs.frozen(eq=False)
class ControlledLabels(AnswerKind):
    measure: str
    confidence: float

    @property
    def settings(self) -> dict[str, Any]:
        return {"risk": self.measure}

    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> Any:
        if self.measure == "recall":
            return RecallCurve.of(-with_float32_margin(-evidence.proba, float32), rows.Y)
        return PrecisionCurve.of(evidence.proba, rows.Y)

    def answer(self, evidence: Evidence, assignment: Assignment[Any], significance: Any) -> Ints:
        significance, curves = read_level(significance), assignment.calibrators
        if self.measure == "recall":
            found = [curve.threshold(significance) for curve in curves]
            safe = -np.inf
            aim = f"a recall of {1 - significance:g}, which needs {rows_needed(significance)}"
            consequence = "calibration rows with a label: there are {}. Every label is predicted."
        else:
            found = [curve.threshold(significance, self.confidence) for curve in curves]
            safe = np.inf
            aim = f"a precision of {1 - significance:g} with confidence {self.confidence:g}"
            consequence = "on these calibration rows: there are {}. No label is predicted."
        parts = zip(assignment.strata, curves, found, strict=True)
        if failed := {name: curve.n_rows for name, curve, threshold in parts if threshold is None}:
            warn(
                f"No threshold reaches {aim} {consequence.format(among(failed))}", GuaranteeWarning
            )
        thresholds = np.array([safe if threshold is None else threshold for threshold in found])
        return predicted(evidence.proba, thresholds[assignment.index, None]).astype(np.int64)

    def promises(self, answer: Ints, rows: Rows, significance: float) -> list[Promise]:
        totals = (rows.Y if self.measure == "recall" else answer).sum(axis=1)
        shares = (answer * rows.Y).sum(axis=1) / np.where(totals, totals, np.nan)
        return [Promise(1 - shares, significance)]
