"""The scikit-learn parts of a model: which skops may build, and which cannot be saved or run."""

import importlib
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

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
    if module not in sys.modules:
        return None
    return vars(sys.modules[module]).get(attribute)


def is_known_part(name: str) -> bool:
    """Whether a dotted name may be loaded without the user's trust."""
    module, _, attribute = name.rpartition(".")
    if module not in _PARTS:
        return False
    allowed = _PARTS[module]
    if allowed is not None:
        return attribute in allowed
    # What the module merely imports is not allowed.
    part = getattr(importlib.import_module(module), attribute, None)
    return isinstance(part, type) and part.__module__ == module


def names_of(trusted: Iterable[Any]) -> set[str]:
    """The dotted names of classes, which may be given as such names already."""
    names = set()
    for cls in trusted:
        if isinstance(cls, str):
            names.add(cls)
        else:
            names.add(f"{cls.__module__}.{cls.__name__}")
    return names


def is_from_sklearn(value: object) -> bool:
    return type(value).__module__.startswith("sklearn.")


def parts_of(value: object, where: str) -> Iterator[tuple[object, str]]:
    """Everything that an estimator holds, with its path: the innermost first, and itself last."""
    if isinstance(value, BaseEstimator):
        for name, part in vars(value).items():
            yield from parts_of(part, f"{where}.{name}")
    elif isinstance(value, list | tuple):
        for position, part in enumerate(value):
            yield from parts_of(part, f"{where}[{position}]")
    yield value, where


def require_runnable(estimators: list[object]) -> None:
    """Run each part on a row of zeros.

    A part from another scikit-learn may lack an attribute that this one's code reads.
    """
    for part, _ in parts_of(estimators, ""):
        if not is_from_sklearn(part):
            continue
        try:
            _run_on_zeros(part)
        except AttributeError as error:
            raise ValueError(f"its {type(part).__name__} cannot run ({error})") from error
        except Exception:
            # Any other error is the fault of the made-up row.
            continue


def _run_on_zeros(part: object) -> None:
    if not hasattr(part, "n_features_in_"):
        return
    for method in ("predict_proba", "predict", "transform"):
        if hasattr(part, method):
            with warnings.catch_warnings(action="ignore"):
                getattr(part, method)(np.zeros((1, part.n_features_in_)))
            return
