"""Pooling the subgroups that are so small that a report would give a single row's outcome away."""

import numpy as np

from labelsure._tables.shapes import Bools, Ints

FEWEST_TO_NAME = 10
POOL_NAME = "others (pooled)"
POOLING_NOTE = (
    f'"{POOL_NAME}" holds those in which fewer than {FEWEST_TO_NAME} rows or groups count, if need '
    "be with the next smallest, so that no single outcome can be read."
)


def with_small_ones_pooled(
    subsets: list[tuple[str, Ints]], wholes: list[Ints], counts: Bools, units: Ints
) -> list[tuple[str, Ints]]:
    """The name and rows of each subset, where one last subset stands for all the small ones.

    A size is a number of `units`, rows or groups, among the rows that `counts` marks. The `wholes`
    are the other sets of rows that have a figure. Each gives away what remains of it beside the
    subsets that are named, so where that is small, the smallest of those is pooled too.
    """

    def size_of(rows: Ints) -> int:
        return len(np.unique(units[rows[counts[rows]]]))

    sizes = np.array([size_of(rows) for _, rows in subsets])
    is_pooled = (sizes > 0) & (sizes < FEWEST_TO_NAME)
    if not is_pooled.any():
        return subsets

    subset_of_row = np.empty(len(units), dtype=int)
    for number, (_, rows) in enumerate(subsets):
        subset_of_row[rows] = number
    n_counted = np.bincount(subset_of_row[counts], minlength=len(subsets))
    for whole in wholes:
        n_within = np.bincount(subset_of_row[whole[counts[whole]]], minlength=len(subsets))
        is_named_part = (n_within == n_counted) & (sizes > 0) & ~is_pooled
        remainder = whole[~is_named_part[subset_of_row[whole]]]
        if is_named_part.any() and 0 < size_of(remainder) < FEWEST_TO_NAME:
            parts = np.flatnonzero(is_named_part)
            is_pooled[parts[sizes[parts].argmin()]] = True

    named = [subsets[number] for number in np.flatnonzero(~is_pooled)]
    return [*named, (POOL_NAME, np.flatnonzero(is_pooled[subset_of_row]))]
