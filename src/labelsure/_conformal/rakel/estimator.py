"""Conformal prediction with random k-labelsets."""

from typing import cast

import attrs
import numpy as np

from labelsure._calibration.p_values import Calibration
from labelsure._calibration.result import CalibrationResult
from labelsure._conformal.rakel.ensemble import Ensemble, Recipe
from labelsure._conformal.rakel.subsets import draw_subsets
from labelsure._conformal.rakel.votes import MemberCalibrations, Votes
from labelsure._conformal.regions.estimator import RegionEstimator
from labelsure._conformal.regions.rule import RegionAnswers
from labelsure._data.numbers import read_level
from labelsure._data.splits import AUTO, OUT_OF_FOLD
from labelsure._estimators.base import calibrated
from labelsure._estimators.rule import AnyRule
from labelsure._plugins.components import describe, make_component
from labelsure._plugins.evidence import Members
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._plugins.guards import labels_for_plugin
from labelsure._plugins.kinds import KINDS, MEMBER_DEFAULTS, VOTING_AGGREGATOR
from labelsure._runtime.options import option
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._scoring.learning import Learnt, Parts
from labelsure._scoring.search.scorer import Scorer
from labelsure._scoring.search.space import Space
from labelsure._scoring.search.walk import DEFAULT_BUDGET
from labelsure._scoring.training import Folds, Training, fit_label_space, is_precomputed, read_cv
from labelsure._tables.shapes import Component, Data, Floats, Seed


@stored("rakel", "aggregator_")
@attrs.define(slots=False, eq=False, repr=False)
class RakelClassifier(RegionEstimator):
    """CP-RAkEL (Yang et al., 2017): one member per small subset of the labels, then joined.

    With a joint aggregator, the default, it has the methods and the guarantee of
    `ConformalClassifier`. With a voting one such as "rakel-average" it is the published method,
    which offers `predict`, `label_p_values` and `predict_labels`, and **guarantees nothing**.

    Parameters
    ----------
    estimator : classifier, str, optional
        Each member's classifier; None for a label-powerset forest. A frozen or precomputed one
        covers all labels, and each member reads its own columns.
    measure : str, NonconformityMeasure or function
        Each member's measure.
    aggregator : str or Aggregator
        A plugin name or an object.
    labelset_size : int, default=2
        The labels per member, k: at most 12, and lowered to d if it is larger.
    n_models : int, optional
        The number of members; 3 d by default, and never more than C(d, k).
    disjoint : bool, default=False
        Split the labels into subsets that do not overlap.
    label_space : str or LabelSpace
        The candidates, for a joint aggregator.
    $calibration_size
    calibrate_on_training : bool, default=False
        Algorithm 1 as printed, for a voting aggregator: nothing is held out, and members calibrate
        on their training rows, smoothed. Their p-values are then not valid, and `fit` warns.
    cv : int, splitter or None, default=2
        The folds from which the aggregator, and the members' measures, learn.
    smoothing : bool, default=False
        Break ties at random.
    n_jobs : int, optional
        Workers for the members, and threads for the search.
    random_state : int, Generator, optional
        Seeds the subsets, the splits and every unseeded component.
    search_budget : int
        The steps that the pruned search may take per row.
    verbose : int, default=0
        Above 0, joblib reports progress while members train.
    missing_labels : {"refuse", "ignore"}, default="refuse"
        With "ignore", NaN in Y is an unknown label. A region then holds a label-set that agrees
        with the known ones.

    Attributes
    ----------
    label_names_ : tuple of str
        The name of each label.
    aggregator_ : Aggregator
        The fitted aggregator.
    label_space_ : LabelSpace
        The fitted label space.

    References
    ----------
    Yang et al., 2017, "CP-RAkEL: improving random k-labelsets with conformal prediction for
    multi-label classification".

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> model = RakelClassifier("precomputed", "euclidean", random_state=0).fit(P, Y)
    >>> model.predict_regions([[0.99, 0.5, 0.01]], significance=0.05).sizes
    array([2])
    """

    estimator: Component = None
    measure: Component = MEMBER_DEFAULTS["measure"]
    aggregator: Component = KINDS["aggregator"].default
    labelset_size: int = 2
    n_models: int | None = None
    disjoint: bool = attrs.field(default=False, kw_only=True)
    label_space: Component = attrs.field(default=KINDS["label_space"].default, kw_only=True)
    calibration_size: float | str = attrs.field(default=AUTO, kw_only=True)
    calibrate_on_training: bool = attrs.field(default=False, kw_only=True)
    cv: Folds = attrs.field(default=2, kw_only=True)
    smoothing: bool = attrs.field(default=False, kw_only=True)
    n_jobs: int | None = attrs.field(default=None, kw_only=True)
    random_state: Seed = attrs.field(default=None, kw_only=True)
    search_budget: int = attrs.field(default=DEFAULT_BUDGET, kw_only=True)
    verbose: int = attrs.field(default=0, kw_only=True)
    missing_labels: str = attrs.field(default="refuse", kw_only=True)

    aggregator_: Component = attrs.field(init=False)

    @property
    def subsets_(self) -> list[tuple[int, ...]]:
        """The label columns of each member."""
        return [member.subset for member in self.source_.members]

    @property
    def classifiers_(self) -> list[Component]:
        """The fitted classifier of each member, unless they share a pretrained one."""
        return [member.source.classifier for member in self.source_.members if member.source]

    def predict(self, X: Data, *, as_frame: bool = False) -> Data:
        """The (n, d) lowest-scoring label-sets or, with a voting aggregator, Algorithm 3's votes.

        It needs no calibration and carries no guarantee.
        """
        model = calibrated(self)
        if not isinstance(model.rule, Votes):
            return super().predict(X, as_frame=as_frame)
        labels = model.rule.predict(cast(Members, model.whole_evidence(X, "predict")))
        return self._labelled(labels.astype(np.int64), X, as_frame)

    def member_p_values(self, X: Data, *, strata: Data = None) -> list[Floats]:
        """With a voting aggregator, each member's (n, 2**k) p-values for its own labels.

        Each member's are valid alone, unless it was calibrated on its training rows.
        """
        votes = self._votes()
        model = calibrated(self)
        members = cast(Members, model.evidence(X))
        return votes.p_values(members, model.assign(X, strata, members))

    def label_p_values(self, X: Data, *, strata: Data = None) -> Floats:
        """With a voting aggregator, Algorithm 4's (n, d) averages. They guarantee nothing."""
        votes = self._votes()
        model = calibrated(self)
        members = cast(Members, model.evidence(X))
        return votes.averages(members, model.assign(X, strata, members))

    def predict_labels(
        self, X: Data, significance: float = 0.1, *, strata: Data = None, as_frame: bool = False
    ) -> Data:
        """Algorithm 4's (n, d) output: labels whose average passes the level. No guarantee."""
        significance = read_level(significance)
        is_predicted = self.label_p_values(X, strata=strata) > significance
        return self._labelled(is_predicted.astype(np.int64), X, as_frame)

    def _rule(self) -> AnyRule:
        is_joint = hasattr(self.aggregator_, "score")
        if is_joint:
            return self._scored_by(Scorer(self.aggregator_, "aggregator"))
        on_training = bool(self.calibrate_on_training)
        smoothing = self.rng_ if self.smoothing or on_training else None
        return Votes(self.label_names_, self.aggregator_, on_training, smoothing)

    def _parts(self) -> Parts:
        return Parts(self.estimator, label_space=self.label_space, has_members=True)

    def _regions(self) -> RegionAnswers:
        rule = calibrated(self).rule
        if isinstance(rule, Votes):
            rule.answer()  # It refuses.
        return super()._regions()

    def _votes(self) -> Votes:
        rule = calibrated(self).rule
        if not isinstance(rule, Votes):
            raise ValueError(
                f"{describe('aggregator', self.aggregator_)} calibrates whole label-sets, so use "
                "predict_regions or p_value. This method needs a voting aggregator, such as "
                f"{VOTING_AGGREGATOR!r}."
            )
        return rule

    def _spec(self, parameter: str) -> object:
        spec = getattr(self, parameter)
        if spec is None:
            return MEMBER_DEFAULTS.get(parameter)
        return spec

    def _learn(self, training: Training) -> Learnt:
        self.aggregator_ = training.component("aggregator", self.aggregator)
        self.label_space_ = fit_label_space(self.label_space, training)
        rule = self._rule()
        self._require_options_to_suit(rule, training)
        usable_rows = training.usable_by("aggregator", self.aggregator_)

        recipe = self._recipe(training)
        ensemble = recipe.fit(training)

        members = recipe.training_members(ensemble, training)
        if len(usable_rows) < training.n_rows:
            members = members.take(usable_rows)
        self.aggregator_.fit(members, labels_for_plugin(training.Y[usable_rows]))

        if self.calibrate_on_training:
            self._calibrate_on_training(ensemble, training, rule)
        return Learnt(ensemble)

    def _require_options_to_suit(self, rule: AnyRule, training: Training) -> None:
        """Refuse the options that are only for the other kind of aggregator."""
        if not isinstance(rule, Votes):
            if self.calibrate_on_training:
                raise ValueError(
                    "calibrate_on_training would void the guarantee of a joint aggregator. It is "
                    f"for reproducing the paper, with aggregator={VOTING_AGGREGATOR!r}."
                )
            return
        if not Space(self.label_space_).is_powerset:
            raise ValueError(
                "Votes decide each label by itself, so they cannot keep to a restricted "
                "label_space. Use a joint aggregator, such as the default."
            )
        if self.calibration_size == OUT_OF_FOLD:
            raise ValueError(
                f'Votes promise nothing, so "{OUT_OF_FOLD}" is of no use to them. Give '
                f"{option('calibration_size')} a share, or use a joint aggregator, such as the "
                "default."
            )
        rule.require_complete(training)

    def _recipe(self, training: Training) -> Recipe:
        rng = np.random.default_rng(training.seed)
        n_labels = len(training.label_names)
        subsets = draw_subsets(n_labels, self.labelset_size, self.n_models, self.disjoint, rng)

        # Names are resolved here, since a worker may not know this process's plugins.
        measure = make_component("measure", self._spec("measure"))
        estimator = self._spec("estimator")
        if not is_precomputed(estimator):
            estimator = make_component("classifier", estimator)
        return Recipe(estimator, measure, subsets, read_cv(self.cv), self.n_jobs, self.verbose)

    def _calibrate_on_training(self, ensemble: Ensemble, training: Training, rule: AnyRule) -> None:
        warn(
            "calibrate_on_training calibrates on the training rows, as the paper prints it. "
            "The members' p-values are not valid.",
            GuaranteeWarning,
        )
        members = [Calibration(scores) for scores in ensemble.training_scores(training)]
        self.calibration_ = CalibrationResult({None: MemberCalibrations(members)}, rule.settings)
