"""The recalibrator, and thresholds that give the answers without labelsure."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from labelsure import (
    ConformalClassifier,
    GuaranteeError,
    LabelsureWarning,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    load,
    save,
)
from labelsure_plugins import FalsePositives, Stacked
from samples import calibrated, fair_scores, problem

FAIR, Y = fair_scores(2000, 10)
SKEWED = expit(logit(FAIR.clip(1e-9, 1 - 1e-9)) / 5 + 1.5)
WARD = np.array(["north", "south"] * 1000)


def test_the_recalibrator_decides_more_and_a_warning_names_it():
    model = VerdictClassifier("precomputed", random_state=0).fit(SKEWED[:1500], Y[:1500])
    with pytest.warns(LabelsureWarning, match="recalibrator='stacked'"):
        before = model.predict_verdicts(SKEWED[1500:])
    assert np.array_equal(model.predict_verdicts(SKEWED[1500:1501]), before[:1])  # No advice.
    model.set_params(recalibrator="stacked").fit(SKEWED[:1500], Y[:1500])
    after = model.predict_verdicts(SKEWED[1500:])
    assert (after < 0).mean() < 0.6 * (before < 0).mean()
    assert (after == 1 - Y[1500:]).any(axis=1).mean() < 0.15
    assert np.abs(model.predict_proba(SKEWED) - FAIR).mean() < 0.03


def test_fair_probabilities_are_left_alone_and_a_rare_label_follows_the_others():
    assert np.array_equal(Stacked().fit(FAIR, Y).predict_proba(FAIR), FAIR)
    rare, known = Y.copy(), np.ones(Y.shape, dtype=bool)
    known[5:, 0] = rare[5:, 0] = 0
    proba = Stacked().fit_known(SKEWED, rare, known).predict_proba(SKEWED)
    assert np.abs(proba - FAIR)[:, 0].mean() < 0.05


@pytest.mark.parametrize("cls", [VerdictClassifier, RiskController, SelectiveClassifier])
@pytest.mark.parametrize("recalibrator", ["stacked", LogisticRegression()], ids=str)
def test_its_rows_cannot_calibrate_and_it_is_cloned_and_saved(cls, recalibrator, tmp_path):
    frame = pd.DataFrame(SKEWED[:600, :3], columns=list("abc"))
    model = clone(cls("precomputed", random_state=0, recalibrator=recalibrator))
    save(model.fit(frame, Y[:600, :3], groups=np.arange(600) // 2), tmp_path / "model")
    proba = load(tmp_path / "model").predict_proba(frame[list("cab")], as_frame=True)
    pd.testing.assert_frame_equal(proba, model.predict_proba(frame, as_frame=True), rtol=1e-12)
    assert not np.allclose(proba, frame)
    with pytest.raises(GuaranteeError, match="that fit trained on"):
        model.calibrate(frame, Y[:600, :3], groups=np.arange(600) // 2)


def test_it_learns_from_out_of_fold_probabilities_of_the_training_rows():
    class Spy(BaseEstimator):
        def fit(self, X, Y):
            seen.append((X, Y))

        def predict_proba(self, X):
            return X

    (X, truth, _), seen = problem(400), []
    RiskController(KNeighborsClassifier(1), recalibrator=Spy(), random_state=0).fit(X, truth)
    [(proba, labels)] = seen
    assert len(labels) == 300
    assert 0.1 < (proba != labels).mean() < 0.45


def at_the_edges(table):
    """Rows at each threshold and one float to either side of it."""
    edges = (
        table.select_dtypes(float).to_numpy().reshape(-1, 10, table.select_dtypes(float).shape[1])
    )
    edges = edges.transpose(0, 2, 1).reshape(-1, 10)
    rows = np.vstack([edges, np.nextafter(edges, 9), np.nextafter(edges, -9), FAIR]).clip(0, 1)
    return np.repeat(rows, 2, axis=0), ["north", "south"] * len(rows)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"risk": "precision"},
        {"risk": FalsePositives(1)},
        {"per_label": True, "guarantee": "pac"},
    ],
    ids=str,
)
def test_a_risk_table_gives_the_answers(options):
    model = calibrated(RiskController(**options), FAIR, Y, strata=WARD)
    proba, wards = at_the_edges(table := model.thresholds(0.2))
    thresholds = table["threshold"].unstack().loc[wards, list(model.label_names_)].to_numpy()
    expected = model.predict_proba(proba) >= thresholds
    assert np.array_equal(model.predict_labels(proba, 0.2, strata=wards), expected)


@pytest.mark.parametrize(
    ("guarantee", "level"), [("joint", 0.2), ("per-label", 0.01), ("per-label", 0.3)]
)
def test_a_verdict_table_gives_the_answers(guarantee, level):
    model = calibrated(VerdictClassifier(guarantee=guarantee), FAIR, Y, strata=WARD)
    proba, wards = at_the_edges(table := model.thresholds(level))
    absent, present, between = (table[name].unstack().loc[wards].to_numpy() for name in table)
    undecided = np.where(between == "both", -1, -2)
    expected = np.where(proba <= absent, 0, np.where(proba >= present, 1, undecided))
    verdicts = model.predict_verdicts(proba, level, strata=wards, split_undecided=True)
    assert np.array_equal(verdicts, expected)
    assert set(verdicts.ravel()) == {0, 1, -2 if level == 0.3 else -1}
    assert np.array_equal(model.predict_verdicts(proba, level, strata=wards), expected.clip(-1))


@pytest.mark.parametrize(
    "model", [SelectiveClassifier("precomputed"), ConformalClassifier("precomputed", "euclidean")]
)
def test_where_there_is_no_table_the_error_says_so(model):
    with pytest.raises(ValueError, match="No table of thresholds"):
        model.fit(FAIR, Y).thresholds()


def test_misses_and_false_alarms_take_their_own_levels():
    model = calibrated(VerdictClassifier(guarantee="per-label"), FAIR, Y)
    verdicts = model.predict_verdicts(FAIR, {"misses": 0.01, "false_alarms": [0.03] * 10})
    assert (verdicts[Y == 1] == 0).mean() == pytest.approx(0.009, abs=0.002)
    assert (verdicts[Y == 0] == 1).mean() == pytest.approx(0.03, abs=0.002)
    with pytest.raises(ValueError, match="needs just the keys"):
        model.predict_verdicts(FAIR, {"misses": 0.01})
