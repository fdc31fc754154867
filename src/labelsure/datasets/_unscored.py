"""Rows that only the truth has. A detector may have seen them, and found nothing."""

from collections.abc import Collection
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import rel_entr

from labelsure._data.pairing import quoted_names
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._tables.shapes import Bools, Floats, Ints
from labelsure.datasets._identifiers import comparable, hashed
from labelsure.datasets._scores import is_graded, may_be_scores, scored_labels
from labelsure.datasets._table import Matrix, Table, frame_of

# Whole scores of so many rows would hold some row whose top score is below any usual cut.
_FEWEST_ROWS_TO_DOUBT = 20
_LOWEST_USUAL_CUT = 0.1
# People cut at a multiple of 0.05. The density of top scores is judged up to 0.1 above it.
_CUTS_PER_UNIT = 20
_EDGE_WIDTH = 0.1
_FEWEST_ROWS_AT_AN_EDGE = 80
# If they are evenly dense, the first lies within five mean gaps of the cut, 99 times in 100, and
# their mean is near the middle. If they thin out toward the cut, the mean is 2/3 or more.
_MOST_GAPS_TO_THE_FIRST = 5
_HIGHEST_EVEN_MEAN = 0.56
_FALSE_ALARM_RATE = 1e-6


def _cure() -> str:
    return (
        "Leaving them out would hide the labels that were missed in them. If the model saw those "
        f"rows, pass {option('unscored', 'zero')}. If it never did, pass "
        f"{option('unscored', 'drop')}."
    )


def looks_cut(table: Table) -> bool:
    """Whether it leaves scores out, or has only the rows whose top score passed a cut."""
    if table.matrix:
        scores = table.matrix.values
        if table.matrix.is_sparse or scores.shape[1] == 1:
            return True
    else:
        graded = [j for j in range(len(table.names)) if is_graded(table, j)]
        if not graded:
            return False
        scores = table.numbers(graded)

    top_scores = scores.max(axis=1)
    if len(table) < _FEWEST_ROWS_TO_DOUBT or not _LOWEST_USUAL_CUT <= top_scores.min() <= 1:
        return False
    if scores.shape[1] == 1:
        return True
    # The top of a softmax has an edge by nature.
    return _ends_at_an_edge(top_scores) and not np.allclose(scores.sum(axis=1), 1, atol=0.01)


def _ends_at_an_edge(top_scores: Floats) -> bool:
    """Whole scores thin out toward their lowest. Cut ones stay as dense, down to a round number."""
    cut = np.floor(_CUTS_PER_UNIT * top_scores.min() + 1e-9) / _CUTS_PER_UNIT
    width = np.clip(1 - cut, 1 / _CUTS_PER_UNIT, _EDGE_WIDTH)
    near_the_cut = np.unique(top_scores[top_scores < cut + _EDGE_WIDTH])
    heights = (near_the_cut - cut) / width
    if len(heights) < _FEWEST_ROWS_AT_AN_EDGE:
        return False
    starts_at_the_cut = heights[0] < _MOST_GAPS_TO_THE_FIRST / len(heights)
    return bool(starts_at_the_cut and heights.mean() < _HIGHEST_EVEN_MEAN)


def refuse_unlike_rows(
    scores: Table, truth_path: object, labels: Matrix, order: Ints, is_unlabelled: Bools | None
) -> None:
    """Refuse a truth whose rows with scores, those in `order`, are no random part of it.

    The hypothesis is that having scores is independent of an event: having a given label, any
    label, or several. Each event gets a G-test on its 2 x 2 table, with Bonferroni's correction.
    """
    n_rows = labels.values.shape[0]
    has_scores = np.zeros(n_rows, dtype=bool)
    has_scores[order] = True
    if has_scores.all():
        return

    names = labels.column_names
    tested = scored_labels(scores, names, scores.names) or list(range(len(names)))
    events = [*(repr(names[j]) for j in tested), "a label", "several labels"]
    Y = labels.values[:, tested]
    is_present = sparse.csr_array(Y == 1, dtype=np.int64)
    n_labels_of_row = is_present.sum(axis=1)

    # `sides` is (2, rows): those with scores, and those without. The counts are (2, events).
    sides = np.array([has_scores, ~has_scores], dtype=np.int64)
    if is_unlabelled is not None:
        sides *= ~is_unlabelled[:n_rows]
    with_any = sides @ (n_labels_of_row > 0)
    with_several = sides @ (n_labels_of_row > 1)
    n_with_event = np.column_stack([sides @ is_present, with_any, with_several])
    n_known = np.tile(sides.sum(axis=1, keepdims=True), len(events))
    if Y.dtype.kind == "f" and not sparse.issparse(Y):
        n_known[:, : len(tested)] -= sides @ sparse.csr_array(np.isnan(Y))

    observed = np.array([n_with_event, n_known - n_with_event])
    share_of_side = n_known / np.maximum(n_known.sum(axis=0), 1)
    expected = observed.sum(axis=1, keepdims=True) * share_of_side
    # This is G / 2. With one degree of freedom, it exceeds x with a chance of under exp(-x).
    log_likelihood_ratios = rel_entr(observed, expected).sum(axis=(0, 1))
    worst = int(log_likelihood_ratios.argmax())
    if log_likelihood_ratios[worst] > np.log(len(events) / _FALSE_ALARM_RATE):
        scored_rate, unscored_rate = n_with_event[:, worst] / n_known[:, worst]
        raise GuaranteeError(
            f"{(~has_scores).sum():,} rows of {truth_path} have no score in {scores.path}, and are "
            f"no random part: {unscored_rate:.1%} of them have {events[worst]}, against "
            f"{scored_rate:.1%} of the others. {_cure()}"
        )


@attrs.frozen(eq=False)
class UnscoredRows:
    """The rows of a file of labels whose identifiers a file of scores lacks."""

    scores: Table
    identifier: int
    truth: Table
    key: int

    def refuse_if_cut(self, is_known_to_be_cut: bool) -> None:
        """Refuse to leave them out, if the scores seem to be only those above a cut."""
        if self._truth_has_no_more() or not (is_known_to_be_cut or looks_cut(self.scores)):
            return
        lines = self._preceding_rows().index
        if len(lines):
            raise GuaranteeError(
                f"{self.scores.path} seems to list only the scores above a cut, and "
                f"{len(lines):,} rows of {self.truth.path} have none: {self._shown(lines)}. "
                + _cure()
            )

    def as_zeros(self, kept_apart: Collection[str]) -> Table:
        """The scores, with a row of zeros for each. The truth gives their columns `kept_apart`."""
        scores = self.scores
        if self._truth_has_no_more():
            return scores
        preceding_rows = self._preceding_rows()
        lines = preceding_rows.index
        if not len(lines):
            return scores

        # Each follows the row that it follows in the truth: at the end, they would look like drift.
        order = np.append(np.arange(len(scores)), preceding_rows).argsort(kind="stable")
        apart = scores.present(kept_apart)
        arrays = [self._extended(j, lines, j in apart)[order] for j in range(len(scores.names))]
        matrix = scores.matrix and _with_rows_of_zeros(scores.matrix, len(lines), order)
        scores.notes.append(
            f"{len(lines):,} rows of {self.truth.path} have no score, and get 0 for each label."
        )
        return attrs.evolve(
            scores,
            frame=frame_of(scores.names, arrays),
            lines=np.pad(scores.lines, (0, len(lines)))[order],
            matrix=matrix,
        )

    def _truth_has_no_more(self) -> bool:
        """A quick test, which most pairs of files pass."""
        ids = self.scores.texts(self.identifier)
        keys = self.truth.texts(self.key)
        if ids == keys:
            return True
        # The sums of two sets of hashes agree only if the sets do. That saves looking each one up.
        if len(ids) == len(keys) and sum(map(hash, ids)) == sum(map(hash, keys)):
            return True
        return bool(hashed(keys).isin(hashed(ids)).all())

    def _preceding_rows(self) -> pd.Series:
        """By the first line in the truth of each: the row with scores that comes before it, or -1.

        It is empty if the files share no identifier, which the join refuses.
        """
        ids = self.scores.texts(self.identifier)
        keys = self.truth.texts(self.key)
        if not set(ids) <= set(keys):
            ids = comparable(ids)
            keys = comparable(keys)
        row_of_id = {name: row for row, name in enumerate(ids)}
        rows = pd.Series(keys).drop_duplicates().map(row_of_id)
        if rows.isna().all():
            return rows.iloc[:0]
        return rows.ffill().fillna(-1)[rows.isna()]

    def _extended(self, column: int, lines: pd.Index, is_kept_apart: bool) -> NDArray[Any]:
        """A column of the scores, and then its cells for these lines of the truth."""
        scores = self.scores
        name = scores.names[column]
        is_identifier = column == self.identifier
        is_free = not is_identifier and not is_kept_apart
        if is_free and (may_be_scores(scores, column) or scores.is_binary(column)):
            return np.append(scores.numbers([column], True), np.zeros(len(lines)))

        in_truth = self.key if is_identifier else self.truth.header.find(name)
        if in_truth is not None:
            added = self.truth.cells(in_truth)[lines].tolist()
        elif is_kept_apart:
            raise ValueError(
                f"The rows {self._shown(lines)} have no score, so {scores.path} does not give "
                f"their {name!r}. Add that column to {self.truth.path}."
            )
        else:
            added = [""] * len(lines)
        return np.array(scores.texts(column) + added, dtype=object)

    def _shown(self, lines: pd.Index) -> str:
        return quoted_names(self.truth.cells(self.key)[lines].tolist())


def _with_rows_of_zeros(matrix: Matrix, n_rows: int, order: Ints) -> Matrix:
    zeros = sparse.csr_array((n_rows, matrix.values.shape[1]), dtype=matrix.values.dtype)
    values = sparse.vstack([sparse.csr_array(matrix.values), zeros], "csr")[order]
    return Matrix(values if matrix.is_sparse else values.toarray(), matrix.names)
