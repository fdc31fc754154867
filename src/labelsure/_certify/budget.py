"""A review budget by itself: the budget selects the step, and the test bounds its error.

The rows that certify also select the step here, so it is not fixed in advance. Therefore the bound
holds for all steps at once: by Bonferroni's correction, each has an equal share of alpha.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from labelsure._certify.guarantee import PathCounts
from labelsure._certify.plan import Plan
from labelsure._stats.betting import BettingTests
from labelsure._stats.binomial import BinomialTests
from labelsure._tables.shapes import Floats, Ints

# With fewer accepted rows, the bound would say nearly nothing.
_FEWEST_ROWS_TO_BOUND = 10


class ReviewShare(NamedTuple):
    """The share of rows or tags that was `seen` to go to a person, and that `with_room`."""

    seen: float
    with_room: float

    @classmethod
    def of(cls, work: Floats, sizes: Ints) -> "ReviewShare":
        """Unit i has `sizes[i]` rows, of which people do `work[i]`, in rows or shares of rows.

        The room is for one more unit that needs as much review as any, as in a conformal quantile.
        With groups it also has one standard error, since a few large ones may have been lucky.
        """
        n_rows = sizes.sum()
        share = work.sum() / n_rows
        room = work.max() * (1 - share) / (n_rows + sizes.max())
        if sizes.max() > 1:
            room += math.sqrt(np.square(work - share * sizes).sum()) / n_rows
        return cls(float(share), float(share + room))


class SpentBudget(NamedTuple):
    """The selected step, or None if nothing can be promised, and the bound on its error."""

    step: int | None
    error_bound: float


def spend_budget(
    plan: Plan, counted: PathCounts, review_at: Callable[[int], ReviewShare]
) -> SpentBudget:
    """The strictest step that keeps within the budget, on the plan's one path."""
    [path], [counts], [seen] = plan.paths, counted.counts, counted.statistics.each
    budget = plan.requirements.review or 0

    def is_within_budget(step: int) -> bool:
        return review_at(step).with_room <= budget

    step = bisect_left(range(path.boldest_step), True, key=is_within_budget)
    if review_at(step).seen == 0:
        # None of these rows is beyond that step, but a new row could be.
        step = path.boldest_step

    # If it accepts too few rows, it spends less than the budget, so as to promise something.
    n_accepted = seen.moments.totals
    has_enough = n_accepted >= min(_FEWEST_ROWS_TO_BOUND, n_accepted[-1])
    step = max(step, int(np.argmax(has_enough)))

    alpha_per_step = plan.alpha / len(path.steps)
    tests: BinomialTests | BettingTests
    if seen.is_binary:
        tests = BinomialTests(seen.moments.errors, seen.moments.totals, level=1.0)
    else:
        tests = BettingTests(counts.at, 1.0, alpha_per_step, seen.ceiling)
    # It is stated in tenths of a percent, and rounding up keeps it true.
    error_bound = math.ceil(round(1000 * tests.error_bound(step, alpha_per_step), 9)) / 1000
    if error_bound >= 1:
        return SpentBudget(None, 0.0)
    return SpentBudget(step, error_bound)
