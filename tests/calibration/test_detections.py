"""A truth in which only the detections were checked says nothing about misses."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from labelsure import (
    ConformalClassifier,
    GuaranteeError,
    RiskController,
    VerdictClassifier,
    audit,
    certify,
)
from samples import problem

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")
X, Y, P = problem(1200, 6)
CHANCE = np.random.default_rng(0).random(P.shape)
CHECKED = {
    "overall": P > 0.5,
    "per label": np.quantile(P, np.linspace(0.6, 0.9, 6), axis=0).diagonal() < P,
    "top two": (-P).argsort(axis=1).argsort(axis=1) < 2,
    "nearly": np.where(P > 0.5, CHANCE < 0.9, CHANCE < 0.05),
    "one label": (P > 0.5) | (np.arange(6) > 0),
    "whole rows": np.median(P.max(axis=1)) < P.max(axis=1, keepdims=True),
}
IGNORE = {"missing_labels": "ignore"}


@pytest.mark.parametrize("checked", CHECKED.values(), ids=CHECKED)
def test_every_promise_about_misses_is_refused(checked):
    known, model = np.where(checked, Y, np.nan), RiskController("precomputed", **IGNORE).fit(P, Y)
    for call in (
        RiskController("precomputed", **IGNORE).fit,
        RiskController("precomputed", risk="f1", **IGNORE).fit,
        VerdictClassifier("precomputed", **IGNORE).fit,
        ConformalClassifier("precomputed", **IGNORE).fit,
        model.calibrate,
        lambda P, known: model.fit(sparse.csr_array(P), known),
        lambda *tables: audit(model, *tables),
        lambda *tables: certify(*tables, precision=0.8, recall=0.8, **IGNORE),
    ):
        with pytest.raises(GuaranteeError, match="only the detections were checked"):
            call(P, known)


def test_the_detections_of_a_trained_classifier_are_refused_too():
    frozen = FrozenEstimator(OneVsRestClassifier(LogisticRegression()).fit(X[:400], Y[:400]))
    known = np.where(frozen.predict(X), Y, np.nan)
    with pytest.raises(GuaranteeError, match="only the detections"):
        RiskController(frozen, **IGNORE).fit(X[400:], known[400:])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("spot_checks", [0, 0.02])
def test_precision_alone_holds_for_the_unchecked_labels_too(container, spot_checks):
    known = np.where((P > 0.8) | (spot_checks > CHANCE), Y, np.nan)
    model = RiskController("precomputed", risk="precision", **IGNORE).fit(container(P), known)
    tags = model.predict_labels(P, significance=0.2)
    assert tags[P > 0.85].all()
    assert Y[tags == 1].mean() >= 0.8
    applied = certify(container(P), known, precision=0.8, **IGNORE).model.predict(P) == 1
    assert Y[applied].mean() >= 0.8


@pytest.mark.parametrize("shares", [0.1, 0.9, np.linspace(0, 1, 6), CHANCE[::-1, :1]])
def test_cells_hidden_whatever_their_scores_are_taken(shares):
    scores = P * np.geomspace(1, 0.01, 6)
    known = np.where(shares > CHANCE, np.nan, Y)
    assert RiskController("precomputed", **IGNORE).fit(scores, known).calibration_.n_given == 1200


def test_the_untested_cells_of_tox21_are_taken(data_folder):
    with np.load(data_folder / "arrays" / "tox21.npz") as data:
        scores, truth = data["P"], data["Y"]
    rng = np.random.default_rng(0)
    for size in [10, 30, 100, 1000] * 10 + [len(truth)]:
        rows = rng.permutation(len(truth))[:size]
        model = RiskController("precomputed", **IGNORE).fit(scores[rows], truth[rows])
        assert model.calibration_.n_given == size
