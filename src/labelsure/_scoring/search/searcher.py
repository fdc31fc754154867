"""One measure on one label space: chooses between the scan and the walk, and runs it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import attrs

from labelsure._plugins.exceptions import SearchWarning
from labelsure._runtime.warning import warn
from labelsure._scoring.search.batches import map_rows
from labelsure._scoring.search.kernels.launch import is_worth_compiling
from labelsure._scoring.search.scan import (
    MOST_LABELSETS,
    MOST_SCORES,
    Found,
    Listed,
    Scan,
    Span,
    TiesError,
)
from labelsure._scoring.search.scorer import BLOCK_CELLS, Batch, Scorer
from labelsure._scoring.search.space import Space, powerset
from labelsure._scoring.search.walk import Walk
from labelsure._tables.shapes import Floats, Ints

_MOST_LABELS_OF_A_SMALL_JOB = 14
_STEPS_PER_LABELSET = 500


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
        first = batch if len(batch) == 1 else batch.take(slice(1))
        stages = None if space.lists_itself else scorer.stages(first, space.n_labels)
        if stages is None:
            return cls(Scan(scorer, scannable(scorer, space, len(batch))), space, batch, n_jobs)
        cells = space.n_labels + sum(1 << len(table.labels) for table in stages.tables)
        cells += 0 if stages.exceptions is None else len(stages.exceptions)
        most_rows = max(1, min(1024, BLOCK_CELLS // cells))
        return cls(Walk(scorer, space, budget, most_rows, (first, stages)), space, batch, n_jobs)

    def count(self, thresholds: Floats) -> Iterator[tuple[int, bool]]:
        """Each region's size, and whether the count is complete."""
        return self._map("count", thresholds)

    def collect(self, thresholds: Floats, rows: range | None = None) -> Iterator[Found]:
        return self._map("collect", thresholds, rows)

    def leading(self, thresholds: Floats, limit: int | None) -> Iterator[Listed]:
        if limit is None:
            return ((found, len(found.scores)) for found in self.collect(thresholds))
        return self._map("leading", thresholds, limit=limit)

    def members(self, thresholds: Floats) -> Iterator[Ints]:
        return self._map("members", thresholds)

    def summarise(self, thresholds: Floats) -> Iterator[Span]:
        return self._map("summarise", thresholds)

    def best(self, k: int) -> Iterator[Found]:
        return self._map("best", k)

    def _map(
        self, job: str, bound: Floats | int, rows: range | None = None, **options: int
    ) -> Iterator[Any]:
        def arguments(span: slice) -> tuple[Batch, Floats | int]:
            batch = self.batch if span == slice(0, len(self.batch)) else self.batch.take(span)
            return batch, bound if isinstance(bound, int) else bound[span]

        def run(method: Scan | Walk) -> Iterator[Any]:
            work = partial(getattr(method, job), **options)
            # With many labels rows differ in cost, and one batch each would leave workers idle.
            per_worker = 1 + (self.space.n_labels > _MOST_LABELS_OF_A_SMALL_JOB)
            return map_rows(work, arguments, span, method.most_rows, self.n_jobs, per_worker)

        span = range(len(self.batch)) if rows is None else rows
        if self._is_small(len(span)):
            with suppress(TiesError):
                scan = Scan(self.method.scorer, powerset(self.space.n_labels), refuses_ties=True)
                return iter(list(run(scan)))
        return run(self.method)

    def _is_small(self, n_rows: int) -> bool:
        """Whether a scan gives the walk's answer before the walk could even be compiled."""
        if isinstance(self.method, Scan) or self.space.n_labels > _MOST_LABELS_OF_A_SMALL_JOB:
            return False
        is_uncut = self.method.budget >= _STEPS_PER_LABELSET << self.space.n_labels
        is_free = self.space.constraints is not None and self.space.is_powerset
        return is_uncut and is_free and not is_worth_compiling(n_rows << self.space.n_labels)


def warn_of_cuts(rows: str, outcome: str) -> None:
    cure = "Raise search_budget to search further."
    warn(f"The search budget ran out for {rows} rows, so their {outcome}. {cure}", SearchWarning)


def scannable(scorer: Scorer, space: Space, n_rows: int) -> Ints:
    """The candidates, unless scoring them all would take too long."""
    candidates = space.labelsets
    if candidates is None or len(candidates) > MOST_LABELSETS:
        raise ValueError(
            f"{scorer} offers no stages (the fast way to search), so a search must scan "
            f"{space.size_in_words()} label-sets per row, and the limit is {MOST_LABELSETS:,}. "
            "Use p_value(X, Y), which works at any size, a measure that offers stages, such as "
            "the default, or a smaller label_space."
        )
    if n_rows * len(candidates) > MOST_SCORES:
        raise ValueError(
            f"A scan of {len(candidates):,} label-sets for {n_rows:,} rows passes the limit of "
            f"{MOST_SCORES:,} scores. Use p_value(X, Y), a measure that offers stages, or at most "
            f"{MOST_SCORES // len(candidates):,} rows per call."
        )
    return candidates
