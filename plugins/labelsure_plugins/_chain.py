"""A logistic chain: each label from the classifier's probabilities and the labels before it.

By the chain rule, P(y | x) is the product over the labels k of P(y_k | x, y_1, ..., y_k-1). Each
factor is a logistic regression, as in the probabilistic classifier chains of Dembczynski, Cheng
and Hullermeier (2010). The cost of a label-set is minus the log of its probability.

There are n rows, d labels in the chain's order, and c columns of context.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._numerics import (
    choose_clip,
    clipped_logit,
    column_scales,
    rowwise_product,
    softplus,
)

# A label y with the probability p enters later labels' regressions as y - SURPRISE * p. So it
# tells them something both by being there and by being unexpected.
SURPRISE = 0.75
# Intercepts are kept within this, so that `CostTable` can multiply their exponentials.
LARGEST_INTERCEPT = 30

# With more labels than this, the context is so many principal components.
_MOST_CONTEXT_COLUMNS = 64
_SMALLEST_CLIP = 1e-5
# Added to a row's expected number of labels, so that its logarithm is finite.
_SIZE_SMOOTHING = 0.1


class Inputs(NamedTuple):
    """How probabilities become features. The names of the fields are those in saved files."""

    clip: float  # how far probabilities are kept from 0 and 1
    prior: Floats  # (d,): the logit of each label's frequency
    mean_logit: Floats  # (d,)
    mean_root: Floats  # (d,): the mean square root of each label's probability
    projection: Floats  # (d, c): from centred square roots to the context

    @classmethod
    def fit(cls, proba: Floats, Y: Ints, known: Bools) -> "Inputs":
        clip = choose_clip(proba, floor=_SMALLEST_CLIP)
        frequencies = (Y.sum(axis=0) + 0.5) / (known.sum(axis=0) + 1)
        roots = np.sqrt(proba)
        return cls(
            clip=clip,
            prior=logit(frequencies),
            mean_logit=clipped_logit(proba, clip).mean(axis=0),
            mean_root=roots.mean(axis=0),
            projection=_context_projection(roots),
        )

    def lift(self, proba: Floats) -> Floats:
        """(n, d): half of how far each logit is above its mean in training."""
        return (clipped_logit(proba, self.clip) - self.mean_logit) / 2

    def label_features(self, proba: Floats, lift: Floats) -> list[Floats]:
        """Features whose coefficients the labels largely share. Each broadcasts to (n, d)."""
        constant = np.ones(1)
        bias = self.mean_logit - self.prior
        damped_logit = np.arcsinh(2 * lift + bias)
        expected_size = proba.sum(axis=1, keepdims=True)
        log_size = np.log(expected_size + _SIZE_SMOOTHING)
        return [constant, lift, damped_logit, proba, log_size, bias]

    def context(self, proba: Floats) -> Floats:
        """(n, c): the features of the whole row."""
        centred_roots = np.sqrt(proba) - self.mean_root
        return rowwise_product(centred_roots, self.projection)


def _context_projection(roots: Floats) -> Floats:
    """The matrix that standardises centred roots, and reduces them if they are many."""
    scaling = np.diag(1 / column_scales(roots))
    if roots.shape[1] <= _MOST_CONTEXT_COLUMNS:
        return scaling
    standardised = (roots - roots.mean(axis=0)) @ scaling
    # The eigenvalues are in rising order.
    _, axes = np.linalg.eigh(standardised.T @ standardised)
    return np.asarray(scaling @ axes[:, -_MOST_CONTEXT_COLUMNS:])


class Chain(NamedTuple):
    """A chain's coefficients. Label k has the logit `intercepts[:, k] + y @ parents[:, k]`."""

    per_label: Floats  # (features, d): of `Inputs.label_features`
    context: Floats  # (c, d): of `Inputs.context`
    parents: Floats  # (d, d), strictly upper triangular: of the earlier labels

    @classmethod
    def from_saved(cls, saved: dict[str, Floats]) -> "Chain":
        return cls(saved["own"], saved["context"], saved["parents"])

    def to_saved(self) -> dict[str, Floats]:
        """The coefficients, under the keys that saved files have."""
        return {"own": self.per_label, "context": self.context, "parents": self.parents}

    def intercepts(self, inputs: Inputs, proba: Floats, lift: Floats) -> Floats:
        """(n, d): each label's logit if no earlier label is present."""
        context_terms = rowwise_product(inputs.context(proba), self.context)
        logits = inputs.prior + lift + context_terms
        logits -= SURPRISE * rowwise_product(proba, self.parents)

        features = inputs.label_features(proba, lift)
        for feature, coefficients in zip(features, self.per_label, strict=True):
            logits += feature * coefficients
        return np.clip(logits, -LARGEST_INTERCEPT, LARGEST_INTERCEPT)

    def cost(self, intercepts: Floats, Y: Ints) -> Floats:
        """(n,): minus the log probability of one label-set per row."""
        logits = intercepts + sparse.csr_array(Y) @ self.parents
        logits_against = np.where(Y, -logits, logits)
        return np.asarray(softplus(logits_against).sum(axis=1))
