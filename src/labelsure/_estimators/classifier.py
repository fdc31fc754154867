"""Fitting any classifier to many labels, and reading its probabilities as one (n, d) array."""

from typing import Any

import attrs
import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.containers import count_rows
from labelsure._contracts.exceptions import PluginError
from labelsure._contracts.stored import stored
from labelsure._registry.components import describe
from labelsure._registry.guards import checked_numbers, plugin_copy

_ROUNDING = 1e-6


@stored("columnwise", "classifiers", "columns", "constants")
@attrs.frozen(eq=False)
class Columnwise:
    """Stands in for a classifier that cannot take all labels at once.

    `classifiers[i]` predicts the labels `columns[i]`. The others never varied in training, and
    keep their value in `constants`.
    """

    classifiers: list[Any]
    columns: list[list[int]]
    constants: Floats

    def predict_proba(self, X: Any) -> Floats:
        proba = np.tile(self.constants, (count_rows(X), 1))
        for classifier, columns in zip(self.classifiers, self.columns, strict=True):
            proba[:, columns] = probabilities(classifier, X, len(columns))
        return proba


def _classifier_tags(classifier: Any) -> Any:
    while isinstance(classifier, Pipeline):
        classifier = classifier[-1]
    if hasattr(classifier, "__sklearn_tags__") and (tags := get_tags(classifier)).classifier_tags:
        return tags
    return None


def _fit_copy(template: Any, X: Any, Y: Ints) -> Any:
    tags = _classifier_tags(template)
    flat = Y.shape[1] == 1 and tags is not None and tags.target_tags.single_output
    classifier = clone(template, safe=False)
    classifier.fit(X, plugin_copy(Y[:, 0] if flat else Y))
    return classifier


def fit_classifier(template: Any, X: Any, Y: Ints) -> Any:
    """Fit a copy to all labels or, if it refuses, to the varying ones, together or one by one."""
    varying = np.flatnonzero(Y.min(axis=0) != Y.max(axis=0)).tolist()
    tags = _classifier_tags(template)
    takes_many = tags is None or tags.target_tags.multi_output or tags.classifier_tags.multi_label
    if takes_many or varying:
        try:
            # Tags alone cannot decide: many classifiers that take several labels do not say so.
            return _fit_copy(template, X, Y)
        except (ValueError, NotImplementedError):
            if takes_many and len(varying) == Y.shape[1]:
                raise
    columns = [varying] if takes_many and varying else [[label] for label in varying]
    classifiers = [_fit_copy(template, X, Y[:, labels]) for labels in columns]
    return Columnwise(classifiers, columns, Y[0].astype(np.float64))


def probabilities(classifier: Any, X: Any, n_labels: int) -> Floats:
    if not hasattr(classifier, "predict_proba"):
        raise PluginError(f"{describe('classifier', classifier)} has no predict_proba method.")
    output = classifier.predict_proba(X)
    classes = getattr(classifier, "classes_", None)
    if isinstance(output, list) and output and np.ndim(output[0]) == 2:
        per_label = classes if isinstance(classes, list) else [None] * len(output)
        output = np.column_stack(list(map(_positive_column, output, per_label)))
    elif n_labels == 1 and np.ndim(output) == 2 and (np.shape(output)[1] == 2 or _is_flat(classes)):
        output = _positive_column(output, classes if _is_flat(classes) else None)[:, None]
    shape = (count_rows(X), n_labels)
    proba = checked_numbers(output, shape, "classifier", classifier, "predict_proba")
    if (outside := proba[(proba < -_ROUNDING) | (proba > 1 + _ROUNDING)]).size:
        raise PluginError(
            f"{describe('classifier', classifier)} returned {outside[0]} from predict_proba. "
            "Probabilities must be from 0 to 1: pass logits through a sigmoid first."
        )
    return np.clip(proba, 0, 1)


def _is_flat(classes: Any) -> bool:
    return isinstance(classes, np.ndarray) and classes.ndim == 1


def _positive_column(class_proba: Any, classes: Any) -> Floats:
    """The probability of class 1. A label that never varied has only its one class."""
    if classes is not None and len(classes) == 1:
        return np.full(len(class_proba), float(classes[0]))
    return np.asarray(class_proba, dtype=np.float64)[:, -1]
