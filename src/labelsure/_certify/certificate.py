"""What the rows that certify showed, in one stratum."""

import attrs
import numpy as np

from labelsure._certify.path import PathStatistics
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Floats


@stored("tag-counts", "n_wrong", "n_applied", "n_lost", "n_true")
@attrs.frozen
class TagCounts:
    """So many of the applied tags were wrong, and so many of the true tags were lost."""

    n_wrong: int = 0
    n_applied: int = 0
    n_lost: int = 0
    n_true: int = 0

    def __add__(self, other: "TagCounts") -> "TagCounts":
        pairs = zip(attrs.astuple(self), attrs.astuple(other), strict=True)
        return TagCounts(*(ours + theirs for ours, theirs in pairs))


@stored(
    "certificate", "thresholds", "selected", "statistics", "n_rows", "reviewed", "most_reviewed",
    "tag_counts", "error_bound", "doubts",
)  # fmt: skip
@attrs.frozen(eq=False)
class Certificate:
    # What the rule compares with. See `Plan.thresholds`.
    thresholds: Floats
    # For each path, the index of its step, or None if none passed.
    selected: tuple[int | None, ...]
    statistics: tuple[PathStatistics, ...] = ()
    n_rows: int = 0
    # The share of its rows or tags that went to a person, and that share with room for new rows.
    reviewed: float = 1.0
    most_reviewed: float = 1.0
    tag_counts: TagCounts = TagCounts()
    # For a review budget, the share of wrong rows that is promised not to be passed.
    error_bound: float = 0.0
    # For rows by doubt, the step that decides one random row of each group. It shows a renewal on
    # only the accepted or only the reviewed rows.
    doubts: Floats = attrs.Factory(lambda: np.zeros(0))

    def in_outline(self) -> "Certificate":
        """As a policy keeps it, with no detail that would tell a row's label."""
        outlines = tuple(exact.in_outline(self.n_rows) for exact in self.statistics)
        return attrs.evolve(self, statistics=outlines)

    def without_rows(self) -> "Certificate":
        """For a stratum that was never seen, in which everything goes to a person."""
        is_for_rows = len(self.thresholds) == 1
        safest = np.full_like(self.thresholds, -np.inf if is_for_rows else np.inf)
        return Certificate(safest, (None,) * len(self.selected))
