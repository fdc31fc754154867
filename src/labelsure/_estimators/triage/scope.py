"""How large a row or group may be, so that a sample can speak for it.

A betting test needs a ceiling on the errors of one unit, which is a row or a group. A unit far
larger than the others can hold enough errors to break a promise, and yet be too rare to be in the
sample. So the ceiling follows the largest group, and a row with unusually many tags goes to a
person.
"""

import math

import numpy as np

from labelsure._tables.shapes import Floats, Ints

# All but 1 in 200 units lie below this quantile, so a few outliers do not move it.
_NEARLY_ALL = 0.995
# So few tags do no harm even if all are wrong, and sending them to a person would only cost work.
_TAGS_ALWAYS_ALLOWED = 4
# A lower ceiling broke promises on very unequal groups, and a higher one refused more samples.
_SHARE_OF_LARGEST_GROUP = 0.5
_LOWEST_CEILING = 2


def most_tags(tags_per_row: Ints, may_review: bool) -> int:
    """The most tags that a row may get without a person, from the counts of the training rows.

    That is the largest count, unless it is over twice that of nearly every row. If no review is
    wanted, only that second limit applies, which honest rows hardly ever pass.
    """
    limit = 2 * int(np.quantile(tags_per_row, _NEARLY_ALL, method="higher"))
    if may_review:
        limit = min(limit, int(tags_per_row.max()))
    return max(limit, _TAGS_ALWAYS_ALLOWED)


def usual_ceiling(errors: Floats, totals: Floats, level: float) -> float:
    """A ceiling above the errors of nearly every training unit.

    Few units say little about how errors cluster, so there it nears a unit's whole total.
    """
    errors_of_erring_units = np.append(errors[errors > 0], 0)
    totals_of_counted_units = np.append(totals[totals > 0], 0)
    large_total = np.quantile(totals_of_counted_units, 0.9, method="higher")
    # By the rule of three, a share 3 / n of units may be wholly wrong although n show none.
    unseen = large_total * min(1, 3 / (level * len(totals)))
    among_all = np.quantile(errors, _NEARLY_ALL, method="higher")
    among_erring = np.quantile(errors_of_erring_units, 0.9)
    return float(math.ceil(max(_LOWEST_CEILING, unseen, among_all, among_erring)))


def group_ceiling(totals: Floats, n_rows: int, largest_group: int) -> float:
    """A ceiling that follows the largest group, from each group's total in `n_rows` rows."""
    # The group with most rows may happen to have few tags, or lie among other rows than these.
    usual_total_of_largest = largest_group * totals.sum() / n_rows
    largest_total = max(totals.max(), usual_total_of_largest)
    return float(math.ceil(_SHARE_OF_LARGEST_GROUP * largest_total))
