"""The rule of a certified policy, as the estimator, the audit and the export ask it."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Self, cast

import attrs
import numpy as np
import pandas as pd

from labelsure._calibration.result import CalibrationResult
from labelsure._calibration.shortage import Shortage
from labelsure._certify import advice, forecast, sentences
from labelsure._certify.answer_forms import (
    AnswerForm,
    RowAnswers,
    RowsByTagAnswers,
    TagAnswers,
    counts_in_answer,
)
from labelsure._certify.certificate import Certificate
from labelsure._certify.certifying import certify_stratum
from labelsure._certify.form_rule import FormRule
from labelsure._certify.plan import Plan
from labelsure._certify.requirements import (
    Accuracy,
    CountedRequirement,
    Precision,
    Recall,
    Requirement,
)
from labelsure._certify.row_scorers import CheapestTags, LikeliestTags, RowScorer
from labelsure._data.ancestry import Ancestry
from labelsure._data.pairing import quoted_names
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Answer, Handling, Promise, Ratio, losses_by_label
from labelsure._estimators.thresholds import StratumThresholds
from labelsure._estimators.wording import Wording
from labelsure._plugins.evidence import Evidence, failed_in
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._scoring.doubts import BestLabelsets
from labelsure._stats.betting import UnitCounts
from labelsure._stats.binomial import rows_for_confidence
from labelsure._tables.shapes import Cells, Floats

AMONG_ACCEPTED = "accuracy among the accepted rows that have it"


@attrs.frozen(eq=False)
class CertifiedRule(FormRule[Certificate]):
    """It promises its requirements about plain counts over all rows, whatever their groups."""

    plan: Plan
    ancestry: Ancestry | None
    best: BestLabelsets | None
    # What words a refusal's advice, while `certify` still has its training rows.
    advisor: advice.Advisor | None = None

    adds_up_groups = True
    has_fixed_level = True

    @cached_property
    def form(self) -> AnswerForm:
        plan = self.plan
        if plan.ranks_rows:
            return RowAnswers(self.label_names, self._row_scorer(), plan.tag_limit, plan.tag_floors)
        tags = TagAnswers(self.label_names, self.ancestry, plan.tag_limit)
        return tags if plan.requirements.review_unit == "tags" else RowsByTagAnswers(tags)

    def _row_scorer(self) -> RowScorer:
        tolerance = self.plan.requirements.tolerance
        if self.plan.costs is None:
            return LikeliestTags(tolerance, self.best)
        return CheapestTags(self.plan.costs, self.ancestry, tolerance, self.best)

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        """What it promises. For a budget, that is the accuracy which its level leaves."""
        each = self.plan.requirements.each
        if not self.plan.requirements.is_budget:
            return each
        accuracy = round(1 - cast(float, self.level), 9)
        return (attrs.evolve(each[0], target=accuracy),)

    @property
    def required(self) -> object:
        return self.plan.requirements

    @property
    def spends_budget(self) -> bool:
        return self.plan.requirements.is_budget

    def for_sample(self, evidence: Evidence, rows: Sample) -> Self:
        _require_room_for_failures(self.plan.requirements.review, evidence)
        n_strata = len(rows.strata.names) if rows.strata else 1
        return attrs.evolve(self, plan=self.plan.for_sample(n_strata, rows.largest_group))

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> Certificate:
        return certify_stratum(self.plan, self.form, evidence, rows)

    def approved(self, calibration: CalibrationResult, is_renewal: bool) -> CalibrationResult:
        plan = self.plan
        advice.require_result(plan, calibration, self.advisor)
        outlines = {name: exact.in_outline() for name, exact in calibration.calibrators.items()}
        return attrs.evolve(calibration, calibrators=outlines, largest_group=plan.largest_group)

    def thresholds_for(self, calibrator: Certificate) -> StratumThresholds:
        if None not in calibrator.selected:
            return StratumThresholds(calibrator.thresholds)
        if self.plan.is_idle(calibrator.selected):
            outcome = "everything goes to a person"
            cause = "the rows that certify cannot show the requirements"
        else:
            labels = [required.label for required in self.plan.unapplied(calibrator.selected)]
            outcome = "no tag is applied without a person"
            if None not in labels:
                outcome += f" for {quoted_names([str(label) for label in labels])}"
            cause = "no threshold is precise enough"
        # A budget has a level of 1, for which any number of rows would seem to do.
        strictest_level = min(0.5, *(required.level for required in self.plan.requirements.each))
        n_needed = rows_for_confidence(strictest_level, self.plan.alpha)
        shortage = Shortage(
            outcome, calibrator.n_rows, n_needed, otherwise=cause, may_use_all=False
        )
        return StratumThresholds(calibrator.thresholds, [shortage])

    def calibration_scores(self, calibrator: Certificate) -> list[Floats]:
        """It keeps no scores, but its steps crowd where the scores do."""
        steps = np.concatenate([path.steps for path in self.plan.paths])
        if self.plan.ranks_rows:
            return [steps]
        return [np.append(abs(steps), 1 - abs(steps))]

    def obstacle_to_export(self) -> str | None:
        return self.plan.obstacle

    def promises(self, answer: Answer, rows: Sample) -> list[Promise]:
        decisions = self.form.as_decisions(answer)
        shown_by_label = _shown_by_label(self.requirements)
        promises = []
        for required in self.requirements:
            counts = counts_in_answer(required, decisions, rows)
            by_label = partial(_by_label, required, counts, self.handling(answer), rows)
            promise = Promise(
                counts.errors,
                required.level,
                calibration_rows=partial(self._rows_behind, required),
                about=required.label,
                confidence=self.plan.requirements.confidence,
                is_binary=required.is_plain_count,
                sizes_of_all=True,
                by_label=by_label if required == shown_by_label else None,
                ratio=Ratio(required.name, counts.totals),
                counted=attrs.evolve(required, label=None).counted,
            )
            promises.append(promise)
        return promises

    def _rows_behind(self, required: Requirement, certificate: Certificate) -> int:
        """The rows that certified a requirement. None stand behind a rule that applies no tag."""
        unapplied = [precision.label for precision in self.plan.unapplied(certificate.selected)]
        if isinstance(required, Precision) and required.label in unapplied:
            return 0
        return certificate.n_rows

    def wording(self) -> Wording:
        return sentences.wording(self.plan, self.requirements)

    def summary(self, calibration: CalibrationResult) -> list[str]:
        return sentences.summary(self.plan, calibration)

    def forecast(self, calibration: CalibrationResult, rows: list[int]) -> pd.DataFrame:
        return forecast.forecast(self.plan, calibration, rows)


def _require_room_for_failures(budget: float | None, evidence: Evidence) -> None:
    """No target and no number of labels can spare these rows their review."""
    is_failed = failed_in(evidence)
    if budget is not None and is_failed is not None and is_failed.mean() > budget:
        raise GuaranteeError(
            f"The model failed on {is_failed.sum():,} of the {len(is_failed):,} rows that certify. "
            f"Such rows always go to a person, and {option('review', budget)} allows fewer. Allow "
            "more review, or mend the step that writes the scores."
        )


def _shown_by_label(requirements: Sequence[Requirement]) -> Requirement | None:
    """The requirement whose figure an audit gives for each label: recall, or else the first."""
    counted = [required for required in requirements if isinstance(required, CountedRequirement)]
    of_all_labels = [required for required in counted if required.label is None]
    recalls = [required for required in of_all_labels if isinstance(required, Recall)]
    return next(iter(recalls + of_all_labels), None)


def _by_label(
    required: Requirement, counts: UnitCounts, handling: Handling, rows: Sample
) -> tuple[str, Cells]:
    if isinstance(required, Accuracy):
        losses = np.where(counts.totals, counts.errors, np.nan)
        return AMONG_ACCEPTED, losses_by_label(rows, losses)
    return f"own {required.name}", handling.label_losses(required.name, rows)
