"""How far a row's predicted labels are from sure. Any doubt is valid: only its ranking matters."""

import attrs
import numpy as np
from scipy.special import logsumexp

from labelsure._plugins.evidence import Evidence
from labelsure._runtime.graph import Graph
from labelsure._scoring.search.ranking import search_best
from labelsure._scoring.search.scorer import Scorer
from labelsure._scoring.search.searcher import Searcher
from labelsure._scoring.search.space import Space
from labelsure._tables.cells import packed, row_blocks
from labelsure._tables.shapes import Cells, Component, Floats, Ints

# A row's search must be cut alike in calibration and in service, so these can never change.
_BUDGET = 10**6
_BEST_FEW = 12


def independent_doubts(proba: Cells, tolerance: int) -> Floats:
    """Minus the log probability of at most `tolerance` wrong labels, were they independent."""
    proba = packed(proba)
    odds, total = np.minimum(proba, 1 - proba), np.zeros(len(proba))
    odds /= 1 - odds
    ways: Floats | float = 1.0
    for _ in range(tolerance):  # ways[:, j] sums the odds of so many errors before label j.
        with np.errstate(over="ignore", invalid="ignore"):
            sums = np.cumsum(odds * ways, axis=1)
            total += sums[:, -1]
        ways = np.pad(sums[:, :-1], ((0, 0), (1, 0)))
    # Running sums, so that the zeros which a sparse row leaves out change no bit.
    logs = np.log1p(odds, out=odds).cumsum(axis=1, out=odds)[:, -1]
    return np.asarray(np.fmax(logs - np.log1p(total), 0))


def independent_nodes(graph: Graph, proba: str, tolerance: int) -> str:
    """`independent_doubts` in ONNX."""
    op = graph.op
    sides = proba, op("Sub", 1.0, proba)
    wrong, right = op("Min", *sides), op("Max", *sides)
    lost = op("Sub", wrong, op("Sub", 1.0, right))  # What rounding took from 1 - wrong.
    doubts = graph.row_sums(op("Sub", lost, op("Log", right)))
    if not tolerance:
        return doubts
    terms = odds = op("Div", wrong, right)
    totals = [graph.row_sums(terms)]
    for _ in range(1, tolerance):
        terms = op("Mul", odds, op("CumSum", terms, 1, exclusive=1))
        totals.append(graph.row_sums(terms))
    doubts = op("Sub", doubts, graph.log1p(op("Sum", *totals)))
    return op("Where", op("Greater", doubts, 0.0), doubts, 0.0)


@attrs.frozen(eq=False)
class BestLabelsets:
    """Prediction through a measure: a row gets its lowest-scoring label-set in the space."""

    scorer: Scorer
    space: Space

    @classmethod
    def of(cls, measure: Component, label_space: Component) -> "BestLabelsets":
        return cls(Scorer(measure), Space(label_space))

    def searcher(self, evidence: Evidence) -> Searcher:
        return Searcher.choose(self.scorer, self.space, evidence, _BUDGET, None)

    def judged(
        self, evidence: Evidence, tolerance: int, with_proba: bool = False
    ) -> tuple[Ints, Floats, Floats | None]:
        """The label-sets, their doubts and, if the scores tell them, each label's probability.

        A row whose best label-sets are not proved has an infinite doubt.
        """
        is_probability = self.scorer.is_log_probability
        with_proba = with_proba and is_probability
        k = _BEST_FEW if tolerance or with_proba else 1 if is_probability else 2
        best, doubts = np.empty(evidence.proba.shape, dtype=np.int8), np.empty(len(evidence))
        proba = np.empty(best.shape) if with_proba else None
        for rows in row_blocks(best):
            own = evidence if rows.stop - rows.start == len(best) else evidence.take(rows)
            labelsets, scores, proved = search_best(self.searcher(own), k)
            is_near = (labelsets != labelsets[:, :1]).sum(axis=2) <= tolerance
            if is_probability:
                found = -logsumexp(np.where(is_near, -scores, -np.inf), axis=1)
            else:  # The lead of the best over the first that would make it wrong, or over the last.
                rival = np.where(is_near, scores[:, -1:], scores).min(axis=1)
                with np.errstate(invalid="ignore"):
                    found = np.maximum(scores[:, 0] - rival, np.finfo(float).min / 2)
            best[rows] = labelsets[:, 0]
            doubts[rows] = np.where(proved & (found == found), found, np.inf)
            if proba is not None:  # The label-sets that were not listed go by the given scores.
                rest = np.maximum(1 - (chances := np.exp(-scores)).sum(axis=1, keepdims=True), 0)
                proba[rows] = np.einsum("nk,nkd->nd", chances, labelsets) + rest * own.proba
        return best, doubts, proba
