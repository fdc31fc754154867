"""CSV files, in blocks. pandas reads a large block; the csv module a small or irregular one."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from labelsure.datasets._cells import is_number
from labelsure.datasets._sheet import Layout, Record, filled_records, first_full_row, refuse_totals
from labelsure.datasets._table import Notation, Table
from labelsure.datasets._text import PathLike, uncompressed_name

BLOCK_CHARACTERS = 1 << 22
_SEPARATORS = "\t;,|"
_SAMPLE_LINES = 200
# What can only be a number. Anything else may be a code, whose spelling must be kept.
_SURELY_NUMBER = re.compile(r"[01]?|0[.,]\d+|1[.,]0+|-?\d+[.,]\d{5,}|-?\d([.,]\d+)?[eE]-\d+")


def read_blocks(
    path: PathLike, file: IO[str], start: str, names: Sequence[str] | None, at_once: bool
) -> Iterator[Table]:
    """`start` is the first line, which the caller has read. `at_once`: memory is no concern."""
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # A cell may hold a document.
    separators = _SEPARATORS
    if hint := re.fullmatch(r'"?sep=([\t;,|])"?', start.rstrip("\n")):
        separators, start = hint[1], "\n"
    top = [start, *islice(file, _SAMPLE_LINES)]
    if not "".join(top).strip(_SEPARATORS + '" \n'):
        raise ValueError(f"{path} is empty.")
    separator, sample = _sniff(top, separators, names)
    # Semicolons suggest a country that writes a thousand as 1.000.
    layout = Layout.of(path, sample, names, Notation(doubtful=",." if separator == ";" else ","))
    size = max(BLOCK_CHARACTERS, BLOCK_CHARACTERS // 1000 * len(layout.names))
    text, done, last, n_blocks = "".join(top), 0, None, 0
    if at_once and (whole := _whole_file(file, separator, layout, sample[:-1])):
        text, last = "", whole
    while text:
        is_large = done and len(text) >= size
        fast = is_large and _through_pandas(text.encode(), done, separator, layout, sample)
        if fast:
            block, done = fast, done + len(fast)
        else:
            records, done = _records(text, file, done, separator, layout)
            block = layout.table(layout.rows(records))
            if n_blocks < 2 and len(block):
                sample = layout.rows(records)
        text = file.read(size) + file.readline()
        if len(block):
            if last is not None and n_blocks == 1 and not text:
                block, last, n_blocks = Table.joined([last, block]), None, 0
            if last is not None:
                yield last
            last, n_blocks = block, n_blocks + 1
    if last is None:
        raise ValueError(f"{path} has a header but no rows.")
    refuse_totals(last, n_blocks <= 1)
    yield last


def _sniff(
    top: list[str], separators: str, names: Sequence[str] | None
) -> tuple[str, list[Record]]:
    """A wrong separator gives one column, a late header, or rows of several lengths."""

    def trial(separator: str) -> tuple[tuple[int, ...], str, list[Record]]:
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        records = filled_records(Record(reader.line_num, cells) for cells in reader)
        header, width = first_full_row(records)
        fits = len(header.cells) == len(names) if names else width > 1 or len(header.cells) > 1
        return (not fits, header.line, _SEPARATORS.index(separator)), separator, records

    return min(map(trial, separators))[1:]


def _records(
    text: str, more: IO[str], done: int, separator: str, layout: Layout
) -> tuple[list[Record], int]:
    """The rows of `text`, of which the last may run on into `more`, and the lines then read."""
    lines, records = io.StringIO(text).readlines(), []
    n_lines = len(lines)

    def kept(line: str) -> str:
        lines.append(line)
        return line

    source = chain(lines[:], map(kept, more))
    reader, first = csv.reader(source, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        if reader.line_num - first == 1 or done + first < layout.header.line:
            records.append(Record(done + first + 1, cells))
        else:
            spanned = lines[first : reader.line_num]
            records += _unless_stray(Record(done + first + 1, cells), spanned, separator, layout)
        if (first := reader.line_num) >= n_lines:
            break
    return filled_records(records), done + first


def _unless_stray(record: Record, lines: list[str], separator: str, layout: Layout) -> list[Record]:
    """A quote that was meant literally makes one cell of all the rows up to the next quote."""
    split = [line.rstrip("\n").split(separator) for line in lines]
    literal = filled_records(Record(record.line + i, cells) for i, cells in enumerate(split))
    are_rows = all(len(cells) == len(layout.names) for _, cells in literal)
    if are_rows and separator == "\t":
        return literal
    numeric = [j for j, cell in enumerate(record.cells[: len(layout.names)]) if is_number(cell)]
    is_stray = are_rows and numeric and all(is_number(c[j]) for _, c in literal for j in numeric)
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        is_stray = True
    if is_stray:
        raise ValueError(
            f"{layout.path}, line {record.line}: a quote opens here and takes in the next "
            f"{len(lines) - 1} lines. Remove it, or double it and put the cell in quotes."
        )
    return [record]


def _whole_file(file: IO[str], separator: str, layout: Layout, top: list[Record]) -> Table | None:
    """Given a path, pandas may read on several cores."""
    path = Path(layout.path)
    is_plain = path == uncompressed_name(path) and getattr(file, "encoding", "") == "utf-8"
    if not (is_plain and path.is_file() and path.stat().st_size > BLOCK_CHARACTERS):
        return None
    sample = [r for r in top if r.line > layout.header.line and len(r.cells) == len(layout.names)]
    return _through_pandas(path.resolve(), layout.header.line, separator, layout, sample)


def _count(source: bytes | Path, character: str) -> int:
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        chunks = (np.frombuffer(c, np.uint8) for c in iter(partial(file.read, 1 << 18), b""))
        counts = [(np.count_nonzero(c == ord(character)), c[-1]) for c in chunks]
    return sum(int(n) for n, _ in counts) + int(character == "\n" and counts[-1][1] != ord("\n"))


def _through_pandas(
    source: bytes | Path, done: int, separator: str, layout: Layout, sample: list[Record]
) -> Table | None:
    """The rows after line `done`, or None unless each line is plainly one row.

    pandas would fill a short one in silence.
    """
    width, is_block = len(layout.names), isinstance(source, bytes)
    columns = list(zip(*(cells for _, cells in sample[:_SAMPLE_LINES]), strict=False))[:width]
    numeric = [j for j, c in enumerate(columns) if any(c) and all(map(_SURELY_NUMBER.fullmatch, c))]
    mark = "," if any("," in cell for j in numeric for cell in columns[j]) else "."
    texts = set(range(width)) - set(numeric)
    options: dict[str, Any] = {"na_filter": False, "skiprows": done}
    if is_block:
        options = {"keep_default_na": False, "na_values": {j: [""] for j in numeric}}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(source) if isinstance(source, bytes) else source,
                sep=separator, header=None, decimal=mark, dtype=dict.fromkeys(texts, object),
                skipinitialspace=bool(texts) and _count(source, '"') > 0, **options,
            )  # fmt: skip
    except ValueError:
        return None
    if frame.shape != (_count(source, "\n") - (0 if is_block else done), width):
        return None
    parts = [frame[j].to_numpy() for j in range(width)]
    if any(parts[j].dtype.kind not in "iuf" for j in numeric) or layout.names[0] in parts[0][:]:
        return None
    blank = pd.isna(parts[-1]) if width - 1 in numeric else parts[-1] == ""
    if blank.any():
        is_empty = (frame[blank].isna() | (frame[blank] == "")).all(axis=1).any()
        n_separators = (len(frame) + (not is_block and done == 1)) * (width - 1)
        if is_empty or _count(source, '"') or _count(source, separator) != n_separators:
            return None
    lines = np.arange(done + 1, done + 1 + len(frame))
    return Table(layout.path, layout.names, [[p] for p in parts], lines, notation=layout.notation)
