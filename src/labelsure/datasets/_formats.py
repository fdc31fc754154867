"""Each format, through the library that reads it, as a `Table`."""

import io
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.pairing import shown
from labelsure._data.tables import numbered
from labelsure._runtime.extras import import_extra
from labelsure.datasets._columns import from_columns
from labelsure.datasets._delimited import read_blocks
from labelsure.datasets._sheet import read_sheet, visible_sheets
from labelsure.datasets._table import Matrix, Table, as_written
from labelsure.datasets._tags import indicator
from labelsure.datasets._text import PathLike, lines_of, opened, suffix_of

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_SVMLIGHT_LINE = re.compile(r"(\d+(, ?\d+)*)?(\s*(\d+|qid):[-+.\deE]+)+\s*(#.*)?|\d+ \d+ \d+")
_NO_FEATURES = re.compile(r"[\d,]*\s*(#.*)?\s*")
_JSON_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}")
_ARROW_FORMS = {".parquet": "parquet", ".pq": "parquet", ".feather": "feather"}
# fmt: off
_ARRAY_NAMES = {
    "probabilities": [
        "p", "proba", "probs", "probabilities", "scores", "y_score", "y_prob", "y_proba",
    ],
    "features": ["x", "features"],
    "labels": ["y", "labels", "y_true", "targets", "truth"],
}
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
    """`role` chooses among the arrays of an .npz file, and `key` names the identifier."""
    return Table.joined(list(read_tables(path, encoding, names, role, key, True)))


def read_tables(
    path: PathLike,
    encoding: str,
    names: Sequence[str] | None,
    role: str,
    key: str | None = None,
    at_once: bool = False,
) -> Iterator[Table]:
    """A CSV file comes in blocks of rows, and any other whole."""
    suffix = suffix_of(path)
    if suffix == ".xls":
        raise ValueError(f"{path} is in Excel's old format. Save it as .xlsx or CSV.")
    if suffix in (*_ARROW_FORMS, ".xlsx", ".xlsm", ".npy", ".npz"):
        Path(path).stat()
        yield _binary(path, suffix, names, role, key)
        return
    if suffix in (".json", ".jsonl", ".ndjson"):
        yield _json(path, encoding, suffix, role)
        return
    with opened(path, encoding) as file:
        first = file.readline().lstrip("\ufeff")
        if "\0" in first:
            raise ValueError(f"{path} is not {encoding} text. If it is UTF-16, give that encoding.")
        # A pipe cannot be read twice. In fastText, only a line feed ends a row.
        can_reopen = Path(path).is_file()
        top = [] if suffix in (".csv", ".tsv") else [first]
        top = list(islice(lines_of(path, encoding, "\n"), 200)) if top and can_reopen else top
        telling = next(dropwhile(_NO_FEATURES.fullmatch, top), "").split("\r")[0]
        is_svmlight = _SVMLIGHT_LINE.fullmatch(telling.strip())
        if top and _FASTTEXT_LABEL.search(top[0]):
            has_feeds = can_reopen and "\n" in top[0]
            lines = lines_of(path, encoding, "\n") if has_feeds else [first, *file]
            yield _fasttext(path, list(lines))
        elif suffix in (".svm", ".libsvm", ".svmlight") or is_svmlight:
            yield _svmlight(path, first, file.read())
        else:
            yield from read_blocks(path, file, first, names, key, at_once)


def has_pandas_index(path: PathLike) -> bool:
    """pandas stores the index 0, 1, 2 and so on as a note, and not as a column."""
    if not (form := _ARROW_FORMS.get(Path(path).suffix.lower())):
        return False
    schema = import_extra("pyarrow.dataset", "files").dataset(path, format=form).schema
    return bool((schema.pandas_metadata or {}).get("index_columns"))


def _binary(
    path: PathLike, suffix: str, names: Sequence[str] | None, role: str, key: str | None
) -> Table:
    is_excel = suffix.startswith(".xls")
    contents: Any
    try:
        if suffix.startswith(".np"):
            contents = _load_arrays(path)
        elif is_excel:
            contents = visible_sheets(path)
        else:
            import_extra("pyarrow", "files")
            contents = pd.read_feather(path) if suffix == ".feather" else pd.read_parquet(path)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as {suffix}: {error}") from error
    if suffix.startswith(".np"):
        return _arrays(path, contents, names, role)
    if is_excel:
        return read_sheet(path, contents, names, key)
    if contents.index.names != [None] or not contents.index.equals(pd.RangeIndex(len(contents))):
        index = {
            n or "": contents.index.get_level_values(j) for j, n in enumerate(contents.index.names)
        }
        contents = index | dict(contents.items())  # A column wins over its namesake.
    return from_columns(path, contents, "row", None, role == "probabilities")


def _json(path: PathLike, encoding: str, suffix: str, role: str) -> Table:
    lines = list(lines_of(path, encoding))
    is_array = suffix == ".json" and "".join(lines).lstrip().startswith("[")
    records: dict[int, Any] = {}
    for number, line in enumerate(["".join(lines)] if is_array else lines, 1):
        try:
            records |= {number: json.loads(line)} if line.strip() else {}
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: this is not JSON ({error}).") from error
    records = dict(enumerate(records[1], 1)) if is_array else records
    if odd := [number for number, record in records.items() if not isinstance(record, dict)]:
        raise ValueError(f"{path}, row {odd[0]}: each row must be a JSON object.")
    names = dict.fromkeys(name for record in records.values() for name in record)
    columns = {name: [record.get(name) for record in records.values()] for name in names}
    for name, cells in columns.items():  # JSON has no dates, and pandas writes them like this.
        if all(isinstance(c, str) and _JSON_TIME.fullmatch(c) for c in cells if c is not None):
            columns[name] = [cell and datetime.fromisoformat(cell) for cell in cells]
    unit = "row" if is_array else "line"
    return from_columns(path, columns, unit, list(records), role == "probabilities")


def _load_arrays(path: PathLike) -> dict[str, Any]:
    if isinstance(loaded := np.load(path, allow_pickle=False), np.ndarray):
        return {"": loaded[:, None] if loaded.ndim == 1 else loaded}
    with loaded:
        return {"": sparse.csr_array(sparse.load_npz(path))} if "format" in loaded else dict(loaded)


def _arrays(path: PathLike, arrays: Any, names: Sequence[str] | None, role: str) -> Table:
    tables = {k.lower(): a for k, a in arrays.items() if a.ndim == 2 and a.dtype.kind in "biuf"}
    found = {
        r: next((tables[k] for k in ks if k in tables), None) for r, ks in _ARRAY_NAMES.items()
    }
    if (values := next(iter(tables.values())) if len(tables) == 1 else found[role]) is None:
        raise ValueError(
            f"{path} needs a table of numbers for the {role}, with a row per sample: its only one, "
            f"or one called {_ARRAY_NAMES[role][0].upper()}. It has {shown(list(arrays))}."
        )
    own = {k: list(map(str, arrays.pop(k, []))) or None for k in ("label_names", "feature_names")}
    names = names or own["feature_names" if role == "features" else "label_names"]
    if names and len(names) != values.shape[1]:
        raise ValueError(f"{path} has {values.shape[1]} columns, for {len(names)} names.")
    columns = {name: array for name, array in arrays.items() if array.shape == values.shape[:1]}
    table = from_columns(path, columns, "row", 1 + np.arange(values.shape[0]))
    table.matrix = Matrix(values, list(names) if names else None)
    if found["labels"] is not None and found["labels"] is not values:
        table.labels = Matrix(found["labels"], own["label_names"])
    return table


def _fasttext(path: PathLike, lines: list[str]) -> Table:
    filled = {number: line for number, line in enumerate(lines, 1) if line.strip()}
    texts = [" ".join(_FASTTEXT_LABEL.sub("", line).split()) for line in filled.values()]
    labels = list(map(_FASTTEXT_LABEL.findall, filled.values()))
    return from_columns(path, {"text": texts, "labels": labels}, "line", list(filled))


def _svmlight(path: PathLike, first: str, rest: str) -> Table:
    from sklearn.datasets import load_svmlight_file

    sizes = list(map(int, first.split())) if re.fullmatch(r"\d+ \d+ \d+", first.strip()) else []
    lines = (rest if sizes else first + rest).removesuffix("\n").split("\n")
    lines = [line for line in lines if not line.lstrip().startswith("#")]
    # scikit-learn writes a row with no label and no feature as a space, and skips it when reading.
    while lines and not lines[-1] and not (sizes and len(lines) <= sizes[0]):
        lines.pop()
    if not sizes or len(lines) == sizes[0]:
        lines = [line.strip() or "qid:0" for line in lines]
    try:
        # Numbers are kept as they are: guessing where they start could differ between two files.
        X, labels = load_svmlight_file(
            io.BytesIO("\n".join(lines).encode()),
            n_features=sizes[1] if sizes else None, multilabel=True, zero_based=True,
        )  # fmt: skip
    except ValueError as error:
        raise ValueError(f"{path} is not valid svmlight: {error}.") from error
    if not X.shape[0] or (sizes and sizes[0] != X.shape[0]):
        raise ValueError(
            f"{path} has {X.shape[0]} rows, and its first line says {first.strip()!r}. Check that "
            "the file is complete."
        )
    X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)  # 32-bit indices, for liblinear.
    table = Table(path, [], [], 1 + np.arange(X.shape[0]), "row", matrix=Matrix(X), form="svmlight")
    declared = numbered(sizes[2]) if sizes else ()
    if declared or any(labels):
        table.labels = indicator([list(map(as_written, row)) for row in labels], declared)
    return table
