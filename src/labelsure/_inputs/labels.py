"""Reading labels: a column of 0 and 1 for each, or a list of tags for each row."""

from collections.abc import Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from labelsure._contracts.arrays import Ints
from labelsure._contracts.codec import LabelCodec
from labelsure._inputs.pairing import Header, column_names, shown, stems
from labelsure._inputs.tables import (
    aligned,
    as_table,
    cells_of_column,
    numbered,
    plain,
    refuse,
    require_rows,
)

_BINARY = "Y needs one column per label, holding only 0 and 1, or a list of tag names per row."
_UNKNOWN = 'For labels that are unknown, pass missing_labels="ignore".'


def _tag_lists(Y: Any, n_labels: int | None) -> list[list[Any]] | None:
    """None unless each row lists its labels, by name or by number."""
    cells = cells_of_column(Y)
    is_listed = cells and all(
        isinstance(c, list | tuple | set | frozenset | np.ndarray) for c in cells
    )
    if not cells or not is_listed or any(getattr(cell, "ndim", 1) != 1 for cell in cells):
        return None
    rows = [cell.tolist() if isinstance(cell, np.ndarray) else list(cell) for cell in cells]
    kinds, lengths = set(map(type, chain(*rows))), set(map(len, rows))
    if all(issubclass(kind, str) for kind in kinds):
        return rows
    if bool in kinds or not all(issubclass(kind, Integral) for kind in kinds):
        return None
    if any(len(set(row)) < len(row) for row in rows):
        return None
    is_table = len(lengths) == 1 and (lengths == {n_labels} or set(chain(*rows)) <= {0, 1})
    return None if is_table and not isinstance(cells[0], set | frozenset) else rows


def _from_tags(rows: list[list[Any]], names: tuple[str, ...]) -> Any:
    tags, header = set(chain(*rows)), Header(names)
    columns = {tag: header.find(str(tag)) for tag in tags}
    if None in columns.values() and all(isinstance(tag, Integral) for tag in tags):
        columns = {tag: tag if 0 <= tag < len(names) else None for tag in tags}
    if unknown := sorted(str(tag) for tag, column in columns.items() if column is None):
        raise ValueError(
            f"Y has the tags {shown(unknown)}, and the labels are {shown(names)}. Name every "
            "label in fit, with label_names=."
        )
    listed = [sorted({columns[tag] or 0 for tag in row}) for row in rows]
    ends = np.cumsum([0, *map(len, listed)])
    parts = np.ones(ends[-1], dtype=np.int8), np.fromiter(chain(*listed), dtype=np.int64), ends
    return sparse.csr_array(parts, shape=(len(rows), len(names)))


def _stacked(Y: Any) -> Any:
    """A list of batches, or a column of rows, as one table."""
    cells = cells_of_column(Y)
    if cells and all(getattr(cell, "ndim", 0) == 2 for cell in cells):
        return np.concatenate([as_table(cell, "Y", _BINARY) for cell in cells])
    return Y if cells is None else cells


def read_label_names(
    Y: Any, given: Sequence[str] | None, scored: Sequence[str] | None = None
) -> tuple[str, ...]:
    """Those given, or Y's own, or those of the `scored` columns, or numbers."""
    if given is not None:
        return LabelCodec(given).names
    if (rows := _tag_lists(Y := plain(Y), None)) is None:
        width = (
            Y.shape[1] if sparse.issparse(Y) else as_table(Y := _stacked(Y), "Y", _BINARY).shape[1]
        )
        fallback = scored if scored and len(scored) == width else numbered(width)
        return LabelCodec(column_names(Y) or fallback).names
    tags = set(chain(*rows))
    if not tags or not all(isinstance(tag, str) for tag in tags):
        raise ValueError(
            "The lists in Y could be rows of 0 and 1, or the numbers of labels. For numbers, pass "
            "label_names=, with a name for each."
        )
    for names in stems(scored) if scored else ():
        if None not in map(Header(names).find, tags):
            return LabelCodec(names).names
    return LabelCodec(sorted(tags)).names


def read_labels(Y: Any, names: tuple[str, ...], n_rows: int | None = None) -> Ints:
    """Labels with their columns in the order of `names`."""
    rows = _tag_lists(Y := plain(Y), len(names))
    Y = _stacked(Y) if rows is None else _from_tags(rows, names)
    table, given = as_table(Y, "Y", _BINARY), column_names(Y)
    refuse(table, (table != 0) & (table != 1), given, "Y", f"{_BINARY} {_UNKNOWN}")
    if n_rows is not None:
        require_rows(n_rows, len(table), "Y")
    return np.asarray(aligned(table.astype(np.int8), given, names, "Y"))
