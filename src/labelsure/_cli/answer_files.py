"""Writing the answers of `predict`. CSV, JSON and svmlight are written as the blocks come."""

import io
import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._cli import table_files
from labelsure._cli.later_rows import Batch
from labelsure._cli.table_files import CSV, JSON, JSON_LINES, SVMLIGHT
from labelsure._estimators.table_form import TableForm, as_text, unused_name
from labelsure._tables.shapes import Cells, Data

FAILED = "failed"  # The column that marks the rows with a missing score.
# A decimal that is short enough for a spreadsheet to keep its value.
_SHORT_DECIMAL = re.compile(r"(0|[1-9]\d{0,8})\.\d{1,6}")


class AnsweredBlock(NamedTuple):
    """Some rows with their answers."""

    batch: Batch
    form: TableForm
    cells: Cells
    columns: dict[str, Data]  # Those between the identifier and the cells, such as `selected`.


def output_format(path: str | None, wants_json: bool) -> str | None:
    """None if neither the file's name nor `--json` says one."""
    named_format = None
    if path is not None:
        named_format = table_files.format_of(path)
    if not wants_json:
        return named_format
    if named_format not in (None, JSON, JSON_LINES):
        raise ValueError(
            f"--json writes JSON Lines, and the name {path} says {named_format}. Leave --json "
            "out, or end the name with .jsonl."
        )
    return JSON_LINES


def write_answers(
    blocks: Iterator[AnsweredBlock], path: str | None, file_format: str | None
) -> None:
    """With no path, they go to standard output."""
    if file_format in (JSON, JSON_LINES):
        records = itertools.chain.from_iterable(map(_records, blocks))
        with _opened(path) as file:
            table_files.write_records(records, file, as_array=file_format == JSON)
    elif file_format in (None, CSV, SVMLIGHT):
        with _opened(path) as file:
            _write_text(blocks, file, file_format)
    else:
        assert path is not None  # Only a file's name can ask for another format.
        lines = pd.concat(map(_line_frame, blocks), ignore_index=True)
        table_files.write_table(lines, path)


def _opened(path: str | None) -> AbstractContextManager[IO[str]]:
    if path is not None:
        return table_files.text_file(path)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="", write_through=False)
    return nullcontext(sys.stdout)


def _records(block: AnsweredBlock) -> Iterator[dict[str, object]]:
    """A JSON object for each row."""
    columns = [values.tolist() for values in block.columns.values()]
    rows = zip(_json_identifiers(block.batch), *columns, strict=True)
    id_name = _identifier_name(block.batch)
    for row, answer in zip(rows, block.form.records(block.cells), strict=True):
        names = [unused_name(id_name, [*block.columns, *answer]), *block.columns]
        yield dict(zip(names, row, strict=True)) | answer


def _identifier_name(batch: Batch) -> str:
    """That of its column, or "id" if there is not just one with a name."""
    if batch.identifiers is None or batch.identifiers.name is None:
        return "id"
    return str(batch.identifiers.name)


def _json_identifiers(batch: Batch) -> list[str] | list[dict[str, str]]:
    """An identifier of several columns is an object."""
    if not batch.id_parts:
        return batch.ids
    rows = zip(*batch.id_parts.values(), strict=True)
    return [dict(zip(batch.id_parts, row, strict=True)) for row in rows]


def _identifier_columns(batch: Batch) -> dict[str, list[str]]:
    return batch.id_parts or {_identifier_name(batch): batch.ids}


def _as_numbers(values: Data) -> Data:
    """True and false are written as 1 and 0."""
    if values.dtype == bool:
        return values.astype(np.int64)
    return values


def _header(block: AnsweredBlock) -> list[str]:
    answer_names = block.form.header(block.cells)
    column_names = [unused_name(name, answer_names) for name in block.columns]
    # A label may be called id.
    taken = {name.casefold() for name in [*column_names, *answer_names]}
    id_names = [unused_name(name, taken) for name in _identifier_columns(block.batch)]
    return [*id_names, *column_names, *answer_names]


def _line_frame(block: AnsweredBlock) -> pd.DataFrame:
    """The lines that CSV would have, with their exact text."""
    answers = block.form.line_frame(block.cells, len(block.batch.ids))
    columns = [np.array(part, dtype=object) for part in _identifier_columns(block.batch).values()]
    columns += map(_as_numbers, block.columns.values())

    # A row may have several lines, and each repeats its first columns.
    first_columns = pd.DataFrame(dict(enumerate(columns))).iloc[answers.index]
    parts = [first_columns.reset_index(drop=True), answers.reset_index(drop=True)]
    return pd.concat(parts, axis=1).set_axis(_header(block), axis=1)


def _write_text(blocks: Iterator[AnsweredBlock], file: IO[str], file_format: str | None) -> None:
    """With no format, svmlight is answered in svmlight if it can be, and all else in CSV."""
    for position, block in enumerate(blocks):
        if file_format != CSV and _suits_svmlight(block):
            _write_svmlight(block, file)
            continue
        if file_format == SVMLIGHT:
            raise ValueError(
                "svmlight cannot hold these answers: it is only for the numbered labels of an "
                "svmlight file of scores, with no further columns. End the output's name with .csv."
            )
        # The header waits for the first answer, so that an early error leaves no output.
        if position == 0:
            file.write(",".join(map(as_text, _header(block))) + "\r\n")
        file.writelines(block.form.text(block.cells, _line_starts(block)))


def _suits_svmlight(block: AnsweredBlock) -> bool:
    return (
        block.batch.form == SVMLIGHT
        and sparse.issparse(block.cells)
        and block.columns.keys() <= {FAILED}
        and all(name.isdecimal() for name in block.form.label_names)
    )


def _write_svmlight(block: AnsweredBlock, file: IO[str]) -> None:
    for row in block.form.named_cells(block.cells):
        pairs = sorted((int(label), value) for label, value in row.items())
        if not pairs:  # A reader skips a blank line, so say that label 0 is absent.
            pairs = [(0, 0)]
        file.write("".join(f" {label}:{value}" for label, value in pairs) + "\n")


def _line_starts(block: AnsweredBlock) -> list[str]:
    """For each row, the CSV that comes before its answer."""
    batch = block.batch
    if batch.id_parts:
        columns = [map(_identifier_part_as_text, part) for part in batch.id_parts.values()]
    else:
        columns = [map(as_text, batch.ids)]
    for values in block.columns.values():
        columns.append(map(str, _as_numbers(values).tolist()))
    return list(map(",".join, zip(*columns, strict=True)))


def _identifier_part_as_text(cell: str) -> str:
    """A start time such as 3.0 is a number, and is joined as one."""
    if _SHORT_DECIMAL.fullmatch(cell):
        return cell
    return as_text(cell)
