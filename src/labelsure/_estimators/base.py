"""What every estimator shares: the split, `fit`, `calibrate` and the handling of their input."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, cast

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from labelsure._calibration import leaks, signs
from labelsure._calibration.bands import band_edges, bands_of
from labelsure._calibration.gaps import Gaps
from labelsure._calibration.mix import Spread, hardness_of, unfairness
from labelsure._calibration.scores import is_single_precision
from labelsure._calibration.settings import is_same
from labelsure._calibration.splits import AUTO, OUT_OF_FOLD, hold_out, one_per_group
from labelsure._calibration.strata import Assignment, Strata, partings
from labelsure._contracts.evidence import Evidence, proba_of
from labelsure._contracts.exceptions import GuaranteeError, LabelsureWarning
from labelsure._estimators.calibrating import Judged, calibrators_of, joined_proba, require_nested
from labelsure._estimators.kind import AnswerKind, Said
from labelsure._estimators.thresholds import threshold_table
from labelsure._inputs.ancestry import Ancestry
from labelsure._inputs.keys import Keys, known_keys
from labelsure._inputs.labels import read_label_names
from labelsure._inputs.pairing import column_names, require_same_order, row_index
from labelsure._inputs.probabilities import as_probability_table, read_probabilities, refuse_unnamed
from labelsure._inputs.rows import Rows, with_known_labels
from labelsure._inputs.tables import read_rows
from labelsure._registry.components import group_nested, make_component
from labelsure._registry.kinds import KIND_OF_PARAMETER
from labelsure._runtime.progress import report
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._schema.schema import FRAME, Schema
from labelsure._tables.cells import densified, without
from labelsure._tables.containers import count_rows
from labelsure._tables.shapes import Cells, Component, Data, Floats, Ints, Levels, Seed
from labelsure._training.hierarchy import ancestry_of
from labelsure._training.training import (
    Source,
    Training,
    has_pretrained_part,
    is_precomputed,
    is_pretrained,
    warn_of_lost_training,
)

_CALIBRATION_FOLDS = 5
# The share that calibrates, by the hungriest part that learns from the other rows.
_SHARE_BESIDE = {"classifier": 0.25, "recalibrator": 0.5, "bands": 0.8}


@stored(
    None, "label_names_", "source_", "seed_", "rng_", "seen_", "calibration_",
    "n_features_in_", "feature_names_in_", "schema_", "label_space_", "band_edges_",
)  # fmt: skip
@attrs.define(slots=False, eq=False, repr=False)
class CalibratedEstimator(ClassifierMixin, BaseEstimator):
    """Trains on some rows and calibrates on others. A subclass gives `_kind`, and may `_train`."""

    # For a subclass whose own __init__ lacks them.
    missing_labels = "refuse"
    difficulty_bands = cast(int | None, None)
    cross_strata = True

    label_names_: tuple[str, ...] = attrs.field(init=False)
    source_: Any = attrs.field(init=False)
    seed_: int = attrs.field(init=False)
    rng_: np.random.Generator = attrs.field(init=False)
    seen_: leaks.Seen = attrs.field(init=False)
    calibration_: Strata = attrs.field(init=False)
    n_features_in_: int = attrs.field(init=False)
    feature_names_in_: Any = attrs.field(init=False)
    schema_: Schema = attrs.field(init=False)
    label_space_: Component = attrs.field(init=False)
    band_edges_: tuple[int, Floats] = attrs.field(init=False)  # With the number that was asked for.

    def fit(
        self,
        X: Data,
        Y: Data = None,
        *,
        label_names: Sequence[str] | None = None,
        strata: Data = None,
        groups: Data = None,
        sample_weight: Data = None,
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
        y : array-like of shape (n, d), optional
            Another name for Y.
        """
        # Fitted aside, so that a failure leaves neither half a model nor a stale calibration.
        fresh = copy.copy(self)
        for name in [name for name in vars(fresh) if name.endswith("_")]:
            delattr(fresh, name)
        fresh._fit(X, y if Y is None else Y, label_names, strata, groups, sample_weight)
        self.__dict__ = fresh.__dict__
        return self

    def _fit(self, X: Data, Y: Data, names: Sequence[str] | None, *beside: Data) -> None:
        truth = read_label_names(Y, names)
        if is_scores := is_precomputed(self.estimator):
            X = self._read_scores(X, truth)
            if scored := column_names(X):
                truth = read_label_names(Y, names, scored)
        ancestry = ancestry_of(getattr(self, "label_space", None), truth, X if is_scores else None)
        given = ancestry.names[: ancestry.n_given] if ancestry else truth
        self.label_names_ = ancestry.names if ancestry else truth
        rows = self._read_labelled(X, Y, truth, ancestry, *beside)
        X = rows.X
        self.seed_ = seed_from(self.random_state)
        self.rng_ = np.random.default_rng([self.seed_, 1])
        if len(getattr(X, "shape", ())) == 2:
            self.n_features_in_ = X.shape[1]
        if columns := column_names(X):
            self.feature_names_in_ = np.array(columns, dtype=object)
        schema = Schema.of(X, given, is_scores).with_keys(*beside[:2])
        self.schema_ = attrs.evolve(schema, ancestry=ancestry)

        training = Training.of(rows, self.seed_)
        warn_of_lost_training(self.estimator, training)
        if is_scores:  # Before the split, so that an error gives the row as the user knows it.
            read_probabilities(X, self.schema_.columns or given)
        share = 0 if getattr(self, "calibrate_on_training", False) else self.calibration_size
        learners = self._learners()
        if isinstance(share, str) and share == AUTO:
            share = min((_SHARE_BESIDE[part] for part in learners), default=OUT_OF_FOLD)
        uses_all = isinstance(share, str) and share == OUT_OF_FOLD
        kept, held = hold_out(rows.group_numbers, 0 if uses_all else share, self.seed_)
        if rows.strata and not (len(held) or uses_all):
            raise ValueError("With calibration_size=0, pass strata to calibrate instead of fit.")
        training = training.take(kept) if len(held) else training
        untrained, evidence = copy.copy(self), self._train(training)
        if self.difficulty_bands:
            proba = evidence().proba if evidence else self.source_.proba(training.X)
            self.band_edges_ = self.difficulty_bands, band_edges(proba, self.difficulty_bands)
        self.seen_ = leaks.Seen.of_training(training, given, is_scores, bool(learners))
        may_leak = has_pretrained_part(self.estimator)
        if uses_all and learners:
            folds = list(untrained._settled_by(self)._fold_models(training))
            self.source_ = self.source_.averaged([model.source_ for _, model in folds])
            self._calibrate(rows, may_leak, folds)
        elif uses_all or len(held):
            del training, evidence
            self._calibrate(rows.take(held) if len(held) else rows, may_leak)

    def _settled_by(self, whole: Self) -> Self:
        """With the choices that the parts made on all rows, so that every fold makes the same."""
        return self

    def _fold_models(self, training: Training) -> Iterator[tuple[Ints, Self]]:
        """The rows of each fold, and a copy that was trained on the others."""
        if not training.can_split():
            raise ValueError(f'calibration_size="{OUT_OF_FOLD}" needs two rows, or two groups.')
        for seen, unseen in training.folds(_CALIBRATION_FOLDS):
            model = copy.copy(self)
            model.seen_ = leaks.Seen.of(np.arange(0), None, True)
            model._train(training.take(seen))
            yield unseen, model

    def calibrate(
        self,
        X: Data,
        Y: Data,
        *,
        strata: Data = None,
        groups: Data = None,
        fair_sample: bool = False,
    ) -> Self:
        """Replace the calibration, without refitting, on a random sample of new rows.

        Parameters
        ----------
        X, Y, strata, groups
            As in `fit`. A model that has strata or groups needs them here too.
        fair_sample : bool, default=False
            States that the rows were drawn at random, though their mix has changed.

        Raises
        ------
        GuaranteeError
            If the rows would void the promise. The model then stays as it was.
        """
        require_fitted(self)
        fresh, old = copy.copy(self), getattr(self, "calibration_", None)
        if old:  # The new scores may be cut in another way.
            fresh.calibration_ = attrs.evolve(old, gaps=Gaps())
        strata = self.schema_.strata_in(X) if strata is None else strata
        groups = groups_in(self.schema_, X) if groups is None else groups
        rows = fresh._labelled_rows(X, Y, strata, groups)
        if old and old.is_stratified and not rows.strata:
            raise GuaranteeError(
                "This model keeps its promise within each stratum, and these rows have none. Pass "
                "strata= (--strata), or fit a new model without strata."
            )
        if ((old and old.seen) or self.seen_).has_groups and not rows.groups:
            raise GuaranteeError(
                "This model was fitted with groups, and these rows have none, so a large group "
                "would count many times. Pass groups= (--groups)."
            )
        if reused := self.seen_.trained_on(rows):
            raise GuaranteeError(
                f"calibrate was given {reused} that fit trained on. The model does better there "
                "than on new rows, so calibrate on rows that it has never seen."
            )
        fresh._calibrate(rows, True, is_fair=fair_sample)
        fresh.schema_ = self.schema_.with_keys(strata, groups)
        self.__dict__ = fresh.__dict__
        return self

    def _calibrate(
        self,
        rows: Rows,
        may_leak: bool,
        folds: Iterable[tuple[Ints, Self]] | None = None,
        is_fair: bool = False,
    ) -> None:
        kind, n_given, rng = self._kind(), rows.n_rows, np.random.default_rng([self.seed_, 3])
        rows = one_per_group(with_known_labels(rows, "calibration"), rng)
        settings, old = self._settings(kind), getattr(self, "calibration_", None)
        if not (is_renewal := old and is_same(old.settings, settings)):
            self._verify(kind)
        n_bands, edges = getattr(self, "band_edges_", (None, None))
        if self.difficulty_bands not in (None, n_bands):
            raise NotFittedError(
                "difficulty_bands has changed, and the bands are set from the training rows, so "
                "call fit again."
            )
        edges = edges if self.difficulty_bands else None
        report(f"calibrating on {rows.n_rows:,} rows")
        gaps = Gaps()
        if is_scores := is_precomputed(self.estimator):
            self.source_ = self.source_.as_precise_as(scores := self._read_rows(rows.X))
            were_graded = bool(
                old and "least sure" in old.mix and old.mix["least sure"].edges.any()
            )
            signs.refuse_truth_as_scores(self.source_.raw_proba(scores), rows, were_graded)
            gaps = Gaps.of(scores)
        parts = (
            []
            if folds
            else [Judged(np.arange(rows.n_rows), kind, *self._evidence_and_proba(rows.X))]
        )
        for unseen, model in folds or ():
            if len(own := np.flatnonzero(np.isin(rows.positions, unseen))):
                parts.append(
                    Judged(own, model._kind(), *model._evidence_and_proba(rows.take(own).X))
                )
        proba = joined_proba(parts)
        ways = partings(
            rows.strata, self.cross_strata, None if edges is None else bands_of(proba, edges)
        )
        found = calibrators_of(parts, rows, ways, not is_scores and is_single_precision(proba))
        hardness = hardness_of(proba)
        if doubts := [own.doubts for own in found.values() if hasattr(own, "doubts")]:
            hardness["doubt"] = np.concatenate(doubts)
        if old and not is_fair:
            _require_fair(old, hardness if is_renewal else hardness_of(proba))
        signs.warn_of_signs(proba, rows, may_leak)
        self.calibration_ = Strata(
            found,
            copy.deepcopy(settings),
            seen=leaks.Seen.of(leaks.score_digests(proba, rows.Y), rows.groups, False),
            n_given=n_given,
            n_used=rows.n_rows,
            is_sparse=sparse.issparse(proba),
            n_columns=len(rows.strata.parts) if rows.strata and not self.cross_strata else 0,
            edges=edges,
            is_approximate=folds is not None,
            mix={name: Spread.of(own) for name, own in hardness.items()},
            gaps=gaps,
        )
        report("")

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
        require_fitted(self)
        calibration = self._calibration(kind := self._kind())
        return threshold_table(kind, calibration, self.source_, significance)

    def _kind(self) -> AnswerKind:
        """The kind of answer that the parameters ask for. It refuses bad ones."""
        raise NotImplementedError

    def _train(self, training: Training) -> Callable[[], Evidence] | None:
        """Set `source_`, and whatever else is learnt.

        The result gives the training rows' out-of-fold evidence. Without it, `source_` serves.
        """
        self._verify(self._kind())
        self.source_ = Source.fit_and_report(self.estimator, training)
        return None

    def _verify(self, kind: AnswerKind) -> None:
        kind.verify()
        require_nested(kind, self.difficulty_bands, self.cross_strata)

    def _settings(self, kind: AnswerKind) -> dict[str, object]:
        own = {"difficulty_bands": self.difficulty_bands, "cross_strata": self.cross_strata}
        return kind.settings | (own if self.difficulty_bands or not self.cross_strata else {})

    def _learners(self) -> list[str]:
        """What learns from the rows of `fit`, each by the part that needs about as many rows."""
        trained = ["classifier"] * (not is_pretrained(self.estimator))
        return trained + ["bands"] * bool(self.difficulty_bands)

    def _takes_sparse(self) -> bool:
        """Whether sparse scores stay sparse."""
        return False

    def _calibration(self, kind: AnswerKind) -> Strata:
        if not hasattr(self, "calibration_"):
            raise NotFittedError(
                f"This {type(self).__name__} is not calibrated, since calibration_size is 0. "
                "Call calibrate(X, Y) first, on rows that it has never seen."
            )
        if not is_same(self._settings(kind), self.calibration_.settings):
            raise NotFittedError(
                f"This {type(self).__name__} was calibrated for {self.calibration_.settings}. "
                "Call calibrate or fit again after changing these."
            )
        return self.calibration_

    def _assign(self, X: Data, strata: Data, evidence: Said, kind: AnswerKind) -> Assignment:
        calibration, n_rows = self._calibration(kind), len(evidence)
        proba = None if calibration.edges is None else proba_of(evidence)
        assignment = calibration.assign(self._read_strata(X, strata, n_rows), n_rows, proba)
        if isinstance(evidence, Evidence) and not calibration.gaps.has_blank:
            return attrs.evolve(assignment, blank=calibration.gaps.blank_rows(evidence.X))
        return assignment

    def _read_strata(self, X: Data, strata: Data, n_rows: int) -> Keys | None:
        """Those given, or else those in X's own columns, under the names that the model knows."""
        if strata is None and (strata := self.schema_.strata_in(X)) is None:
            return None
        require_same_order(row_index(X), strata=strata)
        known = self.calibration_.calibrators if hasattr(self, "calibration_") else {}
        return known_keys(strata, n_rows, known.keys())

    def _read_scores(self, X: Data, labels: tuple[str, ...]) -> Data:
        X = as_probability_table(X, labels)
        if sparse.issparse(X) and hasattr(self, "calibration_"):
            self.calibration_.gaps.require_as_many(X, self.calibration_.is_sparse)
        if isinstance(X, np.ndarray) or self._takes_sparse():
            return X
        return densified(X, f"This {type(self).__name__}")

    def _read_labelled(
        self, X: Data, Y: Data, names: tuple[str, ...], ancestry: Ancestry | None, *beside: Data
    ) -> Rows:
        missing, is_sparse = (
            self.missing_labels,
            is_precomputed(self.estimator) and sparse.issparse(X),
        )
        return Rows.read(
            X, Y, names, *beside, missing=missing, is_sparse=is_sparse, ancestry=ancestry
        )

    def _labelled_rows(self, X: Data, Y: Data, strata: Data = None, groups: Data = None) -> Rows:
        read = self._read_rows(X)
        require_same_order(row_index(X), Y=Y, strata=strata, groups=groups)
        strata, ancestry = self._read_strata(X, strata, count_rows(read)), self.schema_.ancestry
        names = () if ancestry else self.label_names_
        return self._read_labelled(read, Y, names, ancestry, strata, groups)

    def _evidence_and_proba(self, X: Data) -> tuple[Said, Cells]:
        if isinstance(evidence := self._evidence(X), Evidence):
            return evidence, proba_of(evidence)
        return evidence, self.source_.proba(self._read_rows(X))

    def _evidence(self, X: Data) -> Said:
        X = self._read_rows(X)
        evidence = self.source_.evidence(X, getattr(self, "n_jobs", None))
        if hasattr(self, "calibration_") and self.calibration_.gaps.fewest:
            self.calibration_.gaps.require_as_many(X, True)
        return evidence

    def _read_rows(self, X: Data) -> Data:
        require_fitted(self)
        if is_precomputed(self.estimator):
            X = self._read_scores(X, self.schema_.labels)
            if self.schema_.form == FRAME and not column_names(X):
                refuse_unnamed(self.feature_names_in_, self.schema_.columns, self.schema_.labels)
        return self.schema_.read(read_rows(X)[0])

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
        """The share of rows for which `predict` has every known label right."""
        rows = self._labelled_rows(X, y)
        right = (without(self.predict(rows.X), rows.unknown) != rows.Y).sum(axis=1) == 0
        weights = np.asarray(1 if sample_weight is None else sample_weight)
        return float(np.average(right, weights=weights * rows.has_label))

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


def groups_in(schema: Schema, X: Data) -> Data:
    """The column of a data frame that holds its groups, or None."""
    return attrs.evolve(schema, strata=(schema.groups,)).strata_in(X) if schema.groups else None


def _require_fair(old: Strata, hardness: dict[str, Floats]) -> None:
    if not old.mix:
        warn(
            "This model is from an older file, so these rows cannot be compared with its own. "
            "The guarantee needs a random sample of all rows, such as spot checks give.",
            LabelsureWarning,
        )
    elif fault := unfairness(old.mix, hardness):
        raise GuaranteeError(f"The calibration rows {fault}")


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
