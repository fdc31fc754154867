"""Labelled rows, checked once and then sliced as one."""

from typing import Any, Self

import attrs
import numpy as np

from labelsure._contracts.arrays import Ints
from labelsure._contracts.containers import take_rows
from labelsure._inputs.keys import Keys, read_keys
from labelsure._inputs.tables import read_labels, read_rows


@attrs.frozen(eq=False)
class Rows:
    X: Any
    Y: Ints
    label_names: tuple[str, ...]
    strata: Keys | None
    groups: Keys | None

    @staticmethod
    def read(X: Any, Y: Any, names: tuple[str, ...], strata: Any, groups: Any) -> "Rows":
        X, n_rows = read_rows(X)
        keys = read_keys(strata, n_rows, "strata"), read_keys(groups, n_rows, "groups")
        return Rows(X, read_labels(Y, names, n_rows), names, *keys)

    @property
    def group_numbers(self) -> Ints:
        """From 0. Without groups, each row is its own."""
        return self.groups.index if self.groups else np.arange(len(self.Y))

    def take(self, rows: Ints) -> Self:
        strata, groups = (keys and keys.take(rows) for keys in (self.strata, self.groups))
        X = take_rows(self.X, rows)
        return attrs.evolve(self, X=X, Y=self.Y[rows], strata=strata, groups=groups)
