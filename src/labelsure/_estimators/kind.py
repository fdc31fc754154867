"""How a kind of answer is calibrated and given, and how it describes itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.strata import Assignment, Calibrator
from labelsure._estimators.verdicts.label_errors import kth_errors
from labelsure._inputs.labels import read_answers
from labelsure._inputs.rows import Rows
from labelsure._runtime.spreadsheets import as_text
from labelsure._tables.cells import as_sparse, row_of_cells
from labelsure._tables.shapes import Bools, Floats, Ints


@attrs.frozen(eq=False)
class Promise:
    """That the mean of `losses`, one per row and NaN if it does not count, is at most the level.

    `by_rank`: a loss is 1 if the row's score passes a quantile of the calibration scores.
    """

    losses: Floats
    significance: float
    by_rank: bool = False
    calibration_rows: Callable[[Any], float] = attrgetter("n_rows")
    about: str | None = None  # None if it is about whole rows
    sizes_of_all: bool = False  # Whether the rows that do not count have sizes worth reporting.


@attrs.frozen(eq=False)
class AnswerKind(ABC):
    """Unless a subclass says otherwise, an answer is an (n, d) table of 0 and 1."""

    label_names: tuple[str, ...]

    measure = "coverage"  # What 1 minus the mean loss is called.
    meaning = "Coverage is the share of rows for which that holds."
    unit = "predicted labels"  # What `sizes` counts.
    most_rows_to_size = 1 << 62  # For a curve over many levels.
    is_smoothed = False
    depends_on_batch = False
    treats_labels_alike = False  # If so, it can answer for labels that it has never met.
    # What to use if single labels must be protected.
    label_cure = 'VerdictClassifier(guarantee="per-label") bounds the misses of each label'

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters on which `calibrate` depends."""
        return {}

    def verify(self) -> None:  # noqa: B027
        """Refuse, before the training, what `calibrate` would refuse after it."""

    @abstractmethod
    def calibrate(self, evidence: Any, rows: Rows, float32: bool) -> Calibrator:
        """Summarise one stratum. `float32`: the probabilities carry that rounding noise."""

    @abstractmethod
    def answer(self, evidence: Any, assignment: Assignment[Any], significance: Any) -> Any:
        """What the user gets."""

    @abstractmethod
    def promises(self, answer: Any, rows: Rows, significance: Any) -> Iterable[Promise]:
        """What became of each guarantee on labelled rows."""

    def statement(self, significance: Any) -> str:
        """The guarantee in plain words."""
        return f"On average, {self.measure} is at least {share_kept(significance)}."

    def sizes(self, answer: Any) -> tuple[Ints, Bools]:
        """Each row's size, and whether that is exact or only a lower bound."""
        return answer.sum(axis=1), np.ones(answer.shape[0], dtype=bool)

    def describe_sizes(self, sizes: Ints, complete: Bools) -> str:
        return (
            f"{self.unit.capitalize()} per row: mean {sizes.mean():,.1f}, median "
            f"{np.median(sizes):,g}; none in {((sizes == 0) & complete).mean():.1%} of rows"
        )

    def briefly(self, answer: Any) -> Any:
        """The same answer, with `sizes` that are quick to find at any level, if only as bounds."""
        return answer

    def by_label(self, answer: Any, rows: Rows, losses: Floats) -> tuple[str, Any]:
        """What a label's line of an audit shows, and a sparse table of 1 + the losses in it."""
        cells = as_sparse(rows.Y).astype(np.float64)
        cells.data += losses[row_of_cells(cells)]
        return f"{self.measure} among the rows that have it", cells

    def table(self, assignment: Assignment[Any], significance: Any) -> dict[str, Any]:
        """The columns of `thresholds`, each (strata, d) or (strata, 1)."""
        raise ValueError(
            "No table of thresholds gives these answers: they depend on all of a row's "
            "probabilities together. Ship the model file, or use RiskController or "
            "VerdictClassifier."
        )

    def scores(self, evidence: Any, proba: Any, rows: Rows) -> Floats:
        """How strange each labelled row is, whatever the calibration. The monitor watches it."""
        return kth_errors(proba, rows.Y, rows.unknown, 0)

    def obstacle_to_control(self) -> str | None:
        """Why the level cannot be steered online; None if `extreme` gives a loss of 0."""
        return "it has no single loss per row that a safe answer brings to 0"

    def extreme(self, evidence: Any, assignment: Assignment[Any], is_safe: bool) -> Any:
        """The answer at a level of 0 or less if `is_safe`, and else at one of 1 or more."""
        raise NotImplementedError

    def read_answer(self, answer: Any) -> Any:
        """An answer as the user hands it back."""
        return read_answers(answer, self.label_names, (0, 1))

    def header(self, answer: Any) -> list[str]:
        return ["label"] if sparse.issparse(answer) else list(self.label_names)

    def lines(self, answer: Any) -> Iterator[list[list[Any]]]:
        """For each row, its lines of CSV cells: if it is sparse, one per label."""
        if not sparse.issparse(answer):
            return ([row] for row in answer.tolist())
        return ([[as_text(name)] for name in row or [""]] for row in self.named_cells(answer))

    def text(self, answer: Any, keys: Sequence[str]) -> Iterator[str]:
        """The lines as CSV, each after its row's key."""
        for key, lines in zip(keys, self.lines(answer), strict=True):
            yield "".join(f"{key},{','.join(map(str, line))}\r\n" for line in lines)

    def records(self, answer: Any) -> Iterator[dict[str, Any]]:
        """For each row, its JSON object."""
        return ({"labels": list(row)} for row in self.named_cells(answer))

    def named_cells(self, answer: Any) -> Iterator[dict[str, int]]:
        """For each row, its values other than 0."""
        cells = as_sparse(answer)
        names, values = [self.label_names[j] for j in cells.indices.tolist()], cells.data.tolist()
        for start, end in pairwise(cells.indptr.tolist()):
            yield dict(zip(names[start:end], values[start:end], strict=True))


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def percents(shares: Floats) -> str:
    low, high = percent(shares.min()), percent(shares.max())
    return low if low == high else f"a set share, from {low} to {high},"


def share_kept(significance: Any) -> str:
    """Of one level, or of an array with one per label."""
    return percents(1 - np.asarray(significance))
