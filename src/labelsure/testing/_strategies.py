"""Small, awkward problems for Hypothesis to draw."""

from collections.abc import Sequence
from typing import TypeAlias

import attrs
import numpy as np
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier

from labelsure._plugins.evidence import Evidence, Members
from labelsure._scoring.search.space import powerset
from labelsure._tables.shapes import Floats, Ints, Positions

LabelNames: TypeAlias = Sequence[str] | None

_N_FEATURES = 3
# The units of the columns of `evidence.features`. The last column never varies.
_FEATURE_UNITS = (1.0, 1000.0, 0.001, 0.0)
_LARGEST_SEED = 2**16
# Labels are a little more often absent than present.
_INTERCEPT = -0.5
# One case in so many has a classifier that is never wrong.
_CASES_PER_FLAWLESS_ONE = 8
# Short of 1, since an estimator refuses scores that equal the labels.
_SUREST_PROBABILITY = 0.999
# Members' scores start here, so that their p-values stay under 1.
_LOWEST_MEMBER_SCORE = 0.1
_MOST_SHOWN_FEATURES = 24


@attrs.frozen(eq=False, repr=False)
class Case:
    """Rows with a classifier's input `X`, probabilities `proba`, labels `Y` and `label_names`.

    `features` is what a plugin reads as `evidence.features`. It is None until `with_features`.
    """

    X: Floats
    proba: Floats
    Y: Ints
    label_names: tuple[str, ...]
    features: Floats | None = None

    def take(self, rows: Positions) -> "Case":
        """A copy of some of the rows."""
        return Case(
            X=self.X[rows].copy(),
            proba=self.proba[rows].copy(),
            Y=self.Y[rows].copy(),
            label_names=self.label_names,
            features=None if self.features is None else self.features[rows].copy(),
        )

    def with_features(self) -> "Case":
        """These rows with four features, in unlike units. One is constant, and rows may tie."""
        coarse = np.rint(self.X)
        columns = np.arange(len(_FEATURE_UNITS)) % coarse.shape[1]
        return attrs.evolve(self, features=1 + coarse[:, columns] * _FEATURE_UNITS)

    def forest(self) -> ExtraTreesClassifier:
        """A small forest fitted to these rows, for measures that read `evidence.classifier`."""
        forest = ExtraTreesClassifier(n_estimators=3, min_samples_leaf=2, random_state=0)
        if self.Y.shape[1] == 1:
            return forest.fit(self.X, self.Y[:, 0])  # scikit-learn wants one label flat.
        return forest.fit(self.X, self.Y)

    def evidence(self, classifier: object = None) -> Evidence:
        """The rows as a measure sees them."""
        return Evidence(self.proba, self.X, self.label_names, classifier, features=self.features)

    def members(self) -> Members:
        """The rows as an aggregator sees them: one member per neighbouring pair of labels."""
        n_labels = len(self.label_names)
        if n_labels == 1:
            subsets = [[0]]
        else:
            subsets = [[label, label + 1] for label in range(n_labels - 1)]

        # Each member scores a label-set by its distance from the probabilities.
        scores = []
        for subset in subsets:
            differences = self.proba[:, None, subset] - powerset(len(subset))
            distances = np.abs(differences).sum(axis=2)
            scores.append(_LOWEST_MEMBER_SCORE + distances)
        p_values = [np.exp(-table) for table in scores]
        return Members(subsets, scores, p_values)

    def __repr__(self) -> str:
        fields = f"proba={self.proba.round(3).tolist()}, Y={self.Y.tolist()}"
        if self.features is not None:
            # An embedding is too long to print whole.
            features = np.array2string(self.features, precision=3, threshold=_MOST_SHOWN_FEATURES)
            fields += f", features={features}"
        return f"Case({fields})"


@st.composite
def drawn(draw: st.DrawFn, n_rows: int, label_names: Sequence[str] | int, surest: float) -> Case:
    """A case with these labels, or with up to so many.

    A classifier that is never wrong gives each true label the probability `surest`.
    """
    if isinstance(label_names, int):
        n_drawn = draw(st.integers(1, label_names))
        label_names = [f"label{j}" for j in range(n_drawn)]
    n_labels = len(label_names)

    # A logistic model, in which noise that a row's labels share makes them depend on each other.
    rng = np.random.default_rng(draw(st.integers(0, _LARGEST_SEED)))
    X = rng.normal(size=(n_rows, _N_FEATURES))
    weights = rng.normal(size=(_N_FEATURES, n_labels))
    logits = X @ weights + _INTERCEPT
    row_noise = rng.normal(size=(n_rows, 1))
    cell_noise = rng.logistic(size=logits.shape)
    Y = (logits + row_noise + cell_noise > 0).astype(np.int64)
    proba = expit(logits)

    # Each awkward trait is drawn by itself, so that a failure shrinks to those that cause it.
    has_coarse_probabilities = draw(st.booleans())
    if has_coarse_probabilities:
        proba = np.rint(2 * proba) / 2

    has_twin_labels = draw(st.booleans())
    if has_twin_labels:
        proba[:, -1] = proba[:, 0]
        Y[:, -1] = Y[:, 0]

    has_constant_label = draw(st.booleans())
    if has_constant_label:
        Y[:, n_labels // 2] = draw(st.integers(0, 1))

    highest_draw = _CASES_PER_FLAWLESS_ONE - 1
    is_never_wrong = draw(st.integers(0, highest_draw)) == highest_draw
    if is_never_wrong:
        proba = surest * Y
    return Case(X, proba, Y, tuple(label_names))


def cases(
    n_rows: int = 30, *, max_labels: int = 5, label_names: Sequence[str] | None = None
) -> st.SearchStrategy[Case]:
    """A Hypothesis strategy for a `Case` of 1 to `max_labels` labels, or of `label_names`.

    Cases often have probabilities of exactly 0, 0.5 and 1, twin labels, a constant label, or a
    classifier that is never wrong. Its scores stop short of 1, since an estimator refuses scores
    that equal the labels.
    """
    if label_names is None:
        return drawn(n_rows, max_labels, _SUREST_PROBABILITY)
    return drawn(n_rows, label_names, _SUREST_PROBABILITY)
