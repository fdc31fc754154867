"""No setting is stale or idle in silence, and scores keep their answers in any precision."""

import copy
import io
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from labelsure import (
    ConformalClassifier,
    GuaranteeWarning,
    LabelsureWarning,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    load,
    save,
)
from labelsure_plugins import WeightedRecall
from samples import ask, calibrated, fair_scores

P, Y = fair_scores(2000)


def missed(predicted, Y, labels):
    return 1.0 * (predicted < Y)[:, labels].any(axis=1)


def closure(labels):
    return lambda predicted, Y: missed(predicted, Y, labels)


class Missed:
    def __init__(self, labels):
        self._labels = labels

    def loss(self, predicted, Y):
        return missed(predicted, Y, self._labels)


MAKERS = {
    "closure": closure,
    "partial": lambda labels: partial(missed, labels=labels),
    "partial of a closure": lambda labels: partial(closure(labels)),
    "private state": Missed,
    "method": lambda labels: Missed(labels).loss,
    "parameter": lambda labels: WeightedRecall(pd.Series({str(labels[0]): 5})),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_another_loss_needs_another_calibration(make):
    model = calibrated(RiskController(risk=make([0])), P, Y)
    assert np.array_equal(copy.deepcopy(model).predict_labels(P), model.predict_labels(P))
    with pytest.raises(NotFittedError, match="Call calibrate"):
        model.set_params(risk=make([1])).predict_labels(P)


def test_a_loss_that_is_changed_in_place_is_noticed_even_after_saving(tmp_path):
    model = calibrated(RiskController(risk=WeightedRecall([1, 2, 3, 4])), P, Y)
    assert pickle.loads(pickle.dumps(model)).predict_labels(P).any()
    model.risk.costs[0] = 9
    save(model, tmp_path / "model")
    with pytest.raises(NotFittedError):
        load(tmp_path / "model").predict_labels(P)


@pytest.mark.parametrize("per_label", [False, True])
def test_a_confidence_that_is_set_later_is_heeded(per_label):
    model = calibrated(RiskController(per_label=per_label), P, Y)
    on_average = model.predict_labels(P).sum()
    model.set_params(confidence=0.999)
    if not per_label:  # Only then does the calibration keep more for a confidence.
        with pytest.raises(NotFittedError, match="Call calibrate"):
            model.predict_labels(P)
        model.calibrate(P, Y)
    assert model.predict_labels(P).sum() > on_average


def test_folds_without_a_classifier_to_train_are_pointed_out():
    with pytest.warns(LabelsureWarning, match="cv=3 has no effect"):
        ConformalClassifier("precomputed", "euclidean", cv=3).fit(P, Y)


def test_small_batches_are_warned_of_since_their_errors_pool_above_the_level():
    model, (new, truth) = (
        calibrated(SelectiveClassifier(confidence=None), P, Y),
        fair_scores(600, seed=1),
    )
    with pytest.warns(GuaranteeWarning, match="Give larger batches"):
        alone = np.concatenate([model.select(row[None], 0.05) for row in new])
    assert (model.predict(new) != truth).any(axis=1)[alone].mean() > 0.07
    assert "no such row counts as 100%" in audit(model, new, truth).promise


@pytest.mark.parametrize("make", [RiskController, VerdictClassifier])
def test_a_table_of_thresholds_says_that_it_is_not_for_the_raw_scores(make):
    model = make("precomputed", recalibrator="stacked", random_state=0).fit(P**0.2, Y)
    assert "not the raw scores" in model.thresholds().to_csv()
    new, truth = fair_scores(300, seed=1)
    assert "predict_proba, not the raw scores" in audit(model, new**0.2, truth).to_html()
    assert "applies_to" not in calibrated(make(), P, Y).thresholds()


def through_csv(scores):
    return pd.read_csv(io.StringIO(pd.DataFrame(scores).to_csv(index=False))).to_numpy()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "model",
    [
        RiskController(),
        RiskController(risk="precision"),
        RiskController(per_label=True),
        VerdictClassifier(),
        VerdictClassifier(guarantee="per-label"),
        SelectiveClassifier(confidence=None),
        ConformalClassifier(measure="euclidean"),
        RakelClassifier(measure="euclidean"),
    ],
    ids=str,
)
def test_tied_scores_get_the_same_answers_through_a_csv_file(model, dtype):
    tied = P.round(1).astype(dtype)
    pairs = [(tied, through_csv(tied)), (through_csv(tied), tied)][: 1 + (dtype is np.float32)]
    for given, served in pairs:
        model.set_params(estimator="precomputed", random_state=0).fit(given, Y)
        for level in 0.05, 0.1, 0.2:
            ours, theirs = (ask(model, X, level, None) for X in (given, served))
            for part in "selected", "sizes":
                ours, theirs = getattr(ours, part, ours), getattr(theirs, part, theirs)
            assert np.array_equal(ours, theirs)


def test_so_do_sparse_scores_and_the_table_of_thresholds():
    tied = P.round(1).astype(np.float32)
    model, served = calibrated(RiskController(), sparse.csr_array(tied), Y), through_csv(tied)
    verdicts = calibrated(VerdictClassifier(guarantee="per-label"), tied, Y)
    for level in np.linspace(0.02, 0.4, 12):
        expected = model.predict_labels(tied, level)
        assert np.array_equal(
            model.predict_labels(sparse.csr_array(served), level).toarray(), expected
        )
        assert np.array_equal(served >= model.thresholds(level)["threshold"].to_numpy(), expected)
        absent = served <= verdicts.thresholds(level)["absent_at_most"].to_numpy()
        assert np.array_equal(absent, verdicts.predict_verdicts(tied, level) == 0)
