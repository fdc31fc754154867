"""Testing thin labels, strata and bands together.

A model may promise something for each of hundreds of labels. Most have too few test rows to be
shown, so an audit that needed each would never pass. They have too few to fail as well, even if all
of them are broken. So the *thin* ones are also added up and tested as one line. If that pool
passes, its members need not pass alone, and the report says that they were only tested together.

The *thinnest*, with fewer than ten events each, also form a second pool, since the larger members
of the first could hide their errors. That pool can fail the audit, but does not have to pass.
"""

from typing import NamedTuple

import attrs
import numpy as np

from labelsure._audit.audit_row import LABEL, OPEN, POOL_OF, POOLED
from labelsure._audit.estimates import Observations, estimate, is_count
from labelsure._audit.hypotheses import PromiseTest, run_tests
from labelsure._audit.sample import AnsweredRows
from labelsure._estimators.rule import Promise, Ratio
from labelsure._stats.intervals import ONE_SIDED_ALPHA
from labelsure._stats.non_inferiority import events_needed, tolerated_error
from labelsure._stats.null_distributions import (
    StratumSize,
    calibration_variance_ratio,
    equivalent_stratum,
)

# A line is thin if a model right at its level would be shown less often than this. It is high,
# because an audit needs all of its lines.
_POWER_ALONE = 0.99


class RowTotals:
    """The errors and totals of several lines, added up for each row.

    Errors in one row may be related, so the sum is a ratio whose events cluster in rows.
    """

    def __init__(self, answered: AnsweredRows, first_promise: Promise) -> None:
        self.answered = answered
        self.first_promise = first_promise
        self.errors = np.zeros(answered.rows.n_rows)
        self.totals = np.zeros(answered.rows.n_rows)
        self.allowed_errors = 0.0
        self.is_in_a_subset = np.zeros(answered.rows.n_rows, dtype=bool)

    def add(self, observations: Observations) -> None:
        self.errors[observations.rows] += observations.errors
        self.totals[observations.rows] += observations.totals
        self.allowed_errors += observations.level * observations.totals.sum()
        self.is_in_a_subset[observations.subset_rows] = True

    def observations(self, measure: str) -> Observations:
        """The sums, as if of one promise. Its level is the members' mean, weighted by events."""
        rows = np.flatnonzero(self.totals)
        totals = self.totals[rows]
        promise = attrs.evolve(
            self.first_promise,
            level=round(self.allowed_errors / totals.sum(), 9),
            by_rank=False,
            is_binary=is_count(self.first_promise),
            ratio=self.first_promise.ratio or Ratio(measure, totals),
        )
        return Observations(
            answered=self.answered,
            promise=promise,
            subset_rows=np.flatnonzero(self.is_in_a_subset),
            rows=rows,
            errors=self.errors[rows],
            totals=totals,
        )


class _PoolKey(NamedTuple):
    """Lines are pooled only with others that count the same thing."""

    by: str
    counted: str
    is_about_a_label: bool
    is_thinnest: bool


@attrs.define
class _Pool:
    sums: RowTotals
    members: list[int] = attrs.Factory(list)  # Their positions among the tests.
    # The sum of each member's `calibration_variance_ratio` times its events.
    added_variance: float = 0


@attrs.define
class ThinPools:
    """Collects the thin lines of an audit, and then tests them together."""

    measure: str
    margin: float | None
    _pools: dict[_PoolKey, _Pool] = attrs.field(factory=dict, init=False)

    def add_if_thin(
        self,
        position: int,
        test: PromiseTest,
        observations: Observations,
        strata: list[StratumSize],
    ) -> None:
        """`position` is that of the test among all of the audit's."""
        level = observations.level
        n_enough = events_needed(level, tolerated_error(level), _POWER_ALONE)
        if not 0 < len(observations.rows) < n_enough:
            return

        promise = observations.promise
        thin_key = _PoolKey(test.line.by, promise.counted, bool(promise.about), is_thinnest=False)
        keys = [thin_key]
        if not test.line.is_telling:
            keys.append(thin_key._replace(is_thinnest=True))

        for key in keys:
            if key not in self._pools:
                self._pools[key] = _Pool(RowTotals(observations.answered, promise))
            pool = self._pools[key]
            pool.sums.add(observations)
            pool.members.append(position)
            pool.added_variance += calibration_variance_ratio(strata) * observations.totals.sum()

    def with_pool_tests(self, member_tests: list[PromiseTest]) -> list[PromiseTest]:
        """The tests, followed by one for each pool. Those that need not be shown become pooled."""
        tests = list(member_tests)
        for key, pool in self._pools.items():
            if not self._is_worth_testing(key):
                continue
            pool_test = self._test(key, pool)
            if self._stands_in(key):
                for position in pool.members:
                    tests[position] = _excused(tests[position], len(pool.members))
            else:
                pool_test = _excused(pool_test, len(pool.members))
            tests.append(pool_test)
        return tests

    def _is_worth_testing(self, key: _PoolKey) -> bool:
        """Whether the pool adds a test: it has several members, and is no copy of the thin pool."""
        members = self._pools[key].members
        thin_members = self._pools[key._replace(is_thinnest=False)].members
        if key.is_thinnest and members == thin_members:
            return False
        return len(members) > 1

    def _stands_in(self, key: _PoolKey) -> bool:
        """Whether the pool's pass excuses its members from passing alone.

        It does not if the user asked about each member, with a margin or a label's requirement.
        The pool of the thinnest never does.
        """
        has_ratio = self._pools[key].sums.first_promise.ratio is not None
        is_label_requirement = key.by == LABEL and has_ratio
        return not (key.is_thinnest or self.margin or is_label_requirement)

    def _test(self, key: _PoolKey, pool: _Pool) -> PromiseTest:
        by = POOL_OF[key.by]
        name = f"{len(pool.members):,} {by}"
        if key.is_thinnest:
            name = name.replace("thin", "thinnest")

        observations = pool.sums.observations(self.measure)
        line = estimate(by, name, observations, self.measure)
        variance_ratio = pool.added_variance / observations.totals.sum()
        stratum = equivalent_stratum(len(observations.rows), variance_ratio)
        return run_tests(line, observations, [stratum], self.margin)


def _excused(test: PromiseTest, n_members: int) -> PromiseTest:
    """An open test becomes pooled, unless it surely misses the pass mark.

    "Surely" is at 5%, with Bonferroni's correction for the members of the pool.
    """
    misses_pass_mark = test.p_value_at_pass_mark < ONE_SIDED_ALPHA / n_members
    if test.line.status == OPEN and not misses_pass_mark:
        return test.with_status(POOLED)
    return test
