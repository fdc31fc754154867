"""What every estimator shares: the split, `fit`, `calibrate` and the handling of their input."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from labelsure._calibration import leaks
from labelsure._calibration.scores import is_single_precision
from labelsure._calibration.splits import hold_out, one_per_group
from labelsure._calibration.strata import Assignment, rows_by_index
from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.extras import import_extra
from labelsure._contracts.problems import GuaranteeWarning, warn
from labelsure._contracts.rows import take_rows
from labelsure._estimators.training import Source, Training, has_pretrained_part, is_precomputed
from labelsure._inputs.columns import column_names, in_order, match_columns
from labelsure._inputs.keys import Keys, read_keys
from labelsure._inputs.tables import (
    read_labels,
    read_rows,
    read_training_labels,
    refuse_class_probabilities,
    require_rows,
)
from labelsure._registry.components import group_nested, make_component
from labelsure._registry.kinds import KIND_OF_PARAMETER


@attrs.define(slots=False, eq=False, repr=False)
class CalibratedEstimator(ClassifierMixin, BaseEstimator):
    """Trains on some rows and calibrates on others.

    A subclass says what it learns (`_train`), what it reads from X (`_batch`) and what it keeps
    of the calibration rows (`_summarise`).
    """

    label_names_: tuple[str, ...] = attrs.field(init=False)
    source_: Source = attrs.field(init=False)
    seed_: int = attrs.field(init=False)
    rng_: np.random.Generator = attrs.field(init=False)
    seen_: leaks.Seen = attrs.field(init=False)
    calibration_: dict[str | None, Any] = attrs.field(init=False)
    calibrated_for_: dict[str, Any] = attrs.field(init=False)
    n_features_in_: int = attrs.field(init=False)
    feature_names_in_: Any = attrs.field(init=False)
    fitted_on_array_: bool = attrs.field(init=False)

    def fit(
        self,
        X: Any,
        Y: Any,
        *,
        label_names: Sequence[str] | None = None,
        strata: Any = None,
        groups: Any = None,
    ) -> Self:
        """Train, and calibrate on a random share `calibration_size` of the rows, held out.

        Args:
            X: Anything that `estimator` takes.
            Y: (n, d) of 0 and 1. A data frame's columns name the labels.
            label_names: Names for the labels, if Y has none.
            strata: One value per row, such as a hospital. The guarantee then holds in each.
            groups: One value per row, such as a patient. A group stays on one side of every
                split, and the guarantee is for a random row of a new group.
        """
        # Fitted aside, so that a failure leaves neither half a model nor a stale calibration.
        fresh = copy.copy(self)
        for name in [name for name in vars(fresh) if name.endswith("_")]:
            delattr(fresh, name)
        fresh._fit(X, Y, label_names, strata, groups)
        self.__dict__ = fresh.__dict__
        return self

    def _fit(self, X: Any, Y: Any, names: Sequence[str] | None, strata: Any, groups: Any) -> None:
        X, n_rows = read_rows(X)
        fallback = None
        if is_precomputed(self.estimator):
            refuse_class_probabilities(X)
            fallback = column_names(X)
        Y, self.label_names_ = read_training_labels(Y, names, fallback)
        require_rows(n_rows, len(Y), "Y")
        strata, groups = read_keys(strata, n_rows, "strata"), read_keys(groups, n_rows, "groups")
        self.seed_ = _draw_seed(self.random_state)
        self.rng_ = np.random.default_rng([self.seed_, 1])
        if len(getattr(X, "shape", ())) == 2:
            self.n_features_in_ = X.shape[1]
        if columns := column_names(X):
            self.feature_names_in_ = np.array(columns, dtype=object)

        index = np.arange(n_rows) if groups is None else groups.index
        everything = Training(X, Y, self.label_names_, index, self.seed_)
        if is_precomputed(self.estimator):
            # Checked before the split, so that an error gives the row as the user knows it.
            Source.fit(self.estimator, everything).proba(X)
        self._calibration_settings()  # Refuses bad ones before any training.
        share = self._share_held_out()
        kept, held = hold_out(index, share, np.random.default_rng([self.seed_, 2]))
        if strata and not len(held):
            raise ValueError("With calibration_size=0, pass strata to calibrate instead of fit.")
        self._train(everything.take(kept) if len(held) else everything)
        self.seen_ = leaks.Seen.of(X, Y, groups.take(kept).names if groups else ())
        if len(held):
            strata, groups = (keys and keys.take(held) for keys in (strata, groups))
            self._calibrate(
                take_rows(X, held), Y[held], strata, groups, has_pretrained_part(self.estimator)
            )

    def calibrate(self, X: Any, Y: Any, *, strata: Any = None, groups: Any = None) -> Self:
        """Replace the calibration, without refitting. The rows must be new to the model.

        The arguments are those of `fit`.
        """
        X, n_rows = self._read_rows(X)
        Y = read_labels(Y, self.label_names_, n_rows)
        strata, groups = read_keys(strata, n_rows, "strata"), read_keys(groups, n_rows, "groups")
        reused = self._learns() and self.seen_.warn_of_reuse(X, Y, groups.names if groups else ())
        if len(self.seen_.groups) and not groups:
            warn(
                "fit had groups, and calibrate has none. If a group has several of these rows, the "
                "guarantee does not hold: pass groups= here too.",
                GuaranteeWarning,
            )
        self._calibrate(X, Y, strata, groups, not reused)
        return self

    def _calibrate(
        self, X: Any, Y: Ints, strata: Keys | None, groups: Keys | None, may_leak: bool
    ) -> None:
        settings = self._calibration_settings()
        if groups:
            chosen = one_per_group(groups.index, np.random.default_rng([self.seed_, 3]))
            X, Y, strata = take_rows(X, chosen), Y[chosen], strata and strata.take(chosen)
        batch = self._batch(X)
        proba = self._label_probabilities(batch, X)
        if may_leak:
            leaks.warn_if_too_good(proba, Y)
        coarse = not is_precomputed(self.estimator) and is_single_precision(proba)
        if strata is None:
            self.calibration_ = {None: self._summarise(batch, Y, coarse)}
        else:
            self.calibration_ = {
                stratum: self._summarise(batch.take(rows), Y[rows], coarse)
                for stratum, rows in zip(strata.names, rows_by_index(strata.index), strict=True)
            }
        self.calibrated_for_ = settings

    def _assign(self, strata: Any, n_rows: int) -> Assignment[Any]:
        """The calibration for each row of a query."""
        if not hasattr(self, "calibration_"):
            raise NotFittedError(
                f"This {type(self).__name__} is not calibrated, since calibration_size is 0. "
                "Call calibrate(X, Y) first, on rows that it has never seen."
            )
        if self._calibration_settings() != self.calibrated_for_:
            raise NotFittedError(
                f"This {type(self).__name__} was calibrated for {self.calibrated_for_}. "
                "Call calibrate or fit again after changing these."
            )
        keys = read_keys(strata, n_rows, "strata")
        if keys is None and None in self.calibration_:
            return Assignment([None], np.zeros(n_rows, dtype=np.int64), [self.calibration_[None]])
        if keys is None:
            raise ValueError("This model was calibrated within strata, so pass strata= here too.")
        if None in self.calibration_:
            raise ValueError("This model was calibrated without strata: pass them to calibrate.")
        unseen = self._no_calibration()
        return Assignment(
            keys.names, keys.index, [self.calibration_.get(name, unseen) for name in keys.names]
        )

    def _is_stratified(self) -> bool:
        return hasattr(self, "calibration_") and None not in self.calibration_

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit(X, Y) first.")

    def _read_batch(self, X: Any) -> Any:
        return self._batch(self._read_rows(X)[0])

    def _read_rows(self, X: Any) -> tuple[Any, int]:
        self._require_fitted()
        if hasattr(self, "fitted_on_array_") and (given := column_names(X)):
            X = np.asarray(X)[:, match_columns(given, self.feature_names_in_, "X")]
        return read_rows(in_order(X, getattr(self, "feature_names_in_", ())))

    def _name_features(self, names: Sequence[str]) -> None:
        """For a model fitted on an array, whose classifier cannot check names for itself."""
        self.feature_names_in_, self.fitted_on_array_ = np.array(names, dtype=object), True

    def _labelled(self, values: Any, X: Any, as_frame: bool) -> Any:
        if not as_frame:
            return values
        index = X.index if hasattr(X, "iloc") else None
        return import_extra("pandas", "frames").DataFrame(values, index, list(self.label_names_))

    def _share_held_out(self) -> float:
        return self.calibration_size  # type: ignore[no-any-return]

    def _calibration_settings(self) -> dict[str, Any]:
        """The checked parameters on which `_summarise` depends."""
        return {}

    def _learns(self) -> bool:
        """Whether anything was learnt from the rows given to fit."""
        return True

    def _train(self, training: Training) -> None:
        self.source_ = Source.fit(self.estimator, training)

    def _batch(self, X: Any) -> Any:
        return self.source_.evidence(X)

    def _label_probabilities(self, batch: Any, X: Any) -> Floats:
        return np.asarray(batch.proba)

    def _summarise(self, batch: Any, Y: Ints, coarse: bool) -> Any:
        """`coarse`: the probabilities carry the noise of single precision."""
        raise NotImplementedError

    def _no_calibration(self) -> Any:
        """What `_summarise` would make of no rows."""
        raise NotImplementedError

    @property
    def classes_(self) -> Ints:
        """The label columns, as scikit-learn's multi-label classifiers give them."""
        return np.arange(len(self.label_names_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows for which `predict` has every label right."""
        predicted = self.predict(X)
        right = (predicted == read_labels(y, self.label_names_, len(predicted))).all(axis=1)
        return float(np.average(right, weights=sample_weight))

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


def _draw_seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))
