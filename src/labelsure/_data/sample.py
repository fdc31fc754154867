"""Labelled rows, checked once and then sliced as one."""

from functools import cached_property
from typing import Self, TypeVar

import attrs
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from labelsure._data.ancestry import Ancestry
from labelsure._data.embeddings import with_features
from labelsure._data.failed_rows import failed_rows
from labelsure._data.keys import Keys, read_keys
from labelsure._data.labels import Truth, read_truth
from labelsure._data.pairing import may_be_positions, quoted_names, require_same_rows, row_index
from labelsure._data.repeats import refuse_repeats
from labelsure._data.tables import read_rows, require_rows
from labelsure._plugins.exceptions import GuaranteeWarning, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.cells import as_sparse, take_from_each, take_rows
from labelsure._tables.shapes import Bools, Cells, Data, Floats, Ints

AnySample = TypeVar("AnySample", bound="Sample")


@attrs.frozen(eq=False)
class Sample:
    """The scores or features of some rows, with their truth, identifiers, groups and strata.

    Attributes
    ----------
    Y : (rows, labels) of 0 and 1
        It is sparse beside sparse scores, and is 0 in the unknown cells.
    unknown : (rows, labels) of bool, or None if every label is known
    weights : (rows,), or None
        They are for training only.
    """

    _X: Data
    Y: Cells
    label_names: tuple[str, ...]
    strata: Keys | None = None
    groups: Keys | None = None
    unknown: Cells | None = None
    weights: Floats | None = None
    ancestry: Ancestry | None = None
    # X and the identifiers may be huge, so they stay whole, and are sliced only when they are read.
    _x_rows: Ints | None = None
    _identifiers: pd.Index | None = None
    _features: Cells | None = None  # Beside precomputed scores. They are sliced as X is.

    @classmethod
    def read(
        cls,
        X: Data,
        Y: Data,
        names: tuple[str, ...],
        strata: Data = None,
        groups: Data = None,
        weights: Data = None,
        *,
        missing: str = "refuse",
        is_sparse: bool = False,
        ancestry: Ancestry | None = None,
        index: pd.Index | None = None,
        features: Cells | None = None,
    ) -> Self:
        """Check the user's tables against each other, and hold them together.

        `names` are the labels. With an `ancestry` they are those of Y's columns, and may be left
        empty. `index` is that of X as the user gave it, if X has been converted since.
        """
        X, n_rows = read_rows(X)
        if index is None:
            index = row_index(X)
        given_Y = Y.original if isinstance(Y, Truth) else Y
        require_same_rows(index, Y=given_Y, strata=strata, groups=groups, sample_weight=weights)

        stratum_keys = read_keys(strata, n_rows, "strata")
        group_keys = read_keys(groups, n_rows, "groups")
        if features is not None:
            require_rows(n_rows, features.shape[0], "features")
        if weights is not None:
            weights = _read_weights(weights, n_rows)
        if ancestry:
            labels, unknown = ancestry.truth(Y, n_rows, missing, is_sparse, names)
            names = ancestry.names
        else:
            labels, unknown = read_truth(Y, names, n_rows, missing, is_sparse)

        return cls(
            X,
            labels,
            names,
            strata=stratum_keys,
            groups=group_keys,
            unknown=unknown,
            weights=weights,
            ancestry=ancestry,
            identifiers=_identifiers_among(n_rows, index, row_index(given_Y)),
            features=features,
        )

    @cached_property
    def X(self) -> Data:
        if self._x_rows is None:
            return self._X
        return take_rows(self._X, self._x_rows)

    @cached_property
    def features(self) -> Cells | None:
        if self._features is None or self._x_rows is None:
            return self._features
        return take_rows(self._features, self._x_rows)

    @property
    def n_features(self) -> int | None:
        """The width of the features, or None without any."""
        if self._features is None:
            return None
        return int(self._features.shape[1])

    @property
    def inputs(self) -> Data:
        """What a model takes: X, in an `Evidence` if there are features."""
        return with_features(self.X, self.features)

    def without_features(self) -> Self:
        if self._features is None:
            return self
        return attrs.evolve(self, features=None)

    @property
    def identifiers(self) -> pd.Index | None:
        """The index of X or of Y, if either had one."""
        if self._identifiers is None or self._x_rows is None:
            return self._identifiers
        return self._identifiers[self._x_rows]

    @property
    def positions(self) -> Ints:
        """Where each row stood among the rows as they were given."""
        if self._x_rows is None:
            return np.arange(self.n_rows)
        return self._x_rows

    @property
    def n_rows(self) -> int:
        return int(self.Y.shape[0])

    @property
    def group_numbers(self) -> Ints:
        """Each row's group, counted from 0. Without groups, each row is its own."""
        if self.groups is None:
            return np.arange(self.n_rows)
        return self.groups.index

    @cached_property
    def true_cells(self) -> Cells:
        """Y as a sparse table."""
        return as_sparse(self.Y)

    @property
    def largest_group(self) -> int | None:
        """The most rows in one group, or None without groups."""
        if self.groups is None:
            return None
        return int(np.bincount(self.groups.index).max())

    @property
    def has_label(self) -> Bools:
        """Whether each row has some known label."""
        return self.n_unknown(axis=1) < len(self.label_names)

    def n_unknown(self, axis: int) -> Ints:
        """The unknown cells of each label (axis 0) or row (axis 1)."""
        if self.unknown is None:
            return np.zeros(self.Y.shape[1 - axis], dtype=np.int64)
        return np.asarray(self.unknown.sum(axis=axis))

    def take(self, rows: Ints) -> Self:
        """The rows at these positions."""
        Y, unknown, weights = take_from_each(rows, self.Y, self.unknown, self.weights)
        if unknown is not None and not unknown.sum():
            unknown = None
        return attrs.evolve(
            self,
            Y=Y,
            strata=self.strata and self.strata.take(rows),
            groups=self.groups and self.groups.take(rows),
            unknown=unknown,
            weights=weights,
            x_rows=rows if self._x_rows is None else self._x_rows[rows],
        )

    def complete(self) -> Self:
        """The rows with no unknown label."""
        if self.unknown is None:
            return self
        return self.take(np.flatnonzero(self.n_unknown(axis=1) == 0))

    def labelled(self) -> Self:
        """The rows with some known label."""
        has_label = self.has_label
        if has_label.all():
            return self
        return self.take(np.flatnonzero(has_label))

    def scored(self, is_scores: bool) -> Self:
        """The rows that the model did not fail on. `is_scores` says whether X holds scores."""
        is_failed = failed_rows(self.inputs, is_scores)
        if is_failed is None:
            return self
        if is_failed.all():
            raise ValueError(
                "Too few rows have all their scores: none is left to train or calibrate on. Give "
                "more rows that the model did not fail on."
            )
        return self.take(np.flatnonzero(~is_failed))

    def refuse_repeats(self) -> None:
        """For rows that are to count as evidence: an item may repeat only within one group."""
        if self._identifiers is None or self._identifiers.is_unique:
            return
        rows = self.labelled()
        identifiers = rows.identifiers
        if identifiers is not None and not identifiers.is_unique:
            refuse_repeats(identifiers, rows.X, rows.groups)


def with_known_labels(rows: AnySample, role: str) -> AnySample:
    """Without the rows that have no known label. Those are reported, and so are such labels."""
    if rows.unknown is None:
        return rows
    kept = rows.labelled()
    if kept.n_rows == 0:
        raise ValueError(f"Every label of all {rows.n_rows} {role} rows is unknown.")

    n_left_out = rows.n_rows - kept.n_rows
    if n_left_out:
        warn(
            f"{n_left_out:,} of {rows.n_rows:,} {role} rows have no known label, and are left out.",
            LabelsureWarning,
        )
    never_known = np.flatnonzero(kept.n_unknown(axis=0) == kept.n_rows)
    if len(never_known):
        names = [rows.label_names[label] for label in never_known]
        warn(
            f"No {role} row has a known value for {quoted_names(names)}: do not rely on those "
            "labels.",
            GuaranteeWarning,
        )
    return kept


def _identifiers_among(n_rows: int, *indexes: pd.Index | None) -> pd.Index | None:
    """Of indexes that agree, the one that says most about which item each row is."""
    candidates = [index for index in indexes if index is not None and len(index) == n_rows]
    for index in candidates:
        if not may_be_positions(index):
            return index
    for index in candidates:
        if not index.is_unique:
            return index
    return next(iter(candidates), None)


def _read_weights(values: ArrayLike, n_rows: int) -> Floats:
    weights = np.array(values, dtype=np.float64)
    is_valid = (weights >= 0) & (weights < np.inf)
    if weights.ndim != 1 or not is_valid.all():
        raise ValueError("sample_weight must hold one number of at least 0 per row.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    require_rows(n_rows, len(weights), "sample_weight")
    return weights
