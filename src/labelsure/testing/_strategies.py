"""Small, awkward problems for Hypothesis to draw."""

from collections.abc import Sequence

import attrs
import numpy as np
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier

from labelsure._plugins.evidence import Evidence, Members
from labelsure._scoring.search.space import powerset
from labelsure._tables.shapes import Floats, Ints, Positions


@attrs.frozen(eq=False, repr=False)
class Case:
    """Rows with features `X`, probabilities `proba`, labels `Y` and `label_names`."""

    X: Floats
    proba: Floats
    Y: Ints
    label_names: tuple[str, ...]

    def take(self, rows: Positions) -> "Case":
        """A copy of some of the rows."""
        return Case(
            self.X[rows].copy(), self.proba[rows].copy(), self.Y[rows].copy(), self.label_names
        )

    def forest(self) -> ExtraTreesClassifier:
        """A small forest fitted to these rows, for measures that read `evidence.classifier`."""
        targets = self.Y if self.Y.shape[1] > 1 else self.Y[:, 0]
        return ExtraTreesClassifier(3, min_samples_leaf=2, random_state=0).fit(self.X, targets)

    def evidence(self, classifier: object = None) -> Evidence:
        """The rows as a measure sees them."""
        return Evidence(self.proba, self.X, self.label_names, classifier)

    def members(self) -> Members:
        """The rows as an aggregator sees them: one member per neighbouring pair of labels."""
        d = len(self.label_names)
        subsets = [[j, j + 1] for j in range(d - 1)] or [[0]]
        scores = [
            0.1 + np.abs(self.proba[:, None, subset] - powerset(len(subset))).sum(axis=2)
            for subset in subsets
        ]
        return Members(subsets, scores, [np.exp(-table) for table in scores])

    def __repr__(self) -> str:
        return f"Case(proba={self.proba.round(3).tolist()}, Y={self.Y.tolist()})"


@st.composite
def drawn(draw: st.DrawFn, n_rows: int, label_names: Sequence[str] | int, surest: float) -> Case:
    """A classifier that is never wrong gives each true label the probability `surest`."""
    if isinstance(label_names, int):
        label_names = [f"label{j}" for j in range(draw(st.integers(1, label_names)))]
    d = len(label_names)
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    X = rng.normal(size=(n_rows, 3))
    logits = X @ rng.normal(size=(3, d)) - 0.5
    Y = (logits + rng.normal(size=(n_rows, 1)) + rng.logistic(size=logits.shape) > 0).astype(
        np.int64
    )
    proba = expit(logits)
    if draw(st.booleans()):
        proba = np.rint(2 * proba) / 2
    if draw(st.booleans()):
        proba[:, -1], Y[:, -1] = proba[:, 0], Y[:, 0]
    if draw(st.booleans()):
        Y[:, d // 2] = draw(st.integers(0, 1))
    if draw(st.integers(0, 7)) == 7:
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
    return drawn(n_rows, max_labels if label_names is None else label_names, 0.999)
