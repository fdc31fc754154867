"""Signs in the calibration rows that the probabilities are too good, or too bad, to be true."""

from collections.abc import Callable

import attrs
import numpy as np
from scipy import sparse
from scipy.special import entr

from labelsure._data.pairing import shown
from labelsure._data.sample import Sample
from labelsure._plugins.exceptions import GuaranteeError, GuaranteeWarning, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.cells import (
    cut,
    densified,
    packed,
    row_blocks,
    stored_cells,
    take_rows,
    values_at,
    without,
)
from labelsure._tables.shapes import Cells, Data, Floats, Ints

_FEWEST_ROWS = 20
_PLAUSIBLE_SHARE_WRONG = 0.01
_FEWEST_EXPECTED_ERRORS = 30
_FEWEST_ROWS_TO_CORRELATE = 50
_FEWEST_OF_A_CLASS = 5
_MOST_ROWS, _MOST_LABELS = 5000, 200
_MOST_CELLS = 1 << 21
_FEWEST_RANKED_ROWS = 8
_MOST_ROWS_TO_RANK = 1000
_LEAST_EVIDENCE = 20  # The log of a likelihood ratio. Chance gives it once in billions of cuts.
_RARELY = 0.25


def warn_of_signs(proba: Cells, rows: Sample, may_leak: bool) -> None:
    """It looks at evenly spaced rows, few enough to hold several times over."""
    n_cells = proba.nnz if sparse.issparse(proba) else proba.size
    step = 1 + max(rows.n_rows // _MOST_ROWS, n_cells // _MOST_CELLS)
    proba, Y, unknown = cut(slice(None, None, step), proba, rows.Y, rows.unknown)
    if may_leak:
        _warn_if_too_good(proba, Y, unknown)
    _warn_if_mispaired(proba, Y, unknown, rows.label_names)


def refuse_false_scores(
    scores_of: Callable[[Data], Cells], rows: Sample, were_graded: bool, is_searched: bool
) -> None:
    """A few hard tags may all be right, unless the model used to give graded scores."""
    signs = {"truth", "alike", "high", "ranked"}
    low, high = 1.0, 0.0
    for some in slice(_FEWEST_ROWS), *row_blocks(rows.Y):  # Real scores show none in a few rows.
        proba, (Y, unknown) = scores_of(take_rows(rows.X, some)), cut(some, rows.Y, rows.unknown)
        cells, is_dense = stored_cells(proba), not sparse.issparse(proba)
        low, high = cells.min(initial=low), cells.max(initial=high)
        shows = {
            "truth": not (without(proba, unknown) != Y).sum(),
            "alike": high - low <= 1e-3 * high,
            "high": is_dense and low >= 0.5,
            "ranked": is_dense and (proba[:, 1:] <= proba[:, :-1]).all(),
        }
        if not (signs := set(filter(shows.get, signs))):
            return
    is_enough, errors = rows.n_rows >= _FEWEST_ROWS, without(proba - Y, unknown)
    if "truth" in signs and (is_enough or were_graded) and rows.Y.sum():
        raise GuaranteeError(
            f"The scores equal the true labels in all {rows.n_rows:,} rows, so they show nothing "
            "of the model's mistakes. Give the model's own scores. If these are its own, label "
            "more rows, until some show a mistake."
        )
    # Plain tags are all 1. With 0.5 for no opinion, regions still learn which labels go together.
    is_meant = low == high and (not is_dense or (low == 0.5 and is_searched))
    is_alike = "alike" in signs and is_enough and not is_meant
    if is_alike or ("high" in signs and (errors > 1 - 1e-6).sum() > 2):
        raise GuaranteeError(
            "The scores are all alike, or nearly, so they cannot tell true labels from false ones. "
            "Give the model's own probabilities. Divide confidences from 0 to 100 by 100, and do "
            "not pass them through a sigmoid."
        )
    if "ranked" in signs and len(Y) >= _FEWEST_RANKED_ROWS and (Y[:, 1:] > Y[:, :-1]).any():
        # Labels may simply get rarer from left to right, but then the scores are no steeper.
        tilts = errors @ np.linspace(1, -1, Y.shape[1])
        if tilts.mean() > 3 * tilts.std() / np.sqrt(len(Y)) and all(
            np.ptp(proba, axis=k).any() for k in (0, 1)
        ):
            raise GuaranteeError(
                "The scores descend in every row and the truth does not, so they seem to be "
                "sorted by rank. Give each score its label, as in "
                '[{"cat": 0.9, "dog": 0.2}, ...], or put them in the order of the labels.'
            )


def beyond_detections(
    scores_of: Callable[[Data], Cells], rows: Sample, counts_misses: bool
) -> Sample:
    """If only high scores were checked, only precision can be promised."""
    if not _checks_only_detections(scores_of, rows):
        return rows
    if counts_misses:
        raise GuaranteeError(
            "It seems that only the detections were checked: labels with a high score are known, "
            "and those with a low score seldom are. The misses are among the unknown ones, so "
            "nothing can be promised about them. Check every label of a random sample of rows, or "
            "ask for precision alone."
        )
    # Left out, they would let the threshold sink to scores that nobody has checked.
    warn("Only the detections were checked, so unknown labels count as wrong.", LabelsureWarning)
    return attrs.evolve(rows, unknown=None)


def _checks_only_detections(scores_of: Callable[[Data], Cells], rows: Sample) -> bool:
    """For some label, for all together, for whole rows, or as the top few of each row."""
    rows = rows.take(np.arange(0, rows.n_rows, 1 + rows.n_rows // _MOST_ROWS_TO_RANK))
    if rows.unknown is None:
        return False
    # A parent is known whenever a child is true, so it says nothing about what was checked.
    is_open = (rows.n_unknown(0) > 0) & ~(rows.ancestry.is_parent if rows.ancestry else np.False_)
    labels = np.flatnonzero(is_open)[np.argsort(-rows.Y.sum(axis=0)[is_open])[:_MOST_LABELS]]
    if not len(labels):
        return False
    proba, unknown = (densified(t[:, labels], "") for t in (scores_of(rows.X), rows.unknown))
    # Ties have no order. A plain seed could be the one with which a user hid cells at random.
    proba = proba + 1e-12 * np.random.default_rng([0, 4]).random(proba.shape)
    has_label = rows.has_label
    known = np.take_along_axis(~unknown[has_label], np.argsort(-proba[has_label], axis=0), 0)
    whole = has_label[np.argsort(-proba.max(axis=1)), None]
    if _falls(known, 1) or _falls(known.sum(axis=1)[:, None], len(labels)) or _falls(whole, 1):
        return True
    # The cells checked in another row show how often the labels alone put the known ones on top.
    is_mixed = unknown.any(axis=1) & ~unknown.all(axis=1)
    proba, unknown = proba[is_mixed], unknown[is_mixed]
    own, other = (
        np.where(u, 2, proba).min(axis=1) > np.where(u, proba, -1).max(axis=1)
        for u in (unknown, np.roll(unknown, len(unknown) // 2, axis=0))
    )
    return bool(own.sum() > max(0.8 * len(own), other.sum() + 5 * np.sqrt((own != other).sum())))


def _falls(known: Cells, width: int) -> bool:
    """Whether, below some line, a column's cells are known far more rarely, and beyond chance."""

    def entropy(count: Ints, size: Ints | int) -> Floats:
        return np.asarray(size * (entr(count / size) + entr(1 - count / size)))

    if len(known) < 2 * _FEWEST_OF_A_CLASS:
        return False
    lines = np.geomspace(_FEWEST_OF_A_CLASS, len(known) // 2, 20).round().astype(int)
    lines = np.unique([lines, len(known) - lines])
    counts, size, n_above = known.cumsum(axis=0), width * len(known), width * lines[:, None]
    above, below = counts[lines - 1], counts[-1] - counts[lines - 1]
    if not (is_rarer := below / (size - n_above) < _RARELY * above / n_above).any():
        return False
    evidence = entropy(counts[-1], size) - entropy(above, n_above) - entropy(below, size - n_above)
    return bool((is_rarer & (evidence > _LEAST_EVIDENCE)).any())


def _warn_if_too_good(proba: Cells, Y: Cells, unknown: Cells) -> None:
    proba = without(proba, unknown)
    if sparse.issparse(proba):
        either = proba + Y
        proba, Y = (packed(either, values_at(table, either)) for table in (proba, Y))
    errors, n_rows = np.abs(Y - proba), len(Y)
    wrong_rows, mistakes = (is_wrong := errors >= 0.5).any(axis=1).sum(), errors[is_wrong]
    wrong, expected = len(mistakes) - np.sum(mistakes == 0.5) / 2, 0.0
    # A forest hedges on its training rows as on any, but there it is seldom wrong, and never badly.
    if np.sum(mistakes > 0.85) <= wrong / 25:
        hedged = proba[np.abs(proba - 0.5) <= 0.35]
        expected = np.minimum(hedged, 1 - hedged).sum()
    if n_rows >= _FEWEST_ROWS and wrong_rows <= _PLAUSIBLE_SHARE_WRONG * n_rows:
        sign = f"only {wrong_rows} of {n_rows} rows have a wrong label"
    elif expected >= max(_FEWEST_EXPECTED_ERRORS, 2 * wrong):
        sign = f"{wrong:.0f} labels are wrong, few badly, where {expected:.0f} are expected"
    else:
        return
    warn(
        f"The calibration errors are implausibly near zero: {sign}. If the classifier was trained "
        "on these rows, the guarantee does not hold: calibrate on rows that it has never seen. "
        "This is only a sign: a very accurate model shows it on new rows too, and a milder overfit "
        "does not.",
        GuaranteeWarning,
    )


def _warn_if_mispaired(proba: Cells, Y: Cells, unknown: Cells, names: tuple[str, ...]) -> None:
    if sparse.issparse(proba):
        common = np.argsort(-Y.sum(axis=0), kind="stable")[:_MOST_LABELS]
        proba, Y, unknown = (
            t if t is None else t[:, common].toarray() for t in (proba, Y, unknown)
        )
        names = tuple(names[j] for j in common)
    n_known, n_true = len(Y) - (0 if unknown is None else unknown.sum(axis=0)), Y.sum(axis=0)
    rarer = np.minimum(n_true, n_known - n_true) * (proba != proba[0]).any(axis=0)
    n_labels = min(_MOST_LABELS, (rarer >= _FEWEST_OF_A_CLASS).sum())
    if len(Y) < _FEWEST_ROWS_TO_CORRELATE or not n_labels:
        return
    labels = np.argsort(-rarer, kind="stable")[:n_labels]
    # A line for each label, less its frequency. In unknown cells, 0 on both sides says nothing.
    usual = (n_true / np.maximum(n_known, 1))[labels, None]
    truth, scores = Y.T[labels] - usual, proba.T[labels] - usual
    if unknown is not None:
        truth[unknown.T[labels]] = scores[unknown.T[labels]] = 0
    scores -= (bias := scores.mean(axis=1))[:, None]
    truth_var, scores_var = (np.vecdot(table, table) / len(Y) for table in (truth, scores))
    # covariances[j, k] is that of label j with the probabilities of label k.
    covariances = truth @ scores.T / len(Y)
    correlations = covariances / np.sqrt(np.outer(truth_var, np.maximum(scores_var, 1e-24)))
    own, noise = np.diag(correlations), 1 / np.sqrt(len(Y))
    excess = (truth_var + scores_var - 2 * np.diag(covariances) + bias**2).sum() / truth_var.sum()
    best = correlations.argmax(axis=1)
    margin = 0.2 + 4 * noise
    is_taken = correlations.max(axis=1) - np.maximum(own, own[best]) > margin
    if (inverted := labels[own < -margin]).size:
        fault = f"They look inverted for {shown([names[j] for j in inverted])}"
    elif is_taken.sum() > 1:
        label, other = labels[is_taken.argmax()], labels[best[is_taken.argmax()]]
        fault = f"The column of {names[other]!r} predicts {names[label]!r}"
    elif excess > 1.3 and own.mean() < 0.02 + 2 * noise / np.sqrt(len(labels)):
        fault = f"Their squared error is {excess:.1f} times that of each label's frequency"
    else:
        return
    warn(
        f"The probabilities are far worse than chance on the calibration rows. {fault}. Check "
        "whether they are inverted, or their rows or columns mispaired with the labels. As they "
        "are, answers will be large.",
        GuaranteeWarning,
    )
