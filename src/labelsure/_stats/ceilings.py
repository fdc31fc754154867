"""The ceiling on one unit's errors, which the betting test needs.

The only ceiling that is sure is a unit's largest possible total, and bets so cautious would need
many times the labels. So it is estimated. For rows it lies above the errors of nearly every
training row. For groups, whose sizes are often very skewed, it follows the largest group.
"""

import math

import numpy as np

from labelsure._stats.betting import UnitCounts
from labelsure._tables.shapes import Floats

# All but 1 in 200 units lie below this quantile, so a few outliers do not move it.
NEARLY_ALL = 0.995
# Among the units that count at all, or that err at all, this quantile stands for a large one.
_LARGE = 0.9
# With a ceiling of 1, a unit would be taken for simply right or wrong.
_LOWEST_CEILING = 2.0
# A lower ceiling broke promises on very unequal groups, and a higher one refused more samples.
_SHARE_OF_LARGEST_GROUP = 0.5


def usual_ceiling(units: UnitCounts, level: float) -> float:
    """A ceiling above the errors of nearly all of these training units."""
    errors, totals = units
    among_all = np.quantile(errors, NEARLY_ALL, method="higher")
    among_erring = np.quantile(np.append(errors[errors > 0], 0), _LARGE)

    # By the rule of three, a share 3 / n of units may be wholly wrong although none of n is. Where
    # that share nears the level, so does the ceiling near a large unit's whole total.
    large_total = np.quantile(np.append(totals[totals > 0], 0), _LARGE, method="higher")
    unseen = large_total * min(1, 3 / (level * len(totals)))

    return float(math.ceil(max(_LOWEST_CEILING, among_all, among_erring, unseen)))


def group_ceiling(totals: Floats, n_rows: int, largest_group: int) -> float:
    """A ceiling that follows the largest group, from each group's total in `n_rows` rows."""
    # The group with most rows may happen to have a small total, or lie among other rows than these.
    usual_total_of_largest = largest_group * totals.sum() / n_rows
    largest_total = max(totals.max(), usual_total_of_largest)
    return float(math.ceil(_SHARE_OF_LARGEST_GROUP * largest_total))
