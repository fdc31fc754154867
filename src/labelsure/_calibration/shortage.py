"""Saying that the calibration rows cannot show a promise, so that the answer is the safe one."""

from collections.abc import Sequence
from typing import NamedTuple

from labelsure._data.splits import OUT_OF_FOLD
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn

# One warning spells out so many, and only counts the rest.
SHORTAGES_SHOWN = 5


class ShortageWarning(GuaranteeWarning):
    """Some answers are the safe ones."""


class Shortage(NamedTuple):
    """A level that `n_rows` calibration rows cannot show. With fewer than `n_needed`, none can."""

    outcome: str  # Such as "no row can be selected at significance=0.1".
    n_rows: int
    n_needed: int
    unit: str = "rows"
    otherwise: str = "the calibration rows have too many errors"  # If they are not too few.
    may_use_all: bool = True  # Whether the model can calibrate out of fold.

    @property
    def has_too_few_rows(self) -> bool:
        return self.n_rows < self.n_needed

    def worded(self, stratum: str | None) -> str:
        """A sentence that gives the outcome and its cause."""
        outcome = self.outcome[0].upper() + self.outcome[1:]
        if stratum is not None:
            outcome += f" in stratum {stratum!r}"
        if not self.has_too_few_rows:
            return f"{outcome}: {self.otherwise}."
        return (
            f"{outcome}: the level needs at least {self.n_needed:,} calibration {self.unit}, and "
            f"there are {self.n_rows:,}."
        )


def warn_of_shortages(shortages: Sequence[tuple[str | None, Shortage]], n_all: int = 0) -> None:
    """Each is given with its stratum. `n_all` also counts those that are not given."""
    sentences = [shortage.worded(stratum) for stratum, shortage in shortages[:SHORTAGES_SHOWN]]
    n_more = max(n_all, len(shortages)) - len(sentences)
    if n_more:
        sentences.append(f"There are {n_more:,} more like these.")
    if any(_training_rows_could_help(shortage) for _, shortage in shortages):
        out_of_fold = option("calibration_size", OUT_OF_FOLD)
        sentences.append(
            f"If some labelled rows were kept for training, {out_of_fold} lets all of them "
            "calibrate, with an approximate guarantee."
        )
    warn(" ".join(sentences), ShortageWarning)


def _training_rows_could_help(shortage: Shortage) -> bool:
    return shortage.may_use_all and shortage.has_too_few_rows and shortage.n_rows > 0
