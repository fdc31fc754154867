"""CSV files, in blocks. pandas reads a large block; the csv module a small or irregular one."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure.datasets._cells import is_number
from labelsure.datasets._sheet import Layout, Record, filled_records, first_full_row, refuse_totals
from labelsure.datasets._table import Notation, Parsed, Table
from labelsure.datasets._text import PathLike, uncompressed_name

BLOCK_CHARACTERS = 1 << 22
_SEPARATORS = "\t;,|"
_SAMPLE_LINES = 200
_WIDE = 1000
_BLANK = _SEPARATORS + '" \n'
# Anything else is likely a code. It is read as text at once, which saves reading it again.
_LIKELY_NUMBER = re.compile(r"[01]?|0[.,]\d+|1[.,]0+|-?\d{1,6}[.,]\d{5,}|-?\d([.,]\d+)?[eE]-\d+")


def read_blocks(
    path: PathLike,
    file: IO[str],
    start: str,
    names: Sequence[str] | None,
    key: str | None,
    at_once: bool,
) -> Iterator[Table]:
    """`start` is the first line, which the caller has read. `at_once`: memory is no concern."""
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # A cell may hold a document.
    separators = _SEPARATORS
    if hint := re.fullmatch(r'"?sep=([\t;,|])"?', start.rstrip("\n")):
        separators, start = hint[1], "\n"
    top = [start, *islice(file, np.clip((1 << 20) // (len(start) + 1), 25, _SAMPLE_LINES))]
    if not "".join(top).strip(_BLANK):
        raise ValueError(f"{path} is empty.")
    separator, sample = _sniff(top, separators, names)
    # Semicolons suggest a country that writes a thousand as 1.000.
    notation = Notation(doubtful=",." if separator == ";" else ",")
    layout = Layout.of(path, sample, names, notation, key)
    size = max(BLOCK_CHARACTERS, BLOCK_CHARACTERS // 1000 * len(layout.names))
    sample = [r for r in sample[:-1] if r.line > layout.header.line]
    sample = [r for r in sample if len(r.cells) == len(layout.names)]
    through_pandas = partial(_through_pandas, separator=separator, layout=layout, sample=sample)
    text, done, held, is_whole = "".join(top), 0, [], True
    by_path = at_once and _is_large_and_plain(Path(path), file)  # pandas may then use many cores.
    if by_path and (whole := through_pandas(Path(path).resolve(), layout.header.line)):
        text, held = "", [whole]
    while text:
        is_large = done and (len(text) >= BLOCK_CHARACTERS or not is_whole)
        if is_large and (block := through_pandas(text.encode(), done)):
            done += len(block)
        else:
            records, done = _records(text, file, done, separator, layout)
            block = layout.table(records)
        held += [block] if len(block) else []
        text = file.read(size) + file.readline()
        # The last rows are held back, since they may be totals.
        if held and len(text) >= size and text.strip(_BLANK):
            yield Table.joined(held)
            held, is_whole = [], False
    if held:
        refuse_totals(last := Table.joined(held), is_whole)
        yield last
    elif is_whole:
        raise ValueError(f"{path} has a header but no rows.")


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
    source, copy = tee(chain(lines, more))
    reader, first = csv.reader(source, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        record = Record(done + first + 1, cells)
        spanned = list(islice(copy, reader.line_num - first))
        if len(spanned) == 1 or record.line <= layout.header.line:
            records.append(record)
        else:
            records += _unless_stray(record, spanned, separator, layout)
        if (first := reader.line_num) >= len(lines):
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


def _is_large_and_plain(path: Path, file: IO[str]) -> bool:
    is_plain = path == uncompressed_name(path) and getattr(file, "encoding", "") == "utf-8"
    return is_plain and path.is_file() and path.stat().st_size > BLOCK_CHARACTERS


def _counts(source: bytes | Path, characters: str) -> list[int]:
    """The number of lines, and then of each character."""
    counts, chunk = np.zeros(len(characters) + 1, int), b""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        for chunk in iter(partial(file.read, 1 << 18), b""):
            codes = np.frombuffer(chunk, np.uint8)
            counts += [
                c in chunk and np.count_nonzero(codes == c) for c in f"\n{characters}".encode()
            ]
    return [int(counts[0]) + (not chunk.endswith(b"\n")), *counts[1:].tolist()]


def _as_text(read: Callable[..., Any], known: dict[int, Any], column: int) -> NDArray[Any]:
    """Columns are read again one by one or, once several have been asked for, all together."""
    if column not in known:
        wanted = [column] if len(known) < 8 else None
        known.update(read(dtype=object, na_filter=False, usecols=wanted).items())
    return np.asarray(known[column])


def _through_pandas(
    source: bytes | Path, done: int, separator: str, layout: Layout, sample: list[Record]
) -> Table | None:
    """The rows after line `done`, or None unless each line is plainly one row.

    pandas would fill a short one in silence.
    """
    width, is_block = len(layout.names), isinstance(source, bytes)
    columns = list(zip(*(cells for _, cells in sample), strict=True))
    numeric = [j for j, c in enumerate(columns) if any(c) and all(map(_LIKELY_NUMBER.fullmatch, c))]
    mark = "," if any("," in cell for j in numeric for cell in columns[j]) else "."
    texts = set(range(width)) - set(numeric)
    skipped, (n_lines, n_quotes) = 0 if is_block else done, _counts(source, '"')

    def read(**options: Any) -> pd.DataFrame:
        # Saving memory, pandas would build each of many columns from many short pieces.
        return pd.read_csv(
            io.BytesIO(source) if isinstance(source, bytes) else source,
            sep=separator, header=None, skiprows=skipped, decimal=mark, keep_default_na=False,
            skipinitialspace=n_quotes > 0, low_memory=width < _WIDE, **options,
        )  # fmt: skip

    # Given types, pandas does more for every column. Given converters, it does more for every cell.
    is_wide = width >= max(_WIDE, 50 * len(texts))
    option, kind = ("converters", str) if is_wide else ("dtype", object)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = read(na_filter=is_block, na_values=[""], **{option: dict.fromkeys(texts, kind)})
    except ValueError:
        return None
    if frame.shape != (n_lines - skipped, width):
        return None
    parts = [(c.fillna("") if is_block and j in texts else c).to_numpy() for j, c in frame.items()]
    if any(parts[j].dtype.kind not in "iuf" for j in numeric) or layout.names[0] in parts[0][:]:
        return None
    blank = pd.isna(parts[-1]) if width - 1 in numeric else parts[-1] == ""
    if blank.any():
        is_empty = (frame[blank].isna() | (frame[blank] == "")).all(axis=1).any()
        n_separators = (len(frame) + (not is_block and done == 1)) * (width - 1)
        if is_empty or n_quotes or _counts(source, separator)[1] != n_separators:
            return None
    lines = np.arange(done + 1, done + 1 + len(frame))
    as_text = partial(_as_text, read, {})
    for j in numeric:
        parts[j] = parts[j].view(Parsed)
        parts[j].written = partial(as_text, j)
    return Table(layout.path, layout.names, [[p] for p in parts], lines, notation=layout.notation)
