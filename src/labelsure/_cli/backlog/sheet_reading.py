"""Reading the sheets that people give back. Only a line with a mark in `checked` counts."""

import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import pandas as pd

from labelsure import Backlog
from labelsure._cli.backlog.job_files import open_suggestions
from labelsure._cli.backlog.sheet_form import CHECKED, GUARD, ID, OTHER_SEPARATORS, SEPARATOR, TAGS
from labelsure._cli.backlog.sheet_identifiers import RowFinder
from labelsure._data.pairing import Header, quoted_names
from labelsure._data.words import NO_NUMBER, TRUTH_VALUES, folded, plainly
from labelsure.datasets._formats import read_table
from labelsure.datasets._table import Table
from labelsure.datasets._tags import refuse_errors
from labelsure.datasets._text import suffix_of

# Spreadsheets write an empty tick box as FALSE, in the language of their user.
_FALSE_IN_OTHER_LANGUAGES = {
    "falsch", "faux", "falso", "onwaar", "falskt", "falsk", "usann", "epätosi", "fałsz", "nepravda",
    "hamis", "yanliş", "ложь", "nein", "non", "nee", "nej",
}  # fmt: skip
_NO_MARK = (
    NO_NUMBER
    | _FALSE_IN_OTHER_LANGUAGES
    | {word for word, value in TRUTH_VALUES.items() if not value}
    | {"☐", "[ ]", "[]", "skip", "skipped", "todo", "to do", "later", "unsure", "unchecked"}
)
# Such as "not yet", "ok?" and a spreadsheet's "#REF!".
_DOUBT = re.compile(r"not?\b.*|.*\?.*|#.*!")
_PLAIN_MARKS = {"x", *TRUTH_VALUES}


class Line(NamedTuple):
    """`identifier` is spelt as the job has it, and `tags` is the cell as the person left it."""

    place: str
    identifier: str
    tags: str


class ReturnedSheets(NamedTuple):
    answers: pd.Series  # The tags of the checked rows, as `Backlog.record` takes them.
    n_checked: int
    n_unchecked: int
    edited: list[Line]  # The unchecked lines whose tags are not our suggestion.


def read_sheets(paths: Sequence[str], encoding: str, job: Backlog) -> ReturnedSheets:
    """A fault on any checked line is refused, with that line."""
    finder = RowFinder(job)
    labels = Header(job.label_names)
    suggestions = open_suggestions(job)

    tags_of_row: dict[int, set[str]] = {}
    place_of_row: dict[int, str] = {}
    unchecked_lines = []
    n_checked = 0
    n_lines = 0
    for path in paths:
        sheet = _Sheet.open(path, encoding, finder, labels)
        n_lines += len(sheet.table)
        for position in range(len(sheet.table)):
            if not sheet.is_checked(position):
                unchecked_lines += sheet.line_if_known(position)
                continue
            n_checked += 1
            line = sheet.line(position)
            row = finder.row_of_identifier[line.identifier]
            tags = sheet.tags(position)
            if tags_of_row.setdefault(row, tags) != tags:
                raise ValueError(
                    f"{line.place} gives the row {line.identifier!r} other tags than "
                    f"{place_of_row[row]} does. Keep one answer."
                )
            place_of_row[row] = line.place

    edited = []
    for line in unchecked_lines:
        row = finder.row_of_identifier[line.identifier]
        is_open = row in suggestions and row not in tags_of_row
        if is_open and set(_tags_in(line.tags, labels)) != suggestions[row]:
            edited.append(line)

    index = job.pile_.index[list(tags_of_row)]
    answers = pd.Series(list(map(sorted, tags_of_row.values())), index, dtype=object)
    return ReturnedSheets(answers, n_checked, n_lines - n_checked, edited)


@attrs.frozen
class _Sheet:
    """One file. Its methods take a line by its position in the table."""

    table: Table
    id_column: int
    tags_column: int
    checked_column: int
    id_cells: set[str]
    finder: RowFinder
    labels: Header

    @classmethod
    def open(cls, path: str, encoding: str, finder: RowFinder, labels: Header) -> "_Sheet":
        table = read_table(path, encoding, None, "labels", ID)
        lacking = [name for name in (ID, TAGS, CHECKED) if table.header.find(name) is None]
        if lacking:
            raise ValueError(
                f"{path} has no column {quoted_names(lacking)}. Its columns are "
                f"{quoted_names(table.names)}. Keep the header that the sheet was written with."
            )
        id_column, tags_column, checked_column = table.find([ID, TAGS, CHECKED])
        refuse_errors(table, tags_column)  # Such a cell is read as empty, which means no tag.
        id_cells = set(table.texts(id_column))
        return cls(table, id_column, tags_column, checked_column, id_cells, finder, labels)

    def is_checked(self, position: int) -> bool:
        cell = self.table.texts(self.checked_column)[position]
        mark = plainly(folded(cell).removeprefix(GUARD))
        if mark in _NO_MARK or _DOUBT.fullmatch(mark):
            return False
        # A comma that is typed into a CSV file pushes the unsure tags into this column.
        holds_tags = set(_tags_in(cell, self.labels)) <= set(self.labels.names)
        if holds_tags and mark not in _PLAIN_MARKS:
            fault = f"is a tag, and no mark. Put the tags in {TAGS!r}, and an x here"
            raise self.table.cell_error(position, self.checked_column, fault)
        return True

    def line(self, position: int) -> Line:
        cell = self.table.texts(self.id_column)[position]
        is_workbook = suffix_of(self.table.path) in (".xlsx", ".xlsm")
        is_text_cell = is_workbook and isinstance(self.table.arrays[self.id_column][position], str)
        try:
            identifier = self.finder.identifier(cell, self.id_cells, is_text_cell)
        except ValueError as fault:
            raise self.table.cell_error(position, self.id_column, fault) from None
        tags = self.table.texts(self.tags_column)[position]
        return Line(self.table.place(position), identifier, tags)

    def line_if_known(self, position: int) -> list[Line]:
        """An unchecked line need not be a row: it may be a note below the table."""
        try:
            return [self.line(position)]
        except ValueError:
            return []

    def tags(self, position: int) -> set[str]:
        tags = _tags_in(self.table.texts(self.tags_column)[position], self.labels)
        for tag in tags:
            if tag not in self.labels.names:
                fault = f"has the unknown tag {tag!r}. {_cure_for_tag(tag, self.labels.names)}"
                raise self.table.cell_error(position, self.tags_column, fault)
        return set(tags)


def _tags_in(cell: str, labels: Header) -> list[str]:
    """Each as the job spells it. One that the job lacks stays as it was typed."""
    tags = []
    for piece in cell.split(SEPARATOR):
        # A label's own name may hold a comma.
        is_one_tag = _label_named(piece, labels) is not None
        for typed in [piece] if is_one_tag else OTHER_SEPARATORS.split(piece):
            if typed.strip():
                tags.append(_label_named(typed, labels) or typed.strip())
    return tags


def _label_named(typed: str, labels: Header) -> str | None:
    typed = typed.strip()
    for spelling in (typed, typed.removeprefix(GUARD)):
        column = labels.find(spelling)
        if column is not None:
            return labels.names[column]
    return None


def _cure_for_tag(tag: str, labels: Sequence[str]) -> str:
    nearest = difflib.get_close_matches(tag, labels, n=1)
    if nearest:
        return f"The nearest valid one is {nearest[0]!r}"
    return (
        f"The valid ones are {quoted_names(labels)}. Put {SEPARATOR} between tags, and leave the "
        "cell empty for none"
    )
