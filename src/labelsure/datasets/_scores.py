"""Finding each label's probabilities."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from labelsure._data.pairing import Header, affixed_columns, affixes, loosely, shown, stems
from labelsure._data.probabilities import ROUNDING
from labelsure._data.tables import numbered
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.cells import stored_cells, with_cells
from labelsure._tables.shapes import Floats
from labelsure.datasets._cells import NO_NUMBER
from labelsure.datasets._labels import ParentsOf, ancestors, closed, tag_columns, with_ancestors
from labelsure.datasets._table import Matrix, Table, find_columns
from labelsure.datasets._text import PathLike

LONG_FORM = (
    "write a line per row and label: the header id,label,score and then lines such as a1,cat,0.8"
)
_UNSCORED = f"is not a probability. Give each row all of them, or {LONG_FORM}"
_LOGITS = (
    "If these are logits, write 1 / (1 + exp(-x)) to the file in place of each x, for instance "
    "with scipy.special.expit"
)
_PERCENTAGES = "If these are percentages, divide each by 100. On another scale, divide by its top"
_SMALL_NUMBER = re.compile(r"0?[.,]\d+|[01]([.,]0*)?|\d([.,]\d+)?[eE]-\d+|\d*[.,]?\d+\s?%")
_NO_LABEL = re.compile(r"no_?(call|finding|label|tag|event)s?|none|nothing")
_FEWEST_ROWS_OF_A_COMMON_TAG, _FEWEST_STEPS_DOWN = 10, 6
_TRUTH_WORDS = re.compile(r"true|truth|label|target|actual|gold|gt|^y?_?$")


def _out_of_range(values: Floats) -> str:
    return f"is not a probability from 0 to 1. {_PERCENTAGES if values.min() >= 0 else _LOGITS}"


def read_probabilities(table: Table, columns: Sequence[int]) -> Floats:
    values = table.numbers(columns)
    if not 0 <= values.min() <= values.max() <= 1:
        table.require(columns, ~np.isnan(values), _UNSCORED)
        table.require(columns, np.abs(values - 0.5) <= 0.5 + ROUNDING, _out_of_range(values))
        np.clip(values, 0, 1, out=values)
    return values


def matrix_probabilities(table: Table, scores: Any) -> Any:
    values = stored_cells(scores)
    if (bad := values[~(np.abs(values - 0.5) <= 0.5 + ROUNDING)]).size:
        raise ValueError(f"{table.path}: {bad[0]} {_out_of_range(values)}.")
    dtype = None if sparse.issparse(scores) else np.float64
    return with_cells(scores, np.clip(values, 0, 1, dtype=dtype))


def is_graded(table: Table, column: int) -> bool:
    """Whether it looks like probabilities, and not like 0 and 1 alone."""
    cells = [cell for cell in table.sample(column, 50) if cell.lower() not in NO_NUMBER]
    fitting = list(filter(_SMALL_NUMBER.fullmatch, cells))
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


def scored_labels(table: Table, labels: Sequence[str], columns: Sequence[str]) -> list[int]:
    """The positions of those labels that have one of these columns, or one of the matrix."""
    names = table.matrix.shown_names if table.matrix else columns
    if set(labels) <= set(names):
        return list(range(len(labels)))
    ways = (way for stem in stems(labels) for way in score_ways(names, stem))
    return max(map(list, ways), key=len, default=[])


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
            # A column of scores with a bad cell may not look graded, and must not be lost.
            scores = {} if labels else scores_alike(table.named(rest), graded[0], names[0])
            alike = scores_alike(binary, true[0][0], names[0])
            scored = {label for name, label in scores.items() if name not in binary}
            found = {name: label for name, label in alike.items() if label in scored}
            found |= {true[0][j]: name for j, name in enumerate(names)}
            return dict(zip(table.find(list(found)), found.values(), strict=True))
        if ways:
            raise ValueError(
                f"{table.path}: {shown([way[0] for way in ways])} may be the truth or a "
                "prediction. Name the true columns with labels= (--labels)."
            )
    return {}


def paired_scores(
    table: Table,
    rest: list[int],
    labels: Matrix,
    all_wanted: bool,
    is_chosen: bool,
    hierarchy: ParentsOf | None,
) -> tuple[Matrix, Matrix]:
    """The probabilities and the labels, with one column each for the same labels.

    In a hierarchy, the labels go on with the ancestors that have no probabilities. Scores are left
    out only if `is_chosen` says that the user named the labels or the scores.
    """
    given, labels = labels.shown_names, with_ancestors(labels, hierarchy)
    own, matrix, is_tags = labels.shown_names, table.matrix, labels.is_sparse
    if matrix is not None and matrix.is_sparse:
        return _sparse_pair(table, matrix, labels, hierarchy)
    names = matrix.shown_names if matrix else table.named(rest)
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
    if not found:
        raise ValueError(
            f"{table.path} has no column {shown(lacking)}. Its columns are {shown(names)}. Rename "
            f"them to give each label a column, or {LONG_FORM}. If the file has no header, name "
            "its columns with columns= (--columns)."
        )
    Y = labels.values[:, list(found)]
    label_names, chosen = [own[j] for j in found], list(found.values())
    alike = scores_alike(spare, chosen[0], label_names[0])
    if (lacking and (all_wanted or spare)) or (alike and not (is_tags or is_chosen)):
        raise ValueError(
            f"{table.path}: the scores and the truth do not have the same labels. "
            f"{left_over(spare, lacking)} To leave some out, name the labels to keep with "
            "label_columns= (--label-columns), or their scores with features= (--features)."
        )
    if is_tags and spare:  # A tag that no row has is still one of the model's labels.
        spare, label_names = list(alike), [*label_names, *alike.values()]
        Y = sparse.hstack([Y, sparse.csr_array((len(table), len(spare)), dtype=np.int8)], "csr")
        chosen += spare
        table.notes += [f"No row has the tags of {shown(spare)}."] if spare else []
    if matrix:
        P = matrix_probabilities(table, matrix.values[:, find_columns(names, chosen, table.path)])
    else:
        P = read_probabilities(table, table.find(chosen))
    refuse_ranked(table, chosen, P, Y)
    truth = Matrix(Y, label_names)
    if hierarchy:
        more = labels.values[:, list(unscored.values())]
        Y = sparse.hstack([Y, more], "csr") if is_tags else np.hstack([Y, more])
        truth = closed(Matrix(Y, [*label_names, *unscored]), label_names, hierarchy)
    if left := sorted(unscored.keys() - set(truth.shown_names), key=unscored.__getitem__):
        table.notes.append(f"Left out: the labels {shown(left)}, which have no probabilities.")
    return Matrix(P, chosen), truth


def left_over(scores: Sequence[str], labels: Sequence[str]) -> str:
    """Two sentences on the names that found no partner."""
    return (
        f"Left over are {shown(scores) or 'none'} in the scores, and {shown(labels) or 'none'} in "
        "the truth. If they are the same labels, rename them so that both files agree."
    )


def refuse_ranked(table: Table, columns: Sequence[str], P: Any, Y: Any) -> None:
    """Only bare lists are doubted, whose columns are numbered."""
    if sparse.issparse(P) or any(n.rpartition(".")[2] != str(j) for j, n in enumerate(columns)):
        return
    steps = np.diff(P)
    is_ranked = (steps <= 0).all() and (steps < 0).sum() >= _FEWEST_STEPS_DOWN
    if is_ranked and (Y[:, 1:] > Y[:, :-1]).sum():
        raise GuaranteeError(
            f"{table.path}: the scores have no names and descend in every row, while the truth "
            f"does not, so they seem sorted by rank. Name each score's label: {LONG_FORM}."
        )


def refuse_never_scored(P: Any, Y: Any, names: Sequence[str], is_unscored: Any) -> None:
    """Among top scores, a rare tag may well have none, and so may one that the model is bad at.

    A common one is no label if it always stands alone, and is misspelt if another is never true.
    """
    Y = sparse.csr_array(Y == 1, dtype=np.int64)
    true, alone = Y.sum(axis=0), (Y.sum(axis=1) == 1) @ Y
    enough = np.clip(Y.shape[0] / 4, 2, _FEWEST_ROWS_OF_A_COMMON_TAG)
    is_common, is_gone = is_unscored & (true >= enough), (P.sum(axis=0) >= enough) & (true == 0)
    if is_common.any() and is_gone.any():
        sides = (list(compress(names, side)) for side in (is_gone, is_common))
        raise GuaranteeError(
            f"Some tags are never scored, and some never true. {left_over(*sides)}"
        )
    is_none = is_common & (alone == true) & (true >= 0.05 * Y.shape[0])
    for j in np.flatnonzero(is_unscored & (true > 0)).tolist():
        if is_none[j] or _NO_LABEL.fullmatch(loosely(names[j])):
            raise GuaranteeError(
                f"The tag {names[j]!r} is in {true[j]:,} rows of the truth and never has a score, "
                "so only an answer with every label could hold it. If it means that a row has no "
                "label, empty those cells. If it is a label, give it a score in some row, even 0."
            )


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
    is_unscored = np.arange(len(names)) >= len(scores.shown_names)
    refuse_never_scored(P, truth.values[:, : len(names)], names, is_unscored)
    return Matrix(P, names), closed(truth, names, hierarchy) if hierarchy else truth


def graded_labels(truth: Table, rest: list[int], scores: Table | None) -> list[int]:
    """The columns of the truth that have scores, or else that hold shares if none holds labels."""
    if all(binary := list(map(truth.is_binary, rest))) or tag_columns(truth, rest):
        return []
    if not scores:
        return [] if any(binary) else [j for j in rest if is_graded(truth, j)]
    graded = [name for j, name in enumerate(scores.names) if is_graded(scores, j)]
    own = truth.named(rest)
    return [rest[j] for j in scored_labels(scores, own, graded)]
