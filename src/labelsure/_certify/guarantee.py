"""The guarantee of `certify`: the test of a fixed plan on rows that played no part in it.

**Assumption.** The units, which are rows or else groups, are independent draws from the population
that new units come from. No unit there has more errors than the ceiling of the bets.

**Claim.** With a probability of at least the confidence, the selected rule meets every requirement
in every stratum.

**Proof.**

1. The scorer, the paths and their start weights come from training units alone. So, given those,
   every null hypothesis "this step breaks this requirement" is fixed before the test.
2. Each null has a valid p-value: binomial if a unit has one item, and otherwise by betting.
3. By the fallback procedure, a path passes any step that breaks one of its requirements with a
   chance of at most `plan.alpha`.
4. `plan.alpha` is 1 - confidence, divided by the number of paths and of strata. By the union bound,
   no path passes such a step in any stratum, with a probability of at least the confidence.
5. The rule uses only steps that passed. Where it joins several paths, it applies just the tags of
   the precision's step, and drops no more than each recall's step does. Where a path has no step,
   its cells go to a person, and so hold no error.

A review budget alone has no target to test. `budget.py` selects its step, and bounds its error.
"""

from typing import NamedTuple

import numpy as np

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.path import Path, PathStatistics
from labelsure._certify.plan import Plan
from labelsure._data.sample import Sample
from labelsure._stats.betting import BettingTests
from labelsure._stats.binomial import BinomialTests
from labelsure._stats.fallback import boldest_passing_step
from labelsure._tables.shapes import Ints


class PathTests(NamedTuple):
    """The tests of each requirement along one path, and the sums that they rest on."""

    tests: list[BinomialTests | BettingTests]
    statistics: PathStatistics


def path_tests(
    plan: Plan, path: Path, decisions: DecisionScores, sample: Sample, unit_of_row: Ints
) -> PathTests:
    """The p-values of step 2, for one path in one stratum. They are worked out when asked for.

    `unit_of_row` numbers the units in a random order, which is the order of the bets. All rows of
    a group have one number, so that their counts are added up.
    """
    counts = path.error_counts(decisions, sample, unit_of_row)
    every_unit_once = np.ones((1, counts[0].n_units))
    statistics = path.statistics(counts, decisions, sample, every_unit_once, plan.largest_group)

    tests: list[BinomialTests | BettingTests] = []
    for required, its_counts, seen in zip(path.requirements, counts, statistics.each, strict=True):
        if seen.is_binary:
            errors, totals = seen.moments.errors[0], seen.moments.totals[0]
            tests.append(BinomialTests(errors, totals, required.level))
        else:
            tests.append(BettingTests(its_counts.at, required.level, plan.alpha, seen.ceiling))
    return PathTests(tests, statistics)


def select_steps(plan: Plan, tests_by_path: list[PathTests]) -> list[int | None]:
    """Steps 3 to 5: on each path, the boldest step that passes, or None."""
    return [
        boldest_passing_step(tested.tests, path.start_weights, plan.alpha)
        for path, tested in zip(plan.paths, tests_by_path, strict=True)
    ]
