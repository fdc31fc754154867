"""The scikit-learn parts of a model: which skops may build, and which cannot be saved or run."""

import importlib
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import numpy as np
from sklearn.base import BaseEstimator

from labelsure._tables.shapes import Component

# Common parts that skops does not trust by itself, by module. None means every class defined there.
_PARTS: dict[str, Collection[str] | None] = {
    "numpy": ["dtype"],
    "sklearn._loss._loss": None,
    "sklearn._loss.link": None,
    "sklearn._loss.loss": None,
    "sklearn.calibration": None,
    "sklearn.compose._column_transformer": None,
    "sklearn.ensemble._hist_gradient_boosting.binning": ["_BinMapper"],
    "sklearn.ensemble._hist_gradient_boosting.predictor": ["TreePredictor"],
    "sklearn.feature_selection._univariate_selection": ["chi2", "f_classif"],
    "sklearn.metrics._dist_metrics": None,
    "sklearn.metrics._scorer": ["_PassthroughScorer"],
    "sklearn.model_selection._split": None,
    "sklearn.multiclass": None,
    "sklearn.neighbors._ball_tree": ["BallTree"],
    "sklearn.neighbors._kd_tree": ["KDTree"],
    "sklearn.neural_network._stochastic_optimizers": None,
    "sklearn.tree._tree": ["Tree"],
}


def already_imported(name: str) -> object:
    """What a dotted name stands for, or None. It never imports."""
    module, _, attribute = name.rpartition(".")
    return vars(sys.modules[module]).get(attribute) if module in sys.modules else None


def is_known_part(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    if module not in _PARTS:
        return False
    if (allowed := _PARTS[module]) is not None:
        return attribute in allowed
    part = getattr(importlib.import_module(module), attribute, None)
    return isinstance(part, type) and part.__module__ == module


def names_of(trusted: Iterable[object]) -> set[str]:
    return {
        thing if isinstance(thing, str) else f"{thing.__module__}.{thing.__name__}"  # type: ignore[attr-defined]
        for thing in trusted
    }


def parts_of(value: object, where: str) -> Iterator[tuple[Component, str]]:
    """Everything that an estimator holds, with its path: the innermost first, and itself last."""
    if isinstance(value, BaseEstimator):
        for name, part in vars(value).items():
            yield from parts_of(part, f"{where}.{name}")
    elif isinstance(value, list | tuple):
        for i, part in enumerate(value):
            yield from parts_of(part, f"{where}[{i}]")
    yield value, where


def fault_in_running(estimator: object) -> str | None:
    """A part from another scikit-learn may lack an attribute that this one's code reads."""
    for part, _ in parts_of(estimator, ""):
        if type(part).__module__.startswith("sklearn.") and hasattr(part, "n_features_in_"):
            names = "predict_proba", "predict", "transform"
            method = next((getattr(part, name) for name in names if hasattr(part, name)), len)
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                try:  # Any other error is the fault of this made-up row.
                    method(np.zeros((1, part.n_features_in_)))
                except AttributeError as error:
                    return f"its {type(part).__name__} cannot run ({error})"
    return None
