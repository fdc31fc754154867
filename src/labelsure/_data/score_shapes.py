"""Bringing scores into one table, from the shapes in which libraries give them."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from labelsure._data.pairing import Header, order_by_name, quoted_names, row_index
from labelsure._data.tables import as_csr, as_table, cells_of_column, numbered, plain
from labelsure._data.words import holds_only_0_and_1
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Cells, Data

SHAPE = (
    'With estimator="precomputed", X holds one probability per row and label. Write a table, or '
    'a list with an entry for each row, such as [{"cat": 0.9, "dog": 0.2}, {"dog": 0.7}].'
)
_COLLECTIONS = list, tuple, set, frozenset, np.ndarray
_PAIR_TOLERANCE = 0.01  # Two chances that were rounded need not add up to just 1.


@attrs.frozen(eq=False)
class Detections:
    """Each row's scores for only some labels. The others count as 0.

    A row that the model failed on is None.
    """

    rows: list[dict[str, Any] | None]
    columns: list[str]

    def table(self, labels: Sequence[str]) -> sparse.csr_array:
        column_of = self._columns_among(labels)
        rows = []
        for row in self.rows:
            if row is None:
                rows.append({0: np.nan})
            else:
                rows.append({column_of[name]: row[name] for name in row if name in column_of})

        scores = np.fromiter(chain(*map(dict.values, rows)), dtype=np.float64)
        indices = np.fromiter(chain(*rows), dtype=np.int64)
        row_ends = np.cumsum([0, *map(len, rows)])
        shape = len(rows), len(labels)
        return as_csr(sparse.csr_array((scores, indices, row_ends), shape=shape))

    def _columns_among(self, labels: Sequence[str]) -> dict[str, int]:
        """Names that are no label are left out, with a warning, unless they are all there is."""
        header = Header(labels)
        column_of = {}
        strangers = []
        for name in self.columns:
            column = header.find(name)
            if column is None:
                strangers.append(name)
            else:
                column_of[name] = column
        if not strangers:
            return column_of

        fault = f"X scores {quoted_names(strangers)}, and the labels are {quoted_names(labels)}."
        if not column_of:
            raise GuaranteeError(
                f"{fault} Rename any that is spelt otherwise, or fit again with label_names=."
            )
        warn(
            f"{fault} Rename any that is spelt otherwise. As it is, they are left out.",
            LabelsureWarning,
        )
        return column_of


def as_probability_table(X: Data, labels: tuple[str, ...]) -> Data:
    """As an array or a frame with a row per sample and a column per label, or `Detections`."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f":
        return X
    if sparse.issparse(X):
        return as_csr(X)
    is_one_zero_shot_row = isinstance(X, Mapping) and "scores" in X
    X = [X] if is_one_zero_shot_row else plain(X)

    cells = cells_of_column(X)
    if not cells:
        if getattr(X, "ndim", 0) == 3:
            return _from_three_axes(X, len(labels), was_list=False)
        return _with_errors_as_nan(X)
    filled = [cell for cell in cells if not _is_failure(cell)]
    if filled and _are_records(filled):
        return _from_records(cells, row_index(X), labels)
    if all(isinstance(cell, pd.DataFrame) for cell in cells):
        return pd.concat(cells)
    if _count_axes(cells[0]) == 2:
        return _from_tables(cells, len(labels))

    table = as_table(_with_failures_as_nan(cells, filled, len(labels)), "X", SHAPE)
    if row_index(X) is None:
        return table
    return pd.DataFrame(table, X.index)


def _is_failure(cell: Data) -> bool:
    """Whether it is what a model that failed leaves in place of a row: nothing, or a text."""
    if isinstance(cell, float):
        return bool(np.isnan(cell))
    return cell is None or cell is pd.NA or isinstance(cell, str)


def _with_failures_as_nan(cells: list[Data], filled: list[Data], n_labels: int) -> Data:
    """Rows of numbers, from the `cells` of a list. Those that are not `filled` are failures."""
    if filled and len(filled) < len(cells):
        no_scores = np.full(np.shape(filled[0]), np.nan)
        cells = [no_scores if _is_failure(cell) else cell for cell in cells]
    elif all(cell is None for cell in cells):
        return np.full((len(cells), n_labels), np.nan)

    rows = [row for row in cells if isinstance(row, list | tuple)]
    has_texts = str in set(map(type, chain.from_iterable(rows)))
    if has_texts and len(set(map(np.size, cells))) == 1:
        return _with_errors_as_nan(np.array(cells, dtype=object))
    return cells


def _with_errors_as_nan(X: Data) -> Data:
    """A table in which each column of scores has NaN in place of any error's text."""
    if isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2:
        return _with_errors_as_nan(pd.DataFrame(X)).to_numpy()
    if not isinstance(X, pd.DataFrame):
        return X

    for position in np.flatnonzero([dtype.kind == "O" for dtype in X.dtypes]).tolist():
        cells = X.iloc[:, position].astype(object)
        # One text makes pandas read a whole column of a file as texts.
        numbers = pd.to_numeric(cells, errors="coerce")
        has_errors = (numbers.isna() & cells.notna()).any()
        if has_errors and _are_scores(numbers):
            X = X.copy(deep=False)
            X.isetitem(position, cells.where(numbers.notna(), np.nan).astype(np.float64))
    return X


def _are_scores(numbers: pd.Series) -> bool:
    """For a column with NaN in place of its texts. A few whole numbers may be words or names."""
    if holds_only_0_and_1(numbers):
        return False
    has_fractions = (numbers % 1 > 0).any()
    are_mostly_numbers = numbers.count() > len(numbers) / 2
    return bool(has_fractions or are_mostly_numbers)


def _count_axes(cell: Data) -> int:
    if hasattr(cell, "ndim"):
        return int(cell.ndim)
    return np.asarray(cell, dtype=object).ndim


def _are_records(cells: list[Data]) -> bool:
    """Whether the rows name their labels, judged by the first row that holds anything."""
    filled = (cell for cell in cells if not isinstance(cell, list | tuple | set) or cell)
    row: Data = next(filled, {})
    if not isinstance(row, _COLLECTIONS) or getattr(row, "ndim", None) == 0:
        return isinstance(row, Mapping)

    item = next(iter(row), "")
    if not isinstance(item, list | tuple) or len(item) != 2:
        return isinstance(item, str | Mapping)
    # A pair is a label and its score, unless it is the chances of absent and present.
    is_number_and_score = type(item) is tuple and list(map(type, item)) == [int, float]
    return is_number_and_score or isinstance(item[0], str | Mapping)


def _scores_in(row: Data) -> dict[str, Any] | None:
    """From a mapping, a list of pairs, a list of records or a list of tags. None if it failed."""
    if _is_failure(row):
        return None
    if isinstance(row, Mapping):
        if {"labels", "scores"} <= set(row):  # A zero-shot pipeline gives two lists.
            if _is_failure(row["scores"]):
                return None
            row = list(zip(row["labels"], row["scores"], strict=True))
        else:
            row = list(row.items())
    if all(isinstance(tag, str) for tag in row):
        return dict.fromkeys(row, 1.0)

    pairs = [(item["label"], item["score"]) if isinstance(item, Mapping) else item for item in row]
    scores = {str(label): _as_score(score) for label, score in pairs}
    if len(scores) < len(pairs):
        raise ValueError("it scores a label twice, so keep the highest score of each")
    if any(map(math.isnan, scores.values())):
        return None
    return scores


def _as_score(score: Data) -> float:
    """NaN for nothing, and for a text that is no number."""
    if not _is_failure(score):
        return float(score)
    return float(score) if pd.notna(pd.to_numeric(score, errors="coerce")) else np.nan


def _from_records(cells: list[Data], index: pd.Index | None, labels: tuple[str, ...]) -> Data:
    """A data frame if every row scores every label, and otherwise `Detections`."""
    filled = [cell for cell in cells if not _is_failure(cell)]
    if all(isinstance(cell, Mapping) and set(cell) == {"label", "score"} for cell in filled):
        # A flat list of records is every label of one text, or else the top label of each text.
        n_labels_named = len({str(cell["label"]) for cell in filled})
        is_one_text = index is None and n_labels_named == len(cells) == len(labels)
        if is_one_text:
            cells = [cells]
        else:
            cells = [None if _is_failure(cell) else [cell] for cell in cells]

    rows = _read_records(cells)
    scored_rows = [row for row in rows if row is not None]
    names = list(dict.fromkeys(chain(*scored_rows)))
    if len(names) < len(labels) or any(len(row) < len(names) for row in scored_rows):
        return Detections(rows, sorted(names))

    frame = pd.DataFrame([row or {} for row in rows], index)
    order = order_by_name(names, labels) or order_by_name(names, numbered(len(labels)))
    if order:
        return frame.iloc[:, order]
    # A pipeline lists labels in order of score, which says nothing about the columns of Y.
    n_orders = len({tuple(row) for row in scored_rows})
    if n_orders > 1 and set(names).isdisjoint(labels):
        raise ValueError(
            f"X scores {quoted_names(names)} in no fixed order, and the labels are "
            f"{quoted_names(labels)}. Name the columns of Y alike, with label_names=."
        )
    return frame


def _read_records(cells: list[Data]) -> list[dict[str, Any] | None]:
    rows: list[dict[str, Any] | None] = []
    try:
        for cell in cells:
            rows.append(_scores_in(cell))
    except (KeyError, TypeError, ValueError) as error:
        fault = f"a record has no key {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"Row {len(rows)} of X cannot be read: {fault}. {SHAPE}") from None
    return rows


def _from_tables(tables: list[Data], n_labels: int) -> Cells:
    """From a list with a table for each batch, each row or each label."""
    shapes = set(map(np.shape, tables))
    if len(shapes) == 1:
        return _from_three_axes(np.array(tables), n_labels, was_list=True)
    if len({shape[1:] for shape in shapes}) > 1:
        raise ValueError(
            "The arrays in X differ in width. If they come from a forest's predict_proba, pass "
            "the model itself, in a FrozenEstimator."
        )
    return np.concatenate(tables)


def _from_three_axes(scores: ArrayLike, n_labels: int, was_list: bool) -> Cells:
    """From (rows, labels, 2), a forest's (labels, rows, 2), or (batches, rows, labels)."""
    X = np.asarray(scores)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X has three axes, and holds more than numbers. {SHAPE}")
    outer, middle, inner = X.shape
    has_pairs = inner == 2 and np.allclose(X.sum(axis=2), 1, atol=_PAIR_TOLERANCE)

    if has_pairs and was_list:
        if n_labels == middle == 2 and outer != 2:
            raise ValueError(f"X could be batches of two rows, or a pair per label. {SHAPE}")
        if n_labels == outer:
            return X[:, :, 1].T
    has_spare_axis = inner == 1 and n_labels != 1
    if (has_pairs or has_spare_axis) and n_labels == middle:
        return X[:, :, -1]
    if n_labels == inner:
        return X.reshape(-1, inner)
    raise ValueError(
        f"X has shape {X.shape}, for {n_labels} labels. {SHAPE} With two numbers per label, "
        "absent and present, they must add up to 1: pass logits through a softmax first."
    )
