"""What became of each test row, for every kind of estimator."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from labelsure._contracts.arrays import Bools, Floats, Ints
from labelsure._estimators.region_estimator import RegionEstimator
from labelsure._estimators.risk import RiskController
from labelsure._estimators.verdict import VerdictClassifier
from labelsure._inputs.numbers import read_levels


@attrs.frozen(eq=False)
class Promise:
    """A guarantee about the mean of `success` over the `counted` rows."""

    success: Floats | Bools
    counted: Bools
    significance: float
    calibration_rows: Callable[[Any], int] = lambda calibration: len(calibration.scores)
    about: str | None = None  # None if it is about whole rows


@attrs.frozen(eq=False)
class Outcome:
    measure: str
    promises: list[Promise]
    unit: str
    sizes: Ints
    complete: Bools


def outcome_of(model: Any, X: Any, Y: Ints, significance: Any, strata: Any) -> Outcome:
    everyone = np.ones(len(Y), dtype=bool)
    if isinstance(model, RegionEstimator):
        regions = model.predict_regions(X, significance, strata=strata)
        promise = Promise(regions.contains(Y), everyone, significance)
        return Outcome("coverage", [promise], "label-sets", regions.sizes, regions.complete)
    if isinstance(model, VerdictClassifier):
        verdicts = model.predict_verdicts(X, significance, strata=strata)
        promises = _verdict_promises(model, verdicts == 1 - Y, Y, significance)
        return Outcome(
            "coverage", promises, "undecided labels", (verdicts < 0).sum(axis=1), everyone
        )
    assert isinstance(model, RiskController)
    labels = model.predict_labels(X, significance, strata=strata)
    totals = (Y if model.risk == "recall" else labels).sum(axis=1)
    shares = (labels * Y).sum(axis=1) / np.maximum(totals, 1)
    promise = Promise(shares, totals > 0, significance, lambda curve: int(curve.n_rows))
    return Outcome(model.risk, [promise], "predicted labels", labels.sum(axis=1), everyone)


def _verdict_promises(model: VerdictClassifier, wrong: Bools, Y: Ints, level: Any) -> list[Promise]:
    if model.guarantee == "joint":
        return [Promise(wrong.sum(axis=1) <= model.tolerance, np.ones(len(Y), dtype=bool), level)]

    def promise(label: int, value: int, significance: float) -> Promise:
        return Promise(
            ~wrong[:, label],
            Y[:, label] == value,
            significance,
            lambda calibrations: len(calibrations[label][value].scores),
            f"{model.label_names_[label]}, {('negatives', 'positives')[value]}",
        )

    levels = read_levels(level, model.label_names_)
    return [promise(label, value, levels[label]) for label in range(Y.shape[1]) for value in (1, 0)]
