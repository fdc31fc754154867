"""The `stacked` recalibrator."""

from typing import NamedTuple, Self, cast

import attrs
import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.utils.extmath import randomized_svd

from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._chain import clip_for, clipped_logit, product, softplus
from labelsure_plugins._ridge import log_loss, minimise, one_blas_thread
from labelsure_plugins._shapes import Data, Graph, Reals

_MOST_CONTEXT = 200
_MOST_TRAINING_CELLS = 1 << 21
_FOLDS = 3
_ENOUGH_HELD_OUT = 3000
_CONTEXT_RIDGES = (3000.0, 300.0, 30.0, 3.0)
_ITERATIONS = 40
_CLEAR_GAIN = 0.02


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

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> chances = rng.random((2000, 2))
    >>> recalibrator = Stacked().fit(chances**0.2, rng.random(chances.shape) < chances)
    >>> bool(recalibrator.predict_proba([[0.7, 0.7]]).max() < 0.3)
    True
    """

    is_on: bool | None = None

    clip_: float | None = attrs.field(init=False)
    centre_: Floats = attrs.field(init=False)
    projection_: Floats = attrs.field(init=False)
    own_: Floats = attrs.field(init=False)
    context_: Floats | None = attrs.field(init=False)

    def fit(self, X: Data, Y: Ints) -> Self:
        return self.fit_known(X, Y, np.ones(np.shape(Y), dtype=bool))

    def fit_known(self, X: Data, Y: Ints, known: Bools) -> Self:
        X, Y = np.asarray(X, dtype=np.float64), np.asarray(Y)
        most = max(_MOST_TRAINING_CELLS // Y.shape[1], 500)
        rows = np.random.default_rng(0).permutation(len(Y))[:most]
        X, Y, known = X[rows], Y[rows], known[rows]
        is_proba = X.shape == Y.shape and X.min() >= 0 and X.max() <= 1
        self.clip_ = clip_for(X, floor=1e-7) if is_proba else None
        logits = self._logits(X)
        self.centre_, scale = logits.mean(axis=0), np.maximum(logits.std(axis=0), 1e-3)
        with one_blas_thread():
            if X.shape[1] <= _MOST_CONTEXT:
                self.projection_ = np.diag(1 / scale)
            else:
                axes = randomized_svd(
                    (logits - self.centre_) / scale, _MOST_CONTEXT // 2, random_state=0
                )[2]
                self.projection_ = axes.T / scale[:, None]
            tables = *self._features(logits, Y.shape[1]), Y, known
            problem = _Problem(*(table.astype(np.float32) for table in tables))
            must_gain = self.clip_ is not None and self.is_on is None
            ridge = None if self.is_on is False else problem.best_ridge(must_gain)
            self.own_, self.context_ = problem.solve(ridge) if ridge else (np.empty(0), None)
        return self

    def settled(self) -> Self:
        """An unfitted copy that is on or off as this one is, whichever rows it gets."""
        return cast(Self, clone(self).set_params(is_on=self.context_ is not None))

    def predict_proba(self, X: Data) -> Floats:
        X = np.array(X, dtype=np.float64)
        if X.shape[1:] != self.centre_.shape:
            raise ValueError(f"X has shape {X.shape}, and fit had {len(self.centre_)} columns.")
        if self.context_ is None:
            return np.asarray(X)
        own, context = self._features(self._logits(X), self.own_.shape[1])
        return np.asarray(
            expit(own[1] + (own * self.own_[:, None]).sum(0) + product(context, self.context_))
        )

    def onnx_proba(self, graph: Graph, proba: str) -> str:
        """`predict_proba`, as the nodes of an ONNX graph."""
        if self.context_ is None:
            return proba
        op, logits = graph.op, proba
        if self.clip_ is not None:
            clipped = op("Clip", proba, self.clip_, 1 - self.clip_)
            logits = op("Log", op("Div", clipped, op("Sub", 1.0, clipped)))
        offset = self.own_[0] - self.centre_ @ self.projection_ @ self.context_
        if len(self.centre_) <= _MOST_CONTEXT:
            total = op("Gemm", logits, self.projection_ @ self.context_, offset)
        else:  # The product of the two would have a cell for each pair of labels.
            total = op("Gemm", op("MatMul", logits, self.projection_), self.context_, offset)
        if self.clip_ is not None:
            # Runtimes have no Asinh for doubles.
            root = op("Sqrt", op("Add", op("Mul", logits, logits), 1.0))
            arcsinh = op("Log", op("Add", logits, root))
            own = op("Mul", logits, 1 + self.own_[1]), op("Mul", arcsinh, self.own_[2])
            total = op("Sum", total, *own)
        # A runtime's Sigmoid loses the digits of a tiny probability.
        return str(op("Div", 1.0, op("Add", 1.0, op("Exp", op("Neg", total)))))

    def _logits(self, X: Floats) -> Floats:
        return X if self.clip_ is None else clipped_logit(X, self.clip_)

    def _features(self, logits: Floats, n_labels: int) -> tuple[Floats, Floats]:
        """(3, n, d) of each label alone, and (n, c) of the whole row."""
        own = np.zeros((len(logits), n_labels)) if self.clip_ is None else logits
        context = product(logits - self.centre_, self.projection_)
        return np.array([np.ones_like(own), own, np.arcsinh(own)]), context


class _Problem(NamedTuple):
    own: Reals
    context: Reals
    Y: Reals
    known: Reals

    def take(self, rows: Bools) -> "_Problem":
        return _Problem(
            self.own[:, rows].copy(), self.context[rows], self.Y[rows], self.known[rows]
        )

    def logits(self, own: Reals, context: Reals) -> Reals:
        linear = self.context @ context + own[0] + (1 + own[1]) * self.own[1]
        return np.asarray(linear + own[2] * self.own[2])

    def losses(self, logits: Reals) -> Floats:
        return np.asarray(((softplus(logits) - self.Y * logits) * self.known).sum(axis=1))

    def best_ridge(self, must_gain: bool) -> float | None:
        """The penalty on the context under which held-out rows are likeliest."""
        fold = np.arange(len(self.Y)) % _FOLDS
        if len(self.Y) < _FOLDS:
            return None if must_gain else _CONTEXT_RIDGES[0]
        n_folds = min(_FOLDS, -(-_FOLDS * _ENOUGH_HELD_OUT // len(self.Y)))
        splits = [(self.take(fold != k), self.take(fold == k)) for k in range(n_folds)]
        best, least = _CONTEXT_RIDGES[0], np.array([np.inf])
        for ridge in _CONTEXT_RIDGES:
            losses = np.concatenate(
                [new.losses(new.logits(*old.solve(ridge))) for old, new in splits]
            )
            if losses.sum() >= least.sum():
                break
            best, least = ridge, losses
        gains = np.concatenate([new.losses(new.own[1]) for _, new in splits]) - least
        is_clear = gains.mean() - 2 * gains.std() / np.sqrt(len(gains)) > _CLEAR_GAIN * least.mean()
        return best if is_clear or not must_gain else None

    def solve(self, context_ridge: float) -> tuple[Floats, Floats]:
        n_own, _, d = self.own.shape

        def unflatten(theta: Floats) -> tuple[Floats, Floats]:
            shared, departures, context = np.split(theta, [n_own, n_own * (1 + d)])
            return shared[:, None] + departures.reshape(n_own, d), context.reshape(-1, d)

        def flatten(own: Floats, context: Floats) -> Floats:
            return np.concatenate([own.sum(axis=1), own.ravel(), context.ravel()])

        def loss(theta: Floats) -> tuple[float, Floats]:
            logits = self.logits(*unflatten(theta.astype(np.float32)))
            value, residuals = log_loss(logits, self.Y, self.known)
            own = np.einsum("fnd,nd->fd", self.own, residuals)
            return value, flatten(own, self.context.T @ residuals)

        rates = (self.Y.sum(axis=0) + 0.5) / (self.known.sum(axis=0) + 1)
        weights = rates * (1 - rates) * self.known
        curvature = flatten(
            np.einsum("fnd,nd->fd", self.own**2, weights), self.context.T**2 @ weights
        )
        ridge = np.repeat(
            [0.1, 2.0, 20.0, context_ridge], [n_own, d, 2 * d, self.context.shape[1] * d]
        )
        return unflatten(minimise(loss, ridge, curvature, np.zeros(len(ridge)), _ITERATIONS))
