"""The search for any measure: score every candidate, block by block."""

from collections.abc import Iterator

import attrs
import numpy as np

from labelsure._contracts.arrays import Bools, Floats, Ints
from labelsure._search.results import Count, Found, Span
from labelsure._search.scorer import BLOCK_CELLS, Batch, Scorer

MOST_LABELSETS = 1 << 20
MOST_SCORES = 1 << 31


@attrs.frozen(eq=False)
class Scan:
    scorer: Scorer
    candidates: Ints

    @property
    def most_rows(self) -> int:
        return max(1, min(1024, BLOCK_CELLS // max(1, len(self.candidates))))

    def count(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Count]:
        sizes = (self.scorer.table(batch, self.candidates) <= thresholds[:, None]).sum(axis=1)
        return [Count(size, True) for size in sizes.tolist()]

    def collect(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Found]:
        return list(self._best_first(batch, thresholds, None))

    def members(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Ints]:
        return [row.labelsets for row in self._best_first(batch, thresholds, None)]

    def summarise(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Span]:
        return list(map(Span.of, self.members(batch, thresholds, stop)))

    def best(self, batch: Batch, k: int, stop: Bools) -> list[Found]:
        return list(self._best_first(batch, np.full(len(batch), np.inf), k))

    def _best_first(self, batch: Batch, thresholds: Floats, k: int | None) -> Iterator[Found]:
        table = self.scorer.table(batch, self.candidates)
        if k is not None and k < len(self.candidates):
            thresholds = np.partition(table, k - 1, axis=1)[:, k - 1]
        for scores, threshold in zip(table, thresholds, strict=True):
            inside = np.flatnonzero(scores <= threshold)
            inside = inside[np.argsort(scores[inside], kind="stable")[:k]]
            yield Found(self.candidates[inside], scores[inside], True)
