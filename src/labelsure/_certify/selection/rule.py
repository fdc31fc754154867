"""The rules of `SelectiveClassifier`: rows by doubt, at a level that is chosen afterwards."""

import math
from functools import cached_property

import attrs
import numpy as np

from labelsure._calibration.result import Assignment
from labelsure._calibration.shortage import warn_of_shortages
from labelsure._certify.answer_forms import RowAnswers, Selection
from labelsure._certify.form_rule import FormRule
from labelsure._certify.requirements import few_enough, has_wrong_labels
from labelsure._certify.row_scorers import LikeliestTags
from labelsure._certify.rule import AMONG_ACCEPTED
from labelsure._certify.selection.errors import SelectionErrors
from labelsure._certify.sentences import SELECTION_WORDS
from labelsure._data.numbers import read_level
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Promise, losses_by_label
from labelsure._estimators.table_form import SelectionTable, TableForm
from labelsure._estimators.thresholds import StratumThresholds
from labelsure._estimators.wording import Wording, confidence_phrase, share_kept
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.warning import warn
from labelsure._scoring.doubts import BestLabelsets
from labelsure._stats.ties import with_float32_margin
from labelsure._tables.shapes import Floats

# A batch in which the level allows fewer errors than this is small.
_ERRORS_IN_A_LARGE_BATCH = 5
_ACCEPTS_NOTHING = np.array([[-np.inf]])
_ACCEPTS_ANYTHING = np.array([[np.inf]])


@attrs.frozen(eq=False)
class Selections(FormRule[SelectionErrors]):
    """With the confidence, at most a share `level` of the accepted rows is wrong."""

    tolerance: int = 0
    confidence: float | None = None
    empty_only: bool = False
    best: BestLabelsets | None = None
    # A budget, which then sets the threshold. The level is the error that this leaves.
    review: float | None = None

    @cached_property
    def form(self) -> RowAnswers:
        scorer = LikeliestTags(self.tolerance, self.best, self.empty_only)
        return RowAnswers(self.label_names, scorer)

    @property
    def settings(self) -> dict[str, object]:
        return {"tolerance": self.tolerance, "empty_only": self.empty_only}

    @property
    def required(self) -> object:
        if self.review is None:
            return self.wording().statement
        return self.review, self.settings

    @property
    def spends_budget(self) -> bool:
        return self.review is not None

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> SelectionErrors:
        if self.best:
            self.best.scorer.verify(evidence, rows.Y)
            self.best.space.verify_shortcuts(rows.Y)
        cells, doubts = self.form.scored(evidence)
        # Lowered, so that a row which float32 makes look surer in service was counted here too.
        lowered_doubts = -with_float32_margin(-doubts, float32)
        return SelectionErrors.of(lowered_doubts, has_wrong_labels(cells, rows, self.tolerance))

    def pooled(self, calibrators: list[SelectionErrors]) -> SelectionErrors:
        doubts = np.concatenate([fold.doubts for fold in calibrators])
        is_wrong = np.concatenate([np.diff(fold.wrong) for fold in calibrators])
        return SelectionErrors.of(doubts, is_wrong)

    def thresholds_for(self, calibrator: SelectionErrors) -> StratumThresholds:
        level = read_level(self.level)
        alpha = 1 - (self.confidence or 0)
        if self.review is None:
            threshold = calibrator.threshold(level, alpha)
        else:
            threshold = calibrator.within_budget(self.review, alpha).threshold
        if threshold is not None and threshold > -np.inf:
            return StratumThresholds(np.array([[threshold]]))
        shortage = calibrator.shortage(level, self.confidence)
        return StratumThresholds(_ACCEPTS_NOTHING, [shortage] if shortage else [])

    def errors_at(self, calibrator: SelectionErrors, thresholds: Floats) -> tuple[float, float]:
        n_accepted = int(np.searchsorted(calibrator.doubts, thresholds.item(), side="right"))
        return calibrator.wrong[n_accepted], n_accepted

    def obstacle_to_export(self) -> str | None:
        return "Selection through a measure needs a search" if self.best else None

    def promises(self, answer: Selection, rows: Sample) -> list[Promise]:
        is_wrong = has_wrong_labels(answer.cells, rows, self.tolerance)
        losses = np.where(answer.selected, is_wrong, np.nan)
        share_accepted = float(answer.selected.mean())
        promise = Promise(
            losses,
            read_level(self.level),
            calibration_rows=lambda errors: share_accepted * errors.n_rows,
            confidence=self.confidence,
            is_binary=True,
            sizes_of_all=True,
            counted="accepted rows",
            by_label=lambda: (AMONG_ACCEPTED, losses_by_label(rows, losses)),
        )
        return [promise]

    def wording(self) -> Wording:
        level = read_level(self.level)
        if self.review is not None:
            # A budget's bound is stated in tenths of a percent, and rounding up keeps it true.
            level = math.ceil(1000 * level) / 1000
        return self._wording_of(
            f"{confidence_phrase(self.confidence)}, at least {share_kept(level)} of the "
            f"{self._accepted_rows} have {self._few_errors}."
        )

    def _wording_of(self, promise: str) -> Wording:
        tally = ""
        if self.tolerance:
            tally = (
                "Of the {n_alone:,} rows that skipped review, {n_lost:,.0f} had more wrong or "
                f"missing tags than the {self.tolerance} that the promise allows."
            )
        statement = f"{promise} The other rows go to a person."
        return attrs.evolve(SELECTION_WORDS, statement=statement, tally=tally, budget=self.review)

    @property
    def _accepted_rows(self) -> str:
        if self.empty_only:
            return "rows that are cleared as having no tag"
        return "rows that are accepted without review"

    @property
    def _few_errors(self) -> str:
        return few_enough("tag" if self.empty_only else "wrong or missing tag", self.tolerance)

    def table_form(self) -> TableForm:
        return SelectionTable(
            self.label_names,
            takes_new_labels=self.best is None,
            needs_whole_file=self.confidence is None,
        )


class BatchSelections(Selections):
    """With no confidence, the level holds on average over batches, and a row's fate depends on the
    rest of its batch.
    """

    def answer(self, evidence: Evidence, assignment: Assignment) -> Selection:
        level = read_level(self.level)
        rows = self.form.scored(evidence, assignment.withheld)
        selected = np.zeros(len(rows.doubts), dtype=bool)
        shortages = []
        for stratum, positions, errors in assignment:
            selected[positions] = errors.select_from_batch(rows.doubts[positions], level)
            shortage = None if selected[positions].any() else errors.shortage(level, None)
            if shortage:
                shortages.append((stratum, shortage))
        if shortages:
            warn_of_shortages(shortages)

        # The average counts a batch with nothing selected as free of errors.
        n_rows = np.bincount(assignment.index)
        n_selected = np.bincount(assignment.index, selected)
        is_small = level * n_rows < _ERRORS_IN_A_LARGE_BATCH
        has_few_selected = (n_selected > 0) & (level * n_selected < 1)
        if (is_small | has_few_selected).any():
            warn(
                "With confidence=None, the level holds on average over batches. This batch, or a "
                "stratum in it, is small or has few rows selected. Over many like it, the share of "
                f"wrong rows among all the selected can be well above {level:g}. Give larger "
                "batches, or set confidence=0.9, which judges each row by itself.",
                GuaranteeWarning,
            )
        return Selection.of(selected, rows)

    def thresholds_for(self, calibrator: SelectionErrors) -> StratumThresholds:
        """It has no threshold, but this says whether any row could be selected."""
        shortage = calibrator.shortage(read_level(self.level), None)
        if shortage:
            return StratumThresholds(_ACCEPTS_NOTHING, [shortage])
        return StratumThresholds(_ACCEPTS_ANYTHING)

    def thresholds_behind(self, answer: Selection, assignment: Assignment) -> Floats:
        """The largest doubt that was accepted in each stratum of this batch."""
        largest = np.full(len(assignment.strata), -np.inf)
        np.maximum.at(largest, assignment.index[answer.selected], answer.doubts[answer.selected])
        return largest[:, np.newaxis, np.newaxis]

    def obstacle_to_export(self) -> str:
        return "With confidence=None, it judges a batch as a whole"

    def wording(self) -> Wording:
        share = share_kept(self.level)
        return self._wording_of(
            f"Of a batch's {self._accepted_rows}, the share that have {self._few_errors} is at "
            f"least {share}, on average over batches. A batch with no such row counts as 100%, so "
            f"with small batches the share among all such rows can be well below {share}."
        )
