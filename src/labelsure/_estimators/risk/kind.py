"""Labels under risk control, as a kind of answer: with one threshold, or one for each label."""

import hashlib
import inspect
import re
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from numbers import Number
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.bounds import rows_for_confidence
from labelsure._calibration.scores import rows_needed
from labelsure._calibration.strata import Assignment, among
from labelsure._contracts.evidence import Evidence, proba_of
from labelsure._contracts.exceptions import GuaranteeWarning
from labelsure._estimators.deciding import decide, decide_stored
from labelsure._estimators.kind import AnswerKind, Promise, percent, share_kept
from labelsure._estimators.risk.label_risks import LabelPrecisions, LabelRecalls
from labelsure._estimators.risk.losses import RowLoss
from labelsure._estimators.risk.monotone import MonotoneCurve
from labelsure._estimators.risk.tested import TestedCurve
from labelsure._inputs.numbers import read_level, read_levels
from labelsure._inputs.rows import Rows
from labelsure._registry.components import parameters_of
from labelsure._registry.kinds import LABEL_MEASURES
from labelsure._runtime.warning import warn
from labelsure._tables.cells import BeyondStoredError, as_sparse, may_be_dense, values_at, without
from labelsure._tables.shapes import Floats

_RECALL, _PRECISION = LABEL_MEASURES
_ON_ONE_LABEL: dict[str, Any] = {
    _RECALL: [[np.nan, 1], [np.nan, 0]],
    _PRECISION: [[np.nan, np.nan], [1, 0]],
}
_LABELS_SHOWN = 20


@attrs.frozen(eq=False)
class ControlledLabels(AnswerKind):
    risk: Any
    guarantee: str | None
    confidence: float

    meaning = ""  # The statement says it.

    @cached_property
    def loss(self) -> RowLoss:
        return RowLoss.make(self.risk, self.label_names)

    @property
    def settings(self) -> dict[str, Any]:
        settings = {"risk": self.risk if isinstance(self.risk, str) else _described(self.risk)}
        return settings | ({"guarantee": "pac"} if self.guarantee == "pac" else {})

    def verify(self) -> None:
        self.loss.verify_claim()
        self.loss.verify_fast_paths()
        self._require_provable(self.loss.is_monotone)

    def _require_provable(self, is_monotone: bool) -> None:
        if self.guarantee == "expected" and not is_monotone:
            raise ValueError(
                f'{self.loss} is not monotone, so guarantee="expected" cannot be given. Use "pac".'
            )

    def _confidence(self, is_monotone: bool) -> float | None:
        """None for a guarantee in expectation."""
        self._require_provable(is_monotone)
        return None if is_monotone and self.guarantee != "pac" else self.confidence

    @abstractmethod
    def thresholds(self, assignment: Assignment[Any], significance: Any) -> Floats:
        """(strata, d) or (strata, 1)."""

    def answer(self, evidence: Evidence, assignment: Assignment[Any], significance: Any) -> Any:
        proba, thresholds = proba_of(evidence), self.thresholds(assignment, significance)
        if sparse.issparse(proba) and thresholds.min() <= 0:
            message = self._beyond_stored(assignment, thresholds)
            if not may_be_dense(proba):
                raise BeyondStoredError(message)
            warn(message, GuaranteeWarning)
        return decide(np.greater_equal, proba, assignment.index, thresholds)

    @abstractmethod
    def _beyond_stored(self, assignment: Assignment[Any], thresholds: Floats) -> str: ...

    def table(self, assignment: Assignment[Any], significance: Any) -> dict[str, Any]:
        return {"threshold": self.thresholds(assignment, significance)}

    def _sureness(self, is_monotone: bool) -> str:
        confidence = self._confidence(is_monotone)
        return f"With {percent(confidence)} confidence" if confidence else "On average"


class RowRisk(ControlledLabels):
    @property
    def measure(self) -> str:  # type: ignore[override]
        return str(getattr(self.loss.component, "measure", "score (1 - loss)"))

    @property
    def label_cure(self) -> str:  # type: ignore[override]
        own = LABEL_MEASURES[self.loss.rises]
        return f'RiskController(risk="{own}", per_label=True) keeps the {own} of each label'

    @property
    def treats_labels_alike(self) -> bool:  # type: ignore[override]
        return hasattr(self.loss.component, "from_counts")

    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> Any:
        tables, by_row = (proba_of(evidence), rows.Y, rows.unknown), self.guarantee == "pac"
        if self.loss.is_monotone:
            return MonotoneCurve.of(self.loss, *tables, float32, by_row)
        return TestedCurve.of(self.loss, *tables, by_row)

    def thresholds(self, assignment: Assignment[Any], significance: Any) -> Floats:
        level, curves = read_level(significance), assignment.calibrators
        confidence = self._confidence(isinstance(curves[0], MonotoneCurve))
        found = [curve.threshold(level, confidence) for curve in curves]
        parts = zip(assignment.strata, curves, found, strict=True)
        if failed := {name: curve for name, curve, threshold in parts if threshold is None}:
            warn(self._unreached(level, confidence, failed), GuaranteeWarning)
        return np.array([[curves[0].safe_threshold if t is None else t] for t in found])

    def _unreached(self, level: float, confidence: float | None, failed: dict[Any, Any]) -> str:
        needed = rows_for_confidence(level, 1 - confidence) if confidence else rows_needed(level)
        first = next(iter(failed.values()))
        return (
            f"No threshold reaches a {self.measure} of {1 - level:g}"
            + (f" with confidence {confidence:g}" if confidence else "")
            + f", which needs {needed} calibration rows that count, at the very least: there are "
            + among({name: curve.n_rows for name, curve in failed.items()})
            + (f", and they reach {1 - first.least_loss:.3f}" if 0 < first.least_loss < 1 else "")
            + f". {'No' if first.safe_threshold > 0 else 'Every'} label is predicted."
        )

    def _beyond_stored(self, assignment: Assignment[Any], thresholds: Floats) -> str:
        curve = assignment.calibrators[lowest := int(thresholds.argmin())]
        rows = among({assignment.strata[lowest]: curve.n_rows})
        return (
            "This level needs every label, even those with no score. The stored scores allow a "
            f"{self.measure} of at most {1 - curve.least_loss:.3f} on the calibration rows, which "
            f"number {rows}. Raise significance, or keep more scores per row."
        )

    def obstacle_to_control(self) -> str | None:
        if not self.loss.is_monotone:
            return "its loss is not monotone"
        return None if self.loss.has_safe_answer else "no answer brings its loss to 0"

    def extreme(self, evidence: Evidence, assignment: Assignment[Any], is_safe: bool) -> Any:
        threshold = assignment.calibrators[0].safe_threshold * (1 if is_safe else -1)
        return decide_stored(np.greater_equal, proba_of(evidence), threshold)

    def promises(self, answer: Any, rows: Rows, significance: float) -> list[Promise]:
        losses = self.loss.of(answer, rows.Y, rows.unknown)
        share = 1 if self.loss.is_monotone else float(np.mean(losses == losses))
        return [Promise(losses, significance, False, lambda curve: share * curve.n_rows)]

    def by_label(self, answer: Any, rows: Rows, losses: Floats) -> tuple[str, Any]:
        own = LABEL_MEASURES[self.loss.rises]
        return f"own {own}", _label_losses(own, answer, rows)

    def statement(self, significance: float) -> str:
        meaning = getattr(self.loss.component, "meaning", None)
        return (
            f"{self._sureness(self.loss.is_monotone)}, the {self.measure} of the predicted labels "
            f"is at least {share_kept(significance)}." + (f" {meaning}" if meaning else "")
        )


class LabelRisks(ControlledLabels):
    @cached_property
    def measure(self) -> str:  # type: ignore[override]
        for name, table in _ON_ONE_LABEL.items():
            if np.array_equal(self.loss.on_one_label(), table, equal_nan=True):
                return name
        raise ValueError(
            f"per_label=True controls each label's own {_RECALL} or {_PRECISION}. {self.loss} is "
            "neither on a single label."
        )

    @property
    def settings(self) -> dict[str, Any]:
        return {"risk": super().settings["risk"], "per_label": True}

    def verify(self) -> None:
        self._require_provable(self.measure == _RECALL)

    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> Any:
        if self.measure == _RECALL:
            return LabelRecalls.of(proba_of(evidence), rows.Y, float32)
        return LabelPrecisions.of(proba_of(evidence), rows.Y, rows.unknown)

    def thresholds(self, assignment: Assignment[Any], significance: Any) -> Floats:
        levels, first = read_levels(significance, self.label_names), assignment.calibrators[0]
        confidence = self._confidence(isinstance(first, LabelRecalls))
        found = np.array([own.thresholds(levels, confidence) for own in assignment.calibrators])
        if len(short := np.argwhere(np.isnan(found))):
            counts = {i: assignment.calibrators[i].counts for i in short[:_LABELS_SHOWN, 0]}
            listed = ", ".join(
                f"{self.label_names[label]!r}"
                + ("" if assignment.strata[i] is None else f" in stratum {assignment.strata[i]!r}")
                + f" ({counts[i][label]})"
                for i, label in short[:_LABELS_SHOWN]
            )
            warn(
                f"The calibration rows cannot show the {self.measure} of {len(short):,} labels, so "
                f"those are {'never' if first.safe_threshold > 0 else 'always'} predicted. With "
                f"their positives: {listed}"
                + (
                    ", and more: their thresholds() are infinite."
                    if len(short) > _LABELS_SHOWN
                    else "."
                ),
                GuaranteeWarning,
            )
        return np.where(np.isnan(found), first.safe_threshold, found)

    def _beyond_stored(self, assignment: Assignment[Any], thresholds: Floats) -> str:
        return (
            f"To keep their recall, {(thresholds <= 0).any(axis=0).sum():,} labels must be "
            "predicted even where they have no score. With sparse scores, use per_label=False."
        )

    def promises(self, answer: Any, rows: Rows, significance: Any) -> Iterator[Promise]:
        levels = read_levels(significance, self.label_names)
        cells = _label_losses(self.measure, answer, rows).tocsc()
        is_exact = self.measure == _RECALL and self.guarantee != "pac"

        def promise(label: int) -> Promise:
            span, losses = slice(*cells.indptr[label : label + 2]), np.full(rows.n_rows, np.nan)
            losses[cells.indices[span]] = cells.data[span] - 1
            share = (span.stop - span.start) / rows.n_rows

            def counted(own: Any) -> float:
                return float(own.counts[label] if is_exact else share * own.n_rows)

            return Promise(losses, levels.item(label), is_exact, counted, self.label_names[label])

        return map(promise, np.flatnonzero(np.diff(cells.indptr)).tolist())

    def statement(self, significance: Any) -> str:
        kept = share_kept(read_levels(significance, self.label_names))
        meaning = "have it get it" if self.measure == _RECALL else "get it have it"
        return (
            f"{self._sureness(self.measure == _RECALL)}, for each label taken alone, at least "
            f"{kept} of the rows that {meaning}: its {self.measure}."
        )


def _label_losses(measure: str, answer: Any, rows: Rows) -> Any:
    """Sparse: 1 + the loss in each cell that counts toward its label's recall or precision."""
    counted, other = rows.Y, answer
    if measure == _PRECISION:
        counted, other = without(answer > 0, rows.unknown), rows.Y
    cells = as_sparse(counted).astype(np.float64)
    cells.data = 2.0 - values_at(other, cells)
    return cells


def _described(thing: Any, depth: int = 3) -> str:
    """The same after cloning, pickling or saving, and different once a parameter is."""
    if inspect.isfunction(thing):
        held = [*(thing.__defaults__ or ()), *inspect.getclosurevars(thing).nonlocals.values()]
        fixed = [value for value in held if isinstance(value, Number | str | tuple | np.ndarray)]
        code = thing.__code__.co_code, thing.__code__.co_consts, thing.__code__.co_names
        return f"{thing.__qualname__} {_described([*code, *fixed], 0)}"
    if (hasattr(thing, "loss") or callable(thing)) and depth and not isinstance(thing, partial):
        parts = (f"{k}={_described(v, depth - 1)}" for k, v in parameters_of(thing).items())
        return f"{type(thing).__name__}({', '.join(parts)})"
    if hasattr(thing, "items"):
        thing = {str(key): np.asarray(value).tolist() for key, value in thing.items()}
    elif isinstance(thing, np.ndarray | list | tuple):
        thing = list(map(str, thing.ravel() if isinstance(thing, np.ndarray) else thing))
    text = re.sub(r" at 0x\w+", "", str(thing))
    return text if len(text) < 80 else hashlib.sha256(text.encode()).hexdigest()[:12]
