"""Finding the column that identifies a row, and pairing the rows of two files by it."""

import re
from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelsure._data.pairing import loosely, quoted_names
from labelsure._data.words import folded
from labelsure._runtime.options import option
from labelsure._tables.shapes import Ints
from labelsure.datasets._cells import is_free_text, is_words
from labelsure.datasets._formats import has_pandas_index
from labelsure.datasets._table import Table

_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*%?|.*e-\d+")
_DECIMAL_WITH_ZEROS = re.compile(r"(?P<whole>-?\d+)[.,](?P<decimals>\d*?)0*")
_FIRST_CELLS = 20
# Respelling more identifiers than this, for each pair of columns, would take too long.
_MOST_TO_RESPELL = 100_000


class JoinColumns(NamedTuple):
    """The column by which each of two files is joined to the other, if it has one."""

    data: int | None
    truth: int | None


class _Match(IntEnum):
    """How well the cells of one column pair up with those of another."""

    NONE = 0
    NEAR_MISS = 1
    WITH_REPEATS = 2  # Each row is found, and the other column repeats some.
    EXACT = 3


def cure_of_several_columns() -> str:
    example = option("id_column", ["file", "start"])
    return f"If it takes several columns to identify a row, name them all, as in {example}"


def with_key(table: Table, key: str | None) -> Table:
    """With an identifier of several columns as one more column, in which 3.0 and 3 are alike."""
    parts = table.key_parts(key)
    if key is None or not parts:
        return table
    columns = []
    for part in parts:
        codes, distinct_cells = table.factorize(part)
        plain_cells = np.array(list(map(_without_last_zeros, distinct_cells)), dtype=object)
        columns.append(plain_cells[codes])
    joined = [" | ".join(row) for row in zip(*columns, strict=True)]
    return table.with_column(key, np.array(joined, dtype=object))


def _without_last_zeros(cell: str) -> str:
    number = _DECIMAL_WITH_ZEROS.fullmatch(cell)
    if not number:
        return cell
    return f"{number['whole']}.{number['decimals']}".rstrip(".")


def with_index(table: Table, other: Table) -> Table:
    """With the index that pandas would write to CSV, if the other file has it in another order."""
    if other.names[:1] != [""] or "" in table.names or not has_pandas_index(table.path):
        return table
    index = np.arange(len(table))
    if set(other.texts(0)) != set(map(str, index)):
        return table
    return table.with_column("", index, position=0)


def identifier_of(table: Table, name: str | None, taken: Collection[int] = ()) -> int | None:
    """The column `name`, or the format's own, or "id", or a first column that looks like one.

    The columns in `taken` are known to be something else.
    """
    if name is not None:
        return table.find([name])[0]
    if table.identifier is not None:
        return table.identifier
    for column in table.present(["id", "ids"]):
        is_a_label = len(table) > 2 and table.is_binary(column)
        if column not in taken and not is_a_label:
            return column

    if not table.names or 0 in taken or (table.matrix and table.form != "long"):
        return None
    return 0 if _first_column_identifies(table) else None


def _first_column_identifies(table: Table) -> bool:
    name = table.names[0]
    cells = table.first_texts(0)
    if not name:
        return any(cells)
    holds_names = is_words(cells) and not is_free_text(cells) and loosely(name) != "text"
    is_called_id = bool(re.search(r"[_ ]id$", name, re.IGNORECASE))
    return (holds_names or is_called_id) and len(set(table.texts(0))) == len(table)


def row_identifiers(table: Table, identifier: int | None, parts: list[int]) -> pd.Index:
    """The index that pandas would give the rows. `parts` are those of a composite identifier."""
    if parts:
        return pd.MultiIndex.from_arrays(list(map(table.cells, parts)), names=table.named(parts))
    if identifier is None:
        return pd.RangeIndex(len(table))
    return pd.Index(table.texts(identifier), dtype=object, name=table.names[identifier] or None)


def comparable(cells: list[str]) -> list[str]:
    """Without what a second program may have changed: 7 written as 7.0, or the letter case.

    Our own CSV files put an apostrophe before an identifier such as 007, so that goes too.
    """
    return [_without_point_zero(folded(cell).removeprefix("'")) for cell in cells]


def _without_point_zero(cell: str) -> str:
    if cell.endswith((".0", ",0")) and cell[:-2].isdecimal():
        return cell[:-2]
    return cell


def join_columns(data: Table, truth: Table, name: str | None) -> JoinColumns:
    """Each file's column of the same values, or else each file's own identifier."""
    data_identifier = identifier_of(data, name)
    if name is not None and truth.header.find(name) is not None:
        return JoinColumns(data_identifier, truth.header.find(name))

    usual = JoinColumns(data_identifier, identifier_of(truth, None))
    data_columns = _possible_identifiers(data) if name is None else data.find([name])
    truth_columns = _possible_identifiers(truth)
    if data_columns == [usual.data] and truth_columns == [usual.truth]:
        return usual

    # Of equal matches, the data's own identifier wins, and then the leftmost columns.
    best = usual
    best_match = _Match.NONE if None in usual else _Match.NEAR_MISS
    for column in sorted(data_columns, key=lambda j: j != usual.data):
        first_cells = data.first_texts(column)
        if len(set(first_cells)) < len(first_cells):
            continue
        for key in truth_columns:
            are_namesakes = loosely(data.names[column]) == loosely(truth.names[key])
            is_expected = bool(name) or are_namesakes or (column, key) == usual
            match = _match(data, column, truth.texts(key), is_expected or column == key == 0)
            if match > best_match:
                best = JoinColumns(column, key)
                best_match = match
    return best


def _possible_identifiers(table: Table) -> list[int]:
    """The named columns that start with no empty cell, and hold neither labels nor scores."""

    def starts_like_one(column: int, n_cells: int) -> bool:
        cells = table.first_texts(column, n_cells)
        has_fractions = column > 0 and any(map(_FRACTION.fullmatch, cells))
        return all(cells) and not has_fractions

    columns = []
    for column, name in enumerate(table.names):
        # One cell settles most columns of a wide table.
        if not name or not starts_like_one(column, 1) or table.is_binary(column):
            continue
        if starts_like_one(column, _FIRST_CELLS):
            columns.append(column)
    return columns


def _match(data: Table, column: int, keys: list[str], is_expected: bool) -> _Match:
    """`is_expected` says that more than their cells speaks for joining these two columns."""
    ids = data.texts(column)
    distinct_ids = set(ids)
    distinct_keys = set(keys)
    if not distinct_ids <= distinct_keys and len(ids) <= _MOST_TO_RESPELL:
        distinct_ids = set(comparable(ids))
        distinct_keys = set(comparable(keys))

    n_shared = len(distinct_ids & distinct_keys)
    if len(distinct_ids) < len(ids) or n_shared < min(len(ids), len(distinct_keys)) / 2:
        return _Match.NONE

    # Numbers may coincide, as two counts of rows do.
    if not is_expected and not is_words(ids[:_FIRST_CELLS]):
        if distinct_ids != distinct_keys or len(keys) != len(ids):
            return _Match.NONE
        if ids != keys and distinct_ids <= set(map(str, range(len(ids) + 1))):
            raise ValueError(
                f"{data.path} and its labels number their rows in different orders. Name the "
                f"identifier with {option('id_column')}."
            )

    if n_shared < len(ids):
        return _Match.NEAR_MISS
    return _Match.EXACT if len(distinct_keys) == len(keys) else _Match.WITH_REPEATS


def hashed(cells: list[str]) -> pd.Index:
    """Hashes are looked up faster than texts.

    An identifier that a million others lack has the hash of one of them once in 10^13 times.
    """
    return pd.Index(np.fromiter(map(hash, cells), np.int64, len(cells)))


def order_by_keys(ids: list[str], keys: list[str], as_written: bool = True) -> Ints:
    """The position in `keys`, which may hold more, of each of `ids`.

    They are compared as written, or else in their `comparable` form.
    """
    if ids == keys:
        return np.arange(len(ids))

    id_hashes = hashed(ids)
    key_hashes = hashed(keys)
    distinct_keys = key_hashes if key_hashes.is_unique else key_hashes.unique()
    order = np.asarray(distinct_keys.get_indexer(id_hashes))
    are_all_found = bool((order >= 0).all())
    if as_written and not are_all_found:
        return order_by_keys(comparable(ids), comparable(keys), as_written=False)

    # Where most rows are missing from a file that repeats its identifiers, it may be a long one.
    if not key_hashes.is_unique and (order >= 0).mean() < 0.5:
        raise ValueError(
            "The files cannot be joined: the truth repeats its identifiers, as a file with a line "
            "per row and label does, but such a file must list at least half of the other file's "
            "rows. Add a line with an empty label for each row that has none."
        )
    _refuse_repeats(keys, key_hashes, as_written)
    if not are_all_found or np.bincount(order).max() > 1:
        _refuse_repeats(ids, id_hashes, as_written)
    if not are_all_found:
        raise ValueError(
            "These identifiers are in only one of the two files: "
            f"{quoted_names(sorted(set(keys) ^ set(ids)))}. Give both the same rows."
        )
    return order


def _refuse_repeats(ids: list[str], hashes: pd.Index, as_written: bool) -> None:
    if hashes.is_unique:
        return
    repeated = ids[hashes.duplicated(keep=False).argmax()]
    message = (
        f"The files cannot be joined: the identifier {repeated!r} repeats. Give each row its own."
    )
    if as_written:
        message += f" {cure_of_several_columns()}."
    raise ValueError(message)


def refuse_disagreement(data: Table, truth: Table, order: Ints, labels: Collection[int]) -> None:
    """Rows that are paired only by their place must agree in the columns that both files have."""
    labels = set(labels)
    for key, name in enumerate(truth.names):
        if not name or key in labels:
            continue
        truth_cells = comparable(truth.cells(key)[order].tolist())
        namesake = data.header.find(name)
        for column in _possible_identifiers(data) if namesake is None else [namesake]:
            data_cells = comparable(data.texts(column))
            if data_cells == truth_cells:
                continue
            if column == namesake or sorted(data_cells) == sorted(truth_cells):
                row = next(row for row, cell in enumerate(data_cells) if cell != truth_cells[row])
                fault = (
                    f"differs from {truth_cells[row]!r} in {truth.place(int(order[row]))}, so the "
                    "files are not in the same order. Give both an identifier that differs in "
                    f"every row. {cure_of_several_columns()}"
                )
                raise data.cell_error(row, column, fault)
