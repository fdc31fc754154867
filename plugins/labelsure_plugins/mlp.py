"""The `mlp` classifier."""

from typing import Self

import attrs
import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.neural_network import MLPClassifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from labelsure.typing import Floats, Ints
from labelsure_plugins._shapes import Data


@attrs.define(slots=False, eq=False, repr=False)
class Mlp(BaseEstimator):
    """Five ReLU layers with sigmoid outputs and early stopping, after the 2024 paper.

    It scales its own features. Training stops on the validation log loss: scikit-learn's own
    rule watches the share of exactly right rows, which stays flat while the network still learns.

    Parameters
    ----------
    hidden_layer_sizes : tuple[int, ...]
        The width of each layer.
    validation_fraction : float, default=0.2
        The share of rows kept aside to decide when to stop.
    patience : int, default=8
        Stop after this many epochs without a better validation loss.
    max_epochs : int, default=200
        Stop here in any case.
    random_state : int, Generator, optional
        Seeds the validation split, the first weights and the batches.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> Mlp(max_epochs=30, random_state=0).fit(X, 1 * (X > 0)).predict_proba([[2, -2]]) > 0.5
    array([[ True, False]])
    """

    hidden_layer_sizes: tuple[int, ...] = (128, 128, 64, 64, 32)
    validation_fraction: float = 0.2
    patience: int = 8
    max_epochs: int = 200
    random_state: int | np.random.RandomState | None = None

    centre_: Floats = attrs.field(init=False)
    spread_: Floats = attrs.field(init=False)
    weights_: list[Floats] = attrs.field(init=False)
    biases_: list[Floats] = attrs.field(init=False)

    def fit(self, X: Data, Y: Ints) -> Self:
        if not 0 < self.validation_fraction < 1 or self.max_epochs < 1:
            raise ValueError(
                "validation_fraction must be between 0 and 1 and max_epochs at least 1, got "
                f"{self.validation_fraction!r} and {self.max_epochs!r}."
            )
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64)
        self.centre_, self.spread_ = _centre_and_spread(sparse.csr_array(X))
        X, Y = self._scaled(X), np.asarray(Y)
        rng = check_random_state(self.random_state)
        validation, train = np.split(
            rng.permutation(len(Y)), [int(self.validation_fraction * len(Y))]
        )
        if not len(validation):
            validation = train
        network = MLPClassifier(
            self.hidden_layer_sizes, batch_size=min(64, len(train)), random_state=rng
        )
        targets = Y[train] if Y.shape[1] > 1 else Y[train, 0]
        best_loss, best_epoch = np.inf, 0
        for epoch in range(self.max_epochs):
            network.partial_fit(X[train], targets, classes=np.arange(max(2, Y.shape[1])))
            logits = _logits(X[validation], network.coefs_, network.intercepts_)
            loss = np.logaddexp(0, np.where(Y[validation], -logits, logits)).mean()
            if loss < best_loss:
                best_loss, best_epoch = loss, epoch
                self.weights_ = [weights.copy() for weights in network.coefs_]
                self.biases_ = [biases.copy() for biases in network.intercepts_]
            elif epoch - best_epoch >= self.patience:
                break
        return self

    def predict_proba(self, X: Data) -> Floats:
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return np.asarray(expit(_logits(self._scaled(X), self.weights_, self.biases_)))

    def _scaled(self, X: Data) -> Data:
        if not sparse.issparse(X):
            return (X - self.centre_) / self.spread_
        centres = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array([self.centre_])
        return (sparse.csr_array(X) - centres) @ sparse.diags_array(1 / self.spread_)


def _centre_and_spread(X: sparse.csr_array) -> tuple[Floats, Floats]:
    """Standardise the mostly filled columns. The others are only shrunk, and so stay sparse."""
    filled = (X != 0).sum(axis=0) > X.shape[0] / 2
    centre, spread = np.zeros(X.shape[1]), abs(X).max(axis=0).toarray().ravel()
    columns = X[:, filled].toarray()
    centre[filled], spread[filled] = columns.mean(axis=0), columns.std(axis=0)
    return centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1.0)


def _logits(X: Data, weights: list[Floats], biases: list[Floats]) -> Floats:
    for layer_weights, layer_biases in zip(weights[:-1], biases[:-1], strict=True):
        X = np.maximum(X @ layer_weights + layer_biases, 0)
    return np.asarray(X @ weights[-1] + biases[-1])
