"""Saying that the calibration rows cannot show a promise, so that the answer is the safe one."""

from collections.abc import Sequence
from typing import NamedTuple

from labelsure._data.splits import OUT_OF_FOLD
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.warning import warn

SHORTAGES_SHOWN = 5


class ShortageWarning(GuaranteeWarning):
    """Some answers are the safe ones."""


class Shortage(NamedTuple):
    outcome: str  # Such as "no row can be selected at significance=0.1".
    n_rows: int
    n_needed: int
    unit: str = "rows"
    otherwise: str = "the calibration rows have too many errors"  # If they are not too few.
    may_use_all: bool = True  # Whether the model can calibrate out of fold.

    def worded(self, stratum: str | None) -> str:
        why = self.otherwise
        if self.n_rows < self.n_needed:
            why = (
                f"the level needs at least {self.n_needed:,} calibration {self.unit}, and there "
                f"are {self.n_rows:,}"
            )
        where = "" if stratum is None else f" in stratum {stratum!r}"
        return f"{self.outcome[0].upper()}{self.outcome[1:]}{where}: {why}."


def warn_of_shortages(found: Sequence[tuple[str | None, Shortage]], n_all: int = 0) -> None:
    """Each is given with its stratum. `n_all` also counts those that are not given."""
    sentences = [own.worded(stratum) for stratum, own in found[:SHORTAGES_SHOWN]]
    if more := max(n_all, len(found)) - len(sentences):
        sentences.append(f"There are {more:,} more like these.")
    if any(own.may_use_all and 0 < own.n_rows < own.n_needed for _, own in found):
        sentences.append(
            f'If some labelled rows were kept for training, calibration_size="{OUT_OF_FOLD}" lets '
            "all of them calibrate, with an approximate guarantee."
        )
    warn(" ".join(sentences), ShortageWarning)
