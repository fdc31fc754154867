"""Writing a sheet for people to fill in, as CSV or as an Excel workbook."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from labelsure._cli import table_files
from labelsure._cli.backlog.sheet_form import CHECKED, ID, SEPARATOR, TAGS, UNSURE, identifier_texts
from labelsure._cli.table_files import CSV, MOST_CHARACTERS_IN_A_CELL, TSV, XLSX
from labelsure._runtime.atomic import replacing
from labelsure._runtime.extras import import_extra

_INSTRUCTIONS = (
    f"1. Read each line, and correct its '{TAGS}'. Put {SEPARATOR} between tags, or leave the cell "
    "empty if none applies.",
    f"2. '{UNSURE}' names the tags that the model doubts. It is only a hint, and needs no change.",
    f"3. Put an x in '{CHECKED}' on every line that you finish, even if its tags were right. "
    "No other line counts.",
)
# Widths are in characters. All columns should fit a laptop's screen.
_NARROWEST = 11
_WIDEST = 80
_WIDTH_OF_TAGS = 26
_WIDTH_OF_INSTRUCTIONS = 120
_PADDING = 3
# Words wrap early, and capitals are wide, so a line holds only this share of a column's width.
_FILLED_SHARE = 0.9
# Heights are in points. Excel allows no taller row.
_LINE_HEIGHT = 15
_TALLEST = 409
_HEADER_COLOUR = "D9E1F2"
_COLOUR_TO_FILL_IN = "FFF9E5"
_LINE_COLOUR = "C8C8C8"


def sheet_format(path: str) -> str:
    file_format = table_files.table_format(path)
    if file_format not in (CSV, TSV, XLSX):
        raise ValueError(f"Cannot write a sheet as {path}. End its name with .xlsx or .csv.")
    return file_format


def sheet_table(rows: pd.DataFrame) -> pd.DataFrame:
    """The texts of the sheet for these rows of `Backlog.next`."""
    table = rows.reset_index(drop=True)
    table.insert(0, ID, identifier_texts(rows.index))
    for name in (TAGS, UNSURE):
        table[name] = table[name].map(SEPARATOR.join)
    table[CHECKED] = ""
    return table


def write_sheet(table: pd.DataFrame, labels: Sequence[str], path: str) -> None:
    if sheet_format(path) != XLSX:
        # Without a byte order mark, spreadsheets garble every letter that is not ASCII.
        is_ascii = all(text.isascii() for text in [*table.columns, *table.to_numpy().ravel()])
        table_files.write_table(table, path, "utf-8" if is_ascii else "utf-8-sig")
        return

    workbook = import_extra("openpyxl", "files").Workbook()
    _fill_with_rows(workbook.active, table)
    _fill_with_help(workbook.create_sheet(), labels)
    with replacing(path, "wb") as file:
        workbook.save(file)


def _fill_with_rows(sheet: Any, table: pd.DataFrame) -> None:
    styles = import_extra("openpyxl.styles", "files")
    shown = table.columns.difference([ID, TAGS, UNSURE, CHECKED])
    table = table.assign(**{name: table[name].map(_fit_for_a_cell) for name in shown})
    _put_texts(sheet, table_files.workbook_rows(table), first_row=1)

    wrapped = styles.Alignment(wrap_text=True, vertical="top")
    line = styles.Side("thin", color=_LINE_COLOUR)
    border = styles.Border(left=line, right=line, top=line, bottom=line)
    to_fill_in = styles.PatternFill("solid", fgColor=_COLOUR_TO_FILL_IN)
    for name, (header, *cells) in zip(table.columns, sheet.columns, strict=True):
        sheet.column_dimensions[header.column_letter].width = _width_of(name, table[name])
        header.font = styles.Font(name=header.font.name, size=header.font.size, bold=True)
        header.fill = styles.PatternFill("solid", fgColor=_HEADER_COLOUR)
        for cell in cells:
            cell.alignment = wrapped
            cell.border = border
            if name in (TAGS, CHECKED):
                cell.fill = to_fill_in

    _fit_heights(sheet)

    sheet.title = "Rows to tag"
    sheet.freeze_panes = "A2"
    # Sorting through the filter keeps the cells of a line together.
    sheet.auto_filter.ref = sheet.dimensions
    sheet.page_setup.orientation = "landscape"
    sheet.page_setup.fitToHeight = 0
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    sheet.print_title_rows = "1:1"


def _fit_heights(sheet: Any) -> None:
    """Some programs do not fit rows to their wrapped texts when they open a file."""
    dimensions = import_extra("openpyxl.worksheet.dimensions", "files")
    # openpyxl marks every height as the user's own, which would then stay behind in a sort.
    fitted_row = type("FittedRow", (dimensions.RowDimension,), {"customHeight": False})
    for row, cells in enumerate(sheet.rows, 1):
        n_lines = 1
        for cell in cells:
            line_length = _FILLED_SHARE * sheet.column_dimensions[cell.column_letter].width
            paragraphs = (cell.value or "").splitlines()
            n_wrapped = sum(math.ceil(len(text) / line_length) or 1 for text in paragraphs)
            n_lines = max(n_lines, n_wrapped)
        height = min(n_lines * _LINE_HEIGHT, _TALLEST)
        sheet.row_dimensions[row] = fitted_row(sheet, index=row, ht=height)


def _fill_with_help(sheet: Any, labels: Sequence[str]) -> None:
    styles = import_extra("openpyxl.styles", "files")
    instructions = pd.DataFrame({"What to do": _INSTRUCTIONS})
    valid_tags = pd.DataFrame({"Valid tags": sorted(labels, key=str.casefold)})
    first_row = 1
    for part in (instructions, valid_tags):
        rows = table_files.workbook_rows(part)
        _put_texts(sheet, rows, first_row)
        heading = sheet.cell(first_row, 1)
        heading.font = styles.Font(name=heading.font.name, size=heading.font.size, bold=True)
        first_row += len(rows) + 1
    sheet.title = "Instructions and tags"
    sheet.column_dimensions["A"].width = _WIDTH_OF_INSTRUCTIONS


def _put_texts(sheet: Any, rows: list[list[str]], first_row: int) -> None:
    for row, texts in enumerate(rows, first_row):
        for column, text in enumerate(texts, 1):
            cell = sheet.cell(row, column)
            # The format keeps what a person types as text, also in an empty cell.
            cell.number_format = table_files.EXCEL_TEXT_FORMAT
            if text:
                cell.value = text
                cell.data_type = "s"  # openpyxl takes "=1+1" for a formula.


def _fit_for_a_cell(text: str) -> str:
    """A shown text is never read back, so what Excel cannot hold of it may go."""
    control_characters = import_extra("openpyxl.cell.cell", "files").ILLEGAL_CHARACTERS_RE
    text = str(control_characters.sub(" ", text))
    if len(text) > MOST_CHARACTERS_IN_A_CELL:
        return text[: MOST_CHARACTERS_IN_A_CELL - 1] + "…"
    return text


def _width_of(name: str, texts: pd.Series) -> int:
    if name in (TAGS, UNSURE):
        return _WIDTH_OF_TAGS
    longest = max(map(len, [name, *texts]))
    return min(max(longest + _PADDING, _NARROWEST), _WIDEST)
