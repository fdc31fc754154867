"""Running a check on the cases that Hypothesis draws."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings

from labelsure._scoring.search.space import powerset
from labelsure._tables.shapes import Ints
from labelsure.testing._strategies import Case, drawn

# It takes the training rows and the rows to ask about, and raises `AssertionError` at a fault.
Check: TypeAlias = Callable[[Case, Case], object]

# Up to so many labels, a check can afford to try every label-set.
MOST_LABELS_TO_LIST = 5

# Cases are small and few, so that a check takes seconds and its example can be read.
_TRAINING_ROWS = 30
QUERY_ROWS = 3
_SMALL_CASES = 25
_WIDE_CASES = 2
# An author's own rows are split so many times, and at most so many of them train.
_GIVEN_SPLITS = 3
_MOST_GIVEN_TRAINING_ROWS = 1000
# More labels than an int64 has bits, which finds codes that overflow.
_WIDE_LABEL_NAMES = [f"label{j}" for j in range(70)]
# A wide case has too many label-sets to list. It tries so many true ones, and single labels.
_TRUE_TRIALS = 10
_SINGLE_LABEL_TRIALS = 8


def run_on_all_cases(check: Check, label_names: Sequence[str] | None) -> None:
    """Run a check on small cases, and on wide ones too unless the labels are given."""
    run_on_cases(check, label_names)
    if label_names is None:
        run_on_cases(check, _WIDE_LABEL_NAMES, _WIDE_CASES)


def run_on_cases(
    check: Check, label_names: Sequence[str] | None, n_cases: int = _SMALL_CASES
) -> None:
    """Run a check on cases with these labels, or else with a few. Raise its smallest failure."""
    # A component must bear errors of exactly 0, as a classifier has on its own training rows.
    strategy = drawn(_TRAINING_ROWS + QUERY_ROWS, label_names or MOST_LABELS_TO_LIST, surest=1.0)
    failures: list[AssertionError] = []

    @settings(
        max_examples=n_cases,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def run(case: Case) -> None:
        training = case.take(slice(_TRAINING_ROWS))
        query = case.take(slice(_TRAINING_ROWS, None))
        try:
            check(training, query)
        except AssertionError as error:
            failures.append(error)
            raise

    try:
        run()
    except Exception:
        if not failures:
            raise
    if failures:
        # Raised anew, so that a component that fails only now and then gets a plain
        # AssertionError too, in place of Hypothesis's complaint about flakiness.
        smallest = failures[-1]
        raise AssertionError(str(smallest)) from smallest.__cause__


def run_on_given_rows(check: Check, rows: Case) -> None:
    """Run a check on a few random splits of an author's own rows."""
    for seed in range(_GIVEN_SPLITS):
        shuffled = np.random.default_rng(seed).permutation(len(rows.Y))
        query = rows.take(shuffled[:QUERY_ROWS])
        training = rows.take(shuffled[QUERY_ROWS:][:_MOST_GIVEN_TRAINING_ROWS])
        check(training, query)


def trial_labelsets(training: Case) -> Ints:
    """(m, d) label-sets to try a component on: all of them, or else common and extreme ones."""
    n_labels = len(training.label_names)
    if n_labels <= MOST_LABELS_TO_LIST:
        return powerset(n_labels).astype(np.int64)

    true_labelsets = training.Y[:_TRUE_TRIALS]
    opposites = 1 - true_labelsets
    empty = np.zeros((1, n_labels), dtype=np.int64)
    full = np.ones((1, n_labels), dtype=np.int64)
    last_labels_alone = np.eye(n_labels, dtype=np.int64)[-_SINGLE_LABEL_TRIALS:]
    return np.vstack([true_labelsets, opposites, empty, full, last_labels_alone])
