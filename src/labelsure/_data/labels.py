"""Reading labels: a column of 0 and 1 for each, or a list of tags for each row."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from numbers import Integral
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.pairing import Header, column_names, shown, stems
from labelsure._data.tables import (
    aligned,
    as_table,
    cells_of_column,
    numbered,
    plain,
    refuse,
    require_rows,
)
from labelsure._plugins.codec import LabelCodec
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.cells import as_sparse, densified, stored_cells, with_cells
from labelsure._tables.shapes import Cells, Data

_BINARY = "Y needs one column per label, holding only 0 and 1, or a list of tag names per row."
_UNKNOWN = 'For labels that are unknown, pass missing_labels="ignore".'
_SHARES = (
    "If these are shares of raters, cut them into 0 and 1, for example at 0.5: "
    "np.where(np.isnan(Y), Y, Y >= 0.5). If they are the model's scores, they belong in X."
)
_MOST_CELLS, _MOST_UNKNOWN = 1 << 30, 1 << 27


@attrs.frozen(eq=False)
class Truth:
    """Y, looked into once. It has `tags` if each row lists its labels, by name or by number.

    A row that nobody has labelled has None in place of its list.
    """

    _given: Data
    tags: list[Any] | None = None
    _width: int | None = None  # Of lists of numbers, which with so many labels are a table.

    @classmethod
    def of(cls, Y: Data) -> "Truth":
        if isinstance(Y, Truth):
            return Y
        if not (cells := cells_of_column(Y := plain(Y))):
            return cls(Y)
        if all(getattr(cell, "ndim", 0) == 2 for cell in cells):  # A list of batches.
            batches = (as_table(cell, "Y", _BINARY) for cell in cells)
            return cls(np.concatenate([densified(own, "A list of batches") for own in batches]))
        is_blank = [c is None or c is pd.NA or (isinstance(c, float) and c != c) for c in cells]
        listed = [cell for cell, blank in zip(cells, is_blank, strict=True) if not blank]
        tags, width = _tag_lists(listed) if listed else (None, None)
        if listed and any(is_blank):
            own, unknown = iter(tags or ()), np.full(np.shape(listed[0]), np.nan)
            cells = [unknown if blank else c for c, blank in zip(cells, is_blank, strict=True)]
            tags = tags and [None if blank else next(own) for blank in is_blank]
        return cls(cells, tags, width)

    @cached_property
    def table(self) -> Cells:
        return as_table(self._given, "Y", _BINARY)

    @property
    def columns(self) -> tuple[str, ...] | None:
        return column_names(self._given)

    def is_table(self, n_labels: int) -> bool:
        return self.tags is None or self._width == n_labels


def _tag_lists(cells: list[Data]) -> tuple[list[Any] | None, int | None]:
    is_listed = all(isinstance(c, list | tuple | set | frozenset | np.ndarray) for c in cells)
    if not is_listed or any(getattr(cell, "ndim", 1) != 1 for cell in cells):
        return None, None
    rows = [cell.tolist() if isinstance(cell, np.ndarray) else list(cell) for cell in cells]
    kinds, lengths = set(map(type, chain(*rows))), set(map(len, rows))
    if all(issubclass(kind, str) for kind in kinds):
        return rows, None
    are_numbers = bool not in kinds and all(issubclass(kind, Integral) for kind in kinds)
    if not are_numbers or any(len(set(row)) < len(row) for row in rows):
        return None, None
    if len(lengths) > 1 or isinstance(cells[0], set | frozenset):
        return rows, None
    return None if set(chain(*rows)) <= {0, 1} else rows, len(rows[0])


def _from_tags(rows: list[Any], names: tuple[str, ...], missing: str) -> sparse.csr_array:
    n_blank, may_ignore = rows.count(None), rows.count(None) * len(names) <= _MOST_UNKNOWN
    if n_blank and not (missing == "ignore" and may_ignore):
        raise ValueError(
            f"Y has no list of tags in {n_blank:,} rows, such as row {rows.index(None)}. Write [] "
            f"for a row with no label, and leave out a row that nobody has labelled. "
            f"{_UNKNOWN * may_ignore}".rstrip()
        )
    tags, header = set(chain(*filter(None, rows))), Header(names)
    columns = {tag: header.find(str(tag)) for tag in tags}
    if None in columns.values() and all(isinstance(tag, Integral) for tag in tags):
        columns = {tag: tag if 0 <= tag < len(names) else None for tag in tags}
    if unknown := sorted(str(tag) for tag, column in columns.items() if column is None):
        raise GuaranteeError(
            f"Y has the tags {shown(unknown)}, and the labels are {shown(names)}. Give a renamed "
            "tag its old name. Name every label in fit, with label_names=."
        )
    every = range(len(names))
    listed = [every if row is None else sorted({columns[tag] or 0 for tag in row}) for row in rows]
    ends = np.cumsum([0, *map(len, listed)])
    values = np.repeat([np.nan if row is None else 1 for row in rows], np.diff(ends))
    parts = values, np.fromiter(chain(*listed), dtype=np.int64), ends
    return sparse.csr_array(parts, shape=(len(rows), len(names)))


def read_label_names(
    Y: Data, given: Sequence[str] | None, scored: Sequence[str] | None = None
) -> tuple[str, ...]:
    """Those given, or Y's own, or those of the `scored` columns, or numbers."""
    if given is not None:
        return LabelCodec(given).names
    if (truth := Truth.of(Y)).tags is None:
        width = truth.table.shape[1]
        names = truth.columns or (scored if scored and len(scored) == width else None)
        return LabelCodec(names).names if names else numbered(width)
    tags = set(chain(*filter(None, truth.tags)))
    if not tags or not all(isinstance(tag, str) for tag in tags):
        raise ValueError(
            "The lists in Y could be rows of 0 and 1, or the numbers of labels. For numbers, pass "
            "label_names=, with a name for each."
        )
    for names in stems(scored) if scored else ():
        if None not in map(Header(names).find, tags):
            return LabelCodec(names).names
    return LabelCodec(sorted(tags)).names


def read_partial_labels(
    Y: Data, names: tuple[str, ...], n_rows: int | None, missing: str, is_sparse: bool = False
) -> tuple[Cells, Cells]:
    """The labels in the order of `names`, with 0 where unknown, and a mask of those, or None."""
    if missing not in ("refuse", "ignore"):
        raise ValueError(f'missing_labels must be "refuse" or "ignore", got {missing!r}.')
    cure = f"{_BINARY} {_UNKNOWN if missing == 'refuse' else 'Write NaN for an unknown label.'}"
    truth = Truth.of(Y)
    is_table = truth.is_table(len(names))
    table = truth.table if is_table else _from_tags(truth.tags or [], names, missing)
    cells, given = stored_cells(table), truth.columns
    labels, bad = cells == 1, cells == 0
    np.equal(labels, bad, out=bad)
    unknown = None
    if bad.any():
        refuse(table, (cells > 0) & (cells < 1), given, "Y", f"{_BINARY} {_SHARES}")
        if missing == "ignore":
            bad ^= (unknown := np.isnan(cells))
        refuse(table, bad, given, "Y", cure)
    if n_rows is not None:
        require_rows(n_rows, table.shape[0], "Y")

    def shaped(values: Cells) -> Cells:
        if not sparse.issparse(table):
            values = aligned(values, given, names, "Y")
            return as_sparse(values) if is_sparse else values
        values = with_cells(table, values).copy()
        aligned(values, None, names, "Y").eliminate_zeros()
        if not is_sparse and np.prod(table.shape, dtype=float) > _MOST_CELLS:
            densified(values, "Y, beside anything but sparse scores,")
        return values if is_sparse else values.toarray()

    return shaped(labels.view(np.int8)), None if unknown is None else shaped(unknown)


def read_answers(answer: Data, names: tuple[str, ...], values: tuple[int, ...]) -> Cells:
    """A table of answers that a model gave, dense or sparse."""
    cure = f"It must be what the model gave: a column per label, holding {list(values)}."
    table, given = as_table(plain(answer), "answer", cure), column_names(answer)
    refuse(table, ~np.isin(stored_cells(table), values), given, "answer", cure)
    return aligned(table.astype(np.int8), given, names, "answer")
