"""One calibrator per stratum. Without strata there is one, under the key None."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, Self, TypeAlias

import attrs
import numpy as np

from labelsure._calibration.leaks import Seen
from labelsure._inputs.keys import Keys
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Ints


class Calibrator(Protocol):
    """A summary of calibration rows, from which its kind of answer gets thresholds at any level."""

    @property
    def n_rows(self) -> int:
        """How many rows count toward the guarantee."""

    def without_rows(self) -> Self:
        """The summary of no rows, which serves a stratum that was never seen."""


Summary: TypeAlias = Any  # A calibrator, of the class that its kind of answer knows.


@attrs.frozen(eq=False)
class Assignment:
    """Row i is in the stratum `strata[index[i]]`, which `calibrators[index[i]]` serves."""

    strata: Sequence[str | None]
    index: Ints
    calibrators: Sequence[Summary]

    def __iter__(self) -> Iterator[tuple[str | None, Ints, Summary]]:
        return zip(self.strata, rows_by_index(self.index), self.calibrators, strict=True)

    def take(self, rows: Ints) -> "Assignment":
        used, index = np.unique(self.index[rows], return_inverse=True)
        return Assignment(
            [self.strata[i] for i in used], index, [self.calibrators[i] for i in used]
        )


@stored("strata", "calibrators", "settings", "seen", "n_given", "n_used", "is_sparse")
@attrs.frozen(eq=False)
class Strata:
    """`settings` are the parameters that the calibrators were made for.

    Of `n_given` rows, `n_used` had a known label and stood for their group. Files of format
    version 1 hold neither these nor `seen`.
    """

    calibrators: dict[str | None, Summary]
    settings: dict[str, object]
    seen: Seen | None = None
    n_given: int | None = None
    n_used: int | None = None
    is_sparse: bool = False

    @property
    def is_stratified(self) -> bool:
        return None not in self.calibrators

    def describe_rows(self) -> str:
        used = self.n_used or sum(own.n_rows for own in self.calibrators.values())
        if self.seen and len(self.seen.groups):
            return f"{used:,} rows, one from each group, of {self.n_given:,} held out"
        return f"{used:,} rows" + (f" of {self.n_given:,}" if (self.n_given or 0) > used else "")

    def each_once(self) -> Assignment:
        """As for one row of each stratum."""
        names = sorted(self.calibrators, key=str)
        return Assignment(names, np.arange(len(names)), [self.calibrators[name] for name in names])

    def assign(self, strata: Keys | None, n_rows: int) -> Assignment:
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
    if not index.any():
        return [np.arange(len(index))]
    return np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])


def among(counts: Mapping[str | None, int], most: int = 5) -> str:
    """ "5", or "5 in stratum 'a', 0 in stratum 'b'"."""
    parts = [
        str(count) if stratum is None else f"{count} in stratum {stratum!r}"
        for stratum, count in counts.items()
    ]
    more = len(parts) - most
    return ", ".join(parts[:most]) + (f" (and {more} more strata)" if more > 0 else "")
