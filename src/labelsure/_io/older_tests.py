"""The tests of older formats, by which their files answer until they are calibrated again."""

import attrs
import numpy as np
from scipy.special import expit, rel_entr

from labelsure._certify.selection.errors import SelectionErrors
from labelsure._conformal.risk.calibrators import TestedCurve
from labelsure._runtime.stored import stored
from labelsure._stats.curves import Curve, anchored_shares, binomial, passing
from labelsure._tables.shapes import Bools


@stored("hoeffding-curve")
@attrs.frozen(eq=False)
class HoeffdingCurve(TestedCurve):
    """Up to format 3, a curve kept only sums of losses, for the Hoeffding-Bentkus test."""

    def passing(self, risk: float, error_rate: float) -> Bools:
        mean = np.minimum(self.lost / np.maximum(self.counted, 1), risk)
        hoeffding = np.exp(-self.counted * (rel_entr(mean, risk) + rel_entr(1 - mean, 1 - risk)))
        bentkus = np.e * binomial(np.ceil(self.lost), self.counted, risk)
        passed, held = np.zeros(len(mean), dtype=bool), 0.0
        for step, p_value in enumerate(np.minimum(hoeffding, bentkus)):
            passed[step] = p_value <= (held := held + error_rate / len(mean))
            held *= passed[step]
        return passed


@stored("grid-selection")
@attrs.frozen(eq=False)
class GridSelection(SelectionErrors):
    """Up to format 2, selection tested a grid of the log-odds of being wrong."""

    def threshold(self, risk: float, error_rate: float) -> float | None:
        log_odds = np.sinh(np.linspace(-3.5, 6.5, 801))
        selected = np.searchsorted(self.doubts, grid := np.logaddexp(0, log_odds), "right")
        shares = error_rate * anchored_shares(expit(log_odds), risk)
        passed = passing([(Curve(self.wrong[selected], selected), risk)], shares, error_rate)
        return float(grid[passed][-1]) if passed.any() else None
