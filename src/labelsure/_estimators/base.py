"""What every estimator shares: the split, `fit` and `calibrate`."""

import copy
import operator
from collections.abc import Iterator, Sequence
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
from labelsure._data.numbers import read_level
from labelsure._data.pairing import column_names, row_index
from labelsure._data.sample import Sample
from labelsure._data.splits import AUTO, OUT_OF_FOLD, hold_out
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.calibrating import calibrate, read_bands, require_renewable, settings_of
from labelsure._estimators.reading import read_first
from labelsure._estimators.rule import Rule
from labelsure._estimators.schema import Schema
from labelsure._estimators.wording import with_shared_parameters
from labelsure._plugins.components import group_nested, make_component
from labelsure._plugins.kinds import KIND_OF_PARAMETER
from labelsure._runtime.stored import stored
from labelsure._scoring.learning import Learnt, Parts, learn, settled
from labelsure._scoring.training import Training, has_pretrained_part, warn_of_lost_training
from labelsure._tables.cells import without
from labelsure._tables.shapes import Cells, Component, Data, Floats, Ints, Levels, Seed

_CALIBRATION_FOLDS = 5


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
        verified: bool = False,
        y: Data = None,
    ) -> Self:
        """Train on some of the rows and calibrate on the others, as `calibration_size` says.

        Parameters
        ----------
        X : n rows
            Anything that `estimator` takes.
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
        verified : bool, default=False
            States that a person checked every label, though the labels are just the precomputed
            scores cut at a threshold.
        y : array-like of shape (n, d), optional
            Another name for Y.
        """
        # Fitted aside, so that a failure leaves neither half a model nor a stale calibration.
        fresh = copy.copy(self)
        for name in [name for name in vars(fresh) if name.endswith("_")]:
            delattr(fresh, name)
        Y = y if Y is None else Y
        fresh._fit(X, Y, label_names, strata, groups, sample_weight, verified=verified)
        self.__dict__ = fresh.__dict__
        return self

    def _fit(
        self, X: Data, Y: Data, names: Sequence[str] | None, *beside: Data, verified: bool
    ) -> None:
        parts = self._parts()
        keys = dict(zip(("strata", "groups", "weights"), beside, strict=True))
        rows, self.schema_ = read_first(X, Y, names, parts, missing=self.missing_labels, **keys)
        self.label_names_, self.seed_ = rows.label_names, seed_from(self.random_state)
        self.rng_ = np.random.default_rng([self.seed_, 1])
        if len(getattr(rows.X, "shape", ())) == 2:
            self.n_features_in_ = rows.X.shape[1]
        if columns := column_names(rows.X):
            self.feature_names_in_ = np.array(columns, dtype=object)
        training = Training.of(rows, self.seed_)
        warn_of_lost_training(self.estimator, training)
        read_bands(self.difficulty_bands)
        self._verify()

        learns = (usual := self._usual_share(parts)) != OUT_OF_FOLD
        share = 0 if getattr(self, "calibrate_on_training", False) else self.calibration_size
        if isinstance(share, str) and share == AUTO:
            share = usual
        uses_all = isinstance(share, str) and share == OUT_OF_FOLD
        kept, held = hold_out(rows.group_numbers, 0 if uses_all else share, self.seed_, rows.X)
        if rows.strata and not (len(held) or uses_all):
            raise ValueError("With calibration_size=0, pass strata to calibrate instead of fit.")
        training = training.take(kept) if len(held) else training
        self.seen_ = RowFingerprints.of_training(
            training, self.schema_.labels, self.schema_.is_scores, learns
        )
        learnt = self._adopt(self._learn(training))
        if self.difficulty_bands and learnt.evidence:
            proba = learnt.evidence().proba if parts.trains or parts.adjusts else None
            proba = self.source_.proba(training.X) if proba is None else proba
            self.band_edges_ = self.difficulty_bands, band_edges(proba, self.difficulty_bands)
        folds = list(self._fold_models(training)) if uses_all and learns else []
        if folds:
            self.source_ = self.source_.averaged([model.source for _, model in folds])
        del training, learnt
        if uses_all or len(held):
            rows = rows if uses_all else rows.take(held)
            may_leak = has_pretrained_part(self.estimator)
            self._calibrate(_frozen(self), rows, folds=folds, may_leak=may_leak, verified=verified)

    def _usual_share(self, parts: Parts) -> float | str:
        """The share that calibrates: the hungrier the part that learns, the smaller it is."""
        if parts.trains or parts.adjusts:
            return 0.25 if parts.trains else 0.5
        return 0.8 if self.difficulty_bands else OUT_OF_FOLD

    def _adopt(self, learnt: Learnt) -> Learnt:
        self.source_ = learnt.source
        for name in "measure", "label_space":
            if (part := getattr(learnt, name)) is not None:
                setattr(self, f"{name}_", part)
        return learnt

    def _fold_models(self, training: Training) -> Iterator[tuple[Ints, Calibrated]]:
        """The rows of each fold, and a model that was trained on the others."""
        if not training.can_split():
            raise ValueError(f'calibration_size="{OUT_OF_FOLD}" needs two rows, or two groups.')
        for seen, unseen in training.folds(_CALIBRATION_FOLDS):
            model = copy.copy(self)
            if second := getattr(self.source_, "recalibrator", None):
                model.recalibrator = settled(self.recalibrator, second)
            model._adopt(model._learn(training.take(seen)))
            yield unseen, _frozen(model)

    def calibrate(
        self,
        X: Data,
        Y: Data,
        *,
        strata: Data = None,
        groups: Data = None,
        fair_sample: bool = False,
        verified: bool = False,
    ) -> Self:
        """Replace the calibration, without refitting, on a random sample of new rows.

        Parameters
        ----------
        X, Y, strata, groups
            As in `fit`. A model that has strata or groups needs them here too, with rows of every
            stratum.
        fair_sample : bool, default=False
            States that the rows were drawn at random, though their mix has changed.
        verified : bool, default=False
            States that a person checked every label, though they show far fewer errors than
            expected, or are just the scores cut at a threshold.

        Raises
        ------
        GuaranteeError
            If the rows would void the promise. The model then stays as it was.
        """
        model = _frozen(self).for_any_scores
        strata = self.schema_.strata_in(X) if strata is None else strata
        require_renewable(model, rows := model.labelled(X, Y, strata, groups))
        self._calibrate(model, rows, is_fair=fair_sample, verified=verified)
        self.schema_ = self.schema_.with_keys(strata, model.groups_of(X, groups))
        return self

    def _calibrate(self, model: Calibrated, rows: Sample, **options: Any) -> None:
        n_bands, edges = getattr(self, "band_edges_", (None, None))
        if self.difficulty_bands not in (None, n_bands):
            raise NotFittedError(
                "difficulty_bands has changed, and the bands are set from the training rows, so "
                "call fit again."
            )
        edges = edges if self.difficulty_bands else None
        self.calibration_, self.source_ = calibrate(model, rows, edges, **options)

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

    def _rule(self) -> Rule:
        """The rule that the parameters ask for. It refuses bad ones."""
        raise NotImplementedError

    def _parts(self) -> Parts:
        return Parts(self.estimator)

    def _learn(self, training: Training) -> Learnt:
        return learn(self._parts(), training)

    def _verify(self) -> None:
        """Refuse, before the training, what `calibrate` would refuse after it."""
        (rule := self._rule()).verify()
        settings_of(rule, self.difficulty_bands, self.cross_strata)

    def _labelled(self, values: Cells, X: Data, as_frame: bool) -> Data:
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
        rows = calibrated(self).labelled(X, y)
        right = (without(self._forced(rows.X), rows.unknown) != rows.Y).sum(axis=1) == 0
        weights = np.asarray(1 if sample_weight is None else sample_weight)
        return float(np.average(right, weights=weights * rows.has_label))

    def _forced(self, X: Data) -> Cells:
        return self.predict(X)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `measure__shrinkage` works while `measure` is still a name, too."""
        own, nested = group_nested(params)
        super().set_params(**own)
        for name, inner in nested.items():
            if name not in KIND_OF_PARAMETER or not hasattr(self, name):
                raise ValueError(f"{type(self).__name__} has no component named {name!r}.")
            setattr(self, name, make_component(KIND_OF_PARAMETER[name], self._spec(name), **inner))
        return self

    def _spec(self, parameter: str) -> object:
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
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


_FROZEN: WeakKeyDictionary[CalibratedEstimator, Calibrated] = WeakKeyDictionary()


def calibrated(model: CalibratedEstimator) -> Calibrated:
    """Its frozen value, which is kept until a parameter or a fitted attribute is replaced."""
    kept, now = _FROZEN.get(model), vars(model).values()
    then = vars(kept.estimator).values() if kept else ()
    if kept is None or len(now) != len(then) or not all(map(operator.is_, now, then)):
        kept = _FROZEN[model] = _frozen(model)
    return kept


def _frozen(model: CalibratedEstimator) -> Calibrated:
    require_fitted(model)
    rule, calibration, fault = model._rule(), getattr(model, "calibration_", None), ""
    if calibration is None:
        fault = (
            "is not calibrated, since calibration_size is 0. Call calibrate(X, Y) first, on rows "
            "that it has never seen."
        )
    elif not is_same(
        settings_of(rule, model.difficulty_bands, model.cross_strata), calibration.settings
    ):
        fault = (
            f"was calibrated for {calibration.settings}. Call calibrate or fit again after "
            "changing these."
        )
    has_parts = hasattr(model, "measure_") or getattr(model.source_, "recalibrator", None)
    return Calibrated(
        estimator=copy.copy(model),
        schema=model.schema_,
        source=model.source_,
        rule=rule,
        seen=model.seen_,
        calibration=calibration,
        fault=fault and f"This {type(model).__name__} {fault}",
        takes_sparse=not has_parts and model._parts().takes_sparse,
    )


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
