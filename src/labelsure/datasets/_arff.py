"""The labels, features and hierarchy in the ARFF files of Mulan, MEKA and Clus."""

import os
import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import NamedTuple, TypeAlias
from xml.etree import ElementTree

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.words import TRUTH_VALUES
from labelsure._tables.shapes import Floats
from labelsure.datasets._arff_syntax import Contents, read_contents
from labelsure.datasets._cells import is_free_text
from labelsure.datasets._labels import closed
from labelsure.datasets._table import Matrix, Parents, Table, find_columns, frame_of
from labelsure.datasets._text import PathLike, suffix_of, uncompressed_name

# A Mulan XML file, a count of attributes (negative for the last ones), or one name or several.
LabelChoice: TypeAlias = PathLike | int | Sequence[str]

_FEWEST_IDS = 20  # In fewer rows, a category may differ in each by chance.
_SAMPLE_TEXTS = 1000  # Enough to tell free text from identifiers.
_ROOT = "root"  # In Clus it stands above the top labels, and is no label itself.
_MEKA_COUNT = re.compile(r"(?<![\w-])-C\s+(?P<count>-?\d+)")


class ArffTable(NamedTuple):
    """`label_names` says which columns are the labels, unless the table holds them apart."""

    table: Table
    label_names: list[str] | None


def is_arff(path: PathLike) -> bool:
    return suffix_of(path) == ".arff"


def read_arff(
    path: PathLike, labels: LabelChoice | None, encoding: str, as_columns: bool
) -> ArffTable:
    """Read a file. With `labels` as None, the file says which they are, and () asks for none.

    The features come as a matrix, and the labels apart. With `as_columns`, or if some strings are
    no identifiers, each attribute is a column of the frame instead, as in a CSV file.
    """
    contents = read_contents(path, encoding)
    n_rows = contents.values.shape[0]
    table = Table(path, pd.DataFrame(), np.arange(1, n_rows + 1), "row")

    if labels is None:
        labels = _default_labels(path, contents)
    if isinstance(labels, str | os.PathLike) and labels not in contents.names:
        parents = read_mulan_labels(labels)
        label_columns = sorted(find_columns(contents.names, list(parents), path))
        if any(parents.values()):
            table.parents = parents
    else:
        label_columns = _label_columns(path, contents, labels)
    label_names = [contents.names[column] for column in label_columns]

    if len(label_columns) == 1 and label_columns[0] in contents.hierarchies:
        cells = contents.texts[label_columns[0]]
        table.parents = _clus_hierarchy(contents.hierarchies[label_columns[0]], cells)
        table.labels = _clus_labels(table, table.parents, cells)

    if as_columns or _has_text_features(contents):
        table = attrs.evolve(table, frame=_as_frame(contents))
        return ArffTable(table, None if table.labels else label_names)

    table = _with_features(table, contents, {*label_columns, *contents.hierarchies})
    if label_columns and not table.labels:
        Y = np.column_stack([_binary_label(path, contents, column) for column in label_columns])
        table.labels = Matrix(Y, label_names)
    return ArffTable(table, None)


def _default_labels(path: PathLike, contents: Contents) -> LabelChoice:
    """An XML file comes before -C, since a relation name often outlives the layout it describes."""
    if contents.hierarchies:
        return [contents.names[column] for column in contents.hierarchies]

    name = uncompressed_name(path)
    stem_without_split = re.sub(r"[-_](train|test)$", "", name.stem)
    for stem in name.stem, stem_without_split:
        xml_path: Path = name.with_name(f"{stem}.xml")
        if xml_path.exists():
            return xml_path

    meka_option = _MEKA_COUNT.search(contents.relation)
    if meka_option:
        return int(meka_option["count"])
    raise ValueError(
        f"{path} does not say which attributes are labels: it has no XML file beside it, and no -C "
        "in its relation name. Give the labels as an XML path, a count or names."
    )


def _label_columns(path: PathLike, contents: Contents, labels: LabelChoice) -> list[int]:
    """The columns of labels that are given by a count or by name."""
    if isinstance(labels, int | Integral):
        count = int(labels)
        columns = list(range(len(contents.names)))
        if not 0 < abs(count) <= len(columns):
            raise ValueError(
                f"{path} has {len(columns)} attributes, so it cannot have {count} labels."
            )
        return columns[:count] if count > 0 else columns[count:]
    if isinstance(labels, str | os.PathLike):
        return [contents.names.index(str(labels))]
    if isinstance(labels, tuple) and not labels:
        return []
    return find_columns(contents.names, list(labels), path)


def read_mulan_labels(path: PathLike) -> Parents:
    """The labels in a Mulan XML file. A label's parents are those in whose element it lies."""
    try:
        document = ElementTree.parse(path)
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not valid XML: {error}.") from error

    names = {}
    for element in document.iter():
        tag_without_namespace = element.tag.rpartition("}")[2]
        if tag_without_namespace.lower() == "label":
            names[element] = element.get("name", "")
    if not names:
        raise ValueError(f'{path} has no <label name="..."> elements.')

    parents: Parents = {name: [] for name in names.values()}
    for element, name in names.items():
        for child in element:
            if child in names and name not in parents[names[child]]:
                parents[names[child]].append(name)
    return parents


def _has_text_features(contents: Contents) -> bool:
    """Whether some attribute holds strings that repeat, or sentences."""
    for column, texts in contents.texts.items():
        if column in contents.hierarchies:
            continue
        if len(set(texts)) < len(texts) or is_free_text(texts[:_SAMPLE_TEXTS]):
            return True
    return False


def _as_frame(contents: Contents) -> pd.DataFrame:
    """Every attribute but the hierarchical ones."""
    columns = [j for j in range(len(contents.names)) if j not in contents.hierarchies]
    names = [contents.names[column] for column in columns]
    return frame_of(names, map(contents.cells, columns))


def _binary_label(path: PathLike, contents: Contents, column: int) -> Floats:
    """One label's column, with NaN where it is missing."""
    levels = contents.levels[column]
    if column in contents.texts:
        holds = "text"
    elif levels is None:
        values = contents.numbers(column)
        if not (np.abs(values) > 1).any():
            return values
        holds = str(np.unique(values).tolist()[:6])
    else:
        meanings = [TRUTH_VALUES.get(str(level).lower()) for level in levels]
        if None not in meanings:
            return contents.decoded(column, np.array([*meanings, np.nan]))
        holds = str(levels[:6])
    raise ValueError(
        f"{path}: the label {contents.names[column]!r} is not binary: it has {holds}. Labels must "
        "be 0 or 1. (A count n means the first n attributes, and -n the last n.)"
    )


def _with_features(table: Table, contents: Contents, label_columns: Collection[int]) -> Table:
    """With the features as its matrix, and any identifier as its one column."""
    blocks = [contents.values[:, :0]]  # There may be no feature at all.
    feature_names = []
    identifiers = []
    for column in range(len(contents.names)):
        if column in label_columns:
            continue
        if _is_identifier(contents, column):
            identifiers.append(column)
        else:
            features = _features_of(contents, column)
            blocks.append(features.values)
            feature_names += features.column_names

    identifier_names = [contents.names[column] for column in identifiers]
    if len(identifiers) > 1:
        raise ValueError(
            f"{table.path} has several text attributes, {identifier_names}. One can be an "
            "identifier; features must be numeric or nominal."
        )
    if identifiers:
        frame = frame_of(identifier_names, map(contents.cells, identifiers))
        table = attrs.evolve(table, frame=frame, identifier=0)

    X = sparse.hstack(blocks, format="csr")
    X.eliminate_zeros()
    if not contents.is_sparse:
        X = X.toarray()
    return attrs.evolve(table, matrix=Matrix(X, feature_names))


def _is_identifier(contents: Contents, column: int) -> bool:
    """Whether it holds strings, or is nominal with another value in each of many rows."""
    if column in contents.texts:
        return True
    if contents.levels[column] in (None, ["0", "1"]):
        return False
    codes = contents.numbers(column)
    return len(codes) >= _FEWEST_IDS and len(np.unique(codes)) == len(codes)


def _features_of(contents: Contents, column: int) -> Matrix:
    """A number or a bit is one feature. Any other nominal attribute gives one for each value."""
    name = contents.names[column]
    levels = contents.levels[column]
    if levels is None or levels == ["0", "1"]:
        return Matrix(contents.values[:, column], [name])

    codes = contents.numbers(column)[:, None]
    one_hot = np.where(np.isnan(codes), np.nan, codes == np.arange(len(levels)))
    if levels == ["1", "0"]:
        return Matrix(sparse.csc_matrix(one_hot[:, :1]), [name])
    return Matrix(sparse.csc_matrix(one_hot), [f"{name}={level}" for level in levels])


def _clus_hierarchy(declared: str, cells: list[str]) -> Parents:
    """Clus declares a tree by paths, such as a/b/c, and a graph by links, such as parent/child.

    In a tree a label is called by its whole path, and so the cells show which of the two it is.
    """
    items = [item.strip(" \t'\"{}") for item in declared.split(",")]
    paths = [item.split("/") for item in items if item]
    is_graph = all(len(path) == 2 for path in paths) and not any("/" in cell for cell in cells)

    parents: Parents = {}
    for path in paths:
        lineage = path
        if not is_graph:
            lineage = ["/".join(path[: depth + 1]) for depth in range(len(path))]
        for parent, child in pairwise([_ROOT, *lineage]):
            parents.setdefault(child, [])
            if parent != _ROOT and parent not in parents[child]:
                parents[child].append(parent)
    parents.pop(_ROOT, None)
    return parents


def _clus_labels(table: Table, parents: Parents, cells: list[str]) -> Matrix:
    """From cells such as a/b@c, with all ancestors. A missing cell leaves every label unknown."""
    names = list(parents)
    column_of = {name: column for column, name in enumerate(names)}
    dtype = np.int8 if all(cells) else np.float32
    Y = np.zeros((len(cells), len(names)), dtype=dtype)
    for row, cell in enumerate(cells):
        if not cell:
            Y[row] = np.nan
            continue
        tags = set(map(str.strip, cell.split("@"))) - {"", _ROOT}
        undeclared = tags - column_of.keys()
        if undeclared:
            raise ValueError(f"{table.place(row)}: the hierarchy has no label {min(undeclared)!r}.")
        Y[row, [column_of[tag] for tag in tags]] = 1
    return closed(Matrix(Y, names), names, lambda _: parents)
