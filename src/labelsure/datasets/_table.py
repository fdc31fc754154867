"""What every format is read into: named columns, and the place of each row in its file."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from labelsure._data.pairing import Header, shown
from labelsure._data.tables import numbered
from labelsure._tables.shapes import Bools, Floats, Ints
from labelsure.datasets._cells import TRUTH_VALUES, decimal_mark, folded, is_yes_or_no, to_number
from labelsure.datasets._text import PathLike

Parents: TypeAlias = dict[str, list[str]]


@attrs.define
class Notation:
    """A file's decimal mark, once a cell proves it. Those in `doubtful` may mark thousands."""

    mark: str | None = None
    doubtful: str = ","


@attrs.frozen(eq=False, slots=False)
class Matrix:
    """Dense or sparse numbers that a format keeps apart. Without `names`, they are numbered."""

    values: Any
    names: list[str] | None = None

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.values))

    @cached_property
    def shown_names(self) -> list[str]:
        return self.names or list(numbered(self.values.shape[1]))


class Parsed(np.ndarray[Any, Any]):
    """Numbers that were made from text, which `written` fetches if they turn out to be codes."""

    written: Callable[[], NDArray[Any]]


@attrs.define(eq=False, slots=False)
class Table:
    """A column is a list of arrays, one per block of rows: of numbers, or else of strings.

    `matrix`, `labels` and `identifier` are set where the format itself says what they are.
    """

    path: PathLike
    names: list[str]
    columns: list[list[NDArray[Any]]]
    lines: Ints
    unit: str = "line"
    notation: Notation = attrs.Factory(Notation)
    matrix: Matrix | None = None
    labels: Matrix | None = None
    identifier: int | None = None
    notes: list[str] = attrs.Factory(list)
    form: str = "table"  # Or "long", with a line per row and label, or "svmlight".
    errors: dict[int, tuple[int, str]] = attrs.Factory(dict)  # A column's first, read as empty.
    parents: Parents | None = None
    nulls: dict[str, Bools] = attrs.Factory(dict)  # Where a format tells null from an empty text.
    _texts: dict[int, list[str]] = attrs.field(factory=dict, init=False)
    _binary: dict[int, bool] = attrs.field(factory=dict, init=False)

    @staticmethod
    def joined(blocks: Sequence["Table"]) -> "Table":
        parts = zip(*(block.columns for block in blocks), strict=True)
        lines = np.concatenate([block.lines for block in blocks])
        return attrs.evolve(blocks[0], columns=[list(chain(*p)) for p in parts], lines=lines)

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def header(self) -> Header:
        return Header(self.names)

    def find(self, wanted: Sequence[str]) -> list[int]:
        return find_columns(self.header, wanted, self.path)

    def present(self, names: Iterable[str]) -> list[int]:
        return [j for j in map(self.header.find, names) if j is not None]

    def named(self, columns: Iterable[int]) -> list[str]:
        return [self.names[j] for j in columns]

    def key_parts(self, key: str | None) -> list[int]:
        """The columns of an identifier that has several."""
        return self.find(own) if len(own := id_names(self.names, key)) > 1 else []

    def is_numeric(self, column: int) -> bool:
        return self.columns[column][0].dtype.kind in "biuf"

    def texts(self, column: int) -> list[str]:
        """As the file has them: 0.50 is not 0.5."""
        if column not in self._texts:
            parts = (p.written() if isinstance(p, Parsed) else p for p in self.columns[column])
            self._texts[column] = _as_texts(parts)
        return self._texts[column]

    def cells(self, column: int) -> NDArray[np.object_]:
        return np.array(self.texts(column), dtype=object)

    def coded(self, column: int) -> tuple[Ints, list[str]]:
        """Each row's place among the distinct texts, and those texts."""
        codes, texts = pd.factorize(self.cells(column))
        return codes, texts.tolist()

    def sample(self, column: int, most: int = 1000) -> list[str]:
        return _as_texts(part[:most] for part in self.columns[column])[:most]

    def distinct(self, column: int) -> set[str]:
        return {as_written(c).strip() for part in self.columns[column] for c in pd.unique(part)}

    def is_plainly_binary(self, column: int) -> bool:
        parts = map(np.asarray, self.columns[column])
        return all(p.dtype.kind in "biu" and np.bitwise_or.reduce(p) in (0, 1) for p in parts)

    def is_binary(self, column: int) -> bool:
        """Whether it says only 0 and 1, in any words, or nothing."""
        if column not in self._binary:
            self._binary[column] = self.is_plainly_binary(column) or (
                all(is_yes_or_no(self.sample(column, most)) for most in (1, 20))
                and is_yes_or_no(self.distinct(column))
            )
        return self._binary[column]

    def numbers(
        self, columns: Sequence[int], words: bool = False, missing: Collection[str] = ()
    ) -> Floats:
        """With `words`, yes and no are numbers too. A cell that says one of `missing` is NaN."""
        if self.notation.mark is None:
            parts = (part for j in columns for part in self.columns[j] if part.dtype == object)
            marked = (cell for part in parts for cell in part if "." in cell or "," in cell)
            self.notation.mark = next(filter(None, map(decimal_mark, marked)), None)
        values = np.empty((len(self), len(columns)), order="F")
        for out, column in zip(values.T, columns, strict=True):
            start = 0
            for part in self.columns[column]:
                if part.dtype == object:
                    part = self._parsed(part, start, column, words, missing)
                out[start : (start := start + len(part))] = part
        return values

    def _parsed(
        self, cells: NDArray[Any], start: int, column: int, words: bool, missing: Collection[str]
    ) -> Floats:
        mark, doubtful = self.notation.mark, self.notation.doubtful
        odd = r"[^-+0-9eE.]" if mark == "." or (not mark and "." not in doubtful) else r"[^-0-9]"
        if not words and not re.search(odd, "".join(cells)):
            try:
                return np.where(cells == "", "nan", cells).astype(np.float64)
            except ValueError:
                pass
        codes, spellings = pd.factorize(cells)
        values = np.empty(len(spellings))
        for code, cell in enumerate(spellings):
            try:
                word = "" if folded(cell) in missing else folded(cell)
                if words and word in TRUTH_VALUES:
                    values[code] = TRUTH_VALUES[word]
                else:
                    values[code] = to_number(word and cell, mark, doubtful)
            except ValueError as error:
                raise self.fault(start + int(np.argmax(codes == code)), column, error) from None
        return np.asarray(values[codes])

    def require(self, columns: Sequence[int], good: Bools, fault: str) -> None:
        if not good.all():
            row = int(good.all(axis=1).argmin())
            raise self.fault(row, columns[int(good[row].argmin())], fault)

    def fault(self, row: int, column: int, fault: object) -> ValueError:
        cell = self.texts(column)[row][:80]
        return ValueError(f"{self.place(row)}, column {self.names[column]!r}: {cell!r} {fault}.")

    def place(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}"


def id_names(names: Sequence[str], key: str | None) -> list[str]:
    """The columns of an identifier such as "file,start", unless one column has that whole name."""
    if key is None:
        return []
    return [key] if key in names else [name.strip() for name in key.split(",")]


def as_written(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else str(float(value)).removesuffix(".0")
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


def _as_texts(parts: Iterable[NDArray[Any]]) -> list[str]:
    cells = (map(str.strip if p.dtype == object else as_written, p.tolist()) for p in parts)
    return list(chain.from_iterable(cells))


def find_columns(names: Sequence[str] | Header, wanted: Sequence[str], path: PathLike) -> list[int]:
    header = names if isinstance(names, Header) else Header(names)
    found = list(map(header.find, wanted))
    if missing := [name for name, column in zip(wanted, found, strict=True) if column is None]:
        raise ValueError(
            f"{path} has no column {shown(missing)}. Its columns are {shown(header.names)}. Add "
            "or rename one. If the file has no header, name its columns with columns= (--columns)."
        )
    if not wanted or len(set(found)) < len(found):
        raise ValueError(f"{path}: each column must be asked for once, got {list(wanted)[:8]}.")
    return [column for column in found if column is not None]
