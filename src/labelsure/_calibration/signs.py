"""Signs in the calibration rows that the probabilities are too good, or too bad, to be true."""

import numpy as np

from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.exceptions import GuaranteeWarning, warn
from labelsure._inputs.pairing import shown

_FEWEST_ROWS = 20
_PLAUSIBLE_SHARE_WRONG = 0.01
_FEWEST_EXPECTED_ERRORS = 30
_FEWEST_ROWS_TO_CORRELATE = 50
_FEWEST_OF_A_CLASS = 5
_MOST_ROWS, _MOST_LABELS = 5000, 200


def warn_if_too_good(proba: Floats, Y: Ints) -> None:
    errors = np.abs(Y - proba)
    wrong_rows, n_rows = (errors >= 0.5).any(axis=1).sum(), len(Y)
    # A forest hedges on its training rows as on any, but there it is seldom wrong, and never badly.
    doubts, hedged = np.minimum(proba, 1 - proba), np.abs(proba - 0.5) <= 0.35
    expected, wrong = doubts[hedged].sum(), (np.sign(errors - 0.5) + 1).sum() / 2
    if n_rows >= _FEWEST_ROWS and wrong_rows <= _PLAUSIBLE_SHARE_WRONG * n_rows:
        sign = f"only {wrong_rows} of {n_rows} rows have a wrong label"
    elif (
        expected >= max(_FEWEST_EXPECTED_ERRORS, 2 * wrong) and (errors > 0.85).sum() <= wrong / 25
    ):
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


def warn_if_mispaired(proba: Floats, Y: Ints, names: tuple[str, ...]) -> None:
    step = 1 + len(Y) // _MOST_ROWS
    proba, Y = proba[::step], Y[::step]
    rarer = np.minimum(Y.sum(axis=0), len(Y) - Y.sum(axis=0)) * (np.ptp(proba, axis=0) > 0)
    labels = np.argsort(-rarer, kind="stable")[
        : min(_MOST_LABELS, (rarer >= _FEWEST_OF_A_CLASS).sum())
    ]
    if len(Y) < _FEWEST_ROWS_TO_CORRELATE or not len(labels):
        return
    proba, Y = proba[:, labels], Y[:, labels]
    # correlations[j, k] is that of label j with the probabilities of label k.
    correlations = _standard(Y.astype(np.float64)).T @ _standard(proba) / len(Y)
    own, noise = np.diag(correlations), 1 / np.sqrt(len(Y))
    excess = np.square(Y - proba).mean() / Y.var(axis=0).mean()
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
        f"The probabilities are far worse than chance on the calibration rows. {fault}. They may "
        "be inverted, or their rows or columns mispaired with the labels. Answers will be large.",
        GuaranteeWarning,
    )


def _standard(columns: Floats) -> Floats:
    return np.asarray((columns - columns.mean(axis=0)) / np.maximum(columns.std(axis=0), 1e-12))
