"""Keeping the labels of single rows out of a policy.

Whoever has a policy's file and the scores can tell which rows lie between two steps of a path. An
exact count of errors at each step would then tell which of those rows are wrong, and steps that lie
at the true tags would tell which tags are true. So a policy keeps both only in outline.
"""

import numpy as np

from labelsure._tables.shapes import Floats, Ints

# Errors are looked up only after so many more rows or tags, and counted only in fives.
_FEWEST_BETWEEN_KNOTS = 20
_ERRORS_ROUNDED_TO = 5
# A count that has just passed a multiple of five is, on average, about this far beyond it.
_USUAL_REMAINDER = 1
# How errors cluster is kept to within a tenth, so it matches the size of no one group.
_RATIO_STEP = 1.1
_VALUES_PER_MEAN = 10


def outline_of_moments(moments: Floats, n_decided: Floats) -> Floats:
    """One requirement's (5, steps) sums, as smooth curves that tell of no single row.

    `n_decided` moves by one for each row or tag that a step decides, and depends on no label.
    Totals depend on no single label either, so they are kept.
    """
    errors, totals, errors_squared, errors_by_totals, totals_squared = moments
    steps = np.arange(len(errors))

    knots = _knots(n_decided)
    rounded = _ERRORS_ROUNDED_TO * (errors[knots] // _ERRORS_ROUNDED_TO)
    # Between two knots with the same rounded count, a straight line is the better guess.
    is_kept = np.diff(rounded, prepend=0) > 0
    is_kept[-1] = True
    knots = knots[is_kept]
    heights = rounded[is_kept] + _USUAL_REMAINDER
    smooth_errors = np.interp(steps, np.append(-1, knots), np.append(0, heights))

    def in_proportion(sums: Floats) -> Floats:
        ratios = np.maximum(sums[knots], 1) / np.maximum(errors[knots], 1)
        coarse_ratios = _RATIO_STEP ** np.round(np.log(ratios) / np.log(_RATIO_STEP))
        return np.asarray(smooth_errors * np.interp(steps, knots, coarse_ratios))

    squared = in_proportion(errors_squared)
    by_totals = in_proportion(errors_by_totals)
    return np.array([smooth_errors, totals, squared, by_totals, totals_squared])


def _knots(n_decided: Floats) -> Ints:
    """Steps with enough rows or tags between them. The last step is one."""
    knots = []
    decided_at_knot = n_decided[0]
    for step, decided in enumerate(n_decided.tolist()):
        is_far_from_last_knot = abs(decided - decided_at_knot) >= _FEWEST_BETWEEN_KNOTS
        is_far_from_end = abs(n_decided[-1] - decided) >= _FEWEST_BETWEEN_KNOTS
        if is_far_from_last_knot and is_far_from_end:
            knots.append(step)
            decided_at_knot = decided
    return np.array([*knots, len(n_decided) - 1])


def outline_of_values(values: Floats, low: float, high: float, n_points: int) -> Floats:
    """Points from `low` to `high` that crowd where the sorted values do, but mark none of them."""
    n_means = len(values) // _VALUES_PER_MEAN
    blocks = values[: n_means * _VALUES_PER_MEAN].reshape(n_means, _VALUES_PER_MEAN)
    knots = np.concatenate([[low], blocks.mean(axis=1), [high]])
    places = np.linspace(0, len(knots) - 1, n_points)
    return np.asarray(np.interp(places, np.arange(len(knots)), knots))


def two_digits_up(scores: Floats) -> Floats:
    """Positive scores rounded up to two significant digits, so that they name no row."""
    unit = 10.0 ** (np.floor(np.log10(scores)) - 1)
    return np.asarray(np.ceil(scores / unit) * unit)
