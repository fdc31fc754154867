"""Mulan, MEKA and Clus files."""

import os
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from numbers import Integral
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from labelsure._runtime.extras import import_extra
from labelsure._tables.shapes import Floats
from labelsure.datasets._cells import TRUTH_VALUES, is_free_text
from labelsure.datasets._labels import closed
from labelsure.datasets._table import Matrix, Parents, Table, find_columns, frame_of
from labelsure.datasets._text import PathLike, lines_of, suffix_of, uncompressed_name

_FEWEST_IDS = 20  # In fewer rows, a category may differ in each by chance.
_ROOT = "root"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|%.*")
_QUOTED_OR_TAB = re.compile(rf"({_QUOTED})|\t+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|[a-z]+.*)$", re.IGNORECASE)
_PLAIN_TYPES = {"integer": "numeric", "real": "numeric", "date": "string", "hierarchical": "string"}


@attrs.frozen(eq=False)
class Contents:
    """`values` has the numbers, the position of each nominal value, and NaN for what is missing."""

    relation: str
    names: list[str]
    levels: list[list[str] | None]
    texts: dict[int, list[str]]
    values: Any
    is_sparse: bool
    hierarchies: dict[int, str]  # What each hierarchical attribute declares.

    def column(self, column: int) -> Floats:
        return np.asarray(self.values[:, column].toarray()[:, 0])

    def decoded(self, column: int, meanings: NDArray[Any]) -> NDArray[Any]:
        """Of a nominal attribute. The last meaning is that of a missing value."""
        return np.asarray(meanings[np.nan_to_num(self.column(column), nan=-1).astype(int)])


def read_contents(path: PathLike, encoding: str) -> Contents:
    """ARFF as real files write it is first tidied into what liac-arff reads."""
    arff = import_extra("arff", "files")
    relation, names, lines = [""], list[str](), list[str]()
    dates: list[int] = []
    hierarchies: dict[int, str] = {}
    for line in map(str.strip, lines_of(path, encoding)):
        if "%" in line:
            line = _QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", line).strip()
        if line.lower().startswith("@relation"):
            relation.append(line[len("@relation") :].strip())
            line = "@relation r"
        elif line.lower().startswith("@attribute"):
            if not (match := _ATTRIBUTE.match(line)):
                raise ValueError(f"{path}, line {len(lines) + 1}: cannot read {line[:80]!r}.")
            name = match[1]
            names.append(re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name)
            kind = match[2] if match[2][0] == "{" else match[2].split()[0].lower()
            if kind == "relational":
                raise ValueError(
                    f"{path}, line {len(lines) + 1}: {names[-1]!r} is a relational attribute, "
                    "which holds many instances per row. Flatten it into plain attributes."
                )
            if kind == "hierarchical":
                hierarchies[len(names) - 1] = match[2][len(kind) :]
            dates += [len(names) - 1] if kind == "date" else []
            # liac-arff neither unescapes a name nor copes with quotes in both name and type.
            line = f"@attribute a{len(names)} {_PLAIN_TYPES.get(kind, kind)}"
        elif "\t" in line and "," not in line and not line.startswith("{"):
            line = _QUOTED_OR_TAB.sub(lambda match: match[1] or ",", line)
        elif "{" in line and not line.startswith("@"):
            _check_row(_QUOTED_OR_TAB.sub(" ", line), f"{path}, line {len(lines) + 1}")
        lines.append(line)
    if not any(lines):
        raise ValueError(f"{path} is empty.")
    rows = [line for line in lines if line and not line.startswith("@")]
    is_sparse = all(row.startswith("{") for row in rows)
    decoder = arff.ArffDecoder()
    try:
        parsed = decoder.decode(lines, True, arff.LOD_GEN if is_sparse else arff.DENSE_GEN)
        kinds = [kind for _, kind in parsed["attributes"]]
        texts: dict[int, list[str]] = {j: [] for j, kind in enumerate(kinds) if kind == "STRING"}
        values = _matrix(parsed["data"], texts, len(names))
    except arff.ArffException as error:
        error.line = decoder._current_line  # It is not set for errors in rows read lazily.
        cause = str(error) if "%" not in error.message.replace("%d", "") else f"line {error.line}."
        raise ValueError(f"{path} is not valid ARFF: {cause[:200]}") from error
    if values.shape[0] == 0:
        raise ValueError(f"{path} has no rows after @data.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{path} declares the attribute {repeated[0]!r} twice.")
    if repeated := [names[j] for j in dates if len(set(texts[j])) < values.shape[0]]:
        raise ValueError(
            f"{path}: the date attribute {repeated[0]!r} repeats, so it cannot identify the rows. "
            "Write it as a number to use it as a feature, or remove it."
        )
    levels = [kind if isinstance(kind, list) else None for kind in kinds]
    return Contents(relation[-1], names, levels, texts, values, is_sparse, hierarchies)


def _check_row(row: str, place: str) -> None:
    if re.search(r"[^\s{][\s,]*\{\s*[\d.e+-]+\s*\}$", row):
        raise ValueError(
            f"{place}: this row has an instance weight. Remove the weights: a weighted row cannot "
            "calibrate."
        )
    columns = re.findall(r"[{,]\s*(\d+)\s", row) if row.startswith("{") else []
    if len(set(columns)) < len(columns):
        raise ValueError(f"{place}: this sparse row gives one attribute twice.")


def _matrix(rows: Iterator[Any], texts: dict[int, list[str]], n_columns: int) -> Any:
    """The cells of the columns in `texts` are put there instead."""
    data, columns, ends = array("d"), array("i"), [0]
    for row in rows:
        cells = row if isinstance(row, dict) else dict(enumerate(row))
        for column, values in texts.items():
            values.append(cells.pop(column, None) or "")
        data.extend(np.nan if value is None else value for value in cells.values())
        columns.extend(cells)
        ends.append(len(data))
    parts = np.array(data), np.array(columns), np.array(ends, dtype=np.int32)
    return sparse.csr_matrix(parts, shape=(len(ends) - 1, n_columns)).tocsc()


def is_arff(path: PathLike) -> bool:
    return suffix_of(path) == ".arff"


def read_arff(path: PathLike, labels: Any, encoding: str, as_columns: bool) -> tuple[Table, Any]:
    """The table, and the names of the labels if it does not hold them apart. () asks for none."""
    contents = read_contents(path, encoding)
    if labels is None:
        labels = _default_labels(path, contents)
    table = Table(path, frame_of([], []), 1 + np.arange(contents.values.shape[0]), "row")
    columns = _label_columns(table, contents, labels)
    names = [contents.names[j] for j in columns]
    if len(columns) == 1 and (declared := contents.hierarchies.get(columns[0])) is not None:
        table.labels, table.parents = _classes(table, declared, contents.texts[columns[0]])
    rest = [j for j in range(len(contents.names)) if j not in contents.hierarchies]
    texts = (t for j, t in contents.texts.items() if j not in contents.hierarchies)
    if as_columns or any(len(set(t)) < len(t) or is_free_text(t[:1000]) for t in texts):
        frame = frame_of([contents.names[j] for j in rest], [_cells(contents, j) for j in rest])
        table = attrs.evolve(table, frame=frame)
        return table, None if table.labels else names
    table = _features(table, contents, {*columns, *contents.hierarchies})
    if columns and not table.labels:
        table.labels = Matrix(np.column_stack([_label(path, contents, j) for j in columns]), names)
    return table, None


def _cells(contents: Contents, column: int) -> Any:
    if column in contents.texts:
        return np.array(contents.texts[column], dtype=object)
    if (levels := contents.levels[column]) is None:
        return contents.column(column)
    return contents.decoded(column, np.array([*levels, ""], dtype=object))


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


def _label_columns(table: Table, contents: Contents, labels: Any) -> list[int]:
    """If their XML file nests them, the table gets that hierarchy."""
    path, columns = table.path, list(range(len(contents.names)))
    if isinstance(labels, Integral):
        if not 0 < abs(count := int(labels)) <= len(columns):
            raise ValueError(
                f"{path} has {len(columns)} attributes, so it cannot have {count} labels."
            )
        return columns[:count] if count > 0 else columns[count:]
    if not isinstance(labels, str | os.PathLike):
        is_none = isinstance(labels, tuple) and not labels
        return [] if is_none else find_columns(contents.names, list(labels), path)
    if labels in contents.names:
        return [contents.names.index(str(labels))]
    parents = read_mulan_labels(labels)
    table.parents = parents if any(parents.values()) else None
    return sorted(find_columns(contents.names, list(parents), path))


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


def _label(path: PathLike, contents: Contents, column: int) -> Floats:
    values, name = contents.column(column), contents.names[column]
    if (levels := contents.levels[column]) is not None:
        meanings = np.array([TRUTH_VALUES.get(str(level).lower(), np.nan) for level in levels])
        if not np.isnan(meanings).any():
            return contents.decoded(column, np.r_[meanings, np.nan])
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
            identifiers[name] = _cells(contents, column)
        elif levels is None or levels == ["0", "1"]:
            blocks.append(contents.values[:, column])
            names.append(name)
        elif len(np.unique(codes := contents.column(column))) == len(codes) >= _FEWEST_IDS:
            identifiers[name] = _cells(contents, column)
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
        table = attrs.evolve(table, frame=frame_of([name], [ids]), identifier=0)
    return table


def _classes(table: Table, declared: str, cells: list[str]) -> tuple[Matrix, Parents]:
    """Clus declares paths for a tree, or parent/child links for a graph."""
    items = [item.strip(" \t'\"{}") for item in declared.split(",")]
    paths = [item.split("/") for item in items if item]
    is_graph = all(len(path) == 2 for path in paths) and not any("/" in cell for cell in cells)
    parents: Parents = {}
    for path in paths:
        names = path if is_graph else ["/".join(path[: n + 1]) for n in range(len(path))]
        for parent, child in zip([_ROOT, *names], names, strict=False):
            own = parents.setdefault(child, [])
            own += [] if parent in (_ROOT, *own) else [parent]
    parents.pop(_ROOT, None)
    column = {name: j for j, name in enumerate(parents)}
    Y = np.zeros((len(cells), len(column)), dtype=np.int8 if all(cells) else np.float32)
    for row, cell in enumerate(cells):
        tags = set(map(str.strip, cell.split("@"))) - {"", _ROOT}
        if odd := tags - column.keys():
            raise ValueError(f"{table.place(row)}: the hierarchy has no label {min(odd)!r}.")
        Y[row, [column[tag] for tag in tags] if cell else slice(None)] = 1 if cell else np.nan
    return closed(Matrix(Y, list(parents)), list(parents), lambda _: parents), parents
