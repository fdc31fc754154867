"""The kinds of component, and what each must be able to do."""

from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["measure", "label_space", "classifier"]

REQUIRED_METHODS: dict[Kind, tuple[str, ...]] = {
    "measure": ("fit", "score"),
    "label_space": ("fit", "contains"),
    "classifier": ("fit", "predict_proba"),
}

# A parameter with one of these names holds a component, by name or as an object.
KIND_OF_PARAMETER: dict[str, Kind] = {
    "measure": "measure",
    "label_space": "label_space",
    "estimator": "classifier",
}

DEFAULTS: dict[Kind, str] = {
    "measure": "mahalanobis",
    "label_space": "powerset",
    "classifier": "random-forest",
}

PRECOMPUTED = "precomputed"
