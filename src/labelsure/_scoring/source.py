"""Where the probabilities come from: a classifier, or the scores that the user gives."""

from collections.abc import Sequence
from typing import Protocol

import attrs
import numpy as np
from sklearn.frozen import FrozenEstimator

from labelsure._data.ancestry import Ancestry
from labelsure._data.embeddings import parted, with_gaps_zeroed
from labelsure._data.pairing import column_names, probability_columns
from labelsure._data.tables import holds_words
from labelsure._plugins.components import make_component
from labelsure._plugins.evidence import AnyEvidence, Evidence
from labelsure._plugins.kinds import TEXT_CLASSIFIER
from labelsure._runtime.stored import stored
from labelsure._scoring.classifier import (
    Averaged,
    fit_known_labels,
    gives_absence,
    probabilities,
    require_binary_classes,
)
from labelsure._scoring.score_scale import Probabilities, Scale
from labelsure._scoring.training import Folds, Training, is_precomputed, is_pretrained, out_of_fold
from labelsure._tables.cells import in_blocks, row_blocks
from labelsure._tables.shapes import Cells, Component, Data, Floats

# Enough rows to tell whether a trained classifier's probabilities run against its predictions.
_ROWS_TO_PROBE = 100


class EvidenceSource(Protocol):
    """What a fitted model asks about rows: a `ProbabilitySource`, or RAkEL's ensemble."""

    @property
    def rounding(self) -> str | None: ...

    @property
    def n_features(self) -> int | None: ...

    def evidence(self, X: Data, n_jobs: int | None = None) -> AnyEvidence: ...

    def proba(self, X: Data) -> Cells: ...

    def raw_proba(self, X: Data) -> Cells: ...

    def face_values(self, X: Data) -> Cells: ...

    def as_precise_as(self, X: Data) -> "EvidenceSource": ...


@stored(
    "source", "classifier", "label_names", "columns", "inverted", "recalibrator", "rounding",
    "ancestry", "whole", "n_features", "scale",
)  # fmt: skip
@attrs.frozen(eq=False)
class ProbabilitySource:
    """Where probabilities come from: a fitted classifier or, if it is None, X's `columns`."""

    classifier: Component
    label_names: tuple[str, ...]
    # The columns of scores in X, or those of a frozen classifier to which a hierarchy adds labels.
    columns: tuple[str, ...] = ()
    inverted: bool = False  # The classifier gives the probability that a label is absent.
    recalibrator: "ProbabilitySource | None" = (
        None  # A second source, whose X is what this one gives.
    )
    rounding: str | None = None  # The precision of precomputed calibration scores.
    ancestry: Ancestry | None = None
    whole: Component = None  # If `classifier` is the mean of the folds', the one fit to all rows.
    # The width of the features that it takes beside scores, in an `Evidence`. None takes none.
    n_features: int | None = None
    scale: Scale = attrs.Factory(Probabilities)  # That of precomputed scores.

    @classmethod
    def fit(cls, estimator: object, training: Training) -> "ProbabilitySource":
        """Train the estimator or, if it is precomputed or frozen, learn how to read it."""
        names = training.label_names
        ancestry = training.ancestry
        # A hierarchy may add ancestors, for which a model from elsewhere has no scores.
        given_names = names[: ancestry.n_given] if ancestry else names

        if is_precomputed(estimator):
            first_row = training.take(np.arange(1)).X
            columns = probability_columns(column_names(first_row), given_names)
            return cls(None, names, columns, ancestry=ancestry, n_features=training.n_features)

        if is_pretrained(estimator):
            frozen = make_component("classifier", estimator)
            require_binary_classes(frozen, given_names)
            first_rows = training.take(np.arange(min(_ROWS_TO_PROBE, training.n_rows))).X
            inverted = gives_absence(frozen, first_rows, len(given_names))
            columns = given_names if ancestry else ()
            return cls(frozen, names, columns, inverted, ancestry=ancestry)

        if estimator is None and holds_words(training.X):
            estimator = TEXT_CLASSIFIER
        template = training.component("classifier", estimator)
        return cls(fit_known_labels(template, training), names, ancestry=ancestry)

    def averaged(self, folds: Sequence["ProbabilitySource"]) -> "ProbabilitySource":
        """The source that answers by the mean of the folds' models.

        Those are the models that calibrated. One trained on all rows may err differently.
        """
        recalibrator = None
        if self.recalibrator is not None:
            of_folds = [fold.recalibrator for fold in folds if fold.recalibrator]
            recalibrator = self.recalibrator.averaged(of_folds)
        if self.classifier is None or isinstance(self.classifier, FrozenEstimator):
            return attrs.evolve(self, recalibrator=recalibrator)
        mean = Averaged([fold.classifier for fold in folds], len(self.label_names))
        return attrs.evolve(self, classifier=mean, recalibrator=recalibrator, whole=self.classifier)

    def proba(self, X: Data) -> Cells:
        """The (rows, labels) probabilities."""
        proba = self.raw_proba(X)
        if self.recalibrator is None:
            return proba
        if self.recalibrator.n_features is None:
            return in_blocks(self.recalibrator.proba, proba)

        features = with_gaps_zeroed(parted(X).features)
        evidence = Evidence(proba, None, self.label_names, features=features)
        blocks = row_blocks(proba, least_width=self.recalibrator.n_features)
        return np.concatenate([self.recalibrator.proba(evidence.take(rows)) for rows in blocks])

    def raw_proba(self, X: Data) -> Cells:
        """The probabilities before the recalibrator."""
        if self.classifier is None:
            proba = self.scale.proba(parted(X).scores, self.columns, self.rounding)
        else:
            n_outputs = len(self.columns or self.label_names)
            proba = probabilities(self.classifier, X, n_outputs)
            if self.inverted:
                proba = 1 - proba
        if self.ancestry:
            return self.ancestry.coherent(proba)
        return proba

    def face_values(self, X: Data) -> Cells:
        """For precomputed scores, `raw_proba` without anything that was learnt from labels."""
        values = self.scale.face_values(parted(X).scores, self.columns, self.rounding)
        if self.ancestry:
            return self.ancestry.coherent(values)
        return values

    def as_precise_as(self, X: Data) -> "ProbabilitySource":
        """The source that expects later scores to have the precision and the range of these."""
        scale = self.scale.covering(X)
        return attrs.evolve(self, rounding=scale.precision_of(X), scale=scale)

    def evidence(self, X: Data, n_jobs: int | None = None) -> Evidence:
        """What a measure reads about these rows. Only an ensemble has a use for `n_jobs`."""
        classifier = self.classifier if self.whole is None else self.whole
        scores, features = parted(X)
        if features is not None:
            features = with_gaps_zeroed(features)
        return Evidence(self.proba(X), scores, self.label_names, classifier, features=features)


def training_evidence(
    estimator: object, source: ProbabilitySource, training: Training, cv: Folds, n_jobs: int | None
) -> Evidence:
    """The training rows' evidence, with probabilities as wrong as they will be on new rows.

    The folds are trained only if something reads the probabilities.
    """

    def train_and_predict(seen: Training, X: Data) -> Floats:
        proba: Floats = ProbabilitySource.fit(estimator, seen).proba(X)
        return proba

    def proba() -> Floats:
        if cv is None or is_pretrained(estimator) or not training.can_split():
            return np.array(source.proba(training.X), dtype=np.float64)
        return out_of_fold(train_and_predict, training, training.X, cv, n_jobs)

    return Evidence(
        proba,
        training.X,
        training.label_names,
        source.classifier,
        groups=training.group_numbers,
        features=training.features,
    )
