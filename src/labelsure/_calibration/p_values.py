"""From scores to p-values and back, with each row's own calibration and smoothing draw."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from labelsure._calibration.scores import Calibration, rows_needed
from labelsure._calibration.shortage import Shortage, warn_of_shortages
from labelsure._calibration.strata import Assignment, among
from labelsure._contracts.exceptions import GuaranteeWarning
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Floats, Ints

_GOLDEN = (5**0.5 - 1) / 2


def draws_for(evidence: Any, rng: np.random.Generator | None) -> Floats:
    """One fresh draw per row, rotated by an amount that the row's numbers decide; or all 1.

    A rotated uniform is still uniform. Without the rotation, a model that is loaded anew for each
    request would give every row one and the same draw.
    """
    if rng is None:
        return np.ones(len(evidence))
    rows = evidence.proba if hasattr(evidence, "proba") else np.hstack(evidence.scores)
    with np.errstate(over="ignore"):  # Half precision hides the last bits, which vary by batch.
        keys = rows.astype(np.float16).view(np.uint16) @ np.arange(1.0, rows.shape[1] + 1)
    return np.asarray((rng.random(len(rows)) + keys * _GOLDEN % 1) % 1)


@attrs.frozen(eq=False)
class PValueFunction:
    assignment: Assignment
    _draws: Floats

    @cached_property
    def draws(self) -> Floats:
        """With no calibration rows, a smoothed p-value would be its draw, and exclude at random."""
        is_unseen = np.array([not own.n_rows for own in self.assignment.calibrators])
        index, is_unseen = self.assignment.safest(np.maximum, 1.0 * is_unseen)
        return np.where(is_unseen[index], 1.0, self._draws)

    def p_values(self, scores: Floats) -> Floats:
        """Of (n,) or (n, k) scores."""
        self.warn_for_any_level()
        p_values = np.zeros(scores.shape)
        draws = self.draws.reshape((-1,) + (1,) * (scores.ndim - 1))
        for _, rows, calibration in self.assignment:
            p_values[rows] = np.maximum(
                p_values[rows], calibration.p_values(scores[rows], draws[rows])
            )
        return p_values

    def warn_for_any_level(self) -> None:
        """With no level, nothing else would show them."""
        if unseen := {name: 0 for name, _, own in self.assignment if not own.n_rows}:
            message = (
                f"Calibration rows are lacking: there are {among(unseen)}, so those p-values say "
                "nothing. Calibrate on some such rows too."
            )
            warn(message, GuaranteeWarning)
        for stratum, _, own in self.assignment:
            if own.n_outside:
                _warn_of_outside(
                    own, stratum, "Compare these p-values only with a level above that."
                )

    def p_values_of_row(self, row: int, scores: Floats) -> Floats:
        return self.p_values_at(np.full(len(scores), row), scores)

    def p_values_at(self, rows: Ints, scores: Floats) -> Floats:
        """Of one score for each of these rows, which may repeat."""
        p_values, draws = np.zeros(len(rows)), self.draws[rows]
        for _, own, calibration in self.assignment.take(rows) if len(rows) else ():
            p_values[own] = np.maximum(p_values[own], calibration.p_values(scores[own], draws[own]))
        return p_values

    def thresholds(self, significance: float, restricted: bool = False) -> Floats:
        """Per row, the largest score that conforms. `restricted`: the truth may be no candidate."""
        thresholds = np.full(len(self.draws), np.nan)
        too_few, outcome = [], f"at significance={significance}, regions are the whole label space"
        for stratum, rows, calibration in self.assignment:
            if calibration.lowest_level > significance:
                if restricted:
                    raise ValueError(_unreachable(significance, calibration, stratum))
                shortage = Shortage(outcome, calibration.n_rows, rows_needed(significance))
                too_few.append((stratum, shortage))
                thresholds[rows] = np.inf
                continue
            if restricted and calibration.most_outside >= significance:
                cure = f"If it is above {significance}, these regions miss the truth too often."
                _warn_of_outside(calibration, stratum, f"{cure} Use a larger label space.")
            own = (
                calibration.threshold(significance)
                if (draws := self.draws[rows]).min() == 1
                else calibration.thresholds(significance, draws)
            )
            thresholds[rows] = np.fmax(thresholds[rows], own)
        if too_few:
            warn_of_shortages(too_few)
        return thresholds


def _warn_of_outside(calibration: Calibration, stratum: str | None, cure: str) -> None:
    warn(
        f"The label space leaves out the true label-set of {calibration.n_outside} calibration "
        f"rows out of {among({stratum: calibration.n_rows})}, so the share of new rows that it "
        f"leaves out may be as high as {calibration.most_outside:.3f}. {cure}",
        GuaranteeWarning,
    )


def _unreachable(significance: float, calibration: Calibration, stratum: str | None) -> str:
    rows = among({stratum: len(calibration.scores)})
    return (
        f"This label space cannot reach significance={significance}: it leaves out the true "
        f"label-set of {calibration.n_outside} calibration rows out of {rows}, so the best level "
        f"that it can give is {calibration.lowest_level!r}. Raise significance, use a larger label "
        f"space, or calibrate on more rows (at least {rows_needed(significance)})."
    )
