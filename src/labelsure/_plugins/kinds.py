"""The kinds of component. It imports nothing heavy, since `labelsure --help` reads it."""

from typing import NamedTuple, TypeAlias

Kind: TypeAlias = str  # A key of `KINDS`.


class PluginKind(NamedTuple):
    """What the core knows of one kind of component.

    Attributes
    ----------
    protocol, hook, check : str
        The names of its protocol, of its hook, and of its check in `labelsure.testing`.
    parameters : tuple of str
        The parameters of estimators that hold a component of this kind.
    default : str
        The plugin that None stands for.
    methods : tuple of tuples of str
        Alternative sets of methods. A component must have one of them in full.
    """

    protocol: str
    hook: str
    check: str
    parameters: tuple[str, ...]
    default: str
    methods: tuple[tuple[str, ...], ...]


KINDS = {
    "measure": PluginKind(
        protocol="NonconformityMeasure",
        hook="labelsure_measures",
        check="check_measure",
        parameters=("measure",),
        default="likelihood",
        methods=(("fit", "score"),),
    ),
    "label_space": PluginKind(
        protocol="LabelSpace",
        hook="labelsure_label_spaces",
        check="check_label_space",
        parameters=("label_space",),
        default="powerset",
        methods=(("fit", "contains"),),
    ),
    "classifier": PluginKind(
        protocol="BaseClassifier",
        hook="labelsure_classifiers",
        check="check_classifier",
        parameters=("estimator", "recalibrator"),
        default="random-forest",
        methods=(("fit", "predict_proba"), ("fit", "decision_function")),
    ),
    "aggregator": PluginKind(
        protocol="Aggregator",
        hook="labelsure_aggregators",
        check="check_aggregator",
        parameters=("aggregator",),
        default="rakel-joint",
        methods=(("fit", "score"), ("fit", "predict", "label_p_values")),
    ),
    "loss": PluginKind(
        protocol="Loss",
        hook="labelsure_losses",
        check="check_loss",
        parameters=("risk",),
        default="recall",
        methods=(("loss",),),
    ),
}


def _kind_of_each_parameter() -> dict[str, Kind]:
    kind_of = {}
    for kind, description in KINDS.items():
        for parameter in description.parameters:
            kind_of[parameter] = kind
    return kind_of


KIND_OF_PARAMETER = _kind_of_each_parameter()

# The `estimator` for rows that are already probabilities. No plugin may take this name.
PRECOMPUTED = "precomputed"

# The core names plugins only in this file, so that it depends on none of them elsewhere.

# What each member of a RAkEL ensemble uses by default.
MEMBER_DEFAULTS = {"estimator": "powerset-forest", "measure": "rf-proximity"}
# Error messages suggest these two.
VOTING_AGGREGATOR = "rakel-average"
RECALIBRATOR = "stacked"
FEATURE_RECALIBRATOR = "embedded"
# What a loss comes down to on one label: the first if adding labels lowers it, else the other.
LABEL_MEASURES = ("recall", "precision")
# The label space that --hierarchy makes.
HIERARCHY = "hierarchy"
# The classifier for a column of text.
TEXT_CLASSIFIER = "text"
# The measures that `labelsure evaluate` compares by default.
COMPARED_MEASURES = ("likelihood", "mahalanobis", "euclidean", "frequency")
