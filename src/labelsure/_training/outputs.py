"""Reading any classifier's output as one (n, d) array of probabilities."""

import sys
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from labelsure._contracts.exceptions import PluginError
from labelsure._inputs.pairing import loosely, order_by_name, shown
from labelsure._inputs.probabilities import ROUNDING
from labelsure._inputs.tables import plain
from labelsure._registry.components import describe
from labelsure._registry.guards import checked_numbers
from labelsure._tables.containers import count_rows
from labelsure._tables.shapes import Component, Data, Floats

_PRESENT = {"1", "1_0", "true", "yes", "t", "y", "positive", "present"}
_ABSENT = {"0", "0_0", "false", "no", "f", "n", "negative", "absent"}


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
