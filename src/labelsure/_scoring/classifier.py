"""Fitting any classifier to many labels, and reading its output as (rows, labels) probabilities."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from labelsure._data.pairing import loosely, order_by_name, quoted_names
from labelsure._data.probabilities import ROUNDING
from labelsure._data.sample import Sample
from labelsure._data.tables import numbered, plain
from labelsure._plugins.components import describe
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.guards import checked_numbers, labels_for_plugin
from labelsure._plugins.optional import (
    HasDecisionFunction,
    HasFitKnown,
    HasOnnxProba,
    OnnxGraph,
    offers,
)
from labelsure._runtime.stored import stored
from labelsure._tables.cells import count_rows, take_rows
from labelsure._tables.shapes import Component, Data, Floats, Ints

# What classifiers raise when they are given several labels, or one that never varies.
_REFUSALS = (ValueError, NotImplementedError, IndexError, AttributeError)
# Names of classes, as `loosely` writes them, whose meaning is beyond doubt.
_PRESENT = {"1", "1_0", "true", "yes", "t", "y", "positive", "present"}
_ABSENT = {"0", "0_0", "false", "no", "f", "n", "negative", "absent"}
# The probability of a label that is known in no training row.
_UNINFORMED = 0.5


@stored("columnwise", "classifiers", "columns", "constants")
@attrs.frozen(eq=False)
class Columnwise:
    """Stands in for a classifier that cannot take all labels at once.

    `classifiers[i]` predicts the labels `columns[i]`. The others never varied in training, and
    keep their value in `constants`.
    """

    classifiers: list[Component]
    columns: list[list[int]]
    constants: Floats

    def predict_proba(self, X: Data) -> Floats:
        proba = np.tile(self.constants, (count_rows(X), 1))
        for classifier, columns in zip(self.classifiers, self.columns, strict=True):
            proba[:, columns] = probabilities(classifier, X, len(columns))
        return proba


@stored("averaged", "classifiers", "n_labels")
@attrs.frozen(eq=False)
class Averaged:
    """The mean of the classifiers that the folds trained."""

    classifiers: list[Component]
    n_labels: int

    def predict_proba(self, X: Data) -> Floats:
        total = sum(probabilities(member, X, self.n_labels) for member in self.classifiers)
        return np.asarray(total / len(self.classifiers))

    @property
    def onnx_proba(self) -> Callable[..., str] | None:
        """The method of `HasOnnxProba`, which the mean offers only if all its members do."""
        members = [member for member in self.classifiers if offers(member, HasOnnxProba)]
        if len(members) < len(self.classifiers):
            return None

        def add_mean(graph: OnnxGraph, *inputs: str) -> str:
            outputs = [member.onnx_proba(graph, *inputs) for member in members]
            return graph.op("Div", graph.op("Sum", *outputs), float(len(members)))

        return add_mean


# Fitting.


def fit_known_labels(template: Component, rows: Sample) -> Component:
    """A fitted copy of the classifier, in which each label learns from the rows that know it."""
    if rows.unknown is None:
        return fit_classifier(template, rows.X, rows.Y, rows.label_names, rows.weights)
    if offers(template, HasFitKnown) and rows.weights is None:
        classifier: HasFitKnown = clone(template, safe=False)
        classifier.fit_known(rows.X, labels_for_plugin(rows.Y), ~rows.unknown)
        return classifier

    # Labels that are unknown in the same rows learn together.
    patterns, pattern_of_label = np.unique(rows.unknown, axis=1, return_inverse=True)
    classifiers = []
    columns = []
    for pattern in np.flatnonzero(~patterns.all(axis=0)):
        known_rows = rows.take(np.flatnonzero(~patterns[:, pattern]))
        labels = np.flatnonzero(pattern_of_label.ravel() == pattern).tolist()
        names = [rows.label_names[label] for label in labels]
        Y = known_rows.Y[:, labels]
        classifiers.append(fit_classifier(template, known_rows.X, Y, names, known_rows.weights))
        columns.append(labels)
    return Columnwise(classifiers, columns, np.full(len(rows.label_names), _UNINFORMED))


def fit_classifier(
    template: Component, X: Data, Y: Ints, names: Sequence[str] = (), weights: Floats | None = None
) -> Component:
    """Fit a copy to all labels or, if it refuses, to the varying ones, together or one by one."""
    n_labels = Y.shape[1]
    names = names or numbered(n_labels)
    varying = np.flatnonzero(Y.min(axis=0) != Y.max(axis=0)).tolist()
    constants = Y[0].astype(np.float64)

    for labels in _joint_attempts(template, n_labels, varying):
        is_whole = len(labels) == n_labels
        try:
            classifier = _fit_copy(template, X, Y[:, labels], weights)
            if len(labels) > len(varying):
                # Some fail on a constant label only when they predict.
                probabilities(classifier, take_rows(X, slice(2)), n_labels)
        except _REFUSALS as error:
            if labels != varying or _may_need_single_labels(template):
                continue
            # Neither constant labels nor their number is the cause, so the user must see it.
            if is_whole:
                raise
            left_out = [name for label, name in enumerate(names) if label not in varying]
            raise ValueError(
                f"{error} (Left out as constant: {quoted_names(left_out)}.)"
            ) from error
        if is_whole:
            return classifier
        return Columnwise([classifier], [labels], constants)

    classifiers = [_fit_label(template, X, Y[:, [j]], names[j], weights) for j in varying]
    return Columnwise(classifiers, [[label] for label in varying], constants)


def _joint_attempts(template: Component, n_labels: int, varying: list[int]) -> list[list[int]]:
    """The sets of labels to try in one fit, in order."""
    if _is_stacking(template):
        return []  # See `gives_absence`.
    takes_many = _claims_many_labels(template)
    attempts = []
    # Tags alone cannot decide: many classifiers that take several labels do not say so.
    if takes_many or varying:
        attempts.append(list(range(n_labels)))
    if takes_many and 0 < len(varying) < n_labels:
        attempts.append(varying)
    return attempts


def _classifier_tags(classifier: Component) -> Tags | None:
    """scikit-learn's tags of the last step, if they are those of a classifier."""
    while isinstance(classifier, Pipeline):
        classifier = classifier[-1]
    if not hasattr(classifier, "__sklearn_tags__"):
        return None
    tags = get_tags(classifier)
    return tags if tags.classifier_tags else None


def _claims_many_labels(template: Component) -> bool:
    """Whether it says that it takes several labels. A plugin without tags always does."""
    tags = _classifier_tags(template)
    return tags is None or tags.target_tags.multi_output or tags.classifier_tags.multi_label


def _may_need_single_labels(template: Component) -> bool:
    if not _claims_many_labels(template):
        return True
    # A step such as SelectKBest may need one label, whatever the last step takes.
    parts = [template]
    if hasattr(template, "get_params"):
        parts.extend(template.get_params().values())
    return any(isinstance(part, Pipeline) for part in parts)


def _fit_label(
    template: Component, X: Data, column: Ints, name: str, weights: Floats | None
) -> Component:
    try:
        return _fit_copy(template, X, column, weights)
    except ValueError as error:
        raise ValueError(
            f"{describe('classifier', template)} cannot learn the label {name!r}, "
            f"which {column.sum()} of these {len(column)} training rows have: {error}"
        ) from error


def _fit_copy(template: Component, X: Data, Y: Ints, weights: Floats | None) -> Component:
    classifier = clone(template, safe=False)
    tags = _classifier_tags(template)
    if Y.shape[1] == 1 and tags is not None and tags.target_tags.single_output:
        Y = Y[:, 0]

    # A pipeline passes an argument to the step whose name it starts with.
    last_step = classifier
    prefix = ""
    while isinstance(last_step, Pipeline):
        step_name, last_step = last_step.steps[-1]
        prefix += f"{step_name}__"
    options = {}
    if weights is not None:
        options[f"{prefix}sample_weight"] = weights

    try:
        classifier.fit(X, labels_for_plugin(Y), **options)
    except TypeError as error:
        if "sample_weight" not in str(error):
            raise
        raise ValueError(f"{describe('classifier', last_step)} takes no sample_weight.") from error
    return classifier


# Reading the output.


def probabilities(classifier: Component, X: Data, n_labels: int) -> Floats:
    """The checked (rows, labels) probabilities, whichever way the classifier lays them out."""
    output = _output(classifier, X)
    classes = getattr(classifier, "classes_", None)
    if isinstance(output, list) and output and np.ndim(output[0]) == 2:
        # One (rows, classes) table for each label.
        if not isinstance(classes, list):
            classes = [None] * len(output)
        output = np.column_stack(list(map(_positive_column, output, classes)))
    elif n_labels == 1 and np.ndim(output) == 2:
        # A binary classifier has a column for each class.
        if _is_flat(classes):
            output = _positive_column(output, classes)[:, np.newaxis]
        elif np.shape(output)[1] == 2:
            output = _positive_column(output, None)[:, np.newaxis]

    shape = (count_rows(X), n_labels)
    proba = checked_numbers(output, shape, "classifier", classifier, "predict_proba")
    outside = proba[np.abs(proba - 0.5) > 0.5 + ROUNDING]
    if outside.size:
        raise PluginError(
            f"{describe('classifier', classifier)} returned {outside[0]} from predict_proba. "
            "Probabilities must be from 0 to 1: pass logits through a sigmoid first."
        )
    return np.clip(proba, 0, 1)


def _output(classifier: Component, X: Data) -> Any:
    """Its probabilities as it gives them, or else its margins through a sigmoid."""
    if hasattr(classifier, "predict_proba"):
        output = classifier.predict_proba(X)
        return output.toarray() if sparse.issparse(output) else plain(output)
    if offers(classifier, HasDecisionFunction):
        # Any increasing map of the margins keeps the guarantee.
        return expit(classifier.decision_function(X)).reshape(count_rows(X), -1)

    # These wrappers hide the margins of what they hold.
    if isinstance(classifier, FrozenEstimator):
        return _output(classifier.estimator, X)
    if isinstance(classifier, Pipeline):
        if len(classifier) > 1:
            X = classifier[:-1].transform(X)
        return _output(classifier[-1], X)
    if _is_instance(classifier, "sklearn.multioutput", "MultiOutputClassifier"):
        return np.hstack([_output(member, X) for member in classifier.estimators_])
    raise PluginError(
        f"{describe('classifier', classifier)} has no predict_proba method, nor decision_function."
    )


def _is_instance(thing: object, module: str, class_name: str) -> bool:
    """`isinstance` without the import, which is slow. No instance exists before that import."""
    return module in sys.modules and isinstance(thing, getattr(sys.modules[module], class_name))


def _is_flat(classes: object) -> bool:
    return isinstance(classes, np.ndarray) and classes.ndim == 1


def _positive_column(class_proba: Any, classes: Any) -> Floats:
    """The probability of class 1. A label that never varied has only its one class."""
    if classes is None or len(classes) != 1:
        return np.asarray(class_proba, dtype=np.float64)[:, -1]
    only_class = classes[0]
    is_present = loosely(only_class) in _PRESENT if isinstance(only_class, str) else only_class > 0
    return np.full(len(class_proba), float(is_present))


# Classifiers that were trained elsewhere.


def _innermost(classifier: Component) -> Component:
    """What does the predicting inside pipelines, searches and a `FrozenEstimator`."""
    if isinstance(classifier, Pipeline):
        return _innermost(classifier[-1])
    if isinstance(classifier, FrozenEstimator):
        return _innermost(classifier.estimator)
    is_search = hasattr(classifier, "refit") and hasattr(classifier, "estimator")
    if is_search:
        return _innermost(getattr(classifier, "best_estimator_", classifier.estimator))
    return classifier


def _is_stacking(classifier: Component) -> bool:
    return _is_instance(_innermost(classifier), "sklearn.ensemble", "StackingClassifier")


def gives_absence(classifier: Component, X: Data, n_labels: int) -> bool:
    """Whether its probabilities are those of 0, as a `StackingClassifier`'s on several labels are.

    That is seen on the rows X: the probabilities then run against its own predictions.
    """
    if n_labels == 1 or not _is_stacking(classifier):
        return False
    proba = probabilities(classifier, X, n_labels)
    agreement = (proba - 0.5) * (classifier.predict(X) - 0.5)
    return bool(agreement.sum() < 0)


def require_binary_classes(classifier: Component, labels: tuple[str, ...]) -> None:
    """Refuse a trained classifier of which it is unclear what a column is the probability of."""
    classes: Any = getattr(classifier, "classes_", None)
    described = describe("classifier", _innermost(classifier))
    if isinstance(classes, list) and all(np.ndim(of_label) == 1 for of_label in classes):
        for of_label in classes:
            _require_absent_then_present(of_label, described)
    elif len(labels) == 1 and _is_flat(classes):
        _require_absent_then_present(classes, described)
    elif len(labels) > 1 and np.ndim(classes) == 1:
        _require_order_of_labels(classes, labels, described)


def _require_absent_then_present(classes: Sequence[object], described: str) -> None:
    """The last column of one label's classes is read as its presence."""
    words = [loosely(name) for name in classes if isinstance(name, str)]
    ends_with_present = set(words[:-1]) <= _ABSENT and set(words[-1:]) <= _PRESENT
    is_always_absent = len(words) == 1 and words[0] in _ABSENT
    if len(classes) > 2 or not (ends_with_present or is_always_absent):
        names = list(map(str, classes))
        raise ValueError(
            f"{described} has the classes {quoted_names(names)}, so it is unclear which means "
            'that the label is present. Train it on 0 and 1, or use estimator="precomputed" '
            "with the right column of its probabilities."
        )


def _require_order_of_labels(
    classes: Sequence[object], labels: tuple[str, ...], described: str
) -> None:
    """Columns are paired with labels by position, so classes named after them must be in order."""
    names = list(map(str, classes))
    order = order_by_name(names, labels)
    if order and order != sorted(order) and isinstance(classes[0], str):
        raise ValueError(
            f"{described} has the classes {quoted_names(names)}, in another order than the labels "
            f"{quoted_names(labels)}. Pass label_names= in its order."
        )
