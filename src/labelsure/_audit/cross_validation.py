"""Cross-validating any kind of answer: how often it keeps its promise, and how large it is.

Each fold fits a copy of each model on the other folds, which train and calibrate it. So every row
is answered once by each model, by a copy that has never seen it or its group.
"""

import itertools
from collections.abc import Iterator
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np
from sklearn.base import clone

from labelsure._calibration.result import rows_by_index
from labelsure._conformal.regions.estimator import ConformalClassifier
from labelsure._data.keys import Keys, read_keys
from labelsure._data.numbers import read_count
from labelsure._data.sample import Sample
from labelsure._data.splits import AUTO, OUT_OF_FOLD, folds, hold_out
from labelsure._estimators.base import CalibratedEstimator, calibrated, seed_from
from labelsure._estimators.rule import Answer, AnyRule, Sizes
from labelsure._estimators.wording import Wording
from labelsure._runtime.options import option
from labelsure._runtime.progress import Status
from labelsure._scoring.learning import Learnt, learn, learn_classifier
from labelsure._scoring.search.batches import run_all
from labelsure._scoring.search.regions import Regions
from labelsure._scoring.training import Training
from labelsure._tables.cells import take_rows
from labelsure._tables.shapes import Bools, Data, Floats, Ints
from labelsure.datasets import Dataset

_FEWEST_FOLDS = 2
# The shares that `fit` keeps for calibration by default.
_SHARE_BESIDE_CLASSIFIER = 0.25
_SHARE_BESIDE_RECALIBRATOR = 0.5


class Result(NamedTuple):
    """How one model did at one level, on all rows or on those of one stratum."""

    model: str
    significance: float
    stratum: str | None
    kept: float | None  # One minus the mean loss, such as the coverage. None if no row counts.
    sizes: dict[str, float]  # As `Sizes.summary` gives them.


class CrossValidation(NamedTuple):
    n_rows: int  # Those that took part.
    n_folds: int
    results: list[Result]  # By model, then by level, then by stratum.
    wording: Wording
    example: str  # A few regions of the first model in the first fold, if it gives regions.


class Split(NamedTuple):
    train: Ints
    test: Ints


class Outcomes(NamedTuple):
    """What one model did with each tested row, at one level."""

    losses: Floats  # The weighted sum of its losses under each promise.
    promise_weights: Floats  # The total weight of the promises for which it counts.
    sizes: Ints
    is_size_exact: Bools


class FoldTest(NamedTuple):
    """What one model did in one fold."""

    by_level: list[Outcomes]
    wording: Wording
    example: str


@attrs.define(slots=False, eq=False, repr=False)
class SharingClassifier(ConformalClassifier):
    """A model whose copies share one trained classifier.

    Copies with the same seed have the same training rows, so only the first needs to train.
    """

    trained: Any = None  # A list that the copies share. The first puts its classifier there.

    def _learn(self, training: Training) -> Learnt:
        if not self.trained:
            self.trained.append(learn_classifier(self._parts(), training))
        return learn(self._parts(), training, self.trained[0])


def calibration_share(calibration_size: float | str, trains_classifier: bool) -> float:
    """The share of rows that `fit` keeps for calibration alone, if some part of a model learns."""
    if calibration_size == OUT_OF_FOLD:
        return 0
    if calibration_size != AUTO:
        return float(calibration_size)
    if trains_classifier:
        return _SHARE_BESIDE_CLASSIFIER
    return _SHARE_BESIDE_RECALIBRATOR


def cross_validate(
    models: dict[str, CalibratedEstimator],
    data: Dataset,
    keys: dict[str, Data],
    levels: list[float],
    *,
    n_folds: int,
    reserved_share: float,
    seed: int,
    verified: bool,
    n_jobs: int,
    status: Status,
) -> CrossValidation:
    """Test each of the unfitted `models` at each level.

    `keys` holds any `strata` and `groups`. The rows on which `fit` would calibrate, given this
    `seed` and `reserved_share` as its calibration size, take no part.
    """
    n_rows = data.Y.shape[0]
    groups = read_keys(keys.get("groups", range(n_rows)), n_rows, "groups")
    assert groups is not None
    splits = _split(data.X, groups, n_folds, reserved_share, seed)

    n_fits = len(splits) * len(models)
    fit_counter = itertools.count(1)

    def test_fold(split: Split) -> dict[str, FoldTest]:
        tests = {}
        for name, model in _fitted_copies(models, data, keys, split.train, verified):
            tests[name] = _test(model, data, keys.get("strata"), split.test, levels)
            status.text = f"{next(fit_counter)} of {n_fits} fits done"
        return tests

    status.text = f"0 of {n_fits} fits done"
    # A new thread lacks the context that has messages name the command line's flags.
    tasks = [partial(copy_context().run, test_fold, split) for split in splits]
    fold_tests = run_all(tasks, n_jobs)

    tested_rows = np.concatenate([split.test for split in splits])
    strata = read_keys(keys.get("strata"), n_rows, "strata")
    results = _pooled_results(fold_tests, levels, tested_rows, groups, strata)
    first_test = next(iter(fold_tests[0].values()))
    return CrossValidation(
        len(tested_rows), len(splits), results, first_test.wording, first_test.example
    )


def _split(X: Data, groups: Keys, n_folds: int, reserved_share: float, seed: int) -> list[Split]:
    """The training and test rows of each fold. All rows of a group are on the same side."""
    used_rows, _ = hold_out(groups.index, reserved_share, seed_from(seed), X)
    n_folds = read_count(n_folds, option("folds"), _FEWEST_FOLDS)
    rng = np.random.default_rng(seed)

    splits = []
    for train, test in folds(groups.take(used_rows).index, n_folds, rng):
        splits.append(Split(used_rows[train], used_rows[test]))
    if len(splits) < _FEWEST_FOLDS:
        raise ValueError("Cross-validation needs at least two rows, or two groups.")
    return splits


def _fitted_copies(
    models: dict[str, CalibratedEstimator],
    data: Dataset,
    keys: dict[str, Data],
    rows: Ints,
    verified: bool,
) -> Iterator[tuple[str, CalibratedEstimator]]:
    """Each name, with a copy of its model that is fitted on these rows."""
    X = take_rows(data.X, rows)
    Y = take_rows(data.Y, rows)
    keys = {name: take_rows(values, rows) for name, values in keys.items()}

    trained: list[object] = []
    for name, model in models.items():
        copy = clone(model)
        is_regions = type(copy) is ConformalClassifier
        if is_regions and len(models) > 1 and copy.calibration_size != OUT_OF_FOLD:
            copy = SharingClassifier(**copy.get_params(deep=False), trained=trained)
        yield name, copy.fit(X, Y, label_names=data.label_names, verified=verified, **keys)


def _test(
    estimator: CalibratedEstimator, data: Dataset, strata: Data, rows: Ints, levels: list[float]
) -> FoldTest:
    model = calibrated(estimator)
    if strata is not None:
        strata = take_rows(strata, rows)
    sample = model.read_sample(take_rows(data.X, rows), take_rows(data.Y, rows), strata)
    evidence = model.evidence(sample.inputs)
    assignment = model.assign_sample(sample, strata, evidence)

    by_level = []
    example = ""
    for level in levels:
        rule = model.at(level).rule
        answer = rule.answer(evidence, assignment)
        by_level.append(_outcomes(rule, answer, sample))
        if not example and isinstance(answer, Regions):
            example = repr(answer)
    return FoldTest(by_level, rule.wording(), example)


def _outcomes(rule: AnyRule, answer: Answer, sample: Sample) -> Outcomes:
    losses = np.zeros(sample.n_rows)
    promise_weights = np.zeros(sample.n_rows)
    for promise in rule.promises(answer, sample):
        counts = sample.has_label & ~np.isnan(promise.losses)
        weights = counts.astype(np.float64)
        # Of promises for single labels, each weighs the same, however few rows count for it.
        if promise.about and counts.any():
            weights /= counts.mean()
        losses += weights * np.nan_to_num(promise.losses)
        promise_weights += weights
    sizes = rule.sizes(answer)
    return Outcomes(losses, promise_weights, sizes.counts, sizes.complete)


def _pooled_results(
    fold_tests: list[dict[str, FoldTest]],
    levels: list[float],
    tested_rows: Ints,
    groups: Keys,
    strata: Keys | None,
) -> list[Result]:
    # The guarantee is for a random row of a group, so each group weighs the same.
    group_sizes = np.bincount(groups.index)
    row_weights = 1 / group_sizes[groups.index[tested_rows]]

    subsets: dict[str | None, Ints] = {None: np.arange(len(tested_rows))}
    if strata:
        stratum_rows = rows_by_index(strata.index[tested_rows])
        subsets.update(sorted(zip(strata.names, stratum_rows, strict=True)))

    results = []
    for name in fold_tests[0]:
        for position, level in enumerate(levels):
            outcomes = _joined([tests[name].by_level[position] for tests in fold_tests])
            for stratum, rows in subsets.items():
                kept = _share_kept(outcomes, rows, row_weights)
                sizes = Sizes(outcomes.sizes[rows], outcomes.is_size_exact[rows])
                results.append(Result(name, level, stratum, kept, sizes.summary()))
    return results


def _joined(parts: list[Outcomes]) -> Outcomes:
    """The rows of all folds, one fold after another."""
    return Outcomes._make(np.concatenate(field) for field in zip(*parts, strict=True))


def _share_kept(outcomes: Outcomes, rows: Ints, row_weights: Floats) -> float | None:
    promised = outcomes.promise_weights[rows]
    total = promised @ row_weights[rows]
    if not total:
        return None
    kept = promised - outcomes.losses[rows]
    return float(kept @ row_weights[rows] / total)
