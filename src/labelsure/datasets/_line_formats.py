"""The formats in which each row names its own fields: JSON, fastText and svmlight."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.pairing import quoted_names
from labelsure._data.tables import numbered
from labelsure.datasets._columns import are_scores_of_one_row, from_columns
from labelsure.datasets._table import Matrix, Table, as_written
from labelsure.datasets._tags import indicator
from labelsure.datasets._text import PathLike, lines_of, suffix_of

# JSON has no dates, and pandas writes them like this.
_JSON_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
# Labels, features and a comment, as in "0,3 1:0.5 7:2 # a note".
_SVMLIGHT_ROW = re.compile(r"(\d+(, ?\d+)*)?(\s*(\d+|qid):[-+.\deE]+)+\s*(#.*)?")
_SVMLIGHT_SIZES = re.compile(r"\d+ \d+ \d+")
_WITHOUT_FEATURES = re.compile(r"[\d,]*\s*(#.*)?\s*")
# scikit-learn writes a row with no label and no feature as a space, and skips that when reading.
_EMPTY_SVMLIGHT_ROW = "qid:0"


def read_json(path: PathLike, encoding: str, are_scores: bool) -> Table:
    """An object on each line, or one array of objects.

    pandas' own reader would turn large whole numbers into floats, and would name no line.
    """
    lines = list(lines_of(path, encoding))
    text = "".join(lines).strip() if suffix_of(path) == ".json" else ""
    if text.startswith("{"):
        _refuse_wrapped_rows(path, text)
    if text.startswith("["):
        unit = "row"
        array = _parse_json(path, "".join(lines), 1)
        records = dict(enumerate(array, 1))
    else:
        unit = "line"
        records = {}
        for number, line in enumerate(lines, 1):
            if line.strip():
                records[number] = _parse_json(path, line, number)

    for number, record in records.items():
        if not isinstance(record, dict):
            raise ValueError(f"{path}, row {number}: each row must be a JSON object.")
    columns = {}
    for name in dict.fromkeys(chain.from_iterable(records.values())):
        cells = [record.get(name) for record in records.values()]
        columns[name] = _with_dates(cells)
    return from_columns(path, columns, unit, list(records), are_scores)


def _refuse_wrapped_rows(path: PathLike, text: str) -> None:
    """Refuse a file that is one object, unless that is a row on a line of its own."""
    try:
        whole = json.loads(text)
    except ValueError:
        return  # It may have an object on each line.
    keys = list(_keys_of_rows(whole))
    if keys:
        raise ValueError(
            f"{path} is one JSON object, with a list of records under {quoted_names(keys)}. Save "
            "the list of rows alone, so that the file starts with [."
        )
    if "\n" in text:
        raise ValueError(
            f"{path} is one JSON object. Save a list with an object for each row, as in "
            '[{"id": "a1", "cat": 0.8}, ...].'
        )


def _keys_of_rows(wrapper: dict[str, Any]) -> Iterator[str]:
    """The keys that hold a list of objects. One within another is written as outer.inner."""
    for key, value in wrapper.items():
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _keys_of_rows(value))
        are_records = isinstance(value, list) and all(isinstance(item, dict) for item in value)
        if are_records and value and not are_scores_of_one_row(value):
            yield key


def _parse_json(path: PathLike, text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ValueError(f"{path}, line {line}: this is not JSON ({error}).") from error


def _with_dates(cells: list[Any]) -> list[Any]:
    """The cells as dates, if all that are not null are written as dates."""
    filled = (cell for cell in cells if cell is not None)
    if not all(isinstance(cell, str) and _JSON_TIME.fullmatch(cell) for cell in filled):
        return cells
    return [None if cell is None else datetime.fromisoformat(cell) for cell in cells]


def is_fasttext(first_line: str) -> bool:
    return bool(_FASTTEXT_LABEL.search(first_line))


def read_fasttext(path: PathLike, lines: Iterable[str]) -> Table:
    """Lines such as "__label__cat a small pet", as the columns "text" and "labels"."""
    numbers = []
    texts = []
    labels = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            words = _FASTTEXT_LABEL.sub("", line).split()
            numbers.append(number)
            texts.append(" ".join(words))
            labels.append(_FASTTEXT_LABEL.findall(line))
    return from_columns(path, {"text": texts, "labels": labels}, "line", numbers)


class _Sizes(NamedTuple):
    """What the first line declares, in the files of the Extreme Classification Repository."""

    n_rows: int
    n_features: int
    n_labels: int


def is_svmlight(top: Sequence[str]) -> bool:
    """By the first of these lines that has more than labels and a comment."""
    for line in top:
        if not _WITHOUT_FEATURES.fullmatch(line):
            row = line.split("\r")[0].strip()
            return bool(_SVMLIGHT_ROW.fullmatch(row) or _SVMLIGHT_SIZES.fullmatch(row))
    return False


def read_svmlight(path: PathLike, first_line: str, rest: str) -> Table:
    """A table with no columns, but a sparse matrix and any labels."""
    from sklearn.datasets import load_svmlight_file  # It is slow to import.

    if _SVMLIGHT_SIZES.fullmatch(first_line.strip()):
        sizes = _Sizes(*map(int, first_line.split()))
        n_features = sizes.n_features
        declared_labels = list(numbered(sizes.n_labels))
        rows = _svmlight_rows(rest, sizes)
    else:
        sizes = None
        n_features = None
        declared_labels = []
        rows = _svmlight_rows(first_line + rest, sizes)

    content = io.BytesIO("\n".join(rows).encode())
    try:
        # Numbers are kept as they are: a guess at where they start could differ between two files.
        X, labels = load_svmlight_file(
            content, n_features=n_features, multilabel=True, zero_based=True
        )
    except ValueError as error:
        raise ValueError(f"{path} is not valid svmlight: {error}.") from error
    n_rows = X.shape[0]
    if not n_rows or (sizes and sizes.n_rows != n_rows):
        raise ValueError(
            f"{path} has {n_rows} rows, and its first line says {first_line.strip()!r}. Check that "
            "the file is complete."
        )

    # Built anew, the matrix gets 32-bit indices, which liblinear needs.
    X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
    lines = np.arange(1, n_rows + 1)
    table = Table(path, pd.DataFrame(), lines, "row", matrix=Matrix(X), form="svmlight")
    if declared_labels or any(labels):
        tags = [list(map(as_written, row)) for row in labels]
        table.labels = indicator(tags, declared_labels)
    return table


def _svmlight_rows(text: str, sizes: _Sizes | None) -> list[str]:
    """The lines without comments. A blank one is a row, unless the declared sizes deny it."""
    lines = text.removesuffix("\n").split("\n")
    lines = [line for line in lines if not line.lstrip().startswith("#")]
    fewest_rows = sizes.n_rows if sizes else 0
    while len(lines) > fewest_rows and not lines[-1]:
        lines.pop()
    if sizes and len(lines) != sizes.n_rows:
        return lines
    return [line.strip() or _EMPTY_SVMLIGHT_ROW for line in lines]
