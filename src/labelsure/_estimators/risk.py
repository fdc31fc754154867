"""One label-set per row, with its recall or its precision under control."""

from typing import Any

import attrs
import numpy as np

from labelsure._calibration.risks import PrecisionCurve, RecallCurve, predicted
from labelsure._calibration.scores import padded, rows_needed
from labelsure._calibration.strata import among
from labelsure._contracts.arrays import Ints
from labelsure._contracts.evidence import Evidence
from labelsure._contracts.problems import GuaranteeWarning, warn
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._inputs.numbers import read_level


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
        significance, proba = read_level(significance), self._read_batch(X).proba
        assignment = self._assign(strata, len(proba))
        if self.risk == "recall":
            found = [curve.threshold(significance) for curve in assignment.values]
            safe = -np.inf
            aim = f"a recall of {1 - significance:g}, which needs {rows_needed(significance)}"
            consequence = "calibration rows with a label: there are {}. Every label is predicted."
        else:
            confidence = read_level(self.confidence, "confidence")
            found = [curve.threshold(significance, confidence) for curve in assignment.values]
            safe = np.inf
            aim = f"a precision of {1 - significance:g} with confidence {confidence:g}"
            consequence = "on these calibration rows: there are {}. No label is predicted."
        parts = zip(assignment.strata, assignment.values, found, strict=True)
        if failed := {name: curve.n_rows for name, curve, threshold in parts if threshold is None}:
            warn(
                f"No threshold reaches {aim} {consequence.format(among(failed))}", GuaranteeWarning
            )
        thresholds = np.array([safe if threshold is None else threshold for threshold in found])
        labels = predicted(proba, thresholds[assignment.index, None])
        return self._labelled(labels.astype(np.int64), X, as_frame)

    def _calibration_settings(self) -> dict[str, Any]:
        self._require_choice("risk", "recall", "precision")
        read_level(self.confidence, "confidence")
        return {"risk": self.risk}

    def _summarise(self, batch: Evidence, Y: Ints, coarse: bool) -> Any:
        if self.risk == "recall":
            return RecallCurve.of(-padded(-batch.proba, coarse), Y)
        return PrecisionCurve.of(batch.proba, Y)

    def _no_calibration(self) -> Any:
        return self._summarise(Evidence(np.empty((0, 1))), np.empty((0, 1), dtype=np.int8), False)
