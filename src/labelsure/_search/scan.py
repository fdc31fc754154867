"""The search for any measure: score every candidate, block by block."""

from collections.abc import Iterator

import attrs
import numpy as np

from labelsure._calibration.scores import tie_ceiling
from labelsure._search.results import Count, Found, Listed, Span
from labelsure._search.scorer import BLOCK_CELLS, Batch, Scorer
from labelsure._tables.shapes import Bools, Floats, Ints

MOST_LABELSETS = 1 << 20
MOST_SCORES = 1 << 31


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

    def count(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Count]:
        sizes = (self.scorer.table(batch, self.candidates) <= thresholds[:, None]).sum(axis=1)
        return [Count(size, True) for size in sizes.tolist()]

    def collect(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Found]:
        return list(self._best_first(batch, thresholds, None))

    def leading(self, batch: Batch, thresholds: Floats, stop: Bools, limit: int) -> list[Listed]:
        rows = self.collect(batch, thresholds, stop)
        return [Listed(y[:limit].copy(), scores[:limit], len(y), True) for y, scores, _ in rows]

    def members(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Ints]:
        return [row.labelsets for row in self._best_first(batch, thresholds, None)]

    def summarise(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Span]:
        inside = self.scorer.table(batch, self.candidates) <= thresholds[:, None]
        return [Span.of(self.candidates[row]) for row in inside]

    def best(self, batch: Batch, k: int, stop: Bools) -> list[Found]:
        return list(self._best_first(batch, np.full(len(batch), np.inf), k))

    def _best_first(self, batch: Batch, thresholds: Floats, k: int | None) -> Iterator[Found]:
        table = self.scorer.table(batch, self.candidates)
        if k is not None and k < len(self.candidates):
            thresholds = np.partition(table, k - 1, axis=1)[:, k - 1]
        for scores, threshold in zip(table, thresholds, strict=True):
            inside = np.flatnonzero(scores <= threshold)
            if self.refuses_ties and _has_ties(np.sort(scores)[: len(inside) + 1]):
                raise TiesError
            inside = inside[np.argsort(scores[inside], kind="stable")[:k]]
            yield Found(self.candidates[inside], scores[inside], True)
