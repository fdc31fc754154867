"""Rows that go to a person, or wait for a bolder step, because of the tags that they would get.

A row that scores high on nearly every label can hold enough wrong tags to break a precision, and
yet be too rare to be in the sample. But it is plain to see, so it goes to a person. The limit is
set on training rows, and is part of every rule that is tested.
"""

import attrs
import numpy as np

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.requirements import Precision, Requirements
from labelsure._runtime.graph import Graph
from labelsure._runtime.stored import stored
from labelsure._stats.ceilings import NEARLY_ALL
from labelsure._tables.shapes import Bools, Cells, Floats

# So few tags do no harm even if all are wrong, and sending them to a person would only cost work.
_TAGS_ALWAYS_ALLOWED = 4


@stored("tag-limit", "most_tags", "cut")
@attrs.frozen
class TagLimit:
    """A row that has more than `most_tags` scores above the `cut` goes to a person."""

    most_tags: int
    cut: float

    @classmethod
    def for_requirements(
        cls, requirements: Requirements, scores: Cells, cut: float
    ) -> "TagLimit | None":
        """From the training rows. None if no row could pass it, or no overall precision needs it.

        It is their largest count, unless that is over twice the count of nearly every row. If no
        review is wanted, only that second limit applies, which honest rows hardly ever pass.
        """
        if requirements.target(Precision) is None:
            return None
        tags_per_row = np.asarray((scores > cut).sum(axis=1))
        most_tags = 2 * int(np.quantile(tags_per_row, NEARLY_ALL, method="higher"))
        if requirements.review != 0:
            most_tags = min(most_tags, int(tags_per_row.max()))
        most_tags = max(most_tags, _TAGS_ALWAYS_ALLOWED)
        n_labels = scores.shape[1]
        return cls(most_tags, cut) if most_tags < n_labels else None

    def exceeded(self, scores: Cells) -> Bools | None:
        """Which rows pass the limit, or None if none does."""
        is_beyond = np.asarray((scores > self.cut).sum(axis=1)) > self.most_tags
        return is_beyond if is_beyond.any() else None

    def exceeded_nodes(self, graph: Graph, scores: str) -> str:
        """`exceeded` in ONNX."""
        tags_per_row = graph.row_sums(graph.flags("Greater", scores, self.cut))
        return graph.op("Greater", tags_per_row, float(self.most_tags))


@stored("tag-floors", "floors")
@attrs.frozen(eq=False)
class TagFloors:
    """A row that would get a label's tag has a doubt of at least that label's floor.

    So no step below the floor applies the tag, in any row that could ever come. Such a step meets a
    precision without a test. An infinite floor leaves the label to people.
    """

    floors: Floats

    @classmethod
    def never(cls, is_withheld: Bools) -> "TagFloors":
        return cls(np.where(is_withheld, np.inf, -np.inf))

    def lowest(self, labels: Bools) -> float:
        return float(self.floors[labels].min())

    def raised(self, tags: Cells, doubts: Floats) -> Floats:
        """The doubts of rows that have these tags, as True or False."""
        rows, labels = tags.nonzero()
        doubts = doubts.copy()
        np.maximum.at(doubts, rows, self.floors[labels])
        return doubts

    def applied_to(self, decisions: DecisionScores) -> DecisionScores:
        return DecisionScores(decisions.tags, self.raised(decisions.tags, decisions.scores))

    def raised_nodes(self, graph: Graph, tags: str, doubts: str) -> str:
        """`raised` in ONNX."""
        floor_of_cells = graph.op("Where", graph.op("Greater", tags, 0.0), self.floors, -np.inf)
        return graph.op("Max", doubts, graph.op("ReduceMax", floor_of_cells, [1], keepdims=0))
