"""Inductive conformal prediction over whole label-sets."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import attrs

from labelsure._contracts.evidence import Evidence
from labelsure._contracts.stored import stored
from labelsure._estimators.region_answers import RegionAnswers
from labelsure._estimators.region_estimator import RegionEstimator
from labelsure._estimators.training import Source, Training, fit_measure, read_cv, training_evidence
from labelsure._registry.kinds import KINDS
from labelsure._search.scorer import Scorer
from labelsure._search.walk import DEFAULT_BUDGET


@stored("regions", "measure_")
@attrs.define(slots=False, eq=False, repr=False)
class ConformalClassifier(RegionEstimator):
    """Regions of label-sets that hold the truth with probability at least 1 - significance.

    The guarantee is on average over calibration and test rows, and needs them to be exchangeable
    and new to the classifier.

    Args:
        estimator: A classifier, pipeline, `FrozenEstimator` or plugin name; None for a forest, or
            TF-IDF if X holds text; or "precomputed", so that X holds the probabilities.
        measure: A plugin name, an object, or a function of `(evidence, Y)`. None is the
            recommended measure, which may improve between releases.
        label_space: A plugin name or an object.
        calibration_size: The share of rows that `fit` holds out to calibrate on. With 0, call
            `calibrate` yourself.
        cv: The measure learns from out-of-fold probabilities over this many folds, or those of a
            splitter; None for in-sample ones. Ignored for a frozen or precomputed classifier.
        smoothing: Break ties at random, which makes coverage exact and answers unrepeatable.
        n_jobs: Threads for the folds and the search. It never changes a result.
        random_state: Seeds the splits, the smoothing and every unseeded component.
        search_budget: The steps that the pruned search may take per row.

    Attributes:
        label_names_: The name of each label.
        measure_: The fitted measure.
        label_space_: The fitted label space.
    """

    estimator: Any = None
    measure: Any = None
    label_space: Any = KINDS["label_space"].default
    calibration_size: float = 0.25
    cv: Any = 5
    smoothing: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    search_budget: int = DEFAULT_BUDGET
    missing_labels: str = "refuse"

    measure_: Any = attrs.field(init=False)

    @property
    def classifier_(self) -> Any:
        """The fitted classifier, or None for precomputed probabilities."""
        return self.source_.classifier

    def _train(self, training: Training) -> bool:
        # Everything quick to refuse comes before the classifier, which may take hours.
        cv, measure = read_cv(self.cv), training.component("measure", self.measure)
        self._fit_label_space(training)
        training.usable_by("measure", measure)
        self.source_, evidence = self._train_source(training, cv)
        self.measure_ = fit_measure(measure, evidence, training)
        return True

    def _train_source(self, training: Training, cv: Any) -> tuple[Source, Callable[[], Evidence]]:
        source = Source.fit_and_report(self.estimator, training)
        return source, cache(
            partial(training_evidence, self.estimator, source, training, cv, self.n_jobs)
        )

    def _kind(self) -> RegionAnswers:
        return self._scored_by(Scorer(self.measure_))
