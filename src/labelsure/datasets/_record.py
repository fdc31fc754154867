"""The record that every loader returns."""

from typing import Any

import attrs

from labelsure._contracts.arrays import Ints


@attrs.frozen(eq=False, repr=False)
class Dataset:
    """Features and labels, with their names.

    Attributes:
        X: (n, features): a float array, or a sparse matrix if the file is sparse.
        Y: (n, d) of 0 and 1.
        label_names: One per column of Y.
        feature_names: One per column of X.
        ids: Each row's identifier, if the data has one.
        texts: The columns that `load_csv` was asked to keep as text.
    """

    X: Any
    Y: Ints
    label_names: list[str]
    feature_names: list[str]
    ids: list[str] | None = None
    texts: dict[str, list[str]] = attrs.Factory(dict)

    def __repr__(self) -> str:
        n_rows, n_labels = self.Y.shape
        return f"Dataset(rows={n_rows}, features={len(self.feature_names)}, labels={n_labels})"
