"""The optional members of components, one protocol each, and how the core asks for them.

A component needs none of these, and subclasses none. It offers a member by having it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, NamedTuple, Protocol, TypeAlias, TypeGuard, TypeVar

from numpy.typing import ArrayLike
from scipy import sparse

from labelsure._plugins.components import describe
from labelsure._plugins.kinds import Kind
from labelsure._plugins.protocols import BaseClassifier
from labelsure._plugins.stages import Constraints, Stages
from labelsure._tables.shapes import Bools, Floats, Ints

# What a component is given about some rows: `Evidence` for a measure, `Members` for an
# aggregator, and X for a classifier, or `Evidence` if it needs features. Each takes only its own,
# so a union would fit none of them.
Batch: TypeAlias = Any
Offered = TypeVar("Offered")


# Measures and joint aggregators.


class HasStages(Protocol):
    """A measure or joint aggregator that allows the pruned search, and so more than 20 labels."""

    def stages(self, batch: Batch, /) -> Stages | None:
        """`score` for these rows as a formula, or None if it has none."""


class HasScoreTable(Protocol):
    """A measure or joint aggregator that scores many label-sets faster than by repeating rows."""

    def score_table(self, batch: Batch, labelsets: Ints, /) -> Floats:
        """The (n, m) scores of the (m, d) label-sets for every row."""


class HasTrainingScores(Protocol):
    """A measure that can calibrate on its own training rows, as RAkEL's members may."""

    def training_scores(self) -> Floats:
        """The (n,) score of each row of `fit`, as if that row had been left out."""


class HasLogProbability(Protocol):
    """A measure that may be a probability model. Review is then ranked by that probability."""

    @property
    def log_probability(self) -> bool:
        """True if the score is minus the log of the label-set's probability."""


class HasScoreScale(Protocol):
    """A measure that says how large its scores run, for measures that wrap it."""

    @property
    def score_scale_(self) -> float:
        """The number by which a wrapper divides the score, before it adds a penalty."""


# Fitting.


class HasFitKnown(Protocol):
    """A measure or classifier that learns from rows in which some labels are unknown."""

    def fit_known(self, batch: Batch, Y: Ints, known: Bools, /) -> object:
        """Called in place of `fit`. Y is 0 wherever the (n, d) array `known` is False."""


class HasNeedsRows(Protocol):
    """A measure or label space that may learn nothing from the training rows."""

    @property
    def needs_rows(self) -> bool:
        """False if `fit` reads no rows, so that none need be set aside."""


class HasNeedsFeatures(Protocol):
    """A measure or recalibrator that may be unable to work without `evidence.features`."""

    @property
    def needs_features(self) -> bool:
        """True if it is to be refused where the user gives no features.

        A recalibrator then gets an `Evidence` as the X of `fit`, `fit_known` and `predict_proba`,
        in place of the array of probabilities. It holds `proba`, `features` and `groups`.
        """


# Label spaces.


class HasLabelsets(Protocol):
    """A label space that lists its candidates."""

    def labelsets(self) -> Ints:
        """The (m, d) distinct label-sets for which `contains` is True."""


class HasConstraints(Protocol):
    """A label space that describes its candidates by rules, which the search prunes with."""

    def constraints(self) -> Constraints:
        """Rules that allow exactly the label-sets for which `contains` is True."""


class HasHierarchy(Protocol):
    """A label space of exactly the label-sets in which each label has its parents."""

    def hierarchy(self, label_names: tuple[str, ...], /) -> Mapping[str, Sequence[str]]:
        """The parents of these labels, and of all their ancestors.

        It is called before `fit`, which then gets the ancestors as labels too.
        """


# Classifiers and recalibrators.


class HasDecisionFunction(Protocol):
    """A classifier that gives margins. They are used if it has no `predict_proba`."""

    def decision_function(self, X: Any, /) -> ArrayLike:
        """(n, d) numbers, which are larger where a label is likelier."""


class OnnxGraph(Protocol):
    """An ONNX graph under construction, in which a value is known by its name."""

    def op(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Add an operator of opset 18. An input is a value's name, a number or an array."""

    def log1p(self, x: str, /) -> str:
        """Add log(1 + x), which ONNX lacks."""


class HasOnnxProba(Protocol):
    """A recalibrator that can be exported to ONNX."""

    @property
    def onnx_proba(self) -> Callable[Concatenate[OnnxGraph, str, ...], str]:
        """A method that adds nodes which compute `predict_proba`, and names their result.

        It is called as `onnx_proba(graph, proba)`, or as `onnx_proba(graph, proba, features)` if
        the recalibrator needs features. `proba` names the (n, d) probabilities and `features` the
        (n, k) features. Both are doubles.
        """


class HasSettled(Protocol):
    """A recalibrator that makes a choice in `fit`, which its copies on folds must share."""

    def settled(self) -> BaseClassifier:
        """An unfitted copy that always makes the choices that this one made."""


# Losses.


class HasMonotone(Protocol):
    """A loss that may allow online control, and the guarantee on average."""

    @property
    def monotone(self) -> bool:
        """True if adding labels only lowers it, or only raises it, and the same rows count."""


class HasBinary(Protocol):
    """A loss that may allow the exact binomial test."""

    @property
    def binary(self) -> bool:
        """True if the loss is always 0 or 1."""


class HasSetLabels(Protocol):
    """A loss whose parameters name labels."""

    def set_labels(self, label_names: tuple[str, ...], /) -> None:
        """Called on labelsure's copy before use, with the name of each column."""


class HasMeasure(Protocol):
    """A loss that tells reports what to call its result."""

    @property
    def measure(self) -> str:
        """A name for 1 minus the mean loss, such as "recall"."""


class HasMeaning(Protocol):
    """A loss that explains itself in reports."""

    @property
    def meaning(self) -> str:
        """A sentence that says what 1 minus the mean loss means."""


class HasFromCounts(Protocol):
    """A loss that depends only on three counts per row. It calibrates fast, on sparse scores."""

    def from_counts(self, hits: Ints, false_positives: Ints, misses: Ints, /) -> Floats:
        """The loss, from integer arrays that broadcast together."""


class HasMissCosts(Protocol):
    """A monotone loss that sums a cost per missed label. It calibrates fast, on sparse scores."""

    def miss_costs(self, Y: sparse.csr_array, /) -> Floats:
        """The cost of missing each stored cell of Y."""


class OptionalMember(NamedTuple):
    """The member that a protocol declares.

    Some members describe a main method, as `log_probability` describes `score`. A subclass that
    replaces that method does not inherit the member, since it may no longer be true.
    """

    name: str
    describes: str | None = None


OPTIONAL_MEMBERS: dict[object, OptionalMember] = {
    HasStages: OptionalMember("stages"),
    HasScoreTable: OptionalMember("score_table"),
    HasTrainingScores: OptionalMember("training_scores"),
    HasLogProbability: OptionalMember("log_probability", describes="score"),
    HasScoreScale: OptionalMember("score_scale_"),
    HasFitKnown: OptionalMember("fit_known", describes="fit"),
    HasNeedsRows: OptionalMember("needs_rows", describes="fit"),
    HasNeedsFeatures: OptionalMember("needs_features"),
    HasLabelsets: OptionalMember("labelsets"),
    HasConstraints: OptionalMember("constraints"),
    HasHierarchy: OptionalMember("hierarchy"),
    HasDecisionFunction: OptionalMember("decision_function"),
    HasOnnxProba: OptionalMember("onnx_proba", describes="predict_proba"),
    HasSettled: OptionalMember("settled", describes="fit"),
    HasMonotone: OptionalMember("monotone"),
    HasBinary: OptionalMember("binary"),
    HasSetLabels: OptionalMember("set_labels"),
    HasMeasure: OptionalMember("measure"),
    HasMeaning: OptionalMember("meaning"),
    HasFromCounts: OptionalMember("from_counts"),
    HasMissCosts: OptionalMember("miss_costs"),
}


# `protocol` is typed as a callable, since mypy takes only concrete classes for `type[Offered]`.
def offers(component: object, protocol: Callable[..., Offered]) -> TypeGuard[Offered]:
    """Whether a component has the optional member that a protocol declares.

    A member that is None is not offered. Nor is one that describes a method which a subclass has
    replaced: `log_probability` describes `score`, `onnx_proba` describes `predict_proba`, and
    `fit_known`, `needs_rows` and `settled` describe `fit`.

    Parameters
    ----------
    component : object
        A measure, label space, classifier, aggregator or loss.
    protocol : type
        One of the protocols in `labelsure.typing` whose names start with "Has".

    Examples
    --------
    >>> from labelsure import make_component
    >>> offers(make_component("measure", "likelihood"), HasStages)
    True
    """
    member = OPTIONAL_MEMBERS[protocol]
    if member.describes is not None and not _is_current(component, member.name, member.describes):
        return False
    return getattr(component, member.name, None) is not None


def _is_current(component: object, name: str, method: str) -> bool:
    """Whether `name` is defined where `method` was last defined, or in a subclass of that."""
    for owner in (component, *type(component).__mro__):
        defined_here = getattr(owner, "__dict__", {})
        if name in defined_here:
            return True
        if method in defined_here:
            return False
    return False


def needs_rows(component: object) -> bool:
    """Whether `fit` reads the training rows. It does, unless the component says otherwise."""
    if offers(component, HasNeedsRows):
        return bool(component.needs_rows)
    return True


def needs_features(component: object) -> bool:
    """Whether a measure or classifier says that it cannot work without features."""
    return offers(component, HasNeedsFeatures) and bool(component.needs_features)


def require_features(kind: Kind, component: object, has_features: bool) -> None:
    """Refuse a component that needs features, if the rows have none."""
    if has_features or not needs_features(component):
        return
    raise ValueError(
        f"{describe(kind, component)} needs features, such as embeddings, and these rows have "
        "none. Give Evidence(scores, features=...) in place of the scores, or --embeddings FILE "
        "at the command line."
    )


def claims_log_probability(measure: object) -> bool:
    """Whether a measure says that its score is minus the log of a probability."""
    return offers(measure, HasLogProbability) and bool(measure.log_probability)


def claims_monotone(loss: object) -> bool:
    """Whether a loss says that adding labels moves it only one way."""
    return offers(loss, HasMonotone) and bool(loss.monotone)


def claims_binary(loss: object) -> bool:
    """Whether a loss says that it is always 0 or 1."""
    return offers(loss, HasBinary) and bool(loss.binary)
