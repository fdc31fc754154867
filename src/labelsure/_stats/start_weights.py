"""Where the runs of the fallback procedure start, and with what share of alpha.

The procedure is valid for any weights that add up to 1 and are fixed before the test. So these
choices affect only how bold a step can pass. There is one way for each thing that is known
beforehand: other units, the number of units alone, or the model's own probabilities.
"""

import math

import numpy as np

from labelsure._tables.shapes import Floats, Ints

# The main start is where a pass is likeliest, and has most of alpha.
_MAIN_WEIGHT = 0.55
# If the test's units err sooner than the training units did, an earlier start still passes.
_EARLY_WEIGHT = 0.35
# If an early run fails by bad luck, a later start keeps that from costing the whole path.
_LATE_WEIGHT = 0.1
# The early start is the first step with this share of the main start's evidence.
_EARLY_EVIDENCE = 0.8
# Draws are averaged as p^(1/3), so that those in which the test barely passes weigh most.
_WEAK_DRAWS_POWER = 1 / 3
_LOWEST_LOG_P = -50

# The first start has units enough to expect so many errors. With fewer, nothing can pass.
_ERRORS_AT_FIRST_START = 5
# Each start has so many times the units of the one before.
_GROWTH_BETWEEN_STARTS = 1.6

# For multiples of the level's odds, the weight of the step at which the model expects such odds.
_WEIGHT_AT_ODDS = {1 / 3: 0.2, 1: 0.4, 3: 0.2, 9: 0.1}


def weights_from_training(log_p_values: Floats, expected_end: int) -> Floats:
    """(steps,) weights for three starts, from the (draws, steps) log p-values to expect.

    Strict steps count too few units to pass, and bold ones make too many errors. The best start
    lies between, but training units place it only roughly, so there is one on either side too.
    `expected_end` is the boldest step that is expected to pass.
    """
    tempered = np.exp(_WEAK_DRAWS_POWER * np.maximum(log_p_values, _LOWEST_LOG_P))
    evidence = -np.log(tempered.mean(axis=0))

    main_start = int(evidence.argmax())
    early_start = int(np.argmax(evidence >= _EARLY_EVIDENCE * evidence.max()))
    late_start = (main_start + max(main_start, expected_end)) // 2

    weights = np.zeros(len(evidence))
    weights[early_start] += _EARLY_WEIGHT
    weights[main_start] += _MAIN_WEIGHT
    weights[late_start] += _LATE_WEIGHT
    return weights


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
