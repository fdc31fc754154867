"""A path of ever bolder limits. Training rows lay it out, and other rows test it."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
from scipy import sparse
from scipy.special import betainc, expit

from labelsure._certify.triage import privacy, scope
from labelsure._certify.triage.requirements import Requirement, Sweep, Tally
from labelsure._data.sample import Sample
from labelsure._runtime.stored import stored
from labelsure._stats.curves import MOST_AT_STAKE, Curve, passing
from labelsure._tables.cells import as_sparse, stored_cells
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

# What a path moves: the limit on a row's doubt, the threshold above which tags are applied, that
# below which they are dropped, or both of those toward 0.5.
ROWS, UPPER, LOWER, BAND = "rows", "upper", "lower", "band"
_N_STEPS = 400
_GRID = expit(np.linspace(-16, 16, 65) + 0.013)  # For where the training rows have no event.
_OFF_CENTRE = 0.4937  # Steps lie between figures, and not at a round number that may come later.
_EARLY_WIN = 1.15  # Bets also win if they peak before the last row.


def sweep_of(way: str, proba: Cells, floor: float = 0) -> Sweep:
    """For a path of thresholds. No tag is applied at or below the `floor`."""
    if way == BAND:
        tags = proba > 0.5
        return Sweep(as_sparse(tags), abs(proba - tags))
    if way == UPPER:
        return Sweep(as_sparse(proba > floor), -proba)
    return Sweep(sparse.csr_array(proba.shape, dtype=bool), proba)


@stored("outlook", "moments", "work", "is_binary", "ceilings")
@attrs.frozen(eq=False)
class Outlook:
    """What some rows say of a path, as sums.

    `moments` is (draws, requirements, 5, steps), as in `Tally`. `work` has the rows or cells per
    row whose figure is beyond each step. In each requirement's bets, a unit counts for at most
    `ceilings` errors.
    """

    moments: Floats
    work: Floats
    is_binary: Bools
    ceilings: Floats

    def in_outline(self, n_rows: int) -> "Outlook":
        """As a policy keeps it: enough for a forecast, and too little to tell a row's label."""
        n_decided = np.rint(self.work * n_rows)
        outlines = [privacy.outline_of_moments(sums, n_decided) for sums in self.moments[0]]
        return attrs.evolve(self, moments=np.array([outlines]))


@stored("path", "way", "requirements", "steps", "ceilings", "shares")
@attrs.frozen(eq=False)
class Path:
    """`ceilings` are the least that its tests use. `shares` of the confidence start the tests."""

    way: str
    requirements: tuple[Requirement, ...]
    steps: Floats
    ceilings: Floats
    shares: Floats

    @classmethod
    def laid_out(
        cls,
        way: str,
        requirements: Sequence[Requirement],
        sweep: Sweep,
        rows: Sample,
        weights: Floats,
        scale: float,
        error_rate: float,
    ) -> tuple["Path", Outlook]:
        """On training rows, for a test on `scale` times as many. The first `weights` are all 1."""
        steps = _steps(way, requirements[0], sweep, rows)
        path = cls(way, tuple(requirements), steps, np.full(len(requirements), 2.0), 0 * steps)
        tallies = path.tallies(sweep, rows, rows.group_numbers)
        outlook = path.outlook(tallies, sweep, rows, weights)
        errors, totals = outlook.moments[0, :, 0], outlook.moments[0, :, 1]
        last = np.flatnonzero((errors <= path.levels[:, None] * totals).all(axis=0)).max(initial=0)
        last = len(steps) - 1 if requirements[0].target == 0 else last
        pairs = zip(tallies, path.levels, strict=True)
        ceilings = np.array([scope.usual_ceiling(*tally.at(last), level) for tally, level in pairs])
        path = attrs.evolve(path, ceilings=ceilings)
        ceilings = path.ceilings_for(tallies, rows, rows.largest_group)
        path = attrs.evolve(path, ceilings=ceilings)
        outlook = attrs.evolve(outlook, ceilings=ceilings)
        # Most goes where the test is likeliest to pass. The rest avoids a cliff if it does not.
        logs = path.log_p_values(outlook, scale).max(axis=1)
        evidence = -np.log(np.exp(logs.clip(-50) / 3).mean(axis=0))  # Weak draws weigh most.
        best, earlier = int(evidence.argmax()), int(np.argmax(evidence >= 0.8 * evidence.max()))
        later = max(best + path.ends(outlook, scale, error_rate)[0], 2 * best) // 2
        shares = np.zeros(len(steps))
        np.add.at(shares, [earlier, best, later], [0.35, 0.55, 0.1])
        return attrs.evolve(path, shares=shares), outlook

    @property
    def levels(self) -> Floats:
        return np.array([own.level for own in self.requirements])

    def tallies(self, sweep: Sweep, rows: Sample, units: Ints) -> list[Tally]:
        return [own.tally(sweep, rows, self.steps, units) for own in self.requirements]

    def outlook(self, tallies: list[Tally], sweep: Sweep, rows: Sample, weights: Floats) -> Outlook:
        if self.way == LOWER:
            figures = _cells_of(self.requirements[0], sweep, rows)
        else:
            figures = stored_cells(sweep.figures).ravel()
        if self.way == UPPER:  # It counts down from 0, by the tags that are applied.
            applied = np.sort(figures[figures <= self.steps[-1]])
            work = -np.searchsorted(applied, self.steps, "right")
        else:
            beyond = np.sort(figures[figures > self.steps[0]])
            work = len(beyond) - np.searchsorted(beyond, self.steps, "right")
        is_single = len(rows.label_names) == 1
        is_binary = [(own.is_binary or is_single) and not rows.groups for own in self.requirements]
        moments = np.stack([own.moments(weights) for own in tallies], axis=1)
        return Outlook(moments, work / rows.n_rows, np.array(is_binary), self.ceilings)

    def ceilings_for(self, tallies: list[Tally], rows: Sample, largest_group: int | None) -> Floats:
        """The ceilings for a test on these rows. With groups, they follow the largest."""
        if largest_group is None:
            return self.ceilings
        boldest = len(self.steps) - 1
        each_totals = [tally.at(boldest)[1] for tally in tallies]
        needed = [scope.group_ceiling(totals, rows.n_rows, largest_group) for totals in each_totals]
        return np.maximum(self.ceilings, needed)

    def curves(self, tallies: list[Tally], outlook: Outlook) -> list[Curve]:
        parts = zip(tallies, outlook.moments[0], outlook.is_binary, outlook.ceilings, strict=True)
        return [
            Curve(sums[0], sums[1], None if is_binary else own.at, top)
            for own, sums, is_binary, top in parts
        ]

    def tested(self, curves: list[Curve], error_rate: float) -> int:
        """The boldest step that passes, or -1."""
        pairs, shares = list(zip(curves, self.levels, strict=True)), error_rate * self.shares
        return int(np.flatnonzero(passing(pairs, shares, error_rate)).max(initial=-1))

    def log_p_values(self, outlook: Outlook, scale: float) -> Floats:
        """(draws, requirements, steps): what to expect of the test, on `scale` times the rows."""
        b, t, bb, bt, tt = np.moveaxis(scale * outlook.moments, 2, 0)
        level = self.levels[:, None]
        gain, squares = level * t - b, level**2 * tt - 2 * level * bt + bb
        largest = MOST_AT_STAKE / (outlook.ceilings[:, None] * np.maximum(1 - level, 1e-9))
        bet = np.clip(gain / np.maximum(squares, 1e-12), 0, largest)
        found = -_EARLY_WIN * (bet * gain - bet**2 * squares / 2)
        own = outlook.is_binary
        exact = betainc(np.maximum(t - b, 1e-9)[:, own], b[:, own] + 1, 1 - level[own])
        found[:, own] = np.log(np.maximum(exact, 1e-300))
        return np.asarray(found)

    def ends(self, outlook: Outlook, scale: float, error_rate: float) -> Ints:
        """For each draw, the boldest step that is expected to pass, or -1."""
        passes = self.log_p_values(outlook, scale).max(axis=1) <= math.log(error_rate)
        return np.asarray(np.where(passes, np.arange(len(self.steps)), -1).max(axis=1))


def _steps(way: str, requirement: Requirement, sweep: Sweep, rows: Sample) -> Floats:
    """Evenly spaced among the figures that matter. Rows that tie are never parted."""
    if way == ROWS:
        figures, extra = sweep.figures, np.array([1e29])
    elif way == UPPER:
        figures = sweep.at(sweep.tags)
        lowest_score = -figures[np.isfinite(figures)].max(initial=-1)
        extra = -_GRID[lowest_score < _GRID]
    elif way == BAND:
        figures = np.append(sweep.of_rows, sweep.at(as_sparse(sweep.figures > 0.01)))
        extra = np.append(_GRID[_GRID < 0.5], 0.5 - 1e-9)
    else:
        figures, extra = np.append(0, _cells_of(requirement, sweep, rows)), _GRID
    ranked = np.sort(figures[np.isfinite(figures)]).astype(np.float64)
    if way == LOWER:
        ranks = _ranks_near_true_tags(ranked, requirement, sweep, rows)
    else:
        ranks = np.linspace(0, len(ranked), _N_STEPS)
    gaps = np.flatnonzero(np.diff(ranked) > 1e-9 * np.abs(ranked[1:]) + 1e-12)
    wanted = np.searchsorted(gaps, ranks)
    gaps = gaps[wanted.clip(max=len(gaps) - 1)] if len(gaps) else gaps
    between = ranked[gaps] + _OFF_CENTRE * (ranked[gaps + 1] - ranked[gaps])
    return np.union1d(between, extra if len(extra) else [-0.5])


def _cells_of(requirement: Requirement, sweep: Sweep, rows: Sample) -> Floats:
    """The stored figures of the requirement's label, or of all labels."""
    figures = sweep.figures
    if requirement.label is not None:
        figures = figures[:, [rows.label_names.index(requirement.label)]]
    return stored_cells(figures).ravel()


def _ranks_near_true_tags(
    ranked: Floats, requirement: Requirement, sweep: Sweep, rows: Sample
) -> Floats:
    """Ranks among all the scores, which crowd where a threshold would lose few enough true tags."""
    true = as_sparse(rows.Y)
    true_scores = np.sort(sweep.at(true)[requirement.among(true, rows)])
    # A threshold that loses three times the allowance has no chance to pass.
    within_reach = true_scores[: 20 + int(3 * requirement.level * len(true_scores))]
    true_ranks = np.searchsorted(ranked, within_reach).astype(np.float64)
    return privacy.outline_of_values(true_ranks - 1, 0, len(ranked), _N_STEPS)
