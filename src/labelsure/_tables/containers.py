"""Counting and selecting the rows of any container, without converting it."""

import numpy as np
from scipy import sparse

from labelsure._tables.shapes import Data, Positions


def count_rows(data: Data) -> int:
    return int(data.shape[0]) if hasattr(data, "shape") else len(data)


def take_rows(data: Data, rows: Positions) -> Data:
    """Select by position, whatever the container's own index says."""
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if hasattr(data, "shape") or isinstance(rows, slice):
        return data[rows]
    return [data[row] for row in np.asarray(rows).tolist()]
