"""Reading a table of labels or probabilities from any container."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from labelsure._contracts.arrays import Bools, Floats, Ints
from labelsure._contracts.codec import LabelCodec
from labelsure._contracts.containers import count_rows
from labelsure._inputs.pairing import column_names, in_label_order, match_columns


def _as_table(data: Any, argument: str, cure: str) -> NDArray[Any]:
    """A numeric array of two dimensions. A single column may come as one dimension."""
    if data is None:
        raise ValueError(
            f"This estimator requires y to be passed, but the target y is None. {cure}"
            if argument == "Y"
            else f"{argument} is None. {cure}"
        )
    try:
        table = np.asarray(data.toarray() if sparse.issparse(data) else data)
    except ValueError as error:
        raise ValueError(f"The rows of {argument} differ in length. {cure}") from error
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2 or table.shape[1] == 0:
        raise ValueError(f"{argument} must have shape (rows, labels), got {table.shape}. {cure}")
    if table.dtype.kind in "biuf":
        return table
    numeric = np.frompyfunc(lambda cell: isinstance(cell, int | float | np.number | np.bool), 1, 1)
    _refuse(table, ~numeric(table).astype(bool), column_names(data), argument, cure)
    return table.astype(np.float64)


def _refuse(
    table: NDArray[Any], bad: Bools, names: Sequence[str] | None, argument: str, cure: str
) -> None:
    if bad.any():
        row, column = np.argwhere(bad)[0].tolist()
        where = f"row {row}, column {names[column] if names else column!r}"
        raise ValueError(f"{argument} has the value {table.item(row, column)!r} in {where}. {cure}")


def _multi_hot(Y: Any) -> Ints:
    cure = (
        "Y needs one column per label, holding only 0 and 1: drop or fill rows with missing "
        "labels, and convert lists of names with sklearn.preprocessing.MultiLabelBinarizer."
    )
    table = _as_table(Y, "Y", cure)
    _refuse(table, (table != 0) & (table != 1), column_names(Y), "Y", cure)
    return table.astype(np.int8)


def read_training_labels(
    Y: Any, names: Sequence[str] | None, fallback: Sequence[str] | None = None
) -> tuple[Ints, tuple[str, ...]]:
    """The labels and their names: those given, or Y's own, or `fallback`, or numbers."""
    if names is not None:
        names = LabelCodec(names).names
        return read_labels(Y, names), names
    labels = _multi_hot(Y)
    if fallback is None or len(fallback) != labels.shape[1]:
        fallback = _numbered(labels.shape[1])
    return labels, LabelCodec(column_names(Y) or fallback).names


def _numbered(n_labels: int) -> tuple[str, ...]:
    return tuple(map(str, range(n_labels)))


def _aligned(table: NDArray[Any], data: Any, names: tuple[str, ...], argument: str) -> NDArray[Any]:
    given = column_names(data)
    if given and (names != _numbered(len(names)) or set(given) == set(names)):
        return table[:, match_columns(given, names, argument)]
    if table.shape[1] != len(names):
        raise ValueError(
            f"{argument} has {table.shape[1]} columns, but there are {len(names)} labels. "
            "Give it one column per label."
        )
    return table


def read_labels(Y: Any, names: tuple[str, ...], n_rows: int | None = None) -> Ints:
    """Labels with their columns in the order of `names`."""
    labels = _multi_hot(Y)
    if n_rows is not None:
        require_rows(n_rows, len(labels), "Y")
    return _aligned(labels, Y, names, "Y")


def require_probabilities(table: Floats, names: Sequence[str] | None, argument: str) -> None:
    cure = "Probabilities must be from 0 to 1, with no NaN: pass logits through a sigmoid first."
    _refuse(table, ~((table >= 0) & (table <= 1)), names, argument, cure)


def read_probabilities(X: Any, names: tuple[str, ...]) -> Floats:
    """A copy of precomputed probabilities, with their columns in the order of `names`."""
    cure = 'With estimator="precomputed", X holds one probability per row and label.'
    table = _as_table(X, "X", cure).astype(np.float64)
    require_probabilities(table, column_names(X), "X")
    return _aligned(table, X, names, "X")


def probability_columns(X: Any, label_names: tuple[str, ...]) -> tuple[str, ...]:
    """The column of X for each label: its namesake, "p_" prefix or not, or else its position."""
    given = column_names(X)
    if given and len(given) == len(label_names) and set(given).isdisjoint(label_names):
        return LabelCodec(in_label_order(given, label_names)).names
    return label_names


def read_rows(X: Any) -> tuple[Any, int]:
    """X as something that can be indexed by row, and its number of rows."""
    if not hasattr(X, "__getitem__") and hasattr(X, "__array__"):
        X = np.asarray(X)
    if isinstance(X, str) or not (getattr(X, "shape", ()) or isinstance(X, Sequence)):
        raise ValueError(
            f"X must be an array, a data frame or a list of rows, got {type(X).__name__}."
        )
    if count_rows(X) == 0:
        raise ValueError("X has 0 rows. Give it at least one.")
    return X, count_rows(X)


def refuse_class_probabilities(X: Any) -> None:
    if isinstance(X, list) and X and np.ndim(X[0]) == 2:
        raise ValueError(
            "X is a list with an array per label, as a forest's predict_proba gives. Pass "
            "np.column_stack([p[:, 1] for p in X]), or the model itself in a FrozenEstimator."
        )


def require_rows(n_rows: int, given: int, argument: str) -> None:
    if given != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {argument} has {given}. Give them the same rows, in order."
        )
