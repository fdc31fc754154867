"""The training rows, and the steps that learn from them."""

import copy
from collections.abc import Callable
from numbers import Integral
from typing import Any

import attrs
import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from labelsure._calibration.splits import folds
from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.containers import take_rows
from labelsure._contracts.evidence import Evidence
from labelsure._contracts.exceptions import LabelsureWarning, warn
from labelsure._contracts.stored import stored
from labelsure._estimators.classifier import fit_classifier
from labelsure._estimators.outputs import gives_absence, probabilities, require_binary_classes
from labelsure._inputs.feature_types import holds_words
from labelsure._inputs.pairing import column_names
from labelsure._inputs.probabilities import probability_columns, read_probabilities
from labelsure._inputs.rows import Rows
from labelsure._registry.components import make_component, seeded
from labelsure._registry.guards import plugin_copy
from labelsure._registry.kinds import PRECOMPUTED, TEXT_CLASSIFIER, Kind


@attrs.frozen(eq=False)
class Training(Rows):
    """Rows that components may learn from. The calibration rows are never among them."""

    seed: int

    def component(self, kind: Kind, spec: object) -> Any:
        return seeded(kind, make_component(kind, spec), self.seed)

    def can_split(self) -> bool:
        return bool(self.group_numbers.max() > 0)

    def folds(self, cv: Any) -> list[tuple[Ints, Ints]]:
        if isinstance(cv, Integral):
            return folds(self.group_numbers, int(cv), np.random.default_rng(self.seed))
        if getattr(cv := copy.copy(cv), "shuffle", False) and cv.random_state is None:
            cv.random_state = self.seed
        groups = self.groups and self.groups.index
        splits = list(cv.split(np.zeros((len(self.Y), 1)), self.Y, groups))
        if sorted(np.concatenate([unseen for _, unseen in splits])) != list(range(len(self.Y))):
            raise ValueError(f"cv must test each row once, as KFold does, and {cv!r} does not.")
        return splits


def read_cv(cv: Any) -> Any:
    if not (
        cv is None or hasattr(cv, "get_n_splits") or (isinstance(cv, Integral) and int(cv) > 1)
    ):
        raise ValueError(
            f"cv must be None or an integer of at least 2, or a splitter such as KFold, got {cv!r}."
        )
    return cv


def is_precomputed(estimator: object) -> bool:
    return isinstance(estimator, str) and estimator == PRECOMPUTED


def is_pretrained(estimator: object) -> bool:
    return is_precomputed(estimator) or isinstance(estimator, FrozenEstimator)


def has_pretrained_part(estimator: Any) -> bool:
    parts = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    return is_pretrained(estimator) or any(isinstance(part, FrozenEstimator) for part in parts)


def warn_of_lost_training(estimator: Any, training: Training) -> None:
    if is_pretrained(estimator) and training.weights is not None:
        warn("sample_weight is for training a classifier, and none is trained.", LabelsureWarning)
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    held = getattr(estimator, "__dict__", {})
    if any(name.endswith("_") and not name.startswith("_") for name in held):
        warn(
            f"This {type(estimator).__name__} is already trained, and a fresh copy is trained in "
            "its place. To use it as it is, wrap it in sklearn.frozen.FrozenEstimator.",
            LabelsureWarning,
        )


@stored("source", "classifier", "label_names", "columns", "inverted")
@attrs.frozen(eq=False)
class Source:
    """Where probabilities come from: a fitted classifier or, if it is None, X's `columns`."""

    classifier: Any
    label_names: tuple[str, ...]
    columns: tuple[str, ...] = ()
    inverted: bool = False

    @classmethod
    def fit(cls, estimator: object, training: Training) -> "Source":
        names = training.label_names
        if is_precomputed(estimator):
            return cls(None, names, probability_columns(column_names(training.X), names))
        if is_pretrained(estimator):
            require_binary_classes(frozen := make_component("classifier", estimator), names)
            some = take_rows(training.X, slice(100))
            return cls(frozen, names, inverted=gives_absence(frozen, some, len(names)))
        if estimator is None and holds_words(training.X):
            estimator = TEXT_CLASSIFIER
        template = training.component("classifier", estimator)
        return cls(fit_classifier(template, training.X, training.Y, names, training.weights), names)

    def proba(self, X: Any) -> Floats:
        if self.classifier is None:
            return read_probabilities(X, self.columns)
        proba = probabilities(self.classifier, X, len(self.label_names))
        return 1 - proba if self.inverted else proba

    def evidence(self, X: Any, n_jobs: int | None = None) -> Evidence:
        return Evidence(self.proba(X), X, self.label_names, self.classifier)


def out_of_fold(
    predict: Callable[[Training, Any], Floats], training: Training, cv: Any, n_jobs: int | None
) -> Floats:
    """`predict(other folds, X of this fold)` for each fold, put back in the order of the rows."""
    splits = training.folds(cv)
    parts = Parallel(n_jobs, prefer="threads")(
        delayed(predict)(training.take(seen), take_rows(training.X, unseen))
        for seen, unseen in splits
    )
    order = np.argsort(np.concatenate([unseen for _, unseen in splits]))
    return np.concatenate(parts)[order]


def training_evidence(
    estimator: object, source: Source, training: Training, cv: Any, n_jobs: int | None
) -> Evidence:
    """Evidence whose probabilities are as wrong as they will be on new rows."""

    def proba() -> Floats:
        if cv is None or is_pretrained(estimator) or not training.can_split():
            return source.proba(training.X)
        return out_of_fold(
            lambda seen, X: Source.fit(estimator, seen).proba(X), training, cv, n_jobs
        )

    return Evidence(
        proba, training.X, training.label_names, source.classifier, groups=training.group_numbers
    )


def fit_measure(spec: object, evidence: Evidence, training: Training) -> Any:
    measure = training.component("measure", spec)
    measure.fit(evidence, plugin_copy(training.Y))
    return measure
