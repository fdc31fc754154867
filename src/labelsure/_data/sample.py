"""Labelled rows, checked once and then sliced as one."""

from functools import cached_property
from typing import Self, TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from labelsure._data.ancestry import Ancestry
from labelsure._data.keys import Keys, read_keys
from labelsure._data.labels import read_partial_labels
from labelsure._data.pairing import require_same_order, row_index, shown
from labelsure._data.tables import read_rows, require_rows
from labelsure._plugins.exceptions import GuaranteeWarning, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.cells import cut, take_rows
from labelsure._tables.shapes import Bools, Cells, Data, Floats, Ints

R = TypeVar("R", bound="Sample")


@attrs.frozen(eq=False)
class Sample:
    """Y is sparse beside sparse scores. It is 0 in the `unknown` cells, if there are any."""

    _X: Data
    Y: Cells
    label_names: tuple[str, ...]
    strata: Keys | None = None
    groups: Keys | None = None
    unknown: Cells | None = None
    weights: Floats | None = None  # For training only.
    ancestry: Ancestry | None = None
    _x_rows: Ints | None = None  # X may be huge, so it is sliced only when it is read.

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
    ) -> Self:
        """With an `ancestry`, `names` are those of Y's columns, and may be left empty."""
        X, n_rows = read_rows(X)
        require_same_order(row_index(X), Y=Y, strata=strata, groups=groups, sample_weight=weights)
        keys = read_keys(strata, n_rows, "strata"), read_keys(groups, n_rows, "groups")
        weights = None if weights is None else _read_weights(weights, n_rows)
        if ancestry:
            Y, unknown = ancestry.truth(Y, n_rows, missing, is_sparse, names)
        else:
            Y, unknown = read_partial_labels(Y, names, n_rows, missing, is_sparse)
        return cls(X, Y, ancestry.names if ancestry else names, *keys, unknown, weights, ancestry)

    @cached_property
    def X(self) -> Data:
        return self._X if self._x_rows is None else take_rows(self._X, self._x_rows)

    @property
    def positions(self) -> Ints:
        """Among the rows as they were given."""
        return np.arange(self.n_rows) if self._x_rows is None else self._x_rows

    @property
    def n_rows(self) -> int:
        return int(self.Y.shape[0])

    @property
    def group_numbers(self) -> Ints:
        """From 0. Without groups, each row is its own."""
        return self.groups.index if self.groups else np.arange(self.n_rows)

    @property
    def largest_group(self) -> int | None:
        """The most rows in one group, or None without groups."""
        if self.groups is None:
            return None
        return int(np.bincount(self.groups.index).max())

    @property
    def has_label(self) -> Bools:
        """Whether each row has some known label."""
        return self.n_unknown(1) < len(self.label_names)

    def n_unknown(self, axis: int) -> Ints:
        """The unknown cells of each label (axis 0) or row (axis 1)."""
        if self.unknown is None:
            return np.zeros(self.Y.shape[1 - axis], dtype=np.int64)
        return np.asarray(self.unknown.sum(axis=axis))

    def take(self, rows: Ints) -> Self:
        strata, groups = (keys and keys.take(rows) for keys in (self.strata, self.groups))
        Y, unknown, weights = cut(rows, self.Y, self.unknown, self.weights)
        return attrs.evolve(
            self,
            Y=Y,
            strata=strata,
            groups=groups,
            unknown=unknown if unknown is not None and unknown.sum() else None,
            weights=weights,
            x_rows=rows if self._x_rows is None else self._x_rows[rows],
        )

    def complete(self) -> Self:
        """The rows with no unknown label."""
        return self if self.unknown is None else self.take(np.flatnonzero(self.n_unknown(1) == 0))

    def labelled(self) -> Self:
        """The rows with some known label."""
        has_label = self.has_label
        return self if has_label.all() else self.take(np.flatnonzero(has_label))


def with_known_labels(rows: R, role: str) -> R:
    """Without the rows that have no known label. Those are reported, and so are such labels."""
    if rows.unknown is None:
        return rows
    if not (kept := rows.labelled()).n_rows:
        raise ValueError(f"Every label of all {rows.n_rows} {role} rows is unknown.")
    if left := rows.n_rows - kept.n_rows:
        message = f"{left:,} of {rows.n_rows:,} {role} rows have no known label, and are left out."
        warn(message, LabelsureWarning)
    if never := [rows.label_names[j] for j in np.flatnonzero(kept.n_unknown(0) == kept.n_rows)]:
        message = (
            f"No {role} row has a known value for {shown(never)}: do not rely on those labels."
        )
        warn(message, GuaranteeWarning)
    return kept


def _read_weights(values: ArrayLike, n_rows: int) -> Floats:
    weights = np.array(values, dtype=np.float64)
    if weights.ndim != 1 or not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError("sample_weight must hold one number of at least 0 per row.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    require_rows(n_rows, len(weights), "sample_weight")
    return weights
