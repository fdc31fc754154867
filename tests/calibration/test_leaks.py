"""Ranks cannot show a leak, so spies record which rows each component meets."""

import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from labelsure import (
    ConformalClassifier,
    GuaranteeError,
    GuaranteeWarning,
    LabelCodec,
    RakelClassifier,
    SelectiveClassifier,
    VerdictClassifier,
)
from samples import problem

N_ROWS, N_LABELS = 60, 6
# Every row carries its number, in X and in the bits of Y.
X = np.arange(N_ROWS)[:, None]
Y = X >> np.arange(N_LABELS) & 1
seen = defaultdict(list)


@pytest.fixture(autouse=True)
def _forget():
    seen.clear()


def numbers(Y):
    return set((Y @ (1 << np.arange(N_LABELS))).tolist())


class SpyClassifier:
    def fit(self, X, Y):
        self.rows_ = set(X[:, 0])
        seen["classifier"].append(self.rows_ | numbers(Y))

    def predict_proba(self, X):
        known = np.isin(X, list(self.rows_))
        return np.where(known, 1.0, np.full((len(X), N_LABELS), 0.25))


class SpyMeasure:
    def __init__(self, reads_proba=True):
        self.reads_proba = reads_proba

    def fit(self, evidence, Y):
        seen["measure"].append(set(evidence.X[:, 0]) | numbers(Y))
        if self.reads_proba:
            seen["in sample"].append(set(evidence.proba.ravel() == 1))

    def score(self, evidence, Y):
        seen["scored"].append(set(evidence.X[:, 0]))
        return evidence.proba[:, 0]


class SpySpace:
    def fit(self, Y, label_names):
        self.codec_ = LabelCodec(label_names)
        seen["space"].append(numbers(Y))

    def contains(self, Y):
        return np.ones(len(Y), dtype=bool)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("seed", range(3))
def test_no_fit_sees_a_calibration_row(cv, seed):
    ConformalClassifier(SpyClassifier(), SpyMeasure(), SpySpace(), cv=cv, random_state=seed).fit(
        X, Y
    )
    calibration = set().union(*seen["scored"])
    training = set(range(N_ROWS)) - calibration
    assert len(calibration) == 15
    assert calibration != set(range(45, 60))
    assert seen["measure"] == seen["space"] == seen["classifier"][:1] == [training]
    assert len(seen["classifier"]) == 1 + (cv or 0)
    assert all(rows <= training for rows in seen["classifier"])
    assert seen["in sample"] == [{cv is None}]


@pytest.mark.filterwarnings("ignore:The probabilities are far worse")
@pytest.mark.parametrize("recalibrator", [None, "stacked"])
def test_no_part_of_selection_sees_a_calibration_row(recalibrator):
    parts = {"measure": SpyMeasure(), "label_space": SpySpace(), "recalibrator": recalibrator}
    SelectiveClassifier(SpyClassifier(), random_state=0, **parts).fit(X, Y)
    training = set(range(N_ROWS)) - set().union(*seen["scored"])
    assert len(training) == 45
    assert seen["measure"] == seen["space"] == seen["classifier"][:1] == [training]
    assert all(rows <= training for rows in seen["classifier"])
    assert seen["in sample"] == [{False}]


class SpyAggregator:
    def fit(self, members, Y):
        seen["aggregator"].append(numbers(Y))
        seen["members in sample"].append(set(members.scores[0].ravel() == 1))

    def score(self, members, Y):
        seen["calibrated"].append(numbers(Y))
        return members.scores[0][:, 0]


def test_no_part_of_rakel_sees_a_calibration_row():
    RakelClassifier(
        SpyClassifier(), SpyMeasure(), SpyAggregator(), N_LABELS, label_space=SpySpace()
    ).fit(X, Y)
    training = set(range(N_ROWS)) - seen["calibrated"][0]
    assert len(training) == 45
    assert seen["aggregator"] == seen["space"] == [training]
    assert all(rows <= training for rows in seen["classifier"] + seen["measure"])
    assert seen["members in sample"] == [{False}]


def test_calibrate_fits_nothing_and_unread_probabilities_cost_no_folds():
    model = ConformalClassifier(SpyClassifier(), SpyMeasure(False), SpySpace(), calibration_size=0)
    model.fit(X[:40], Y[:40]).calibrate(X[40:], Y[40:])
    assert seen["classifier"] == seen["measure"] == seen["space"] == [set(range(40))]


def test_the_split_ignores_the_labels():
    held_out = []
    for labels in Y, Y[::-1]:
        ConformalClassifier(SpyClassifier(), SpyMeasure(), random_state=0).fit(X, labels)
        held_out.append(set().union(*seen.pop("scored")))
    assert held_out[0] == held_out[1]
    assert len(held_out[0]) == N_ROWS // 4


def test_calibrating_on_the_training_data_is_refused():
    _, Y, P = problem()
    model = ConformalClassifier("precomputed", calibration_size=0).fit(P, Y)
    with pytest.raises(GuaranteeError, match="very data that fit trained on"):
        model.calibrate(np.asfortranarray(P), Y.astype(bool))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame, np.ndarray.tolist])
def test_calibrating_on_some_of_the_training_rows_is_refused_and_on_new_ones_is_not(convert):
    _, Y, P = problem(2000)
    model = ConformalClassifier("precomputed", "mahalanobis", random_state=0)
    model.fit(convert(P[:1000]), Y[:1000])
    model.calibrate(convert(P[1000:]), Y[1000:])
    with pytest.raises(GuaranteeError, match="many rows of the data that fit trained on"):
        model.calibrate(convert(P[900:1050]), Y[900:1050])


def test_rows_that_repeat_by_nature_raise_no_alarm():
    _, Y, P = problem(2000, 2)
    P = P.round(1)
    model = ConformalClassifier("precomputed", "mahalanobis", random_state=0).fit(
        P[:1000], Y[:1000]
    )
    with warnings.catch_warnings(record=True) as caught:
        model.calibrate(P[1000:], Y[1000:])
    assert not caught


@pytest.mark.parametrize("estimator", [ConformalClassifier, RakelClassifier, VerdictClassifier])
def test_a_frozen_forest_on_its_own_training_rows_warns(estimator):
    X, Y, _ = problem()
    frozen = FrozenEstimator(RandomForestClassifier(50, random_state=0).fit(X, Y))
    for classifier in [frozen] + [make_pipeline(frozen)] * (estimator is not RakelClassifier):
        with pytest.warns(GuaranteeWarning, match="implausibly near zero"):
            estimator(classifier, random_state=0).fit(X, Y)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_forest_warns_on_its_training_rows_and_not_on_new_ones(seed):
    X, Y, _ = problem(1200, 6, seed)
    frozen = FrozenEstimator(RandomForestClassifier(10, random_state=0).fit(X[:600], Y[:600]))
    model = VerdictClassifier(frozen).fit(X[600:], Y[600:]).calibrate(X[600:], Y[600:])
    with pytest.raises(GuaranteeError, match="no fair sample"):
        model.calibrate(X[:600], Y[:600])
    with pytest.warns(GuaranteeWarning, match="few badly.*only a sign"):
        model.fit(X[:600], Y[:600])


def test_a_group_stays_on_one_side_of_every_split_and_calibrates_once():
    groups = np.arange(N_ROWS) % 20
    model = ConformalClassifier(SpyClassifier(), SpyMeasure(), cv=3, random_state=0)
    model.fit(X, Y, groups=groups)
    calibration, training = sorted(seen["scored"][0]), seen["measure"][0]
    assert len(calibration) == len(set(groups[calibration])) == 5
    assert len({row // 20 for row in calibration}) > 1
    assert set(groups[calibration]).isdisjoint(groups[list(training)])
    assert len(seen["classifier"]) == 4
    for rows in seen["classifier"]:
        assert set(np.bincount(groups[list(rows)])) <= {0, 3}
    with pytest.raises(GuaranteeError, match="of the groups that fit trained on"):
        model.calibrate(X + 100, Y, groups=groups)
