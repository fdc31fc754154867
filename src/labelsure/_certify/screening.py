"""A trial of a measure on a few rows, since its folds and its search take most of the time."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from labelsure._plugins.evidence import Evidence
from labelsure._plugins.optional import claims_log_probability
from labelsure._scoring.learning import settled
from labelsure._scoring.source import ProbabilitySource
from labelsure._scoring.training import Training, fit_measure
from labelsure._tables.shapes import Component, Floats, Ints

_ROWS_TO_FIT = 200
_ROWS_TO_JUDGE = 800
# With fewer rows than this, the whole work takes little longer than a trial.
_FEWEST_ROWS_FOR_A_TRIAL = 500
_SMALLEST_PROBABILITY = 1e-7
# If a row's likeliest label-set has a smaller chance, the best few say nothing of its labels, and
# the search for them is long.
_LEAST_CHANCE_OF_BEST = 1e-3
# A measure gains more from further rows than a recalibrator does, so it may be a little behind.
_MOST_LOSS_RATIO = 1.04


def shows_promise(
    measure: Component, evidence: Evidence, rivals: Sequence[ProbabilitySource], training: Training
) -> bool:
    """Whether it makes the true label-sets about as likely as the best simpler scorer does.

    `rivals` are the fitted recalibrators. Each learns again, from the same few rows as the measure.
    """
    if not claims_log_probability(training.component("measure", measure)):
        return True
    order = np.random.default_rng(training.seed).permutation(int(training.group_numbers.max()) + 1)
    rows = np.argsort(order[training.group_numbers], kind="stable")
    rows = rows[training.n_unknown(1)[rows] == 0]
    if len(rows) < _FEWEST_ROWS_FOR_A_TRIAL:
        recalibrated = [rival.proba(evidence.proba) for rival in rivals]
        return _has_likely_labelsets([evidence.proba, *recalibrated])

    seen = rows[:_ROWS_TO_FIT]
    unseen = rows[_ROWS_TO_FIT : _ROWS_TO_FIT + _ROWS_TO_JUDGE]
    few = training.take(seen)
    scored_few = few.for_recalibrator(None, evidence.proba[seen])
    given = evidence.proba[unseen]
    rival_probabilities = [given]
    for rival in rivals:
        recalibrator = ProbabilitySource.fit(settled(rival.classifier, rival), scored_few)
        rival_probabilities.append(recalibrator.proba(given))
    if not _has_likely_labelsets(rival_probabilities):
        return False

    truth = training.Y[unseen]
    rival_loss = min(_log_loss(proba, truth) for proba in rival_probabilities)
    fitted = fit_measure(measure, partial(evidence.take, seen), few)
    loss = float(np.mean(fitted.score(evidence.take(unseen), truth)))
    return loss < _MOST_LOSS_RATIO * rival_loss


def _has_likely_labelsets(probabilities: Sequence[Floats]) -> bool:
    chances = [np.maximum(proba, 1 - proba).prod(axis=1).mean() for proba in probabilities]
    return bool(max(chances) >= _LEAST_CHANCE_OF_BEST)


def _log_loss(proba: Floats, truth: Ints) -> float:
    """The mean over rows of minus the log probability of the true label-set."""
    chances = np.maximum(np.where(truth, proba, 1 - proba), _SMALLEST_PROBABILITY)
    return float(-np.log(chances).sum(axis=1).mean())
