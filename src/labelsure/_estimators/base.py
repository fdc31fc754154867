"""What every estimator shares: the split, `fit`, `calibrate` and the handling of their input."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from labelsure._calibration import leaks, signs
from labelsure._calibration.scores import is_single_precision
from labelsure._calibration.splits import hold_out, one_per_group
from labelsure._calibration.strata import Assignment, Strata, rows_by_index
from labelsure._contracts.arrays import Ints
from labelsure._contracts.exceptions import GuaranteeWarning, warn
from labelsure._contracts.stored import stored
from labelsure._estimators.answers import AnswerKind
from labelsure._estimators.training import (
    Source,
    Training,
    has_pretrained_part,
    is_precomputed,
    is_pretrained,
    warn_of_lost_training,
)
from labelsure._inputs.feature_types import feature_types
from labelsure._inputs.keys import read_keys
from labelsure._inputs.labels import read_label_names
from labelsure._inputs.pairing import (
    column_names,
    in_order,
    match_columns,
    require_same_order,
    row_index,
)
from labelsure._inputs.probabilities import as_probability_table, refuse_unnamed
from labelsure._inputs.rows import Rows
from labelsure._inputs.tables import read_rows
from labelsure._registry.components import group_nested, make_component
from labelsure._registry.kinds import KIND_OF_PARAMETER


@stored(
    None, "label_names_", "source_", "seed_", "rng_", "seen_", "calibration_",
    "n_features_in_", "feature_names_in_", "feature_types_", "fitted_on_array_",
)  # fmt: skip
@attrs.define(slots=False, eq=False, repr=False)
class CalibratedEstimator(ClassifierMixin, BaseEstimator):
    """Trains on some rows and calibrates on others. A subclass gives `_kind`, and may `_train`."""

    label_names_: tuple[str, ...] = attrs.field(init=False)
    source_: Any = attrs.field(init=False)
    seed_: int = attrs.field(init=False)
    rng_: np.random.Generator = attrs.field(init=False)
    seen_: leaks.Seen = attrs.field(init=False)
    calibration_: Strata[Any] = attrs.field(init=False)
    n_features_in_: int = attrs.field(init=False)
    feature_names_in_: Any = attrs.field(init=False)
    feature_types_: list[str] = attrs.field(init=False)
    fitted_on_array_: bool = attrs.field(init=False)

    def fit(
        self,
        X: Any,
        Y: Any = None,
        *,
        label_names: Sequence[str] | None = None,
        strata: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        y: Any = None,
    ) -> Self:
        """Train, and calibrate on a random share `calibration_size` of the rows, held out.

        Args:
            X: Anything that `estimator` takes.
            Y: (n, d) of 0 and 1, or a list of tag names per row. A data frame's columns name the
                labels.
            label_names: Names for the labels, if Y has none.
            strata: One value per row, such as a hospital. The guarantee then holds in each.
                Several columns are crossed.
            groups: One value per row, such as a patient. A group stays on one side of every
                split, and the guarantee is for a random row of a new group.
            sample_weight: For training the classifier. Calibration rows all count alike.
            y: Another name for Y.
        """
        # Fitted aside, so that a failure leaves neither half a model nor a stale calibration.
        fresh = copy.copy(self)
        for name in [name for name in vars(fresh) if name.endswith("_")]:
            delattr(fresh, name)
        fresh._fit(X, y if Y is None else Y, label_names, strata, groups, sample_weight)
        self.__dict__ = fresh.__dict__
        return self

    def _fit(self, X: Any, Y: Any, names: Sequence[str] | None, *beside: Any) -> None:
        self.label_names_ = read_label_names(Y, names)
        if is_precomputed(self.estimator):
            X = as_probability_table(X, self.label_names_)
            if scored := column_names(X):
                self.label_names_ = read_label_names(Y, names, scored)
        rows = Rows.read(X, Y, self.label_names_, *beside)
        X = rows.X
        self.seed_ = _draw_seed(self.random_state)
        self.rng_ = np.random.default_rng([self.seed_, 1])
        if len(getattr(X, "shape", ())) == 2:
            self.n_features_in_ = X.shape[1]
        if columns := column_names(X):
            self.feature_names_in_ = np.array(columns, dtype=object)
            if not is_precomputed(self.estimator):
                self.feature_types_ = feature_types(X)

        training = Training(**attrs.asdict(rows, recurse=False), seed=self.seed_)
        warn_of_lost_training(self.estimator, training)
        if is_precomputed(self.estimator):
            # Checked before the split, so that an error gives the row as the user knows it.
            Source.fit(self.estimator, training).proba(X)
        share = 0 if getattr(self, "calibrate_on_training", False) else self.calibration_size
        kept, held = hold_out(rows.group_numbers, share, np.random.default_rng([self.seed_, 2]))
        if rows.strata and not len(held):
            raise ValueError("With calibration_size=0, pass strata to calibrate instead of fit.")
        training = training.take(kept) if len(held) else training
        self.seen_ = leaks.Seen.of(rows, training, self._train(training))
        if len(held):
            self._calibrate(rows.take(held), has_pretrained_part(self.estimator))

    def calibrate(self, X: Any, Y: Any, *, strata: Any = None, groups: Any = None) -> Self:
        """Replace the calibration, without refitting. The rows must be new to the model.

        The arguments are those of `fit`.
        """
        rows = labelled_rows(self, X, Y, strata, groups)
        reused = self.seen_.learnt and self.seen_.warn_of_reuse(rows)
        if len(self.seen_.groups) and not rows.groups:
            warn(
                "fit had groups, and calibrate has none. If a group has several of these rows, the "
                "guarantee does not hold: pass groups= here too.",
                GuaranteeWarning,
            )
        self._calibrate(rows, not reused)
        return self

    def _calibrate(self, rows: Rows, may_leak: bool) -> None:
        kind, rows = self._kind(), one_per_group(rows, np.random.default_rng([self.seed_, 3]))
        evidence = self._evidence(rows.X)
        proba = evidence.proba if hasattr(evidence, "proba") else self.source_.proba(rows.X)
        if may_leak:
            signs.warn_if_too_good(proba, rows.Y)
        signs.warn_if_mispaired(proba, rows.Y, self.label_names_)
        float32 = not is_precomputed(self.estimator) and is_single_precision(proba)
        parts: Any = [(None, evidence, rows)]
        if strata := rows.strata:
            named = zip(strata.names, rows_by_index(strata.index), strict=True)
            parts = ((name, evidence.take(own), rows.take(own)) for name, own in named)
        calibrators = {name: kind.calibrate(said, own, float32) for name, said, own in parts}
        self.calibration_ = Strata(calibrators, kind.settings)

    def _kind(self) -> AnswerKind:
        """The kind of answer that the parameters ask for. It refuses bad ones."""
        raise NotImplementedError

    def _train(self, training: Training) -> bool:
        """Set `source_`, and say whether anything was learnt from the rows."""
        self._kind()
        self.source_ = Source.fit(self.estimator, training)
        return not is_pretrained(self.estimator)

    def _assign(self, X: Any, strata: Any, n_rows: int) -> Assignment[Any]:
        if not hasattr(self, "calibration_"):
            raise NotFittedError(
                f"This {type(self).__name__} is not calibrated, since calibration_size is 0. "
                "Call calibrate(X, Y) first, on rows that it has never seen."
            )
        if self._kind().settings != self.calibration_.settings:
            raise NotFittedError(
                f"This {type(self).__name__} was calibrated for {self.calibration_.settings}. "
                "Call calibrate or fit again after changing these."
            )
        require_same_order(row_index(X), strata=strata)
        return self.calibration_.assign(read_keys(strata, n_rows, "strata"), n_rows)

    def _evidence(self, X: Any) -> Any:
        X = self._read_rows(X)
        return self.source_.evidence(X, getattr(self, "n_jobs", None))

    def _read_rows(self, X: Any) -> Any:
        require_fitted(self)
        if is_scores := is_precomputed(self.estimator):
            X = as_probability_table(X, self.label_names_)
        if hasattr(self, "fitted_on_array_"):
            if given := column_names(X):
                return read_rows(
                    np.asarray(X)[:, match_columns(given, self.feature_names_in_, "X")]
                )[0]
        elif is_scores and hasattr(self, "feature_names_in_") and not column_names(X):
            refuse_unnamed(self.feature_names_in_, self.label_names_)
        return read_rows(in_order(X, getattr(self, "feature_names_in_", ())))[0]

    def _labelled(self, values: Any, X: Any, as_frame: bool) -> Any:
        if not as_frame:
            return values
        return pd.DataFrame(values, row_index(X), list(self.label_names_))

    @property
    def classes_(self) -> Ints:
        """The label columns, as scikit-learn's multi-label classifiers give them."""
        return np.arange(len(self.label_names_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows for which `predict` has every label right."""
        rows = labelled_rows(self, X, y)
        right = (self.predict(rows.X) == rows.Y).all(axis=1)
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


def require_fitted(model: Any) -> None:
    if not model.__sklearn_is_fitted__():
        raise NotFittedError(f"This {type(model).__name__} is not fitted. Call fit(X, Y) first.")


def kind_of(model: CalibratedEstimator) -> AnswerKind:
    require_fitted(model)
    return model._kind()


def rows_of(model: CalibratedEstimator, X: Any) -> Any:
    """X in a form that can be sliced by row."""
    return model._read_rows(X)


def labelled_rows(
    model: CalibratedEstimator, X: Any, Y: Any, strata: Any = None, groups: Any = None
) -> Rows:
    """New rows, as this model reads them."""
    read = model._read_rows(X)
    require_same_order(row_index(X), Y=Y, strata=strata, groups=groups)
    return Rows.read(read, Y, model.label_names_, strata, groups)


def ask(
    model: CalibratedEstimator, X: Any, significance: Any, strata: Any, kind: Any = None
) -> Any:
    """Any model's answer. `kind` is its own, or a copy of that with other options."""
    evidence = model._evidence(X)
    assignment = model._assign(X, strata, len(evidence))
    return (kind or model._kind()).answer(evidence, assignment, significance)


def _draw_seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))
