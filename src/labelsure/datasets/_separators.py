"""Finding the character that parts the cells of a CSV file.

Any of the others may stand inside a name or a cell, with or without quotes. So each is tried on
the file's first lines, and the one that gives the most regular table is taken.
"""

import csv
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import attrs

from labelsure._data.words import TRUTH_VALUES
from labelsure.datasets._cells import is_number
from labelsure.datasets._sheet import Record, filled_records, filled_width, first_full_row

# Where two fit a file equally well, the earlier is taken: it is the rarer inside a cell.
SEPARATORS = "\t;,|"
_ANY_SEPARATOR = re.compile(f"[{SEPARATORS}]")
# A faulty row must not hide the separator, for it is to be refused by its line.
_LEAST_REGULAR_SHARE = 0.5
_LEAST_REGULAR_SHARE_BELOW_A_TITLE = 0.9
_INSPECTED = 10  # So many cells of so many rows tell as much as thousands would.


@attrs.frozen(slots=False)
class Split:
    """A file's first lines, as one separator parts them."""

    separator: str
    records: list[Record]
    header: Record

    @classmethod
    def of(cls, lines: Sequence[str], separator: str) -> "Split":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        records = filled_records(Record(reader.line_num, cells) for cells in reader)
        return cls(separator, records, first_full_row(records))

    @cached_property
    def rows(self) -> list[list[str]]:
        return [record.cells for record in self.records if record.line > self.header.line]

    @cached_property
    def regular_share(self) -> float:
        """The share of rows that are as wide as the header."""
        if not self.rows:
            return 1.0
        n_names = filled_width(self.header.cells)
        n_regular = sum(filled_width(row) <= n_names <= len(row) for row in self.rows)
        return n_regular / len(self.rows)


class _ShapeFaults(NamedTuple):
    """The signs of a wrong separator in the table's shape, the surest first. Less is better."""

    has_wrong_width: bool
    is_mostly_irregular: bool
    header_line: int
    irregular_share: float

    @classmethod
    def of(cls, split: Split, names: Sequence[str] | None) -> "_ShapeFaults":
        width = len(split.header.cells)
        return cls(
            has_wrong_width=width != len(names) if names else width == 1,
            is_mostly_irregular=split.regular_share < _LEAST_REGULAR_SHARE,
            header_line=split.header.line,
            irregular_share=1 - split.regular_share,
        )


class _CellFaults(NamedTuple):
    """The signs of a wrong separator in the cells, the surest first. Less is better."""

    cuts_a_quoted_name: bool
    unparted_share: float  # Of texts that still hold a separator.
    text_share: float  # Of cells that are neither a number nor yes or no.
    preference: int

    @classmethod
    def of(cls, split: Split) -> "_CellFaults":
        cells = list(chain.from_iterable(row[:_INSPECTED] for row in split.rows[:_INSPECTED]))
        texts = [cell for cell in cells if not is_number(cell) and cell.lower() not in TRUTH_VALUES]
        unparted = list(filter(_ANY_SEPARATOR.search, texts))
        n_cells = max(len(cells), 1)
        return cls(
            cuts_a_quoted_name=any(name.count('"') % 2 for name in split.header.cells),
            unparted_share=len(unparted) / n_cells,
            text_share=len(texts) / n_cells,
            preference=SEPARATORS.index(split.separator),
        )


def best_split(lines: Sequence[str], separators: str, names: Sequence[str] | None) -> Split:
    """By the likeliest of `separators`. `names` are the columns, if the user gave them."""
    # A separator that the lines lack gives one column, and one such split is enough.
    text = "".join(lines)
    absent = [separator for separator in separators if separator not in text]
    splits = {}
    for separator in separators:
        if separator == "," or separator not in absent[1:]:
            splits[separator] = Split.of(lines, separator)
    best = min(
        splits.values(), key=lambda split: (_ShapeFaults.of(split, names), _CellFaults.of(split))
    )

    # A file of one column has no separator, so any that stands in its cells would win.
    by_comma = splits.get(",")
    if names is None and by_comma and _is_one_column(by_comma) and _is_doubtful_table(best):
        return by_comma
    return best


def _is_one_column(split: Split) -> bool:
    return all(len(record.cells) == 1 for record in split.records)


def _is_doubtful_table(split: Split) -> bool:
    """Whether its several columns may come from parting the cells of one."""
    if len(split.header.cells) == 1:
        return False
    if split.header is split.records[0]:
        return split.regular_share < _LEAST_REGULAR_SHARE
    # What seems a title may be the name of a column of tags, and the header its first row.
    names_recur = set(split.header.cells) <= set(chain.from_iterable(split.rows))
    return names_recur or split.regular_share < _LEAST_REGULAR_SHARE_BELOW_A_TITLE
