"""Finding each label's probabilities."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from labelsure._contracts.exceptions import LabelsureWarning
from labelsure._inputs.pairing import Header, affixed_columns, affixes, loosely, shown, stems
from labelsure._inputs.probabilities import ROUNDING
from labelsure._inputs.tables import numbered
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Floats
from labelsure.datasets._cells import NO_NUMBER, is_number
from labelsure.datasets._labels import ParentsOf, ancestors, closed, with_ancestors
from labelsure.datasets._table import Matrix, Table, find_columns
from labelsure.datasets._text import PathLike

_NO_PROBABILITY = (
    "is not a probability from 0 to 1. If these are logits, write 1 / (1 + exp(-x)) to the file "
    "in place of each x, for instance with scipy.special.expit"
)
_UNSCORED = (
    "is not a probability. Give each row all of them, or write a line per row and label, under "
    "the header id,label,score"
)
_TRUTH_WORDS = re.compile(r"true|truth|label|target|actual|gold|gt|^y?_?$")


def read_probabilities(table: Table, columns: Sequence[int]) -> Floats:
    values = table.numbers(columns)
    if not 0 <= values.min() <= values.max() <= 1:
        table.require(columns, ~np.isnan(values), _UNSCORED)
        table.require(columns, np.abs(values - 0.5) <= 0.5 + ROUNDING, _NO_PROBABILITY)
        np.clip(values, 0, 1, out=values)
    return values


def matrix_probabilities(table: Table, scores: Any) -> Any:
    values = scores.data if sparse.issparse(scores) else scores
    if (bad := values[~(np.abs(values - 0.5) <= 0.5 + ROUNDING)]).size:
        raise ValueError(f"{table.path}: {bad[0]} {_NO_PROBABILITY}.")
    if not sparse.issparse(scores):
        return np.clip(scores, 0, 1, dtype=np.float64)
    return sparse.csr_array((np.clip(values, 0, 1), scores.indices, scores.indptr), scores.shape)


def is_graded(table: Table, column: int) -> bool:
    """Whether it looks like probabilities, and not like 0 and 1 alone."""
    cells = [cell for cell in table.sample(column, 50) if cell.lower() not in NO_NUMBER]
    small = r"0?[.,]\d+|[01]([.,]0*)?|\d([.,]\d+)?e-\d+|[\d.,]+\s?%"
    fitting = [cell for cell in cells if is_number(cell) and re.fullmatch(small, cell.lower())]
    # A few bad cells must not hide the column: they are to be refused.
    is_mostly = 4 * sum(cell not in ("0", "1") for cell in fitting) > 3 * len(cells)
    return (is_mostly or len(fitting) == len(cells)) and not table.is_binary(column)


def score_ways(names: Sequence[str], labels: Sequence[str]) -> list[dict[int, str]]:
    """The fullest ways to find labels among names that share an affix, the bare names first."""
    header, ways = Header(labels), defaultdict[tuple[str, str], dict[int, str]](dict)
    ways["", ""] = {}
    for name in names:
        for before, stem, after in affixes(name):
            if (label := header.find(stem)) is not None:
                ways[loosely(before), loosely(after)].setdefault(label, name)
    found = [*ways.values(), *(dict(enumerate(way)) for way in affixed_columns(names, labels))]
    most = max(map(len, found))
    fullest = (dict(sorted(way.items())) for way in found if len(way) == most > 0)
    return list({tuple(way.items()): way for way in fullest}.values())


def probability_names(
    names: Sequence[str], labels: Sequence[str], path: PathLike, binary: Collection[str] = ()
) -> dict[int, str]:
    """The column of each label that has one: its namesake, or that with a prefix or suffix.

    Columns in `binary` hold only 0 and 1, so they are the truth or a prediction if others match.
    """
    ways = score_ways(names, labels)
    graded = [way for way in ways if any(name not in binary for name in way.values())] or ways
    if not graded:
        return {}
    label, first = min(graded[0].items())
    if len(graded) > 1 and loosely(first) != loosely(labels[label]):
        raise ValueError(
            f"{path}: the probabilities of {labels[label]!r} could be in any of "
            f"{shown([min(way.items())[1] for way in graded])}. Choose with features= "
            f"(--features), or name one just {labels[label]!r}."
        )
    if graded[0] != ways[0]:
        chosen = shown(list(graded[0].values()))
        warn(f"{path}: the probabilities are read from {chosen}.", LabelsureWarning)
    return graded[0]


def scores_alike(names: Sequence[str], column: str, label: str) -> dict[str, str]:
    """The names that have the same affixes as this label's column, and the label in each."""
    before, _, after = loosely(column).partition(loosely(label))
    alike = (n for n in names if loosely(n).startswith(before) and loosely(n).endswith(after))
    return {name: name[len(before) : len(name) - len(after)] for name in alike}


def truth_beside(table: Table, rest: list[int], labels: Sequence[str] | None) -> dict[int, str]:
    """The columns of 0 and 1 that are named like the probabilities, with each label's name."""
    graded = [table.names[j] for j in rest if is_graded(table, j)]
    binary = [table.names[j] for j in rest if table.is_binary(j)]
    for names in [labels] if labels else stems(graded) if graded else ():
        ways = [way for way in score_ways(binary, names) if len(way) == len(names)]
        marks = [loosely(way[0]).replace(loosely(names[0]), "") for way in ways]
        true = [way for way, affix in zip(ways, marks, strict=True) if _TRUTH_WORDS.search(affix)]
        if len(true) == 1:
            return {table.find([true[0][j]])[0]: name for j, name in enumerate(names)}
        if ways:
            raise ValueError(
                f"{table.path}: {shown([way[0] for way in ways])} may be the truth or a "
                "prediction. Name the true columns with labels= (--labels)."
            )
    return {}


def paired_scores(
    table: Table, rest: list[int], labels: Matrix, all_wanted: bool, hierarchy: ParentsOf | None
) -> tuple[Matrix, Matrix]:
    """The probabilities and the labels, with one column each for the same labels.

    In a hierarchy, the labels go on with the ancestors that have no probabilities.
    """
    given, labels = labels.shown_names, with_ancestors(labels, hierarchy)
    own, matrix, is_tags = labels.shown_names, table.matrix, sparse.issparse(labels.values)
    if matrix is not None and sparse.issparse(matrix.values):
        return _sparse_pair(table, matrix, labels, hierarchy)
    names = matrix.shown_names if matrix else [table.names[j] for j in rest]
    binary = () if matrix else {table.names[j] for j in rest if table.is_binary(j)}
    trials = ((stem, probability_names(names, stem, table.path, binary)) for stem in stems(own))
    own, found = next(((stem, found) for stem, found in trials if found), (own, {}))
    used = set(found.values())
    spare = [name for name in names if name not in used]
    if not matrix:
        spare = [table.names[j] for j in rest if table.names[j] not in used and is_graded(table, j)]
    by_place = not found and not is_tags and len(spare) == len(given)
    if by_place and any(side == list(numbered(len(given))) for side in (given, spare)):
        found, own, spare = dict(enumerate(spare)), spare if own[0] == "0" else own, []
        table.notes.append("Probabilities and labels are paired by the order of their columns.")
    unscored = {name: j for j, name in enumerate(own) if j not in found}
    parents = ancestors([*own, *spare], hierarchy) if found else set()
    lacking = [name for name in unscored if name not in parents]
    if not found or (lacking and (all_wanted or spare)):
        find_columns(spare or names, lacking, table.path)
    Y = labels.values[:, list(found)]
    label_names, chosen = [own[j] for j in found], list(found.values())
    if is_tags and spare:  # A tag that no row has is still one of the model's labels.
        alike = scores_alike(spare, chosen[0], label_names[0])
        spare, label_names = list(alike), [*label_names, *alike.values()]
        Y = sparse.hstack([Y, sparse.csr_array((len(table), len(spare)), dtype=np.int8)], "csr")
        chosen += spare
        table.notes += [f"No row has the tags of {shown(spare)}."] if spare else []
    if matrix:
        P = matrix_probabilities(table, matrix.values[:, find_columns(names, chosen, table.path)])
    else:
        P = read_probabilities(table, table.find(chosen))
    truth = Matrix(Y, label_names)
    if hierarchy:
        more = labels.values[:, list(unscored.values())]
        Y = sparse.hstack([Y, more], "csr") if is_tags else np.hstack([Y, more])
        truth = closed(Matrix(Y, [*label_names, *unscored]), label_names, hierarchy)
    if left := sorted(unscored.keys() - set(truth.shown_names), key=unscored.__getitem__):
        table.notes.append(f"Left out: the labels {shown(left)}, which have no probabilities.")
    return Matrix(P, chosen), truth


def in_columns(matrix: Matrix, names: Sequence[str]) -> tuple[Any, list[str]]:
    """A sparse matrix with these columns, and the names of its own that had no place."""
    places = np.array([-1 if j is None else j for j in map(Header(names).find, matrix.shown_names)])
    cells = sparse.coo_array(matrix.values)
    kept = places[cells.col] >= 0
    parts = cells.data[kept], (cells.row[kept], places[cells.col[kept]])
    lost = [matrix.shown_names[j] for j in np.unique(cells.col[~kept])[:1000].tolist()]
    return sparse.csr_array(parts, shape=(cells.shape[0], len(names))), lost


def _sparse_pair(
    table: Table, scores: Matrix, labels: Matrix, hierarchy: ParentsOf | None
) -> tuple[Matrix, Matrix]:
    """A true label that is never scored stays: it is missed at every threshold."""
    names, header = scores.shown_names, Header(scores.shown_names)
    unscored = [name for name in labels.shown_names if header.find(name) is None]
    if len(unscored) == len(labels.shown_names):
        find_columns(names, unscored, table.path)
    parents = ancestors(names + unscored, hierarchy)
    names = names + [name for name in unscored if name not in parents]
    P = matrix_probabilities(table, in_columns(scores, names)[0])
    every = names + [name for name in unscored if name in parents]
    truth = Matrix(in_columns(labels, every)[0], every)
    return Matrix(P, names), closed(truth, names, hierarchy) if hierarchy else truth
