"""Selection, as a kind of answer."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import attrs
import numpy as np
import pandas as pd

from labelsure._calibration.scores import with_float32_margin
from labelsure._calibration.strata import Assignment
from labelsure._contracts.evidence import Evidence, proba_of
from labelsure._contracts.exceptions import GuaranteeWarning
from labelsure._estimators.kind import Answer, AnswerKind, Promise, Sizes, losses_by_label
from labelsure._estimators.label_estimator import likelier_labels
from labelsure._estimators.rules import SelectionRule
from labelsure._estimators.selection.doubts import BestLabelsets, independent_doubts
from labelsure._estimators.selection.errors import SelectionErrors
from labelsure._estimators.table_form import TableForm, beside, own_column
from labelsure._estimators.wording import Wording, percents, sureness
from labelsure._inputs.numbers import read_level
from labelsure._inputs.rows import Rows
from labelsure._runtime.warning import warn
from labelsure._tables.cells import in_blocks, without
from labelsure._tables.shapes import Bools, Cells, Floats, Levels

MOST_DOUBT = 1e30  # It stands for infinity, which JSON lacks.
_STRATA_SHOWN = 5
_ERRORS_IN_A_LARGE_BATCH = 5


class Selection(NamedTuple):
    """`cells` has the labels or, where those are the likelier ones, still their probabilities."""

    selected: Bools
    doubts: Floats
    cells: Cells

    @property
    def labels(self) -> Cells:
        return likelier_labels(self.cells)


@attrs.frozen(eq=False)
class Selections(AnswerKind):
    tolerance: int
    confidence: float | None
    empty_only: bool
    best: BestLabelsets | None
    budget: tuple[float, float] | None = None  # A share to review, and the level that it keeps.

    @property
    def settings(self) -> dict[str, object]:
        return {"tolerance": self.tolerance, "empty_only": self.empty_only}

    def judged(self, evidence: Evidence) -> tuple[Cells, Floats]:
        """The `cells` of a selection, and each row's doubt."""
        if self.best:
            cells, doubts = self.best.with_doubts(evidence, self.tolerance)
        else:
            cells = proba_of(evidence)
            doubts = in_blocks(lambda block: independent_doubts(block, self.tolerance), cells)
        if self.empty_only:
            doubts[np.asarray((cells > 0.5).sum(axis=1)) > 0] = np.inf
        return cells, doubts

    def _is_wrong(self, proba: Cells, rows: Rows) -> Bools:
        def of_block(p: Cells, y: Cells, unknown: Cells) -> Answer:
            return (without(p > 0.5, unknown) != y).sum(axis=1) > self.tolerance

        return np.asarray(in_blocks(of_block, proba, rows.Y, rows.unknown))

    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> SelectionErrors:
        if self.best:
            self.best.scorer.verify(evidence, rows.Y)
            self.best.space.verify_shortcuts(rows.Y)
        cells, own = self.judged(evidence)
        return SelectionErrors.of(-with_float32_margin(-own, float32), self._is_wrong(cells, rows))

    def pooled(self, calibrators: list[SelectionErrors]) -> SelectionErrors:
        doubts = np.concatenate([own.doubts for own in calibrators])
        return SelectionErrors.of(doubts, np.hstack([np.diff(own.wrong) for own in calibrators]))

    def threshold(self, errors: SelectionErrors, level: float) -> float | None:
        """The largest doubt that is selected, or None. It needs a confidence."""
        confidence = cast(float, self.confidence)
        if self.budget and level == self.budget[1]:
            threshold = errors.within_budget(self.budget[0], 1 - confidence)[0]
            return None if threshold == -np.inf else threshold
        return errors.threshold(level, confidence)

    def answer(self, evidence: Evidence, assignment: Assignment, significance: Levels) -> Answer:
        level, (cells, own) = read_level(significance), self.judged(evidence)
        if assignment.blank is not None:
            own[assignment.blank] = np.inf
        selected, reasons = np.zeros(len(own), dtype=bool), list[str]()
        for stratum, rows, errors in assignment:
            if self.confidence is None:
                selected[rows] = errors.select_from_batch(own[rows], level)
                if selected[rows].any():
                    continue
            elif (threshold := self.threshold(errors, level)) is not None:
                selected[rows] = own[rows] <= threshold
                continue
            if self.confidence and len(reasons) >= _STRATA_SHOWN:
                reasons.append("")  # It is only counted.
            elif reason := errors.obstacle(level, self.confidence):
                where = "" if stratum is None else f" in stratum {stratum!r}"
                reasons.append(f"No row can be selected{where} at significance={level}: {reason}.")
        if reasons:
            more = len(reasons) - _STRATA_SHOWN
            ending = f" Nor can one in {more} more strata." if more > 0 else ""
            warn(" ".join(reasons[:_STRATA_SHOWN]) + ending, GuaranteeWarning)
        if self.confidence is None:
            _warn_of_small_batches(selected, assignment, level)
        return Selection(selected, np.clip(own, -MOST_DOUBT, MOST_DOUBT), cells)

    def is_idle(self, assignment: Assignment, significance: Levels) -> bool:
        level, each = read_level(significance), assignment.calibrators
        if self.confidence is None:
            is_idle = all(own.obstacle(level, None) for own in each)
        else:
            is_idle = all(self.threshold(own, level) is None for own in each)
        if is_idle:
            reason = max(each, key=lambda own: own.n_rows).obstacle(level, self.confidence)
            warn(f"No row can be selected: {reason}.", GuaranteeWarning)
        return is_idle

    def rule(self, assignment: Assignment, significance: Levels) -> SelectionRule:
        if self.best:
            raise ValueError("Selection through a measure cannot be exported: it needs a search.")
        if self.confidence is None:
            raise ValueError("confidence=None cannot be exported: it judges a batch as a whole.")
        found = (self.threshold(own, read_level(significance)) for own in assignment.calibrators)
        largest = np.array([-np.inf if own is None else own for own in found])
        if (n_without := int(np.isneginf(largest).sum())) > 0:
            where = f" in {n_without:,} of its {len(largest):,} strata" * (len(largest) > 1)
            warn(
                f"At significance={significance}, this model selects no row{where}. Its select "
                "says why.",
                GuaranteeWarning,
            )
        return SelectionRule(largest, self.tolerance, self.empty_only)

    def promises(self, answer: Selection, rows: Rows, significance: Levels) -> list[Promise]:
        losses = np.where(answer.selected, self._is_wrong(answer.cells, rows), np.nan)
        share = float(answer.selected.mean())
        measure = "accuracy among the accepted rows that have it"
        promise = Promise(
            losses,
            read_level(significance),
            calibration_rows=lambda errors: share * errors.n_rows,
            confidence=self.confidence,
            is_binary=True,
            sizes_of_all=True,
            by_label=lambda: (measure, losses_by_label(rows, losses)),
        )
        return [promise]

    def sizes(self, answer: Selection) -> Sizes:
        return Sizes.exactly(1 - answer.selected)

    def wording(self, significance: Levels) -> Wording:
        errors = "label" if self.empty_only else "wrong label"
        errors = (
            f"more than {self.tolerance} {errors}" + "s" * (self.tolerance > 1)
            if self.tolerance
            else f"any {errors}"
        )
        rows = "cleared as having no label" if self.empty_only else "accepted without review"
        share = percents(significance)
        if self.budget and significance == self.budget[1]:
            share = percents(math.ceil(1000 * self.budget[1]) / 1000)
        statement = (
            f"{sureness(self.confidence)}, at most {share} of the rows that are {rows} have "
            f"{errors}."
            if self.confidence
            else f"Of a batch's rows that are {rows}, the share that have {errors} is at most "
            f"{share}, on average over batches. A batch with no such row counts as 0%, so with "
            f"small batches the share among all such rows can be well above {share}."
        )
        return Wording(
            f"{statement} The other rows go to a person.",
            measure="accuracy",
            meaning="Accuracy is the share of the accepted rows that are right in that sense.",
            task="It accepts the labels of some rows as they are, and sends the rest to a person.",
            unit="reviews",
            size_title="sent to review",
            size_format="{:.0%}",
            tally="Of {n_rows:,} rows, {n_counted:,} skipped review, and {n_lost:,.0f} of those "
            "were wrong.",
            cost="{n_filled:,} of the {n_rows:,} rows ({filled_share:.1%}) need a review.",
        )

    def table_form(self) -> TableForm:
        return SelectionTable(self.label_names, self.best is None, self.confidence is None)


def _warn_of_small_batches(selected: Bools, assignment: Assignment, level: float) -> None:
    """The average counts a batch with nothing selected as free of errors."""
    sizes, counts = np.bincount(assignment.index), np.bincount(assignment.index, selected)
    is_small = (level * sizes < _ERRORS_IN_A_LARGE_BATCH) | ((counts > 0) & (level * counts < 1))
    if is_small.any():
        warn(
            "With confidence=None, the level holds on average over batches. This batch, or a "
            "stratum in it, is small or has few rows selected. Over many like it, the share of "
            f"wrong rows among all the selected can be well above {level:g}. Give larger batches, "
            "or set confidence=0.9, which judges each row by itself.",
            GuaranteeWarning,
        )


class SelectionTable(TableForm):
    def frame(self, answer: Selection) -> pd.DataFrame:
        frame = TableForm(self.label_names).frame(answer.labels)
        return beside(frame, selected=answer.selected, doubt=answer.doubts)

    def header(self, answer: Selection) -> list[str]:
        header = super().header(answer.cells)
        return [own_column("selected", header), *header]

    def lines(self, answer: Selection) -> Iterator[Sequence[Sequence[object]]]:
        rows = zip(answer.selected.tolist(), super().lines(answer.labels), strict=True)
        return ([[int(selected), *line] for line in lines] for selected, lines in rows)

    def records(self, answer: Selection) -> Iterator[dict[str, object]]:
        rows = zip(answer.selected.tolist(), super().records(answer.labels), strict=True)
        return ({"selected": selected} | record for selected, record in rows)
