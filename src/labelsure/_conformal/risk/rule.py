"""What the rules of risk control share: the kind of guarantee, and how labels are predicted.

A label is predicted if its probability is at least `least_proba`. A `ThresholdRule` passes a score
that is at most its threshold. So here a cell's score is minus its probability, and the rule's
`thresholds` are minus `least_proba`.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Protocol, TypeVar

import attrs
import numpy as np

from labelsure._calibration.result import Assignment, Calibrator
from labelsure._data.ancestry import Ancestry
from labelsure._estimators.thresholds import ThresholdRule, compare, with_rows_filled
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.graph import Graph
from labelsure._scoring.losses import RowLoss
from labelsure._stats.binomial import rows_for_confidence
from labelsure._stats.ranks import rows_needed
from labelsure._tables.shapes import Bools, Cells, Component, Floats, Ints

USUAL_CONFIDENCE = 0.9


class Curve(Calibrator, Protocol):
    """A calibrator that knows its rows' loss at any threshold."""

    def loss_at(self, least_proba: Floats, /) -> tuple[float, float]: ...


CurveT = TypeVar("CurveT", bound=Curve)


@attrs.frozen(eq=False)
class ControlledLabels(ThresholdRule[CurveT]):
    """`risk`, `guarantee` and `asked_confidence` are the parameters of `RiskController`.

    With an `ancestry`, the ancestors of each predicted label are added.
    """

    risk: Component
    guarantee: str | None
    asked_confidence: float | None
    ancestry: Ancestry | None = None

    @cached_property
    def loss(self) -> RowLoss:
        return RowLoss.make(self.risk, self.label_names)

    @cached_property
    def confidence(self) -> float | None:
        """None for a guarantee in expectation."""
        self._require_possible_guarantee()
        if self.asked_confidence:
            return self.asked_confidence
        if self.guarantee == "pac" or not self.is_nested:
            return USUAL_CONFIDENCE
        return None

    @property
    @abstractmethod
    def safe_value(self) -> int | None:
        """1 if it is safe to predict every label, 0 if no label, and None if neither is."""

    @property
    def has_safe_answer(self) -> bool:
        return self.safe_value is not None

    def _require_possible_guarantee(self) -> None:
        if self.guarantee != "expected":
            return
        if not self.is_nested:
            raise ValueError(
                f'{self.loss} is not monotone, so guarantee="expected" cannot be given: that '
                'needs a loss that moves only one way as labels are added. Use "pac", which holds '
                "with a set confidence."
            )
        if self.asked_confidence:
            raise ValueError(
                f'confidence={self.asked_confidence} cannot go with guarantee="expected", which '
                "holds only on average. Leave one of them out."
            )

    def _rows_needed(self, level: float) -> int:
        if self.confidence is None:
            return rows_needed(level)
        return rows_for_confidence(level, 1 - self.confidence)

    def errors_at(self, calibrator: CurveT, thresholds: Floats) -> tuple[float, float]:
        total_loss, n_counted = calibrator.loss_at(-thresholds[0])
        return total_loss, n_counted

    def decide(
        self, evidence: Evidence, index: Ints, thresholds: Floats, withheld: Bools | None
    ) -> Cells:
        least_proba = -thresholds[:, 0]
        labels = compare(np.greater_equal, proba_of(evidence), index, least_proba)
        if self.ancestry:
            # To add a label never lowers its recall. For precision, there is none to add.
            labels = self.ancestry.lifted(labels)
        if withheld is None or not withheld.any():
            return labels

        if self.safe_value is None:
            raise GuaranteeError(
                f"{withheld.sum():,} of these rows have scores unlike those of any calibration "
                "row: missing, all 0, only 0 and 1, or cut to fewer. No answer is safe for this "
                "loss, so leave those rows out, and have a person label them."
            )
        purpose = "The safe answer for rows that are unlike any calibration row"
        return with_rows_filled(labels, withheld, self.safe_value, purpose)

    def nodes(self, graph: Graph, proba: str, thresholds: list[str], withheld: str | None) -> str:
        least_proba = graph.op("Neg", thresholds[0])
        labels = graph.flags("GreaterOrEqual", proba, least_proba)
        if self.ancestry:
            labels = graph.spread(labels, self.ancestry.upward)
        if withheld is None:
            return labels

        if self.safe_value is None:
            message = "no answer is safe for a row that is unlike any calibration row"
            return graph.fail_if(withheld, labels, message)
        is_withheld = graph.op("Unsqueeze", withheld, [1])
        return graph.op("Where", is_withheld, float(self.safe_value), labels)

    def noise(self, thresholds: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        return of_proba(-thresholds)

    def is_idle(self, assignment: Assignment) -> bool:
        least_proba = -self.thresholds_by_stratum(assignment)
        if self.loss.falls:
            return bool((least_proba <= 0).all())
        return bool((least_proba > 1).all())

    def table(self, assignment: Assignment) -> dict[str, Cells]:
        columns = {"threshold": -self.thresholds_by_stratum(assignment)[:, 0]}
        if self.ancestry and self.is_nested:
            columns["then"] = np.array("the ancestors of each predicted label are added")
        return columns
