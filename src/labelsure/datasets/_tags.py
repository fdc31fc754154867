"""Labels written as tags, several to a cell."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy import sparse

from labelsure._data.pairing import loosely, shown
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure.datasets._cells import MISSING, TRUTH_VALUES, is_number
from labelsure.datasets._table import Matrix, Table, as_written

_OPTION = "label_separator= (--label-separator)"
_LIST = re.compile(r"\[.*\]|\(.*\)|\{.*\}", re.DOTALL)
_SURELY_LIST = re.compile(r"""\[\]|[\[{]\s*["'\[{].*[\]}]""", re.DOTALL)
_FIELD = re.compile(r"""[{,]\s*["']([^"']+)["']\s*:""")
_ONE_FIELD = re.compile(r"""\{\s*["'][^"']+["']\s*:\s*(\[[^\[\]]*\])\s*\}""")
_ITEM = re.compile(r"""(?:np\.\w+\()?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,|'"][^,|]*)\)?""")
_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
_FEWEST_TAGS_TO_DOUBT = 200
TAG_COLUMN = re.compile(
    r"(.*_)?(label|tag|genre|categor(y|ie)|class(e)?|finding|topic|code|term)s?(_names?|_ids?)?"
)


def _items(cell: str) -> list[str]:
    """Of a list as JSON, Python, NumPy or a database prints it."""
    listed = whole[1] if (whole := _ONE_FIELD.fullmatch(cell)) else cell
    if re.match(r"""\[\s*[\[{]|\{\s*("[^"]*"|'[^']*')\s*:""", listed):
        fields = shown(list(dict.fromkeys(_FIELD.findall(cell))))
        fault = f"holds records with the fields {fields}" if fields else "holds lists in a list"
        raise ValueError(f'{fault}. Keep only the name of each tag, as in ["cat", "dog"]', cell)
    cell = listed
    if not re.search("[,'\"|]", cell) and all(map(is_number, cell[1:-1].split())):
        return cell[1:-1].split()
    try:
        return list(map(as_written, json.loads(cell)))
    except ValueError:
        items = _ITEM.findall(cell[1:-1])
        return [ast.literal_eval(item) if item[0] in "'\"" else item for item in items]


def split_cells(
    table: Table, column: int, cells: Sequence[str], separator: str | None
) -> list[list[str]]:
    """The tags in these cells of a column. It refuses where they could be parted in two ways."""
    try:
        return _split(cells, separator)
    except ValueError as error:
        fault, cell = error.args
        raise table.fault(table.texts(column).index(cell), column, fault) from None


def _split(cells: Sequence[str], separator: str | None) -> list[list[str]]:
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    if filled and all(map(_LIST.fullmatch, filled)):
        split = [_items(cell) if _LIST.fullmatch(cell) else [] for cell in cells]
    elif filled and all(re.fullmatch(r"(<[^<>]+>)+", cell) for cell in filled):
        split = [re.findall(r"<([^<>]+)>", cell) for cell in cells]
    else:
        lists = {cell: _items(cell) for cell in filter(_SURELY_LIST.fullmatch, filled)}
        plain = [cell for cell in filled if cell not in lists]
        separator = separator or _separator(plain)
        # NA is a tag, and no missing value, if another cell has it beside a tag.
        tags = {tag.strip() for cell in plain for tag in cell.split(separator)}
        parted = {c: c.split(separator) for c in cells if c in tags or c.lower() not in MISSING}
        split = [lists.get(cell, parted.get(cell, [])) for cell in cells]
    return [[t for t in map(str.strip, tags) if t.lower() not in ("", "nan")] for tags in split]


def _separator(cells: list[str]) -> str:
    everything, whole = "".join(cells), set(cells)
    found = [mark for mark in "|;,\n" if mark in everything]
    if len(found) == 1:
        return found[0]
    parted = (m for m in "/+&:" for cell in cells if m in cell and whole & set(cell.split(m)))
    doubtful = " " if " " in everything else next(parted, "")
    if mark := found[1] if found else doubtful:
        fault = (
            f"may be one tag, or several separated by {mark!r}. Name the separator with {_OPTION}"
        )
        raise ValueError(fault, next(cell for cell in cells if mark in cell))
    return "|"


def holds_tags(table: Table, column: int) -> bool:
    """A column of plain numbers, or of yes and no, is one label with bad cells."""
    cells = [cell for cell in table.distinct(column) if cell.lower() not in MISSING]
    is_decimal = all(re.fullmatch(r"-?[01](,\d+)?", cell) for cell in cells)
    if all(is_number(cell) and "," not in cell for cell in cells) or is_decimal:
        return False
    filled = [cell.lower() for cell in table.sample(column) if cell]
    is_listed = any(re.search(r"[,|;\[]", cell) for cell in cells)
    return is_listed or 2 * sum(cell in TRUTH_VALUES for cell in filled) < len(filled)


def read_true_tags(table: Table, column: int, separator: str | None) -> Matrix:
    """With the doubts that do not matter in a column that merely might hold tags."""
    refuse_errors(table, column)
    tags = read_tags(table, column, separator)
    if "NA" in table.texts(column) and not tags.values[[table.texts(column).index("NA")]].nnz:
        doubt = 'is read as no label. If it is a tag, write it as ["NA"]. If not, empty the cell'
        warn(str(table.fault(table.texts(column).index("NA"), column, doubt)), LabelsureWarning)
    return tags


def refuse_errors(table: Table, column: int) -> None:
    """A spreadsheet's error is no tag, and does not say that the row has none."""
    written = [(table.texts(column).index(e), e) for e in _ERRORS & table.distinct(column)]
    if found := table.errors.get(column) or min(written, default=None):
        raise ValueError(
            f"{table.place(found[0])}, column {table.names[column]!r} holds {found[1]}. Open the "
            "file in a spreadsheet program, correct any errors, and save it there."
        )


def read_tags(table: Table, column: int, separator: str | None) -> Matrix:
    codes, cells = table.coded(column)
    tags = indicator(split_cells(table, column, cells, separator))
    Y = tags.values[codes]
    if not Y.shape[1]:
        raise ValueError(f"{table.path}: the column {table.names[column]!r} holds no tag.")
    if Y.shape[1] > max(_FEWEST_TAGS_TO_DOUBT, len(table) / 2) and Y.nnz < 1.2 * Y.shape[1]:
        raise ValueError(
            f"{table.path}: the column {table.names[column]!r} gives {Y.shape[1]:,} labels for "
            f"{len(table):,} rows, and nearly all occur once. Free text or identifiers cannot be "
            "labels: name another column."
        )
    return Matrix(Y, tags.names)


def _key(tag: str) -> str:
    return loosely(tag.removesuffix(".") or tag)


def indicator(rows: Sequence[Sequence[str]], declared: Sequence[str] = ()) -> Matrix:
    """A sparse column per tag, in order of name. Spellings of one tag count as the commonest."""
    spellings = Counter(chain(declared, *rows))
    name_of = {
        _key(tag): tag for tag in sorted(spellings, key=lambda t: (spellings[t], -len(t), t))
    }
    keys = sorted(name_of, key=lambda key: (int(key) if key.isdecimal() else np.inf, key))
    position = {key: j for j, key in enumerate(keys)}
    column = {tag: position[_key(tag)] for tag in spellings}
    columns = [sorted({column[tag] for tag in row}) for row in rows]
    ends = np.cumsum([0, *map(len, columns)])
    parts = np.ones(ends[-1], dtype=np.int8), np.fromiter(chain(*columns), dtype=np.int64), ends
    return Matrix(sparse.csr_array(parts, shape=(len(rows), len(keys))), [name_of[k] for k in keys])
