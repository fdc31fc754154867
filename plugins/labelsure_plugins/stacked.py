"""The `stacked` recalibrator. `_stacked_fit` has its formula, and learns it."""

from typing import Self, cast

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, clone

from labelsure.typing import Bools, Floats, Ints, OnnxGraph
from labelsure_plugins._numerics import choose_clip, clipped_logit, rowwise_product
from labelsure_plugins._onnx_nodes import onnx_arcsinh, onnx_clipped_logit, onnx_expit
from labelsure_plugins._ridge import one_blas_thread
from labelsure_plugins._stacked_fit import (
    ARCSINH,
    INTERCEPT,
    LOGIT,
    Coefficients,
    StackingProblem,
    choose_context_ridge,
)
from labelsure_plugins._stacked_inputs import (
    MOST_CONTEXT_COLUMNS,
    SMALLEST_CLIP,
    context_projection,
    training_rows,
)


@attrs.define(slots=False, eq=False, repr=False)
class Stacked(BaseEstimator):
    """Recalibrates probabilities: per label, a logistic regression on its logit and the others'.

    X holds one probability per label. Each label's curve is shrunk toward one that all share, so
    that a label with few positives rests on its own probability. The other labels' logits are
    shrunk strongly, by an amount chosen on folds. Unless those folds show a clear gain, the
    probabilities are returned as they came. Any other X is taken as plain features.

    Parameters
    ----------
    is_on : bool, optional
        True always recalibrates, and False never does. By default the folds decide.
    ridge : float, optional
        The penalty on the other labels' logits. With `is_on=True`, it spares the folds.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> chances = rng.random((2000, 2))
    >>> recalibrator = Stacked().fit(chances**0.2, rng.random(chances.shape) < chances)
    >>> bool(recalibrator.predict_proba([[0.7, 0.7]]).max() < 0.3)
    True
    """

    is_on: bool | None = None
    ridge: float | None = None

    # How far probabilities are kept from 0 and 1. None if X is plain features.
    clip_: float | None = attrs.field(init=False)
    # The context of a row is (logits - centre_) @ projection_.
    centre_: Floats = attrs.field(init=False)
    projection_: Floats = attrs.field(init=False)
    # (3, d): the coefficients of each label's curve.
    own_: Floats = attrs.field(init=False)
    # (c, d): the coefficients of the context. None if the recalibrator is off.
    context_: Floats | None = attrs.field(init=False)
    ridge_: float = attrs.field(init=False)

    def fit(self, X: ArrayLike, Y: Ints) -> Self:
        return self.fit_known(X, Y, np.ones(np.shape(Y), dtype=bool))

    def fit_known(self, X: ArrayLike, Y: Ints, known: Bools) -> Self:
        Y = np.asarray(Y)
        rows = training_rows(Y)
        inputs = np.asarray(X, dtype=np.float64)[rows]
        Y = Y[rows]
        known = known[rows]

        self.clip_ = None
        if inputs.shape == Y.shape and _are_probabilities(inputs):
            self.clip_ = choose_clip(inputs, floor=SMALLEST_CLIP)
        logits = self._logits(inputs)
        self.centre_ = logits.mean(axis=0)

        with one_blas_thread():
            self.projection_ = context_projection(logits, self.centre_)
            coefficients = self._learn(logits, Y, known)

        if coefficients is None:
            self.own_ = np.empty(0)
            self.context_ = None
        else:
            self.own_ = np.asarray(coefficients.curves, dtype=np.float64)
            self.context_ = np.asarray(coefficients.context, dtype=np.float64)
        return self

    def settled(self) -> Self:
        """An unfitted copy that keeps the choices of this one, whichever rows it gets."""
        is_on = self.context_ is not None
        return cast(Self, clone(self).set_params(is_on=is_on, ridge=self.ridge_ if is_on else None))

    def predict_proba(self, X: ArrayLike) -> Floats:
        inputs = np.array(X, dtype=np.float64)
        if inputs.shape[1:] != self.centre_.shape:
            n_columns = len(self.centre_)
            raise ValueError(f"X has shape {inputs.shape}, and fit had {n_columns} columns.")
        if self.context_ is None:
            return inputs

        logits = self._logits(inputs)
        curve_features = self._curve_features(logits, n_labels=self.own_.shape[1])
        curve_terms = (curve_features * self.own_[:, None]).sum(axis=0)
        context_terms = rowwise_product(self._context(logits), self.context_)
        new_logits = curve_features[LOGIT] + curve_terms + context_terms
        return np.asarray(expit(new_logits))

    def onnx_proba(self, graph: OnnxGraph, proba: str) -> str:
        """`predict_proba`, as the nodes of an ONNX graph."""
        if self.context_ is None:
            return proba

        logits = proba
        if self.clip_ is not None:
            logits = onnx_clipped_logit(graph, proba, self.clip_)

        offset = self.own_[INTERCEPT] - self.centre_ @ self.projection_ @ self.context_
        if len(self.centre_) <= MOST_CONTEXT_COLUMNS:
            new_logits = graph.op("Gemm", logits, self.projection_ @ self.context_, offset)
        else:
            # The product of the two matrices would have a cell for each pair of labels.
            context = graph.op("MatMul", logits, self.projection_)
            new_logits = graph.op("Gemm", context, self.context_, offset)

        if self.clip_ is not None:
            arcsinh = onnx_arcsinh(graph, logits)
            linear_terms = graph.op("Mul", logits, 1 + self.own_[LOGIT])
            arcsinh_terms = graph.op("Mul", arcsinh, self.own_[ARCSINH])
            new_logits = graph.op("Sum", new_logits, linear_terms, arcsinh_terms)
        return onnx_expit(graph, new_logits)

    def _learn(self, logits: Floats, Y: Ints, known: Bools) -> Coefficients | None:
        """The coefficients, or None if the probabilities are to stay as they are."""
        if self.is_on is False:
            return None

        curve_features = self._curve_features(logits, n_labels=Y.shape[1])
        problem = StackingProblem(
            curve_features=curve_features.astype(np.float32),
            context=self._context(logits).astype(np.float32),
            Y=Y.astype(np.float32),
            known=known.astype(np.float32),
        )
        if self.is_on and self.ridge is not None:
            self.ridge_ = self.ridge
            return problem.solve(self.ridge)
        choice = choose_context_ridge(problem, self.ridge)
        self.ridge_ = choice.ridge

        # Plain features are no probabilities, so they cannot be returned as they came.
        may_stay_off = self.is_on is None and self.clip_ is not None
        if may_stay_off and not choice.gains_clearly:
            return None
        return problem.solve(choice.ridge)

    def _logits(self, inputs: Floats) -> Floats:
        """The logits of probabilities. Plain features stay as they are."""
        if self.clip_ is None:
            return inputs
        return clipped_logit(inputs, self.clip_)

    def _curve_features(self, logits: Floats, n_labels: int) -> Floats:
        """(3, n, d): for each cell, 1, its logit, and the arcsinh of that."""
        if self.clip_ is None:
            # No plain feature belongs to one label, so only the intercept is left.
            logits = np.zeros((len(logits), n_labels))
        return np.array([np.ones_like(logits), logits, np.arcsinh(logits)])

    def _context(self, logits: Floats) -> Floats:
        """(n, c): the features of the whole row."""
        return rowwise_product(logits - self.centre_, self.projection_)


def _are_probabilities(inputs: Floats) -> bool:
    return bool(inputs.min() >= 0 and inputs.max() <= 1)
