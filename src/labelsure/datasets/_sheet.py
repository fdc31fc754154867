"""Finding the table among rows of cells, as an Excel sheet or a CSV file holds them."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd

from labelsure._data.pairing import loosely
from labelsure._runtime.options import option
from labelsure.datasets._cells import Notation, decimal_mark, is_number
from labelsure.datasets._table import Table, id_names
from labelsure.datasets._text import PathLike

SAMPLE_LINES = 200  # The header is looked for in so many lines.
_TOTALS = {"total", "totals", "grand total", "sum", "subtotal"}
_ROUNDING_OF_A_TOTAL = 0.01
# A cell in a row of units: nothing, a dash, a percent sign, (kg) or [m/s].
_UNIT = re.compile(r"\s*([-\u2013\u2014%]*|\([^\d,]*\)|\[[-\w%/]+\])\s*")


class Record(NamedTuple):
    """A row of cells, and the line on which it starts."""

    line: int
    cells: list[str]


class NoHeaderError(ValueError):
    """The line that should name the columns holds data."""


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def filled_records(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if any(map(str.strip, record.cells))]


def first_full_row(records: Sequence[Record]) -> Record:
    """The first row that is as wide as the later rows usually are. A title is narrower."""
    later_half = records[len(records) // 2 :]
    usual_width = statistics.median_high(filled_width(record.cells) for record in later_half)
    return next(record for record in records if filled_width(record.cells) >= usual_width)


@attrs.frozen
class Layout:
    """A file's columns. Its rows come after the line `header.line`, which is 0 without a header."""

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
        """From the file's first records. The user may give the `names`, and the identifier's."""
        if names is not None:
            header = sample[0]
            if [cell.strip() for cell in header.cells] != list(names):
                header = Record(0, [])
            return cls(path, list(names), header, notation)

        header = first_full_row(sample)
        width = filled_width(header.cells)
        layout = cls(path, [cell.strip() for cell in header.cells[:width]], header, notation)
        layout._refuse_bad_header(key)
        layout._refuse_row_of_units(sample)
        return layout

    def rows_among(self, records: Iterable[Record]) -> list[Record]:
        """Those below the header, without any repeats of it, as files that were joined have."""
        rows = [record for record in records if record.line > self.header.line]
        if all(map(is_number, self.names)):  # A header such as 0,1 may also be a row.
            return rows
        return [row for row in rows if row.cells != self.header.cells]

    def table(self, records: Iterable[Record]) -> Table:
        """A table of texts. A row that is too short or too long is refused."""
        rows = self.rows_among(records)
        width = len(self.names)
        for line, cells in rows:
            if len(cells) != width and (len(cells) < width or filled_width(cells) > width):
                raise ValueError(
                    f"{self.path}, line {line}: it has {len(cells)} cells, and the header has "
                    f"{width}. {_cure_for_width(cells, width)}."
                )
        cells_by_row = [row.cells[:width] for row in rows]
        frame = pd.DataFrame(cells_by_row, columns=self.names, dtype=object)
        lines = np.array([row.line for row in rows], dtype=np.int64)
        return Table(self.path, frame, lines, notation=self.notation)

    def _refuse_bad_header(self, key: str | None) -> None:
        place = f"{self.path}, line {self.header.line}"
        names = [name for name in self.names if name]
        repeated = [name for name, count in Counter(names).items() if count > 1]

        # A line that holds the identifier's name is surely the header.
        identifier_names = set(map(loosely, id_names(self.names, key or "id")))
        is_surely_header = not identifier_names.isdisjoint(map(loosely, names))
        if not is_surely_header and _look_like_data(names, repeated):
            raise NoHeaderError(
                f"{place}: this is data, and not a header. Add a header of column names, or give "
                f"them with the option {option('columns')}. If it is the header, name its "
                f"identifier with {option('id_column')}."
            )
        if repeated:
            raise ValueError(
                f"{place}: the column {repeated[0]!r} appears twice. Give each its own name."
            )

    def _refuse_row_of_units(self, sample: list[Record]) -> None:
        below = [record for record in sample if record.line > self.header.line]
        if below and len(self.names) > 1 and all(map(_UNIT.fullmatch, below[0].cells)):
            raise ValueError(f"{self.path}, line {below[0].line}: remove this row of units.")


def _cure_for_width(cells: Sequence[str], width: int) -> str:
    if len(cells) > width:
        return "Put quotes around any cell that holds the separator, or name the further column"
    if any("\n" in cell for cell in cells):
        return "Close the quote that opens in it"
    return "Complete the line, or remove it if it is no row"


def _look_like_data(names: list[str], repeated: list[str]) -> bool:
    """Whether half of them are numbers. Distinct whole numbers may well name columns, though."""
    numbers = [name for name in names if is_number(name)]
    if 2 * len(numbers) < len(names):
        return False
    return any(map(is_number, repeated)) or any(map(decimal_mark, numbers))


def may_end_in_totals(table: Table) -> bool:
    """Whether the last row is called "total", or the like."""
    last_name = str(table.arrays[0][-1]).strip()
    return last_name.casefold() in _TOTALS


def refuse_totals(table: Table, is_whole: bool) -> None:
    """Refuse a last row of totals. `is_whole` says that the table has all the rows of its file.

    A real row may be called "total" too, if it is written like the others and adds nothing up.
    Only the whole file can show that.
    """
    if not may_end_in_totals(table):
        return
    if not is_whole or _last_row_stands_out(table) or _last_row_adds_up(table):
        raise ValueError(f"{table.place(-1)}: remove this row of totals.")


def _last_row_stands_out(table: Table) -> bool:
    """Whether it alone has a capital letter, or alone leaves some column empty."""
    *names, last_name = table.texts(0)
    if last_name[0].isupper() and not any(name[:1].isupper() for name in names):
        return True
    for column in range(1, len(table.names)):
        *cells, last_cell = table.texts(column)
        if all(cells) and not last_cell:
            return True
    return False


def _last_row_adds_up(table: Table) -> bool:
    """Whether it has the sum of every column of numbers, or a sum that is no probability."""
    all_add_up = True
    for column in range(1, len(table.names)):
        if not all(map(is_number, table.texts(column))):
            continue
        *values, last = table.numbers([column])[:, 0]
        adds_up = math.isclose(sum(values), last, rel_tol=_ROUNDING_OF_A_TOTAL)
        if adds_up and last > 1:
            return True
        all_add_up = all_add_up and adds_up
    return all_add_up
