"""The base of rules whose answers an `AnswerForm` makes."""

from abc import abstractmethod
from collections.abc import Callable

from labelsure._calibration.result import Assignment, CalibratorT
from labelsure._certify.answer_forms import AnswerForm, RowAnswers
from labelsure._estimators.rule import Answer, Handling, Sizes
from labelsure._estimators.table_form import TableForm
from labelsure._estimators.thresholds import ThresholdRule
from labelsure._plugins.evidence import Evidence
from labelsure._runtime.graph import Graph
from labelsure._tables.shapes import Bools, Cells, Floats, Ints


class FormRule(ThresholdRule[CalibratorT]):
    """A subclass finds the thresholds, and states the promise."""

    counts_review = True

    @property
    @abstractmethod
    def form(self) -> AnswerForm: ...

    def decide(
        self, evidence: Evidence, index: Ints, thresholds: Floats, withheld: Bools | None
    ) -> Answer:
        return self.form.decide(evidence, index, thresholds, withheld)

    def nodes(self, graph: Graph, proba: str, thresholds: list[str], withheld: str | None) -> str:
        return self.form.nodes(graph, proba, thresholds, withheld)

    def noise(self, thresholds: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        return self.form.noise(thresholds, of_proba)

    def is_idle(self, assignment: Assignment) -> bool:
        return self.form.is_idle(self.thresholds_by_stratum(assignment))

    def table(self, assignment: Assignment) -> dict[str, Cells]:
        if isinstance(self.form, RowAnswers):
            # It has no table, which the base class explains.
            return super().table(assignment)
        return self.form.table(self.thresholds_by_stratum(assignment))

    def sizes(self, answer: Answer, is_brief: bool = False) -> Sizes:
        return self.form.sizes(answer)

    def handling(self, answer: Answer) -> Handling:
        return self.form.handling(answer)

    def table_form(self) -> TableForm:
        return self.form.table_form()
