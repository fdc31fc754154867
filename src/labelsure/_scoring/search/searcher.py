"""One measure on one label space: chooses between the scan and the walk, and runs it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias, TypeVar

import attrs

from labelsure._plugins.exceptions import SearchWarning
from labelsure._runtime.warning import warn
from labelsure._scoring.search.batches import MOST_ROWS_PER_BATCH, map_rows
from labelsure._scoring.search.kernels.launch import is_worth_compiling
from labelsure._scoring.search.results import Count, LabelValues, Leading, Listing
from labelsure._scoring.search.scan import Scan, TiesError
from labelsure._scoring.search.scorer import BLOCK_CELLS, Batch, Scorer
from labelsure._scoring.search.space import Space, powerset
from labelsure._scoring.search.walk import Walk
from labelsure._tables.shapes import Floats, Ints

Method: TypeAlias = Scan | Walk
Result = TypeVar("Result")

# A larger scan would seem to hang, so it is refused.
_MOST_LABELSETS_TO_SCAN = 1 << 20
_MOST_SCORES_TO_SCAN = 1 << 31
# Up to so many labels, a scan may stand in for the walk, and all rows cost about the same.
_FEW_LABELS = 14
# With so many steps for each label-set, the budget is taken never to cut a walk.
_AMPLE_STEPS_PER_LABELSET = 500


@attrs.frozen(eq=False)
class Searcher:
    """Searches the rows of a batch lazily, and gives one result for each.

    A row's *region* holds the candidates whose score is at most the row's threshold.
    """

    method: Method
    space: Space
    batch: Batch
    n_jobs: int | None

    @classmethod
    def choose(
        cls, scorer: Scorer, space: Space, batch: Batch, budget: int, n_jobs: int | None
    ) -> "Searcher":
        """The walk if the measure offers stages and the space is no list, or else the scan."""
        first_row = batch if len(batch) == 1 else batch.take(slice(1))
        stages = None
        if not space.lists_itself:
            stages = scorer.stages(first_row, space.n_labels)
        if stages is None:
            scan = Scan(scorer, _candidates_to_scan(scorer, space, len(batch)))
            return cls(scan, space, batch, n_jobs)

        cells_per_row = space.n_labels + sum(1 << len(table.labels) for table in stages.tables)
        if stages.exceptions is not None:
            cells_per_row += len(stages.exceptions)
        most_rows = max(1, min(MOST_ROWS_PER_BATCH, BLOCK_CELLS // cells_per_row))
        walk = Walk(scorer, space, budget, most_rows, first_row, stages)
        return cls(walk, space, batch, n_jobs)

    def count(self, thresholds: Floats) -> Iterator[Count]:
        """Each region's size."""
        return self._map(lambda method: method.count, thresholds)

    def collect(self, thresholds: Floats, rows: range | None = None) -> Iterator[Listing]:
        """Each region with its scores, or only the regions of these rows."""
        return self._map(lambda method: method.collect, thresholds, rows)

    def leading(self, thresholds: Floats, limit: int | None) -> Iterator[Leading]:
        """Each region's size, and up to `limit` of its best label-sets."""
        if limit is None:
            return (Leading(listing, len(listing.scores)) for listing in self.collect(thresholds))
        return self._map(lambda method: partial(method.leading, limit=limit), thresholds)

    def members(self, thresholds: Floats) -> Iterator[Ints]:
        """Each region's label-sets, best first."""
        return self._map(lambda method: method.members, thresholds)

    def summarise(self, thresholds: Floats) -> Iterator[LabelValues]:
        """The values that each label takes in each region."""
        return self._map(lambda method: method.summarise, thresholds)

    def best(self, k: int) -> Iterator[Listing]:
        """Each row's k lowest-scoring candidates."""
        return self._map(lambda method: method.best, k)

    def _map(
        self,
        job_of: Callable[[Method], Callable[..., Sequence[Result]]],
        bound: Floats | int,
        rows: range | None = None,
    ) -> Iterator[Result]:
        """Run a job in batches. `bound` is a threshold for each row, or one k for all."""
        wanted = range(len(self.batch)) if rows is None else rows
        # With many labels rows differ in cost, and one batch each would leave workers idle.
        batches_per_worker = 2 if self.space.n_labels > _FEW_LABELS else 1

        def arguments(part: slice) -> tuple[Batch, Floats | int]:
            batch = self.batch
            if part != slice(0, len(batch)):
                batch = batch.take(part)
            if isinstance(bound, int):
                return batch, bound
            return batch, bound[part]

        def run(method: Method) -> Iterator[Result]:
            job = job_of(method)
            return map_rows(
                job, arguments, wanted, method.most_rows, self.n_jobs, batches_per_worker
            )

        if self._should_scan_instead(len(wanted)):
            scan = Scan(self.method.scorer, powerset(self.space.n_labels), refuses_ties=True)
            with suppress(TiesError):
                return iter(list(run(scan)))
        return run(self.method)

    def _should_scan_instead(self, n_rows: int) -> bool:
        """Whether a scan gives the walk's answer before the walk could even be compiled."""
        if isinstance(self.method, Scan) or self.space.n_labels > _FEW_LABELS:
            return False
        n_labelsets = 1 << self.space.n_labels
        may_be_cut = self.method.budget < _AMPLE_STEPS_PER_LABELSET * n_labelsets
        if may_be_cut or not self.space.is_unconstrained:
            return False
        return not is_worth_compiling(n_rows * n_labelsets)


def warn_of_cuts(rows: str, outcome: str) -> None:
    cure = "Raise search_budget to search further."
    warn(f"The search budget ran out for {rows} rows, so their {outcome}. {cure}", SearchWarning)


def _candidates_to_scan(scorer: Scorer, space: Space, n_rows: int) -> Ints:
    """The candidates, unless scoring them all would take too long."""
    candidates = space.labelsets
    if candidates is None or len(candidates) > _MOST_LABELSETS_TO_SCAN:
        raise ValueError(
            f"{scorer} offers no stages (the fast way to search), so a search must scan "
            f"{space.size_in_words()} label-sets per row, and the limit is "
            f"{_MOST_LABELSETS_TO_SCAN:,}. Use p_value(X, Y), which works at any size, a measure "
            "that offers stages, such as the default, or a smaller label_space."
        )
    if n_rows * len(candidates) > _MOST_SCORES_TO_SCAN:
        raise ValueError(
            f"A scan of {len(candidates):,} label-sets for {n_rows:,} rows passes the limit of "
            f"{_MOST_SCORES_TO_SCAN:,} scores. Use p_value(X, Y), a measure that offers stages, or "
            f"at most {_MOST_SCORES_TO_SCAN // len(candidates):,} rows per call."
        )
    return candidates
