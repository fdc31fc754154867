"""Each format, through the library that reads it, as a `Table`."""

import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._inputs.pairing import shown
from labelsure._inputs.tables import numbered
from labelsure._runtime.extras import import_extra
from labelsure.datasets._delimited import read_blocks
from labelsure.datasets._sheet import Layout, Record, filled_records, refuse_totals
from labelsure.datasets._table import Matrix, Notation, Table, as_written
from labelsure.datasets._tags import indicator
from labelsure.datasets._text import PathLike, lines_of, opened, uncompressed_name

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_SVMLIGHT_LINE = re.compile(r"(\d+(, ?\d+)*)?(\s*\d+:[-+.\de]+)+\s*(#.*)?|\d+ \d+ \d+")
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
    path: PathLike, encoding: str, names: Sequence[str] | None = None, role: str = "features"
) -> Table:
    """`role` chooses among the arrays of an .npz file."""
    return Table.joined(list(read_tables(path, encoding, names, role, True)))


def read_tables(
    path: PathLike, encoding: str, names: Sequence[str] | None, role: str, at_once: bool = False
) -> Iterator[Table]:
    """A CSV file comes in blocks of rows, and any other whole."""
    suffix = uncompressed_name(path).suffix.lower()
    if suffix == ".xls":
        raise ValueError(f"{path} is in Excel's old format. Save it as .xlsx or CSV.")
    if suffix in (".parquet", ".pq", ".feather", ".xlsx", ".xlsm", ".npy", ".npz"):
        Path(path).stat()
        yield _binary(path, suffix, names, role)
        return
    if suffix in (".json", ".jsonl", ".ndjson"):
        yield _json(path, encoding, suffix)
        return
    with opened(path, encoding) as file:
        first = file.readline().lstrip("\ufeff")
        if "\0" in first:
            raise ValueError(f"{path} is not {encoding} text. If it is UTF-16, give that encoding.")
        if suffix not in (".csv", ".tsv") and _FASTTEXT_LABEL.search(first):
            yield _fasttext(path, [first, *file])
        elif suffix in (".svm", ".libsvm", ".svmlight") or (
            suffix not in (".csv", ".tsv") and _SVMLIGHT_LINE.fullmatch(first.strip())
        ):
            yield _svmlight(path, first, file.read())
        else:
            yield from read_blocks(path, file, first, names, at_once)


def _binary(path: PathLike, suffix: str, names: Sequence[str] | None, role: str) -> Table:
    is_excel = suffix.startswith(".xls")
    contents: Any
    try:
        if suffix.startswith(".np"):
            contents = _load_arrays(path)
        elif is_excel:
            import_extra("openpyxl", "files")
            contents = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
        else:
            import_extra("pyarrow", "files")
            contents = pd.read_feather(path) if suffix == ".feather" else pd.read_parquet(path)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as {suffix}: {error}") from error
    if suffix.startswith(".np"):
        return _arrays(path, contents, names, role)
    if is_excel:
        return _workbook(path, contents, names)
    if contents.index.names != [None] or not contents.index.equals(pd.RangeIndex(len(contents))):
        contents = contents.reset_index(names=[name or "" for name in contents.index.names])
    return from_columns(path, contents, "row")


def from_columns(path: PathLike, columns: Any, unit: str, lines: Any = None) -> Table:
    """A list of tags becomes its JSON. A vector or a mapping becomes columns called name.key."""
    flat: dict[str, Any] = {}
    for name, column in columns.items():
        values = pd.Series(column, dtype=object if isinstance(column, list) else None)
        values = values.astype(np.int8) if values.dtype == bool else values.to_numpy()
        if values.dtype.kind in "iuf":
            flat[str(name)] = np.asarray(values)
            continue
        cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in values]
        if (spread := _spread(cells)) is not None:
            flat |= {f"{name}.{key}": part for key, part in spread.items()}
        else:
            texts = (json.dumps(c) if isinstance(c, list | dict) else as_written(c) for c in cells)
            flat[str(name)] = np.fromiter(texts, dtype=object)
    if lines is None:
        lines = 1 + np.arange(len(next(iter(flat.values()), ())))
    if not len(lines):
        raise ValueError(f"{path} has no rows.")
    parts = [[np.asarray(part)] for part in flat.values()]
    return Table(path, list(flat), parts, np.asarray(lines), unit, Notation(doubtful=","))


def _spread(cells: list[Any]) -> Any:
    if not cells or not all(isinstance(cell, list | dict) and cell for cell in cells):
        return None
    if all(isinstance(cell, list) and isinstance(cell[0], dict) for cell in cells):
        cells = [{pair.get("label"): pair.get("score") for pair in cell} for cell in cells]
    if len(set(map(len, cells))) > 1 and not all(isinstance(cell, dict) for cell in cells):
        return None
    frame = pd.DataFrame(cells)
    if any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        return None
    values = frame.to_numpy(dtype=np.float64)
    # Distinct whole numbers are the numbers of labels, and no vector.
    is_vector = (values % 1 > 0).any() or any(len(set(cell)) < len(cell) for cell in cells)
    is_vector |= frame.dtypes.iloc[0].kind != "i"
    return frame.astype(float) if isinstance(cells[0], dict) or is_vector else None


def _json(path: PathLike, encoding: str, suffix: str) -> Table:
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
    return from_columns(path, columns, "row" if is_array else "line", list(records))


def _workbook(path: PathLike, sheets: Mapping[str, Any], names: Sequence[str] | None) -> Table:
    filled = [name for name, sheet in sheets.items() if sheet.size]
    if not filled:
        raise ValueError(f"{path} is empty.")
    cells = enumerate(sheets[filled[0]].to_numpy().tolist(), 1)
    records = filled_records(Record(line, list(map(as_written, row))) for line, row in cells)
    layout = Layout.of(path, records[:200], names, Notation())
    if not len(table := layout.table(layout.rows(records))):
        raise ValueError(f"{path} has a header but no rows.")
    refuse_totals(table, True)
    if filled[1:]:
        table.notes.append(f"Left out: the sheets {shown(filled[1:])} of {path}.")
    return table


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
    try:
        # Numbers are kept as they are: guessing where they start could differ between two files.
        X, labels = load_svmlight_file(
            io.BytesIO((rest if sizes else first + rest).encode()),
            n_features=sizes[1] if sizes else None, multilabel=True, zero_based=True,
        )  # fmt: skip
    except ValueError as error:
        raise ValueError(f"{path} is not valid svmlight: {error}.") from error
    if not X.shape[0] or (sizes and sizes[0] != X.shape[0]):
        raise ValueError(
            f"{path} has {X.shape[0]} rows, and its first line says {first.strip()!r}."
        )
    table = Table(path, [], [], 1 + np.arange(X.shape[0]), "row", matrix=Matrix(X), form="svmlight")
    declared = numbered(sizes[2]) if sizes else ()
    if declared or any(labels):
        table.labels = indicator([list(map(as_written, row)) for row in labels], declared)
    return table
