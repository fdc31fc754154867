"""The record that every loader returns."""

import attrs

from labelsure._tables.shapes import Data


@attrs.frozen(eq=False, repr=False)
class Dataset:
    """Features and labels, with their names.

    Attributes
    ----------
    X : n rows
        (n, features): a float array; a sparse matrix if the file is sparse; or a data frame if a
        feature is free text.
    Y : array-like of shape (n, d)
        (n, d) of 0 and 1, and NaN where unknown. It is sparse beside sparse probabilities.
    label_names : sequence of str
        One per column of Y.
    feature_names : list of str
        One per column of X.
    ids : list of str or None
        Each row's identifier, if the data has one.
    texts : dict[str, list of str]
        The columns that were asked for as `text_columns`.
    notes : list of str
        What was taken for what, how rows were paired, and what was left out.
    parents : dict[str, list of str] or None
        Each label's parents, if the file has a hierarchy: that of Clus, or nested Mulan XML.
    """

    X: Data
    Y: Data
    label_names: list[str]
    feature_names: list[str]
    ids: list[str] | None = None
    texts: dict[str, list[str]] = attrs.Factory(dict)
    notes: list[str] = attrs.Factory(list)
    parents: dict[str, list[str]] | None = None

    def __repr__(self) -> str:
        n_rows, n_labels = self.Y.shape
        sizes = f"Dataset(rows={n_rows}, features={len(self.feature_names)}, labels={n_labels})"
        return "\n  ".join([sizes, *self.notes])
