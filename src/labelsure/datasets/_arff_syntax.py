"""ARFF as real files write it, tidied into what liac-arff reads."""

import re
from array import array
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._runtime.extras import import_extra
from labelsure.datasets._text import PathLike, lines_of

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
    dates: list[int]
    values: Any
    is_sparse: bool
    hierarchies: dict[int, str]  # What each hierarchical attribute declares.


def read_contents(path: PathLike, encoding: str) -> Contents:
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
            names.append(_unquoted(match[1]))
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
        values = _matrix(_without_texts(parsed["data"], texts), len(names))
    except arff.ArffException as error:
        error.line = decoder._current_line  # It is not set for errors in rows read lazily.
        cause = str(error) if "%" not in error.message.replace("%d", "") else f"line {error.line}."
        raise ValueError(f"{path} is not valid ARFF: {cause[:200]}") from error
    if values.shape[0] == 0:
        raise ValueError(f"{path} has no rows after @data.")
    levels = [kind if isinstance(kind, list) else None for kind in kinds]
    return Contents(relation[-1], names, levels, texts, dates, values, is_sparse, hierarchies)


def _check_row(row: str, place: str) -> None:
    if re.search(r"[^\s{][\s,]*\{\s*[\d.e+-]+\s*\}$", row):
        raise ValueError(
            f"{place}: this row has an instance weight. Remove the weights: a weighted row cannot "
            "calibrate."
        )
    columns = re.findall(r"[{,]\s*(\d+)\s", row) if row.startswith("{") else []
    if len(set(columns)) < len(columns):
        raise ValueError(f"{place}: this sparse row gives one attribute twice.")


def _unquoted(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name


def _without_texts(rows: Iterator[Any], texts: dict[int, list[str]]) -> Iterator[dict[int, Any]]:
    for row in rows:
        cells = row if isinstance(row, dict) else dict(enumerate(row))
        for column, values in texts.items():
            values.append(cells.pop(column, None) or "")
        yield cells


def _matrix(rows: Iterator[dict[int, Any]], n_columns: int) -> Any:
    data, columns, ends = array("d"), array("i"), [0]
    for cells in rows:
        data.extend(np.nan if value is None else value for value in cells.values())
        columns.extend(cells)
        ends.append(len(data))
    parts = np.array(data), np.array(columns), np.array(ends, dtype=np.int32)
    return sparse.csr_matrix(parts, shape=(len(ends) - 1, n_columns)).tocsc()
