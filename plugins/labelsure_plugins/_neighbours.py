"""Blending a classifier's probabilities with what a row's neighbours in the features say.

`_prototypes` guesses each label from the features. A logistic curve that the labels largely share
then weighs the guesses against the probability. It is learnt from out-of-fold guesses, which are as
wrong as those for new rows.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from labelsure import Evidence
from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._features import Scaling, feature_blocks, require_width
from labelsure_plugins._numerics import choose_clip, clipped_logit
from labelsure_plugins._prototypes import (
    Kernel,
    find_prototypes,
    fit_weights,
    regress,
    squared_distances,
    vote,
)
from labelsure_plugins._stacked_fit import StackingProblem
from labelsure_plugins._stacked_inputs import SMALLEST_CLIP

_N_FOLDS = 5
# Training takes a sample of so many rows, to bound its time.
_MOST_TRAINING_ROWS = 6000
# Features are used only if they lower the squared error of the base rates by this share.
_GAIN_ABOVE_NOISE = 0.01
# The regression's result may lie outside 0 and 1, and says little near them. A vote may be 0 or 1.
# Their logits are taken within these margins.
_REGRESSION_MARGIN = 0.02
_VOTE_MARGIN = 0.002


class Guesses(NamedTuple):
    """What the features alone say about n rows."""

    regression: Floats  # (n, d): how far each label is above its base rate
    votes: Floats  # (n, d)


class Neighbours(NamedTuple):
    """The fitted blend. The names of the fields are those in saved files."""

    centre: Floats  # (k,): of `Scaling`
    factors: Floats  # (k,): of `Scaling`
    prototypes: Floats  # (m, k)
    prototype_labels: Floats  # (m, d)
    sharpness: float  # of the regression
    weights: Floats  # (m, d): of the regression
    base_rates: Floats  # (d,)
    clip: float  # how far probabilities are kept from 0 and 1
    curves: Floats  # (f, d): the coefficients of `_curve_features`

    def blended(self, evidence: Evidence) -> Floats:
        """The (n, d) probabilities of these rows, given their features too."""
        require_width(evidence, len(self.centre))
        scaling = Scaling(self.centre, self.factors)
        regression = np.empty(evidence.proba.shape)
        votes = np.empty(evidence.proba.shape)
        for rows, features in feature_blocks(evidence):
            distances = squared_distances(scaling.apply(features), self.prototypes)
            regression[rows] = regress(distances, self.sharpness, self.weights)
            votes[rows] = vote(distances, self.prototype_labels)
        return self.blend(evidence.proba, Guesses(regression, votes))

    def blend(self, proba: Floats, guesses: Guesses) -> Floats:
        logits = clipped_logit(proba, self.clip)
        curve_features = _curve_features(logits, guesses, self.base_rates)
        changes = (curve_features * self.curves[:, None]).sum(axis=0)
        return np.asarray(expit(logits + changes))


class Blend(NamedTuple):
    neighbours: Neighbours | None  # None if there is nothing to learn from the features
    proba: Floats  # (n, d): of the training rows, each from guesses that did not see its labels


def learn_blend(evidence: Evidence, Y: Ints, known: Bools, groups: Ints) -> Blend:
    """Learn from rows that are in a random order."""
    sample = slice(_MOST_TRAINING_ROWS)
    sampled = evidence.take(sample)
    proba = sampled.proba
    Y = Y[sample]
    known = known[sample]
    _, group_of_row = np.unique(groups[sample], return_inverse=True)

    scaling = Scaling.fit(sampled)
    features = np.vstack([scaling.apply(block) for _, block in feature_blocks(sampled)])
    base_rates = (Y.sum(axis=0) + 0.5) / (known.sum(axis=0) + 1)
    # An unknown label counts as expected.
    labels = np.where(known, Y, proba)
    targets = labels - base_rates

    out_of_fold = _guess_out_of_fold(features, labels, targets, group_of_row % _N_FOLDS)
    if out_of_fold is None:
        return Blend(None, evidence.proba)
    kernel, guesses = out_of_fold
    prototypes = find_prototypes(features, labels)

    clip = choose_clip(proba, floor=SMALLEST_CLIP)
    curve_features = _curve_features(clipped_logit(proba, clip), guesses, base_rates)
    neighbours = Neighbours(
        centre=scaling.centre,
        factors=scaling.factors,
        prototypes=prototypes.features,
        prototype_labels=prototypes.labels,
        sharpness=kernel.sharpness,
        weights=fit_weights(prototypes.features, features, targets)[kernel],
        base_rates=base_rates,
        clip=clip,
        curves=_fit_curves(curve_features, Y, known),
    )

    unsampled = evidence.take(slice(_MOST_TRAINING_ROWS, None))
    blended = np.vstack([neighbours.blend(proba, guesses), neighbours.blended(unsampled)])
    return Blend(neighbours, blended)


def _guess_out_of_fold(
    features: Floats, labels: Floats, targets: Floats, fold_of_row: Ints
) -> tuple[Kernel, Guesses] | None:
    """The best kernel and its guesses. None if rows are too few, or base rates guess as well."""
    votes = np.empty(labels.shape)
    regressions: dict[Kernel, Floats] = defaultdict(lambda: np.empty(labels.shape))
    for fold in np.unique(fold_of_row):
        held_out = fold_of_row == fold
        training = ~held_out
        # Prototypes rest on labels, so each fold has its own.
        prototypes = find_prototypes(features[training], labels[training])
        if len(prototypes.features) == 0:
            return None

        distances = squared_distances(features[held_out], prototypes.features)
        votes[held_out] = vote(distances, prototypes.labels)
        weights_of = fit_weights(prototypes.features, features[training], targets[training])
        for kernel, weights in weights_of.items():
            regressions[kernel][held_out] = regress(distances, kernel.sharpness, weights)

    errors = {kernel: np.square(table - targets).sum() for kernel, table in regressions.items()}
    best = min(errors, key=errors.__getitem__)
    if errors[best] > (1 - _GAIN_ABOVE_NOISE) * np.square(targets).sum():
        return None
    return best, Guesses(regressions[best], votes)


def _curve_features(logits: Floats, guesses: Guesses, base_rates: Floats) -> Floats:
    """(f, n, d): those of `stacked`, each label's prior, and the guesses."""
    tables = [
        np.ones(1),
        logits,
        np.arcsinh(logits),
        logit(base_rates),
        guesses.regression,
        clipped_logit(base_rates + guesses.regression, _REGRESSION_MARGIN),
        clipped_logit(guesses.votes, _VOTE_MARGIN),
    ]
    return np.array(np.broadcast_arrays(*tables))


def _fit_curves(curve_features: Floats, Y: Ints, known: Bools) -> Floats:
    """(f, d): the coefficients. There is no context, since the chain that follows has one."""
    problem = StackingProblem(
        curve_features=curve_features.astype(np.float32),
        context=np.empty((len(Y), 0), dtype=np.float32),
        Y=Y.astype(np.float32),
        known=known.astype(np.float32),
    )
    return problem.solve(context_ridge=0).curves.astype(np.float64)
