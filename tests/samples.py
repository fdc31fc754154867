"""Small problems, and plain references to test the fast paths against."""

import itertools

import numpy as np
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import BaseEstimator

from labelsure import ConformalClassifier, list_plugins, make_component
from labelsure._certify.policy import model_in_service
from labelsure.testing import cases

MEASURES = [info.name for info in list_plugins().components if info.kind == "measure"]


def problem(n_rows=200, n_labels=4, seed=0):
    """Features, correlated labels, and imperfect probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    logits = X @ rng.normal(size=(5, n_labels)) - 0.5
    noise = rng.normal(size=(n_rows, 1)) + rng.logistic(size=(n_rows, n_labels))
    return X, (logits + noise > 0).astype(int), expit(logits)


def sparse_problem(n_rows, n_labels, seed=0):
    """Many labels, of which a row has about two and is unsure of about two more."""
    rng = np.random.default_rng(seed)
    P = rng.choice(
        [1e-5, 0.3, 0.97], (n_rows, n_labels), p=np.array([n_labels - 4, 2, 2]) / n_labels
    )
    return P, (rng.random(P.shape) < P).astype(int)


def precomputed(measure="mahalanobis", n_rows=200, n_labels=4, seed=0, **options):
    """A calibrated model, and 30 new rows of probabilities and labels."""
    _, Y, P = problem(n_rows + 30, n_labels, seed)
    usual = {"calibration_size": 0.25, "random_state": 0}
    model = ConformalClassifier("precomputed", measure, **usual | options)
    return model.fit(P[30:], Y[30:]), P[:30], Y[:30]


def standard_protocol(data_folder, name, measure, seed):
    """A calibrated model, and the test rows' probabilities and labels."""
    with np.load(data_folder / "arrays" / f"{name}.npz") as data:
        P, Y = data["P"], data["Y"]
    order = np.random.default_rng(seed).permutation(len(Y))
    train, calibration, test = np.split(order, [int(0.55 * len(Y)), int(0.85 * len(Y))])
    model = ConformalClassifier("precomputed", measure, calibration_size=0, random_state=0)
    return model.fit(P[train], Y[train]).calibrate(P[calibration], Y[calibration]), P[test], Y[test]


def every_labelset(n_labels):
    """In ascending order of code."""
    return np.array(list(itertools.product([0, 1], repeat=n_labels)))[:, ::-1]


def as_set(labelsets):
    return set(map(tuple, np.asarray(labelsets).tolist()))


class ScanOnly:
    """Hides everything but `fit` and `score`."""

    def __init__(self, inner, kind="measure"):
        self.inner, self.kind = inner, kind

    def fit(self, evidence, Y):
        self.inner_ = make_component(self.kind, self.inner)
        self.inner_.fit(evidence, Y)

    def score(self, evidence, Y):
        return self.inner_.score(evidence, Y)


class Lookup(BaseEstimator):
    """A classifier whose X already holds the probabilities, and which has leaves like a forest."""

    def fit(self, X, Y):
        return self

    def predict_proba(self, X):
        return np.asarray(X)

    def __sklearn_is_fitted__(self):
        return True

    def apply(self, X):
        return np.column_stack([np.rint(X * 2), np.rint(X.sum(axis=1))]).astype(int)


levels = st.floats(0.01, 0.95) | st.sampled_from([0.1, 0.2, 0.25, 0.29, 0.5])


def awkward_rows(n_rows, most_labels=5):
    """Probabilities and labels, often with ties, certainties, twins and constant labels."""
    return cases(n_rows, max_labels=most_labels).map(lambda case: (case.proba, case.Y))


def calibrated(model, P, Y, **options):
    """For a model that learns nothing, with every row calibrating."""
    model.set_params(estimator="precomputed", calibration_size=0, random_state=0)
    return model.fit(P, Y).calibrate(P, Y, **options)


def fair_scores(n_rows, n_labels=4, seed=0):
    """Probabilities that are mostly sure and always right on average, and their labels."""
    rng = np.random.default_rng(seed)
    P = rng.beta(0.1, 0.3, (n_rows, n_labels))
    return P, (rng.random(P.shape) < P).astype(int)


def ask(model, X, level, strata):
    """The answer of any estimator, as its rule gives it."""
    return model_in_service(model, level).answer(X, strata)
