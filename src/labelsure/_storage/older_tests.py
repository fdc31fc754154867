"""Tests that no new model uses. A file that was calibrated for one must answer as it did."""

import attrs
import numpy as np
from scipy.special import rel_entr

from labelsure._calibration.bounds import binomial, fallback
from labelsure._estimators.risk.tested import TestedCurve
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools


@stored("hoeffding-curve")
@attrs.frozen(eq=False)
class HoeffdingCurve(TestedCurve):
    """Up to format 3, a curve kept only sums of losses, for the Hoeffding-Bentkus test."""

    def passing(self, risk: float, error_rate: float) -> Bools:
        mean = np.minimum(self.lost / np.maximum(self.counted, 1), risk)
        hoeffding = np.exp(-self.counted * (rel_entr(mean, risk) + rel_entr(1 - mean, 1 - risk)))
        bentkus = np.e * binomial(np.ceil(self.lost), self.counted, risk)
        return fallback(np.minimum(hoeffding, bentkus), np.full(len(mean), error_rate / len(mean)))
