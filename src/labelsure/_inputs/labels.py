"""Reading labels: a column of 0 and 1 for each, or a list of tags for each row."""

from collections.abc import Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from labelsure._contracts.codec import LabelCodec
from labelsure._contracts.exceptions import GuaranteeError
from labelsure._inputs.pairing import Header, column_names, shown, stems
from labelsure._inputs.tables import (
    aligned,
    as_csr,
    as_table,
    cells_of_column,
    numbered,
    plain,
    refuse,
    require_rows,
)
from labelsure._tables.cells import as_sparse, densified
from labelsure._tables.shapes import Cells, Data, Ints

_BINARY = "Y needs one column per label, holding only 0 and 1, or a list of tag names per row."
_UNKNOWN = 'For labels that are unknown, pass missing_labels="ignore".'
_MOST_CELLS = 1 << 30


def _tag_lists(Y: Data, n_labels: int | None) -> list[list[Any]] | None:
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


def is_table_of_labels(Y: Data, n_labels: int) -> bool:
    return _tag_lists(plain(Y), n_labels) is None


def _from_tags(rows: list[list[Any]], names: tuple[str, ...]) -> sparse.csr_array:
    tags, header = set(chain(*rows)), Header(names)
    columns = {tag: header.find(str(tag)) for tag in tags}
    if None in columns.values() and all(isinstance(tag, Integral) for tag in tags):
        columns = {tag: tag if 0 <= tag < len(names) else None for tag in tags}
    if unknown := sorted(str(tag) for tag, column in columns.items() if column is None):
        raise GuaranteeError(
            f"Y has the tags {shown(unknown)}, and the labels are {shown(names)}. Give a renamed "
            "tag its old name. Name every label in fit, with label_names=."
        )
    listed = [sorted({columns[tag] or 0 for tag in row}) for row in rows]
    ends = np.cumsum([0, *map(len, listed)])
    parts = np.ones(ends[-1], dtype=np.int8), np.fromiter(chain(*listed), dtype=np.int64), ends
    return sparse.csr_array(parts, shape=(len(rows), len(names)))


def _stacked(Y: Data) -> Data:
    """A list of batches, or a column of rows, as one table."""
    cells = cells_of_column(Y)
    if cells and all(getattr(cell, "ndim", 0) == 2 for cell in cells):
        return np.concatenate([as_table(cell, "Y", _BINARY) for cell in cells])
    return Y if cells is None else cells


def read_label_names(
    Y: Data, given: Sequence[str] | None, scored: Sequence[str] | None = None
) -> tuple[str, ...]:
    """Those given, or Y's own, or those of the `scored` columns, or numbers."""
    if given is not None:
        return LabelCodec(given).names
    if (rows := _tag_lists(Y := plain(Y), None)) is None:
        width = (
            Y.shape[1] if sparse.issparse(Y) else as_table(Y := _stacked(Y), "Y", _BINARY).shape[1]
        )
        names = column_names(Y) or (scored if scored and len(scored) == width else None)
        return LabelCodec(names).names if names else numbered(width)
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


def read_labels(Y: Data, names: tuple[str, ...], n_rows: int | None = None) -> Ints:
    """Labels with their columns in the order of `names`."""
    return np.asarray(read_partial_labels(Y, names, n_rows, "refuse")[0])


def read_partial_labels(
    Y: Data, names: tuple[str, ...], n_rows: int | None, missing: str, is_sparse: bool = False
) -> tuple[Cells, Cells]:
    """The labels, with 0 where unknown, and a mask of those cells, or None if there is none."""
    if missing not in ("refuse", "ignore"):
        raise ValueError(f'missing_labels must be "refuse" or "ignore", got {missing!r}.')
    cure = f"{_BINARY} {_UNKNOWN if missing == 'refuse' else 'Write NaN for an unknown label.'}"
    rows = _tag_lists(Y := plain(Y), len(names))
    Y = _stacked(Y) if rows is None else _from_tags(rows, names)
    given = column_names(Y)
    table: Cells = as_csr(Y) if sparse.issparse(Y) else as_table(Y, "Y", _BINARY)
    cells: Cells = table.data if sparse.issparse(table) else table
    labels, bad = cells == 1, cells == 0
    np.equal(labels, bad, out=bad)
    unknown = None
    if bad.any():
        if missing == "ignore":
            bad ^= (unknown := np.isnan(cells))
        refuse(table, bad, given, "Y", cure)
    if n_rows is not None:
        require_rows(n_rows, table.shape[0], "Y")

    def shaped(values: Cells) -> Cells:
        if not sparse.issparse(table):
            values = aligned(values, given, names, "Y")
            return as_sparse(values) if is_sparse else values
        values = sparse.csr_array((values, table.indices, table.indptr), table.shape, copy=True)
        aligned(values, None, names, "Y").eliminate_zeros()
        if not is_sparse and np.prod(table.shape, dtype=float) > _MOST_CELLS:
            densified(values, "Y, beside anything but sparse scores,")
        return values if is_sparse else values.toarray()

    return shaped(labels.view(np.int8)), None if unknown is None else shaped(unknown)


def read_answers(answer: Data, names: tuple[str, ...], values: tuple[int, ...]) -> Cells:
    """A table of answers that a model gave, dense or sparse."""
    cure = f"It must be what the model gave: a column per label, holding {list(values)}."
    table = as_csr(answer) if sparse.issparse(answer) else as_table(plain(answer), "answer", cure)
    cells, given = table.data if sparse.issparse(table) else table, column_names(answer)
    refuse(table, ~np.isin(cells, values), given, "answer", cure)
    return aligned(table.astype(np.int8), given, names, "answer")
