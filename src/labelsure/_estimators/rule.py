"""A rule: a kind of answer at one level. Everything that uses a model asks its rule.

A rule also says what its answers came to on labelled rows, as `Promise`, `Handling` and `Sizes`.
Audits and monitors read only those, and so need to know no kind of answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._calibration.result import AnyCalibrator, Assignment, CalibrationResult, Calibrator
from labelsure._data.labels import read_answers
from labelsure._data.sample import Sample
from labelsure._estimators.table_form import TableForm
from labelsure._estimators.wording import Wording, share_kept
from labelsure._plugins.evidence import AnyEvidence, Evidence, proba_of
from labelsure._plugins.kinds import LABEL_MEASURES
from labelsure._tables.cells import as_sparse, in_blocks, padded_rows, row_of_cells, zero_unknown
from labelsure._tables.shapes import Bools, Cells, Floats, Ints, Levels

# Each rule has its own. That may be a table of `Cells`, so a type parameter would check little.
Answer: TypeAlias = Any
EvidenceT = TypeVar("EvidenceT", bound=AnyEvidence)

USUAL_LEVEL = 0.1
RECALL, PRECISION = LABEL_MEASURES


class Ratio(NamedTuple):
    """For a promise about plain counts: sum(losses) / sum(totals) is at most the level.

    The promise's `losses` are then each row's number of errors.
    """

    title: str  # Such as "precision".
    totals: Floats


@attrs.frozen(eq=False)
class Promise:
    """That the mean loss is at most `level`, with the losses of some labelled rows.

    Attributes
    ----------
    losses : (n,)
        NaN for a row that does not count.
    by_rank : bool
        Whether a loss is 1 just if the row's score passes a quantile of the calibration scores.
    calibration_rows : function of a calibrator
        How many of its rows count toward this promise.
    about : str or None
        Such as a label's name. None if the promise is about whole rows.
    confidence : float or None
        With one, the promise is about this model. Without, it is on average over calibrations.
    is_binary : bool
        Whether each thing that counts is simply right or wrong.
    sizes_of_all : bool
        Whether the rows that do not count have sizes worth reporting.
    by_label : function or None
        It gives the title of a label's line in an audit, and a table like `losses_by_label`.
    counted : str
        What is counted. Promises that count the same thing can be tested together.
    """

    losses: Floats
    level: float
    by_rank: bool = False
    calibration_rows: Callable[[AnyCalibrator], float] = attrgetter("n_rows")
    about: str | None = None
    confidence: float | None = None
    is_binary: bool = False
    is_smoothed: bool = False
    sizes_of_all: bool = False
    by_label: Callable[[], tuple[str, Cells]] | None = None
    ratio: Ratio | None = None
    counted: str = "rows"

    @property
    def unit_counts(self) -> tuple[Floats, Floats]:
        """Each row's errors, and its total."""
        errors = np.nan_to_num(self.losses)
        if self.ratio:
            return errors, self.ratio.totals
        is_counted = ~np.isnan(self.losses)
        return errors, is_counted.astype(np.float64)


class Handling(NamedTuple):
    """Who decides each cell: those `applied` need no person, and those `shown` go to one singly.

    Both tables are (n, d). The `reviewed` rows go to a person whole, and have no cell in either.
    """

    applied: sparse.csr_array
    shown: sparse.csr_array
    reviewed: Bools

    @classmethod
    def of(cls, answer: Cells) -> "Handling":
        """Of a table in which a positive value is applied, and a negative one is undecided."""
        return cls(
            applied=as_sparse(answer > 0),
            shown=as_sparse(answer < 0),
            reviewed=np.zeros(answer.shape[0], dtype=bool),
        )

    @property
    def work(self) -> Floats:
        """(n,): the share of each row's cells that a person sees."""
        n_labels = self.shown.shape[1]
        share_shown = self.shown.sum(axis=1) / n_labels
        return np.asarray(self.reviewed + share_shown)

    def lost(self, rows: Sample) -> sparse.csr_array:
        """The true cells that are neither applied nor seen by a person."""
        is_automatic = ~self.reviewed[:, np.newaxis]
        is_true = as_sparse(rows.Y).multiply(is_automatic).tocsr() > 0
        is_kept = self.applied + self.shown
        return is_true > is_kept

    def added(self, rows: Sample) -> sparse.csr_array:
        """The cells that are applied, and known to be false."""
        return zero_unknown(self.applied, rows.unknown) > as_sparse(rows.Y)

    def label_losses(self, measure: str, rows: Sample) -> sparse.csr_array:
        """1 + the loss, in each cell that counts toward its label's recall or precision.

        The 1 keeps a cell without a loss in the sparse table.
        """
        if measure == RECALL:
            counted = rows.Y
            errors = self.lost(rows)
        else:
            counted = zero_unknown(self.applied, rows.unknown)
            errors = self.added(rows)
        return as_sparse(counted).astype(np.float64) + errors


class Sizes(NamedTuple):
    """The size of each row's answer, and whether that is exact or only a lower bound."""

    counts: Ints
    complete: Bools

    @classmethod
    def exactly(cls, counts: Ints) -> "Sizes":
        return cls(counts, np.ones(len(counts), dtype=bool))

    def summary(self) -> dict[str, float]:
        is_empty = (self.counts == 0) & self.complete
        is_cut = ~self.complete
        return {
            "mean_size": float(self.counts.mean()),
            "median_size": float(np.median(self.counts)),
            "empty_share": float(is_empty.mean()),
            "cut_share": float(is_cut.mean()),
        }


@attrs.frozen(eq=False)
class Rule(ABC, Generic[EvidenceT]):
    """It calibrates for any level, and answers at its own.

    A subclass gives `calibrate`, `answer` and `promises`. The other methods suit an answer that is
    an (n, d) table of 0 and 1.
    """

    label_names: tuple[str, ...]
    level: Levels = attrs.field(default=USUAL_LEVEL, kw_only=True)

    # Online control may leave the range of levels: "safe" is the answer at 0, and "bold" at 1.
    extreme: str | None = attrs.field(default=None, kw_only=True)

    # A stricter level never raises a loss, so the safest of several answers keeps all their levels.
    is_nested = False
    # The sizes of its answers take a search, which may be long.
    is_searched = False
    # It counts all the rows of a group, where other rules let one random row stand for it.
    adds_up_groups = False
    # It can promise a share of review, so the rows that the model failed on calibrate it too.
    counts_review = False
    # It answers only at the requirements that it was fitted for.
    has_fixed_level = False

    # Calibrating.

    @property
    def settings(self) -> dict[str, object]:
        """The parameters on which `calibrate` depends."""
        return {}

    def verify(self) -> None:
        """Refuse, before the training, what `calibrate` would refuse after it."""

    def for_sample(self, evidence: EvidenceT, rows: Sample) -> Self:
        """The rule to calibrate each stratum of these rows with, if it depends on them all."""
        return self

    @abstractmethod
    def calibrate(self, evidence: EvidenceT, rows: Sample, float32: bool) -> Calibrator:
        """Summarise one stratum. With `float32`, the probabilities carry that rounding noise."""

    def approved(self, calibration: CalibrationResult, is_renewal: bool) -> CalibrationResult:
        """The calibration as it is kept. A rule may refuse one that is of no use."""
        return calibration

    # Answering.

    @abstractmethod
    def answer(self, evidence: EvidenceT, assignment: Assignment) -> Answer:
        """What the user gets."""

    @property
    def has_safe_answer(self) -> bool:
        """Whether some answer keeps the promise for any truth. Else withheld rows are refused."""
        return True

    def is_idle(self, assignment: Assignment) -> bool:
        """Whether every row of these strata gets the safe answer, whatever its scores."""
        return False

    def read_answer(self, answer: Answer) -> Answer:
        """An answer as the user hands it back."""
        return read_answers(answer, self.label_names, (0, 1))

    # Judging answers.

    @abstractmethod
    def promises(self, answer: Answer, rows: Sample) -> Iterable[Promise]:
        """What became of each guarantee on labelled rows."""

    def scores(self, evidence: EvidenceT, rows: Sample) -> Floats:
        """How strange each labelled row is, whatever the calibration. The monitor watches it."""
        assert isinstance(evidence, Evidence)  # A rule that reads `Members` has its own scores.
        return kth_errors(proba_of(evidence), rows.Y, rows.unknown, 0)

    def sizes(self, answer: Answer, is_brief: bool = False) -> Sizes:
        """With `is_brief`, bounds that are quick to find will do."""
        return Sizes.exactly(answer.sum(axis=1))

    def handling(self, answer: Answer) -> Handling | None:
        """None if its answers are not made of single labels."""
        return Handling.of(answer)

    # Describing itself.

    def wording(self) -> Wording:
        return Wording(f"On average, coverage is at least {share_kept(self.level)}.")

    @property
    def required(self) -> object:
        """Equal for two rules that were asked the same."""
        return self.wording().statement

    @property
    def spends_budget(self) -> bool:
        """Whether it was asked to use up a review budget, and to promise what that allows."""
        return False

    def summary(self, calibration: CalibrationResult) -> list[str]:
        """What a printed policy says after its promise."""
        return []

    def forecast(self, calibration: CalibrationResult, rows: list[int]) -> pd.DataFrame:
        """The review to expect with each of these numbers of labelled rows."""
        raise ValueError("Only a policy from certify can foresee its review.")

    def table_form(self) -> TableForm:
        """How its answers are written."""
        return TableForm(self.label_names)

    def table(self, assignment: Assignment) -> dict[str, Cells]:
        """The columns of an estimator's `thresholds`, each (strata, d) or (strata, 1)."""
        raise ValueError(
            "No table of thresholds gives these answers: they depend on all of a row's "
            "probabilities together. Ship the model file, or use RiskController or "
            "VerdictClassifier."
        )

    def obstacle_to_export(self) -> str | None:
        """Why it cannot be exported to ONNX. It is None only for a `ThresholdRule`."""
        return "Selection, verdicts and risk control can, but not regions or other kinds of answer"

    def obstacle_to_control(self) -> str | None:
        """Why online control cannot steer its level. That needs a safe answer with a loss of 0."""
        return (
            "it has no single loss per row, or that loss is not monotone (a more cautious answer "
            "can raise it)"
        )


# A model pairs its rule with a source of the evidence that it reads, which no checker can follow.
AnyRule: TypeAlias = Rule[Any]


def kth_errors(proba: Cells, Y: Cells, unknown: Cells, k: int) -> Floats:
    """(n,): each row's largest error |y - p| among its known labels, once k are forgiven."""

    def of_block(block_proba: Cells, block_truth: Cells, block_unknown: Cells) -> Floats:
        errors = padded_rows(zero_unknown(abs(block_truth - block_proba), block_unknown))
        n_rows, n_errors = errors.shape
        if k >= n_errors:
            return np.zeros(n_rows)
        position = n_errors - 1 - k
        # A copy, since a view would keep the whole block in memory.
        return np.array(np.partition(errors, position, axis=1)[:, position])

    return np.asarray(in_blocks(of_block, proba, Y, unknown))


def losses_by_label(rows: Sample, losses: Floats) -> sparse.csr_array:
    """(n, d): 1 + the row's loss, under each of its true labels."""
    cells = as_sparse(rows.Y).astype(np.float64)
    cells.data += losses[row_of_cells(cells)]
    return cells
