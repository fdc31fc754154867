"""The `mlp` classifier."""

from typing import Self, TypeAlias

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

_Features: TypeAlias = "Floats | sparse.csr_array"

_BATCH_SIZE = 64
# A spread below this share of a column's mean is only rounding, and the column is constant.
_ROUNDING_NOISE = 1e-12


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

    # The network reads (X - centre_) / spread_.
    centre_: Floats = attrs.field(init=False)
    spread_: Floats = attrs.field(init=False)
    # For each layer, from the epoch with the least validation loss.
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
        features = self._scaled(X)
        self._train(features, np.asarray(Y))
        return self

    def predict_proba(self, X: Data) -> Floats:
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        logits = _logits(self._scaled(X), self.weights_, self.biases_)
        return np.asarray(expit(logits))

    def _train(self, features: _Features, Y: Ints) -> None:
        n_rows, n_labels = Y.shape
        rng = check_random_state(self.random_state)
        n_validation = int(self.validation_fraction * n_rows)
        validation, training = np.split(rng.permutation(n_rows), [n_validation])
        if n_validation == 0:
            validation = training

        targets = Y[training]
        classes = np.arange(n_labels)
        if n_labels == 1:
            # scikit-learn takes a single label as a choice between two classes.
            targets = targets[:, 0]
            classes = np.arange(2)

        batch_size = min(_BATCH_SIZE, len(training))
        network = MLPClassifier(self.hidden_layer_sizes, batch_size=batch_size, random_state=rng)
        best_loss = np.inf
        best_epoch = 0
        for epoch in range(self.max_epochs):
            network.partial_fit(features[training], targets, classes=classes)
            loss = _mean_log_loss(network, features[validation], Y[validation])
            if loss < best_loss:
                best_loss = loss
                best_epoch = epoch
                self.weights_ = [weights.copy() for weights in network.coefs_]
                self.biases_ = [biases.copy() for biases in network.intercepts_]
            elif epoch - best_epoch >= self.patience:
                break

    def _scaled(self, X: _Features) -> _Features:
        if not sparse.issparse(X):
            return (X - self.centre_) / self.spread_
        # Sparse arrays do not broadcast, so a product repeats the centre for each row.
        ones = sparse.csr_array(np.ones((X.shape[0], 1)))
        centres = ones @ sparse.csr_array([self.centre_])
        centred = sparse.csr_array(X) - centres
        return centred @ sparse.diags_array(1 / self.spread_)


def _centre_and_spread(X: sparse.csr_array) -> tuple[Floats, Floats]:
    """What to subtract from each column, and what to divide it by.

    Columns that are mostly filled are standardised. The others are only divided by their largest
    magnitude, and so stay sparse.
    """
    n_rows, n_columns = X.shape
    centre = np.zeros(n_columns)
    spread = abs(X).max(axis=0).toarray().ravel()

    is_filled = (X != 0).sum(axis=0) > n_rows / 2
    filled_columns = X[:, is_filled].toarray()
    centre[is_filled] = filled_columns.mean(axis=0)
    spread[is_filled] = filled_columns.std(axis=0)

    varies = spread > _ROUNDING_NOISE * np.abs(centre)
    return centre, np.where(varies, spread, 1.0)


def _mean_log_loss(network: MLPClassifier, features: _Features, Y: Ints) -> float:
    logits = _logits(features, network.coefs_, network.intercepts_)
    logits_against = np.where(Y, -logits, logits)
    return float(np.logaddexp(0, logits_against).mean())


def _logits(features: _Features, weights: list[Floats], biases: list[Floats]) -> Floats:
    """The network's output, before the sigmoid."""
    activations = features
    for layer_weights, layer_biases in zip(weights[:-1], biases[:-1], strict=True):
        activations = np.maximum(activations @ layer_weights + layer_biases, 0)
    return np.asarray(activations @ weights[-1] + biases[-1])
