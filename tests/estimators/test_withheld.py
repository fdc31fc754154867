"""A row unlike any calibration row, such as one of zeros, gets the safe answer."""

import numpy as np
import onnxruntime as runtime
import pytest
from scipy import sparse
from sklearn.base import clone

from labelsure import (
    ConformalClassifier,
    GuaranteeError,
    Policy,
    RakelClassifier,
    RiskController,
    audit,
)
from labelsure_plugins import FalsePositives, Hierarchy
from samples import fair_scores

P, Y = fair_scores(3000)
P = np.maximum(P, 1e-6)
NEW = np.array([[0.99, 1e-6, 1e-6, 1e-6], [0, 0, 0, 0], [1e-6, 0.99, 1e-6, 1e-6]])
LEVEL = 0.25
SAFE_VALUES = [
    (RiskController(), 1),
    (RiskController(confidence=0.9), 1),
    (RiskController(risk="detection"), 1),
    (RiskController(per_label=True), 1),
    (RiskController(risk="precision"), 0),
    (RiskController(risk="precision", per_label=True), 0),
    (RiskController(risk=FalsePositives(0)), 0),
]


def fitted(model, scores=P, truth=Y):
    return clone(model).set_params(estimator="precomputed", random_state=0).fit(scores, truth)


def run_graph(model, path, scores):
    Policy(model, LEVEL).to_onnx(path)
    return runtime.InferenceSession(path).run(["labels"], {"probabilities": np.float32(scores)})[0]


@pytest.mark.parametrize(("model", "safe_value"), SAFE_VALUES, ids=str)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_risk_control_gives_the_safe_answer_to_that_row_alone(model, safe_value, container):
    labels = fitted(model, container(P)).predict_labels(container(NEW), LEVEL)
    assert sparse.issparse(labels) == (container is sparse.csr_array)
    expected = [[1, 0, 0, 0], [safe_value] * 4, [0, 1, 0, 0]]
    assert sparse.csr_array(labels).toarray().tolist() == expected


@pytest.mark.parametrize(("model", "safe_value"), SAFE_VALUES, ids=str)
def test_the_graph_gives_it_too(model, safe_value, tmp_path):
    labels = run_graph(fitted(model), tmp_path / "model.onnx", NEW)
    assert labels.tolist() == [[1, 0, 0, 0], [safe_value] * 4, [0, 1, 0, 0]]


def test_precision_withholds_the_label_that_a_recalibrator_would_give(tmp_path):
    truth = Y.copy()
    truth[:, 3] = 1 - truth[:, 3]
    model = fitted(RiskController(risk="precision", recalibrator="stacked"), P, truth)
    assert model.predict_proba(NEW)[1, 3] > 0.9
    for labels in model.predict_labels(NEW, LEVEL), run_graph(model, tmp_path / "m.onnx", NEW):
        assert labels[:, 3].tolist() == [1, 0, 1]


def test_a_row_of_zeros_is_answered_as_any_other_if_calibration_had_one():
    scores = np.vstack([np.zeros(4), P[1:]])
    assert not fitted(RiskController(), scores).predict_labels(NEW, LEVEL)[1].any()


def test_a_loss_with_no_safe_answer_refuses_such_a_row(tmp_path):
    model = fitted(RiskController(risk="f1"))
    with pytest.raises(GuaranteeError, match=r"1 of these rows.*No answer is safe"):
        model.predict_labels(NEW, LEVEL)
    with pytest.raises(Exception, match="no answer is safe for a row"):
        run_graph(model, tmp_path / "model.onnx", NEW)
    others = NEW[[0, 2]]
    expected = model.predict_labels(others, LEVEL)
    assert np.array_equal(run_graph(model, tmp_path / "model.onnx", others), expected)


@pytest.mark.parametrize(
    "odd_row", [[0.91234567, 0.23456789, 0, 0], [1, 0, 0, 0]], ids=["cut", "hard"]
)
def test_a_loss_with_no_safe_answer_takes_as_many_odd_rows_as_chance_gives(odd_row, tmp_path):
    model = fitted(RiskController(risk="f1"))
    path = tmp_path / "model.onnx"
    threshold = model.thresholds(LEVEL)["threshold"].to_numpy()
    for scores in np.array([odd_row]), np.vstack([P[:200], odd_row]):
        assert np.array_equal(model.predict_labels(scores, LEVEL), scores >= threshold)
        assert np.array_equal(run_graph(model, path, scores), scores >= threshold)

    partly_odd = np.vstack([P[:200], [odd_row] * 20])
    with pytest.raises(GuaranteeError, match=r"20 of these rows.*No answer is safe"):
        model.predict_labels(partly_odd, LEVEL)
    with pytest.raises(Exception, match="no answer is safe for a row"):
        run_graph(model, path, partly_odd)


def test_rakel_withholds_such_a_row_too():
    model = fitted(RakelClassifier(measure="euclidean"))
    assert (model.predict_regions(NEW, LEVEL).sizes == 16).tolist() == [False, True, False]
    p_values = model.p_value(NEW, np.ones((3, 4), dtype=int))
    assert (p_values == 1).tolist() == [False, True, False]


def test_an_audit_of_rakel_counts_such_a_row_as_covered():
    scores, truth = fair_scores(3500)
    scores, truth = np.maximum(scores[3000:], 1e-6), truth[3000:]
    scores[:100] = 0
    model = fitted(RakelClassifier(measure="euclidean"))
    coverage = model.predict_regions(scores, LEVEL).contains(truth).mean()
    report = audit(model, scores, truth, LEVEL, verified=True)
    assert report.to_frame()["observed"].iloc[0] == pytest.approx(coverage)


def test_too_many_such_rows_for_a_sparse_answer_are_refused():
    def widened(table):
        return sparse.hstack([table, sparse.csr_array((len(table), 19_996))], format="csr")

    model = fitted(RiskController(), widened(P), widened(1.0 * Y))
    assert model.predict_labels(widened(NEW), LEVEL).sum(axis=1).tolist() == [1, 20_000, 1]
    with pytest.raises(ValueError, match="1,000 rows of 20,000 labels are too many"):
        model.predict_labels(widened(np.tile(NEW, (1000, 1))), LEVEL)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"smoothing": True},
        {"difficulty_bands": 2},
        {"label_space": "observed"},
        {"label_space": Hierarchy({"0": "1", "2": None, "3": None})},
    ],
    ids=str,
)
def test_a_region_is_the_whole_label_space_with_p_values_of_1(options):
    model = ConformalClassifier("precomputed", "euclidean", random_state=0, **options)
    model.fit(P, Y, label_names=[*"0123"])
    n_candidates = len(model.candidates())

    regions = model.predict_regions(NEW, LEVEL)
    assert (regions.sizes == n_candidates).tolist() == [False, True, False]
    assert regions.p_values(1).tolist() == [1] * n_candidates

    truth = np.ones((3, 4), dtype=int)
    assert regions.contains(truth).tolist() == [False, True, False]
    assert (model.p_value(NEW, truth) == 1).tolist() == [False, True, False]
    assert (model.p_value_table(NEW) == 1).all(axis=1).tolist() == [False, True, False]
    assert (model.confidence(NEW) == 0).tolist() == [False, True, False]
