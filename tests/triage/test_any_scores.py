"""`certify` takes scores on any scale, and refuses later ones on another."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import labelsure
from labelsure import GuaranteeError, certify

pytestmark = pytest.mark.filterwarnings("error::labelsure.GuaranteeWarning")

NAMES = ["cat", "dog", "owl", "eel"]
TARGETS = {"precision": 0.9, "recall": 0.9}
QUICK = TARGETS | {"measure": None, "label_names": NAMES}
SCALES = {
    "probabilities": expit,
    "logits": lambda logits: logits,
    "percentages": lambda logits: 100 * expit(logits),
    "whole percentages": lambda logits: np.round(100 * expit(logits)),
    "squeezed": lambda logits: 0.4 * expit(logits),
    "cosines": lambda logits: 0.3 + logits / 40,
    "half cosines": lambda logits: (0.3 + logits / 40).astype(np.float16),
    "severities": lambda logits: np.digitize(logits, [-4, -2, 0, 2, 4]) + 1,
    "log probabilities": lambda logits: np.log(expit(logits)),
}
OTHER_SCALES = list(SCALES)[1:]


def draw(scale, n_rows, seed):
    rng = np.random.default_rng(seed)
    centres = np.where(rng.random((n_rows, len(NAMES))) < 0.25, 3.5, -5.5)
    logits = rng.normal(centres, 2.8)
    return SCALES[scale](logits), (rng.random(logits.shape) < expit(logits)).astype(int)


@functools.cache
def policy_of(scale, unit="rows"):
    return certify(*draw(scale, 2000, 0), unit=unit, **QUICK)


def review(policy, X):
    return 1 - policy.predict(X)["selected"].mean()


def shares_met(policy, X, Y):
    answers = policy.predict(X)
    selected = answers["selected"].to_numpy()
    tags, truth = answers[NAMES].to_numpy()[selected] == 1, Y[selected] == 1
    return (tags & truth).sum() / tags.sum(), 1 - (truth & ~tags).sum() / Y.sum()


@pytest.mark.parametrize("scale", OTHER_SCALES)
def test_any_scale_needs_about_the_review_of_probabilities(scale):
    X, Y = draw(scale, 5000, 1)
    usual = review(policy_of("probabilities"), draw("probabilities", 5000, 1)[0])
    allowance = 0.2 if scale == "severities" else 0.08
    assert review(policy_of(scale), X) < usual + allowance
    assert min(shares_met(policy_of(scale), X, Y)) > 0.89


@pytest.mark.parametrize("scale", OTHER_SCALES)
def test_honest_rows_are_audited_watched_and_renew_the_policy(scale, tmp_path):
    labelsure.save(policy_of(scale), tmp_path / "policy.labelsure")
    policy = labelsure.load(tmp_path / "policy.labelsure")
    X, Y = draw(scale, 1500, 2)
    assert policy.predict(X).equals(policy_of(scale).predict(X))
    assert "precision" in str(labelsure.audit(policy, X, Y)).lower()
    labelsure.DriftMonitor(policy).fit(X[:700]).update(X[700:])
    assert review(policy.calibrate(X, Y), X) < 0.6


@pytest.mark.parametrize("scale", ["logits", "percentages", "squeezed", "cosines"])
def test_a_row_is_answered_alike_in_a_batch_of_any_size(scale):
    policy = policy_of(scale)
    X, _ = draw(scale, 120, 3)
    for size in 1, 6, 20:
        parts = [policy.predict(batch) for batch in np.split(X, len(X) // size)]
        pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), policy.predict(X))


def test_probabilities_are_taken_as_they_are():
    X, Y = draw("probabilities", 2000, 0)
    model = certify(X, Y, recalibrator=None, **QUICK).model
    assert np.array_equal(model.predict_proba(X), X)


def test_the_curve_keeps_ranks_from_few_rows_and_beyond_its_range():
    X, Y = draw("percentages", 200, 0)
    model = labelsure.TriageClassifier(
        recall=0.7, recalibrator=None, measure=None, calibration_size=0
    ).fit(X, Y)
    scores = np.linspace(-5, 105, 400).reshape(-1, 4)
    proba = model.predict_proba(scores).ravel()
    assert (np.diff(proba) > 0).all()
    assert abs(proba[200] - 0.5) < 0.15


@pytest.mark.parametrize(
    ("certified", "later"),
    [
        ("logits", "probabilities"),
        ("logits", "percentages"),
        ("percentages", "probabilities"),
        ("percentages", "logits"),
        ("whole percentages", "probabilities"),
        ("squeezed", "probabilities"),
        ("cosines", "probabilities"),
        ("cosines", "logits"),
        ("severities", "probabilities"),
        ("log probabilities", "probabilities"),
        ("probabilities", "logits"),
        ("probabilities", "percentages"),
    ],
)
def test_later_scores_on_another_scale_are_refused(certified, later):
    policy = policy_of(certified)
    X, Y = draw(later, 600, 4)
    uses = [
        lambda: policy.predict(X[:60]),
        lambda: labelsure.audit(policy, X, Y),
        lambda: labelsure.compare(policy, X, policy, X, Y),
        lambda: labelsure.DriftMonitor(policy).fit(draw(certified, 300, 5)[0]).update(X),
        lambda: policy.calibrate(X, Y, fair_sample=True),
    ]
    for use in uses:
        with pytest.raises(ValueError, match=r"another scale|must be from 0 to 1"):
            use()


def test_one_row_on_another_scale_goes_to_a_person():
    policy = policy_of("logits")
    rows = [[9, -9, -9, -9], [0.99, 0.99, 0.99, 0.99], [99, 99, 99, 99], [17, -9, -9, -19]]
    assert [policy.predict([row])["selected"].item() for row in rows] == [True, False, False, True]
    assert not policy_of("percentages").predict([[-9, -9, -9, -9]])["selected"].item()
    assert policy_of("percentages").predict([[101, 0.1, 0.1, -0.1]])["selected"].item()


def test_a_quiet_stretch_of_percentages_is_no_other_scale():
    X, _ = draw("percentages", 5000, 5)
    assert policy_of("percentages").predict(X[X.max(axis=1) < 0.5])["selected"].mean() > 0.9


@pytest.mark.parametrize("top", [0.45, 0.8])
def test_cosines_that_happened_to_be_positive_may_later_be_negative(top):
    P, Y = draw("probabilities", 2000, 0)
    X = 0.02 + (top - 0.02) * P
    policy = certify(X, Y, **QUICK)
    answers = policy.predict([[top, 0.02, 0.02, 0.02], [top, 0.02, 0.02, -0.03]])
    assert answers["selected"].all()
    assert answers[NAMES].to_numpy().tolist() == [[1, 0, 0, 0]] * 2

    X[7, 1] = -0.03
    assert review(certify(X, Y, **QUICK), X) < 0.5


@pytest.mark.parametrize("scale", ["squeezed", "percentages", "logits"])
def test_the_absent_cells_of_top_scores_stay_at_0(scale):
    X, Y = draw(scale, 2000, 0)
    X[X.min(axis=1, keepdims=True) == X] = 0
    policy = certify(sparse.csr_array(X), Y, **QUICK)
    proba = policy.model.predict_proba(X)
    assert np.array_equal(proba == 0, X == 0)
    assert np.array_equal(policy.model.predict_proba(sparse.csr_array(X)).toarray(), proba)
    assert review(policy, sparse.csr_array(X)) < 0.5


@pytest.mark.parametrize("scale", ["logits", "percentages", "cosines"])
def test_the_guards_fire_on_any_scale(scale):
    policy = policy_of(scale)
    X, Y = draw(scale, 3000, 6)
    middle = SCALES[scale](0.0)
    with pytest.raises(GuaranteeError, match="cut at a threshold"):
        certify(X, middle < X, **QUICK)
    with pytest.raises(GuaranteeError, match="equal the true labels"):
        certify(SCALES[scale](np.where(Y, 6.0, -6.0)), Y, **QUICK)
    with pytest.raises(GuaranteeError, match="trained on"):
        policy.calibrate(*draw(scale, 2000, 0))
    with pytest.raises(GuaranteeError, match="are cut"):
        policy.predict(sparse.csr_array(X * (X.max(axis=1, keepdims=True) == X)))
    with pytest.raises(GuaranteeError, match=r"only 0 and 1|another scale"):
        policy.predict(Y)
    with pytest.raises(GuaranteeError, match="sorted by rank"):
        labelsure.audit(policy, -np.sort(-X), Y)
    with pytest.raises(GuaranteeError, match=r"own answers|cut at a threshold"):
        policy.calibrate(X, policy.predict(X)[NAMES].to_numpy())
    assert not policy.predict(np.zeros((1, 4)))["selected"].item()


@pytest.mark.parametrize("distance", [lambda X: 20 - X, lambda X: 0.5 - X / 50])
def test_distances_are_refused(distance):
    X, Y = draw("logits", 500, 0)
    with pytest.raises(GuaranteeError, match="run the wrong way"):
        certify(distance(X), Y, **QUICK)


def test_bad_cells_among_probabilities_make_no_scale():
    X, Y = draw("probabilities", 500, 0)
    for rows, value in (slice(0, 500, 9), -1), (7, 85), (7, np.inf):
        spoilt = X.copy()
        spoilt[rows, 1] = value
        with pytest.raises(ValueError, match="must be from 0 to 1"):
            certify(spoilt, Y, **QUICK)


def test_the_other_estimators_take_only_probabilities():
    with pytest.raises(ValueError, match="must be from 0 to 1"):
        labelsure.RiskController("precomputed").fit(*draw("logits", 200, 0))


def test_rows_to_train_on_must_be_on_the_same_scale():
    X, Y = draw("logits", 1000, 0)
    assert review(certify(X, Y, train_on=draw("logits", 300, 1), **QUICK), X) < 0.6
    with pytest.raises(GuaranteeError, match=r"train_on.*another scale"):
        certify(X, Y, train_on=draw("probabilities", 300, 1), **QUICK)


def test_explore_takes_logits():
    table = labelsure.explore(*draw("logits", 1000, 0), recalibrator=None, measure=None)
    assert table["review"].iloc[0] < table["review"].iloc[-1]


@pytest.mark.filterwarnings("ignore:Scores are missing")
def test_a_failed_row_goes_to_a_person():
    X, Y = draw("logits", 2000, 0)
    X[::50, 2] = np.nan
    answers = certify(X, Y, **QUICK).predict(X)
    assert not answers["selected"][::50].any()
    assert answers["selected"].mean() > 0.5


@pytest.mark.parametrize("scale", OTHER_SCALES)
@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_the_graph_takes_the_scores_as_they_are(scale, unit, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    policy = policy_of(scale, unit)
    policy.to_onnx(tmp_path / "policy.onnx")
    odd_rows = [[0] * 4, [0.9, 0.1, 0.1, 0.1], [500] * 4, [-9] * 4, [1e-9] * 4, [np.nan, 1, 1, 1]]
    X = np.vstack([draw(scale, 2000, 7)[0], odd_rows])
    session = runtime.InferenceSession(tmp_path / "policy.onnx")
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, {"probabilities": X.astype("f4")}), strict=True))
    answers = policy.predict(X)
    assert np.array_equal(outputs["labels"], answers[NAMES])
    if unit == "rows":
        assert np.array_equal(outputs["selected"], answers["selected"])


def test_the_promise_holds_on_a_scale_with_a_long_tail():
    X, Y = draw("logits", 40_000, 100)
    n_broken = 0
    reviews = []
    for seed in range(30):
        logits, truth = draw("logits", 800, seed)
        policy = certify(np.exp(logits / 3), truth, recalibrator=None, **QUICK)
        n_broken += min(shares_met(policy, np.exp(X / 3), Y)) < 0.9
        reviews.append(review(policy, np.exp(X / 3)))
    assert n_broken <= 6  # At a rate of 10%, more come 1 time in 40.
    assert np.mean(reviews) < 0.5


@pytest.mark.parametrize("scale", ["logits", "percentages", "severities"])
def test_the_text_of_an_error_among_scores_is_a_failed_row(scale):
    X = pd.DataFrame(draw(scale, 50, 1)[0], columns=NAMES)
    expected = policy_of(scale).predict(X).drop(index=7)
    X = X.astype({"dog": object})
    X.loc[7, "dog"] = "timeout"
    answers = policy_of(scale).predict(X)
    assert np.flatnonzero(answers["failed"]).tolist() == [7]
    assert not answers["selected"][7]
    pd.testing.assert_frame_equal(answers.drop(index=7)[NAMES], expected[NAMES])
