"""Signs in the calibration rows that the probabilities are too good, or too bad, to be true."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from labelsure._contracts.exceptions import GuaranteeError, GuaranteeWarning
from labelsure._inputs.pairing import shown
from labelsure._inputs.rows import Rows
from labelsure._runtime.warning import warn
from labelsure._tables.cells import cut, packed, row_blocks, take_rows, values_at, without
from labelsure._tables.shapes import Cells, Data

_FEWEST_ROWS = 20
_PLAUSIBLE_SHARE_WRONG = 0.01
_FEWEST_EXPECTED_ERRORS = 30
_FEWEST_ROWS_TO_CORRELATE = 50
_FEWEST_OF_A_CLASS = 5
_MOST_ROWS, _MOST_LABELS = 5000, 200
_MOST_CELLS = 1 << 21


def warn_of_signs(proba: Cells, rows: Rows, may_leak: bool) -> None:
    """It looks at evenly spaced rows, few enough to hold several times over."""
    n_cells = proba.nnz if sparse.issparse(proba) else proba.size
    step = 1 + max(rows.n_rows // _MOST_ROWS, n_cells // _MOST_CELLS)
    proba, Y, unknown = cut(slice(None, None, step), proba, rows.Y, rows.unknown)
    if may_leak:
        _warn_if_too_good(proba, Y, unknown)
    _warn_if_mispaired(proba, Y, unknown, rows.label_names)


def refuse_truth_as_scores(
    scores_of: Callable[[Data], Cells], rows: Rows, were_graded: bool
) -> None:
    """A few hard tags may all be right, unless the model used to give graded scores."""
    if rows.n_rows < _FEWEST_ROWS and not were_graded:
        return
    for some in slice(_FEWEST_ROWS), *row_blocks(rows.Y):
        Y, unknown = cut(some, rows.Y, rows.unknown)
        if (without(scores_of(take_rows(rows.X, some)), unknown) != Y).sum():
            return
    if rows.Y.sum():
        raise GuaranteeError(
            f"The scores equal the true labels in all {rows.n_rows:,} rows, so they show nothing "
            "of the model's mistakes. Give the model's own scores. If these are its own, label "
            "more rows, until some show a mistake."
        )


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
