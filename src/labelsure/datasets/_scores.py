"""Reading probabilities from a table, and refusing those that cannot be what they seem."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.any_scores import LARGEST_SCORE, NOT_FINITE, is_other_scale, outside_unit
from labelsure._data.pairing import Header, loosely, quoted_names, stems
from labelsure._data.probabilities import ROUNDING
from labelsure._data.score_columns import LONG_FORM, fullest_matchings
from labelsure._data.words import NO_NUMBER, folded
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.cells import stored_cells, with_cells
from labelsure._tables.shapes import Bools, Cells, Floats
from labelsure.datasets._cells import is_number
from labelsure.datasets._table import ANY_SCALE, NEW_SCALE, PROBABILITIES, Matrix, Table

_LOGITS = (
    "If these are logits, write 1 / (1 + exp(-x)) to the file in place of each x, for instance "
    "with scipy.special.expit"
)
_PERCENTAGES = "If these are percentages, divide each by 100. On another scale, divide by its top"
_PROBABILITY = re.compile(r"0?[.,]\d+|[01]([.,]0*)?|\d([.,]\d+)?[eE]-\d+|\d*[.,]?\d+\s?%")
_MEANS_NO_LABEL = re.compile(r"no_?(call|finding|label|tag|event)s?|none|nothing")

_FIRST_CELLS = 50
# A few bad cells must not hide a column of scores, since they are to be refused.
_LEAST_SHARE_OF_FRACTIONS = 0.75
_MARGIN_OF_RANGE = 0.25  # One label's scores may pass those of the others by this share.
# Fewer steps may all go down by chance.
_FEWEST_STEPS_DOWN = 6
# A tag is common if it is in so many rows, or in a quarter of those of a small file.
_FEWEST_ROWS_OF_A_COMMON_TAG = 10
# A tag that always stands alone is taken to mean "no label" from this share of the rows on.
_LEAST_SHARE_WITH_NO_LABEL = 0.05


def read_probabilities(table: Table, columns: Sequence[int]) -> Floats:
    """These columns as (rows, columns). A number that is no probability is refused by its line.

    A cell that holds no number, such as an error's text, is NaN: the model failed on that row.
    """
    values = table.numbers(columns, missing=_texts_among_numbers(table, columns))
    if 0 <= values.min() <= values.max() <= 1:
        return values
    if _takes_as_they_are(table, values) and not _has_percent_signs(table, columns):
        table.require(columns, ~(np.abs(values) > LARGEST_SCORE), f"is too large. {NOT_FINITE}")
        return values
    table.require(columns, _are_in_range(values), _out_of_range(values))
    return np.clip(values, 0, 1, out=values)


def _takes_as_they_are(table: Table, values: Floats) -> bool:
    if table.scale == NEW_SCALE:
        return is_other_scale(values)
    return table.scale == ANY_SCALE


def _has_percent_signs(table: Table, columns: Sequence[int]) -> bool:
    """85% is read as 0.85, so beside it a plain 85 is on another scale."""
    worded = [column for column in columns if not table.is_numeric(column)]
    cells = (cell for column in worded for cell in table.distinct(column))
    return any(cell.endswith("%") and is_number(cell) for cell in cells)


def _texts_among_numbers(table: Table, columns: Sequence[int]) -> set[str]:
    texts = set()
    for column in columns:
        if not table.is_numeric(column):
            # Most cells of such a column are plain numbers, which this sets aside at once.
            cells = pd.Series(table.arrays[column], dtype=object)
            others = cells[pd.to_numeric(cells, errors="coerce").isna()].dropna().unique()
            texts |= {folded(cell) for cell in others if not is_number(cell)}
    return texts


def matrix_probabilities(table: Table, scores: Cells) -> Cells:
    """The scores of a format that keeps them apart from its columns, once checked."""
    values = stored_cells(scores)
    if outside_unit(values).any() and _takes_as_they_are(table, values):
        return scores
    outside = values[~_are_in_range(values)]
    if outside.size:
        raise ValueError(f"{table.path}: {outside[0]} {_out_of_range(values)}.")
    dtype = None if sparse.issparse(scores) else np.float64
    return with_cells(scores, np.clip(values, 0, 1, dtype=dtype))


def _are_in_range(values: Floats) -> Bools:
    """NaN, which is a missing score, is let through."""
    return ~(np.abs(values - 0.5) > 0.5 + ROUNDING)


def _out_of_range(values: Floats) -> str:
    cure = _LOGITS if (values < 0).any() else _PERCENTAGES
    return f"is not a probability from 0 to 1. {cure}"


def is_graded(table: Table, column: int) -> bool:
    """Whether it looks like probabilities, and not like 0 and 1 alone."""
    cells = [
        cell for cell in table.first_texts(column, _FIRST_CELLS) if cell.lower() not in NO_NUMBER
    ]
    probabilities = list(filter(_PROBABILITY.fullmatch, cells))
    n_fractions = sum(cell not in ("0", "1") for cell in probabilities)
    are_mostly_fractions = n_fractions > _LEAST_SHARE_OF_FRACTIONS * len(cells)
    if len(probabilities) < len(cells) and not are_mostly_fractions:
        return False
    return not table.is_binary(column)


def may_be_scores(table: Table, column: int) -> bool:
    """As `is_graded`, but where the scores may be on any scale, any numbers will do."""
    if table.scale == PROBABILITIES:
        return is_graded(table, column)
    cells = table.first_texts(column, _FIRST_CELLS)
    are_numbers = [is_number(cell) for cell in cells if cell.lower() not in NO_NUMBER]
    are_mostly_numbers = sum(are_numbers) > _LEAST_SHARE_OF_FRACTIONS * len(are_numbers)
    return is_graded(table, column) or (are_mostly_numbers and not table.is_binary(column))


def spare_scores(table: Table, unused: Sequence[int], used: Sequence[int]) -> list[int]:
    """The `unused` columns that hold scores like those that are `used`."""
    graded = [column for column in unused if is_graded(table, column)]
    others = [column for column in unused if column not in graded and may_be_scores(table, column)]
    if not others or not used:
        return graded
    scores = _numbers_in(table, used)
    if not is_other_scale(scores):
        return graded

    # A length or an age is seldom within their range, and whole where they are not.
    margin = _MARGIN_OF_RANGE * np.ptp(scores)
    are_whole = not (scores % 1).any()
    alike = []
    for column in others:
        values = _numbers_in(table, [column])
        is_within = scores.min() - margin <= values.min() and values.max() <= scores.max() + margin
        if is_within and are_whole == (not (values % 1).any()):
            alike.append(column)
    return sorted(graded + alike)


def _numbers_in(table: Table, columns: Sequence[int]) -> Floats:
    values = table.numbers(columns, missing=_texts_among_numbers(table, columns))
    return values[~np.isnan(values)]


def scored_labels(table: Table, labels: Sequence[str], columns: Sequence[str]) -> list[int]:
    """The positions of the labels that have one of these columns, or one of the table's matrix."""
    if table.matrix:
        columns = table.matrix.column_names
    if set(labels) <= set(columns):
        return list(range(len(labels)))

    fullest: list[int] = []
    for spelling in stems(labels):
        for matching in fullest_matchings(columns, spelling):
            if len(matching) > len(fullest):
                fullest = list(matching)
    return fullest


class Rearranged(NamedTuple):
    values: sparse.csr_array
    lost: list[str]  # The columns that held something, and have no place.


def in_columns(matrix: Matrix, names: Sequence[str]) -> Rearranged:
    """As a sparse matrix with these columns. Those that it lacks are 0."""
    places = map(Header(names).find, matrix.column_names)
    new_column = np.array([-1 if place is None else place for place in places])
    cells = sparse.coo_array(matrix.values)
    is_kept = new_column[cells.col] >= 0
    coordinates = cells.row[is_kept], new_column[cells.col[is_kept]]
    shape = cells.shape[0], len(names)
    values = sparse.csr_array((cells.data[is_kept], coordinates), shape=shape)
    lost = [matrix.column_names[j] for j in np.unique(cells.col[~is_kept]).tolist()]
    return Rearranged(values, lost)


def left_over(scores: Sequence[str], labels: Sequence[str]) -> str:
    """Two sentences on the names that found no partner."""
    return (
        f"Left over are {quoted_names(scores) or 'none'} in the scores, and "
        f"{quoted_names(labels) or 'none'} in the truth. If they are the same labels, rename them "
        "so that both files agree."
    )


def refuse_ranked(table: Table, columns: Sequence[str], scores: Cells, Y: Cells) -> None:
    """Refuse a bare list of scores, whose columns are numbered, if it seems sorted by rank."""
    are_numbered = all(name.rpartition(".")[2] == str(j) for j, name in enumerate(columns))
    if sparse.issparse(scores) or not are_numbered:
        return
    steps = np.diff(scores)
    scores_descend = (steps <= 0).all() and (steps < 0).sum() >= _FEWEST_STEPS_DOWN
    if scores_descend and (Y[:, 1:] > Y[:, :-1]).sum():
        raise GuaranteeError(
            f"{table.path}: the scores have no names and descend in every row, while the truth "
            f"does not, so they seem sorted by rank. Name each score's label: {LONG_FORM}."
        )


def refuse_never_scored(scores: Cells, Y: Cells, names: Sequence[str], is_unscored: Bools) -> None:
    """Refuse a true tag that top scores never list, if it seems misspelt or to mean "no label".

    Any other stays: a rare tag may well have no score, and so may one that the model is bad at.
    """
    n_rows = Y.shape[0]
    is_true = sparse.csr_array(Y == 1, dtype=np.int64)
    n_true = is_true.sum(axis=0)
    enough = np.clip(n_rows / 4, 2, _FEWEST_ROWS_OF_A_COMMON_TAG)
    is_common = is_unscored & (n_true >= enough)
    is_never_true = (scores.sum(axis=0) >= enough) & (n_true == 0)
    if is_common.any() and is_never_true.any():
        unpaired = left_over(list(compress(names, is_never_true)), list(compress(names, is_common)))
        raise GuaranteeError(f"Some tags are never scored, and some never true. {unpaired}")

    n_alone = (is_true.sum(axis=1) == 1) @ is_true
    stands_alone = is_common & (n_alone == n_true) & (n_true >= _LEAST_SHARE_WITH_NO_LABEL * n_rows)
    for j in np.flatnonzero(is_unscored & (n_true > 0)).tolist():
        if stands_alone[j] or _MEANS_NO_LABEL.fullmatch(loosely(names[j])):
            raise GuaranteeError(
                f"The tag {names[j]!r} is in {n_true[j]:,} rows of the truth and never has a "
                "score, so only an answer with every label could hold it. If it means that a row "
                "has no label, empty those cells. If it is a label, give it a score in some row, "
                "even 0."
            )
