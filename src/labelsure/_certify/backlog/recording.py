"""Reading the tags that people gave, and refusing any that could land on the wrong row."""

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._certify.backlog.pile import Pile
from labelsure._data.labels import read_truth
from labelsure._data.pairing import row_index
from labelsure._tables.cells import as_sparse
from labelsure._tables.shapes import Cells, Data, Ints

_NOTHING_RECORDED = "Nothing was recorded."


def read_answers(Y: Data, pile: Pile, asked_rows: Ints) -> tuple[Ints, sparse.csr_array]:
    """The positions of the distinct rows that Y answers, and their tags."""
    index = row_index(Y)
    if index is None:
        raise ValueError(
            "Y must be a data frame or a series with the index of the rows that next gave, as in "
            "pd.DataFrame(Y, index=rows.index). Without it, tags could land on the wrong rows."
        )
    if len(index) == 0:
        return np.zeros(0, dtype=np.int64), sparse.csr_array((0, len(pile.labels)), dtype=np.int8)
    rows = _positions(index, pile, asked_rows)

    tags, unknown = _read_tags(Y, pile, len(rows))
    if unknown is not None:
        # A row with no known label was skipped, and is asked for again.
        n_unknown = np.asarray(unknown.sum(axis=1))
        is_partial = (n_unknown > 0) & (n_unknown < len(pile.labels))
        _refuse_any(is_partial, index, "has some labels that are unknown. Give it all, or none.")
        answered = np.flatnonzero(n_unknown == 0)
        rows, tags, index = rows[answered], tags[answered], index[answered]

    distinct_rows, first_lines, line_to_row = np.unique(
        rows, return_index=True, return_inverse=True
    )
    differences = tags != tags[first_lines[line_to_row]]
    _refuse_any(np.diff(differences.indptr) > 0, index, "has two different answers. Keep one.")
    return distinct_rows, tags[first_lines]


def _positions(index: pd.Index, pile: Pile, asked_rows: Ints) -> Ints:
    rows = np.asarray(pile.index.get_indexer(index), dtype=np.int64)
    _refuse_any(rows < 0, index, "is not in this backlog. Keep the index that next gave.")
    # A frame that has lost its index is numbered from 0, and those numbers may be identifiers too.
    is_unasked = ~np.isin(rows, asked_rows)
    _refuse_any(is_unasked, index, "was not asked for. Keep the index that next gave.")
    return rows


def _read_tags(Y: Data, pile: Pile, n_rows: int) -> tuple[sparse.csr_array, Cells]:
    if pile.ancestry:
        tags, unknown = pile.ancestry.truth(Y, n_rows, "ignore", is_sparse=True)
    else:
        tags, unknown = read_truth(Y, pile.labels, n_rows, "ignore", is_sparse=True)
    return as_sparse(tags).astype(np.int8), unknown


def _refuse_any(is_faulty: Cells, index: pd.Index, fault: str) -> None:
    if is_faulty.any():
        [example] = index[is_faulty][:1].tolist()
        raise ValueError(f"The row {example!r} {fault} {_NOTHING_RECORDED}")
