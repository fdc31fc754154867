"""The one test behind every promise with a confidence.

A *path* is a sequence of rules, or *steps*, from the strictest to the boldest. It is fixed before
the units that test it are seen. For each step and each requirement, the null hypothesis is that the
rule breaks the requirement. A step *passes* if the nulls of all its requirements are rejected.

The chance that any step passes which breaks a requirement is at most alpha. So the caller may take
whichever passing step it likes best. This is Learn then Test (Angelopoulos et al., 2021).
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from labelsure._tables.shapes import Bools, Floats, Ints


class StepTests(Protocol):
    """The tests of one requirement, one for each step of a path.

    Arrays may have leading axes. Those hold separate paths, which are tested side by side for
    speed, and of which each has the whole of alpha.
    """

    def n_rejected(self, start: int, stop: int, alpha: Floats) -> Ints:
        """How many steps in a row, from `start` and before `stop`, have a p-value <= alpha."""


def fixed_sequence_test(tests: Sequence[StepTests], start: int, stop: int, alpha: Floats) -> Ints:
    """How many steps pass in a row from `start`, with each test at the whole of alpha.

    The steps need no correction, since the run ends at its first failure: it can pass a bad step
    only by passing the first bad one, and which that is does not depend on the sample. The
    requirements need none either, since a bad step passes only if the null that is true of it is
    rejected (the intersection-union test of Berger, 1982).
    """
    n_passed = np.where(alpha > 0, stop - start, 0)
    for requirement_tests in tests:
        # No step beyond an earlier requirement's failure needs a test.
        reach = start + int(n_passed.max(initial=0))
        n_passed = np.minimum(n_passed, requirement_tests.n_rejected(start, reach, alpha))
    return n_passed


def fallback_test(tests: Sequence[StepTests], weights: Floats, alpha: float) -> Bools:
    """Which steps pass, by the fallback procedure (Wiens, 2003).

    One fixed sequence is fragile: if it starts too early it fails for want of counts, and if too
    late, for too many errors. So several runs start, at the steps that have a weight. Each has its
    weight's share of alpha, as in Bonferroni's correction, and ends at its first failure. A run
    that reaches the next start without a failure has spent nothing, and carries its alpha on.

    Parameters
    ----------
    tests : one for each requirement
    weights : (..., steps), adding up to at most 1 along the last axis
        They must not depend on the errors of the units that are tested.
    alpha : float
        The family-wise error rate: the chance that any step passes which breaks a requirement.

    Returns
    -------
    bool array of the shape of `weights`
    """
    n_steps = weights.shape[-1]
    starts = np.flatnonzero(weights.reshape(-1, n_steps).any(axis=0)).tolist()

    passed = np.zeros(weights.shape, dtype=bool)
    carried_alpha = np.zeros(weights.shape[:-1])
    for start, stop in pairwise([*starts, n_steps]):
        run_alpha = carried_alpha + alpha * weights[..., start]
        n_passed = fixed_sequence_test(tests, start, stop, run_alpha)
        passed[..., start:stop] = np.arange(stop - start) < n_passed[..., np.newaxis]

        reached_next_start = n_passed == stop - start
        carried_alpha = np.where(reached_next_start, run_alpha, 0)
    return passed


def boldest_passing_step(tests: Sequence[StepTests], weights: Floats, alpha: float) -> int | None:
    """The last step of one path that passes `fallback_test`, or None if none does."""
    passing_steps = np.flatnonzero(fallback_test(tests, weights, alpha))
    if len(passing_steps) == 0:
        return None
    return int(passing_steps[-1])


def possible_alphas(weights: Floats, alpha: float, step: int) -> Floats:
    """Every alpha at which a step may be tested: its run's, plus that of the runs just before."""
    earlier_weights = weights[: step + 1]
    return alpha * np.cumsum(earlier_weights[earlier_weights > 0][::-1])


class TrueAtFirst(NamedTuple):
    """The tests of a requirement that the first `n_vacuous` steps meet by their very form."""

    tests: StepTests
    n_vacuous: int

    def n_rejected(self, start: int, stop: int, alpha: Floats) -> Ints:
        first_tested = min(max(start, self.n_vacuous), stop)
        return np.asarray(first_tested - start + self.tests.n_rejected(first_tested, stop, alpha))
