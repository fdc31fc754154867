"""What the estimators that answer label by label share."""

import numpy as np

from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._estimators.thresholds import likelier_labels
from labelsure._scoring.doubts import BestLabelsets
from labelsure._scoring.learning import Parts
from labelsure._tables.shapes import Component, Data


class LabelEstimator(CalibratedEstimator):
    def predict(self, X: Data, *, as_frame: bool = False) -> Data:
        """The (n, d) labels with a probability above 0.5. By itself, this carries no guarantee."""
        model = calibrated(self)
        proba = model.proba(X, model.whole_evidence(X, "predict"))
        return self._labelled(likelier_labels(proba), X, as_frame)

    def predict_proba(self, X: Data, *, as_frame: bool = False) -> Data:
        """The (n, d) probabilities that the answers use: after the recalibrator, if any."""
        model = calibrated(self)
        proba = model.proba(X, model.whole_evidence(X, "predict_proba"))
        return self._labelled(proba.astype(np.float64), X, as_frame)

    @property
    def classifier_(self) -> Component:
        """The fitted classifier, or None for precomputed probabilities."""
        return self.source_.classifier

    def _parts(self) -> Parts:
        measure = getattr(self, "measure", None)
        return Parts(self.estimator, self.recalibrator, measure, self.label_space)

    def _best(self) -> BestLabelsets | None:
        """The search for each row's best label-sets, or None if there is no measure."""
        if not hasattr(self, "measure_"):
            return None
        return BestLabelsets.of(self.measure_, self.label_space_)

    def _require_choice(self, parameter: str, *choices: str | None) -> None:
        value = getattr(self, parameter)
        if value not in choices:
            raise ValueError(f"{parameter} must be one of {list(choices)}, got {value!r}.")
