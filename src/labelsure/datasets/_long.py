"""Tables with one line per row and label."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._inputs.pairing import loosely
from labelsure._tables.shapes import Ints
from labelsure.datasets._identifiers import comparable, identifier_of
from labelsure.datasets._labels import LabelReader, tag_columns
from labelsure.datasets._scores import read_probabilities
from labelsure.datasets._table import Matrix, Table
from labelsure.datasets._tags import indicator

_SCORE_COLUMN = re.compile(
    r"(.*_)?(p|prob|proba|probability|score|confidence|pred|prediction|value)"
)


def long_columns(table: Table, name: str | None, taken: Collection[int]) -> Sequence[int]:
    """The columns of the identifier, the label and its score, if the table has that shape."""
    rest = [j for j, title in enumerate(table.names) if title and j not in taken]
    scores = [j for j in rest if _SCORE_COLUMN.fullmatch(loosely(table.names[j]))]
    scores = [j for j in scores if not table.is_binary(j)] or scores
    others = [j for j in rest if j not in scores]
    if len(scores) != 1 or len(others) < 2:
        return ()
    labels = tag_columns(table, others) or (others[1:] if len(others) == 2 else [])
    if len(labels) != 1 or (table.is_binary(labels[0]) and len(others) > 2):
        return ()
    unnamed = [j for j, title in enumerate(table.names) if not title]
    key = identifier_of(table, name, [*labels, *unnamed])
    key = next(j for j in others if j != labels[0]) if key is None else key
    return (
        () if table.is_binary(labels[0]) and _are_distinct(table, key) else (key, *labels, *scores)
    )


def _are_distinct(table: Table, column: int) -> bool:
    return len(table.distinct(column)) == len(table)


def _coded(table: Table, column: int) -> tuple[Ints, list[str]]:
    codes, names = pd.factorize(np.array(table.texts(column), dtype=object))
    if (names == "").any():
        raise table.fault(table.texts(column).index(""), column, "is empty")
    return codes, names.tolist()


def _label_codes(table: Table, column: int, rows: Ints) -> tuple[Ints, list[str]]:
    codes, spellings = _coded(table, column)
    tags = indicator([[spelling] for spelling in spellings])
    codes = tags.values.indices[codes]
    if (again := pd.Index(rows * len(spellings) + codes).duplicated()).any():
        raise table.fault(int(again.argmax()), column, "is given twice for this row")
    return codes, tags.shown_names


def widened(
    table: Table, columns: Sequence[int], truth: Sequence[int], reader: LabelReader | None
) -> Table:
    """One row per identifier. The scores are sparse unless every row has every label."""
    key, label, score = columns
    rows, ids = _coded(table, key)
    codes, names = _label_codes(table, label, rows)
    shape, firsts = (len(ids), len(names)), np.unique(rows, return_index=True)[1]
    scores = sparse.csr_array((read_probabilities(table, [score])[:, 0], (rows, codes)), shape)
    is_complete = len(table) == len(ids) * len(names)
    kept = [j for j in range(len(table.names)) if j not in (label, score, *truth)]
    cells = {j: np.array(table.texts(j), dtype=object) for j in kept}
    kept = [j for j in kept if (cells[j] == cells[j][firsts][rows]).all()]
    wide = attrs.evolve(
        table,
        names=[table.names[j] for j in kept],
        columns=[[cells[j][firsts]] for j in kept],
        lines=table.lines[firsts],
        identifier=kept.index(key),
        form="long",
        matrix=Matrix(scores.toarray() if is_complete else scores, names),
    )
    if truth and reader:
        if not is_complete:
            raise ValueError(
                f"{table.path} lists only some labels of each row, so it cannot hold the whole "
                "truth. Give the labels in a file of their own."
            )
        wide.labels = _pivoted(reader.read(table, truth).values[:, 0], rows, codes, names, shape)
    return wide


def _pivoted(values: Any, rows: Ints, codes: Ints, names: list[str], shape: Any) -> Matrix:
    # A file that says 0 for some labels says nothing about those that it leaves out.
    Y = np.full(shape, np.nan if (values == 0).any() else 0)
    Y[rows, codes] = values
    return Matrix(Y, names)


def long_labels(
    truth: Table, key: int, rest: list[int], ids: list[str], reader: LabelReader
) -> tuple[Matrix, str] | None:
    """The labels of `ids` and a note, if the file has a line for each label of a row."""
    binary = [j for j in rest if truth.is_binary(j)]
    words = [j for j in rest if j not in binary]
    words = tag_columns(truth, words) or words
    if len(words) != 1 or len(binary) > 1 or truth.texts(key) == ids or _are_distinct(truth, key):
        return None
    (rows, keys), cells = _coded(truth, key), truth.texts(words[0])
    if not set(keys) & set(ids):
        keys, ids = comparable(keys), comparable(ids)
    order = pd.Index(keys).get_indexer(ids)
    if len(set(ids)) < len(ids) or 2 * (order >= 0).sum() < min(len(ids), len(keys)):
        return None
    if binary:
        codes, names = _label_codes(truth, words[0], rows)
        values = reader.read(truth, binary).values[:, 0]
        labels = _pivoted(values, rows, codes, names, (len(keys) + 1, len(names)))
    else:
        tags: list[list[str]] = [[] for _ in range(len(keys) + 1)]
        for row, cell in zip(rows.tolist(), cells, strict=True):
            tags[row] += filter(None, map(str.strip, cell.split(reader.separator or "|")))
        labels = indicator(tags)
    note = f"{truth.path} has a line per row and label"
    if absent := int((order < 0).sum()):
        note += f"; {absent:,} rows are not in it, and so have no label"
    if unused := len(set(keys) - set(ids)):
        note += f"; {unused:,} of its rows have no data, and are left out"
    return Matrix(labels.values[order], labels.names), f"{note}."
