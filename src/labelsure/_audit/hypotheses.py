"""The two tests of a promise in one subset of the rows. Their burdens of proof are opposite.

It *fails* if the rows reject

    H0: error rate <= level                    (`_stats/shortfall.py`)

One failure fails the audit, so these tests share an alpha of 1% by Bonferroni's correction.

It is *shown* if the rows reject

    H0: error rate >= level + margin           (`_stats/non_inferiority.py`)

An audit passes only if all of its promises are shown. So each of these tests has the whole of 5%,
and needs no correction (the intersection-union test of Berger, 1982).

If both are rejected it fails, and if neither is, it is *open*. It is *pooled* if it need not be
shown by itself, which `pools.py` explains.
"""

import math
from collections.abc import Sequence

import attrs

from labelsure._audit.audit_row import FAILS, FEWEST_TO_TELL, OPEN, POOLED, SHOWN, STRATUM, AuditRow
from labelsure._audit.estimates import Observations, is_count
from labelsure._estimators.rule import Promise
from labelsure._stats.non_inferiority import (
    bets_rule_out,
    events_needed,
    growth_for_bets,
    tolerated_error,
)
from labelsure._stats.null_distributions import (
    StratumSize,
    calibration_variance_ratio,
    equivalent_stratum,
)
from labelsure._stats.shortfall import ShortfallTest

# The 1% of false alarms. The promises about all rows have a fixed part of it, so that asking about
# strata does not blunt their tests. Strata and bands share the rest.
_MAIN_ALPHA = 0.008
_STRATA_ALPHA = 0.002
# Advice to get more rows asks for at least half as many again, since a few more seldom settle it.
LEAST_GROWTH = 1.5
# A figure right at the pass mark would need endless rows. So the advice on rows assumes that it is
# at least this share of the margin away from the pass mark.
_LEAST_GAP = 0.25


@attrs.frozen(eq=False)
class PromiseTest:
    """A line that is tested.

    Attributes
    ----------
    line : its `chance` is the p-value of the shortfall test
    shortfall_test : None if nothing counts
    p_value_at_pass_mark : of the null hypothesis that the error rate is at most the tolerated one
    growth : the factor by which the number of test rows must grow to settle it
    alpha : its share of the false alarms, which `share_false_alarms` sets
    """

    line: AuditRow
    shortfall_test: ShortfallTest | None = None
    p_value_at_pass_mark: float = 1
    growth: float = 0
    alpha: float = 0

    @property
    def p_value(self) -> float:
        assert self.line.chance is not None
        return self.line.chance

    @property
    def refutes_target(self) -> bool:
        return self.p_value < self.alpha

    def with_status(self, status: str | None) -> "PromiseTest":
        return attrs.evolve(self, line=self.line._replace(status=status))


def run_tests(
    line: AuditRow, observations: Observations, strata: list[StratumSize], margin: float | None
) -> PromiseTest:
    """Run both tests, and mark the line as shown or open.

    Whether it fails depends on how many lines are tested, and is left to `share_false_alarms`.
    """
    promise = observations.promise
    tolerated = tolerated_error(observations.level, margin)
    line = line._replace(pass_mark=max(1 - tolerated, 0))
    if line.rows == 0:
        status = _status_without_events(promise, strata)
        return PromiseTest(line._replace(chance=1.0, status=status))

    # Events that cluster are tested as a smaller number of independent ones, at the same rate.
    if promise.ratio:
        n_events = max(1, round(observations.effective_size))
        successes = line.observed * n_events
        strata = [equivalent_stratum(n_events, calibration_variance_ratio(strata))]
    else:
        n_events = line.rows
        successes = float(n_events - observations.errors.sum())
    if is_count(promise):
        successes = math.ceil(round(successes, 6))  # Rounding up cannot raise a false alarm.

    shortfall_test = ShortfallTest(
        strata=strata,
        level=observations.level,
        is_about_this_model=bool(promise.confidence),
        by_rank=promise.by_rank,
        is_smoothed=promise.is_smoothed,
        is_binary=is_count(promise),
    )
    # The pass mark is about this one model, so the calibration rows play no part.
    pass_mark_test = ShortfallTest(
        strata=[StratumSize(n_calibration=0, n_test=n_events)],
        level=min(tolerated, 1),
        is_about_this_model=True,
        is_binary=is_count(promise),
    )

    is_shown = line.is_telling and line.low >= 1 - tolerated
    growth = _growth_for_interval(line, n_events, observations.level, tolerated)
    # If a unit has several events, the interval is only approximate, so an exact test by betting
    # must pass too. It has less power, so it need only rule out the level plus twice the margin.
    far_error = 2 * tolerated - observations.level
    if is_shown and _has_clusters(observations) and far_error < 1:
        is_shown = bets_rule_out(observations.by_unit, far_error)
        growth = max(growth, growth_for_bets(observations.by_unit, far_error))

    status = SHOWN if is_shown else OPEN
    return PromiseTest(
        line=line._replace(chance=shortfall_test.p_value(successes), status=status),
        shortfall_test=attrs.evolve(shortfall_test),  # A copy, without the large cached table.
        p_value_at_pass_mark=pass_mark_test.p_value(successes),
        growth=growth,
    )


def share_false_alarms(
    tests: Sequence[PromiseTest], is_stratified: bool, has_margin: bool = False
) -> list[PromiseTest]:
    """All the tests of one audit, each with its alpha and its final status."""
    n_main = sum(test.line.is_main for test in tests)
    n_others = len(tests) - n_main

    judged = []
    for test in tests:
        if test.line.is_main:
            test = attrs.evolve(test, alpha=_MAIN_ALPHA / n_main)
        else:
            test = attrs.evolve(test, alpha=_STRATA_ALPHA / n_others)

        # A margin that the user set is a requirement, which the rows can refute too.
        refutes_margin = has_margin and test.p_value_at_pass_mark < test.alpha
        if test.line.by == STRATUM and not is_stratified:
            test = test.with_status(None)  # It is tested on request, but nothing was promised.
        elif test.refutes_target or refutes_margin:
            test = test.with_status(FAILS)
        judged.append(test)
    return judged


def _status_without_events(promise: Promise, strata: list[StratumSize]) -> str:
    if promise.ratio:
        # A rule that applied no tag in its calibration either applies no wrong one.
        is_vacuous = all(stratum.n_calibration == 0 for stratum in strata)
        return SHOWN if is_vacuous else OPEN
    if promise.about:
        return POOLED  # `verdict.py` deals with the labels that no test row has.
    return OPEN


def _has_clusters(observations: Observations) -> bool:
    """Whether some unit has several events."""
    if observations.promise.ratio is None:
        return False
    return bool(observations.by_unit.totals.max() > 1)


def _growth_for_interval(line: AuditRow, n_events: int, level: float, tolerated: float) -> float:
    """The factor by which the rows must grow for the interval to lie clear of the pass mark."""
    # A few rows say little about the true error, so it is first taken to be at its level.
    n_needed = events_needed(level, tolerated)
    if n_needed < n_events:
        observed_gap = abs(tolerated - 1 + line.observed)
        gap = max(observed_gap, _LEAST_GAP * (tolerated - level))
        n_needed = events_needed(max(tolerated - gap, 0), tolerated)
    return max(n_needed / n_events, FEWEST_TO_TELL / line.rows, LEAST_GROWTH)
