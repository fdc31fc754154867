"""A policy that is not from certify knows, from its calibration, the loss to expect."""

import numpy as np
import pytest
from sklearn.base import clone

from labelsure import GuaranteeError, Policy, RiskController, SelectiveClassifier, VerdictClassifier
from labelsure._certify.policy import model_in_service
from labelsure._estimators.calibrating import refuse_policy_answers
from samples import fair_scores

P, Y = fair_scores(6000)
OLD, NEW = slice(3000), slice(3000, 6000)
MODELS = [
    SelectiveClassifier("precomputed"),
    SelectiveClassifier("precomputed", confidence=None),
    RiskController("precomputed"),
    RiskController("precomputed", confidence=0.9),
    RiskController("precomputed", risk="precision"),
    RiskController("precomputed", per_label=True),
    RiskController("precomputed", risk="precision", per_label=True),
    VerdictClassifier("precomputed"),
    VerdictClassifier("precomputed", guarantee="per-label"),
]
WITH_BANDS = [
    RiskController("precomputed", difficulty_bands=3),
    VerdictClassifier("precomputed", difficulty_bands=3),
]


def policy_of(model):
    return Policy(clone(model).set_params(random_state=0).fit(P[OLD], Y[OLD]), 0.15)


def merged(policy, spot_checked):
    frame = policy.predict(P[NEW])
    answers = frame.iloc[:, : Y.shape[1]].to_numpy()
    is_seen = np.random.default_rng(0).random(len(frame)) < spot_checked
    if "selected" in frame:
        is_seen |= ~frame["selected"].to_numpy()
    return np.where(is_seen[:, None] | (answers < 0), Y[NEW], answers)


@pytest.mark.parametrize("model", MODELS + WITH_BANDS, ids=str)
def test_a_policy_tells_its_own_answers_from_the_truth(model):
    policy = policy_of(model)
    for spot_checked in 0, 0.1:
        with pytest.raises(GuaranteeError, match="own answers"):
            refuse_policy_answers(model_in_service(policy), P[NEW], merged(policy, spot_checked))
    refuse_policy_answers(model_in_service(policy), P[NEW], Y[NEW])


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_calibrator_tells_the_errors_that_its_own_rows_show(model):
    model = model_in_service(policy_of(model))
    evidence, rows = model.evidence(P[OLD]), model.read_sample(P[OLD], Y[OLD])
    assignment = model.assign(None, None, evidence)
    answer = model.rule.answer(evidence, assignment)
    shown = np.sum(
        [promise.unit_counts for promise in model.rule.promises(answer, rows)], axis=(0, 2)
    )
    [limits] = model.rule.thresholds_behind(answer, assignment)
    assert shown[0] > 0
    assert model.rule.errors_at(assignment.calibrators[0], limits) == pytest.approx(tuple(shown))
