"""Correcting a chain's probabilities for the label-sets that training says something about."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from labelsure.typing import Floats, Ints
from labelsure_plugins._chain import Chain
from labelsure_plugins._labelsets import distinct, locate
from labelsure_plugins._ridge import minimise

_MOST_LABELSETS = 1500
_MOST_CELLS = 1 << 19
_NEAR_MISSES = 100
_ROWS_FOR_EXPECTATIONS = 1000
N_TRAITS = 8


class Catalogue(NamedTuple):
    """Label-sets, and traits that compare how often each was seen with what the chain expects."""

    labelsets: Ints
    traits: Floats

    @classmethod
    def of(cls, chain: Chain, intercepts: Floats, Y: Ints) -> "Catalogue":
        seen, counts = distinct(Y)
        most = min(_MOST_LABELSETS, max(1, _MOST_CELLS // Y.shape[1]))
        commonest = seen[np.argsort(-counts, kind="stable")[:most]]
        sample = intercepts[:_ROWS_FOR_EXPECTATIONS]
        labelsets, _ = distinct(
            np.vstack([commonest, _near_misses(chain, sample, commonest, seen)])
        )
        position = locate(seen, labelsets)
        counts = np.where(position >= 0, counts[position], 0)
        log_expected = logsumexp(-chain.cost_table(sample, labelsets), axis=0)
        log_expected += np.log(len(Y) / len(sample))
        # Each ratio is the posterior factor of a Poisson count under a gamma prior.
        ratios = [np.log((counts + k) / (np.exp(log_expected) + k)) for k in (0.05, 0.5, 3)]
        once = counts == 1
        traits = [
            np.ones(len(counts)),
            counts == 0,
            once,
            log_expected,
            once * log_expected,
            *ratios,
        ]
        return cls(labelsets, np.column_stack(traits))


def _near_misses(chain: Chain, intercepts: Floats, commonest: Ints, seen: Ints) -> Ints:
    """Neighbours of common label-sets that the chain expects, though training never showed them."""
    d = seen.shape[1]
    centres = commonest[: max(1, min(_NEAR_MISSES, 4 * _MOST_CELLS // d**2))]
    neighbours, _ = distinct((centres[:, None] ^ np.eye(d, dtype=np.int8)).reshape(-1, d))
    neighbours = neighbours[locate(seen, neighbours) < 0]
    if not len(neighbours):
        return neighbours
    expected = logsumexp(-chain.cost_table(intercepts[:64], neighbours), axis=0)
    return neighbours[np.argsort(-expected, kind="stable")[:_NEAR_MISSES]]


class Contest(NamedTuple):
    """Some rows, for which the catalogue competes with all other label-sets taken together."""

    catalogue: Catalogue
    costs: Floats  # (n, m): the chain's
    lift: Floats  # (n, d)
    log_rest: Floats  # (n,): the chain's probability outside the catalogue

    @classmethod
    def of(cls, catalogue: Catalogue, chain: Chain, intercepts: Floats, lift: Floats) -> "Contest":
        costs = chain.cost_table(intercepts, catalogue.labelsets)
        return cls(catalogue, costs, lift, np.log(np.maximum(1 - np.exp(-costs).sum(axis=1), 1e-9)))

    def log_weights(self, theta: Floats) -> tuple[Floats, Floats]:
        """The catalogue's (n, m) log weights, and the log of all weight. theta = 0 is the chain."""
        tilt = self.lift * (theta[1] + theta[2 + N_TRAITS :])
        weights = np.ascontiguousarray((sparse.csr_array(self.catalogue.labelsets) @ tilt.T).T)
        weights += self.catalogue.traits @ theta[2 : 2 + N_TRAITS] - (1 + theta[0]) * self.costs
        top = np.maximum(weights.max(axis=1), self.log_rest)
        total = np.exp(weights - top[:, None]).sum(axis=1) + np.exp(self.log_rest - top)
        return weights, top + np.log(total)


def fit_correction(contests: list[tuple[Contest, Ints]], n_labels: int) -> Floats:
    """The theta under which held-out rows are likeliest. Each contest comes with its true Y."""
    winners = [locate(contest.catalogue.labelsets, Y) for contest, Y in contests]

    def loss(theta: Floats) -> tuple[float, Floats]:
        value, gradient = 0.0, np.zeros(len(theta))
        for (contest, _), winner in zip(contests, winners, strict=True):
            weights, total = contest.log_weights(theta)
            listed = np.flatnonzero(winner >= 0)
            value += total.sum() - weights[listed, winner[listed]].sum()
            residuals = np.exp(weights - total[:, None])
            residuals[listed, winner[listed]] -= 1
            by_label = (residuals @ contest.catalogue.labelsets.astype(float) * contest.lift).sum(
                axis=0
            )
            by_trait = residuals.sum(axis=0) @ contest.catalogue.traits
            shared = [-np.vdot(residuals, contest.costs), by_label.sum()]
            gradient += np.concatenate([shared, by_trait, by_label])
        return value, gradient

    ridge = np.repeat([2.0, 30.0], [2 + N_TRAITS, n_labels])
    return minimise(loss, ridge, float(sum(map(len, winners))), np.zeros(len(ridge)), 100)
