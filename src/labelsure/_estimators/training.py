"""The training rows, and the steps that learn from them."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import attrs
import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed

from labelsure._calibration.splits import folds
from labelsure._contracts.arrays import Floats
from labelsure._contracts.containers import take_rows
from labelsure._contracts.evidence import Evidence
from labelsure._contracts.stored import stored
from labelsure._estimators.classifier import fit_classifier, probabilities
from labelsure._inputs.rows import Rows
from labelsure._inputs.tables import probability_columns, read_probabilities
from labelsure._registry.components import make_component, seeded
from labelsure._registry.guards import plugin_copy
from labelsure._registry.kinds import PRECOMPUTED, Kind


@attrs.frozen(eq=False)
class Training(Rows):
    """Rows that components may learn from. The calibration rows are never among them."""

    seed: int

    def component(self, kind: Kind, spec: object) -> Any:
        return seeded(kind, make_component(kind, spec), self.seed)

    def can_split(self) -> bool:
        return bool(self.group_numbers.max() > 0)


def read_cv(cv: Any) -> int | None:
    if cv is not None and (not isinstance(cv, Integral) or int(cv) < 2):
        raise ValueError(f"cv must be None or an integer of at least 2, got {cv!r}.")
    return None if cv is None else int(cv)


def is_precomputed(estimator: object) -> bool:
    return isinstance(estimator, str) and estimator == PRECOMPUTED


def is_pretrained(estimator: object) -> bool:
    return is_precomputed(estimator) or isinstance(estimator, FrozenEstimator)


def has_pretrained_part(estimator: Any) -> bool:
    parts = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    return is_pretrained(estimator) or any(isinstance(part, FrozenEstimator) for part in parts)


@stored("source", "classifier", "label_names", "columns")
@attrs.frozen(eq=False)
class Source:
    """Where probabilities come from: a fitted classifier or, if it is None, X's `columns`."""

    classifier: Any
    label_names: tuple[str, ...]
    columns: tuple[str, ...] = ()

    @classmethod
    def fit(cls, estimator: object, training: Training) -> "Source":
        names = training.label_names
        if is_precomputed(estimator):
            return cls(None, names, probability_columns(training.X, names))
        if is_pretrained(estimator):
            return cls(make_component("classifier", estimator), names)
        template = training.component("classifier", estimator)
        return cls(fit_classifier(template, training.X, training.Y), names)

    def proba(self, X: Any) -> Floats:
        if self.classifier is None:
            return read_probabilities(X, self.columns)
        return probabilities(self.classifier, X, len(self.label_names))

    def evidence(self, X: Any, n_jobs: int | None = None) -> Evidence:
        return Evidence(self.proba(X), X, self.label_names, self.classifier)


def out_of_fold(
    predict: Callable[[Training, Any], Floats], training: Training, cv: int, n_jobs: int | None
) -> Floats:
    """`predict(other folds, X of this fold)` for each fold, put back in the order of the rows."""
    splits = folds(training.group_numbers, cv, np.random.default_rng(training.seed))
    parts = Parallel(n_jobs, prefer="threads")(
        delayed(predict)(training.take(seen), take_rows(training.X, unseen))
        for seen, unseen in splits
    )
    order = np.argsort(np.concatenate([unseen for _, unseen in splits]))
    return np.concatenate(parts)[order]


def training_evidence(
    estimator: object, source: Source, training: Training, cv: int | None, n_jobs: int | None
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
