"""The first visible sheet of a workbook. pandas would not tell an error from an empty cell."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

from labelsure._inputs.pairing import shown
from labelsure._runtime.extras import import_extra
from labelsure.datasets._columns import column_parts
from labelsure.datasets._sheet import Layout, Record, filled_records, refuse_totals
from labelsure.datasets._table import Notation, Table, as_written
from labelsure.datasets._text import PathLike


class _Error(NamedTuple):
    text: str


def visible_sheets(path: PathLike) -> dict[str, list[list[Any]]]:
    """openpyxl gives either the formulas or their stored values, so it may take two readings."""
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


def read_sheet(path: PathLike, sheets: dict[str, Any], names: Sequence[str] | None) -> Table:
    filled = [name for name, rows in sheets.items() if any(any(map(as_written, r)) for r in rows)]
    if not filled:
        raise ValueError(f"{path} is empty, or its sheets are hidden.")
    width = max(map(len, sheets[filled[0]]))
    rows = dict(enumerate((row + [None] * (width - len(row)) for row in sheets[filled[0]]), 1))
    texts = (["" if isinstance(c, _Error) else as_written(c) for c in row] for row in rows.values())
    records = filled_records(map(Record, rows, texts))
    layout = Layout.of(path, records[:200], names, Notation())
    if not len(table := layout.table(layout.rows(records))):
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
