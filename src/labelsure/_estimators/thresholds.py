"""Rules that compare a figure of each cell, or of each row, with limits."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.result import Assignment, Summary
from labelsure._calibration.shortage import Shortage, warn_of_shortages
from labelsure._estimators.rule import Answer, Rule
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.graph import Graph
from labelsure._runtime.warning import warn
from labelsure._tables.cells import BeyondStoredError, densified, may_be_dense, row_blocks
from labelsure._tables.shapes import Bools, Cells, Floats, Ints


class StratumThresholds(NamedTuple):
    """One stratum's `limits`, (k, d) or (k, 1), and the first of its `n_short` shortages."""

    thresholds: Floats
    shortages: Sequence[Shortage] = ()
    n_short: int = 0


@attrs.frozen(eq=False)
class ThresholdRule(Rule):
    """Each stratum's limits are worked out once. A figure passes if it is at most its limit."""

    safest = cast(np.ufunc, np.maximum)  # It picks the safer of two limits.

    @abstractmethod
    def thresholds_for(self, calibrator: Summary) -> StratumThresholds: ...

    @abstractmethod
    def decide(
        self, evidence: Evidence, index: Ints, limits: Floats, blank: Bools | None
    ) -> Answer:
        """Row i has the limits `limits[index[i]]`. The `blank` rows have no score at all."""

    @abstractmethod
    def nodes(self, graph: Graph, proba: str, limits: list[str], blank: str | None) -> str:
        """`decide` in ONNX, with each row's k limits. It gives the labels."""

    @abstractmethod
    def noise(self, limits: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        """How far float32 can move the figures at the limits, if it moves a probability so far."""

    def runs(self, calibrator: Summary) -> list[Floats]:
        """The calibration figures that meet each of its limits."""
        return list(calibrator.runs)

    @cached_property
    def _lines(self) -> dict[Summary, StratumThresholds]:
        return {}

    def thresholds_by_stratum(self, assignment: Assignment) -> Floats:
        """(strata, k, d) or (strata, k, 1), with a warning of the shortages in these strata."""
        lines = [
            self._lines.get(own) or self._lines.setdefault(own, self.thresholds_for(own))
            for own in assignment.calibrators
        ]
        if n_short := sum(line.n_short or len(line.shortages) for line in lines):
            named = zip(assignment.strata, lines, strict=True)
            warn_of_shortages([(n, own) for n, line in named for own in line.shortages], n_short)
        return lines[0].thresholds[None] if len(lines) == 1 else np.array([own[0] for own in lines])

    def thresholds_behind(self, answer: Answer, assignment: Assignment) -> Floats:
        """The `limits` by which this answer was made."""
        return self.thresholds_by_stratum(assignment)

    def errors_at(self, calibrator: Summary, limits: Floats) -> tuple[float, float]:
        """The calibration rows' errors under these limits, and their total, as in `promises`.

        Both are 0 if the calibrator cannot tell.
        """
        return 0, 0

    def answer(self, evidence: Evidence, assignment: Assignment) -> Answer:
        index, limits = assignment.safest(self.safest, self.thresholds_by_stratum(assignment))
        return self.decide(evidence, index, limits, assignment.withheld)

    def obstacle_to_export(self) -> str | None:
        return None


def compare(rule: Callable[..., Cells], proba: Cells, strata: Ints, *limits: Floats) -> Cells:
    """`rule(probability, *limits)` for each cell, as integers in a table like `proba`.

    Each limit is (strata, d) or (strata, 1), and `strata` gives each row's line of it.
    """
    if isinstance(proba, np.ndarray) and len(proba) == 1:  # A service's usual call.
        line = [t[strata[0] if len(t) > 1 else 0] for t in limits]
        return rule(proba.astype(np.float64, copy=False), *line).astype(np.int64)
    if not sparse.issparse(proba):
        answer = np.empty(proba.shape, dtype=np.int64)
        for rows in row_blocks(proba):
            own = (t[0] if len(t) == 1 else t[strata[rows]] for t in limits)
            answer[rows] = rule(proba[rows].astype(np.float64, copy=False), *own)
        return answer
    if np.any(rule(np.float64(0), *limits)):
        cure = "Give fewer rows at once, raise significance, or keep more scores per row."
        dense = densified(proba, "An answer for labels that have no score", cure)
        return sparse.csr_array(compare(rule, dense, strata, *limits))
    lines = np.repeat(strata, np.diff(proba.indptr)) if strata.any() else 0
    own = (t[lines if len(t) > 1 else 0, proba.indices if t.shape[1] > 1 else 0] for t in limits)
    values = np.asarray(rule(proba.data.astype(np.float64, copy=False), *own), dtype=np.int64)
    kept = np.flatnonzero(values)
    parts = values[kept], proba.indices[kept], np.searchsorted(kept, proba.indptr)
    return sparse.csr_array(parts, proba.shape)


def likelier_labels(proba: Cells) -> Cells:
    return compare(np.greater, proba, np.zeros(proba.shape[0], dtype=int), np.array([[0.5]]))


def beyond_stored(proba: Cells, message: str) -> None:
    """The answer needs labels that sparse scores leave out: too many of them are refused."""
    if not may_be_dense(proba):
        raise BeyondStoredError(message)
    warn(message, GuaranteeWarning)
