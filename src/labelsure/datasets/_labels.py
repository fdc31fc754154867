"""Reading the labels of a table: columns of 0 and 1, or one column of tags."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from labelsure._data.ancestry import Ancestry
from labelsure._data.pairing import Header, loosely, quoted_names, stems
from labelsure._data.words import NO_NUMBER, TRUTH_VALUES, folded, plainly
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._tables.shapes import Bools, Floats, Ints
from labelsure.datasets._cells import is_number
from labelsure.datasets._table import Matrix, Table, frame_of
from labelsure.datasets._tags import holds_tags, read_true_tags

# The method `hierarchy` of a label space.
ParentsOf: TypeAlias = Callable[[Sequence[str]], Mapping[str, Sequence[str]]]

TICKS = {"x", "\u2713", "\u2714"}
WRITE_1_AND_0 = "Write 1 where a row has the label, and 0 where it has not"
_USUAL_MARKS_OF_UNKNOWN = (-1.0, -100.0)  # Those of CheXpert and of PyTorch.
_SHARES = (
    "If it is the share of raters who gave the label, cut all the shares: for example, write 1 "
    "for 0.5 or more, and 0 for the rest"
)

# How annotation tools say that a proposed tag is false: in a cell, or by a column's name.
_REJECTED = re.compile(r"reject(ed)?|declined|denied|incorrect|wrong", re.IGNORECASE)
_VERDICT_COLUMN = re.compile(r"(is_)?(accept(ed)?|approved|confirmed|correct|answer)")
# A column of verdicts has few different words among its first cells.
_FIRST_CELLS = 50
_MOST_VERDICTS = 6
_ONLY_TRUE_TAGS = (
    "Empty the tag in the rows that do not have it, remove rows that nobody judged, and take that "
    "column out"
)


class _CheckedCells(NamedTuple):
    values: NDArray[Any]  # With NaN where a label is unknown.
    is_good: Bools
    cure: str  # For the cells that are not good.


@attrs.frozen
class LabelReader:
    """Reads labels, as the user said that they are written."""

    separator: str | None
    ignores_missing: bool
    unknown_values: Sequence[str]
    usual_separator: str | None = None  # Used only if the labels turn out to be tags.

    def read(self, table: Table, columns: Sequence[int]) -> Matrix:
        """Tags come as a sparse matrix, and columns of 0 and 1 as a dense one."""
        if len(columns) == 1 and (self.separator or holds_tags(table, columns[0])):
            return self._read_tags(table, columns[0])
        if self.separator:
            raise ValueError(f"{option('label_separator')} needs one column of labels.")
        return Matrix(self._read_columns(table, columns), table.named(columns))

    def _read_tags(self, table: Table, column: int) -> Matrix:
        table = self.with_nulls_emptied(table, column)
        tags = read_true_tags(table, column, self.separator or self.usual_separator)
        refuse_rejected(table, [column], tags.values.sum(axis=1) > 0, tags)
        return tags

    def _read_columns(self, table: Table, columns: Sequence[int]) -> NDArray[Any]:
        if all(map(table.is_plainly_binary, columns)) and not self.unknown_values:
            return np.array([table.arrays[column] for column in columns], dtype=np.int8).T

        unknown_words = {folded(value) for value in self.unknown_values}
        for column in columns:
            refuse_words(table, column, unknown_words)

        cells = self._checked(table.numbers(columns, True, unknown_words))
        cure = cells.cure
        if len(columns) == 1 and np.nanmax(cells.values, initial=0) > 1:
            cure = f"If it is the number of a tag, pass {option('label_separator')}"
        table.require(columns, cells.is_good, f"is not a label, which is 0 or 1. {cure}")
        return cells.values

    def of_matrix(self, table: Table, labels: Matrix) -> Matrix:
        """The labels of a format that keeps them apart from its columns, once checked."""
        given = labels.values
        if labels.is_sparse:
            if np.isin(given.data, [0, 1]).all():
                return labels
            given = given.toarray()

        cells = self._checked(given.astype(np.float64))
        if cells.is_good.all():
            return Matrix(cells.values, labels.names)

        row, column = np.argwhere(~cells.is_good)[0].tolist()
        name = labels.column_names[column]
        if np.isnan(given[row, column]):
            n_missing = np.isnan(given[:, column]).sum()
            raise ValueError(
                f"{table.path}: the label {name!r} is missing in {n_missing} rows, first in row "
                f"{row + 1}. {cells.cure}."
            )
        raise ValueError(
            f"{table.place(row)}, column {name!r}: {given[row, column]} is not a label, which is "
            f"0 or 1. {cells.cure}."
        )

    def _checked(self, values: Floats) -> _CheckedCells:
        is_good = (values == 0) | (values == 1)
        if is_good.all():
            return _CheckedCells(values.astype(np.int8), is_good, "")

        if self.ignores_missing:
            values[np.isin(values, self._marks_of_unknown(values))] = np.nan
            is_good |= np.isnan(values)
        return _CheckedCells(values, is_good, self._cure(values))

    def _cure(self, values: Floats) -> str:
        """For the values that are neither 0 nor 1."""
        if ((values > 0) & (values < 1)).any():
            return _SHARES

        for_unknown = _cure_for_unknown()
        if self.ignores_missing:
            for_unknown = f"If it marks a label as unknown, say so with {option('unknown_values')}"
        elif _is_mostly_minus_one(values):
            for_unknown += f" and {option('unknown_values', [-1])}"
        if (values == -1).any():
            for_no = "If -1 means no, write 0 in its place"
            if (values == 0).any():
                for_no += ", after emptying any cell whose 0 means unsure"
            return f"{for_no}. {for_unknown}"

        codes = np.unique(values[~np.isnan(values)])
        if len(codes) == 2 and codes[-1] > 1:
            return WRITE_1_AND_0
        return for_unknown

    def _marks_of_unknown(self, values: Floats) -> Sequence[float]:
        if self.unknown_values:
            return [float(value) for value in self.unknown_values if is_number(value)]
        if (values == 0).any() and not _is_mostly_minus_one(values):
            return _USUAL_MARKS_OF_UNKNOWN
        return ()

    def is_null(self, table: Table, column: int) -> Bools:
        """For each line of a column of tags, whether nobody has labelled it."""
        codes, distinct_cells = table.factorize(column)
        marks = {"null", "?", *map(folded, self.unknown_values)}
        if "[]" in distinct_cells:
            marks |= {"", "none", "nan"}  # As pandas writes null to CSV.
        is_marked = np.array([cell.lower() in marks for cell in distinct_cells])
        return np.asarray(is_marked[codes] | table.nulls.get(table.names[column], False))

    def with_nulls_emptied(self, table: Table, column: int) -> Table:
        """With an empty cell of tags in each line that nobody has labelled."""
        is_null = self.is_null(table, column)
        if not is_null.any():
            return table
        arrays = list(table.arrays)
        arrays[column] = np.where(is_null, "", table.cells(column))
        return attrs.evolve(table, frame=frame_of(table.names, arrays))

    def unlabelled(self, table: Table, column: int, row_of_line: Ints, used_rows: Ints) -> Bools:
        """Which rows nobody has labelled, with one more False for the row -1.

        They are refused if they are among `used_rows`, unless unknown labels are allowed.
        """
        null_lines = np.flatnonzero(self.is_null(table, column))
        null_rows = row_of_line[null_lines]
        used_lines = null_lines[np.isin(null_rows, used_rows)]
        if len(used_lines) and not self.ignores_missing:
            raise GuaranteeError(
                f"{table.place(used_lines[0])}, column {table.names[column]!r} is null, as for a "
                f"row that nobody has labelled yet ({len(used_lines):,} in all). Reading that as "
                f"no label would hide its misses. {_cure_for_unknown()}. For a row that has no "
                "label, write []."
            )
        return np.bincount(null_rows, minlength=len(row_of_line) + 1) > 0


def _cure_for_unknown() -> str:
    return f"For labels that are unknown, pass {option('missing_labels', 'ignore')}"


def _is_mostly_minus_one(values: Floats) -> bool:
    """Whether -1 is commoner than 0. It may then well mean no, and 0 unsure."""
    return bool((values == -1).sum() > (values == 0).sum())


def refuse_words(table: Table, column: int, unknown_words: Collection[str] = ()) -> None:
    """Refuse a label's column if it has a word that says neither yes, no nor unknown."""
    if table.is_numeric(column):
        return
    cells = [cell for cell in table.distinct(column) if folded(cell) not in NO_NUMBER]
    cells = sorted(cell for cell in cells if folded(cell) not in unknown_words)
    words = [cell for cell in cells if folded(cell) not in TRUTH_VALUES and not is_number(cell)]
    if not words:
        return

    row = int(np.isin(table.cells(column), words).argmax())
    answers = {TRUTH_VALUES.get(plainly(cell)) for cell in cells}
    if answers >= {0, 1} and TICKS.isdisjoint(map(folded, words)):
        as_unknown = option("unknown_values", [table.texts(column)[row]])
        cure = f"If it means unknown, pass {option('missing_labels', 'ignore')} and {as_unknown}"
    else:
        cure = f"The column says {quoted_names(cells)}. {WRITE_1_AND_0}"
    raise table.cell_error(row, column, f"is not a label, which is 0 or 1. {cure}")


def refuse_one_tag(table: Table, labels: Matrix) -> None:
    """Refuse a column in which every row has the same single tag."""
    Y = labels.values
    if labels.is_sparse and Y.shape[1] == 1 and Y.nnz == len(table) > 1:
        raise ValueError(
            f"{table.path}: every row has the one tag {labels.column_names[0]!r}, so there is "
            f"nothing to predict. Another column may say whether it is true. {_ONLY_TRUE_TAGS}."
        )


def refuse_rejected(
    table: Table, label_columns: Collection[int], is_tagged: Bools, tags: Matrix
) -> None:
    """Refuse tags that a line only proposes, and that another of its columns rejects."""
    other_columns = set(range(len(table.names))).difference(label_columns)
    for column in sorted(other_columns):
        rejections = _rejections(table, column)
        if not rejections:
            continue
        beside_tags = rejections.intersection(table.cells(column)[is_tagged])
        if beside_tags:
            refuse_one_tag(table, tags)
            raise GuaranteeError(
                f"{table.path}: the column {table.names[column]!r} says {min(beside_tags)!r} in "
                f"some rows, whose tags would count as true. {_ONLY_TRUE_TAGS}. If that column is "
                f"about something else, pass {option('ignore_columns', [table.names[column]])}."
            )


def _rejections(table: Table, column: int) -> set[str]:
    """The cells with which this column would reject a tag."""
    if _VERDICT_COLUMN.fullmatch(loosely(table.names[column])) and table.is_binary(column):
        return {cell for cell in table.distinct(column) if TRUTH_VALUES.get(plainly(cell)) == 0}
    if (
        table.is_numeric(column)
        or len(set(table.first_texts(column, _FIRST_CELLS))) > _MOST_VERDICTS
    ):
        return set()
    return set(filter(_REJECTED.fullmatch, table.distinct(column)))


def ancestors(names: Sequence[str], hierarchy: ParentsOf | None) -> set[str]:
    """Every label that lies above one of these."""
    if not hierarchy:
        return set()
    ancestry = Ancestry.of(hierarchy(names), names)
    return set(compress(ancestry.names, ancestry.is_parent))


def closed(labels: Matrix, given: Sequence[str], hierarchy: ParentsOf) -> Matrix:
    """With a parent true wherever a child is. The columns are `given`, and then their ancestors."""
    ancestry = Ancestry.of(hierarchy(given), given)
    n_rows = labels.values.shape[0]
    Y, is_unknown = ancestry.truth(
        labels.values, n_rows, "ignore", labels.is_sparse, labels.column_names
    )
    if is_unknown is not None:
        Y = np.where(is_unknown, np.nan, Y)
    return Matrix(Y, list(ancestry.names))


def with_ancestors(labels: Matrix, hierarchy: ParentsOf | None) -> Matrix:
    """The labels, spelt as in the hierarchy, and then their ancestors.

    Without that spelling, "Cat" and "true_cat" would have no parent.
    """
    if not hierarchy:
        return labels
    known = list(hierarchy(labels.column_names))
    header = Header(known)

    def n_known(names: list[str]) -> int:
        return sum(header.find(name) is not None for name in names)

    def respelt(name: str) -> str:
        position = header.find(name)
        return name if position is None else known[position]

    names = max(stems(labels.column_names), key=n_known)
    respelt_names = list(map(respelt, names))
    if len(set(respelt_names)) == len(names):
        names = respelt_names
    return closed(Matrix(labels.values, names), names, hierarchy)


def uncovered(
    labels: Sequence[str], model_labels: Sequence[str], hierarchy: ParentsOf | None
) -> list[str]:
    """Of true `labels` that a model lacks, those whose misses nothing would count.

    A label that lies below one of the model's most specific labels counts for that one.
    """
    if not hierarchy:
        return list(labels)
    leaves = set(model_labels) - ancestors(model_labels, hierarchy)
    return [label for label in labels if leaves.isdisjoint(ancestors([label], hierarchy))]
