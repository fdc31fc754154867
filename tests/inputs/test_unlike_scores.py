"""Scores unlike those of the calibration are refused as a batch, and withheld as single rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from labelsure import (
    ConformalClassifier,
    GuaranteeError,
    Policy,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    certify,
    load,
    save,
)
from samples import fair_scores

P, Y = fair_scores(4000, 6)
OLD, NEW = slice(3000), slice(3000, None)
TOP = np.where(P.max(axis=1, keepdims=True) == P, P, 0)
KINDS = [SelectiveClassifier, VerdictClassifier, RiskController, ConformalClassifier]


@pytest.fixture(scope="module")
def policy():
    return certify(P[OLD], Y[OLD], precision=0.9, recall=0.9, unit="rows", measure=None)


def withheld(scores, new):
    """Which new rows are wholly undecided, under a model that decides nearly every honest row."""
    model = VerdictClassifier("precomputed", random_state=0).fit(scores, Y[OLD])
    batches = [new[start : start + 4] for start in range(0, new.shape[0], 4)]
    verdicts = [sparse.csr_array(model.predict_verdicts(rows, 0.5)).toarray() for rows in batches]
    return (np.vstack(verdicts) == -1).all(axis=1)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, lambda rows: rows.astype(bool)])
@pytest.mark.parametrize("decimals", [2, 12])
@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_of_hard_scores_is_refused_after_graded_ones(kind, decimals, convert):
    model = kind("precomputed").fit(P[OLD].round(decimals), Y[OLD])
    hard = convert(P[NEW].round())
    with pytest.raises(GuaranteeError, match="only 0 and 1"):
        Policy(model, 0.2).predict(hard[:20])
    with pytest.raises(GuaranteeError, match="only 0 and 1"):
        audit(model, hard, Y[NEW])


def test_a_saved_policy_refuses_hard_scores(policy, tmp_path):
    save(policy, tmp_path / "policy")
    with pytest.raises(GuaranteeError, match="only 0 and 1"):
        load(tmp_path / "policy").predict(P[NEW].round())


def test_a_model_may_be_calibrated_on_hard_scores_and_then_takes_them():
    model = (
        RiskController("precomputed")
        .fit(P[OLD], Y[OLD])
        .calibrate(P[OLD].round(), Y[OLD], fair_sample=True)
    )
    assert np.array_equal(model.predict_labels(P[NEW].round(), 0.3), P[NEW].round())


@pytest.mark.parametrize("scores", [TOP, P.round(), 0 * P, 0 * P + 1], ids=["top", "hard", 0, 1])
def test_unlike_rows_go_to_a_person_a_few_at_a_time(policy, scores):
    answers = [policy.predict(scores[start : start + 3]) for start in range(3000, 3200, 3)]
    assert pd.concat(answers)["selected"].mean() <= 0.05
    assert policy.predict(P[3000:3200])["selected"].mean() > 0.3


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_cut_row_is_withheld_among_whole_ones(convert):
    new = np.where(np.arange(4000)[:, None] % 4 == 3, TOP, P)[3000:3400]
    is_withheld = withheld(convert(P[OLD]), convert(new)).reshape(-1, 4)
    assert is_withheld[:, 3].mean() > 0.9
    assert is_withheld[:, :3].mean() < 0.01


def test_a_cut_row_is_withheld_though_it_is_rounded():
    scores = 0.001 + 0.998 * P
    top = np.where(TOP > 0, scores, 0).round(4)
    assert withheld(scores[OLD], top[3000:3200]).mean() > 0.9


@pytest.mark.parametrize(
    "rounded",
    [P.round(2), P.round(4), P.round(6), P.round(4).astype("float32"), P.astype("float16")],
    ids=["2", "4", "6", "4 as singles", "halves"],
)
def test_rows_whose_small_scores_were_rounded_away_are_answered(rounded):
    is_graded = ((rounded > 0) & (rounded < 1)).any(axis=1)
    new = rounded[3000:][is_graded[3000:]][:400]
    assert (new == 0).any(axis=1).mean() > 0.5
    assert withheld(P[OLD], new).mean() < 0.01


def test_the_exported_graph_withholds_the_same_rows(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    for scores in P, 0.001 + 0.998 * P:
        top = np.where(TOP > 0, scores, 0)
        kinds = [scores, top, P.round(), 0 * P, P.astype("float16"), top.astype("float16")]
        kinds += [table.round(decimals) for table in (P, top) for decimals in (1, 3, 6, 7)]
        new = np.vstack([table[3000:3100] for table in kinds]).astype("float32")

        model = VerdictClassifier("precomputed").fit(scores[OLD].astype("float32"), Y[OLD])
        Policy(model, 0.5).to_onnx(tmp_path / "policy.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
        [labels] = session.run(["labels"], {"probabilities": new})
        assert np.array_equal(labels, model.predict_verdicts(new, 0.5))
        assert 0.1 < (labels == -1).all(axis=1).mean() < 0.9
