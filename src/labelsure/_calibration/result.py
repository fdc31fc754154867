"""The calibrators of a row: that of its stratum, or several, of whose answers it gets the safest.

Without strata, the calibrator of all rows has the key None.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Protocol, Self, TypeAlias

import attrs
import numpy as np
import pandas as pd

from labelsure._data.difficulty import Mix, band_names, bands_of
from labelsure._data.fingerprints import RowFingerprints
from labelsure._data.gaps import Gaps
from labelsure._data.keys import Keys
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Cells, Floats, Ints


class Calibrator(Protocol):
    """A summary of calibration rows, from which its rule gets thresholds at any level.

    For export, it also has `runs`: the calibration figures that meet each of its limits.
    """

    @property
    def n_rows(self) -> int:
        """How many rows count toward the guarantee."""

    def without_rows(self) -> Self:
        """The summary of no rows, which serves a stratum that was never seen."""


Summary: TypeAlias = Any  # A calibrator, of the class that its rule knows.


@attrs.frozen(eq=False)
class Assignment:
    """Row i is in the stratum `strata[index[i]]`, which `calibrators[index[i]]` serves.

    Each of `others` is like `index`, and puts the row in one more stratum. The `withheld` rows are
    unlike any calibration row: they have no score at all, or their group is larger.
    """

    strata: Sequence[str | None]
    index: Ints
    calibrators: Sequence[Summary]
    others: tuple[Ints, ...] = ()
    withheld: Bools | None = None

    def __iter__(self) -> Iterator[tuple[str | None, Ints, Summary]]:
        if self.others:
            return chain.from_iterable(self.layers())
        return zip(self.strata, rows_by_index(self.index), self.calibrators, strict=True)

    def layers(self) -> list["Assignment"]:
        """One for each way of parting the rows."""
        ways = (attrs.evolve(self, index=own, others=()) for own in (self.index, *self.others))
        return [way.take(np.arange(len(self.index))) for way in ways]

    def take(self, rows: Ints) -> "Assignment":
        chosen = np.concatenate([own[rows] for own in (self.index, *self.others)])
        used, positions = np.unique(chosen, return_inverse=True)
        index, *others = np.split(positions, 1 + len(self.others))
        strata, calibrators = ([own[i] for i in used] for own in (self.strata, self.calibrators))
        withheld = None if self.withheld is None else self.withheld[rows]
        return Assignment(strata, index, calibrators, tuple(others), withheld)

    def safest(self, choose: np.ufunc, table: Floats) -> tuple[Ints, Floats]:
        """From a table with a line per stratum: each row's line, and the combined lines."""
        index, lines = self.index, table
        for other in self.others:
            index, pairs = pd.factorize(index * len(self.strata) + other)
            ours, theirs = np.divmod(pairs, len(self.strata))
            lines = choose(lines[ours], table[theirs])
        return index, lines


def partings(strata: Keys | None, is_crossed: bool, bands: Keys | None) -> list[Keys | None]:
    """Each way in which the rows are parted among calibrators. None leaves them together."""
    ways = [strata] if is_crossed or not (strata and strata.parts) else list(strata.parts)
    return [*ways, bands] if bands else [*ways]


@stored(
    "strata", "calibrators", "settings", "seen", "n_given", "n_used", "is_sparse", "n_columns",
    "edges", "is_approximate", "mix", "flaw", "gaps", "adds_up_groups",
    "largest_group",
)  # fmt: skip
@attrs.frozen(eq=False)
class CalibrationResult:
    """`settings` are the parameters that the calibrators were made for.

    Of `n_given` rows, `n_used` had a known label and stood for their group.
    """

    calibrators: dict[str | None, Summary]
    settings: dict[str, object]
    seen: RowFingerprints | None = None
    n_given: int | None = None
    n_used: int | None = None
    is_sparse: bool = False
    n_columns: int = 0  # Of strata that are not crossed.
    edges: Floats | None = None  # Of the bands of difficulty.
    is_approximate: bool = False  # The rows calibrated out of fold, and then trained too.
    mix: Mix = attrs.Factory(dict)
    flaw: str = ""  # A sentence that weakens the promise. Only an older file can have one.
    gaps: Gaps = attrs.Factory(Gaps)  # Of precomputed scores.
    adds_up_groups: bool = False
    largest_group: int | None = None  # The most rows in a group that the promise covers.

    @property
    def is_stratified(self) -> bool:
        return None not in self.calibrators

    @cached_property
    def empty(self) -> Summary:
        """It serves a stratum that was never seen."""
        return next(iter(self.calibrators.values())).without_rows()

    @property
    def bands(self) -> list[str]:
        return [] if self.edges is None else band_names(self.edges)

    def describe_rows(self) -> str:
        used = self.n_used or sum(own.n_rows for own in self.calibrators.values())
        text = f"{used:,} rows" + (f" of {self.n_given:,}" if (self.n_given or 0) > used else "")
        if self.seen and self.seen.has_groups and not self.adds_up_groups:
            text = f"{used:,} rows, one from each group, of {self.n_given:,}"
            text += "" if self.is_approximate else " held out"
        return text + ", out of fold, so that the guarantee is approximate" * self.is_approximate

    def each_once(self) -> Assignment:
        """As for one row of each stratum."""
        names = sorted(self.calibrators, key=str)
        return Assignment(names, np.arange(len(names)), [self.calibrators[name] for name in names])

    def assign(self, strata: Keys | None, n_rows: int, proba: Cells = None) -> Assignment:
        """Without `proba`, any bands are left out."""
        if strata is None and self.is_stratified:
            raise ValueError("This model was calibrated within strata, so pass strata= here too.")
        if strata and not self.is_stratified:
            raise ValueError(
                "This model was calibrated without strata. Leave strata= out, or first calibrate "
                "it with them."
            )
        if strata and self.n_columns not in (0, len(strata.parts)):
            raise ValueError(
                f"This model's strata have {self.n_columns} columns, so pass them all."
            )
        bands = None if self.edges is None or proba is None else bands_of(proba, self.edges)
        if strata is None and bands is None:
            found = [self.calibrators.get(None) or self.empty]
            return Assignment([None], np.zeros(n_rows, dtype=np.int64), found)
        names, indices = list[str | None](), []
        for keys in partings(strata, not self.n_columns, bands):
            indices.append(len(names) + keys.index if keys else np.zeros(n_rows, dtype=np.int64))
            names += keys.names if keys else [None]
        found = [self.calibrators.get(name) or self.empty for name in names]
        return Assignment(names, indices[0], found, tuple(indices[1:]))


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
