"""The kinds of component. It imports nothing heavy, since `labelsure --help` reads it."""

from typing import NamedTuple, TypeAlias

Kind: TypeAlias = str


class PluginKind(NamedTuple):
    """A component has all the methods of one of `methods`. `parameters` hold one."""

    protocol: str
    hook: str
    check: str
    parameters: tuple[str, ...]
    default: str
    methods: tuple[tuple[str, ...], ...]


# fmt: off
KINDS = {
    "measure": PluginKind(
        "NonconformityMeasure", "labelsure_measures", "check_measure",
        ("measure",), "likelihood", (("fit", "score"),),
    ),
    "label_space": PluginKind(
        "LabelSpace", "labelsure_label_spaces", "check_label_space",
        ("label_space",), "powerset", (("fit", "contains"),),
    ),
    "classifier": PluginKind(
        "BaseClassifier", "labelsure_classifiers", "check_classifier",
        ("estimator", "recalibrator"), "random-forest",
        (("fit", "predict_proba"), ("fit", "decision_function")),
    ),
    "aggregator": PluginKind(
        "Aggregator", "labelsure_aggregators", "check_aggregator",
        ("aggregator",), "rakel-joint", (("fit", "score"), ("fit", "predict", "label_p_values")),
    ),
    "loss": PluginKind("Loss", "labelsure_losses", "check_loss", ("risk",), "recall", (("loss",),)),
}
# fmt: on
KIND_OF_PARAMETER = {name: kind for kind in KINDS for name in KINDS[kind].parameters}

MEMBER_DEFAULTS = {"estimator": "powerset-forest", "measure": "rf-proximity"}
VOTING_AGGREGATOR = "rakel-average"  # For error messages.
RECALIBRATOR = "stacked"  # For error messages too.
LABEL_MEASURES = ("recall", "precision")  # What a loss comes down to on one label.
HIERARCHY = "hierarchy"  # The label space that --hierarchy makes.
TEXT_CLASSIFIER = "text"
PRECOMPUTED = "precomputed"
COMPARED_MEASURES = ("likelihood", "mahalanobis", "euclidean", "frequency")  # by `evaluate`
