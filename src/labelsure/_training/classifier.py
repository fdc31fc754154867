"""Fitting any classifier to many labels."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from labelsure._inputs.pairing import shown
from labelsure._inputs.rows import Rows
from labelsure._inputs.tables import numbered
from labelsure._registry.components import describe, option_of
from labelsure._registry.guards import plugin_copy
from labelsure._runtime.stored import stored
from labelsure._tables.containers import count_rows, take_rows
from labelsure._tables.shapes import Component, Data, Floats, Ints
from labelsure._training.outputs import is_stacking, probabilities

_REFUSALS = (ValueError, NotImplementedError, IndexError, AttributeError)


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


def fit_known_labels(template: Component, rows: Rows) -> Component:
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
