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

WORDS = {1: "present", 0: "absent", -1: "undecided", -2: "neither"}
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
# What a spreadsheet would run as a formula, or rewrite as a number, date or truth value.
_NOT_KEPT_AS_TEXT = re.compile(
    r"""\s*[=+\-@'\uff1d\uff0b\uff0d\uff20].* | [\t\r].*
    | (?!(0|[1-9]\d{0,10})$) [\d.,$(] [\d\s.,:/%()+\-e]* ([ap]m)?
    | (\d+[\s/-]?)? (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* [\s/-]?\d+
    | \d+[\s/-]? (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* | true | false""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


@attrs.frozen(eq=False)
class TableForm:
    """For an (n, d) table of 0 and 1, unless a subclass says otherwise."""

    label_names: tuple[str, ...]
    takes_new_labels: bool = False  # It treats labels alike, even those that it has never met.
    needs_whole_file: bool = False  # A row's answer depends on the rest of its batch.

    def split(self, answer: Any) -> tuple[Cells, dict[str, Data]]:
        """The cells, which the methods after `frame` take, and any other columns of the answer."""
        return answer, {}

    def frame(
        self, answer: Any, index: Data = None, **extras: Callable[[int], Data]
    ) -> pd.DataFrame:
        """A line per row: under each label its value or, if that would be huge, as in JSON.

        Each of `extras` makes a further column, given the number of rows.
        """
        cells, facts = self.split(answer)
        is_dense = isinstance(cells, np.ndarray)
        frame = pd.DataFrame(cells if is_dense else list(self.records(cells)), index)
        names = self.label_names if is_dense else tuple(frame)
        facts |= {name: make(len(frame)) for name, make in extras.items()}
        # Names come last, since pandas takes longer to add one than we take to answer a row.
        for place, values in enumerate(facts.values(), len(names)):
            frame.insert(place, place, values)
        frame.columns = _columns(names, *facts).view()
        return frame

    def header(self, cells: Cells) -> list[str]:
        return ["label"] if sparse.issparse(cells) else list(self.label_names)

    def text(self, cells: Cells, keys: Sequence[str]) -> Iterator[str]:
        """The lines as CSV, each after its row's key."""
        for key, lines in zip(keys, self.lines(cells), strict=True):
            yield "".join(f"{key},{line}\r\n" for line in lines)

    def line_frame(self, cells: Cells, n_rows: int) -> pd.DataFrame:
        """The lines of `text` as values, indexed by the position of the row that each answers."""
        text = "".join(self.text(cells, list(map(str, range(n_rows)))))
        names_labels = sparse.issparse(cells)
        lines = pd.read_csv(
            io.StringIO(text),
            header=None,
            index_col=0,
            dtype={1: "string"} if names_labels else None,
            keep_default_na=False,
            na_values=[""],
            dtype_backend="numpy_nullable",
        )
        if names_labels:
            lines[1] = lines[1].str.removeprefix("'")  # This undoes `guarded`.
        return lines

    def lines(self, cells: Cells) -> Iterator[list[str]]:
        """For each row, its lines of CSV: if it is sparse, one per label."""
        if not sparse.issparse(cells):
            return ([",".join(map(str, row))] for row in cells.tolist())
        return (list(map(as_text, row)) or [""] for row in self.named_cells(cells))

    def records(self, cells: Cells) -> Iterator[dict[str, object]]:
        """For each row, its JSON object."""
        return ({"labels": list(row)} for row in self.named_cells(cells))

    def named_cells(self, cells: Cells) -> Iterator[dict[str, int]]:
        """For each row, its values other than 0."""
        cells = as_sparse(cells)
        names, values = [self.label_names[j] for j in cells.indices.tolist()], cells.data.tolist()
        for start, end in pairwise(cells.indptr.tolist()):
            yield dict(zip(names[start:end], values[start:end], strict=True))


class SelectionTable(TableForm):
    def split(self, answer: Any) -> tuple[Cells, dict[str, Data]]:
        return answer.labels, {"selected": answer.selected, "doubt": answer.doubts}


@attrs.frozen(eq=False)
class VerdictTable(TableForm):
    """Verdicts in words. A sparse answer does not list its absent labels."""

    split_undecided: bool = False

    def header(self, cells: Cells) -> list[str]:
        return ["label", "verdict"] if sparse.issparse(cells) else list(self.label_names)

    def lines(self, cells: Cells) -> Iterator[list[str]]:
        if not sparse.issparse(cells):
            return ([",".join([WORDS[v] for v in row])] for row in cells.tolist())
        rows = self.named_cells(cells)
        return ([f"{as_text(k)},{WORDS[v]}" for k, v in row.items()] or [","] for row in rows)

    def records(self, cells: Cells) -> Iterator[dict[str, object]]:
        shown = [1, *[0] * (not sparse.issparse(cells)), -1, *[-2] * self.split_undecided]
        for row in self.named_cells(cells):
            names = row if sparse.issparse(cells) else self.label_names
            yield {WORDS[v]: [name for name in names if row.get(name, 0) == v] for v in shown}


def own_column(name: str, label_names: Collection[str]) -> str:
    """The name of a column that we add, which gives way to a label's."""
    return own_column(f"row_{name}", label_names) if name in label_names else name


@lru_cache(32)
def _columns(names: tuple[str, ...], *added: str) -> pd.Index:
    return pd.Index([*names, *(own_column(name, names) for name in added)])


def quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def guarded(cell: str) -> str:
    """With an apostrophe first, if a spreadsheet would not keep it as text."""
    return f"'{cell}" if _NOT_KEPT_AS_TEXT.fullmatch(cell) else cell


def as_text(cell: str) -> str:
    """A user's own text, ready to write."""
    return quoted(guarded(cell))
