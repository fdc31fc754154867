"""Fitting the parts that turn rows into scores: a classifier, a recalibrator and a measure."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import attrs
import numpy as np

from labelsure._data.sample import with_known_labels
from labelsure._plugins.components import make_component, option_of
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.progress import report
from labelsure._runtime.warning import warn
from labelsure._scoring.training import (
    Folds,
    Source,
    Training,
    fit_label_space,
    fit_measure,
    is_pretrained,
    training_evidence,
)
from labelsure._tables.shapes import Component

USUAL_FOLDS = 5


class Learnt(NamedTuple):
    source: Any  # A `Source`, or RAkEL's ensemble.
    # Of the training rows, and as wrong as it will be on new ones. It is worked out on first use.
    evidence: Callable[[], Evidence] | None = None
    measure: Component = None
    label_space: Component = None


@attrs.frozen(eq=False)
class Parts:
    """What an estimator's parameters ask to have fitted. None leaves a part out."""

    estimator: Component
    recalibrator: Component = None
    measure: Component = None
    label_space: Component = None
    cv: Folds = USUAL_FOLDS
    n_jobs: int | None = None
    has_members: bool = False
    needs_every_cell: bool = False

    @property
    def trains(self) -> bool:
        """Whether a classifier learns, or the members of an ensemble."""
        return self.has_members or not is_pretrained(self.estimator)

    @property
    def adjusts(self) -> bool:
        """Whether something learns from the classifier's probabilities."""
        if self.recalibrator is not None or self.measure is None:
            return self.recalibrator is not None
        kinds = ("measure", self.measure), ("label_space", self.label_space)
        return any(option_of(make_component(*own), "needs_rows", True) for own in kinds)

    @property
    def takes_sparse(self) -> bool:
        """Whether sparse scores stay sparse."""
        is_plain = self.recalibrator is None and self.measure is None
        return is_plain and not (self.has_members or self.needs_every_cell)


def learn(parts: Parts, training: Training, first: Learnt | None = None) -> Learnt:
    """`first` is what `learn_classifier` gave, if that is shared between several sets of parts."""
    # Everything quick to refuse comes before the classifier, which may take hours.
    measure = space = recalibrator = None
    if parts.measure is not None:
        training.usable_by("measure", measure := training.component("measure", parts.measure))
    if measure is not None or parts.label_space is not None:
        space = fit_label_space(parts.label_space, training)
    if measure is None and space and not training.may_cut(space):
        raise ValueError(
            "This model decides each label by itself, so the only label_space that it can keep to "
            "is a hierarchy. For other rules, use ConformalClassifier, or SelectiveClassifier with "
            "a measure."
        )
    if parts.recalibrator is not None:
        recalibrator = training.component("classifier", parts.recalibrator)
    source, evidence, *_ = first or learn_classifier(parts, training)
    assert evidence is not None
    if recalibrator is not None:
        report("training the recalibrator")
        raw = evidence()
        second = attrs.evolve(training, X=np.array(raw.proba), x_rows=None, weights=None)
        known = with_known_labels(second, "training") if is_pretrained(parts.estimator) else second
        source = attrs.evolve(source, recalibrator=Source.fit(recalibrator, known))
        spec = settled(recalibrator, source.recalibrator)
        own = training_evidence(spec, source.recalibrator, second, parts.cv, None)
        evidence = partial(attrs.evolve, raw, proba=lambda: own.proba)
    if measure is not None:
        report("fitting the measure")
        measure = fit_measure(measure, evidence, training)
    return Learnt(source, evidence, measure, space)


def learn_classifier(parts: Parts, training: Training) -> Learnt:
    if not parts.trains and parts.cv not in (None, USUAL_FOLDS):
        warn(
            f"cv={parts.cv!r} has no effect, since no classifier is trained. It needs an estimator "
            "that is neither frozen nor precomputed.",
            LabelsureWarning,
        )
    report("training the classifier")
    # Unlike a fold's, the whole fit says which rows and labels it can learn nothing from.
    known = with_known_labels(training, "training") if parts.trains else training
    source = Source.fit(parts.estimator, known)
    arguments = parts.estimator, source, training, parts.cv, parts.n_jobs
    return Learnt(source, cache(partial(training_evidence, *arguments)))


def settled(spec: Component, fitted: Source) -> Component:
    """The classifier to train on folds: with the choices that it made on all rows, if it says."""
    own = option_of(fitted.classifier, "settled")
    return own() if own else spec
