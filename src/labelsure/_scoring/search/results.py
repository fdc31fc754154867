"""What a search finds for one row, whether it scans or walks.

A result is not `complete` if the budget cut the search.
"""

from typing import NamedTuple

import numpy as np

from labelsure._tables.shapes import Bools, Floats, Ints


class Listing(NamedTuple):
    """Label-sets, best first."""

    labelsets: Ints  # (size, labels)
    scores: Floats  # (size,)
    complete: bool

    def first(self, k: int) -> "Listing":
        """A copy, so that a row's best few do not keep the memory of the rest."""
        return Listing(self.labelsets[:k].copy(), self.scores[:k].copy(), self.complete)


class Leading(NamedTuple):
    """The best label-sets of a region, and the size of all of it."""

    listing: Listing
    size: int


class Count(NamedTuple):
    """The size of a region. If it is not complete, a lower bound."""

    size: int
    complete: bool


class LabelValues(NamedTuple):
    """The values that each label takes in a region."""

    # (labels, 2): whether a member has the label at 0, and at 1. If not complete, whether one may.
    occurs: Bools
    complete: bool


def values_in(labelsets: Ints) -> Bools:
    """(labels, 2): whether any of these label-sets has each label at 0, and at 1."""
    return np.column_stack([~labelsets.all(axis=0), labelsets.any(axis=0)])
