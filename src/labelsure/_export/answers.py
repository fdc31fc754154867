"""From probabilities to each kind's answers, as nodes."""

import attrs
import numpy as np

from labelsure._estimators.rules import LabelRule, Rule, SelectionRule, VerdictRule
from labelsure._estimators.selection.kind import MOST_DOUBT
from labelsure._export.graph import Graph
from labelsure._export.probabilities import spread
from labelsure._tables.shapes import Floats


@attrs.frozen
class Answers:
    """`lines` has an (n,) value for each way of parting the rows: their lines in a rule."""

    graph: Graph
    proba: str
    lines: list[str]

    def labels(self, rule: Rule) -> str:
        if isinstance(rule, LabelRule):
            return self._predicted(rule)
        return self._verdicts(rule) if isinstance(rule, VerdictRule) else self._selection(rule)

    def _safest(self, choose: str, table: Floats) -> str:
        return self.graph.op(choose, *(self.graph.op("Gather", table, own) for own in self.lines))

    def _flags(self, comparison: str, left: str, right: str | float) -> str:
        return self.graph.cast(self.graph.op(comparison, left, right), float)

    def _predicted(self, rule: LabelRule) -> str:
        thresholds = self._safest("Max" if rule.is_higher_safer else "Min", rule.thresholds)
        labels = self._flags("GreaterOrEqual", self.proba, thresholds)
        return spread(self.graph, labels, rule.ancestry.upward) if rule.ancestry else labels

    def _verdicts(self, rule: VerdictRule) -> str:
        graph, op, complement = self.graph, self.graph.op, self.graph.op("Sub", 1.0, self.proba)
        absent = self._flags("LessOrEqual", self.proba, self._safest("Max", rule.absent_limits))
        present = self._flags("LessOrEqual", complement, self._safest("Max", rule.present_limits))
        conforming = graph.cast(op("Sum", absent, present, present), np.int64)
        verdicts = op("Gather", [-1.0, 0.0, 1.0, -1.0], conforming)
        if not rule.ancestry:
            return verdicts
        absent, present = (self._flags("Equal", verdicts, value) for value in (0.0, 1.0))
        under_absent = op("Mul", present, spread(graph, absent, rule.ancestry.downward))
        over_present = op("Mul", absent, spread(graph, present, rule.ancestry.upward))
        return op("Where", op("Less", 0.0, op("Add", under_absent, over_present)), -1.0, verdicts)

    def _selection(self, rule: SelectionRule) -> str:
        graph, op = self.graph, self.graph.op
        labels, doubts = self._flags("Greater", self.proba, 0.5), self._doubts(rule.tolerance)
        if rule.empty_only:
            doubts = op("Where", op("Greater", row_sums(graph, labels), 0.0), np.inf, doubts)
        selected = op("LessOrEqual", doubts, self._safest("Min", rule.largest_doubts))
        graph.output("selected", selected, bool, ["n"])
        graph.output("doubt", op("Min", doubts, MOST_DOUBT), float, ["n"])
        return labels

    def _doubts(self, tolerance: int) -> str:
        """As `independent_doubts`."""
        graph, op = self.graph, self.graph.op
        sides = self.proba, op("Sub", 1.0, self.proba)
        wrong, right = op("Min", *sides), op("Max", *sides)
        lost = op("Sub", wrong, op("Sub", 1.0, right))  # What rounding took from 1 - wrong.
        doubts = row_sums(graph, op("Sub", lost, op("Log", right)))
        if not tolerance:
            return doubts
        terms = odds = op("Div", wrong, right)
        totals = [row_sums(graph, terms)]
        for _ in range(1, tolerance):
            terms = op("Mul", odds, op("CumSum", terms, 1, exclusive=1))
            totals.append(row_sums(graph, terms))
        doubts = op("Sub", doubts, graph.log1p(op("Sum", *totals)))
        return op("Where", op("Greater", doubts, 0.0), doubts, 0.0)


def row_sums(graph: Graph, table: str) -> str:
    return graph.op("ReduceSum", table, [1], keepdims=0)
