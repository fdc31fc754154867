"""Rules that compare a score of each cell, or of each row, with thresholds."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Generic, NamedTuple, cast

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.result import AnyCalibrator, Assignment, CalibratorT
from labelsure._calibration.shortage import Shortage, warn_of_shortages
from labelsure._estimators.rule import Answer, Rule
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.graph import Graph
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn
from labelsure._tables.cells import BeyondStoredError, densified, may_be_dense, row_blocks
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

# It takes probabilities and thresholds that broadcast together, and gives each cell's value.
CellRule = Callable[..., Cells]


class StratumThresholds(NamedTuple):
    """One stratum's k thresholds: (k, d) for each label, or (k, 1) for all labels alike.

    `shortages` say where they are the safe ones. If only the first are given, `n_short` counts all.
    """

    thresholds: Floats
    shortages: Sequence[Shortage] = ()
    n_short: int = 0


@attrs.frozen(eq=False)
class ThresholdRule(Rule[Evidence], Generic[CalibratorT]):
    """A rule under which a score passes if it is at most its threshold.

    Each stratum's thresholds are worked out once. Such a rule can be exported to ONNX.
    """

    safest = cast(np.ufunc, np.maximum)  # It picks the safer of two thresholds.

    @abstractmethod
    def thresholds_for(self, calibrator: CalibratorT) -> StratumThresholds:
        """One stratum's thresholds at the rule's level."""

    @abstractmethod
    def decide(
        self, evidence: Evidence, index: Ints, thresholds: Floats, withheld: Bools | None, /
    ) -> Answer:
        """Row i is answered by `thresholds[index[i]]`. The `withheld` rows get the safe answer."""

    @abstractmethod
    def nodes(
        self, graph: Graph, proba: str, thresholds: list[str], withheld: str | None, /
    ) -> str:
        """`decide` in ONNX, with each row's k thresholds. It gives the labels."""

    @abstractmethod
    def noise(self, thresholds: Floats, of_proba: Callable[[Floats], Floats], /) -> Floats:
        """How far float32 can move a score at each threshold.

        `of_proba` tells how far it can move a probability.
        """

    def calibration_scores(self, calibrator: AnyCalibrator) -> list[Floats]:
        """The calibration scores that meet each of its thresholds."""
        return list(calibrator.runs)

    def errors_at(self, calibrator: CalibratorT, thresholds: Floats, /) -> tuple[float, float]:
        """The calibration rows' errors under these thresholds, and their total, as in `promises`.

        Both are 0 if the calibrator cannot tell.
        """
        return 0, 0

    def thresholds_by_stratum(self, assignment: Assignment) -> Floats:
        """(strata, k, d) or (strata, k, 1), with a warning of the shortages in these strata."""
        by_stratum = [self._cached_thresholds(calibrator) for calibrator in assignment.calibrators]

        shortages = []
        n_short = 0
        for name, stratum in zip(assignment.strata, by_stratum, strict=True):
            for shortage in stratum.shortages:
                shortages.append((name, shortage))
            n_short += stratum.n_short or len(stratum.shortages)
        if n_short:
            warn_of_shortages(shortages, n_short)

        if len(by_stratum) == 1:  # A view saves a copy for each call.
            return by_stratum[0].thresholds[np.newaxis]
        return np.array([stratum.thresholds for stratum in by_stratum])

    def _cached_thresholds(self, calibrator: CalibratorT) -> StratumThresholds:
        if calibrator not in self._thresholds_cache:
            self._thresholds_cache[calibrator] = self.thresholds_for(calibrator)
        return self._thresholds_cache[calibrator]

    @cached_property
    def _thresholds_cache(self) -> dict[CalibratorT, StratumThresholds]:
        return {}

    def thresholds_behind(self, answer: Answer, assignment: Assignment) -> Floats:
        """The thresholds by which this answer was made, as `thresholds_by_stratum` gives them."""
        return self.thresholds_by_stratum(assignment)

    def answer(self, evidence: Evidence, assignment: Assignment) -> Answer:
        by_stratum = self.thresholds_by_stratum(assignment)
        index, thresholds = assignment.safest(self.safest, by_stratum)
        return self.decide(evidence, index, thresholds, assignment.withheld)

    def obstacle_to_export(self) -> str | None:
        return None


def compare(rule: CellRule, proba: Cells, strata: Ints, *thresholds: Floats) -> Cells:
    """`rule(probability, *thresholds)` for each cell, as integers in a table like `proba`.

    Each of `thresholds` is (strata, d) or (strata, 1), and `strata` gives each row's place in it.
    """
    if isinstance(proba, np.ndarray) and len(proba) == 1:  # A service's usual call.
        return _compare_rows(rule, proba, strata[0], thresholds).astype(np.int64)
    if not sparse.issparse(proba):
        answer = np.empty(proba.shape, dtype=np.int64)
        for rows in row_blocks(proba):
            answer[rows] = _compare_rows(rule, proba[rows], strata[rows], thresholds)
        return answer

    needs_unscored_cells = np.any(rule(np.float64(0), *thresholds))
    if not needs_unscored_cells:
        return _compare_stored_cells(rule, proba, strata, thresholds)
    cure = f"Give fewer rows at once, raise {option('significance')}, or keep more scores per row."
    dense = densified(proba, "An answer for labels that have no score", cure)
    return sparse.csr_array(compare(rule, dense, strata, *thresholds))


def _compare_rows(
    rule: CellRule, proba: Floats, strata: Ints, thresholds: Sequence[Floats]
) -> Cells:
    # A single stratum's thresholds broadcast, which saves a copy for each row.
    by_row = [table[0] if len(table) == 1 else table[strata] for table in thresholds]
    return rule(proba.astype(np.float64, copy=False), *by_row)


def _compare_stored_cells(
    rule: CellRule, proba: sparse.csr_array, strata: Ints, thresholds: Sequence[Floats]
) -> sparse.csr_array:
    stratum_of_cells: Ints | int = 0
    if strata.any():
        stratum_of_cells = np.repeat(strata, np.diff(proba.indptr))

    by_cell = []
    for table in thresholds:
        n_strata, n_columns = table.shape
        stratum = stratum_of_cells if n_strata > 1 else 0
        label = proba.indices if n_columns > 1 else 0
        by_cell.append(table[stratum, label])

    scores = proba.data.astype(np.float64, copy=False)
    values = np.asarray(rule(scores, *by_cell), dtype=np.int64)
    kept = np.flatnonzero(values)
    row_starts = np.searchsorted(kept, proba.indptr)
    return sparse.csr_array((values[kept], proba.indices[kept], row_starts), proba.shape)


def likelier_labels(proba: Cells) -> Cells:
    """(n, d): 1 where the probability is above 0.5."""
    one_stratum = np.zeros(proba.shape[0], dtype=int)
    return compare(np.greater, proba, one_stratum, np.array([[0.5]]))


def with_rows_filled(answer: Cells, rows: Bools, value: float, purpose: str) -> Cells:
    """A copy of an answer, with this value in every cell of some rows.

    If a sparse table would grow too large, the refusal opens with `purpose`.
    """
    if not sparse.issparse(answer):
        return np.where(rows[:, np.newaxis], value, answer)

    old_rows = answer[rows]
    if value == 0:
        changes = -old_rows
    else:
        changes = sparse.csr_array(value - densified(old_rows, purpose, "Give fewer rows at once."))
    # Its product with the changes moves each of them to its row.
    placement = sparse.eye_array(len(rows), dtype=int, format="csc")[:, rows]
    return answer + placement @ changes


def warn_of_unscored_labels(proba: Cells, message: str) -> None:
    """Warn that the answer needs labels that sparse scores leave out, or refuse if too many."""
    if not may_be_dense(proba):
        raise BeyondStoredError(message)
    warn(message, GuaranteeWarning)
