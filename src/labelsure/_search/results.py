"""What a search finds for one row."""

from typing import NamedTuple

import numpy as np

from labelsure._contracts.arrays import Bools, Floats, Ints


class Count(NamedTuple):
    size: int
    complete: bool


class Found(NamedTuple):
    """Label-sets, best first."""

    labelsets: Ints
    scores: Floats
    complete: bool


class Span(NamedTuple):
    """(d, 2): whether a member has each label off, and on. If not complete, whether one may."""

    values: Bools
    complete: bool

    @classmethod
    def of(cls, labelsets: Ints) -> "Span":
        return cls(np.column_stack([~labelsets.all(axis=0), labelsets.any(axis=0)]), True)
