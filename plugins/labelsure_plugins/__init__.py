"""The built-in components. They register through the same entry point as anyone else's."""

from collections.abc import Callable

from labelsure import Aggregator, BaseClassifier, LabelSpace, Loss, NonconformityMeasure, hookimpl
from labelsure_plugins.distances import Euclidean, Mahalanobis
from labelsure_plugins.embedded import Embedded
from labelsure_plugins.forests import PowersetForest, random_forest
from labelsure_plugins.hierarchy import Hierarchy
from labelsure_plugins.label_spaces import Constrained, Observed, Powerset
from labelsure_plugins.likelihood import Likelihood
from labelsure_plugins.losses import (
    F1,
    Detection,
    FalsePositives,
    Precision,
    Recall,
    WeightedRecall,
)
from labelsure_plugins.mlp import Mlp
from labelsure_plugins.rakel import RakelAverage, RakelJoint
from labelsure_plugins.rarity import Frequency, Penalized
from labelsure_plugins.rf_proximity import RfProximity
from labelsure_plugins.stacked import Stacked
from labelsure_plugins.text import Text

__all__ = [
    "F1",
    "Constrained",
    "Detection",
    "Embedded",
    "Euclidean",
    "FalsePositives",
    "Frequency",
    "Hierarchy",
    "Likelihood",
    "Mahalanobis",
    "Mlp",
    "Observed",
    "Penalized",
    "Powerset",
    "PowersetForest",
    "Precision",
    "RakelAverage",
    "RakelJoint",
    "Recall",
    "RfProximity",
    "Stacked",
    "Text",
    "WeightedRecall",
]


@hookimpl
def labelsure_measures() -> dict[str, Callable[[], NonconformityMeasure]]:
    return {
        "euclidean": Euclidean,
        "frequency": Frequency,
        "likelihood": Likelihood,
        "mahalanobis": Mahalanobis,
        "penalized": Penalized,
        "rf-proximity": RfProximity,
    }


@hookimpl
def labelsure_label_spaces() -> dict[str, Callable[[], LabelSpace]]:
    return {
        "constrained": Constrained,
        "hierarchy": Hierarchy,
        "observed": Observed,
        "powerset": Powerset,
    }


@hookimpl
def labelsure_classifiers() -> dict[str, Callable[[], BaseClassifier]]:
    return {
        "embedded": Embedded,
        "mlp": Mlp,
        "powerset-forest": PowersetForest,
        "random-forest": random_forest,
        "stacked": Stacked,
        "text": Text,
    }


@hookimpl
def labelsure_aggregators() -> dict[str, Callable[[], Aggregator]]:
    return {"rakel-average": RakelAverage, "rakel-joint": RakelJoint}


@hookimpl
def labelsure_losses() -> dict[str, Callable[[], Loss]]:
    return {
        "detection": Detection,
        "f1": F1,
        "false-positives": FalsePositives,
        "precision": Precision,
        "recall": Recall,
        "weighted-recall": WeightedRecall,
    }
