"""Conformal risk control (Angelopoulos et al., 2024): a monotone loss, kept on average.

The average is over calibration sets and a new row together. With a confidence in its place, the
same summaries go through the test of `_certify/risk/`.
"""

import numpy as np

from labelsure._certify.risk.monotone import MonotoneCurve
from labelsure._certify.risk.per_label import LabelRecalls
from labelsure._stats.ranks import misses_allowed
from labelsure._tables.shapes import Floats

_LARGEST_LOSS = 1


def threshold_in_expectation(curve: MonotoneCurve, level: float) -> float | None:
    """The boldest threshold at which (sum of n calibration losses + 1) / (n + 1) <= level.

    The 1 leaves room for a new row to lose everything. It is None if even the safe answer fails.
    """
    safe_loss = curve.safe_losses.sum() + _LARGEST_LOSS
    n_rows = curve.n_rows + 1
    if safe_loss / n_rows > level:
        return None
    keeps_level = (curve.added_loss + safe_loss) / n_rows <= level
    return curve.threshold_after(int(np.count_nonzero(keeps_level)))


def label_thresholds_in_expectation(recalls: LabelRecalls, levels: Floats) -> Floats:
    """(d,): each label's highest threshold that keeps its level, or NaN if none does.

    On average, the r-th lowest score of n positives misses a share r / (n + 1) of new ones.
    """
    return recalls.thresholds_at_ranks(misses_allowed(recalls.counts, levels))
