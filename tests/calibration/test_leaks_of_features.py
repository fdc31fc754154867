"""Spies record which rows' features each component meets, also with `train_on`."""

from collections import defaultdict

import numpy as np
import pytest

from labelsure import ConformalClassifier, Evidence, RakelClassifier, VerdictClassifier, certify
from samples import fair_scores

N_FAIR, N_TAUGHT = 800, 300
P, Y = fair_scores(N_FAIR + N_TAUGHT, 3, 0)
# Every row carries its number as its feature.
X = Evidence(P, features=np.arange(len(P))[:, None])
FAIR = np.arange(N_FAIR)
TAUGHT = np.arange(N_FAIR, len(P))
seen = defaultdict(list)


@pytest.fixture(autouse=True)
def _forget():
    seen.clear()


def numbers(evidence):
    return evidence.features[:, 0].astype(int)


class SpyRecalibrator:
    needs_features = True

    def fit(self, X, Y_given):
        rows = numbers(X)
        np.testing.assert_array_equal(X.proba, P[rows])
        np.testing.assert_array_equal(Y_given, Y[rows])
        self.rows_ = set(rows)
        seen["fit"].append(self.rows_)
        return self

    def predict_proba(self, X):
        rows = numbers(X)
        np.testing.assert_allclose(X.proba, P[rows])
        seen["predicted"].append(set(rows))
        seen["in sample"].append(bool(self.rows_ & set(rows)))
        return X.proba


class SpyMeasure:
    needs_features = True

    def fit(self, evidence, Y_given):
        rows = numbers(evidence)
        columns = list(map(int, evidence.label_names))
        np.testing.assert_array_equal(Y_given, Y[rows][:, columns])
        self.rows_ = set(rows)
        seen["fit"].append(self.rows_)

    def score(self, evidence, Y):
        seen["scored"].append(set(numbers(evidence)))
        return np.abs(evidence.proba - Y).sum(axis=1)


@pytest.mark.parametrize("has_train_on", [False, True])
@pytest.mark.parametrize("measure", [None, SpyMeasure()])
def test_no_row_that_teaches_certifies(measure, has_train_on):
    train_on = (X.take(TAUGHT), Y[TAUGHT]) if has_train_on else None
    parts = {"recalibrator": SpyRecalibrator(), "measure": measure}
    policy = certify(X.take(FAIR), Y[FAIR], accuracy=0.7, train_on=train_on, **parts)

    taught = set().union(*seen["fit"])
    certifying = seen["predicted"][-1]
    assert len(certifying) == policy.model.calibration_.n_used
    assert certifying == set(FAIR) - taught
    assert taught >= set(TAUGHT) if has_train_on else taught < set(FAIR)
    assert not any(seen["in sample"])


def test_a_group_stays_on_one_side_of_every_fold():
    groups = np.arange(len(P)) // 2
    train_on = X.take(TAUGHT), Y[TAUGHT], groups[TAUGHT]
    parts = {"recalibrator": SpyRecalibrator(), "measure": None}
    certify(X.take(FAIR), Y[FAIR], groups=groups[FAIR], accuracy=0.7, train_on=train_on, **parts)
    assert len(seen["fit"]) == 4
    for rows in seen["fit"]:
        assert set(np.bincount(groups[list(rows)])) <= {0, 2}


def test_out_of_fold_each_row_calibrates_a_model_that_never_saw_it():
    parts = {"recalibrator": SpyRecalibrator(), "calibration_size": "out-of-fold"}
    VerdictClassifier("precomputed", **parts).fit(X, Y)
    assert set().union(*seen["predicted"]) == set(range(len(P)))
    assert not any(seen["in sample"])


@pytest.mark.parametrize("kind", [ConformalClassifier, RakelClassifier])
def test_a_measure_of_regions_learns_from_no_calibration_row(kind):
    model = kind("precomputed", SpyMeasure(), random_state=0).fit(X, Y)
    calibration = set().union(*seen["scored"]) - set().union(*seen["fit"])
    assert len(calibration) == model.calibration_.n_used
    model.predict_regions(X.take(np.arange(5)))
    assert seen["scored"][-1] <= set(range(5))
