"""Rows and groups for which no sample can speak go to a person, and the promise says so."""

import numpy as np
import onnxruntime
import pytest
from scipy import sparse

from labelsure import GuaranteeError, RiskController, TriageClassifier, certify, load, save
from samples import fair_scores, sparse_problem

AS_GIVEN = {"recalibrator": None, "measure": None}
P, Y = sparse_problem(3000, 30)
HIGH_ON_EVERY_LABEL = np.full((1, 30), 0.99)
WITH_PRECISION = [
    {"precision": 0.9},
    {"precision": 0.9, "recall": 0.6},
    {"precision": 0.9, "recall": 0.9, "unit": "tags"},
    {"precision": 0.9, "accuracy": 0.5, "unit": "tags"},
    {"precision": 0.8, "recall": 0.6, "review": 0},
]


@pytest.mark.parametrize("n_in_sample", [0, 3])
@pytest.mark.parametrize("required", WITH_PRECISION, ids=str)
def test_a_row_that_scores_high_on_every_label_goes_to_a_person(required, n_in_sample, tmp_path):
    scores = P.astype(np.float32)
    scores[:n_in_sample] = 0.99
    save(certify(scores, Y, **AS_GIVEN, **required), tmp_path / "policy")
    policy = load(tmp_path / "policy")
    new = np.vstack([HIGH_ON_EVERY_LABEL, P[-500:]]).astype(np.float32)

    answer = policy.model.predict(new)
    assert (answer[0] == -1).all()
    assert (answer[1:] == -1).all(axis=1).mean() < 0.6
    assert "tags goes to a person" in str(policy)

    policy.to_onnx(tmp_path / "graph")
    session = onnxruntime.InferenceSession(tmp_path / "graph")
    frame = policy.predict(new)
    assert np.array_equal(session.run(["labels"], {"probabilities": new})[0], frame.iloc[:, :30])
    if "selected" in frame:
        selected = session.run(["selected"], {"probabilities": new})[0]
        assert np.array_equal(selected, frame["selected"])


@pytest.mark.parametrize("required", WITH_PRECISION, ids=str)
def test_so_does_such_a_row_of_sparse_scores(required):
    scores = P * (P > 0.01)
    scores[0] = 0.99
    model = certify(sparse.csr_array(scores), Y, **required).model
    assert (model.predict(sparse.csr_array(scores[:2])).toarray()[0] == -1).all()


def test_such_rows_in_the_sample_cost_hardly_any_review():
    scores = P.copy()
    scores[:4] = 0.99
    policy = certify(scores, Y, precision=0.94, **AS_GIVEN)
    assert (policy.model.predict(P[4:]) == 1).sum() > 0.95 * (P[4:] > 0.9).sum()


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_the_promise_names_its_largest_group_and_larger_ones_go_to_a_person(unit, tmp_path):
    scores, truth = fair_scores(6000)
    groups = np.arange(6000) // 2
    groups[:7] = 0
    policy = certify(scores, truth, groups=groups, accuracy=0.7, unit=unit, **AS_GIVEN)
    save(policy, tmp_path / "policy")
    policy = load(tmp_path / "policy")
    assert "for groups of at most 7 rows" in str(policy).partition(". ")[0]

    sure = np.tile([0.9999, 0.0001, 0.0001, 0.0001], (15, 1))
    answer = policy.model.predict(sure, groups=["covered"] * 7 + ["larger"] * 8)
    assert (answer[:7] >= 0).all()
    assert (answer[7:] == -1).all()


def test_a_renewal_with_a_larger_group_covers_it():
    scores, truth = fair_scores(8000)
    groups = np.arange(8000) // 2
    groups[-9:] = -1
    policy = certify(scores[:4000], truth[:4000], groups=groups[:4000], accuracy=0.7, **AS_GIVEN)
    assert "at most 2 rows" in str(policy)
    policy.calibrate(scores[4000:], truth[4000:], groups=groups[4000:])
    assert "at most 9 rows" in str(policy)


def test_one_huge_group_that_happens_to_be_right_proves_little():
    """Had it been wrong, it would have broken the promise, and the next such group may be."""
    scores, truth = fair_scores(1000)
    sure = np.array([[0.9999, 0.0001, 0.0001, 0.0001]])
    scores = np.vstack([scores, sure.repeat(3000, axis=0)])
    truth = np.vstack([truth, (sure > 0.5).repeat(3000, axis=0)])
    groups = np.minimum(np.arange(4000), 1000)
    for seed in range(4):
        with pytest.raises(GuaranteeError, match="cannot be shown"):
            certify(scores, truth, groups=groups, accuracy=0.8, random_state=seed, **AS_GIVEN)


class Spy:
    """A measure that notes the positions of the training rows, which the last label tells."""

    def __init__(self, seen):
        self.seen = seen

    def fit(self, evidence, Y):
        self.seen.update(np.rint(evidence.proba[:, -1] * 1e5).astype(int).tolist())

    def score(self, evidence, Y):
        return np.abs(Y - evidence.proba).sum(axis=1)

    def __deepcopy__(self, memo):
        return Spy(self.seen)


def training_positions(scores, truth, **required):
    scores = np.column_stack([scores, np.arange(len(scores)) / 1e5])
    truth = np.column_stack([truth, np.zeros(len(truth), dtype=int)])
    seen = set()
    TriageClassifier(recalibrator=None, measure=Spy(seen), **required).fit(scores, truth)
    return seen


def test_the_split_follows_the_scores_and_neither_their_positions_nor_the_labels():
    scores, truth = fair_scores(1000, 2)
    first = training_positions(scores, truth, accuracy=0.6)
    assert len(first) == 400

    other_truth = 1 * (np.random.default_rng(1).random(scores.shape) < scores)
    assert training_positions(scores, other_truth, accuracy=0.5) == first
    # Two independent draws of 400 in 1,000 share about 160.
    assert 130 < len(first & training_positions(*fair_scores(1000, 2, seed=1), accuracy=0.6)) < 190


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
@pytest.mark.parametrize("risk", ["recall", "precision"])
def test_the_order_of_the_bets_is_new_for_each_sample(risk):
    """With the same losses in the same places, only the order of the bets can move the result."""
    truth = np.ones((400, 2), dtype=int)
    truth[:, 1] = np.arange(400) >= 80
    passes = set()
    for seed in range(30):
        scores = np.column_stack([np.full(400, 0.8), np.full(400, 0.6), np.zeros(400)])
        scores[:, 2] = 1e-6 * np.random.default_rng(seed).random(400)
        own_truth = np.column_stack([truth, np.zeros(400, dtype=int)])
        if risk == "recall":
            scores[:80, 1], own_truth[:, 1] = 0.3, 1
        model = RiskController("precomputed", risk, confidence=0.9)
        model.fit(scores, own_truth, verified=True)
        passes.add(model.thresholds(0.12)["threshold"].iloc[0].round(2))
    assert len(passes) > 1
