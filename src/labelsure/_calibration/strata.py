"""One calibrator per stratum. Without strata there is one, under the key None."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

import attrs
import numpy as np

from labelsure._contracts.arrays import Ints
from labelsure._contracts.stored import stored
from labelsure._inputs.keys import Keys

_STRATA_SHOWN = 5


class Calibrator(Protocol):
    """A summary of calibration rows, from which its kind of answer gets thresholds at any level."""

    @property
    def n_rows(self) -> int:
        """How many rows count toward the guarantee."""

    def without_rows(self) -> Self:
        """The summary of no rows, which serves a stratum that was never seen."""


C = TypeVar("C", bound=Calibrator)


@attrs.frozen(eq=False)
class Assignment(Generic[C]):
    """Row i is in the stratum `strata[index[i]]`, which `calibrators[index[i]]` serves."""

    strata: Sequence[str | None]
    index: Ints
    calibrators: Sequence[C]

    def __iter__(self) -> Iterator[tuple[str | None, Ints, C]]:
        return zip(self.strata, rows_by_index(self.index), self.calibrators, strict=True)

    def of_row(self, row: int) -> C:
        return self.calibrators[int(self.index[row])]


@stored("strata", "calibrators", "settings")
@attrs.frozen(eq=False)
class Strata(Generic[C]):
    """`settings` are the parameters that the calibrators were made for."""

    calibrators: dict[str | None, C]
    settings: dict[str, Any]

    @property
    def is_stratified(self) -> bool:
        return None not in self.calibrators

    def assign(self, strata: Keys | None, n_rows: int) -> Assignment[C]:
        if strata is None and self.is_stratified:
            raise ValueError("This model was calibrated within strata, so pass strata= here too.")
        if strata is None:
            return Assignment([None], np.zeros(n_rows, dtype=np.int64), [self.calibrators[None]])
        if not self.is_stratified:
            raise ValueError("This model was calibrated without strata: pass them to calibrate.")
        some = next(iter(self.calibrators.values()))
        found = [self.calibrators.get(name) or some.without_rows() for name in strata.names]
        return Assignment(strata.names, strata.index, found)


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
