"""Learning the `stacked` recalibrator, in single precision.

A label k whose probability has the logit z gets the new logit

    z + a_k + b_k z + c_k arcsinh(z) + context @ w_k.

Its curve (a_k, b_k, c_k) is the sum of one that all labels share and a departure from that. The
context describes the whole row. A ridge penalty shrinks every part toward 0, which is no change.
There are n rows, d labels, f features of a curve and c columns of context. The `embedded`
recalibrator solves the same problem, with more of both.
"""

import math
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._numerics import softplus
from labelsure_plugins._ridge import log_loss, minimise
from labelsure_plugins._shapes import Reals

# The features that every curve has, in their order along the first axis. Others may follow.
INTERCEPT = 0
LOGIT = 1
ARCSINH = 2

# Every cell informs the shared curve, so it needs hardly any penalty.
_SHARED_RIDGE = 0.1
# A few positives tell how common a label is, but it takes many to tell the shape of its curve.
_INTERCEPT_RIDGE = 2.0
_SHAPE_RIDGE = 20.0
# The penalties that are tried for the context, from the safest.
_CONTEXT_RIDGES = (3000.0, 300.0, 30.0, 3.0)
_ITERATIONS = 40
# A wide context is squared so many rows at a time, to spare a copy of it.
_ROWS_PER_BLOCK = 8192

_N_FOLDS = 3
# Folds are held out only until they have so many rows, to save time on large sets.
_ENOUGH_HELD_OUT_ROWS = 3000
# A gain is clear if, less so many standard errors, it is still this share of the loss.
_STANDARD_ERRORS = 2
_CLEAR_GAIN = 0.02


class Coefficients(NamedTuple):
    curves: Reals  # (f, d)
    context: Reals  # (c, d)


class StackingProblem(NamedTuple):
    """The rows that the recalibrator learns from."""

    curve_features: Reals  # (f, n, d)
    context: Reals  # (n, c)
    Y: Reals  # (n, d)
    known: Reals  # (n, d): 1 where Y is known, and 0 elsewhere

    def take(self, rows: Bools | Ints) -> "StackingProblem":
        return StackingProblem(
            curve_features=self.curve_features[:, rows].copy(),
            context=self.context[rows],
            Y=self.Y[rows],
            known=self.known[rows],
        )

    def coefficients(self, theta: Reals) -> Coefficients:
        """`theta` holds the shared curve, each label's departure, and the context's weights."""
        n_curve_features, _, n_labels = self.curve_features.shape
        context_start = n_curve_features * (1 + n_labels)
        shared = theta[:n_curve_features]
        departures = theta[n_curve_features:context_start].reshape(-1, n_labels)
        context = theta[context_start:].reshape(-1, n_labels)
        return Coefficients(curves=shared[:, None] + departures, context=context)

    def logits(self, coefficients: Coefficients) -> Reals:
        """(n, d): the recalibrated logits."""
        curves = coefficients.curves
        logits: Reals = self.context @ coefficients.context
        logits += curves[INTERCEPT]
        logits += (1 + curves[LOGIT]) * self.curve_features[LOGIT]
        for feature in range(ARCSINH, len(curves)):
            logits += curves[feature] * self.curve_features[feature]
        return logits

    def row_losses(self, logits: Reals) -> Reals:
        """(n,): the log loss of each row's known labels."""
        cell_losses = softplus(logits) - self.Y * logits
        return np.asarray((cell_losses * self.known).sum(axis=1))

    def solve(self, context_ridge: float) -> Coefficients:
        """The coefficients with the least penalised log loss."""
        column_ridges = np.full(self.context.shape[1], context_ridge)
        theta = self.search(column_ridges, None, _ITERATIONS)
        return self.coefficients(theta)

    def search(self, column_ridges: Floats, start: Floats | None, iterations: int) -> Floats:
        """The best theta, given a penalty per column of context. It starts at `start`, or at 0."""
        ridge = self._ridge(column_ridges)
        if start is None:
            start = np.zeros(len(ridge))
        return minimise(self.loss, ridge, self._curvature(), start, iterations)

    def loss(self, theta: Floats) -> tuple[float, Floats]:
        """The log loss, and its gradient."""
        coefficients = self.coefficients(theta.astype(np.float32))
        value, residuals = log_loss(self.logits(coefficients), self.Y, self.known)
        by_curve = np.einsum("fnd,nd->fd", self.curve_features, residuals)
        by_context = self.context.T @ residuals
        return value, _derivatives_in_theta(by_curve, by_context)

    def _curvature(self) -> Floats:
        """The loss's second derivatives, if each label had its base rate in every row."""
        base_rates = (self.Y.sum(axis=0) + 0.5) / (self.known.sum(axis=0) + 1)
        variances = base_rates * (1 - base_rates) * self.known
        by_curve = np.einsum("fnd,nd->fd", self.curve_features**2, variances)
        by_context = np.zeros((self.context.shape[1], self.Y.shape[1]), dtype=np.float32)
        for rows in gen_batches(len(self.Y), _ROWS_PER_BLOCK):
            by_context += self.context[rows].T ** 2 @ variances[rows]
        return _derivatives_in_theta(by_curve, by_context)

    def _ridge(self, column_ridges: Floats) -> Floats:
        """The penalty on each part of theta."""
        n_curve_features, _, n_labels = self.curve_features.shape
        return np.concatenate(
            [
                np.full(n_curve_features, _SHARED_RIDGE),
                np.full(n_labels, _INTERCEPT_RIDGE),
                np.full((n_curve_features - 1) * n_labels, _SHAPE_RIDGE),
                np.repeat(column_ridges, n_labels),
            ]
        )


def _derivatives_in_theta(by_curve: Reals, by_context: Reals) -> Floats:
    """Derivatives in the (f, d) curves and the (c, d) context, laid out as theta is."""
    by_shared_curve = by_curve.sum(axis=1)
    return np.concatenate([by_shared_curve, by_curve.ravel(), by_context.ravel()])


class RidgeChoice(NamedTuple):
    ridge: float
    gains_clearly: bool  # whether held-out rows are clearly likelier than without recalibration


class _Fold(NamedTuple):
    training: StackingProblem
    held_out: StackingProblem

    def losses_before(self) -> Reals:
        """The loss of each held-out row, with its probabilities as they came."""
        return self.held_out.row_losses(self.held_out.curve_features[LOGIT])

    def losses_after(self, context_ridge: float) -> Reals:
        """The loss of each held-out row, once recalibrated on the training rows."""
        coefficients = self.training.solve(context_ridge)
        return self.held_out.row_losses(self.held_out.logits(coefficients))


def choose_context_ridge(problem: StackingProblem, given: float | None) -> RidgeChoice:
    """Weaken the penalty on the context, unless it is given, while held-out rows get likelier."""
    ridges = _CONTEXT_RIDGES if given is None else (given,)
    best_ridge = ridges[0]
    if len(problem.Y) < _N_FOLDS:
        return RidgeChoice(best_ridge, gains_clearly=False)

    folds = _folds(problem)
    best_losses = np.array([np.inf])
    for ridge in ridges:
        losses = np.concatenate([fold.losses_after(ridge) for fold in folds])
        if losses.sum() >= best_losses.sum():
            break
        best_ridge = ridge
        best_losses = losses

    losses_before = np.concatenate([fold.losses_before() for fold in folds])
    return RidgeChoice(best_ridge, _is_clear_gain(losses_before, best_losses))


def _folds(problem: StackingProblem) -> list[_Fold]:
    """The rows are in a random order, so they are dealt to the folds in turn."""
    n_rows = len(problem.Y)
    fold_of_row = np.arange(n_rows) % _N_FOLDS
    n_needed = math.ceil(_N_FOLDS * _ENOUGH_HELD_OUT_ROWS / n_rows)

    folds = []
    for fold in range(min(_N_FOLDS, n_needed)):
        is_held_out = fold_of_row == fold
        training = problem.take(~is_held_out)
        folds.append(_Fold(training, held_out=problem.take(is_held_out)))
    return folds


def _is_clear_gain(losses_before: Reals, losses_after: Reals) -> bool:
    gains = losses_before - losses_after
    standard_error = gains.std() / np.sqrt(len(gains))
    lower_bound = gains.mean() - _STANDARD_ERRORS * standard_error
    return bool(lower_bound > _CLEAR_GAIN * losses_after.mean())
