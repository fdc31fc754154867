"""Every row trains and calibrates, and is judged only by parts that never saw it."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsRegressor

from labelsure import (
    ConformalClassifier,
    GuaranteeWarning,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
)
from samples import fair_scores, problem

OUT = {"calibration_size": "out-of-fold", "random_state": 0}


class Neighbours(KNeighborsRegressor):
    """It is never wrong on a row that it has seen."""

    def __init__(self):
        super().__init__(15, weights="distance")

    def predict_proba(self, X):
        return self.predict(X)


class Remembering:
    def fit(self, evidence, Y):
        self.groups_ = set(evidence.X[:, 0])

    def score(self, evidence, Y):
        return np.abs(Y - evidence.proba).sum(axis=1) + 100 * np.isin(
            evidence.X[:, 0], [*self.groups_]
        )


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
def test_no_row_is_judged_by_a_part_that_saw_its_group():
    X, Y, _ = problem(120)
    X[:, 0] = groups = np.arange(120) // 3
    model = ConformalClassifier(Neighbours(), Remembering(), **OUT).fit(X, Y, groups=groups)
    scores = model.calibration_.calibrators[None].scores
    assert len(scores) == len(model.measure_.groups_) == 40
    assert 0 < scores.min() < scores.max() < 100


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
@pytest.mark.parametrize(
    "model",
    [
        VerdictClassifier(Neighbours(), **OUT),
        RiskController("precomputed", recalibrator=Neighbours(), **OUT),
        ConformalClassifier(Neighbours(), "mahalanobis", cv=2, **OUT),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_level_is_kept_on_average_with_a_model_that_overfits(model):
    X, Y, P = problem(3000)
    X, kept = P if model.estimator == "precomputed" else X, []
    for rows in np.split(np.arange(2400), 20):
        # The mean of the folds' models may make far fewer errors than each one did.
        report = audit(model.fit(X[rows], Y[rows]), X[2400:], Y[2400:], 0.2)
        kept.append(report.lines[0].observed)
    assert 0.78 < np.mean(kept) < 0.92
    assert "approximate" in report.promise
    assert "approximate" not in audit(model.calibrate(X[:500], Y[:500]), X[2400:], Y[2400:]).promise


@pytest.mark.parametrize(
    "model",
    [
        SelectiveClassifier(measure="mahalanobis"),
        RakelClassifier(measure="euclidean"),
        VerdictClassifier(),
    ],
    ids=str,
)
def test_every_row_calibrates_and_a_model_that_learns_nothing_stays_exact(model):
    P, Y = fair_scores(900)
    model.set_params(estimator="precomputed", **OUT).fit(
        P[:400], Y[:400], strata=np.arange(400) % 2
    )
    assert [own.n_rows for own in model.calibration_.calibrators.values()] == [200, 200]
    report = audit(model, P[400:], Y[400:], 0.2, strata=np.arange(500) % 2)
    assert report.passed
    assert ("approximate" in report.promise) != isinstance(model, VerdictClassifier)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (VerdictClassifier(), "predict_verdicts"),
        (VerdictClassifier(guarantee="per-label"), "predict_verdicts"),
        (RiskController(), "predict_labels"),
        (RiskController(per_label=True), "predict_labels"),
        (SelectiveClassifier(), "select"),
    ],
)
def test_the_warning_of_too_few_rows_names_it(model, method):
    P, Y = fair_scores(20)
    with pytest.warns(GuaranteeWarning, match="calibration_size=.out-of-fold"):
        getattr(model.set_params(estimator="precomputed", calibration_size=0.25).fit(P, Y), method)(
            P
        )


class Unstable(BaseEstimator):
    """Least squares with about as many features as rows, where its errors are wildest."""

    def fit(self, X, Y):
        self.weights_ = np.linalg.pinv(X) @ (Y - 0.5)

    def predict_proba(self, X):
        return expit(X @ self.weights_)


def test_an_unstable_model_keeps_the_level_since_the_folds_answer():
    rng, errors = np.random.default_rng(0), []
    for _ in range(10):
        X = rng.normal(size=(572, 72))
        Y = (X[:, :2] > 0).astype(int)
        model = VerdictClassifier(Unstable(), **OUT).fit(X[:72], Y[:72])
        errors.append((model.predict_verdicts(X[72:]) == 1 - Y[72:]).any(axis=1).mean())
    assert np.mean(errors) < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_stacked_is_on_in_every_fold_or_in_none(seed):
    P, Y = fair_scores(300, seed=seed)
    model = VerdictClassifier("precomputed", recalibrator="stacked", **OUT).fit(P**0.6, Y)
    second = model.source_.recalibrator
    parts = [second.whole, *second.classifier.classifiers]
    assert len({own.context_ is None for own in parts}) == 1
