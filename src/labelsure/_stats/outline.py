"""Outlines of sums and values along a path, which tell of no single unit.

Whoever has a policy's file and the scores can tell which rows lie between two steps. An exact count
of errors at each step would then tell which of those rows are wrong, and steps that lie at the true
tags would tell which tags are true. So a policy keeps both only in outline. No test uses them.
"""

import numpy as np

from labelsure._stats.counts import Moments
from labelsure._tables.shapes import Floats, Ints

# Errors are looked up only after so many more rows or tags, and counted only in fives.
_FEWEST_BETWEEN_KNOTS = 20
_ERRORS_ROUNDED_TO = 5
# A count that has just passed a multiple of five is, on average, about this far beyond it.
_USUAL_REMAINDER = 1
# How errors cluster is kept to within a tenth, so it matches the size of no one group.
_RATIO_STEP = 1.1
_VALUES_PER_MEAN = 10


def outline_of_moments(moments: Moments, n_undecided: Floats) -> Moments:
    """The sums as smooth curves.

    `n_undecided` moves by one for each row or tag that a step decides, and depends on no label.
    The totals depend on no single label either, so they are kept.
    """
    errors = moments.errors
    steps = np.arange(len(errors))

    knots = _knots(n_undecided)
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

    return Moments(
        errors=smooth_errors,
        totals=moments.totals,
        errors_squared=in_proportion(moments.errors_squared),
        errors_by_totals=in_proportion(moments.errors_by_totals),
        totals_squared=moments.totals_squared,
    )


def _knots(n_undecided: Floats) -> Ints:
    """Steps with enough rows or tags between them. The last step is one."""
    knots = []
    undecided_at_knot = n_undecided[0]
    for step, undecided in enumerate(n_undecided.tolist()):
        is_far_from_last_knot = abs(undecided - undecided_at_knot) >= _FEWEST_BETWEEN_KNOTS
        is_far_from_end = abs(n_undecided[-1] - undecided) >= _FEWEST_BETWEEN_KNOTS
        if is_far_from_last_knot and is_far_from_end:
            knots.append(step)
            undecided_at_knot = undecided
    return np.array([*knots, len(n_undecided) - 1])


def outline_of_values(values: Floats, low: float, high: float, n_points: int) -> Floats:
    """Points from `low` to `high` that crowd where the sorted values do, but mark none of them."""
    n_means = len(values) // _VALUES_PER_MEAN
    blocks = values[: n_means * _VALUES_PER_MEAN].reshape(n_means, _VALUES_PER_MEAN)
    knots = np.concatenate([[low], blocks.mean(axis=1), [high]])
    places = np.linspace(0, len(knots) - 1, n_points)
    return np.asarray(np.interp(places, np.arange(len(knots)), knots))


def two_digits_up(scores: Floats | np.float64) -> Floats:
    """Positive scores rounded up to two significant digits, so that they name no row."""
    unit = 10.0 ** (np.floor(np.log10(scores)) - 1)
    return np.asarray(np.ceil(scores / unit) * unit)
