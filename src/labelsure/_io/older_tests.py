"""The tests of older formats, by which their files answer until they are calibrated again."""

import attrs
import numpy as np
from scipy.special import expit, rel_entr

from labelsure._certify.risk.grid import GridCurve
from labelsure._certify.selection.errors import SelectionErrors
from labelsure._runtime.stored import stored
from labelsure._stats.binomial import BinomialTests, binomial_p_value
from labelsure._stats.fallback import boldest_passing_step, fallback_test
from labelsure._stats.start_weights import weights_near_level
from labelsure._tables.shapes import Bools, Floats, Ints

# The grid of format 2: a row's log-odds of being wrong, closest together about even odds.
_LOG_ODDS_GRID = np.sinh(np.linspace(-3.5, 6.5, 801))


@attrs.frozen(eq=False)
class _HoeffdingBentkusTests:
    """At step k of a path, `counted[k]` rows have losses from 0 to 1, whose sum is `lost[k]`.

    H0 is that the mean loss is above `level`. The p-value is the lesser of Hoeffding's bound and
    Bentkus's (Bates et al., 2021).
    """

    lost: Floats
    counted: Floats
    level: float

    def n_rejected(self, start: int, stop: int, alpha: Floats) -> Ints:
        lost = self.lost[start:stop]
        counted = self.counted[start:stop]
        mean_loss = np.minimum(lost / np.maximum(counted, 1), self.level)
        divergence = rel_entr(mean_loss, self.level) + rel_entr(1 - mean_loss, 1 - self.level)
        hoeffding = np.exp(-counted * divergence)
        bentkus = np.e * binomial_p_value(np.ceil(lost), counted, self.level)

        is_rejected = np.minimum(hoeffding, bentkus) <= alpha
        return np.asarray(np.logical_and.accumulate(is_rejected).sum())


@stored("hoeffding-curve")
@attrs.frozen(eq=False)
class HoeffdingCurve(GridCurve):
    """Up to format 3, a curve kept only sums of losses, and each step had an equal weight."""

    def passing(self, level: float, alpha: float) -> Bools:
        n_steps = len(self.thresholds)
        tests = _HoeffdingBentkusTests(self.lost, self.counted, level)
        return fallback_test([tests], np.full(n_steps, 1 / n_steps), alpha)


@stored("grid-selection")
@attrs.frozen(eq=False)
class GridSelection(SelectionErrors):
    """Up to format 2, selection tested a fixed grid of doubts."""

    def threshold(self, risk: float, error_rate: float) -> float | None:
        doubt_grid = np.logaddexp(0, _LOG_ODDS_GRID)
        n_selected = np.searchsorted(self.doubts, doubt_grid, "right")
        tests = BinomialTests(self.wrong[n_selected], n_selected, risk)
        weights = weights_near_level(expit(_LOG_ODDS_GRID), risk)
        step = boldest_passing_step([tests], weights, error_rate)
        if step is None:
            return None
        return float(doubt_grid[step])
