"""From calibration scores to conformal p-values and thresholds.

Among n calibration scores, in which larger is stranger, the p-value of a new score s is

    (#{scores > s} + draw * (#{scores = s} + 1)) / (n + 1)

With a draw of 1, P(p-value <= significance) <= significance for an exchangeable row. With a uniform
draw, the p-value is *smoothed*, and that holds with equality (Vovk, Gammerman and Shafer, 2005).
"""

from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np
from scipy.special import betaincinv

from labelsure._calibration.result import Assignment, counts_by_stratum
from labelsure._calibration.shortage import Shortage, warn_of_shortages
from labelsure._plugins.evidence import Evidence, Members
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.options import option
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._stats.ranks import rows_needed
from labelsure._stats.ties import tie_ceiling, tie_floor, with_float32_margin
from labelsure._tables.shapes import Floats, Ints

# The multiples of the golden ratio spread most evenly round a circle.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
# Of the bound on the share of rows that a label space leaves out.
_OUTSIDE_CONFIDENCE = 0.99


class Steps(NamedTuple):
    """The p-value as a step function: step i holds the scores in (edges[i - 1], edges[i]].

    There, the p-value is (greater[i] + draw * tied[i]) / total.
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
    """The scores of the calibration rows of one stratum, in ascending order.

    `n_outside` of them are infinite because the label space lacks that row's label-set. With
    `float32`, they include the margin for that precision.
    """

    scores: Floats = attrs.field(converter=np.sort)
    n_outside: int = 0
    float32: bool = False

    @classmethod
    def of(cls, scores: Floats, float32: bool, n_outside: int = 0) -> "Calibration":
        """From scores that have no margin yet."""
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
        # Each calibration score ties with the new scores in (below_ties, top_of_ties]. That spans
        # the float32 margin on both sides of the true score, or smoothing would miss some ties.
        top_of_ties = tie_ceiling(self.scores)
        true_scores = -with_float32_margin(-self.scores, self.float32)
        lowered_scores = -with_float32_margin(-true_scores, self.float32)
        below_ties = np.nextafter(tie_floor(lowered_scores), -np.inf)
        edges = np.unique(np.concatenate([below_ties, top_of_ties, [np.inf]]))

        # Nothing is below minus infinity, so such a score is greater than none.
        below_ties = below_ties[self.scores > -np.inf]
        n_greater = len(below_ties) - np.searchsorted(below_ties, edges)
        n_at_least = self.n_rows - np.searchsorted(top_of_ties, edges)

        # The new row counts too, and ties with itself.
        n_tied = n_at_least - n_greater + 1.0
        return Steps(edges, n_greater.astype(np.float64), n_tied, total=self.n_rows + 1.0)

    def p_values(self, scores: Floats, draws: Floats | float = 1.0) -> Floats:
        """Of scores of any shape, with which `draws` broadcast."""
        return self.steps.value(np.searchsorted(self.steps.edges, scores), draws)

    def threshold(self, significance: float) -> float:
        """`thresholds` without smoothing. The last is kept, since a service repeats its level."""
        threshold = self._last_threshold.get(significance)
        if threshold is None:
            threshold = self.thresholds(significance, np.ones(1)).item()
            self._last_threshold.clear()
            self._last_threshold[significance] = threshold
        return threshold

    @cached_property
    def _last_threshold(self) -> dict[float, float]:
        return {}

    def thresholds(self, significance: float, draws: Floats) -> Floats:
        """For each draw, the largest score whose p-value exceeds the level, or NaN if none does.

        It bisects on the p-values themselves, so that the two cannot round differently.
        """
        edges = self.steps.edges
        n_conforming = np.zeros(len(draws), dtype=np.int64)
        for bit in reversed(range(len(edges).bit_length())):
            n_tried = np.minimum(n_conforming + (1 << bit), len(edges))
            conforms = self.steps.value(n_tried - 1, draws) > significance
            n_conforming = np.where(conforms, n_tried, n_conforming)
        return np.where(n_conforming > 0, edges[n_conforming - 1], np.nan)

    @property
    def lowest_level(self) -> float:
        """Below this level, even an infinite score would conform."""
        return (self.n_outside + 1) / (self.n_rows + 1)

    @property
    def most_outside(self) -> float:
        """The Clopper-Pearson bound on the share of new rows that the label space leaves out."""
        n_inside = self.n_rows - self.n_outside
        if n_inside == 0:
            return 1.0
        return float(betaincinv(self.n_outside + 1, n_inside, _OUTSIDE_CONFIDENCE))


def draws_for(evidence: Evidence | Members, rng: np.random.Generator | None) -> Floats:
    """(n,): a fresh uniform draw for each row or, without a generator, all 1.

    Each draw is rotated by an amount that the row's numbers decide, and so is still uniform.
    Otherwise a model that is loaded anew for each request would give every row the same draw.
    """
    if rng is None:
        return np.ones(len(evidence))
    numbers = evidence.proba if isinstance(evidence, Evidence) else np.hstack(evidence.scores)
    n_rows, n_columns = numbers.shape
    with np.errstate(over="ignore"):  # Half precision hides the last bits, which vary by batch.
        bits = numbers.astype(np.float16).view(np.uint16)
        keys = bits @ np.arange(1.0, n_columns + 1)
    rotations = keys * _GOLDEN_RATIO % 1
    return np.asarray((rng.random(n_rows) + rotations) % 1)


@attrs.frozen(eq=False)
class PValueFunction:
    """The p-values of some new rows, each with its own strata and its own draw.

    A row in several strata gets the largest of their p-values, and so the largest threshold. A
    withheld row gets p-values of 1.
    """

    assignment: Assignment
    _draws: Floats

    @cached_property
    def draws(self) -> Floats:
        """(n,), and 1 in a stratum without rows, where a draw would exclude at random."""
        is_empty = [calibration.n_rows == 0 for calibration in self.assignment.calibrators]
        index, has_empty_stratum = self.assignment.safest(np.maximum, np.array(is_empty, float))
        return np.where(has_empty_stratum[index], 1.0, self._draws)

    def p_values(self, scores: Floats) -> Floats:
        """Of (n,) or (n, k) scores."""
        self.warn_for_any_level()
        return _p_values(self.assignment, scores, self.draws)

    def p_values_of_row(self, row: int, scores: Floats) -> Floats:
        return self.p_values_at(np.full(len(scores), row), scores)

    def p_values_at(self, rows: Ints, scores: Floats) -> Floats:
        """Of one score for each of these rows, which may repeat."""
        if len(rows) == 0:
            return np.zeros(0)
        return _p_values(self.assignment.take(rows), scores, self.draws[rows])

    def warn_for_any_level(self) -> None:
        """Warn of what limits the p-values. With a level, `thresholds` does that."""
        strata = list(self.assignment)
        empty_strata = {stratum: 0 for stratum, _, calibration in strata if not calibration.n_rows}
        if empty_strata:
            warn(
                f"Calibration rows are lacking: there are {counts_by_stratum(empty_strata)}, so "
                "those p-values say nothing. Calibrate on some such rows too.",
                GuaranteeWarning,
            )
        for stratum, _, calibration in strata:
            if calibration.n_outside:
                advice = "Compare these p-values only with a level above that."
                _warn_of_outside(calibration, stratum, advice)

    def thresholds(self, significance: float, restricted: bool = False) -> Floats:
        """(n,): the largest score that conforms, or NaN if none does.

        If the label space is `restricted`, a row's true label-set may be no candidate.
        """
        thresholds = np.full(len(self.draws), np.nan)
        shortages = []
        for stratum, rows, calibration in self.assignment:
            if restricted:
                _check_label_space(calibration, stratum, significance)
            if calibration.lowest_level > significance:
                shortages.append((stratum, _shortage(calibration, significance)))
                thresholds[rows] = np.inf
            else:
                in_stratum = _thresholds(calibration, significance, self.draws[rows])
                thresholds[rows] = np.fmax(thresholds[rows], in_stratum)
        if shortages:
            warn_of_shortages(shortages)
        return thresholds


def _p_values(assignment: Assignment, scores: Floats, draws: Floats) -> Floats:
    if scores.ndim == 2:
        draws = draws[:, np.newaxis]
    p_values = np.zeros(scores.shape)
    for _, rows, calibration in assignment:
        in_stratum = calibration.p_values(scores[rows], draws[rows])
        p_values[rows] = np.maximum(p_values[rows], in_stratum)
    if assignment.withheld is not None:
        p_values[assignment.withheld] = 1
    return p_values


def _thresholds(calibration: Calibration, significance: float, draws: Floats) -> Floats | float:
    is_smoothed = draws.min() < 1
    if is_smoothed:
        return calibration.thresholds(significance, draws)
    return calibration.threshold(significance)


def _shortage(calibration: Calibration, significance: float) -> Shortage:
    outcome = f"at {option('significance', significance)}, regions are the whole label space"
    return Shortage(outcome, calibration.n_rows, rows_needed(significance))


def _check_label_space(calibration: Calibration, stratum: str | None, significance: float) -> None:
    """Refuse a level that a restricted label space cannot reach, and warn of one that is close."""
    if calibration.lowest_level > significance:
        n_rows = counts_by_stratum({stratum: calibration.n_rows})
        raise ValueError(
            f"This label space cannot reach {option('significance', significance)}: it leaves out "
            f"the true label-set of {calibration.n_outside} calibration rows out of {n_rows}, so "
            f"the best level that it can give is {calibration.lowest_level!r}. Raise "
            f"{option('significance')}, use a larger label space, or calibrate on more rows (at "
            f"least {rows_needed(significance)})."
        )
    if calibration.most_outside >= significance:
        advice = (
            f"If it is above {significance}, these regions miss the truth too often. Use a larger "
            "label space."
        )
        _warn_of_outside(calibration, stratum, advice)


def _warn_of_outside(calibration: Calibration, stratum: str | None, advice: str) -> None:
    warn(
        f"The label space leaves out the true label-set of {calibration.n_outside} calibration "
        f"rows out of {counts_by_stratum({stratum: calibration.n_rows})}, so the share of new rows "
        f"that it leaves out may be as high as {calibration.most_outside:.3f}. {advice}",
        GuaranteeWarning,
    )
