"""Writing answers as CSV or JSON Lines."""

import csv
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

from labelsure._storage.atomic import replacing, require_writable

# What a spreadsheet would run as a formula, or rewrite as a number, date or truth value.
_NOT_KEPT_AS_TEXT = re.compile(
    r"""\s*[=+\-@'\uff1d\uff0b\uff0d\uff20].* | [\t\r].*
    | (?!(0|[1-9]\d{0,10})$) [\d.,$(] [\d\s.,:/%()+\-e]* ([ap]m)?
    | (\d+[\s/-]?)? (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* [\s/-]?\d+
    | \d+[\s/-]? (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* | true | false""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def as_text(cell: str) -> str:
    return f"'{cell}" if _NOT_KEPT_AS_TEXT.fullmatch(cell) else cell


def require_new_output(output: str | None, *inputs: str | None) -> None:
    """Checked before the work, which may be long."""
    if output is None:
        return
    require_writable(output)
    for path in filter(None, inputs):
        if os.path.exists(path) and os.path.exists(output) and os.path.samefile(path, output):
            raise ValueError(f"{output} is an input, and would be overwritten.")


def write_records(file: IO[str], ids: Sequence[str], records: Iterable[dict[str, Any]]) -> None:
    for key, record in zip(ids, records, strict=True):
        file.write(json.dumps({"id": key} | record, ensure_ascii=False) + "\n")


def write_lines(
    file: IO[str], header: list[str] | None, ids: Sequence[str], rows: Iterable[list[list[Any]]]
) -> None:
    writer = csv.writer(file)
    if header is not None:
        key = "id"
        while key in map(str.casefold, header):  # A label may be called id.
            key = f"row_{key}"
        writer.writerow([key, *map(as_text, header)])
    for key, lines in zip(map(as_text, ids), rows, strict=True):
        writer.writerows([[key, *line] for line in lines])


def writing(path: str | None) -> AbstractContextManager[IO[str]]:
    if path is not None:
        return replacing(path, "w", encoding="utf-8", newline="")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="", write_through=False)
    return nullcontext(sys.stdout)
