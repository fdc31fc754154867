"""Rows of any origin teach the scorer, and never test it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import labelsure
from labelsure import GuaranteeError, TriageClassifier, certify, explore

LABELS = ["cat", "dog", "owl"]
TARGETS = {"precision": 0.9, "recall": 0.9, "measure": None}


def draw(n_rows, seed):
    """Scores that rank well, and are far too low."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(-1, 4, (n_rows, 3))
    return expit(logits / 2 - 2), (rng.random(logits.shape) < expit(logits)).astype(int)


def frames(n_rows, seed, first_id):
    index = pd.RangeIndex(first_id, first_id + n_rows, name="id")
    return tuple(pd.DataFrame(table, index, LABELS) for table in draw(n_rows, seed))


def test_more_of_the_fair_rows_certify_and_no_other_does():
    policy = certify(*draw(1000, 0), train_on=draw(2000, 1), **TARGETS)
    assert certify(*draw(1000, 0), **TARGETS).model.calibration_.n_given == 600
    assert policy.model.calibration_.n_given == 750
    assert "It used 250 other rows" in str(policy)
    assert "Another 2,000 rows showed it how" in str(policy)


def test_rows_chosen_by_their_doubt_do_not_distort_the_estimates():
    P, Y = draw(20_000, 1)
    is_doubtful = (np.abs(P - 0.12) < 0.03).any(axis=1)
    train_on = P[is_doubtful], Y[is_doubtful]
    options = {"calibration_size": 0.6, "recalibrator": None, "measure": None}
    alone = explore(*draw(1000, 0), **options)
    pd.testing.assert_frame_equal(explore(*draw(1000, 0), train_on=train_on, **options), alone)


def test_they_teach_the_recalibrator():
    def error(**options):
        model = TriageClassifier(recalibrator="stacked", calibration_size=0.95, **TARGETS)
        P = draw(2000, 9)[0]
        truth = expit(2 * (np.log(P / (1 - P)) + 2))
        return np.abs(model.fit(*draw(1200, 0), **options).predict_proba(P) - truth).mean()

    assert error(train_on=draw(3000, 1)) < error() / 2


def test_their_columns_are_matched_by_name():
    P, Y = frames(1000, 1, 5000)
    in_order = certify(*frames(1000, 0, 0), train_on=(P, Y), **TARGETS)
    shuffled = P[LABELS[::-1]], Y[["dog", "cat", "owl"]]
    reordered = certify(*frames(1000, 0, 0), train_on=shuffled, **TARGETS)
    pd.testing.assert_frame_equal(in_order.predict(P), reordered.predict(P))


def test_sparse_scores_strata_and_a_classifier_take_them():
    P, Y = draw(1500, 0)
    strata = np.arange(1500) % 2
    for X, options in [
        (sparse.csr_array(P), {}),
        (P, {"strata": strata}),
        (pd.DataFrame(P, columns=list("abc")), {"estimator": None}),
    ]:
        policy = certify(X, Y, train_on=draw(500, 1), precision=0.7, measure=None, **options)
        assert "Another 500 rows" in str(policy)


def test_a_shared_identifier_is_refused():
    with pytest.raises(GuaranteeError, match=r"1 of the 500 rows .* identifier .* 999"):
        certify(*frames(1000, 0, 0), train_on=frames(500, 1, 999), **TARGETS)


def test_a_shared_row_is_refused_by_its_scores():
    P, Y = draw(1000, 0)
    other_P, other_Y = draw(500, 1)
    other_P[7] = P[300]
    with pytest.raises(GuaranteeError, match=r"very scores .* row 7"):
        certify(P, Y, train_on=(other_P, other_Y), **TARGETS)


@pytest.mark.parametrize("decimals", [1, 2])
def test_tied_scores_are_refused_only_if_they_are_a_copy(decimals):
    P, Y = draw(2000, 0)
    other_P, other_Y = draw(2000, 1)
    P = P.round(decimals)
    certify(P, Y, train_on=(other_P.round(decimals), other_Y), **TARGETS)
    with pytest.raises(GuaranteeError, match="stand in both"):
        certify(P, Y, train_on=(P, Y), **TARGETS)


def test_groups_must_be_given_and_must_differ():
    P, Y = draw(2000, 0)
    groups = np.arange(2000) // 2
    other = draw(500, 1)
    certify(P, Y, groups=groups, train_on=(*other, 1000 + np.arange(500)), **TARGETS)
    with pytest.raises(GuaranteeError, match=r"in a group .* '999'"):
        certify(P, Y, groups=groups, train_on=(*other, 999 + np.arange(500)), **TARGETS)
    with pytest.raises(GuaranteeError, match="have none"):
        certify(P, Y, groups=groups, train_on=other, **TARGETS)
    with pytest.raises(ValueError, match="Pass groups too"):
        certify(P, Y, train_on=(*other, np.arange(500)), **TARGETS)


def test_bad_rows_are_named_as_those_of_train_on():
    P, Y = frames(500, 1, 5000)
    with pytest.raises(ValueError, match=r"In train_on: .*owl"):
        certify(*frames(1000, 0, 0), train_on=(P, Y[["cat", "dog"]]), **TARGETS)
    with pytest.raises(ValueError, match="must be a pair"):
        certify(*frames(1000, 0, 0), train_on=P, **TARGETS)


def test_they_count_as_training_rows_later(tmp_path):
    taught = draw(2000, 1)
    labelsure.save(certify(*draw(1000, 0), train_on=taught, **TARGETS), tmp_path / "policy")
    policy = labelsure.load(tmp_path / "policy")
    with pytest.raises(GuaranteeError, match="that fit trained on"):
        policy.calibrate(*taught)
    policy.calibrate(*draw(2000, 2))
