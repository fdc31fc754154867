"""Labels under risk control: with one threshold, or one for each label.

A label is predicted if its probability reaches the threshold, so a limit is minus the threshold.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.result import Assignment, Summary, among
from labelsure._calibration.shortage import SHORTAGES_SHOWN, Shortage
from labelsure._conformal.risk.calibrators import (
    LabelPrecisions,
    LabelRecalls,
    MonotoneCurve,
    TestedCurve,
)
from labelsure._data.ancestry import Ancestry
from labelsure._data.gaps import warn_of_blank_rows
from labelsure._data.numbers import read_level, read_levels
from labelsure._data.sample import Sample
from labelsure._estimators.rule import PRECISION, RECALL, Handling, Promise
from labelsure._estimators.table_form import TableForm
from labelsure._estimators.thresholds import (
    StratumThresholds,
    ThresholdRule,
    beyond_stored,
    compare,
)
from labelsure._estimators.wording import Wording, share_kept, sureness, tag_tally
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._plugins.kinds import LABEL_MEASURES
from labelsure._runtime.graph import Graph
from labelsure._scoring.losses import RowLoss
from labelsure._stats.curves import rows_for_confidence
from labelsure._stats.ranks import rows_needed
from labelsure._tables.shapes import Bools, Cells, Component, Floats, Ints

_ON_ONE_LABEL: dict[str, list[list[float]]] = {
    RECALL: [[np.nan, 1], [np.nan, 0]],
    PRECISION: [[np.nan, np.nan], [1, 0]],
}
_USUAL_CONFIDENCE = 0.9
_TALLY = tag_tally("found")
_BINARY_TALLY = " Of the {n_counted:,} rows that count, {n_lost:,.0f} fell short."


@attrs.frozen(eq=False)
class ControlledLabels(ThresholdRule):
    risk: Component
    guarantee: str | None
    asked_confidence: float | None
    ancestry: Ancestry | None  # If the ancestors of each predicted label are added.

    @cached_property
    def loss(self) -> RowLoss:
        return RowLoss.make(self.risk, self.label_names)

    @cached_property
    def confidence(self) -> float | None:
        """None for a guarantee in expectation."""
        if self.guarantee == "expected" and not self.is_nested:
            raise ValueError(
                f'{self.loss} is not monotone, so guarantee="expected" cannot be given: that '
                'needs a loss that moves only one way as labels are added. Use "pac", which holds '
                "with a set confidence."
            )
        if self.guarantee == "expected" and self.asked_confidence:
            raise ValueError(
                f'confidence={self.asked_confidence} cannot go with guarantee="expected", which '
                "holds only on average. Leave one of them out."
            )
        is_pac = not self.is_nested or self.guarantee == "pac"
        return self.asked_confidence or (_USUAL_CONFIDENCE if is_pac else None)

    def _rows_needed(self, level: float) -> int:
        if self.confidence is None:
            return rows_needed(level)
        return rows_for_confidence(level, 1 - self.confidence)

    def errors_at(self, calibrator: Summary, limits: Floats) -> tuple[float, float]:
        lost, counted = calibrator.loss_at(-limits[0])
        return lost, counted

    def decide(self, evidence: Evidence, index: Ints, limits: Floats, blank: Bools | None) -> Cells:
        labels = compare(np.greater_equal, proba_of(evidence), index, -limits[:, 0])
        if blank is not None:
            warn_of_blank_rows(blank)
        # To add a label never lowers its recall. For precision, there is none to add.
        return self.ancestry.lifted(labels) if self.ancestry else labels

    def nodes(self, graph: Graph, proba: str, limits: list[str], blank: str | None) -> str:
        labels = graph.flags("GreaterOrEqual", proba, graph.op("Neg", *limits))
        return graph.spread(labels, self.ancestry.upward) if self.ancestry else labels

    def noise(self, limits: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        return of_proba(-limits)

    def is_idle(self, assignment: Assignment) -> bool:
        thresholds = -self.thresholds_by_stratum(assignment)
        return bool((thresholds <= 0 if self.loss.falls else thresholds > 1).all())

    def table(self, assignment: Assignment) -> dict[str, Cells]:
        table = {"threshold": -self.thresholds_by_stratum(assignment)[:, 0]}
        if self.ancestry and self.is_nested:
            table["then"] = np.array("the ancestors of each predicted label are added")
        return table


class RowRisk(ControlledLabels):
    @property
    def measure(self) -> str:
        return str(getattr(self.loss.component, "measure", "score (1 - loss)"))

    @property
    def is_nested(self) -> bool:  # type: ignore[override]
        return self.loss.is_monotone

    @property
    def safest(self) -> np.ufunc:  # type: ignore[override]
        return np.minimum if self.is_nested and self.loss.rises else np.maximum

    @property
    def settings(self) -> dict[str, object]:
        is_chosen = self.confidence and self.is_nested
        return {"risk": self.risk} | ({"guarantee": "pac"} if is_chosen else {})

    def verify(self) -> None:
        self.loss.verify_claim()
        self.loss.verify_fast_paths()

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> Summary:
        tables = proba_of(evidence), rows.Y, rows.unknown
        if self.loss.is_monotone:
            return MonotoneCurve.of(self.loss, *tables, float32, bool(self.confidence))
        return TestedCurve.of(self.loss, *tables)

    def thresholds_for(self, calibrator: Summary) -> StratumThresholds:
        level, safe = read_level(self.level), np.array([[-calibrator.safe_threshold]])
        if self.extreme:
            return StratumThresholds(safe if self.extreme == "safe" else -safe)
        if (threshold := calibrator.threshold(level, self.confidence)) is not None:
            return StratumThresholds(np.array([[-threshold]]))
        unreached = f"no threshold reaches a {self.measure} of {1 - level:g}"
        unreached += f" with confidence {self.confidence:g}" if self.confidence else ""
        why = f"the {calibrator.n_rows:,} calibration rows reach {1 - calibrator.least_loss:.3f}"
        shortage = Shortage(unreached, calibrator.n_rows, self._rows_needed(level), otherwise=why)
        if not self.loss.has_safe_answer:
            raise GuaranteeError(
                f"{shortage.worded(None)} No answer is safe for this loss, so raise significance, "
                "or calibrate on more rows."
            )
        outcome = f"{unreached}, so {'every' if safe > 0 else 'no'} label is predicted"
        return StratumThresholds(safe, [shortage._replace(outcome=outcome)])

    def answer(self, evidence: Evidence, assignment: Assignment) -> Cells:
        index, limits = assignment.safest(
            self.safest, lines := self.thresholds_by_stratum(assignment)
        )
        if sparse.issparse(proba := proba_of(evidence)) and lines.max() >= 0 and not self.extreme:
            curve = assignment.calibrators[lowest := int(lines.argmax())]
            rows = among({assignment.strata[lowest]: curve.n_rows})
            beyond_stored(
                proba,
                "This level needs every label, even those with no score. The stored scores allow "
                f"a {self.measure} of at most {1 - curve.least_loss:.3f} on the calibration rows, "
                f"which number {rows}. Raise significance, or keep more scores per row.",
            )
        return self.decide(evidence, index, limits, assignment.withheld)

    def obstacle_to_control(self) -> str | None:
        if not self.loss.is_monotone:
            return "its loss is not monotone"
        return None if self.loss.has_safe_answer else "no answer brings its loss to 0"

    def promises(self, answer: Cells, rows: Sample) -> list[Promise]:
        losses = self.loss.of(answer, rows.Y, rows.unknown)
        share = 1 if self.loss.is_monotone else float(np.mean(losses == losses))
        own = LABEL_MEASURES[self.loss.rises]
        promise = Promise(
            losses,
            read_level(self.level),
            calibration_rows=lambda curve: share * curve.n_rows,
            confidence=self.confidence,
            is_binary=self.loss.is_binary,
            by_label=lambda: (f"own {own}", Handling.of(answer).label_losses(own, rows)),
        )
        return [promise]

    def wording(self) -> Wording:
        meaning, own = getattr(self.loss.component, "meaning", ""), LABEL_MEASURES[self.loss.rises]
        statement = (
            f"{sureness(self.confidence)}, the {self.measure} of the predicted labels is at least "
            f"{share_kept(self.level)}. {meaning or ''}"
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
            f"per_label=True controls each label's own {RECALL} or {PRECISION}. {self.loss} is "
            "neither on a single label. Use one of those two, or per_label=False."
        )

    @property
    def is_nested(self) -> bool:  # type: ignore[override]
        return self.measure == RECALL

    @property
    def settings(self) -> dict[str, object]:
        return {"risk": self.risk, "per_label": True}

    def verify(self) -> None:
        self.confidence  # noqa: B018 (It refuses a guarantee that cannot be given.)

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> Summary:
        if self.is_nested:
            return LabelRecalls.of(proba_of(evidence), rows.Y, float32)
        return LabelPrecisions.of(proba_of(evidence), rows.Y, rows.unknown)

    def thresholds_for(self, calibrator: Summary) -> StratumThresholds:
        levels = read_levels(self.level, self.label_names)
        found = calibrator.thresholds(levels, self.confidence, self.ancestry)
        short, counts = np.flatnonzero(np.isnan(found)), calibrator.counts
        shortages = [
            Shortage(
                f"{self.label_names[j]!r} is {'always' if self.is_nested else 'never'} predicted",
                counts[j],
                self._rows_needed(levels[j]),
                "positives",
                f"its {counts[j]:,} calibration positives cannot show the promised {self.measure}",
            )
            for j in short[:SHORTAGES_SHOWN]
        ]
        found[short] = calibrator.safe_threshold
        return StratumThresholds(-found[None], shortages, len(short))

    def decide(self, evidence: Evidence, index: Ints, limits: Floats, blank: Bools | None) -> Cells:
        if sparse.issparse(proba := proba_of(evidence)) and limits.max() >= 0:
            beyond_stored(
                proba,
                f"To keep their recall, {(limits >= 0).any(axis=0).sum():,} labels must be "
                "predicted even where they have no score. With sparse scores, use per_label=False.",
            )
        return super().decide(evidence, index, limits, blank)

    def promises(self, answer: Cells, rows: Sample) -> Iterator[Promise]:
        levels = read_levels(self.level, self.label_names)
        cells = Handling.of(answer).label_losses(self.measure, rows).tocsc()

        def promise(label: int) -> Promise:
            span, losses = slice(*cells.indptr[label : label + 2]), np.full(rows.n_rows, np.nan)
            losses[cells.indices[span]] = cells.data[span] - 1
            return Promise(
                losses,
                levels.item(label),
                by_rank=self.confidence is None,
                calibration_rows=lambda own: own.counts[label],
                about=self.label_names[label],
                confidence=self.confidence,
                is_binary=True,
            )

        return map(promise, np.flatnonzero(np.diff(cells.indptr)).tolist())

    def wording(self) -> Wording:
        kept = share_kept(read_levels(self.level, self.label_names))
        meaning = "have it get it" if self.is_nested else "get it have it"
        statement = (
            f"{sureness(self.confidence)}, for each label taken alone, at least {kept} of the rows "
            f"that {meaning}: its {self.measure}."
        )
        return Wording(statement, self.measure, meaning="", tally=_TALLY)
