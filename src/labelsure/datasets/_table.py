"""What every format is read into: a data frame, and what a frame cannot say about its file."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from labelsure._data.pairing import Header, quoted_names
from labelsure._data.tables import numbered
from labelsure._data.words import is_yes_or_no
from labelsure._runtime.options import option
from labelsure._tables.shapes import Bools, Floats, Ints
from labelsure.datasets._cells import CellError, Notation, is_number
from labelsure.datasets._text import PathLike

Parents: TypeAlias = dict[str, list[str]]
# Fetches a column's cells as its file spells them, in a series that is indexed by line.
Spellings: TypeAlias = Callable[[], pd.Series]

# What the scores in a file may be.
PROBABILITIES = "probabilities"
ANY_SCALE = "any scale"  # The model that gets them judges their scale.
NEW_SCALE = "new scale"  # Any, but a few bad cells among probabilities make no scale.

_LONGEST_QUOTED_CELL = 80
_MOST_WORDS_IN_A_NAME = 3


@attrs.frozen(eq=False, slots=False)
class Matrix:
    """Dense or sparse numbers that a format keeps apart. Without `names`, they are numbered."""

    values: Any
    names: list[str] | None = None

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.values))

    @cached_property
    def column_names(self) -> list[str]:
        return self.names or list(numbered(self.values.shape[1]))


class SheetError(NamedTuple):
    """A cell in which a spreadsheet shows an error, such as #REF!."""

    row: int
    description: str


@attrs.define(eq=False, slots=False)
class Table:
    """A data frame, with where it came from. Its methods take a column by its position.

    The frame is never changed in place. For other cells, use `with_column` or `attrs.evolve`.

    Attributes
    ----------
    path
        The file, as messages name it.
    frame
        A column holds numbers, or else objects: texts, among which there may be numbers. An empty
        text is "". Columns with no name are all called "".
    lines
        Each row's number in the file.
    unit
        What `lines` counts: "line" or "row".
    notation
        How the texts write numbers. The blocks of one file share it.
    matrix, labels, identifier, parents
        The features or scores, the truth, the identifier's column and the hierarchy, where the
        format itself says what they are.
    notes
        What the user should be told about the reading.
    form
        "table", "svmlight", or "long" for a file with a line per row and label.
    errors
        Each column's first spreadsheet error. Such cells are empty in the frame.
    nulls
        Each column's null cells, where the format tells null from an empty text.
    spellings
        For each column that pandas parsed into numbers, a way back to its texts. They are needed
        if the numbers turn out to be codes, for 0.50 is not the code 0.5.
    scale
        What its scores may be: PROBABILITIES, ANY_SCALE or NEW_SCALE.
    """

    path: PathLike
    frame: pd.DataFrame
    lines: Ints
    unit: str = "line"
    notation: Notation = attrs.Factory(Notation)
    matrix: Matrix | None = None
    labels: Matrix | None = None
    identifier: int | None = None
    notes: list[str] = attrs.Factory(list)
    form: str = "table"
    errors: dict[int, SheetError] = attrs.Factory(dict)
    parents: Parents | None = None
    nulls: dict[str, Bools] = attrs.Factory(dict)
    spellings: dict[str, Spellings] = attrs.Factory(dict)
    scale: str = PROBABILITIES
    _texts: dict[int, list[str]] = attrs.field(factory=dict, init=False)
    _is_binary: dict[int, bool] = attrs.field(factory=dict, init=False)

    @staticmethod
    def joined(blocks: Sequence["Table"]) -> "Table":
        """The blocks of one file, one below the other."""
        first = blocks[0]
        if len(blocks) == 1:
            return first
        arrays = [_joined_column(blocks, column) for column in range(len(first.names))]
        spellings: dict[str, Spellings] = {}
        for column, name in enumerate(first.names):
            if any(name in block.spellings for block in blocks):
                parts = [block._spellings_of(column) for block in blocks]
                spellings[name] = partial(_joined_spellings, parts)
        lines = np.concatenate([block.lines for block in blocks])
        frame = frame_of(first.names, arrays)
        table = attrs.evolve(first, frame=frame, lines=lines, spellings=spellings)
        table.arrays = arrays  # That saves taking them out of the frame again.
        return table

    def with_column(self, name: str, values: NDArray[Any], position: int | None = None) -> "Table":
        """With one more column, by default at the end."""
        if position is None:
            position = len(self.names)
        names = [*self.names[:position], name, *self.names[position:]]
        arrays = [*self.arrays[:position], values, *self.arrays[position:]]
        return attrs.evolve(self, frame=frame_of(names, arrays))

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def names(self) -> list[str]:
        return list(self.frame.columns.tolist())

    @cached_property
    def arrays(self) -> list[NDArray[Any]]:
        """The frame's columns. pandas is slow to give them one by one, and there may be many."""
        if all(dtype == np.object_ for dtype in self.frame.dtypes.tolist()):
            return list(self.frame.to_numpy().T)
        return [column.to_numpy() for _, column in self.frame.items()]

    @cached_property
    def header(self) -> Header:
        return Header(self.names)

    def find(self, wanted: Sequence[str]) -> list[int]:
        """The columns of these names, which must all be there."""
        return find_columns(self.header, wanted, self.path)

    def present(self, names: Iterable[str]) -> list[int]:
        """The columns of those names that are there."""
        return [column for column in map(self.header.find, names) if column is not None]

    def named(self, columns: Iterable[int]) -> list[str]:
        return [self.names[column] for column in columns]

    def key_parts(self, key: str | None) -> list[int]:
        """The columns of an identifier that has several, and none for any other."""
        names = id_names(self.names, key)
        if len(names) < 2:
            return []
        return self.find(names)

    def texts(self, column: int) -> list[str]:
        """The cells as the file has them, without the spaces around them."""
        if column not in self._texts:
            self._texts[column] = _as_texts(self._as_spelt(column))
        return self._texts[column]

    def cells(self, column: int) -> NDArray[np.object_]:
        """`texts`, as a new array."""
        return np.array(self.texts(column), dtype=object)

    def factorize(self, column: int) -> tuple[Ints, list[str]]:
        """Each row's place among the distinct texts, and those texts."""
        codes, texts = pd.factorize(self.cells(column))
        return codes, texts.tolist()

    def first_texts(self, column: int, most: int = 1000) -> list[str]:
        """The first cells as texts. A number may be spelt otherwise than in the file."""
        return _as_texts(self.arrays[column][:most])

    def distinct(self, column: int) -> set[str]:
        """The distinct cells as texts. A number may be spelt otherwise than in the file."""
        return set(_as_texts(pd.unique(self.arrays[column])))

    def is_numeric(self, column: int) -> bool:
        return self.arrays[column].dtype.kind in "biuf"

    def is_plainly_binary(self, column: int) -> bool:
        """Whether it holds booleans, or the integers 0 and 1."""
        values = self.arrays[column]
        return values.dtype.kind in "biu" and np.bitwise_or.reduce(values) in (0, 1)

    def is_binary(self, column: int) -> bool:
        """Whether it says only 0 and 1, in any words, or nothing."""
        if column not in self._is_binary:
            # The first cells settle most columns, and cost far less than all of them.
            self._is_binary[column] = self.is_plainly_binary(column) or (
                is_yes_or_no(self.first_texts(column, 1))
                and is_yes_or_no(self.first_texts(column, 20))
                and is_yes_or_no(self.distinct(column))
            )
        return self._is_binary[column]

    def numbers(
        self, columns: Sequence[int], words: bool = False, missing: Collection[str] = ()
    ) -> Floats:
        """These columns as (rows, columns) of floats.

        With `words`, yes and no are numbers too. A cell that says one of `missing` is NaN.
        """
        for column in columns:
            if not self.is_numeric(column):
                self.notation.learn_from(self.arrays[column])

        values = np.empty((len(self), len(columns)), order="F")
        for position, column in enumerate(columns):
            try:
                values[:, position] = self.notation.numbers(self.arrays[column], words, missing)
            except CellError as error:
                raise self.cell_error(error.row, column, error.fault) from None
        return values

    def require(self, columns: Sequence[int], good: Bools, fault: str) -> None:
        """Refuse the first cell that is not `good`, which is (rows, columns)."""
        if good.all():
            return
        row = int(good.all(axis=1).argmin())
        position = int(good[row].argmin())
        raise self.cell_error(row, columns[position], fault)

    def cell_error(self, row: int, column: int, fault: object) -> ValueError:
        """An error that quotes a cell and gives its place. `fault` goes on with the sentence."""
        cell = self.texts(column)[row][:_LONGEST_QUOTED_CELL]
        return ValueError(f"{self.place(row)}, column {self.names[column]!r}: {cell!r} {fault}.")

    def place(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def _as_spelt(self, column: int) -> NDArray[Any]:
        """The column, with its file's text in place of each number that was parsed from one."""
        values = self.arrays[column]
        fetch = self.spellings.get(self.names[column])
        if fetch is None:
            return values
        # Since the file was read, rows may have been moved or added, and cells replaced by texts.
        spelt = fetch().reindex(self.lines).to_numpy()
        stays = pd.isna(spelt)
        if not self.is_numeric(column):
            stays |= [isinstance(cell, str) for cell in values]
        return np.where(stays, values, spelt)

    def _spellings_of(self, column: int) -> Spellings:
        """It does not refer to the table, whose memory can then be freed."""
        if self.names[column] in self.spellings:
            return self.spellings[self.names[column]]
        return partial(pd.Series, self.arrays[column], self.lines, dtype=object)


def frame_of(names: Sequence[str], arrays: Iterable[NDArray[Any]]) -> pd.DataFrame:
    """A frame of these columns. Numbers are not copied, and names may repeat."""
    arrays = list(arrays)
    header = pd.Index(names, dtype=object)
    if arrays and all(array.dtype == object for array in arrays):
        # For many columns, one grid is much faster to build.
        return pd.DataFrame(np.stack(arrays).T, columns=header, dtype=object, copy=False)

    columns = {}
    for position, array in enumerate(arrays):
        if array.dtype == object:
            # Otherwise pandas would convert the texts to its own type for strings.
            array = pd.Series(array, dtype=object, copy=False)
        columns[position] = array
    frame = pd.DataFrame(columns, copy=False)
    frame.columns = header
    return frame


def _joined_column(blocks: Sequence[Table], column: int) -> NDArray[Any]:
    """Numbers if possible: one block of texts would make an object of every other number."""
    parts = [block.arrays[column] for block in blocks]
    if all(part.dtype == object for part in parts):
        return np.concatenate(parts)
    return np.concatenate([_as_plain_numbers(part) for part in parts])


def _as_plain_numbers(cells: NDArray[Any]) -> NDArray[Any]:
    """Texts as numbers, if no notation could read any of them otherwise. If not, unchanged."""
    if cells.dtype != object:
        return cells
    texts = cells.tolist()
    if set(texts) <= {"0", "1"}:
        return cells.astype(np.int64)
    if re.search(r"[^-+0-9eE.,]", "".join(map(str, texts))):
        return cells
    notation = Notation(doubtful=",.")
    notation.learn_from(cells)
    try:
        return notation.numbers(cells)
    except CellError:
        return cells


def _joined_spellings(parts: Sequence[Spellings]) -> pd.Series:
    return pd.concat([fetch() for fetch in parts])


def as_written(value: object) -> str:
    """A value as a CSV file would hold it: 7.0 as 7, and a missing one as an empty text."""
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if not isinstance(value, float):
        return str(value)
    if value != value:
        return ""
    return str(float(value)).removesuffix(".0")


def _as_texts(values: NDArray[Any]) -> list[str]:
    cells = values.tolist()
    try:
        return list(map(str.strip, cells))
    except TypeError:  # Some are numbers.
        return [as_written(cell).strip() for cell in cells]


def id_names(names: Sequence[str], key: str | None) -> list[str]:
    """The columns of an identifier such as "file,start", unless one column has that whole name."""
    if key is None:
        return []
    if key in names:
        return [key]
    return [name.strip() for name in key.split(",")]


def _may_be_a_row(names: Sequence[str]) -> bool:
    """Whether a header has a number or a sentence among its names, and is not just numbered."""
    if all(name.isdecimal() for name in names):
        return False
    return any(is_number(name) or len(name.split()) > _MOST_WORDS_IN_A_NAME for name in names)


def find_columns(names: Sequence[str] | Header, wanted: Sequence[str], path: PathLike) -> list[int]:
    """The position among `names` of each wanted name. One that is absent or repeats is refused."""
    header = names if isinstance(names, Header) else Header(names)
    columns = []
    absent = []
    for name in wanted:
        column = header.find(name)
        if column is None:
            absent.append(name)
        else:
            columns.append(column)

    if absent:
        cure = "Correct the name, or add the column"
        if _may_be_a_row(header.names):
            example = option("columns", ["a", "b", "c"])
            cure = f"They look like data. If there is no header, name them as in {example}"
        raise ValueError(
            f"{path} has no column {quoted_names(absent)}. Its columns are "
            f"{quoted_names(header.names)}. {cure}."
        )
    if not wanted or len(set(columns)) < len(columns):
        raise ValueError(f"{path}: each column must be asked for once, got {list(wanted)[:8]}.")
    return columns
