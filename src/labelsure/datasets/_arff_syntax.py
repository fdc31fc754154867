"""The ARFF format. Files as real programs write them are tidied into what liac-arff reads."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from labelsure._runtime.extras import import_extra
from labelsure._tables.shapes import Floats
from labelsure.datasets._text import PathLike, lines_of

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED_OR_COMMENT = re.compile(rf"(?P<quoted>{_QUOTED})|%.*")
_QUOTED_OR_TAB = re.compile(rf"(?P<quoted>{_QUOTED})|\t+")
_ATTRIBUTE = re.compile(
    rf"@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*(?P<type>\{{.*\}}|[a-z]+.*)$", re.IGNORECASE
)
_INSTANCE_WEIGHT = re.compile(r"[^\s{][\s,]*\{\s*[\d.e+-]+\s*\}$")
_SPARSE_INDEX = re.compile(r"[{,]\s*(\d+)\s")
_PLAIN_TYPES = {"integer": "numeric", "real": "numeric", "date": "string", "hierarchical": "string"}


@attrs.frozen(eq=False)
class Contents:
    """What an ARFF file holds. A column is an attribute's position.

    Attributes
    ----------
    relation
        The name of the relation, in which MEKA writes its options.
    names
        Each attribute's name.
    levels
        Each nominal attribute's values, and None for any other attribute.
    texts
        The cells of each attribute that holds strings, dates or a hierarchy's labels.
    values
        (rows, attributes): numbers, each nominal value's position, and NaN for what is missing.
    is_sparse
        Whether the rows are written in the sparse form.
    hierarchies
        What each hierarchical attribute declares.
    """

    relation: str
    names: list[str]
    levels: list[list[str] | None]
    texts: dict[int, list[str]]
    values: sparse.csc_matrix
    is_sparse: bool
    hierarchies: dict[int, str]

    def numbers(self, column: int) -> Floats:
        return np.asarray(self.values[:, column].toarray()[:, 0])

    def decoded(self, column: int, meanings: NDArray[Any]) -> NDArray[Any]:
        """The meaning of each cell of a nominal attribute. The last is that of a missing value."""
        positions = np.nan_to_num(self.numbers(column), nan=-1).astype(int)
        return np.asarray(meanings[positions])

    def cells(self, column: int) -> NDArray[Any]:
        """As a table holds them: numbers, or else texts."""
        if column in self.texts:
            return np.array(self.texts[column], dtype=object)
        levels = self.levels[column]
        if levels is None:
            return self.numbers(column)
        return self.decoded(column, np.array([*levels, ""], dtype=object))


def read_contents(path: PathLike, encoding: str) -> Contents:
    tidied = _TidiedFile(path)
    for line in lines_of(path, encoding):
        tidied.add(line)
    if not any(tidied.lines):
        raise ValueError(f"{path} is empty.")

    contents = _decode(tidied)
    n_rows = contents.values.shape[0]
    if n_rows == 0:
        raise ValueError(f"{path} has no rows after @data.")
    for name, count in Counter(contents.names).items():
        if count > 1:
            raise ValueError(f"{path} declares the attribute {name!r} twice.")
    for column in tidied.date_columns:
        if len(set(contents.texts[column])) < n_rows:
            raise ValueError(
                f"{path}: the date attribute {contents.names[column]!r} repeats, so it cannot "
                "identify the rows. Write it as a number to use it as a feature, or remove it."
            )
    return contents


@attrs.define
class _TidiedFile:
    """One plain line for each line of a file, and what was taken out of them."""

    path: PathLike
    lines: list[str] = attrs.Factory(list)
    relation: str = ""
    names: list[str] = attrs.Factory(list)
    date_columns: list[int] = attrs.Factory(list)
    hierarchies: dict[int, str] = attrs.Factory(dict)

    def add(self, line: str) -> None:
        if "%" in line:
            line = _QUOTED_OR_COMMENT.sub(lambda match: match["quoted"] or "", line)
        line = line.strip()

        if line.lower().startswith("@relation"):
            self.relation = line[len("@relation") :].strip()
            line = "@relation r"
        elif line.lower().startswith("@attribute"):
            line = self._plain_attribute(line)
        elif "\t" in line and "," not in line and not line.startswith("{"):
            line = _QUOTED_OR_TAB.sub(lambda match: match["quoted"] or ",", line)
        elif "{" in line and not line.startswith("@"):
            self._check_braces(line)
        self.lines.append(line)

    @property
    def _place(self) -> str:
        return f"{self.path}, line {len(self.lines) + 1}"

    def _plain_attribute(self, line: str) -> str:
        attribute = _ATTRIBUTE.match(line)
        if not attribute:
            raise ValueError(f"{self._place}: cannot read {line[:80]!r}.")
        name = attribute["name"]
        if name[0] in "'\"":
            name = re.sub(r"\\(.)", r"\1", name[1:-1])
        kind = attribute["type"]
        if not kind.startswith("{"):
            kind = kind.split()[0].lower()

        column = len(self.names)
        if kind == "relational":
            raise ValueError(
                f"{self._place}: {name!r} is a relational attribute, which holds many instances "
                "per row. Flatten it into plain attributes."
            )
        if kind == "hierarchical":
            self.hierarchies[column] = attribute["type"][len(kind) :]
        if kind == "date":
            self.date_columns.append(column)
        self.names.append(name)
        # liac-arff neither unescapes a name nor copes with quotes in both name and type.
        return f"@attribute a{column + 1} {_PLAIN_TYPES.get(kind, kind)}"

    def _check_braces(self, row: str) -> None:
        unquoted = _QUOTED_OR_TAB.sub(" ", row)
        if _INSTANCE_WEIGHT.search(unquoted):
            raise ValueError(
                f"{self._place}: this row has an instance weight. Remove the weights: a weighted "
                "row cannot calibrate."
            )
        if unquoted.startswith("{"):
            columns = _SPARSE_INDEX.findall(unquoted)
            if len(set(columns)) < len(columns):
                raise ValueError(f"{self._place}: this sparse row gives one attribute twice.")


def _decode(tidied: _TidiedFile) -> Contents:
    arff = import_extra("arff", "files")
    rows = [line for line in tidied.lines if line and not line.startswith("@")]
    is_sparse = all(row.startswith("{") for row in rows)
    row_type = arff.LOD_GEN if is_sparse else arff.DENSE_GEN

    decoder = arff.ArffDecoder()
    try:
        parsed = decoder.decode(tidied.lines, encode_nominal=True, return_type=row_type)
        kinds = [kind for _, kind in parsed["attributes"]]
        text_columns = [column for column, kind in enumerate(kinds) if kind == "STRING"]
        values, texts = _numbers_and_texts(parsed["data"], len(kinds), text_columns)
    except arff.ArffException as error:
        error.line = decoder._current_line  # It is not set for errors in rows read lazily.
        # liac-arff fails to format a message that quotes a percent sign.
        if "%" in error.message.replace("%d", ""):
            cause = f"line {error.line}."
        else:
            cause = str(error)
        raise ValueError(f"{tidied.path} is not valid ARFF: {cause[:200]}") from error

    return Contents(
        relation=tidied.relation,
        names=tidied.names,
        levels=[kind if isinstance(kind, list) else None for kind in kinds],
        texts=texts,
        values=values,
        is_sparse=is_sparse,
        hierarchies=tidied.hierarchies,
    )


def _numbers_and_texts(
    rows: Iterator[Any], n_columns: int, text_columns: list[int]
) -> tuple[sparse.csc_matrix, dict[int, list[str]]]:
    """A row is a list of cells or, in the sparse form, a mapping from columns to cells."""
    texts: dict[int, list[str]] = {column: [] for column in text_columns}
    # These arrays take far less memory than lists would.
    numbers = array("d")
    columns = array("i")
    row_starts = [0]
    for row in rows:
        cells = row if isinstance(row, dict) else dict(enumerate(row))
        for column in text_columns:
            texts[column].append(cells.pop(column, None) or "")
        numbers.extend(np.nan if value is None else value for value in cells.values())
        columns.extend(cells)
        row_starts.append(len(numbers))

    by_row = sparse.csr_matrix(
        (np.array(numbers), np.array(columns), np.array(row_starts, dtype=np.int32)),
        shape=(len(row_starts) - 1, n_columns),
    )
    return by_row.tocsc(), texts
