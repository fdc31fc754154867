"""Labels under risk control, as a kind of answer: with one threshold, or one for each label."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.bounds import rows_for_confidence
from labelsure._calibration.scores import rows_needed
from labelsure._calibration.splits import OUT_OF_FOLD_CURE
from labelsure._calibration.strata import Assignment, Summary, among
from labelsure._contracts.evidence import Evidence, proba_of
from labelsure._contracts.exceptions import GuaranteeError, GuaranteeWarning
from labelsure._estimators.deciding import decide, decide_alike
from labelsure._estimators.kind import Answer, AnswerKind, Promise
from labelsure._estimators.risk.label_risks import LabelPrecisions, LabelRecalls
from labelsure._estimators.risk.losses import RowLoss
from labelsure._estimators.risk.monotone import MonotoneCurve
from labelsure._estimators.risk.tested import TestedCurve
from labelsure._estimators.rules import LabelRule
from labelsure._estimators.table_form import TableForm
from labelsure._estimators.wording import Wording, label_counts, share_kept, sureness
from labelsure._inputs.ancestry import Ancestry
from labelsure._inputs.labels import read_answers
from labelsure._inputs.numbers import read_level, read_levels
from labelsure._inputs.rows import Rows
from labelsure._registry.kinds import LABEL_MEASURES
from labelsure._runtime.warning import warn
from labelsure._tables.cells import BeyondStoredError, as_sparse, may_be_dense, values_at, without
from labelsure._tables.shapes import Cells, Component, Data, Floats, Levels

_RECALL, _PRECISION = LABEL_MEASURES
_ON_ONE_LABEL: dict[str, list[list[float]]] = {
    _RECALL: [[np.nan, 1], [np.nan, 0]],
    _PRECISION: [[np.nan, np.nan], [1, 0]],
}
_LABELS_SHOWN = 20
_USUAL_CONFIDENCE = 0.9
_TALLY = (
    "The {n_rows:,} rows have {n_true:,} true labels. The model found {n_found:,} of those, and "
    "gave {n_added:,} wrong ones."
)
_BINARY_TALLY = " Of the {n_counted:,} rows that count, {n_lost:,.0f} fell short."


class UnreachedLevelWarning(GuaranteeWarning):
    """No threshold keeps the level, so the answer is the safe one."""


@attrs.frozen(eq=False)
class ControlledLabels(AnswerKind):
    risk: Component
    guarantee: str | None
    confidence: float | None
    ancestry: Ancestry | None

    @cached_property
    def loss(self) -> RowLoss:
        return RowLoss.make(self.risk, self.label_names)

    @property
    def settings(self) -> dict[str, object]:
        is_asked = self.guarantee == "pac" or self.confidence is not None
        is_chosen = is_asked and self.loss.is_monotone
        return {"risk": self.risk} | ({"guarantee": "pac"} if is_chosen else {})

    def verify(self) -> None:
        self.loss.verify_claim()
        self.loss.verify_fast_paths()
        self._confidence(self.loss.is_monotone)

    def _confidence(self, is_monotone: bool) -> float | None:
        """None for a guarantee in expectation."""
        if self.guarantee == "expected" and not is_monotone:
            raise ValueError(
                f'{self.loss} is not monotone, so guarantee="expected" cannot be given: that '
                'needs a loss that moves only one way as labels are added. Use "pac", which holds '
                "with a set confidence."
            )
        if self.guarantee == "expected" and self.confidence:
            raise ValueError(
                f'confidence={self.confidence} cannot go with guarantee="expected", which holds '
                "only on average. Leave one of them out."
            )
        is_pac = not is_monotone or self.guarantee == "pac"
        return self.confidence or (_USUAL_CONFIDENCE if is_pac else None)

    @abstractmethod
    def thresholds(self, assignment: Assignment, significance: Levels) -> Floats:
        """(strata, d) or (strata, 1)."""

    def answer(self, evidence: Evidence, assignment: Assignment, significance: Levels) -> Answer:
        proba, thresholds = proba_of(evidence), self.thresholds(assignment, significance)
        if sparse.issparse(proba) and thresholds.min() <= 0:
            message = self._beyond_stored(assignment, thresholds)
            if not may_be_dense(proba):
                raise BeyondStoredError(message)
            warn(message, GuaranteeWarning)
        choose = np.maximum if assignment.calibrators[0].safe_threshold > 0 else np.minimum
        index, [thresholds] = assignment.safest(choose, thresholds)
        return decide(np.greater_equal, proba, index, thresholds)

    def rule(self, assignment: Assignment, significance: Levels) -> LabelRule:
        is_higher_safer = (first := assignment.calibrators[0]).safe_threshold > 0
        mended = self.ancestry if isinstance(self, LabelRisks) else None
        is_above_ties = is_higher_safer and isinstance(first, MonotoneCurve)
        thresholds = self.thresholds(assignment, significance)
        return LabelRule(thresholds, is_higher_safer, mended, is_above_ties)

    @abstractmethod
    def _beyond_stored(self, assignment: Assignment, thresholds: Floats) -> str: ...

    def is_idle(self, assignment: Assignment, significance: Levels) -> bool:
        thresholds = self.thresholds(assignment, significance)
        return bool((thresholds <= 0).all() or (thresholds > 1).all())

    def table(self, assignment: Assignment, significance: Levels) -> dict[str, Cells]:
        return {"threshold": self.thresholds(assignment, significance)}

    def counts(self, answer: Cells, rows: Rows) -> dict[str, int]:
        return label_counts(answer > 0, None, rows)


class RowRisk(ControlledLabels):
    @property
    def measure(self) -> str:
        return str(getattr(self.loss.component, "measure", "score (1 - loss)"))

    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> Answer:
        tables = proba_of(evidence), rows.Y, rows.unknown
        if self.loss.is_monotone:
            return MonotoneCurve.of(self.loss, *tables, float32, bool(self._confidence(True)))
        return TestedCurve.of(self.loss, *tables)

    def thresholds(self, assignment: Assignment, significance: Levels) -> Floats:
        level, curves = read_level(significance), assignment.calibrators
        confidence = self._confidence(isinstance(curves[0], MonotoneCurve))
        found = [curve.threshold(level, confidence) for curve in curves]
        parts = zip(assignment.strata, curves, found, strict=True)
        if failed := {name: curve for name, curve, threshold in parts if threshold is None}:
            message = self._unreached(level, confidence, failed)
            if not self.loss.has_safe_answer and failed.keys() != {"unknown"}:
                raise GuaranteeError(
                    f"{message} No answer is safe for this loss, so raise significance, or "
                    "calibrate on more rows."
                )
            safe = "No" if curves[0].safe_threshold > 0 else "Every"
            warn(f"{message} {safe} label is predicted.", UnreachedLevelWarning)
        return np.array([[curves[0].safe_threshold if t is None else t] for t in found])

    def _unreached(
        self, level: float, confidence: float | None, failed: dict[str | None, Summary]
    ) -> str:
        needed = rows_for_confidence(level, 1 - confidence) if confidence else rows_needed(level)
        first = next(iter(failed.values()))
        return (
            f"No threshold reaches a {self.measure} of {1 - level:g}"
            + (f" with confidence {confidence:g}" if confidence else "")
            + f", which needs {needed} calibration rows that count, at the very least: there are "
            + among({name: curve.n_rows for name, curve in failed.items()})
            + (f", and they reach {1 - first.least_loss:.3f}" if 0 < first.least_loss < 1 else "")
            + "."
            + (f" {OUT_OF_FOLD_CURE}" if first.n_rows < needed else "")
        )

    def _beyond_stored(self, assignment: Assignment, thresholds: Floats) -> str:
        curve = assignment.calibrators[lowest := int(thresholds.argmin())]
        rows = among({assignment.strata[lowest]: curve.n_rows})
        return (
            "This level needs every label, even those with no score. The stored scores allow a "
            f"{self.measure} of at most {1 - curve.least_loss:.3f} on the calibration rows, which "
            f"number {rows}. Raise significance, or keep more scores per row."
        )

    def is_nested(self) -> bool:
        return self.loss.is_monotone

    def obstacle_to_control(self) -> str | None:
        if not self.loss.is_monotone:
            return "its loss is not monotone"
        return None if self.loss.has_safe_answer else "no answer brings its loss to 0"

    def read_answer(self, answer: Data) -> Cells:
        return read_answers(answer, self.label_names, (0, 1))

    def extreme(self, evidence: Evidence, assignment: Assignment, is_safe: bool) -> Answer:
        threshold = assignment.calibrators[0].safe_threshold * (1 if is_safe else -1)
        return decide_alike(np.greater_equal, proba_of(evidence), threshold)

    def promises(self, answer: Answer, rows: Rows, significance: Levels) -> list[Promise]:
        losses = self.loss.of(answer, rows.Y, rows.unknown)
        share = 1 if self.loss.is_monotone else float(np.mean(losses == losses))
        own = LABEL_MEASURES[self.loss.rises]
        promise = Promise(
            losses,
            read_level(significance),
            calibration_rows=lambda curve: share * curve.n_rows,
            confidence=self._confidence(self.loss.is_monotone),
            is_binary=self.loss.is_binary,
            by_label=lambda: (f"own {own}", _label_losses(own, answer, rows)),
        )
        return [promise]

    def wording(self, significance: Levels) -> Wording:
        meaning, own = getattr(self.loss.component, "meaning", ""), LABEL_MEASURES[self.loss.rises]
        statement = (
            f"{sureness(self._confidence(self.loss.is_monotone))}, the {self.measure} of the "
            f"predicted labels is at least {share_kept(significance)}. {meaning or ''}"
        )
        cure = f'RiskController(risk="{own}", per_label=True) keeps the {own} of each label'
        tally = _TALLY + _BINARY_TALLY * self.loss.is_binary
        return Wording(statement.rstrip(), self.measure, meaning="", label_cure=cure, tally=tally)

    def table_form(self) -> TableForm:
        return TableForm(self.label_names, hasattr(self.loss.component, "from_counts"))


class LabelRisks(ControlledLabels):
    @cached_property
    def measure(self) -> str:
        for name, table in _ON_ONE_LABEL.items():
            if np.array_equal(self.loss.on_one_label(), table, equal_nan=True):
                return name
        raise ValueError(
            f"per_label=True controls each label's own {_RECALL} or {_PRECISION}. {self.loss} is "
            "neither on a single label. Use one of those two, or per_label=False."
        )

    @property
    def settings(self) -> dict[str, object]:
        return {"risk": self.risk, "per_label": True}

    def is_nested(self) -> bool:
        return self.measure == _RECALL

    def verify(self) -> None:
        self._confidence(self.measure == _RECALL)

    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> Answer:
        if self.measure == _RECALL:
            return LabelRecalls.of(proba_of(evidence), rows.Y, float32)
        return LabelPrecisions.of(proba_of(evidence), rows.Y, rows.unknown)

    def thresholds(self, assignment: Assignment, significance: Levels) -> Floats:
        levels, first = read_levels(significance, self.label_names), assignment.calibrators[0]
        confidence = self._confidence(isinstance(first, LabelRecalls))
        if self.ancestry and not isinstance(first, LabelRecalls):
            each = (own.rising(levels, confidence, self.ancestry) for own in assignment.calibrators)
        else:
            each = (own.thresholds(levels, confidence) for own in assignment.calibrators)
        found = np.array(list(each))
        if len(short := np.argwhere(np.isnan(found))):
            counts = {i: assignment.calibrators[i].counts for i in short[:_LABELS_SHOWN, 0]}
            listed = ", ".join(
                f"{self.label_names[label]!r}"
                + ("" if assignment.strata[i] is None else f" in stratum {assignment.strata[i]!r}")
                + f" ({counts[i][label]})"
                for i, label in short[:_LABELS_SHOWN]
            )
            warn(
                f"The calibration rows cannot show the promised {self.measure} of {len(short):,} "
                f"labels, so those are {'never' if first.safe_threshold > 0 else 'always'} "
                f"predicted. Each is listed with its number of positive rows: {listed}"
                + (
                    ", and more: their thresholds() are infinite."
                    if len(short) > _LABELS_SHOWN
                    else "."
                )
                + f" {OUT_OF_FOLD_CURE}",
                GuaranteeWarning,
            )
        return np.where(np.isnan(found), first.safe_threshold, found)

    def answer(self, evidence: Evidence, assignment: Assignment, significance: Levels) -> Answer:
        labels = super().answer(evidence, assignment, significance)
        # To add a label never lowers its recall. For precision, there is none to add.
        return self.ancestry.lifted(labels) if self.ancestry else labels

    def table(self, assignment: Assignment, significance: Levels) -> dict[str, Cells]:
        table = super().table(assignment, significance)
        if self.ancestry and self.measure == _RECALL:
            table["then"] = np.array("the ancestors of each predicted label are added")
        return table

    def _beyond_stored(self, assignment: Assignment, thresholds: Floats) -> str:
        return (
            f"To keep their recall, {(thresholds <= 0).any(axis=0).sum():,} labels must be "
            "predicted even where they have no score. With sparse scores, use per_label=False."
        )

    def promises(self, answer: Answer, rows: Rows, significance: Levels) -> Iterator[Promise]:
        levels = read_levels(significance, self.label_names)
        cells = _label_losses(self.measure, answer, rows).tocsc()
        confidence = self._confidence(self.measure == _RECALL)

        def promise(label: int) -> Promise:
            span, losses = slice(*cells.indptr[label : label + 2]), np.full(rows.n_rows, np.nan)
            losses[cells.indices[span]] = cells.data[span] - 1
            return Promise(
                losses,
                levels.item(label),
                by_rank=confidence is None,
                calibration_rows=lambda own: own.counts[label],
                about=self.label_names[label],
                confidence=confidence,
                is_binary=True,
            )

        return map(promise, np.flatnonzero(np.diff(cells.indptr)).tolist())

    def wording(self, significance: Levels) -> Wording:
        kept = share_kept(read_levels(significance, self.label_names))
        meaning = "have it get it" if self.measure == _RECALL else "get it have it"
        statement = (
            f"{sureness(self._confidence(self.measure == _RECALL))}, for each label taken alone, "
            f"at least {kept} of the rows that {meaning}: its {self.measure}."
        )
        return Wording(statement, self.measure, meaning="", tally=_TALLY)


def _label_losses(measure: str, answer: Answer, rows: Rows) -> Answer:
    """Sparse: 1 + the loss in each cell that counts toward its label's recall or precision."""
    counted, other = rows.Y, answer
    if measure == _PRECISION:
        counted, other = without(answer > 0, rows.unknown), rows.Y
    cells = as_sparse(counted).astype(np.float64)
    cells.data = 2.0 - values_at(other, cells)
    return cells
