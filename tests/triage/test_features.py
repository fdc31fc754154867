"""`Evidence(scores, features=...)` is taken wherever precomputed scores are."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import labelsure
from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    Evidence,
    GuaranteeError,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    certify,
    compare,
    explore,
)

LABELS = ["cat", "dog", "owl"]
TARGETS = {"precision": 0.9, "recall": 0.9, "measure": None}


def draw(n_rows, seed):
    """Scores that know a part of what the features know."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(n_rows, 6))
    logits = 3 * features[:, :3] + 5 * features[:, 3:] - 1
    Y = (rng.random(logits.shape) < expit(logits)).astype(int)
    return expit(features[:, :3]), features, Y


def evidence(n_rows, seed):
    P, features, Y = draw(n_rows, seed)
    return Evidence(P, features=features), Y


def frames(n_rows, seed):
    index = pd.Index([f"{seed}-{row}" for row in range(n_rows)], name="id")
    P, features, Y = draw(n_rows, seed)
    features = pd.DataFrame(features, index, list("abcdef"))
    return pd.DataFrame(P, index, LABELS), features, pd.DataFrame(Y, index, LABELS)


@pytest.fixture(scope="module")
def policy():
    P, features, Y = frames(2000, 0)
    return certify(Evidence(P, features=features), Y, **TARGETS)


def test_features_that_help_cut_the_review(policy):
    P, features, Y = frames(3000, 1)
    answers = policy.predict(Evidence(P, features=features))
    assert "'embedded'" in str(policy)
    assert answers.index.equals(P.index)
    assert answers["selected"].mean() > 0.8
    assert audit(policy, Evidence(P, features=features), Y).outcome != "failed"


def test_noise_loses_and_is_not_asked_for_again():
    rng = np.random.default_rng(0)
    P = rng.beta(0.1, 0.2, (2000, 3))
    Y = rng.random(P.shape) < P
    noise = rng.normal(size=(2000, 20))
    noisy = certify(Evidence(P, features=noise), Y, precision=0.95, recall=0.95)
    plain = certify(P, Y, precision=0.95, recall=0.95)
    pd.testing.assert_frame_equal(noisy.predict(P), plain.predict(P))
    broken = Evidence(P, features=np.full((2000, 1), np.nan))
    pd.testing.assert_frame_equal(noisy.predict(broken), plain.predict(P))


def test_a_measure_can_stand_on_the_recalibrator():
    X, Y = evidence(1200, 0)
    policy = certify(X, Y, accuracy=0.8, recalibrator="embedded", measure="likelihood")
    assert policy.predict(evidence(300, 1)[0])["selected"].mean() > 0.5


def test_rows_without_them_or_with_another_width_are_refused(policy):
    P, features, Y = frames(500, 1)
    for use in policy.predict, lambda X: audit(policy, X, Y), lambda X: policy.calibrate(X, Y):
        with pytest.raises(GuaranteeError, match="these rows have none"):
            use(P)
        with pytest.raises(GuaranteeError, match="6 features, and these rows have 5"):
            use(Evidence(P, features=features.iloc[:, :5]))
        with pytest.raises(ValueError, match="features has 499"):
            use(Evidence(P, features=features.to_numpy()[1:]))


def test_a_frame_is_paired_by_its_index_and_its_columns(policy):
    P, features, Y = frames(500, 1)
    expected = policy.predict(Evidence(P, features=features))
    vectors = pd.Series(list(features.to_numpy()), features.index)
    for given in features[list("fedcba")], vectors, sparse.csr_array(features.to_numpy()):
        answers = policy.predict(Evidence(P[LABELS[::-1]], features=given))
        pd.testing.assert_frame_equal(answers, expected)

    with pytest.raises(ValueError, match="different orders"):
        policy.predict(Evidence(P, features=features[::-1]))
    with pytest.raises(ValueError, match="different orders"):
        certify(Evidence(P.to_numpy(), features=features[::-1]), Y, **TARGETS)
    with pytest.raises(GuaranteeError, match="columns of features"):
        policy.predict(Evidence(P, features=features.rename(columns={"a": "z"})))


def test_the_scores_keep_their_guards(policy):
    P, features, _ = frames(500, 1)
    with pytest.raises(ValueError, match="owl"):
        policy.predict(Evidence(P.drop(columns="owl"), features=features))
    with pytest.raises(ValueError, match="cut at"):
        certify(Evidence(P, features=features), (P > 0.5).astype(int), precision=0.6)


@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_a_row_with_a_gap_goes_to_a_person(policy, gap):
    P, features, _ = frames(200, 1)
    expected = policy.predict(Evidence(P, features=features))
    row = int(expected["doubt"].argmin())
    features.iloc[row, 2] = gap
    answers = policy.predict(Evidence(P, features=features))
    assert np.flatnonzero(answers["selected"] != expected["selected"]).tolist() == [row]
    assert np.flatnonzero(answers["failed"]).tolist() == [row]


def test_gaps_among_the_labelled_rows_are_borne_unless_all_have_them():
    P, features, Y = draw(2000, 0)
    features[::50, 0] = np.nan
    with pytest.warns(labelsure.LabelsureWarning, match="^Features are missing for"):
        assert "'embedded'" in str(certify(Evidence(P, features=features), Y, **TARGETS))
    features[:, 0] = np.nan
    with pytest.raises(ValueError, match="among its features"):
        certify(Evidence(P, features=features), Y, **TARGETS)


def test_nothing_in_an_evidence_goes_unread():
    P, features, Y = draw(300, 0)
    with pytest.raises(ValueError, match="has X, which only plugins read"):
        certify(Evidence(P, features), Y, **TARGETS)
    with pytest.raises(ValueError, match="has groups"):
        certify(Evidence(P, features=features, groups=np.arange(300) // 2), Y, **TARGETS)
    with pytest.raises(ValueError, match='needs estimator="precomputed"'):
        ConformalClassifier().fit(Evidence(P, features=features), Y)


def test_a_plugin_that_needs_features_and_gets_none_is_refused():
    P, _, Y = draw(300, 0)
    with pytest.raises(ValueError, match="needs features"):
        certify(P, Y, recalibrator="embedded", **TARGETS)
    with pytest.raises(ValueError, match="needs features"):
        RiskController("precomputed", recalibrator="embedded").fit(P, Y)


@pytest.mark.parametrize("calibration_size", ["auto", "out-of-fold"])
@pytest.mark.parametrize("kind", [RiskController, SelectiveClassifier, VerdictClassifier])
def test_estimators_take_them(kind, calibration_size):
    model = kind("precomputed", recalibrator="embedded", calibration_size=calibration_size)
    model.set_params(random_state=0).fit(*evidence(600, 0))
    X, Y = evidence(600, 1)
    assert (model.predict(X) == Y).mean() > 0.87
    assert model.score(X, Y) > 0.65
    model.calibrate(X, Y)


def test_explore_compare_and_the_monitor_take_them(policy):
    assert (
        explore(*evidence(1000, 0), measure=None)
        .set_index(["precision", "recall"])
        .loc[(0.8, 0.8), "review"]
        < 0.2
    )

    P, features, Y = frames(2000, 1)
    X = Evidence(P, features=features)
    old_P, _, old_Y = frames(6000, 2)
    old = certify(old_P, old_Y, **TARGETS)
    assert compare(old, P, policy, X, Y).outcome == "better"

    monitor = DriftMonitor(policy, random_state=0).fit(X, Y)
    P, features, Y = frames(1000, 3)
    assert not monitor.update(Evidence(P, features=features), Y).alarm_
    P, features, Y = frames(1000, 4)
    assert monitor.update(Evidence(P, features=features + 1)).alarm_


def test_train_on_needs_them_on_both_sides_and_not_the_same():
    X, Y = evidence(800, 0)
    P, features, other_Y = draw(1500, 1)
    policy = certify(X, Y, train_on=(Evidence(P, features=features), other_Y), **TARGETS)
    assert "'embedded'" in str(policy)
    with pytest.raises(GuaranteeError, match=r"In train_on: .* have none"):
        certify(X, Y, train_on=(P, other_Y), **TARGETS)
    with pytest.raises(ValueError, match="the others have none"):
        certify(P, other_Y, train_on=(X, Y), **TARGETS)
    features[3] = X.features[5]
    with pytest.raises(GuaranteeError, match="very features"):
        certify(X, Y, train_on=(Evidence(P, features=features), other_Y), **TARGETS)


def test_scores_on_any_scale_go_with_features_and_with_doubtful_rows():
    def with_logits(n_rows, seed):
        _, features, Y = draw(n_rows, seed)
        return Evidence(10 * features[:, :3], features=features), Y

    old_X, old_Y = with_logits(20_000, 1)
    doubtful = np.flatnonzero(np.abs(old_X.proba).max(axis=1) < 5)
    train_on = old_X.take(doubtful), old_Y[doubtful]
    policy = certify(*with_logits(1000, 0), train_on=train_on, **TARGETS)
    assert policy.predict(with_logits(2000, 2)[0])["selected"].mean() > 0.8


def test_the_file_keeps_weights_and_no_row(policy, tmp_path):
    labelsure.save(policy, tmp_path / "policy")
    P, features, _ = frames(2000, 0)
    X = Evidence(P, features=features)
    pd.testing.assert_frame_equal(labelsure.load(tmp_path / "policy").predict(X), policy.predict(X))
    with zipfile.ZipFile(tmp_path / "policy") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    for dtype in np.float32, np.float64:
        assert not any(row[:2].tobytes() in content for row in features.to_numpy(dtype))


def test_the_graph_takes_them_as_a_second_input(policy, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    policy.to_onnx(tmp_path / "policy.onnx")
    P, features, _ = (table.astype(np.float32) for table in frames(1000, 1))
    features.iloc[:20, 1] = np.nan
    features.iloc[20:40, 2] = -np.inf
    inputs = {"probabilities": P.to_numpy(), "features": features.to_numpy()}
    session = runtime.InferenceSession(tmp_path / "policy.onnx")
    labels, selected = session.run(["labels", "selected"], inputs)
    expected = policy.predict(Evidence(P, features=features))
    np.testing.assert_array_equal(selected, expected["selected"])
    np.testing.assert_array_equal(labels, expected[LABELS])
    assert not selected[:40].any()


def test_the_graph_of_logits_gives_the_same_tags_where_features_are_missing(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    P, features, Y = draw(1000, 0)
    logits, features = np.log(P / (1 - P)).astype(np.float32), features.astype(np.float32)
    targets = {"precision": 0.8, "recall": 0.8, "recalibrator": "embedded", "measure": None}
    policy = certify(Evidence(logits, features=features), Y, label_names=LABELS, **targets)
    policy.to_onnx(tmp_path / "policy.onnx")
    features[:100, 0] = np.nan
    session = runtime.InferenceSession(tmp_path / "policy.onnx")
    [labels] = session.run(["labels"], {"probabilities": logits, "features": features})
    expected = policy.predict(Evidence(logits, features=features))
    np.testing.assert_array_equal(labels, expected[LABELS])
