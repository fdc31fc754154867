"""A kind of answer, and the small protocols that it may offer as well."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import attrs
import numpy as np

from labelsure._calibration.strata import Assignment, Calibrator, Summary
from labelsure._inputs.rows import Rows
from labelsure._tables.cells import as_sparse, row_of_cells
from labelsure._tables.shapes import Bools, Cells, Floats, Ints, Levels

Said: TypeAlias = Any  # What a source says of some rows: `Evidence`, or RAkEL's `Members`.
Answer: TypeAlias = Any  # Each kind has its own: a table of cells, regions or a selection.


@attrs.frozen(eq=False)
class Promise:
    """That the mean of `losses`, one per row and NaN if it does not count, is at most the level.

    With a `confidence`, it is about this one model. Without, it is on average over calibration
    sets, of which `calibration_rows` gives the size.
    """

    losses: Floats
    significance: float
    by_rank: bool = False  # A loss is 1 if the row's score passes a quantile of the calibration's.
    calibration_rows: Callable[[Summary], float] = attrgetter("n_rows")
    about: str | None = None  # None if it is about whole rows.
    confidence: float | None = None
    is_binary: bool = False
    is_smoothed: bool = False
    sizes_of_all: bool = False  # Whether the rows that do not count have sizes worth reporting.
    # What a label's line of an audit shows, and a sparse table of 1 + the losses in it.
    by_label: Callable[[], tuple[str, Cells]] | None = None


class Sizes(NamedTuple):
    """The size of each row's answer, and whether that is exact or only a lower bound."""

    counts: Ints
    complete: Bools

    @classmethod
    def exactly(cls, counts: Ints) -> "Sizes":
        return cls(counts, np.ones(len(counts), dtype=bool))

    def summary(self) -> dict[str, float]:
        return {
            "mean_size": float(self.counts.mean()),
            "median_size": float(np.median(self.counts)),
            "empty_share": float(((self.counts == 0) & self.complete).mean()),
            "cut_share": float((~self.complete).mean()),
        }


@attrs.frozen(eq=False)
class AnswerKind(ABC):
    """Unless a subclass says otherwise, an answer is an (n, d) table of 0 and 1."""

    label_names: tuple[str, ...]

    @property
    def settings(self) -> dict[str, object]:
        """The parameters on which `calibrate` depends."""
        return {}

    def verify(self) -> None:  # noqa: B027
        """Refuse, before the training, what `calibrate` would refuse after it."""

    @abstractmethod
    def calibrate(self, evidence: Said, rows: Rows, float32: bool) -> Calibrator:
        """Summarise one stratum. `float32`: the probabilities carry that rounding noise."""

    @abstractmethod
    def answer(self, evidence: Said, assignment: Assignment, significance: Levels) -> Answer:
        """What the user gets."""

    @abstractmethod
    def promises(self, answer: Answer, rows: Rows, significance: Levels) -> Iterable[Promise]:
        """What became of each guarantee on labelled rows."""

    def is_idle(self, assignment: Assignment, significance: Levels) -> bool:
        """Whether every row gets the safe answer, whatever its scores."""
        return False

    def sizes(self, answer: Answer) -> Sizes:
        return Sizes.exactly(answer.sum(axis=1))


@runtime_checkable
class Thresholded(Protocol):
    """A table of thresholds gives its answers."""

    def table(self, assignment: Assignment, significance: Levels) -> dict[str, Cells]:
        """The columns of `thresholds`, each (strata, d) or (strata, 1)."""


@runtime_checkable
class Steerable(Protocol):
    """Its level can be steered online."""

    def obstacle_to_control(self) -> str | None:
        """Why it cannot after all; None if the safe answer has a loss of 0."""

    def extreme(self, evidence: Said, assignment: Assignment, is_safe: bool) -> Answer:
        """The answer at a level of 0 or less if `is_safe`, and else at one of 1 or more."""

    def read_answer(self, answer: Answer) -> Answer:
        """An answer as the user hands it back."""


@runtime_checkable
class Nested(Protocol):
    """A stricter level never raises a row's loss, so the safest of several answers keeps each."""

    def is_nested(self) -> bool: ...


@runtime_checkable
class Pooling(Protocol):
    """It has learnt parts of its own, so each fold's must judge that fold's rows."""

    def pooled(self, calibrators: list[Summary]) -> Calibrator: ...


@runtime_checkable
class Scored(Protocol):
    def scores(self, evidence: Said, rows: Rows) -> Floats:
        """How strange each labelled row is, whatever the calibration. The monitor watches it."""


@runtime_checkable
class Searched(Protocol):
    """Its sizes take a search, which may be long."""

    def briefly(self, answer: Answer) -> Answer:
        """The same answer, with sizes that are quick to find, if only as bounds."""


def losses_by_label(rows: Rows, losses: Floats) -> Cells:
    """Sparse: 1 + the row's loss, under each of its true labels."""
    cells = as_sparse(rows.Y).astype(np.float64)
    cells.data += losses[row_of_cells(cells)]
    return cells


def brief_sizes(kind: AnswerKind, answer: Answer) -> Sizes:
    return kind.sizes(kind.briefly(answer) if isinstance(kind, Searched) else answer)
