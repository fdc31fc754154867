"""Mulan and MEKA files."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from scipy import sparse

from labelsure._contracts.arrays import Floats, Ints
from labelsure.datasets._arff_syntax import Contents, read_contents
from labelsure.datasets._cells import TRUTH_VALUES
from labelsure.datasets._names import find_columns
from labelsure.datasets._record import Dataset
from labelsure.datasets._text import PathLike, uncompressed_name

_FEWEST_ROWS_TO_TELL_AN_ID = 20


def load_arff(
    path: PathLike, labels: PathLike | int | Sequence[str] | None = None, *, encoding: str = "utf-8"
) -> Dataset:
    """Read a Mulan or MEKA file: dense or sparse, and plain or .gz, .bz2 or .xz.

    Args:
        path: The ARFF file.
        labels: The path of a Mulan XML file; a count (n for the first n attributes, -n for the
            last); or names. By default the XML file beside it, or else `-C n` in its relation.
        encoding: Of its text.
    """
    contents = read_contents(path, encoding)
    if repeated := [name for name, count in Counter(contents.names).items() if count > 1]:
        raise ValueError(f"{path} declares the attribute {repeated[0]!r} twice.")
    columns = _label_columns(
        path, contents, _default_labels(path, contents) if labels is None else labels
    )
    Y = np.column_stack([_label(path, contents, column) for column in columns])
    X, feature_names, ids = features_of(path, contents, set(columns))
    return Dataset(X, Y, [contents.names[column] for column in columns], feature_names, ids)


def _default_labels(path: PathLike, contents: Contents) -> Path | int:
    """The XML file wins, because a relation name often outlives the layout that it describes."""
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
    try:
        elements = ElementTree.parse(labels).iter()
    except ElementTree.ParseError as error:
        raise ValueError(f"{labels} is not valid XML: {error}.") from error
    names = [e.get("name", "") for e in elements if e.tag.rpartition("}")[2].lower() == "label"]
    if not names:
        raise ValueError(f'{labels} has no <label name="..."> elements.')
    return sorted(find_columns(contents.names, list(dict.fromkeys(names)), path))


def _column(contents: Contents, column: int) -> Floats:
    return np.asarray(contents.values[:, column].toarray()[:, 0])


def _label(path: PathLike, contents: Contents, column: int) -> Ints:
    values, name = _column(contents, column), contents.names[column]
    if np.isnan(values).any():
        raise ValueError(
            f"{path}: the label {name!r} is missing in {np.isnan(values).sum()} rows, first in row "
            f"{np.isnan(values).argmax() + 1}. Drop or fill those rows."
        )
    if (levels := contents.levels[column]) is not None:
        meanings = np.array([TRUTH_VALUES.get(str(level).lower(), np.nan) for level in levels])
        if not np.isnan(meanings).any():
            return np.asarray(meanings[values.astype(int)], dtype=np.int64)
    elif column not in contents.texts and np.isin(values, [0, 1]).all():
        return values.astype(np.int64)
    found = "text" if column in contents.texts else (levels or np.unique(values).tolist())[:6]
    raise ValueError(
        f"{path}: the label {name!r} is not binary: it has {found}. Labels must be 0 or 1. "
        "(A count n means the first n attributes, and -n the last n.)"
    )


def features_of(
    path: PathLike, contents: Contents, labels: set[int]
) -> tuple[Any, list[str], list[str] | None]:
    """X with its nominals one-hot, its column names, and the identifiers."""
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
            f"{path} has several text attributes, {list(identifiers)}. One can be an identifier; "
            "features must be numeric or nominal."
        )
    X = sparse.hstack(blocks, format="csr")
    X.eliminate_zeros()
    return X if contents.is_sparse else X.toarray(), names, next(iter(identifiers.values()), None)
