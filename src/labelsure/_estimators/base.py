"""What every estimator shares: the split, `fit` and `calibrate`."""

import copy
import operator
from collections.abc import Sequence
from typing import Any, Self, cast
from weakref import WeakKeyDictionary

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from labelsure._calibration.result import CalibrationResult
from labelsure._calibration.settings import is_same
from labelsure._data.difficulty import band_edges
from labelsure._data.fingerprints import RowFingerprints
from labelsure._data.left_out import read_ignored
from labelsure._data.numbers import read_level
from labelsure._data.pairing import column_names, row_index
from labelsure._data.sample import Sample
from labelsure._data.schema import Schema
from labelsure._data.splits import AUTO, OUT_OF_FOLD, hold_out
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.calibrating import calibrate, read_bands, require_renewable, settings_of
from labelsure._estimators.finished_rows import fair_rows_for
from labelsure._estimators.judged_rows import Fold
from labelsure._estimators.reading import read_first
from labelsure._estimators.rule import AnyRule
from labelsure._estimators.unread_columns import later_tables
from labelsure._estimators.wording import with_shared_parameters
from labelsure._plugins.components import group_nested, make_component
from labelsure._plugins.kinds import KIND_OF_PARAMETER
from labelsure._runtime.options import option
from labelsure._runtime.stored import stored
from labelsure._scoring.learning import Learnt, Parts, learn, settled
from labelsure._scoring.training import Training, has_pretrained_part, warn_of_lost_training
from labelsure._tables.cells import zero_unknown
from labelsure._tables.shapes import Cells, Component, Data, Floats, Ints, Levels, Seed

_CALIBRATION_FOLDS = 5
_ANSWER_STREAM = 1  # Keeps the draws of later answers apart from the seed's other uses.
# The share of the rows that calibrates. The more that must be learnt first, the smaller it is.
_SHARE_BESIDE_CLASSIFIER = 0.25
_SHARE_BESIDE_ADJUSTMENT = 0.5
_SHARE_BESIDE_BANDS = 0.8


@stored(
    None, "label_names_", "source_", "seed_", "rng_", "seen_", "calibration_",
    "n_features_in_", "feature_names_in_", "schema_", "label_space_", "band_edges_",
)  # fmt: skip
@attrs.define(slots=False, eq=False, repr=False)
class CalibratedEstimator(ClassifierMixin, BaseEstimator):
    """Trains on some rows and calibrates on others. A subclass gives its `_rule` and `_parts`."""

    # For a subclass whose own __init__ lacks them.
    missing_labels = "refuse"
    difficulty_bands = cast(int | None, None)
    cross_strata = True

    label_names_: tuple[str, ...] = attrs.field(init=False)
    source_: Any = attrs.field(init=False)
    seed_: int = attrs.field(init=False)
    rng_: np.random.Generator = attrs.field(init=False)
    seen_: RowFingerprints = attrs.field(init=False)
    calibration_: CalibrationResult = attrs.field(init=False)
    n_features_in_: int = attrs.field(init=False)
    feature_names_in_: Any = attrs.field(init=False)
    schema_: Schema = attrs.field(init=False)
    label_space_: Component = attrs.field(init=False)
    band_edges_: tuple[int, Floats] = attrs.field(init=False)  # With the number that was asked for.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and with_shared_parameters(cls.__doc__)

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
        verified: bool = False,
        y: Data = None,
    ) -> Self:
        """Train on some of the rows and calibrate on the others, as `calibration_size` says.

        Parameters
        ----------
        X : n rows
            Anything that `estimator` takes. Precomputed scores may come with embeddings, as
            `Evidence(scores, features=...)`.
        Y : array-like of shape (n, d), optional
            (n, d) of 0 and 1, or a list of tag names per row. A data frame's columns name the
            labels.
        label_names : sequence of str, optional
            Names for the labels, if Y has none.
        strata : array-like of shape (n,) or (n, k), optional
            One value per row, such as a hospital. The guarantee then holds in each. Several columns
            are crossed.
        groups : array-like of shape (n,), optional
            One value per row, such as a patient. A group stays on one side of every split, and the
            guarantee is for a random row of a new group.
        sample_weight : array-like of shape (n,), optional
            For training the classifier. Calibration rows all count alike.
        ignore_columns : sequence of str
            Columns of data frames that have no bearing on the labels or the scores. The model
            remembers them.
        verified : bool, default=False
            States that a person checked every label, though the labels seem to be made from the
            precomputed scores, as by cutting them at a threshold.
        y : array-like of shape (n, d), optional
            Another name for Y.
        """
        # Fitted aside, so that a failure leaves neither half a model nor a stale calibration.
        fresh = copy.copy(self)
        for name in [name for name in vars(fresh) if name.endswith("_")]:
            delattr(fresh, name)
        rows, fresh.schema_ = read_first(
            X,
            y if Y is None else Y,
            label_names,
            fresh._parts(),
            strata=strata,
            groups=groups,
            weights=sample_weight,
            missing=fresh.missing_labels,
            ignored=read_ignored(ignore_columns),
        )
        fresh._fit(rows, verified)
        self.__dict__ = fresh.__dict__
        return self

    def _fit(self, rows: Sample, verified: bool) -> None:
        if not self._may_use_features():
            rows = rows.without_features()
        self._describe(rows)
        training = Training.of(rows, self.seed_)
        warn_of_lost_training(self.estimator, training)
        read_bands(self.difficulty_bands)
        self._verify()

        # Split the rows. Out of fold, all of them train and all calibrate.
        usual_share = self._usual_share(self._parts())
        share = self._calibration_share(usual_share)
        is_out_of_fold = isinstance(share, str) and share == OUT_OF_FOLD
        share_held = 0 if is_out_of_fold else share
        kept, held = hold_out(rows.group_numbers, share_held, self.seed_, rows.X)
        if rows.strata and not (len(held) or is_out_of_fold):
            raise ValueError(
                f"With {option('calibration_size', 0)}, pass strata to calibrate instead of fit."
            )
        if len(held):
            training = training.take(kept)

        # A model that learns nothing needs no folds, and its guarantee on all rows is exact.
        learns = usual_share != OUT_OF_FOLD
        self._train(training, learns)
        folds = self._train_folds(training) if is_out_of_fold and learns else []
        del training  # Its slice of X may be huge.

        if self.source_.n_features is None:
            rows = rows.without_features()
        if len(held):
            rows = rows.take(held)
        if len(held) or is_out_of_fold:
            may_leak = has_pretrained_part(self.estimator)
            self._calibrate(_frozen(self), rows, folds=folds, may_leak=may_leak, verified=verified)

    def _describe(self, rows: Sample) -> None:
        """Set the fitted attributes that need no training."""
        self.label_names_ = rows.label_names
        self.seed_ = seed_from(self.random_state)
        self.rng_ = np.random.default_rng([self.seed_, _ANSWER_STREAM])
        if len(getattr(rows.X, "shape", ())) == 2:
            self.n_features_in_ = rows.X.shape[1]
        columns = column_names(rows.X)
        if columns:
            self.feature_names_in_ = np.array(columns, dtype=object)

    def _usual_share(self, parts: Parts) -> float | str:
        """The share that calibrates by default. It is OUT_OF_FOLD only if nothing is learnt."""
        if parts.trains:
            return _SHARE_BESIDE_CLASSIFIER
        if parts.learns_from_scores:
            return _SHARE_BESIDE_ADJUSTMENT
        if self.difficulty_bands:
            return _SHARE_BESIDE_BANDS
        return OUT_OF_FOLD

    def _calibration_share(self, usual_share: float | str) -> object:
        """As the user asked for it. `hold_out` checks it."""
        if getattr(self, "calibrate_on_training", False):
            return 0
        if isinstance(self.calibration_size, str) and self.calibration_size == AUTO:
            return usual_share
        return self.calibration_size

    def _train(self, training: Training, learns: bool) -> None:
        schema = self.schema_
        training = training.scored(schema.is_scores)
        self.seen_ = RowFingerprints.of_training(training, schema.labels, schema.is_scores, learns)
        learnt = self._learn(training)
        self._adopt(learnt)
        if not (self.difficulty_bands and learnt.evidence):
            return

        # A model is too sure of the rows that it learnt from, so those are judged out of fold.
        parts = self._parts()
        if parts.trains or parts.learns_from_scores:
            proba = learnt.evidence().proba
        else:
            proba = self.source_.proba(training.inputs)
        self.band_edges_ = self.difficulty_bands, band_edges(proba, self.difficulty_bands)

    def _adopt(self, learnt: Learnt) -> None:
        self.source_ = learnt.source
        if learnt.measure is not None:
            self.measure_ = learnt.measure
        if learnt.label_space is not None:
            self.label_space_ = learnt.label_space

    def _train_folds(self, training: Training) -> list[Fold]:
        """Train a model without each fold. From then on, this one answers by their mean."""
        if not training.can_split():
            raise ValueError(
                f"{option('calibration_size', OUT_OF_FOLD)} needs two rows, or two groups."
            )
        recalibrator = getattr(self.source_, "recalibrator", None)
        folds = []
        for seen, unseen in training.folds(_CALIBRATION_FOLDS):
            model = copy.copy(self)
            if recalibrator:
                model.recalibrator = settled(self.recalibrator, recalibrator)
            model._adopt(model._learn(training.take(seen).scored(self.schema_.is_scores)))
            folds.append(Fold(unseen, _frozen(model)))
        self.source_ = self.source_.averaged([fold.model.source for fold in folds])
        return folds

    def calibrate(
        self,
        X: Data,
        Y: Data,
        *,
        strata: Data = None,
        groups: Data = None,
        ignore_columns: Sequence[str] = (),
        fair_sample: bool = False,
        verified: bool = False,
    ) -> Self:
        """Replace the calibration, without refitting, on a random sample of new rows.

        Parameters
        ----------
        X, Y, strata, groups, ignore_columns
            As in `fit`. A model that has strata or groups needs them here too, with rows of every
            stratum. Y may be a backlog's finished table, of which only the spot checks count.
        fair_sample : bool, default=False
            States that the rows were drawn at random. Without it, they are refused if they are much
            easier or harder than the last calibration's rows.
        verified : bool, default=False
            States that a person checked every label, though they show far fewer errors than
            expected, or are just the scores cut at a threshold.

        Raises
        ------
        GuaranteeError
            If the rows would void the promise. The model then stays as it was.
        """
        model = _frozen(self).for_any_scores
        fair = fair_rows_for(model, X, Y, strata=strata, groups=groups)
        strata, groups = fair.beside.values()
        X, Y = later_tables(self.schema_, fair.X, fair.Y, ignore_columns, [strata, groups])
        if strata is None:
            strata = self.schema_.strata_in(X)
        rows = model.read_sample(X, Y, strata, groups)
        require_renewable(model, rows)
        self._calibrate(model, rows, is_fair=fair_sample, verified=verified)
        schema = self.schema_.with_keys(strata, model.groups_of(X, groups))
        self.schema_ = schema.ignoring(ignore_columns)
        note_table_uses(self, fair.uses())
        return self

    def _calibrate(self, model: Calibrated, rows: Sample, **options: Any) -> None:
        calibration = calibrate(model, rows, self._edges_of_bands(), **options)
        self.calibration_ = calibration.result
        self.source_ = calibration.source

    def _edges_of_bands(self) -> Floats | None:
        if self.difficulty_bands is None:
            return None
        n_bands, edges = getattr(self, "band_edges_", (None, None))
        if self.difficulty_bands != n_bands:
            raise NotFittedError(
                "difficulty_bands has changed, and the bands are set from the training rows, so "
                "call fit again."
            )
        return edges

    def thresholds(self, significance: Levels = 0.1) -> pd.DataFrame:
        """A table such that comparing `predict_proba` with it gives the answers, exactly.

        Parameters
        ----------
        significance : float, default=0.1
            The level, in any form that this model's answers take.

        Returns
        -------
        pandas.DataFrame
            A line per label, or per stratum and label. For `RiskController`, a label is predicted
            if its probability is at least `threshold`. For `VerdictClassifier`, it is absent up
            to `absent_at_most`, present from `present_at_least`, and undecided between, where
            `between` says whether both values conform or neither. With a recalibrator or a
            hierarchy, they do not apply to your own scores, and a column `applies_to` says so. A
            column `then` names any step that must follow, to keep to the hierarchy.

        Raises
        ------
        ValueError
            For regions and selection, which no threshold per label can give.
        """
        return self._at(significance).thresholds()

    def _at(self, significance: Levels, **options: Any) -> Calibrated:
        if significance is None:  # It would stand for the default.
            read_level(significance)
        return calibrated(self).at(significance, **options)

    def _rule(self) -> AnyRule:
        """The rule that the parameters ask for. It refuses bad ones."""
        raise NotImplementedError

    def _parts(self) -> Parts:
        return Parts(self.estimator)

    def _may_use_features(self) -> bool:
        return self._parts().may_use_features

    def _learn(self, training: Training) -> Learnt:
        return learn(self._parts(), training)

    def _verify(self) -> None:
        """Refuse, before the training, what `calibrate` would refuse after it."""
        rule = self._rule()
        rule.verify()
        settings_of(rule, self.difficulty_bands, self.cross_strata)

    def _labelled(self, values: Cells, X: Data, as_frame: bool) -> Data:
        """The table as it is or, if asked, as a frame with X's index and the labels' names."""
        if not as_frame:
            return values
        if sparse.issparse(values):
            frame = pd.DataFrame.sparse.from_spmatrix(values, columns=list(self.label_names_))
            return frame.astype(pd.SparseDtype(values.dtype, 0))
        return pd.DataFrame(values, row_index(X), list(self.label_names_))

    @property
    def classes_(self) -> Ints:
        """The label columns, as scikit-learn's multi-label classifiers give them."""
        return np.arange(len(self.label_names_))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of rows whose likeliest label-set has every known label right."""
        rows = calibrated(self).read_sample(X, y)
        predicted = zero_unknown(self._forced(rows.inputs), rows.unknown)
        is_right = (predicted != rows.Y).sum(axis=1) == 0
        weights = np.asarray(1 if sample_weight is None else sample_weight)
        return float(np.average(is_right, weights=weights * rows.has_label))

    def _forced(self, X: Data) -> Cells:
        """Each row's likeliest label-set."""
        return self.predict(X)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `measure__shrinkage` works while `measure` is still a name, too."""
        direct, nested = group_nested(params)
        super().set_params(**direct)
        for name, inner in nested.items():
            if name not in KIND_OF_PARAMETER or not hasattr(self, name):
                raise ValueError(f"{type(self).__name__} has no component named {name!r}.")
            component = make_component(KIND_OF_PARAMETER[name], self._spec(name), **inner)
            setattr(self, name, component)
        return self

    def _spec(self, parameter: str) -> object:
        """The component that a parameter stands for, or its name."""
        return getattr(self, parameter)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "seen_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        # X goes to the classifier untouched, and is for it to accept or refuse.
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags


_FROZEN: WeakKeyDictionary[CalibratedEstimator, Calibrated] = WeakKeyDictionary()


def calibrated(model: CalibratedEstimator) -> Calibrated:
    """Its frozen value, which is kept until a parameter or a fitted attribute is replaced."""
    frozen = _FROZEN.get(model)
    if frozen is not None:
        now = vars(model).values()
        then = vars(frozen.estimator).values()
        if len(now) == len(then) and all(map(operator.is_, now, then)):
            return frozen
    frozen = _frozen(model)
    _FROZEN[model] = frozen
    return frozen


def _frozen(model: CalibratedEstimator) -> Calibrated:
    require_fitted(model)
    rule = model._rule()
    calibration = getattr(model, "calibration_", None)
    needs_every_cell = hasattr(model, "measure_") or getattr(model.source_, "recalibrator", None)
    return Calibrated(
        estimator=copy.copy(model),
        schema=model.schema_,
        source=model.source_,
        rule=rule,
        seen=model.seen_,
        calibration=calibration,
        fault=_fault_of(model, rule, calibration),
        takes_sparse=not needs_every_cell and model._parts().takes_sparse,
        n_features=model.source_.n_features,
    )


def _fault_of(
    model: CalibratedEstimator, rule: AnyRule, calibration: CalibrationResult | None
) -> str:
    """Why the calibration cannot serve the rule, or nothing if it can."""
    name = type(model).__name__
    if calibration is None:
        return (
            f"This {name} is not calibrated, since calibration_size is 0. Call calibrate(X, Y) "
            "first, on rows that it has never seen."
        )
    settings = settings_of(rule, model.difficulty_bands, model.cross_strata)
    if is_same(settings, calibration.settings):
        return ""
    return (
        f"This {name} was calibrated for {calibration.settings}. Call calibrate or fit again after "
        "changing these."
    )


def note_table_uses(model: CalibratedEstimator, sentences: str) -> None:
    """Keep, with the calibration, what the rows of a finished table served for."""
    if sentences and hasattr(model, "calibration_"):
        model.calibration_ = attrs.evolve(model.calibration_, table_uses=sentences)


def require_fitted(model: BaseEstimator) -> None:
    if not model.__sklearn_is_fitted__():
        raise NotFittedError(f"This {type(model).__name__} is not fitted. Call fit(X, Y) first.")


def require_model(model: object, user: str) -> None:
    if not isinstance(model, CalibratedEstimator):
        raise TypeError(f"{user} takes a labelsure estimator, got {type(model).__name__}.")
    require_fitted(model)


def seed_from(random_state: Seed) -> int:
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))
