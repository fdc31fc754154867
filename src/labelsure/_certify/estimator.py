"""The estimator behind `certify`."""

import copy
from collections.abc import Sequence
from typing import Any, Self, cast

import attrs
import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from labelsure._certify.advice import refuse_if_hopeless
from labelsure._certify.arguments import LossLevels, read_requirements
from labelsure._certify.candidates import ScorerWishes
from labelsure._certify.choosing import Chooser
from labelsure._certify.outlook import Outlook
from labelsure._certify.plan import Plan
from labelsure._certify.requirements import Requirements
from labelsure._certify.rule import CertifiedRule
from labelsure._certify.scorers import MOST_TO_TRAIN_A_SCORER
from labelsure._data.joining import joined
from labelsure._data.sample import Sample
from labelsure._data.splits import AUTO, OUT_OF_FOLD
from labelsure._estimators.base import calibrated, note_table_uses
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.finished_rows import GivenRows
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._estimators.later_rows import RowReader
from labelsure._estimators.taught_rows import TrainOn, read_taught
from labelsure._plugins.kinds import PRECOMPUTED
from labelsure._runtime.options import option
from labelsure._runtime.stored import stored
from labelsure._scoring.learning import Learnt, Parts
from labelsure._scoring.training import Training
from labelsure._tables.shapes import Component, Data, Levels, Seed

# The share of rows that certify. The more there is to learn, the more rows must train.
_SHARE_IF_CLASSIFIER_TRAINS = 0.4
_SHARE_IF_SCORER_LEARNS = 0.6
_SHARE_IF_NOTHING_LEARNS = 0.75


@stored("triage", "measure_", "plan_")
@attrs.define(slots=False, eq=False, repr=False)
class TriageClassifier(LabelEstimator):
    """Meets the requirements that you state, with the least review by people.

    With probability `confidence`, all the targets hold together on new rows, in every stratum. They
    are about plain counts over all rows, also with groups. `review` holds on average, over all
    strata. What cannot be had raises `GuaranteeError`. Where a row or group can hold several
    errors, the test needs an estimated ceiling on them, which the printed policy states.

    Parameters
    ----------
    estimator : classifier, str or None, default="precomputed"
        As in `ConformalClassifier`. With "precomputed", X holds (n, d) scores on any scale.
    precision : float, optional
        Of all tags applied without a person, at least this share is true.
    recall : float, optional
        Of all true tags, at least this share is applied or shown to a person.
    label_recall : dict, sequence or float, optional
        The same for single labels: by name for some, or for each label.
    label_precision : dict, sequence or float, optional
        The precision of single labels, in the same forms.
    max_loss : dict or list of pairs, optional
        For each `Loss` plugin, by name or as an instance, the most that its mean over rows may be.
        Whatever a person decides counts as right. An instance that cannot be a key goes in a
        pair, as in `[(loss, 0.05)]`.
    accuracy : float, optional
        Of the rows that skip review, at least this share has at most `tolerance` wrong labels.
    tolerance : int, default=0
    review : float, optional
        On average, at most this share of all rows, or of all tags, goes to a person. Alone, it is
        the budget to spend, and the policy promises the highest accuracy that it allows.
    unit : {"rows", "tags"}, default="rows"
        What a person checks.
    confidence : float, default=0.9
    recalibrator, measure : "auto", None, plugin or list, default="auto"
        A recalibrator corrects the scores, and a measure judges a row's tags together. "auto"
        chooses among the built-in ones, on the training rows. A list gives the candidates, where
        None means to use none, and a later entry wins only if it is clearly better. A measure is
        tried only where whole rows are reviewed.
    label_space : LabelSpace, default=None
        A hierarchy, which no answer then contradicts. Any other needs a measure.
    $missing_labels
    calibration_size : "auto" or float, default="auto"
        The share of rows that test the rule. The other rows are used to choose it.
    random_state : int, Generator or None, default=0
        Seeds the split, and every component that has no seed of its own.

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
    label_precision: Levels | None = attrs.field(default=None, kw_only=True)
    max_loss: LossLevels | None = attrs.field(default=None, kw_only=True)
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
    _train_on = cast(TrainOn | None, None)  # Set only while `fit` runs.
    _reviewed = cast(GivenRows | None, None)  # So are a finished table's rows that only teach,
    _taught_uses = ""  # and the words on a finished table that is `train_on`.

    def fit(
        self,
        X: Data,
        Y: Data = None,
        *,
        label_names: Sequence[str] | None = None,
        strata: Data = None,
        groups: Data = None,
        sample_weight: Data = None,
        ignore_columns: Sequence[str] = (),
        train_on: TrainOn | None = None,
        verified: bool = False,
        y: Data = None,
    ) -> Self:
        """Choose the rule on some of the rows, and certify it on the others.

        Parameters
        ----------
        X, Y, label_names, strata, groups, sample_weight, ignore_columns, verified, y
            As in `ConformalClassifier.fit`. The rows must be a random sample, or a backlog's
            finished table with spot checks.
        train_on : tuple (X, Y) or (X, Y, groups), optional
            More labelled rows, of any origin. They teach the scorer, and never test it.
        """
        beside = {"strata": strata, "groups": groups, "sample_weight": sample_weight}
        given = GivenRows.of(X, y if Y is None else Y, label_names, **beside)
        fair = given.fair()
        fresh = copy.copy(self)
        fresh._train_on = train_on
        fresh._reviewed = given.reviewed()
        super(TriageClassifier, fresh).fit(
            fair.X,
            fair.Y,
            label_names=label_names,
            ignore_columns=ignore_columns,
            verified=verified,
            **fair.beside,
        )
        note_table_uses(fresh, f"{given.uses(reviews_teach=True)} {fresh._taught_uses}".strip())
        del fresh._train_on, fresh._reviewed, fresh._taught_uses
        self.__dict__ = fresh.__dict__
        return self

    def predict(
        self, X: Data, *, strata: Data = None, groups: Data = None, as_frame: bool = False
    ) -> Data:
        """The (n, d) certified answer: 1, 0, or -1 for what a person decides.

        With `groups`, one that is larger than the promise covers goes to a person.
        """
        model = calibrated(self)
        answer = model.answer(X, strata, groups)
        verdicts = cast(CertifiedRule, model.rule).form.as_verdicts(answer)
        return self._labelled(verdicts, X, as_frame)

    def thresholds(self) -> pd.DataFrame:  # type: ignore[override]
        """As for `VerdictClassifier`, unless whole rows are reviewed by their doubt."""
        return calibrated(self).thresholds()

    def _forced(self, X: Data) -> Data:
        return super().predict(X)

    def _requirements(self) -> Requirements:
        self._require_choice("unit", "rows", "tags")
        return read_requirements(
            self.label_names_,
            precision=self.precision,
            recall=self.recall,
            label_recall=self.label_recall,
            label_precision=self.label_precision,
            max_loss=self.max_loss,
            accuracy=self.accuracy,
            tolerance=self.tolerance,
            review=self.review,
            unit=self.unit,
            confidence=self.confidence,
        )

    def _wishes(self) -> ScorerWishes:
        return ScorerWishes.read(self.estimator, self.recalibrator, self.measure, self.label_space)

    def _verify(self) -> None:
        requirements = self._requirements()
        if self.calibration_size == OUT_OF_FOLD:
            raise ValueError(
                f"{option('calibration_size', OUT_OF_FOLD)} would certify on the rows that chose "
                'the rule. Give a share, or "auto".'
            )
        self._wishes().verify(requirements)

    def _parts(self) -> Parts:
        return self._wishes().parts

    def _may_use_features(self) -> bool:
        return True  # Each candidate says whether it does.

    def _usual_share(self, parts: Parts) -> float | str:
        if parts.trains:
            share = _SHARE_IF_CLASSIFIER_TRAINS
        elif self.recalibrator is not None or self.measure is not None:
            share = _SHARE_IF_SCORER_LEARNS
        else:
            share = _SHARE_IF_NOTHING_LEARNS

        # Each row of `train_on` frees a fair one, down to those that the plan itself needs.
        if self._taught is not None:
            n_taught_units = int(self._taught.group_numbers.max()) + 1
            share = min(share + n_taught_units / self._n_units, _SHARE_IF_NOTHING_LEARNS)
        if parts.trains:
            return share
        return max(share, 1 - MOST_TO_TRAIN_A_SCORER / self._n_units)

    def _fit(self, rows: Sample, verified: bool) -> None:
        # These serve one fit. Some hold training rows, so they must not be kept.
        self._n_given = rows.n_rows
        self._n_units = int(rows.group_numbers.max()) + 1
        self._advisor: Chooser | None = None
        super()._fit(rows, verified)
        del self._n_given, self._n_units, self._advisor, self._taught, self._n_fair

    def _describe(self, rows: Sample) -> None:
        super()._describe(rows)
        self._taught: Sample | None = None
        self._taught_uses = ""
        if self._train_on is not None or self._reviewed is not None:
            reader = RowReader(
                estimator=self,
                schema=self.schema_,
                calibration=None,
                takes_sparse=self._parts().takes_sparse,
                n_features=rows.n_features,
            )
            taught = read_taught(self._train_on, self._reviewed, reader, rows)
            self._taught, self._taught_uses = taught

    def _train(self, training: Training, learns: bool) -> None:
        self._n_fair = training.n_rows
        if self._taught is not None:
            training = joined(training, self._taught, self.schema_.is_scores)
        super()._train(training, learns)

    def _learn(self, training: Training) -> Learnt:
        parts = self._parts()
        requirements = self._requirements()
        share = self._usual_share(parts) if self.calibration_size == AUTO else self.calibration_size
        # With no rows held out, `calibrate` is taken to get the usual share.
        share = float(share) or _SHARE_IF_SCORER_LEARNS
        certifying_per_training_row = share / (1 - share)
        candidates = self._wishes().candidates(requirements, training)
        fair_rows = None
        if self._taught is not None:
            fair_rows = np.flatnonzero(training.positions < self._n_fair)
        chooser = Chooser.train(
            requirements,
            parts,
            candidates,
            training,
            certifying_per_training_row,
            self._n_given,
            fair_rows,
        )
        return self._adopt_choice(chooser)

    def _adopt_choice(self, chooser: Chooser) -> Learnt:
        # With no rows held out, nobody knows yet how many will certify.
        if self.calibration_size != 0:
            # One stratum may have nearly all the rows.
            trial = chooser.winner.trial
            outlook = Outlook.of(trial.plan, trial.statistics, chooser.scale)
            refuse_if_hopeless(outlook, chooser, chooser.scale)
            self._advisor = chooser
        learnt, self.plan_ = chooser.fit_winner()
        return learnt

    def _calibrate(self, model: Calibrated, rows: Sample, **options: Any) -> None:
        advisor = getattr(self, "_advisor", None)
        rule = attrs.evolve(cast(CertifiedRule, model.rule), advisor=advisor)
        super()._calibrate(attrs.evolve(model, rule=rule), rows, **options)

    def _rule(self) -> CertifiedRule:
        plan = self.plan_
        if self._requirements() != plan.requirements:
            raise NotFittedError("The requirements have changed, so call fit again.")
        if hasattr(self, "calibration_"):
            result = self.calibration_
            plan = plan.for_sample(len(result.calibrators), result.largest_group)
        ancestry = self.schema_.ancestry
        return CertifiedRule(self.label_names_, plan, ancestry, self._best(), level=self._level())

    def _level(self) -> Levels:
        """The allowed error, by name if there are several. A budget's is the bound that it got."""
        requirements = self.plan_.requirements
        if requirements.is_budget and hasattr(self, "calibration_"):
            certificates = self.calibration_.calibrators.values()
            return float(max(certificate.error_bound for certificate in certificates))
        if len(requirements.each) == 1:
            return requirements.each[0].level
        return {required.title: required.level for required in requirements.each}
