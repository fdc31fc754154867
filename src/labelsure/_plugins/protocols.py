"""The protocols and hooks. A protocol is structural: a component subclasses nothing.

Y is always an (n, d) int64 array of 0 and 1, which a component must not change. A cell whose
label is unknown reaches only a classifier or measure that offers `fit_known(..., Y, known)`.
That and the other optional members are declared in `optional.py`.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import pluggy

from labelsure._plugins.codec import LabelCodec
from labelsure._plugins.evidence import Evidence, Members
from labelsure._tables.shapes import Bools, Data, Floats, Ints

hookimpl = pluggy.HookimplMarker("labelsure")
"""Marks a function as a plugin's implementation of the hook with the same name."""

hookspec = pluggy.HookspecMarker("labelsure")


class BaseClassifier(Protocol):
    """Gives each label a probability. Any scikit-learn classifier or pipeline is one.

    Its optional members are declared in `labelsure.typing`: `HasFitKnown` and
    `HasDecisionFunction`, and for a recalibrator `HasNeedsFeatures`, `HasOnnxProba` and
    `HasSettled`.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> DecisionTreeClassifier().fit([[0], [1]], [[1, 0], [0, 1]]).predict_proba([[0]])
    [array([[0., 1.]]), array([[1., 0.]])]
    """

    def fit(self, X: Data, Y: Ints, /) -> object:
        """Learn from the training rows."""

    def predict_proba(self, X: Data, /) -> Any:
        """An (n, d) array of probabilities, or a list of one (n, classes) array per label."""


class NonconformityMeasure(Protocol):
    """Says how strange a label-set is for a row.

    Its optional members are declared in `labelsure.typing`. `HasStages` and `HasScoreTable` make
    the search faster. The others are `HasLogProbability`, `HasFitKnown`, `HasNeedsRows`,
    `HasNeedsFeatures`, `HasTrainingScores` and `HasScoreScale`.

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import make_component
    >>> measure = make_component("measure", "euclidean")
    >>> measure.score(Evidence([[0.7, 0.4]] * 2), np.array([[1, 0], [0, 1]])).round(2)
    array([0.5 , 0.92])
    """

    def fit(self, evidence: Evidence, Y: Ints, /) -> object:
        """Learn from the training rows."""

    def score(self, evidence: Evidence, Y: Ints, /) -> Floats:
        """One number per row, which depends on that row alone. Larger is stranger."""


class LabelSpace(Protocol):
    """Says which label-sets are candidates.

    Its optional members are declared in `labelsure.typing`. `HasLabelsets` or `HasConstraints`
    spares the search from trying all 2**d. The others are `HasHierarchy` and `HasNeedsRows`.

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import make_component
    >>> space = make_component("label_space", "observed").fit(np.array([[1, 0]]), ("cat", "dog"))
    >>> space.contains(np.array([[1, 0], [1, 1]]))
    array([ True, False])
    """

    @property
    def codec_(self) -> LabelCodec:
        """The `LabelCodec` that converts between names, rows and codes. Set it in `fit`."""

    def fit(self, Y: Ints, label_names: tuple[str, ...], /) -> object:
        """Learn from the training rows."""

    def contains(self, Y: Ints, /) -> Bools:
        """Whether each row is a candidate."""


class Aggregator(Protocol):
    """Joins members that each saw a subset of the labels into one answer.

    It is a `JointAggregator` if it has `score`, and must be a `VotingAggregator` otherwise.

    Examples
    --------
    >>> from labelsure import make_component
    >>> hasattr(make_component("aggregator", "rakel-joint"), "score")  # So it is a joint one.
    True
    """

    def fit(self, members: Members, Y: Ints, /) -> object:
        """Learn from the training rows."""


class JointAggregator(Aggregator, Protocol):
    """Scores whole label-sets. The core calibrates that score, so its regions are valid.

    Like a measure, it may offer `HasStages` and `HasScoreTable` of `labelsure.typing`.

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import make_component
    >>> members, Y = Members([[0]], [np.array([[0.9, 0.1], [0.2, 0.8]])]), np.array([[1], [0]])
    >>> joint = make_component("aggregator", "rakel-joint").fit(members, Y)
    >>> joint.score(members, Y) < joint.score(members, 1 - Y)  # The truth is less strange.
    array([ True,  True])
    """

    def score(self, members: Members, Y: Ints, /) -> Floats:
        """One number per row, which depends on that row alone. Larger is stranger."""


class VotingAggregator(Aggregator, Protocol):
    """Answers label by label. Nothing calibrates its answers, so they guarantee nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import make_component
    >>> members = Members([[0], [1]], [np.array([[0.9, 0.1]]), np.array([[0.2, 0.8]])])
    >>> make_component("aggregator", "rakel-average").predict(members)
    array([[1, 0]])
    """

    def predict(self, members: Members, /) -> Ints:
        """(n, d) of 0 and 1."""

    def label_p_values(self, members: Members, /) -> Floats:
        """(n, d), from the members' own p-values."""


class Loss(Protocol):
    """Says how bad a predicted label-set is. A plain function of the same arguments is one too.

    Its optional members are declared in `labelsure.typing`. `HasMonotone` and `HasBinary` allow
    tighter guarantees, and `HasFromCounts` or `HasMissCosts` makes calibration fast. The others
    are `HasSetLabels`, `HasMeasure` and `HasMeaning`.

    Examples
    --------
    >>> from labelsure.metrics import mean_loss
    >>> def wrong_share(predicted, Y):
    ...     return (predicted != Y).mean(axis=1)
    >>> mean_loss([[1, 0, 0, 0]], [[1, 1, 0, 0]], wrong_share)
    0.25
    """

    def loss(self, predicted: Ints, Y: Ints, /) -> Floats:
        """(n,) from 0 to 1, and NaN for a row that does not count. Both are (n, d) of 0 and 1."""


class Hooks(Protocol):
    """The functions through which a plugin offers components. Each returns {name: factory}.

    A factory takes no arguments and returns an unfitted component, so a class whose parameters
    all have defaults is one.
    """

    @hookspec
    def labelsure_measures(self) -> Mapping[str, Callable[[], NonconformityMeasure]]:
        """Names for `measure=`."""

    @hookspec
    def labelsure_label_spaces(self) -> Mapping[str, Callable[[], LabelSpace]]:
        """Names for `label_space=`."""

    @hookspec
    def labelsure_classifiers(self) -> Mapping[str, Callable[[], BaseClassifier]]:
        """Names for `estimator=` and `recalibrator=`."""

    @hookspec
    def labelsure_aggregators(self) -> Mapping[str, Callable[[], Aggregator]]:
        """Names for `aggregator=`."""

    @hookspec
    def labelsure_losses(self) -> Mapping[str, Callable[[], Loss]]:
        """Names for `risk=`."""
