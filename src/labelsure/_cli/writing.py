"""Writing answers as CSV or JSON Lines."""

import hashlib
import io
import json
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

from scipy import sparse

from labelsure._estimators.rule import Answer
from labelsure._estimators.table_form import TableForm, own_column
from labelsure._runtime.atomic import replacing
from labelsure._runtime.extras import import_extra
from labelsure._runtime.spreadsheets import as_text


def write_answer(
    file: IO[str],
    form: str,
    table: TableForm,
    answer: Answer,
    ids: Sequence[str],
    extras: dict[str, list[float]],
    is_first: bool,
) -> None:
    """`extras` are columns that follow the identifier."""
    is_numbered = sparse.issparse(answer) and all(map(str.isdecimal, table.label_names))
    if form == "json":
        for record, *cells in zip(table.records(answer), ids, *extras.values(), strict=True):
            first = dict(zip(["id", *extras], cells, strict=True))
            file.write(json.dumps(first | record, ensure_ascii=False, allow_nan=False) + "\n")
    elif form == "svmlight" and is_numbered and not extras:
        for row in table.named_cells(answer):
            pairs = sorted((int(label), value) for label, value in row.items())
            # A reader skips a blank line, so an empty row says that label 0 is absent.
            file.write(
                " " + " ".join(f"{label}:{value}" for label, value in pairs or [(0, 0)]) + "\n"
            )
    else:
        if is_first:
            own = table.header(answer)
            key, header = "id", [*(own_column(name, own) for name in extras), *own]
            while key in map(str.casefold, header):  # A label may be called id.
                key = f"row_{key}"
            file.write(",".join([key, *map(as_text, header)]) + "\r\n")
        keys = list(map(as_text, ids))
        for column in extras.values():
            keys = [f"{key},{value}" for key, value in zip(keys, column, strict=True)]
        file.writelines(table.text(answer, keys))


def json_text(value: object) -> str:
    """JSON has no infinity and no NaN, so they are written as null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))


def writing(path: str | None) -> AbstractContextManager[IO[str]]:
    if path is not None:
        return replacing(path, "w", encoding="utf-8", newline="")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="", write_through=False)
    return nullcontext(sys.stdout)


def digest(path: str) -> str:
    if not os.path.isfile(path):
        return "none, since it is not a regular file"
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def blank_figure(path: str | None) -> Any:
    """A wrong format, or a missing library, is refused before the long work."""
    if path is None:
        return None
    figures = import_extra("matplotlib.figure", "plots")
    figures.Figure().savefig(io.BytesIO(), format=os.path.splitext(path)[1][1:] or None)
    return figures.Figure(layout="constrained")
