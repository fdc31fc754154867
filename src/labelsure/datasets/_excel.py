"""Excel workbooks. pandas would not tell an error from an empty cell, so openpyxl reads them."""

from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import attrs

from labelsure._data.pairing import quoted_names
from labelsure._runtime.extras import import_extra
from labelsure.datasets._cells import Notation
from labelsure.datasets._columns import as_column
from labelsure.datasets._sheet import SAMPLE_LINES, Layout, Record, filled_records, refuse_totals
from labelsure.datasets._table import SheetError, Table, as_written, frame_of
from labelsure.datasets._text import PathLike, refusing_unreadable

Rows: TypeAlias = list[list[Any]]

# openpyxl's codes for the type of a cell.
_FORMULA = "f"
_ERROR = "e"
_TEXT_OF_A_FORMULA = "str"


class _ErrorCell(NamedTuple):
    description: str


def read_excel(path: PathLike, names: Sequence[str] | None, key: str | None) -> Table:
    """The table on the first visible sheet that holds something."""
    with refusing_unreadable(path):
        sheets = _visible_sheets(path)
    titles = [title for title, rows in sheets.items() if any(map(as_written, chain(*rows)))]
    if not titles:
        raise ValueError(f"{path} is empty, or its sheets are hidden.")

    table = _table_on_sheet(path, sheets[titles[0]], names, key)
    refuse_totals(table, is_whole=True)
    if len(titles) > 1:
        table.notes.append(f"Left out: the sheets {quoted_names(titles[1:])} of {path}.")
    return table


def _table_on_sheet(
    path: PathLike, rows: Rows, names: Sequence[str] | None, key: str | None
) -> Table:
    width = max(map(len, rows))
    rows = [row + [None] * (width - len(row)) for row in rows]

    # The header and the rows are found among texts, as in a CSV file.
    records = []
    for line, row in enumerate(rows, 1):
        texts = list(map(as_written, _without_errors(row)))
        records.append(Record(line, texts))
    records = filled_records(records)
    layout = Layout.of(path, records[:SAMPLE_LINES], names, Notation(), key)
    table = layout.table(records)
    if not len(table):
        raise ValueError(f"{path} has a header but no rows.")

    # Then the cells get their types back.
    table_rows = [rows[line - 1] for line in table.lines.tolist()]
    columns = list(zip(*table_rows, strict=True))
    arrays = [as_column(_without_errors(cells)) for cells in columns[: len(table.names)]]
    table = attrs.evolve(table, frame=frame_of(table.names, arrays))
    for column, cells in enumerate(columns):
        _note_first_error(table, column, cells)
    return table


def _without_errors(cells: Sequence[object]) -> list[object]:
    return [None if isinstance(cell, _ErrorCell) else cell for cell in cells]


def _note_first_error(table: Table, column: int, cells: Sequence[object]) -> None:
    for row, cell in enumerate(cells):
        if isinstance(cell, _ErrorCell):
            table.errors[column] = SheetError(row, cell.description)
            table.notes.append(f"{table.place(row)}: {cell.description} counts as empty.")
            return


def _visible_sheets(path: PathLike) -> dict[str, Rows]:
    """The values on each sheet."""
    # openpyxl gives either the formulas or their stored values, so it may take two readings.
    typed = _load_cells(path, stored_values=False)
    stored = typed
    if any(map(_has_a_formula, typed.values())):
        stored = _load_cells(path, stored_values=True)

    sheets = {}
    for title in typed:
        row_pairs = zip(typed[title], stored[title], strict=True)
        sheets[title] = [list(map(_value, *pair)) for pair in row_pairs]
    return sheets


def _has_a_formula(rows: Rows) -> bool:
    return any(cell.data_type == _FORMULA for cell in chain(*rows))


def _load_cells(path: PathLike, stored_values: bool) -> dict[str, Rows]:
    openpyxl = import_extra("openpyxl", "files")
    book = openpyxl.load_workbook(path, read_only=True, data_only=stored_values, keep_links=False)
    sheets = {}
    with closing(book):
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some programs declare too few rows.
                sheets[sheet.title] = list(sheet.rows)
    return sheets


def _value(typed: Any, stored: Any) -> object:
    """The value of one cell, from both readings of it."""
    value = stored.value
    # A formula that gave an empty text has no value either, but its type says so.
    if typed.data_type == _FORMULA and value is None and stored.data_type != _TEXT_OF_A_FORMULA:
        return _ErrorCell("a formula with no stored value")
    if stored.data_type == _ERROR:
        return _ErrorCell(f"the error {value}")
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
