"""A rule: a kind of answer at one level. Everything that uses a model asks its rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple, Self, TypeAlias

import attrs
import numpy as np
import pandas as pd

from labelsure._calibration.result import Assignment, CalibrationResult, Calibrator, Summary
from labelsure._data.labels import read_answers
from labelsure._data.sample import Sample
from labelsure._estimators.table_form import TableForm
from labelsure._estimators.wording import Wording, share_kept
from labelsure._plugins.evidence import proba_of
from labelsure._plugins.kinds import LABEL_MEASURES
from labelsure._tables.cells import as_sparse, in_blocks, packed, row_of_cells, without
from labelsure._tables.shapes import Bools, Cells, Floats, Ints, Levels

Said: TypeAlias = Any  # What a source says of some rows: `Evidence`, or RAkEL's `Members`.
Answer: TypeAlias = Any  # Each rule has its own: a table of cells, regions or a selection.

USUAL_LEVEL = 0.1
RECALL, PRECISION = LABEL_MEASURES


class Ratio(NamedTuple):
    """Of a promise about plain counts. Its `losses` are then each row's number of errors."""

    title: str  # Such as "precision".
    totals: Floats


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
    is_binary: bool = False  # Whether each thing that counts is simply right or wrong.
    is_smoothed: bool = False
    sizes_of_all: bool = False  # Whether the rows that do not count have sizes worth reporting.
    # What a label's line of an audit shows, and a sparse table of 1 + the losses in it.
    by_label: Callable[[], tuple[str, Cells]] | None = None
    ratio: Ratio | None = None
    counted: str = "rows"  # Promises that count the same thing can be tested together.

    @property
    def events(self) -> tuple[Floats, Floats]:
        """Each row's errors, and its total."""
        totals = self.ratio.totals if self.ratio else 1.0 * ~np.isnan(self.losses)
        return np.nan_to_num(self.losses), totals


class Handling(NamedTuple):
    """Sparse: the cells `applied` without a person, and those `shown` to one by themselves.

    The `reviewed` rows go to a person whole, and have no cell in either table.
    """

    applied: Cells
    shown: Cells
    reviewed: Bools

    @classmethod
    def of(cls, answer: Cells) -> "Handling":
        return cls(as_sparse(answer > 0), as_sparse(answer < 0), np.zeros(answer.shape[0], bool))

    @property
    def work(self) -> Floats:
        """The share of each row's cells that a person sees."""
        return np.asarray(self.reviewed + self.shown.sum(axis=1) / self.shown.shape[1])

    def lost(self, rows: Sample) -> Cells:
        """Sparse: the true cells that are neither applied nor seen by a person."""
        true = as_sparse(rows.Y).multiply(~self.reviewed[:, None]).tocsr() > 0
        return true > self.applied + self.shown

    def added(self, rows: Sample) -> Cells:
        """Sparse: the cells that are applied, and known to be false."""
        return without(self.applied, rows.unknown) > as_sparse(rows.Y)

    def label_losses(self, measure: str, rows: Sample) -> Cells:
        """Sparse: 1 + the loss in each cell that counts toward its label's recall or precision."""
        if measure == RECALL:
            return as_sparse(rows.Y).astype(np.float64) + self.lost(rows)
        return as_sparse(without(self.applied, rows.unknown)).astype(np.float64) + self.added(rows)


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
class Rule(ABC):
    """It calibrates for any level, and answers at its own.

    Unless a subclass says otherwise, an answer is an (n, d) table of 0 and 1.
    """

    label_names: tuple[str, ...]
    level: Levels = attrs.field(default=USUAL_LEVEL, kw_only=True)

    # Online control may leave the range of levels: "safe" is the answer at 0, and "bold" at 1.
    extreme: str | None = attrs.field(default=None, kw_only=True)

    is_nested = False  # Whether a stricter level never raises a loss, so the safest keeps each.
    is_searched = False  # Whether sizes take a search, which may be long.
    adds_up_groups = False  # Or else one random row stands for each.
    has_own_level = False  # So that it answers at no other.

    @property
    def settings(self) -> dict[str, object]:
        """The parameters on which `calibrate` depends."""
        return {}

    @property
    def required(self) -> object:
        """Equal for two rules that were asked the same."""
        return self.wording().statement

    def for_sample(self, evidence: Said, rows: Sample) -> Self:
        """The rule to calibrate each stratum of these rows with, if it depends on them all."""
        return self

    def verify(self) -> None:  # noqa: B027
        """Refuse, before the training, what `calibrate` would refuse after it."""

    @abstractmethod
    def calibrate(self, evidence: Said, rows: Sample, float32: bool) -> Calibrator:
        """Summarise one stratum. `float32`: the probabilities carry that rounding noise."""

    def approved(self, calibration: CalibrationResult, is_renewal: bool) -> CalibrationResult:
        """The calibration as it is kept. One that is no result is refused."""
        return calibration

    def summary(self, calibration: CalibrationResult) -> list[str]:
        """What a printed policy says after its promise."""
        return []

    def forecast(self, calibration: CalibrationResult, rows: list[int]) -> pd.DataFrame:
        raise ValueError("Only a policy from certify can foresee its review.")

    @abstractmethod
    def answer(self, evidence: Said, assignment: Assignment) -> Answer:
        """What the user gets."""

    @abstractmethod
    def promises(self, answer: Answer, rows: Sample) -> Iterable[Promise]:
        """What became of each guarantee on labelled rows."""

    def is_idle(self, assignment: Assignment) -> bool:
        """Whether every row of these strata gets the safe answer, whatever its scores."""
        return False

    def scores(self, evidence: Said, rows: Sample) -> Floats:
        """How strange each labelled row is, whatever the calibration. The monitor watches it."""
        return kth_errors(proba_of(evidence), rows.Y, rows.unknown, 0)

    def sizes(self, answer: Answer, is_brief: bool = False) -> Sizes:
        """With `is_brief`, bounds that are quick to find will do."""
        return Sizes.exactly(answer.sum(axis=1))

    def handling(self, answer: Answer) -> Handling | None:
        """None if its answers are not made of single labels."""
        return Handling.of(answer)

    def wording(self) -> Wording:
        return Wording(f"On average, coverage is at least {share_kept(self.level)}.")

    def table_form(self) -> TableForm:
        return TableForm(self.label_names)

    def table(self, assignment: Assignment) -> dict[str, Cells]:
        """The columns of `thresholds`, each (strata, d) or (strata, 1)."""
        raise ValueError(
            "No table of thresholds gives these answers: they depend on all of a row's "
            "probabilities together. Ship the model file, or use RiskController or "
            "VerdictClassifier."
        )

    def obstacle_to_export(self) -> str | None:
        """None only for a `ThresholdRule`."""
        return "Selection, verdicts and risk control can, but not regions or other kinds of answer"

    def obstacle_to_control(self) -> str | None:
        """None if the safe answer has a loss of 0, so that online control can steer the level."""
        return (
            "it has no single loss per row, or that loss is not monotone (a more cautious answer "
            "can raise it)"
        )

    def read_answer(self, answer: Answer) -> Answer:
        """An answer as the user hands it back."""
        return read_answers(answer, self.label_names, (0, 1))


def kth_errors(proba: Cells, Y: Cells, unknown: Cells, k: int) -> Floats:
    """Each row's largest error once k are forgiven, among its known labels."""

    def of_block(p: Cells, y: Cells, hidden: Cells) -> Any:
        errors = packed(without(abs(y - p), hidden))
        if k >= errors.shape[1]:
            return np.zeros(len(errors))
        return np.partition(errors, -1 - k, axis=1)[:, -1 - k].copy()

    return np.asarray(in_blocks(of_block, proba, Y, unknown))


def losses_by_label(rows: Sample, losses: Floats) -> Cells:
    """Sparse: 1 + the row's loss, under each of its true labels."""
    cells = as_sparse(rows.Y).astype(np.float64)
    cells.data += losses[row_of_cells(cells)]
    return cells
