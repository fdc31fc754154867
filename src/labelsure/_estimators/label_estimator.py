"""What the estimators that answer label by label share."""

from typing import Any

import numpy as np

from labelsure._estimators.base import CalibratedEstimator


class LabelEstimator(CalibratedEstimator):
    def predict(self, X: Any, *, as_frame: bool = False) -> Any:
        """The (n, d) labels with a probability above 0.5. This carries no guarantee."""
        return self._labelled((self._evidence(X).proba > 0.5).astype(np.int64), X, as_frame)

    @property
    def classifier_(self) -> Any:
        """The fitted classifier, or None for precomputed probabilities."""
        return self.source_.classifier

    def _require_choice(self, parameter: str, *choices: str) -> None:
        if (value := getattr(self, parameter)) not in choices:
            raise ValueError(f"{parameter} must be one of {list(choices)}, got {value!r}.")
