"""Present, absent or undecided for each label."""

from typing import Any

import attrs
import numpy as np

from labelsure._calibration.judge import Judge
from labelsure._calibration.scores import Calibration, padded, rows_needed
from labelsure._calibration.strata import Assignment
from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.evidence import Evidence
from labelsure._contracts.problems import GuaranteeWarning, warn
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._inputs.numbers import read_count, read_level, read_levels

_SHORTAGES_SHOWN = 5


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
        proba = self._read_batch(X).proba
        assignment = self._assign(strata, len(proba))
        if self.guarantee == "joint":
            judge = Judge(assignment, np.ones(len(proba)))
            limits = judge.thresholds(read_level(significance), "their labels are all undecided")
            may_be_absent, may_be_present = (e <= limits[:, None] for e in _joint_errors(proba))
        else:
            limits = self._label_thresholds(
                assignment, read_levels(significance, self.label_names_)
            )
            may_be_absent = proba <= limits[assignment.index, :, 0]
            may_be_present = 1 - proba <= limits[assignment.index, :, 1]
        verdicts = np.where(may_be_absent == may_be_present, -1, may_be_present.astype(np.int64))
        return self._labelled(verdicts, X, as_frame)

    def _label_thresholds(self, assignment: Assignment[Any], levels: list[float]) -> Floats:
        """(strata, d, 2): the largest error with which absence, and presence, conforms."""
        limits, shortages = np.empty((len(assignment.strata), len(levels), 2)), []
        for i, label, value in np.ndindex(limits.shape):
            calibration, level = assignment.values[i][label][value], levels[label]
            limits[i, label, value] = calibration.thresholds(level, np.ones(1))[0]
            if calibration.lowest_level > level:
                stratum = assignment.strata[i]
                shortages.append(
                    f"{self.label_names_[label]!r} is never called {('present', 'absent')[value]}"
                    + ("" if stratum is None else f" in stratum {stratum!r}")
                    + f": it has {len(calibration.scores)} calibration "
                    f"{('negatives', 'positives')[value]} and needs {rows_needed(level)}"
                )
        if shortages:
            more = len(shortages) - _SHORTAGES_SHOWN
            ending = f"; and {more} more like these." if more > 0 else "."
            warn("; ".join(shortages[:_SHORTAGES_SHOWN]) + ending, GuaranteeWarning)
        return limits

    def _calibration_settings(self) -> dict[str, Any]:
        self._require_choice("guarantee", "joint", "per-label")
        tolerance, n_labels = read_count(self.tolerance, "tolerance", 0), len(self.label_names_)
        if tolerance and self.guarantee != "joint":
            raise ValueError(f"tolerance={tolerance} applies only to guarantee='joint'.")
        if tolerance >= n_labels:
            raise ValueError(f"tolerance must be below the {n_labels} labels, got {tolerance}.")
        return {"guarantee": self.guarantee, "tolerance": tolerance}

    def _summarise(self, batch: Evidence, Y: Ints, coarse: bool) -> Any:
        if self.guarantee == "joint":
            if_absent, if_present = _joint_errors(batch.proba)
            errors = padded(np.where(Y, if_present, if_absent), coarse)
            worst = -1 - self.tolerance  # The largest error that is not forgiven.
            return Calibration(np.partition(errors, worst, axis=1)[:, worst])
        columns = zip(padded(np.abs(Y - batch.proba), coarse).T, Y.T, strict=True)
        return [[Calibration(errors[y == value]) for value in (0, 1)] for errors, y in columns]

    def _no_calibration(self) -> Any:
        empty = Calibration(np.empty(0))
        return empty if self.guarantee == "joint" else [[empty, empty]] * len(self.label_names_)


def _joint_errors(proba: Floats) -> tuple[Floats, Floats]:
    """The errors if a label is absent and if it is present.

    None counts as less than 0.5, so the likelier value always conforms, and a looser level or
    tolerance never leaves more undecided.
    """
    return np.maximum(proba, 0.5), np.maximum(1 - proba, 0.5)
