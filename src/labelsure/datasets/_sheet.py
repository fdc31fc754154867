"""A CSV file as a spreadsheet saves it, read in blocks."""

import csv
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labelsure._contracts.arrays import Bools, Floats
from labelsure.datasets._cells import decimal_mark, is_binary, is_number, to_number
from labelsure.datasets._names import find_columns
from labelsure.datasets._text import PathLike, lines_of

_SEPARATORS = "\t;,|"
_LINES_TO_JUDGE = 200
_CELLS_PER_BLOCK = 100_000
_TOTALS = {"total", "totals", "grand total", "sum", "subtotal"}


class Record(NamedTuple):
    line: int
    cells: list[str]


def _records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """The rows that are not blank, with their line numbers."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return (Record(reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))


def _width(cells: list[str]) -> int:
    """Up to the last cell that holds something."""
    return max(column + 1 for column, cell in enumerate(cells) if cell.strip())


def _find_header(sample: list[str], separator: str) -> tuple[bool, int, int, str, Record]:
    """The first row as wide as the table, after a key that is lowest for the right separator.

    A title is narrower than the table, and a wrong separator gives one column or a late header.
    """
    records = list(_records(sample, separator))
    table_width = statistics.median_high(_width(cells) for _, cells in records[len(records) // 2 :])
    header = next(record for record in records if _width(record.cells) >= table_width)
    return table_width == 1, header.line, _SEPARATORS.index(separator), separator, header


class Sheet:
    def __init__(self, path: PathLike, encoding: str) -> None:
        self.path = path
        self._mark: str | None = None
        lines = lines_of(path, encoding)
        sample = list(itertools.islice(lines, _LINES_TO_JUDGE))
        separators = _SEPARATORS
        if sample and (hint := re.fullmatch(r'"?sep=([\t;,|])"?', sample[0].rstrip("\r\n"))):
            separators, sample[0] = hint[1], "\n"
        if any("\0" in line for line in sample):
            raise ValueError(f"{path} is not {encoding} text. If it is UTF-16, give that encoding.")
        if not "".join(sample).strip(_SEPARATORS + '" \r\n'):
            raise ValueError(f"{path} is empty.")
        try:
            *_, separator, header = min(_find_header(sample, option) for option in separators)
        except csv.Error as error:
            raise ValueError(f"{path} is not valid CSV: {error}.") from error
        self.names = [name.strip() for name in header.cells[: _width(header.cells)]]
        self._check_names(header.line)
        records = _records(itertools.chain(sample, lines), separator)
        # Joined files repeat their header, but a header such as 0,1 is also a row.
        repeat = None if all(map(is_number, self.names)) else header.cells
        self._records = (r for r in records if r.line > header.line and r.cells != repeat)
        # Semicolons suggest a country that writes a thousand as 1.000.
        self._doubtful = ",." if separator == ";" else ","

    def _check_names(self, line: int) -> None:
        named = [name for name in self.names if name]
        numbers = [name for name in named if is_number(name)]
        repeated = [name for name, count in Counter(named).items() if count > 1]
        if 2 * len(numbers) >= len(named) and (
            set(repeated) & set(numbers) or any(map(decimal_mark, numbers))
        ):
            raise ValueError(
                f"{self.path}, line {line}: this is data. Add a header of column names."
            )
        if repeated:
            raise ValueError(f"{self.path}, line {line}: the column {repeated[0]!r} appears twice.")

    def column(self, name: str) -> int:
        return find_columns(self.names, [name], self.path)[0]

    def blocks(self) -> Iterator[list[Record]]:
        width, empty = len(self.names), True
        try:
            while block := list(itertools.islice(self._records, max(1, _CELLS_PER_BLOCK // width))):
                for line, cells in block:
                    if len(cells) != width and (len(cells) < width or _width(cells) > width):
                        raise ValueError(
                            f"{self.path}, line {line}: it has {len(cells)} cells, and the header "
                            f"has {width}. Remove notes, and quote cells that hold the separator."
                        )
                last = block[-1]
                if last.cells[0].strip().casefold() in _TOTALS:
                    raise ValueError(f"{self.path}, line {last.line}: remove this row of totals.")
                yield block
                empty = False
        except csv.Error as error:
            raise ValueError(f"{self.path} is not valid CSV: {error}.") from error
        if empty:
            raise ValueError(f"{self.path} has a header but no rows.")

    def rows(self) -> list[Record]:
        return list(itertools.chain.from_iterable(self.blocks()))

    def numbers(self, block: list[Record], columns: Sequence[int]) -> Floats:
        table = [[cells[column] for column in columns] for _, cells in block]
        if self._mark == "." or (self._mark is None and "." not in self._doubtful):
            try:
                return np.array(table, dtype=np.float64)
            except ValueError:
                pass
        if self._mark is None:
            self._mark = next(filter(None, map(decimal_mark, itertools.chain(*table))), None)
        known: dict[str, float] = {}
        for (line, _), cells in zip(block, table, strict=True):
            for column, cell in zip(columns, cells, strict=True):
                try:
                    if cell not in known:
                        known[cell] = to_number(cell, self._mark, self._doubtful)
                except ValueError as error:
                    raise self.fault(line, column, cell, str(error)) from None
        return np.array([[known[cell] for cell in cells] for cells in table], dtype=np.float64)

    def binary_columns(self, block: list[Record]) -> set[str]:
        return {name for j, name in enumerate(self.names) if is_binary(texts(block, j))}

    def require(self, block: list[Record], columns: Sequence[int], good: Bools, fault: str) -> None:
        for row, position in np.argwhere(~good)[:1].tolist():
            line, cells = block[row]
            raise self.fault(line, columns[position], cells[columns[position]], fault)

    def probabilities(self, block: list[Record], columns: Sequence[int]) -> Floats:
        values = self.numbers(block, columns)
        self.require(
            block, columns, (values >= 0) & (values <= 1), "is not a probability from 0 to 1"
        )
        return values

    def fault(self, line: int, column: int, cell: str, fault: str) -> ValueError:
        return ValueError(
            f"{self.path}, line {line}, column {self.names[column]!r}: {cell!r} {fault}."
        )


def texts(block: list[Record], column: int) -> list[str]:
    return [cells[column].strip() for _, cells in block]
