"""Names for the shapes that `labelsure.typing` has none for."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Reals: TypeAlias = NDArray[np.floating[Any]]  # Single precision in training, and double after it.

# These are told apart by the methods that they have, which a type checker cannot follow.
Data: TypeAlias = Any  # Rows as a user gives them: a list, an array, a frame and so on.
Component: TypeAlias = Any  # A plugin or classifier with its optional methods, or its name.
