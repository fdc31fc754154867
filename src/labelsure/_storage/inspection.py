"""Looking inside a scikit-learn estimator for what cannot be saved, or cannot run."""

import warnings
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from sklearn.base import BaseEstimator

from labelsure._tables.shapes import Component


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
