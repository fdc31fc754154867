"""Reading a model's probabilities, in the shapes and precisions that libraries give them.

A CSV file has the float32 number 0.30000001 as 0.3. To keep tied scores tied, new scores are
rounded to the precision that the calibration scores had, which changes none of those.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from operator import methodcaller
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from labelsure._data.pairing import Header, column_names, order_by_name, row_index, shown
from labelsure._data.tables import (
    aligned,
    as_csr,
    as_table,
    cells_of_column,
    numbered,
    plain,
    refuse_cells,
)
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.cells import row_blocks, stored_cells, with_cells
from labelsure._tables.shapes import Cells, Data, Floats

ROUNDING = 1e-4
# The bits of 1.0. As unsigned integers, only the numbers from 0 to 1 are at most that.
_ONE = {np.dtype(f"f{size}"): np.ones(1, f"f{size}").view(f"u{size}")[0] for size in (2, 4, 8)}
DECIMAL, DIGITS = "decimal", 7
SHAPE = (
    'With estimator="precomputed", X holds one probability per row and label. Write a table, or '
    'a list with an entry for each row, such as [{"cat": 0.9, "dog": 0.2}, {"dog": 0.7}].'
)
_LISTS = list, tuple, set, frozenset, np.ndarray


@attrs.frozen(eq=False)
class Detections:
    """Each row's scores for only some labels. The others count as 0."""

    rows: list[dict[str, Any]]
    columns: list[str]

    def table(self, labels: Sequence[str]) -> sparse.csr_array:
        place = dict(zip(self.columns, map(Header(labels).find, self.columns), strict=True))
        if new := [name for name, j in place.items() if j is None]:
            fault = f"X scores {shown(new)}, and the labels are {shown(labels)}. Rename any that is"
            if len(new) == len(place):
                raise GuaranteeError(f"{fault} spelt otherwise, or fit again with label_names=.")
            warn(f"{fault} spelt otherwise. As it is, they are left out.", LabelsureWarning)
        rows = [{place[n]: p for n, p in row.items() if place[n] is not None} for row in self.rows]
        scores = np.fromiter(chain(*map(dict.values, rows)), dtype=np.float64)
        parts = scores, np.fromiter(chain(*rows), dtype=np.int64), np.cumsum([0, *map(len, rows)])
        return as_csr(sparse.csr_array(parts, shape=(len(rows), len(labels))))


def _are_records(cells: list[Data]) -> bool:
    """Judged by the first row that holds anything."""
    first: Data = next((own for own in cells if not isinstance(own, list | tuple | set) or own), {})
    if isinstance(first, _LISTS) and getattr(first, "ndim", None) != 0:
        first = next(iter(first), "")
        is_pair = isinstance(first, list | tuple) and len(first) == 2
        is_numbered = is_pair and type(first) is tuple and list(map(type, first)) == [int, float]
        return is_numbered or isinstance(first[0] if is_pair else first, str | Mapping)
    return isinstance(first, Mapping)


def _scores_in(row: Data) -> dict[str, Any]:
    if isinstance(row, Mapping):  # A zero-shot pipeline gives two lists.
        is_split = {"labels", "scores"} <= set(row)
        row = list(zip(row["labels"], row["scores"], strict=True) if is_split else row.items())
    if not isinstance(row, str) and all(isinstance(tag, str) for tag in row):
        return dict.fromkeys(row, 1.0)
    pairs = [(own["label"], own["score"]) if isinstance(own, Mapping) else own for own in row]
    scores = {str(label): float(score) for label, score in pairs}
    if len(scores) < len(pairs):
        raise ValueError("it scores a label twice, so keep the highest score of each")
    return scores


def _from_records(cells: list[Data], index: pd.Index | None, labels: tuple[str, ...]) -> Data:
    """A data frame if every row scores every label, and otherwise `Detections`."""
    if all(isinstance(row, Mapping) and set(row) == {"label", "score"} for row in cells):
        is_one_text = len({str(row["label"]) for row in cells}) == len(cells) == len(labels)
        cells = [cells] if is_one_text and index is None else [[row] for row in cells]
    rows: list[dict[str, Any]] = []
    try:
        for cell in cells:
            rows.append(_scores_in(cell))
    except (KeyError, TypeError, ValueError) as error:
        fault = f"a record has no key {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"Row {len(rows)} of X cannot be read: {fault}. {SHAPE}") from None
    names = list(dict.fromkeys(chain(*rows)))
    if len(names) < len(labels) or any(len(row) < len(names) for row in rows):
        return Detections(rows, sorted(names))
    frame = pd.DataFrame(rows, index)
    if order := order_by_name(names, labels) or order_by_name(names, numbered(len(labels))):
        return frame.iloc[:, order]
    # A pipeline lists labels in order of score, which says nothing about the columns of Y.
    if len({tuple(row) for row in rows}) > 1 and set(names).isdisjoint(labels):
        raise ValueError(
            f"X scores {shown(names)} in no fixed order, and the labels are {shown(labels)}. "
            "Name the columns of Y alike, with label_names=."
        )
    return frame


def as_probability_table(X: Data, labels: tuple[str, ...]) -> Data:
    """As an array or a frame with a row per sample and a column per label, or `Detections`."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f":
        return X
    if sparse.issparse(X):
        return as_csr(X)
    X, n_labels = [X] if isinstance(X, Mapping) and "scores" in X else plain(X), len(labels)
    if not (cells := cells_of_column(X)):
        return _from_three_axes(X, n_labels, False) if getattr(X, "ndim", 0) == 3 else X
    if _are_records(cells):
        return _from_records(cells, row_index(X), labels)
    if all(isinstance(cell, pd.DataFrame) for cell in cells):
        return pd.concat(cells)
    first = cells[0] if hasattr(cells[0], "ndim") else np.asarray(cells[0], dtype=object)
    if first.ndim != 2:
        table = as_table(cells, "X", SHAPE)
        return table if row_index(X) is None else pd.DataFrame(table, X.index)
    if len(set(map(np.shape, cells))) == 1:
        return _from_three_axes(np.array(cells), n_labels, True)
    if len({np.shape(cell)[1:] for cell in cells}) > 1:
        raise ValueError(
            "The arrays in X differ in width. If they come from a forest's predict_proba, pass "
            "the model itself, in a FrozenEstimator."
        )
    return np.concatenate(cells)


def _from_three_axes(X: ArrayLike, n_labels: int, is_list: bool) -> Cells:
    """(rows, labels, 2), a forest's (labels, rows, 2), or (batches, rows, labels)."""
    if (X := np.asarray(X)).dtype.kind not in "biuf":
        raise ValueError(f"X has three axes, and holds more than numbers. {SHAPE}")
    first, second, last = X.shape
    is_pairs = last == 2 and np.allclose(X.sum(axis=2), 1, atol=0.01)
    if is_pairs and n_labels == 2 and is_list and first != 2 == second:
        raise ValueError(f"X could be batches of two rows, or a pair per label. {SHAPE}")
    if is_pairs and is_list and n_labels == first:
        return X[:, :, 1].T
    if (is_pairs or last == 1 != n_labels) and n_labels == second:
        return X[:, :, -1]
    if n_labels == last:
        return X.reshape(-1, last)
    raise ValueError(
        f"X has shape {X.shape}, for {n_labels} labels. {SHAPE} With two numbers per label, "
        "absent and present, they must add up to 1: pass logits through a softmax first."
    )


def read_probabilities(X: Data, names: tuple[str, ...], precision: str | None = None) -> Cells:
    """With their columns in the order of `names`. They may be sparse, float32, and X itself."""
    table, given = as_table(X, "X", SHAPE), column_names(X)
    precision = None if precision == table.dtype.type.__name__ else precision  # Nothing to round.
    table = table if table.dtype in _ONE else table.astype(np.float64)
    cells, one = stored_cells(table), _ONE[table.dtype]
    if cells.view(one.dtype).max(initial=0) > one:
        is_outside = ~((cells >= -ROUNDING) & (cells <= 1 + ROUNDING))
        refuse_cells(table, is_outside, given, "X", _range_cure(cells[is_outside]))
        table = with_cells(table, np.clip(cells, 0, 1))
    table = table.astype(np.float64) if table.dtype == np.float16 else table
    return aligned(_in_precision(table, precision), given, names, "X")


def _range_cure(outside: Floats) -> str:
    cure, outside = "Probabilities must be from 0 to 1, with no NaN.", outside[np.isfinite(outside)]
    if (outside[outside != -1] < 0).any():  # -1 alone is more often a mark for a missing score.
        return (
            f"{cure} If these are logits, pass them through a sigmoid first: "
            "scipy.special.expit(X), or X.sigmoid() for a tensor."
        )
    if 1 < (top := outside.max(initial=0)) <= 100 + ROUNDING:
        return f"{cure} If these are confidences from 0 to 100, divide them by 100."
    return cure + " Divide them by the top of their scale." * bool(top > 1)


def refuse_unnamed(
    fitted_on: Sequence[str], columns: tuple[str, ...], labels: Sequence[str]
) -> None:
    """An array has no names, and after such a fit it could be in either order."""
    if tuple(fitted_on) != columns:
        raise ValueError(
            f"X has no column names, and could be in the order of the columns given to fit "
            f"({shown(fitted_on)}) or of the labels ({shown(labels)}). Pass a data frame."
        )


def precision_of(X: Data) -> str | None:
    """None for doubles, and for numbers such as 0.25 that every precision holds exactly."""
    table = as_table(X, "X", SHAPE)
    cells = table.data[:, None] if sparse.issparse(table) else table

    def holds(rounding: Callable[[Cells], Cells]) -> bool:
        blocks = (cells[rows] for rows in (slice(8), *row_blocks(cells)))
        clipped = (block.astype(np.float64, copy=False).clip(0, 1) for block in blocks)
        return all(np.array_equal(block, rounding(block)) for block in clipped)

    if holds(lambda block: np.round(256 * block) / 256):
        return None
    for name in "float16", "float32":
        if cells.dtype == name or holds(methodcaller("astype", name)):
            return name
    # pandas may read a decimal one bit off.
    is_decimal = holds(lambda b: np.where(abs(b - b.round(DIGITS)) < 1e-15, b, np.nan))
    return DECIMAL if is_decimal else None


def _in_precision(proba: Cells, precision: str | None) -> Cells:
    if precision is None or (precision == DECIMAL and proba.dtype == float):
        return proba
    if precision == DECIMAL:
        return with_cells(proba, stored_cells(proba).astype(np.float64).round(DIGITS))
    return with_cells(proba, stored_cells(proba).astype(precision).astype(np.float32, copy=False))


def before_rounding(thresholds: Floats, precision: str | None, is_floor: bool) -> Floats:
    """Thresholds that give the same answers on scores that were not rounded first."""
    if precision in (None, DECIMAL):
        return thresholds
    sign = 1 if is_floor else -1
    inside = np.clip(sign * thresholds, -2, 2).astype(precision)
    inside = np.where(inside < sign * thresholds, np.nextafter(inside, np.inf), inside)
    middle = (inside.astype(np.float64) + np.nextafter(inside, -np.inf)) / 2
    return np.where(np.isfinite(thresholds), sign * middle, thresholds)
