"""From scores to p-values and back, with each row's own calibration and smoothing draw."""

import attrs
import numpy as np

from labelsure._calibration.scores import Calibration, rows_needed
from labelsure._calibration.strata import Assignment, among
from labelsure._contracts.arrays import Floats
from labelsure._contracts.exceptions import GuaranteeWarning, warn


@attrs.frozen(eq=False)
class PValueFunction:
    assignment: Assignment[Calibration]
    draws: Floats

    def p_values(self, scores: Floats) -> Floats:
        """Of (n,) or (n, k) scores."""
        self.warn_of_unseen_strata()
        p_values = np.empty(scores.shape)
        draws = self.draws.reshape((-1,) + (1,) * (scores.ndim - 1))
        for _, rows, calibration in self.assignment:
            p_values[rows] = calibration.p_values(scores[rows], draws[rows])
        return p_values

    def warn_of_unseen_strata(self) -> None:
        """With no level, nothing else would show them."""
        if unseen := {name: 0 for name, _, own in self.assignment if not own.n_rows}:
            message = f"The calibration rows number {among(unseen)}, so those p-values say nothing."
            warn(message, GuaranteeWarning)

    def p_values_of_row(self, row: int, scores: Floats) -> Floats:
        return self.assignment.of_row(row).p_values(scores, self.draws[row])

    def thresholds(self, significance: float, safe_answer: str, restricted: bool = False) -> Floats:
        """Per row, the largest score that conforms. `restricted`: the truth may be no candidate."""
        thresholds = np.empty(len(self.draws))
        too_few = {}
        for stratum, rows, calibration in self.assignment:
            if calibration.lowest_level > significance:
                if restricted:
                    raise ValueError(_unreachable(significance, calibration, stratum))
                too_few[stratum] = len(calibration.scores)
            thresholds[rows] = calibration.thresholds(significance, self.draws[rows])
        if too_few:
            warn(
                f"significance={significance} needs at least {rows_needed(significance)} "
                f"calibration rows, but there are {among(too_few)}, so {safe_answer}.",
                GuaranteeWarning,
            )
        return thresholds


def _unreachable(significance: float, calibration: Calibration, stratum: str | None) -> str:
    rows = among({stratum: len(calibration.scores)})
    return (
        f"This label space cannot reach significance={significance}: it leaves out the true "
        f"label-set of {calibration.n_outside} calibration rows out of {rows}, so the best level "
        f"that it can give is {calibration.lowest_level!r}. Raise significance, use a larger label "
        f"space, or calibrate on more rows (at least {rows_needed(significance)})."
    )
