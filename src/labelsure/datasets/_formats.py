"""Choosing the reader of a file, by its name or its first lines."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from labelsure._runtime.extras import import_extra
from labelsure.datasets._columns import from_columns
from labelsure.datasets._delimited import read_blocks
from labelsure.datasets._excel import read_excel
from labelsure.datasets._line_formats import (
    is_fasttext,
    is_svmlight,
    read_fasttext,
    read_json,
    read_svmlight,
)
from labelsure.datasets._numpy_files import read_numpy
from labelsure.datasets._sheet import SAMPLE_LINES
from labelsure.datasets._table import Table
from labelsure.datasets._text import (
    BYTE_ORDER_MARK,
    PathLike,
    lines_of,
    opened,
    refusing_unreadable,
    suffix_of,
)

_ARROW_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".feather": "feather"}
# fmt: off
SUFFIXES = [
    ".csv", ".tsv", ".txt", ".arff", ".xml", ".parquet", ".feather", ".xlsx", ".npy", ".npz",
    ".json", ".jsonl", ".svm",
]
# fmt: on


def read_table(
    path: PathLike,
    encoding: str,
    names: Sequence[str] | None = None,
    role: str = "features",
    key: str | None = None,
) -> Table:
    """A whole file, in any format but ARFF.

    `names` are the columns of a file with no header, and `key` is the identifier's name. `role`
    says what the file is read for: "features", "probabilities" or "labels".
    """
    blocks = read_tables(path, encoding, names, role, key, at_once=True)
    return Table.joined(list(blocks))


def read_tables(
    path: PathLike,
    encoding: str,
    names: Sequence[str] | None,
    role: str,
    key: str | None = None,
    at_once: bool = False,
) -> Iterator[Table]:
    """As `read_table`, but a CSV file comes in blocks of rows. Any other comes as one block."""
    suffix = suffix_of(path)
    are_scores = role == "probabilities"
    if suffix == ".xls":
        raise ValueError(f"{path} is in Excel's old format. Save it as .xlsx or CSV.")
    if suffix in (".xlsx", ".xlsm"):
        yield read_excel(path, names, key)
    elif suffix in (".npy", ".npz"):
        yield read_numpy(path, names, role)
    elif suffix in _ARROW_FORMATS:
        yield _read_arrow(path, are_scores)
    elif suffix in (".json", ".jsonl", ".ndjson"):
        yield read_json(path, encoding, are_scores)
    else:
        yield from _read_text(path, encoding, names, key, at_once)


def has_pandas_index(path: PathLike) -> bool:
    """Whether pandas stored an index in it. The index 0, 1, 2 and so on is only a note there."""
    arrow_format = _ARROW_FORMATS.get(Path(path).suffix.lower())
    if arrow_format is None:
        return False
    dataset = import_extra("pyarrow.dataset", "files").dataset(path, format=arrow_format)
    metadata = dataset.schema.pandas_metadata or {}
    return bool(metadata.get("index_columns"))


def _read_arrow(path: PathLike, are_scores: bool) -> Table:
    """Parquet or Feather. An index that does more than count the rows becomes the first columns."""
    with refusing_unreadable(path):
        import_extra("pyarrow", "files")
        if suffix_of(path) == ".feather":
            frame = pd.read_feather(path)
        else:
            frame = pd.read_parquet(path)

    columns = {}
    index = frame.index
    if index.names != [None] or not index.equals(pd.RangeIndex(len(frame))):
        for level, name in enumerate(index.names):
            columns[name or ""] = index.get_level_values(level)
    columns.update(frame.items())  # A column wins over its namesake in the index.
    return from_columns(path, columns, "row", are_scores=are_scores)


def _read_text(
    path: PathLike, encoding: str, names: Sequence[str] | None, key: str | None, at_once: bool
) -> Iterator[Table]:
    """CSV, fastText or svmlight, which may all be called .txt."""
    suffix = suffix_of(path)
    with opened(path, encoding) as file:
        first_line = file.readline().lstrip(BYTE_ORDER_MARK)
        if "\0" in first_line:
            raise ValueError(f"{path} is not {encoding} text. If it is UTF-16, give that encoding.")
        if suffix in (".csv", ".tsv"):
            yield from read_blocks(path, file, first_line, names, key, at_once)
            return

        # In fastText only a line feed ends a row, and a carriage return is a space. So the file is
        # opened again in that way, unless it is a pipe, which cannot be read twice.
        can_reopen = Path(path).is_file()
        top = [first_line]
        if can_reopen:
            top = list(islice(lines_of(path, encoding, newline="\n"), SAMPLE_LINES))

        if is_fasttext(top[0]):
            if can_reopen and "\n" in top[0]:
                yield read_fasttext(path, lines_of(path, encoding, newline="\n"))
            else:
                yield read_fasttext(path, [first_line, *file])
        elif suffix in (".svm", ".libsvm", ".svmlight") or is_svmlight(top):
            yield read_svmlight(path, first_line, file.read())
        else:
            yield from read_blocks(path, file, first_line, names, key, at_once)
