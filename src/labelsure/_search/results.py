"""What a search finds for one row."""

from typing import NamedTuple

from labelsure._contracts.arrays import Floats, Ints


class Count(NamedTuple):
    size: int
    complete: bool


class Found(NamedTuple):
    """Label-sets, best first."""

    labelsets: Ints
    scores: Floats
    complete: bool
