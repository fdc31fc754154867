"""The audit: does the guarantee show on test rows?"""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from labelsure._calibration.splits import one_per_group
from labelsure._calibration.strata import Assignment
from labelsure._contracts.arrays import Bools, Ints
from labelsure._contracts.rows import take_rows
from labelsure._estimators.base import CalibratedEstimator
from labelsure._inputs.keys import Keys, read_keys
from labelsure._inputs.tables import read_labels, read_rows
from labelsure._reports.chance import chance_of_mean, covered_distribution, interval
from labelsure._reports.outcomes import Outcome, Promise, outcome_of
from labelsure._reports.report import Audit, Line

_FALSE_ALARM_RATE = 0.01


def audit(
    model: CalibratedEstimator,
    X: Any,
    Y: Any,
    significance: Any = 0.1,
    *,
    strata: Any = None,
    groups: Any = None,
) -> Audit:
    """Check any calibrated estimator on test rows that it has never seen.

    Args:
        model: The estimator.
        X: The test rows.
        Y: Their labels.
        significance: The level to check.
        strata: Adds a line per stratum, whether or not the model was calibrated within them.
        groups: Checks one random row of each group, which is what the guarantee is about.
    """
    if not isinstance(model, CalibratedEstimator):
        raise TypeError(f"audit takes a labelsure estimator, got {type(model).__name__}.")
    model._require_fitted()
    X, n_rows = read_rows(X)
    Y, keys = read_labels(Y, model.label_names_, n_rows), read_keys(strata, n_rows, "strata")
    if grouped := read_keys(groups, n_rows, "groups"):
        rows = one_per_group(grouped.index, np.random.default_rng(0))
        X, Y, keys = take_rows(X, rows), Y[rows], keys and keys.take(rows)
    stratified = model._is_stratified()
    strata = np.array(keys.names, dtype=object)[keys.index] if keys and stratified else None
    outcome = outcome_of(model, X, Y, significance, strata)
    smoothed = bool(getattr(model, "smoothing", False))
    auditor = Auditor(outcome, model._assign(strata, len(Y)), smoothed)

    lines = [
        line
        for promise in outcome.promises
        for line in auditor.lines(promise, Y, model.label_names_, keys)
    ]
    bar = _FALSE_ALARM_RATE / max(1, sum(line.chance is not None for line in lines))
    findings = [
        _finding(outcome.measure, line, stratified)
        for line in lines
        if line.chance is not None and line.chance < bar
    ]
    return Audit(
        measure=outcome.measure,
        unit=outcome.unit,
        lines=tuple(lines),
        findings=tuple(findings),
        n_rows=len(Y),
        mean_size=float(outcome.sizes.mean()),
        median_size=float(np.median(outcome.sizes)),
        empty_share=float(((outcome.sizes == 0) & outcome.complete).mean()),
        cut_share=float((~outcome.complete).mean()),
    )


@attrs.frozen(eq=False)
class Auditor:
    outcome: Outcome
    assignment: Assignment[Any]
    smoothed: bool

    def lines(
        self, promise: Promise, Y: Ints, names: tuple[str, ...], strata: Keys | None
    ) -> Iterator[Line]:
        about = promise.about
        subsets = [("label" if about else "overall", about or "all", promise.counted, True)]
        for i, name in enumerate(strata.names if strata else ()):
            assert strata is not None
            subsets.append(
                ("stratum", f"{name}: {about}" if about else name, strata.index == i, True)
            )
        if about is None:
            counts = Y.sum(axis=1)
            subsets += [("number of labels", str(k), counts == k, False) for k in np.unique(counts)]
            subsets += [("label", name, Y[:, j] == 1, False) for j, name in enumerate(names)]
        for by, value, rows, tested in subsets:
            if (rows := rows & promise.counted).any():
                yield self._line(promise, by, value, rows, tested)

    def _line(self, promise: Promise, by: str, value: str, rows: Bools, tested: bool) -> Line:
        successes, n_rows = float(promise.success[rows].sum()), int(rows.sum())
        target, sizes = 1 - promise.significance, self.outcome.sizes[rows]
        chance = None
        if tested:
            index, counts = np.unique(self.assignment.index[rows], return_counts=True)
            calibrated = (promise.calibration_rows(self.assignment.values[i]) for i in index)
            parts = list(zip(calibrated, counts.tolist(), strict=True))
            if promise.success.dtype == bool:
                distribution = covered_distribution(parts, promise.significance, self.smoothed)
                chance = min(1.0, float(distribution[: int(successes) + 1].sum()))
            else:
                chance = chance_of_mean(parts, target - successes / n_rows)
        low, high = interval(successes, n_rows)
        cut = float((~self.outcome.complete[rows]).mean())
        return Line(
            by, value, n_rows, successes / n_rows, low, high, target,
            float(sizes.mean()), float(np.median(sizes)), cut, chance,
        )  # fmt: skip


def _finding(measure: str, line: Line, stratified: bool) -> str:
    where = "" if line.by == "overall" else f" for {line.by} {line.value!r}"
    cause = "These rows differ from the calibration rows, or the model was trained on those."
    if line.by == "stratum" and not stratified:
        cause = "The model was calibrated without strata, so it promises nothing within one."
    return (
        f"{measure.capitalize()}{where} is {line.observed:.3f} against a target of "
        f"{line.target:g}: lower than the sizes of the calibration and test sets can explain. "
        f"{cause}"
    )
