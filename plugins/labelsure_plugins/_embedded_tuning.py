"""Choosing the two ridge penalties of the `embedded` recalibrator by cross-validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelsure.typing import Floats, Ints
from labelsure_plugins._chain_tuning import split_by_group
from labelsure_plugins._stacked_fit import StackingProblem

ITERATIONS = 100
# A fit that starts from the one for a neighbouring penalty needs fewer.
_WARM_ITERATIONS = 20

# The penalties that are tried, from the safest. The first all but turns its columns off.
_FEATURE_RIDGES = (100.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
_LOGIT_RIDGES = (3000.0, 300.0, 30.0, 3.0)
# A weaker penalty is taken if it lowers the held-out loss by this share.
_GAIN_ABOVE_NOISE = 0.001
# A penalty is a prior on the weights, so one that suits a sample suits all the rows.
_MOST_TUNING_ROWS = 6000


class Ridges(NamedTuple):
    logits: float  # on the other labels' logits
    features: float

    def by_column(self, problem: StackingProblem, n_features: int) -> Floats:
        """The penalty on each column of a context whose last columns are the features."""
        ridges = np.full(problem.context.shape[1], self.logits)
        ridges[-n_features:] = self.features
        return ridges


class Trial(NamedTuple):
    ridges: Ridges
    thetas: Sequence[Floats]  # for each fold, the fit to its training rows
    held_out_loss: float


class _Folds:
    """The folds of a problem whose rows are in a random order."""

    def __init__(self, problem: StackingProblem, groups: Ints, n_features: int) -> None:
        splits = split_by_group(groups[:_MOST_TUNING_ROWS], n_labels=problem.Y.shape[1])
        self.training = [problem.take(split.training) for split in splits]
        self.held_out = [problem.take(split.held_out) for split in splits]
        self.n_features = n_features

    def attempt(self, ridges: Ridges, neighbour: Trial | None) -> Trial:
        thetas = []
        total_loss = 0.0
        for fold, training in enumerate(self.training):
            column_ridges = ridges.by_column(training, self.n_features)
            if neighbour is None:
                theta = training.search(column_ridges, None, ITERATIONS)
            else:
                theta = training.search(column_ridges, neighbour.thetas[fold], _WARM_ITERATIONS)
            loss, _ = self.held_out[fold].loss(theta)
            thetas.append(theta)
            total_loss += loss
        return Trial(ridges, thetas, total_loss)

    def last_that_gains(self, best: Trial, candidates: list[Ridges]) -> Trial:
        """Try the candidates in turn, until held-out rows get less likely."""
        latest = best
        for ridges in candidates:
            latest = self.attempt(ridges, latest)
            if latest.held_out_loss >= best.held_out_loss:
                break
            if latest.held_out_loss < best.held_out_loss * (1 - _GAIN_ABOVE_NOISE):
                best = latest
        return best


def tune_ridges(
    problem: StackingProblem,
    groups: Ints,
    n_features: int,
    logit_ridge: float | None,
    feature_ridge: float | None,
) -> Trial:
    """Weaken each penalty that is not given, while held-out rows get likelier.

    A single group has no folds, and keeps the safest penalties.
    """
    logit_ridges = _LOGIT_RIDGES if logit_ridge is None else (logit_ridge,)
    feature_ridges = _FEATURE_RIDGES if feature_ridge is None else (feature_ridge,)
    safest = Ridges(logit_ridges[0], feature_ridges[0])
    if logit_ridge is not None and feature_ridge is not None:
        return Trial(safest, thetas=[], held_out_loss=0.0)

    folds = _Folds(problem, groups, n_features)
    best = folds.attempt(safest, neighbour=None)
    weaker_on_features = [best.ridges._replace(features=ridge) for ridge in feature_ridges[1:]]
    best = folds.last_that_gains(best, weaker_on_features)
    weaker_on_logits = [best.ridges._replace(logits=ridge) for ridge in logit_ridges[1:]]
    return folds.last_that_gains(best, weaker_on_logits)
