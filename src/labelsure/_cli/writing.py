"""Writing answers as CSV or JSON Lines."""

import csv
import io
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from labelsure._storage.atomic import replacing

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


def braced(names: Sequence[str]) -> str:
    """A label-set in one cell. Braces keep it text, and make the empty one visible."""
    return "{" + "|".join(name.replace("\\", "\\\\").replace("|", "\\|") for name in names) + "}"


def require_new_output(output: str | None, *inputs: str | None) -> None:
    """Checked before the work, which may be long."""
    if output is None:
        return
    if not Path(output).resolve().parent.is_dir():
        raise ValueError(f"Cannot write {output}: its folder does not exist.")
    if Path(output).is_dir():
        raise ValueError(f"Cannot write {output}: it is a folder.")
    for path in filter(None, inputs):
        if os.path.exists(path) and os.path.exists(output) and os.path.samefile(path, output):
            raise ValueError(f"{output} is an input, and would be overwritten.")


class Writer:
    """The CSV header is written with the first row, so an early error leaves no output."""

    def __init__(self, file: IO[str], as_json: bool) -> None:
        self.as_json, self._file = as_json, file
        self._csv, self._started = csv.writer(file), False

    def record(self, record: dict[str, Any]) -> None:
        self._file.write(json.dumps(record, ensure_ascii=False) + "\n")

    def rows(self, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        if not self._started:
            self._csv.writerow(map(as_text, header))
            self._started = True
        self._csv.writerows(rows)


@contextmanager
def writing(path: str | None, as_json: bool) -> Iterator[Writer]:
    if path is not None:
        with replacing(path, "w", encoding="utf-8", newline="") as file:
            yield Writer(file, as_json)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="", write_through=False)
    yield Writer(sys.stdout, as_json)
