"""Rows of the truth that have no score, as when a detector lists only the scores above a cut."""

from collections.abc import Collection
from itertools import islice

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._contracts.exceptions import GuaranteeError
from labelsure._inputs.pairing import shown
from labelsure.datasets._identifiers import comparable
from labelsure.datasets._scores import is_graded
from labelsure.datasets._table import Matrix, Table

_FEWEST_ROWS_TO_DOUBT, _LOWEST_USUAL_CUT = 20, 0.1


def looks_cut(table: Table) -> bool:
    """Whether it leaves scores out. With one label, only whole rows can be left out."""
    if table.matrix:
        return bool(sparse.issparse(table.matrix.values)) or len(table.matrix.shown_names) == 1
    graded = list(islice((j for j in range(len(table.names)) if is_graded(table, j)), 2))
    is_single = len(graded) == 1 and len(table) >= _FEWEST_ROWS_TO_DOUBT
    return is_single and table.numbers(graded).min() >= _LOWEST_USUAL_CUT


def _places(ids: list[str], keys: list[str]) -> pd.Series:
    """For the first line of each key, its row among the scores, or NaN."""
    if not set(ids) <= set(keys):
        ids, keys = comparable(ids), comparable(keys)
    return pd.Series(keys).drop_duplicates().map({name: row for row, name in enumerate(ids)})


def refuse_unscored(table: Table, own: int, truth: Table, key: int) -> None:
    places = _places(table.texts(own), keys := truth.texts(key))
    if 0 < len(new := [keys[row] for row in places.index[places.isna()]]) < len(places):
        raise GuaranteeError(
            f"{table.path} seems to list only the scores above a cut, and {len(new):,} rows of "
            f"{truth.path} have none: {shown(new)}. Leaving them out would hide the labels "
            'that were missed in them. If the model saw those rows, pass unscored="zero" '
            '(--unscored zero). If it never did, pass unscored="drop" (--unscored drop).'
        )


def with_zeros(table: Table, own: int, truth: Table, key: int, apart: Collection[str]) -> Table:
    """With a row of zeros for each identifier that only the truth has.

    Each follows the row that it follows in the truth: at the end, they would look like drift.
    """
    places = _places(table.texts(own), keys := truth.texts(key))
    if not 0 < len(new := places.index[places.isna()]) < len(places):
        return table
    order = np.r_[: len(table), places.ffill().fillna(-1)[new]].argsort(kind="stable")
    kept, columns = set(map(table.header.find, apart)), []
    for j, name in enumerate(table.names):
        theirs = key if j == own else truth.header.find(name)
        if j not in (own, *kept) and (is_graded(table, j) or table.is_binary(j)):
            cells = np.r_[table.numbers([j], True)[:, 0], np.zeros(len(new))]
        elif theirs is None and j in kept:
            raise ValueError(
                f"The rows {shown([keys[row] for row in new])} have no score, so {table.path} "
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
