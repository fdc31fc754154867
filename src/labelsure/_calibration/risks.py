"""Thresholds that control recall or precision. A label is predicted if p >= threshold."""

import attrs
import numpy as np
from scipy import stats
from scipy.special import rel_entr

from labelsure._calibration.scores import tie_ceiling
from labelsure._contracts.arrays import Bools, Floats, Ints
from labelsure._contracts.stored import stored

# Fixed in advance, from strict to lenient: a grid drawn from the calibration rows would be a leak.
_GRID = np.concatenate([[0.9999, 0.999, 0.995], np.arange(99, -1, -1) / 100])


def predicted(proba: Floats, thresholds: Floats) -> Bools:
    return proba >= -tie_ceiling(-thresholds)


@stored("recall-curve", "proba", "lost", "n_rows")
@attrs.frozen(eq=False)
class RecallCurve:
    """Conformal risk control (Angelopoulos et al., 2024).

    `lost[i]` is the recall, summed over rows, that is lost with the true labels up to `proba[i]`.
    """

    proba: Floats
    lost: Floats
    n_rows: int

    @classmethod
    def of(cls, proba: Floats, Y: Ints) -> "RecallCurve":
        cells = np.flatnonzero(Y.ravel() == 1)
        rows, true_proba = cells // Y.shape[1], proba.ravel()[cells]
        counts, order = np.bincount(rows), np.argsort(true_proba)
        return cls(
            true_proba[order], np.cumsum(1 / counts[rows[order]]), int(np.count_nonzero(counts))
        )

    def without_rows(self) -> "RecallCurve":
        return RecallCurve(np.empty(0), np.empty(0), 0)

    def threshold(self, significance: float) -> float | None:
        """The highest that leaves room for a new row to lose everything, or None if none does."""
        if 1 / (self.n_rows + 1) > significance:
            return None
        affordable = np.count_nonzero((self.lost + 1) / (self.n_rows + 1) <= significance)
        return float(self.proba[min(int(affordable), len(self.proba) - 1)])


@stored("precision-curve", "thresholds", "counted", "lost", "n_rows")
@attrs.frozen(eq=False)
class PrecisionCurve:
    """Learn then test (Angelopoulos et al., 2021).

    At `thresholds[i]`, `counted[i]` rows have a predicted label, and they lose `lost[i]` in all.
    """

    thresholds: Floats
    counted: Floats
    lost: Floats
    n_rows: int

    @classmethod
    def of(cls, proba: Floats, Y: Ints) -> "PrecisionCurve":
        counted, lost = np.zeros((2, len(_GRID)))
        absent = Y == 0
        for i in range(len(_GRID)):
            chosen = predicted(proba, _GRID[i : i + 1])
            sizes = chosen.sum(axis=1)
            counted[i] = np.count_nonzero(sizes)
            lost[i] = ((chosen & absent).sum(axis=1) / np.maximum(sizes, 1)).sum()
        return cls(_GRID, counted, lost, len(Y))

    def without_rows(self) -> "PrecisionCurve":
        return PrecisionCurve(self.thresholds, 0 * self.counted, 0 * self.lost, 0)

    def threshold(self, significance: float, confidence: float) -> float | None:
        """The lowest that is shown to reach the precision, or None.

        Precision is not monotone, so each threshold is a test of its own. The fallback procedure
        (Wiens, 2003) bounds the family-wise error: all get an equal share of it, and one that
        passes hands what it holds to the next.
        """
        share, carried, lowest = (1 - confidence) / len(self.thresholds), 0.0, None
        for threshold, p_value in zip(self.thresholds, self._p_values(significance), strict=True):
            carried = carried + share if p_value <= carried + share else 0.0
            lowest = float(threshold) if carried else lowest
        return lowest

    def _p_values(self, risk: float) -> Floats:
        """Hoeffding-Bentkus, for the hypothesis that the mean loss is above `risk`."""
        mean = np.minimum(self.lost / np.maximum(self.counted, 1), risk)
        hoeffding = np.exp(-self.counted * (rel_entr(mean, risk) + rel_entr(1 - mean, 1 - risk)))
        bentkus = np.e * stats.binom.cdf(np.ceil(self.lost), self.counted, risk)
        return np.asarray(np.minimum(hoeffding, bentkus))
