"""Where the runs of the fallback procedure start, and with what share of alpha.

The procedure is valid for any weights that add up to 1 and are fixed before the test. So these
choices affect only how bold a step can pass. There is one way for each thing that is known
beforehand: other units, the number of units alone, or the model's own probabilities.
"""

import math

import numpy as np
from scipy.special import ndtri_exp

from labelsure._tables.shapes import Bools, Floats, Ints

# The main start is where a pass is likeliest, and has most of alpha.
_MAIN_WEIGHT = 0.55
# If the test's units err sooner than the training units did, an earlier start still passes.
_EARLY_WEIGHT = 0.35
# If an early run fails by bad luck, a later start keeps that from costing the whole path.
_LATE_WEIGHT = 0.1
# The steps to fall back on take this from the early start, and nearly always hand it on.
_FALLBACK_WEIGHT = 0.1
# The early start is the first step whose z is within so much of the best.
_EARLY_Z_GAP = 0.5
# From this z on, a pass is as good as sure, if the test's units are like the training units.
_SURE_Z = 4.0

# The first start has units enough to expect so many errors. With fewer, nothing can pass.
_ERRORS_AT_FIRST_START = 5
# Each start has so many times the units of the one before.
_GROWTH_BETWEEN_STARTS = 1.6

# For multiples of the level's odds, the weight of the step at which the model expects such odds.
_WEIGHT_AT_ODDS = {1 / 3: 0.2, 1: 0.4, 3: 0.2, 9: 0.1}


def weights_from_training(log_chances: Floats, n_fallback: int, may_fall_back: bool) -> Floats:
    """(steps,) weights, from each step's log chance to pass, as training units suggest it.

    Strict steps count too few units to pass, and bold ones make too many errors. The best start
    lies between, but training units place it only roughly, so there is one on either side too.
    The first `n_fallback` steps are far stricter than the rest, and are only to fall back on.
    """
    weights = np.zeros(len(log_chances))
    scores = _z_of(log_chances[n_fallback:])
    is_sure = is_sure_to_pass(log_chances[n_fallback:])
    if is_sure.any():
        # Training units may flatter a scorer, and a renewal may find it worse. Then the last sure
        # step fails, however many units there are, so a run starts at the first one too.
        early_start, main_start = np.flatnonzero(is_sure)[[0, -1]].tolist()
    else:
        main_start = int(scores.argmax())
        early_start = first_likely_step(log_chances[n_fallback:])
    expected_end = int(np.flatnonzero(scores >= 0).max(initial=main_start))
    late_start = (main_start + expected_end) // 2

    weights[n_fallback + early_start] += _EARLY_WEIGHT
    weights[n_fallback + main_start] += _MAIN_WEIGHT
    weights[n_fallback + late_start] += _LATE_WEIGHT
    if n_fallback and may_fall_back and not is_sure.any():
        weights[n_fallback + early_start] -= _FALLBACK_WEIGHT
        weights[int(log_chances[:n_fallback].argmax())] += _FALLBACK_WEIGHT
    return weights


def is_sure_to_pass(log_chances: Floats) -> Bools:
    return _z_of(log_chances) >= _SURE_Z


def first_likely_step(log_chances: Floats) -> int:
    """The first step that is nearly as likely to pass as any."""
    scores = _z_of(log_chances)
    return int(np.argmax(scores >= scores.max() - _EARLY_Z_GAP))


def _z_of(log_chances: Floats) -> Floats:
    """The z with Phi(z) = each chance. A sure pass gets a finite z, which can be compared."""
    return np.asarray(np.minimum(ndtri_exp(log_chances), 2 * _SURE_Z))


def geometric_starts(n_units: int, level: float) -> Ints:
    """The numbers of units at which runs of equal weight start, on a path that adds them singly.

    They depend only on the number of units and the level, so they need no training units.
    """
    first = min(_ERRORS_AT_FIRST_START / level, n_units)
    n_starts = 1 + round(math.log(n_units / first, _GROWTH_BETWEEN_STARTS))
    starts = first * (n_units / first) ** np.linspace(0, 1, n_starts)
    return np.rint(starts).astype(np.int64)


def weights_near_level(error_chances: Floats, level: float | Floats) -> Floats:
    """(..., steps) weights, for steps at which the model gives itself these rising error chances.

    Most goes to a few steps about the level. There, a model with sound probabilities has units
    enough and errors few enough to pass. The rest is spread evenly, for models that are far off.
    `level` may be (paths, 1).
    """
    n_steps = len(error_chances)
    spread_weight = (1 - sum(_WEIGHT_AT_ODDS.values())) / n_steps
    weights = np.zeros(np.broadcast_shapes(error_chances.shape, np.shape(level)))
    for multiple, weight in _WEIGHT_AT_ODDS.items():
        odds = multiple * level / (1 - level)
        step = np.minimum(np.searchsorted(error_chances, odds / (1 + odds)), n_steps - 1)
        weights += weight * (np.arange(n_steps) == step)
    return weights + spread_weight
