"""Selection: a row is accepted if its doubt is at most a limit."""

import math
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.result import Assignment
from labelsure._calibration.shortage import warn_of_shortages
from labelsure._certify.selection.errors import SelectionErrors
from labelsure._data.numbers import read_level
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Answer, Handling, Promise, Sizes, losses_by_label
from labelsure._estimators.table_form import SelectionTable, TableForm
from labelsure._estimators.thresholds import StratumThresholds, ThresholdRule, likelier_labels
from labelsure._estimators.wording import Wording, share_kept, sureness
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.graph import Graph
from labelsure._runtime.warning import warn
from labelsure._scoring.doubts import (
    BestLabelsets,
    independent_doubts,
    independent_nodes,
)
from labelsure._stats.ties import with_float32_margin
from labelsure._tables.cells import as_sparse, in_blocks, without
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

MOST_DOUBT = 1e30  # It stands for infinity, which JSON lacks.
_AMPLIFIED = 1e-5  # How far float32 can move a sum over many labels, as a share of it.
_ERRORS_IN_A_LARGE_BATCH = 5
AMONG_ACCEPTED = "accuracy among the accepted rows that have it"
SELECTION_WORDS = Wording(
    "",
    measure="accuracy",
    meaning="Accuracy is the share of the accepted rows that are right in that sense.",
    task="It accepts the labels of some rows as they are, and sends the rest to a person.",
    unit="reviews",
    size_title="sent to review",
    size_format="{:.0%}",
    tally="Of {n_rows:,} rows, {n_alone:,} skipped review, and {n_alone_flawed:,} of those had a "
    "wrong or missing label.",
    cost="{n_filled:,} of the {n_rows:,} rows ({filled_share:.1%}) need a review.",
)


class Selection(NamedTuple):
    """`cells` has the labels or, where those are the likelier ones, still their probabilities."""

    selected: Bools
    doubts: Floats
    cells: Cells

    @property
    def labels(self) -> Cells:
        return likelier_labels(self.cells)


@attrs.frozen(eq=False)
class Selections(ThresholdRule):
    tolerance: int = 0
    confidence: float | None = None
    empty_only: bool = False
    best: BestLabelsets | None = None
    review: float | None = None  # A budget, which sets the limit. The level is what that keeps.

    @property
    def settings(self) -> dict[str, object]:
        return {"tolerance": self.tolerance, "empty_only": self.empty_only}

    @property
    def required(self) -> object:
        return self.wording().statement if self.review is None else (self.review, self.settings)

    def judged(self, evidence: Evidence, blank: Bools | None = None) -> tuple[Cells, Floats]:
        """The `cells` of a selection, and each row's doubt."""
        if self.best:
            cells, doubts, _ = self.best.judged(evidence, self.tolerance)
        else:
            cells = proba_of(evidence)
            doubts = in_blocks(lambda block: independent_doubts(block, self.tolerance), cells)
        if self.empty_only:
            doubts[np.asarray((cells > 0.5).sum(axis=1)) > 0] = np.inf
        return cells, doubts if blank is None else np.where(blank, np.inf, doubts)

    def judged_nodes(self, graph: Graph, proba: str) -> tuple[str, str]:
        labels = graph.flags("Greater", proba, 0.5)
        doubts = independent_nodes(graph, proba, self.tolerance)
        if self.empty_only:
            has_labels = graph.op("Greater", graph.row_sums(labels), 0.0)
            doubts = graph.op("Where", has_labels, np.inf, doubts)
        return labels, doubts

    def _is_wrong(self, proba: Cells, rows: Sample) -> Bools:
        def of_block(p: Cells, y: Cells, unknown: Cells) -> Answer:
            return (without(p > 0.5, unknown) != y).sum(axis=1) > self.tolerance

        return np.asarray(in_blocks(of_block, proba, rows.Y, rows.unknown))

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> SelectionErrors:
        if self.best:
            self.best.scorer.verify(evidence, rows.Y)
            self.best.space.verify_shortcuts(rows.Y)
        cells, own = self.judged(evidence)
        return SelectionErrors.of(-with_float32_margin(-own, float32), self._is_wrong(cells, rows))

    def pooled(self, calibrators: list[SelectionErrors]) -> SelectionErrors:
        doubts = np.concatenate([own.doubts for own in calibrators])
        return SelectionErrors.of(doubts, np.hstack([np.diff(own.wrong) for own in calibrators]))

    def thresholds_for(self, calibrator: SelectionErrors) -> StratumThresholds:
        level, error_rate = read_level(self.level), 1 - (self.confidence or 0)
        if self.review is None:
            limit = calibrator.threshold(level, error_rate)
        else:
            limit = calibrator.within_budget(self.review, error_rate)[0]
        if limit is not None and limit > -np.inf:
            return StratumThresholds(np.array([[limit]]))
        shortage = calibrator.shortage(level, self.confidence)
        return StratumThresholds(np.array([[-np.inf]]), [shortage] if shortage else [])

    def errors_at(self, calibrator: SelectionErrors, limits: Floats) -> tuple[float, float]:
        n_accepted = int(np.searchsorted(calibrator.doubts, limits.item(), "right"))
        return calibrator.wrong[n_accepted], n_accepted

    def decide(
        self, evidence: Evidence, index: Ints, limits: Floats, blank: Bools | None
    ) -> Selection:
        cells, doubts = self.judged(evidence, blank)
        return Selection(doubts <= limits[index, 0, 0], _finite(doubts), cells)

    def nodes(self, graph: Graph, proba: str, limits: list[str], blank: str | None) -> str:
        op, (labels, doubts) = graph.op, self.judged_nodes(graph, proba)
        doubts = op("Where", blank, np.inf, doubts) if blank else doubts
        selected = op("LessOrEqual", doubts, op("Reshape", *limits, [-1]))
        graph.output("selected", selected, bool, ["n"])
        graph.output("doubt", op("Min", doubts, MOST_DOUBT), float, ["n"])
        return labels

    def noise(self, limits: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        # Each label whose input is near 1 adds a rounding, however small the doubt.
        rounding = of_proba(np.array([0.0] if self.empty_only else [0.0, 1.0])).max()
        n_labels = len(self.label_names)
        return np.asarray(_AMPLIFIED * abs(limits).clip(0, n_labels) + rounding * n_labels**0.5)

    def is_idle(self, assignment: Assignment) -> bool:
        return bool(self.thresholds_by_stratum(assignment).max() == -np.inf)

    def obstacle_to_export(self) -> str | None:
        return "Selection through a measure needs a search" if self.best else None

    def promises(self, answer: Selection, rows: Sample) -> list[Promise]:
        losses = np.where(answer.selected, self._is_wrong(answer.cells, rows), np.nan)
        share = float(answer.selected.mean())
        promise = Promise(
            losses,
            read_level(self.level),
            calibration_rows=lambda errors: share * errors.n_rows,
            confidence=self.confidence,
            is_binary=True,
            sizes_of_all=True,
            counted="accepted rows",
            by_label=lambda: (AMONG_ACCEPTED, losses_by_label(rows, losses)),
        )
        return [promise]

    def sizes(self, answer: Selection, is_brief: bool = False) -> Sizes:
        return Sizes.exactly(1 - answer.selected)

    def handling(self, answer: Selection) -> Handling:
        applied = as_sparse(answer.cells > 0.5).multiply(answer.selected[:, None]).tocsr() > 0
        return Handling(applied, sparse.csr_array(applied.shape, dtype=bool), ~answer.selected)

    def wording(self) -> Wording:
        level = read_level(self.level)
        share = share_kept(level if self.review is None else math.ceil(1000 * level) / 1000)
        return self._words(
            f"{sureness(self.confidence)}, at least {share} of the {self._right_rows(' have')}."
        )

    def _words(self, statement: str) -> Wording:
        beyond = f" {{n_lost:,.0f}} had more than the {self.tolerance} that the promise allows."
        statement, tally = f"{statement} The other rows go to a person.", SELECTION_WORDS.tally
        tally += beyond * (self.tolerance > 0)
        return attrs.evolve(SELECTION_WORDS, statement=statement, tally=tally, budget=self.review)

    def _right_rows(self, link: str) -> str:
        rows = "cleared as having no label" if self.empty_only else "accepted without review"
        errors = few_enough("label" if self.empty_only else "wrong label", self.tolerance)
        return f"rows that are {rows}{link} {errors}"

    def table_form(self) -> TableForm:
        return SelectionTable(self.label_names, self.best is None, self.confidence is None)


class BatchSelections(Selections):
    """With no confidence, a row's fate depends on the rest of its batch."""

    def answer(self, evidence: Evidence, assignment: Assignment) -> Selection:
        level, (cells, doubts) = read_level(self.level), self.judged(evidence, assignment.withheld)
        selected, shortages = np.zeros(len(doubts), dtype=bool), []
        for stratum, rows, errors in assignment:
            selected[rows] = errors.select_from_batch(doubts[rows], level)
            if not selected[rows].any() and (shortage := errors.shortage(level, None)):
                shortages.append((stratum, shortage))
        if shortages:
            warn_of_shortages(shortages)
        sizes, counts = np.bincount(assignment.index), np.bincount(assignment.index, selected)
        # The average counts a batch with nothing selected as free of errors.
        is_small = level * sizes < _ERRORS_IN_A_LARGE_BATCH
        if (is_small | ((counts > 0) & (level * counts < 1))).any():
            warn(
                "With confidence=None, the level holds on average over batches. This batch, or a "
                "stratum in it, is small or has few rows selected. Over many like it, the share of "
                f"wrong rows among all the selected can be well above {level:g}. Give larger "
                "batches, or set confidence=0.9, which judges each row by itself.",
                GuaranteeWarning,
            )
        return Selection(selected, _finite(doubts), cells)

    def thresholds_for(self, calibrator: SelectionErrors) -> StratumThresholds:
        """There is no limit, but it says whether any row could be selected."""
        shortage = calibrator.shortage(read_level(self.level), None)
        return (
            StratumThresholds(np.array([[-np.inf]]), [shortage])
            if shortage
            else StratumThresholds(np.array([[np.inf]]))
        )

    def thresholds_behind(self, answer: Selection, assignment: Assignment) -> Floats:
        """The largest doubt that was accepted in each stratum of this batch."""
        limits = np.full(len(assignment.strata), -np.inf)
        np.maximum.at(limits, assignment.index[answer.selected], answer.doubts[answer.selected])
        return limits[:, None, None]

    def obstacle_to_export(self) -> str:
        return "With confidence=None, it judges a batch as a whole"

    def wording(self) -> Wording:
        share = share_kept(self.level)
        return self._words(
            f"Of a batch's {self._right_rows(', the share that have')} is at least {share}, on "
            "average over batches. A batch with no such row counts as 100%, so with small batches "
            f"the share among all such rows can be well below {share}."
        )


def few_enough(errors: str, tolerance: int) -> str:
    return f"at most {tolerance} {errors}" + "s" * (tolerance > 1) if tolerance else f"no {errors}"


def _finite(doubts: Floats) -> Floats:
    return np.maximum(np.minimum(doubts, MOST_DOUBT), -MOST_DOUBT)
