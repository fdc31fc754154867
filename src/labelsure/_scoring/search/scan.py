"""The search for any measure: score every candidate.

`Scan` and `Walk` have the same methods, which `Searcher` describes. A scan of one batch is brief,
so it never looks at `stop`.
"""

import attrs
import numpy as np

from labelsure._scoring.search.batches import MOST_ROWS_PER_BATCH
from labelsure._scoring.search.results import Count, LabelValues, Leading, Listing, values_in
from labelsure._scoring.search.scorer import BLOCK_CELLS, Batch, Scorer
from labelsure._stats.ties import tie_ceiling
from labelsure._tables.shapes import Bools, Floats, Ints


class TiesError(Exception):
    """Some scores tie, and the walk would put their label-sets in another order."""


@attrs.frozen(eq=False)
class Scan:
    scorer: Scorer
    candidates: Ints
    refuses_ties: bool = False  # For a scan that stands in for the walk.

    @property
    def most_rows(self) -> int:
        """How many rows a batch may have."""
        rows_per_block = BLOCK_CELLS // max(1, len(self.candidates))
        return max(1, min(MOST_ROWS_PER_BATCH, rows_per_block))

    def count(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Count]:
        sizes = self._is_member(batch, thresholds).sum(axis=1)
        return [Count(size, True) for size in sizes.tolist()]

    def collect(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Listing]:
        table = self.scorer.table(batch, self.candidates)
        return self._listings(table, thresholds, limit=None)

    def leading(self, batch: Batch, thresholds: Floats, stop: Bools, limit: int) -> list[Leading]:
        listings = self.collect(batch, thresholds, stop)
        return [Leading(listing.first(limit), len(listing.scores)) for listing in listings]

    def members(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Ints]:
        return [listing.labelsets for listing in self.collect(batch, thresholds, stop)]

    def summarise(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[LabelValues]:
        regions = (self.candidates[is_member] for is_member in self._is_member(batch, thresholds))
        return [LabelValues(values_in(region), True) for region in regions]

    def best(self, batch: Batch, k: int, stop: Bools) -> list[Listing]:
        table = self.scorer.table(batch, self.candidates)
        if k < len(self.candidates):
            thresholds = np.partition(table, k - 1, axis=1)[:, k - 1]
        else:
            thresholds = np.full(len(batch), np.inf)
        return self._listings(table, thresholds, limit=k)

    def _is_member(self, batch: Batch, thresholds: Floats) -> Bools:
        return self.scorer.table(batch, self.candidates) <= thresholds[:, np.newaxis]

    def _listings(self, table: Floats, thresholds: Floats, limit: int | None) -> list[Listing]:
        listings = []
        for scores, threshold in zip(table, thresholds, strict=True):
            members = np.flatnonzero(scores <= threshold)
            # A tie with the first label-set outside matters too.
            if self.refuses_ties and _has_ties(np.sort(scores)[: len(members) + 1]):
                raise TiesError
            best_first = np.argsort(scores[members], kind="stable")
            kept = members[best_first[:limit]]
            listings.append(Listing(self.candidates[kept], scores[kept], True))
        return listings


def _has_ties(ascending: Floats) -> bool:
    return bool((ascending[1:] <= tie_ceiling(ascending[:-1])).any())
