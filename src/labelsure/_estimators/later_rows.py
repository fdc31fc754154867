"""Reading the rows that come to a fitted model, as `reading.py` does those that come to `fit`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.result import CalibrationResult
from labelsure._data.embeddings import (
    parted,
    read_evidence,
    read_features,
    require_width,
    with_features,
)
from labelsure._data.gaps import refuse_hard_batch
from labelsure._data.keys import Keys, known_keys
from labelsure._data.left_out import all_but, without_columns
from labelsure._data.pairing import column_names, require_same_rows, row_index
from labelsure._data.probabilities import refuse_unnamed
from labelsure._data.sample import Sample
from labelsure._data.schema import FRAME, Schema
from labelsure._data.score_shapes import Detections, as_probability_table
from labelsure._data.tables import read_rows
from labelsure._scoring.score_scale import Probabilities, Scale
from labelsure._tables.cells import count_rows, densified
from labelsure._tables.shapes import Data

# An older file can show that most calibration rows were graded, but not how many.
_GRADED_SHARE_IF_MOST = 0.75


class FittedEstimator(Protocol):
    """What is read of a `CalibratedEstimator`, whose module imports this one."""

    cross_strata: bool
    difficulty_bands: int | None
    missing_labels: str
    label_names_: tuple[str, ...]
    seed_: int

    @property
    def feature_names_in_(self) -> Sequence[str]: ...


@attrs.frozen(eq=False, kw_only=True)
class RowReader:
    """Takes later rows in any container, and refuses those that do not fit the model.

    Attributes
    ----------
    estimator : FittedEstimator
        A copy of the one that this was made from, for its parameters.
    calibration : CalibrationResult, or None until there is one
    takes_sparse : bool
        Whether sparse scores stay sparse.
    n_features : int or None
        The width of the features that it reads beside the scores. With None, it ignores any.
    """

    estimator: FittedEstimator
    schema: Schema
    calibration: CalibrationResult | None
    takes_sparse: bool
    n_features: int | None

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @property
    def scale(self) -> Scale:
        """That of precomputed scores."""
        return Probabilities()

    def read(self, X: Data) -> Data:
        """X as the model takes it, in a form that can be sliced by row. Features are left out."""
        X = read_evidence(X, self.schema.is_scores).scores
        if self.schema.is_scores:
            X = self._read_scores(X)
        X, _ = read_rows(X)
        return self.schema.read(X)

    def read_inputs(self, X: Data) -> Data:
        """As `read`, and in an `Evidence` with its features if the model reads those."""
        scores = self.read(X)
        if self.n_features is None:
            return scores
        given_scores, features = parted(X)
        if features is not None:
            features = read_features(features, given_scores, self.schema.feature_columns)
        require_width(features, scores, self.n_features)
        return with_features(scores, features)

    def _read_scores(self, X: Data) -> Data:
        schema = self.schema
        X = as_probability_table(X, schema.labels)
        if isinstance(X, Detections):
            X = X.table(schema.labels)
        if sparse.issparse(X):
            # Once it is dense, nothing shows that its zeros were left out.
            if self.calibration:
                shares = self.scale.shares(X)
                self.calibration.gaps.refuse_cut_batch(shares, self.calibration.is_sparse)
            if not self.takes_sparse:
                X = densified(X, f"This {self.name}")
        if schema.form == FRAME and not column_names(X):
            refuse_unnamed(self.estimator.feature_names_in_, schema.columns, schema.labels)
        return X

    def refuse_unlike_batch(self, X: Data) -> None:
        """Refuse checked scores that are plainly on another scale, cut, or only 0 and 1."""
        if self.calibration is None or not self.schema.is_scores:
            return
        self.scale.refuse_other_scale(X)
        shares = self.scale.shares(X)
        if self.calibration.gaps.fewest:
            self.calibration.gaps.refuse_cut_batch(shares)
        refuse_hard_batch(shares, self._graded_share)

    @cached_property
    def _graded_share(self) -> float:
        """The share of calibration rows with some score between 0 and 1."""
        if self.calibration is None:
            return 0.0
        gaps = self.calibration.gaps
        if gaps.graded_share is not None:
            return gaps.graded_share

        if gaps.fewest == len(self.schema.labels) and not gaps.has_blank:
            return _GRADED_SHARE_IF_MOST
        least_sure = self.calibration.mix.get("least sure")
        # A recalibrator would have graded hard scores too.
        if least_sure is None or getattr(self.estimator, "recalibrator", None):
            return 0.0
        return _GRADED_SHARE_IF_MOST if np.median(least_sure.edges[0]) > 0 else 0.0

    def strata_of(self, X: Data, strata: Data, n_rows: int) -> Keys | None:
        """Those given, or else those in X's own columns, under the names that the model knows."""
        if strata is None and self.schema.strata:
            strata = self.schema.strata_in(X)
        if strata is None:
            return None
        require_same_rows(row_index(X), strata=strata)
        calibrators = self.calibration.calibrators if self.calibration else {}
        return known_keys(strata, n_rows, calibrators.keys())

    def groups_of(self, X: Data, groups: Data) -> Data:
        """Those given, or else those in X's own column."""
        if groups is not None:
            require_same_rows(row_index(X), groups=groups)
            return groups
        if not self.schema.groups:
            return None
        return attrs.evolve(self.schema, strata=(self.schema.groups,)).strata_in(X)

    def read_sample(self, X: Data, Y: Data, strata: Data = None, groups: Data = None) -> Sample:
        """Later rows with their truth, which must have just the model's labels."""
        inputs, features = parted(self.read_inputs(X))
        Y = without_columns(Y, all_but(self.schema.ignored, self.schema.labels))
        # The strata lose their index when they get the model's names.
        require_same_rows(row_index(X), Y=Y, strata=strata, groups=groups)
        ancestry = self.schema.ancestry
        return Sample.read(
            inputs,
            Y,
            () if ancestry else self.estimator.label_names_,
            self.strata_of(X, strata, count_rows(inputs)),
            self.groups_of(X, groups),
            missing=self.estimator.missing_labels,
            is_sparse=self.schema.is_scores and sparse.issparse(inputs),
            ancestry=ancestry,
            index=row_index(X),
            features=features,
        )
