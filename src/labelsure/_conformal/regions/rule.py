"""Regions of label-sets."""

import attrs
import numpy as np

from labelsure._calibration.p_values import Calibration, PValueFunction, draws_for
from labelsure._calibration.result import Assignment
from labelsure._conformal.regions.table_form import RegionTable
from labelsure._data.ancestry import Ancestry
from labelsure._data.gaps import warn_of_blank_rows
from labelsure._data.numbers import read_count, read_level
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Answer, Promise, Rule, Sizes
from labelsure._estimators.table_form import TableForm
from labelsure._estimators.wording import Wording, share_kept
from labelsure._plugins.evidence import own_copy
from labelsure._scoring.search.completions import least_scores
from labelsure._scoring.search.ranking import Ranking, best_labelsets
from labelsure._scoring.search.regions import Regions, holds, within_budget
from labelsure._scoring.search.scorer import Batch, Scorer
from labelsure._scoring.search.searcher import Searcher
from labelsure._scoring.search.space import Space
from labelsure._stats.ties import tie_ceiling
from labelsure._tables.shapes import Bools, Floats

_BRIEF_BUDGET = 10**6


@attrs.frozen(eq=False)
class RegionAnswers(Rule):
    """With `best`, an answer is that many label-sets instead. `limit` shortens its table."""

    scorer: Scorer
    space: Space
    search_budget: int
    n_jobs: int | None
    smoothing: np.random.Generator | None
    missing_labels: str
    ancestry: Ancestry | None
    keep_best: bool = False
    best: int | None = None
    limit: int | None = None

    is_nested = is_searched = True

    def calibrate(self, evidence: Batch, rows: Sample, float32: bool) -> Calibration:
        scores, inside = self.least_scores(evidence, rows)
        self.scorer.verify(evidence, rows.Y)
        self.space.verify_shortcuts(rows.Y)
        return Calibration.of(np.where(inside, scores, np.inf), float32, int((~inside).sum()))

    @property
    def budget(self) -> int:
        return min(read_count(self.search_budget, "search_budget"), 2**62)

    def least_scores(self, evidence: Batch, rows: Sample) -> tuple[Floats, Bools]:
        return least_scores(self.scorer, self.space, evidence, rows.Y, rows.unknown, self.budget)

    def scores(self, evidence: Batch, rows: Sample) -> Floats:
        return self.least_scores(evidence, rows)[0]

    def searcher(self, evidence: Batch) -> Searcher:
        return Searcher.choose(self.scorer, self.space, evidence, self.budget, self.n_jobs)

    def p_values(self, evidence: Batch, assignment: Assignment) -> PValueFunction:
        return PValueFunction(assignment, draws_for(evidence, self.smoothing))

    def answer(self, evidence: Batch, assignment: Assignment) -> Answer:
        searcher, function = self.searcher(own_copy(evidence)), self.p_values(evidence, assignment)
        if self.best:
            labelsets, scores, proved = best_labelsets(searcher, self.best)
            return Ranking(self.label_names, labelsets, function.p_values(scores), proved)
        for_truth = self.missing_labels, self.ancestry, self.budget
        if self.extreme:
            is_safe = self.extreme == "safe"
            thresholds = np.full(len(evidence), np.inf if is_safe else np.nan)
            return Regions(float(not is_safe), searcher, function, thresholds, *for_truth)
        significance = read_level(self.level)
        # A hierarchy by itself holds every truth, since that is closed upward.
        is_whole = self.ancestry and not any(own.n_outside for own in assignment.calibrators)
        restricted = not (is_whole or self.space.is_powerset)
        thresholds = function.thresholds(significance, restricted)
        if assignment.withheld is not None:
            warn_of_blank_rows(assignment.withheld)
        if self.keep_best:
            thresholds = np.fmax(thresholds, tie_ceiling(best_labelsets(searcher, 1)[1][:, 0]))
        return Regions(significance, searcher, function, thresholds, *for_truth)

    def is_idle(self, assignment: Assignment) -> bool:
        function = PValueFunction(assignment, np.ones(len(assignment.index)))
        return bool((function.thresholds(read_level(self.level)) == np.inf).all())

    def pooled(self, calibrators: list[Calibration]) -> Calibration:
        scores = np.concatenate([own.scores for own in calibrators])
        n_outside = sum(own.n_outside for own in calibrators)
        return Calibration(scores, n_outside, calibrators[0].float32)

    def obstacle_to_control(self) -> str | None:
        is_whole = self.ancestry or self.space.is_powerset
        return None if is_whole else "a restricted label space has no safe answer"

    def read_answer(self, answer: Answer) -> Regions:
        if not isinstance(answer, Regions) or answer.label_names != self.label_names:
            raise ValueError("answer must be the Regions that this model gave.")
        return answer

    def wording(self) -> Wording:
        return Wording(
            f"On average, at least {share_kept(self.level)} of rows have their true label-set "
            "in their region, the list of label-sets that the model cannot rule out.",
            task="It gives the rows short lists of the label combinations that may be true.",
            unit="label-sets",
            size_title="answers listed",
            tally="Of {n_rows:,} rows, {n_kept:,.0f} had their true labels on their list, and "
            "{n_lost:,.0f} did not.",
            cost="The lists of the {n_rows:,} rows hold {total_size:,} answers in all. That is "
            "{mean_size:,.1f} each on average, and half of them hold {median_size:,g} or fewer. "
            "{n_empty:,} lists are empty.",
        )

    def promises(self, answer: Regions, rows: Sample) -> list[Promise]:
        losses = np.where(holds(answer, rows.Y, rows.unknown), 0.0, 1.0)
        is_smoothed = self.smoothing is not None
        return [Promise(losses, read_level(self.level), by_rank=True, is_smoothed=is_smoothed)]

    def handling(self, answer: Regions) -> None:
        return None

    def sizes(self, answer: Regions, is_brief: bool = False) -> Sizes:
        answer = within_budget(answer, _BRIEF_BUDGET) if is_brief else answer
        return Sizes(answer.sizes, answer.complete)

    def table_form(self) -> TableForm:
        return RegionTable(self.label_names, is_ranking=bool(self.best), limit=self.limit)
