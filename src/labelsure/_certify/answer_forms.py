"""How thresholds become answers: whole rows by their doubt, single tags, or rows by their tags."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.families import TagFamily
from labelsure._certify.path import Path
from labelsure._certify.requirements import Requirement
from labelsure._certify.row_scorers import LikeliestTags, RowScorer, ScoredRows
from labelsure._certify.tag_limit import TagFloors, TagLimit
from labelsure._data.ancestry import Ancestry
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Answer, Handling, Sizes
from labelsure._estimators.table_form import SelectionTable, TableForm, VerdictTable
from labelsure._estimators.thresholds import likelier_labels, with_rows_filled
from labelsure._estimators.verdict_thresholds import VerdictThresholds, undecided
from labelsure._plugins.evidence import Evidence, failed_in, proba_of
from labelsure._runtime.graph import Graph
from labelsure._stats.betting import UnitCounts
from labelsure._tables.cells import as_sparse, either
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

# It stands for an infinite doubt, which JSON lacks.
MOST_DOUBT = 1e30
# How far float32 can move a sum over many labels, as a share of it.
_FLOAT32_SUM_NOISE = 1e-5


class Selection(NamedTuple):
    """The rows that skip review, each row's doubt, and the `cells` of `ScoredRows`."""

    selected: Bools
    doubts: Floats
    cells: Cells

    @classmethod
    def of(cls, selected: Bools, rows: ScoredRows) -> "Selection":
        finite_doubts = np.maximum(np.minimum(rows.doubts, MOST_DOUBT), -MOST_DOUBT)
        return cls(selected, finite_doubts, rows.cells)

    @property
    def labels(self) -> Cells:
        return likelier_labels(self.cells)


class AnswerForm(ABC):
    """The methods that share a name with those of `ThresholdRule` are described there."""

    @abstractmethod
    def decisions_along(self, paths: Sequence[Path], evidence: Evidence) -> list[DecisionScores]:
        """For each path, what its steps would do with these rows. `decide` must agree with it."""

    @abstractmethod
    def decide(
        self, evidence: Evidence, index: Ints, thresholds: Floats, withheld: Bools | None
    ) -> Answer: ...

    @abstractmethod
    def nodes(
        self, graph: Graph, proba: str, thresholds: list[str], withheld: str | None
    ) -> str: ...

    @abstractmethod
    def noise(self, thresholds: Floats, of_proba: Callable[[Floats], Floats]) -> Floats: ...

    @abstractmethod
    def is_idle(self, thresholds: Floats) -> bool: ...

    @abstractmethod
    def table_form(self) -> TableForm: ...

    def table(self, thresholds: Floats) -> dict[str, Cells]:
        """Only for the forms that decide tags one by one."""
        raise NotImplementedError

    def as_decisions(self, answer: Answer) -> DecisionScores:
        """The tags that are applied, with a score of 1 for what goes to a person, and else 0."""
        return DecisionScores(as_sparse(answer.cells > 0.5), 1.0 - answer.selected)

    def as_verdicts(self, answer: Answer) -> Cells:
        """1, 0, or -1 for what a person decides."""
        return undecided(answer.labels, ~answer.selected)

    def sizes(self, answer: Answer) -> Sizes:
        return Sizes.exactly(1 - answer.selected)

    def handling(self, answer: Answer) -> Handling:
        tags = as_sparse(answer.cells > 0.5)
        applied = tags.multiply(answer.selected[:, np.newaxis]).tocsr() > 0
        no_cells = sparse.csr_array(applied.shape, dtype=bool)
        return Handling(applied, no_cells, ~answer.selected)


def counts_in_answer(required: Requirement, answer: DecisionScores, sample: Sample) -> UnitCounts:
    """Each row's errors and total, in what `as_decisions` gave."""
    between_scores = np.array([0.5])
    each_row = np.arange(sample.n_rows)
    return required.error_counts(answer, sample, between_scores, each_row).at(0)


@attrs.frozen(eq=False)
class RowAnswers(AnswerForm):
    """A row skips review if its doubt is at most the threshold."""

    label_names: tuple[str, ...]
    scorer: RowScorer
    tag_limit: TagLimit | None = None
    tag_floors: TagFloors | None = None

    def scored(self, evidence: Evidence, withheld: Bools | None = None) -> ScoredRows:
        """A row that must go to a person has an infinite doubt."""
        cells, doubts = self.scorer.score(evidence)
        if self.tag_floors:
            doubts = self.tag_floors.raised(cells > 0.5, doubts)
        withheld = either(withheld, failed_in(evidence))
        if self.tag_limit:
            withheld = either(withheld, self.tag_limit.exceeded(cells))
        if withheld is not None:
            doubts = np.where(withheld, np.inf, doubts)
        return ScoredRows(cells, doubts)

    def decisions_along(self, paths: Sequence[Path], evidence: Evidence) -> list[DecisionScores]:
        cells, doubts = self.scored(evidence)
        return [DecisionScores(as_sparse(cells > 0.5), doubts)]

    def decide(
        self, evidence: Evidence, index: Ints, thresholds: Floats, withheld: Bools | None
    ) -> Selection:
        rows = self.scored(evidence, withheld)
        return Selection.of(rows.doubts <= thresholds[index, 0, 0], rows)

    def nodes(self, graph: Graph, proba: str, thresholds: list[str], withheld: str | None) -> str:
        tags, doubts = self.scorer.nodes(graph, proba)
        if self.tag_floors:
            doubts = self.tag_floors.raised_nodes(graph, tags, doubts)
        if self.tag_limit:
            doubts = graph.op("Where", self.tag_limit.exceeded_nodes(graph, tags), np.inf, doubts)
        if withheld:
            doubts = graph.op("Where", withheld, np.inf, doubts)
        selected = graph.op("LessOrEqual", doubts, graph.op("Reshape", *thresholds, [-1]))
        graph.output("selected", selected, bool, ["n"])
        graph.output("doubt", graph.op("Min", doubts, MOST_DOUBT), float, ["n"])
        return tags

    def noise(self, thresholds: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        n_labels = len(self.label_names)
        in_the_sum = _FLOAT32_SUM_NOISE * abs(thresholds).clip(0, n_labels)
        # Each label whose probability is near 1 adds a rounding, however small the doubt.
        accepts_no_tag = isinstance(self.scorer, LikeliestTags) and self.scorer.empty_only
        extremes = np.array([0.0] if accepts_no_tag else [0.0, 1.0])
        return np.asarray(in_the_sum + of_proba(extremes).max() * n_labels**0.5)

    def is_idle(self, thresholds: Floats) -> bool:
        return bool(thresholds.max() == -np.inf)

    def table_form(self) -> TableForm:
        return SelectionTable(self.label_names)


@attrs.frozen(eq=False)
class TagAnswers(AnswerForm):
    """Each tag is applied (1), dropped (0) or shown to a person (-1), by its probability."""

    label_names: tuple[str, ...]
    ancestry: Ancestry | None
    tag_limit: TagLimit | None

    @property
    def _verdicts(self) -> VerdictThresholds:
        return VerdictThresholds(self.ancestry)

    def _beyond_tag_limit(self, evidence: Evidence) -> Bools | None:
        if self.tag_limit is None:
            return None
        return self.tag_limit.exceeded(proba_of(evidence))

    def decisions_along(self, paths: Sequence[Path], evidence: Evidence) -> list[DecisionScores]:
        is_beyond = self._beyond_tag_limit(evidence)
        is_failed = failed_in(evidence)
        decisions_by_path = []
        for path in paths:
            assert isinstance(path.family, TagFamily)
            decisions = path.family.decisions(proba_of(evidence), floor=-path.steps[-1])
            if is_failed is not None:
                purpose = "To leave whole rows undecided"
                scores = with_rows_filled(decisions.scores, is_failed, np.inf, purpose)
                decisions = DecisionScores(decisions.tags, scores)
            decisions_by_path.append(decisions.withholding(is_beyond))
        return decisions_by_path

    def decide(
        self, evidence: Evidence, index: Ints, thresholds: Floats, withheld: Bools | None
    ) -> Cells:
        withheld = either(withheld, failed_in(evidence))
        verdicts = self._verdicts.decide(proba_of(evidence), index, thresholds, withheld)
        is_beyond = self._beyond_tag_limit(evidence)
        if is_beyond is not None:
            rows, labels = (verdicts > 0).nonzero()
            verdicts[rows[is_beyond[rows]], labels[is_beyond[rows]]] = -1
        return verdicts

    def nodes(self, graph: Graph, proba: str, thresholds: list[str], withheld: str | None) -> str:
        verdicts = self._verdicts.nodes(graph, proba, thresholds, withheld)
        if self.tag_limit is None:
            return verdicts
        is_beyond = graph.op("Unsqueeze", self.tag_limit.exceeded_nodes(graph, proba), [1])
        is_withheld = graph.op("And", is_beyond, graph.op("Greater", verdicts, 0.0))
        return graph.op("Where", is_withheld, -1.0, verdicts)

    def noise(self, thresholds: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        return self._verdicts.noise(thresholds, of_proba)

    def is_idle(self, thresholds: Floats) -> bool:
        return bool(thresholds.min() >= 1)

    def table(self, thresholds: Floats) -> dict[str, Cells]:
        table = self._verdicts.table(thresholds)
        if self.tag_limit is None:
            return table
        limit = (
            f"present labels become undecided in a row with over {self.tag_limit.most_tags} scores "
            f"above {self.tag_limit.cut!r}"
        )
        later_steps = [*np.ravel(table.get("then", [])), limit]
        return table | {"then": np.array(", and ".join(later_steps))}

    def table_form(self) -> TableForm:
        return VerdictTable(self.label_names)

    def as_decisions(self, answer: Cells) -> DecisionScores:
        return DecisionScores(as_sparse(answer > 0), 1.0 * (answer < 0))

    def as_verdicts(self, answer: Cells) -> Cells:
        return answer

    def sizes(self, answer: Cells) -> Sizes:
        return Sizes.exactly((answer < 0).sum(axis=1))

    def handling(self, answer: Cells) -> Handling:
        return Handling.of(answer)


@attrs.frozen(eq=False)
class RowsByTagAnswers(AnswerForm):
    """Tags are decided one by one, and a row goes to a person whole if any of them would."""

    tags: TagAnswers

    @property
    def _rows(self) -> RowAnswers:
        """It gives each row a doubt, by which people can order their review."""
        return RowAnswers(self.tags.label_names, LikeliestTags())

    def decisions_along(self, paths: Sequence[Path], evidence: Evidence) -> list[DecisionScores]:
        return self.tags.decisions_along(paths, evidence)

    def decide(
        self, evidence: Evidence, index: Ints, thresholds: Floats, withheld: Bools | None
    ) -> Selection:
        verdicts = self.tags.decide(evidence, index, thresholds, withheld)
        needs_person = np.asarray((verdicts < 0).sum(axis=1)) > 0
        doubts = self._rows.scored(evidence, needs_person).doubts
        return Selection.of(~needs_person, ScoredRows(1 * (verdicts > 0), doubts))

    def nodes(self, graph: Graph, proba: str, thresholds: list[str], withheld: str | None) -> str:
        verdicts = self.tags.nodes(graph, proba, thresholds, withheld)
        lowest_verdicts = graph.op("ReduceMin", verdicts, [1], keepdims=0)
        needs_person = graph.op("Less", lowest_verdicts, 0.0)
        any_finite_doubt = graph.op("Identity", [MOST_DOUBT])
        self._rows.nodes(graph, proba, [any_finite_doubt], needs_person)
        return graph.flags("Greater", verdicts, 0.0)

    def noise(self, thresholds: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        return self.tags.noise(thresholds, of_proba)

    def is_idle(self, thresholds: Floats) -> bool:
        return self.tags.is_idle(thresholds)

    def table(self, thresholds: Floats) -> dict[str, Cells]:
        return self.tags.table(thresholds)

    def table_form(self) -> TableForm:
        return SelectionTable(self.tags.label_names)
