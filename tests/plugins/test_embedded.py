"""The `embedded` recalibrator, by itself."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone

from labelsure import Evidence
from labelsure._runtime.graph import Graph
from labelsure_plugins import Embedded, Stacked

N_LABELS = 5
N_FEATURES = 12
NEW = slice(1000, None)

# The scores see one half of each true logit, and the features hold the other.
rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(3000, N_FEATURES))
SEEN = 1.5 * rng.normal(size=(3000, N_LABELS)) - 2
CHANCES = expit(SEEN + 0.6 * FEATURES @ rng.normal(size=(N_FEATURES, N_LABELS)))
Y = (rng.random(CHANCES.shape) < CHANCES).astype(int)
P = expit(SEEN / 2)
NOISE = rng.normal(size=(3000, 50))


def log_loss(proba):
    return -np.log(np.where(Y[NEW], proba, 1 - proba)).mean()


def learnt(features, rows=slice(600), labels=Y):
    """The probabilities of the new rows, after learning from some others."""
    evidence = Evidence(P, features=features)
    fitted = Embedded().fit(evidence.take(rows), labels[rows])
    return fitted.predict_proba(evidence.take(NEW))


def stacked_loss(n_rows):
    return log_loss(Stacked().fit(P[:n_rows], Y[:n_rows]).predict_proba(P[NEW]))


def test_it_comes_near_the_true_chances_which_the_scores_alone_cannot():
    assert log_loss(learnt(FEATURES)) < 1.06 * log_loss(CHANCES[NEW]) < 0.8 * stacked_loss(600)


@pytest.mark.parametrize("n_rows", [200, 600])
def test_features_that_say_nothing_cost_next_to_nothing(n_rows):
    assert log_loss(learnt(NOISE, slice(n_rows))) < 1.02 * stacked_loss(n_rows)


def test_units_offsets_and_constant_columns_change_nothing():
    units = np.logspace(-8, 8, N_FEATURES)
    rescaled = np.column_stack([(FEATURES + 1000) * units, np.full(3000, 0.1)])
    np.testing.assert_allclose(learnt(rescaled), learnt(FEATURES), atol=0.01)


def test_it_learns_from_rows_that_were_chosen_by_their_doubt():
    doubts = np.minimum(P, 1 - P).sum(axis=1)[:1000]
    most_doubtful = np.argsort(-doubts)[:400]
    assert log_loss(learnt(FEATURES, most_doubtful)) < 1.12 * log_loss(CHANCES[NEW])


def test_a_label_with_no_positive_still_follows_its_score():
    labels = Y.copy()
    labels[:, 0] = 0
    proba = learnt(FEATURES, slice(200), labels)[:, 0]
    assert 0 < proba.mean() < 0.05
    assert np.corrcoef(np.log(proba), SEEN[NEW, 0])[0, 1] > 0.5


def test_unknown_labels_are_not_taken_as_absent():
    known = np.random.default_rng(1).random((1000, N_LABELS)) < 0.5
    evidence = Evidence(P, features=FEATURES)
    fitted = Embedded().fit_known(evidence.take(slice(1000)), Y[:1000] * known, known)
    assert log_loss(fitted.predict_proba(evidence.take(NEW))) < 1.08 * log_loss(CHANCES[NEW])


def test_copies_of_a_row_do_not_fool_the_tuning_if_they_are_a_group():
    rows = np.repeat(np.arange(60), 8)
    apart = Embedded().fit(Evidence(P[rows], features=NOISE[rows]), Y[rows])
    together = Embedded().fit(Evidence(P[rows], features=NOISE[rows], groups=rows), Y[rows])
    assert together.feature_ridge_ > 100 * apart.feature_ridge_


def test_a_settled_copy_keeps_the_penalties_on_other_rows():
    fitted = Embedded().fit(Evidence(P[:600], features=FEATURES[:600]), Y[:600])
    noisy = Evidence(P[:600], features=NOISE[:600])
    assert fitted.settled().fit(noisy, Y[:600]).feature_ridge_ == fitted.feature_ridge_
    assert clone(fitted).fit(noisy, Y[:600]).feature_ridge_ > fitted.feature_ridge_


def test_what_it_keeps_does_not_grow_with_the_rows():
    def shapes(n_rows):
        fitted = Embedded().fit(Evidence(P[:n_rows], features=NOISE[:n_rows]), Y[:n_rows])
        return {name: np.shape(value) for name, value in vars(fitted).items()}

    assert shapes(1) == shapes(20) == shapes(300)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (P, "needs features"),
        (Evidence(P), "needs features"),
        (Evidence(P, features=NOISE), "12 features, and these rows have 50"),
        (Evidence(P[:, :1], features=FEATURES), "5 labels"),
    ],
)
def test_rows_unlike_those_of_fit_are_refused(X, cause):
    fitted = Embedded(1, 1).fit(Evidence(P[:50], features=FEATURES[:50]), Y[:50])
    with pytest.raises(ValueError, match=cause):
        fitted.predict_proba(X)


def test_bad_training_input_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        Embedded().fit(Evidence(P, features=np.where(FEATURES > 3, np.nan, FEATURES)), Y)
    with pytest.raises(ValueError, match="feature_ridge"):
        Embedded(feature_ridge=0).fit(Evidence(P, features=FEATURES), Y)


def test_its_onnx_nodes_agree_with_predict_proba():
    onnx = pytest.importorskip("onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    proba = P.round(1)  # With exact zeros, and ties for the best label.
    fitted = Embedded().fit(Evidence(proba[:300], features=FEATURES[:300]), Y[:300])

    graph = Graph()
    result = fitted.onnx_proba(graph, "proba", "features")
    double = onnx.TensorProto.DOUBLE
    for name in ("proba", "features"):
        graph._graph.input.append(onnx.helper.make_tensor_value_info(name, double, [None, None]))
    graph._graph.output.append(onnx.helper.make_tensor_value_info(result, double, [None, None]))
    opsets = [onnx.helper.make_opsetid("", 18)]
    model = onnx.helper.make_model(graph._graph, opset_imports=opsets, ir_version=8)

    session = onnxruntime.InferenceSession(model.SerializeToString())
    (exported,) = session.run(None, {"proba": proba, "features": FEATURES})
    expected = fitted.predict_proba(Evidence(proba, features=FEATURES))
    np.testing.assert_allclose(exported, expected, rtol=1e-9)
