"""Where the data shows that a promise would be void, it is refused, and nothing changes."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import binom
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from labelsure import (
    ConformalClassifier,
    GuaranteeError,
    OnlineController,
    Policy,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    load,
    metrics,
    save,
)
from labelsure._data.difficulty import Spread
from samples import fair_scores, problem

P, Y = fair_scores(12_000)
OLD, NEW = slice(2000), slice(2000, 4000)
KINDS = [SelectiveClassifier, VerdictClassifier, RiskController]


def refused(held, match, *rows, **options):
    before = pickle.dumps(held)
    with pytest.raises(GuaranteeError, match=match):
        held.calibrate(*rows, **options)
    assert pickle.dumps(held) == before


@pytest.mark.parametrize("hold", [lambda model: model, Policy], ids=["model", "policy"])
@pytest.mark.parametrize(
    "model",
    [
        SelectiveClassifier("precomputed"),
        SelectiveClassifier("precomputed", measure="mahalanobis", random_state=0),
        VerdictClassifier("precomputed"),
    ],
    ids=str,
)
def test_only_the_accepted_or_only_the_reviewed_rows_do_not_renew(model, hold):
    frame = Policy(model.fit(P[OLD], Y[OLD])).predict(P[NEW])
    accepted = np.array(frame["selected"] if "selected" in frame else (frame >= 0).all(axis=1))
    for rows, lacking in (accepted, "hard"), (~accepted, "easy"):
        refused(hold(model), f"fewer {lacking} rows.*fair_sample", P[NEW][rows], Y[NEW][rows])
    hold(model).calibrate(P[4000:5000], Y[4000:5000])


@pytest.mark.filterwarnings("ignore:The calibration errors are implausibly")
def test_rows_whose_mix_has_really_changed_renew_on_the_users_word():
    policy = Policy(RiskController("precomputed").fit(P[OLD], Y[OLD]))
    harder = 0.2 + 0.6 * P[2000:]
    truth = np.random.default_rng(0).random(harder.shape) < harder
    refused(policy, "no fair sample", harder[:2000], truth[:2000])
    policy.calibrate(harder[:2000], truth[:2000], fair_sample=True)
    policy.calibrate(harder[2000:4000], truth[2000:4000])
    assert metrics.mean_loss(policy.predict(harder[4000:]).to_numpy(), truth[4000:]) < 0.115


@pytest.mark.parametrize(("n_usual", "n_new"), [(30, 300), (300, 30), (100, 100)])
def test_fair_rows_seldom_look_unfair(n_usual, n_new):
    draws = np.random.default_rng(0).random((600, n_usual + n_new))
    n_refused = sum(bool(Spread.of(own[:n_usual]).lacking(own[n_usual:], 0.05)) for own in draws)
    assert n_refused <= binom.ppf(0.5, len(draws), 0.05)


def test_the_training_rows_do_not_renew():
    X, Y, _ = problem(1200)
    model = RiskController(RandomForestClassifier(10), random_state=0).fit(X[:800], Y[:800])
    refused(Policy(model), "that fit trained on", X[:800], Y[:800])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [12, 500])
def test_the_truth_is_not_taken_for_the_scores(convert, n_rows):
    model, truth = RiskController("precomputed").fit(convert(P[OLD]), Y[OLD]), Y[NEW][:n_rows]
    refused(model, "equal the true labels", convert(truth), truth, fair_sample=True)
    with pytest.raises(GuaranteeError, match="equal the true labels"):
        RiskController("precomputed", recalibrator="stacked").fit(Y[NEW], Y[NEW])


@pytest.mark.parametrize("keys", ["strata", "groups"])
def test_a_renewal_or_audit_needs_the_strata_and_groups_of_the_fit(keys):
    values = np.arange(4000) % 2 if keys == "strata" else np.arange(4000) // 2
    model = RiskController("precomputed").fit(P[OLD], Y[OLD], **{keys: values[OLD]})
    for held in model, Policy(model):
        refused(held, f"Pass {keys}", P[NEW], Y[NEW])
    with pytest.raises(ValueError, match=f"ass {keys}"):
        audit(model, P[NEW], Y[NEW])
    model.calibrate(P[NEW], Y[NEW], **{keys: values[NEW]})


@pytest.mark.parametrize(
    ("model", "n_rows"),
    [
        *((kind("precomputed"), 2000) for kind in KINDS),
        (ConformalClassifier("precomputed", "euclidean"), 2000),
        (ConformalClassifier("precomputed", "mahalanobis"), 500),
        (RiskController("precomputed", recalibrator="stacked"), 1000),
        (RiskController("precomputed", difficulty_bands=2), 1600),
        (RiskController(LogisticRegression()), 500),
    ],
    ids=str,
)
def test_by_default_no_row_is_thrown_away(model, n_rows):
    assert model.fit(P[OLD], Y[OLD]).calibration_.n_used == n_rows


def test_predict_keeps_the_risk_and_a_confidence_is_heeded():
    model = RiskController("precomputed").fit(P[OLD], Y[OLD])
    assert metrics.mean_loss(model.predict(P[2000:]), Y[2000:]) == pytest.approx(0.1, abs=0.015)
    sure, named = (
        RiskController("precomputed", confidence=0.9, **own).fit(P[OLD], Y[OLD]).thresholds()
        for own in ({}, {"guarantee": "pac"})
    )
    assert sure.equals(named)
    assert (sure < model.thresholds()).all(axis=None)
    with pytest.raises(ValueError, match="cannot go with"):
        RiskController("precomputed", confidence=0.9, guarantee="expected").fit(P, Y)


def test_hard_tags_that_are_precise_enough_are_certified():
    tags = np.random.default_rng(0).random((700, 3)) < 0.5
    truth = tags & (np.arange(tags.size).reshape(tags.shape) % 38 > 0)
    model = RiskController("precomputed", "precision").fit(1.0 * tags, truth)
    assert np.array_equal(model.predict_labels(1.0 * tags, 0.05), tags)


def test_a_loss_with_no_safe_answer_is_refused_at_a_level_that_it_cannot_keep():
    with pytest.raises(GuaranteeError, match="No answer is safe"):
        RiskController("precomputed", "f1").fit(P[OLD], Y[OLD]).predict_labels(P[NEW], 0.01)


def test_a_policy_owns_its_model():
    X, Y, _ = problem(1500)
    classifier = OneVsRestClassifier(LogisticRegression()).fit(X[:500], Y[:500])
    model = RiskController(FrozenEstimator(classifier)).fit(X[500:], Y[500:])
    before = (policy := Policy(model)).predict(X)
    classifier.fit(X[:500], 1 - Y[:500])
    model.fit(X[500:], 1 - Y[500:])
    assert policy.predict(X).equals(before)


@pytest.mark.parametrize(
    "model",
    [
        *(kind("precomputed") for kind in KINDS),
        RiskController("precomputed", "precision"),
        RiskController("precomputed", per_label=True),
        VerdictClassifier("precomputed", "per-label"),
        ConformalClassifier("precomputed", "euclidean"),
    ],
    ids=str,
)
def test_a_policy_that_saves_no_work_is_refused_with_a_level_that_would_do(model):
    with pytest.raises(GuaranteeError, match="only give the safe answer") as refusal:
        Policy(model.fit(P[:80], Y[:80]), 0.002)
    Policy(model, float(str(refusal.value).rpartition("significance=")[2].split(". ")[0]))


def test_a_policy_of_every_tag_is_refused_where_the_scores_are_hard_and_at_renewal():
    with pytest.raises(GuaranteeError, match=r"allow significance=0.2"):
        Policy(RiskController("precomputed").fit(P[OLD].round(), Y[OLD]), 0.05)
    policy = Policy(RiskController("precomputed").fit(P[OLD], Y[OLD]), 0.02)
    refused(policy, "safe answer", P[NEW][:30], Y[NEW][:30])


def test_a_budget_does_not_go_with_groups():
    model = SelectiveClassifier("precomputed").fit(P[OLD], Y[OLD], groups=np.arange(2000) // 2)
    with pytest.raises(GuaranteeError, match="counts each group once"):
        Policy(model, review=0.2)


def test_a_budget_picked_from_the_table_keeps_its_signed_error():
    rng, n_broken = np.random.default_rng(0), 0
    for _ in range(60):
        scores = rng.uniform(0.5, 1, (300, 1))  # Every budget has a true error of 0.2.
        model = SelectiveClassifier("precomputed").fit(scores, rng.random((300, 1)) < 0.8)
        table = model.tradeoff(np.arange(1, 20) / 20).sort_values("error_at_most")
        policy = Policy(model, review=table["review"].iloc[0])
        assert policy.significance_ == table["error_at_most"].iloc[0]
        n_broken += policy.significance_ < 0.2
    assert n_broken <= 6


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("model", [*KINDS, ConformalClassifier])
def test_top_scores_do_not_go_into_a_model_of_whole_ones(model, convert):
    top = np.where(np.sort(P, axis=1)[:, [2]] <= P, P, 0)
    with pytest.raises(GuaranteeError, match=r"about 2 above 0.*about 4"):
        Policy(model("precomputed").fit(P[OLD], Y[OLD])).predict(convert(top[:50]))
    for cut, whole in (P * (P > 0.6), P), (top + 1e-3 * (top > 0) * (top < 0.5), P * (P > 1e-9)):
        with pytest.raises(GuaranteeError, match="scores are cut"):
            Policy(model("precomputed").fit(whole[OLD], Y[OLD])).predict(convert(cut[:50]))
    policy = Policy(model("precomputed").fit(convert(top[OLD]), Y[OLD]), 0.2)
    assert len(policy.predict(convert(top[:50]))) == 50


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("has_blank", [False, True])
def test_a_row_of_zeros_goes_to_a_person_unless_calibration_had_one(convert, has_blank):
    scores, new = P[OLD].copy(), convert([[0.999, 1e-4, 1e-4, 1e-4], [0, 0, 0, 0]])
    scores[0] *= not has_blank
    frame = Policy(SelectiveClassifier("precomputed").fit(convert(scores), Y[OLD])).predict(new)
    assert frame["selected"].tolist() == [True, has_blank]
    json.dumps(frame["doubt"].tolist(), allow_nan=False)
    verdicts = VerdictClassifier("precomputed").fit(convert(scores), Y[OLD]).predict_verdicts(new)
    assert sparse.csr_array(verdicts).toarray().tolist() == [[1, 0, 0, 0], [has_blank - 1] * 4]
    labels = RiskController("precomputed").fit(convert(scores), Y[OLD]).predict(new)
    assert sparse.csr_array(labels).toarray()[1].tolist() == [not has_blank] * 4


def test_labels_may_have_the_names_of_our_columns():
    names = ["doubt", "selected", "spot_check", "joy"]
    model = SelectiveClassifier("precomputed").fit(P[OLD], Y[OLD], label_names=names)
    frame = Policy(model, spot_check=0.1).predict(P[NEW])
    assert frame.columns.tolist() == [*names, "row_selected", "row_doubt", "row_spot_check"]
    assert np.array_equal(frame[names], model.predict(P[NEW]))


@pytest.mark.parametrize("kind", [VerdictClassifier, RiskController, ConformalClassifier])
def test_too_many_bands_are_refused(kind):
    with pytest.raises(ValueError, match="at most 1,000"):
        kind("precomputed", difficulty_bands=10**9).fit(P[OLD], Y[OLD])


def test_online_control_takes_a_policy_and_its_level():
    model = RiskController("precomputed").fit(P[OLD], Y[OLD])
    ours, plain = OnlineController(Policy(model, 0.2)), OnlineController(model, 0.2)
    for online in ours, plain:
        online.update(online.answer(P[NEW] / 2), Y[NEW])
    assert ours.level_ == plain.level_ < 0.2


def test_spot_checks_flag_whole_groups_however_the_rows_come(tmp_path):
    patients = pd.Series(np.arange(12_000) // 4, name="patient")
    scores = pd.DataFrame(P, columns=[*"abcd"])
    model = RiskController("precomputed").fit(scores[OLD], Y[OLD], groups=patients[OLD])
    save(Policy(model, spot_check=0.2), tmp_path / "policy")
    policy = load(tmp_path / "policy")
    flags = pd.concat(
        [
            policy.predict(scores[::2], groups=patients[::2]),
            policy.predict(scores.assign(patient=patients)[1::2]),
        ]
    )["spot_check"].groupby(patients)
    assert (flags.nunique() == 1).all()
    assert flags.first().mean() == pytest.approx(0.2, abs=0.03)
    with pytest.raises(GuaranteeError, match="whole groups"):
        policy.predict(scores)


def test_rounded_scores_are_not_taken_for_cut_ones_nor_the_truth_for_scores_in_an_audit():
    policy = Policy(RiskController("precomputed").fit(P[OLD], Y[OLD]))
    rounded = P[NEW].round(2)
    is_graded = ((rounded > 0) & (rounded < 1)).any(axis=1)
    assert len(policy.predict(rounded[is_graded])) > 1000
    hard = RiskController("precomputed", "precision").fit(P[OLD].round(), Y[OLD])
    with pytest.raises(GuaranteeError, match="equal the true labels"):
        audit(hard, Y[NEW], Y[NEW], 0.3)


def test_the_score_of_a_risk_controller_needs_no_level_and_no_strata():
    model = RiskController("precomputed", "f1").fit(P[OLD], Y[OLD], strata=np.arange(2000) % 2)
    assert model.score(P[NEW], Y[NEW]) == ((P[NEW] > 0.5) == Y[NEW]).all(axis=1).mean()
