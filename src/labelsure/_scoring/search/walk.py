"""The pruned search, for a measure that offers its stages."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.stages import Constraints, Stages
from labelsure._scoring.search.kernels.launch import Walked, run_walk
from labelsure._scoring.search.planning import COUNT, FIRST, LIST, Planned, make_plan
from labelsure._scoring.search.scan import Found, Listed, Span
from labelsure._scoring.search.scorer import Batch, Scorer
from labelsure._scoring.search.space import Space
from labelsure._stats.ties import tie_ceiling
from labelsure._tables.shapes import Bools, Floats, Ints

DEFAULT_BUDGET = 100_000_000
_BRIEF_BUDGET = 1_000_000


@attrs.frozen(eq=False)
class Prepared:
    """A batch made ready: the plan, and the scores of the exceptions, which the walk skips."""

    batch: Batch
    planned: Planned
    exact: bool
    exceptions: Ints
    exception_scores: Floats

    def agreeing(self, Y: Ints, unknown: Bools) -> "Prepared":
        """Only the label-sets that agree with each row's known labels. Other scores are NaN."""
        plan = self.planned.plan
        is_barred = (Y[..., None] != [0, 1]) & ~unknown[..., None]
        label_costs = np.where(is_barred[:, plan.order], np.inf, plan.label_costs)
        agrees = agreement(Y, unknown, self.exceptions)
        return attrs.evolve(
            self,
            planned=attrs.evolve(self.planned, plan=plan._replace(label_costs=label_costs)),
            exception_scores=np.where(agrees, self.exception_scores, np.nan),
        )


def agreement(Y: Ints, unknown: Bools | np.bool_, labelsets: Ints) -> Bools:
    """(n, m): whether each label-set has each row's known labels. Y is 0 where unknown."""
    signs = np.where(unknown, 0, 2 * Y - 1).astype(np.float32)
    return np.asarray(signs @ labelsets.T.astype(np.float32) == Y.sum(axis=1, keepdims=True))


@attrs.frozen(eq=False)
class Walk:
    scorer: Scorer
    space: Space
    budget: int
    most_rows: int
    first: tuple[Batch, Stages]  # The stages of one row are known from choosing this search.

    def prepare(self, batch: Batch) -> Prepared:
        n_labels, constraints = self.space.n_labels, self.space.constraints
        stages = self.first[1] if batch is self.first[0] else self.scorer.stages(batch, n_labels)
        if stages is None:
            raise PluginError(f"{self.scorer} returned stages for some rows and None for others.")
        exceptions, scores = np.empty((0, n_labels), dtype=np.int8), np.empty((len(batch), 0))
        if stages.exceptions is not None and len(stages.exceptions):
            is_free = constraints is not None and self.space.is_powerset
            kept = slice(None) if is_free else self.space.contains(stages.exceptions)
            exceptions = stages.exceptions[kept].astype(np.int8, copy=False)
            given = stages.exception_scores
            scores = self.scorer.table(batch, exceptions) if given is None else given[:, kept]
        planned = make_plan(stages, constraints or Constraints(), len(batch), n_labels)
        exact = stages.exact and constraints is not None
        return Prepared(batch, planned, exact, exceptions, scores)

    def count(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[tuple[int, bool]]:
        prepared = self.prepare(batch)
        if not prepared.exact:
            found = self.find(prepared, thresholds, LIST, self.budget, stop)
            return [(len(row.scores), row.complete) for row in found]
        bounds = prepared.planned.bounds(thresholds)
        walked = run_walk(prepared.planned.plan, bounds, COUNT, self.budget, stop)
        sizes = walked.sizes + (prepared.exception_scores <= thresholds[:, None]).sum(axis=1)
        return list(zip(sizes.tolist(), walked.complete.tolist(), strict=True))

    def collect(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Found]:
        return self.find(self.prepare(batch), thresholds, LIST, self.budget, stop)

    def leading(self, batch: Batch, thresholds: Floats, stop: Bools, limit: int) -> list[Listed]:
        """As `collect`, but a large region is counted, and only its best few are held."""
        prepared, rows = self.prepare(batch), []
        brief = self.find(prepared, thresholds, LIST, min(self.budget, _BRIEF_BUDGET), stop)
        for row, found in enumerate(brief):
            size = len(found.scores)
            if not found.complete and self.budget > _BRIEF_BUDGET:
                own, bound = batch.take(slice(row, row + 1)), thresholds[row : row + 1]
                if prepared.exact:
                    [best] = self.find(self.prepare(own), bound, limit, self.budget, stop)
                    [(size, complete)] = self.count(own, bound, stop)
                    found = best._replace(complete=complete)
                else:
                    [found] = self.collect(own, bound, stop)
                    size = len(found.scores)
            rows.append((found.first(limit), size))
        return rows

    def members(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Ints]:
        """As `collect`, without the scores, which take a fifth of the time."""
        prepared = self.prepare(batch)
        if not prepared.exact or len(prepared.exceptions):
            found = self.find(prepared, thresholds, LIST, self.budget, stop)
            return [row.labelsets for row in found]
        planned = prepared.planned
        walked = run_walk(planned.plan, planned.bounds(thresholds), LIST, self.budget, stop)
        return [walked.labelsets[span] for span in walked.spans()]

    def summarise(self, batch: Batch, thresholds: Floats, stop: Bools) -> list[Span]:
        prepared = self.prepare(batch)
        # Most regions are small, and then a brief listing is the quickest way.
        listed = self.find(prepared, thresholds, LIST, self.budget // 32, stop)
        spans = [Span.of(row.labelsets) for row in listed]
        if large := [row for row, found in enumerate(listed) if not found.complete]:
            rows, shown = np.array(large), np.array([spans[row].values for row in large])
            probed = self._probe(batch.take(rows), thresholds[rows], shown, stop)
            for row, span in zip(large, probed, strict=True):
                spans[row] = span
        return spans

    def _probe(self, batch: Batch, thresholds: Floats, shown: Bools, stop: Bools) -> Iterator[Span]:
        """Look for one member with each value of each label that `shown` lacks."""
        prepared, n_labels = self.prepare(batch), self.space.n_labels
        possible = np.ones_like(shown)
        budget = max(self.budget // n_labels, prepared.planned.steps_for_one)
        for label, value in itertools.product(range(n_labels), (0, 1)):
            if (wanted := ~shown[:, label, value]).any():
                limits = np.where(wanted, thresholds, np.nan)
                others = np.arange(n_labels)[None] != label
                forced = prepared.agreeing(value * ~others, others)
                probes = self.find(forced, limits, FIRST, budget, stop)
                for row, (labelsets, _, complete) in enumerate(probes):
                    if len(labelsets):
                        shown[row] |= Span.of(labelsets).values
                    elif complete and wanted[row]:
                        possible[row, label, value] = False
        for row in range(len(batch)):
            if (possible[row] != shown[row]).any():  # A probe ran out, so spend a whole budget.
                rows = slice(row, row + 1)
                listed = self.collect(batch.take(rows), thresholds[rows], stop)[0]
                shown[row] |= Span.of(listed.labelsets).values
                if listed.complete:
                    possible[row] = shown[row]
            yield Span(possible[row], np.array_equal(possible[row], shown[row]))

    def best(self, batch: Batch, k: int, stop: Bools) -> list[Found]:
        return self.best_of(self.prepare(batch), k, stop)

    def best_of(self, prepared: Prepared, k: int, stop: Bools) -> list[Found]:
        thresholds = np.full(len(prepared.batch), np.inf)
        if len(prepared.exceptions) >= k:
            kth = np.partition(prepared.exception_scores, k - 1, axis=1)[:, k - 1]
            thresholds = np.fmin(thresholds, kth)
        # However small the budget, there must be k label-sets to return.
        budget = max(self.budget, k * prepared.planned.steps_for_one)
        found = self.find(prepared, thresholds, k if prepared.exact else 4 * k + 16, budget, stop)
        if not prepared.exact:
            # The k-th true score among the best by the bound limits where better ones can be.
            limits = np.array([r.scores[k - 1] if len(r.scores) >= k else np.inf for r in found])
            limits = np.minimum(tie_ceiling(limits), thresholds[: len(limits)])
            again = self.find(prepared, limits, LIST, budget, stop)
            found = [_better(first, second, k) for first, second in zip(found, again, strict=False)]
        return [row.first(k) if len(row.scores) > k else row for row in found]

    def find(
        self, prepared: Prepared, thresholds: Floats, keep: int, budget: int, stop: Bools
    ) -> list[Found]:
        """The label-sets within each threshold, for at least the first row."""
        planned = prepared.planned
        walked = run_walk(planned.plan, planned.bounds(thresholds), keep, budget, stop)
        all_scores = planned.scores(walked.sizes, walked.costs)
        if prepared.exact:
            walked = walked._replace(costs=all_scores)
            if len(prepared.exceptions):
                walked = _with_exceptions(walked, prepared, thresholds[: len(walked.sizes)])
            done = zip(walked.spans(), walked.complete.tolist(), strict=True)
            return [
                Found(walked.labelsets[span], walked.costs[span], whole) for span, whole in done
            ]
        rows = []
        for row, span in enumerate(walked.spans()):
            labelsets, scores = walked.labelsets[span], all_scores[span]
            if len(labelsets):
                labelsets = labelsets[self.space.contains(labelsets)]
                scores = self.scorer.table(prepared.batch.take(slice(row, row + 1)), labelsets)[0]
            passing = prepared.exception_scores[row] <= thresholds[row]
            scores = np.concatenate([prepared.exception_scores[row, passing], scores])
            inside = np.argsort(scores, kind="stable")[: (scores <= thresholds[row]).sum()]
            labelsets = np.concatenate([prepared.exceptions[passing], labelsets])[inside]
            rows.append(Found(labelsets, scores[inside], bool(walked.complete[row])))
        return rows


def _with_exceptions(walked: Walked, prepared: Prepared, thresholds: Floats) -> Walked:
    """For all rows at once. Here the `costs` are scores."""
    n_rows, table = len(thresholds), prepared.exception_scores[: len(thresholds)]
    rows, columns = np.divmod(np.flatnonzero(table <= thresholds[:, None]), table.shape[1])
    scores = np.concatenate([table[rows, columns], walked.costs])
    labelsets = np.concatenate([prepared.exceptions[columns], walked.labelsets])
    rows = np.concatenate([rows, np.repeat(np.arange(n_rows), walked.sizes)])
    order = np.argsort(rows + 1j * np.minimum(scores, 1e308), kind="stable")  # By row, then score.
    order = order[scores[order] <= thresholds[rows[order]]]
    sizes = np.bincount(rows[order], minlength=n_rows)
    return Walked(sizes, walked.complete, scores[order], labelsets.take(order, axis=0))


def _better(by_bound: Found, by_threshold: Found, k: int) -> Found:
    if by_threshold.complete or len(by_threshold.scores) >= min(k, len(by_bound.scores)):
        return by_threshold
    return by_bound._replace(complete=False)
