"""Signs in the calibration rows that the probabilities are too good, or too bad, to be true."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelsure._data.gaps import MOST_GRADES
from labelsure._data.pairing import may_be_positions, quoted_names
from labelsure._data.sample import Sample
from labelsure._data.stretches import unrelated_stretch
from labelsure._plugins.exceptions import GuaranteeError, GuaranteeWarning
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn
from labelsure._tables.cells import (
    padded_rows,
    row_blocks,
    stored_cells,
    take_from_each,
    take_rows,
    values_at,
    zero_unknown,
)
from labelsure._tables.shapes import Cells, Data, Floats, Ints

# The warnings look at a table of at most this size, which is small enough to hold several times.
_MOST_ROWS = 5000
_MOST_LABELS = 200
_MOST_CELLS = 1 << 21
_FEWEST_ROWS = 20  # Fewer may all be right, or all alike, by chance.

# Scores that are no probabilities.
_ALIKE = 1e-3  # The range of the scores, as a share of the highest.
_SURE = 1 - 1e-6
_MOST_SURE_MISTAKES = 2
_FEWEST_RANKED_ROWS = 8
_TILT_STANDARD_ERRORS = 3

# Scores that repeat the truth of one label.
_FEWEST_REPEATED_TAGS = 10  # A rare label may be right every time by chance.

# Scores that are too good, as on a classifier's own training rows.
_PLAUSIBLE_SHARE_WRONG = 0.01
_FEWEST_EXPECTED_ERRORS = 30  # From here, chance hardly ever halves a count.
_HEDGE = (
    0.35  # A score within this of 0.5 hedges. One beyond it, on the wrong side, is badly wrong.
)
_MISTAKES_PER_BAD_ONE = 25

# Scores that are worse than chance.
_FEWEST_ROWS_TO_CORRELATE = 50
_FEWEST_OF_A_CLASS = 5
_CORRELATION_MARGIN = 0.2  # Labels that go together may predict each other a little better.
_MARGIN_STANDARD_ERRORS = 4
_NO_CORRELATION = 0.02
_WORST_RELATIVE_ERROR = 1.3
_LEAST_VARIANCE = 1e-24  # Avoids a division by 0.


def warn_of_signs(proba: Cells, rows: Sample, may_leak: bool) -> None:
    """Warn if evenly spaced rows look too good, or worse than chance."""
    n_cells = proba.nnz if sparse.issparse(proba) else proba.size
    step = 1 + max(rows.n_rows // _MOST_ROWS, n_cells // _MOST_CELLS)
    proba, Y, unknown = take_from_each(slice(None, None, step), proba, rows.Y, rows.unknown)
    if may_leak:
        _warn_if_too_good(proba, Y, unknown)
    _warn_if_mispaired(proba, Y, unknown, rows.label_names)


def refuse_false_scores(
    scores_of: Callable[[Data], Cells], rows: Sample, were_graded: bool, is_searched: bool
) -> None:
    """Refuse scores that are not the model's own for these rows."""
    _refuse_unreal_scores(scores_of, rows, were_graded, is_searched)
    _refuse_mispaired_stretch(scores_of, rows)


def refuse_repeated_truth(scores_of: Callable[[Data], Cells], rows: Sample) -> None:
    """Refuse a label whose scores only repeat its truth, where the other labels' are graded.

    A column such as "reviewed" that stands in both tables would pass for a label that is never
    wrong, and would raise every precision and recall.
    """
    rows = _spread_over_file(rows)
    scores, Y, unknown = scores_of(rows.X), rows.Y, rows.unknown
    labels: Ints = np.arange(len(rows.label_names))
    if sparse.issparse(scores):
        labels, scores, Y, unknown = _of_commonest_labels(scores, Y, unknown)
    is_true = Y > 0
    is_false = ~is_true if unknown is None else ~is_true & ~unknown

    # Such a column has one value in all its true cells, and a lower one in all its false cells.
    is_highest = scores == scores.max(axis=0, initial=0)
    is_lowest = scores == scores.min(axis=0, initial=1)
    breaks_pattern = (is_true & ~is_highest) | (is_false & (is_highest | ~is_lowest))
    repeats_truth = ~breaks_pattern.any(axis=0) & (is_true.sum(axis=0) >= _FEWEST_REPEATED_TAGS)
    if rows.ancestry:  # The root of a hierarchy is true in every row.
        repeats_truth &= ~rows.ancestry.is_parent[labels]
    # A model that gives only a few grades may well give one label just two of them.
    if not repeats_truth.any() or len(np.unique(scores[:, ~repeats_truth])) <= MOST_GRADES:
        return

    names = [rows.label_names[label] for label in labels[repeats_truth]]
    raise GuaranteeError(
        f"The scores of {quoted_names(names)} only repeat the truth, while those of the other "
        "labels are graded. A column that stands in both tables, such as one that marks the "
        "checked rows, would count as a label that is never wrong, and hide the others' mistakes. "
        f"To leave it out, pass {option('ignore_columns', names)}. If it is a label on which "
        f"the model made no mistake, say so with {option('verified', True)}."
    )


def _refuse_mispaired_stretch(scores_of: Callable[[Data], Cells], rows: Sample) -> None:
    """Rows that have identifiers were probably paired by them, so they get only a warning."""
    rows = _spread_over_file(rows)
    proba, Y, unknown = scores_of(rows.X), rows.Y, rows.unknown
    if sparse.issparse(proba):
        _, proba, Y, unknown = _of_commonest_labels(proba, Y, unknown)
    is_known = np.ones(Y.shape, dtype=bool) if unknown is None else ~unknown
    stretch = unrelated_stretch(proba, Y, is_known)
    if stretch is None or _is_a_stratum(rows, stretch):
        return

    first, last = rows.positions[stretch][[0, -1]] + 1
    sign = (
        f"From about row {first:,} to row {last:,}, the truth does not go with the scores, as it "
        "does in the other rows. That stretch seems to be paired wrongly, as when the parts of a "
        "file are joined in another order."
    )
    identifiers = rows.identifiers
    if identifiers is None or may_be_positions(identifiers):
        raise GuaranteeError(
            f"{sign} Put both in the same order, or give both a column of identifiers (in Python, "
            "a named index). Rows with identifiers are never refused for this."
        )
    warn(f"{sign} Check that those rows have their own scores and truth.", GuaranteeWarning)


def _spread_over_file(rows: Sample) -> Sample:
    """Evenly spaced rows in the order given. A group has one, since its rows may fail together."""
    order = np.argsort(rows.positions, kind="stable")
    if rows.groups:
        first_of_group = np.unique(rows.group_numbers[order], return_index=True)[1]
        order = order[np.sort(first_of_group)]
    n_labels = len(rows.label_names)
    if sparse.issparse(rows.Y):
        n_labels = min(n_labels, _MOST_LABELS)
    step = 1 + max(len(order) // _MOST_ROWS, len(order) * n_labels // _MOST_CELLS)
    return rows.take(order[::step])


def _is_a_stratum(rows: Sample, stretch: slice) -> bool:
    """Whether its rows are mostly of strata that lie mostly in it. A model may fail on those."""
    if not rows.strata:
        return False
    strata = rows.strata.index
    n_rows = np.bincount(strata)
    n_inside = np.bincount(strata[stretch], minlength=len(n_rows))
    lies_inside = n_inside > n_rows / 2
    has_others = not lies_inside[n_rows > 0].all()
    return bool(has_others and n_inside[lies_inside].sum() > n_inside.sum() / 2)


def _of_commonest_labels(
    proba: Cells, Y: Cells, unknown: Cells
) -> tuple[Ints, Cells, Cells, Cells]:
    """Those labels of sparse tables, and their columns of each as a dense one."""
    commonest = np.argsort(-Y.sum(axis=0), kind="stable")[:_MOST_LABELS]
    if unknown is not None:
        unknown = unknown[:, commonest].toarray()
    return commonest, proba[:, commonest].toarray(), Y[:, commonest].toarray(), unknown


def _refuse_unreal_scores(
    scores_of: Callable[[Data], Cells], rows: Sample, were_graded: bool, is_searched: bool
) -> None:
    """Refuse scores that are the truth itself, all alike, or sorted by rank."""
    equal_truth = are_alike = are_high = descend = True
    lowest = 1.0
    highest = 0.0
    # Real scores show none of these signs even in the first few rows, which saves reading the rest.
    for block in slice(_FEWEST_ROWS), *row_blocks(rows.Y):
        proba = scores_of(take_rows(rows.X, block))
        Y, unknown = take_from_each(block, rows.Y, rows.unknown)
        is_dense = not sparse.issparse(proba)
        lowest = stored_cells(proba).min(initial=lowest)
        highest = stored_cells(proba).max(initial=highest)

        equal_truth = equal_truth and not (zero_unknown(proba, unknown) != Y).sum()
        are_alike = are_alike and highest - lowest <= _ALIKE * highest
        are_high = are_high and is_dense and lowest >= 0.5
        descend = descend and is_dense and (proba[:, 1:] <= proba[:, :-1]).all()
        if not (equal_truth or are_alike or are_high or descend):
            return

    # A few hard tags may all be right, unless the model used to give graded scores.
    has_enough_rows = rows.n_rows >= _FEWEST_ROWS
    if equal_truth and (has_enough_rows or were_graded) and rows.Y.sum():
        raise GuaranteeError(
            f"The scores equal the true labels in all {rows.n_rows:,} rows, so they show nothing "
            "of the model's mistakes. Give the model's own scores. If these are its own, label "
            "more rows, until some show a mistake."
        )

    # The other signs are weighed on the last block.
    errors = zero_unknown(proba - Y, unknown)
    # Plain tags are all 1. With 0.5 for no opinion, regions still learn which labels go together.
    is_meant = lowest == highest and (not is_dense or (lowest == 0.5 and is_searched))
    are_useless = are_alike and has_enough_rows and not is_meant
    # A sigmoid takes confidences from 0 to 100 to 0.5 or more, and most of them to 1.
    are_saturated = are_high and (errors > _SURE).sum() > _MOST_SURE_MISTAKES
    if are_useless or are_saturated:
        raise GuaranteeError(
            "The scores are all alike, or nearly, so they cannot tell true labels from false ones. "
            "Give the model's own probabilities. Divide confidences from 0 to 100 by 100, and do "
            "not pass them through a sigmoid."
        )
    if descend and _are_sorted_by_rank(proba, Y, errors):
        raise GuaranteeError(
            "The scores descend in every row and the truth does not, so they seem to be "
            "sorted by rank. Give each score its label, as in "
            '[{"cat": 0.9, "dog": 0.2}, ...], or put them in the order of the labels.'
        )


def _are_sorted_by_rank(proba: Cells, Y: Cells, errors: Cells) -> bool:
    """For scores that descend in every row: whether they do so more steeply than the truth.

    Labels may simply get rarer from left to right, but then the errors have no tilt.
    """
    n_rows, n_labels = Y.shape
    if n_rows < _FEWEST_RANKED_ROWS or not (Y[:, 1:] > Y[:, :-1]).any():
        return False
    if not (np.ptp(proba, axis=0).any() and np.ptp(proba, axis=1).any()):
        return False
    tilts = errors @ np.linspace(1, -1, n_labels)
    standard_error = tilts.std() / np.sqrt(n_rows)
    return bool(tilts.mean() > _TILT_STANDARD_ERRORS * standard_error)


def _warn_if_too_good(proba: Cells, Y: Cells, unknown: Cells) -> None:
    proba = zero_unknown(proba, unknown)
    if sparse.issparse(proba):
        in_either = proba + Y
        proba = padded_rows(in_either, values_at(proba, in_either))
        Y = padded_rows(in_either, values_at(Y, in_either))

    n_rows = len(Y)
    errors = np.abs(Y - proba)
    is_wrong = errors >= 0.5
    n_wrong_rows = is_wrong.any(axis=1).sum()
    mistakes = errors[is_wrong]
    n_wrong = len(mistakes) - np.sum(mistakes == 0.5) / 2  # A tie is half a mistake.

    # A forest hedges on its training rows as on any, but there it is seldom wrong, and never badly.
    n_expected = 0.0
    if np.sum(mistakes > 0.5 + _HEDGE) <= n_wrong / _MISTAKES_PER_BAD_ONE:
        hedged = proba[np.abs(proba - 0.5) <= _HEDGE]
        n_expected = np.minimum(hedged, 1 - hedged).sum()

    if n_rows >= _FEWEST_ROWS and n_wrong_rows <= _PLAUSIBLE_SHARE_WRONG * n_rows:
        sign = f"only {n_wrong_rows} of {n_rows} rows have a wrong label"
    elif n_expected >= max(_FEWEST_EXPECTED_ERRORS, 2 * n_wrong):
        sign = f"{n_wrong:.0f} labels are wrong, few badly, where {n_expected:.0f} are expected"
    else:
        return
    warn(
        f"The calibration errors are implausibly near zero: {sign}. If the classifier was trained "
        "on these rows, the guarantee does not hold: calibrate on rows that it has never seen. "
        "This is only a sign: a very accurate model shows it on new rows too, and a milder overfit "
        "does not.",
        GuaranteeWarning,
    )


class _Agreement(NamedTuple):
    """How well the scores of some labels agree with the truth."""

    correlations: Floats  # At [j, k], of the truth of label j with the scores of label k.
    relative_error: float  # Their squared error, over that of each label's frequency.


def _warn_if_mispaired(proba: Cells, Y: Cells, unknown: Cells, names: tuple[str, ...]) -> None:
    if sparse.issparse(proba):
        commonest, proba, Y, unknown = _of_commonest_labels(proba, Y, unknown)
        names = tuple(names[label] for label in commonest)
    if len(Y) < _FEWEST_ROWS_TO_CORRELATE:
        return

    # Only labels with enough of both classes, and with scores that vary, can show a correlation.
    n_true = Y.sum(axis=0)
    n_known = len(Y) if unknown is None else len(Y) - unknown.sum(axis=0)
    scores_vary = (proba != proba[0]).any(axis=0)
    n_rarer = np.where(scores_vary, np.minimum(n_true, n_known - n_true), 0)
    n_labels = min(_MOST_LABELS, (n_rarer >= _FEWEST_OF_A_CLASS).sum())
    if n_labels == 0:
        return
    labels = np.argsort(-n_rarer, kind="stable")[:n_labels]

    frequencies = n_true / np.maximum(n_known, 1)
    agreement = _agreement(proba, Y, unknown, frequencies, labels)
    fault = _fault_in(agreement, [names[label] for label in labels], len(Y))
    if fault:
        warn(
            f"The probabilities are far worse than chance on the calibration rows. {fault}. Check "
            "whether they are inverted, or their rows or columns mispaired with the labels. As "
            "they are, answers will be large.",
            GuaranteeWarning,
        )


def _agreement(
    proba: Cells, Y: Cells, unknown: Cells, frequencies: Floats, labels: Ints
) -> _Agreement:
    # A line for each label, less its frequency. In unknown cells, 0 on both sides says nothing.
    truth = Y.T[labels] - frequencies[labels, np.newaxis]
    scores = proba.T[labels] - frequencies[labels, np.newaxis]
    if unknown is not None:
        truth[unknown.T[labels]] = 0
        scores[unknown.T[labels]] = 0
    bias = scores.mean(axis=1)
    scores -= bias[:, np.newaxis]

    n_rows = len(Y)
    truth_variances = np.vecdot(truth, truth) / n_rows
    score_variances = np.vecdot(scores, scores) / n_rows
    covariances = truth @ scores.T / n_rows
    scales = np.sqrt(np.outer(truth_variances, np.maximum(score_variances, _LEAST_VARIANCE)))
    squared_errors = truth_variances + score_variances - 2 * np.diag(covariances) + bias**2
    return _Agreement(covariances / scales, squared_errors.sum() / truth_variances.sum())


def _fault_in(agreement: _Agreement, names: list[str], n_rows: int) -> str | None:
    """In words: that the scores are inverted, belong to other labels, or predict nothing."""
    correlations = agreement.correlations
    matched = np.diag(correlations)
    standard_error = 1 / np.sqrt(n_rows)
    margin = _CORRELATION_MARGIN + _MARGIN_STANDARD_ERRORS * standard_error

    inverted = np.flatnonzero(matched < -margin)
    if len(inverted):
        return f"They look inverted for {quoted_names([names[label] for label in inverted])}"

    # In a swap, a column predicts another label far better than either predicts its own.
    best_column = correlations.argmax(axis=1)
    advantage = correlations.max(axis=1) - np.maximum(matched, matched[best_column])
    swapped = np.flatnonzero(advantage > margin)
    if len(swapped) > 1:
        label = swapped[0]
        return f"The column of {names[best_column[label]]!r} predicts {names[label]!r}"

    by_chance = _NO_CORRELATION + 2 * standard_error / np.sqrt(len(names))
    if agreement.relative_error > _WORST_RELATIVE_ERROR and matched.mean() < by_chance:
        ratio = agreement.relative_error
        return f"Their squared error is {ratio:.1f} times that of each label's frequency"
    return None
