"""Labels that are written as tags, several to a cell."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy import sparse

from labelsure._data.pairing import loosely, quoted_names
from labelsure._data.words import MISSING, TRUTH_VALUES
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn
from labelsure.datasets._cells import is_number
from labelsure.datasets._table import Matrix, SheetError, Table, as_written

# The names that people give to a column of tags.
TAG_COLUMN = re.compile(
    r"(.*_)?(label|tag|genre|categor(y|ie)|class(e)?|finding|topic|code|term)s?(_names?|_ids?)?"
)

_BRACKETED = re.compile(r"\[.*\]|\(.*\)|\{.*\}", re.DOTALL)
# Brackets that are empty, or begin with a quote or a bracket, cannot be part of a tag's name.
_SURELY_A_LIST = re.compile(r"""\[\]|[\[{]\s*["'\[{].*[\]}]""", re.DOTALL)
_OBJECT_WITH_ONE_LIST = re.compile(r"""\{\s*["'][^"']+["']\s*:\s*(\[[^\[\]]*\])\s*\}""")
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*("[^"]*"|'[^']*')\s*:""")
_FIELD_NAME = re.compile(r"""[{,]\s*["']([^"']+)["']\s*:""")
_ITEM = re.compile(r"""(?:np\.\w+\()?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,|'"][^,|]*)\)?""")
_IN_ANGLE_BRACKETS = re.compile(r"(<[^<>]+>)+")  # As Stack Exchange writes <python><numpy>.

_SEPARATORS = "|;,\n"
_POSSIBLE_SEPARATORS = "/+&:"  # These also occur within names.
_SPREADSHEET_ERRORS = {
    "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
}  # fmt: skip

# A column is free text if it gives so many tags, and each occurs so seldom on average.
_FEWEST_TAGS_TO_DOUBT = 200
_FEWEST_ROWS_PER_TAG = 1.2


class _BadCellError(ValueError):
    """A cell whose tags cannot be told. The caller knows where it stands in its file."""

    def __init__(self, cell: str, fault: str) -> None:
        super().__init__(fault)
        self.cell = cell


def holds_tags(table: Table, column: int) -> bool:
    """Whether it holds tags. A column of plain numbers, or mostly of yes and no, is one label."""
    cells = [cell for cell in table.distinct(column) if cell.lower() not in MISSING]
    if all(is_number(cell) and "," not in cell for cell in cells):
        return False
    has_decimal_commas = all(re.fullmatch(r"-?[01](,\d+)?", cell) for cell in cells)
    if has_decimal_commas:
        return False
    if any(re.search(r"[,|;\[]", cell) for cell in cells):
        return True

    filled = [cell.lower() for cell in table.first_texts(column) if cell]
    n_yes_or_no = sum(cell in TRUTH_VALUES for cell in filled)
    return n_yes_or_no < len(filled) / 2


def read_true_tags(table: Table, column: int, separator: str | None) -> Matrix:
    """`read_tags`, with the doubts that matter only if the column is the truth."""
    refuse_errors(table, column)
    tags = read_tags(table, column, separator)

    cells = table.texts(column)
    if "NA" in cells:
        row = cells.index("NA")
        if not tags.values[[row]].nnz:
            doubt = (
                'is read as no label. If it is a tag, write it as ["NA"]. If not, empty the cell'
            )
            warn(str(table.cell_error(row, column, doubt)), LabelsureWarning)
    return tags


def refuse_errors(table: Table, column: int) -> None:
    """A spreadsheet's error is no tag, and does not say that the row has none."""
    first_error = table.errors.get(column)
    if first_error is None:
        errors = _SPREADSHEET_ERRORS & table.distinct(column)
        if not errors:
            return
        cells = table.texts(column)
        row = min(map(cells.index, errors))
        first_error = SheetError(row, cells[row])

    raise ValueError(
        f"{table.place(first_error.row)}, column {table.names[column]!r} holds "
        f"{first_error.description}. Open the file in a spreadsheet program, correct any errors, "
        "and save it there."
    )


def read_tags(table: Table, column: int, separator: str | None) -> Matrix:
    """A sparse column of 0 and 1 for each tag in a column."""
    codes, distinct_cells = table.factorize(column)
    tags = indicator(split_cells(table, column, distinct_cells, separator))
    Y = tags.values[codes]

    n_tags = Y.shape[1]
    if not n_tags:
        raise ValueError(f"{table.path}: the column {table.names[column]!r} holds no tag.")
    are_many = n_tags > max(_FEWEST_TAGS_TO_DOUBT, len(table) / 2)
    if are_many and Y.nnz < _FEWEST_ROWS_PER_TAG * n_tags:
        raise ValueError(
            f"{table.path}: the column {table.names[column]!r} gives {n_tags:,} labels for "
            f"{len(table):,} rows, and nearly all occur once. Free text or identifiers cannot be "
            "labels: name another column."
        )
    return Matrix(Y, tags.names)


def split_cells(
    table: Table, column: int, cells: Sequence[str], separator: str | None
) -> list[list[str]]:
    """The tags in these cells of a column. It refuses where they could be parted in two ways."""
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    try:
        if filled and all(map(_BRACKETED.fullmatch, filled)):
            tags_of_cell = {cell: _list_items(cell) for cell in filled}
        elif filled and all(map(_IN_ANGLE_BRACKETS.fullmatch, filled)):
            tags_of_cell = {cell: re.findall(r"<([^<>]+)>", cell) for cell in cells}
        else:
            tags_of_cell = _separated(cells, filled, separator)
    except _BadCellError as error:
        row = table.texts(column).index(error.cell)
        raise table.cell_error(row, column, error) from None
    return [_tidied(tags_of_cell.get(cell, [])) for cell in cells]


def _tidied(tags: list[str]) -> list[str]:
    return [tag for tag in map(str.strip, tags) if tag.lower() not in ("", "nan")]


def _separated(
    cells: Sequence[str], filled: list[str], separator: str | None
) -> dict[str, list[str]]:
    """The tags of each cell that has any, in a column where a separator parts them."""
    lists = {cell: _list_items(cell) for cell in filled if _SURELY_A_LIST.fullmatch(cell)}
    plain_cells = [cell for cell in filled if cell not in lists]
    separator = separator or _find_separator(plain_cells)
    tags_of_cell = {cell: cell.split(separator) for cell in plain_cells}

    # NA is a tag, and no missing value, if another cell has it beside a tag.
    all_tags = set(map(str.strip, chain.from_iterable(tags_of_cell.values())))
    for cell in all_tags.intersection(cells):
        tags_of_cell[cell] = cell.split(separator)
    return tags_of_cell | lists


def _find_separator(cells: list[str]) -> str:
    all_text = "".join(cells)
    separators = [mark for mark in _SEPARATORS if mark in all_text]
    if len(separators) == 1:
        return separators[0]

    if separators:
        doubtful = separators[1]
    elif " " in all_text:
        doubtful = " "
    else:
        doubtful = _mark_between_tags(cells)
    if not doubtful:
        return "|"  # No cell has more than one tag.
    raise _BadCellError(
        next(cell for cell in cells if doubtful in cell),
        f"may be one tag, or several separated by {doubtful!r}. Name the separator with "
        + option("label_separator"),
    )


def _mark_between_tags(cells: list[str]) -> str:
    """A mark such as "/", if some cell has it beside what another cell has alone. Or else ""."""
    whole_cells = set(cells)
    for mark in _POSSIBLE_SEPARATORS:
        for cell in cells:
            if mark in cell and not whole_cells.isdisjoint(cell.split(mark)):
                return mark
    return ""


def _list_items(cell: str) -> list[str]:
    """The items of a list, as JSON, Python, NumPy or a database prints it."""
    wrapped = _OBJECT_WITH_ONE_LIST.fullmatch(cell)
    listed = wrapped[1] if wrapped else cell
    if _NESTED.match(listed):
        fields = list(dict.fromkeys(_FIELD_NAME.findall(cell)))
        fault = "holds lists in a list"
        if fields:
            fault = f"holds records with the fields {quoted_names(fields)}"
        raise _BadCellError(cell, f'{fault}. Keep only the name of each tag, as in ["cat", "dog"]')

    inside = listed[1:-1]
    if not re.search("[,'\"|]", listed) and all(map(is_number, inside.split())):
        return inside.split()  # NumPy prints numbers with only spaces between them.
    try:
        return list(map(as_written, json.loads(listed)))
    except ValueError:
        return list(map(_unquoted, _ITEM.findall(inside)))


def _unquoted(item: str) -> str:
    return str(ast.literal_eval(item)) if item[0] in "'\"" else item


def indicator(rows: Sequence[Sequence[str]], declared: Sequence[str] = ()) -> Matrix:
    """A sparse column per tag, in order of name. Spellings of one tag count as the commonest.

    The tags in `declared` get a column even if no row has them.
    """
    counts = Counter(chain(declared, *rows))
    rarest_first = sorted(counts, key=lambda tag: (counts[tag], -len(tag), tag))
    name_of_key = {_key(tag): tag for tag in rarest_first}
    keys = sorted(name_of_key, key=_numbers_first)
    column_of_key = {key: column for column, key in enumerate(keys)}
    column_of_tag = {tag: column_of_key[_key(tag)] for tag in counts}

    columns_of_rows = [sorted(set(map(column_of_tag.__getitem__, row))) for row in rows]
    row_ends = np.cumsum([0, *map(len, columns_of_rows)])
    columns = np.fromiter(chain.from_iterable(columns_of_rows), dtype=np.int64)
    ones = np.ones(len(columns), dtype=np.int8)
    Y = sparse.csr_array((ones, columns, row_ends), shape=(len(rows), len(keys)))
    return Matrix(Y, [name_of_key[key] for key in keys])


def _key(tag: str) -> str:
    """What all spellings of a tag have in common."""
    return loosely(tag.removesuffix(".") or tag)


def _numbers_first(key: str) -> tuple[float, str]:
    return (int(key) if key.isdecimal() else np.inf), key
