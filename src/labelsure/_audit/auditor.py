"""Measuring and testing every promise in every subset of the test rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from labelsure._audit.audit_row import (
    BAND,
    LABEL,
    OF_PROMISED_LABELS,
    OVERALL,
    STRATUM,
    UNREVIEWED,
    AuditRow,
)
from labelsure._audit.estimates import Observations, estimate, label_estimates
from labelsure._audit.hypotheses import PromiseTest, run_tests
from labelsure._audit.pools import RowTotals, ThinPools
from labelsure._audit.sample import AnsweredRows
from labelsure._audit.subsets import Partition, Subset, subsets_for
from labelsure._estimators.rule import Promise, Ratio
from labelsure._stats.null_distributions import StratumSize
from labelsure._tables.shapes import Ints


class Measurements(NamedTuple):
    """The lines that are tested, and the others. No test fails until `share_false_alarms` runs."""

    tests: list[PromiseTest]
    untested: list[AuditRow]


class _BandKey(NamedTuple):
    band: str
    counted: str


def measure_promises(
    answered: AnsweredRows,
    promises: Iterable[Promise],
    partitions: list[Partition],
    margin: float | None = None,
) -> Measurements:
    """Estimate each promise's figure in each subset, and test it where the subset calls for that.

    The whole sample and the strata are tested, and so are the bands that have a promise.
    """
    measure = answered.model.rule.wording().measure
    tests: list[PromiseTest] = []
    untested: list[AuditRow] = []
    thin_pools = ThinPools(measure, margin)
    band_totals: dict[_BandKey, RowTotals] = {}

    for promise in promises:
        for subset, observations in _observe(answered, promise, partitions):
            if promise.about and subset.by == BAND and subset.calibrator_index is None:
                # A line for each label in each band would be too many, so the labels are added up.
                key = _BandKey(subset.name, promise.counted)
                if key not in band_totals:
                    band_totals[key] = RowTotals(answered, promise)
                band_totals[key].add(observations)
                continue

            line = estimate(subset.by, _line_name(subset, promise), observations, measure)
            if subset.calibrator_index is None:
                untested.append(line)
                continue

            strata = _stratum_sizes(observations, subset.calibrator_index)
            test = run_tests(line, observations, strata, margin)
            if _may_be_pooled(subset, answered):
                thin_pools.add_if_thin(len(tests), test, observations, strata)
            tests.append(test)
        untested += label_estimates(answered, promise, measure)

    has_overall_promise = any(test.line.by == OVERALL for test in tests)
    for key, totals in band_totals.items():
        name = key.band
        if has_overall_promise:  # The band already has a line under its plain name.
            name += OF_PROMISED_LABELS
        untested.append(estimate(BAND, name, totals.observations(measure), measure))
    return Measurements(thin_pools.with_pool_tests(tests), untested)


def budget_tests(answered: AnsweredRows) -> list[PromiseTest]:
    """The test of the model's review budget, if it has one.

    A budget is a promise on average about all rows, in which an "error" is a row or a tag that
    goes to a person.
    """
    wording = answered.model.rule.wording()
    if not wording.budget or wording.budget >= 1 or answered.handling is None:
        return []

    if wording.unit == "reviews":
        events_per_row = 1
    else:
        events_per_row = len(answered.rows.label_names)
    budget = Promise(
        losses=(answered.handling.work * events_per_row).round(),
        level=wording.budget,
        is_binary=True,
        ratio=Ratio(UNREVIEWED, np.full(answered.rows.n_rows, float(events_per_row))),
        counted="rows" if events_per_row == 1 else "possible tags",
    )
    return measure_promises(answered, [budget], partitions=[]).tests


def _observe(
    answered: AnsweredRows, promise: Promise, partitions: list[Partition]
) -> Iterator[tuple[Subset, Observations]]:
    """Each subset that has events, with its counts. The whole sample comes even if it has none."""
    errors, totals = promise.unit_counts
    is_counted = totals > 0
    for subset in subsets_for(answered, promise, partitions, is_counted):
        rows = subset.rows[is_counted[subset.rows]]
        if len(rows) == 0 and subset.by not in (OVERALL, LABEL):
            continue
        observations = Observations(
            answered=answered,
            promise=promise,
            subset_rows=subset.rows,
            rows=rows,
            errors=errors[rows],
            totals=totals[rows],
        )
        yield subset, observations


def _line_name(subset: Subset, promise: Promise) -> str:
    if promise.about and subset.by != LABEL:
        return f"{subset.name}: {promise.about}"
    return subset.name


def _stratum_sizes(observations: Observations, calibrator_index: Ints) -> list[StratumSize]:
    """The numbers of calibration and test rows, for each calibrator that answered these rows.

    If no row has an event, all the test rows are used in their place.
    """
    if len(observations.rows):
        calibrator_index = calibrator_index[observations.rows]
    positions, test_counts = np.unique(calibrator_index, return_counts=True)

    sizes = []
    for position, n_test in zip(positions, test_counts.tolist(), strict=True):
        calibrator = observations.answered.assignment.calibrators[position]
        sizes.append(StratumSize(observations.promise.calibration_rows(calibrator), n_test))
    return sizes


def _may_be_pooled(subset: Subset, answered: AnsweredRows) -> bool:
    """Whether the subset is one of several labels, strata or bands that each have a promise."""
    if subset.by == STRATUM:
        return answered.model.result.is_stratified
    return subset.by in (LABEL, BAND)
