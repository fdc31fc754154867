"""Large stretches of a CSV file in which each line is plainly one row or blank, read by pandas."""

import io
import re
import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from typing import IO, Any

import attrs
import numpy as np
import pandas as pd

from labelsure._tables.shapes import Ints
from labelsure.datasets._separators import Split
from labelsure.datasets._sheet import Layout, may_end_in_totals
from labelsure.datasets._table import Spellings, Table

_WIDE = 1000  # From so many columns on, pandas' work per column outweighs its work per cell.
_COLUMNS_PER_CONVERTER = 50  # A converter is slow, so it pays only for a few columns among many.
_MOST_SINGLE_READINGS = 8  # After so many columns are read again one by one, all others are too.
_CHUNK_BYTES = 1 << 18  # It fits into a processor's cache.
# Anything else is likely a code. It is read as text at once, which saves reading it again.
_LIKELY_NUMBER = re.compile(r"[01]?|0[.,]\d+|1[.,]0+|-?\d{1,6}[.,]\d{5,}|-?\d([.,]\d+)?[eE]-\d+")


@attrs.frozen
class RegularReader:
    """It gives None for irregular rows, where pandas would fill a short one in silence."""

    layout: Layout
    separator: str
    number_columns: list[int]
    decimal_mark: str

    @classmethod
    def of(cls, layout: Layout, sample: Split) -> "RegularReader":
        """The first rows show which columns hold numbers, and their decimal mark."""
        rows = []
        for record in sample.records[:-1]:  # The last may be cut short.
            if record.line > layout.header.line and len(record.cells) == len(layout.names):
                rows.append(record.cells)

        name_counts = Counter(layout.names)
        number_columns = []
        decimal_mark = "."
        for column, cells in enumerate(zip(*rows, strict=True)):
            # A table finds the spellings of a column's numbers by its name.
            has_a_unique_name = name_counts[layout.names[column]] == 1
            if has_a_unique_name and any(cells) and all(map(_LIKELY_NUMBER.fullmatch, cells)):
                number_columns.append(column)
                if "," in "".join(cells):
                    decimal_mark = ","
        return cls(layout, sample.separator, number_columns, decimal_mark)

    def read_file(self, path: Path) -> Table | None:
        """All the rows. An empty cell among numbers counts as irregular, which saves time."""
        n_lines_above = self.layout.header.line
        source = _Source(path, self, n_lines_above, n_skipped=n_lines_above)
        return self._table(source, allows_empty_numbers=False)

    def read_block(self, text: str, n_lines_above: int) -> Table | None:
        source = _Source(text.encode(), self, n_lines_above, n_skipped=0)
        return self._table(source, allows_empty_numbers=True)

    def _table(self, source: "_Source", allows_empty_numbers: bool) -> Table | None:
        try:
            frame = self._parse(source, allows_empty_numbers)
        except ValueError:
            return None
        lines = source.lines
        has_skipped_lines = len(frame) < len(lines)  # pandas skips the blank ones.
        if has_skipped_lines:
            lines = source.filled_lines()
        if frame.shape != (len(lines), len(self.layout.names)):
            return None

        frame.columns = pd.Index(self.layout.names, dtype=object)
        spellings: dict[str, Spellings] = {}
        for column in self.number_columns:
            spellings[self.layout.names[column]] = partial(source.texts, column, lines)
        table = Table(
            self.layout.path, frame, lines, notation=self.layout.notation, spellings=spellings
        )

        if not all(map(table.is_numeric, self.number_columns)):
            return None
        repeats_the_header = not table.is_numeric(0) and table.names[0] in table.arrays[0]
        if repeats_the_header or self._may_have_short_rows(table, source):
            return None
        # A blank line often sets totals apart, and those are judged more strictly in blocks.
        if has_skipped_lines and may_end_in_totals(table):
            return None
        return table

    def _parse(self, source: "_Source", allows_empty_numbers: bool) -> pd.DataFrame:
        width = len(self.layout.names)
        text_columns = set(range(width)).difference(self.number_columns)
        # Given types, pandas does more for every column. Given converters, for every cell.
        options: dict[str, Any]
        if width >= max(_WIDE, _COLUMNS_PER_CONVERTER * len(text_columns)):
            options = {"converters": dict.fromkeys(text_columns, str)}
        else:
            options = {"dtype": dict.fromkeys(text_columns, object)}

        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = source.read(na_filter=allows_empty_numbers, na_values=[""], **options)
        if allows_empty_numbers:
            for column in text_columns.intersection(frame.columns):
                frame[column] = frame[column].fillna("")
        return frame

    def _may_have_short_rows(self, table: Table, source: "_Source") -> bool:
        """pandas fills a short row with empty cells, so only an empty last cell can hide one."""
        last_cells = table.arrays[-1]
        if table.is_numeric(-1):
            ends_empty = pd.isna(last_cells)
        else:
            ends_empty = last_cells == ""
        if not ends_empty.any():
            return False

        suspects = table.frame[ends_empty]
        is_empty_cell = suspects.isna() | (suspects == "")
        if is_empty_cell.all(axis=1).any():
            return True
        # The separators can be counted, unless some may lie in quotes or in a title.
        if source.has_quotes or source.n_skipped > 1:
            return True
        n_lines = len(table) + source.n_skipped
        return source.count(self.separator) != n_lines * (len(table.names) - 1)


class _Source:
    """A file, or a block of its lines. The first `n_skipped` lines are no rows.

    `lines` numbers the others, above which the file has `n_lines_above`.
    """

    def __init__(
        self, content: Path | bytes, reader: RegularReader, n_lines_above: int, n_skipped: int
    ) -> None:
        self.content = content
        self.reader = reader
        self.n_skipped = n_skipped
        self.texts_by_column: dict[int, pd.Series] = {}

        n_lines = 0
        self.has_quotes = False
        chunk = b""
        with self._open() as file:
            for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
                n_lines += _count(chunk, "\n")
                self.has_quotes = self.has_quotes or b'"' in chunk
        if not chunk.endswith(b"\n"):
            n_lines += 1
        self.first_line = n_lines_above + 1
        self.lines: Ints = self.first_line + np.arange(n_lines - n_skipped)

    def filled_lines(self) -> Ints:
        """The numbers of those `lines` that are not blank."""
        with io.TextIOWrapper(self._open(), encoding="utf-8") as file:
            is_filled = [line != "\n" for line in file]
        return self.first_line + np.flatnonzero(is_filled[self.n_skipped :])

    def count(self, character: str) -> int:
        with self._open() as file:
            chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
            return sum(_count(chunk, character) for chunk in chunks)

    def read(self, **options: Any) -> pd.DataFrame:
        """A frame whose columns are numbered."""
        content = self.content
        return pd.read_csv(
            io.BytesIO(content) if isinstance(content, bytes) else content,
            sep=self.reader.separator,
            decimal=self.reader.decimal_mark,
            header=None,
            skiprows=self.n_skipped,
            keep_default_na=False,
            skipinitialspace=self.has_quotes,
            # To save memory, pandas would build each of many columns from many short pieces.
            low_memory=len(self.reader.layout.names) < _WIDE,
            **options,
        )

    def texts(self, column: int, lines: Ints) -> pd.Series:
        """A column read again as texts, and indexed by line."""
        if column not in self.texts_by_column:
            wanted: list[int] | None = [column]
            if len(self.texts_by_column) >= _MOST_SINGLE_READINGS:
                wanted = None
            frame = self.read(dtype=object, na_filter=False, usecols=wanted)
            frame.index = pd.Index(lines)
            self.texts_by_column.update(frame.items())
        return self.texts_by_column[column]

    def _open(self) -> IO[bytes]:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return self.content.open("rb")


def _count(chunk: bytes, character: str) -> int:
    """NumPy does this several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(character)))
