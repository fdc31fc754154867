"""Regions of label-sets, by split conformal prediction.

Each calibration row is scored at its true label-set. A new row's region holds the candidates whose
score has a p-value above the level. Those are the candidates whose score is within a threshold.
"""

import attrs
import numpy as np

from labelsure._calibration.p_values import Calibration, PValueFunction, draws_for
from labelsure._calibration.result import Assignment
from labelsure._conformal.regions.table_form import RegionTable
from labelsure._data.ancestry import Ancestry
from labelsure._data.numbers import read_count, read_level
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Promise, Rule, Sizes
from labelsure._estimators.table_form import TableForm
from labelsure._estimators.wording import Wording, share_kept
from labelsure._plugins.evidence import AnyEvidence, detached_copy
from labelsure._scoring.search.completions import least_scores
from labelsure._scoring.search.ranking import Ranking, best_labelsets
from labelsure._scoring.search.regions import Regions, contains_labels, within_budget
from labelsure._scoring.search.scorer import Scorer
from labelsure._scoring.search.searcher import Searcher
from labelsure._scoring.search.space import Space
from labelsure._stats.ties import tie_ceiling
from labelsure._tables.shapes import Bools, Floats

# The steps of search per row, where a bound on a region's size will do.
_BRIEF_BUDGET = 10**6
# The compiled search counts its steps in 64 bits.
_LARGEST_BUDGET = 2**62


@attrs.frozen(eq=False)
class RegionAnswers(Rule[AnyEvidence]):
    scorer: Scorer
    space: Space
    search_budget: int
    n_jobs: int | None
    smoothing: np.random.Generator | None
    missing_labels: str
    ancestry: Ancestry | None
    keep_best: bool = False  # Whether a region always holds its best label-set.
    best: int | None = None  # If given, an answer is a ranking of so many label-sets.
    limit: int | None = None  # The most label-sets of a region that are written.

    is_nested = True
    is_searched = True

    @property
    def budget(self) -> int:
        return min(read_count(self.search_budget, "search_budget"), _LARGEST_BUDGET)

    def least_scores(self, evidence: AnyEvidence, rows: Sample) -> tuple[Floats, Bools]:
        """The score of each row's truth, and whether that is a candidate.

        A truth with unknown labels has the score of its best completion.
        """
        return least_scores(self.scorer, self.space, evidence, rows.Y, rows.unknown, self.budget)

    def scores(self, evidence: AnyEvidence, rows: Sample) -> Floats:
        scores, _ = self.least_scores(evidence, rows)
        return scores

    def calibrate(self, evidence: AnyEvidence, rows: Sample, float32: bool) -> Calibration:
        scores, is_candidate = self.least_scores(evidence, rows)
        self.scorer.verify(evidence, rows.Y)
        self.space.verify_shortcuts(rows.Y)
        # No region can hold a truth that is no candidate, so it counts as a miss at any threshold.
        scores = np.where(is_candidate, scores, np.inf)
        n_outside = int(np.count_nonzero(~is_candidate))
        return Calibration.of(scores, float32, n_outside)

    def pooled(self, calibrators: list[Calibration]) -> Calibration:
        """One calibration from those of several folds."""
        scores = np.concatenate([fold.scores for fold in calibrators])
        n_outside = sum(fold.n_outside for fold in calibrators)
        return Calibration(scores, n_outside, calibrators[0].float32)

    def searcher(self, evidence: AnyEvidence) -> Searcher:
        return Searcher.choose(self.scorer, self.space, evidence, self.budget, self.n_jobs)

    def p_value_function(self, evidence: AnyEvidence, assignment: Assignment) -> PValueFunction:
        return PValueFunction(assignment, draws_for(evidence, self.smoothing))

    def answer(self, evidence: AnyEvidence, assignment: Assignment) -> Regions | Ranking:
        # Regions are searched later, and the user may have changed the scores by then.
        searcher = self.searcher(detached_copy(evidence))
        p_value_function = self.p_value_function(evidence, assignment)
        if self.best:
            labelsets, scores, proved = best_labelsets(searcher, self.best)
            return Ranking(self.label_names, labelsets, p_value_function.p_values(scores), proved)

        if self.extreme == "safe":
            significance = 0.0
            thresholds = np.full(len(evidence), np.inf)
        elif self.extreme == "bold":
            significance = 1.0
            thresholds = np.full(len(evidence), np.nan)  # No score is within it.
        else:
            significance = read_level(self.level)
            thresholds = self._thresholds(significance, searcher, p_value_function)

        if assignment.withheld is not None:
            thresholds[assignment.withheld] = np.inf  # The whole label space.
        return Regions(
            significance,
            searcher,
            p_value_function,
            thresholds,
            self.missing_labels,
            self.ancestry,
            self.budget,
        )

    def _thresholds(
        self, significance: float, searcher: Searcher, p_value_function: PValueFunction
    ) -> Floats:
        is_restricted = self._is_restricted(p_value_function.assignment)
        thresholds = p_value_function.thresholds(significance, is_restricted)
        if self.keep_best:
            _, best_scores, _ = best_labelsets(searcher, 1)
            thresholds = np.fmax(thresholds, tie_ceiling(best_scores[:, 0]))
        return thresholds

    def _is_restricted(self, assignment: Assignment) -> bool:
        """Whether a new row's truth may be no candidate."""
        if self.space.is_powerset:
            return False
        if not self.ancestry:
            return True
        # A hierarchy alone holds every truth, since the truth is given its ancestors.
        return any(calibration.n_outside for calibration in assignment.calibrators)

    def is_idle(self, assignment: Assignment) -> bool:
        unsmoothed = PValueFunction(assignment, np.ones(len(assignment.index)))
        thresholds = unsmoothed.thresholds(read_level(self.level))
        return bool((thresholds == np.inf).all())

    def obstacle_to_control(self) -> str | None:
        if self.ancestry or self.space.is_powerset:
            return None
        return "a restricted label space has no safe answer"

    def read_answer(self, answer: object) -> Regions:
        if not isinstance(answer, Regions) or answer.label_names != self.label_names:
            raise ValueError("answer must be the Regions that this model gave.")
        return answer

    def promises(self, answer: Regions, rows: Sample) -> list[Promise]:
        is_covered = contains_labels(answer, rows.Y, rows.unknown)
        promise = Promise(
            losses=np.where(is_covered, 0.0, 1.0),
            level=read_level(self.level),
            by_rank=True,
            is_smoothed=self.smoothing is not None,
        )
        return [promise]

    def handling(self, answer: Regions) -> None:
        return None

    def sizes(self, answer: Regions, is_brief: bool = False) -> Sizes:
        if is_brief:
            answer = within_budget(answer, _BRIEF_BUDGET)
        return Sizes(answer.sizes, answer.complete)

    def wording(self) -> Wording:
        return Wording(
            f"On average, at least {share_kept(self.level)} of rows have their true label-set "
            "in their region, the list of label-sets that the model cannot rule out.",
            task="It gives the rows short lists of the label combinations that may be true.",
            unit="label-sets",
            size_title="answers listed",
            tally="Of {n_rows:,} rows, {n_kept:,.0f} had their true tags on their list, and "
            "{n_lost:,.0f} did not.",
            cost="The lists of the {n_rows:,} rows hold {total_size:,} answers in all. That is "
            "{mean_size:,.1f} each on average, and half of them hold {median_size:,g} or fewer. "
            "{n_empty:,} lists are empty.",
        )

    def table_form(self) -> TableForm:
        return RegionTable(self.label_names, is_ranking=bool(self.best), limit=self.limit)
