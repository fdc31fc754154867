"""Giving each true label of a first file its column of probabilities."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._data.left_out import cure_for_unscored
from labelsure._data.pairing import Header, loosely, quoted_names, stems
from labelsure._data.score_columns import (
    Matching,
    fullest_matchings,
    named_alike,
    refuse_nested_scores,
)
from labelsure._data.tables import numbered
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Cells
from labelsure.datasets._labels import (
    WRITE_1_AND_0,
    ParentsOf,
    ancestors,
    closed,
    uncovered,
    with_ancestors,
)
from labelsure.datasets._load import Labelled
from labelsure.datasets._request import Request
from labelsure.datasets._scores import (
    in_columns,
    left_over,
    matrix_probabilities,
    read_probabilities,
    refuse_never_scored,
    refuse_ranked,
    scored_labels,
    spare_scores,
)
from labelsure.datasets._table import Matrix, Table, find_columns

_CALLED_A_SCORE = re.compile(r"score|prob|pred|conf|^p$")


class PairedScores(NamedTuple):
    """A column of scores for each label. In a hierarchy, the ancestors with none follow."""

    scores: Matrix
    labels: Matrix
    unchosen: list[str]  # The true labels whose scores the user left out.


@attrs.frozen
class _Pairing:
    label_names: list[str]  # Of all true labels, without an affix such as "true_".
    matching: Matching
    spare_scores: list[str]  # The columns of scores that no label has taken.

    @property
    def scored(self) -> list[str]:
        return [self.label_names[j] for j in self.matching]

    @property
    def unscored(self) -> list[int]:
        return [j for j in range(len(self.label_names)) if j not in self.matching]


def paired_scores(request: Request, rows: Labelled, columns: list[int]) -> PairedScores:
    """The scores among these `columns`, or in the table's matrix, and their truth.

    A true label with no scores is refused unless the user left it out, since its misses would not
    count. So are scores with no truth.
    """
    table = rows.table
    labels = with_ancestors(rows.labels, request.hierarchy)
    if table.matrix and table.matrix.is_sparse:
        return _with_top_scores(rows, table.matrix, labels, request.hierarchy)

    pairing = _pair_by_name(table, columns, labels)
    if not pairing.matching:
        pairing = _pair_without_names(request, rows, columns, pairing)
    unchosen = _unchosen_labels(request, rows, pairing)
    untrue = _scores_without_truth(request, rows, pairing)

    score_names = [*pairing.matching.values(), *untrue]
    scores = _read_scores(table, score_names)
    truth = Matrix(labels.values[:, list(pairing.matching)], pairing.scored)
    if untrue:
        zeros = sparse.csr_array((len(table), len(untrue)), dtype=np.int8)
        truth = _side_by_side(truth, Matrix(zeros, list(untrue.values())))
        table.notes.append(f"No row has the tags of {quoted_names(list(untrue))}.")
    refuse_ranked(table, score_names, scores, truth.values)

    unscored_names = [pairing.label_names[j] for j in pairing.unscored]
    if request.hierarchy:
        unscored = Matrix(labels.values[:, pairing.unscored], unscored_names)
        truth = closed(_side_by_side(truth, unscored), truth.column_names, request.hierarchy)
    kept_names = set(truth.column_names)
    left_out = [name for name in unscored_names if name not in kept_names]
    if left_out:
        table.notes.append(
            f"Left out: the labels {quoted_names(left_out)}, which have no probabilities."
        )
    return PairedScores(Matrix(scores, score_names), truth, unchosen)


def _candidates(table: Table, columns: list[int]) -> list[str]:
    return table.matrix.column_names if table.matrix else table.named(columns)


def _pair_by_name(table: Table, columns: list[int], labels: Matrix) -> _Pairing:
    """Its matching is empty if no name of a label is found."""
    candidates = _candidates(table, columns)
    binary = set() if table.matrix else {table.names[j] for j in columns if table.is_binary(j)}
    label_names = labels.column_names
    matching: Matching = {}
    for spelling in stems(labels.column_names):
        matching = _best_matching(table, candidates, spelling, binary)
        if matching:
            label_names = spelling
            break

    used = set(matching.values())
    spare = [name for name in candidates if name not in used]
    if not table.matrix:
        unused = [j for j in columns if table.names[j] not in used]
        spare = table.named(spare_scores(table, unused, table.present(used)))
    return _Pairing(label_names, matching, spare)


def _best_matching(
    table: Table, candidates: Sequence[str], labels: Sequence[str], binary: Collection[str]
) -> Matching:
    """The column of each label that has one: its namesake, or that with a prefix or suffix.

    Columns in `binary` hold only 0 and 1, so they are the truth or a prediction if others match.
    """
    matchings = fullest_matchings(candidates, labels)
    if not matchings:
        return {}
    graded = [each for each in matchings if set(each.values()).difference(binary)] or matchings

    best = graded[0]
    first = min(best)
    if len(graded) > 1 and loosely(best[first]) != loosely(labels[first]):
        rivals = [each[min(each)] for each in graded]
        raise ValueError(
            f"{table.path}: the probabilities of {labels[first]!r} could be in any of "
            f"{quoted_names(rivals)}. Choose with {option('features')}, or name one just "
            f"{labels[first]!r}."
        )
    if best != matchings[0]:
        chosen = quoted_names(list(best.values()))
        warn(f"{table.path}: the probabilities are read from {chosen}.", LabelsureWarning)
    return best


def _pair_without_names(
    request: Request, rows: Labelled, columns: list[int], unpaired: _Pairing
) -> _Pairing:
    """One score with one label, or in order if either side is only numbered. Others are refused."""
    table = rows.table
    labels = rows.labels.column_names
    scores = unpaired.spare_scores
    if request.features and not table.matrix:
        scores = table.named(columns)
    if rows.labels.is_sparse or len(scores) != len(labels):
        raise _no_scores(rows, columns, scores)

    is_numbered = list(numbered(len(scores))) in (labels, scores)
    if is_numbered:
        table.notes.append("Probabilities and labels are paired by the order of their columns.")
        label_names = scores if unpaired.label_names[0] == "0" else unpaired.label_names
        return _Pairing(label_names, dict(enumerate(scores)), [])

    if len(labels) > 1 or not _is_score_of_one_label(request, rows, scores[0]):
        raise _no_scores(rows, columns, scores)
    table.notes.append(f"The one score, {scores[0]!r}, is paired with the one label.")
    return _Pairing(unpaired.label_names, {0: scores[0]}, [])


def _is_score_of_one_label(request: Request, rows: Labelled, name: str) -> bool:
    """In another file than the truth, a name such as "cow" may well be that of another label."""
    if rows.unchosen and scored_labels(rows.table, rows.unchosen, [name]):
        return False
    return bool(request.features or not rows.is_joined or _CALLED_A_SCORE.search(loosely(name)))


def _no_scores(rows: Labelled, columns: list[int], scores: list[str]) -> ValueError:
    """Why no label has found its scores. `scores` are the columns that look like probabilities."""
    table = rows.table
    labels = rows.labels.column_names
    if not scores:
        refuse_nested_scores(table.frame.iloc[:, columns], str(table.path))
        return ValueError(
            f"{table.path} has no probabilities for {quoted_names(labels)}. Its columns are "
            f"{quoted_names(table.names)}. Give each label a column of scores from 0 to 1, named "
            f"as in {labels[0] + '_score'!r}."
        )

    if len(labels) == 1 and not table.matrix and not rows.unchosen:
        cure = f"Choose its column with {option('features')}"
    elif len(scores) == 1 and len(labels) == 2 and (rows.labels.values.sum(axis=1) == 1).all():
        cure = f"Each row has one of the two, so they seem to be yes and no. {WRITE_1_AND_0}"
    else:
        cure = f"Name each after its label, as in {labels[0] + '_score'!r}"
    return ValueError(
        f"{table.path}: none of the scores {quoted_names(scores)} is named after a label of the "
        f"truth, which has {quoted_names(labels)}. {cure}."
    )


def _unchosen_labels(request: Request, rows: Labelled, pairing: _Pairing) -> list[str]:
    """The true labels whose scores the user left out. Any other that has none is refused."""
    names = pairing.label_names
    n_given = len(rows.labels.column_names)
    unscored = [names[j] for j in pairing.unscored if j < n_given]
    if not unscored:
        return []
    # In a hierarchy, a parent gets its score from its children, and a finer label counts for it.
    parents = ancestors([*pairing.scored, *pairing.spare_scores], request.hierarchy)
    unscored = [name for name in unscored if name not in parents]
    unscored = uncovered(unscored, pairing.scored, request.hierarchy)

    unchosen = []
    if request.features and not pairing.spare_scores:
        in_the_file = scored_labels(rows.table, names, rows.table.named(rows.rest))
        unchosen = [names[j] for j in in_the_file if names[j] in unscored]
    lacking = [name for name in unscored if name not in unchosen]
    if lacking and pairing.spare_scores:
        raise _different_labels(rows.table, pairing.spare_scores, lacking)
    if lacking:
        # A column may have an affix, such as "true_", that the label's name has lost.
        columns = dict(zip(names, rows.truth_columns or rows.labels.column_names, strict=False))
        cure = cure_for_unscored(
            [columns.get(name, name) for name in lacking], are_tags=not rows.has_label_columns
        )
        raise GuaranteeError(
            f"The truth has the labels {quoted_names(lacking)}, and {rows.table.path} has no "
            "column of scores for them. Leaving them out would hide their misses. Give them "
            f"scores. {cure}"
        )
    return unchosen


def _scores_without_truth(request: Request, rows: Labelled, pairing: _Pairing) -> dict[str, str]:
    """The scores of tags that no row has, which are labels all the same, and the tag of each."""
    example = next(iter(pairing.matching.values()))
    label_of_column = named_alike(pairing.spare_scores, example, pairing.scored[0])
    if rows.are_labels_chosen:
        return {}
    if rows.labels.is_sparse:
        return label_of_column
    is_on_purpose = request.features or request.label_columns or not rows.is_joined
    if label_of_column and not is_on_purpose:
        raise _different_labels(rows.table, pairing.spare_scores, [])
    return {}


def _different_labels(table: Table, scores: list[str], labels: list[str]) -> GuaranteeError:
    return GuaranteeError(
        f"{table.path}: the scores and the truth do not have the same labels. "
        f"{left_over(scores, labels)} To leave some out, name the labels to keep with "
        f"{option('label_columns')}, or their scores with {option('features')}."
    )


def _read_scores(table: Table, names: list[str]) -> Cells:
    if not table.matrix:
        return read_probabilities(table, table.find(names))
    columns = find_columns(table.matrix.column_names, names, table.path)
    return matrix_probabilities(table, table.matrix.values[:, columns])


def _side_by_side(left: Matrix, right: Matrix) -> Matrix:
    names = [*left.column_names, *right.column_names]
    if left.is_sparse:
        return Matrix(sparse.hstack([left.values, right.values], "csr"), names)
    return Matrix(np.hstack([left.values, right.values]), names)


def _with_top_scores(
    rows: Labelled, listed: Matrix, labels: Matrix, hierarchy: ParentsOf | None
) -> PairedScores:
    """A true label that is never scored stays, and is missed at every threshold."""
    table = rows.table
    scored = listed.column_names
    header = Header(scored)
    unscored = [name for name in labels.column_names if header.find(name) is None]
    if len(unscored) == len(labels.column_names):
        find_columns(scored, unscored, table.path)  # It refuses them.
    if rows.are_labels_chosen:
        chosen = Header(labels.column_names)
        scored = [name for name in scored if chosen.find(name) is not None]

    parents = ancestors(scored + unscored, hierarchy)
    score_names = scored + [name for name in unscored if name not in parents]
    label_names = score_names + [name for name in unscored if name in parents]
    scores = matrix_probabilities(table, in_columns(listed, score_names).values)
    truth = Matrix(in_columns(labels, label_names).values, label_names)

    is_unscored = np.arange(len(score_names)) >= len(scored)
    refuse_never_scored(scores, truth.values[:, : len(score_names)], score_names, is_unscored)
    if hierarchy:
        truth = closed(truth, score_names, hierarchy)
    return PairedScores(Matrix(scores, score_names), truth, [])
