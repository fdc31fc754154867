"""The training rows, and the steps that learn from them."""

import copy
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import attrs
import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from labelsure._data.ancestry import Ancestry
from labelsure._data.pairing import column_names, probability_columns
from labelsure._data.probabilities import precision_of, read_probabilities
from labelsure._data.sample import Sample
from labelsure._data.splits import folds
from labelsure._data.tables import holds_words
from labelsure._plugins.components import describe, make_component, option_of, seeded
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._plugins.guards import plugin_copy
from labelsure._plugins.kinds import PRECOMPUTED, TEXT_CLASSIFIER, Kind
from labelsure._runtime.progress import report
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._scoring.classifier import (
    Averaged,
    fit_known_labels,
    gives_absence,
    probabilities,
    require_binary_classes,
)
from labelsure._scoring.search.space import Space
from labelsure._tables.cells import in_blocks, take_rows
from labelsure._tables.shapes import Cells, Component, Data, Floats, Ints

Folds: TypeAlias = Any  # Their number, a splitter of scikit-learn, or None for none.


@attrs.frozen(eq=False)
class Training(Sample):
    """Rows that components may learn from. The calibration rows are never among them."""

    seed: int = attrs.field(kw_only=True)

    @classmethod
    def of(cls, rows: Sample, seed: int) -> "Training":
        return cls(*attrs.astuple(rows, recurse=False), seed=seed)

    def usable_by(self, kind: Kind, component: Component) -> Ints:
        """The rows that it can learn from: partly known ones only if it offers to."""
        if kind != "aggregator" and not option_of(component, "needs_rows", True):
            return np.arange(0)
        takes_partial = kind == "measure" and option_of(component, "fit_known")
        most = len(self.label_names) - 1 if takes_partial else 0
        if not len(rows := np.flatnonzero(self.n_unknown(1) <= most)):
            raise ValueError(
                f"{describe(kind, component)} cannot learn from rows with unknown labels, and no "
                "training row is complete. Add complete rows, or use ConformalClassifier with its "
                "defaults."
            )
        return rows

    def component(self, kind: Kind, spec: object) -> Component:
        return seeded(kind, make_component(kind, spec), self.seed)

    def may_cut(self, label_space: Component) -> bool:
        """Whether cuts on single labels keep to this fitted space."""
        return bool(self.ancestry or Space(label_space).is_powerset)

    def can_split(self) -> bool:
        return bool(self.group_numbers.max() > 0)

    def folds(self, cv: Folds) -> list[tuple[Ints, Ints]]:
        if isinstance(cv, Integral):
            return folds(self.group_numbers, int(cv), np.random.default_rng(self.seed))
        if getattr(cv := copy.copy(cv), "shuffle", False) and cv.random_state is None:
            cv.random_state = self.seed
        groups = self.groups and self.groups.index
        splits = list(cv.split(np.zeros((len(self.Y), 1)), self.Y, groups))
        if sorted(np.concatenate([unseen for _, unseen in splits])) != list(range(len(self.Y))):
            raise ValueError(f"cv must test each row once, as KFold does, and {cv!r} does not.")
        return splits


def read_cv(cv: Folds) -> Folds:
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


def has_pretrained_part(estimator: Component) -> bool:
    parts = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    return is_pretrained(estimator) or any(isinstance(part, FrozenEstimator) for part in parts)


def warn_of_lost_training(estimator: Component, training: Training) -> None:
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


@stored(
    "source", "classifier", "label_names", "columns", "inverted", "recalibrator", "rounding",
    "ancestry", "whole",
)  # fmt: skip
@attrs.frozen(eq=False)
class Source:
    """Where probabilities come from: a fitted classifier or, if it is None, X's `columns`.

    A `recalibrator` is a second source, whose X is what the first one gives.
    """

    classifier: Component
    label_names: tuple[str, ...]
    columns: tuple[str, ...] = ()
    inverted: bool = False
    recalibrator: "Source | None" = None
    rounding: str | None = None  # The precision of precomputed calibration scores.
    ancestry: Ancestry | None = None
    whole: Component = None  # If `classifier` is the mean of the folds', the one fit to all rows.

    @classmethod
    def fit(cls, estimator: object, training: Training) -> "Source":
        names, ancestry = training.label_names, training.ancestry
        given = names[: ancestry.n_given] if ancestry else names
        if is_precomputed(estimator):
            columns = column_names(training.take(np.arange(1)).X)
            return cls(None, names, probability_columns(columns, given), ancestry=ancestry)
        if is_pretrained(estimator):
            require_binary_classes(frozen := make_component("classifier", estimator), given)
            some = training.take(np.arange(min(100, training.n_rows))).X
            inverted = gives_absence(frozen, some, len(given))
            return cls(frozen, names, given if ancestry else (), inverted, ancestry=ancestry)
        if estimator is None and holds_words(training.X):
            estimator = TEXT_CLASSIFIER
        template = training.component("classifier", estimator)
        return cls(fit_known_labels(template, training), names, ancestry=ancestry)

    def averaged(self, folds: Sequence["Source"]) -> "Source":
        """Answers by the mean of the models that calibrated. Another model's errors may differ."""
        second = self.recalibrator and self.recalibrator.averaged(
            [fold.recalibrator for fold in folds if fold.recalibrator]
        )
        if self.classifier is None or isinstance(self.classifier, FrozenEstimator):
            return attrs.evolve(self, recalibrator=second)
        mean = Averaged([fold.classifier for fold in folds], len(self.label_names))
        return attrs.evolve(self, classifier=mean, recalibrator=second, whole=self.classifier)

    def proba(self, X: Data) -> Cells:
        proba = self.raw_proba(X)
        return proba if self.recalibrator is None else in_blocks(self.recalibrator.proba, proba)

    def raw_proba(self, X: Data) -> Cells:
        """Before the recalibrator."""
        if self.classifier is None:
            proba = read_probabilities(X, self.columns, self.rounding)
        else:
            proba = probabilities(self.classifier, X, len(self.columns or self.label_names))
            proba = 1 - proba if self.inverted else proba
        return self.ancestry.coherent(proba) if self.ancestry else proba

    def as_precise_as(self, X: Data) -> "Source":
        return attrs.evolve(self, rounding=precision_of(X))

    def evidence(self, X: Data, n_jobs: int | None = None) -> Evidence:
        classifier = self.classifier if self.whole is None else self.whole
        return Evidence(self.proba(X), X, self.label_names, classifier)


def out_of_fold(
    predict: Callable[[Training, Data], Floats], training: Training, cv: Folds, n_jobs: int | None
) -> Floats:
    """`predict(other folds, X of this fold)` for each fold, put back in the order of the rows."""

    def of_fold(number: int, seen: Ints, unseen: Ints) -> Floats:
        report(f"training on fold {number} of {len(splits)}")
        return predict(training.take(seen), take_rows(training.X, unseen))

    splits = training.folds(cv)
    parts = Parallel(n_jobs, prefer="threads")(
        delayed(of_fold)(number, *split) for number, split in enumerate(splits, 1)
    )
    report("learning from out-of-fold probabilities")
    order = np.argsort(np.concatenate([unseen for _, unseen in splits]))
    return np.concatenate(parts)[order]


def training_evidence(
    estimator: object, source: Source, training: Training, cv: Folds, n_jobs: int | None
) -> Evidence:
    """Evidence whose probabilities are as wrong as they will be on new rows."""

    def proba() -> Floats:
        if cv is None or is_pretrained(estimator) or not training.can_split():
            return np.array(source.proba(training.X), dtype=np.float64)
        return out_of_fold(
            lambda seen, X: Source.fit(estimator, seen).proba(X), training, cv, n_jobs
        )

    return Evidence(
        proba, training.X, training.label_names, source.classifier, groups=training.group_numbers
    )


def fit_measure(spec: object, evidence: Callable[[], Evidence], training: Training) -> Component:
    """`evidence` gives that of all the training rows, and is called only if it is needed."""
    measure = training.component("measure", spec)
    if not option_of(measure, "needs_rows", True):
        nothing = np.empty((0, len(training.label_names)), dtype=np.int64)
        measure.fit(Evidence(nothing, None, training.label_names), nothing)
    elif training.unknown is None:
        measure.fit(evidence(), plugin_copy(training.Y))
    else:
        rows = training.usable_by("measure", measure)
        own, Y = evidence().take(rows), plugin_copy(training.Y[rows])
        if option_of(measure, "fit_known"):
            measure.fit_known(own, Y, ~training.unknown[rows])
        else:
            measure.fit(own, Y)
    return measure


def fit_label_space(spec: object, training: Training) -> Component:
    space = training.component("label_space", spec)
    is_used = (training.n_unknown(1) == 0) & option_of(space, "needs_rows", True)
    if hasattr(space, "labelsets"):  # With no complete row, it might list nothing.
        training.usable_by("label_space", space)
    # Beside sparse scores, only its hierarchy is used.
    Y = np.empty((0, training.Y.shape[1])) if sparse.issparse(training.Y) else training.Y[is_used]
    space.fit(plugin_copy(Y), training.label_names)
    Space(space).verify_names(training.label_names)
    return space
