"""The arrays that cross the protocols."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.integer[Any]]
Positions: TypeAlias = slice | Ints


def read_only(values: ArrayLike) -> Floats:
    view = np.asarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view
