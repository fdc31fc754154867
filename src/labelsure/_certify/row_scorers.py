"""From a row's probabilities to its tags and its doubt.

Any tags and any doubt are valid, so long as they are fixed before the test. Better ones need less
review. Only the ranking of the doubts matters.
"""

from typing import NamedTuple, Protocol

import attrs
import numpy as np
from scipy import sparse

from labelsure._data.ancestry import Ancestry
from labelsure._estimators.thresholds import compare
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._runtime.graph import Graph
from labelsure._runtime.stored import stored
from labelsure._scoring.doubts import BestLabelsets, independent_doubts, independent_nodes
from labelsure._tables.cells import in_blocks, padded_rows
from labelsure._tables.shapes import Cells, Floats, Ints


class ScoredRows(NamedTuple):
    """A row has the tags whose `cells` are above 0.5. Those are 0 and 1, or still probabilities."""

    cells: Cells
    doubts: Floats


class RowScorer(Protocol):
    @property
    def best(self) -> BestLabelsets | None:
        """The measure's search, if it uses one. It then has no ONNX graph."""

    def score(self, evidence: Evidence) -> ScoredRows: ...

    def nodes(self, graph: Graph, proba: str) -> tuple[str, str]:
        """`score` in ONNX."""


@attrs.frozen(eq=False)
class LikeliestTags:
    """A row gets its likeliest tags, and its doubt follows the chance that they are wrong.

    They are wrong with over `tolerance` wrong labels. With `empty_only`, a row that has any tag is
    never accepted.
    """

    tolerance: int = 0
    best: BestLabelsets | None = None
    empty_only: bool = False

    def score(self, evidence: Evidence) -> ScoredRows:
        if self.best:
            cells, doubts, _ = self.best.predict(evidence, self.tolerance)
        else:
            cells = proba_of(evidence)
            doubts = in_blocks(lambda block: independent_doubts(block, self.tolerance), cells)
        if self.empty_only:
            has_tags = np.asarray((cells > 0.5).sum(axis=1)) > 0
            doubts[has_tags] = np.inf
        return ScoredRows(cells, doubts)

    def nodes(self, graph: Graph, proba: str) -> tuple[str, str]:
        tags = graph.flags("Greater", proba, 0.5)
        doubts = independent_nodes(graph, proba, self.tolerance)
        if self.empty_only:
            has_tags = graph.op("Greater", graph.row_sums(tags), 0.0)
            doubts = graph.op("Where", has_tags, np.inf, doubts)
        return tags, doubts


@stored("tag-costs", "cuts", "prices", "weights")
@attrs.frozen(eq=False)
class TagCosts:
    """What it costs to apply or to drop each label's tag.

    These are the Lagrange multipliers of the least review that meets the precisions and recalls.

    A wrong tag costs 1, and every tag earns the errors that a precision allows. So a tag of
    probability p costs (1 - p) - (1 - precision) = precision - p. That precision is its `price`,
    and the cost is multiplied by its `weight`. To drop the tag costs p times the cost of a miss,
    which is set so that both cost the same at the `cut`.
    """

    cuts: Floats
    prices: Floats
    weights: Floats

    @property
    def miss_costs(self) -> Floats:
        return np.asarray(self.weights * (self.prices / self.cuts - 1))

    def of_cells(self, proba: Floats, labels: Ints | slice = slice(None)) -> Floats:
        """The expected cost of the better choice for each cell, which has these labels."""
        cost_if_applied = self.weights[labels] * (self.prices[labels] - proba)
        cost_if_dropped = self.miss_costs[labels] * proba
        return np.asarray(np.minimum(cost_if_applied, cost_if_dropped))


@attrs.frozen(eq=False)
class CheapestTags:
    """A row gets the tags above the cuts, and its doubt is the expected cost of their errors."""

    costs: TagCosts
    ancestry: Ancestry | None = None
    tolerance: int = 0
    best: BestLabelsets | None = None

    def probabilities(self, evidence: Evidence) -> Cells:
        if self.best:
            return self.best.predict(evidence, self.tolerance, with_proba=True).proba
        return proba_of(evidence)

    def score(self, evidence: Evidence) -> ScoredRows:
        return self.of_probabilities(self.probabilities(evidence))

    def of_probabilities(self, proba: Cells) -> ScoredRows:
        one_stratum = np.zeros(proba.shape[0], dtype=np.int64)
        tags = compare(np.greater, proba, one_stratum, self.costs.cuts[np.newaxis])
        if self.ancestry:
            tags = self.ancestry.lifted(tags)
        return ScoredRows(tags, in_blocks(self._expected_costs, proba))

    def _expected_costs(self, block: Cells) -> Floats:
        if sparse.issparse(block):
            cell_costs = padded_rows(block, self.costs.of_cells(block.data, block.indices))
        else:
            cell_costs = self.costs.of_cells(block)
        return np.asarray(cell_costs.sum(axis=1))

    def nodes(self, graph: Graph, proba: str) -> tuple[str, str]:
        costs = self.costs
        tags = graph.cast(graph.op("Greater", proba, costs.cuts), float)
        if self.ancestry:
            tags = graph.spread(tags, self.ancestry.upward)
        cost_if_applied = graph.op("Mul", graph.op("Sub", costs.prices, proba), costs.weights)
        cost_if_dropped = graph.op("Mul", proba, costs.miss_costs)
        return tags, graph.row_sums(graph.op("Min", cost_if_applied, cost_if_dropped))
