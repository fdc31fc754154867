"""Fitting any classifier to many labels, and reading its output as (n, d) probabilities."""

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
from sklearn.utils import get_tags

from labelsure._data.pairing import loosely, order_by_name, shown
from labelsure._data.probabilities import ROUNDING
from labelsure._data.sample import Sample
from labelsure._data.tables import numbered, plain
from labelsure._plugins.components import describe, option_of
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.guards import checked_numbers, plugin_copy
from labelsure._runtime.stored import stored
from labelsure._tables.cells import count_rows, take_rows
from labelsure._tables.shapes import Component, Data, Floats, Ints

_REFUSALS = (ValueError, NotImplementedError, IndexError, AttributeError)
_PRESENT = {"1", "1_0", "true", "yes", "t", "y", "positive", "present"}
_ABSENT = {"0", "0_0", "false", "no", "f", "n", "negative", "absent"}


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
        total = sum(probabilities(own, X, self.n_labels) for own in self.classifiers)
        return np.asarray(total / len(self.classifiers))

    @property
    def onnx_proba(self) -> Callable[[Any, str], str] | None:
        parts = [option_of(own, "onnx_proba", method="predict_proba") for own in self.classifiers]

        def mean(graph: Any, proba: str) -> str:
            total = graph.op("Sum", *(part(graph, proba) for part in parts))
            return str(graph.op("Div", total, float(len(parts))))

        return mean if all(parts) else None


def _classifier_tags(classifier: Component) -> Any:
    while isinstance(classifier, Pipeline):
        classifier = classifier[-1]
    if hasattr(classifier, "__sklearn_tags__") and (tags := get_tags(classifier)).classifier_tags:
        return tags
    return None


def _fit_copy(template: Component, X: Data, Y: Ints, weights: Floats | None) -> Component:
    tags = _classifier_tags(template)
    flat = Y.shape[1] == 1 and tags is not None and tags.target_tags.single_output
    classifier = last = clone(template, safe=False)
    keyword = "sample_weight"
    while isinstance(last, Pipeline):
        keyword = keyword.replace("sample_weight", f"{last.steps[-1][0]}__sample_weight")
        last = last[-1]
    try:
        options = {} if weights is None else {keyword: weights}
        classifier.fit(X, plugin_copy(Y[:, 0] if flat else Y), **options)
    except TypeError as error:
        if "sample_weight" not in str(error):
            raise
        raise ValueError(f"{describe('classifier', last)} takes no sample_weight.") from error
    return classifier


def fit_known_labels(template: Component, rows: Sample) -> Component:
    """Each label learns from the rows in which it is known."""
    if rows.unknown is None:
        return fit_classifier(template, rows.X, rows.Y, rows.label_names, rows.weights)
    if option_of(template, "fit_known") and rows.weights is None:
        classifier = clone(template, safe=False)
        classifier.fit_known(rows.X, plugin_copy(rows.Y), ~rows.unknown)
        return classifier
    # Labels that were tested together learn together. One that never was stays at 0.5.
    patterns, pattern_of = np.unique(rows.unknown, axis=1, return_inverse=True)
    classifiers, columns = [], []
    for number in np.flatnonzero(~patterns.all(axis=0)):
        own = rows.take(np.flatnonzero(~patterns[:, number]))
        columns.append(labels := np.flatnonzero(pattern_of.ravel() == number).tolist())
        names = [rows.label_names[label] for label in labels]
        classifiers.append(fit_classifier(template, own.X, own.Y[:, labels], names, own.weights))
    return Columnwise(classifiers, columns, np.full(len(rows.label_names), 0.5))


def fit_classifier(
    template: Component, X: Data, Y: Ints, names: Sequence[str] = (), weights: Floats | None = None
) -> Component:
    """Fit a copy to all labels or, if it refuses, to the varying ones, together or one by one."""
    n_labels, names = Y.shape[1], names or numbered(Y.shape[1])
    varying = np.flatnonzero(Y.min(axis=0) != Y.max(axis=0)).tolist()
    tags = _classifier_tags(template)
    takes_many = tags is None or tags.target_tags.multi_output or tags.classifier_tags.multi_label
    parts = template.get_params().values() if hasattr(template, "get_params") else ()
    # A step such as SelectKBest may need one label, whatever the last step takes.
    may_need_one = not takes_many or any(isinstance(p, Pipeline) for p in [template, *parts])
    constants = Y[0].astype(np.float64)

    # Tags alone cannot decide: many classifiers that take several labels do not say so.
    attempts = [list(range(n_labels))] * bool(takes_many or varying)
    attempts += [varying] * (takes_many and 0 < len(varying) < n_labels)
    for labels in [] if is_stacking(template) else attempts:
        try:
            classifier = _fit_copy(template, X, Y[:, labels], weights)
            if len(labels) > len(varying):  # Some fail on a constant label only when asked.
                probabilities(classifier, take_rows(X, slice(2)), n_labels)
        except _REFUSALS as error:
            if labels == varying and not may_need_one:
                if len(labels) == n_labels:
                    raise
                fixed = shown([name for j, name in enumerate(names) if j not in varying])
                raise ValueError(f"{error} (Left out as constant: {fixed}.)") from error
        else:
            is_whole = len(labels) == n_labels
            return classifier if is_whole else Columnwise([classifier], [labels], constants)

    def fit_one(label: int) -> Component:
        try:
            return _fit_copy(template, X, Y[:, [label]], weights)
        except ValueError as error:
            raise ValueError(
                f"{describe('classifier', template)} cannot learn the label {names[label]!r}, "
                f"which {Y[:, label].sum()} of these {len(Y)} training rows have: {error}"
            ) from error

    return Columnwise(list(map(fit_one, varying)), [[label] for label in varying], constants)


def probabilities(classifier: Component, X: Data, n_labels: int) -> Floats:
    output = _output(classifier, X)
    classes = getattr(classifier, "classes_", None)
    if isinstance(output, list) and output and np.ndim(output[0]) == 2:
        per_label = classes if isinstance(classes, list) else [None] * len(output)
        output = np.column_stack(list(map(_positive_column, output, per_label)))
    elif n_labels == 1 and np.ndim(output) == 2 and (np.shape(output)[1] == 2 or _is_flat(classes)):
        output = _positive_column(output, classes if _is_flat(classes) else None)[:, None]
    shape = (count_rows(X), n_labels)
    proba = checked_numbers(output, shape, "classifier", classifier, "predict_proba")
    if (outside := proba[np.abs(proba - 0.5) > 0.5 + ROUNDING]).size:
        raise PluginError(
            f"{describe('classifier', classifier)} returned {outside[0]} from predict_proba. "
            "Probabilities must be from 0 to 1: pass logits through a sigmoid first."
        )
    return np.clip(proba, 0, 1)


def _output(classifier: Component, X: Data) -> Any:
    if hasattr(classifier, "predict_proba"):
        output = classifier.predict_proba(X)
        return output.toarray() if sparse.issparse(output) else plain(output)
    # Any increasing map of the margins keeps the guarantee.
    if hasattr(classifier, "decision_function"):
        return expit(classifier.decision_function(X)).reshape(count_rows(X), -1)
    if isinstance(classifier, FrozenEstimator):
        return _output(classifier.estimator, X)
    if isinstance(classifier, Pipeline):
        return _output(classifier[-1], classifier[:-1].transform(X) if len(classifier) > 1 else X)
    if _is_a(classifier, "sklearn.multioutput", "MultiOutputClassifier"):
        return np.hstack([_output(own, X) for own in classifier.estimators_])
    raise PluginError(
        f"{describe('classifier', classifier)} has no predict_proba method, nor decision_function."
    )


def _is_a(thing: object, module: str, name: str) -> bool:
    """Without the import, which is slow."""
    return module in sys.modules and isinstance(thing, getattr(sys.modules[module], name))


def _is_flat(classes: Any) -> bool:
    return isinstance(classes, np.ndarray) and classes.ndim == 1


def _positive_column(class_proba: Any, classes: Any) -> Floats:
    """The probability of class 1. A label that never varied has only its one class."""
    if classes is not None and len(classes) == 1:
        is_word = isinstance(classes[0], str)
        value = loosely(classes[0]) in _PRESENT if is_word else classes[0] > 0
        return np.full(len(class_proba), float(value))
    return np.asarray(class_proba, dtype=np.float64)[:, -1]


def innermost(classifier: Component) -> Any:
    """What does the predicting inside pipelines, searches and a `FrozenEstimator`."""
    if isinstance(classifier, Pipeline):
        return innermost(classifier[-1])
    if isinstance(classifier, FrozenEstimator):
        return innermost(classifier.estimator)
    if hasattr(classifier, "refit") and hasattr(classifier, "estimator"):
        return innermost(getattr(classifier, "best_estimator_", classifier.estimator))
    return classifier


def is_stacking(classifier: Component) -> bool:
    return _is_a(innermost(classifier), "sklearn.ensemble", "StackingClassifier")


def gives_absence(classifier: Component, X: Data, n_labels: int) -> bool:
    """On several labels, scikit-learn's `StackingClassifier` returns the probability of 0."""
    if n_labels == 1 or not is_stacking(classifier):
        return False
    agreement = (probabilities(classifier, X, n_labels) - 0.5) * (classifier.predict(X) - 0.5)
    return bool(agreement.sum() < 0)


def require_binary_classes(classifier: Component, labels: tuple[str, ...]) -> None:
    """Refuse a trained classifier of which it is unclear what a column is the probability of."""
    classes: Any = getattr(classifier, "classes_", None)
    is_nested = isinstance(classes, list) and all(np.ndim(own) == 1 for own in classes)
    who = describe("classifier", innermost(classifier))
    if not is_nested and len(labels) > 1 and np.ndim(classes) == 1:
        order = order_by_name(names := list(map(str, classes)), labels)
        if order and order != sorted(order) and isinstance(classes[0], str):
            raise ValueError(
                f"{who} has the classes {shown(names)}, in another order than the labels "
                f"{shown(labels)}. Pass label_names= in its order."
            )
    for own in classes if is_nested else [classes] * (len(labels) == 1 and _is_flat(classes)):
        words = [loosely(name) for name in own if isinstance(name, str)]
        is_clear = set(words[:-1]) <= _ABSENT and set(words[-1:]) <= _PRESENT
        if len(own) > 2 or not (is_clear or (len(words) == 1 and words[0] in _ABSENT)):
            raise ValueError(
                f"{who} has the classes {shown(list(map(str, own)))}, so it is unclear which means "
                'that the label is present. Train it on 0 and 1, or use estimator="precomputed" '
                "with the right column of its probabilities."
            )
