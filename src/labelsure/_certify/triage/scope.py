"""How large a row or group may be, so that a sample can speak for it.

A betting test needs a ceiling on the errors of one unit, which is a row or a group. A unit far
larger than the others can hold enough errors to break a promise, and yet be too rare to be in the
sample. So the ceiling follows the largest group, and a row with unusually many tags goes to a
person.
"""

import math

import attrs
import numpy as np

from labelsure._runtime.graph import Graph
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Cells, Floats

# All but 1 in 200 units lie below this quantile, so a few outliers do not move it.
_NEARLY_ALL = 0.995
# So few tags do no harm even if all are wrong, and sending them to a person would only cost work.
_TAGS_ALWAYS_ALLOWED = 4
# A lower ceiling broke promises on very unequal groups, and a higher one refused more samples.
_SHARE_OF_LARGEST_GROUP = 0.5
_LOWEST_CEILING = 2


@stored("tag-limit", "most_tags", "cut")
@attrs.frozen
class TagLimit:
    """A row that has more than `most_tags` scores above the `cut` goes to a person."""

    most_tags: int
    cut: float

    @classmethod
    def of(cls, scores: Cells, cut: float, may_review: bool) -> "TagLimit | None":
        """From the training rows. None if no row could pass the limit.

        It is their largest count, unless that is over twice the count of nearly every row. If no
        review is wanted, only that second limit applies, which honest rows hardly ever pass.
        """
        tags_per_row = np.asarray((scores > cut).sum(axis=1))
        most_tags = 2 * int(np.quantile(tags_per_row, _NEARLY_ALL, method="higher"))
        if may_review:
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


def usual_ceiling(errors: Floats, totals: Floats, level: float) -> float:
    """A ceiling above the errors of nearly every training unit.

    Few units say little about how errors cluster, so there it nears a unit's whole total.
    """
    errors_of_erring_units = np.append(errors[errors > 0], 0)
    totals_of_counted_units = np.append(totals[totals > 0], 0)
    large_total = np.quantile(totals_of_counted_units, 0.9, method="higher")
    # By the rule of three, a share 3 / n of units may be wholly wrong although n show none.
    unseen = large_total * min(1, 3 / (level * len(totals)))
    among_all = np.quantile(errors, _NEARLY_ALL, method="higher")
    among_erring = np.quantile(errors_of_erring_units, 0.9)
    return float(math.ceil(max(_LOWEST_CEILING, unseen, among_all, among_erring)))


def group_ceiling(totals: Floats, n_rows: int, largest_group: int) -> float:
    """A ceiling that follows the largest group, from each group's total in `n_rows` rows."""
    # The group with most rows may happen to have few tags, or lie among other rows than these.
    usual_total_of_largest = largest_group * totals.sum() / n_rows
    largest_total = max(totals.max(), usual_total_of_largest)
    return float(math.ceil(_SHARE_OF_LARGEST_GROUP * largest_total))
