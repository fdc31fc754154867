"""Finding the column that identifies a row, and pairing the rows of two files."""

import re
from collections.abc import Collection
from itertools import islice

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._contracts.exceptions import GuaranteeError
from labelsure._inputs.pairing import joined_order, loosely, shown
from labelsure._tables.shapes import Ints
from labelsure.datasets._cells import folded, is_free_text, is_words
from labelsure.datasets._scores import is_graded
from labelsure.datasets._table import Matrix, Table

_OPTION = "id_column= (--id)"
_GRADED = re.compile(r"-?\d*[.,]\d*[1-9]\d*%?|.*e-\d+")
_FEWEST_ROWS_TO_DOUBT, _LOWEST_USUAL_CUT = 20, 0.1


def identifier_of(table: Table, name: str | None, taken: Collection[int] = ()) -> int | None:
    if name is not None:
        return table.find([name])[0]
    if table.identifier is not None:
        return table.identifier
    for column in map(table.header.find, ["id", "ids"]):
        is_label = column is not None and len(table) > 2 and table.is_binary(column)
        if column is not None and column not in taken and not is_label:
            return column
    if not table.names or 0 in taken or table.matrix:
        return None
    first = table.sample(0)
    if not table.names[0]:
        return 0 if any(first) else None
    is_name = is_words(first) and not is_free_text(first) and loosely(table.names[0]) != "text"
    looks_like_one = is_name or re.search(r"[_ ]id$", table.names[0], re.IGNORECASE)
    return 0 if looks_like_one and len(set(table.texts(0))) == len(table) else None


def comparable(cells: list[str]) -> list[str]:
    """As a second program may have written them: 7 as 7.0, or in other letter case."""
    return [re.sub(r"^(\d+)[.,]0$", r"\1", folded(cell)) for cell in cells]


def _may_identify(table: Table) -> list[int]:
    def may_be(column: int, most: int) -> bool:
        cells = table.sample(column, most)
        return all(cells) and not (column and any(map(_GRADED.fullmatch, cells)))

    named = (j for j, name in enumerate(table.names) if name and not table.is_plainly_binary(j))
    # One cell settles most columns of a wide table.
    return [j for j in named if may_be(j, 1) and may_be(j, 20) and not table.is_binary(j)]


def shared_keys(data: Table, truth: Table, name: str | None) -> tuple[int | None, int | None]:
    """Each file's column of the same values, or else each file's own identifier."""
    own = identifier_of(data, name)
    if name is not None and (key := truth.header.find(name)) is not None:
        return own, key
    theirs, keys, found = identifier_of(truth, None), _may_identify(truth), []
    candidates = _may_identify(data) if name is None else [data.find([name])[0]]
    if (candidates, keys) == ([own], [theirs]):
        return own, theirs
    for column in candidates:
        ids = data.texts(column) if len(set(s := data.sample(column))) == len(s) else []
        for key in keys if ids else ():
            same_name = loosely(data.names[column]) == loosely(truth.names[key])
            is_known = bool(name) or (column == own and key == theirs) or same_name
            if rank := _likeness(ids, truth.texts(key), is_known, column == key == 0, data.path):
                found.append((rank, column == own, -column, -key))
    if found and (best := max(found))[0] > (own is not None and theirs is not None):
        return -best[2], -best[3]
    return own, theirs


def _likeness(
    ids: list[str], keys: list[str], is_known: bool, come_first: bool, path: object
) -> int:
    """3 for columns that pair every row, 2 if the keys also repeat, 1 for a near miss, or 0."""
    values, others = set(ids), set(keys)
    if not values <= others and len(ids) <= 100_000:
        values, others = set(comparable(ids)), set(comparable(keys))
    if len(values) < len(ids) or 2 * len(values & others) < min(len(values), len(others)):
        return 0
    # Numbers may coincide, as two counts of rows do.
    if not (is_known or come_first or is_words(ids[:20])):
        if values != others or len(keys) != len(ids):
            return 0
        if ids != keys and values <= set(map(str, range(len(ids) + 1))):
            raise ValueError(
                f"{path} and its labels number their rows in different orders. Name the "
                f"identifier with {_OPTION}."
            )
    return 1 if not values <= others else 3 if len(others) == len(keys) else 2


def order_by_keys(ids: list[str], keys: list[str]) -> Ints:
    try:
        return joined_order(ids, keys)
    except ValueError:
        if set(ids) <= set(keys):
            raise
    return joined_order(comparable(ids), comparable(keys))


def refuse_disagreement(data: Table, truth: Table, order: Ints, labels: Collection[int]) -> None:
    """Rows that are paired only by their place must agree in the columns that both files have."""
    for key in sorted({j for j, name in enumerate(truth.names) if name}.difference(labels)):
        theirs = comparable(truth.cells(key)[order].tolist())
        namesake = data.header.find(truth.names[key])
        for column in _may_identify(data) if namesake is None else [namesake]:
            ours = comparable(data.texts(column))
            if ours != theirs and (column == namesake or sorted(ours) == sorted(theirs)):
                row = next(row for row, cell in enumerate(ours) if cell != theirs[row])
                raise data.fault(
                    row, column,
                    f"differs from {theirs[row]!r} in {truth.place(int(order[row]))}, so the files "
                    "are not in the same order. Give both an identifier that differs in every row",
                )  # fmt: skip


def looks_cut(table: Table) -> bool:
    """Whether it leaves scores out. With one label, only whole rows can be left out."""
    if table.matrix:
        return bool(sparse.issparse(table.matrix.values)) or len(table.matrix.shown_names) == 1
    graded = list(islice((j for j in range(len(table.names)) if is_graded(table, j)), 2))
    is_single = len(graded) == 1 and len(table) >= _FEWEST_ROWS_TO_DOUBT
    return is_single and table.numbers(graded).min() >= _LOWEST_USUAL_CUT


def with_unscored(
    table: Table, own: int, truth: Table, key: int, as_zeros: bool, apart: Collection[str]
) -> Table:
    """With a row of zeros for each identifier that only the truth has, or else a refusal.

    Each follows the row that it follows in the truth: at the end, they would look like drift.
    """
    ids, keys = table.texts(own), truth.texts(key)
    ids, alike = (ids, keys) if set(ids) <= set(keys) else (comparable(ids), comparable(keys))
    places = pd.Series(alike).drop_duplicates().map({name: row for row, name in enumerate(ids)})
    if not 0 < len(new := places.index[places.isna()]) < len(places):
        return table
    names = shown([keys[row] for row in new])
    if not as_zeros:
        raise GuaranteeError(
            f"{table.path} seems to list only the scores above a cut, and {len(new):,} rows of "
            f"{truth.path} have none: {names}. Leaving them out would hide the labels "
            'that were missed in them. If the model saw those rows, pass unscored="zero" '
            '(--unscored zero). If it never did, pass unscored="drop" (--unscored drop).'
        )
    order = np.r_[: len(table), places.ffill().fillna(-1)[new]].argsort(kind="stable")
    kept, columns = set(map(table.header.find, apart)), []
    for j, name in enumerate(table.names):
        theirs = key if j == own else truth.header.find(name)
        if j not in (own, *kept) and (is_graded(table, j) or table.is_binary(j)):
            cells = np.r_[table.numbers([j], True)[:, 0], np.zeros(len(new))]
        elif theirs is None and j in kept:
            raise ValueError(
                f"The rows {names} have no score, so {table.path} "
                f"does not give their {name!r}. Add that column to {truth.path}."
            )
        else:
            added = ["" if theirs is None else truth.texts(theirs)[row] for row in new]
            cells = np.array(table.texts(j) + added, dtype=object)
        columns.append([cells[order]])
    if matrix := table.matrix:
        zeros = sparse.csr_array((len(new), matrix.values.shape[1]), dtype=matrix.values.dtype)
        values = sparse.vstack([sparse.csr_array(matrix.values), zeros], "csr")[order]
        values = values if sparse.issparse(matrix.values) else values.toarray()
        matrix = Matrix(values, matrix.names)
    table.notes.append(
        f"{len(new):,} rows of {truth.path} have no score, and get 0 for each label."
    )
    lines = np.pad(table.lines, (0, len(new)))[order]
    return attrs.evolve(table, columns=columns, lines=lines, matrix=matrix)
