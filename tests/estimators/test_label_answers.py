import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from labelsure import GuaranteeWarning, RiskController, VerdictClassifier
from samples import precomputed, problem

_, Y, P = problem(2000, 5)


def calibrated(model, P, Y, **options):
    model.set_params(estimator="precomputed", calibration_size=0)
    return model.fit(P, Y, label_names=list("abcde")[: np.shape(Y)[1]]).calibrate(P, Y, **options)


def test_joint_verdicts_by_name():
    model = calibrated(VerdictClassifier(), [[0.1, 0.1]] * 8 + [[0.8, 0.7]], [[0, 0]] * 9)
    frame = model.predict_verdicts([[0.81, 0.8], [0.19, 0.25]], significance=0.1, as_frame=True)
    assert frame.to_dict("list") == {"a": [1, 0], "b": [-1, -1]}


def test_a_higher_tolerance_leaves_fewer_undecided_and_needs_a_new_calibration():
    models = [calibrated(VerdictClassifier(tolerance=tolerance), P, Y) for tolerance in range(5)]
    undecided = [(model.predict_verdicts(P) == -1).sum() for model in models]
    assert undecided == sorted(undecided, reverse=True)
    assert undecided[0] > undecided[1] > undecided[4] == 0
    with pytest.raises(NotFittedError, match=r"calibrated for.*'tolerance': 1"):
        models[1].set_params(tolerance=0).predict_verdicts(P)


def test_per_label_shortages_and_neither_value_conforming():
    labels = np.array([[1, 1]] * 3 + [[1, 0]] * 6 + [[0, 0]] * 9)
    model = calibrated(VerdictClassifier(guarantee="per-label"), np.where(labels, 0.9, 0.1), labels)
    with pytest.warns(GuaranteeWarning, match="'b' is never called absent: .* 9 .* there are 3"):
        verdicts = model.predict_verdicts([[0.01, 0.01], [0.6, 1], [0.99, 1]], significance=0.1)
    assert verdicts.tolist() == [[0, -1], [-1, 1], [1, 1]]
    for by_name in {"b": 0.25, "a": 0.1}, pd.Series({"b": 0.25, "a": 0.1}):
        assert model.predict_verdicts([[0.01, 0.01]], by_name).tolist() == [[0, 0]]
    with pytest.raises(ValueError, match=r"missing \['a'\]"):
        model.predict_verdicts([[0, 0]], {"b": 0.25})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (VerdictClassifier(guarantee="both"), "guarantee must be one of"),
        (VerdictClassifier(tolerance=5), "below the 5 labels"),
        (VerdictClassifier(guarantee="per-label", tolerance=1), "only to guarantee='joint'"),
        (RiskController(risk="f2"), "Unknown loss 'f2'. The known ones are: detection"),
        (RiskController(confidence=90), "confidence must be"),
    ],
)
def test_bad_parameters_are_refused_in_fit(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(P, Y)


def test_the_recall_threshold_is_the_highest_that_the_bound_allows():
    proba, labels = P[:200], Y[:200]
    has_label = labels.any(axis=1)
    assert not has_label.all()

    def bound(threshold):
        lost = ((proba < threshold) * labels)[has_label].sum(axis=1) / labels[has_label].sum(axis=1)
        return (lost.sum() + 1) / (has_label.sum() + 1)

    threshold = max(t for t in proba.ravel() if bound(t) <= 0.1)
    assert np.array_equal(
        calibrated(RiskController(), proba, labels).predict_labels(P), threshold <= P
    )


def test_precision_is_reached_though_the_surest_labels_are_wrong():
    proba = np.repeat([0.99, 0.8, 0.3], [30, 1000, 1000])
    model = calibrated(RiskController(risk="precision"), proba[:, None], (proba == 0.8)[:, None])
    assert model.predict_labels([[0.8], [0.31], [0.3]], 0.1).ravel().tolist() == [1, 1, 0]


def test_an_unreachable_target_is_announced_and_answered_safely():
    with pytest.warns(GuaranteeWarning, match="No threshold reaches a precision of 0.999"):
        assert not calibrated(RiskController(risk="precision"), P, Y).predict_labels(P, 0.001).any()
    with pytest.warns(GuaranteeWarning, match="No threshold reaches a recall of 0.99.*least 99"):
        assert calibrated(RiskController(), P[:50], Y[:50]).predict_labels(1e-9 * P, 0.01).all()


@pytest.mark.parametrize(
    ("model", "safe"),
    [
        (VerdictClassifier(), -1),
        (VerdictClassifier(guarantee="per-label"), -1),
        (RiskController(), 1),
        (RiskController(risk="precision"), 0),
    ],
)
def test_an_unseen_stratum_gets_the_safe_answer_and_a_warning(model, safe):
    calibrated(model, P, Y, strata=np.arange(2000) % 2)
    predict = getattr(model, "predict_verdicts", None) or model.predict_labels
    with pytest.warns(GuaranteeWarning, match="stratum 'new'"):
        answers = predict(P[:40], 0.3, strata=["new"] + [1.0] * 39)
    assert set(answers[0]) == {safe} != set(answers[1:].ravel())


def test_each_stratum_is_calibrated_on_its_own_rows():
    model, _, _ = precomputed(n_labels=5, seed=1)
    model.calibrate(P, Y, fair_sample=True)
    alone = [model.calibrate(P[i::2], Y[i::2]).p_value_table(P[:6]) for i in (0, 1)]
    with pytest.raises(ValueError, match="calibrated without strata"):
        model.p_value(P, Y, strata=Y[:, 0])
    model.calibrate(P, Y, strata=["x", "y"] * 1000)
    table = model.p_value_table(P[:6], strata=list("yyxxyx"))
    assert np.array_equal(table, [alone[name == "y"][row] for row, name in enumerate("yyxxyx")])
    with pytest.raises(ValueError, match="calibrated within strata"):
        model.predict_regions(P)
    with pytest.raises(ValueError, match="strata has the value nan in row 1"):
        model.predict_regions(P[:2], strata=["x", np.nan])


def test_crossed_strata_are_paired_by_name():
    strata = pd.DataFrame({"portable": np.arange(2000) % 2, "male": np.arange(2000) // 2 % 2})
    model = calibrated(RiskController(), P, Y, strata=strata)
    assert model.thresholds().index[5] == ("male 0, portable 1", "a")
    swapped = model.predict_labels(P, strata=strata[["male", "portable"]])
    assert np.array_equal(swapped, model.predict_labels(P, strata=strata))
