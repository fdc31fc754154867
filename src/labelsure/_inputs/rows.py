"""Labelled rows, checked once and then sliced as one."""

from typing import Any, Self

import attrs
import numpy as np

from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.containers import take_rows
from labelsure._inputs.keys import Keys, read_keys
from labelsure._inputs.labels import read_labels
from labelsure._inputs.pairing import require_same_order, row_index
from labelsure._inputs.tables import read_rows, require_rows


@attrs.frozen(eq=False)
class Rows:
    X: Any
    Y: Ints
    label_names: tuple[str, ...]
    strata: Keys | None
    groups: Keys | None
    weights: Floats | None = attrs.field(default=None, kw_only=True)  # For training only.

    @staticmethod
    def read(
        X: Any,
        Y: Any,
        names: tuple[str, ...],
        strata: Any = None,
        groups: Any = None,
        weights: Any = None,
    ) -> "Rows":
        X, n_rows = read_rows(X)
        require_same_order(row_index(X), Y=Y, strata=strata, groups=groups, sample_weight=weights)
        keys = read_keys(strata, n_rows, "strata"), read_keys(groups, n_rows, "groups")
        weights = None if weights is None else _read_weights(weights, n_rows)
        return Rows(X, read_labels(Y, names, n_rows), names, *keys, weights=weights)

    @property
    def group_numbers(self) -> Ints:
        """From 0. Without groups, each row is its own."""
        return self.groups.index if self.groups else np.arange(len(self.Y))

    def take(self, rows: Ints) -> Self:
        strata, groups = (keys and keys.take(rows) for keys in (self.strata, self.groups))
        X, weights = take_rows(self.X, rows), None if self.weights is None else self.weights[rows]
        return attrs.evolve(
            self, X=X, Y=self.Y[rows], strata=strata, groups=groups, weights=weights
        )


def _read_weights(values: Any, n_rows: int) -> Floats:
    weights = np.array(values, dtype=np.float64)
    if weights.ndim != 1 or not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError("sample_weight must hold one number of at least 0 per row.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    require_rows(n_rows, len(weights), "sample_weight")
    return weights
