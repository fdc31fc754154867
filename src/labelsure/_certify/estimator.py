"""The estimator behind `certify`."""

from numbers import Real
from typing import cast

import attrs
import pandas as pd
from scipy import sparse
from sklearn.exceptions import NotFittedError

from labelsure._certify.triage.choosing import Candidate, choose
from labelsure._certify.triage.path import ROWS
from labelsure._certify.triage.plan import Brief, Plan
from labelsure._certify.triage.requirements import (
    ACCURACY,
    PRECISION,
    RECALL,
    Requirement,
    read_requirements,
)
from labelsure._certify.triage.rule import RowTriage, TagTriage, ThresholdTriage, Triage
from labelsure._data.numbers import read_level, read_tolerance
from labelsure._data.splits import AUTO, OUT_OF_FOLD
from labelsure._estimators.base import calibrated
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._plugins.kinds import KINDS, PRECOMPUTED, RECALIBRATOR
from labelsure._runtime.stored import stored
from labelsure._scoring.learning import Learnt, Parts
from labelsure._scoring.training import Training, fit_label_space, is_precomputed
from labelsure._tables.shapes import Component, Data, Levels, Seed

_FEWEST_TO_LEARN = 30  # Rows or groups.
_MOST_TO_RECALIBRATE, _MOST_TO_SEARCH = 5000, 300  # Labels, for "auto", which must stay quick.


@stored("triage", "measure_", "plan_")
@attrs.define(slots=False, eq=False, repr=False)
class TriageClassifier(LabelEstimator):
    """Meets the requirements that you state, with the least review by people.

    With probability `confidence`, all the targets hold together on new rows, in every stratum. They
    are about plain counts over all rows, also with groups. `review` holds on average, over all
    strata. What cannot be had raises `GuaranteeError`.

    Parameters
    ----------
    estimator : classifier, str or None, default="precomputed"
        As in `ConformalClassifier`. With "precomputed", X holds the (n, d) probabilities.
    precision : float, optional
        Of all tags applied without a person, at least this share is true.
    recall : float, optional
        Of all true tags, at least this share is applied or shown to a person.
    label_recall : dict, sequence or float, optional
        The same for single labels: by name for some, or for each label.
    accuracy : float, optional
        Of the rows that skip review, at least this share has at most `tolerance` wrong labels.
    tolerance : int, default=0
    review : float, optional
        On average, at most this share of all rows, or of all tags, goes to a person. Alone, it is
        the budget to spend, and the accuracy is the highest that can be signed.
    unit : {"rows", "tags"}, default="rows"
        What a person checks.
    confidence : float, default=0.9
    recalibrator, measure : "auto", None, plugin or list, default="auto"
        Chosen on the training rows. A list, in which None may stand, is chosen from, and a later
        entry must be clearly better. A measure takes part only where whole rows are reviewed.
    label_space : LabelSpace, default=None
        A hierarchy, which no answer then contradicts. Any other needs a measure.
    $missing_labels
    calibration_size : "auto" or float, default="auto"
        The share of rows that certify. The others train and choose.
    random_state : int, Generator or None, default=0
        Seeds the split and every unseeded component.

    Attributes
    ----------
    label_names_ : tuple of str
        The name of each label.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> model = TriageClassifier(precision=0.97, recall=0.97, unit="tags").fit(P, Y)
    >>> model.predict([[0.99, 0.5, 0.01]])
    array([[ 1, -1,  0]])
    """

    estimator: Component = PRECOMPUTED
    precision: float | None = attrs.field(default=None, kw_only=True)
    recall: float | None = attrs.field(default=None, kw_only=True)
    label_recall: Levels | None = attrs.field(default=None, kw_only=True)
    accuracy: float | None = attrs.field(default=None, kw_only=True)
    tolerance: int = attrs.field(default=0, kw_only=True)
    review: float | None = attrs.field(default=None, kw_only=True)
    unit: str = attrs.field(default="rows", kw_only=True)
    confidence: float = attrs.field(default=0.9, kw_only=True)
    recalibrator: Component = attrs.field(default=AUTO, kw_only=True)
    measure: Component = attrs.field(default=AUTO, kw_only=True)
    label_space: Component = attrs.field(default=None, kw_only=True)
    missing_labels: str = attrs.field(default="refuse", kw_only=True)
    calibration_size: float | str = attrs.field(default=AUTO, kw_only=True)
    random_state: Seed = attrs.field(default=0, kw_only=True)

    measure_: Component = attrs.field(init=False)
    plan_: Plan = attrs.field(init=False)

    def predict(
        self, X: Data, *, strata: Data = None, groups: Data = None, as_frame: bool = False
    ) -> Data:
        """The (n, d) certified answer: 1, 0, or -1 for what a person decides.

        With `groups`, one that is larger than the promise covers goes to a person.
        """
        model = calibrated(self)
        answer = model.answer(X, strata, groups)
        return self._labelled(cast(Triage, model.rule).verdicts(answer), X, as_frame)

    def thresholds(self) -> pd.DataFrame:  # type: ignore[override]
        """As for `VerdictClassifier`, unless whole rows are reviewed by their doubt."""
        return calibrated(self).thresholds()

    def _forced(self, X: Data) -> Data:
        return super().predict(X)

    def _brief(self) -> Brief:
        self._require_choice("unit", "rows", "tags")
        tolerance = read_tolerance(self.tolerance, len(self.label_names_))
        targets = {PRECISION: self.precision, RECALL: self.recall, ACCURACY: self.accuracy}
        required = read_requirements(targets, self.label_recall, tolerance, self.label_names_)
        review = self.review
        if review is not None and not (isinstance(review, Real) and review == 0):
            review = read_level(review, "review")
        if not required and review is None:
            raise ValueError(
                "Say what you require: precision, recall, label_recall, accuracy or review, as in "
                "precision=0.95, recall=0.9."
            )
        if tolerance and required and self.accuracy is None:
            raise ValueError(f"tolerance={tolerance} is part of an accuracy, so give accuracy too.")
        required = required or (Requirement(ACCURACY, 0, None, tolerance),)
        return Brief(required, review, self.unit, read_level(self.confidence, "confidence"))

    def _choices(self, parameter: str) -> list[Component]:
        """Those that the user named. "auto" names none."""
        own = getattr(self, parameter)
        if isinstance(own, list | tuple) and not own:
            raise ValueError(f"{parameter} lists nothing to choose from.")
        return list(own) if isinstance(own, list | tuple) else [] if own == AUTO else [own]

    def _candidates(self, brief: Brief, training: Training) -> list[Candidate]:
        seconds, measures = self._choices("recalibrator"), self._choices("measure")
        can_learn = int(training.group_numbers.max()) >= _FEWEST_TO_LEARN and not (
            is_precomputed(self.estimator) and sparse.issparse(training.X)
        )
        n_labels, by_rows = len(self.label_names_), brief.ways[0][0] == ROWS
        # A measure learns what a recalibrator would, so it gets one only if that was asked for.
        beneath = seconds or [None]
        tries_second = can_learn and n_labels <= _MOST_TO_RECALIBRATE
        tries_measure = can_learn and by_rows and n_labels <= _MOST_TO_SEARCH
        seconds = seconds or [None, *[RECALIBRATOR] * tries_second]
        measures = measures or [None, *[KINDS["measure"].default] * tries_measure]
        if self.label_space and not training.may_cut(fit_label_space(self.label_space, training)):
            measures = [own for own in measures if own is not None] or [None]
        return [
            Candidate(second, own)
            for own in measures
            for second in (seconds if own is None else beneath)
        ]

    def _verify(self) -> None:
        brief = self._brief()
        if self.calibration_size == OUT_OF_FOLD:
            raise ValueError(
                f'calibration_size="{OUT_OF_FOLD}" would certify on the rows that chose the rule. '
                'Give a share, or "auto".'
            )
        if brief.ways[0][0] != ROWS and any(own is not None for own in self._choices("measure")):
            raise ValueError(
                "A measure ranks whole rows for review, and these requirements are met by "
                'thresholds on single tags. Leave measure at "auto".'
            )

    def _parts(self) -> Parts:
        named = self._choices("recalibrator") + self._choices("measure")
        needs_cells = any(own is not None for own in named)
        return Parts(self.estimator, label_space=self.label_space, needs_every_cell=needs_cells)

    def _usual_share(self, parts: Parts) -> float | str:
        learns = self.recalibrator is not None or self.measure is not None
        return 0.4 if parts.trains else 0.6 if learns else 0.75

    def _learn(self, training: Training) -> Learnt:
        n_strata, parts = len(training.strata.names) if training.strata else 1, self._parts()
        brief = attrs.evolve(self._brief(), n_strata=n_strata)
        share = self._usual_share(parts) if self.calibration_size == AUTO else self.calibration_size
        scale = (float(share) / (1 - float(share)) or 1) / n_strata
        candidates = self._candidates(brief, training)
        learnt, self.plan_ = choose(brief, parts, candidates, training, scale)
        return learnt

    def _rule(self) -> Triage:
        plan, names, ancestry = self.plan_, self.label_names_, self.schema_.ancestry
        if self._brief() != plan.brief:
            raise NotFittedError("The requirements have changed, so call fit again.")
        if hasattr(self, "calibration_"):
            plan = plan.for_strata(len(self.calibration_.calibrators))
            plan = plan.covering(self.calibration_.largest_group)
        levels = {own.title: own.level for own in plan.brief.requirements}
        level: Levels = levels if len(levels) > 1 else plan.brief.requirements[0].level
        if plan.brief.is_budget and hasattr(self, "calibration_"):
            level = max(own.signed for own in self.calibration_.calibrators.values())
        if plan.paths[0].way != ROWS:
            rule = TagTriage if self.unit == "tags" else ThresholdTriage
            return rule(names, ancestry, plan=plan, level=level)
        options = self.tolerance, self.confidence, False, self._best()
        return RowTriage(names, *options, plan=plan, ancestry=ancestry, level=level)
