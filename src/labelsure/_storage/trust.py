"""Which types skops may build, beyond those that it trusts by itself."""

import importlib
import sys
from collections.abc import Collection, Iterable

# The parts of common scikit-learn estimators, by module. None means every class defined there.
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
