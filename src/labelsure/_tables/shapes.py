"""Names for the shapes that data takes."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.integer[Any]]
Positions: TypeAlias = slice | Ints

# One level, or one per label, in order or by name. Per-label verdicts take two of those by name.
Levels: TypeAlias = float | Sequence[float] | Floats | Mapping[str, "Levels"]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

# Rows as a user gives them. Any container will do: a list, an array, a tensor, a frame and so on.
Data: TypeAlias = Any
# Rows by labels, once checked: an array, or a CSR array of SciPy.
# SciPy ships no types, so a union would hold sparse code to the types of dense arrays.
Cells: TypeAlias = Any
# A user's plugin or classifier, or its name. Its methods are checked when it is made.
Component: TypeAlias = Any


def read_only(values: ArrayLike) -> Floats:
    view = np.asarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view
