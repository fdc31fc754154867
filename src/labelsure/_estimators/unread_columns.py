"""Holding the data frames of labelled rows to the rule on columns that nothing reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from labelsure._data.embeddings import read_evidence, with_features
from labelsure._data.features import feature_array
from labelsure._data.finished_table import refuse_answer_sheet, refuse_finished
from labelsure._data.gaps import MOST_GRADES
from labelsure._data.keys import key_names
from labelsure._data.left_out import (
    LabelledContext,
    all_but,
    cure_for_unscored,
    ignored_in_truth,
    leave_out,
    without_columns,
)
from labelsure._data.pairing import column_names, quoted_names
from labelsure._data.schema import Schema, as_named_frame
from labelsure._data.score_columns import fullest_matchings
from labelsure._data.scored_labels import scored_labels
from labelsure._data.tables import plain
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.shapes import Cells, Data

# A column of yes and no, or of the weights of a few bands, has no more different values than this.
_MOST_VALUES_OF_A_MARK = 20


class Tables(NamedTuple):
    X: Data
    Y: Data


def first_tables(
    X: Data, Y: Data, ignored: Sequence[str], is_scores: bool, has_label_space: bool
) -> Tables:
    """Without the ignored columns. If every column but a few has a partner, those are judged."""
    _refuse_models_tags(Y, ignored)
    X = without_columns(X, ignored)
    if not is_scores:
        return Tables(X, without_columns(Y, ignored))
    score_columns = column_names(plain(X)) or ()
    Y = without_columns(Y, ignored_in_truth(ignored, score_columns))
    if has_label_space:  # In a hierarchy, either side may have labels that the other lacks.
        return Tables(X, Y)

    true_columns = column_names(plain(Y)) or ()
    if 0 < len(score_columns) < len(true_columns):
        spare = _judge_spare_truth(plain(Y), scored_labels(plain(X), true_columns))
        Y = without_columns(Y, spare.harmless)
    if 0 < len(true_columns) < len(score_columns):
        matchings = fullest_matchings(score_columns, true_columns)
        if len(matchings) == 1 and len(matchings[0]) == len(true_columns):
            frame = as_named_frame(plain(X))
            names = list(matchings[0].values())
            context = LabelledContext(true_columns, scores=feature_array(frame, names, "X"))
            leave_out(frame.drop(columns=names), context, "X")
    return Tables(X, Y)


def judge_labels_never_listed(X: Data, Y: Cells, labels: Sequence[str]) -> None:
    """Lists of tags make a label of every column of X, so judge those that no list names.

    A rare label is no cause for doubt, so only columns that are unlike the others' scores count.
    """
    if not column_names(X):
        return
    frame = as_named_frame(X)
    n_true = np.asarray(Y.sum(axis=0)).ravel()
    never_listed = [label for label, count in zip(labels, n_true, strict=False) if count == 0]
    doubtful = frame.columns.intersection(never_listed).tolist()
    listed = frame.columns.difference(doubtful).tolist()
    if not doubtful or not listed:
        return

    scores = feature_array(frame, listed, "X")
    are_graded = len(pd.unique(scores.ravel())) > MOST_GRADES
    are_probabilities = not (scores > 1).any()
    unlike_scores = []
    for name, cells in zip(doubtful, feature_array(frame, doubtful, "X").T, strict=True):
        has_few_values = 1 < len(pd.unique(cells)) <= _MOST_VALUES_OF_A_MARK
        if (are_graded and has_few_values) or (are_probabilities and (cells > 1).any()):
            unlike_scores.append(name)
    leave_out(frame[unlike_scores], LabelledContext(listed, scores=scores), "X")


def later_tables(
    schema: Schema,
    X: Data,
    Y: Data,
    ignore_columns: Sequence[str],
    keys: Sequence[Data],
    only_teach: bool = False,
) -> Tables:
    """Without the columns that are ignored, here or by the model. X's unread ones are judged.

    `keys` are the strata, groups and so on, whose names say what some columns are.
    """
    X, features = read_evidence(X, schema.is_scores)
    X, Y = _later_tables(schema.ignoring(ignore_columns), X, Y, keys, only_teach)
    return Tables(with_features(X, features), Y)


def _later_tables(
    schema: Schema, X: Data, Y: Data, keys: Sequence[Data], only_teach: bool
) -> Tables:
    _refuse_models_tags(Y, schema.ignored)
    X = without_columns(X, schema.ignored_in_input)
    Y = without_columns(Y, all_but(schema.ignored, schema.labels))
    if Y is None:
        return Tables(X, Y)

    if schema.ancestry is None:  # In a hierarchy, the truth may well have more labels.
        spare = _judge_spare_truth(plain(Y), schema.labels, only_teach)
        _refuse_new_labels(spare.may_be_labels)
        Y = without_columns(Y, spare.harmless)

    unread, scores = schema.unread_in(plain(X))
    said = [*schema.key_columns, *schema.truth_columns, *(column_names(plain(Y)) or ())]
    for key in keys:
        said += key_names(key)
    unexplained = unread[all_but(unread.columns, said)]
    leave_out(
        unexplained, LabelledContext(schema.labels, scores=scores, only_teach=only_teach), "X"
    )
    return Tables(X, Y)


def _refuse_models_tags(Y: Data, ignored: Sequence[str]) -> None:
    """Whatever can use a finished table has cut it by now, in `finished_rows.py`."""
    refuse_finished(Y)
    if hasattr(Y, "columns"):
        refuse_answer_sheet(plain(without_columns(Y, ignored)), "Y")


class _SpareColumns(NamedTuple):
    may_be_labels: list[str]
    harmless: list[str]


def _judge_spare_truth(Y: Data, labels: Sequence[str], only_teach: bool = False) -> _SpareColumns:
    """Judge what Y has beside all the `labels`. Those that may be labels are for the caller."""
    columns = column_names(Y) or ()
    spare = all_but(columns, labels)
    if not spare or all_but(labels, columns):
        return _SpareColumns([], [])
    frame = as_named_frame(Y)
    may_be_labels = [name for name in spare if _may_be_a_label(frame[name])]
    others = all_but(spare, may_be_labels)
    leave_out(frame[others], LabelledContext(labels, only_teach=only_teach), "Y")
    return _SpareColumns(may_be_labels, others)


def _may_be_a_label(column: pd.Series) -> bool:
    """Whether it holds mostly 0, 1 and the marks of unknown labels."""
    cells = column.dropna().infer_objects()
    if cells.empty or not is_numeric_dtype(cells):
        return False
    return bool(cells.astype(float).isin([0, 1, -1, -100]).mean() > 0.5)


def _refuse_new_labels(names: list[str]) -> None:
    if names:
        raise GuaranteeError(
            f"Y has the labels {quoted_names(names)}, which the model lacks. Leaving them out "
            "would hide their misses. If one is new, fit a new model. "
            + cure_for_unscored(names, are_tags=False)
        )
