"""The guarantee of `certify`: the test of a fixed plan on rows that played no part in it.

**Claim.** With a probability of at least the confidence, the selected rule meets every requirement
in every stratum.

**Assumptions.**

- The units, which are rows or else groups, are independent draws from the population that new units
  come from. Only cells whose label is known count, so new rows must be labelled as these were.
- Where the test bets, no unit has more errors than the ceiling. That is sure for a loss from 0 to 1
  without groups. Otherwise the ceiling is an estimate (`_stats/ceilings.py`), which with groups
  also follows the largest among the rows that certify. If a unit that certifies exceeds it, it is
  raised to that unit's errors. Units that are worse than any seen remain unknown, so to that extent
  the claim is approximate.

**Proof.**

1. The scorer, the paths and their start weights come from training units alone. So, given those,
   every null hypothesis "this step breaks this requirement" is fixed before the test. The split and
   the order of the bets are seeded by a hash of all the scores, which stands in for a fresh draw.
   (`Chooser`, `Planner`, `Requirement.error_counts`, `_data/seeds.py`)
2. Each null has a valid test: binomial if a unit is right or wrong, and otherwise by betting. A
   step that by its form applies no tag cannot break a precision, and needs no test of it.
   (`select_step`, `_stats/binomial.py`, `_stats/aimed_betting.py`, `TagFloors`)
3. By the fallback procedure, a path passes any step that breaks one of its requirements with a
   chance of at most `plan.alpha`. (`_stats/fallback.py`)
4. `plan.alpha` is 1 - confidence, divided by the number of paths and of strata. By the union bound,
   no path passes such a step in any stratum, with a probability of at least the confidence.
   (`Requirements.alpha_per_path`)
5. The rule uses only steps that passed. Where it joins several paths, it applies just the tags of
   each precision's step, and drops no more than each recall's step does. Where a path has no step,
   its cells go to a person, and so hold no error. (`Plan.thresholds`, `AnswerForm.decide`)

In service, a row unlike all that certified goes to a person too. That adds no error, but it takes
the row's right tags out of a precision. Of n such rows and one new one, it befalls about one.

A review budget alone has no target to test. `budget.py` selects its step, and bounds its error.
"""

from functools import partial
from typing import NamedTuple

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.path import Path, PathStatistics
from labelsure._certify.plan import Plan
from labelsure._data.sample import Sample
from labelsure._stats.aimed_betting import AimedBettingTests
from labelsure._stats.binomial import BinomialTests
from labelsure._stats.counts import ErrorCounts
from labelsure._stats.fallback import StepTests, TrueAtFirst, boldest_passing_step, possible_alphas
from labelsure._tables.shapes import Ints


class PathCounts(NamedTuple):
    """Each requirement's errors and totals along one path in one stratum, and their sums."""

    counts: list[ErrorCounts]
    statistics: PathStatistics


def count_along(
    plan: Plan, path: Path, decisions: DecisionScores, sample: Sample, unit_of_row: Ints
) -> PathCounts:
    """`unit_of_row` numbers the units in a random order, which is the order of the bets.

    All rows of a group have one number, so that their counts are added up.
    """
    counts = path.error_counts(decisions, sample, unit_of_row)
    return PathCounts(counts, path.statistics(counts, decisions, sample, plan.largest_group))


def select_step(path: Path, counted: PathCounts, alpha: float) -> int | None:
    """Steps 2 and 3: the boldest step of the path that passes, or None."""
    n_units = counted.counts[0].n_units
    weights = path.start_weights(n_units)
    alphas_of_step = partial(possible_alphas, weights, alpha)

    all_tests: list[StepTests] = []
    for line, required in enumerate(path.requirements):
        seen = counted.statistics.each[line]
        tests: StepTests
        if seen.is_binary:
            tests = BinomialTests(seen.moments.errors, seen.moments.totals, required.level)
        else:
            units_at = counted.counts[line].walk()
            tests = AimedBettingTests(
                units_at, n_units, required.level, seen.ceiling, alphas_of_step
            )
        all_tests.append(TrueAtFirst(tests, int(path.n_vacuous[line])))
    return boldest_passing_step(all_tests, weights, alpha)
