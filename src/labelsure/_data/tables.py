"""Reading rows, and tables of numbers, from any container."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.pairing import column_names, match_columns, order_by_name
from labelsure._tables.cells import count_rows
from labelsure._tables.shapes import Bools, Cells, Data

_ROWS_TO_LOOK_AT = 1000  # So many show whether a table holds words.


def plain(data: Data) -> Data:
    """Tensors as arrays, and Arrow data as pandas, by the methods that they have."""
    if _is_arrow(data):
        return data.to_pandas()
    if hasattr(data, "detach"):  # As in PyTorch.
        data = data.detach()
        if hasattr(data, "cpu"):
            data = data.cpu()
        if _is_bfloat16(data):
            data = data.float()
    if callable(getattr(type(data), "numpy", None)):
        data = data.numpy()
    if _is_bfloat16(data):
        return np.asarray(data, dtype=np.float32)
    return data


def _is_arrow(data: Data) -> bool:
    return type(data).__module__.startswith("pyarrow")


def _is_bfloat16(data: Data) -> bool:
    """NumPy has no such type of its own."""
    return "bfloat16" in str(getattr(data, "dtype", ""))


def cells_of_column(data: Data) -> list[Data] | None:
    """The items of a list, or of one column that holds a collection in each cell."""
    if isinstance(data, Sequence) and not isinstance(data, str):  # Also a Hugging Face column.
        items = list(data)
        if not items or isinstance(items[0], list):
            return items
        return list(map(plain, items))

    shape = getattr(data, "shape", ())
    is_one_column = len(shape) > 0 and shape[1:] in ((), (1,))
    if sparse.issparse(data) or not is_one_column:
        return None
    column = data[data.columns[0]] if hasattr(data, "columns") else data
    cells = column.to_list() if hasattr(column, "to_list") else np.asarray(column).ravel().tolist()
    if any(isinstance(cell, list | tuple | set | dict | np.ndarray) for cell in cells):
        return list(cells)
    return None


def as_table(data: Data, argument: str, cure: str) -> Cells:
    """Numbers in two dimensions, with NaN where a cell is missing or masked. Sparse stays so."""
    if sparse.issparse(data):
        return as_csr(data)
    if data is None and argument == "Y":  # In the words that scikit-learn's checks look for.
        raise ValueError(
            f"This estimator requires y to be passed, but the target y is None. {cure}"
        )
    if data is None:
        raise ValueError(f"{argument} is None. {cure}")

    try:
        table = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {argument} differ in length. {cure}") from error
    table = _with_nan_where_masked(table, data)
    if table.ndim == 1:
        table = table[:, np.newaxis]
    if table.ndim != 2 or table.shape[1] == 0:
        raise ValueError(f"{argument} must have shape (rows, labels), got {table.shape}. {cure}")
    if table.dtype.kind in "biuf":
        return table

    is_missing = pd.isna(table)
    is_number = np.asarray(np.frompyfunc(_is_number, 1, 1)(table), dtype=bool)
    refuse_cells(table, ~(is_number | is_missing), column_names(data), argument, cure)
    return np.where(is_missing, np.nan, table).astype(np.float64)


def _is_number(cell: object) -> bool:
    return isinstance(cell, int | float | np.number | np.bool)


def _with_nan_where_masked(table: Cells, data: Data) -> Cells:
    """`table` is `data` as a plain array, which has lost any mask."""
    if isinstance(data, list | tuple) and data and np.ma.isMaskedArray(data[0]):
        data = np.ma.stack(data)
    if np.ma.isMaskedArray(data) and data.mask.any():
        return np.where(data.mask, np.nan, table)
    return table


def as_csr(table: Cells) -> sparse.csr_array:
    """With each cell once and in order. The user's own arrays are shared, and never changed."""
    if table.ndim != 2:
        table = table.reshape(-1, 1)
    table = sparse.csr_array(table)
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    return table


def refuse_cells(
    table: Cells, is_bad: Bools, names: Sequence[str] | None, argument: str, cure: str
) -> None:
    """Name the first bad cell, if any. For a sparse table, `is_bad` is about its stored cells."""
    if not is_bad.any():
        return
    first = int(is_bad.argmax())
    if sparse.issparse(table):
        row = int(np.searchsorted(table.indptr, first, "right")) - 1
        column = int(table.indices[first])
        value = table.data.item(first)
    else:
        row, column = divmod(first, is_bad.shape[1])
        value = table.item(row, column)
    name = names[column] if names else column
    raise ValueError(f"{argument} has the value {value!r} in row {row}, column {name!r}. {cure}")


def numbered(n_labels: int) -> tuple[str, ...]:
    """The names of labels that have none."""
    return tuple(map(str, range(n_labels)))


def aligned(
    table: Cells, given: Sequence[str] | None, names: tuple[str, ...], argument: str
) -> Cells:
    """The columns in the order of `names`: by name where both sides have names."""
    if given == names:
        return table
    if given:
        order = order_by_name(given, names)
        if order:
            return table[:, order]
        if names != numbered(len(names)):
            match_columns(given, names, argument)
    if table.shape[1] != len(names):
        raise ValueError(
            f"{argument} has {table.shape[1]} columns, but there are {len(names)} labels. "
            "Give it one column per label."
        )
    return table


def read_rows(X: Data) -> tuple[Data, int]:
    """X as something that can be indexed by row, and its number of rows."""
    if _is_arrow(X):
        X = plain(X)
    if not hasattr(X, "__getitem__") and hasattr(X, "__array__"):
        X = np.asarray(X)
    has_rows = getattr(X, "shape", ()) or isinstance(X, Sequence)
    if isinstance(X, str) or not has_rows:
        raise ValueError(
            f"X must be an array, a data frame or a list of rows, got {type(X).__name__}."
        )
    n_rows = count_rows(X)
    if n_rows == 0:
        raise ValueError("X has 0 rows. Give it at least one.")
    return X, n_rows


def require_rows(n_rows: int, given: int, argument: str) -> None:
    if given != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {argument} has {given}. Give them the same rows, in order."
        )


def holds_words(X: Data) -> bool:
    """Whether some cell of the first rows is a text that is no number."""
    if hasattr(X, "iloc"):
        X = pd.DataFrame(X).select_dtypes(exclude=["number", "bool"])
        first_rows = X.iloc[:_ROWS_TO_LOOK_AT]
    elif hasattr(X, "__array__") or isinstance(X, list | tuple):
        first_rows = X[:_ROWS_TO_LOOK_AT]
    else:
        return False
    cells = np.asarray(first_rows, dtype=object).ravel()
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not texts:
        return False
    return bool(pd.isna(pd.to_numeric(texts, errors="coerce")).any())
