"""How a kind of answer is written: as a data frame, as JSON, and as CSV for a spreadsheet."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._tables.cells import as_sparse
from labelsure._tables.shapes import Cells, Data

PRESENT = 1
ABSENT = 0
UNDECIDED = -1
NEITHER = -2
WORDS = {PRESENT: "present", ABSENT: "absent", UNDECIDED: "undecided", NEITHER: "neither"}

_NEEDS_QUOTES = re.compile(r'[",\r\n]')
# What a spreadsheet would not keep as it is written.
_NOT_KEPT_AS_TEXT = re.compile(
    r"""
    # A formula, also by the full-width forms of its signs.
      \s*[=+\-@'\uff1d\uff0b\uff0d\uff20].* | [\t\r].*
    # A number, time or date in digits. A short whole number comes back unchanged.
    | (?!(0|[1-9]\d{0,10})$) [\d.,$(] [\d\s.,:/%()+\-e]* ([ap]m)?
    # A date with the name of its month.
    | (\d+[\s/-]?)? (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* [\s/-]?\d+
    | \d+[\s/-]? (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*
    | true | false
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


@attrs.frozen(eq=False)
class TableForm:
    """For an (n, d) table of 0 and 1, unless a subclass says otherwise.

    A dense table is written with a column per label. A sparse one may have very many labels, so it
    is written with a line for each label that a row has.
    """

    label_names: tuple[str, ...]
    takes_new_labels: bool = False  # It treats labels alike, even those that it has never met.
    needs_whole_file: bool = False  # A row's answer depends on the rest of its batch.

    def split(self, answer: Any) -> tuple[Cells, dict[str, Data]]:
        """The cells, which the methods after `frame` take, and any other columns of the answer."""
        return answer, {}

    def frame(
        self, answer: Any, index: pd.Index | None = None, **extras: Callable[[int], Data]
    ) -> pd.DataFrame:
        """A line per row: under each label its value or, if that would be huge, as in JSON.

        Each of `extras` makes a further column, given the number of rows.
        """
        cells, columns = self.split(answer)
        if isinstance(cells, np.ndarray):
            frame = pd.DataFrame(cells, index)
            cell_names = self.label_names
        else:
            frame = pd.DataFrame(list(self.records(cells)), index)
            cell_names = tuple(frame.columns)
        for name, make_column in extras.items():
            columns[name] = make_column(len(frame))

        # Names come last, since pandas takes longer to add one than we take to answer a row.
        for position, values in enumerate(columns.values(), start=len(cell_names)):
            frame.insert(position, position, values)
        frame.columns = _column_index(cell_names, *columns).view()
        return frame

    def header(self, cells: Cells) -> list[str]:
        if sparse.issparse(cells):
            return ["label"]
        return list(self.label_names)

    def text(self, cells: Cells, keys: Sequence[str]) -> Iterator[str]:
        """The lines as CSV, each after its row's key."""
        for key, lines in zip(keys, self.lines(cells), strict=True):
            yield "".join(f"{key},{line}\r\n" for line in lines)

    def line_frame(self, cells: Cells, n_rows: int) -> pd.DataFrame:
        """The lines of `text` as values, indexed by the position of the row that each answers."""
        positions = [str(row) for row in range(n_rows)]
        text = "".join(self.text(cells, positions))
        has_label_column = sparse.issparse(cells)
        label_column = 1
        lines = pd.read_csv(
            io.StringIO(text),
            header=None,
            index_col=0,
            dtype={label_column: "string"} if has_label_column else None,
            keep_default_na=False,
            na_values=[""],
            dtype_backend="numpy_nullable",
        )
        if has_label_column:  # This undoes `guarded`.
            lines[label_column] = lines[label_column].str.removeprefix("'")
        return lines

    def lines(self, cells: Cells) -> Iterator[list[str]]:
        """For each row, its lines of CSV. A row with no label still has one."""
        if sparse.issparse(cells):
            for row in self.named_cells(cells):
                yield [as_text(label) for label in row] or [""]
        else:
            for values in cells.tolist():
                yield [",".join(map(str, values))]

    def records(self, cells: Cells) -> Iterator[dict[str, object]]:
        """For each row, its JSON object."""
        for row in self.named_cells(cells):
            yield {"labels": list(row)}

    def named_cells(self, cells: Cells) -> Iterator[dict[str, int]]:
        """For each row, its values other than 0, by the name of their label."""
        cells = as_sparse(cells)
        names = [self.label_names[label] for label in cells.indices.tolist()]
        values = cells.data.tolist()
        for start, end in pairwise(cells.indptr.tolist()):
            yield dict(zip(names[start:end], values[start:end], strict=True))


class SelectionTable(TableForm):
    """Labels, with whether each row is selected and its doubt."""

    def split(self, answer: Any) -> tuple[Cells, dict[str, Data]]:
        return answer.labels, {"selected": answer.selected, "doubt": answer.doubts}


@attrs.frozen(eq=False)
class VerdictTable(TableForm):
    """Verdicts in words. A sparse answer does not list its absent labels."""

    split_undecided: bool = False

    def header(self, cells: Cells) -> list[str]:
        if sparse.issparse(cells):
            return ["label", "verdict"]
        return list(self.label_names)

    def lines(self, cells: Cells) -> Iterator[list[str]]:
        if sparse.issparse(cells):
            for row in self.named_cells(cells):
                lines = [f"{as_text(label)},{WORDS[verdict]}" for label, verdict in row.items()]
                yield lines or [","]
        else:
            for verdicts in cells.tolist():
                yield [",".join([WORDS[verdict] for verdict in verdicts])]

    def records(self, cells: Cells) -> Iterator[dict[str, object]]:
        lists_absent = not sparse.issparse(cells)
        verdicts = [PRESENT, UNDECIDED]
        if lists_absent:
            verdicts = [PRESENT, ABSENT, UNDECIDED]
        if self.split_undecided:
            verdicts.append(NEITHER)

        for row in self.named_cells(cells):
            labels = self.label_names if lists_absent else row
            record: dict[str, object] = {}
            for verdict in verdicts:
                record[WORDS[verdict]] = [
                    label for label in labels if row.get(label, ABSENT) == verdict
                ]
            yield record


def unused_name(name: str, taken: Collection[str]) -> str:
    """The name of a column that we add. It gives way to a label's, by the prefix "row_"."""
    while name in taken:
        name = f"row_{name}"
    return name


@lru_cache(maxsize=32)
def _column_index(cell_names: tuple[str, ...], *added_names: str) -> pd.Index:
    """It is cached, since making an index is a large part of the time to answer one row."""
    unused_names = [unused_name(name, cell_names) for name in added_names]
    return pd.Index([*cell_names, *unused_names])


def quoted(cell: str) -> str:
    """In quotes, if CSV needs them."""
    if not _NEEDS_QUOTES.search(cell):
        return cell
    escaped = cell.replace('"', '""')
    return f'"{escaped}"'


def guarded(cell: str) -> str:
    """With an apostrophe first, if a spreadsheet would not keep it as text."""
    if _NOT_KEPT_AS_TEXT.fullmatch(cell):
        return f"'{cell}"
    return cell


def as_text(cell: str) -> str:
    """A user's own text, ready to write."""
    return quoted(guarded(cell))
