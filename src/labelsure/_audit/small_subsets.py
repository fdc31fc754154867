"""Pooling the subgroups that are so small that a report would give a single row's outcome away.

This is for privacy. `pools.py` pools for statistical power.
"""

from typing import NamedTuple

import numpy as np

from labelsure._tables.shapes import Bools, Ints

# The usual least size of a cell in published tables.
FEWEST_TO_NAME = 10
POOL_NAME = "others (pooled)"


class NamedRows(NamedTuple):
    name: str
    rows: Ints


def with_small_ones_pooled(
    subsets: list[NamedRows], reported: list[Ints], is_counted: Bools, units: Ints
) -> list[NamedRows]:
    """The subsets, where one last subset stands for all the small ones.

    Parameters
    ----------
    subsets : a partition of the rows
    reported : the rows of every set that has a figure in the report
    is_counted, units : (rows,)
        A subset's size is the number of units, rows or groups, among its rows that count.
    """

    def size_of(rows: Ints) -> int:
        counted_rows = rows[is_counted[rows]]
        return len(np.unique(units[counted_rows]))

    sizes = np.array([size_of(subset.rows) for subset in subsets])
    is_pooled = (sizes > 0) & (sizes < FEWEST_TO_NAME)
    if not is_pooled.any():
        return subsets

    subset_of_row = np.empty(len(units), dtype=int)
    for number, subset in enumerate(subsets):
        subset_of_row[subset.rows] = number
    n_counted = np.bincount(subset_of_row[is_counted], minlength=len(subsets))

    # A reader can subtract the named subsets from a set that contains them. If little remains,
    # the smallest of those is pooled too.
    for whole in reported:
        counted_rows = whole[is_counted[whole]]
        n_within = np.bincount(subset_of_row[counted_rows], minlength=len(subsets))
        is_named_part = (n_within == n_counted) & (sizes > 0) & ~is_pooled
        remainder = whole[~is_named_part[subset_of_row[whole]]]
        if is_named_part.any() and 0 < size_of(remainder) < FEWEST_TO_NAME:
            parts = np.flatnonzero(is_named_part)
            smallest_part = parts[sizes[parts].argmin()]
            is_pooled[smallest_part] = True

    named = [subsets[number] for number in np.flatnonzero(~is_pooled)]
    pooled_rows = np.flatnonzero(is_pooled[subset_of_row])
    return [*named, NamedRows(POOL_NAME, pooled_rows)]
