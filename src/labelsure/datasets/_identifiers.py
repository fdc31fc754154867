"""Finding the column that identifies a row, and pairing the rows of two files."""

import re
from collections.abc import Collection

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import rel_entr

from labelsure._data.pairing import loosely, shown
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.shapes import Bools, Ints
from labelsure.datasets._cells import folded, is_free_text, is_words
from labelsure.datasets._formats import has_pandas_index
from labelsure.datasets._scores import is_graded, scored_labels
from labelsure.datasets._table import Matrix, Table

_OPTION = "id_column= (--id)"
_GRADED = re.compile(r"-?\d*[.,]\d*[1-9]\d*%?|.*e-\d+")
_FEWEST_ROWS_TO_DOUBT, _LOWEST_USUAL_CUT = 20, 0.1
_FEWEST_ROWS_AT_AN_EDGE, _FALSE_ALARMS = 80, 1e-6
_SPARE_ZEROS = re.compile(r"(-?\d+)[.,](\d*?)0*")
SEVERAL_COLUMNS = (
    "If it takes several columns to identify a row, name them all, as in "
    'id_column=["file", "start"] (--id file,start)'
)
_UNSCORED = (
    "Leaving them out would hide the labels that were missed in them. If the model saw those "
    'rows, pass unscored="zero" (--unscored zero). If it never did, pass unscored="drop" '
    "(--unscored drop)."
)


def with_key(table: Table, key: str | None) -> Table:
    """With an identifier of several columns as one more, in which 3.0 and 3 are the same."""
    if key is None or not (parts := table.key_parts(key)):
        return table
    columns = []
    for codes, cells in map(table.coded, parts):
        numbers = zip(map(_SPARE_ZEROS.fullmatch, cells), cells, strict=True)
        plain = [f"{number[1]}.{number[2]}".rstrip(".") if number else c for number, c in numbers]
        columns.append(np.array(plain, dtype=object)[codes])
    joined = np.array(list(map(" | ".join, zip(*columns, strict=True))), dtype=object)
    return attrs.evolve(table, names=[*table.names, key], columns=[*table.columns, [joined]])


def with_index(table: Table, other: Table) -> Table:
    """With the index that pandas would write to CSV, if the other file has it in another order."""
    if other.names[:1] != [""] or "" in table.names or not has_pandas_index(table.path):
        return table
    if set(other.texts(0)) != set(map(str, index := np.arange(len(table)))):
        return table
    return attrs.evolve(table, names=["", *table.names], columns=[[index], *table.columns])


def identifier_of(table: Table, name: str | None, taken: Collection[int] = ()) -> int | None:
    if name is not None:
        return table.find([name])[0]
    if table.identifier is not None:
        return table.identifier
    for column in map(table.header.find, ["id", "ids"]):
        is_label = column is not None and len(table) > 2 and table.is_binary(column)
        if column is not None and column not in taken and not is_label:
            return column
    if not table.names or 0 in taken or (table.matrix and table.form != "long"):
        return None
    first = table.sample(0)
    if not table.names[0]:
        return 0 if any(first) else None
    is_name = is_words(first) and not is_free_text(first) and loosely(table.names[0]) != "text"
    looks_like_one = is_name or re.search(r"[_ ]id$", table.names[0], re.IGNORECASE)
    return 0 if looks_like_one and len(set(table.texts(0))) == len(table) else None


def comparable(cells: list[str]) -> list[str]:
    """As a second program may have written them: 7 as 7.0, or in other letter case."""
    return [
        c[:-2] if c[-2:] in (".0", ",0") and c[:-2].isdecimal() else c for c in map(folded, cells)
    ]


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


def order_by_keys(ids: list[str], keys: list[str], is_exact: bool = True) -> Ints:
    """The position in `keys`, which may hold more, of each of `ids`: as written, or `comparable`.

    Hashes are looked up faster than texts. An identifier that a million keys lack has the hash of
    one of them once in 10^13 times.
    """
    if ids == keys:
        return np.arange(len(ids))
    ours, theirs = (pd.Index(np.fromiter(map(hash, s), np.int64, len(s))) for s in (ids, keys))
    order = (theirs if theirs.is_unique else theirs.unique()).get_indexer(ours)
    if is_exact and (order < 0).any():
        return order_by_keys(comparable(ids), comparable(keys), False)
    for names, hashes in (keys, theirs), (ids, ours):
        if not hashes.is_unique:
            raise ValueError(
                "The files cannot be joined: the identifier "
                f"{names[hashes.duplicated(keep=False).argmax()]!r} repeats. Give each row its "
                "own. A file with a line per row and label may repeat them, but must list at "
                "least half of the other file's rows." + f" {SEVERAL_COLUMNS}." * is_exact
            )
    if (order < 0).any():
        raise ValueError(
            "These identifiers are in only one of the two files: "
            f"{shown(sorted(set(keys) ^ set(ids)))}. Give both the same rows."
        )
    return np.asarray(order)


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
                    "are not in the same order. Give both an identifier that differs in every row. "
                    + SEVERAL_COLUMNS,
                )  # fmt: skip


def looks_cut(table: Table) -> bool:
    """Whether it leaves scores out, or has only the rows whose top score passed a cut."""
    if table.matrix:
        if sparse.issparse(P := table.matrix.values) or P.shape[1] == 1:
            return True
    elif graded := [j for j in range(len(table.names)) if is_graded(table, j)]:
        P = table.numbers(graded)
    else:
        return False
    tops = P.max(axis=1)
    if len(tops) < _FEWEST_ROWS_TO_DOUBT or not _LOWEST_USUAL_CUT <= tops.min() <= 1:
        return False
    # Whole scores thin out toward their lowest. Cut ones stay as dense, down to a round number.
    cut = np.floor(20 * tops.min() + 1e-9) / 20
    heights = (np.unique(tops[tops < cut + 0.1]) - cut) / np.clip(1 - cut, 0.05, 0.1)
    is_edge = len(heights) >= _FEWEST_ROWS_AT_AN_EDGE and heights[0] < 5 / len(heights)
    is_edge = is_edge and heights.mean() < 0.56 and not np.allclose(P.sum(axis=1), 1, atol=0.01)
    return bool(is_edge or P.shape[1] == 1)


def refuse_unlike_rows(
    table: Table, path: object, labels: Matrix, order: Ints, unlabelled: Bools | None
) -> None:
    """The rows of the truth that have scores must be like the rest, as a random part of it is.

    Each label gets a G-test, and so do having any label and having several.
    """
    has_scores = np.zeros(labels.values.shape[0], dtype=bool)
    has_scores[order] = True
    if has_scores.all():
        return
    scored = scored_labels(table, labels.shown_names, table.names) or range(len(labels.shown_names))
    Y = labels.values[:, scored]
    present = sparse.csr_array(Y == 1, dtype=np.int64)
    sizes = present.sum(axis=1)
    sides = np.array([has_scores, ~has_scores], dtype=np.int64)
    sides *= 1 if unlabelled is None else ~unlabelled[: len(sizes)]
    ones = np.c_[sides @ present, sides @ (sizes > 0), sides @ (sizes > 1)]
    known = np.tile(sides.sum(axis=1, keepdims=True), ones.shape[1])
    if Y.dtype.kind == "f" and not sparse.issparse(Y):
        known[:, :-2] -= sides @ sparse.csr_array(np.isnan(Y))
    counts = np.array([ones, known - ones])
    expected = counts.sum(axis=1, keepdims=True) * known / np.maximum(known.sum(axis=0), 1)
    evidence = rel_entr(counts, expected).sum(axis=(0, 1))
    if evidence[j := int(evidence.argmax())] > np.log(len(evidence) / _FALSE_ALARMS):
        what = [*(repr(labels.shown_names[k]) for k in scored), "a label", "several labels"][j]
        ours, theirs = ones[:, j] / known[:, j]
        raise GuaranteeError(
            f"{(~has_scores).sum():,} rows of {path} have no score in {table.path}, and are no "
            f"random part: {theirs:.1%} of them have {what}, against {ours:.1%} of the others. "
            + _UNSCORED
        )


def with_unscored(
    table: Table,
    own: int,
    truth: Table,
    key: int,
    as_zeros: bool,
    is_cut: bool,
    apart: Collection[str],
) -> Table:
    """With a row of zeros for each identifier that only the truth has, or perhaps a refusal.

    Each follows the row that it follows in the truth: at the end, they would look like drift.
    """
    ids, keys = table.texts(own), truth.texts(key)
    if ids == keys or set(keys) <= set(ids) or not (as_zeros or is_cut or looks_cut(table)):
        return table
    ids, alike = (ids, keys) if set(ids) <= set(keys) else (comparable(ids), comparable(keys))
    places = pd.Series(alike).drop_duplicates().map({name: row for row, name in enumerate(ids)})
    if not 0 < len(new := places.index[places.isna()]) < len(places):
        return table
    names = shown([keys[row] for row in new])
    if not as_zeros:
        raise GuaranteeError(
            f"{table.path} seems to list only the scores above a cut, and {len(new):,} rows of "
            f"{truth.path} have none: {names}. {_UNSCORED}"
        )
    order = np.r_[: len(table), places.ffill().fillna(-1)[new]].argsort(kind="stable")
    kept, columns = table.present(apart), []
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
        values = values if matrix.is_sparse else values.toarray()
        matrix = Matrix(values, matrix.names)
    table.notes.append(
        f"{len(new):,} rows of {truth.path} have no score, and get 0 for each label."
    )
    lines = np.pad(table.lines, (0, len(new)))[order]
    return attrs.evolve(table, columns=columns, lines=lines, matrix=matrix)
