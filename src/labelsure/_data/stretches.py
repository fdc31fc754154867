"""Finding a stretch of rows whose truth does not go with their scores, while that of the rest does.

That is what parts of a file look like when they are joined in the wrong order.

A row's *agreement* is its share of the covariance of scores and truth. The hypothesis is that the
rows stand in a random order. Take any tilt t, and give each row the weight exp(-t * agreement),
scaled so that the weights average 1. The product of the weights in a fixed stretch then has an
expectation of at most 1, since drawing without replacement does not raise it (Hoeffding, 1963,
theorem 4). By Markov's inequality it exceeds x with a chance of at most 1 / x, and Bonferroni's
correction covers every stretch and tilt.

Files are often sorted, by time, score or label. So a stretch must also look mispaired: its scores
and its truth vary as they do elsewhere, and yet not together.
"""

from typing import NamedTuple

import numpy as np

from labelsure._tables.shapes import Bools, Floats

_FALSE_ALARM_RATE = 1e-6
# Per standard deviation of the agreement. Small ones find long stretches, and large ones short.
_TILTS = (0.25, 0.5, 1, 2, 4)
_FEWEST_ROWS = 30  # In the stretch, and beside it. Fewer give no steady covariance.
# As shares of the same figure in the other rows.
_LEAST_VARIANCE = 0.5
_MOST_COVARIANCE = 0.25


def unrelated_stretch(scores: Floats, truth: Floats, is_known: Bools) -> slice | None:
    """The stretch, if there is one. The arguments are (rows, labels), in the order of the file."""
    n_rows = len(scores)
    if n_rows < 2 * _FEWEST_ROWS:
        return None
    agreement = np.vecdot(_centred(scores, is_known), _centred(truth, is_known))
    if agreement.std() == 0:
        return None
    standardized = (agreement - agreement.mean()) / agreement.std()

    n_tests = len(_TILTS) * n_rows * (n_rows + 1) / 2
    for tilt in _TILTS:
        log_weights = -tilt * standardized
        log_weights -= np.logaddexp.reduce(log_weights) - np.log(n_rows)
        stretch = _with_largest_sum(log_weights)
        is_beyond_chance = log_weights[stretch].sum() > np.log(n_tests / _FALSE_ALARM_RATE)
        if is_beyond_chance and _looks_mispaired(scores, truth, is_known, stretch):
            return stretch
    return None


def _centred(values: Floats, is_known: Bools) -> Floats:
    """Less each label's mean, and 0 in the unknown cells."""
    n_known = np.maximum(is_known.sum(axis=0), 1)
    means = values.sum(axis=0, where=is_known) / n_known
    return np.where(is_known, values - means, 0.0)


def _with_largest_sum(values: Floats) -> slice:
    running_sums = np.append(0, values.cumsum())
    rises = running_sums - np.minimum.accumulate(running_sums)
    stop = int(rises.argmax())
    start = int(running_sums[: stop + 1].argmin())
    return slice(start, stop)


class _Moments(NamedTuple):
    """Each is a mean over the labels."""

    score_variance: float
    truth_variance: float
    covariance: float

    @classmethod
    def of(cls, scores: Floats, truth: Floats, is_known: Bools) -> "_Moments":
        scores = _centred(scores, is_known)
        truth = _centred(truth, is_known)
        products = scores**2, truth**2, scores * truth
        return cls(*(float(product.mean()) for product in products))


def _looks_mispaired(scores: Floats, truth: Floats, is_known: Bools, stretch: slice) -> bool:
    others = np.delete(np.arange(len(scores)), stretch)
    if min(len(others), stretch.stop - stretch.start) < _FEWEST_ROWS:
        return False
    inside = _Moments.of(scores[stretch], truth[stretch], is_known[stretch])
    outside = _Moments.of(scores[others], truth[others], is_known[others])
    return bool(
        outside.covariance > 0
        and abs(inside.covariance) < _MOST_COVARIANCE * outside.covariance
        and inside.score_variance > _LEAST_VARIANCE * outside.score_variance
        and inside.truth_variance > _LEAST_VARIANCE * outside.truth_variance
    )
