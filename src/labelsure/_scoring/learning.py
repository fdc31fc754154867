"""Fitting the parts that turn rows into scores: a classifier, a recalibrator and a measure.

Each part learns from the one before it. A classifier is too sure of its own training rows, so the
later parts learn from out-of-fold probabilities, which are as wrong as those of new rows.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._data.sample import with_known_labels
from labelsure._plugins.components import make_component
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._plugins.optional import HasSettled, needs_features, needs_rows, offers
from labelsure._runtime.progress import report_step
from labelsure._runtime.warning import warn
from labelsure._scoring.scale_learning import learn_scale
from labelsure._scoring.source import EvidenceSource, ProbabilitySource, training_evidence
from labelsure._scoring.training import Folds, Training, fit_label_space, fit_measure, is_pretrained
from labelsure._tables.shapes import Component

# As in scikit-learn.
USUAL_FOLDS = 5


class Learnt(NamedTuple):
    """The fitted parts. Those that were not asked for are None."""

    source: EvidenceSource
    # Gives the out-of-fold evidence of the training rows, which is worked out on first use.
    evidence: Callable[[], Evidence] | None = None
    measure: Component = None
    label_space: Component = None

    @property
    def probability_source(self) -> ProbabilitySource:
        """The source, for callers that never meet RAkEL's ensemble."""
        assert isinstance(self.source, ProbabilitySource)
        return self.source


@attrs.frozen(eq=False)
class Parts:
    """What an estimator's parameters ask to have fitted. None leaves a part out."""

    estimator: Component
    recalibrator: Component = None
    measure: Component = None
    label_space: Component = None
    cv: Folds = USUAL_FOLDS
    n_jobs: int | None = None
    has_members: bool = False  # The estimator is an ensemble, whose members are always trained.
    needs_every_cell: bool = False  # It cannot work on sparse scores.
    takes_any_scale: bool = False  # Precomputed scores need not be probabilities.

    @property
    def trains(self) -> bool:
        """Whether a classifier learns, or the members of an ensemble."""
        return self.has_members or not is_pretrained(self.estimator)

    @property
    def learns_from_scores(self) -> bool:
        """Whether something learns from the classifier's probabilities."""
        if self.recalibrator is not None:
            return True
        if self.measure is None:
            return False
        if needs_rows(make_component("measure", self.measure)):
            return True
        return needs_rows(make_component("label_space", self.label_space))

    @property
    def may_use_features(self) -> bool:
        """Whether some part may read features. A measure that learns can do so without saying."""
        if self.has_members:
            return True
        if self.measure is not None:
            measure = make_component("measure", self.measure)
            if needs_rows(measure) or needs_features(measure):
                return True
        if self.recalibrator is None:
            return False
        return needs_features(make_component("classifier", self.recalibrator))

    @property
    def takes_sparse(self) -> bool:
        """Whether sparse scores stay sparse."""
        if self.has_members or self.needs_every_cell:
            return False
        return self.recalibrator is None and self.measure is None


def learn(parts: Parts, training: Training, classifier: Learnt | None = None) -> Learnt:
    """Fit all the parts on the training rows.

    `classifier` is what `learn_classifier` gave, if several sets of parts share one classifier.
    """
    # Everything quick to refuse comes before the classifier, which may take hours.
    measure = None
    if parts.measure is not None:
        measure = training.component("measure", parts.measure)
        training.usable_by("measure", measure)
    label_space = _learn_label_space(parts, training)
    recalibrator = None
    if parts.recalibrator is not None:
        recalibrator = training.component("classifier", parts.recalibrator)

    learnt = classifier or learn_classifier(parts, training)
    if recalibrator is not None:
        learnt = _learn_recalibrator(recalibrator, learnt, parts, training)
    assert learnt.evidence is not None
    if measure is not None:
        report_step("fitting the measure")
        measure = fit_measure(measure, learnt.evidence, training)
    return Learnt(learnt.source, learnt.evidence, measure, label_space)


def learn_classifier(parts: Parts, training: Training) -> Learnt:
    """Fit only the classifier. Its folds are trained if and when the evidence is asked for."""
    if not parts.trains and parts.cv not in (None, USUAL_FOLDS):
        warn(
            f"cv={parts.cv!r} has no effect, since no classifier is trained. It needs an estimator "
            "that is neither frozen nor precomputed.",
            LabelsureWarning,
        )
    report_step("training the classifier")
    rows = training
    if parts.trains:
        # Unlike a fold's, the whole fit says which rows and labels it can learn nothing from.
        rows = with_known_labels(training, "training")
    source = ProbabilitySource.fit(parts.estimator, rows)
    if parts.takes_any_scale and source.classifier is None:
        source = attrs.evolve(source, scale=learn_scale(training, source.columns))
    evidence = partial(training_evidence, parts.estimator, source, training, parts.cv, parts.n_jobs)
    return Learnt(source, cache(evidence))


def _learn_label_space(parts: Parts, training: Training) -> Component:
    """The fitted label space, or None if the model needs none."""
    if parts.measure is None and parts.label_space is None:
        return None
    label_space = fit_label_space(parts.label_space, training)
    if parts.measure is None and not training.allows_thresholds(label_space):
        raise ValueError(
            "This model decides each label by itself, so the only label_space that it can keep to "
            "is a hierarchy. For other rules, use ConformalClassifier, or SelectiveClassifier with "
            "a measure."
        )
    return label_space


def _learn_recalibrator(
    recalibrator: Component, classifier: Learnt, parts: Parts, training: Training
) -> Learnt:
    """Add a second classifier, whose features are the probabilities of the first."""
    report_step("training the recalibrator")
    assert classifier.evidence is not None
    raw_evidence = classifier.evidence()
    scored_rows = training.for_recalibrator(recalibrator, np.array(raw_evidence.proba))

    rows = scored_rows
    if is_pretrained(parts.estimator):
        # No fit of a classifier has yet said which rows and labels teach nothing.
        rows = with_known_labels(scored_rows, "training")
    fitted = ProbabilitySource.fit(recalibrator, rows)
    if needs_features(recalibrator):
        fitted = attrs.evolve(fitted, n_features=training.n_features)
    source = attrs.evolve(classifier.probability_source, recalibrator=fitted)

    # The recalibrator too is surer of its own rows than of new ones, so it has folds of its own.
    for_folds = settled(recalibrator, fitted)
    recalibrated = training_evidence(for_folds, fitted, scored_rows, parts.cv, n_jobs=None)
    evidence = partial(attrs.evolve, raw_evidence, proba=lambda: recalibrated.proba)
    return Learnt(source, evidence)


def settled(spec: Component, fitted: ProbabilitySource) -> Component:
    """The classifier to train on folds.

    One that tunes itself may offer a copy that keeps the choices made on all rows, which spares
    each fold the tuning. Otherwise it is `spec`.
    """
    if offers(fitted.classifier, HasSettled):
        return fitted.classifier.settled()
    return spec
