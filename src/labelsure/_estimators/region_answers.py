"""Regions of label-sets, as a kind of answer."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import compress
from typing import Any

import attrs
import numpy as np

from labelsure._calibration.p_values import PValueFunction
from labelsure._calibration.scores import Calibration, tie_ceiling
from labelsure._calibration.smoothing import draws_for
from labelsure._calibration.strata import Assignment
from labelsure._contracts.arrays import Bools, Floats, Ints
from labelsure._contracts.exceptions import SearchWarning, warn
from labelsure._estimators.answers import AnswerKind, Promise
from labelsure._inputs.numbers import read_count, read_level
from labelsure._inputs.rows import Rows
from labelsure._search.ranking import Ranking, best_labelsets
from labelsure._search.regions import Regions
from labelsure._search.scorer import Batch, Scorer
from labelsure._search.searcher import Searcher
from labelsure._search.space import Space


@attrs.frozen(eq=False)
class RegionAnswers(AnswerKind):
    """With `best`, an answer is that many label-sets instead. `limit` shortens its table."""

    scorer: Scorer
    space: Space
    search_budget: int
    n_jobs: int | None
    smoothing: np.random.Generator | None
    keep_best: bool = False
    best: int | None = None
    limit: int | None = None

    unit = "label-sets"

    @property
    def is_smoothed(self) -> bool:  # type: ignore[override]
        return self.smoothing is not None

    def calibrate(self, evidence: Batch, rows: Rows, float32: bool) -> Calibration:
        scores, inside = self.scorer.score(evidence, rows.Y), self.space.contains(rows.Y)
        self.scorer.verify(evidence, rows.Y, scores)
        self.space.verify_shortcuts(rows.Y)
        return Calibration.of(np.where(inside, scores, np.inf), float32, int((~inside).sum()))

    def searcher(self, evidence: Batch) -> Searcher:
        budget = min(read_count(self.search_budget, "search_budget"), 2**62)
        return Searcher.choose(self.scorer, self.space, evidence, budget, self.n_jobs)

    def p_values(self, evidence: Batch, assignment: Assignment[Calibration]) -> PValueFunction:
        return PValueFunction(assignment, draws_for(evidence, self.smoothing))

    def answer(self, evidence: Batch, assignment: Assignment[Any], significance: Any) -> Any:
        searcher, function = self.searcher(evidence), self.p_values(evidence, assignment)
        if self.best:
            labelsets, scores, proved = best_labelsets(searcher, self.best)
            return Ranking(self.label_names, labelsets, function.p_values(scores), proved)
        significance = read_level(significance)
        safe_answer = "those regions are the whole label space"
        thresholds = function.thresholds(significance, safe_answer, not self.space.is_powerset)
        if self.keep_best:
            thresholds = np.fmax(thresholds, tie_ceiling(best_labelsets(searcher, 1)[1][:, 0]))
        return Regions(significance, searcher, function, thresholds)

    def promises(self, answer: Regions, rows: Rows, significance: float) -> list[Promise]:
        return [Promise(np.where(answer.contains(rows.Y), 0.0, 1.0), significance, by_rank=True)]

    def sizes(self, answer: Regions) -> tuple[Ints, Bools]:
        return answer.sizes, answer.complete

    def header(self) -> list[str]:
        return [*(["proved"] if self.best else ["size", "complete"]), "rank", "labels", "p_value"]

    def lines(self, answer: Any) -> Iterator[list[list[Any]]]:
        # Braces keep a label-set text in a spreadsheet, and make the empty one visible.
        escaped = [name.replace("\\", "\\\\").replace("|", "\\|") for name in self.label_names]
        braced = lru_cache(1 << 14)(lambda row: "{" + "|".join(compress(escaped, row)) + "}")
        for labelsets, p_values, facts in self._ranked(answer):
            start, names = list(map(int, facts.values())), map(np.ndarray.tobytes, labelsets)
            ranked = enumerate(zip(map(braced, names), p_values.tolist(), strict=True), 1)
            yield [[*start, rank, *line] for rank, line in ranked] or [[*start, "", "", ""]]

    def records(self, answer: Any) -> Iterator[dict[str, Any]]:
        named = lru_cache(1 << 14)(lambda row: list(compress(self.label_names, row)))
        for labelsets, p_values, facts in self._ranked(answer):
            ranked = zip(map(np.ndarray.tobytes, labelsets), p_values.tolist(), strict=True)
            yield facts | {"labelsets": [{"labels": named(y), "p_value": p} for y, p in ranked]}

    def _ranked(self, answer: Any) -> Iterator[tuple[Ints, Floats, dict[str, Any]]]:
        """Per row: the label-sets to write, their p-values, and facts about the answer."""
        if self.best:
            facts = ({"proved": proved} for proved in answer.proved.tolist())
            yield from zip(answer.labelsets, answer.p_values, facts, strict=True)
            return
        cut = False
        for labelsets, p_values, size, complete in answer._listed(self.limit):
            cut |= not complete
            yield labelsets, p_values, {"size": size, "complete": complete}
        if cut:
            cure = "see 'complete'. Raise --search-budget."
            warn(f"The search budget cut some regions; {cure}", SearchWarning)
