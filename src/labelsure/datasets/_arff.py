"""Mulan, MEKA and Clus files."""

import os
import re
from collections import Counter
from numbers import Integral
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from scipy import sparse

from labelsure._tables.shapes import Floats
from labelsure.datasets._arff_syntax import Contents, read_contents
from labelsure.datasets._cells import TRUTH_VALUES, is_free_text
from labelsure.datasets._clus import read_classes
from labelsure.datasets._table import Matrix, Parents, Table, find_columns
from labelsure.datasets._text import PathLike, uncompressed_name

_FEWEST_ROWS_TO_TELL_AN_ID = 20


def is_arff(path: PathLike) -> bool:
    return uncompressed_name(path).suffix.lower() == ".arff"


def read_arff(path: PathLike, labels: Any, encoding: str, as_columns: bool) -> tuple[Table, Any]:
    """The table, and the names of the labels if it does not hold them apart. () asks for none."""
    contents = read_contents(path, encoding)
    if repeated := [name for name, count in Counter(contents.names).items() if count > 1]:
        raise ValueError(f"{path} declares the attribute {repeated[0]!r} twice.")
    if isinstance(labels, str) and labels in contents.names:
        labels = [labels]
    labels = _default_labels(path, contents) if labels is None else labels
    columns = (
        [] if isinstance(labels, tuple) and not labels else _label_columns(path, contents, labels)
    )
    names, lines = [contents.names[j] for j in columns], 1 + np.arange(contents.values.shape[0])
    for column in contents.dates:
        if len(set(contents.texts[column])) < len(lines):
            raise ValueError(
                f"{path}: the date attribute {contents.names[column]!r} repeats, so it cannot "
                "identify the rows. Write it as a number to use it as a feature, or remove it."
            )
    table = Table(path, [], [], lines, "row")
    if len(columns) == 1 and (declared := contents.hierarchies.get(columns[0])) is not None:
        table.labels, table.parents = read_classes(table, declared, contents.texts[columns[0]])
    elif isinstance(labels, str | os.PathLike) and any((own := read_mulan_labels(labels)).values()):
        table.parents = own
    rest = [j for j in range(len(contents.names)) if j not in contents.hierarchies]
    texts = (t for j, t in contents.texts.items() if j not in contents.hierarchies)
    if as_columns or any(len(set(t)) < len(t) or is_free_text(t[:1000]) for t in texts):
        table.names = [contents.names[j] for j in rest]
        table.columns = [[_cells(contents, j)] for j in rest]
        return table, None if table.labels else names
    table = _features(table, contents, {*columns, *contents.hierarchies})
    if columns and not table.labels:
        table.labels = Matrix(np.column_stack([_label(path, contents, j) for j in columns]), names)
    return table, None


def _cells(contents: Contents, column: int) -> Any:
    if column in contents.texts:
        return np.array(contents.texts[column], dtype=object)
    values, levels = _column(contents, column), contents.levels[column]
    if levels is None:
        return values
    return np.array([*levels, ""], dtype=object)[np.nan_to_num(values, nan=-1).astype(int)]


def _default_labels(path: PathLike, contents: Contents) -> Path | int | list[str]:
    """The XML file wins, because a relation name often outlives the layout that it describes."""
    if contents.hierarchies:
        return [contents.names[j] for j in contents.hierarchies]
    name = uncompressed_name(path)
    for stem in name.stem, re.sub(r"[-_](train|test)$", "", name.stem):
        if (xml := name.with_name(f"{stem}.xml")).exists():
            return xml
    if option := re.search(r"(?<![\w-])-C\s+(-?\d+)", contents.relation):
        return int(option[1])
    raise ValueError(
        f"{path} does not say which attributes are labels: it has no XML file beside it, and no -C "
        "in its relation name. Give the labels as an XML path, a count or names."
    )


def _label_columns(path: PathLike, contents: Contents, labels: Any) -> list[int]:
    columns = list(range(len(contents.names)))
    if isinstance(labels, Integral):
        if not 0 < abs(count := int(labels)) <= len(columns):
            raise ValueError(
                f"{path} has {len(columns)} attributes, so it cannot have {count} labels."
            )
        return columns[:count] if count > 0 else columns[count:]
    if not isinstance(labels, str | os.PathLike):
        return find_columns(contents.names, list(labels), path)
    return sorted(find_columns(contents.names, list(read_mulan_labels(labels)), path))


def read_mulan_labels(path: PathLike) -> Parents:
    """A label's parents are those in whose element it lies."""
    try:
        elements = list(ElementTree.parse(path).iter())
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not valid XML: {error}.") from error
    names = {e: e.get("name", "") for e in elements if e.tag.rpartition("}")[2].lower() == "label"}
    if not names:
        raise ValueError(f'{path} has no <label name="..."> elements.')
    parents: Parents = {name: [] for name in names.values()}
    for child, parent in dict.fromkeys(
        (names[c], names[e]) for e in names for c in e if c in names
    ):
        parents[child].append(parent)
    return parents


def _column(contents: Contents, column: int) -> Floats:
    return np.asarray(contents.values[:, column].toarray()[:, 0])


def _label(path: PathLike, contents: Contents, column: int) -> Floats:
    values, name = _column(contents, column), contents.names[column]
    if (levels := contents.levels[column]) is not None:
        meanings = np.array([TRUTH_VALUES.get(str(level).lower(), np.nan) for level in levels])
        if not np.isnan(meanings).any():
            return np.asarray(np.r_[meanings, np.nan][np.nan_to_num(values, nan=-1).astype(int)])
    elif column not in contents.texts and not (np.abs(values) > 1).any():
        return values
    found = "text" if column in contents.texts else (levels or np.unique(values).tolist())[:6]
    raise ValueError(
        f"{path}: the label {name!r} is not binary: it has {found}. Labels must be 0 or 1. "
        "(A count n means the first n attributes, and -n the last n.)"
    )


def _features(table: Table, contents: Contents, labels: set[int]) -> Table:
    """The table with its identifier, and its features with the nominals one-hot."""
    blocks, names, identifiers = [contents.values[:, :0]], [], {}
    for column, (name, levels) in enumerate(zip(contents.names, contents.levels, strict=True)):
        if column in labels:
            continue
        if column in contents.texts:
            identifiers[name] = contents.texts[column]
        elif levels is None or levels == ["0", "1"]:
            blocks.append(contents.values[:, column])
            names.append(name)
        elif (
            len(np.unique(codes := _column(contents, column)))
            == len(codes)
            >= _FEWEST_ROWS_TO_TELL_AN_ID
        ):
            identifiers[name] = ["" if np.isnan(code) else levels[int(code)] for code in codes]
        else:
            kept = [0] if levels == ["1", "0"] else range(len(levels))
            one_hot = np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == kept)
            blocks.append(sparse.csc_matrix(one_hot))
            names += [name] if levels == ["1", "0"] else [f"{name}={level}" for level in levels]
    if len(identifiers) > 1:
        raise ValueError(
            f"{table.path} has several text attributes, {list(identifiers)}. One can be an "
            "identifier; features must be numeric or nominal."
        )
    X = sparse.hstack(blocks, format="csr")
    X.eliminate_zeros()
    table.matrix = Matrix(X if contents.is_sparse else X.toarray(), names)
    for name, ids in identifiers.items():
        table.names, table.columns, table.identifier = [name], [[np.array(ids, dtype=object)]], 0
    return table
