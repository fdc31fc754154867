"""What the estimators that answer label by label share."""

from collections.abc import Callable
from typing import Self

import attrs
import numpy as np

from labelsure._contracts.evidence import Evidence
from labelsure._estimators.access import evidence_of
from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.deciding import decide
from labelsure._inputs.rows import with_known_labels
from labelsure._runtime.progress import report
from labelsure._search.space import Space
from labelsure._tables.shapes import Cells, Component, Data
from labelsure._training.training import (
    Source,
    Training,
    fit_label_space,
    is_pretrained,
    settled,
    training_evidence,
)

_FOLDS = 5


def likelier_labels(proba: Cells) -> Cells:
    return decide(np.greater, proba, np.zeros(proba.shape[0], dtype=int), np.array([[0.5]]))


class LabelEstimator(CalibratedEstimator):
    # For a subclass whose own __init__ lacks them.
    recalibrator: Component = None
    guarantee: str | None = None
    per_label = False
    measure: Component = None
    label_space: Component = None

    def predict(self, X: Data, *, as_frame: bool = False) -> Data:
        """The (n, d) labels with a probability above 0.5. By itself, this carries no guarantee."""
        return self._labelled(likelier_labels(evidence_of(self, X)[1]), X, as_frame)

    def predict_proba(self, X: Data, *, as_frame: bool = False) -> Data:
        """The (n, d) probabilities that the answers use: after the recalibrator, if any."""
        return self._labelled(evidence_of(self, X)[1].astype(np.float64), X, as_frame)

    @property
    def classifier_(self) -> Component:
        """The fitted classifier, or None for precomputed probabilities."""
        return self.source_.classifier

    def _train(self, training: Training) -> Callable[[], Evidence] | None:
        if self.label_space is not None:
            self.label_space_ = fit_label_space(self.label_space, training)
            if not (training.ancestry or Space(self.label_space_).is_powerset):
                raise ValueError(
                    f"This {type(self).__name__} decides each label by itself, so the only "
                    "label_space that it can keep to is a hierarchy. For other rules, use "
                    "ConformalClassifier, or SelectiveClassifier with a measure."
                )
        evidence = self._train_source(training)
        return None if is_pretrained(self.estimator) and self.recalibrator is None else evidence

    def _train_source(self, training: Training) -> Callable[[], Evidence]:
        """Set `source_`. The result gives the out-of-fold evidence of the training rows."""
        if (recalibrator := self.recalibrator) is not None:
            recalibrator = training.component("classifier", recalibrator)
        super()._train(training)
        first = training_evidence(self.estimator, self.source_, training, _FOLDS, None)
        if recalibrator is None:
            return lambda: first
        second = attrs.evolve(training, X=np.array(first.proba), x_rows=None, weights=None)
        known = with_known_labels(second, "training") if is_pretrained(self.estimator) else second
        report("training the recalibrator")
        self.source_ = attrs.evolve(self.source_, recalibrator=Source.fit(recalibrator, known))
        recalibrator = settled(recalibrator, self.source_.recalibrator)
        own = training_evidence(recalibrator, self.source_.recalibrator, second, _FOLDS, None)
        return lambda: attrs.evolve(first, proba=lambda: own.proba)

    def _learners(self) -> list[str]:
        return super()._learners() + ["recalibrator"] * (self.recalibrator is not None)

    def _settled_by(self, whole: Self) -> Self:
        if second := whole.source_.recalibrator:
            self.recalibrator = settled(self.recalibrator, second)
        return self

    def _takes_sparse(self) -> bool:
        fitted = self.source_.recalibrator if hasattr(self, "source_") else self.recalibrator
        return fitted is None

    def _require_choice(self, parameter: str, *choices: str | None) -> None:
        if (value := getattr(self, parameter)) not in choices:
            raise ValueError(f"{parameter} must be one of {list(choices)}, got {value!r}.")
