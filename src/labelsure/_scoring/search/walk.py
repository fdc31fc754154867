"""The pruned search, for a measure that offers its stages.

The kernels list the label-sets whose *formula* is within a threshold. That is not always the
region, and this module mends the difference:

- The stages' *exceptions* do not follow the formula. The kernels skip them, and they are scored
  apart and merged in.
- The walk is not *exact* if the formula is only a lower bound, or the label space offers no rules.
  The kernels then list too much, and `score` and `contains` filter it.

`Scan` and `Walk` have the same methods, which `Searcher` describes. If memory fills, a method
answers for only the first rows of its batch.
"""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.stages import Constraints, Stages
from labelsure._scoring.search.kernels.launch import Walked, run_walk
from labelsure._scoring.search.planning import COUNT, FIRST, LIST, Planned, make_plan
from labelsure._scoring.search.results import Count, LabelValues, Leading, Listing, values_in
from labelsure._scoring.search.scorer import Batch, Scorer
from labelsure._scoring.search.space import Space
from labelsure._stats.ties import tie_ceiling
from labelsure._tables.shapes import Bools, Floats, Ints

DEFAULT_BUDGET = 100_000_000
# A region that takes more steps is too large to list for the sake of its best few.
_BRIEF_BUDGET = 1_000_000
# A summary first tries to list the region within one such part of the budget.
_SUMMARY_BUDGET_PARTS = 32
# By a lower bound, the best k need not be the truly best, so 4k + 16 are scored.
_SHORTLIST_FACTOR = 4
_SHORTLIST_EXTRA = 16
# Stands for an infinite score in a complex number, where infinity would give NaN.
_LARGEST_SCORE = 1e308


@attrs.frozen(eq=False)
class Prepared:
    """A batch made ready: the plan, and the scores of the exceptions, which the kernels skip."""

    batch: Batch
    planned: Planned
    exact: bool
    exceptions: Ints  # (exceptions, labels), only those that are candidates.
    exception_scores: Floats  # (rows, exceptions)

    def agreeing(self, Y: Ints, unknown: Bools) -> "Prepared":
        """The search among only those label-sets that agree with each row's known labels."""
        plan = self.planned.plan
        is_barred = (Y[..., np.newaxis] != [0, 1]) & ~unknown[..., np.newaxis]
        label_costs = np.where(is_barred[:, plan.order], np.inf, plan.label_costs)
        planned = attrs.evolve(self.planned, plan=plan._replace(label_costs=label_costs))
        # NaN is within no threshold, not even an infinite one.
        agrees = agreement(Y, unknown, self.exceptions)
        exception_scores = np.where(agrees, self.exception_scores, np.nan)
        return attrs.evolve(self, planned=planned, exception_scores=exception_scores)

    def run(self, thresholds: Floats, keep: int, budget: int, stop: Bools) -> Walked:
        """What the kernels find by the formula alone."""
        return run_walk(self.planned.plan, self.planned.bounds(thresholds), keep, budget, stop)


def agreement(Y: Ints, unknown: Bools | np.bool_, labelsets: Ints) -> Bools:
    """(rows, label-sets): whether each label-set has each row's known labels.

    Y is 0 where it is unknown.
    """
    # A label counts 1 if it is known present and -1 if known absent. Only full agreement reaches
    # the number present. In floats, the product is quick.
    signs = np.where(unknown, 0, 2 * Y - 1).astype(np.float32)
    matches = signs @ labelsets.T.astype(np.float32)
    return np.asarray(matches == Y.sum(axis=1, keepdims=True))


@attrs.frozen(eq=False)
class Walk:
    scorer: Scorer
    space: Space
    budget: int  # The steps that one row may take.
    most_rows: int  # In a batch.
    # These are known from choosing the walk, so a single row is not asked for its stages twice.
    first_row: Batch
    first_stages: Stages

    def prepare(self, batch: Batch) -> Prepared:
        n_labels = self.space.n_labels
        stages: Stages | None = self.first_stages
        if batch is not self.first_row:
            stages = self.scorer.stages(batch, n_labels)
        if stages is None:
            raise PluginError(f"{self.scorer} returned stages for some rows and None for others.")

        exceptions, exception_scores = self._scored_exceptions(batch, stages)
        constraints = self.space.constraints
        planned = make_plan(stages, constraints or Constraints(), len(batch), n_labels)
        exact = stages.exact and constraints is not None
        return Prepared(batch, planned, exact, exceptions, exception_scores)

    def _scored_exceptions(self, batch: Batch, stages: Stages) -> tuple[Ints, Floats]:
        if stages.exceptions is None or len(stages.exceptions) == 0:
            return np.empty((0, self.space.n_labels), dtype=np.int8), np.empty((len(batch), 0))
        kept: slice | Bools = slice(None)
        if not self.space.is_unconstrained:
            kept = self.space.contains(stages.exceptions)
        exceptions = stages.exceptions[kept].astype(np.int8, copy=False)
        if stages.exception_scores is None:
            return exceptions, self.scorer.table(batch, exceptions)
        return exceptions, stages.exception_scores[:, kept]

    def count(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Count]:
        prepared = self.prepare(batch)
        if not prepared.exact:
            listings = self._find(prepared, thresholds, LIST, self.budget, stop)
            return [Count(len(listing.scores), listing.complete) for listing in listings]
        walked = prepared.run(thresholds, COUNT, self.budget, stop)
        n_exceptions = (prepared.exception_scores <= thresholds[:, np.newaxis]).sum(axis=1)
        sizes = walked.sizes + n_exceptions
        return list(map(Count, sizes.tolist(), walked.complete.tolist()))

    def collect(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Listing]:
        return self._find(self.prepare(batch), thresholds, LIST, self.budget, stop)

    def members(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Ints]:
        """As `collect`, without the scores, which take a fifth of the time."""
        prepared = self.prepare(batch)
        if not prepared.exact or len(prepared.exceptions):
            listings = self._find(prepared, thresholds, LIST, self.budget, stop)
            return [listing.labelsets for listing in listings]
        walked = prepared.run(thresholds, LIST, self.budget, stop)
        return [walked.labelsets[span] for span in walked.spans()]

    def leading(self, batch: Batch, thresholds: Floats, stop: Bools, limit: int) -> list[Leading]:
        """As `collect`, but a large region is counted, and only its best few are held."""
        prepared = self.prepare(batch)
        listings = self._find(prepared, thresholds, LIST, min(self.budget, _BRIEF_BUDGET), stop)
        results = []
        for row, listing in enumerate(listings):
            if listing.complete or self.budget <= _BRIEF_BUDGET:
                results.append(Leading(listing.first(limit), len(listing.scores)))
            else:
                rows = slice(row, row + 1)
                large = self.prepare(batch.take(rows))
                results.append(self._leading_of_large(large, thresholds[rows], stop, limit))
        return results

    def _leading_of_large(
        self, row: Prepared, threshold: Floats, stop: Bools, limit: int
    ) -> Leading:
        if not row.exact:
            # Only a full listing can be filtered, and so counted.
            [listing] = self._find(row, threshold, LIST, self.budget, stop)
            return Leading(listing.first(limit), len(listing.scores))
        [best] = self._find(row, threshold, limit, self.budget, stop)
        [count] = self.count(row.batch, threshold, stop)
        return Leading(best.first(limit)._replace(complete=count.complete), count.size)

    def summarise(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[LabelValues]:
        # Most regions are small, and then a brief listing is the quickest way.
        brief_budget = self.budget // _SUMMARY_BUDGET_PARTS
        listings = self._find(self.prepare(batch), thresholds, LIST, brief_budget, stop)
        results = [LabelValues(values_in(listing.labelsets), True) for listing in listings]

        large_rows = np.flatnonzero([not listing.complete for listing in listings])
        if len(large_rows):
            seen = np.array([results[row].occurs for row in large_rows])
            probed = self._probe(batch.take(large_rows), thresholds[large_rows], seen, stop)
            for row, values in zip(large_rows, probed, strict=True):
                results[row] = values
        return results

    def _probe(
        self, batch: Batch, thresholds: Floats, seen: Bools, stop: Bools
    ) -> Iterator[LabelValues]:
        """For each value of each label that is not yet `seen`, look for one member that has it.

        `seen` is (rows, labels, 2), and grows as members are found. `possible` shrinks as values
        are ruled out. A row is settled once the two meet.
        """
        prepared = self.prepare(batch)
        n_labels = self.space.n_labels
        possible = np.ones_like(seen)
        budget = max(self.budget // n_labels, prepared.planned.steps_for_one)
        for label, value in itertools.product(range(n_labels), (0, 1)):
            is_wanted = ~seen[:, label, value]
            if not is_wanted.any():
                continue
            is_fixed = np.arange(n_labels)[np.newaxis] == label
            with_value = prepared.agreeing(value * is_fixed, ~is_fixed)
            wanted_thresholds = np.where(is_wanted, thresholds, np.nan)
            probes = self._find(with_value, wanted_thresholds, FIRST, budget, stop)
            for row, probe in enumerate(probes):
                if len(probe.labelsets):
                    seen[row] |= values_in(probe.labelsets)
                elif probe.complete and is_wanted[row]:
                    possible[row, label, value] = False

        for row in range(len(batch)):
            if (possible[row] != seen[row]).any():
                # A probe ran out, so spend a whole budget on listing the region.
                rows = slice(row, row + 1)
                [listing] = self.collect(batch.take(rows), thresholds[rows], stop)
                seen[row] |= values_in(listing.labelsets)
                if listing.complete:
                    possible[row] = seen[row]
            yield LabelValues(possible[row], np.array_equal(possible[row], seen[row]))

    def best(self, batch: Batch, k: int, stop: Bools) -> list[Listing]:
        return self.best_of(self.prepare(batch), k, stop)

    def best_of(self, prepared: Prepared, k: int, stop: Bools) -> list[Listing]:
        thresholds = np.full(len(prepared.batch), np.inf)
        if len(prepared.exceptions) >= k:
            # Nothing worse than the k-th exception can be among the best k.
            kth_scores = np.partition(prepared.exception_scores, k - 1, axis=1)[:, k - 1]
            thresholds = np.fmin(thresholds, kth_scores)
        # However small the budget, there must be k label-sets to return.
        budget = max(self.budget, k * prepared.planned.steps_for_one)

        if prepared.exact:
            listings = self._find(prepared, thresholds, k, budget, stop)
        else:
            listings = self._best_by_lower_bound(prepared, thresholds, k, budget, stop)
        return [listing.first(k) if len(listing.scores) > k else listing for listing in listings]

    def _best_by_lower_bound(
        self, prepared: Prepared, thresholds: Floats, k: int, budget: int, stop: Bools
    ) -> list[Listing]:
        """Score a shortlist. Its k-th true score then limits where better label-sets can be."""
        shortlist_size = _SHORTLIST_FACTOR * k + _SHORTLIST_EXTRA
        shortlists = self._find(prepared, thresholds, shortlist_size, budget, stop)
        kth_scores = np.full(len(shortlists), np.inf)
        for row, shortlist in enumerate(shortlists):
            if len(shortlist.scores) >= k:
                kth_scores[row] = shortlist.scores[k - 1]
        limits = np.minimum(tie_ceiling(kth_scores), thresholds[: len(shortlists)])
        regions = self._find(prepared, limits, LIST, budget, stop)

        listings = []
        for shortlist, region in zip(shortlists, regions, strict=False):
            has_enough = len(region.scores) >= min(k, len(shortlist.scores))
            if region.complete or has_enough:
                listings.append(region)
            else:
                listings.append(shortlist._replace(complete=False))
        return listings

    def _find(
        self, prepared: Prepared, thresholds: Floats, keep: int, budget: int, stop: Bools
    ) -> list[Listing]:
        """The label-sets within each threshold, for at least the first row."""
        walked = prepared.run(thresholds, keep, budget, stop)
        if not prepared.exact:
            return self._filtered(prepared, walked, thresholds)

        scored = walked._replace(costs=prepared.planned.scores(walked.sizes, walked.costs))
        if len(prepared.exceptions):
            scored = _with_exceptions(scored, prepared, thresholds)
        return [
            Listing(scored.labelsets[span], scored.costs[span], complete)
            for span, complete in zip(scored.spans(), scored.complete.tolist(), strict=True)
        ]

    def _filtered(self, prepared: Prepared, walked: Walked, thresholds: Floats) -> list[Listing]:
        """The true members among what the kernels listed and the exceptions, by true score."""
        listings = []
        for row, span in enumerate(walked.spans()):
            labelsets = walked.labelsets[span]
            scores = np.empty(0)
            if len(labelsets):
                labelsets = labelsets[self.space.contains(labelsets)]
                [scores] = self.scorer.table(prepared.batch.take(slice(row, row + 1)), labelsets)

            is_member = prepared.exception_scores[row] <= thresholds[row]
            labelsets = np.concatenate([prepared.exceptions[is_member], labelsets])
            scores = np.concatenate([prepared.exception_scores[row, is_member], scores])

            n_members = (scores <= thresholds[row]).sum()
            members = np.argsort(scores, kind="stable")[:n_members]
            complete = bool(walked.complete[row])
            listings.append(Listing(labelsets[members], scores[members], complete))
        return listings


def _with_exceptions(scored: Walked, prepared: Prepared, thresholds: Floats) -> Walked:
    """Merge in the exceptions within each threshold, for all rows at once.

    The `costs` of `scored` and of the result are scores.
    """
    n_rows = len(scored.sizes)
    table = prepared.exception_scores[:n_rows]
    passing_cells = np.flatnonzero(table <= thresholds[:n_rows, np.newaxis])
    exception_rows, exception_numbers = np.divmod(passing_cells, table.shape[1])

    rows = np.concatenate([exception_rows, np.repeat(np.arange(n_rows), scored.sizes)])
    scores = np.concatenate([table[exception_rows, exception_numbers], scored.costs])
    labelsets = np.concatenate([prepared.exceptions[exception_numbers], scored.labelsets])

    # Complex numbers sort by their real part first, so this is by row and then by score.
    order = np.argsort(rows + 1j * np.minimum(scores, _LARGEST_SCORE), kind="stable")
    order = order[scores[order] <= thresholds[rows[order]]]
    sizes = np.bincount(rows[order], minlength=n_rows)
    return Walked(sizes, scored.complete, scores[order], labelsets.take(order, axis=0))
