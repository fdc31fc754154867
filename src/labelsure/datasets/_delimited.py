"""CSV files, in blocks of rows.

pandas reads a large block in which each line is plainly one row or blank. The csv module reads a
small or irregular one, since it can say on which line a fault lies.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, tee
from pathlib import Path
from typing import IO

import attrs
import numpy as np

from labelsure.datasets._cells import Notation, is_number
from labelsure.datasets._regular_csv import RegularReader
from labelsure.datasets._separators import SEPARATORS, best_split
from labelsure.datasets._sheet import SAMPLE_LINES, Layout, Record, filled_records, refuse_totals
from labelsure.datasets._table import Table
from labelsure.datasets._text import PathLike, uncompressed_name

BLOCK_CHARACTERS = 1 << 22
_COLUMNS_PER_BLOCK = 1000  # A wider table gets larger blocks, or each would have few rows.
# A very wide table is sampled by fewer lines, but by enough to get past a title.
_SAMPLE_CHARACTERS = 1 << 20
_FEWEST_SAMPLE_LINES = 25
_LONGEST_CELL = 1 << 30  # A cell may hold a whole document.
_BLANK = SEPARATORS + '" \n'
_EXCEL_HINT = re.compile(r'"?sep=(?P<separator>[\t;,|])"?\n*')


def read_blocks(
    path: PathLike,
    file: IO[str],
    first_line: str,
    names: Sequence[str] | None,
    key: str | None,
    at_once: bool,
) -> Iterator[Table]:
    """The rows of an open file, of which the caller has read `first_line`.

    `at_once` says that the caller will keep all blocks, so that there is no memory to save.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    separators = SEPARATORS
    hint = _EXCEL_HINT.fullmatch(first_line)
    if hint:
        separators = hint["separator"]
        first_line = "\n"

    n_lines = _SAMPLE_CHARACTERS // (len(first_line) + 1)
    top = [first_line, *islice(file, np.clip(n_lines, _FEWEST_SAMPLE_LINES, SAMPLE_LINES))]
    top_text = "".join(top)
    if not top_text.strip(_BLANK):
        raise ValueError(f"{path} is empty.")

    split = best_split(top, separators, names)
    notation = Notation()
    if split.separator == ";":  # That suggests a country that writes a thousand as 1.000.
        notation = Notation(doubtful=",.")
    layout = Layout.of(path, split.records, names, notation, key)
    regular = RegularReader.of(layout, split)

    # Given a path, pandas may read on many cores.
    if at_once and _is_large_and_plain(Path(path), file):
        table = regular.read_file(Path(path).resolve())
        if table:
            refuse_totals(table, is_whole=True)
            yield table
            return
    yield from _BlockReader(file, layout, split.separator, regular).blocks(top_text)


def _is_large_and_plain(path: Path, file: IO[str]) -> bool:
    """Whether it is a large file of uncompressed UTF-8, which can be opened again."""
    if path != uncompressed_name(path) or getattr(file, "encoding", "") != "utf-8":
        return False
    return path.is_file() and path.stat().st_size > BLOCK_CHARACTERS


@attrs.define
class _BlockReader:
    file: IO[str]
    layout: Layout
    separator: str
    regular: RegularReader
    n_lines_read: int = 0

    def blocks(self, top: str) -> Iterator[Table]:
        """The rows in `top`, which holds the file's first lines, and then all the others."""
        wide_size = BLOCK_CHARACTERS // _COLUMNS_PER_BLOCK * len(self.layout.names)
        size = max(BLOCK_CHARACTERS, wide_size)
        held_back = []
        is_whole = True  # No block has been given out yet.
        text = top
        while text:
            is_past_top = self.n_lines_read > 0
            file_is_large = len(text) >= BLOCK_CHARACTERS or not is_whole
            block = self._parse(text, try_pandas=is_past_top and file_is_large)
            if len(block):
                held_back.append(block)

            # Rows wait until a full block follows them, since the last row may hold totals.
            text = self.file.read(size) + self.file.readline()
            if held_back and len(text) >= size and text.strip(_BLANK):
                yield Table.joined(held_back)
                held_back = []
                is_whole = False

        if held_back:
            last = Table.joined(held_back)
            refuse_totals(last, is_whole)
            yield last
        elif is_whole:
            raise ValueError(f"{self.layout.path} has a header but no rows.")

    def _parse(self, text: str, try_pandas: bool) -> Table:
        if try_pandas:
            block = self.regular.read_block(text, self.n_lines_read)
            if block:
                self.n_lines_read += text.count("\n")
                return block
        return self.layout.table(self._records(text))

    def _records(self, text: str) -> list[Record]:
        """The rows of `text`. If the last ends inside quotes, it runs on into the file."""
        lines = io.StringIO(text).readlines()
        lines_to_parse, lines_to_check = tee(chain(lines, self.file))
        reader = csv.reader(lines_to_parse, delimiter=self.separator, skipinitialspace=True)
        records = []
        n_parsed = 0
        for cells in reader:
            record = Record(self.n_lines_read + n_parsed + 1, cells)
            its_lines = list(islice(lines_to_check, reader.line_num - n_parsed))
            if len(its_lines) == 1 or record.line <= self.layout.header.line:
                records.append(record)
            else:
                records += self._resolve_quote(record, its_lines)
            n_parsed = reader.line_num
            if n_parsed >= len(lines):
                break
        self.n_lines_read += n_parsed
        return filled_records(records)

    def _resolve_quote(self, record: Record, lines: list[str]) -> list[Record]:
        """The rows in a record that spans several lines.

        Either a cell has line breaks, or a quote was meant literally. Such a quote makes one cell
        of all the rows up to the next quote, and those rows would be lost.
        """
        by_line = []
        for number, line in enumerate(lines, record.line):
            by_line.append(Record(number, line.rstrip("\n").split(self.separator)))
        by_line = filled_records(by_line)
        width = len(self.layout.names)
        each_line_is_a_row = all(len(row.cells) == width for row in by_line)

        if each_line_is_a_row and self.separator == "\t":  # Such files seldom quote at all.
            return by_line
        is_literal = each_line_is_a_row and _have_numbers_where(record.cells[:width], by_line)
        if is_literal or not self._is_well_quoted(lines):
            raise ValueError(
                f"{self.layout.path}, line {record.line}: a quote opens here and takes in the next "
                f"{len(lines) - 1} lines. Remove it, or double it and put the cell in quotes."
            )
        return [record]

    def _is_well_quoted(self, lines: list[str]) -> bool:
        try:
            list(csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            return False
        return True


def _have_numbers_where(cells: list[str], rows: list[Record]) -> bool:
    """Whether some of the cells are numbers, and all the rows have numbers in those columns."""
    columns = [column for column, cell in enumerate(cells) if is_number(cell)]
    for row in rows:
        if not all(is_number(row.cells[column]) for column in columns):
            return False
    return bool(columns)
