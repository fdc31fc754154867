"""What a search finds for one row."""

from typing import NamedTuple

import numpy as np

from labelsure._tables.shapes import Bools, Floats, Ints


class Count(NamedTuple):
    size: int
    complete: bool


class Found(NamedTuple):
    """Label-sets, best first."""

    labelsets: Ints
    scores: Floats
    complete: bool


class Listed(NamedTuple):
    """The best label-sets of a region, and the size of all of it."""

    labelsets: Ints
    scores: Floats
    size: int
    complete: bool


class Page(NamedTuple):
    """Some rows' label-sets and p-values, which run on from row to row, `counts` in each."""

    rows: range
    labelsets: Ints
    p_values: Floats
    counts: Ints
    sizes: Ints
    complete: Bools


class Span(NamedTuple):
    """(d, 2): whether a member has each label off, and on. If not complete, whether one may."""

    values: Bools
    complete: bool

    @classmethod
    def of(cls, labelsets: Ints) -> "Span":
        return cls(np.column_stack([~labelsets.all(axis=0), labelsets.any(axis=0)]), True)
