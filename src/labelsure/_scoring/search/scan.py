"""What a search finds for a row, and the search for any measure: score every candidate."""

from typing import NamedTuple

import attrs
import numpy as np

from labelsure._scoring.search.scorer import BLOCK_CELLS, Batch, Scorer
from labelsure._stats.ties import tie_ceiling
from labelsure._tables.shapes import Bools, Floats, Ints

MOST_LABELSETS = 1 << 20
MOST_SCORES = 1 << 31


class Found(NamedTuple):
    """Label-sets, best first."""

    labelsets: Ints
    scores: Floats
    complete: bool

    def first(self, k: int) -> "Found":
        """A copy, so that a row's best few do not keep the memory of the rest."""
        return Found(self.labelsets[:k].copy(), self.scores[:k].copy(), self.complete)


Listed = tuple[Found, int]  # The best label-sets of a region, and the size of all of it.


class Span(NamedTuple):
    """(d, 2): whether a member has each label off, and on. If not complete, whether one may."""

    values: Bools
    complete: bool

    @classmethod
    def of(cls, labelsets: Ints) -> "Span":
        return cls(np.column_stack([~labelsets.all(axis=0), labelsets.any(axis=0)]), True)


class TiesError(Exception):
    """The walk would put these label-sets in another order."""


def _has_ties(ascending: Floats) -> bool:
    return bool((ascending[1:] <= tie_ceiling(ascending[:-1])).any())


@attrs.frozen(eq=False)
class Scan:
    scorer: Scorer
    candidates: Ints
    refuses_ties: bool = False

    @property
    def most_rows(self) -> int:
        return max(1, min(1024, BLOCK_CELLS // max(1, len(self.candidates))))

    def count(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[tuple[int, bool]]:
        sizes = (self.scorer.table(batch, self.candidates) <= thresholds[:, None]).sum(axis=1)
        return [(size, True) for size in sizes.tolist()]

    def collect(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Found]:
        return self._best_first(batch, thresholds, None)

    def leading(self, batch: Batch, thresholds: Floats, stop: Bools, limit: int) -> list[Listed]:
        rows = self.collect(batch, thresholds, stop)
        return [(found.first(limit), len(found.scores)) for found in rows]

    def members(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Ints]:
        return [row.labelsets for row in self._best_first(batch, thresholds, None)]

    def summarise(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Span]:
        inside = self.scorer.table(batch, self.candidates) <= thresholds[:, None]
        return [Span.of(self.candidates[row]) for row in inside]

    def best(self, batch: Batch, k: int, stop: Bools) -> list[Found]:
        return self._best_first(batch, np.full(len(batch), np.inf), k)

    def _best_first(self, batch: Batch, thresholds: Floats, k: int | None) -> list[Found]:
        table = self.scorer.table(batch, self.candidates)
        if k is not None and k < len(self.candidates):
            thresholds = np.partition(table, k - 1, axis=1)[:, k - 1]
        rows = []
        for scores, threshold in zip(table, thresholds, strict=True):
            inside = np.flatnonzero(scores <= threshold)
            if self.refuses_ties and _has_ties(np.sort(scores)[: len(inside) + 1]):
                raise TiesError
            inside = inside[np.argsort(scores[inside], kind="stable")[:k]]
            rows.append(Found(self.candidates[inside], scores[inside], True))
        return rows
