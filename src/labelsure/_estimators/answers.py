"""How a kind of answer is calibrated and given, and how it describes itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import compress
from operator import attrgetter
from typing import Any

import attrs
import numpy as np

from labelsure._calibration.strata import Assignment, Calibrator
from labelsure._contracts.arrays import Bools, Floats, Ints
from labelsure._inputs.rows import Rows


@attrs.frozen(eq=False)
class Promise:
    """That the mean of `losses`, one per row and NaN if it does not count, is at most the level.

    `by_rank`: a loss is 1 if the row's score passes a quantile of the calibration scores.
    """

    losses: Floats
    significance: float
    by_rank: bool = False
    calibration_rows: Callable[[Any], int] = attrgetter("n_rows")
    about: str | None = None  # None if it is about whole rows


@attrs.frozen(eq=False)
class AnswerKind(ABC):
    """Unless a subclass says otherwise, an answer is an (n, d) array of 0 and 1."""

    label_names: tuple[str, ...]

    measure = "coverage"  # What 1 minus the mean loss is called.
    unit = "predicted labels"  # What `sizes` counts.
    is_smoothed = False

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters on which `calibrate` depends."""
        return {}

    @abstractmethod
    def calibrate(self, evidence: Any, rows: Rows, float32: bool) -> Calibrator:
        """Summarise one stratum. `float32`: the probabilities carry that rounding noise."""

    @abstractmethod
    def answer(self, evidence: Any, assignment: Assignment[Any], significance: Any) -> Any:
        """What the user gets."""

    @abstractmethod
    def promises(self, answer: Any, rows: Rows, significance: Any) -> list[Promise]:
        """What became of each guarantee on labelled rows."""

    def sizes(self, answer: Any) -> tuple[Ints, Bools]:
        """Each row's size, and whether that is exact or only a lower bound."""
        return answer.sum(axis=1), np.ones(len(answer), dtype=bool)

    def header(self) -> list[str]:
        return list(self.label_names)

    def lines(self, answer: Any) -> Iterator[list[list[Any]]]:
        """For each row, its lines of a table."""
        return ([row] for row in answer.tolist())

    def records(self, answer: Any) -> Iterator[dict[str, Any]]:
        """For each row, its JSON object."""
        return ({"labels": list(compress(self.label_names, row))} for row in answer.tolist())
