"""The one rule on columns that nothing reads, be they of a file or of a data frame.

Such a column is left out unasked only if it cannot bear on the labels or the scores. Otherwise it
is refused, until the user says what it is or passes it to `ignore_columns`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.column_signs import (
    holds_label_names,
    holds_yes_and_no,
    looks_like_a_weight,
    marks_some_rows_as_checked,
    says_no,
)
from labelsure._data.pairing import Header, affixes, column_names, loosely, quoted_names
from labelsure._data.score_columns import fullest_matchings
from labelsure._data.tables import plain
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._tables.shapes import Cells, Data, Floats

_NAME_OF_A_TRUTH = re.compile(r"(^|_)(true|truth|gold|actual|target|gt|y)(_|$)")
# Beside a true no, a probability is mostly low. A confidence in that no is mostly high.
_LEAST_CONFIDENCE = 0.5
_LEAST_SHARE_OF_CONFIDENT_NOES = 0.75
# Where chance would put so many tagged rows, it leaves none about once in 20,000 times.
_FEWEST_TAGGED_ROWS_BY_CHANCE = 10

_VERDICTS = (
    "yes and no, which may be a person's verdict on each tag. Rejected tags would count as true. "
    "Empty those tags, and take the column out"
)
_MAY_MARK_CHECKED_ROWS = (
    "which may say which rows a person checked. The other rows would hide their misses. Have a "
    "person check every row of a random sample, and take the column out"
)
_CHECKED_ROWS = f"yes and no, {_MAY_MARK_CHECKED_ROWS}"
_SIGNED_ROWS = f"blanks in some rows, {_MAY_MARK_CHECKED_ROWS}"
_CORRECTIONS = (
    "the names of labels, which may be corrections. The mistakes would count as right. Write the "
    "corrected labels as the truth, and take the corrections out"
)
_WEIGHTS = (
    "what looks like sampling weights. Rows that were drawn with unequal chances are no fair "
    "sample. Label rows that are drawn at random, each with the same chance. These can still teach "
    "the scorer: give them to certify as train_on (--train-on)"
)
_ANSWERS = (
    "yes and no, with high scores beside the noes, so a score seems to be the confidence in that "
    "answer. A sure no would count as a sure yes. Write 1 - confidence as the score of each no, "
    "and take the answers out"
)


@attrs.frozen(eq=False)
class LabelledContext:
    """What the rule must know of the columns that are read."""

    labels: Sequence[str]
    are_tags: bool = False  # Whether the truth lists tags, and has no column per label.
    scores: Cells | None = None  # (rows, labels), in the order of `labels`.
    only_teach: bool = False  # Whether the rows are for `train_on`, and so need be no fair sample.


def leave_out(unread: pd.DataFrame, context: LabelledContext, source: object) -> None:
    """Refuse the `unread` columns of labelled rows, if any may bear on the labels or the scores.

    `source` names their table in messages.
    """
    if unread.empty:
        return
    scores = context.scores
    if scores is not None and not sparse.issparse(scores) and len(scores) == len(unread):
        refuse_answers(unread, scores_named_in(unread.columns, context.labels, scores), source)

    top_scores = _top_scores(scores)
    loose_labels = set(map(loosely, context.labels))
    yes_and_no, signatures, corrections, weights = [], [], [], []
    for name, column in unread.items():
        if holds_yes_and_no(column):
            yes_and_no.append(name)
        elif marks_some_rows_as_checked(column):
            signatures.append(name)
        elif holds_label_names(column, loose_labels):
            corrections.append(name)
        elif not context.only_teach and looks_like_a_weight(column, top_scores):
            weights.append(name)

    _refuse(weights, _WEIGHTS, source)
    _refuse(corrections, _CORRECTIONS, source)
    _refuse(signatures, _SIGNED_ROWS, source)
    _refuse(yes_and_no, _VERDICTS if context.are_tags else _CHECKED_ROWS, source)


def refuse_marks_of_checked_rows(
    Y: Cells, scores: Cells, labels: Sequence[str], source: object
) -> None:
    """Refuse a label that has no score, if no other label is ever true without it.

    Beside each row's top scores, a column such as "reviewed" would pass for a label that the model
    always misses. `scores` may lack the last labels, which are ancestors.
    """
    is_true = sparse.csc_array(Y == 1)[:, : scores.shape[1]]
    has_scores = np.asarray((scores != 0).sum(axis=0)).ravel() > 0
    is_tagged = is_true[:, has_scores].sum(axis=1) > 0
    n_rows_with_label = is_true.sum(axis=0)
    n_tagged_rows_with_label = is_true[is_tagged].sum(axis=0)

    covers_tagged_rows = n_tagged_rows_with_label == is_tagged.sum()
    n_expected_without_label = is_tagged.mean() * (len(is_tagged) - n_rows_with_label)
    is_beyond_chance = n_expected_without_label >= _FEWEST_TAGGED_ROWS_BY_CHANCE
    marks = np.flatnonzero(~has_scores & covers_tagged_rows & is_beyond_chance)
    _refuse([labels[column] for column in marks.tolist()], _CHECKED_ROWS, source)


def _top_scores(scores: Cells | None) -> Floats | None:
    if scores is None:
        return None
    if sparse.issparse(scores):
        return np.asarray(scores.max(axis=1).toarray()).ravel()
    return np.asarray(scores.max(axis=1))


def refuse_answers(unread: pd.DataFrame, scores: Mapping[str, Floats], source: object) -> None:
    """Refuse answers whose scores are the confidence in them. This needs no true labels.

    `scores` has, for each column that may hold answers, the scores that go with its cells.
    """
    answers = []
    n_noes = 0
    n_confident_noes = 0
    for name, column in unread.items():
        if name not in scores or _NAME_OF_A_TRUTH.search(loosely(name)):
            continue
        if holds_yes_and_no(column):
            beside_noes = scores[name][says_no(column)]
            answers.append(name)
            n_noes += len(beside_noes)
            n_confident_noes += int(np.count_nonzero(beside_noes >= _LEAST_CONFIDENCE))
    if n_confident_noes > _LEAST_SHARE_OF_CONFIDENT_NOES * n_noes:
        _refuse(answers, _ANSWERS, source)


def scores_named_in(
    columns: Iterable[str], labels: Sequence[str], scores: Floats
) -> dict[str, Floats]:
    """For each column that is named after a label, or that has only one to mean, its scores."""
    if len(labels) == 1:
        return dict.fromkeys(columns, scores[:, 0])
    header = Header(labels)
    scores_of_column: dict[str, Floats] = {}
    for column in columns:
        for _, stem, _ in affixes(column):
            label = header.find(stem)
            if label is not None:
                scores_of_column.setdefault(column, scores[:, label])
    return scores_of_column


def _refuse(names: list[str], cause_and_cure: str, source: object) -> None:
    if not names:
        return
    if len(names) == 1:
        subject = f"the column {quoted_names(names)} holds"
    else:
        subject = f"the columns {quoted_names(names)} hold"
    raise GuaranteeError(
        f"{source}: {subject} {cause_and_cure}. For a column that is about something else, pass "
        f"{option('ignore_columns', names)}."
    )


def cure_for_unscored(labels: Sequence[str], are_tags: bool) -> str:
    """How to leave out true labels that have no scores. A column may also be no label at all."""
    if are_tags:
        return f"To leave them out, name the labels to keep with {option('label_columns')}."
    return (
        "If such a column says which rows were checked, have a person check every row of a random "
        f"sample. To leave it out, pass {option('ignore_columns', list(labels))}."
    )


def read_ignored(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """The argument `ignore_columns`. One name stands for a list of it."""
    if names is None:
        return ()
    if isinstance(names, str):
        return (names,)
    return tuple(dict.fromkeys(map(str, names)))


def all_but(names: Iterable[str], kept: Iterable[str]) -> list[str]:
    """The `names` that are not among the `kept`, however they are typed."""
    loose_kept = set(map(loosely, kept))
    return [name for name in names if loosely(name) not in loose_kept]


def ignored_in_truth(ignored: Sequence[str], score_columns: Sequence[str]) -> list[str]:
    """Ignoring the answers in `cat`, beside `cat_score`, must not take away the truth of `cat`."""
    return [name for name in ignored if not fullest_matchings(score_columns, [name])]


def without_columns(table: Data, ignored: Sequence[str]) -> Data:
    """A data frame without those of the `ignored` columns that it has. All else stays as it is."""
    if not ignored:
        return table
    frame = plain(table)
    names = column_names(frame) or ()
    dropped = set(map(Header(names).find, ignored)) - {None}
    if not dropped:
        return table
    return frame[[name for j, name in enumerate(frame.columns) if j not in dropped]]
