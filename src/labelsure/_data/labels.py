"""Reading labels: a column of 0 and 1 for each, or a list of tags for each row."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.pairing import Header, column_names, quoted_names, stems
from labelsure._data.tables import (
    aligned,
    as_table,
    cells_of_column,
    numbered,
    plain,
    refuse_cells,
    require_rows,
)
from labelsure._plugins.codec import LabelCodec
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.cells import as_sparse, densified, stored_cells, with_cells
from labelsure._tables.shapes import Cells, Data

_BINARY = "Y needs one column per label, holding only 0 and 1, or a list of tag names per row."
_UNKNOWN = 'For labels that are unknown, pass missing_labels="ignore".'
_UNKNOWN_AS_NAN = 'For labels that are unknown, write NaN and pass missing_labels="ignore".'
_MINUS_ONE = "If -1 means no, write 0 in its place, and NaN for any label that is unsure."
_SHARES = (
    "If these are shares of raters, cut them into 0 and 1, for example at 0.5: "
    "np.where(np.isnan(Y), Y, Y >= 0.5). If they are the model's scores, they belong in X."
)
# Each of these would take about a gigabyte.
_MOST_DENSE_CELLS = 1 << 30
_MOST_UNKNOWN_CELLS = 1 << 27


class _TagLists(NamedTuple):
    """`tags` is None if the lists are no tags. `width` is as in `Truth`."""

    tags: list[Any] | None = None
    width: int | None = None


@attrs.frozen(eq=False)
class Truth:
    """Y, looked into once.

    Attributes
    ----------
    original : Y as the user gave it
    tags : list, or None
        Each row's labels, by name or by number, if Y lists them. A row that nobody has labelled
        has None in place of its list.
    width : int, or None
        The length of the lists, if they are of numbers and all alike. If there are just so many
        labels, the lists are a table.
    """

    original: Data
    _rows: Data
    tags: list[Any] | None = None
    _width: int | None = None

    @classmethod
    def of(cls, Y: Data) -> "Truth":
        if isinstance(Y, Truth):
            return Y
        rows = plain(Y)
        cells = cells_of_column(rows)
        if not cells:
            return cls(Y, rows)
        if all(getattr(cell, "ndim", 0) == 2 for cell in cells):
            return cls(Y, _joined_batches(cells))

        lists = [cell for cell in cells if not _is_unlabelled(cell)]
        if not lists:
            return cls(Y, cells)
        tags, width = _tag_lists(lists)
        if len(lists) == len(cells):
            return cls(Y, cells, tags, width)

        # Rows that nobody has labelled keep their places, in both readings.
        unknown_row = np.full(np.shape(lists[0]), np.nan)
        rows = [unknown_row if _is_unlabelled(cell) else cell for cell in cells]
        if tags:
            remaining = iter(tags)
            tags = [None if _is_unlabelled(cell) else next(remaining) for cell in cells]
        return cls(Y, rows, tags, width)

    @cached_property
    def table(self) -> Cells:
        return as_table(self._rows, "Y", _BINARY)

    @property
    def columns(self) -> tuple[str, ...] | None:
        return column_names(self._rows)

    def is_table(self, n_labels: int) -> bool:
        return self.tags is None or self._width == n_labels


def _is_unlabelled(cell: object) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, float) and cell != cell)


def _joined_batches(batches: list[Data]) -> Cells:
    tables = [as_table(batch, "Y", _BINARY) for batch in batches]
    return np.concatenate([densified(table, "A list of batches") for table in tables])


def _tag_lists(cells: list[Data]) -> _TagLists:
    """Tells lists of tags, by name or by number, from the rows of a table."""
    are_lists = all(isinstance(cell, list | tuple | set | frozenset | np.ndarray) for cell in cells)
    if not are_lists or any(getattr(cell, "ndim", 1) != 1 for cell in cells):
        return _TagLists()
    rows = [cell.tolist() if isinstance(cell, np.ndarray) else list(cell) for cell in cells]
    kinds = set(map(type, chain(*rows)))
    if all(issubclass(kind, str) for kind in kinds):
        return _TagLists(rows)

    # The numbers of labels are whole, and no row has one twice.
    are_whole = bool not in kinds and all(issubclass(kind, Integral) for kind in kinds)
    if not are_whole or any(len(set(row)) < len(row) for row in rows):
        return _TagLists()
    lengths = set(map(len, rows))
    if len(lengths) > 1 or isinstance(cells[0], set | frozenset):
        return _TagLists(rows)
    if set(chain(*rows)) <= {0, 1}:
        return _TagLists(None, len(rows[0]))
    return _TagLists(rows, len(rows[0]))


def _table_of_tags(rows: list[Any], names: tuple[str, ...], missing: str) -> sparse.csr_array:
    """With 1 for each tag, and NaN for every label of a row that nobody has labelled."""
    _refuse_unlabelled_rows(rows, len(names), missing)
    column_of_tag = _columns_of_tags(set(chain(*filter(None, rows))), names)

    columns: list[Sequence[int]] = []
    for row in rows:
        if row is None:
            columns.append(range(len(names)))
        else:
            columns.append(sorted({column_of_tag[tag] for tag in row}))
    row_ends = np.cumsum([0, *map(len, columns)])
    value_of_row = [np.nan if row is None else 1 for row in rows]
    values = np.repeat(value_of_row, np.diff(row_ends))
    indices = np.fromiter(chain(*columns), dtype=np.int64)
    return sparse.csr_array((values, indices, row_ends), shape=(len(rows), len(names)))


def _refuse_unlabelled_rows(rows: list[Any], n_labels: int, missing: str) -> None:
    n_unlabelled = rows.count(None)
    may_ignore = n_unlabelled * n_labels <= _MOST_UNKNOWN_CELLS
    if n_unlabelled == 0 or (missing == "ignore" and may_ignore):
        return
    message = (
        f"Y has no list of tags in {n_unlabelled:,} rows, such as row {rows.index(None)}. Write [] "
        "for a row with no label, and leave out a row that nobody has labelled."
    )
    if may_ignore:
        message += f" {_UNKNOWN}"
    raise ValueError(message)


def _columns_of_tags(tags: set[Any], names: tuple[str, ...]) -> dict[Any, int]:
    """By name or else, for whole numbers, by position. A tag that is no label is refused."""
    header = Header(names)
    columns = {}
    for tag in tags:
        column = header.find(str(tag))
        if column is not None:
            columns[tag] = column
    if len(columns) < len(tags) and all(isinstance(tag, Integral) for tag in tags):
        columns = {tag: tag for tag in tags if 0 <= tag < len(names)}

    unknown = sorted(map(str, tags - columns.keys()))
    if unknown:
        raise GuaranteeError(
            f"Y has the tags {quoted_names(unknown)}, and the labels are {quoted_names(names)}. "
            "Give a renamed tag its old name. Name every label in fit, with label_names=."
        )
    return columns


def read_label_names(
    Y: Data, given: Sequence[str] | None, scored: Sequence[str] | None = None
) -> tuple[str, ...]:
    """Those given, or Y's own, or those of the `scored` columns, or numbers."""
    if given is not None:
        return LabelCodec(given).names
    truth = Truth.of(Y)
    if truth.tags is not None:
        return _names_of_tags(truth.tags, scored)

    n_labels = truth.table.shape[1]
    if truth.columns:
        return LabelCodec(truth.columns).names
    if scored and len(scored) == n_labels:
        return LabelCodec(scored).names
    return numbered(n_labels)


def _names_of_tags(rows: list[Any], scored: Sequence[str] | None) -> tuple[str, ...]:
    """Those of the scored columns if they cover every tag, and otherwise the tags, sorted."""
    tags = set(chain(*filter(None, rows)))
    if not tags or not all(isinstance(tag, str) for tag in tags):
        raise ValueError(
            "The lists in Y could be rows of 0 and 1, or the numbers of labels. For numbers, pass "
            "label_names=, with a name for each."
        )
    if scored:
        for names in stems(scored):
            if None not in map(Header(names).find, tags):
                return LabelCodec(names).names
    return LabelCodec(sorted(tags)).names


def read_truth(
    Y: Data, names: tuple[str, ...], n_rows: int | None, missing: str, is_sparse: bool = False
) -> tuple[Cells, Cells]:
    """The labels in the order of `names`, with 0 where unknown, and a mask of those, or None.

    Every truth comes through here. It is refused if it has a label that `names` lacks or, if it is
    a table, lacks one of them. A tag that no row lists is simply absent.
    """
    if missing not in ("refuse", "ignore"):
        raise ValueError(f'missing_labels must be "refuse" or "ignore", got {missing!r}.')
    truth = Truth.of(Y)
    if truth.is_table(len(names)):
        table = truth.table
    else:
        table = _table_of_tags(truth.tags or [], names, missing)

    is_true, is_unknown = _read_cells(table, truth.columns, missing)
    if n_rows is not None:
        require_rows(n_rows, table.shape[0], "Y")

    labels = _in_order(table, is_true.view(np.int8), truth.columns, names, is_sparse)
    if is_unknown is None:
        return labels, None
    return labels, _in_order(table, is_unknown, truth.columns, names, is_sparse)


def _read_cells(table: Cells, columns: Sequence[str] | None, missing: str) -> tuple[Cells, Cells]:
    """Which stored cells are true, and which are unknown, or None. Other values are refused."""
    cells = stored_cells(table)
    is_true = cells == 1
    is_bad = cells == 0
    np.equal(is_true, is_bad, out=is_bad)  # Neither 0 nor 1, with no third table in memory.
    if not is_bad.any():
        return is_true, None

    refuse_cells(table, (cells > 0) & (cells < 1), columns, "Y", f"{_BINARY} {_SHARES}")
    refuse_cells(table, cells == -1, columns, "Y", f"{_BINARY} {_MINUS_ONE} {_UNKNOWN_AS_NAN}")
    if missing == "refuse":
        refuse_cells(table, is_bad, columns, "Y", f"{_BINARY} {_UNKNOWN}")
    is_unknown = np.isnan(cells)
    is_bad ^= is_unknown
    refuse_cells(table, is_bad, columns, "Y", f"{_BINARY} Write NaN for an unknown label.")
    return is_true, is_unknown


def _in_order(
    table: Cells,
    values: Cells,
    columns: Sequence[str] | None,
    names: tuple[str, ...],
    is_sparse: bool,
) -> Cells:
    """A value for each stored cell of `table`, as a table in the order of `names`."""
    if not sparse.issparse(table):
        values = aligned(values, columns, names, "Y")
        return as_sparse(values) if is_sparse else values

    values = aligned(with_cells(table, values).copy(), None, names, "Y")
    values.eliminate_zeros()
    if is_sparse:
        return values
    if np.prod(table.shape, dtype=float) > _MOST_DENSE_CELLS:
        return densified(values, "Y, beside anything but sparse scores,")  # It refuses.
    return values.toarray()


def read_answers(answer: Data, names: tuple[str, ...], values: tuple[int, ...]) -> Cells:
    """A table of answers that a model gave, dense or sparse."""
    cure = f"It must be what the model gave: a column per label, holding {list(values)}."
    table = as_table(plain(answer), "answer", cure)
    columns = column_names(answer)
    is_bad = ~np.isin(stored_cells(table), values)
    refuse_cells(table, is_bad, columns, "answer", cure)
    return aligned(table.astype(np.int8), columns, names, "answer")
