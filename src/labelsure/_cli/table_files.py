"""Writing a table in the format that its file's name says."""

import itertools
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd

from labelsure._estimators.table_form import guarded
from labelsure._runtime.atomic import replacing
from labelsure._runtime.extras import import_extra
from labelsure.datasets._text import OPENERS, suffix_of

CSV = "csv"
TSV = "tsv"
JSON = "json"
JSON_LINES = "jsonl"
SVMLIGHT = "svmlight"
XLSX = "xlsx"
PARQUET = "parquet"
FEATHER = "feather"

_FORMAT_OF_SUFFIX = {
    ".csv": CSV,
    ".tsv": TSV,
    ".tab": TSV,
    ".json": JSON,
    ".jsonl": JSON_LINES,
    ".ndjson": JSON_LINES,
    ".svm": SVMLIGHT,
    ".libsvm": SVMLIGHT,
    ".svmlight": SVMLIGHT,
    ".xlsx": XLSX,
    ".parquet": PARQUET,
    ".pq": PARQUET,
    ".feather": FEATHER,
    ".arrow": FEATHER,
}
_LIBRARY_OF_BINARY_FORMAT = {XLSX: "openpyxl", PARQUET: "pyarrow", FEATHER: "pyarrow"}
# These name a format that we do not write. Any other ending, such as .txt or a date, names none.
# fmt: off
_REFUSED_SUFFIXES = {
    ".7z", ".arff", ".avro", ".db", ".docx", ".dta", ".h5", ".hdf5", ".htm", ".html", ".joblib",
    ".labelsure", ".lz4", ".mat", ".npy", ".npz", ".ods", ".onnx", ".orc", ".pdf", ".pickle",
    ".pkl", ".png", ".rds", ".sav", ".sqlite", ".tar", ".tgz", ".xls", ".xlsb", ".xlsm", ".xml",
    ".yaml", ".yml", ".zip", ".zst",
}
# fmt: on
# Excel's limits.
_MOST_LINES = 1_048_576
_MOST_COLUMNS = 16_384
MOST_CHARACTERS_IN_A_CELL = 32_767

EXCEL_TEXT_FORMAT = "@"
_MOST_CHARACTERS_SHOWN = 40


def format_of(path: str) -> str | None:
    """The format that the name says, if any. Ask before long work, since it may be refused."""
    suffix = suffix_of(path)
    file_format = _FORMAT_OF_SUFFIX.get(suffix)
    library = _LIBRARY_OF_BINARY_FORMAT.get(file_format or "")
    is_compressed = Path(path).suffix.lower() in OPENERS
    if suffix in _REFUSED_SUFFIXES or (library and is_compressed):
        raise ValueError(
            f"Cannot write a table as {path}. End its name with .xlsx, .parquet or .feather, or "
            "with .csv, .tsv, .json or .jsonl, which .gz, .bz2 or .xz may follow."
        )
    if library:
        import_extra(library, "files")
    return file_format


def table_format(path: str) -> str:
    """The format in which `write_table` would write this file."""
    file_format = format_of(path) or CSV
    if file_format == SVMLIGHT:
        raise ValueError(f"Cannot write a table as {path}: svmlight cannot hold it. Use .csv.")
    return file_format


@contextmanager
def text_file(path: str, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """A stream of text, compressed if the name says so. It replaces the file once it is whole."""
    opener = OPENERS.get(Path(path).suffix.lower())
    if opener is None:
        with replacing(path, "w", encoding=encoding, newline="") as file:
            yield file
    else:
        with replacing(path, "wb") as raw, opener(raw, "wt", encoding=encoding, newline="") as file:
            yield file


def write_table(table: pd.DataFrame, path: str, encoding: str = "utf-8") -> None:
    """Write the columns, and not the index. No spreadsheet will run or rewrite a cell of text."""
    file_format = table_format(path)
    if file_format in _LIBRARY_OF_BINARY_FORMAT:
        with replacing(path, "wb") as binary_file:
            _write_binary(table, binary_file, file_format)
    else:
        with text_file(path, encoding) as file:
            _write_text(table, file, file_format)


def _write_binary(table: pd.DataFrame, file: IO[bytes], file_format: str) -> None:
    if file_format == XLSX:
        _write_workbook(table, file)
    elif file_format == PARQUET:
        table.to_parquet(file, index=False)
    else:
        table.reset_index(drop=True).to_feather(file)


def _write_text(table: pd.DataFrame, file: IO[str], file_format: str) -> None:
    if file_format == CSV:
        _write_delimited(table, file, ",")
    elif file_format == TSV:
        _write_delimited(table, file, "\t")
    else:
        records = (dict(zip(table.columns, row, strict=True)) for row in _rows(table))
        write_records(records, file, as_array=file_format == JSON)


def write_records(records: Iterator[dict[str, Any]], file: IO[str], as_array: bool) -> None:
    """One JSON object to a line, either as JSON Lines or within one array."""
    lines = (json.dumps(record, ensure_ascii=False, allow_nan=False) for record in records)
    if not as_array:
        file.writelines(f"{line}\n" for line in lines)
        return
    file.write("[")
    for position, line in enumerate(lines):
        if position > 0:
            file.write(",\n")
        file.write(line)
    file.write("]\n")


def _rows(table: pd.DataFrame) -> list[list[Any]]:
    """Plain Python values, with None for an empty cell."""
    values = table.astype(object).where(table.notna(), None)
    rows: list[list[Any]] = values.to_numpy().tolist()
    return rows


def _write_delimited(table: pd.DataFrame, file: IO[str], separator: str) -> None:
    def as_cell(value: object) -> object:
        return guarded(value) if isinstance(value, str) else value

    lines = [list(map(as_cell, row)) for row in [table.columns, *_rows(table)]]
    cells = pd.DataFrame(lines, dtype=object)
    cells.to_csv(file, sep=separator, header=False, index=False, lineterminator="\r\n")


def workbook_rows(table: pd.DataFrame) -> list[list[Any]]:
    """The header and the rows. What a workbook cannot hold is refused."""
    openpyxl = import_extra("openpyxl", "files")
    if len(table) >= _MOST_LINES or table.shape[1] > _MOST_COLUMNS:
        raise ValueError(
            f"A workbook cannot hold {len(table):,} lines of {table.shape[1]:,} columns. Write "
            ".csv or .parquet."
        )
    rows = [table.columns.tolist(), *_rows(table)]
    for text in itertools.chain.from_iterable(rows):
        if not isinstance(text, str):
            continue
        has_control_character = openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.search(text)
        if len(text) > MOST_CHARACTERS_IN_A_CELL or has_control_character:
            raise ValueError(
                f"A workbook cannot hold the text {text[:_MOST_CHARACTERS_SHOWN]!r}, which is too "
                "long or has a control character. Write .csv or .parquet."
            )
    return rows


def _write_workbook(table: pd.DataFrame, file: IO[bytes]) -> None:
    openpyxl = import_extra("openpyxl", "files")
    rows = workbook_rows(table)
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def as_cell(value: object) -> object:
        is_infinite = isinstance(value, float) and math.isinf(value)
        if not isinstance(value, str) and not is_infinite:
            return value
        cell = openpyxl.cell.WriteOnlyCell(sheet, str(value))
        # openpyxl takes "=1+1" for a formula. The format keeps the cell text if a person edits it.
        cell.data_type = "s"
        cell.number_format = EXCEL_TEXT_FORMAT
        return cell

    for row in rows:
        sheet.append(list(map(as_cell, row)))
    workbook.save(file)
