"""The kinds of component, and what each must be able to do."""

from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["measure", "label_space", "classifier", "aggregator"]

REQUIRED_METHODS: dict[Kind, tuple[str, ...]] = {
    "measure": ("fit", "score"),
    "label_space": ("fit", "contains"),
    "classifier": ("fit", "predict_proba"),
    "aggregator": ("fit", "score"),
}
# What an aggregator without `score` needs instead.
VOTING_METHODS = ("fit", "predict", "label_p_values")

# A parameter with one of these names holds a component, by name or as an object.
KIND_OF_PARAMETER: dict[str, Kind] = {
    "measure": "measure",
    "label_space": "label_space",
    "estimator": "classifier",
    "aggregator": "aggregator",
}

DEFAULTS: dict[Kind, str] = {
    "measure": "likelihood",
    "label_space": "powerset",
    "classifier": "random-forest",
    "aggregator": "rakel-joint",
}
MEMBER_DEFAULTS = {"estimator": "powerset-forest", "measure": "rf-proximity"}
VOTING_AGGREGATOR = "rakel-average"  # For error messages.

PRECOMPUTED = "precomputed"
COMPARED_MEASURES = ("likelihood", "mahalanobis", "euclidean", "frequency")  # by `evaluate`
