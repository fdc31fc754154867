"""Which calibration applies to which row. Without strata there is one, under the key None."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, TypeVar

import attrs
import numpy as np

from labelsure._contracts.arrays import Ints

T = TypeVar("T")

_STRATA_SHOWN = 5


@attrs.frozen(eq=False)
class Assignment(Generic[T]):
    """Row i is in the stratum `strata[index[i]]`, to which `values[index[i]]` applies."""

    strata: Sequence[str | None]
    index: Ints
    values: Sequence[T]

    def __iter__(self) -> Iterator[tuple[str | None, Ints, T]]:
        return zip(self.strata, rows_by_index(self.index), self.values, strict=True)

    def of_row(self, row: int) -> T:
        return self.values[int(self.index[row])]


def rows_by_index(index: Ints) -> list[Ints]:
    return np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])


def among(counts: Mapping[str | None, int]) -> str:
    """ "5", or "5 in stratum 'a', 0 in stratum 'b'"."""
    parts = [
        str(count) if stratum is None else f"{count} in stratum {stratum!r}"
        for stratum, count in counts.items()
    ]
    more = len(parts) - _STRATA_SHOWN
    return ", ".join(parts[:_STRATA_SHOWN]) + (f" (and {more} more strata)" if more > 0 else "")
