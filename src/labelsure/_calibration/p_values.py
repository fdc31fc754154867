"""From calibration scores to p-values and thresholds, with each row's own stratum and draw."""

from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np
from scipy.special import betaincinv

from labelsure._calibration.result import Assignment, among
from labelsure._calibration.shortage import Shortage, warn_of_shortages
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._stats.ranks import rows_needed
from labelsure._stats.ties import tie_ceiling, with_float32_margin
from labelsure._tables.shapes import Floats, Ints

_GOLDEN = (5**0.5 - 1) / 2


class Steps(NamedTuple):
    """The p-value as a step function: step i holds the scores in (edges[i - 1], edges[i]].

    There, the p-value is (greater[i] + draw * tied[i]) / total. Without smoothing, draw is 1.
    """

    edges: Floats
    greater: Floats
    tied: Floats
    total: float

    def value(self, step: Ints, draws: Floats | float) -> Floats:
        return (self.greater[step] + draws * self.tied[step]) / self.total


@stored("calibration", "scores", "n_outside", "float32")
@attrs.frozen(eq=False)
class Calibration:
    """The scores of the calibration rows.

    `n_outside` of them are infinite because the label space lacks that row's label-set. With
    `float32`, they include the margin for that precision.
    """

    scores: Floats = attrs.field(converter=np.sort)
    n_outside: int = 0
    float32: bool = False

    @classmethod
    def of(cls, scores: Floats, float32: bool, n_outside: int = 0) -> "Calibration":
        return cls(with_float32_margin(scores, float32), n_outside, float32)

    @property
    def n_rows(self) -> int:
        return len(self.scores)

    @property
    def runs(self) -> list[Floats]:
        return [self.scores]

    def without_rows(self) -> "Calibration":
        return Calibration(np.empty(0))

    @cached_property
    def steps(self) -> Steps:
        highs = tie_ceiling(self.scores)
        # Ties span the margin on both sides of the true score, or smoothing would miss them.
        lows = -with_float32_margin(with_float32_margin(-self.scores, self.float32), self.float32)
        belows = np.nextafter(-tie_ceiling(-lows), -np.inf)
        edges = np.unique(np.concatenate([belows, highs, [np.inf]]))
        # Nothing is below minus infinity, so such a score is greater than none.
        finite_belows = belows[self.scores > -np.inf]
        greater = len(finite_belows) - np.searchsorted(finite_belows, edges)
        at_least = len(highs) - np.searchsorted(highs, edges)
        return Steps(edges, greater.astype(np.float64), at_least - greater + 1.0, len(highs) + 1.0)

    def p_values(self, scores: Floats, draws: Floats | float = 1.0) -> Floats:
        return self.steps.value(np.searchsorted(self.steps.edges, scores), draws)

    def threshold(self, significance: float) -> float:
        """Without smoothing. It is kept, since one level is asked for again and again."""
        if (last := self._last[0])[0] != significance:
            last = self._last[0] = significance, self.thresholds(significance, np.ones(1)).item()
        return last[1]

    @cached_property
    def _last(self) -> list[tuple[float, float]]:
        return [(np.nan, np.nan)]

    def thresholds(self, significance: float, draws: Floats) -> Floats:
        """Per draw, the largest score whose p-value exceeds the level, or NaN if none does.

        Found by bisection on the p-values themselves, so the two cannot round differently.
        """
        edges = self.steps.edges
        passing = np.zeros(len(draws), dtype=np.int64)
        for bit in reversed(range(len(edges).bit_length())):
            trial = np.minimum(passing + (1 << bit), len(edges))
            passing = np.where(self.steps.value(trial - 1, draws) > significance, trial, passing)
        return np.where(passing > 0, edges[passing - 1], np.nan)

    @property
    def lowest_level(self) -> float:
        """Below this level, even an infinite score would conform."""
        return (self.n_outside + 1) / (len(self.scores) + 1)

    @property
    def most_outside(self) -> float:
        """A 99% upper bound on the share of new rows whose label-set the label space lacks."""
        inside = self.n_rows - self.n_outside
        return float(betaincinv(self.n_outside + 1, inside, 0.99)) if inside else 1.0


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
        return _p_values(self.assignment, scores, self.draws)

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
        if not len(rows):
            return np.zeros(0)
        return _p_values(self.assignment.take(rows), scores, self.draws[rows])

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


def _p_values(assignment: Assignment, scores: Floats, draws: Floats) -> Floats:
    p_values, draws = np.zeros(scores.shape), draws.reshape((-1,) + (1,) * (scores.ndim - 1))
    for _, rows, calibration in assignment:
        p_values[rows] = np.maximum(p_values[rows], calibration.p_values(scores[rows], draws[rows]))
    return p_values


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
