"""One measure on one label space: chooses between the scan and the walk, and runs it."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import attrs

from labelsure._contracts.arrays import Floats, Ints
from labelsure._search.batches import map_rows
from labelsure._search.results import Count, Found, Span
from labelsure._search.scan import MOST_LABELSETS, MOST_SCORES, Scan
from labelsure._search.scorer import BLOCK_CELLS, Batch, Scorer
from labelsure._search.space import Space
from labelsure._search.walk import Walk

T = TypeVar("T")


@attrs.frozen(eq=False)
class Searcher:
    method: Scan | Walk
    space: Space
    batch: Batch
    n_jobs: int | None

    @classmethod
    def choose(
        cls, scorer: Scorer, space: Space, batch: Batch, budget: int, n_jobs: int | None
    ) -> "Searcher":
        stages = None if space.lists_itself else scorer.stages(batch.take(slice(1)), space.n_labels)
        if stages is None:
            return cls(Scan(scorer, scannable(scorer, space, len(batch))), space, batch, n_jobs)
        cells = space.n_labels + sum(1 << len(table.labels) for table in stages.tables)
        cells += 0 if stages.exceptions is None else len(stages.exceptions)
        most_rows = max(1, min(1024, BLOCK_CELLS // cells))
        return cls(Walk(scorer, space, budget, most_rows), space, batch, n_jobs)

    def within(self, budget: int) -> "Searcher":
        if isinstance(self.method, Scan) or self.method.budget <= budget:
            return self
        return attrs.evolve(self, method=attrs.evolve(self.method, budget=budget))

    def count(self, thresholds: Floats) -> Iterator[Count]:
        return self._map(self.method.count, thresholds, range(len(self.batch)))

    def collect(self, thresholds: Floats, rows: range) -> Iterator[Found]:
        return self._map(self.method.collect, thresholds, rows)

    def members(self, thresholds: Floats) -> Iterator[Ints]:
        return self._map(self.method.members, thresholds, range(len(self.batch)))

    def summarise(self, thresholds: Floats) -> Iterator[Span]:
        return self._map(self.method.summarise, thresholds, range(len(self.batch)))

    def best(self, k: int) -> Iterator[Found]:
        return self._map(self.method.best, k, range(len(self.batch)))

    def _map(
        self, job: Callable[..., Sequence[T]], limit: Floats | int, rows: range
    ) -> Iterator[T]:
        def arguments(span: slice) -> tuple[Batch, Floats | int]:
            return self.batch.take(span), limit if isinstance(limit, int) else limit[span]

        return map_rows(job, arguments, rows, self.method.most_rows, self.n_jobs)


def scannable(scorer: Scorer, space: Space, n_rows: int) -> Ints:
    """The candidates, unless scoring them all would take too long."""
    candidates = space.labelsets
    if candidates is None or len(candidates) > MOST_LABELSETS:
        raise ValueError(
            f"{scorer} offers no stages, so a search must scan {space.size_in_words()} label-sets "
            f"per row, and the limit is {MOST_LABELSETS:,}. Use p_value(X, Y), which works at any "
            "size, a measure that offers stages, or a smaller label_space."
        )
    if n_rows * len(candidates) > MOST_SCORES:
        raise ValueError(
            f"A scan of {len(candidates):,} label-sets for {n_rows:,} rows passes the limit of "
            f"{MOST_SCORES:,} scores. Use p_value(X, Y), a measure that offers stages, or at most "
            f"{MOST_SCORES // len(candidates):,} rows per call."
        )
    return candidates
