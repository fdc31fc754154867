"""Regions of label-sets, as a kind of answer."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress, islice
from typing import Any

import attrs
import numpy as np

from labelsure._calibration.p_values import PValueFunction
from labelsure._calibration.scores import Calibration, tie_ceiling
from labelsure._calibration.smoothing import draws_for
from labelsure._calibration.strata import Assignment
from labelsure._contracts.evidence import own_copy
from labelsure._contracts.exceptions import SearchWarning
from labelsure._estimators.kind import AnswerKind, Promise, percent
from labelsure._estimators.regions.table_form import page_text
from labelsure._inputs.numbers import read_count, read_level
from labelsure._inputs.rows import Rows
from labelsure._runtime.warning import warn
from labelsure._search.completions import least_scores
from labelsure._search.ranking import Ranking, best_labelsets
from labelsure._search.regions import Regions
from labelsure._search.results import Page
from labelsure._search.scorer import Batch, Scorer
from labelsure._search.searcher import Searcher
from labelsure._search.space import Space
from labelsure._tables.shapes import Bools, Floats, Ints

_BRIEF_BUDGET = 10**6


@attrs.frozen(eq=False)
class RegionAnswers(AnswerKind):
    """With `best`, an answer is that many label-sets instead. `limit` shortens its table."""

    scorer: Scorer
    space: Space
    search_budget: int
    n_jobs: int | None
    smoothing: np.random.Generator | None
    missing_labels: str
    keep_best: bool = False
    best: int | None = None
    limit: int | None = None

    unit = "label-sets"
    most_rows_to_size = 300

    @property
    def is_smoothed(self) -> bool:  # type: ignore[override]
        return self.smoothing is not None

    def calibrate(self, evidence: Batch, rows: Rows, float32: bool) -> Calibration:
        scores, inside = self.least_scores(evidence, rows)
        self.scorer.verify(evidence, rows.Y)
        self.space.verify_shortcuts(rows.Y)
        return Calibration.of(np.where(inside, scores, np.inf), float32, int((~inside).sum()))

    @property
    def budget(self) -> int:
        return min(read_count(self.search_budget, "search_budget"), 2**62)

    def least_scores(self, evidence: Batch, rows: Rows) -> tuple[Floats, Bools]:
        return least_scores(self.scorer, self.space, evidence, rows.Y, rows.unknown, self.budget)

    def scores(self, evidence: Batch, proba: Any, rows: Rows) -> Floats:
        return self.least_scores(evidence, rows)[0]

    def searcher(self, evidence: Batch) -> Searcher:
        return Searcher.choose(self.scorer, self.space, evidence, self.budget, self.n_jobs)

    def p_values(self, evidence: Batch, assignment: Assignment[Calibration]) -> PValueFunction:
        return PValueFunction(assignment, draws_for(evidence, self.smoothing))

    def answer(self, evidence: Batch, assignment: Assignment[Any], significance: Any) -> Any:
        searcher, function = self.searcher(own_copy(evidence)), self.p_values(evidence, assignment)
        if self.best:
            labelsets, scores, proved = best_labelsets(searcher, self.best)
            return Ranking(self.label_names, labelsets, function.p_values(scores), proved)
        significance = read_level(significance)
        safe_answer = "those regions are the whole label space"
        thresholds = function.thresholds(significance, safe_answer, not self.space.is_powerset)
        if self.keep_best:
            thresholds = np.fmax(thresholds, tie_ceiling(best_labelsets(searcher, 1)[1][:, 0]))
        return Regions(
            significance, searcher, function, thresholds, self.missing_labels, self.budget
        )

    def extreme(self, evidence: Batch, assignment: Assignment[Any], is_safe: bool) -> Regions:
        parts = self.searcher(own_copy(evidence)), self.p_values(evidence, assignment)
        thresholds = np.full(len(evidence), np.inf if is_safe else np.nan)
        return Regions(float(not is_safe), *parts, thresholds, self.missing_labels, self.budget)

    def obstacle_to_control(self) -> str | None:
        return None if self.space.is_powerset else "a restricted label space has no safe answer"

    def read_answer(self, answer: Any) -> Regions:
        if not isinstance(answer, Regions) or answer.label_names != self.label_names:
            raise ValueError("answer must be the Regions that this model gave.")
        return answer

    def statement(self, significance: float) -> str:
        return (
            f"On average, at least {percent(1 - significance)} of rows have their true label-set "
            "in their region, the list of label-sets that the model cannot rule out."
        )

    def promises(self, answer: Regions, rows: Rows, significance: float) -> list[Promise]:
        return [
            Promise(
                np.where(answer._holds(rows.Y, rows.unknown), 0.0, 1.0), significance, by_rank=True
            )
        ]

    def sizes(self, answer: Regions) -> tuple[Ints, Bools]:
        return answer.sizes, answer.complete

    def describe_sizes(self, sizes: Ints, complete: Bools) -> str:
        return f"{super().describe_sizes(sizes, complete)}; {(~complete).mean():.1%} of rows cut"

    def briefly(self, answer: Regions) -> Regions:
        searcher = answer._searcher.within(_BRIEF_BUDGET)
        return attrs.evolve(answer, searcher=searcher)

    def header(self, answer: Any) -> list[str]:
        return [*(["proved"] if self.best else ["size", "complete"]), "rank", "labels", "p_value"]

    def text(self, answer: Any, keys: Sequence[str]) -> Iterator[str]:
        for page in self._pages(answer):
            yield from page_text(page, keys, self.label_names, with_sizes=not self.best)

    def records(self, answer: Any) -> Iterator[dict[str, Any]]:
        named = lru_cache(1 << 14)(lambda row: list(compress(self.label_names, row)))
        for page in self._pages(answer):
            lines = zip(
                map(np.ndarray.tobytes, page.labelsets), page.p_values.tolist(), strict=True
            )
            for count, size, whole in zip(
                page.counts.tolist(), page.sizes.tolist(), page.complete.tolist(), strict=True
            ):
                facts = {"proved": whole} if self.best else {"size": size, "complete": whole}
                listed = [{"labels": named(y), "p_value": p} for y, p in islice(lines, count)]
                yield facts | {"labelsets": listed}

    def _pages(self, answer: Any) -> Iterator[Page]:
        if self.best:
            n_rows, k, n_labels = answer.labelsets.shape
            lines, counts = (
                (answer.labelsets.reshape(-1, n_labels), answer.p_values.ravel()),
                np.full(n_rows, k),
            )
            yield Page(range(n_rows), *lines, counts, counts, answer.proved)
            return
        cut = False
        for page in answer._pages(self.limit):
            cut |= not page.complete.all()
            yield page
        if cut:
            cure = "see 'complete'. Raise --search-budget."
            warn(f"The search budget cut some regions; {cure}", SearchWarning)
