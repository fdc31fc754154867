"""Finding the table among rows of cells, as a spreadsheet or a CSV file holds them."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from labelsure.datasets._cells import decimal_mark, is_number
from labelsure.datasets._table import Notation, Table
from labelsure.datasets._text import PathLike

_TOTALS = {"total", "totals", "grand total", "sum", "subtotal"}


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
        cls, path: PathLike, sample: list[Record], names: Sequence[str] | None, notation: Notation
    ) -> "Layout":
        if names is not None:
            has_header = [cell.strip() for cell in sample[0].cells] == list(names)
            return cls(path, list(names), sample[0] if has_header else Record(0, []), notation)
        header = first_full_row(sample)[0]
        names = [name.strip() for name in header.cells[: filled_width(header.cells)]]
        named = list(filter(None, names))
        numbers = list(filter(is_number, named))
        repeated = [name for name, count in Counter(named).items() if count > 1]
        if 2 * len(numbers) >= len(named) and (
            set(repeated) & set(numbers) or any(map(decimal_mark, numbers))
        ):
            raise NoHeaderError(
                f"{path}, line {header.line}: this is data, and not a header. Add a header of "
                "column names, or give them with columns= (--columns)."
            )
        if repeated:
            raise ValueError(
                f"{path}, line {header.line}: the column {repeated[0]!r} appears twice."
            )
        return cls(path, names, header, notation)

    def rows(self, records: Iterable[Record]) -> list[Record]:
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
        return rows

    def table(self, rows: list[Record]) -> Table:
        cells = np.empty((len(rows), len(self.names)), dtype=object)
        if rows:
            cells[:] = [row.cells[: len(self.names)] for row in rows]
        lines = np.array([row.line for row in rows], dtype=np.int64)
        return Table(self.path, self.names, [[c] for c in cells.T], lines, notation=self.notation)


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
