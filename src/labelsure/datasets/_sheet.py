"""Finding the table among rows of cells, as an Excel sheet or a CSV file holds them."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import attrs
import numpy as np

from labelsure._data.pairing import loosely, shown
from labelsure._runtime.extras import import_extra
from labelsure.datasets._cells import decimal_mark, is_number
from labelsure.datasets._columns import column_parts
from labelsure.datasets._table import Notation, Table, as_written, id_names
from labelsure.datasets._text import PathLike

_TOTALS = {"total", "totals", "grand total", "sum", "subtotal"}
_UNIT = re.compile(r"\s*([-\u2013\u2014%]*|\([^\d,]*\)|\[[-\w%/]+\])\s*")


class Record(NamedTuple):
    line: int
    cells: list[str]


class NoHeaderError(ValueError):
    pass


def filled_width(cells: Sequence[str]) -> int:
    """Up to the last cell that holds something."""
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def filled_records(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if any(map(str.strip, record.cells))]


def first_full_row(records: Sequence[Record]) -> tuple[Record, int]:
    """The first row as wide as the table, and that width. A title is narrower."""
    width = statistics.median_high(filled_width(cells) for _, cells in records[len(records) // 2 :])
    return next(record for record in records if filled_width(record.cells) >= width), width


@attrs.frozen
class Layout:
    """Rows come after the line `header.line`."""

    path: PathLike
    names: list[str]
    header: Record
    notation: Notation

    @classmethod
    def of(
        cls,
        path: PathLike,
        sample: list[Record],
        names: Sequence[str] | None,
        notation: Notation,
        key: str | None,
    ) -> "Layout":
        """A line that holds the name of the identifier, `key`, is surely the header."""
        if names is not None:
            has_header = [cell.strip() for cell in sample[0].cells] == list(names)
            return cls(path, list(names), sample[0] if has_header else Record(0, []), notation)
        header = first_full_row(sample)[0]
        names = [name.strip() for name in header.cells[: filled_width(header.cells)]]
        named = list(filter(None, names))
        is_sure = set(map(loosely, id_names(names, key or "id"))) & set(map(loosely, named))
        numbers = [] if is_sure else list(filter(is_number, named))
        repeated = [name for name, count in Counter(named).items() if count > 1]
        if 2 * len(numbers) >= len(named) and (
            set(repeated) & set(numbers) or any(map(decimal_mark, numbers))
        ):
            raise NoHeaderError(
                f"{path}, line {header.line}: this is data, and not a header. Add a header of "
                "column names, or give them with columns= (--columns). If it is the header, name "
                "its identifier with id_column= (--id)."
            )
        if repeated:
            raise ValueError(
                f"{path}, line {header.line}: the column {repeated[0]!r} appears twice."
            )
        for line, cells in [record for record in sample if record.line > header.line][:1]:
            if len(names) > 1 and all(map(_UNIT.fullmatch, cells)):
                raise ValueError(f"{path}, line {line}: remove this row of units.")
        return cls(path, names, header, notation)

    def table(self, records: Iterable[Record]) -> Table:
        # Joined files repeat their header, but a header such as 0,1 is also a row.
        repeat = None if all(map(is_number, self.names)) else self.header.cells
        rows = [r for r in records if r.line > self.header.line and r.cells != repeat]
        width = len(self.names)
        for line, cells in rows:
            if len(cells) != width and (len(cells) < width or filled_width(cells) > width):
                raise ValueError(
                    f"{self.path}, line {line}: it has {len(cells)} cells, and the header has "
                    f"{width}. Remove notes, close quotes, and quote cells that hold the separator."
                )
        grid = np.empty((len(rows), width), dtype=object)
        if rows:
            grid[:] = [row.cells[:width] for row in rows]
        lines = np.array([row.line for row in rows], dtype=np.int64)
        return Table(self.path, self.names, [[c] for c in grid.T], lines, notation=self.notation)


def refuse_totals(table: Table, is_whole: bool) -> None:
    """A row may also be called "total", if it is written like the others and adds nothing up."""
    if (word := str(table.columns[0][-1][-1]).strip()).casefold() not in _TOTALS:
        return
    is_total = word[0].isupper() and not any(name[:1].isupper() for name in table.texts(0)[:-1])
    sums = []
    for column in range(1, len(table.names)):
        is_total |= not table.texts(column)[-1] and all(table.texts(column)[:-1])
        if all(map(is_number, table.texts(column))):
            *others, last = table.numbers([column])[:, 0]
            sums.append((math.isclose(sum(others), last, rel_tol=0.01), last))
    is_total |= all(adds_up for adds_up, _ in sums) or any(ok and last > 1 for ok, last in sums)
    if is_total or not is_whole:
        raise ValueError(f"{table.place(-1)}: remove this row of totals.")


class _Error(NamedTuple):
    text: str


def visible_sheets(path: PathLike) -> dict[str, list[list[Any]]]:
    """pandas would not tell an error from an empty cell, so openpyxl is asked.

    It gives either the formulas or their stored values, so it may take two readings.
    """
    sheets = stored = _cells(path, False)
    if any(cell.data_type == "f" for rows in sheets.values() for row in rows for cell in row):
        stored = _cells(path, True)
    return {
        name: [list(map(_value, *pair)) for pair in zip(rows, stored[name], strict=True)]
        for name, rows in sheets.items()
    }


def _cells(path: PathLike, data_only: bool) -> dict[str, list[Any]]:
    load = import_extra("openpyxl", "files").load_workbook
    with closing(load(path, read_only=True, data_only=data_only, keep_links=False)) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in visible:
            sheet.reset_dimensions()  # Some programs declare too few rows.
        return {sheet.title: list(sheet.rows) for sheet in visible}


def _value(written: Any, stored: Any) -> Any:
    value = stored.value
    # A formula that gave an empty text has no value either, but its type is "str".
    if written.data_type == "f" and value is None and stored.data_type != "str":
        return _Error("a formula with no stored value")
    if stored.data_type == "e":
        return _Error(f"the error {value}")
    return int(value) if isinstance(value, float) and value.is_integer() else value


def read_sheet(
    path: PathLike, sheets: dict[str, Any], names: Sequence[str] | None, key: str | None
) -> Table:
    filled = [name for name, rows in sheets.items() if any(any(map(as_written, r)) for r in rows)]
    if not filled:
        raise ValueError(f"{path} is empty, or its sheets are hidden.")
    width = max(map(len, sheets[filled[0]]))
    rows = dict(enumerate((row + [None] * (width - len(row)) for row in sheets[filled[0]]), 1))
    texts = (["" if isinstance(c, _Error) else as_written(c) for c in row] for row in rows.values())
    records = filled_records(map(Record, rows, texts))
    layout = Layout.of(path, records[:200], names, Notation(), key)
    if not len(table := layout.table(records)):
        raise ValueError(f"{path} has a header but no rows.")
    kept = [rows[line] for line in table.lines.tolist()]
    for j, cells in enumerate(zip(*kept, strict=True)):
        if j < len(table.names):
            table.columns[j] = column_parts([None if isinstance(c, _Error) else c for c in cells])
        if errors := [(i, cell.text) for i, cell in enumerate(cells) if isinstance(cell, _Error)]:
            table.errors[j] = errors[0]
            table.notes.append(f"{table.place(errors[0][0])}: {errors[0][1]} counts as empty.")
    refuse_totals(table, True)
    if filled[1:]:
        table.notes.append(f"Left out: the sheets {shown(filled[1:])} of {path}.")
    return table
