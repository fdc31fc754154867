"""Correcting a chain's probabilities for the label-sets that training says something about."""

from typing import NamedTuple

import numpy as np

from labelsure.typing import Floats, Ints
from labelsure_plugins._chain import Chain, CostTable
from labelsure_plugins._labelsets import distinct, locate
from labelsure_plugins._ridge import minimise

_MOST_LABELSETS = 1500
_MOST_CELLS = 1 << 19
_NEAR_MISSES = 100
ROWS_FOR_EXPECTATIONS = 1000
_ITERATIONS = 30
_NEGLIGIBLE = -60
N_TRAITS = 8


class Catalogue(NamedTuple):
    """Label-sets, and traits that compare how often each was seen with what the chain expects."""

    labelsets: Ints
    traits: Floats

    @classmethod
    def of(cls, chain: Chain, sample: Floats, Y: Ints) -> "Catalogue":
        """`sample` has the intercepts of some of the rows."""
        seen, counts = distinct(Y)
        most = min(_MOST_LABELSETS, max(1, _MOST_CELLS // Y.shape[1]))
        commonest = seen[np.argsort(-counts, kind="stable")[:most]]
        labelsets, _ = distinct(
            np.vstack([commonest, _near_misses(chain, sample, commonest, seen)])
        )
        position = locate(seen, labelsets)
        counts = np.where(position >= 0, counts[position], 0)
        log_expected = _log_expected(chain, sample, labelsets)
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


def _log_expected(chain: Chain, intercepts: Floats, labelsets: Ints) -> Floats:
    costs = CostTable(chain.parents, labelsets).of(intercepts)
    least = costs.min(axis=0)
    return np.asarray(np.log(np.exp(np.maximum(least - costs, _NEGLIGIBLE)).sum(axis=0)) - least)


def _near_misses(chain: Chain, intercepts: Floats, commonest: Ints, seen: Ints) -> Ints:
    """Neighbours of common label-sets that the chain expects, though training never showed them."""
    d = seen.shape[1]
    centres = commonest[: max(1, min(_NEAR_MISSES, 4 * _MOST_CELLS // d**2))]
    neighbours, _ = distinct((centres[:, None] ^ np.eye(d, dtype=np.int8)).reshape(-1, d))
    neighbours = neighbours[locate(seen, neighbours) < 0]
    if not len(neighbours):
        return neighbours
    expected = _log_expected(chain, intercepts[:64], neighbours)
    return neighbours[np.argsort(-expected, kind="stable")[:_NEAR_MISSES]]


class Weigher:
    """The catalogue competes with all other label-sets taken together. theta = 0 is the chain."""

    def __init__(self, catalogue: Catalogue, chain: Chain) -> None:
        self.catalogue, self.costs = catalogue, CostTable(chain.parents, catalogue.labelsets)
        self.present = 1 - self.costs.absent

    def contest(self, intercepts: Floats, lift: Floats) -> "Contest":
        costs = self.costs.of(intercepts)
        rest = np.maximum(1 - np.exp(-costs).sum(axis=1), 1e-9)
        return Contest(self.present, self.catalogue.traits, costs, lift, np.log(rest))


class Contest(NamedTuple):
    """While the correction is learnt, these are in single precision."""

    present: Floats  # (d, m): the catalogue
    traits: Floats  # (m, traits)
    costs: Floats  # (n, m): the chain's
    lift: Floats  # (n, d)
    log_rest: Floats  # (n,): the chain's probability outside the catalogue

    def log_weights(self, theta: Floats) -> Floats:
        weights: Floats = (self.lift * (theta[1] + theta[2 + N_TRAITS :])) @ self.present
        weights += self.traits @ theta[2 : 2 + N_TRAITS]
        weights -= (1 + theta[0]) * self.costs
        return weights

    def normalised(self, log_weights: Floats) -> tuple[Floats, Floats]:
        """The catalogue's (n, m) probabilities, and the log of all weight."""
        top = np.maximum(log_weights.max(axis=1), self.log_rest)
        shares = log_weights - top[:, None]
        np.exp(np.maximum(shares, _NEGLIGIBLE, out=shares), out=shares)
        total = shares.sum(axis=1) + np.exp(self.log_rest - top)
        shares /= total[:, None]
        return shares, top + np.log(total)

    def moments(self, shares: Floats, power: int = 1) -> Floats:
        """The sum, weighed by `shares`, of this power of what each part of theta multiplies."""
        by_label = ((shares @ self.present.T) * self.lift**power).sum(axis=0)
        costs = -np.vdot(shares, self.costs) if power == 1 else np.vdot(shares, self.costs**2)
        by_trait = shares.sum(axis=0) @ self.traits**power
        return np.concatenate([[costs, by_label.sum()], by_trait, by_label], dtype=np.float64)


def fit_correction(contests: list[tuple[Contest, Ints]], n_labels: int) -> Floats:
    """The theta under which held-out rows are likeliest.

    Each contest comes with the place of each row's true label-set in the catalogue, or -1.
    """
    contests = [(Contest._make(t.astype(np.float32) for t in own), won) for own, won in contests]

    def loss(theta: Floats) -> tuple[float, Floats]:
        value, gradient = 0.0, np.zeros(len(theta))
        for contest, winner in contests:
            weights = contest.log_weights(theta.astype(np.float32))
            listed = np.flatnonzero(winner >= 0)
            residuals, total = contest.normalised(weights)
            value += float(total.sum() - weights[listed, winner[listed]].sum())
            residuals[listed, winner[listed]] -= 1
            gradient += contest.moments(residuals)
        return value, gradient

    ridge = np.repeat([2.0, 30.0], [2 + N_TRAITS, n_labels])
    curvature = np.zeros(len(ridge))
    for contest, _ in contests:
        shares = contest.normalised(-contest.costs)[0]
        curvature += contest.moments(shares * (1 - shares), 2)
    return minimise(loss, ridge, curvature, np.zeros(len(ridge)), _ITERATIONS)
