"""What the joint and the per-label rule of verdicts share."""

from collections.abc import Callable

import attrs

from labelsure._calibration.result import Assignment, CalibratorT
from labelsure._data.ancestry import Ancestry
from labelsure._estimators.rule import Sizes
from labelsure._estimators.table_form import TableForm, VerdictTable
from labelsure._estimators.thresholds import ThresholdRule
from labelsure._estimators.verdict_thresholds import VerdictThresholds
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._runtime.graph import Graph
from labelsure._tables.shapes import Bools, Cells, Floats, Ints


@attrs.frozen(eq=False)
class Verdicts(ThresholdRule[CalibratorT]):
    """A subclass finds the thresholds, and `VerdictThresholds` applies them."""

    ancestry: Ancestry | None = None  # If verdicts that clash in it are withdrawn.
    split_undecided: bool = False

    is_nested = True

    @property
    def _verdicts(self) -> VerdictThresholds:
        return VerdictThresholds(self.ancestry, self.split_undecided)

    def decide(
        self, evidence: Evidence, index: Ints, thresholds: Floats, withheld: Bools | None
    ) -> Cells:
        return self._verdicts.decide(proba_of(evidence), index, thresholds, withheld)

    def nodes(self, graph: Graph, proba: str, thresholds: list[str], withheld: str | None) -> str:
        return self._verdicts.nodes(graph, proba, thresholds, withheld)

    def noise(self, thresholds: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        return self._verdicts.noise(thresholds, of_proba)

    def table(self, assignment: Assignment) -> dict[str, Cells]:
        return self._verdicts.table(self.thresholds_by_stratum(assignment))

    def is_idle(self, assignment: Assignment) -> bool:
        # No error exceeds 1, so both values then conform everywhere.
        return bool(self.thresholds_by_stratum(assignment).min() >= 1)

    def sizes(self, answer: Cells, is_brief: bool = False) -> Sizes:
        is_undecided = answer < 0
        return Sizes.exactly(is_undecided.sum(axis=1))

    def table_form(self) -> TableForm:
        return VerdictTable(self.label_names, split_undecided=self.split_undecided)
