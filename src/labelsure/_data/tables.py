"""Reading rows, and tables of numbers, from any container."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.pairing import column_names, match_columns, order_by_name
from labelsure._tables.cells import count_rows
from labelsure._tables.shapes import Bools, Cells, Data

_SAMPLE = 1000


def plain(data: Data) -> Data:
    """Tensors as arrays, and Arrow data as pandas, by the methods that they have."""
    if type(data).__module__.startswith("pyarrow"):
        return data.to_pandas()
    if hasattr(data, "detach"):
        data = data.detach()
        data = data.cpu() if hasattr(data, "cpu") else data
        data = data.float() if "bfloat16" in str(getattr(data, "dtype", "")) else data
    if callable(getattr(type(data), "numpy", None)):
        data = data.numpy()
    if "bfloat16" in str(getattr(data, "dtype", "")):
        return np.asarray(data, dtype=np.float32)
    return data


def cells_of_column(data: Data) -> list[Data] | None:
    """The items of a list, or of one column that holds a collection in each cell."""
    if isinstance(data, Sequence) and not isinstance(data, str):  # Also a Hugging Face column.
        data = list(data)
        return list(map(plain, data)) if data and not isinstance(data[0], list) else data
    shape = getattr(data, "shape", ())
    if sparse.issparse(data) or not shape or shape[1:] not in ((), (1,)):
        return None
    column = data[data.columns[0]] if hasattr(data, "columns") else data
    cells = column.to_list() if hasattr(column, "to_list") else np.asarray(column).ravel().tolist()
    is_nested = any(isinstance(cell, list | tuple | set | dict | np.ndarray) for cell in cells)
    return cells if is_nested else None


def as_table(data: Data, argument: str, cure: str) -> Cells:
    """Numbers in two dimensions, with NaN where a cell is missing or masked. Sparse stays so."""
    if sparse.issparse(data):
        return as_csr(data)
    if data is None:
        raise ValueError(
            f"This estimator requires y to be passed, but the target y is None. {cure}"
            if argument == "Y"
            else f"{argument} is None. {cure}"
        )
    try:
        table = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {argument} differ in length. {cure}") from error
    if isinstance(data, list | tuple) and data and np.ma.isMaskedArray(data[0]):
        data = np.ma.stack(data)
    if np.ma.isMaskedArray(data) and data.mask.any():
        table = np.where(data.mask, np.nan, table)
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2 or table.shape[1] == 0:
        raise ValueError(f"{argument} must have shape (rows, labels), got {table.shape}. {cure}")
    if table.dtype.kind in "biuf":
        return table
    missing = pd.isna(table)
    numeric = np.frompyfunc(lambda cell: isinstance(cell, int | float | np.number | np.bool), 1, 1)
    refuse_cells(
        table, ~(numeric(table).astype(bool) | missing), column_names(data), argument, cure
    )
    return np.where(missing, np.nan, table).astype(np.float64)


def as_csr(table: Cells) -> sparse.csr_array:
    """With each cell once and in order. The user's own arrays are shared, and never changed."""
    table = sparse.csr_array(table if table.ndim == 2 else table.reshape(-1, 1))
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    return table


def refuse_cells(
    table: Cells, bad: Bools, names: Sequence[str] | None, argument: str, cure: str
) -> None:
    """For a sparse table, `bad` is about its stored cells."""
    if not bad.any():
        return
    first = int(bad.argmax())
    if sparse.issparse(table):
        row, column = np.searchsorted(table.indptr, first, "right") - 1, int(table.indices[first])
        value = table.data.item(first)
    else:
        row, column = divmod(first, bad.shape[1])
        value = table.item(row, column)
    where = f"row {row}, column {names[column] if names else column!r}"
    raise ValueError(f"{argument} has the value {value!r} in {where}. {cure}")


def numbered(n_labels: int) -> tuple[str, ...]:
    return tuple(map(str, range(n_labels)))


def aligned(
    table: Cells, given: Sequence[str] | None, names: tuple[str, ...], argument: str
) -> Cells:
    """The columns in the order of `names`: by name where both sides have names."""
    if given == names:
        return table
    if given and (order := order_by_name(given, names)):
        return table[:, order]
    if given and names != numbered(len(names)):
        match_columns(given, names, argument)
    if table.shape[1] != len(names):
        raise ValueError(
            f"{argument} has {table.shape[1]} columns, but there are {len(names)} labels. "
            "Give it one column per label."
        )
    return table


def read_rows(X: Data) -> tuple[Data, int]:
    """X as something that can be indexed by row, and its number of rows."""
    if type(X).__module__.startswith("pyarrow"):
        X = plain(X)
    if not hasattr(X, "__getitem__") and hasattr(X, "__array__"):
        X = np.asarray(X)
    if isinstance(X, str) or not (getattr(X, "shape", ()) or isinstance(X, Sequence)):
        raise ValueError(
            f"X must be an array, a data frame or a list of rows, got {type(X).__name__}."
        )
    if count_rows(X) == 0:
        raise ValueError("X has 0 rows. Give it at least one.")
    return X, count_rows(X)


def require_rows(n_rows: int, given: int, argument: str) -> None:
    if given != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {argument} has {given}. Give them the same rows, in order."
        )


def holds_words(X: Data) -> bool:
    if hasattr(X, "iloc"):
        X = pd.DataFrame(X).select_dtypes(exclude=["number", "bool"]).iloc[:_SAMPLE]
    elif not hasattr(X, "__array__") and not isinstance(X, list | tuple):
        return False
    cells = np.asarray(X[:_SAMPLE], dtype=object).ravel()
    texts = [cell for cell in cells if isinstance(cell, str)]
    return bool(texts) and bool(pd.isna(pd.to_numeric(texts, errors="coerce")).any())
