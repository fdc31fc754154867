"""The training rows, and the steps that learn from them."""

import copy
from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeAlias

import attrs
import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import delayed

from labelsure._data.sample import Sample
from labelsure._data.splits import folds
from labelsure._plugins.components import describe, make_component, seeded
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._plugins.guards import labels_for_plugin
from labelsure._plugins.kinds import PRECOMPUTED, Kind
from labelsure._plugins.optional import (
    HasFitKnown,
    needs_features,
    needs_rows,
    offers,
    require_features,
)
from labelsure._runtime.progress import report_step
from labelsure._runtime.threads import run_side_by_side
from labelsure._runtime.warning import warn
from labelsure._scoring.search.space import Space
from labelsure._tables.cells import take_rows
from labelsure._tables.shapes import Component, Data, Floats, Ints

Folds: TypeAlias = Any  # Their number, a splitter of scikit-learn, or None for none.


@attrs.frozen(eq=False)
class Training(Sample):
    """Rows that components may learn from. The calibration rows are never among them."""

    seed: int = attrs.field(kw_only=True)

    @classmethod
    def of(cls, rows: Sample, seed: int) -> "Training":
        return cls(*attrs.astuple(rows, recurse=False), seed=seed)

    def usable_by(self, kind: Kind, component: Component) -> Ints:
        """The rows that a component can learn from. It is refused if it needs some and has none.

        Partly known rows are usable only by a measure that offers `fit_known`.
        """
        if kind != "aggregator" and not needs_rows(component):
            return np.arange(0)
        most_unknown = 0
        if kind == "measure" and offers(component, HasFitKnown):
            most_unknown = len(self.label_names) - 1
        rows = np.flatnonzero(self.n_unknown(1) <= most_unknown)
        if len(rows) == 0:
            raise ValueError(
                f"{describe(kind, component)} cannot learn from rows with unknown labels, and no "
                "training row is complete. Add complete rows, or use ConformalClassifier with its "
                "defaults."
            )
        return rows

    def component(self, kind: Kind, spec: object) -> Component:
        """A fresh, unfitted component, with this training's seed if it has none."""
        component = make_component(kind, spec)
        require_features(kind, component, self.n_features is not None)
        return seeded(kind, component, self.seed)

    def for_recalibrator(self, recalibrator: Component, proba: Floats) -> "Training":
        """These rows with the X that it takes: their probabilities, with features if it says so."""
        X: Data = proba
        features = None
        if needs_features(recalibrator):
            features = self.features
            X = Evidence(
                proba, None, self.label_names, groups=self.group_numbers, features=features
            )
        return attrs.evolve(self, X=X, x_rows=None, weights=None, features=features)

    def allows_thresholds(self, label_space: Component) -> bool:
        """Whether thresholds on single labels always give a label-set of this fitted space."""
        return bool(self.ancestry or Space(label_space).is_powerset)

    def can_split(self) -> bool:
        """Whether there are at least two groups, or two rows if there are no groups."""
        return bool(self.group_numbers.max() > 0)

    def folds(self, cv: Folds) -> list[tuple[Ints, Ints]]:
        """For each fold, the rows to train on and the rows held out. Each row is held out once."""
        if isinstance(cv, Integral):
            return folds(self.group_numbers, int(cv), np.random.default_rng(self.seed))

        splitter = copy.copy(cv)
        if getattr(splitter, "shuffle", False) and splitter.random_state is None:
            splitter.random_state = self.seed
        n_rows = len(self.Y)
        groups = self.groups.index if self.groups else None
        splits = list(splitter.split(np.zeros((n_rows, 1)), self.Y, groups))

        held_out = np.concatenate([unseen for _, unseen in splits])
        if sorted(held_out) != list(range(n_rows)):
            raise ValueError(
                f"cv must test each row once, as KFold does, and {splitter!r} does not."
            )
        return splits


def read_cv(cv: Folds) -> Folds:
    """The parameter `cv`, once it is checked."""
    is_splitter = hasattr(cv, "get_n_splits")
    is_count = isinstance(cv, Integral) and int(cv) > 1
    if cv is None or is_splitter or is_count:
        return cv
    raise ValueError(
        f"cv must be None or an integer of at least 2, or a splitter such as KFold, got {cv!r}."
    )


def is_precomputed(estimator: object) -> bool:
    return isinstance(estimator, str) and estimator == PRECOMPUTED


def is_pretrained(estimator: object) -> bool:
    return is_precomputed(estimator) or isinstance(estimator, FrozenEstimator)


def has_pretrained_part(estimator: Component) -> bool:
    """Whether the estimator, or any step inside it, was trained elsewhere."""
    if is_pretrained(estimator):
        return True
    if not hasattr(estimator, "get_params"):
        return False
    parts = estimator.get_params().values()
    return any(isinstance(part, FrozenEstimator) for part in parts)


def warn_of_lost_training(estimator: Component, training: Training) -> None:
    """Warn of weights that nothing will use, and of a trained estimator that is trained again."""
    if is_pretrained(estimator) and training.weights is not None:
        warn("sample_weight is for training a classifier, and none is trained.", LabelsureWarning)

    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    # By scikit-learn's convention, only fitted attributes end with an underscore.
    attributes = getattr(estimator, "__dict__", {})
    if any(name.endswith("_") and not name.startswith("_") for name in attributes):
        warn(
            f"This {type(estimator).__name__} is already trained, and a fresh copy is trained in "
            "its place. To use it as it is, wrap it in sklearn.frozen.FrozenEstimator.",
            LabelsureWarning,
        )


def out_of_fold(
    predict: Callable[[Training, Data], Floats],
    training: Training,
    X: Data,
    cv: Folds,
    n_jobs: int | None,
) -> Floats:
    """`predict(other folds, X of this fold)` for each fold, put back in the order of the rows."""
    splits = training.folds(cv)

    def predict_fold(number: int, seen: Ints, unseen: Ints) -> Floats:
        report_step(f"training on fold {number} of {len(splits)}")
        return predict(training.take(seen), take_rows(X, unseen))

    tasks = (delayed(predict_fold)(number, *split) for number, split in enumerate(splits, 1))
    predictions = run_side_by_side(tasks, n_jobs, prefer="threads")
    report_step("learning from out-of-fold probabilities")
    held_out = np.concatenate([unseen for _, unseen in splits])
    return np.concatenate(predictions)[np.argsort(held_out)]


def fit_measure(spec: object, evidence: Callable[[], Evidence], training: Training) -> Component:
    """The fitted measure. `evidence` gives that of all training rows, and is called if needed."""
    measure = training.component("measure", spec)
    if not needs_rows(measure):
        no_rows = np.empty((0, len(training.label_names)), dtype=np.int64)
        no_features = None if training.n_features is None else np.empty((0, training.n_features))
        measure.fit(Evidence(no_rows, None, training.label_names, features=no_features), no_rows)
        return measure
    if training.unknown is None:
        measure.fit(evidence(), labels_for_plugin(training.Y))
        return measure

    rows = training.usable_by("measure", measure)
    usable_evidence = evidence().take(rows)
    Y = labels_for_plugin(training.Y[rows])
    if offers(measure, HasFitKnown):
        measure.fit_known(usable_evidence, Y, ~training.unknown[rows])
    else:
        measure.fit(usable_evidence, Y)
    return measure


def fit_label_space(spec: object, training: Training) -> Component:
    """The fitted label space. It learns only from rows whose labels are all known."""
    label_space = training.component("label_space", spec)
    if Space(label_space).lists_itself:
        # With no complete row, it might list nothing.
        training.usable_by("label_space", label_space)

    if sparse.issparse(training.Y):
        # Beside sparse scores, only the space's hierarchy is used.
        Y = np.empty((0, training.Y.shape[1]))
    else:
        is_complete = training.n_unknown(1) == 0
        Y = training.Y[is_complete & needs_rows(label_space)]
    label_space.fit(labels_for_plugin(Y), training.label_names)
    Space(label_space).verify_names(training.label_names)
    return label_space
