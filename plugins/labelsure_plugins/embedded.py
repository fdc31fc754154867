"""The `embedded` recalibrator, which is `stacked` with the features in its context.

There are n rows, d labels and k features. `_stacked_fit` has the formula, and learns it.
"""

from numbers import Real
from typing import Self, cast

import attrs
import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone

from labelsure import Evidence
from labelsure.typing import Bools, Floats, Ints, OnnxGraph
from labelsure_plugins._embedded_tuning import ITERATIONS, tune_ridges
from labelsure_plugins._features import Scaling, count_features, feature_blocks, require_width
from labelsure_plugins._numerics import choose_clip, clipped_logit, rowwise_product
from labelsure_plugins._onnx_nodes import onnx_arcsinh, onnx_clipped_logit, onnx_expit
from labelsure_plugins._ridge import one_blas_thread
from labelsure_plugins._shapes import Reals
from labelsure_plugins._stacked_fit import StackingProblem
from labelsure_plugins._stacked_inputs import SMALLEST_CLIP, context_projection, training_rows

# Training takes a sample whose features have at most so many cells, which is 256 MiB.
_MOST_FEATURE_CELLS = 1 << 26


@attrs.define(slots=False, eq=False, repr=False)
class Embedded(BaseEstimator):
    """Recalibrates probabilities with features, such as embeddings: a logistic model per label.

    X is an `Evidence` with features. Each label's model takes its own logit, through a curve that
    is shrunk toward one that all labels share, and the other logits and the features under ridge
    penalties. So a label with few positives rests on its own probability, and features that say
    nothing get next to no weight. The features' units do not matter.

    Parameters
    ----------
    ridge : float, optional
        The penalty on the other labels' logits. By default it is chosen on folds.
    feature_ridge : float, optional
        The penalty on the features, once they are scaled so that a row's length is about 1. By
        default it is chosen on folds.

    Examples
    --------
    >>> features = np.random.default_rng(0).normal(size=(300, 2))
    >>> undecided = Evidence(np.full((300, 2), 0.5), features=features)
    >>> recalibrator = Embedded().fit(undecided, features > 0)
    >>> recalibrator.predict_proba(Evidence([[0.5, 0.5]], features=[[2, -2]])).round(2)
    array([[1., 0.]])
    """

    ridge: float | None = None
    feature_ridge: float | None = None

    # How far probabilities are kept from 0 and 1.
    clip_: float = attrs.field(init=False)
    # The logits' part of the context is (logits - logit_centre_) @ projection_.
    logit_centre_: Floats = attrs.field(init=False)
    projection_: Floats = attrs.field(init=False)
    # The coefficients of `_curve_features`, and those of that context. Each has d columns.
    curves_: Floats = attrs.field(init=False)
    context_: Floats = attrs.field(init=False)
    # The features add (features - feature_centre_) @ feature_weights_ to the logits.
    feature_centre_: Floats = attrs.field(init=False)
    feature_weights_: Floats = attrs.field(init=False)
    ridge_: float = attrs.field(init=False)
    feature_ridge_: float = attrs.field(init=False)

    needs_features = True

    def fit(self, X: Evidence, Y: Ints) -> Self:
        return self.fit_known(X, Y, np.ones(np.shape(Y), dtype=bool))

    def fit_known(self, X: Evidence, Y: Ints, known: Bools) -> Self:
        _check_ridge("ridge", self.ridge)
        _check_ridge("feature_ridge", self.feature_ridge)
        _require_features(X)
        n_features = count_features(X)
        Y = np.asarray(Y)
        rows = training_rows(Y)[: _MOST_FEATURE_CELLS // n_features]
        evidence = X.take(rows)

        self.clip_ = choose_clip(evidence.proba, floor=SMALLEST_CLIP)
        logits = clipped_logit(evidence.proba, self.clip_)
        self.logit_centre_ = logits.mean(axis=0)
        scaling = Scaling.fit(evidence)

        with one_blas_thread():
            self.projection_ = context_projection(logits, self.logit_centre_)
            problem = StackingProblem(
                curve_features=np.array(self._curve_features(logits), dtype=np.float32),
                context=self._training_context(logits, evidence, scaling),
                Y=Y[rows].astype(np.float32),
                known=known[rows].astype(np.float32),
            )
            groups = X.groups[rows]
            tuning = tune_ridges(problem, groups, n_features, self.ridge, self.feature_ridge)
            start = tuning.thetas[0] if tuning.thetas else None
            theta = problem.search(tuning.ridges.by_column(problem, n_features), start, ITERATIONS)

        coefficients = problem.coefficients(theta)
        self.curves_ = coefficients.curves.astype(np.float64)
        self.context_ = coefficients.context[:-n_features].astype(np.float64)
        self.feature_centre_ = scaling.centre
        self.feature_weights_ = scaling.factors[:, None] * coefficients.context[-n_features:]
        self.ridge_ = tuning.ridges.logits
        self.feature_ridge_ = tuning.ridges.features
        return self

    def settled(self) -> Self:
        """An unfitted copy that keeps the penalties of this one, whichever rows it gets."""
        copy = clone(self).set_params(ridge=self.ridge_, feature_ridge=self.feature_ridge_)
        return cast(Self, copy)

    def predict_proba(self, X: Evidence) -> Floats:
        _require_features(X)
        require_width(X, len(self.feature_centre_))
        n_labels = len(self.logit_centre_)
        if X.proba.shape[1:] != (n_labels,):
            raise ValueError(f"X.proba has shape {X.proba.shape}, and fit had {n_labels} labels.")

        logits = clipped_logit(X.proba, self.clip_)
        new_logits = logits + rowwise_product(self._logit_context(logits), self.context_)
        for feature, coefficients in zip(self._curve_features(logits), self.curves_, strict=True):
            new_logits += feature * coefficients
        for rows, features in feature_blocks(X):
            centred = features - self.feature_centre_
            new_logits[rows] += rowwise_product(centred, self.feature_weights_)
        return np.asarray(expit(new_logits))

    def onnx_proba(self, graph: OnnxGraph, proba: str, features: str) -> str:
        """`predict_proba`, as the nodes of an ONNX graph."""
        logits = onnx_clipped_logit(graph, proba, self.clip_)
        lifts = graph.op("Sub", logits, self.logit_centre_)
        context = graph.op("MatMul", lifts, self.projection_)
        centred = graph.op("Sub", features, self.feature_centre_)
        terms = [
            logits,
            graph.op("MatMul", context, self.context_),
            graph.op("MatMul", centred, self.feature_weights_),
        ]

        # In the order of `_curve_features`.
        curve_features: list[str | Floats] = [
            np.ones(1),
            logits,
            onnx_arcsinh(graph, logits),
            self._label_bias(),
            graph.op("ReduceMean", lifts, [1]),
            graph.op("Sub", logits, graph.op("ReduceMax", logits, [1])),
        ]
        for feature, coefficients in zip(curve_features, self.curves_, strict=True):
            terms.append(graph.op("Mul", feature, coefficients))
        return onnx_expit(graph, graph.op("Sum", *terms))

    def _curve_features(self, logits: Floats) -> list[Floats]:
        """The (n, d) features whose coefficients the labels largely share.

        The first three are those of `stacked`. The others undo the habits of zero-shot scores,
        which run high for some labels and for some rows, whatever the truth.
        """
        row_bias = (logits - self.logit_centre_).mean(axis=1, keepdims=True)
        gap_to_best = logits - logits.max(axis=1, keepdims=True)
        tables = [np.ones(1), logits, np.arcsinh(logits), self._label_bias(), row_bias, gap_to_best]
        return list(np.broadcast_arrays(*tables))

    def _label_bias(self) -> Floats:
        """(d,): how far each label's logits run above those of all labels."""
        return np.asarray(self.logit_centre_ - self.logit_centre_.mean())

    def _logit_context(self, logits: Floats) -> Floats:
        return rowwise_product(logits - self.logit_centre_, self.projection_)

    def _training_context(self, logits: Floats, evidence: Evidence, scaling: Scaling) -> Reals:
        """The logits' context and then the scaled features, in single precision."""
        n_logit_columns = self.projection_.shape[1]
        n_columns = n_logit_columns + len(scaling.centre)
        context = np.empty((len(logits), n_columns), dtype=np.float32)
        context[:, :n_logit_columns] = self._logit_context(logits)
        for rows, features in feature_blocks(evidence):
            context[rows, n_logit_columns:] = scaling.apply(features)
        return context


def _require_features(X: object) -> None:
    if not isinstance(X, Evidence) or count_features(X) == 0:
        raise ValueError(
            "embedded is a recalibrator that needs features, such as embeddings. Give "
            "Evidence(scores, features=...) in place of the scores."
        )


def _check_ridge(name: str, ridge: object) -> None:
    is_positive = isinstance(ridge, Real) and 0 < float(ridge) < np.inf
    if ridge is not None and not is_positive:
        raise ValueError(f"{name} must be None or a positive number, got {ridge!r}.")
