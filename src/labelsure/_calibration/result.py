"""What a calibration leaves, and which part of it serves each new row.

Each stratum has a calibrator. Without strata, the calibrator of all rows has the key None. The rows
may be parted in several ways at once, as by hospital and by band of difficulty. A row then has one
calibrator in each *layer*, and gets the safest of their answers.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import attrs
import numpy as np
import pandas as pd

from labelsure._data.difficulty import Mix, band_names, bands_of
from labelsure._data.fingerprints import RowFingerprints
from labelsure._data.gaps import Gaps
from labelsure._data.keys import Keys
from labelsure._runtime.options import option
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Cells, Floats, Ints


class Calibrator(Protocol):
    """A summary of calibration rows, from which its rule gets thresholds at any level.

    For export, it also has `runs`: the calibration scores that meet each of its thresholds.
    """

    @property
    def n_rows(self) -> int:
        """How many rows count toward the guarantee."""

    def without_rows(self) -> Self:
        """The summary of no rows, which serves a stratum that was never seen."""


CalibratorT = TypeVar("CalibratorT", bound=Calibrator)
# A kept calibrator is of the class that its rule made, which the containers here cannot know.
AnyCalibrator: TypeAlias = Any


class StratumRows(NamedTuple):
    """The positions of the rows that are in one stratum, and the calibrator that serves them."""

    stratum: str | None
    rows: Ints
    calibrator: AnyCalibrator


@attrs.frozen(eq=False)
class Assignment:
    """Row i is in the stratum `strata[index[i]]`, which `calibrators[index[i]]` serves.

    Each of `other_layers` is like `index`, for one more layer. The `withheld` rows are unlike any
    calibration row, so no calibrator vouches for them, and they get the rule's safe answer.
    """

    strata: Sequence[str | None]
    index: Ints
    calibrators: Sequence[AnyCalibrator]
    other_layers: tuple[Ints, ...] = ()
    withheld: Bools | None = None

    def __iter__(self) -> Iterator[StratumRows]:
        """Each stratum of each layer."""
        if self.other_layers:
            return chain.from_iterable(self.layers())
        strata = zip(self.strata, rows_by_index(self.index), self.calibrators, strict=True)
        return map(StratumRows._make, strata)

    def layers(self) -> list["Assignment"]:
        """One assignment for each way of parting the rows, with only its own strata."""
        all_rows = np.arange(len(self.index))
        return [
            attrs.evolve(self, index=index, other_layers=()).take(all_rows)
            for index in (self.index, *self.other_layers)
        ]

    def take(self, rows: Ints) -> "Assignment":
        """For some of the rows, with only the strata that they are in."""
        indices = [index[rows] for index in (self.index, *self.other_layers)]
        used_strata, renumbered = np.unique(np.concatenate(indices), return_inverse=True)
        index, *others = np.split(renumbered, len(indices))
        return Assignment(
            strata=[self.strata[i] for i in used_strata],
            index=index,
            calibrators=[self.calibrators[i] for i in used_strata],
            other_layers=tuple(others),
            withheld=None if self.withheld is None else self.withheld[rows],
        )

    def safest(self, choose: np.ufunc, by_stratum: Floats) -> tuple[Ints, Floats]:
        """`index` and `combined`, such that `combined[index[i]]` is the safest entry for row i.

        `by_stratum` has an entry for each stratum, and `choose` picks the safer of two. Each
        combination of strata that occurs is worked out once.
        """
        n_strata = len(self.strata)
        index = self.index
        combined = by_stratum
        for layer_index in self.other_layers:
            index, pairs = pd.factorize(index * n_strata + layer_index)
            so_far, in_layer = np.divmod(pairs, n_strata)
            combined = choose(combined[so_far], by_stratum[in_layer])
        return index, combined


def layers_of(strata: Keys | None, is_crossed: bool, bands: Keys | None) -> list[Keys | None]:
    """Each way in which the rows are parted among calibrators. None leaves them together."""
    layers = [strata]
    if strata and strata.parts and not is_crossed:
        layers = list(strata.parts)
    if bands:
        layers.append(bands)
    return layers


@stored(
    "strata", "calibrators", "settings", "seen", "n_given", "n_used", "is_sparse", "n_columns",
    "edges", "is_approximate", "mix", "flaw", "gaps", "adds_up_groups",
    "largest_group", "table_uses",
)  # fmt: skip
@attrs.frozen(eq=False)
class CalibrationResult:
    """A calibrator for each stratum, and what is known of the rows that made them."""

    calibrators: dict[str | None, AnyCalibrator]
    settings: dict[str, object]  # The parameters that the calibrators were made for.
    seen: RowFingerprints | None = None
    n_given: int | None = None
    n_used: int | None = None  # The rows that had a known label, and stood for their group.
    is_sparse: bool = False
    n_columns: int = 0  # Of strata that are not crossed.
    edges: Floats | None = None  # Of the bands of difficulty.
    is_approximate: bool = False  # The rows calibrated out of fold, and then trained too.
    mix: Mix = attrs.Factory(dict)  # How hard the rows were, to compare later rows with.
    flaw: str = ""  # A sentence that weakens the promise. Only an older file can have one.
    gaps: Gaps = attrs.Factory(Gaps)  # Of precomputed scores.
    adds_up_groups: bool = False  # Or else one random row stood for each group.
    largest_group: int | None = None  # The most rows in a group that the promise covers.
    table_uses: str = ""  # Sentences on how many rows of a finished table served for what.

    @property
    def is_stratified(self) -> bool:
        return None not in self.calibrators

    @cached_property
    def empty(self) -> AnyCalibrator:
        """The calibrator for a stratum that was never seen."""
        any_calibrator = next(iter(self.calibrators.values()))
        return any_calibrator.without_rows()

    @property
    def bands(self) -> list[str]:
        """The names of the bands of difficulty."""
        if self.edges is None:
            return []
        return band_names(self.edges)

    def describe_rows(self) -> str:
        """Such as "900 rows of 1,000"."""
        n_used = self.n_used or sum(calibrator.n_rows for calibrator in self.calibrators.values())
        text = f"{n_used:,} rows"
        if self.seen and self.seen.has_groups and not self.adds_up_groups:
            text += f", one from each group, of {self.n_given:,}"
            if not self.is_approximate:
                text += " held out"
        elif self.n_given and self.n_given > n_used:
            text += f" of {self.n_given:,}"
        if self.is_approximate:
            text += ", out of fold, so that the guarantee is approximate"
        return text

    def each_once(self) -> Assignment:
        """The assignment of one row from each stratum."""
        names = sorted(self.calibrators, key=str)
        calibrators = [self.calibrators[name] for name in names]
        return Assignment(names, np.arange(len(names)), calibrators)

    def assign(self, strata: Keys | None, n_rows: int, proba: Cells = None) -> Assignment:
        """The calibrators of new rows. Without `proba`, any bands are left out."""
        self._require_matching(strata)
        bands = None
        if self.edges is not None and proba is not None:
            bands = bands_of(proba, self.edges)
        if strata is None and bands is None:  # A service's usual call.
            return Assignment([None], np.zeros(n_rows, dtype=np.int64), [self._calibrator(None)])

        names: list[str | None] = []
        indices: list[Ints] = []
        for layer in layers_of(strata, not self.n_columns, bands):
            if layer:
                indices.append(len(names) + layer.index)
                names += layer.names
            else:
                indices.append(np.zeros(n_rows, dtype=np.int64))
                names.append(None)
        calibrators = [self._calibrator(name) for name in names]
        return Assignment(names, indices[0], calibrators, tuple(indices[1:]))

    def _calibrator(self, stratum: str | None) -> AnyCalibrator:
        return self.calibrators.get(stratum) or self.empty

    def _require_matching(self, strata: Keys | None) -> None:
        if strata is None and self.is_stratified:
            raise ValueError(
                f"This model was calibrated within strata, so pass {option('strata')} here too."
            )
        if strata and not self.is_stratified:
            raise ValueError(
                f"This model was calibrated without strata. Leave {option('strata')} out, or first "
                "calibrate it with them."
            )
        if strata and self.n_columns not in (0, len(strata.parts)):
            raise ValueError(
                f"This model's strata have {self.n_columns} columns, so pass them all."
            )


def rows_by_index(index: Ints) -> list[Ints]:
    """For each value from 0 to the largest in `index`, the rows that have it."""
    if not index.any():
        return [np.arange(len(index))]
    rows = np.argsort(index, kind="stable")
    ends = np.cumsum(np.bincount(index))
    return np.split(rows, ends[:-1])


def counts_by_stratum(counts: Mapping[str | None, int], most: int = 5) -> str:
    """Such as "5", or "5 in stratum 'a', 0 in stratum 'b'"."""
    parts = [
        str(count) if stratum is None else f"{count} in stratum {stratum!r}"
        for stratum, count in counts.items()
    ]
    text = ", ".join(parts[:most])
    if len(parts) > most:
        text += f" (and {len(parts) - most} more strata)"
    return text
