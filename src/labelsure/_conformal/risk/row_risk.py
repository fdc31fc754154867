"""Risk control of a loss of whole rows, with one threshold for all labels."""

import numpy as np
from scipy import sparse

from labelsure._calibration.result import Assignment, counts_by_stratum
from labelsure._calibration.shortage import Shortage
from labelsure._certify.risk.grid import GridCurve
from labelsure._certify.risk.monotone import MonotoneCurve
from labelsure._conformal.risk.in_expectation import threshold_in_expectation
from labelsure._conformal.risk.rule import ControlledLabels
from labelsure._data.numbers import read_level
from labelsure._data.sample import Sample
from labelsure._estimators.rule import PRECISION, RECALL, Handling, Promise
from labelsure._estimators.table_form import TableForm
from labelsure._estimators.thresholds import StratumThresholds, warn_of_unscored_labels
from labelsure._estimators.wording import Wording, confidence_phrase, share_kept
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._plugins.optional import HasFromCounts, HasMeaning, HasMeasure, offers
from labelsure._runtime.options import option
from labelsure._tables.shapes import Cells, Floats

LossCurve = MonotoneCurve | GridCurve


class RowRisk(ControlledLabels[LossCurve]):
    @property
    def measure(self) -> str:
        """What 1 minus the loss is called."""
        if offers(self.loss.component, HasMeasure):
            return str(self.loss.component.measure)
        return "score (1 - loss)"

    @property
    def _label_measure(self) -> str:
        """The measure of single labels that is nearest to this loss."""
        return PRECISION if self.loss.rises else RECALL

    @property
    def is_nested(self) -> bool:  # type: ignore[override]
        return self.loss.is_monotone

    @property
    def safest(self) -> np.ufunc:  # type: ignore[override]
        if self.is_nested and self.loss.rises:
            return np.minimum
        return np.maximum

    @property
    def safe_value(self) -> int | None:
        if not self.loss.has_safe_answer:
            return None
        return 0 if self.loss.rises else 1

    @property
    def settings(self) -> dict[str, object]:
        # Only a monotone loss has a choice of guarantee.
        if self.confidence and self.is_nested:
            return {"risk": self.risk, "guarantee": "pac"}
        return {"risk": self.risk}

    def verify(self) -> None:
        self.loss.verify_monotone()
        self.loss.verify_fast_paths()

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> LossCurve:
        proba = proba_of(evidence)
        if not self.loss.is_monotone:
            return GridCurve.of(self.loss, proba, rows.Y, rows.unknown)
        by_row = self.confidence is not None
        return MonotoneCurve.of(self.loss, proba, rows.Y, rows.unknown, float32, by_row)

    def thresholds_for(self, calibrator: LossCurve) -> StratumThresholds:
        level = read_level(self.level)
        if self.extreme == "safe":
            return _for_all_labels(calibrator.safe_threshold)
        if self.extreme == "bold":
            return _for_all_labels(-calibrator.safe_threshold)

        if self.confidence is not None:
            least_proba = calibrator.threshold_with_confidence(level, 1 - self.confidence)
        else:
            assert isinstance(calibrator, MonotoneCurve)
            least_proba = threshold_in_expectation(calibrator, level)

        if least_proba is None:
            return _for_all_labels(calibrator.safe_threshold, self._shortage(calibrator, level))
        return _for_all_labels(least_proba)

    def _shortage(self, curve: LossCurve, level: float) -> Shortage:
        """Why the answer is the safe one. If the loss has none, that is refused."""
        outcome = f"no threshold reaches a {self.measure} of {1 - level:g}"
        if self.confidence:
            outcome += f" with confidence {self.confidence:g}"
        reached = f"the {curve.n_rows:,} calibration rows reach {1 - curve.least_loss:.3f}"
        shortage = Shortage(outcome, curve.n_rows, self._rows_needed(level), otherwise=reached)
        if not self.loss.has_safe_answer:
            raise GuaranteeError(
                f"{shortage.worded(None)} No answer is safe for this loss, so raise "
                f"{option('significance')}, or calibrate on more rows."
            )
        how_many = "every" if curve.safe_threshold < 0 else "no"
        return shortage._replace(outcome=f"{outcome}, so {how_many} label is predicted")

    def answer(self, evidence: Evidence, assignment: Assignment) -> Cells:
        by_stratum = self.thresholds_by_stratum(assignment)
        proba = proba_of(evidence)
        if sparse.issparse(proba) and not self.extreme:
            self._check_stored_scores_suffice(proba, by_stratum, assignment)
        index, thresholds = assignment.safest(self.safest, by_stratum)
        return self.decide(evidence, index, thresholds, assignment.withheld)

    def _check_stored_scores_suffice(
        self, proba: sparse.csr_array, by_stratum: Floats, assignment: Assignment
    ) -> None:
        least_proba = -by_stratum.ravel()
        if least_proba.min() > 0:
            return
        stratum = int(least_proba.argmin())
        curve = assignment.calibrators[stratum]
        n_rows = counts_by_stratum({assignment.strata[stratum]: curve.n_rows})
        warn_of_unscored_labels(
            proba,
            "This level needs every label, even those with no score. The stored scores allow a "
            f"{self.measure} of at most {1 - curve.least_loss:.3f} on the calibration rows, which "
            f"number {n_rows}. Raise {option('significance')}, or keep more scores per row.",
        )

    def obstacle_to_control(self) -> str | None:
        if not self.loss.is_monotone:
            return "its loss is not monotone"
        if not self.loss.has_safe_answer:
            return "no answer brings its loss to 0"
        return None

    def promises(self, answer: Cells, rows: Sample) -> list[Promise]:
        losses = self.loss.of(answer, rows.Y, rows.unknown)

        # A monotone curve has only the rows that count. On a grid, that depends on the threshold.
        counted_share = 1.0
        if not self.loss.is_monotone:
            counted_share = float(np.mean(~np.isnan(losses)))

        def by_label() -> tuple[str, Cells]:
            measure = self._label_measure
            return f"own {measure}", Handling.of(answer).label_losses(measure, rows)

        promise = Promise(
            losses,
            read_level(self.level),
            calibration_rows=lambda curve: counted_share * curve.n_rows,
            confidence=self.confidence,
            is_binary=self.loss.is_binary,
            by_label=by_label,
        )
        return [promise]

    def wording(self) -> Wording:
        statement = (
            f"{confidence_phrase(self.confidence)}, the {self.measure} of the predicted tags is "
            f"at least {share_kept(self.level)}."
        )
        if offers(self.loss.component, HasMeaning) and self.loss.component.meaning:
            statement += f" {self.loss.component.meaning}"

        tally = ""
        if self.loss.is_binary:
            tally = "Of the {n_counted:,} rows that count, {n_lost:,.0f} fell short."

        label_cure = (
            f'RiskController(risk="{self._label_measure}", per_label=True) keeps the '
            f"{self._label_measure} of each label"
        )
        return Wording(statement, self.measure, meaning="", label_cure=label_cure, tally=tally)

    def table_form(self) -> TableForm:
        # A loss that reads only counts treats all labels alike.
        takes_new_labels = offers(self.loss.component, HasFromCounts)
        return TableForm(self.label_names, takes_new_labels)


def _for_all_labels(least_proba: float, *shortages: Shortage) -> StratumThresholds:
    return StratumThresholds(np.array([[-least_proba]]), shortages)
