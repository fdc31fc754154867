"""The built-in components. They register through the same entry point as anyone else's."""

from collections.abc import Callable

from labelsure import BaseClassifier, LabelSpace, NonconformityMeasure, hookimpl
from labelsure_plugins.euclidean import Euclidean
from labelsure_plugins.mahalanobis import Mahalanobis
from labelsure_plugins.mlp import Mlp
from labelsure_plugins.observed import Observed
from labelsure_plugins.powerset import Powerset
from labelsure_plugins.random_forest import random_forest

__all__ = ["Euclidean", "Mahalanobis", "Mlp", "Observed", "Powerset"]


@hookimpl
def labelsure_measures() -> dict[str, Callable[[], NonconformityMeasure]]:
    return {"euclidean": Euclidean, "mahalanobis": Mahalanobis}


@hookimpl
def labelsure_label_spaces() -> dict[str, Callable[[], LabelSpace]]:
    return {"observed": Observed, "powerset": Powerset}


@hookimpl
def labelsure_classifiers() -> dict[str, Callable[[], BaseClassifier]]:
    return {"mlp": Mlp, "random-forest": random_forest}
