"""The audit: does the guarantee show on test rows?"""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from labelsure._calibration.splits import one_per_group
from labelsure._calibration.strata import Assignment
from labelsure._contracts.arrays import Bools, Ints
from labelsure._estimators.answers import Promise
from labelsure._estimators.base import CalibratedEstimator, ask, kind_of, labelled_rows
from labelsure._inputs.rows import Rows
from labelsure._reports.report import Audit, Line
from labelsure._reports.sampling_error import covered_distribution, interval, mean_shortfall_p_value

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
    kind, rows = kind_of(model), labelled_rows(model, X, Y, strata, groups)
    rows = one_per_group(rows, np.random.default_rng(0))
    stratified = hasattr(model, "calibration_") and model.calibration_.is_stratified
    strata = rows.strata if stratified else None
    answer = ask(model, rows.X, significance, strata)
    sizes, complete = kind.sizes(answer)
    assignment = model.calibration_.assign(strata, len(sizes))
    auditor = Auditor(rows, sizes, complete, assignment, kind.is_smoothed)
    promises = kind.promises(answer, rows, significance)
    lines = [line for promise in promises for line in auditor.lines(promise)]
    bar = _FALSE_ALARM_RATE / max(1, sum(line.chance is not None for line in lines))
    findings = [
        _finding(kind.measure, line, stratified)
        for line in lines
        if line.chance is not None and line.chance < bar
    ]
    return Audit(
        measure=kind.measure,
        unit=kind.unit,
        lines=tuple(lines),
        findings=tuple(findings),
        n_rows=len(sizes),
        mean_size=float(sizes.mean()),
        median_size=float(np.median(sizes)),
        empty_share=float(((sizes == 0) & complete).mean()),
        cut_share=float((~complete).mean()),
    )


@attrs.frozen(eq=False)
class Auditor:
    rows: Rows
    sizes: Ints
    complete: Bools
    assignment: Assignment[Any]
    smoothed: bool

    def lines(self, promise: Promise) -> Iterator[Line]:
        Y, names, strata = self.rows.Y, self.rows.label_names, self.rows.strata
        about, counted = promise.about, ~np.isnan(promise.losses)
        subsets = [("label" if about else "overall", about or "all", counted, True)]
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
            if (rows := rows & counted).any():
                yield self._line(promise, by, value, rows, tested)

    def _line(self, promise: Promise, by: str, value: str, rows: Bools, tested: bool) -> Line:
        successes, n_rows = float((1 - promise.losses[rows]).sum()), int(rows.sum())
        target, sizes = 1 - promise.significance, self.sizes[rows]
        chance = None
        if tested:
            index, counts = np.unique(self.assignment.index[rows], return_counts=True)
            calibrated = (promise.calibration_rows(self.assignment.calibrators[i]) for i in index)
            parts = list(zip(calibrated, counts.tolist(), strict=True))
            if promise.by_rank:
                distribution = covered_distribution(parts, promise.significance, self.smoothed)
                chance = min(1.0, float(distribution[: int(successes) + 1].sum()))
            else:
                chance = mean_shortfall_p_value(parts, target - successes / n_rows)
        low, high = interval(successes, n_rows)
        cut = float((~self.complete[rows]).mean())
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
