"""The chance that a policy breaks its promise, in populations that are just too bad to pass.

A population is a few kinds of rows, each with its scores and its truth. Rows of one kind tie, so a
sample is told by its counts, and the binomial law gives the chance of each sample.
"""

import copy
import warnings
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from labelsure import GuaranteeError, LabelsureWarning, TriageClassifier

ALPHA = 0.1  # One minus the default confidence.
TARGET = 0.9
JUST_TOO_BAD = 1 - TARGET + 1e-6  # The least favourable share of errors.
HIGH, LOW = 0.93, 0.04
PLAIN = {"recalibrator": None, "measure": None}


class Kind(NamedTuple):
    """In a population, the count need not be whole."""

    count: float
    scores: list[float]
    truth: list[int]


def rows_of(kinds):
    counts = [round(kind.count) for kind in kinds]
    P = np.repeat([kind.scores for kind in kinds], counts, axis=0)
    Y = np.repeat([kind.truth for kind in kinds], counts, axis=0)
    return P, Y


def trained(kinds, groups=None, **requirements):
    """A model that has laid out its tests on these rows, and has yet to run them."""
    model = TriageClassifier(calibration_size=0, **PLAIN, **requirements)
    return model.fit(*rows_of(kinds), groups=groups)


def calibrated(model, P, Y, **keys):
    """A calibrated copy, or None if the rows are refused."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LabelsureWarning)
        try:
            return copy.copy(model).calibrate(P, Y, fair_sample=True, verified=True, **keys)
        except GuaranteeError:
            return None


def error_shares(model, population, stratum=None):
    """One minus each measure, over the whole population. A refusal makes no errors."""
    P = np.array([kind.scores for kind in population])
    is_true = np.array([kind.truth for kind in population]) == 1
    weights = np.array([kind.count for kind in population])
    answers = np.full(P.shape, -1)
    if model is not None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", LabelsureWarning)
            answers = model.predict(P, strata=None if stratum is None else [stratum] * len(P))

    def share(errors, totals):
        return weights @ errors / max(weights @ totals, 1e-12)

    applied = answers == 1
    false_tags = applied & ~is_true
    lost_tags = (answers == 0) & is_true
    is_automatic = (answers >= 0).all(axis=1)
    is_wrong = is_automatic & (false_tags | lost_tags).any(axis=1)
    by_label = map(share, lost_tags.T, is_true.T)
    return {
        "precision": share(false_tags.sum(axis=1), applied.sum(axis=1)),
        "recall": share(lost_tags.sum(axis=1), is_true.sum(axis=1)),
        "label_recall": max(by_label),
        "accuracy": share(is_wrong, is_automatic),
    }


def most_errors_that_pass(passes, n_units):
    """Or -1. More errors never help a sample to pass."""
    return bisect_left(range(n_units + 1), True, key=lambda n_errors: not passes(n_errors)) - 1


def exact_chance(passes, n_units):
    """For a test whose outcome, `passes(n_errors)`, depends on nothing else."""
    return binom.cdf(most_errors_that_pass(passes, n_units), n_units, JUST_TOO_BAD)


def chance_of_any(chances):
    """For independent events."""
    return 1 - np.prod(1 - np.array(chances))


def assert_within_budget(chance):
    """The lower bound is loose. It catches a test that passes next to nothing."""
    assert chance <= ALPHA, f"A promise breaks with a chance of {chance:.4f}."
    assert chance >= ALPHA / 20, f"The test spends only {chance:.4f} of its error budget."


def assert_seldom(n_broken, n_samples):
    """A valid test exceeds this with at most one seed in 1,000."""
    assert n_broken <= binom.isf(0.001, n_samples, ALPHA), f"{n_broken} of {n_samples} broke."
