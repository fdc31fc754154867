"""Tables with one line per row and label."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from labelsure._data.pairing import loosely, shown
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Bools, Ints
from labelsure.datasets._cells import is_words
from labelsure.datasets._identifiers import SEVERAL_COLUMNS, comparable, identifier_of
from labelsure.datasets._labels import LabelReader, is_label, refuse_rejected, tag_columns
from labelsure.datasets._scores import is_graded, read_probabilities
from labelsure.datasets._table import Matrix, Table
from labelsure.datasets._tags import TAG_COLUMN, indicator, refuse_errors

_SCORE_COLUMN = re.compile(
    r"(.*_)?(p|prob|proba|probability|score|confidence|pred|prediction|value)"
)


class Truth(NamedTuple):
    """The labels of a whole file, and the row in it of each row of the data."""

    labels: Matrix
    order: Ints
    unlabelled: Bools | None = None


def long_columns(table: Table, name: str | None, taken: Collection[int]) -> Sequence[int]:
    """The columns of the identifier, the label and its score, if the table has that shape."""
    rest = [j for j, title in enumerate(table.names) if title and j not in taken]
    scores = [j for j in rest if _SCORE_COLUMN.fullmatch(loosely(table.names[j]))]
    scores = [j for j in scores if not table.is_binary(j)] or scores
    others = [j for j in rest if j not in scores]
    _refuse_ranks(table, rest)
    if len(scores) != 1 or len(others) < 2 or table.matrix:
        return ()
    labels = tag_columns(table, others) or _label_beside(table, name, scores[0], others)
    if len(labels) != 1 or (table.is_binary(labels[0]) and len(others) > 2):
        return ()
    unnamed = [j for j, title in enumerate(table.names) if not title]
    key = identifier_of(table, name, [*labels, *unnamed])
    key = next(j for j in others if j != labels[0]) if key is None else key
    is_wide = table.is_binary(labels[0]) and _are_distinct(table, key)
    return () if is_wide else (key, *labels, *scores)


def _label_beside(table: Table, name: str | None, score: int, others: list[int]) -> list[int]:
    """The column of labels, where its name does not give it away."""
    key = table.header.find(name or "id")
    rest = [j for j in others if j != (key if key in others else others[0])]
    if len(rest) == 1:
        return rest
    if "_" in loosely(table.names[score]) or any(is_graded(table, j) for j in rest):
        return []  # The score's own name may be a label.
    words = [j for j in rest if all(table.sample(j)) and is_words(table.sample(j))]
    if len(words) > 1 and not _are_distinct(table, others[0]):
        raise ValueError(
            f"{table.path} has a line per row and label, but the label could be in any of "
            f"{shown(table.named(words))}. Call its column 'label'."
        )
    return words


def _refuse_ranks(table: Table, rest: list[int]) -> None:
    """Columns such as label_1 and score_1 hold another label in each row."""
    firsts = [j for j in rest if re.fullmatch(r"\D+0?1\D*", table.names[j])]
    stems = {j: re.sub(r"_?\d+", "", loosely(table.names[j])) for j in firsts}
    scores = [j for j in firsts if _SCORE_COLUMN.fullmatch(stems[j]) and is_graded(table, j)]
    for j in firsts if len(scores) == 1 else ():
        is_tag = TAG_COLUMN.fullmatch(stems[j]) and not is_label(table, j)
        if is_tag or is_words(table.sample(j)):
            line = ",".join(table.sample(k)[0] for k in (rest[0], j, *scores))
            raise ValueError(
                f"{table.path} ranks its labels in columns such as {table.names[j]!r} and "
                f"{table.names[scores[0]]!r}. Write it in the long form, with a line per row and "
                f"label: the header id,label,score and then lines such as {line}."
            )


def _are_distinct(table: Table, column: int) -> bool:
    return len(table.distinct(column)) == len(table)


def _coded(table: Table, column: int) -> tuple[Ints, list[str]]:
    codes, names = table.coded(column)
    if "" in names:
        raise table.fault(table.texts(column).index(""), column, "is empty")
    return codes, names


def _label_codes(
    table: Table, key: int, column: int, rows: Ints, cure: str
) -> tuple[Ints, list[str]]:
    codes, spellings = _coded(table, column)
    tags = indicator([[spelling] for spelling in spellings])
    codes = tags.values.indices[codes]
    if (again := pd.Index(rows * len(spellings) + codes).duplicated()).any():
        row = int(again.argmax())
        raise table.fault(
            row, column, f"is given twice for {table.texts(key)[row]!r}. {cure}. {SEVERAL_COLUMNS}"
        )
    return codes, tags.shown_names


def _per_row(table: Table, columns: Collection[int], rows: Ints) -> dict[int, NDArray[np.object_]]:
    """Of the columns that say the same in all the lines of a row, what they say."""
    firsts = np.unique(rows, return_index=True)[1]
    cells = {j: table.cells(j) for j in columns}
    return {j: own[firsts] for j, own in cells.items() if (own == own[firsts][rows]).all()}


def widened(
    table: Table, columns: Sequence[int], truth: Sequence[int], reader: LabelReader | None
) -> Table:
    """One row per identifier. The scores are sparse unless every row has every label."""
    key, label, score = columns
    rows, ids = _coded(table, key)
    codes, names = _label_codes(table, key, label, rows, "Keep the highest score of each such pair")
    shape, firsts = (len(ids), len(names)), np.unique(rows, return_index=True)[1]
    scores = sparse.csr_array((read_probabilities(table, [score])[:, 0], (rows, codes)), shape)
    is_complete = len(table) == len(ids) * len(names)
    kept = [j for j in range(len(table.names)) if j not in (label, score, *truth)]
    cells = _per_row(table, kept, rows)
    wide = attrs.evolve(
        table,
        names=table.named(cells),
        columns=[[own] for own in cells.values()],
        lines=table.lines[firsts],
        identifier=list(cells).index(key),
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
) -> tuple[Truth, dict[int, NDArray[Any]], str] | None:
    """The labels, the columns that describe `ids`, and a note, if the file is long."""
    binary = [j for j in rest if truth.is_binary(j)]
    words = sorted(set(rest) - set(binary))
    words = tag_columns(truth, words) or words
    if len(words) != 1 or len(binary) > 1 or truth.texts(key) == ids or _are_distinct(truth, key):
        return None
    refuse_errors(truth, words[0])
    (rows, keys), unlabelled = _coded(truth, key), None
    if not set(ids) <= set(keys) and len(set(loose := comparable(keys))) == len(keys):
        keys, ids = loose, comparable(ids)
    order = pd.Index(keys).get_indexer(ids)
    if len(set(ids)) < len(ids) or 2 * (order >= 0).sum() < min(len(ids), len(keys)):
        return None
    if binary:
        codes, names = _label_codes(truth, key, words[0], rows, "Keep one line of each such pair")
        values = reader.read(truth, binary).values[:, 0]
        labels = _pivoted(values, rows, codes, names, (len(keys) + 1, len(names)))
    else:
        unlabelled = reader.unlabelled(truth, words[0], rows, order)
        cells = reader.without_nulls(truth, words[0])[0].cells(words[0])
        cells[cells == "[]"] = ""
        tags: list[list[str]] = [[] for _ in range(len(keys) + 1)]
        separator = reader.separator or reader.usual_separator or "|"
        for row, cell in zip(rows.tolist(), cells.tolist(), strict=True):
            tags[row] += filter(None, map(str.strip, cell.split(separator)))
        labels = indicator(tags)
        refuse_rejected(truth, words, cells != "", labels)
    same = _per_row(truth, set(range(len(truth.names))) - {*words, *binary}, rows)
    if differing := [j for j in rest if j not in (*same, *words, *binary)]:
        for shares in (j for j in differing if not binary and is_graded(truth, j)):
            reader.read(truth, [shares])  # It refuses them, with the cure.
        warn(
            f"{truth.path}: the lines of one identifier differ in {shown(truth.named(differing))}, "
            "and their labels are joined. If they come from different labellers, keep one opinion "
            "for each row. If joining is right, pass label_columns= (--label-columns) with "
            f"{shown(truth.named(words + binary))}.",
            LabelsureWarning,
        )
    note = f"{truth.path} has a line per row and label"
    if absent := int((order < 0).sum()):
        note += f"; {absent:,} rows are not in it, and so have no label"
    if unused := len(set(keys) - set(ids)):
        note += f"; {unused:,} of its rows have no data, and are left out"
    same = {j: np.append(own, "")[order] for j, own in same.items()}
    if order.min() >= 0:  # The last row stands for those that the file lacks.
        labels = Matrix(labels.values[:-1], labels.names)
    return Truth(labels, order, unlabelled), same, f"{note}."
