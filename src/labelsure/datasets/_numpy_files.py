"""NumPy's .npy and .npz files, and SciPy's sparse .npz."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from labelsure._data.pairing import quoted_names
from labelsure.datasets._columns import from_columns
from labelsure.datasets._table import Matrix, Table
from labelsure.datasets._text import PathLike, refusing_unreadable

# What the array for each role may be called, in any letter case. Messages suggest the first.
_ARRAY_NAMES = {
    "probabilities": [
        "p",
        "proba",
        "probs",
        "probabilities",
        "scores",
        "y_score",
        "y_prob",
        "y_proba",
    ],
    "features": ["x", "features", "embeddings"],
    "labels": ["y", "labels", "y_true", "targets", "truth"],
}


def read_numpy(path: PathLike, names: Sequence[str] | None, role: str) -> Table:
    """The matrix for this role, with any labels. Arrays with a value per row become columns."""
    with refusing_unreadable(path):
        arrays = _load_arrays(path)
    matrices = {}
    for name, array in arrays.items():
        if array.ndim == 2 and array.dtype.kind in "biuf":
            matrices[name.lower()] = array

    if len(matrices) == 1:
        [values] = matrices.values()
    else:
        values = _matrix_for(role, matrices)
    if values is None:
        raise ValueError(
            f"{path} needs a table of numbers for the {role}, with a row per sample: its only one, "
            f"or one called {_ARRAY_NAMES[role][0].upper()}. It has {quoted_names(list(arrays))}."
        )
    n_rows, n_columns = values.shape

    label_names = list(map(str, arrays.pop("label_names", [])))
    feature_names = list(map(str, arrays.pop("feature_names", [])))
    if not names:
        names = feature_names if role == "features" else label_names
    if names and len(names) != n_columns:
        raise ValueError(f"{path} has {n_columns} columns, for {len(names)} names.")

    columns = {name: array for name, array in arrays.items() if array.shape == (n_rows,)}
    table = from_columns(path, columns, "row", np.arange(1, n_rows + 1))
    table.matrix = Matrix(values, list(names) or None)
    labels = _matrix_for("labels", matrices)
    if labels is not None and labels is not values:
        table.labels = Matrix(labels, label_names or None)
    return table


def map_numpy(path: PathLike) -> Table:
    """A .npy file of features, whose rows stay on the disk until they are read."""
    with refusing_unreadable(path):
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(values, np.ndarray) or values.ndim != 2 or values.dtype.kind not in "biuf":
        return read_numpy(path, None, "features")
    table = from_columns(path, {}, "row", np.arange(1, len(values) + 1))
    table.matrix = Matrix(values)
    return table


def _load_arrays(path: PathLike) -> dict[str, Any]:
    """The arrays by name. In a file that can hold only one, it is called ""."""
    loaded = np.load(path, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        if loaded.ndim == 1:
            return {"": loaded[:, None]}
        return {"": loaded}
    with loaded:
        if "format" in loaded:  # SciPy wrote it.
            return {"": sparse.csr_array(sparse.load_npz(path))}
        return dict(loaded)


def _matrix_for(role: str, matrices: dict[str, Any]) -> Any:
    """The matrix whose name suits the role, or None."""
    for name in _ARRAY_NAMES[role]:
        if name in matrices:
            return matrices[name]
    return None
